//! Our own annotations, labels and class parameters. `docs/reference.md` explains each; none may change.

pub const PREFIX: &str = "bucketwright.io/";

/// Whether `key` starts like [`PREFIX`], as `Bucketwright.com/` and `bucketright.io/` do.
pub fn resembles_prefix(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace(['-', '_'], "");
    ["bucketwr", "bucketri", "bucketwi", "bucketwh"].iter().any(|start| key.starts_with(start))
        || key.split('/').next().is_some_and(|domain| domain.ends_with("wright.io"))
}

/// [`resembles_prefix`] as a regular expression, for a key in lower case and without dashes and underscores.
pub const PREFIX_LOOKALIKE: &str = "^bucket(wr|ri|wi|wh)|^[^/]*wright[.]io(/|$)";

/// On AccessRecords and BucketDrivers. Objects of the three APIs get each API's own finalizer.
pub const FINALIZER: &str = "bucketwright.io/protection";

pub mod label {
    /// On our Secrets, ConfigMaps and events, so that only those are watched.
    pub const MANAGED: &str = "bucketwright.io/managed";
}

/// Annotations that the controller writes.
pub mod stored {
    /// On a Bucket: its [`BucketRecord`](crate::record::BucketRecord) as JSON.
    pub const RECORD: &str = "bucketwright.io/record";
    /// On a Bucket: its [`Usage`](crate::record::Usage) as JSON.
    pub const USAGE: &str = "bucketwright.io/usage";
    /// On a claim or access: the BucketDriver for which it got its finalizer. Tenants can write it, so it only routes.
    pub const DRIVER: &str = "bucketwright.io/driver";
    /// On a claim: its Bucket's name, as a hint for a restore.
    pub const BUCKET: &str = "bucketwright.io/bucket";
    /// On a claim: its UID when [`BUCKET`] was written. Another UID means that it was restored.
    pub const CLAIM_UID: &str = "bucketwright.io/claim-uid";
    /// On a Secret or ConfigMap: the name of its access.
    pub const ACCESS: &str = "bucketwright.io/access";
    /// On a Secret: the account whose key it holds.
    pub const ACCOUNT: &str = "bucketwright.io/account";
    /// On a Secret or ConfigMap: a digest of all that it was made from but the key.
    pub const CONTENT: &str = "bucketwright.io/content";
    /// On a Secret: the access's options that last shaped it, for when an edit breaks them.
    pub const SHAPE: &str = "bucketwright.io/shape";
    /// On a Secret or ConfigMap: the labels and annotations that were added on request, so that they can be removed again.
    pub const EXTRAS: &str = "bucketwright.io/extras";
    /// On a Secret: the keys that we wrote. Any other is someone else's, and stays.
    pub const KEYS: &str = "bucketwright.io/keys";
    /// On an AccessRecord: a digest of the value of [`REVOKE`](super::option::REVOKE) that has been acted on.
    pub const REVOCATION_REQUEST: &str = "bucketwright.io/revocation-request";
    /// On a claim or access whose CRD has no place for it in status: its [`Summary`](crate::summary::Summary) as JSON.
    pub const SUMMARY: &str = "status.bucketwright.io/summary";
}

/// Annotations that admins set on cluster-scoped objects.
pub mod admin {
    /// On a Bucket or AccessRecord: let it go without asking the store.
    pub const ABANDON: &str = "bucketwright.io/abandon";
    /// On a Bucket: the bucket of that name on the store is this one; mark it again.
    pub const ADOPT: &str = "bucketwright.io/adopt";
    /// On a Bucket: the claim, as `namespace/name`, that may bind it although it was released.
    pub const RESTORE_TO: &str = "bucketwright.io/restore-to";
    /// On a Bucket: the Buckets and StorageClasses that name another bucket, although it has the same name or id.
    pub const DISTINCT_FROM: &str = "bucketwright.io/distinct-from";
    /// On a BucketDriver: this cluster's UID, to own what was restored from another cluster.
    pub const TAKE_OVER: &str = "bucketwright.io/take-over";
    /// On a BucketDriver: `OLD=NEW` digests that confirm two locations as one store.
    pub const SAME_STORE: &str = "bucketwright.io/same-store";
    /// On a BucketDriver: `NAMESPACE/CLAIM=BUCKET` entries that give claims the buckets of a cluster that was lost.
    pub const RECOVER: &str = "bucketwright.io/recover";
    /// On a BucketDriver: a number. Each higher one asks for an inventory of its store.
    pub const INVENTORY: &str = "bucketwright.io/inventory";
}

