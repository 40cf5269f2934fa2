//! The reconcile of an access, and of an AccessRecord whose access has vanished.

use bucketwright_api::{
    Api,
    names::{self, admin, option, stored},
};

use crate::{
    adapter::{self, Phase},
    cache::state::ApiState,
    decide::{edits::check_granted_access, protection::refuse_if_paused},
    item::Item,
    model::record::Record,
    options,
    problem::{Step, Stop},
    reconcile::{
        access::{
            dependants::{Dependants, is_published},
            due::note_due_work,
            enforce::{enforce, lock_record, revoked},
            first_grant::{grant_first, is_superseded},
            further::add_further_claims,
            keys::{is_key_lost, sync_keys},
            record::{has_published_pending, mark_access, record_of, save_first_as_published},
            restore::awaits_restore,
            revoke::withdraw,
            takeover::take_over_access,
        },
        classes::class_of,
        context::Context,
        dormant::retain_while_uninstalling,
        lookup::live_access_of,
        report::{finalize, is_ready, report, report_without_status, warn},
    },
};

pub(crate) async fn reconcile_access(cx: &Context<'_>, mut item: Item, api: Api) -> Step<()> {
    let (phase, result) = if item.is_deleting() {
        let Err(stop) = finish_access(cx, &mut item, api).await else { return Ok(()) };
        (Phase::Deleting, Err(stop))
    } else {
        sync_access(cx, &mut item, api, true).await
    };
    let record = record_of(cx, &item).ok().flatten().filter(|_| phase == Phase::Ready);
    let granted = record.as_ref().and_then(|record| Some((&record.spec, record.current()?.id_or_name())));
    report(cx, &mut item, phase, &result, |current| adapter::of(api).access_status(current, phase, granted)).await
}

/// Gives an access its keys, or looks after them, and says where that leaves it. Without `may_begin`, it makes no record.
pub(crate) async fn sync_access(cx: &Context<'_>, item: &mut Item, api: Api, may_begin: bool) -> (Phase, Step<()>) {
    let found = match record_of(cx, item) {
        Ok(None) => take_over_access(cx, item, api).await,
        found => found.map_err(Stop::from),
    };
    let result = match found {
        Ok(Some(mut record)) => sync_recorded(cx, item, api, &mut record).await,
        Ok(None) if may_begin => grant_first(cx, item, api).await,
        Ok(None) => Ok(()),
        // Nothing is known to have changed about its key.
        Err(stop) => return (if is_ready(item) { Phase::Ready } else { Phase::Pending }, Err(stop)),
    };
    let is_granted = record_of(cx, item).ok().flatten().is_some_and(|record| {
        // An inherited Secret works before we have labelled it.
        let is_inherited = record.spec.generation == 0 && record.current().is_some() && is_ready(item);
        let is_dead = result.is_err() && is_key_lost(cx, item, &record);
        !record.item.is_deleting() && !is_dead && (is_inherited || is_published(cx, &record))
    });
    if !is_granted
        && is_ready(item)
        && let Err(stop) = save_first_as_published(cx, item).await
    {
        return (Phase::Ready, Err(stop));
    }
    if result.is_err() {
        note_due_work(cx, item);
    }
    (if is_granted { Phase::Ready } else { Phase::Pending }, result)
}

async fn sync_recorded(cx: &Context<'_>, item: &mut Item, api: Api, record: &mut Record) -> Step<()> {
    let edit = check_granted_access(item, record);
    cx.note_edit(&edit);
    let lock = lock_record(cx, record).await?;
    let enforced = enforce(cx, item, record).await?;
    if let Err(paused) = refuse_if_paused(item) {
        return enforced.revoked.and(Err(paused.into()));
    }
    if is_superseded(cx, item, api, record) && !has_published_pending(cx, record).await? {
        return withdraw(cx, record, &[]).await.and(Err(revoked().into()));
    }
    mark_access(cx, item, api, &record.spec.home.driver).await?;
    sync_keys(cx, item, record, &mut Dependants::of(&record.spec), enforced).await?;
    drop(lock);
    if item.annotation(option::FURTHER_CLAIMS).is_some() {
        add_further_claims(cx, item, api).await?;
    }
    Ok(edit?)
}

