//! One reconcile: what it reads from the cache, and when it wants to run again.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bucketwright_api::{
    Api, Key, Kind, Strings,
    record::{Home, Reference},
};
use bucketwright_driver::Requester;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{
    audit::Entry,
    cache::{Cache, index::Topic, state::ApiState},
    event::Announcement,
    item::Item,
    locks::{Holder, LockGuard, Locks},
    memory::Memory,
    model::class::Class,
    problem::{Problem, Step, Stop},
    store::{
        calls::Store,
        lookup::{BucketDriver, Drivers},
    },
    time::{ServerClock, elapsed, later},
    world::{Clock, Cluster},
};

const LONGEST_POLL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Config {
    /// The UID of the `kube-system` namespace.
    pub cluster: String,
    /// About how often each bucket is looked for on its store.
    pub recheck_interval: Duration,
    /// About how often each bucket is measured. Zero turns that off.
    pub usage_interval: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// When to reconcile the key again, unless the cache wakes it first.
    pub again_at: Option<Timestamp>,
    /// Something is still to be done or waited for, as opposed to a routine check that will fall due.
    pub unfinished: bool,
    /// A failure is showing on the object.
    pub failed: bool,
    /// The object has just turned ready, at this age.
    pub ready_after: Option<Duration>,
}

/// What all reconciles share.
pub(crate) struct Shared {
    pub config: Config,
    pub cache: Arc<Cache>,
    pub cluster: Arc<dyn Cluster>,
    pub clock: ServerClock,
    pub locks: Locks,
    /// By class and namespace.
    pub budget_locks: Locks,
}

impl Shared {
    pub fn new(config: Config, cache: Arc<Cache>, cluster: Arc<dyn Cluster>, clock: Arc<dyn Clock>) -> Self {
        let (locks, budget_locks) = Default::default();
        Self { config, cache, cluster, clock: ServerClock::new(clock), locks, budget_locks }
    }
}

pub(crate) struct Context<'a> {
    pub shared: &'a Shared,
    pub reader: &'a Key,
    pub outcome: Mutex<Outcome>,
    pub holder: Holder,
    /// The name in a class that no BucketDriver was found for.
    pub unserved_driver: Mutex<Option<String>>,
    /// What is wrong with the spec of the claim or access, whatever else the reconcile ends with.
    pub refused_edit: Mutex<Option<Problem>>,
    /// Events of the audit trail. They are written last, so that no webhook can hold up the work that they tell of.
    pub news: Mutex<Vec<Announcement>>,
}

/// Time and memory.
impl<'a> Context<'a> {
    pub fn begin(shared: &'a Shared, reader: &'a Key) -> Self {
        shared.cache.begin_reading(reader);
        Self::glance(shared, reader)
    }

    /// For a look at the cache between two reconciles. What the last one read still wakes the key.
    pub fn glance(shared: &'a Shared, reader: &'a Key) -> Self {
        Self {
            shared,
            reader,
            outcome: Mutex::default(),
            holder: Holder::default(),
            unserved_driver: Mutex::default(),
            refused_edit: Mutex::default(),
            news: Mutex::default(),
        }
    }

    pub fn end(self) -> Outcome {
        let outcome = self.outcome.into_inner();
        self.shared.cache.end_reading(self.reader, outcome.unfinished);
        Outcome { again_at: outcome.again_at.map(|time| self.shared.clock.to_local(time)), ..outcome }
    }

