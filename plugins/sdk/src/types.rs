//! Conveniences on the interface's own types.

use crate::{
    Account, Bucket, BucketInfo, Credentials, Description, Error, ErrorKind, Input, InputKind, Pairs, Permission,
    Presence, Report, Result, Title, Warning,
};

/// What a driver may declare in its [`Description`]. Declare only what the store really enforces.
pub mod feature {
    /// [`Mode::ReadOnly`](crate::Mode::ReadOnly).
    pub const READ_ONLY: &str = "read-only";
    /// [`Mode::WriteOnly`](crate::Mode::WriteOnly).
    pub const WRITE_ONLY: &str = "write-only";
    /// One account on several buckets.
    pub const MULTI_BUCKET: &str = "multi-bucket";
    /// [`Identity::ServiceAccount`](crate::Identity::ServiceAccount).
    pub const SERVICE_ACCOUNT: &str = "service-account";
    /// [`Permission::may_configure`](crate::Permission::may_configure).
    pub const CONFIGURE_BUCKET: &str = "configure-bucket";
    /// [`Setting::MaxBytes`](crate::Setting::MaxBytes).
    pub const MAX_BYTES: &str = "max-bytes";
    /// [`Setting::MaxObjects`](crate::Setting::MaxObjects).
    pub const MAX_OBJECTS: &str = "max-objects";
    /// [`Setting::Versioning`](crate::Setting::Versioning).
    pub const VERSIONING: &str = "versioning";
    /// [`Setting::ExpireDays`](crate::Setting::ExpireDays).
    pub const EXPIRE_DAYS: &str = "expire-days";
    /// A [text setting](crate::Settings::write_text_setting): the statements of the bucket's policy that no grant wrote.
    pub const BUCKET_POLICY: &str = "bucket-policy";
    /// A text setting: the bucket's own lifecycle rules.
    pub const BUCKET_LIFECYCLE: &str = "bucket-lifecycle";
    /// A text setting: the store's user that owns the bucket.
    pub const BUCKET_OWNER: &str = "bucket-owner";
    /// A text setting: the default retention. See also [`Bucket::wants_object_lock`](crate::Bucket::wants_object_lock).
    pub const OBJECT_LOCK: &str = "object-lock";
    /// A text setting for each tag, whose key starts with [`TAG_KEY_START`].
    pub const TAGS: &str = "tags";
    /// A text setting: the default encryption.
    pub const ENCRYPTION: &str = "encryption";
    /// A text setting: all CORS rules.
    pub const CORS: &str = "cors";
    /// A text setting: whether anyone may read an object.
    pub const PUBLIC_READ: &str = "public-read";
    /// A text setting: expiry by prefix, beside other lifecycle rules.
    pub const LIFECYCLE: &str = "lifecycle";
    /// `abortUploadsDays` in a rule of [`LIFECYCLE`].
    pub const LIFECYCLE_UPLOADS: &str = "lifecycle-uploads";
    /// [`Permission::keeps_versions`](crate::Permission::keeps_versions).
    pub const KEEP_VERSIONS: &str = "keep-versions";
    /// [`Permission::prefix`](crate::Permission::prefix).
    pub const PREFIX: &str = "prefix";

    /// Starts the key of a tag's setting. It is no feature.
    pub const TAG_KEY_START: &str = "tag:";
    /// The reason of a `not-empty` while a retention or a legal hold protects something. It is no feature.
    pub const OBJECT_LOCKED: &str = "ObjectLocked";

    /// The feature that a setting's key needs.
    pub fn of_setting(key: &str) -> &str {
        if key.starts_with(TAG_KEY_START) { TAGS } else { key }
    }
}

/// Builds [`Pairs`] from string slices.
pub fn pairs<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Pairs {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn lookup<'a>(pairs: &'a Pairs, key: &str) -> Option<&'a str> {
    pairs.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
}

