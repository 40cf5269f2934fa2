//! An AccessRecord, with the working copy that a reconcile changes before it saves it.

use std::{collections::BTreeSet, time::Duration};

use bucketwright_api::{
    Key, Kind, MAX_OBJECT_NAME, Meta, Strings,
    names::{option, stored},
    record::{AccessRecord, AccessRecordSpec, Account, Grant, Mode, Scope, Stage, VERSION},
};
use serde_json::Value;

use crate::{
    audit::rights_list,
    item::Item,
    model::{
        bucket::{Bucket, newer_record},
        request::{MAX_PROTOCOL_BYTES, cut},
    },
    naming,
    options::{self, policies::Schedule},
    problem::Problem,
    reason::Reason,
    time::elapsed,
};

/// A record that is created this much later than it says it was written has come from a backup. It is more than a
/// request to the API server may take.
const RESTORE_LAG: Duration = Duration::from_secs(20);

pub(crate) struct Record {
    pub item: Item,
    /// The working copy.
    pub spec: AccessRecordSpec,
    pub saved: AccessRecordSpec,
    /// The working copy of the annotation [`stored::REVOCATION_REQUEST`]. An earlier CRD would prune it from the spec.
    pub revocation_request: Option<String>,
    /// This reconcile made it.
    pub is_new: bool,
    /// This reconcile has written it or read it live, so it does not rest on the cache alone.
    pub is_confirmed: bool,
}

impl Record {
    pub fn key_for(access: &Meta) -> Key {
        Key::global(Kind::AccessRecord, &format!("access-{}", access.uid))
    }

    pub fn read(item: Item) -> Result<Self, Problem> {
        let AccessRecord { spec: saved } = item.object.parse().map_err(|error| {
            let message = format!("{} can't be read: {error}. An admin must restore it from a backup", item.key);
            Problem::new(Reason::Unreadable, message)
        })?;
        if saved.version > VERSION {
            return Err(newer_record(&item.key, saved.version));
        }
        // A record that a tenant has padded to etcd's limit shrinks at its next write, which can then succeed.
        let mut spec = saved.clone();
        let terms = &mut spec.terms;
        for text in [&mut terms.protocol, &mut terms.protocol_spelling] {
            if text.len() > MAX_PROTOCOL_BYTES + 4 {
                *text = cut(text.trim(), MAX_PROTOCOL_BYTES).to_owned();
            }
        }
        let secrets = spec.grants.iter_mut().map(|grant| &mut grant.secret);
        for name in secrets.chain([&mut terms.class]).chain(&mut terms.service_account) {
            name.truncate(name.ceil_char_boundary(MAX_OBJECT_NAME + 1));
        }
        let revocation_request = item.annotation(stored::REVOCATION_REQUEST).map(str::to_owned);
        Ok(Self { item, spec, saved, revocation_request, is_new: false, is_confirmed: false })
    }

    pub fn access_key(&self) -> Key {
        self.spec.access.key(self.spec.api.access())
    }

    pub fn class_key(&self) -> Key {
        Key::global(self.spec.api.access_class(), &self.spec.terms.class)
    }

    pub fn bucket_names(&self) -> BTreeSet<String> {
        self.spec.grants.iter().map(|grant| grant.backend.name.clone()).collect()
    }

    /// Whether one of its buckets is another claim owner's.
    pub fn is_consumer(&self) -> bool {
        self.spec.grants.iter().any(|grant| !grant.further && is_consumer_of(&self.spec, grant))
    }

    pub fn was_restored(&self) -> bool {
        self.item.creation_timestamp.is_some_and(|created| elapsed(self.spec.recorded_at, created) > RESTORE_LAG)
    }

    /// Whether `access` asks that every key ends, and that has not been acted on.
    pub fn is_revocation_asked_by(&self, access: &Meta) -> bool {
        revocation_request(access).is_some_and(|asked| Some(asked) != self.revocation_request)
    }

    /// Its keys are dead, and it stays only until its Secrets have been removed.
    pub fn is_revoked(&self) -> bool {
        self.item.is_deleting() && self.spec.accounts.is_empty()
    }

    pub fn current(&self) -> Option<&Account> {
        self.spec.accounts.iter().find(|account| account.stage == Stage::Current)
    }

