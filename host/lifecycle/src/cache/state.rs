//! The cache's contents, and who is woken when they change.

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    sync::Arc,
};

use bucketwright_api::{Api, Key, Kind};

use crate::{
    cache::{
        index::{Topic, topics_of},
        relation::Relation,
    },
    drivers::DriverEntry,
    item::Item,
    memory::{Memory, PackedMemory},
    store::lookup::Drivers,
};

/// Kinds that every API's work depends on.
const SHARED_KINDS: [Kind; 2] = [Kind::AccessRecord, Kind::Secret];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Someone may be waiting.
    Prompt,
    /// It was settled, and probably still is.
    Routine,
}

/// What an installed kind's CRD says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Installed {
    /// Its schema declares `status.conditions`. Upstream's prune them.
    pub keeps_conditions: bool,
    pub terminating: bool,
}

/// Where the summary of a claim or access goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SummaryPlace {
    Status,
    /// For a CRD that would prune it from status.
    Annotation,
}

pub(crate) enum ApiState {
    /// A kind is installed, and not yet listed.
    Unlisted,
    /// One of the CRDs is missing or being deleted.
    Incomplete,
    /// Another controller holds this Lease.
    Contested(String),
    Whole,
}

#[derive(Default)]
pub(crate) struct State {
    pub(super) kinds: BTreeMap<Kind, Watched>,
    pub(super) entries: HashMap<Key, Entry>,
    pub(super) tombstones: BTreeMap<Key, Tombstone>,
    /// Counts the replies to our own requests, so that a list can tell which came after it was sent.
    pub(super) replies: u64,
    /// The watches have yet to be told that every kind wants a list.
    pub(super) has_gone_back: bool,
    index: Relation,
    drivers: Drivers,
    contested: BTreeMap<Api, String>,
    prunes_records: bool,
    subscribers: Relation,
    readers: HashMap<Key, Reader>,
    woken: Vec<(Key, Urgency)>,
}

#[derive(Default)]
pub(super) struct Watched {
    pub installed: Installed,
    pub summary_place: Option<SummaryPlace>,
    /// The resource version up to which the watch has told us everything. `None` before the first list.
    pub position: Option<u64>,
    /// While a list is under way, the number of replies before it.
    pub listing_since: Option<u64>,
    /// The cluster has gone back in time since the last list.
    pub is_stale: bool,
    /// And no list has been begun since.
    pub wants_list: bool,
}

pub(super) struct Entry {
    pub item: Item,
    /// The number of the reply that it came from, or 0 if it came from a watch or list.
    pub reply: u64,
    pub memory: PackedMemory,
    topics: Box<[u64]>,
}

/// An object that we know to be gone, until the watch says so too.
pub(super) struct Tombstone {
    pub uid: String,
    pub version: u64,
    /// The number of the reply that `version` came from, as in an [`Entry`].
    pub version_reply: u64,
    pub reply: u64,
}

/// What Secrets and ConfigMaps hold is never cached.
pub(super) fn cacheable(mut item: Item) -> Item {
    if matches!(item.key.kind(), Kind::Secret | Kind::ConfigMap) && item.object.has_body() {
        item.object = Arc::new(item.object.without_body());
    }
    item
}

#[derive(Default)]
struct Reader {
    topics: Vec<u64>,
    unfinished: bool,
}

fn is_reconciled(kind: Kind) -> bool {
    matches!(kind, Kind::Claim(_) | Kind::Bucket(_) | Kind::Access(_) | Kind::AccessRecord)
}

impl State {
    pub fn get(&self, key: &Key) -> Option<Item> {
        self.entries.get(key).map(|entry| entry.item.clone())
    }

    pub fn find(&self, topic: &Topic<'_>) -> Vec<Item> {
        self.index.keys(topic.id()).filter_map(|key| self.get(key)).collect()
    }

    pub(super) fn answers(&self, key: &Key, topic: &Topic<'_>) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.topics.contains(&topic.id()))
    }

    pub(super) fn count(&self, topic: &Topic<'_>) -> usize {
        self.index.keys(topic.id()).count()
    }

