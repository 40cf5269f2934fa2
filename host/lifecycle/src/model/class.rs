//! Classes. Only admins write them, so they are evidence.

use bucketwright_api::{Meta, Strings, names, record::Mode};

/// A class of buckets, of accesses, or (a StorageClass) of both.
#[derive(Clone, Debug, Default)]
pub struct Class {
    pub driver_name: String,
    /// As it is spelt. Only exactly `Delete` deletes.
    pub policy: String,
    /// For the driver.
    pub parameters: Strings,
    /// For the controller: `bucketwright.io/` parameters and annotations.
    pub options: Strings,
    /// An existing bucket that all claims of this class share.
    pub named_bucket: Option<String>,
    /// As it is spelt.
    pub authentication: String,
    pub disallowed_modes: Vec<Mode>,
    pub allows_several_buckets: bool,
}

impl Class {
    /// Divides parameters between driver and controller. Annotations win, because they can be changed where parameters can't.
    pub(crate) fn with_parameters(parameters: Strings, meta: &Meta) -> Self {
        let is_ours = |key: &str| key.starts_with(names::PREFIX);
        let (mut options, parameters): (Strings, Strings) = parameters.into_iter().partition(|(key, _)| is_ours(key));
        options
            .extend(meta.annotations().filter(|(key, _)| is_ours(key)).map(|(key, value)| (key.into(), value.into())));
        Self { parameters, options, ..Self::default() }
    }
}
