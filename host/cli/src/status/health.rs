//! Where one object stands and why, whether its CRD keeps conditions or only our Warning event can tell.

use bucketwright_api::{Condition, Kind};
use bucketwright_lifecycle::{Item, adapter, is_all_well};
use serde::{Deserialize, Serialize};

use crate::snapshot::Warning;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum State {
    Ready,
    Pending,
    /// It was ready, and its bucket or Bucket is gone.
    Lost,
    Deleting,
    Released,
    Orphaned,
    /// A Bucket that is ready and has never had a claim.
    Available,
    /// The user may not look, or the record is unreadable.
    Unknown,
}

#[derive(Clone, Serialize)]
pub(crate) struct Health {
    pub state: State,
    /// An object that is ready can have one too: a refused edit, say.
    pub problem: Option<Problem>,
}

#[derive(Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Problem {
    pub reason: String,
    /// The cause, and what to do.
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
    /// COSI v1alpha2's.
    error: Warning,
}

impl Health {
    pub fn of(item: &Item, warning: Option<Warning>) -> Self {
        let Status { conditions, error } = item.object.parse::<Body>().unwrap_or_default().status;
        let ready =
            conditions.into_iter().find(|condition| condition.type_ == "Ready" && condition.status != "Unknown");
        let is_ready = ready.as_ref().map_or_else(|| says_ready(item), |ready| ready.status == "True");
        let is_eventful = |ready: &Condition| match item.key.kind() {
            Kind::BucketDriver => !is_ready,
            kind => !is_all_well(kind, &ready.reason),
        };
        let error = (!error.message.is_empty()).then(|| Warning { reason: "Error".to_owned(), ..error });
        let problem = (ready.filter(is_eventful).map(|Condition { reason, message, .. }| Problem { reason, message }))
            .or(warning.or(error).map(|Warning { reason, message }| Problem { reason, message }));

        let state = match problem.as_ref().map(|problem| problem.reason.as_str()) {
            _ if item.is_deleting() => State::Deleting,
            Some("BucketLost" | "BucketMissing") => State::Lost,
            _ if is_ready => State::Ready,
            _ => State::Pending,
        };
        Self { state, problem }
    }

    /// Gives a cause that the controller could not report, unless it has reported one.
    pub fn explain(&mut self, reason: &str, message: impl Into<String>) {
        self.problem.get_or_insert_with(|| Problem { reason: reason.to_owned(), message: message.into() });
    }

    /// Whether someone is waiting for the controller.
    pub fn is_unsettled(&self) -> bool {
        matches!(self.state, State::Pending | State::Deleting)
    }
}

/// By the field that the object's own API has for that.
fn says_ready(item: &Item) -> bool {
    match item.key.kind() {
        Kind::Claim(api) => adapter::of(api).claim(item).is_ok_and(|claim| claim.is_ready),
        Kind::Access(api) => adapter::of(api).access(item).is_ok_and(|access| access.is_ready),
        Kind::Bucket(api) => adapter::of(api).bucket(item).is_ok_and(|bucket| bucket.provisioned_id.is_some()),
        _ => false,
    }
}
