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

/// The time since 1970 of a text like `2027-01-02T03:04:05.678Z`. A general parser would make every driver much larger.
pub(crate) fn parse_utc(text: &str) -> Option<Duration> {
    let text = text.strip_suffix('Z').or_else(|| text.strip_suffix("+00:00"))?;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut fields = whole.split(['-', 'T', ':']).map(|field| field.parse::<u16>().ok().map(u64::from));
    let mut next = || fields.next().flatten();
    let (year, month, day, hour, minute, second) = (next()?, next()?, next()?, next()?, next()?, next()?);
    // With years that begin in March, a leap day is a year's last.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year.checked_sub(1)?, month + 9) };
    let days = (365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day).checked_sub(719_469)?;
    let nanoseconds = format!("{fraction:0<9}").get(..9)?.parse().ok()?;
    Some(Duration::new(((days * 24 + hour) * 60 + minute) * 60 + second, nanoseconds))
}

/// Like `2027-01-02T03:04:05Z`. A general formatter would make every driver larger too.
pub(crate) fn format_utc(seconds: u64) -> String {
    // Counted in cycles of 400 years, which begin in March.
    let days = seconds / 86_400 + 719_468;
    let of_cycle = days % 146_097;
    let year = (of_cycle - of_cycle / 1460 + of_cycle / 36_524 - of_cycle / 146_096) / 365;
    let of_year = of_cycle - (365 * year + year / 4 - year / 100);
    let month = (5 * of_year + 2) / 153;
    let day = of_year - (153 * month + 2) / 5 + 1;
    let (year, month) = (days / 146_097 * 400 + year + month / 10, (month + 2) % 12 + 1);
    format!("{year:04}-{month:02}-{day:02}T{:02}:{:02}:{:02}Z", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_written_as_a_general_formatter_writes_them() {
        for seconds in (0..5_000_000_000).step_by(86_399) {
            let expected = jiff::Timestamp::from_second(seconds).unwrap().to_string();
            assert_eq!(format_utc(seconds.unsigned_abs()), expected);
        }
    }

    #[test]
    fn times_are_read_as_a_general_parser_reads_them() {
        for text in ["1970-01-01T00:00:00Z", "2028-02-29T23:59:59.5Z", "2100-03-01T01:02:03.000000004+00:00"] {
            let expected = text.parse::<jiff::Timestamp>().unwrap().as_duration().unsigned_abs();
            assert_eq!(parse_utc(text), Some(expected), "{text}");
        }
        for text in
            ["", "2027-01-02Z", "0000-01-01T00:00:00Z", "2027-01-02T03:04:05+01:00", "2027-01-02T03:04:05.éééééZ"]
        {
            assert_eq!(parse_utc(text), None, "{text}");
        }
    }
}
