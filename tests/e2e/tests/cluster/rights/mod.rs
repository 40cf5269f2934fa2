//! No tenant gains a right, or keeps one that was taken away. Keys are judged by what the store lets them do.

mod limits;
mod obstruction;
mod takeover;

use rig::is_ready;

use crate::{features::ours, harness::*};

/// The object that read-only keys are tried on.
const REPORT: &str = "report";

impl World {
    /// A bucket that an admin made on the store, with [`REPORT`] in it.
    async fn make_admins_bucket(&self) -> Result<String> {
        let bucket = rig::unique("reports");
        self.admin().create_bucket(&bucket).await?;
        self.admin().put(&bucket, REPORT, "figures").await.map(|()| bucket)
    }

    /// Waits until an object is ready or has a Warning, and says whether it is ready.
    async fn is_served(&self, kind: &str, name: &str) -> Result<bool> {
        eventually(&format!("{kind} {name} to be served or refused"), || async {
            let is_served = is_ready(&self.app.get(kind, name).await?);
            ensure!(is_served || !self.events("Warning", kind, name).await?.is_empty(), "it is neither");
            Ok(is_served)
        })
        .await
    }
}
