//! Which key is reconciled next.
//!
//! Each driver has a lane, so a silent store delays no other. A lane has a pool of slots for each priority, so no
//! kind of work can crowd out another. Namespaces take turns in a pool. A key is never run twice at once.

mod pool;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use bucketwright_api::Key;

use self::pool::Pool;
pub use self::pool::Slots;
use crate::{cache::state::Urgency, priority::Priority, priority::Triage};

/// Routine work yields to prompt work for this long, and then runs beside it.
const ROUTINE_PATIENCE: Duration = Duration::from_secs(5);

/// The slots of each pool of a lane.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub ending: Slots,
    pub renewal: Slots,
    pub prompt: Slots,
    pub routine: Slots,
}

impl Default for Capacity {
    /// More for a namespace would only queue in the API server, ahead of other namespaces' requests.
    fn default() -> Self {
        let slots = |shared, per_namespace, most| Slots { shared, per_namespace, most };
        let (keys, prompt, routine) = (slots(16, 8, 64), slots(48, 16, 128), slots(8, 4, 8));
        Self { ending: keys, renewal: keys, prompt, routine }
    }
}

/// Times are those of any one monotonic clock.
#[derive(Default)]
pub struct Queue {
    capacity: Capacity,
    /// By the driver's name, if that is known yet.
    lanes: BTreeMap<Option<String>, Lane>,
    waiting: HashMap<Key, Waiting>,
    /// When something falls due for a key that waits.
    deadlines: BTreeSet<(Duration, Key)>,
    running: BTreeMap<Key, Running>,
}

#[derive(Default)]
struct Lane([Pool; Priority::ALL.len()]);

struct Waiting {
    priority: Priority,
    deadline: Option<Duration>,
}

struct Running {
    lane: Option<String>,
    priority: Priority,
    woken_again: Option<Urgency>,
}

impl Lane {
    fn pool(&mut self, priority: Priority) -> &mut Pool {
        &mut self.0[priority as usize]
    }

    fn pop(&mut self, priority: Priority, capacity: &Capacity, now: Duration) -> Option<Key> {
        let is_busy = self.pool(Priority::Prompt).running() >= capacity.routine.shared;
        let (slots, queued_by) = match priority {
            Priority::Ending => (capacity.ending, now),
            Priority::Renewal => (capacity.renewal, now),
            Priority::Prompt => (capacity.prompt, now),
            Priority::Routine if is_busy => (capacity.routine, now.checked_sub(ROUTINE_PATIENCE)?),
            Priority::Routine => (capacity.routine, now),
        };
        self.pool(priority).pop(slots, queued_by)
    }
}

impl Queue {
    /// How often the caller must call [`Self::review`], unless the queue [is idle](Self::is_idle).
    pub const REVIEW_EVERY: Duration = Duration::from_secs(1);

    pub fn with_capacity(capacity: Capacity) -> Self {
        Self { capacity, ..Self::default() }
    }

    pub fn depth(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn add(&mut self, key: Key, urgency: Urgency, now: Duration, triage: impl Fn(&Key) -> Triage) {
        if let Some(Running { woken_again, .. }) = self.running.get_mut(&key) {
            *woken_again = Some(woken_again.map_or(urgency, |earlier| earlier.min(urgency)));
            return;
        }
        let Triage { driver, priority, changes_in } = triage(&key);
        let mut priority = priority.unwrap_or(urgency.into());
        match self.stop_waiting(&key).filter(|queued| *queued <= priority) {
            Some(queued) => priority = queued,
            // A key that moves up is now queued twice. `start` skips the entry that no longer matches.
            None => self.lanes.entry(driver).or_default().pool(priority).push(key.clone(), now),
        }
        let deadline = changes_in.map(|delay| now.saturating_add(delay));
        self.deadlines.extend(deadline.map(|time| (time, key.clone())));
        self.waiting.insert(key, Waiting { priority, deadline });
    }

    /// The next key that has a free slot. It counts as running until [`Self::done`].
    pub fn start(&mut self, now: Duration) -> Option<Key> {
        let Some((key, lane, priority)) = Priority::ALL.into_iter().find_map(|priority| self.pop(priority, now)) else {
            self.lanes.retain(|_, lane| !lane.0.iter().all(Pool::is_idle));
            if self.waiting.is_empty() {
                // A restart queues every object at once.
                self.waiting.shrink_to(256);
            }
            return None;
        };
        self.stop_waiting(&key);
        self.lanes.entry(lane.clone()).or_default().pool(priority).enter(&key);
        self.running.insert(key.clone(), Running { lane, priority, woken_again: None });
        Some(key)
    }

    pub fn done(&mut self, key: &Key, now: Duration, triage: impl Fn(&Key) -> Triage) {
        let Some(Running { lane, priority, woken_again }) = self.running.remove(key) else { return };
        self.lanes.entry(lane).or_default().pool(priority).leave(key);
        if let Some(urgency) = woken_again {
            self.add(key.clone(), urgency, now, triage);
        }
    }

    /// Moves up the keys for which something has fallen due while they waited. A reconcile that has ended its keys and
    /// still runs gives up its slot, since a tenant's webhook may be holding it.
    pub fn review(&mut self, now: Duration, triage: impl Fn(&Key) -> Triage) {
        let due = self.deadlines.iter().take_while(|(time, _)| *time <= now);
        for key in due.map(|(_, key)| key.clone()).collect::<Vec<_>>() {
            self.add(key, Urgency::Routine, now, &triage);
        }
        for (key, running) in self.running.iter_mut().filter(|(_, running)| running.priority == Priority::Ending) {
            if triage(key).priority != Some(Priority::Ending) {
                let lane = self.lanes.entry(running.lane.clone()).or_default();
                lane.pool(Priority::Ending).leave(key);
                lane.pool(Priority::Prompt).enter(key);
                running.priority = Priority::Prompt;
            }
        }
    }

    fn pop(&mut self, priority: Priority, now: Duration) -> Option<(Key, Option<String>, Priority)> {
        for (name, lane) in &mut self.lanes {
            while let Some(key) = lane.pop(priority, &self.capacity, now) {
                if self.waiting.get(&key).is_some_and(|waiting| waiting.priority == priority) {
                    return Some((key, name.clone(), priority));
                }
            }
        }
        None
    }

    fn stop_waiting(&mut self, key: &Key) -> Option<Priority> {
        let Waiting { priority, deadline } = self.waiting.remove(key)?;
        if let Some(time) = deadline {
            self.deadlines.remove(&(time, key.clone()));
        }
        Some(priority)
    }
}
