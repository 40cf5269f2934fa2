//! Calling a driver, with backoff.

use std::time::Duration;

use bucketwright_driver::{Error, ErrorKind, feature};
use jiff::Timestamp;

use crate::{
    item::Item,
    memory::{Backoff, Operation},
    problem::{Problem, Stop},
    reason::Reason,
    reconcile::context::Context,
    store::calls::Store,
    time::later,
};

impl Operation {
    fn attempt(self) -> &'static str {
        match self {
            Self::Create => "create the bucket",
            Self::Mark => "mark the bucket",
            Self::Get => "look up the bucket",
            Self::Delete => "delete the bucket",
            Self::Grant => "grant access",
            Self::Revoke => "revoke access",
            Self::Settings => "apply the bucket's settings",
        }
    }
}

/// A driver call that failed, now or a moment ago. The key is woken when it may be repeated.
pub(crate) struct Failed {
    pub error: Error,
    operation: Operation,
    driver: String,
}

impl From<Failed> for Stop {
    fn from(Failed { error, operation, driver }: Failed) -> Self {
        let reason = match error.kind {
            ErrorKind::Retry | ErrorKind::RetryAfter(_) => Reason::StoreUnavailable,
            ErrorKind::NeedsChange => Reason::StoreRefused,
            ErrorKind::Conflict => Reason::BucketNotOurs,
            ErrorKind::NotFound => Reason::BucketMissing,
            ErrorKind::NotEmpty => Reason::BucketNotEmpty,
        };
        Problem::new(reason, format!("BucketDriver {driver} could not {}: {error}", operation.attempt())).into()
    }
}

pub(crate) fn is_locked(error: &Error) -> bool {
    error.kind == ErrorKind::NotEmpty && error.reason == feature::OBJECT_LOCKED
}

impl Context<'_> {
    /// Makes `call`, unless `item`'s last `operation` on `target` failed and its backoff still runs.
    ///
    /// The backoff lives here and not in the queue, so that our own status writes can't cut it short, and a failing
    /// create can't delay the delete that follows it.
    pub async fn call<T>(
        &self,
        store: &Store,
        item: &Item,
        (operation, target): (Operation, &str),
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failed> {
        let is_this_call = |backoff: &Backoff| backoff.operation == operation && backoff.target == target;
        let failed = |error| Failed { error, operation, driver: store.name().to_owned() };
        let last = self.remember(item, |memory| {
            let last =
                memory.backoffs.iter().find(|backoff| is_this_call(backoff) && store.has_version(&backoff.version));
            last.map(|backoff| (backoff.failures, backoff.until, backoff.error.clone()))
        });
        let failures = match last {
            Some((_, until, error)) if !self.is_due(until) => return Err(failed(Error { may_land: false, ..error })),
            Some((failures, ..)) => failures,
            None => 0,
        };

        if operation != Operation::Get {
            self.holder.note_change();
        }
        let result = call.await;
        let backoff = result.as_ref().err().map(|error| {
            let until = self.retry_time(error, failures);
            self.wake_at(until);
            Backoff {
                operation,
                target: target.to_owned(),
                version: store.version(),
                failures: failures + 1,
                until,
                error: error.clone(),
            }
        });
        self.remember(item, |memory| {
            memory.backoffs.retain(|backoff| !is_this_call(backoff));
            memory.backoffs.extend(backoff);
        });
        result.map_err(failed)
    }

    fn retry_time(&self, error: &Error, earlier_failures: u32) -> Timestamp {
        let (first, longest) = match error.kind {
            // A lock lasts for days, and each try lists the bucket.
            _ if is_locked(error) => (Duration::from_secs(5), Duration::from_secs(6 * 3600)),
            // The change may be made on the store, where no watch sees it.
            ErrorKind::NeedsChange => (Duration::from_secs(1), Duration::from_secs(300)),
            _ => (Duration::from_millis(250), Duration::from_secs(30)),
        };
        let backoff = self.jittered(first.saturating_mul(1 << earlier_failures.min(16)).min(longest));
        match error.kind {
            ErrorKind::RetryAfter(delay) => later(backoff, delay.min(Duration::from_secs(3600))),
            _ => backoff,
        }
    }
}
