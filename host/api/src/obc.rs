//! `objectbucket.io/v1alpha1`. Rook's schema admits nulls and values of any type, so these types do too.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{Condition, ObjectReference, Strings};

pub const FINALIZER: &str = "objectbucket.io/finalizer";
pub const PROVISIONER_LABEL: &str = "bucket-provisioner";

/// Meant as a string map, but users write `maxObjects: 1000`.
pub type LooseMap = Option<BTreeMap<String, Value>>;

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StorageClass {
    pub provisioner: String,
    pub reclaim_policy: String,
    pub parameters: Strings,
}

/// Asks for a bucket, with its keys in a Secret and its address in a ConfigMap, both named like the claim.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ObjectBucketClaim {
    pub spec: ObjectBucketClaimSpec,
    pub status: Status,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ObjectBucketClaimSpec {
    /// The class of the bucket. Without it, the default class.
    pub storage_class_name: String,
    /// The exact name on the store. The controller fills it in when it generates one.
    pub bucket_name: String,
    /// The start of a generated name.
    pub generate_bucket_name: String,
    /// Settings such as `maxSize`, as far as the class allows them.
    #[schemars(schema_with = "crate::crd::any_object")]
    pub additional_config: LooseMap,
    /// Filled in by the controller.
    pub object_bucket_name: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Status {
    /// `Pending`, `Bound` or `Released`.
    pub phase: String,
    /// `Ready` says whether it works and, if it does not, why.
    pub conditions: Vec<Condition>,
}

/// One claim's bucket on a store.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ObjectBucket {
    pub spec: ObjectBucketSpec,
    pub status: Status,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ObjectBucketSpec {
    /// The class whose options and limits apply.
    pub storage_class_name: String,
    /// `Delete` destroys the bucket with its claim. Anything else keeps it.
    pub reclaim_policy: String,
    /// The claim that it is bound to.
    pub claim_ref: Option<ObjectReference>,
    /// Where applications reach the bucket.
    pub endpoint: Option<Endpoint>,
    /// What an earlier provisioner recorded.
    #[schemars(schema_with = "crate::crd::any_object")]
    pub additional_state: LooseMap,
    /// Unused.
    #[schemars(schema_with = "crate::crd::any_object")]
    pub authentication: LooseMap,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Endpoint {
    /// The store's host name.
    pub bucket_host: String,
    /// The store's port.
    pub bucket_port: i32,
    /// The name on the store.
    pub bucket_name: String,
    /// The bucket's region.
    pub region: String,
    /// Not used.
    pub sub_region: String,
    /// Settings of the claim, as its provisioner recorded them.
    #[schemars(schema_with = "crate::crd::any_object")]
    pub additional_config: LooseMap,
}
