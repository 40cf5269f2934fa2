//! Claims, each together with its Bucket.

pub(crate) mod accesses;
pub(crate) mod bind;
pub(crate) mod candidate;
pub(crate) mod consent;
pub(crate) mod create;
pub(crate) mod finish;
pub(crate) mod marks;
pub(crate) mod sync;
