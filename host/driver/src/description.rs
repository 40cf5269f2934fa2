use serde::Serialize;

use crate::Pairs;

/// The feature strings that this host understands.
pub mod feature {
    pub const READ_ONLY: &str = "read-only";
    pub const WRITE_ONLY: &str = "write-only";
    pub const MULTI_BUCKET: &str = "multi-bucket";
    pub const SERVICE_ACCOUNT: &str = "service-account";
    pub const CONFIGURE_BUCKET: &str = "configure-bucket";
    pub const MAX_BYTES: &str = "max-bytes";
    pub const MAX_OBJECTS: &str = "max-objects";
    pub const VERSIONING: &str = "versioning";
    pub const EXPIRE_DAYS: &str = "expire-days";
    pub const BUCKET_POLICY: &str = "bucket-policy";
    pub const BUCKET_LIFECYCLE: &str = "bucket-lifecycle";
    pub const BUCKET_OWNER: &str = "bucket-owner";

    pub const OBJECT_LOCK: &str = "object-lock";
    pub const TAGS: &str = "tags";
    pub const ENCRYPTION: &str = "encryption";
    pub const CORS: &str = "cors";
    pub const PUBLIC_READ: &str = "public-read";
    pub const LIFECYCLE: &str = "lifecycle";
    /// `abortUploadsDays` in a rule of [`LIFECYCLE`].
    pub const LIFECYCLE_UPLOADS: &str = "lifecycle-uploads";
    pub const KEEP_VERSIONS: &str = "keep-versions";
    pub const PREFIX: &str = "prefix";

    /// Each tag is a setting of its own, whose key is this and then the tag's.
    pub const TAG_KEY_START: &str = "tag:";
    /// In `permission.extras`, followed by the prefix.
    pub const PREFIX_EXTRA_START: &str = "prefix:";
    /// In `bucket.parameters`, as `true`: the bucket is to be made with object lock.
    pub const OBJECT_LOCK_PARAMETER: &str = "bucketwright.io/object-lock";
    /// The reason of a `not-empty` for a bucket in which a retention or a legal hold protects something.
    pub const OBJECT_LOCKED: &str = "ObjectLocked";

    /// The settings of interface 1.0.0.
    pub const SETTINGS: [&str; 4] = [MAX_BYTES, MAX_OBJECTS, VERSIONING, EXPIRE_DAYS];

    /// Whether the feature is also a key of the `settings` interface.
    pub fn is_setting(feature: &str) -> bool {
        let later = [OBJECT_LOCK, TAGS, ENCRYPTION, CORS, PUBLIC_READ, LIFECYCLE];
        [&SETTINGS[..], &[BUCKET_POLICY, BUCKET_LIFECYCLE, BUCKET_OWNER], &later]
            .iter()
            .any(|all| all.contains(&feature))
    }

    /// The feature that a key of the `settings` interface needs.
    pub fn of_setting(key: &str) -> &str {
        if key.starts_with(TAG_KEY_START) { TAGS } else { key }
    }
}

/// What a driver says of itself, and which optional interfaces it was found to export.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub name: String,
    pub version: String,
    pub protocols: Vec<String>,
    pub features: Vec<String>,
    pub inputs: Vec<Input>,
    pub exports_settings: bool,
    pub exports_usage: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Input {
    pub name: String,
    pub kind: InputKind,
    pub help: String,
    pub required: bool,
    pub locates_store: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum InputKind {
    Config,
    Secret,
    BucketParameter,
    AccountParameter,
}

impl Description {
    pub fn has_secret(&self, name: &str) -> bool {
        self.inputs.iter().any(|input| input.kind == InputKind::Secret && input.name == name)
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|declared| declared == feature)
    }

    pub fn inputs_of(&self, kind: InputKind) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(move |input| input.kind == kind)
    }

    /// Names the first key that is missing from `given`, or is given and not described.
    ///
    /// A Secret often serves several programs, so further keys in it are accepted.
    pub fn validate(&self, kind: InputKind, given: &Pairs) -> Result<(), String> {
        let is_given = |name: &str| given.get(name).is_some_and(|value| !value.trim().is_empty());
        let is_described = |key: &str| self.inputs_of(kind).any(|input| input.name == key);
        if let Some(unknown) = given.keys().find(|key| kind != InputKind::Secret && !is_described(key)) {
            let known: Vec<_> = self.inputs_of(kind).map(|input| input.name.as_str()).collect();
            let accepted = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            return Err(format!("the {} driver does not know the key {unknown:?} (it accepts: {accepted})", self.name));
        }
        match self.inputs_of(kind).find(|input| input.required && !is_given(&input.name)) {
            Some(missing) => {
                Err(format!("the {} driver needs the key {:?}: {}", self.name, missing.name, missing.help))
            }
            None => Ok(()),
        }
    }

    /// Which store `config` points at, as `key=value` pairs. Records keep this text, so its form is fixed.
    pub fn store(&self, config: &Pairs) -> String {
        let locates =
            |key: &str| self.inputs_of(InputKind::Config).any(|input| input.locates_store && input.name == key);
        let parts: Vec<_> = config
            .iter()
            .map(|(key, value)| (key, value.trim().trim_end_matches('/')))
            .filter(|(key, value)| locates(key) && !value.is_empty())
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        parts.join(" ")
    }
}
