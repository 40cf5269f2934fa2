//! Merging a watch that lags with lists and replies that are ahead of it.
//!
//! Resource versions order them, until etcd is restored from a backup and versions go back. So what decides between an
//! answer and the cache is whether the cache learnt its part before the request was sent. If so, the answer wins.

use std::{collections::HashSet, mem};

use bucketwright_api::{Key, Kind};

use crate::{
    cache::{
        index::Topic,
        state::{Entry, Installed, State, SummaryPlace, Tombstone, cacheable},
    },
    item::Item,
};

/// What the cache knew of a key when a request about it was sent.
pub(crate) struct Knowledge {
    cached: Option<Item>,
    tombstone: Option<String>,
    /// No answer can be older than this, unless it is the cached object.
    version: u64,
}

impl State {
    pub(super) fn set_installed(&mut self, kind: Kind, installed: Option<Installed>) {
        if self.installed(kind) == installed {
            return;
        }
        match installed {
            Some(installed) => self.kinds.entry(kind).or_default().installed = installed,
            None => {
                self.listed(kind, Vec::new(), u64::MAX);
                self.kinds.remove(&kind);
            }
        }
        self.wake_apis_of(kind);
    }

    pub(super) fn set_summary_place(&mut self, kind: Kind, place: SummaryPlace) {
        if self.kinds.get_mut(&kind).is_some_and(|watched| watched.summary_place.replace(place) != Some(place)) {
            self.wake_apis_of(kind);
        }
    }

    pub(super) fn begin_listing(&mut self, kind: Kind) {
        if let Some(watched) = self.kinds.get_mut(&kind) {
            (watched.listing_since, watched.wants_list) = (Some(self.replies), false);
        }
    }

    pub(super) fn listed(&mut self, kind: Kind, items: Vec<Item>, version: u64) {
        let Some(watched) = self.kinds.get_mut(&kind) else { return };
        let (began, before) = (watched.listing_since.take(), watched.position.replace(version));
        let was_stale = mem::replace(&mut watched.is_stale, watched.wants_list);
        let is_ahead = |reply: u64| reply > began.unwrap_or(0);
        let mut went_back = before.is_some_and(|before| version < before);

        let present: HashSet<&Key> = items.iter().map(|item| &item.key).collect();
        self.tombstones.retain(|key, tombstone| {
            // A version from before the list may be from before a restore, and would hide a new object of that name.
            if key.kind() == kind && !is_ahead(tombstone.version_reply) {
                tombstone.version = 0;
            }
            key.kind() != kind || (is_ahead(tombstone.reply) && (tombstone.version > version || present.contains(key)))
        });
        let is_kept = |entry: &Entry| is_ahead(entry.reply) && entry.item.resource_version > version;
        let absent =
            self.entries.iter().filter(|(key, entry)| key.kind() == kind && !present.contains(key) && !is_kept(entry));
        let mut absent: Vec<_> = absent.map(|(key, _)| key.clone()).collect();
        absent.sort_unstable();
        absent.iter().for_each(|key| self.remove(key));
        for item in items {
            match self.entries.get(&item.key) {
                Some(entry) if is_kept(entry) || entry.item.object == cacheable(item.clone()).object => {}
                Some(entry) => {
                    went_back |= item.resource_version < entry.item.resource_version;
                    self.store(item, 0, true);
                }
                None => self.store_if_newer(item, 0, before.is_some()),
            }
        }
        if went_back && !was_stale {
            self.distrust(Some(kind));
        }
        if before.is_none() || was_stale {
            self.wake_apis_of(kind);
        }
        self.wake_subscribers(Topic::Lists.id(), false);
        self.wake_subscribers(Topic::Progress(kind).id(), true);
    }

    pub(super) fn changed(&mut self, item: Item) {
        if self.advance(&item) {
            self.store_if_newer(item, 0, true);
        }
    }

