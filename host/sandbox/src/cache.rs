//! What a driver keeps from one call to the next, such as a session's token.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::limits::KIB;

const MAX_ENTRIES: usize = 64;
const MAX_KEY: usize = 256;
const MAX_VALUE: usize = 16 * KIB;
const MAX_LIFE: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(crate) struct Cache(HashMap<String, (String, Instant)>);

impl Cache {
    pub fn get(&self, key: &str, now: Instant) -> Option<&str> {
        self.0.get(key).filter(|(_, end)| now < *end).map(|(value, _)| value.as_str())
    }

    pub fn values(&self) -> Vec<String> {
        self.0.values().map(|(value, _)| value.clone()).collect()
    }

    /// What is too large to keep still removes the old value, which may no longer be true.
    pub fn set(&mut self, key: String, value: &str, life: Duration, now: Instant) {
        self.0.retain(|known, (_, end)| now < *end && *known != key);
        if life.is_zero() || key.len() > MAX_KEY || value.len() > MAX_VALUE {
            return;
        }
        if self.0.len() == MAX_ENTRIES {
            let first_to_end = self.0.iter().min_by_key(|(_, (_, end))| *end).map(|(key, _)| key.clone());
            self.0.retain(|key, _| Some(key) != first_to_end.as_ref());
        }
        self.0.insert(key, (value.to_owned(), now + life.min(MAX_LIFE)));
    }
}

/// The values that one call has read or stored, so that they can be hidden from its text.
#[derive(Default)]
pub(crate) struct Handled(pub Vec<String>);

impl Handled {
    pub fn note(&mut self, value: &str) {
        if self.0.len() < 2 * MAX_ENTRIES && !self.0.iter().any(|known| known == value) {
            self.0.push(value[..value.floor_char_boundary(MAX_VALUE)].to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_value_ends_with_its_life_or_with_a_later_set() {
        let (now, large) = (Instant::now(), "x".repeat(MAX_VALUE + 1));
        for (value, life, age, expected) in [
            ("new", 2 * SECOND, SECOND, Some("new")),
            ("new", 2 * SECOND, 2 * SECOND, None),
            ("new", Duration::ZERO, Duration::ZERO, None),
            ("new", 2 * MAX_LIFE, MAX_LIFE, None),
            (&large, 2 * SECOND, SECOND, None),
        ] {
            let mut cache = Cache::default();
            cache.set("token".into(), "old", MAX_LIFE, now);
            cache.set("token".into(), value, life, now);
            assert_eq!(cache.get("token", now + age), expected, "{life:?} {age:?}");
        }
    }

    #[test]
    fn a_full_cache_drops_what_would_end_first() {
        let (now, mut cache) = (Instant::now(), Cache::default());
        for number in 1..=100 {
            cache.set(number.to_string(), "value", SECOND * number, now);
        }
        assert_eq!(cache.0.len(), MAX_ENTRIES);
        assert_eq!(["36", "37", "100"].map(|key| cache.get(key, now).is_some()), [false, true, true]);
    }
}
