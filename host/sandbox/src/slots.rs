//! Shares out a driver's calls, so that no namespace and no kind of call can take them all.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Each kind of call passes the gates of those before it too, so the earlier ones have slots of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rank {
    Revocation,
    /// What a rotation needs.
    Key,
    Ordinary,
    /// Its time grows with what a tenant has stored, and nothing else should wait behind it.
    Purge,
}

impl Rank {
    pub fn of(function: &str) -> Self {
        match function {
            "revoke" => Self::Revocation,
            "grant" | "get-bucket" => Self::Key,
            "delete-bucket" => Self::Purge,
            _ => Self::Ordinary,
        }
    }
}

pub(crate) struct Slots {
    total: usize,
    /// By rank: how many calls of that rank and the later ones may run.
    gates: [Arc<Semaphore>; 4],
    namespaces: Mutex<HashMap<String, Weak<Share>>>,
}

/// What one namespace may run.
struct Share {
    revocations: Arc<Semaphore>,
    others: Arc<Semaphore>,
    purges: Arc<Semaphore>,
}

pub(crate) struct Slot {
    _permits: Vec<OwnedSemaphorePermit>,
    _share: Option<Arc<Share>>,
}

fn eighths(count: usize, total: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new((total * count / 8).max(1)))
}

impl Slots {
    pub fn new(total: usize) -> Self {
        Self { total, gates: [8, 7, 6, 4].map(|count| eighths(count, total)), namespaces: Mutex::default() }
    }

    /// A call for no namespace is an admin's, and only its rank limits it.
    pub async fn take(&self, namespace: &str, rank: Rank) -> Slot {
        let share = (!namespace.is_empty()).then(|| self.share_of(namespace));
        let own = share.iter().flat_map(|share| match rank {
            Rank::Revocation => vec![&share.revocations],
            Rank::Key | Rank::Ordinary => vec![&share.others],
            Rank::Purge => vec![&share.purges, &share.others],
        });
        // The narrowest comes first, so that a call that waits holds nothing that a more pressing one needs.
        let gates: Vec<_> = own.chain(self.gates[..=rank as usize].iter().rev()).cloned().collect();
        let mut permits = Vec::new();
        for gate in gates {
            permits.extend(gate.acquire_owned().await);
        }
        Slot { _permits: permits, _share: share }
    }

    fn share_of(&self, namespace: &str) -> Arc<Share> {
        let mut namespaces = self.namespaces.lock();
        namespaces.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let [revocations, others, purges] = [2, 4, 2].map(|count| eighths(count, self.total));
            let share = Arc::new(Share { revocations, others, purges });
            namespaces.retain(|_, share| share.strong_count() > 0);
            namespaces.insert(namespace.to_owned(), Arc::downgrade(&share));
            share
        })
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use super::{Rank::*, *};

    /// How many calls of the last entry start at once, after 20 were asked for by each entry.
    fn started(total: usize, calls: &[(&str, Rank)]) -> usize {
        let slots = Slots::new(total);
        let mut calls: Vec<_> = calls
            .iter()
            .flat_map(|call| [call; 20])
            .map(|(namespace, rank)| Box::pin(slots.take(namespace, *rank)))
            .collect();
        let polls: Vec<_> =
            calls.iter_mut().map(|call| call.as_mut().poll(&mut Context::from_waker(Waker::noop()))).collect();
        polls.iter().rev().take(20).filter(|poll| poll.is_ready()).count()
    }

    #[test]
    fn there_is_room_for_other_namespaces_and_more_pressing_calls() {
        type Calls<'a> = &'a [(&'a str, Rank)];
        let cases: [(usize, Calls<'_>, usize); 10] = [
            (16, &[("a", Purge)], 4),
            (16, &[("a", Ordinary)], 8),
            (16, &[("a", Purge), ("a", Key)], 4),
            (16, &[("a", Purge), ("b", Purge)], 4),
            (16, &[("a", Purge), ("b", Purge), ("c", Purge), ("d", Ordinary)], 4),
            (16, &[("a", Ordinary), ("b", Ordinary), ("c", Key)], 2),
            (16, &[("a", Key), ("b", Key), ("a", Revocation)], 2),
            (16, &[("a", Purge), ("a", Key), ("a", Revocation), ("b", Key)], 4),
            (16, &[("", Revocation)], 16),
            (1, &[("a", Purge)], 1),
        ];
        for (total, calls, expected) in cases {
            assert_eq!(started(total, calls), expected, "{calls:?}");
        }
    }
}
