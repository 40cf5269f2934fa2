//! What the controller stores before it acts. These formats are released: add optional fields, and change nothing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Api, Key, Kind, Meta, Strings, is_default};

/// A controller refuses to act on a record with a higher version.
pub const VERSION: u32 = 1;

/// A namespaced object, by identity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// The namespace of the object.
    pub namespace: String,
    /// The name of the object.
    pub name: String,
    /// Tells the object from a later one of the same name.
    pub uid: String,
}

impl Reference {
    pub fn to(meta: &Meta) -> Self {
        Self { namespace: meta.namespace.clone(), name: meta.name.clone(), uid: meta.uid.clone() }
    }

    pub fn key(&self, kind: Kind) -> Key {
        Key::new(kind, &self.namespace, &self.name)
    }

    /// Whether the namespace and name match, whatever the UID.
    pub fn names(&self, meta: &Meta) -> bool {
        self.namespace == meta.namespace && self.name == meta.name
    }
}

/// Which store holds a bucket or an account, and which cluster may destroy it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Home {
    /// The UID of the `kube-system` namespace.
    pub cluster: String,
    /// The BucketDriver's name.
    pub driver: String,
    /// The BucketDriver's config keys that locate the store.
    pub store: String,
}

/// All that a driver needs to find a bucket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Backend {
    /// The name on the store.
    pub name: String,
    /// The proof of ownership that the bucket carries.
    pub mark: String,
    pub origin: Origin,
    /// The store's identifier, where it is not the name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<String>,
    /// What the driver asked to have kept for its later calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Strings,
    /// The class's parameters for the driver.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Strings,
}

impl Backend {
    /// What the store calls it.
    pub fn id_or_name(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.name)
    }
}

/// `Generated`: the name carries the claim's UID. `Chosen`: a user chose the name, and the store had no such bucket.
/// `Adopted`: an admin or an earlier provisioner supplied it. `Shared`: a class names it, so it is never deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Origin {
    Generated,
    Chosen,
    Adopted,
    Shared,
}

impl Origin {
    /// Whether the controller makes and marks such a bucket.
    pub fn is_made_by_us(self) -> bool {
        matches!(self, Self::Generated | Self::Chosen)
    }
}

/// The record of one bucket, in an annotation on its Bucket or ObjectBucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BucketRecord {
    pub version: u32,
    pub home: Home,
    pub backend: Backend,
    /// The claim that it is, or last was, bound to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claim: Option<Reference>,
    /// Its class, under an API whose Bucket names none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub class: String,
    /// The class's `bucketwright.io/` options, kept for when the class is gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Strings,
    /// Forbids creating the bucket. Status says as much in ordinary life, which saves a write, but a restore loses it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub created: bool,
    /// The settings that we manage, with the value last written. `None` while a write may be under way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: BTreeMap<String, Option<String>>,
    /// Settings that were turned off, and when. Each stays until a later check has seen it off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed: BTreeMap<String, Timestamp>,
    /// When it was taken over from an earlier provisioner, which may have left grants unfinished.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taken_over_at: Option<Timestamp>,
    /// Until then, a create that got no answer may still take effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub doubt_until: Option<Timestamp>,
    /// What the last look at the store found wrong.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trouble: Option<Trouble>,
    /// When its claim was deleted and the data kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released_at: Option<Timestamp>,
    /// The end of the undo window.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delete_at: Option<Timestamp>,
    /// Absent on a bucket that no budget has applied to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allotment: Option<Allotment>,
    /// A digest of the owner's consents as they were last audited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub consents: String,
    /// Set if it is made with object lock: the longest default retention that has been asked of the store.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object_lock: Option<String>,
}

/// A bucket's part of its namespace's budget, in bytes of quota. 0 stands for no quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allotment {
    /// Without this the bucket may not be made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub granted: Option<u64>,
    /// It counts against others already, and is granted once every earlier request has been seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub asked: Option<u64>,
}

