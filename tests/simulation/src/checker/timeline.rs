//! Every version of every class, Bucket, claim and access, and which of them a host can be expected to know.

use std::{collections::BTreeMap, rc::Rc};

use bucketwright_api::{Api, Key, Kind};

use crate::cluster::{ApiServer, Change, Stored};

/// For each kind, the serial of the last change that a host's watch has delivered.
#[derive(Clone, Copy)]
pub struct Heard {
    pub claims: u64,
    pub buckets: u64,
    pub classes: u64,
    pub access_classes: u64,
}

impl Heard {
    pub const EVERYTHING: Self =
        Self { claims: u64::MAX, buckets: u64::MAX, classes: u64::MAX, access_classes: u64::MAX };

    pub fn new(api: Api, of: impl Fn(Kind) -> u64) -> Self {
        Self {
            claims: of(Kind::Claim(api)),
            buckets: of(Kind::Bucket(api)),
            classes: of(Kind::Class(api)),
            access_classes: of(api.access_class()),
        }
    }
}

/// The serial of a change, and the object after it.
type Version = (u64, Option<Rc<Stored>>);

#[derive(Default)]
pub struct Timeline(BTreeMap<Key, Vec<Version>>);

impl Timeline {
    pub fn note(&mut self, Change { new, is_removal, serial, .. }: &Change) {
        if new.key.kind().api().is_some() {
            self.0.entry(new.key.clone()).or_default().push((*serial, (!is_removal).then(|| new.clone())));
        }
    }

    /// Every object may have changed at once, with no event.
    pub fn note_all(&mut self, cluster: &ApiServer) {
        for (key, versions) in &mut self.0 {
            versions.push((cluster.serial, cluster.get(key).cloned()));
        }
    }

    pub fn keys(&self, kind: Kind) -> impl Iterator<Item = &Key> {
        self.0.keys().filter(move |key| key.kind() == kind)
    }

    pub fn was_removed(&self, key: &Key) -> bool {
        self.0.get(key).is_some_and(|versions| versions.iter().any(|(_, object)| object.is_none()))
    }

    /// Oldest first.
    pub fn ever(&self, key: &Key) -> impl Iterator<Item = &Stored> + use<'_> {
        self.since(key, 0).flatten()
    }

    /// What a host may believe that has heard of all changes up to `heard`: the version of that moment, or any later.
    /// `None` stands for a time when there was no such object.
    pub fn since(&self, key: &Key, heard: u64) -> impl Iterator<Item = Option<&Stored>> + use<'_> {
        let versions = self.0.get(key).map_or(&[][..], Vec::as_slice);
        let known = versions.partition_point(|(serial, _)| *serial <= heard);
        let before_the_first = (known == 0).then_some(None);
        before_the_first
            .into_iter()
            .chain(versions[known.saturating_sub(1)..].iter().map(|(_, object)| object.as_deref()))
    }
}
