//! Claims, classes, buckets and accesses as the lifecycle sees them, whichever API they came from.

pub(crate) mod bucket;
pub(crate) mod class;
pub(crate) mod record;
pub(crate) mod request;

pub use self::{
    bucket::{Bucket, BucketSpec},
    class::Class,
    request::{Access, Claim, NameRequest, Target},
};
