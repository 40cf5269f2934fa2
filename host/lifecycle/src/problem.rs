//! Why a reconcile stopped short.

use std::time::Duration;

use crate::reason::Reason;

pub(crate) type Step<T> = Result<T, Stop>;

#[derive(Clone, Debug)]
pub(crate) enum Stop {
    /// Something to tell the user.
    Problem(Problem),
    /// The cache was behind and has been refreshed, or the work goes on in a new reconcile. Nothing to tell.
    Again,
    /// Something of ours is about to happen, and the cache will say when. Nothing to tell.
    Wait,
    /// No BucketDriver serves the object, so it may be another provisioner's.
    NotOurs,
    /// Another controller serves its BucketDriver.
    Elsewhere,
}

/// A cause and its fix. The text must not change while the cause stays the same, because a change costs a write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// One of a fixed set, so it suits a metric label.
    pub reason: &'static str,
    pub message: String,
    /// How long it may last before it is shown. Objects applied together arrive in any order.
    pub(crate) patience: Duration,
    /// False for an ordinary wait, which shows in status but earns no Warning.
    pub(crate) is_failure: bool,
    /// No watch will tell when the cause is gone.
    pub(crate) needs_polling: bool,
    /// The fault is in a class or a Bucket, whatever the reason suggests.
    is_admins: bool,
}

/// Messages quote users and drivers, and end up in every cache that watches the object.
const MAX_MESSAGE_BYTES: usize = 2000;

impl Problem {
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self {
            reason: reason.name(),
            message,
            patience: Duration::ZERO,
            is_failure: true,
            needs_polling: false,
            is_admins: false,
        }
    }

    /// A request that can't be honoured as it is written.
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Reason::InvalidRequest, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(Reason::Unsupported, message)
    }

    pub(crate) fn waiting(reason: Reason, message: impl Into<String>) -> Self {
        Self { is_failure: false, ..Self::new(reason, message) }
    }

    pub(crate) fn is(&self, reason: Reason) -> bool {
        self.reason == reason.name()
    }

    pub(crate) fn by_admin(self) -> Self {
        Self { is_admins: true, ..self }
    }

    /// Whether the object's owner can settle it, with no help from an admin.
    pub(crate) fn is_for_owner(&self) -> bool {
        !self.is_admins && Reason::FOR_OWNER.iter().any(|reason| self.is(*reason))
    }

    /// Whether the object itself says something that we will not do, however long anyone waits.
    pub(crate) fn is_refusal(&self) -> bool {
        let refusals = [Reason::InvalidRequest, Reason::Unsupported, Reason::ModeNotAllowed, Reason::Unreadable];
        !self.is_admins && refusals.into_iter().any(|reason| self.is(reason))
    }

    pub(crate) fn after_seconds(self, seconds: u64) -> Self {
        Self { patience: Duration::from_secs(seconds), ..self }
    }

    pub(crate) fn polled(self) -> Self {
        Self { needs_polling: true, ..self }
    }

    /// The same problem with one more sentence.
    pub(crate) fn and(self, sentence: &str) -> Self {
        Self { message: format!("{}. {sentence}", self.message.trim_end_matches('.')), ..self }
    }
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl Stop {
    pub(crate) fn is(&self, reason: Reason) -> bool {
        matches!(self, Self::Problem(problem) if problem.is(reason))
    }

    pub(crate) fn and(self, sentence: &str) -> Self {
        match self {
            Self::Problem(problem) => Self::Problem(problem.and(sentence)),
            other => other,
        }
    }
}
