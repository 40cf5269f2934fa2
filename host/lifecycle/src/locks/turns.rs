//! A mutex whose next holder is from the namespace with the fewest waiters, so a crowd delays no one else.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// One turn in this many goes to whoever has waited longest, so that the crowd gets through too.
const OLDEST_EVERY: u64 = 4;

#[derive(Default)]
pub(super) struct Turns(Mutex<State>);

#[derive(Default)]
struct State {
    is_taken: bool,
    handed_on: u64,
    /// Oldest first, each with its namespace.
    waiters: Vec<(String, oneshot::Sender<Turn>)>,
}

/// Dropping it ends the turn.
pub(super) struct Turn(Option<Arc<Turns>>);

impl Turns {
    pub async fn take(self: &Arc<Self>, namespace: &str) -> Turn {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = self.0.lock();
            if !std::mem::replace(&mut state.is_taken, true) {
                return Turn(Some(self.clone()));
            }
            state.waiters.push((namespace.to_owned(), sender));
        }
        // A sender is never dropped unused while `self` lives.
        receiver.await.unwrap_or(Turn(None))
    }
}

impl State {
    fn next_waiter(&mut self) -> Option<oneshot::Sender<Turn>> {
        self.is_taken = !self.waiters.is_empty();
        self.handed_on += 1;
        let mut crowds = BTreeMap::<&str, usize>::new();
        if !self.handed_on.is_multiple_of(OLDEST_EVERY) {
            self.waiters.iter().for_each(|(namespace, _)| *crowds.entry(namespace).or_default() += 1);
        }
        let next = (0..self.waiters.len()).min_by_key(|index| crowds.get(self.waiters[*index].0.as_str()))?;
        Some(self.waiters.remove(next).1)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some(turns) = self.0.take() else { return };
        loop {
            let Some(waiter) = turns.0.lock().next_waiter() else { return };
            match waiter.send(Self(Some(turns.clone()))) {
                Ok(()) => return,
                // That waiter was cancelled.
                Err(mut unsent) => unsent.0 = None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Poll, Waker};

    use super::*;

    /// The order in which these get their turns, when all ask during someone else's. Those in `gone` give up first.
    fn order(namespaces: &str, gone: &str) -> String {
        let (turns, mut context) = (Arc::new(Turns::default()), Context::from_waker(Waker::noop()));
        let names: Vec<_> = namespaces.chars().map(String::from).collect();
        let first = Box::pin(turns.take("first")).as_mut().poll(&mut context);
        let mut waiters: Vec<_> = names.iter().map(|name| (name, Box::pin(turns.take(name)))).collect();
        assert!(waiters.iter_mut().all(|(_, waiter)| waiter.as_mut().poll(&mut context).is_pending()));
        waiters.retain(|(name, _)| !gone.contains(*name));
        drop(first);
        let mut order = String::new();
        while let Some(index) =
            waiters.iter_mut().position(|it| matches!(it.1.as_mut().poll(&mut context), Poll::Ready(_)))
        {
            order.push_str(waiters.remove(index).0);
        }
        assert!(!turns.0.lock().is_taken);
        order
    }

    #[test]
    fn a_lone_waiter_passes_a_crowd_and_the_crowd_is_not_starved() {
        assert_eq!(order("aaab", ""), "baaa");
        assert_eq!(order("aabcdef", ""), "bcdaaef");
        assert_eq!(order("abbc", "ac"), "bb");
    }
}
