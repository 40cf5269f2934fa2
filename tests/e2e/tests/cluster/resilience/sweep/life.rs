//! A claim's full life, and what must be true after each step of it, crash or no crash.

use anyhow::Context;

use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Provision,
    Revoke,
    Delete,
}

/// v1alpha2 notes on a claim that it has accesses.
fn notes_accesses(claim: &Value) -> bool {
    claim["metadata"]["annotations"].to_string().contains("has-bucketaccess")
}

pub struct Life<'a> {
    world: &'a World,
    name: String,
    /// The first keys that were seen in the Secret.
    published: Option<Keys>,
}

impl<'a> Life<'a> {
    pub fn new(world: &'a World) -> Self {
        Self { world, name: rig::unique("life"), published: None }
    }

    pub fn steps(&self) -> &'static [Step] {
        match self.world.flavour.api {
            Api::Obc => &[Step::Provision, Step::Delete],
            _ => &[Step::Provision, Step::Revoke, Step::Delete],
        }
    }

    /// What the user does.
    pub async fn ask(&self, step: Step) -> Result<()> {
        let Self { world, name, .. } = self;
        match step {
            Step::Provision => world.request(name).await.map(drop),
            Step::Revoke => world.app.delete("BucketAccess", name).await,
            // Only in v1alpha2 is it the user's job to delete the access.
            Step::Delete if world.flavour.api == Api::CosiV2 => world.delete(name).await,
            Step::Delete => world.app.delete(world.flavour.claim_kind(), name).await,
        }
    }

    /// An application may read the Secret from the moment that it exists.
    pub async fn note_published_keys(&mut self) -> Result<()> {
        if self.published.is_none() && self.world.app.find("Secret", &self.name).await?.is_some() {
            self.published = Some(self.world.keys(&self.name).await?);
        }
        Ok(())
    }

    /// Waits until the cluster says that `step` is done, and checks that it is.
    pub async fn check(&mut self, step: Step) -> Result<()> {
        let checked = match step {
            Step::Provision => self.check_provisioned().await,
            Step::Revoke => self.check_revoked().await,
            Step::Delete => self.check_deleted().await,
        };
        checked.with_context(|| format!("after the step {step:?}"))
    }

    async fn check_provisioned(&mut self) -> Result<()> {
        let world = self.world;
        let keys = world.wait_keys(&self.name).await?;
        let first = self.published.get_or_insert_with(|| keys.clone());
        ensure!(first.id() == keys.id(), "the published key {} was replaced by {}", first.id(), keys.id());
        first.put("data", "to be purged").await.context("the granted key does not work")?;
        world.wait_claim(&self.name).await?;
        // An access that went before this write would leave the life two writes short.
        if world.flavour.api == Api::CosiV2 {
            world.app.wait("BucketClaim", &self.name, notes_accesses).await?;
        }
        let buckets = world.store_buckets().await?;
        ensure!(buckets == [keys.bucket.as_str()], "the store has the buckets {buckets:?}");
        eventually("exactly one account", || async {
            let mut others = world.on_store().await?;
            others.retain(|name| *name != keys.bucket && !name.ends_with(keys.id()));
            ensure!(others.is_empty(), "the store also has {others:?}");
            Ok(())
        })
        .await
    }

    async fn check_revoked(&self) -> Result<()> {
        let Self { world, name, published } = self;
        world.app.wait_gone("BucketAccess", name).await?;
        let keys = published.as_ref().context("no key was published")?;
        let left = world.on_store().await?;
        ensure!(left == [keys.bucket.as_str()], "the access went, and the store has {left:?}");
        keys.check_revoked().await?;
        world.admin().get(&keys.bucket, "data").await.context("the data went with the access")?;
        // The write that takes the note back belongs to this step.
        world.app.wait("BucketClaim", name, |claim| !notes_accesses(claim)).await.map(drop)
    }

    async fn check_deleted(&self) -> Result<()> {
        let Self { world, name, published } = self;
        world.app.wait_gone(world.flavour.claim_kind(), name).await?;
        let left = world.on_store().await?;
        ensure!(left.is_empty(), "the claim went, and the store has {left:?}");
        if let Some(keys) = published {
            keys.check_revoked().await?;
        }
        // An access that never got a key is not the host's to delete.
        let is_untouched = |access: &Value| access["metadata"]["deletionTimestamp"].is_null();
        if world.app.find(world.flavour.access_kind(), name).await?.is_some_and(|access| is_untouched(&access)) {
            world.delete_if_present(world.flavour.access_kind(), name).await?;
        }
        world.wait_nothing_left().await
    }
}