    /// The account that is recorded and not known to be published.
    pub fn pending(&self) -> Option<&Account> {
        self.spec.accounts.iter().find(|account| is_pending(account))
    }

    pub fn pending_mut(&mut self) -> Option<&mut Account> {
        self.spec.accounts.iter_mut().find(|account| is_pending(account))
    }

    /// Changes both copies, so that it calls for no write.
    pub fn promote_first(&mut self) {
        for account in self.spec.accounts.iter_mut().chain(&mut self.saved.accounts) {
            if account.stage == Stage::First {
                account.stage = Stage::Current;
            }
        }
    }

    /// The spec as it is stored, with the fields that we don't know.
    pub fn stored_json(&self) -> Value {
        self.item
            .object
            .parse::<Value>()
            .ok()
            .and_then(|mut body| Some(body.get_mut("spec")?.take()))
            .unwrap_or_default()
    }
}

/// A digest, so that a record stays small whatever the annotation holds.
pub(crate) fn revocation_request(access: &Meta) -> Option<String> {
    access.annotation(option::REVOKE).map(|value| naming::digest(&value))
}

pub(crate) fn is_pending(account: &Account) -> bool {
    matches!(account.stage, Stage::First | Stage::Issuing)
}

/// Whether the access is itself the claim of the grant's bucket, as an ObjectBucketClaim is.
pub(crate) fn is_own_claim(record: &AccessRecordSpec, grant: &Grant) -> bool {
    record.access.key(record.api.access()) == grant.claim.key(Kind::Claim(record.api))
}

/// Whether the grant's bucket is another claim owner's. A further claim counts, since the access does not go with it.
pub(crate) fn is_consumer_of(record: &AccessRecordSpec, grant: &Grant) -> bool {
    let is_claim = record.api.access() == Kind::Claim(record.api);
    grant.further || grant.claim.namespace != record.access.namespace || (is_claim && !is_own_claim(record, grant))
}

/// Its mode is for [`set_modes`] to give.
pub(crate) fn grant_on(bucket: &Bucket, secret: String) -> Grant {
    Grant {
        bucket: bucket.item.name.clone(),
        claim: bucket.record.claim.clone().unwrap_or_default(),
        backend: bucket.record.backend.clone(),
        mode: Mode::ReadOnly,
        secret,
        details: Strings::new(),
        scope: Scope::default(),
        further: false,
    }
}

pub(crate) fn modes_of(record: &AccessRecordSpec) -> Vec<Mode> {
    record.grants.iter().map(|grant| grant.mode).collect()
}

pub(crate) fn set_modes(record: &mut AccessRecordSpec, modes: &[Mode]) {
    record.grants.iter_mut().zip(modes).for_each(|(grant, mode)| grant.mode = *mode);
}

/// Gives the grants from `first` on their modes and scopes. Older keys keep a note of what they had.
pub(crate) fn set_rights(record: &mut AccessRecordSpec, first: usize, modes: &[Mode], scopes: &[Scope]) {
    let before = rights_list(record);
    for (grant, (mode, scope)) in record.grants.iter_mut().zip(modes.iter().zip(scopes)).skip(first) {
        (grant.mode, grant.scope) = (*mode, scope.clone());
    }
    if first == 0 && before != rights_list(record) {
        record.accounts.iter_mut().for_each(|account| _ = account.rights.get_or_insert_with(|| before.clone()));
    }
}

/// Where an access's keys are published. Further claims share the first one's Secret.
pub(crate) fn secrets_of(spec: &AccessRecordSpec) -> impl Iterator<Item = Key> {
    spec.grants.iter().map(|grant| Key::new(Kind::Secret, &spec.access.namespace, &grant.secret))
}

pub(crate) fn holds_key_of(secret: &Item, account: &Account) -> bool {
    secret.annotation(stored::ACCOUNT) == Some(&account.name)
}

/// A misspelt overlap looks like none, so any fault in the class's options counts.
pub(crate) fn schedule_of(record: &Record) -> Result<Schedule, Problem> {
    options::check_class(record.spec.api.access_class(), &record.spec.terms.class, &record.spec.options)?;
    Schedule::read(&record.spec.options)
}