    pub(super) fn all(&self, kind: Kind) -> Vec<Item> {
        self.entries.values().filter(|entry| entry.item.key.kind() == kind).map(|entry| entry.item.clone()).collect()
    }

    pub fn prunes_records(&self) -> bool {
        self.prunes_records
    }

    pub fn drivers(&self) -> Drivers {
        self.drivers.clone()
    }

    pub(super) fn installed(&self, kind: Kind) -> Option<Installed> {
        self.kinds.get(&kind).map(|watched| watched.installed)
    }

    pub(super) fn is_listed(&self) -> bool {
        let is_awaited = |kind: &&Kind| !matches!(kind, Kind::Event | Kind::Namespace);
        !self.kinds.is_empty() && self.kinds.keys().filter(is_awaited).all(|kind| self.has_list_of(*kind))
    }

    /// Whether the watch has told of every change to objects of `item`'s kind that came before this version of it.
    pub fn has_watched_past(&self, item: &Item) -> bool {
        let watched = self.kinds.get(&item.key.kind()).filter(|watched| !watched.is_stale);
        watched.is_some_and(|watched| watched.position >= Some(item.resource_version))
    }

    pub(super) fn has_list_of(&self, kind: Kind) -> bool {
        self.kinds.get(&kind).is_some_and(|watched| watched.position.is_some())
    }

    pub fn knows_every_bucket(&self) -> bool {
        let mut kinds = self.kinds.iter().filter(|(kind, _)| matches!(kind, Kind::Bucket(_) | Kind::Class(_)));
        kinds.all(|(_, watched)| watched.position.is_some() && watched.listing_since.is_none() && !watched.is_stale)
    }

    /// Looks at the objects that are not settled.
    pub(super) fn recall<T>(&self, read: impl Fn(&Memory) -> Option<T>) -> Vec<(Kind, T)> {
        let read = |(key, entry): (&Key, &Entry)| match &entry.memory {
            PackedMemory::Whole(memory) => Some((key.kind(), read(memory)?)),
            _ => None,
        };
        self.entries.iter().filter_map(read).collect()
    }

    pub(super) fn forget_memories(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.memory = PackedMemory::Blank);
    }

    pub fn api_state(&self, api: Api) -> ApiState {
        let mut kinds = api.kinds();
        kinds.extend(SHARED_KINDS);
        kinds.extend((api == Api::Obc).then_some(Kind::ConfigMap));
        let watched = || kinds.iter().map(|kind| self.kinds.get(kind));
        if watched().flatten().any(|kind| kind.position.is_none() || kind.is_stale) {
            ApiState::Unlisted
        } else if watched().any(|kind| kind.is_none_or(|kind| kind.installed.terminating)) {
            ApiState::Incomplete
        } else {
            self.contested.get(&api).cloned().map_or(ApiState::Whole, ApiState::Contested)
        }
    }

    pub(super) fn remember<T>(&mut self, item: &Item, change: impl FnOnce(&mut Memory) -> T) -> T {
        let Some(entry) = self.entries.get_mut(&item.key).filter(|entry| entry.item.uid == item.uid) else {
            return change(&mut Memory::default());
        };
        let mut memory = mem::take(&mut entry.memory).into();
        let result = change(&mut memory);
        entry.memory = memory.into();
        result
    }
}

/// Changes.
impl State {
    pub(super) fn set_contested(&mut self, api: Api, lease: Option<String>) {
        if self.contested.get(&api) != lease.as_ref() {
            self.contested.remove(&api);
            self.contested.extend(lease.map(|lease| (api, lease)));
            self.wake_subscribers(Topic::Api(api).id(), false);
        }
    }

    pub(super) fn set_prunes_records(&mut self, prunes: bool) {
        if mem::replace(&mut self.prunes_records, prunes) != prunes {
            self.wake_apis_of(Kind::AccessRecord);
        }
    }

    pub(super) fn set_driver(&mut self, name: &str, entry: Option<DriverEntry>) {
        for name in self.drivers.set(name, entry) {
            self.wake_subscribers(Topic::DriverNamed(&name).id(), false);
        }
    }

