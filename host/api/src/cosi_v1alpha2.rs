//! `objectstorage.k8s.io/v1alpha2`, as of upstream's commit `ee00c269`, and with the `accessModes` that came later.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Condition, ObjectReference, Strings, access_modes::WrittenClaimAccess, record::Mode};

pub const FINALIZER: &str = "objectstorage.k8s.io/protection";
pub const HAS_ACCESSES_ANNOTATION: &str = "objectstorage.k8s.io/has-bucketaccess-references";
/// `k8.io` is upstream's spelling.
pub const CLAIM_DELETED_ANNOTATION: &str = "objectstorage.k8.io/bucketclaim-being-deleted";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Protocol {
    S3,
    Azure,
    #[serde(rename = "GCS")]
    Gcs,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::S3, Self::Azure, Self::Gcs];

    pub fn name(self) -> &'static str {
        match self {
            Self::S3 => "S3",
            Self::Azure => "Azure",
            Self::Gcs => "GCS",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    Retain,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum AuthenticationType {
    Key,
    ServiceAccount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum MultiBucketAccess {
    SingleBucket,
    MultipleBuckets,
}

/// The present failure. It is cleared on success.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StatusError {
    /// When it happened.
    pub time: String,
    /// The cause, and what to do about it.
    pub message: String,
}

/// Says which driver makes a claim's bucket, and what becomes of the data.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct BucketClass {
    pub spec: BucketClassSpec,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = crate::crd::immutable)]
pub struct BucketClassSpec {
    /// The name of a BucketDriver, or one of its aliases.
    pub driver_name: String,
    /// `Delete` destroys the bucket with its claim. `Retain` keeps it.
    pub deletion_policy: DeletionPolicy,
    /// Keys that start with `bucketwright.io/` are for the controller, the rest for the driver.
    #[serde(default)]
    pub parameters: Strings,
}

/// Says which driver grants an access, and what an access may ask for.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct BucketAccessClass {
    pub spec: BucketAccessClassSpec,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = crate::crd::immutable)]
pub struct BucketAccessClassSpec {
    /// The name of a BucketDriver, or one of its aliases.
    pub driver_name: String,
    /// `Key` puts a key in the Secret. `ServiceAccount` gives the rights to a ServiceAccount.
    pub authentication_type: AuthenticationType,
    /// Keys that start with `bucketwright.io/` are for the controller, the rest for the driver.
    #[serde(default)]
    pub parameters: Strings,
    /// A list of modes, or such lists under `objectData`, `objectMetadata` and `bucketMetadata`.
    #[serde(default, deserialize_with = "crate::access_modes::disallowed")]
    #[schemars(schema_with = "crate::access_modes::disallowed_schema")]
    pub disallowed_bucket_access_modes: Vec<Mode>,
    /// Whether one access may cover several claims. By default it may not.
    pub multi_bucket_access: Option<MultiBucketAccess>,
}

/// Asks for a bucket.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct BucketClaim {
    pub spec: BucketClaimSpec,
    #[serde(default)]
    pub status: BucketClaimStatus,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = crate::crd::immutable)]
pub struct BucketClaimSpec {
    /// The class of a new bucket. Without this and `existingBucketName`, the default class.
    pub bucket_class_name: String,
    /// A Bucket that an admin made for this claim.
    pub existing_bucket_name: String,
    /// What the bucket must speak.
    pub protocols: Vec<Protocol>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BucketClaimStatus {
    /// The bucket exists, and an access can get a key to it.
    pub ready_to_use: bool,
    /// The Bucket that it is bound to.
    pub bound_bucket_name: String,
    /// What the bucket speaks.
    pub protocols: Vec<Protocol>,
    pub error: Option<StatusError>,
    /// `Ready` says whether it works and, if it does not, why.
    pub conditions: Vec<Condition>,
}

/// One bucket on a store.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Bucket {
    pub spec: BucketSpec,
    #[serde(default)]
    pub status: BucketStatus,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BucketSpec {
    /// The name of a BucketDriver, or one of its aliases.
    #[schemars(transform = crate::crd::immutable)]
    pub driver_name: String,
    /// `Delete` destroys the bucket with its claim. `Retain` keeps it.
    pub deletion_policy: DeletionPolicy,
    /// The class's parameters, as they were when the bucket was made.
    #[serde(default)]
    pub parameters: Strings,
    /// What the bucket must speak.
    #[serde(default)]
    pub protocols: Vec<Protocol>,
    /// The claim that it is bound to or reserved for.
    pub bucket_claim_ref: ObjectReference,
    /// The name of a bucket that is already on the store.
    #[serde(default, rename = "existingBucketID")]
    #[schemars(transform = crate::crd::immutable)]
    pub existing_bucket_id: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BucketStatus {
    /// The bucket exists on the store.
    pub ready_to_use: bool,
    /// What the store calls the bucket.
    #[serde(rename = "bucketID")]
    pub bucket_id: String,
    /// What the bucket speaks.
    pub protocols: Vec<Protocol>,
    /// Connection details, under the keys that Secrets use.
    pub bucket_info: Strings,
    pub error: Option<StatusError>,
    /// `Ready` says whether it works and, if it does not, why.
    pub conditions: Vec<Condition>,
}

/// Asks for one key to the buckets of one or more claims.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct BucketAccess {
    pub spec: BucketAccessSpec,
    #[serde(default)]
    pub status: BucketAccessStatus,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = crate::crd::immutable)]
pub struct BucketAccessSpec {
    /// The claims whose buckets the key is for, each with a mode and a Secret.
    #[schemars(length(min = 1, max = 128))]
    pub bucket_claims: Vec<ClaimAccess>,
    /// The class of the key. Without it, the default class.
    #[serde(default)]
    pub bucket_access_class_name: String,
    /// What the application speaks.
    pub protocol: Protocol,
    /// Needed when the class's authentication type is `ServiceAccount`.
    #[serde(default)]
    pub service_account_name: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenClaimAccess")]
#[schemars(with = "WrittenClaimAccess")]
pub struct ClaimAccess {
    pub bucket_claim_name: String,
    pub access_mode: Mode,
    pub access_secret_name: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BucketAccessStatus {
    /// The key works, and is in the Secrets.
    pub ready_to_use: bool,
    /// The first account. It does not change when keys are rotated.
    #[serde(rename = "accountID")]
    pub account_id: String,
    /// The buckets that the key is for.
    pub accessed_buckets: Vec<AccessedBucket>,
    /// The class's driver, as at the first grant.
    pub driver_name: String,
    /// The class's authentication type, as at the first grant.
    pub authentication_type: Option<AuthenticationType>,
    /// The class's parameters, as at the first grant.
    pub parameters: Strings,
    pub error: Option<StatusError>,
    /// `Ready` says whether it works and, if it does not, why.
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessedBucket {
    /// The Bucket.
    pub bucket_name: String,
    /// What the store calls the bucket.
    #[serde(rename = "bucketID")]
    pub bucket_id: String,
    /// The claim that the Bucket is bound to.
    pub bucket_claim_name: String,
}
