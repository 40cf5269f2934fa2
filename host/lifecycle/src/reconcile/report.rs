//! Telling the present: status, conditions and events.

use std::{borrow::Cow, mem, time::Duration};

use bucketwright_api::{Kind, event, names::label, timestamp_text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    adapter::Phase,
    audit::Action,
    event::{Announcement, warning_key},
    item::Item,
    json::changes,
    options::metadata::Metadata,
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        classes::class_of,
        conditions::{add_verdict, all_well, retraction, says_ready},
        context::Context,
        summary::show_summary,
    },
    time::{elapsed, later},
};

pub(crate) const FAILED_DELETE: &str = "FailedDeleteBucket";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    status: Value,
    reason: String,
    message: String,
}

fn fields(item: &Item) -> Fields {
    item.object.parse().unwrap_or_default()
}

/// Upstream's reasons for the four steps, which alerts may be matching, and otherwise the problem's own.
fn warning_reason(kind: Kind, phase: Phase, problem: &Problem) -> &'static str {
    match (kind, phase) {
        _ if problem.is(Reason::Paused) => problem.reason,
        (Kind::Access(_), Phase::Pending) => "FailedGrantAccess",
        (Kind::Access(_) | Kind::AccessRecord, Phase::Deleting) => "FailedRevokeAccess",
        (_, Phase::Pending) => "FailedCreateBucket",
        (_, Phase::Deleting) => FAILED_DELETE,
        _ => problem.reason,
    }
}

/// Shows `result` on `item`. `status` gives the API's own fields, from the present status.
///
/// It fails only if the status can't be written, or if `result` is no verdict at all.
pub(crate) async fn report(
    cx: &Context<'_>,
    item: &mut Item,
    phase: Phase,
    result: &Step<()>,
    status: impl FnOnce(&Value) -> Value,
) -> Step<()> {
    let problem = match result {
        Ok(()) => None,
        Err(Stop::Problem(problem)) => Some(&with_overdue_work(cx, item, problem)),
        Err(stop @ (Stop::NotOurs | Stop::Elsewhere)) => {
            cx.remember(item, |memory| (memory.problem, memory.stuck) = (None, None));
            note_if_unserved(cx, item);
            return if matches!(stop, Stop::NotOurs) { retract(cx, item).await } else { Ok(()) };
        }
        Err(stop) => return Err(stop.clone()),
    };
    let mut warning = cx.get(&warning_key(item));
    let is_shown = problem.is_none_or(|problem| has_lasted(cx, item, problem, warning.is_some()));
    let failure = problem.filter(|problem| is_shown && problem.is_failure);
    cx.remember(item, |memory| {
        (memory.unserved_driver, memory.is_for_owner) = (None, problem.is_some_and(Problem::is_for_owner));
        memory.problem = memory.problem.filter(|_| problem.is_some());
        memory.stuck = failure.filter(|_| phase != Phase::Ready).map(|problem| problem.reason);
    });
    cx.outcome.lock().unfinished |= problem.is_some();
    cx.outcome.lock().failed |= failure.is_some();

    let current = fields(item).status;
    let was_ready = says_ready(&current);
    // An object that is merely on its way costs no write, but one that turns ready or stops being so can't wait.
    let turns = was_ready != (phase == Phase::Ready) && matches!(phase, Phase::Ready | Phase::Pending | Phase::Lost);
    if !is_shown && !turns {
        return Ok(());
    }
    let mut patch = status(&current);
    if let Some(summary) = show_summary(cx, item, &current).await {
        patch["summary"] = summary;
    }
    add_verdict(cx, &mut patch, item, &current, phase, problem);
    if changes(&current, &patch) {
        cx.patch_status(item, patch).await?;
        warning = find_warning(cx, item).await.unwrap_or(warning);
    }

    let kind = item.key.kind();
    let turned_ready = turns && phase == Phase::Ready && !matches!(kind, Kind::Bucket(_));
    if turned_ready {
        cx.outcome.lock().ready_after = item.creation_timestamp.map(|created| elapsed(created, cx.now()));
    }
    let has_recovered = problem.is_none() && warning.is_some();
    let events = async {
        if turned_ready || has_recovered {
            let (reason, message) = all_well(kind, phase);
            let message = take_first_grant(cx).map_or(message.into(), |grant| format!("{message}. {grant}").into());
            let (object, uid, salt) = (item.key.clone(), item.uid.clone(), cx.random());
            let metadata = event_metadata(cx, item);
            let news = Announcement { object, uid, reason, message, time: cx.now(), salt, metadata };
            cx.holder.let_go_for(cx.shared.cluster.announce(news)).await;
        }
        match failure {
            Some(problem) => warn(cx, item, warning_reason(kind, phase, problem), problem).await,
            None if is_shown || turned_ready => clear_warning(cx, item).await,
            None => Ok(()),
        }
    };
    if let Err(stop) = events.await {
        tracing::debug!(?stop, "could not write an event");
        cx.wake_at(cx.jittered(Duration::from_secs(5)));
    }
    Ok(())
}

