//! Object lock: a mode and a default retention, such as `governance:30`.

use std::time::Duration;

use bucketwright_api::{Strings, names::option::*};
use bucketwright_driver::feature;

use crate::{
    options::{
        settings::scalars::{DAY, days},
        values::refuse,
    },
    problem::Problem,
};

/// The weaker comes first.
const MODES: [&str; 2] = ["governance", "compliance"];

pub(super) fn read(key: &str, text: &str) -> Result<String, Problem> {
    let parts =
        text.split_once(':').and_then(|(mode, time)| Some((mode.trim().to_ascii_lowercase(), days(key, time).ok()?)));
    match parts {
        Some((mode, days)) if MODES.contains(&mode.as_str()) => Ok(format!("{mode}:{days}")),
        _ => Err(refuse(key, text, "a mode and whole days, such as governance:30d or compliance:30d")),
    }
}

fn strength(value: &str) -> (Option<usize>, u64) {
    let (mode, days) = value.split_once(':').unwrap_or_default();
    (MODES.iter().position(|known| *known == mode), days.parse().unwrap_or(0))
}

/// Whether `lock` protects in every way at least as well as `other`.
pub(crate) fn includes(lock: &str, other: &str) -> bool {
    let (lock, other) = (strength(lock), strength(other));
    lock.0 >= other.0 && lock.1 >= other.1
}

pub(crate) fn retention(lock: &str) -> Duration {
    Duration::from_secs(strength(lock).1.saturating_mul(DAY))
}

/// A locked bucket is versioned for good. `is_chosen` says whether the claim has a say in `wanted`'s versioning.
pub(crate) fn imply_versioning(wanted: &mut Strings, is_chosen: bool) -> Result<(), Problem> {
    if !wanted.contains_key(feature::OBJECT_LOCK) {
        return Ok(());
    }
    match wanted.insert(feature::VERSIONING.to_owned(), "true".to_owned()) {
        Some(off) if off.is_empty() && is_chosen => Err(Problem::invalid(format!(
            "{VERSIONING} is false, and a bucket with {OBJECT_LOCK} is always versioned. Remove it"
        ))),
        _ => Ok(()),
    }
}
