//! The forms that options' values take.

use std::time::Duration;

use bucketwright_api::{Meta, Strings, record::Mode};

use crate::problem::Problem;

pub(crate) fn refuse(key: &str, value: &str, accepted: &str) -> Problem {
    Problem::invalid(format!("{key} is {value:?}. Change it to {accepted}"))
}

/// For annotations that make us more careful: any value but `false` counts, so that a slip errs on the safe side.
pub(crate) fn is_set(meta: &Meta, key: &str) -> bool {
    meta.annotation(key).is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
}

/// For annotations that make us less careful.
pub(crate) fn is_true(meta: &Meta, key: &str) -> bool {
    meta.annotation(key).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

pub(crate) fn boolean(key: &str, value: &str) -> Result<bool, Problem> {
    value.trim().to_ascii_lowercase().parse().map_err(|_| refuse(key, value, "\"true\" or \"false\""))
}

pub(crate) fn duration(key: &str, value: &str) -> Result<Duration, Problem> {
    const TEN_YEARS: Duration = Duration::from_secs(3653 * 86_400);
    let parsed = bucketwright_api::parse_duration(value).filter(|duration| *duration <= TEN_YEARS);
    parsed.ok_or_else(|| refuse(key, value, "a duration of at most ten years, such as 90s, 12h or 30d"))
}

/// `bytes` exactly, with the largest unit that divides it.
pub(crate) fn quantity(bytes: u64) -> String {
    let binary = (1..).zip(["Ki", "Mi", "Gi", "Ti", "Pi"]).map(|(power, unit)| (1024u64.pow(power), unit));
    let decimal = (1..).zip(["k", "M", "G", "T", "P"]).map(|(power, unit)| (1000u64.pow(power), unit));
    let (size, unit) =
        binary.chain(decimal).filter(|(size, _)| bytes > 0 && bytes.is_multiple_of(*size)).max().unwrap_or((1, ""));
    format!("{}{unit}", bytes / size)
}

pub(crate) fn mode(key: &str, value: &str) -> Result<Mode, Problem> {
    match value.trim().to_ascii_lowercase().replace(['-', '_'], "").as_str() {
        "readwrite" => Ok(Mode::ReadWrite),
        "readonly" => Ok(Mode::ReadOnly),
        "writeonly" => Ok(Mode::WriteOnly),
        _ => Err(refuse(key, value, "ReadWrite, ReadOnly or WriteOnly")),
    }
}

/// The entries of a list that is separated by commas or line breaks.
pub(crate) fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty())
}

pub(crate) fn pairs(key: &str, value: &str) -> Result<Strings, Problem> {
    let pair = |entry: &str| entry.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()));
    let parsed = if value.trim_start().starts_with('{') {
        serde_json::from_str(value).ok()
    } else {
        list(value).map(pair).collect()
    };
    parsed.ok_or_else(|| refuse(key, value, "KEY=VALUE pairs with commas between them, or a JSON object of strings"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_are_read_in_any_usual_spelling() {
        for spelling in ["ReadOnly", "readonly", "read-only", " READ_ONLY\n"] {
            assert_eq!(mode("key", spelling), Ok(Mode::ReadOnly));
        }
        assert!(mode("key", "ReadOnyl").is_err() && mode("key", "").is_err());
    }

    #[test]
    fn durations_need_a_unit() {
        assert_eq!(duration("key", "30d"), Ok(Duration::from_secs(30 * 86_400)));
        assert_eq!(duration("key", "1h30m"), Ok(Duration::from_secs(5400)));
        assert!(duration("key", "30").is_err() && duration("key", "-1h").is_err() && duration("key", "99y").is_err());
    }
}