/// Class parameters, class annotations, and annotations that users set.
pub mod option {
    pub const PAUSED: &str = "bucketwright.io/paused";
    pub const PROTECT: &str = "bucketwright.io/protect";
    pub const SHARE_WITH: &str = "bucketwright.io/share-with";
    pub const SHARED_FROM: &str = "bucketwright.io/shared-from";

    pub const ALLOWED_NAMESPACES: &str = "bucketwright.io/allowed-namespaces";
    pub const NAMESPACE_SELECTOR: &str = "bucketwright.io/namespace-selector";
    pub const DEFAULT_CLASS: &str = "bucketwright.io/default-class";
    pub const NAMESPACE_MAX_BUCKETS: &str = "bucketwright.io/namespace-max-buckets";
    pub const NAMESPACE_MAX_SIZE: &str = "bucketwright.io/namespace-max-size";

    pub const NAME_PREFIX: &str = "bucketwright.io/name-prefix";
    pub const UNDO_WINDOW: &str = "bucketwright.io/undo-window";
    pub const PURGE: &str = "bucketwright.io/purge";
    pub const ALLOW_CONFIG: &str = "bucketwright.io/allow-config";
    pub const ADOPT_EXISTING: &str = "bucketwright.io/adopt-existing";

    pub const MAX_SIZE: &str = "bucketwright.io/max-size";
    pub const MAX_OBJECTS: &str = "bucketwright.io/max-objects";
    pub const VERSIONING: &str = "bucketwright.io/versioning";
    pub const EXPIRE_AFTER: &str = "bucketwright.io/expire-after";
    pub const OBJECT_LOCK: &str = "bucketwright.io/object-lock";
    pub const TAGS: &str = "bucketwright.io/tags";
    pub const ENCRYPTION: &str = "bucketwright.io/encryption";
    pub const CORS: &str = "bucketwright.io/cors";
    pub const PUBLIC_READ: &str = "bucketwright.io/public-read";
    pub const LIFECYCLE: &str = "bucketwright.io/lifecycle";
    /// Follows the name of a setting that a claim chooses within a limit.
    pub const CEILING_SUFFIX: &str = "-ceiling";

    pub const ACCESS_MODE: &str = "bucketwright.io/access-mode";
    pub const KEY_PREFIX: &str = "bucketwright.io/prefix";
    pub const KEEP_VERSIONS: &str = "bucketwright.io/keep-versions";
    pub const FURTHER_CLAIMS: &str = "bucketwright.io/further-claims";
    pub const ROTATE: &str = "bucketwright.io/rotate";
    pub const REVOKE: &str = "bucketwright.io/revoke";
    pub const ROTATE_EVERY: &str = "bucketwright.io/rotate-every";
    pub const ROTATION_OVERLAP: &str = "bucketwright.io/rotation-overlap";
    pub const EXTRA_LABELS: &str = "bucketwright.io/extra-labels";
    pub const EXTRA_ANNOTATIONS: &str = "bucketwright.io/extra-annotations";
    pub const SECRET_LABELS: &str = "bucketwright.io/secret-labels";
    pub const SECRET_ANNOTATIONS: &str = "bucketwright.io/secret-annotations";
    pub const ENDPOINT_VARIABLE: &str = "bucketwright.io/endpoint-variable";
    /// Followed by the Secret key that the template fills.
    pub const SECRET_TEMPLATE_PREFIX: &str = "bucketwright.io/secret-template.";
}
