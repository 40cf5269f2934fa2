//! Reading and writing AccessRecords, and what this process remembers of their grants.

use bucketwright_api::{
    Api, Strings,
    names::{self, stored},
    record::{self, AccessRecordSpec, Grant, Reference, Stage, Terms},
};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    adapter,
    decide::rotation::new_account,
    item::Item,
    json::{keep_unknown, merge_patch},
    memory::GrantProgress,
    model::record::{Record, holds_key_of, revocation_request, secrets_of},
    naming,
    problem::{Problem, Step},
    reconcile::context::Context,
    store::calls::Store,
};

pub(crate) fn record_of(cx: &Context<'_>, access: &Item) -> Result<Option<Record>, Problem> {
    let Some(item) = cx.get(&Record::key_for(access)) else { return Ok(None) };
    let mut record = Record::read(item)?;
    let was_granted = || adapter::of(record.spec.api).access(access).is_ok_and(|access| access.was_granted);
    if record.pending().is_some_and(|account| account.stage == Stage::First) && was_granted() {
        record.promote_first();
    }
    recognise_first(cx, &mut record);
    Ok(Some(record))
}

/// The first account is not written a second time just to say that it was published, which saves a write for
/// every access. Its Secret, the access's status and our memory each say so.
pub(crate) fn recognise_first(cx: &Context<'_>, record: &mut Record) {
    let Some(first) = record.pending().filter(|account| account.stage == Stage::First) else { return };
    let is_in_secret = || secrets_of(&record.spec).filter_map(|key| cx.get(&key)).any(|it| holds_key_of(&it, first));
    if matches!(grant_progress(cx, record), Some(GrantProgress::Published)) || is_in_secret() {
        record.promote_first();
    }
}

/// Whether the pending account's key has reached a Secret, though the record does not say so yet.
pub(crate) async fn has_published_pending(cx: &Context<'_>, record: &Record) -> Step<bool> {
    let pending = match (record.pending(), grant_progress(cx, record)) {
        (None, _) | (_, Some(GrantProgress::Unsent)) => return Ok(false),
        (_, Some(GrantProgress::Published)) => return Ok(true),
        (Some(pending), _) => pending,
    };
    for key in secrets_of(&record.spec) {
        if cx.get_live(&key).await?.is_some_and(|secret| holds_key_of(&secret, pending)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// For an access whose status is about to stop saying that it is ready. That may be the last sign of its first key.
pub(crate) async fn save_first_as_published(cx: &Context<'_>, access: &Item) -> Step<()> {
    let Ok(Some(known)) = record_of(cx, access) else { return Ok(()) };
    let mut record = Record::read(known.item)?;
    if record.item.is_deleting() || record.spec == known.spec {
        return Ok(());
    }
    record.spec = known.spec;
    save(cx, &mut record).await
}

/// What this process knows of the newest account's grant.
pub(crate) fn grant_progress(cx: &Context<'_>, record: &Record) -> Option<GrantProgress> {
    let known = cx.remember(&record.item, |memory| memory.grant.clone());
    known.filter(|(generation, _)| *generation == record.spec.generation).map(|(_, progress)| progress)
}

pub(crate) fn set_grant_progress(cx: &Context<'_>, record: &Record, progress: Option<GrantProgress>) {
    cx.remember(&record.item, |memory| memory.grant = progress.map(|progress| (record.spec.generation, progress)));
}

/// Until when a grant of the pending account may still take effect, if we don't know its outcome.
pub(crate) fn grant_unknown_until(cx: &Context<'_>, store: &Store, record: &Record) -> Option<Timestamp> {
    grant_progress(cx, record).is_none().then(|| store.outcome_unknown_until(cx.now()))
}

pub(crate) fn add_account(cx: &Context<'_>, spec: &mut AccessRecordSpec, stage: Stage) {
    spec.generation = spec.generation.saturating_add(1);
    let name = naming::account_name(&spec.access.uid, spec.generation, cx.random());
    spec.accounts.push(new_account(name, stage, cx.now()));
}

pub(crate) fn blank_record(
    cx: &Context<'_>,
    item: &Item,
    api: Api,
    store: &Store,
    terms: Terms,
    grants: Vec<Grant>,
    options: Strings,
) -> AccessRecordSpec {
    AccessRecordSpec {
        version: record::VERSION,
        api,
        home: store.home(cx.cluster_uid()),
        access: Reference::to(item),
        recorded_at: cx.now(),
        terms,
        grants,
        options,
        config_digest: String::new(),
        generation: 0,
        rotation_request: String::new(),
        accounts: Vec::new(),
    }
}

pub(crate) async fn create_record(cx: &Context<'_>, access: &Item, spec: AccessRecordSpec) -> Step<Record> {
    let mut object = json!({"metadata": {"finalizers": [names::FINALIZER]}, "spec": spec});
    // A request to revoke is met already, unless there is an older key that works.
    let has_key = spec.accounts.iter().any(|account| matches!(account.stage, Stage::Current | Stage::Held));
    let revocation_request = revocation_request(access).filter(|_| !has_key);
    if let Some(digest) = &revocation_request {
        object["metadata"]["annotations"] = json!({stored::REVOCATION_REQUEST: digest});
    }
    cx.remember(access, |memory| memory.is_revoked = false);
    let item = cx.create(&Record::key_for(access), object).await?;
    let record = Record { item, saved: spec.clone(), spec, revocation_request, is_new: true, is_confirmed: true };
    if record.pending().is_some() {
        set_grant_progress(cx, &record, Some(GrantProgress::Unsent));
    }
    Ok(record)
}

/// Stores the working copy, unless it is unchanged. It also puts back a finalizer that was stripped.
pub(crate) async fn save(cx: &Context<'_>, record: &mut Record) -> Step<()> {
    save_with_accounts_of(cx, record, None).await
}

/// Fields that a newer controller added are kept, also on accounts that were moved here from `donor`.
pub(crate) async fn save_with_accounts_of(cx: &Context<'_>, record: &mut Record, donor: Option<&Record>) -> Step<()> {
    cx.add_finalizer(&mut record.item, names::FINALIZER, &[], json!({})).await?;
    let has_new_request = record.revocation_request.as_deref() != record.item.annotation(stored::REVOCATION_REQUEST);
    if record.spec == record.saved && !has_new_request {
        return Ok(());
    }
    let (stored, mut new) = (record.stored_json(), json!(record.spec));
    keep_unknown(&mut new, &stored, &json!(record.saved));
    if let Some(donor) = donor {
        keep_unknown(&mut new["accounts"], &donor.stored_json()["accounts"], &json!(donor.saved.accounts));
    }
    let mut patch = json!({"spec": merge_patch(&stored, &new)});
    if has_new_request {
        patch["metadata"]["annotations"] = json!({stored::REVOCATION_REQUEST: record.revocation_request});
    }
    cx.patch(&mut record.item, patch).await?;
    if record.spec.generation != record.saved.generation {
        set_grant_progress(cx, record, Some(GrantProgress::Unsent));
    }
    (record.saved, record.is_confirmed) = (record.spec.clone(), true);
    Ok(())
}

/// Gives the access its finalizer, and the hint that says which controller should look at it.
pub(crate) async fn mark_access(cx: &Context<'_>, item: &mut Item, api: Api, driver: &str) -> Step<()> {
    cx.add_finalizer(item, adapter::of(api).rules().access_finalizer, &[(stored::DRIVER, driver)], json!({})).await
}
