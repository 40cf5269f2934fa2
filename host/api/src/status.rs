//! Conditions and events, which tell users where an object stands.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Key, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    /// What the condition is about, such as `Ready`.
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// The cause, as one CamelCase word.
    pub reason: String,
    /// The cause, and what to do about it.
    pub message: String,
    /// When `status` last changed.
    pub last_transition_time: String,
    /// The `metadata.generation` that the condition is about.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// Has no time until [`Self::following`].
    pub fn new(type_: &str, holds: bool, reason: &str, message: &str, generation: i64) -> Self {
        Self {
            type_: type_.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time: String::new(),
            observed_generation: Some(generation),
        }
    }

    /// What our CRDs give an object until a controller writes its status, so that tools wait for it.
    pub fn not_seen() -> Self {
        Self {
            type_: "Ready".to_owned(),
            status: "Unknown".to_owned(),
            reason: "NotSeen".to_owned(),
            message: "No controller has reported on it yet. If that lasts, `bucketwright status` says why".to_owned(),
            last_transition_time: timestamp_text(Timestamp::UNIX_EPOCH),
            observed_generation: None,
        }
    }

    /// Keeps the time of the `stored` condition of its type, unless the status differs.
    pub fn following(self, stored: &[Self], now: Timestamp) -> Self {
        let unchanged = stored.iter().find(|old| old.type_ == self.type_ && old.status == self.status);
        let last_transition_time =
            unchanged.map_or_else(|| timestamp_text(now), |old| old.last_transition_time.clone());
        Self { last_transition_time, ..self }
    }
}

/// The fields of an event about `object`, without its own metadata.
pub fn event(object: &Key, uid: &str, type_: &str, reason: &str, message: &str, now: Timestamp) -> Value {
    let now = timestamp_text(now);
    json!({
        "involvedObject": {
            "apiVersion": object.kind().api_version(),
            "kind": object.kind().name(),
            "namespace": object.namespace(),
            "name": object.name(),
            "uid": uid,
        },
        "type": type_,
        "reason": reason,
        "message": message,
        "source": {"component": "bucketwright"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}

/// In whole seconds, as Kubernetes keeps times.
pub fn timestamp_text(time: Timestamp) -> String {
    format!("{time:.0}")
}
