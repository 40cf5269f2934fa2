//! Clocks. Those of `std` trap on this target.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use crate::{Result, platform};

thread_local! {
    /// As [`platform::elapsed`] counts.
    static DEADLINE: Cell<Duration> = const { Cell::new(Duration::MAX) };
}

pub(crate) fn set_limit(limit: Duration) {
    DEADLINE.set(platform::elapsed().saturating_add(limit));
}

/// How long this call may still run.
pub fn remaining() -> Duration {
    DEADLINE.get().saturating_sub(platform::elapsed())
}

/// The time of day.
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(platform::unix_seconds())
}

/// Waits, at the cost of this call's time.
pub fn sleep(duration: Duration) {
    platform::sleep(duration);
}

/// Repeats `attempt` until it gives a value, for a store whose changes take a moment to spread.
///
/// Gives up with `None` while there is still time to say so.
pub fn poll<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let reserve = remaining() / 5;
    let mut pause = Duration::from_millis(100);
    loop {
        let outcome = attempt()?;
        if outcome.is_some() || remaining() < reserve + pause {
            return Ok(outcome);
        }
        sleep(pause);
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}
