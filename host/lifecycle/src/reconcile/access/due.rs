//! Which work on an access's keys is due, by the cache alone. The queue gives that work slots of its own.

use std::time::Duration;

use bucketwright_api::{Kind, record::Account};
use jiff::Timestamp;

use crate::{
    cache::state::ApiState,
    decide::{
        authorize::keys_exceed,
        protection::refuse_if_paused,
        rotation::{has_key_to_end, renewal_time, scheduled_time},
        validity::Validity,
    },
    item::Item,
    memory::{Due, KeyWork},
    model::record::{Record, schedule_of},
    reconcile::{
        access::{
            enforce::has_outlived_schedule,
            evidence::{gather, lapsed_claims, validity_of},
            keys::is_rotation_asked,
            record::record_of,
            restore::awaits_restore,
        },
        context::Context,
        lookup::{bound_bucket, bucket_of, live_access_of, may_close},
    },
    time::later,
};

/// How late work on keys may be before that earns a Warning and counts in the metric.
const OVERDUE_AFTER: Duration = Duration::from_secs(60);

/// Finds the most pressing work, and remembers it for Warnings and metrics. `cx` is to wake when more falls due.
pub(crate) fn note_due_work(cx: &Context<'_>, item: &Item) -> Option<Due> {
    let due = find_due_work(cx, item).map(|(work, since)| {
        // What has no deadline is due from when we first saw it.
        let earlier = cx.remember(item, |memory| memory.due).filter(|earlier| earlier.work == work);
        let since = earlier.map_or(since, |earlier| earlier.since.min(since));
        Due { work, since, is_overdue: cx.is_due(later(since, OVERDUE_AFTER)) }
    });
    cx.remember(item, |memory| memory.due = due);
    due
}

fn find_due_work(cx: &Context<'_>, item: &Item) -> Option<(KeyWork, Timestamp)> {
    let is_record = item.key.kind() == Kind::AccessRecord;
    let record = if is_record { record_without_access(cx, item)? } else { record_of(cx, item).ok()?? };
    cx.driver_named(&record.spec.home.driver).ok()?;
    if !matches!(cx.api_state(record.spec.api), ApiState::Whole) || cx.remember(item, |memory| memory.is_revoked) {
        return None;
    }
    // Another cluster's accounts are never revoked here.
    let own: Vec<Account> = record.spec.accounts.iter().filter(|it| it.inherited_from.is_none()).cloned().collect();
    let passed = own.iter().filter_map(|account| account.revoke_at).filter(|time| cx.is_due(*time)).min();
    let must_end_now = || has_key_to_end(&own, cx.now()) && (is_record || must_end(cx, item, &record));
    match passed.or_else(|| must_end_now().then(|| cx.now())) {
        Some(since) => Some((KeyWork::Revocation, since)),
        None if is_record || record.item.is_deleting() => None,
        None => due_replacement(cx, item, &record),
    }
}

/// While the access exists, the work is its own.
fn record_without_access(cx: &Context<'_>, item: &Item) -> Option<Record> {
    let record = Record::read(item.clone()).ok()?;
    is_stranded(cx, &record).then_some(record)
}

/// Whether its access is gone for good, so that its keys must end.
pub(crate) fn is_stranded(cx: &Context<'_>, record: &Record) -> bool {
    live_access_of(cx, &record.spec).is_none() && (record.item.is_deleting() || !awaits_restore(cx, record))
}

pub(crate) fn must_end(cx: &Context<'_>, access: &Item, record: &Record) -> bool {
    let api = record.spec.api;
    let is_paused = refuse_if_paused(access).is_err();
    let has_lost_claim = record.spec.grants.iter().any(|grant| match validity_of(cx, record, grant) {
        Ok(Validity::Withdrawn(_)) => true,
        Ok(Validity::ClaimDeleted) => !is_paused,
        Ok(Validity::Valid) | Err(_) => false,
    });
    // An ObjectBucketClaim keeps its key while a protection holds its deletion.
    let is_held = || {
        let own_bucket = record.spec.grants.first().filter(|_| bound_bucket(cx, access, api).is_some());
        own_bucket
            .and_then(|grant| bucket_of(cx, api, grant).ok()?)
            .is_some_and(|it| may_close(cx, access, &it).is_err())
    };
    let exceeds_limits = || {
        let (evidence, request) = gather(cx, access, &record.spec, cx.store_at(&record.spec.home).ok().as_ref(), true);
        keys_exceed(&evidence, &request)
    };
    record.item.is_deleting()
        || has_lost_claim
        || !lapsed_claims(cx, access, record).is_empty()
        || record.is_revocation_asked_by(access)
        || (access.is_deleting() && !is_paused && !is_held())
        || exceeds_limits()
        || has_outlived_schedule(cx, access, record)
}

fn due_replacement(cx: &Context<'_>, access: &Item, record: &Record) -> Option<(KeyWork, Timestamp)> {
    let passed = |time: Option<Timestamp>| time.filter(|time| cx.is_due(*time));
    if let Some(since) = passed(record.current().and_then(|current| renewal_time(current, None))) {
        return Some((KeyWork::Renewal, since));
    }
    let every = schedule_of(record).ok().and_then(|schedule| schedule.every);
    let scheduled = passed(every.and_then(|every| scheduled_time(&record.spec.accounts, every)));
    // What its owner has asked for, the owner may also pause.
    let may_go_on = record.current().is_some() && refuse_if_paused(access).is_ok();
    let asked = record.pending().map(|begun| begun.issued_at).or(is_rotation_asked(access, record).then(|| cx.now()));
    scheduled.or(asked.filter(|_| may_go_on)).map(|since| (KeyWork::Rotation, since))
}