async fn finish_access(cx: &Context<'_>, item: &mut Item, api: Api) -> Step<()> {
    let finalizer = adapter::of(api).rules().access_finalizer;
    if record_of(cx, item)?.is_none() {
        if !item.has_finalizer(finalizer) {
            return Ok(());
        }
        if take_over_access(cx, item, api).await?.is_none() && !cx.remember(item, |memory| memory.is_revoked) {
            require_served(cx, item, api)?;
        }
    }
    revoke_access(cx, item, api).await?;
    finalize(cx, item, &[finalizer]).await
}

/// Stops unless the access is ours. Its tenant can remove the hint, and then its class tells.
fn require_served(cx: &Context<'_>, item: &Item, api: Api) -> Step<()> {
    if let Some(driver) = item.annotation(stored::DRIVER) {
        return cx.driver_named(driver).map(drop);
    }
    let class = class_of(cx, item, api).map_err(|_| Stop::NotOurs)?;
    cx.driver_for_class(api, &class).map(drop)
}

/// Goes on once a deleted access has no key left.
pub(crate) async fn revoke_access(cx: &Context<'_>, item: &mut Item, api: Api) -> Step<()> {
    let Some(mut record) = record_of(cx, item)? else {
        return cx.get_live(&Record::key_for(item)).await?.map_or(Ok(()), |_| Err(Stop::Again));
    };
    let _lock = lock_record(cx, &record).await?;
    if let Err(paused) = refuse_if_paused(item) {
        return enforce(cx, item, &mut record).await?.revoked.and(Err(paused.into()));
    }
    cx.confirm_deleted(item).await?;
    cx.confirm_installed(item.key.kind()).await?;
    let targets = adapter::of(api).access(item).map(|access| access.targets).unwrap_or_default();
    let secrets: Vec<_> =
        targets.into_iter().map(|target| target.secret).filter(|_| record.spec.grants.is_empty()).collect();
    match withdraw(cx, &mut record, &secrets).await {
        // The Secret's key is dead, and the record's own reconcile goes on trying to remove it.
        Err(Stop::Problem(_)) if record.is_revoked() && record.spec == record.saved => Ok(()),
        other => other,
    }
}

/// An AccessRecord needs a reconcile of its own only once its access has vanished.
pub(crate) async fn reconcile_record(cx: &Context<'_>, mut item: Item) -> Step<()> {
    let record = match Record::read(item.clone()) {
        Ok(record) => record,
        Err(_) if item.is_deleting() && options::is_true(&item, admin::ABANDON) => {
            return finalize(cx, &mut item, &[names::FINALIZER]).await;
        }
        Err(problem) => return warn(cx, &item, problem.reason, &problem).await,
    };
    let (api, access) = (record.spec.api, record.access_key());
    match cx.api_state(api) {
        ApiState::Whole => {}
        ApiState::Incomplete => return retain_while_uninstalling(cx, item, api).await,
        ApiState::Unlisted | ApiState::Contested(_) => return Ok(()),
    }
    if live_access_of(cx, &record.spec).is_some() {
        return Ok(());
    }
    cx.driver_named(&record.spec.home.driver)?;
    if !item.is_deleting() && !record.spec.accounts.is_empty() && awaits_restore(cx, &record) {
        return Ok(());
    }
    cx.confirm_gone(&access, &record.spec.access.uid).await?;
    let _lock = lock_record(cx, &record).await?;
    let mut record = Record::read(cx.get_again(&item).ok_or(Stop::Wait)?)?;
    match withdraw(cx, &mut record, &[]).await {
        Err(Stop::Problem(problem)) => report_without_status(cx, &record.item, &problem).await,
        other => other,
    }
}
