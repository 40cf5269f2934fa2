//! A time of day that a test can set wrong, for one host, by means of libfaketime.

use std::fs;

use anyhow::Result;
use tempfile::TempDir;

use crate::{HostBuilder, command, has_system_tool, run, scratch};

/// It starts out right. The host's monotonic clock is left alone, as it is when NTP or an admin sets the time.
pub struct WallClock {
    library: String,
    folder: TempDir,
}

impl WallClock {
    /// `None` if libfaketime isn't installed. The calling test is then [skipped](crate::skip) and should return.
    pub async fn new() -> Result<Option<Self>> {
        if !has_system_tool("faketime")? {
            return Ok(None);
        }
        // The wrapper knows where its library for programs with threads is.
        let library = run(command("faketime")?.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])).await?;
        let clock = Self { library: library.trim().to_owned(), folder: scratch()? };
        clock.set_days_ahead(0).map(|()| Some(clock))
    }

    /// Takes effect at once. A negative number sets it behind.
    pub fn set_days_ahead(&self, days: i64) -> Result<()> {
        // The host reads the file each time that it looks at the clock, and must never find it half written.
        let draft = self.folder.path().join("draft");
        fs::write(&draft, format!("{days:+}d\n"))?;
        Ok(fs::rename(draft, self.folder.path().join("offset"))?)
    }
}

impl HostBuilder<'_> {
    /// In place of the machine's time of day.
    pub fn wall_clock(self, clock: &WallClock) -> Self {
        self.env("LD_PRELOAD", &clock.library)
            .env("FAKETIME_TIMESTAMP_FILE", &clock.folder.path().join("offset").to_string_lossy())
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("NO_FAKE_STAT", "1")
    }
}