    pub(super) fn store(&mut self, item: Item, reply: u64, is_news: bool) {
        self.tombstones.remove(&item.key);
        let item = cacheable(item);
        let mut entry = Entry { topics: topics_of(&item), item, reply, memory: PackedMemory::Blank };
        if let Some(old) = self.take(&entry.item.key) {
            if old.item.uid == entry.item.uid {
                entry.memory = old.memory;
            }
            entry.item.key = old.item.key;
        }
        let key = entry.item.key.clone();
        for topic in &entry.topics {
            self.index.insert(*topic, &key);
            self.wake_subscribers(*topic, true);
        }
        self.entries.insert(key.clone(), entry);
        self.wake_for(&key, is_news);
    }

    pub(super) fn remove(&mut self, key: &Key) {
        self.take(key);
        self.wake_for(key, true);
    }

    fn take(&mut self, key: &Key) -> Option<Entry> {
        let old = self.entries.remove(key)?;
        self.index.remove(&old.topics, key);
        for topic in &old.topics {
            self.wake_subscribers(*topic, true);
        }
        Some(old)
    }
}

/// Who is woken.
impl State {
    pub(super) fn subscribe(&mut self, reader: &Key, topic: &Topic<'_>) {
        let topic = topic.id();
        if self.subscribers.insert(topic, reader) {
            self.readers.entry(reader.clone()).or_default().topics.push(topic);
        }
    }

    pub(super) fn forget_reads(&mut self, reader: &Key) {
        if let Some(old) = self.readers.remove(reader) {
            self.subscribers.remove(&old.topics, reader);
        }
    }

    pub(super) fn end_reading(&mut self, reader: &Key, unfinished: bool) {
        if !self.entries.contains_key(reader) {
            self.forget_reads(reader);
        } else if let Some(reader) = self.readers.get_mut(reader) {
            reader.unfinished = unfinished;
            reader.topics.shrink_to_fit();
        }
    }

    pub(super) fn take_woken(&mut self) -> Vec<(Key, Urgency)> {
        let mut woken = mem::take(&mut self.woken);
        woken.sort_unstable();
        woken.dedup_by(|later, earlier| later.0 == earlier.0);
        // A new leader wakes every key, and queueing them all takes a while.
        woken.sort_by_key(|(_, urgency)| *urgency);
        woken
    }

    pub(super) fn wake_all(&mut self) {
        let keys = self.entries.keys().filter(|key| is_reconciled(key.kind()));
        self.woken = keys.map(|key| (key.clone(), self.urgency(key, false))).collect();
    }

    pub(super) fn wake(&mut self, key: Key, urgency: Urgency) {
        self.woken.push((key, urgency));
    }

    fn wake_for(&mut self, key: &Key, is_news: bool) {
        if is_reconciled(key.kind()) {
            self.woken.push((key.clone(), self.urgency(key, is_news)));
        }
        let is_class = matches!(key.kind(), Kind::Class(_) | Kind::AccessClass(_));
        self.wake_subscribers(Topic::Object(key).id(), is_news && !is_class);
    }

    pub(super) fn wake_apis_of(&mut self, kind: Kind) {
        self.wake_subscribers(Topic::Lists.id(), false);
        for api in Api::ALL.into_iter().filter(|api| kind.api().is_none_or(|own| own == *api)) {
            self.wake_subscribers(Topic::Api(api).id(), false);
        }
    }

    pub(super) fn wake_subscribers(&mut self, topic: u64, is_news: bool) {
        let woken: Vec<_> = self.subscribers.keys(topic).map(|key| (key.clone(), self.urgency(key, is_news))).collect();
        self.woken.extend(woken);
    }

    /// A first list, or a change of class or driver, wakes thousands. Those with work to do go first.
    fn urgency(&self, key: &Key, is_news: bool) -> Urgency {
        let has_work = || {
            self.readers.get(key).is_some_and(|reader| reader.unfinished)
                || self
                    .entries
                    .get(key)
                    .is_some_and(|entry| entry.item.finalizers.is_empty() || entry.item.is_deleting())
        };
        if is_news || has_work() { Urgency::Prompt } else { Urgency::Routine }
    }
}
