//! Holding up a deletion until keys have been revoked.

use bucketwright_api::{Api, Key, record::AccessRecord};

use crate::{
    adapter,
    cache::index::Topic,
    item::Item,
    model::record::Record,
    problem::{Problem, Step},
    reason::Reason,
    reconcile::{
        context::Context,
        lookup::{accesses_of, is_ours_to_revoke, live_access_of},
        report::warning_on,
    },
};

/// Goes on once no key that this cluster issued or took over is left on the Bucket.
pub(crate) fn await_revocations(cx: &Context<'_>, bucket: &Key) -> Step<()> {
    for item in cx.find(Topic::RecordsOnBucket(bucket)) {
        let Ok(AccessRecord { spec }) = item.object.parse() else { continue };
        let is_revoked = item.is_deleting() && spec.accounts.is_empty();
        if !is_revoked && is_ours_to_revoke(cx, &spec.home) {
            let access = spec.access.key(spec.api.access());
            let troubled = live_access_of(cx, &spec).unwrap_or(item);
            return Err(waiting_for_access(cx, &access, &troubled).into());
        }
    }
    Ok(())
}

/// Goes on once no access that names a deleted claim may have an account that is not in a record.
pub(crate) fn await_accesses(cx: &Context<'_>, claim: &Item, api: Api) -> Step<()> {
    for item in accesses_of(cx, claim) {
        let is_accounted_for =
            cx.get(&Record::key_for(&item)).is_some() || cx.remember(&item, |memory| memory.is_revoked);
        let is_granted = || adapter::of(api).access(&item).is_ok_and(|access| access.is_ready);
        let is_finalizing = item.is_deleting() && item.has_finalizer(adapter::of(api).rules().access_finalizer);
        if !is_accounted_for && (is_finalizing || (!item.is_deleting() && is_granted())) {
            return Err(waiting_for_access(cx, &item.key, &item).into());
        }
    }
    Ok(())
}

fn waiting_for_access(cx: &Context<'_>, access: &Key, troubled: &Item) -> Problem {
    let (advice, patience) = match (warning_on(cx, troubled), access.kind().api().map(|api| adapter::of(api).rules())) {
        (Some(warning), _) => (format!("It reports: {warning}"), 5),
        (None, Some(rules)) if !rules.claim_deletes_accesses && !troubled.is_deleting() => {
            ("Delete it to go on".to_owned(), 5)
        }
        // In a mass deletion the access may queue for a while, and that is no fault.
        _ => ("That is under way".to_owned(), 60),
    };
    Problem::new(Reason::WaitingForAccess, format!("The keys of {access} must be revoked first. {advice}"))
        .after_seconds(patience)
}
