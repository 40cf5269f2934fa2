//! Tenants who keep making and deleting claims, and the check that the store ends up with just what they kept.

use std::{cell::Cell, collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use rig::{Namespace, Node, S3, eventually};
use tokio::time::{MissedTickBehavior, interval};

use crate::chart::example;

const TENANTS: u32 = 3;
/// Each tenant starts at most one claim in this time, and none while it waits for the last. So a slow machine gets less.
const PACE: Duration = Duration::from_secs(1);
/// So many more claims are made at once as the disruption begins.
const BURST: u32 = 8;

/// A claim and an access of one name, and the Secret as the tenant first saw it.
pub struct Pair {
    name: String,
    secret: BTreeMap<String, String>,
}

impl Pair {
    /// Makes both, and writes an object with the key.
    pub async fn make(node: &Node, app: &Namespace, name: String) -> Result<Self> {
        app.apply(example("claim.yaml")?.replace("photos", &name)).await?;
        app.wait_ready("BucketAccess", &name).await?;
        let pair = Self { secret: app.secret(&name).await?, name };
        pair.client(node)?.put(&pair.secret["BUCKET_NAME"], "owner", &pair.name).await?;
        Ok(pair)
    }

    /// The test is in no pod, so it can't resolve the Secret's endpoint.
    fn client(&self, node: &Node) -> Result<S3> {
        Ok(S3 { endpoint: node.minio.endpoint.clone(), ..S3::from_secret(&self.secret)? })
    }

    async fn is_intact(&self, node: &Node, app: &Namespace) -> Result<()> {
        ensure!(app.secret(&self.name).await? == self.secret, "the Secret {} has changed", self.name);
        ensure!(self.client(node)?.get(&self.secret["BUCKET_NAME"], "owner").await? == self.name);
        Ok(())
    }
}

/// The names of what is on the store and in the cluster.
#[derive(Debug, PartialEq)]
struct Inventory {
    buckets: Vec<String>,
    users: Vec<String>,
    policies: usize,
    bucket_objects: usize,
    access_records: usize,
}

impl Inventory {
    async fn take(node: &Node, admin: &Namespace) -> Result<Self> {
        let mut buckets = node.minio.buckets().await?;
        buckets.sort();
        Ok(Self {
            buckets,
            users: node.minio.users()?,
            policies: node.minio.policies()?.len(),
            bucket_objects: admin.list("Bucket").await?.len(),
            access_records: admin.list("AccessRecord").await?.len(),
        })
    }

    fn add(&mut self, pair: &Pair) {
        for (names, key) in [(&mut self.buckets, "BUCKET_NAME"), (&mut self.users, "AWS_ACCESS_KEY_ID")] {
            names.push(pair.secret[key].clone());
            names.sort();
        }
        self.policies += 1;
        self.bucket_objects += 1;
        self.access_records += 1;
    }
}

/// Runs `disruption` while claims come and go. Then nothing may be lost, leaked or doubled.
pub async fn under_load(node: &Node, disruption: impl Future<Output = Result<()>>) -> Result<()> {
    let app = node.cluster.namespace("load").await?;
    let mut expected = eventually("earlier work to end", || async {
        let inventory = Inventory::take(node, &app).await?;
        ensure!([inventory.users.len(), inventory.policies] == [inventory.access_records; 2], "{inventory:?}");
        Ok(inventory)
    })
    .await?;

    let is_over = Cell::new(false);
    let disrupt = async {
        app.wait_ready("BucketAccess", "pair-0-0").await?;
        let burst = try_join_all((0..BURST).map(|number| Pair::make(node, &app, format!("burst-{number}"))));
        let (burst, ()) = tokio::try_join!(burst, disruption)?;
        is_over.set(true);
        Ok(burst)
    };
    let tenants = try_join_all((0..TENANTS).map(|number| tenant(node, &app, number, &is_over)));
    let (burst, kept) = tokio::try_join!(disrupt, tenants)?;
    let kept: Vec<_> = kept.into_iter().flatten().chain(burst).collect();

    kept.iter().for_each(|pair| expected.add(pair));
    eventually("just the kept pairs to be left", || async {
        let found = Inventory::take(node, &app).await?;
        ensure!(found == expected, "{found:?}, not {expected:?}");
        for kind in ["BucketClaim", "BucketAccess", "Secret"] {
            let count = app.list(kind).await?.len();
            ensure!(count == kept.len(), "{count} of the kind {kind}, not {}", kept.len());
        }
        Ok(())
    })
    .await?;
    for pair in &kept {
        pair.is_intact(node, &app).await?;
    }
    println!("        {} pairs were kept", kept.len());
    Ok(())
}

/// Deletes every other pair, and returns the rest. The last is begun after the disruption is over.
async fn tenant(node: &Node, app: &Namespace, number: u32, is_over: &Cell<bool>) -> Result<Vec<Pair>> {
    let (mut kept, mut pace) = (Vec::new(), interval(PACE));
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // The tenants take turns, so that some work is under way at most times.
    pace.reset_after(PACE * number / TENANTS);
    for round in 0.. {
        pace.tick().await;
        let is_last = is_over.get();
        let pair = Pair::make(node, app, format!("pair-{number}-{round}")).await?;
        if round % 2 == 0 {
            kept.push(pair);
        } else {
            app.delete("BucketAccess", &pair.name).await?;
            app.delete("BucketClaim", &pair.name).await?;
        }
        if is_last {
            break;
        }
    }
    Ok(kept)
}