impl BucketRecord {
    pub fn new(home: Home, backend: Backend, claim: Option<Reference>, options: Strings) -> Self {
        Self {
            version: VERSION,
            home,
            backend,
            claim,
            class: String::new(),
            options,
            created: false,
            settings: BTreeMap::new(),
            removed: BTreeMap::new(),
            taken_over_at: None,
            doubt_until: None,
            trouble: None,
            released_at: None,
            delete_at: None,
            allotment: None,
            consents: String::new(),
            object_lock: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trouble {
    Missing,
    Unmarked,
    Foreign,
}

/// How much a bucket held when it was last measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// The size of all objects.
    pub bytes: u64,
    /// The number of objects.
    pub objects: u64,
}

/// Bucketwright's record of the accounts that it made for one access. Deleting it revokes them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AccessRecord {
    pub spec: AccessRecordSpec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// It has one writer, so the API server need not track who owns each field.
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct AccessRecordSpec {
    /// The version of this format. A controller does not act on a higher one than its own.
    pub version: u32,
    pub api: Api,
    pub home: Home,
    /// The BucketAccess or ObjectBucketClaim.
    pub access: Reference,
    /// Well before the creation timestamp only if this object was restored from a backup.
    #[schemars(with = "String")]
    pub recorded_at: Timestamp,
    pub terms: Terms,
    /// What the keys may do, with one entry for each bucket.
    pub grants: Vec<Grant>,
    /// The class's `bucketwright.io/` options, kept for when the class is gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub options: Strings,
    /// A digest of the driver's config when the connection details were read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_digest: String,
    /// The number of the newest account.
    pub generation: u32,
    /// A digest of the last value of `bucketwright.io/rotate` that was acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rotation_request: String,
    /// Every account that may exist on the store, oldest first.
    #[serde(default)]
    pub accounts: Vec<Account>,
}

/// What was asked for, as it stood at the first grant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// The access's class.
    pub class: String,
    /// The driver's name as the class spelt it.
    pub driver_name: String,
    /// `s3`, `azure` or `gcs`.
    pub protocol: String,
    /// The protocol as the access spelt it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protocol_spelling: String,
    /// The authentication type as the class spelt it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub authentication_spelling: String,
    /// Set when the application proves itself with this ServiceAccount and not with a key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account: Option<String>,
    /// The class's parameters for the driver.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Strings,
}

/// The rights on one bucket, and where they are published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    /// The Bucket or ObjectBucket.
    pub bucket: String,
    pub claim: Reference,
    pub backend: Backend,
    /// What the key may do in this bucket.
    pub mode: Mode,
    /// The Secret that holds the key.
    pub secret: String,
    /// Connection details, from the driver.
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: Strings,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
    /// The claim is one of the access's `bucketwright.io/further-claims`, and has no Secret of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub further: bool,
}

/// What narrows a key besides its mode.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Scope {
    /// It reaches only the objects whose names start so.
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: String,
    /// It can't destroy a version.
    #[serde(skip_serializing_if = "is_default")]
    pub keeps_versions: bool,
    /// It can't set the bucket's CORS and lifecycle rules, although it is an ObjectBucketClaim's own key.
    #[serde(skip_serializing_if = "is_default")]
    pub leaves_rules: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    ReadWrite,
    ReadOnly,
    WriteOnly,
}

impl Mode {
    pub fn includes(self, other: Self) -> bool {
        self == other || self == Self::ReadWrite
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    /// The name that the controller gave it.
    pub name: String,
    pub stage: Stage,
    /// When it was made or, if another provisioner made it, taken over.
    #[schemars(with = "String")]
    pub issued_at: Timestamp,
    /// The store's identifier, where it is not the name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<String>,
    /// What the driver asked to have kept for its later calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Strings,
    /// The cluster that made it, if not the record's. It is not revoked until an admin takes over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited_from: Option<String>,
    /// When its key stops working by itself.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
    /// When the controller will revoke it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub revoke_at: Option<Timestamp>,
    /// Until then, a grant that got no answer may still take effect, so the account is revoked again afterwards.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub doubt_until: Option<Timestamp>,
    /// For the audit log: what asked for this key, unless it is the first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub issued_for: Option<String>,
    /// For the audit log: what ended this key before its time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended_for: Option<String>,
    /// For the audit log: the rights that this key has, if the record's have changed since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rights: Option<String>,
}

/// `First`: the first account, which is current once its Secret or the access's status says so. `Issuing`: a later one
/// that is not yet published. `Held`: replaced, but pods may still use it. `Retiring`: revoked at `revokeAt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    First,
    Issuing,
    Current,
    Held,
    Retiring,
}

impl Account {
    /// What the store calls it.
    pub fn id_or_name(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.name)
    }
}
