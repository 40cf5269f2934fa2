//! The keys of one priority in one lane. Namespaces take turns.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use bucketwright_api::Key;

/// How many reconciles of a pool run at once.
#[derive(Clone, Copy, Debug)]
pub struct Slots {
    pub shared: usize,
    pub per_namespace: usize,
    /// Up to this many, a namespace that runs nothing may start one although the shared slots are taken.
    pub most: usize,
}

#[derive(Default)]
pub(super) struct Pool {
    turns: VecDeque<String>,
    /// By namespace, each with the time when it was queued.
    queued: HashMap<String, VecDeque<(Key, Duration)>>,
    running_in: HashMap<String, usize>,
    running: usize,
}

impl Pool {
    pub fn running(&self) -> usize {
        self.running
    }

    pub fn is_idle(&self) -> bool {
        self.running == 0 && self.turns.is_empty()
    }

    pub fn push(&mut self, key: Key, now: Duration) {
        let keys = self.queued.entry(key.namespace().to_owned()).or_default();
        if keys.is_empty() {
            self.turns.push_back(key.namespace().to_owned());
        }
        keys.push_back((key, now));
    }

    /// The next key that has room, of those that were queued by `queued_by`.
    pub fn pop(&mut self, slots: Slots, queued_by: Duration) -> Option<Key> {
        if self.running >= slots.most {
            return None;
        }
        let has_room = |namespace: &String| {
            self.running_in.get(namespace).is_none_or(|own| *own < slots.per_namespace && self.running < slots.shared)
        };
        let has_waited = |namespace: &String| {
            self.queued.get(namespace).and_then(VecDeque::front).is_some_and(|(_, since)| *since <= queued_by)
        };
        let namespace = self.turns.remove(self.turns.iter().position(|it| has_room(it) && has_waited(it))?)?;
        let keys = self.queued.get_mut(&namespace)?;
        let (key, _) = keys.pop_front()?;
        if keys.is_empty() {
            self.queued.remove(&namespace);
        } else {
            self.turns.push_back(namespace);
        }
        Some(key)
    }

    pub fn enter(&mut self, key: &Key) {
        self.running += 1;
        *self.running_in.entry(key.namespace().to_owned()).or_default() += 1;
    }

    pub fn leave(&mut self, key: &Key) {
        self.running -= 1;
        self.running_in.retain(|namespace, count| {
            *count -= usize::from(namespace == key.namespace());
            *count > 0
        });
    }
}
