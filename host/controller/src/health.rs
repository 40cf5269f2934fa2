//! Whether the watches work, for `/healthz` and `/readyz`.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::Timing;

pub(crate) struct Health {
    timing: Timing,
    pulses: Mutex<Vec<Weak<Pulse>>>,
    has_started: Mutex<bool>,
}

/// One watch's condition. It counts for as long as the watch holds it.
pub(crate) struct Pulse {
    name: String,
    failing_since: Mutex<Option<Instant>>,
}

impl Pulse {
    pub fn alive(&self) {
        *self.failing_since.lock() = None;
    }

    pub fn failed(&self) {
        self.failing_since.lock().get_or_insert_with(Instant::now);
    }
}

impl Health {
    pub fn new(timing: Timing) -> Self {
        Self { timing, pulses: Mutex::default(), has_started: Mutex::default() }
    }

    pub fn register(&self, name: String) -> Arc<Pulse> {
        let pulse = Arc::new(Pulse { name, failing_since: Mutex::default() });
        let mut pulses = self.pulses.lock();
        pulses.retain(|pulse| pulse.strong_count() > 0);
        pulses.push(Arc::downgrade(&pulse));
        pulse
    }

    /// Every first list is in.
    pub fn started(&self) {
        *self.has_started.lock() = true;
    }

    pub fn liveness(&self) -> Result<(), String> {
        self.none_failing_for(self.timing.unhealthy_after)
    }

    pub fn readiness(&self) -> Result<(), String> {
        self.none_failing_for(self.timing.unready_after)?;
        if *self.has_started.lock() { Ok(()) } else { Err("still starting; the log says what it waits for".to_owned()) }
    }

    fn none_failing_for(&self, limit: Duration) -> Result<(), String> {
        for pulse in self.pulses.lock().iter().filter_map(Weak::upgrade) {
            if let Some(lasted) =
                pulse.failing_since.lock().map(|since| since.elapsed()).filter(|lasted| *lasted > limit)
            {
                return Err(format!("the watch on {} has failed for {} s", pulse.name.trim_end(), lasted.as_secs()));
            }
        }
        Ok(())
    }
}
