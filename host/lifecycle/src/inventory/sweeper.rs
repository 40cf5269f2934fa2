//! The sweeps of one BucketDriver.

use std::sync::Arc;

use bucketwright_api::inventory::Inventory;
use bucketwright_driver::{Error, ErrorKind};
use jiff::Timestamp;

use crate::{
    cache::Cache,
    inventory::{
        accounts,
        buckets::{self, Strangers},
        sweep::{Depth, Sweep},
    },
    problem::Stop,
};

pub struct Sweeper {
    cache: Arc<Cache>,
    cluster: String,
    driver: String,
    sweeps: u64,
    strangers: Strangers,
}

impl Sweeper {
    pub fn new(cache: Arc<Cache>, cluster: &str, driver: &str) -> Self {
        Self { cache, cluster: cluster.to_owned(), driver: driver.to_owned(), sweeps: 0, strangers: Strangers::new() }
    }

    /// `None` if the driver has no inventory.
    pub async fn sweep(&mut self, depth: Depth, now: Timestamp) -> Result<Option<Inventory>, Error> {
        let not_ready = |why: &str| Error::new(ErrorKind::Retry, "NotReady", why);
        let store = match self.cache.drivers().named(&self.driver).and_then(|it| it.ok_or(Stop::Wait)?.open()) {
            Ok(store) if !store.has_inventory() => return Ok(None),
            // Without every record, what is ours would look left behind.
            Ok(store) if self.cache.is_listed() => store,
            Err(Stop::Problem(problem)) => return Err(not_ready(&problem.message)),
            _ => return Err(not_ready("the controller is still loading. Try again")),
        };
        self.sweeps += 1;
        let sweep = Sweep { cache: &self.cache, store, cluster: &self.cluster, depth, number: self.sweeps, began: now };
        // An admin's key may have the right to one listing and not the other.
        let (buckets, accounts) = (buckets::sweep(&sweep, &mut self.strangers).await, accounts::sweep(&sweep).await);
        let mut inventory =
            Inventory { driver: self.driver.clone(), swept_at: now, buckets: buckets?, accounts: accounts? };
        for entries in [&mut inventory.buckets, &mut inventory.accounts] {
            entries.sort_unstable_by(|one, other| (one.state, &one.name).cmp(&(other.state, &other.name)));
        }
        Ok(Some(inventory))
    }
}
