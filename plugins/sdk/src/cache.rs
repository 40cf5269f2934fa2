//! Values that outlive a call, such as a session's token. Any of them may vanish at any time.
//!
//! The host keeps them in memory, for one BucketDriver with one config and Secret, and hides them in logs and messages.

use std::time::Duration;

use crate::platform;

/// What [`set`] stored under this key.
pub fn get(key: &str) -> Option<String> {
    platform::cache_get(key)
}

/// Keeps a value of up to 16 KiB for up to a day.
pub fn set(key: &str, value: &str, life: Duration) {
    platform::cache_set(key, value, life.as_secs().try_into().unwrap_or(u32::MAX));
}

/// Forgets a value.
pub fn remove(key: &str) {
    set(key, "", Duration::ZERO);
}
