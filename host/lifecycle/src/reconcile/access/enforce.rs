//! Ending keys that may no longer live. This comes first in every reconcile of an access, and needs no write to
//! anything of the tenant's. So neither a pause, a bad annotation nor an admission policy can keep a key alive.

use std::time::Duration;

use bucketwright_api::{Key, Kind, Strings, names::option, record::Account};

use crate::{
    audit::cause,
    decide::{
        authorize::{Authorization, authorize, keys_exceed, presumed_modes},
        protection::refuse_if_paused,
        rotation::{has_key_to_end, is_in_use, note_cause, retire_all, retire_overdue, scheduled_time},
        validity::Validity,
    },
    item::Item,
    locks::LockGuard,
    model::record::{Record, revocation_request, schedule_of, set_modes},
    options,
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        access::{
            evidence::{gather, lapsed_claims, sources, validity_of},
            record::{grant_unknown_until, record_of, save},
            restore::follow_store,
            revoke::{save_and_revoke_due, withdraw},
        },
        context::Context,
        lookup::{bucket_of, find_class},
    },
    store::calls::Store,
    time::later,
};

/// How long a write to the tenant's objects must fail before we go on without it, so that a brief fault changes nothing.
const LEAST_GRACE: Duration = Duration::from_secs(10);

/// The keys that are left may stay.
pub(crate) struct Enforced {
    pub store: Step<Store>,
    /// How revoking the accounts that were due went.
    pub revoked: Step<()>,
    /// What a new key could do now.
    pub authorized: Result<Authorization, Problem>,
}

/// Locks the buckets of an access's record, if it has one that we serve.
pub(crate) async fn lock_record<'a>(cx: &Context<'a>, record: &Record) -> Step<LockGuard<'a>> {
    cx.driver_named(&record.spec.home.driver)?;
    let lock = cx.lock(record.bucket_names()).await;
    // A record's own reconcile may overlap with the last one of its access, which must then start again.
    if cx.reader.kind() != Kind::AccessRecord {
        lock.narrow();
    }
    Ok(lock)
}

/// For a reconcile that has other things to do before it comes to the keys.
pub(crate) async fn enforce_alone(cx: &Context<'_>, access: &Item) -> Step<()> {
    let Some(mut record) = record_of(cx, access)? else { return Ok(()) };
    let _lock = lock_record(cx, &record).await?;
    enforce(cx, access, &mut record).await?.revoked
}

/// Stops if the access has lost all of its keys, and says why.
pub(crate) async fn enforce(cx: &Context<'_>, access: &Item, record: &mut Record) -> Step<Enforced> {
    let ended = match confirmed_validity(cx, record).await? {
        Validity::Valid | Validity::ClaimDeleted if record.item.is_deleting() => Some(revoked()),
        Validity::Valid => None,
        Validity::Withdrawn(problem) => Some(problem),
        // The claim is its own namespace's, which could as well hold the deletion by protecting it.
        Validity::ClaimDeleted if refuse_if_paused(access).is_err() => None,
        Validity::ClaimDeleted => return delete_with_claim(cx, access, record).await.and(Err(Stop::Wait)),
    };
    if let Some(problem) = ended {
        withdraw(cx, record, &[]).await?;
        return Err(problem.into());
    }

    let store = cx.store_at(&record.spec.home);
    follow_buckets(cx, record)?;
    follow_class(cx, access, record, store.as_ref().ok());
    let facts = |access: &Item, record: &Record| gather(cx, access, &record.spec, store.as_ref().ok(), true);
    let (evidence, request) = facts(access, record);
    let must_end = keys_exceed(&evidence, &request) && has_key_to_end(&record.spec.accounts, cx.now());
    let mut authorized = authorize(&evidence, &request);
    note_if_overdue(cx, access, record, authorized.as_ref().is_ok_and(Authorization::is_narrowing));

    let Ok(serving) = &store else {
        cx.remember(access, |memory| memory.overdue_since = None);
        let is_due = |account: &Account| account.revoke_at.is_some_and(|time| cx.is_due(time));
        let must_end =
            must_end || record.is_revocation_asked_by(access) || !lapsed_claims(cx, access, record).is_empty();
        let revoked =
            if must_end || record.spec.accounts.iter().any(is_due) { store.clone().map(drop) } else { Ok(()) };
        return Ok(Enforced { store, revoked, authorized });
    };
    follow_store(cx, serving, record);
    if must_end {
        for key in sources(cx, record) {
            cx.get_live(&key).await?;
        }
        let (evidence, request) = facts(&cx.get_again(access).unwrap_or_else(|| access.clone()), record);
        if !keys_exceed(&evidence, &request) {
            return Err(Stop::Again);
        }
        end_every_key(cx, serving, access, record, cause::MODE_CHANGED);
        authorized = authorize(&evidence, &request);
    }
    if revocation_request(access) != record.revocation_request {
        // The cache may be behind the record, and an old value must not count as a new one.
        let live = cx.get_live(&access.key).await?.filter(|live| live.uid == access.uid).ok_or(Stop::Again)?;
        if record.is_revocation_asked_by(&live) {
            end_every_key(cx, serving, access, record, cause::REVOKE);
        }
        record.revocation_request = revocation_request(&live);
    }
    if !lapsed_claims(cx, access, record).is_empty() {
        return drop_lapsed_claims(cx, serving, access, record).await.and(Err(Stop::Again));
    }
    let revoked = save_and_revoke_due(cx, serving, record).await?;
    Ok(Enforced { store, revoked, authorized })
}

