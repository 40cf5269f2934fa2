//! Whether the watches work, for `/healthz` and `/readyz`.

use std::{
    error::Error,
    io,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio_rustls::rustls;

use crate::{Timing, client::status_code};

pub(crate) struct Health {
    timing: Timing,
    pulses: Mutex<Vec<Weak<Pulse>>>,
    has_started: Mutex<bool>,
}

/// One watch's condition. It counts for as long as the watch holds it.
#[derive(Default)]
pub(crate) struct Pulse {
    name: String,
    failing_since: Mutex<Option<Instant>>,
    /// Since when every failure has been one that a restart may cure.
    curable_since: Mutex<Option<Instant>>,
}

impl Pulse {
    pub fn alive(&self) {
        (*self.failing_since.lock(), *self.curable_since.lock()) = (None, None);
    }

    pub fn failed(&self, error: &anyhow::Error) {
        self.failing_since.lock().get_or_insert_with(Instant::now);
        let mut since = self.curable_since.lock();
        *since = restart_may_cure(error).then(|| since.unwrap_or_else(Instant::now));
    }
}

/// The cluster's CA and a kubeconfig's credentials are read only at the start. All else is tried afresh as it is.
fn restart_may_cure(error: &anyhow::Error) -> bool {
    status_code(error) == Some(401) || error.chain().any(is_untrusted_certificate)
}

fn is_untrusted_certificate(cause: &(dyn Error + 'static)) -> bool {
    match cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        // The chain of sources skips what an `io::Error` wraps.
        Some(wrapped) => is_untrusted_certificate(wrapped),
        None => matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))),
    }
}

impl Health {
    pub fn new(timing: Timing) -> Self {
        Self { timing, pulses: Mutex::default(), has_started: Mutex::default() }
    }

    pub fn register(&self, name: String) -> Arc<Pulse> {
        let pulse = Arc::new(Pulse { name, ..Pulse::default() });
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
        self.none_failing_for(self.timing.unhealthy_after, |pulse| *pulse.curable_since.lock())
            .map_err(|failure| format!("{failure} over credentials or a certificate, which a restart reads again"))
    }

    pub fn readiness(&self) -> Result<(), String> {
        self.none_failing_for(self.timing.unready_after, |pulse| *pulse.failing_since.lock())?;
        if *self.has_started.lock() { Ok(()) } else { Err("still starting; the log says what it waits for".to_owned()) }
    }

    fn none_failing_for(&self, limit: Duration, since: impl Fn(&Pulse) -> Option<Instant>) -> Result<(), String> {
        for pulse in self.pulses.lock().iter().filter_map(Weak::upgrade) {
            if let Some(lasted) = since(&pulse).map(|since| since.elapsed()).filter(|lasted| *lasted > limit) {
                return Err(format!("reading {} has failed for {} s", pulse.name.trim_end(), lasted.as_secs()));
            }
        }
        Ok(())
    }
}