    pub(super) fn deleted(&mut self, item: &Item) {
        self.advance(item);
        if self.tombstones.get(&item.key).is_some_and(|tombstone| tombstone.uid == item.uid) {
            self.tombstones.remove(&item.key);
        }
        if self.get(&item.key).is_some_and(|cached| cached.resource_version <= item.resource_version) {
            self.remove(&item.key);
        }
    }

    pub(super) fn knowledge_of(&self, key: &Key) -> Knowledge {
        let (cached, tombstone) = (self.get(key), self.tombstones.get(key));
        let versions =
            [self.position(key.kind()), cached.as_ref().map(|it| it.resource_version), tombstone.map(|it| it.version)];
        let version = versions.into_iter().flatten().max().unwrap_or(0);
        Knowledge { cached, tombstone: tombstone.map(|tombstone| tombstone.uid.clone()), version }
    }

    pub(super) fn learn(&mut self, item: &Item, known: &Knowledge) {
        let kind = item.key.kind();
        let is_watched = item.managed || !matches!(kind, Kind::Secret | Kind::ConfigMap | Kind::Event);
        // Work begins before events are listed.
        let position = self.position(kind).or((kind == Kind::Event).then_some(0));
        let Some(position) = position.filter(|_| is_watched) else { return };
        self.replies += 1;
        let is_known = |cached: &Item| cached.uid == item.uid && cached.resource_version == item.resource_version;
        if known.cached.as_ref().is_some_and(is_known) {
            // After a restore, one version can stand for two contents.
            let is_other = |cached: Item| is_known(&cached) && cached.object != cacheable(item.clone()).object;
            if self.get(&item.key).is_some_and(is_other) {
                self.store(item.clone(), self.replies, true);
            }
        } else if item.resource_version <= known.version || known.tombstone.as_ref() == Some(&item.uid) {
            self.store(item.clone(), self.replies, true);
            if self.kinds.get(&kind).is_some_and(|watched| !watched.is_stale) {
                self.distrust(None);
            }
        } else if position < item.resource_version {
            // Once the watch has passed this version, the cache has it or something newer, perhaps its deletion.
            self.store_if_newer(item.clone(), self.replies, true);
        }
    }

    pub(super) fn tombstone(&mut self, item: &Item) {
        if let Some(cached) = self.entries.get(&item.key).filter(|cached| cached.item.uid == item.uid) {
            self.replies += 1;
            let (version, version_reply) = (cached.item.resource_version, cached.reply);
            let tombstone = Tombstone { uid: item.uid.clone(), version, version_reply, reply: self.replies };
            self.tombstones.insert(item.key.clone(), tombstone);
            self.remove(&item.key);
        }
    }

    /// The cluster has gone back in time, so nothing is done until every kind but `fresh` has been listed again.
    fn distrust(&mut self, fresh: Option<Kind>) {
        tracing::warn!("resource versions have gone back, as after a restore of etcd, so everything is listed again");
        for (_, watched) in self.kinds.iter_mut().filter(|(kind, _)| Some(**kind) != fresh) {
            (watched.is_stale, watched.wants_list) = (true, true);
        }
        self.forget_memories();
        self.has_gone_back = true;
    }

    fn position(&self, kind: Kind) -> Option<u64> {
        self.kinds.get(&kind)?.position
    }

    fn advance(&mut self, item: &Item) -> bool {
        self.wake_subscribers(Topic::Progress(item.key.kind()).id(), true);
        let position = self.kinds.get_mut(&item.key.kind()).and_then(|watched| watched.position.as_mut());
        position.map(|position| *position = item.resource_version.max(*position)).is_some()
    }

    fn store_if_newer(&mut self, item: Item, reply: u64, is_news: bool) {
        let version = item.resource_version;
        let is_gone = self.tombstones.get(&item.key).is_some_and(|it| it.uid == item.uid || version <= it.version);
        if !is_gone && self.entries.get(&item.key).is_none_or(|old| old.item.resource_version < version) {
            self.store(item, reply, is_news);
        }
    }
}

#[cfg(test)]
mod tests;
