//! The audit trail: one log record and one event for each grant, rotation, revocation, consent and purge.
//!
//! `docs/reference.md` gives the fields and their values, which are released.

use bucketwright_api::{
    Key,
    record::{AccessRecordSpec, Account, Grant},
};

use crate::{
    model::{bucket::Bucket, request::cut},
    naming,
};

/// A consent can name any number of namespaces.
const MAX_EVENT_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Grant,
    Rotation,
    Revocation,
    Consent,
    Purge,
}

impl Action {
    /// Its name in the log, and the reason of its event.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Grant => ("grant", "KeyGranted"),
            Self::Rotation => ("rotation", "KeyRotated"),
            Self::Revocation => ("revocation", "KeyRevoked"),
            Self::Consent => ("consent", "ConsentChanged"),
            Self::Purge => ("purge", "BucketPurged"),
        }
    }

    pub fn reason(self) -> &'static str {
        self.names().1
    }
}

/// What asked for an action.
pub(crate) mod cause {
    pub const NEW_ACCESS: &str = "new-access";
    pub const ROTATE: &str = "rotate";
    pub const REVOKE: &str = "revoke";
    pub const SCHEDULE: &str = "schedule";
    pub const EXPIRY: &str = "expiry";
    pub const MODE_CHANGED: &str = "mode-changed";
    pub const FURTHER_CLAIMS: &str = "further-claims";
    pub const SECRET_LOST: &str = "secret-lost";
    pub const NARROWED: &str = "narrowed";
    pub const KEY_LOST: &str = "key-lost";
    pub const NO_KEY: &str = "no-key";
    pub const REPLACED: &str = "replaced";
    pub const UNANSWERED_GRANT: &str = "unanswered-grant";
    pub const ROTATION_BLOCKED: &str = "rotation-blocked";
    pub const SHARE_WITH: &str = "share-with";
    pub const CONSENT_WITHDRAWN: &str = "consent-withdrawn";
    pub const ACCESS_DELETED: &str = "access-deleted";
    pub const RECORD_DELETED: &str = "record-deleted";
    pub const CLAIM_DELETED: &str = "claim-deleted";
    pub const BUCKET_DELETED: &str = "bucket-deleted";
}

pub(crate) struct Entry {
    pub action: Action,
    pub cause: String,
    /// The access, claim or Bucket that it was done for, and its UID.
    pub subject: (Key, String),
    pub driver: String,
    /// Names on the store, with commas.
    pub bucket: String,
    pub account: String,
    /// One for each bucket or, for a consent, for each namespace.
    pub mode: String,
}

impl Entry {
    pub fn of_key(action: Action, cause: &str, record: &AccessRecordSpec, account: &Account) -> Self {
        Self {
            action,
            cause: cause.to_owned(),
            subject: (record.access.key(record.api.access()), record.access.uid.clone()),
            driver: record.home.driver.clone(),
            bucket: bucket_list(record),
            account: account.id_or_name().to_owned(),
            mode: account.rights.clone().unwrap_or_else(|| rights_list(record)),
        }
    }

    pub fn of_bucket(action: Action, cause: &str, subject: (Key, String), bucket: &Bucket) -> Self {
        Self {
            action,
            cause: cause.to_owned(),
            subject,
            driver: bucket.record.home.driver.clone(),
            bucket: bucket.record.backend.name.clone(),
            account: String::new(),
            mode: String::new(),
        }
    }

    pub fn log(&self) {
        let Self { action, cause, subject: (subject, uid), driver, bucket, account, mode } = self;
        tracing::info!(
            target: "audit",
            action = action.names().0,
            cause,
            kind = subject.kind().name(),
            namespace = subject.namespace(),
            name = subject.name(),
            uid,
            driver,
            bucket,
            account,
            mode,
            "{}",
            self.sentence()
        );
    }

    pub fn sentence(&self) -> String {
        let Self { cause, bucket, account, mode, .. } = self;
        let (bucket, mode) = (cut(bucket, MAX_EVENT_BYTES / 4), cut(mode, MAX_EVENT_BYTES / 2));
        let what = match self.action {
            Action::Grant => format!("Granted {mode} on the bucket {bucket} to the account {account}"),
            Action::Rotation => format!("The account {account} has the new key, with {mode} on the bucket {bucket}"),
            Action::Revocation => format!("Revoked the account {account}, which had {mode} on the bucket {bucket}"),
            Action::Consent if mode.is_empty() => format!("The bucket {bucket} is shared with nobody"),
            Action::Consent => format!("The bucket {bucket} is shared with {mode}"),
            Action::Purge => format!("Deleted the bucket {bucket} and all that it held"),
        };
        format!("{what} (cause: {cause})")
    }

    /// A step that is repeated after a crash gives its event the same name, and so makes no second one.
    pub fn fingerprint(&self, occasion: u64) -> u64 {
        let digest = naming::digest(&(self.action.reason(), &self.bucket, &self.account, occasion));
        u64::from_str_radix(&digest, 16).unwrap_or_default()
    }
}

pub(crate) fn bucket_list(record: &AccessRecordSpec) -> String {
    record.grants.iter().map(|grant| grant.backend.name.as_str()).collect::<Vec<_>>().join(",")
}

pub(crate) fn mode_list(record: &AccessRecordSpec) -> String {
    record.grants.iter().map(|grant| format!("{:?}", grant.mode)).collect::<Vec<_>>().join(",")
}

/// Such as `ReadOnly:logs/`, or `ReadWrite keep-versions`.
pub(crate) fn rights_list(record: &AccessRecordSpec) -> String {
    let rights = |Grant { mode, scope, .. }: &Grant| {
        let (colon, kept) =
            (if scope.prefix.is_empty() { "" } else { ":" }, if scope.keeps_versions { " keep-versions" } else { "" });
        format!("{mode:?}{colon}{}{kept}", scope.prefix)
    };
    record.grants.iter().map(rights).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_explains_every_action_and_cause() {
        let reference =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md")).unwrap();
        let (source, _) = include_str!("audit.rs").split_once("pub(crate) struct Entry").unwrap();
        let names: Vec<_> = source.split('"').skip(1).step_by(2).collect();
        assert!(names.contains(&"KeyRevoked") && names.contains(&"claim-deleted"), "{names:?}");
        let missing: Vec<_> = names.iter().filter(|name| !reference.contains(&format!("`{name}`"))).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
