//! One lock per bucket name. It covers driver calls on that bucket, and writes to the Buckets that record it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

#[derive(Default)]
pub(crate) struct Locks(Mutex<BTreeMap<String, Arc<AsyncMutex<()>>>>);

pub(crate) struct LockGuard<'a> {
    locks: &'a Locks,
    names: BTreeSet<String>,
    guards: Vec<OwnedMutexGuard<()>>,
}

impl Locks {
    /// Takes the names in sorted order, so that two holders of several can't deadlock. Never call it while holding any.
    pub(crate) async fn hold(&self, names: BTreeSet<String>) -> LockGuard<'_> {
        let mut held = LockGuard { locks: self, names, guards: Vec::new() };
        for name in &held.names {
            let lock = self.0.lock().entry(name.clone()).or_default().clone();
            held.guards.push(lock.lock_owned().await);
        }
        held
    }
}

impl LockGuard<'_> {
    pub(crate) fn covers(&self, name: &str) -> bool {
        self.names.contains(name)
    }
}

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        self.guards.clear();
        let mut table = self.locks.0.lock();
        for name in &self.names {
            if table.get(name).is_some_and(|lock| Arc::strong_count(lock) == 1) {
                table.remove(name);
            }
        }
    }
}