impl Description {
    /// A driver with one protocol (`s3`, `azure` or `gcs`), and no features or inputs yet.
    pub fn new(name: &str, version: &str, protocol: &str) -> Self {
        let protocols = vec![protocol.to_owned()];
        Self { name: name.to_owned(), version: version.to_owned(), protocols, features: vec![], inputs: vec![] }
    }

    /// Adds [features](feature).
    #[must_use]
    pub fn features<'a>(mut self, features: impl IntoIterator<Item = &'a str>) -> Self {
        self.features.extend(features.into_iter().map(str::to_owned));
        self
    }

    /// Adds keys that the driver accepts. One of the same name and kind as an earlier one takes its place.
    #[must_use]
    pub fn inputs(mut self, inputs: impl IntoIterator<Item = Input>) -> Self {
        for input in inputs {
            match self.inputs.iter_mut().find(|known| known.name == input.name && known.kind == input.kind) {
                Some(known) => *known = input,
                None => self.inputs.push(input),
            }
        }
        self
    }
}

impl Report {
    /// A report with the store's version, if that is known, and no warning.
    pub fn new(version: Option<&str>) -> Self {
        Self { facts: pairs(version.map(|version| ("version", version))), warnings: vec![] }
    }

    /// Adds a warning. `reason` is one CamelCase word, and `message` gives the risk and what ends it.
    #[must_use]
    pub fn warning(mut self, reason: &str, message: impl Into<String>) -> Self {
        self.warnings.push(Warning { reason: reason.to_owned(), message: message.into() });
        self
    }
}

impl Input {
    /// An optional input. `help` is one sentence for operators, with the default if there is one.
    pub fn new(kind: InputKind, name: &str, help: &str) -> Self {
        Self { name: name.to_owned(), kind, help: help.to_owned(), required: false, locates_store: false }
    }

    /// An optional key of the config.
    pub fn config(name: &str, help: &str) -> Self {
        Self::new(InputKind::Config, name, help)
    }

    /// An optional key of the admin Secret.
    pub fn secret(name: &str, help: &str) -> Self {
        Self::new(InputKind::Secret, name, help)
    }

    /// The host refuses to go on without it.
    #[must_use]
    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// Another value may mean another store.
    #[must_use]
    pub fn locates_store(self) -> Self {
        Self { locates_store: true, ..self }
    }
}

impl Bucket {
    /// A parameter of the bucket's class.
    pub fn parameter(&self, key: &str) -> Option<&str> {
        lookup(&self.parameters, key)
    }

    /// Whether the bucket is to be made with object lock.
    pub fn wants_object_lock(&self) -> bool {
        self.parameter("bucketwright.io/object-lock") == Some("true")
    }

    /// What the store calls the bucket: the recorded id if there is one, and otherwise the name.
    pub fn id_or_name(&self) -> &str {
        self.id.as_deref().filter(|id| !id.is_empty()).unwrap_or(&self.name)
    }

    /// What `get_bucket` answers for an existing bucket that carries the mark `found`.
    pub fn presence(&self, found: Option<&str>, info: BucketInfo) -> Presence {
        match found {
            None => Presence::Unmarked(info),
            Some(mark) if mark == self.mark => Presence::Ours(info),
            Some(_) => Presence::Foreign(info),
        }
    }

    /// Fails with a conflict unless the title covers an existing bucket that carries the mark `found`.
    ///
    /// `is_empty` is called only when the answer depends on it.
    pub fn check_title(&self, found: Option<&str>, is_empty: impl FnOnce() -> Result<bool>) -> Result<()> {
        match (self.title, found) {
            (Title::Adopted, _) => Ok(()),
            (_, Some(mark)) if mark == self.mark => Ok(()),
            (_, Some(_)) => Err(self.conflict("belongs to another claim")),
            (Title::Marked, None) => Err(self.conflict("carries no mark of ours")),
            (Title::Reserved, None) if is_empty()? => Ok(()),
            (Title::Reserved, None) => Err(self.conflict("holds someone else's data")),
        }
    }

