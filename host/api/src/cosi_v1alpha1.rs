//! `objectstorage.k8s.io/v1alpha1`. Upstream's schema has no enums, so values stay strings as users spelt them.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Condition, ObjectReference, Strings};

pub const CLAIM_FINALIZER: &str = "cosi.objectstorage.k8s.io/bucketclaim-protection";
pub const BUCKET_FINALIZER: &str = "cosi.objectstorage.k8s.io/bucket-protection";
/// Upstream puts this on a Bucket at its first grant. We only remove it.
pub const BUCKET_ACCESS_FINALIZER: &str = "cosi.objectstorage.k8s.io/bucketaccess-bucket-protection";
pub const ACCESS_FINALIZER: &str = "cosi.objectstorage.k8s.io/bucketaccess-protection";
/// Upstream puts this on Secrets. We only remove it.
pub const SECRET_FINALIZER: &str = "cosi.objectstorage.k8s.io/secret-protection";

fn retain() -> String {
    "Retain".to_owned()
}

/// Says which driver makes a claim's bucket, and what becomes of the data.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BucketClass {
    /// The name of a BucketDriver, or one of its aliases.
    pub driver_name: String,
    /// `Delete` destroys the bucket with its claim. Anything else keeps it.
    #[serde(default = "retain")]
    pub deletion_policy: String,
    /// Keys that start with `bucketwright.io/` are for the controller, the rest for the driver.
    #[serde(default)]
    pub parameters: Strings,
}

/// Says which driver grants an access, and how applications prove who they are.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BucketAccessClass {
    /// The name of a BucketDriver, or one of its aliases.
    pub driver_name: String,
    /// `Key`, or `IAM` for a ServiceAccount.
    pub authentication_type: String,
    /// Keys that start with `bucketwright.io/` are for the controller, the rest for the driver.
    #[serde(default)]
    pub parameters: Strings,
}

/// Asks for a bucket.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BucketClaim {
    pub spec: BucketClaimSpec,
    pub status: BucketClaimStatus,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BucketClaimSpec {
    /// The class of a new bucket. Without it, the default class.
    pub bucket_class_name: String,
    /// A Bucket that an admin made. It wins over the class.
    pub existing_bucket_name: String,
    /// What the bucket must speak: `S3`, `Azure` or `GCP`.
    pub protocols: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BucketClaimStatus {
    /// The bucket exists, and an access can get a key to it.
    pub bucket_ready: bool,
    /// The Bucket that it is bound to.
    pub bucket_name: String,
    /// `Ready` says whether it works and, if it does not, why.
    pub conditions: Vec<Condition>,
}

/// One bucket on a store.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Bucket {
    pub spec: BucketSpec,
    pub status: BucketStatus,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BucketSpec {
    /// The name of a BucketDriver, or one of its aliases.
    pub driver_name: String,
    /// The class whose options and limits apply.
    pub bucket_class_name: String,
    /// The claim that it is bound to or reserved for. Without a namespace, any claim may bind it.
    pub bucket_claim: ObjectReference,
    /// What the bucket must speak: `S3`, `Azure` or `GCP`.
    pub protocols: Vec<String>,
    /// The class's parameters, as they were when the bucket was made.
    pub parameters: Strings,
    /// `Delete` destroys the bucket with its claim. Anything else keeps it.
    #[serde(default = "retain")]
    pub deletion_policy: String,
    /// The name of a bucket that is already on the store.
    #[serde(rename = "existingBucketID")]
    pub existing_bucket_id: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BucketStatus {
    /// The bucket exists on the store.
    pub bucket_ready: bool,
    /// What the store calls the bucket.
    #[serde(rename = "bucketID")]
    pub bucket_id: String,
    /// `Ready` says whether it works and, if it does not, why.
    pub conditions: Vec<Condition>,
}

/// Asks for keys to a claim's bucket, in a Secret.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BucketAccess {
    pub spec: BucketAccessSpec,
    pub status: BucketAccessStatus,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BucketAccessSpec {
    /// The claim whose bucket the key is for. It is in this namespace, unless `bucketwright.io/shared-from` names another.
    pub bucket_claim_name: String,
    /// The class of the key. Without it, the default class.
    pub bucket_access_class_name: String,
    /// The Secret to make. It must not exist yet.
    pub credentials_secret_name: String,
    /// `S3`, `Azure` or `GCP`. The default is the driver's first.
    pub protocol: String,
    /// Needed when the class's authentication type is `IAM`.
    pub service_account_name: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BucketAccessStatus {
    /// What the store calls the key's account.
    #[serde(rename = "accountID")]
    pub account_id: String,
    /// The key works, and is in the Secret.
    pub access_granted: bool,
    /// `Ready` says whether it works and, if it does not, why.
    pub conditions: Vec<Condition>,
}
