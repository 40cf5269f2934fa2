//! Buckets and ObjectBuckets. While one is bound, its claim's reconcile does this work; otherwise its own does.

pub(crate) mod correction;
pub(crate) mod dispose;
pub(crate) mod import;
pub(crate) mod locked;
pub(crate) mod ownership;
pub(crate) mod provision;
pub(crate) mod purge_facts;
pub(crate) mod record;
pub(crate) mod settings;
pub(crate) mod sync;
pub(crate) mod unclaimed;
pub(crate) mod unknown_outcome;
pub(crate) mod upstream_account;
pub(crate) mod usage;
