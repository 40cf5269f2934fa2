//! What a tenant is told of its own bucket and key, since it can read neither Buckets nor AccessRecords.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Strings, is_default,
    record::{Mode, Usage},
};

/// The bucket and key as they are now. It is there to be read: the controller decides nothing by it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Summary {
    /// The bucket's name on the store. An access to several buckets lists them, with commas.
    #[serde(skip_serializing_if = "is_default")]
    pub bucket: String,
    /// What deleting the claim does with the data: `Delete` or `Retain`.
    #[serde(skip_serializing_if = "is_default")]
    pub deletion_policy: String,
    /// How long the data outlives a deleted claim.
    #[serde(skip_serializing_if = "is_default")]
    pub undo_window: String,
    /// An annotation on the claim or its Bucket holds a deletion.
    #[serde(skip_serializing_if = "is_default")]
    pub protected: bool,
    /// The settings in force, such as `max-size` and `expire-after`.
    #[serde(skip_serializing_if = "is_default")]
    pub settings: Strings,
    /// What the bucket held when it was last measured.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// The accesses that have a key by the owner's consent. At most 64 are listed.
    #[serde(skip_serializing_if = "is_default")]
    pub shared_with: Vec<KeyHolder>,
    /// The key that is in the Secret.
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<KeySummary>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeyHolder {
    /// The namespace of the access.
    pub namespace: String,
    /// The name of the access.
    pub name: String,
    /// What its key may do.
    pub mode: Mode,
    /// The only prefix that its key reaches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeySummary {
    /// What it may do on each bucket, with commas.
    pub mode: String,
    /// The only prefix that it reaches in the first bucket.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: String,
    /// It can't destroy a version in the first bucket.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_versions: bool,
    /// When it was made or, if another provisioner made it, taken over.
    #[schemars(with = "String")]
    pub issued_at: Timestamp,
    /// When it stops working unless it is renewed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
    /// How many replaced keys have not been revoked yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub older_alive: usize,
}
