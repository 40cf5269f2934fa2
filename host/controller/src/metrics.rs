//! Prometheus metrics. Label values come from fixed sets, or from a BucketDriver, a class, a claim or an access that exists.

use std::{fmt, time::Duration};

use bucketwright_api::{
    Api, Kind,
    inventory::{Inventory, State},
    names::stored,
    record::{AccessRecord, Account, Stage},
};
use bucketwright_lifecycle::{Cache, Outcome, model::Bucket};
use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

type Fixed<const N: usize> = [(&'static str, &'static str); N];
type Named<const N: usize> = [(&'static str, String); N];
type Histograms<Labels> = Family<Labels, Histogram, fn() -> Histogram>;

pub(crate) struct Metrics {
    /// Locked for a whole scrape, which refills some gauges.
    registry: Mutex<Registry>,
    reconciles: Family<Fixed<2>, Counter>,
    reconcile_seconds: Histograms<Fixed<1>>,
    queue_depth: Gauge,
    calls: Family<Named<3>, Counter>,
    call_seconds: Histograms<Named<2>>,
    driver_ready: Family<Named<1>, Gauge>,
    seconds_to_ready: Histograms<Fixed<1>>,
    stuck: Family<Fixed<3>, Gauge>,
    unserved: Family<Named<2>, Gauge>,
    overdue: Family<Fixed<2>, Gauge>,
    orphans: Gauge,
    leader: Gauge,
    holding_off: Family<Fixed<1>, Gauge>,
    bytes: Family<Named<3>, Gauge>,
    objects: Family<Named<3>, Gauge>,
    key_age: Family<Named<3>, Gauge>,
    inventory: Family<Named<3>, Gauge>,
    sweep_failed: Family<Named<1>, Gauge>,
}

fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// From a millisecond to about nine minutes.
fn seconds<Labels: Clone + Eq + std::hash::Hash>() -> Histograms<Labels> {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 3.0, 13)))
}

