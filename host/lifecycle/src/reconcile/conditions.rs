//! The part of a status that people and GitOps tools read: conditions, and v1alpha2's `error`.

use bucketwright_api::{Condition, Kind, timestamp_text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    adapter::{self, Phase},
    item::Item,
    json::changes,
    problem::Problem,
    reconcile::context::Context,
};

const OWN_TYPES: [&str; 3] = ["Ready", "Orphaned", "Stalled"];

/// The reason and message for an object that has no problem.
pub(crate) fn all_well(kind: Kind, phase: Phase) -> (&'static str, &'static str) {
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

/// Adds conditions where the CRD keeps them, and `error` where the API has it.
pub(crate) fn add_verdict(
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
    // Other trouble must not hide a refused edit. And a Bucket is not at fault for its claim's.
    let refusal = cx.refused_edit.lock().clone().or(problem.filter(|problem| problem.is_refusal()).cloned());
    conditions.extend(refusal.filter(|_| phase == Phase::Ready && item.key == *cx.reader).map(|refusal| {
        Condition::new("Stalled", true, refusal.reason, &refusal.message, item.generation).following(&old, now)
    }));
    conditions.extend(old.iter().filter(|other| !OWN_TYPES.contains(&other.type_.as_str())).cloned());
    patch["conditions"] = json!(conditions);
    // An earlier CRD prunes this field, so its absence alone must not call for a write.
    if changes(current, patch) || current["observedGeneration"].is_i64() {
        patch["observedGeneration"] = item.generation.into();
    }
}

/// The patch that takes back the verdict with this message.
pub(crate) fn retraction(current: &Value, said: &str) -> Value {
    let mut patch = json!({});
    if current["conditions"][0]["message"] == said {
        patch = json!({"conditions": [Condition::not_seen()], "observedGeneration": null});
    }
    if current["error"]["message"] == said {
        patch["error"] = Value::Null;
    }
    patch
}

/// By our condition where the CRD keeps it, since an ObjectBucketClaim stays `Bound` whatever happens.
pub(crate) fn says_ready(status: &Value) -> bool {
    let is_ours = |condition: &&Value| condition["type"] == "Ready" && condition["status"] != "Unknown";
    match status["conditions"].as_array().and_then(|all| all.iter().find(is_ours)) {
        Some(ready) => ready["status"] == "True",
        None => {
            ["bucketReady", "accessGranted", "readyToUse"].iter().any(|flag| status[flag] == true)
                || status["phase"] == "Bound"
        }
    }
}