/// One event tells of both the first key and the readiness, which saves a write for every access.
fn take_first_grant(cx: &Context<'_>) -> Option<Cow<'static, str>> {
    cx.news.lock().pop_if(|news| news.reason == Action::Grant.reason()).map(|news| news.message)
}

/// Writes the audit trail's events, at the end of `item`'s reconcile.
pub(crate) async fn announce_news(cx: &Context<'_>, item: &Item) {
    let all = mem::take(&mut *cx.news.lock());
    for news in all {
        let metadata = if news.object == item.key { event_metadata(cx, item) } else { None };
        cx.shared.cluster.announce(Announcement { metadata, ..news }).await;
    }
}

fn event_metadata(cx: &Context<'_>, item: &Item) -> Option<Box<Metadata>> {
    extra_metadata(cx, item).ok().filter(|metadata| !metadata.is_empty()).map(Box::new)
}

/// For an AccessRecord whose revocation is stuck.
pub(crate) async fn report_without_status(cx: &Context<'_>, item: &Item, problem: &Problem) -> Step<()> {
    cx.outcome.lock().unfinished = true;
    let problem = &with_overdue_work(cx, item, problem);
    if !has_lasted(cx, item, problem, false) || !problem.is_failure {
        return Ok(());
    }
    cx.remember(item, |memory| memory.stuck = Some(problem.reason));
    warn(cx, item, warning_reason(item.key.kind(), Phase::Deleting, problem), problem).await
}

/// Whatever holds up overdue work on keys is a failure, and shows at once.
fn with_overdue_work(cx: &Context<'_>, item: &Item, problem: &Problem) -> Problem {
    let Some(due) = cx.remember(item, |memory| memory.due).filter(|due| due.is_overdue) else { return problem.clone() };
    let sentence = format!("The {} of its key is overdue, since {}", due.work.name(), timestamp_text(due.since));
    let mut problem = problem.clone().and(&sentence);
    (problem.is_failure, problem.patience) = (true, Duration::ZERO);
    problem
}

/// It may be another provisioner's, so nothing is written. But until one takes it up, the admin must be able to tell.
fn note_if_unserved(cx: &Context<'_>, item: &Item) {
    let driver = cx.unserved_driver.lock().take().filter(|_| item.finalizers.is_empty() && !is_ready(item));
    let earlier = cx.remember(item, |memory| mem::replace(&mut memory.unserved_driver, driver.clone()));
    if driver.is_some() && driver != earlier {
        tracing::warn!(
            driver,
            "no BucketDriver has the name that its class gives, and no other provisioner has taken it up"
        );
    }
}

/// The labels and annotations that a claim or access, and its class, ask for on all that we make for it.
pub(crate) fn extra_metadata(cx: &Context<'_>, item: &Item) -> Result<Metadata, Problem> {
    let (Kind::Claim(api) | Kind::Access(api)) = item.key.kind() else { return Ok(Metadata::default()) };
    Metadata::read(&class_of(cx, item, api).map(|class| class.options).unwrap_or_default(), item)
}

/// Whether `problem` has outlasted its patience. It also schedules the next look.
fn has_lasted(cx: &Context<'_>, item: &Item, problem: &Problem, has_warning: bool) -> bool {
    let now = cx.now();
    let since = cx.remember(item, |memory| {
        let since = memory.problem.filter(|(reason, _)| *reason == problem.reason).map_or(now, |(_, since)| since);
        memory.problem = Some((problem.reason, since));
        since
    });
    if problem.needs_polling {
        cx.poll(since, Duration::from_millis(250));
    }
    let outdates_warning = has_warning && !problem.is_failure;
    outdates_warning || cx.is_due(later(since, problem.patience))
}

/// Takes back what we said while a missing class or Bucket hid that the object is another provisioner's.
async fn retract(cx: &Context<'_>, item: &mut Item) -> Step<()> {
    let Some(said) = warning_on(cx, item) else { return Ok(()) };
    let current = fields(item).status;
    let patch = retraction(&current, &said);
    if changes(&current, &patch) {
        cx.patch_status(item, patch).await?;
    }
    clear_warning(cx, item).await
}

/// The message of our Warning on `item`.
pub(crate) fn warning_on(cx: &Context<'_>, item: &Item) -> Option<String> {
    cx.get(&warning_key(item)).map(|warning| fields(&warning).message)
}

pub(crate) fn has_warning(cx: &Context<'_>, item: &Item, reason: &str) -> bool {
    cx.get(&warning_key(item)).is_some_and(|warning| fields(&warning).reason == reason)
}

pub(crate) async fn warn(cx: &Context<'_>, item: &Item, reason: &str, problem: &Problem) -> Step<()> {
    let key = warning_key(item);
    let mut event = event(&item.key, &item.uid, "Warning", reason, &problem.message, cx.now());
    let existing = find_warning(cx, item).await?;
    if existing.as_ref().map(fields).is_some_and(|shown| shown.reason == reason && shown.message == problem.message) {
        return Ok(());
    }
    tracing::warn!(object = %item.key, reason = problem.reason, "{}", problem.message);
    event["metadata"] = json!(extra_metadata(cx, item).unwrap_or_default());
    event["metadata"]["labels"][label::MANAGED] = "true".into();
    match existing {
        Some(mut warning) => cx.patch(&mut warning, event).await,
        None => cx.create(&key, event).await.map(drop),
    }
}

/// Listing a cluster's events can take long, and no work waits for it.
async fn find_warning(cx: &Context<'_>, item: &Item) -> Step<Option<Item>> {
    let key = warning_key(item);
    if cx.shared.cache.has_list_of(Kind::Event) { Ok(cx.get(&key)) } else { cx.get_or_live(&key).await }
}

/// One that is not in the cache yet wakes the object when it comes.
async fn clear_warning(cx: &Context<'_>, item: &Item) -> Step<()> {
    match cx.get(&warning_key(item)) {
        Some(mut warning) => cx.delete(&mut warning).await.map(drop),
        None => Ok(()),
    }
}

/// Lets a deleted object go, and its Warning with it.
pub(crate) async fn finalize(cx: &Context<'_>, item: &mut Item, finalizers: &[&str]) -> Step<()> {
    // A failed event never fails a reconcile; the API server expires events by itself.
    let _ = find_warning(cx, item).await;
    // A Warning that this very write fails stays until it succeeds, or deleting and creating it would wake us without end.
    if cx.remember(item, |memory| memory.problem.is_none_or(|(reason, _)| reason != Reason::ApiError.name())) {
        let _ = clear_warning(cx, item).await;
    }
    cx.remove_finalizers(item, finalizers).await?;
    let _ = clear_warning(cx, item).await;
    Ok(())
}

pub(crate) fn is_ready(item: &Item) -> bool {
    says_ready(&fields(item).status)
}
