use std::time::Duration;

use wasip2::clocks::{monotonic_clock, wall_clock};
pub(crate) use wasip2::random::random::get_random_u64 as random;

pub(crate) use crate::bindings::driver::bucketwright::driver::host::{cache_get, cache_set, log};

/// Since some moment that stays the same for the whole call.
pub(crate) fn elapsed() -> Duration {
    Duration::from_nanos(monotonic_clock::now())
}

pub(crate) fn unix_seconds() -> u64 {
    wall_clock::now().seconds
}

pub(crate) fn sleep(duration: Duration) {
    monotonic_clock::subscribe_duration(duration.as_nanos().try_into().unwrap_or(u64::MAX)).block();
}
