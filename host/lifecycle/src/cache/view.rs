//! The cache's interface, for watches and for reconciles.

use std::mem;

use bucketwright_api::{Api, Key, Kind, Object, names::stored};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    adapter,
    cache::{
        index::Topic,
        merge::Knowledge,
        state::{Installed, State, SummaryPlace, Urgency},
    },
    decide::tenancy::is_default_class,
    drivers::DriverEntry,
    item::Item,
    memory::{KeyWork, Memory},
    store::lookup::Drivers,
};

/// Who can settle a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    Owner,
    Admin,
}

impl Needs {
    fn of(is_for_owner: bool) -> Self {
        if is_for_owner { Self::Owner } else { Self::Admin }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Owner { "owner" } else { "admin" }
    }
}

pub struct Cache {
    state: Mutex<State>,
    wake: Box<dyn Fn(Key, Urgency) + Send + Sync>,
    gone_back: Notify,
}

/// What watches and the driver loader tell the cache.
impl Cache {
    /// `wake` is told each key that needs a reconcile.
    pub fn new(wake: impl Fn(Key, Urgency) + Send + Sync + 'static) -> Self {
        Self { state: Mutex::default(), wake: Box::new(wake), gone_back: Notify::new() }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let woken = {
            let mut state = self.state.lock();
            change(&mut state);
            if mem::take(&mut state.has_gone_back) {
                self.gone_back.notify_waiters();
            }
            state.take_woken()
        };
        for (key, urgency) in woken {
            (self.wake)(key, urgency);
        }
    }

    /// Says whether a kind exists. Every kind that is watched needs this before its first list, built-in ones too.
    pub fn set_installed(&self, kind: Kind, installed: Option<Installed>) {
        self.change(|state| state.set_installed(kind, installed));
    }

    /// Says where an installed kind's CRD has room for a summary. Until then, none is written.
    pub fn set_summary_place(&self, kind: Kind, place: SummaryPlace) {
        self.change(|state| state.set_summary_place(kind, place));
    }

    /// Says whether the AccessRecord CRD is the first one, which drops the fields that it doesn't know.
    pub fn set_prunes_records(&self, prunes: bool) {
        self.change(|state| state.set_prunes_records(prunes));
    }

    /// Says that a list is about to be sent. It will replace all that the cache has learnt of the kind until now.
    pub fn begin_listing(&self, kind: Kind) {
        self.change(|state| state.begin_listing(kind));
    }

    /// Whether the kind must be listed again, because the cluster has gone back in time. No work is done until it is.
    pub fn wants_list(&self, kind: Kind) -> bool {
        self.state.lock().kinds.get(&kind).is_some_and(|watched| watched.wants_list)
    }

    /// Waits for [`Self::wants_list`].
    pub async fn until_list_is_wanted(&self, kind: Kind) {
        loop {
            let notified = self.gone_back.notified();
            if self.wants_list(kind) {
                return;
            }
            notified.await;
        }
    }

    /// A whole list, taken at `resource_version`.
    pub fn listed(&self, kind: Kind, objects: Vec<Object>, resource_version: u64) {
        let items = objects.into_iter().map(|object| Item::new(kind, object)).collect();
        self.change(|state| state.listed(kind, items, resource_version));
    }

    /// A watch's `ADDED` or `MODIFIED`.
    pub fn changed(&self, kind: Kind, object: Object) {
        self.change(|state| state.changed(Item::new(kind, object)));
    }

    /// A watch's `DELETED`.
    pub fn deleted(&self, kind: Kind, object: Object) {
        self.change(|state| state.deleted(&Item::new(kind, object)));
    }

    /// Names the Lease of another controller that serves `api`, if there is one.
    pub fn set_contested(&self, api: Api, lease: Option<String>) {
        self.change(|state| state.set_contested(api, lease));
    }

    /// Wakes every key, as a new leader needs.
    pub fn wake_all(&self) {
        self.change(State::wake_all);
    }

    /// Forgets what reconciles have learnt, as a leader must when it stops. Another may act in the meantime.
    pub fn forget_memories(&self) {
        self.change(State::forget_memories);
    }

    pub fn set_driver(&self, entry: DriverEntry) {
        self.change(|state| state.set_driver(&entry.name.clone(), Some(entry)));
    }

    pub fn remove_driver(&self, name: &str) {
        self.change(|state| state.set_driver(name, None));
    }
}

/// Reads that wake nobody.
impl Cache {
    pub fn get(&self, key: &Key) -> Option<Item> {
        self.state.lock().get(key)
    }

    /// In no particular order.
    pub fn all(&self, kind: Kind) -> Vec<Item> {
        self.state.lock().all(kind)
    }

    pub fn installed(&self, kind: Kind) -> Option<Installed> {
        self.state.lock().installed(kind)
    }

    /// Whether every installed kind has been listed. Events and Namespaces don't count, since most work needs neither.
    pub fn is_listed(&self) -> bool {
        self.state.lock().is_listed()
    }

    pub(crate) fn drivers(&self) -> Drivers {
        self.state.lock().drivers()
    }

    pub(crate) fn prunes_records(&self) -> bool {
        self.state.lock().prunes_records()
    }

    pub(crate) fn summary_place(&self, kind: Kind) -> Option<SummaryPlace> {
        self.state.lock().kinds.get(&kind)?.summary_place
    }

    pub fn has_list_of(&self, kind: Kind) -> bool {
        self.state.lock().has_list_of(kind)
    }