fn gauge_value(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

fn set_or_remove(family: &Family<Named<1>, Gauge>, driver: &str, value: Option<bool>) {
    let labels = [("driver", driver.to_owned())];
    match value {
        Some(value) => _ = family.get_or_create(&labels).set(value.into()),
        None => _ = family.remove(&labels),
    }
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("bucketwright");
        let r = &mut registry;
        Self {
            reconciles: register(r, "reconciles", "Reconciles, by kind and outcome", Family::default()),
            reconcile_seconds: register(r, "reconcile_duration_seconds", "How long a reconcile took", seconds()),
            queue_depth: register(r, "queue_depth", "Objects that wait for a reconcile", Gauge::default()),
            calls: register(r, "driver_calls", "Driver calls, by driver, operation and outcome", Family::default()),
            call_seconds: register(r, "driver_call_duration_seconds", "How long a driver call took", seconds()),
            driver_ready: register(r, "driver_ready", "Whether a BucketDriver is ready", Family::default()),
            seconds_to_ready: register(r, "time_to_ready_seconds", "An object's age when it turned ready", seconds()),
            stuck: register(r, "stuck_objects", "Objects that are not ready and show a failure", Family::default()),
            unserved: register(
                r,
                "unserved_objects",
                "Objects whose class names a driver that nobody serves",
                Family::default(),
            ),
            overdue: register(r, "overdue_keys", "Accesses whose key is late for this work", Family::default()),
            orphans: register(
                r,
                "orphaned_buckets",
                "Buckets whose claim went without being cleaned up",
                Gauge::default(),
            ),
            leader: register(r, "leader", "Whether this controller leads", Gauge::default()),
            holding_off: register(
                r,
                "holding_off",
                "Whether another controller's Lease keeps us from an API",
                Family::default(),
            ),
            bytes: register(r, "bucket_bytes", "Bytes in a claim's bucket, as last measured", Family::default()),
            objects: register(r, "bucket_objects", "Objects in a claim's bucket, as last measured", Family::default()),
            key_age: register(r, "key_age_seconds", "The age of an access's oldest key that works", Family::default()),
            inventory: register(r, "inventory_entries", "Buckets and accounts on a store, by state", Family::default()),
            sweep_failed: register(r, "sweep_failed", "Whether the last sweep of a store failed", Family::default()),
            registry: Mutex::new(registry),
        }
    }

    pub fn reconciled(&self, kind: Kind, outcome: &Outcome, took: Duration) {
        let label = match outcome {
            Outcome { failed: true, .. } => "failed",
            Outcome { unfinished: true, .. } => "waiting",
            _ => "ok",
        };
        let kind = ("kind", kind.name());
        self.reconciles.get_or_create(&[kind, ("outcome", label)]).inc();
        self.reconcile_seconds.get_or_create(&[kind]).observe(took.as_secs_f64());
        if let Some(age) = outcome.ready_after {
            self.seconds_to_ready.get_or_create(&[kind]).observe(age.as_secs_f64());
        }
    }

    pub fn called(&self, driver: &str, operation: &str, outcome: &str, took: Duration) {
        let labels = [("driver", driver.to_owned()), ("operation", operation.to_owned())];
        self.call_seconds.get_or_create(&labels).observe(took.as_secs_f64());
        let [driver, operation] = labels;
        self.calls.get_or_create(&[driver, operation, ("outcome", outcome.to_owned())]).inc();
    }

    /// `None` for a driver that is gone, or another host's.
    pub fn set_driver_ready(&self, driver: &str, is_ready: Option<bool>) {
        set_or_remove(&self.driver_ready, driver, is_ready);
    }

    /// `None` takes the counts away.
    pub fn set_inventory(&self, driver: &str, inventory: Option<&Inventory>) {
        for (index, kind) in ["bucket", "account"].into_iter().enumerate() {
            for state in State::ALL {
                let labels =
                    [("driver", driver), ("kind", kind), ("state", state.name())].map(|(key, it)| (key, it.into()));
                match inventory.map(|all| all.by_kind()[index].1.iter().filter(|entry| entry.state == state).count()) {
                    Some(count) => _ = self.inventory.get_or_create(&labels).set(gauge_value(count)),
                    None => _ = self.inventory.remove(&labels),
                }
            }
        }
    }

    /// `None` for a driver that this controller does not sweep.
    pub fn set_sweep_failed(&self, driver: &str, has_failed: Option<bool>) {
        set_or_remove(&self.sweep_failed, driver, has_failed);
    }

    pub fn set_queue_depth(&self, depth: usize) {
        self.queue_depth.set(gauge_value(depth));
    }

    pub fn set_leader(&self, leads: bool) {
        self.leader.set(leads.into());
    }

    pub fn set_holding_off(&self, api: Api, holds_off: bool) {
        self.holding_off.get_or_create(&[("api", api.name())]).set(holds_off.into());
    }

    /// With `per_object`, it has the series of each claim and access too, which are dear to make.
    pub fn scrape(&self, cache: &Cache, per_object: bool) -> Result<String, fmt::Error> {
        let registry = self.registry.lock();
        let (orphans, stuck): (Vec<_>, Vec<_>) =
            cache.failures().into_iter().partition(|(_, (reason, _))| *reason == "Orphaned");
        self.orphans.set(gauge_value(orphans.len()));
        self.stuck.clear();
        for (kind, (reason, needs)) in stuck {
            self.stuck.get_or_create(&[("kind", kind.name()), ("reason", reason), ("needs", needs.name())]).inc();
        }
        self.unserved.clear();
        for (kind, driver) in cache.unserved() {
            // A class's driver name can be any text, and the encoder escapes nothing.
            let driver = driver.replace(|letter: char| letter.is_control() || "\"\\".contains(letter), "_");
            self.unserved.get_or_create(&[("kind", kind.name().to_owned()), ("driver", driver)]).inc();
        }
        for (work, needs, count) in cache.overdue() {
            self.overdue.get_or_create(&[("work", work), ("needs", needs.name())]).set(gauge_value(count));
        }
        if per_object {
            self.fill_usage(cache);
            self.fill_key_ages(cache);
        }
        let mut text = String::new();
        let encoded = encode(&mut text, &registry);
        [&self.bytes, &self.objects, &self.key_age].into_iter().for_each(Family::clear);
        encoded.map(|()| text)
    }

    fn serves(&self, driver: &str) -> bool {
        self.driver_ready.get(&[("driver", driver.to_owned())]).is_some()
    }

    fn fill_key_ages(&self, cache: &Cache) {
        let now = Timestamp::now();
        for item in cache.all(Kind::AccessRecord).iter().filter(|_| self.leader.get() == 1) {
            let Ok(AccessRecord { spec }) = item.object.parse() else { continue };
            let works =
                |account: &&Account| account.stage != Stage::Issuing && account.expires_at.is_none_or(|end| now < end);
            let oldest = spec.accounts.iter().filter(works).map(|account| account.issued_at).min();
            if let Some(issued_at) = oldest.filter(|_| self.serves(&spec.home.driver)) {
                let kind = ("kind", spec.api.access().name().to_owned());
                let labels = [kind, ("namespace", spec.access.namespace), ("access", spec.access.name)];
                // A restored access has two records for a while.
                let age = self.key_age.get_or_create(&labels);
                age.set(age.get().max(now.duration_since(issued_at).as_secs()));
            }
        }
    }

    /// Only from the leader that serves the bucket's driver, so that a sum over hosts counts each bucket once.
    fn fill_usage(&self, cache: &Cache) {
        for api in Api::ALL.into_iter().filter(|_| self.leader.get() == 1) {
            for item in cache.all(Kind::Bucket(api)).iter().filter(|item| item.annotation(stored::USAGE).is_some()) {
                let Ok(Some(bucket)) = Bucket::read(api, item) else { continue };
                let is_served = self.serves(&bucket.record.home.driver);
                if let (Some(usage), Some(claim), true) =
                    (bucket.usage(), &bucket.record.claim, is_served && !bucket.is_released())
                {
                    let kind = ("kind", Kind::Claim(api).name().to_owned());
                    let labels = [kind, ("namespace", claim.namespace.clone()), ("claim", claim.name.clone())];
                    self.bytes.get_or_create(&labels).set(gauge_value(usage.bytes));
                    self.objects.get_or_create(&labels).set(gauge_value(usage.objects));
                }
            }
        }
    }
}