    /// The bucket is not ours to touch. `why` completes "the bucket exists and …".
    pub fn conflict(&self, why: &str) -> Error {
        let message =
            format!("the bucket {:?} exists and {why}; choose another name, or have an admin adopt it", self.name);
        Error::new(ErrorKind::Conflict, "BucketNotOurs", message)
    }

    /// The bucket does not exist.
    pub fn not_found(&self) -> Error {
        Error::new(ErrorKind::NotFound, "NoSuchBucket", format!("the store has no bucket {:?}", self.name))
    }

    /// The bucket holds something, and may not be purged.
    pub fn not_empty(&self) -> Error {
        let message =
            format!("the bucket {:?} holds objects, old versions or unfinished uploads; remove them", self.name);
        Error::new(ErrorKind::NotEmpty, "BucketNotEmpty", message)
    }
}

impl Permission {
    /// Whether the account may also read and set the bucket's CORS and lifecycle rules.
    pub fn may_configure(&self) -> bool {
        self.extras.iter().any(|extra| extra == feature::CONFIGURE_BUCKET)
    }

    /// Whether the account must be unable to destroy a version.
    pub fn keeps_versions(&self) -> bool {
        self.extras.iter().any(|extra| extra == feature::KEEP_VERSIONS)
    }

    /// The start of the only object keys that the account may reach and list.
    ///
    /// Before a grant, the SDK has refused a prefix that a policy would read as a pattern.
    pub fn prefix(&self) -> Option<&str> {
        self.extras.iter().find_map(|extra| extra.strip_prefix("prefix:"))
    }

    /// Not every store has a way to escape these characters.
    pub(crate) fn check_prefix(&self) -> Result<()> {
        match self.prefix() {
            Some(prefix) if !prefix.ends_with('/') || prefix.contains(['*', '?', '$']) => {
                let message = format!("the prefix {prefix:?} must end in / and hold none of *, ? and $");
                Err(Error::needs_change("InvalidPrefix", message))
            }
            _ => Ok(()),
        }
    }
}

impl Account {
    /// A parameter of the access's class.
    pub fn parameter(&self, key: &str) -> Option<&str> {
        lookup(&self.parameters, key)
    }

    /// The id from an earlier grant or provisioner. It vouches that the account is the host's to change.
    pub fn recorded_id(&self) -> Option<&str> {
        self.id.as_deref().filter(|id| !id.is_empty())
    }

    /// What the store calls the account: the recorded id if there is one, and otherwise the name.
    pub fn id_or_name(&self) -> &str {
        self.recorded_id().unwrap_or(&self.name)
    }

    /// The store has this account, and it is not the driver's to change. `why` completes "the account …".
    pub fn protected(&self, why: &str) -> Error {
        let message = format!("the account {:?} {why}, so the driver leaves it alone", self.id_or_name());
        Error::needs_change("AccountNotOurs", message)
    }
}

impl Credentials {
    /// Credentials that need no state and do not expire. `wit/driver.wit` lists the keys of `secrets`.
    pub fn new(id: &str, secrets: Pairs) -> Self {
        Self { id: id.to_owned(), state: vec![], secrets, expires_at: None }
    }

    /// An S3 key for the account `id`.
    pub fn s3_key(id: &str, access_key_id: &str, secret_access_key: &str) -> Self {
        Self::new(id, pairs([("s3.accessKeyId", access_key_id), ("s3.secretAccessKey", secret_access_key)]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_covers_only_what_the_interface_says() {
        // For: our mark, another mark, no mark and empty, no mark and not empty.
        let table = [
            (Title::Marked, [true, false, false, false]),
            (Title::Reserved, [true, false, true, false]),
            (Title::Adopted, [true, true, true, true]),
        ];
        for (title, expected) in table {
            let bucket =
                Bucket { name: "b".into(), mark: "m".into(), title, id: None, state: vec![], parameters: vec![] };
            let found = [(Some("m"), false), (Some("mm"), true), (None, true), (None, false)];
            assert_eq!(found.map(|(mark, empty)| bucket.check_title(mark, || Ok(empty)).is_ok()), expected);
        }
    }
}