/// A grant goes only after its keys have, since a revoke must name every bucket that they reach.
async fn drop_lapsed_claims(cx: &Context<'_>, store: &Store, access: &Item, record: &mut Record) -> Step<()> {
    for key in sources(cx, record) {
        cx.get_live(&key).await?;
    }
    cx.confirm_installed(Kind::Claim(record.spec.api)).await?;
    let lapsed = lapsed_claims(cx, &cx.get_again(access).ok_or(Stop::Again)?, record);
    if !lapsed.is_empty() {
        end_every_key(cx, store, access, record, cause::FURTHER_CLAIMS);
    }
    save_and_revoke_due(cx, store, record).await??;
    if !lapsed.is_empty() && record.spec.accounts.iter().any(|account| account.inherited_from.is_none()) {
        return Err(Stop::Wait);
    }
    record.spec.grants.retain(|grant| !grant.further || !lapsed.contains(&grant.claim.name));
    save(cx, record).await
}

/// Changes only the working copy.
fn end_every_key(cx: &Context<'_>, store: &Store, access: &Item, record: &mut Record, cause: &'static str) {
    let (now, unknown_until) = (cx.now(), grant_unknown_until(cx, store, record));
    retire_all(&mut record.spec.accounts, now, unknown_until);
    note_cause(&mut record.spec.accounts, now, cause);
    cx.remember(access, |memory| memory.keys_ended_for = Some(cause));
}

pub(crate) fn revoked() -> Problem {
    Problem::waiting(Reason::Revoked, "Its keys were revoked, and new ones are on their way")
}

/// Its deletion ends its keys. A tenant can make that fail, and then they end without it.
async fn delete_with_claim(cx: &Context<'_>, access: &Item, record: &mut Record) -> Step<()> {
    let Err(stop) = cx.delete(&mut access.clone()).await else { return Ok(()) };
    let now = cx.now();
    if cx.is_due(later(cx.remember(access, |memory| *memory.deleting_since.get_or_insert(now)), LEAST_GRACE)) {
        withdraw(cx, record, &[]).await?;
    }
    Err(stop)
}

/// Only what the API server confirms ends a key. The cache may lag, or be from before a restore of etcd.
async fn confirmed_validity(cx: &Context<'_>, record: &Record) -> Step<Validity> {
    let api = record.spec.api;
    for grant in record.spec.grants.iter().filter(|grant| !grant.further) {
        if validity_of(cx, record, grant)? == Validity::Valid {
            continue;
        }
        cx.get_live(&grant.claim.key(Kind::Claim(api))).await?;
        cx.get_live(&Key::global(Kind::Bucket(api), &grant.bucket)).await?;
        let validity = validity_of(cx, record, grant)?;
        cx.confirm_installed(Kind::Claim(api)).await?;
        return if validity == Validity::Valid { Err(Stop::Again) } else { Ok(validity) };
    }
    Ok(Validity::Valid)
}

/// Copies what a restore or a takeover has changed on the Buckets.
fn follow_buckets(cx: &Context<'_>, record: &mut Record) -> Result<(), Problem> {
    for grant in &mut record.spec.grants {
        if let Some(bucket) = bucket_of(cx, record.spec.api, grant)? {
            (grant.claim, grant.backend) = (bucket.record.claim.unwrap_or_default(), bucket.record.backend);
        }
    }
    Ok(())
}