    /// How many Buckets and AccessRecords need this BucketDriver. Meaningful once [`Self::is_listed`].
    pub fn driver_in_use(&self, name: &str) -> usize {
        self.state.lock().count(&Topic::UsersOfDriver(name))
    }

    /// The kind and reason of each failure that shows on an object that is not ready.
    pub fn stuck(&self) -> Vec<(Kind, &'static str)> {
        self.state.lock().recall(|memory| memory.stuck)
    }

    /// The kind of each object that nobody has taken up, and the driver that its class names in vain.
    pub fn unserved(&self) -> Vec<(Kind, String)> {
        self.state.lock().recall(|memory| memory.unserved_driver.clone())
    }

    /// Like [`Self::stuck`], with who can settle each.
    pub fn failures(&self) -> Vec<(Kind, (&'static str, Needs))> {
        self.state.lock().recall(|memory| Some((memory.stuck?, Needs::of(memory.is_for_owner))))
    }

    /// How many accesses each kind of work on keys is overdue for, by who can settle that.
    pub fn overdue(&self) -> Vec<(&'static str, Needs, usize)> {
        let overdue = self.state.lock().recall(|memory| {
            let work = memory.due.filter(|due| due.is_overdue)?.work;
            // Nothing that a tenant does may hold up a revocation.
            Some((work, Needs::of(memory.is_for_owner && work != KeyWork::Revocation)))
        });
        let cases = KeyWork::ALL.into_iter().flat_map(|work| [(work, Needs::Owner), (work, Needs::Admin)]);
        cases.map(|case| (case.0.name(), case.1, overdue.iter().filter(|(_, it)| *it == case).count())).collect()
    }

    pub(crate) fn likely_driver(&self, key: &Key) -> Option<String> {
        let item = self.get(key)?;
        let drivers = self.state.lock().drivers();
        // Tenants can write the annotation, and must not make up lanes with it.
        let marked = item.annotation(stored::DRIVER).filter(|name| drivers.names().any(|driver| driver == *name));
        let (api, class) = match key.kind() {
            Kind::AccessRecord | Kind::Bucket(_) => {
                let (state, mut names) = (self.state.lock(), drivers.names());
                return names.find(|name| state.answers(key, &Topic::UsersOfDriver(name))).map(Into::into);
            }
            _ if marked.is_some() => return marked.map(Into::into),
            Kind::Claim(api) => (api, Key::global(Kind::Class(api), &adapter::of(api).claim(&item).ok()?.class)),
            Kind::Access(api) => (api, Key::global(api.access_class(), &adapter::of(api).access(&item).ok()?.class)),
            _ => return None,
        };
        let class = match class.name() {
            "" => self.state.lock().find(&Topic::Classes(class.kind())).into_iter().find(is_default_class),
            _ => self.get(&class),
        };
        let class = adapter::of(api).class(&class?).ok()?;
        Some(drivers.for_class(api, &class).ok()?.0.name().to_owned())
    }
}

/// What a reconcile does with the cache.
impl Cache {
    pub(crate) fn begin_reading(&self, reader: &Key) {
        self.state.lock().forget_reads(reader);
    }

    pub(crate) fn end_reading(&self, reader: &Key, unfinished: bool) {
        self.state.lock().end_reading(reader, unfinished);
    }

    /// Looks at the state, and wakes `reader` when the answer to `topic` next changes.
    pub(crate) fn read<T>(&self, reader: &Key, topic: &Topic<'_>, look: impl FnOnce(&State) -> T) -> T {
        let mut state = self.state.lock();
        state.subscribe(reader, topic);
        look(&state)
    }

    /// Taken before a request is sent, for [`Self::learn`].
    pub(crate) fn knowledge_of(&self, key: &Key) -> Knowledge {
        self.state.lock().knowledge_of(key)
    }

    /// The reply to a write or a consistent read of our own.
    pub(crate) fn learn(&self, item: &Item, known: &Knowledge) {
        self.change(|state| state.learn(item, known));
    }

    /// The API server has told us that this object is gone.
    pub(crate) fn tombstone(&self, item: &Item) {
        self.change(|state| state.tombstone(item));
    }

    pub(crate) fn wake(&self, key: Key) {
        self.change(|state| state.wake(key, Urgency::Prompt));
    }

    pub(crate) fn wake_routinely(&self, key: Key) {
        self.change(|state| state.wake(key, Urgency::Routine));
    }

    /// Memory lasts as long as the object does.
    pub(crate) fn remember<T>(&self, item: &Item, change: impl FnOnce(&mut Memory) -> T) -> T {
        self.state.lock().remember(item, change)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::drivers::DriverState;

    #[test]
    fn a_tenant_cannot_make_up_a_driver_to_get_a_lane_of_its_own() {
        let (cache, kind) = (Cache::new(|_, _| ()), Kind::Claim(Api::CosiV1alpha1));
        let claim = |driver: &str| {
            let metadata = json!({"name": driver, "resourceVersion": "1", "annotations": {stored::DRIVER: driver}});
            serde_json::from_str(&json!({"metadata": metadata, "spec": {}}).to_string()).unwrap()
        };
        cache.set_installed(kind, Some(Installed::default()));
        cache.listed(kind, vec![claim("real"), claim("invented")], 1);
        cache.set_driver(DriverEntry {
            name: "real".into(),
            aliases: Vec::new(),
            annotations: [].into(),
            paused: None,
            terminating: false,
            state: DriverState::Loading,
        });
        let lanes = ["real", "invented"].map(|name| cache.likely_driver(&Key::new(kind, "", name)));
        assert_eq!(lanes, [Some("real".to_owned()), None]);
    }
}
