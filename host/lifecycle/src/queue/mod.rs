//! Which key is reconciled next.
//!
//! Each driver has a lane with slots of its own, so a silent store delays no other. Within a lane namespaces take
//! turns, none may fill it, and routine checks yield to work that someone waits for. A key is never run twice at once.

use std::collections::{BTreeMap, HashMap, VecDeque};

use bucketwright_api::Key;
use bucketwright_lifecycle::Urgency;

const LANE_SLOTS: usize = 48;
/// More would only queue in the API server, ahead of other namespaces' requests.
const NAMESPACE_SLOTS: usize = 16;
/// Routine work starts only while fewer than this many slots of its lane are taken.
const ROUTINE_SLOTS: usize = 8;

/// A driver's name, if it is known yet.
pub(crate) type LaneName = Option<String>;

#[derive(Default)]
pub(crate) struct Queue {
    lanes: BTreeMap<LaneName, Lane>,
    waiting: HashMap<Key, Urgency>,
    /// With its lane, and whether it has been woken since it started.
    running: HashMap<Key, (LaneName, Option<Urgency>)>,
}

#[derive(Default)]
struct Lane {
    prompt: Turns,
    routine: Turns,
    running: usize,
    running_in: HashMap<String, usize>,
}

#[derive(Default)]
struct Turns {
    order: VecDeque<String>,
    keys: HashMap<String, VecDeque<Key>>,
}

impl Turns {
    fn push(&mut self, key: Key) {
        let keys = self.keys.entry(key.namespace().to_owned()).or_default();
        if keys.is_empty() {
            self.order.push_back(key.namespace().to_owned());
        }
        keys.push_back(key);
    }

    fn pop(&mut self, has_room: impl Fn(&str) -> bool) -> Option<Key> {
        let namespace = self.order.remove(self.order.iter().position(|namespace| has_room(namespace))?)?;
        let keys = self.keys.get_mut(&namespace)?;
        let key = keys.pop_front();
        if keys.is_empty() {
            self.keys.remove(&namespace);
        } else {
            self.order.push_back(namespace);
        }
        key
    }
}

impl Lane {
    fn pop(&mut self) -> Option<(Key, Urgency)> {
        let has_room = |namespace: &str| self.running_in.get(namespace).is_none_or(|count| *count < NAMESPACE_SLOTS);
        if self.running < LANE_SLOTS
            && let Some(key) = self.prompt.pop(has_room)
        {
            return Some((key, Urgency::Prompt));
        }
        if self.running < ROUTINE_SLOTS { Some((self.routine.pop(has_room)?, Urgency::Routine)) } else { None }
    }

    fn is_idle(&self) -> bool {
        self.running == 0 && self.prompt.order.is_empty() && self.routine.order.is_empty()
    }
}

impl Queue {
    pub fn depth(&self) -> usize {
        self.waiting.len()
    }

    pub fn add(&mut self, key: Key, urgency: Urgency, lane_of: impl FnOnce(&Key) -> LaneName) {
        if let Some((_, again)) = self.running.get_mut(&key) {
            *again = Some(again.map_or(urgency, |earlier| earlier.min(urgency)));
        } else if self.waiting.get(&key).is_none_or(|queued| urgency < *queued) {
            // A key that turns urgent is now queued twice. `next` skips the entry that no longer matches.
            let lane = self.lanes.entry(lane_of(&key)).or_default();
            self.waiting.insert(key.clone(), urgency);
            if urgency == Urgency::Prompt { lane.prompt.push(key) } else { lane.routine.push(key) }
        }
    }

    /// The next key that has a free slot. It counts as running until [`Self::done`].
    pub fn next(&mut self) -> Option<Key> {
        for (name, lane) in &mut self.lanes {
            while let Some((key, urgency)) = lane.pop() {
                if self.waiting.get(&key) == Some(&urgency) {
                    self.waiting.remove(&key);
                    lane.running += 1;
                    *lane.running_in.entry(key.namespace().to_owned()).or_default() += 1;
                    self.running.insert(key.clone(), (name.clone(), None));
                    return Some(key);
                }
            }
        }
        self.lanes.retain(|_, lane| !lane.is_idle());
        if self.waiting.is_empty() {
            // A restart queues every object at once.
            self.waiting.shrink_to(256);
        }
        None
    }

    pub fn done(&mut self, key: &Key, lane_of: impl FnOnce(&Key) -> LaneName) {
        let Some((name, again)) = self.running.remove(key) else { return };
        if let Some(lane) = self.lanes.get_mut(&name) {
            lane.running -= 1;
            lane.running_in.retain(|namespace, count| {
                *count -= usize::from(namespace == key.namespace());
                *count > 0
            });
        }
        if let Some(urgency) = again {
            self.add(key.clone(), urgency, lane_of);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use bucketwright_api::{Api, Kind};

    use super::*;

    fn claim(namespace: &str, number: usize) -> Key {
        Key::new(Kind::Claim(Api::Obc), namespace, &number.to_string())
    }

    fn fill(queue: &mut Queue, lane: &str, namespace: &str, count: usize, urgency: Urgency) {
        (0..count).for_each(|number| queue.add(claim(namespace, number), urgency, |_| Some(lane.to_owned())));
    }

    fn start_all(queue: &mut Queue) -> Vec<Key> {
        iter::from_fn(|| queue.next()).collect()
    }

    #[test]
    fn a_busy_namespace_leaves_room_for_another() {
        let mut queue = Queue::default();
        fill(&mut queue, "store", "busy", 2000, Urgency::Prompt);
        assert_eq!(start_all(&mut queue).len(), NAMESPACE_SLOTS);
        fill(&mut queue, "store", "quiet", 1, Urgency::Prompt);
        assert_eq!(start_all(&mut queue), [claim("quiet", 0)]);
    }

    #[test]
    fn a_full_lane_delays_no_other_driver_and_gives_namespaces_turns() {
        let mut queue = Queue::default();
        ["a", "b", "c"].iter().for_each(|namespace| fill(&mut queue, "silent", namespace, 100, Urgency::Prompt));
        let started = start_all(&mut queue);
        assert_eq!(started.len(), LANE_SLOTS);
        assert_eq!(started.iter().filter(|key| key.namespace() == "c").count(), LANE_SLOTS / 3);
        fill(&mut queue, "healthy", "d", 1, Urgency::Prompt);
        assert_eq!(start_all(&mut queue), [claim("d", 0)]);
    }

    #[test]
    fn a_key_that_turns_urgent_goes_first_and_runs_once() {
        let mut queue = Queue::default();
        fill(&mut queue, "store", "a", 100, Urgency::Routine);
        queue.add(claim("a", 99), Urgency::Prompt, |_| Some("store".to_owned()));
        let mut order = Vec::new();
        while let Some(key) = queue.next() {
            queue.done(&key, |_| None);
            order.push(key);
        }
        assert_eq!((order.len(), &order[0], queue.depth()), (100, &claim("a", 99), 0));
    }

    #[test]
    fn a_key_woken_while_it_runs_runs_again_afterwards() {
        let mut queue = Queue::default();
        fill(&mut queue, "store", "a", 1, Urgency::Prompt);
        let key = queue.next().unwrap();
        fill(&mut queue, "store", "a", 1, Urgency::Prompt);
        assert_eq!(queue.next(), None);
        queue.done(&key, |_| None);
        assert_eq!(start_all(&mut queue), [key]);
    }
}