    pub fn cluster_uid(&self) -> &'a str {
        &self.shared.config.cluster
    }

    /// The API server's time, to within about a second.
    pub fn now(&self) -> Timestamp {
        self.shared.clock.now()
    }

    pub fn random(&self) -> u64 {
        self.shared.clock.local.random()
    }

    /// Between half of `delay` and all of it, from now.
    pub fn jittered(&self, delay: Duration) -> Timestamp {
        later(self.now(), delay / 2 + delay / 2000 * (self.random() % 1001) as u32)
    }

    pub fn wake_at(&self, time: Timestamp) {
        let mut outcome = self.outcome.lock();
        outcome.again_at = Some(outcome.again_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether `time` has come. If not, this key is woken when it does.
    pub fn is_due(&self, time: Timestamp) -> bool {
        let is_due = time <= self.now();
        if !is_due {
            self.wake_at(time);
        }
        is_due
    }

    /// Waiting about as long again as the trouble has lasted is an exponential backoff that needs no counter.
    pub fn poll(&self, since: Timestamp, shortest: Duration) {
        self.wake_at(self.jittered(elapsed(since, self.now()).clamp(shortest, LONGEST_POLL)));
    }

    pub fn schedule_retry(&self, item: &Item, result: Step<()>) {
        self.outcome.lock().unfinished |= !matches!(result, Ok(()) | Err(Stop::NotOurs | Stop::Elsewhere));
        if let Err(Stop::Problem(problem)) = &result {
            tracing::warn!(reason = problem.reason, "{}", problem.message);
        }
        if matches!(result, Err(Stop::Again | Stop::Problem(_))) {
            let now = self.now();
            self.poll(
                self.remember(item, |memory| *memory.retrying_since.get_or_insert(now)),
                Duration::from_millis(20),
            );
        } else {
            self.remember(item, |memory| memory.retrying_since = None);
        }
    }

    pub fn remember<T>(&self, item: &Item, change: impl FnOnce(&mut Memory) -> T) -> T {
        self.shared.cache.remember(item, change)
    }

    pub fn note_edit(&self, checked: &Result<(), Problem>) {
        let mut refused = self.refused_edit.lock();
        *refused = refused.take().or(checked.clone().err());
    }

    pub async fn lock(&self, bucket_names: BTreeSet<String>) -> LockGuard<'a> {
        self.holder.hold(&self.shared.locks, bucket_names, self.reader.namespace()).await
    }

    /// Keeps others from asking for room in this budget. Its holder awaits no other lock, and nothing of a tenant's.
    pub async fn lock_budget(&self, class: &Key, namespace: &str) -> LockGuard<'a> {
        Holder::default().hold(&self.shared.budget_locks, [format!("{class}/{namespace}")].into(), namespace).await
    }

    /// Logs `entry` now, and keeps its event about `object` for the end. `occasion` tells entries apart that are alike.
    pub fn audit(&self, entry: &Entry, (object, uid): (Key, String), occasion: u64) {
        entry.log();
        let (reason, message, salt) = (entry.action.reason(), entry.sentence().into(), entry.fingerprint(occasion));
        self.news.lock().push(Announcement { object, uid, reason, message, time: self.now(), salt, metadata: None });
    }

    pub fn requester(&self, kind: Kind, who: &Reference) -> Requester {
        let Reference { namespace, name, uid } = who.clone();
        Requester { cluster: self.cluster_uid().to_owned(), kind: kind.name().to_owned(), namespace, name, uid }
    }
}

/// Reads from the cache. A change to any answer wakes this key.
impl Context<'_> {
    pub fn get(&self, key: &Key) -> Option<Item> {
        self.shared.cache.read(self.reader, &Topic::Object(key), |state| state.get(key))
    }

    /// The newest version of `item` that we know of, unless it is gone.
    pub fn get_again(&self, item: &Item) -> Option<Item> {
        self.get(&item.key).filter(|now| now.uid == item.uid)
    }

    pub fn find(&self, topic: Topic<'_>) -> Vec<Item> {
        self.shared.cache.read(self.reader, &topic, |state| state.find(&topic))
    }

    pub fn api_state(&self, api: Api) -> ApiState {
        self.shared.cache.read(self.reader, &Topic::Api(api), |state| state.api_state(api))
    }

    /// Whether the cache has every API's Buckets and classes.
    pub fn knows_every_bucket(&self) -> bool {
        self.shared.cache.read(self.reader, &Topic::Lists, |state| state.knows_every_bucket())
    }

    /// Whether the cache has every change to objects of `item`'s kind that came before this version of it.
    pub fn has_watched_past(&self, item: &Item) -> bool {
        self.shared.cache.read(self.reader, &Topic::Progress(item.key.kind()), |state| state.has_watched_past(item))
    }

    /// Whether any BucketDriver serves the class, on this controller or another.
    pub fn is_served(&self, api: Api, class: &Class) -> bool {
        !matches!(self.drivers_for(&class.driver_name).for_class(api, class), Err(Stop::NotOurs))
    }

    /// The BucketDriver that serves a class, and the parameters that are left for it.
    pub fn driver_for_class(&self, api: Api, class: &Class) -> Step<(BucketDriver, Strings)> {
        let found = self.drivers_for(&class.driver_name).for_class(api, class);
        if let Err(Stop::NotOurs) = found {
            *self.unserved_driver.lock() = Some(class.driver_name.clone());
        }
        found
    }

    /// The BucketDriver of this name, unless another controller serves it.
    pub fn driver_named(&self, name: &str) -> Step<Option<BucketDriver>> {
        self.drivers_for(name).named(name)
    }

    /// The store that a record was made on, and no other.
    pub fn store_at(&self, home: &Home) -> Step<Store> {
        self.drivers_for(&home.driver).store_at(home)
    }

    fn drivers_for(&self, name: &str) -> Drivers {
        self.shared.cache.read(self.reader, &Topic::DriverNamed(&name.to_lowercase()), |state| state.drivers())
    }
}
