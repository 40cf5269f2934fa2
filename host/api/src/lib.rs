//! Kubernetes resource types that Bucketwright reads and writes: its own, COSI's and ObjectBucketClaim's.

pub mod access_modes;
mod body;
pub mod bucket_driver;
pub mod cosi_v1alpha1;
pub mod cosi_v1alpha2;
pub mod crd;
pub mod inventory;
mod kind;
pub mod names;
pub mod obc;
mod object;
pub mod record;
mod status;
pub mod summary;
mod syntax;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

pub use kind::{Api, Key, Kind};
pub use object::{Foreign, MAX_FIELD_BYTES, Meta, Object, Owner, TOO_LARGE};
pub use status::{Condition, event, timestamp_text};
pub use syntax::{MAX_OBJECT_NAME, is_object_name, parse_duration};

pub type Strings = BTreeMap<String, String>;

/// Kubernetes's reference to any object. Empty fields are unset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ObjectReference {
    /// The API version of the object.
    pub api_version: String,
    /// The kind of the object.
    pub kind: String,
    /// The namespace of the object.
    pub namespace: String,
    /// The name of the object.
    pub name: String,
    /// Tells the object from a later one of the same name.
    pub uid: String,
    /// Not used.
    pub resource_version: String,
    /// Not used.
    pub field_path: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
