//! How much a reconcile matters.

use std::time::Duration;

use crate::cache::state::Urgency;

/// The most pressing comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A key must end or be narrowed.
    Ending,
    /// A key is due to be replaced.
    Renewal,
    /// Someone may be waiting.
    Prompt,
    /// It was settled, and probably still is.
    Routine,
}

impl Priority {
    pub(crate) const ALL: [Self; 4] = [Self::Ending, Self::Renewal, Self::Prompt, Self::Routine];
}

impl From<Urgency> for Priority {
    fn from(urgency: Urgency) -> Self {
        match urgency {
            Urgency::Prompt => Self::Prompt,
            Urgency::Routine => Self::Routine,
        }
    }
}

/// What the cache says of a key that is about to be queued.
#[derive(Clone, Debug, Default)]
pub struct Triage {
    /// The BucketDriver whose store it probably waits on.
    pub driver: Option<String>,
    /// Given if work on its keys is due, whatever woke it.
    pub priority: Option<Priority>,
    /// How long until more such work falls due.
    pub changes_in: Option<Duration>,
}
