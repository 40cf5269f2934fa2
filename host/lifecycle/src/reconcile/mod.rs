//! Observing and acting: gathering the facts for a decision, and carrying out the step that it gives.

pub(crate) mod access;
pub(crate) mod api_server;
pub(crate) mod bucket;
pub(crate) mod budget;
pub(crate) mod call;
pub(crate) mod claim;
pub(crate) mod classes;
pub(crate) mod conditions;
pub(crate) mod context;
pub(crate) mod dormant;
pub(crate) mod limits;
pub(crate) mod lookup;
pub(crate) mod obc;
pub(crate) mod report;
pub(crate) mod summary;
pub(crate) mod unseen_driver;
pub(crate) mod waiting;
