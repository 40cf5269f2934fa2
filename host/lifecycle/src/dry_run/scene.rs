//! A cache that is filled once, and a world around it that answers nothing.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use bucketwright_api::{Api, Key, Kind, Object};
use bucketwright_driver::{
    Account, Bucket, BucketInfo, Credentials, Deletion, Description, Driver, Error, ErrorKind, Pairs, Presence,
    Requester, Usage,
};
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    cache::{Cache, Installed},
    drivers::{DriverEntry, DriverState, Serving},
    item::Item,
    reconcile::context::{Config, Context, Shared},
    world::{ApiError, Clock, Cluster},
};

pub struct DryRun {
    pub(super) shared: Shared,
}

impl DryRun {
    /// Of two items with one key the later counts. `cluster` is the UID of `kube-system`.
    pub fn new(
        items: impl IntoIterator<Item = Item>,
        drivers: Vec<DriverEntry>,
        cluster: &str,
        now: Timestamp,
    ) -> Self {
        let cache = Cache::new(|_, _| ());
        let items: BTreeMap<_, _> = items.into_iter().map(|item| (item.key.clone(), item)).collect();
        let shared_kinds = [Kind::AccessRecord, Kind::Secret, Kind::ConfigMap, Kind::Namespace];
        for kind in Api::ALL.into_iter().flat_map(Api::kinds).chain(shared_kinds) {
            let objects = items.values().filter(|item| item.key.kind() == kind).map(|item| Object::clone(&item.object));
            cache.set_installed(kind, Some(Installed::default()));
            cache.listed(kind, objects.collect(), 0);
        }
        drivers.into_iter().for_each(|entry| cache.set_driver(entry));
        let config =
            Config { cluster: cluster.to_owned(), recheck_interval: Duration::ZERO, usage_interval: Duration::ZERO };
        Self { shared: Shared::new(config, Arc::new(cache), Arc::new(NoCluster), Arc::new(Stopped(now))) }
    }

    pub(super) fn context<'a>(&'a self, reader: &'a Key) -> Context<'a> {
        Context::glance(&self.shared, reader)
    }
}

/// A driver of which only its description and config are known. Every call of it fails.
pub fn described(description: Description, config: Pairs) -> DriverState {
    let (store, driver) = (description.store(&config), Arc::new(Described(description)));
    DriverState::Serving(Arc::new(Serving { driver, store, config, ca_bundle: None, timeout: Duration::ZERO }))
}

const REFUSAL: &str = "a dry run makes no requests";

struct Stopped(Timestamp);

impl Clock for Stopped {
    fn now(&self) -> Timestamp {
        self.0
    }

    fn random(&self) -> u64 {
        0
    }
}

struct NoCluster;

fn no_request<T>() -> Result<T, ApiError> {
    Err(ApiError::Other(REFUSAL.to_owned()))
}

#[async_trait]
impl Cluster for NoCluster {
    async fn get(&self, _: &Key) -> Result<Object, ApiError> {
        no_request()
    }

    async fn create(&self, _: &Key, _: Value) -> Result<Object, ApiError> {
        no_request()
    }

    async fn patch(&self, _: &Key, _: Value) -> Result<Object, ApiError> {
        no_request()
    }

    async fn patch_status(&self, _: &Key, _: Value) -> Result<Object, ApiError> {
        no_request()
    }

    async fn delete(&self, _: &Key, _: &str, _: u64) -> Result<Option<Object>, ApiError> {
        no_request()
    }

    async fn is_being_uninstalled(&self, _: Kind) -> Result<bool, ApiError> {
        no_request()
    }
}

struct Described(Description);

fn no_call<T>() -> Result<T, Error> {
    Err(Error::new(ErrorKind::NeedsChange, "DryRun", REFUSAL))
}

#[async_trait]
impl Driver for Described {
    fn description(&self) -> &Description {
        &self.0
    }

    async fn check(&self) -> Result<(), Error> {
        no_call()
    }

    async fn create_bucket(&self, _: &Requester, _: &Bucket) -> Result<BucketInfo, Error> {
        no_call()
    }

    async fn get_bucket(&self, _: &Requester, _: &Bucket) -> Result<Presence, Error> {
        no_call()
    }

    async fn delete_bucket(&self, _: &Requester, _: &Bucket, _: bool) -> Result<Deletion, Error> {
        no_call()
    }

    async fn grant(&self, _: &Requester, _: &Account) -> Result<Credentials, Error> {
        no_call()
    }

    async fn revoke(&self, _: &Requester, _: &Account) -> Result<(), Error> {
        no_call()
    }

    async fn read_settings(&self, _: &Requester, _: &Bucket) -> Result<Pairs, Error> {
        no_call()
    }

    async fn write_settings(&self, _: &Requester, _: &Bucket, _: &Pairs) -> Result<(), Error> {
        no_call()
    }

    async fn measure_usage(&self, _: &Requester, _: &Bucket) -> Result<Usage, Error> {
        no_call()
    }
}
