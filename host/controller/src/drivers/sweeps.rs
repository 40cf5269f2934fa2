//! The leader's sweeps of one driver's store: on a schedule, and when `bucketwright inventory` asks.
//!
//! An admin may reach the API server and nothing else, so the answer goes into ConfigMaps, which only admins can write.

use std::{io::Write, time::Duration};

use anyhow::{Result, bail};
use bucketwright_api::{
    Kind, Meta, Object,
    bucket_driver::Paused,
    inventory::{Inventory, InventoryStatus, PART_KEY},
    names::admin,
};
use bucketwright_driver::Error;
use bucketwright_lifecycle::{Depth, Sweeper};
use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use kube::api::Patch;
use serde_json::json;
use tokio::{sync::watch, time::sleep};

use super::{Shared, apply_params, loader::Loaded, observed::Observed};
use crate::client::{collection_of, send};

/// A ConfigMap holds 1 MiB.
const PART_BYTES: usize = 900_000;

pub(super) async fn run(shared: &Shared, observed: watch::Receiver<Observed>, loaded: &watch::Sender<Loaded>) {
    let term = || async {
        let name = observed.borrow().object.meta.name.clone();
        let sweeper = Sweeper::new(shared.context.cache.clone(), &shared.cluster, &name);
        Sweeps { shared, loaded, name, sweeper }.lead(observed.clone()).await;
    };
    shared.while_leading(term).await;
}

struct Sweeps<'a> {
    shared: &'a Shared,
    loaded: &'a watch::Sender<Loaded>,
    name: String,
    sweeper: Sweeper,
}

fn request_on(observed: &Observed) -> i64 {
    observed.object.meta.annotation(admin::INVENTORY).and_then(|number| number.parse().ok()).unwrap_or_default()
}

impl Sweeps<'_> {
    async fn lead(&mut self, mut observed: watch::Receiver<Observed>) {
        let (interval, recheck) = (self.shared.options.usage_interval, self.shared.options.recheck_interval);
        let share = Depth::OneIn(recheck.div_duration_f64(interval) as u64);
        let mut answered = observed.borrow().status().inventory.unwrap_or_default().request;
        // A new leader has more pressing work.
        let mut wait = interval / 10;
        loop {
            let asking = tokio::select! {
                () = sleep(if interval.is_zero() { Duration::MAX } else { wait }) => None,
                Ok(asking) = observed.wait_for(|now| request_on(now) > answered) => Some(asking.clone()),
            };
            wait = interval.mul_f64(0.9 + fastrand::f64() / 5.0);
            let is_serving = self.loaded.borrow().serving.as_ref().is_some_and(|version| version.is_good);
            let is_stopped = observed.borrow().paused() == Some(Paused::All);
            match asking {
                Some(asking) => {
                    answered = request_on(&asking);
                    self.answer(&asking.object.meta, answered).await;
                }
                None if is_serving && !is_stopped => drop(self.sweep(share).await),
                None => {}
            }
        }
    }

    async fn sweep(&mut self, depth: Depth) -> Result<Option<Inventory>, Error> {
        let (result, metrics) = (self.sweeper.sweep(depth, Timestamp::now()).await, &self.shared.context.metrics);
        match &result {
            Ok(inventory) => metrics.set_inventory(&self.name, inventory.as_ref()),
            Err(error) => tracing::warn!(reason = error.reason, "the sweep of the store failed: {}", error.message),
        }
        metrics.set_sweep_failed(&self.name, (!matches!(result, Ok(None))).then_some(result.is_err()));
        let outcome = Some(result.as_ref().map(drop).map_err(Clone::clone));
        // A store's message may differ every time.
        let reason = |it: &Option<Result<(), Error>>| it.clone().map(|it| it.map_err(|error| error.reason));
        self.loaded.send_if_modified(|loaded| {
            let is_news = reason(&loaded.sweep) != reason(&outcome);
            if is_news {
                loaded.sweep = outcome;
            }
            is_news
        });
        result
    }

    async fn answer(&mut self, driver: &Meta, request: i64) {
        let mut status =
            InventoryStatus { request, namespace: self.shared.options.namespace.clone(), ..Default::default() };
        let _ = self.loaded.subscribe().wait_for(|loaded| loaded.outcome.is_some()).await;
        if let Err(error) = self.store_inventory(driver, &mut status).await {
            status.error = format!("{error:#}");
        }
        self.loaded.send_modify(|loaded| loaded.inventory = Some(status));
    }

    async fn store_inventory(&mut self, driver: &Meta, status: &mut InventoryStatus) -> Result<()> {
        let Some(inventory) = self.sweep(Depth::Everything).await? else {
            bail!("its driver can't list the store. Ask its vendor for a release that exports `inventory`");
        };
        let packed = tokio::task::spawn_blocking(move || {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(&serde_json::to_vec(&inventory)?)?;
            encoder.finish()
        });
        let (packed, kind) = (packed.await??, Kind::BucketDriver);
        status.parts = packed.len().div_ceil(PART_BYTES).try_into()?;
        for (key, part) in status.keys(&driver.uid).zip(packed.chunks(PART_BYTES)) {
            let owner =
                json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": driver.name, "uid": driver.uid});
            let patch = Patch::Apply(json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": key.name(), "ownerReferences": [owner]},
                "binaryData": {PART_KEY: ByteString(part.to_vec())},
            }));
            send::<Object>(&self.shared.context.client, collection_of(&key).patch(key.name(), &apply_params(), &patch))
                .await?;
        }
        Ok(())
    }
}

/// Only the leader that sweeps has its findings, so that a sum of the metrics counts each store once.
impl Drop for Sweeps<'_> {
    fn drop(&mut self) {
        self.shared.context.metrics.set_inventory(&self.name, None);
        self.shared.context.metrics.set_sweep_failed(&self.name, None);
        self.loaded.send_modify(|loaded| (loaded.sweep, loaded.inventory) = (None, None));
    }
}
