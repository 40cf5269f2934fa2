//! Virtual time, in milliseconds since a history began.

use jiff::Timestamp;

pub type Time = u64;

pub const SECOND: Time = 1000;
/// The BucketDrivers' `limits.timeout`.
pub const DRIVER_TIMEOUT: Time = 3 * SECOND;
/// How late a store may carry out a request. While every clock is right, the host's margin for a wrong one covers the excess.
pub const CALL_TIMEOUT: Time = DRIVER_TIMEOUT + 2 * SECOND;
pub const LONGEST_LAG: Time = 10 * SECOND;
pub const ROTATION_OVERLAP: Time = 20 * SECOND;
pub const UNDO_WINDOW: Time = 40 * SECOND;
/// The shortest that a class can have.
pub const LOCK_RETENTION: Time = 24 * 3600 * SECOND;
pub const RECHECK_INTERVAL: Time = 80 * SECOND;
pub const ROTATE_EVERY: Time = 70 * SECOND;
pub const KEY_LIFETIME: Time = 120 * SECOND;
/// The dropped fraction of a second, and the slowest request and reply.
pub const CLOCK_ERROR: Time = SECOND + 800;

const BEGINNING: i64 = 1_900_000_000_000;

pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_millisecond(BEGINNING + time as i64).unwrap()
}

/// The first moment that is not before `timestamp`.
pub fn reaching(timestamp: Timestamp) -> Time {
    let has_fraction = timestamp.subsec_nanosecond() % 1_000_000 != 0;
    (timestamp.as_millisecond() - BEGINNING + i64::from(has_fraction)).max(0) as Time
}