/// Copies the class's options, for when it is gone.
fn follow_class(cx: &Context<'_>, access: &Item, record: &mut Record, store: Option<&Store>) {
    let Ok(mut class) = find_class(cx, &record.class_key()) else { return };
    let has_limit =
        |options: &Strings| options.get(option::ACCESS_MODE).is_some_and(|mode| options::mode("", mode).is_ok());
    // An admin's first word on an inherited key says what it could do all along, and is no narrowing.
    if has_limit(&class.options) && !has_limit(&record.spec.options) {
        let (evidence, _) = gather(cx, access, &record.spec, store, true);
        if evidence.is_inherited {
            set_modes(&mut record.spec, &presumed_modes(&evidence));
        }
    }
    // That word is given once, so removing the option and adding a narrower one is a narrowing.
    if record.spec.generation == 0 && has_limit(&record.spec.options) && !has_limit(&class.options) {
        class.options.extend(record.spec.options.remove_entry(option::ACCESS_MODE));
    }
    record.spec.options = class.options;
}

/// `Some` if an admin wants the key replaced by now: on schedule, or by a narrower one.
fn overdue_grace(cx: &Context<'_>, record: &Record, is_narrowing: bool) -> Option<Duration> {
    let schedule = schedule_of(record).ok()?;
    let has_begun = record.pending().is_some_and(|it| it.issued_for.as_deref() == Some(cause::NARROWED));
    let scheduled = schedule.every.and_then(|every| scheduled_time(&record.spec.accounts, every));
    let is_overdue = ((is_narrowing || has_begun) && record.spec.accounts.iter().any(is_in_use))
        || scheduled.is_some_and(|time| cx.is_due(time));
    is_overdue.then_some(schedule.overlap.max(LEAST_GRACE))
}

/// The tenant is taken to be at fault unless the reconcile goes on to find another cause.
fn note_if_overdue(cx: &Context<'_>, access: &Item, record: &Record, is_narrowing: bool) {
    let (is_overdue, now) = (overdue_grace(cx, record, is_narrowing).is_some(), cx.now());
    cx.remember(access, |memory| memory.overdue_since = memory.overdue_since.or(Some(now)).filter(|_| is_overdue));
}

/// Whether its tenant has blocked the scheduled rotation for as long as the old key would have lived.
pub(crate) fn has_outlived_schedule(cx: &Context<'_>, access: &Item, record: &Record) -> bool {
    let Some(since) = cx.remember(access, |memory| memory.overdue_since) else { return false };
    let (evidence, request) = gather(cx, access, &record.spec, cx.store_at(&record.spec.home).ok().as_ref(), true);
    let is_narrowing = authorize(&evidence, &request).is_ok_and(|it| it.is_narrowing());
    // A key that admins don't let us replace is kept.
    let is_replaceable = || evidence.buckets.iter().all(|bucket| bucket.require_known_limits().is_ok());
    !record.item.is_deleting()
        && overdue_grace(cx, record, is_narrowing).is_some_and(|grace| cx.is_due(later(since, grace)))
        && is_replaceable()
}

/// Ends a key when it would have ended had its tenant not blocked the scheduled rotation. This comes last in a reconcile.
pub(crate) async fn end_overdue_keys(cx: &Context<'_>, access: &Item) -> Step<()> {
    if cx.remember(access, |memory| memory.overdue_since.is_none()) {
        return Ok(());
    }
    let Some(mut record) = record_of(cx, access)?.filter(|record| has_outlived_schedule(cx, access, record)) else {
        return Ok(());
    };
    let _lock = lock_record(cx, &record).await?;
    let store = cx.store_at(&record.spec.home)?;
    if !has_outlived_schedule(cx, access, &record) {
        return Ok(());
    }
    tracing::warn!("its scheduled rotation has been blocked for a whole overlap, so the old key ends with no new one");
    let (now, unknown_until) = (cx.now(), grant_unknown_until(cx, &store, &record));
    retire_overdue(&mut record.spec.accounts, now, unknown_until);
    note_cause(&mut record.spec.accounts, now, cause::ROTATION_BLOCKED);
    cx.remember(access, |memory| memory.overdue_since = None);
    save_and_revoke_due(cx, &store, &mut record).await?
}
