//! Telling the present: status, conditions and events.

use std::time::Duration;

use bucketwright_api::{Condition, Kind, event, names::label, timestamp_text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    adapter::{self, Phase},
    event::{Announcement, warning_key},
    item::Item,
    json::changes,
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::context::Context,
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

/// The reason and message for an object that has no problem.
fn all_well(kind: Kind, phase: Phase) -> (&'static str, &'static str) {
    match (kind, phase) {
        (Kind::Access(_), Phase::Ready) => ("AccessGranted", "The keys are in the Secret"),
        (_, Phase::Ready) => ("BucketReady", "The bucket is ready"),
        (_, Phase::Released) => ("Released", "Its claim was deleted, and the data is kept"),
        (_, Phase::Deleting) => ("Deleting", "It is being deleted"),
        _ => ("Pending", "It is not ready yet"),
    }
}

/// Whether a condition with this reason only repeats the object's state.
pub fn is_all_well(kind: Kind, reason: &str) -> bool {
    [Phase::Ready, Phase::Released, Phase::Deleting, Phase::Pending]
        .into_iter()
        .any(|phase| all_well(kind, phase).0 == reason)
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
        Err(Stop::Problem(problem)) => Some(problem),
        Err(stop @ (Stop::NotOurs | Stop::Elsewhere)) => {
            cx.remember(item, |memory| (memory.problem, memory.stuck) = (None, None));
            return if matches!(stop, Stop::NotOurs) { retract(cx, item).await } else { Ok(()) };
        }
        Err(stop) => return Err(stop.clone()),
    };
    let warning = cx.get(&warning_key(item));
    let is_shown = problem.is_none_or(|problem| has_lasted(cx, item, problem, warning.is_some()));
    let failure = problem.filter(|problem| is_shown && problem.is_failure);
    cx.remember(item, |memory| {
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
    add_verdict(cx, &mut patch, item, &current, phase, problem);
    if changes(&current, &patch) {
        cx.patch_status(item, patch).await?;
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
            let (object, uid, salt) = (item.key.clone(), item.uid.clone(), cx.random());
            cx.shared.cluster.announce(Announcement { object, uid, reason, message, time: cx.now(), salt }).await;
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

/// For an AccessRecord whose revocation is stuck.
pub(crate) async fn report_without_status(cx: &Context<'_>, item: &Item, problem: &Problem) -> Step<()> {
    cx.outcome.lock().unfinished = true;
    if !has_lasted(cx, item, problem, false) || !problem.is_failure {
        return Ok(());
    }
    cx.remember(item, |memory| memory.stuck = Some(problem.reason));
    warn(cx, item, warning_reason(item.key.kind(), Phase::Deleting, problem), problem).await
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

/// Adds conditions where the CRD keeps them, and `error` where the API has it.
fn add_verdict(
    cx: &Context<'_>,
    patch: &mut Value,
    item: &Item,
    current: &Value,
    phase: Phase,
    problem: Option<&Problem>,
) {
    let kind = item.key.kind();
    let now = cx.now();
    if kind.api().is_some_and(|api| adapter::of(api).rules().has_status_error) {
        let failure = problem.filter(|problem| problem.is_failure || phase != Phase::Released);
        if failure.map(|problem| problem.message.as_str()) != current["error"]["message"].as_str() {
            patch["error"] =
                failure.map_or(Value::Null, |problem| json!({"time": timestamp_text(now), "message": problem.message}));
        }
    }
    if !cx.shared.cache.installed(kind).is_some_and(|installed| installed.keeps_conditions) {
        return;
    }
    let (reason, message) = problem.map_or(all_well(kind, phase), |problem| (problem.reason, &problem.message));
    let old = Vec::<Condition>::deserialize(&current["conditions"]).unwrap_or_default();
    let condition = |type_, holds| Condition::new(type_, holds, reason, message, item.generation).following(&old, now);
    let mut conditions = vec![condition("Ready", phase == Phase::Ready)];
    conditions.extend((phase == Phase::Orphaned).then(|| condition("Orphaned", true)));
    conditions.extend(old.iter().filter(|other| other.type_ != "Ready" && other.type_ != "Orphaned").cloned());
    patch["conditions"] = json!(conditions);
}

/// Takes back what we said while a missing class or Bucket hid that the object is another provisioner's.
async fn retract(cx: &Context<'_>, item: &mut Item) -> Step<()> {
    let Some(said) = warning_on(cx, item) else { return Ok(()) };
    let current = fields(item).status;
    let mut patch = json!({});
    for (field, message) in [("conditions", "/conditions/0/message"), ("error", "/error/message")] {
        if current.pointer(message).is_some_and(|message| *message == said) {
            patch[field] = Value::Null;
        }
    }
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
    let existing = cx.get(&key);
    if existing.as_ref().map(fields).is_some_and(|shown| shown.reason == reason && shown.message == problem.message) {
        return Ok(());
    }
    tracing::warn!(object = %item.key, reason = problem.reason, "{}", problem.message);
    event["metadata"] = json!({"labels": {label::MANAGED: "true"}});
    match existing {
        Some(mut warning) => cx.patch(&mut warning, event).await,
        None => cx.create(&key, event).await.map(drop),
    }
}

async fn clear_warning(cx: &Context<'_>, item: &Item) -> Step<()> {
    match cx.get(&warning_key(item)) {
        Some(mut warning) => cx.delete(&mut warning).await.map(drop),
        None => Ok(()),
    }
}

/// Lets a deleted object go, and its Warning with it.
pub(crate) async fn finalize(cx: &Context<'_>, item: &mut Item, finalizers: &[&str]) -> Step<()> {
    // A failed event never fails a reconcile; the API server expires events by itself.
    let _ = clear_warning(cx, item).await;
    cx.remove_finalizers(item, finalizers).await
}

pub(crate) fn is_ready(item: &Item) -> bool {
    says_ready(&fields(item).status)
}

/// By our condition where the CRD keeps it, since an ObjectBucketClaim stays `Bound` whatever happens.
fn says_ready(status: &Value) -> bool {
    match status["conditions"].as_array().and_then(|all| all.iter().find(|condition| condition["type"] == "Ready")) {
        Some(ready) => ready["status"] == "True",
        None => {
            ["bucketReady", "accessGranted", "readyToUse"].iter().any(|flag| status[flag] == true)
                || status["phase"] == "Bound"
        }
    }
}
