//! One lock per bucket name. It covers driver calls on that bucket, and writes to the Buckets that record it.
//!
//! A tenant's webhook can stall any write in its namespace, so a holder lets go for the time of each such write. If
//! someone else has changed anything under the lock meanwhile, what the holder had checked may no longer be so.
//! Many claims can share a bucket, so a hold can be narrowed to the holder's own objects. Two such holds don't disturb
//! each other.

mod turns;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use self::turns::{Turn, Turns};

#[derive(Default)]
pub(crate) struct Locks(Mutex<BTreeMap<String, Arc<Lock>>>);

#[derive(Default)]
struct Lock {
    turns: Arc<Turns>,
    /// Counts its holders' changes.
    changes: AtomicU64,
    /// Counts those of them that were made under a hold that was not narrowed.
    wide_changes: AtomicU64,
}

pub(crate) struct LockGuard<'a> {
    table: &'a Locks,
    held: Arc<Held>,
}

struct Held {
    locks: BTreeMap<String, Arc<Lock>>,
    namespace: String,
    is_narrowed: AtomicBool,
    guards: Mutex<Vec<Turn>>,
}

/// Whatever one reconcile holds at the moment.
#[derive(Default)]
pub(crate) struct Holder(Mutex<Weak<Held>>);

impl Held {
    /// In sorted order, so that two holders of several can't deadlock.
    async fn acquire(&self) {
        for lock in self.locks.values() {
            let guard = lock.turns.take(&self.namespace).await;
            self.guards.lock().push(guard);
        }
    }

    fn changes(&self) -> u64 {
        let is_narrowed = self.is_narrowed.load(Relaxed);
        self.locks.values().map(|lock| if is_narrowed { &lock.wide_changes } else { &lock.changes }.load(Relaxed)).sum()
    }
}

impl Holder {
    /// Never call it while holding any.
    pub async fn hold<'a>(&self, table: &'a Locks, names: BTreeSet<String>, namespace: &str) -> LockGuard<'a> {
        let entry = |name: String| (name.clone(), table.0.lock().entry(name).or_default().clone());
        let held = Arc::new(Held {
            locks: names.into_iter().map(entry).collect(),
            namespace: namespace.to_owned(),
            is_narrowed: AtomicBool::new(false),
            guards: Mutex::default(),
        });
        let guard = LockGuard { table, held };
        guard.held.acquire().await;
        *self.0.lock() = Arc::downgrade(&guard.held);
        guard
    }

    /// Says that the store or a record is about to be changed.
    pub fn note_change(&self) {
        let Some(held) = self.0.lock().upgrade() else { return };
        for lock in held.locks.values() {
            lock.changes.fetch_add(1, Relaxed);
            lock.wide_changes.fetch_add(u64::from(!held.is_narrowed.load(Relaxed)), Relaxed);
        }
    }

    /// Lets go for the time of `work`. Also says whether someone else has made a change meanwhile.
    pub async fn let_go_for<T>(&self, work: impl Future<Output = T>) -> (T, bool) {
        let held = self.0.lock().upgrade();
        let Some(held) = held else { return (work.await, false) };
        let before = held.changes();
        held.guards.lock().clear();
        let output = work.await;
        held.acquire().await;
        (output, held.changes() != before)
    }
}

impl LockGuard<'_> {
    /// From here on the holder changes only its own objects and accounts, and relies on no other holder's.
    pub(crate) fn narrow(&self) {
        self.held.is_narrowed.store(true, Relaxed);
    }

    pub(crate) fn covers(&self, name: &str) -> bool {
        self.held.locks.contains_key(name)
    }
}

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        let mut table = self.table.0.lock();
        // One reference is the table's, and one is ours.
        for (name, _) in self.held.locks.iter().filter(|(_, lock)| Arc::strong_count(lock) == 2) {
            table.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        pin::pin,
        task::{Context, Poll, Waker},
    };

    use super::*;

    fn at_once<T>(work: impl Future<Output = T>) -> Option<T> {
        if let Poll::Ready(output) = pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
            Some(output)
        } else {
            None
        }
    }

    #[test]
    fn a_holder_that_lets_go_learns_whether_another_made_a_change() {
        let (table, first, second) = (Locks::default(), Holder::default(), Holder::default());
        let names = || BTreeSet::from(["bucket".to_owned()]);
        for (first_narrows, second_narrows, changes, is_disturbed) in [
            (false, false, false, false),
            (false, false, true, true),
            (false, true, true, true),
            (true, false, true, true),
            (true, true, true, false),
        ] {
            let guard = at_once(first.hold(&table, names(), "a")).unwrap();
            first_narrows.then(|| guard.narrow());
            first.note_change();
            assert!(at_once(second.hold(&table, names(), "b")).is_none());
            let visit = async {
                let guard = second.hold(&table, names(), "b").await;
                second_narrows.then(|| guard.narrow());
                changes.then(|| second.note_change());
            };
            assert_eq!(at_once(first.let_go_for(visit)), Some(((), is_disturbed)));
        }
        assert!(table.0.lock().is_empty());
    }
}
