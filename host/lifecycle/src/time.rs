//! Time by the API server's clock, so that a wrong clock on our node ends no key and destroys no data.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::world::{ApiError, Clock, Cluster};

/// Keeps the drift of the monotonic clock to a fraction of a second.
const READING_LIFE: Duration = Duration::from_secs(3600);
/// For while the two clocks disagree. The monotonic one stands still on a machine that is suspended.
const SUSPECT_READING_LIFE: Duration = Duration::from_secs(60);

pub(crate) fn later(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

pub(crate) fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}

/// The API server's time is somewhere in this interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ServerTime {
    pub earliest: Timestamp,
    pub latest: Timestamp,
}

#[derive(Clone, Copy)]
struct Reading {
    /// `None` if the server does not tell its time.
    time: Option<ServerTime>,
    uptime: Duration,
}

pub(crate) struct ServerClock {
    pub local: Arc<dyn Clock>,
    last: Mutex<Option<Reading>>,
    /// Many reconciles begin at once, and one read serves them all.
    reading: tokio::sync::Mutex<()>,
}

impl ServerClock {
    pub fn new(local: Arc<dyn Clock>) -> Self {
        Self { local, last: Mutex::default(), reading: tokio::sync::Mutex::default() }
    }

    /// The local time, moved as little as it takes to agree with the server.
    pub fn now(&self) -> Timestamp {
        self.correct(self.local.now())
    }

    /// When the local clock will show the server's `time`.
    pub fn to_local(&self, time: Timestamp) -> Timestamp {
        let local = self.local.now();
        time.checked_add(local.duration_since(self.correct(local))).unwrap_or(time)
    }

    /// Asks the server now.
    pub async fn read(&self, cluster: &dyn Cluster) -> Result<ServerTime, ApiError> {
        let sent = self.local.uptime();
        let told = cluster.time().await?;
        let uptime = self.local.uptime();
        // The server drops the fraction of a second, and its answer takes time to come.
        let margin = Duration::from_secs(1) + uptime.saturating_sub(sent);
        let time = told.map(|earliest| ServerTime { earliest, latest: later(earliest, margin) });
        *self.last.lock() = Some(Reading { time, uptime });
        Ok(time.unwrap_or(ServerTime { earliest: self.local.now(), latest: self.local.now() }))
    }

    /// Asks the server if the last reading is old. It fails only if there has never been one.
    pub async fn refresh(&self, cluster: &dyn Cluster) -> Result<(), ApiError> {
        let Some(last) = *self.last.lock() else {
            let _alone = self.reading.lock().await;
            let is_read = self.last.lock().is_some();
            return if is_read { Ok(()) } else { self.read(cluster).await.map(drop) };
        };
        let local = self.local.now();
        let life = if self.correct(local) == local { READING_LIFE } else { SUSPECT_READING_LIFE };
        if self.local.uptime().saturating_sub(last.uptime) > life
            && let Ok(_alone) = self.reading.try_lock()
            && let Err(error) = self.read(cluster).await
        {
            tracing::debug!(%error, "could not read the API server's time");
        }
        Ok(())
    }

    fn correct(&self, local: Timestamp) -> Timestamp {
        let Some(Reading { time: Some(time), uptime }) = *self.last.lock() else { return local };
        let since = self.local.uptime().saturating_sub(uptime);
        local.clamp(later(time.earliest, since), later(time.latest, since))
    }
}
