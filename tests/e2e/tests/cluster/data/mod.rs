//! No data is destroyed or damaged on doubtful evidence. Each test ends by looking at the store.

mod clock;
mod etcd_restore;
mod imports;
mod protection;
mod records;
mod twins;

use anyhow::Context;

use crate::{features::ours, harness::*};

const LEDGER: (&str, &str) = ("ledger", "irreplaceable");

impl Keys {
    async fn write_ledger(&self) -> Result<()> {
        self.put(LEDGER.0, LEDGER.1).await
    }

    async fn check_ledger(&self) -> Result<()> {
        let found = self.get(LEDGER.0).await.with_context(|| format!("the data in {} is out of reach", self.bucket))?;
        ensure!(found == LEDGER.1, "the data in {} has changed", self.bucket);
        Ok(())
    }
}

impl World {
    /// The root key, which outlasts every claim.
    fn admin_keys(&self, bucket: &str) -> Keys {
        Keys { s3: self.admin(), bucket: bucket.to_owned() }
    }

    /// Waits until the deletion of a claim has either finished or been held up.
    async fn wait_gone_or_held(&self, claim: &str) -> Result<()> {
        let kind = self.flavour.claim_kind();
        eventually(&format!("{kind} {claim} to go or be held"), || async {
            if self.app.find(kind, claim).await?.is_some() {
                let warnings = self.events("Warning", kind, claim).await?;
                ensure!(warnings.iter().any(|warning| warning.starts_with("FailedDeleteBucket")), "{warnings:?}");
            }
            Ok(())
        })
        .await
    }
}
