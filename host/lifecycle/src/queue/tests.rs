use std::iter;

use bucketwright_api::{Api, Kind};

use super::*;
use crate::priority::Priority::*;

const START: Duration = Duration::from_secs(100);

fn claim(namespace: &str, number: usize) -> Key {
    Key::new(Kind::Claim(Api::Obc), namespace, &number.to_string())
}

fn on(driver: &str, priority: Option<Priority>) -> impl Fn(&Key) -> Triage {
    move |_| Triage { driver: Some(driver.to_owned()), priority, changes_in: None }
}

fn fill(queue: &mut Queue, namespace: &str, count: usize, priority: Priority) {
    (0..count)
        .for_each(|number| queue.add(claim(namespace, number), Urgency::Prompt, START, on("store", Some(priority))));
}

fn start_all(queue: &mut Queue, now: Duration) -> Vec<Key> {
    iter::from_fn(|| queue.start(now)).collect()
}

/// Every slot that these priorities have is taken, and more keys wait.
fn saturated(priorities: impl Iterator<Item = Priority>) -> Queue {
    let mut queue = Queue::default();
    for priority in priorities {
        (0..200).for_each(|namespace| fill(&mut queue, &format!("{priority:?}-{namespace}"), 2, priority));
    }
    start_all(&mut queue, START + ROUTINE_PATIENCE);
    queue
}

#[test]
fn no_priority_can_crowd_out_another() {
    for priority in Priority::ALL {
        let mut queue = saturated(Priority::ALL.into_iter().filter(|other| *other != priority));
        fill(&mut queue, "quiet", 1, priority);
        assert_eq!(start_all(&mut queue, START + ROUTINE_PATIENCE), [claim("quiet", 0)], "{priority:?}");
    }
}

#[test]
fn namespaces_that_take_every_shared_slot_leave_room_for_another() {
    for (priority, each) in [(Ending, 8), (Renewal, 8), (Prompt, 16)] {
        let mut queue = Queue::default();
        fill(&mut queue, "a", 100, priority);
        assert_eq!(start_all(&mut queue, START).len(), each, "{priority:?}");
        ["b", "c", "d"].iter().for_each(|namespace| fill(&mut queue, namespace, 100, priority));
        let started = start_all(&mut queue, START);
        let counts = ["b", "c", "d"].map(|namespace| started.iter().filter(|key| key.namespace() == namespace).count());
        assert!(counts[2] > 0 && counts[0] - counts[2] <= 1, "{priority:?}: {counts:?}");
        fill(&mut queue, "quiet", 2, priority);
        assert_eq!(start_all(&mut queue, START), [claim("quiet", 0)], "{priority:?}");
    }
}

#[test]
fn a_full_lane_delays_no_other_driver() {
    let mut queue = saturated(Priority::ALL.into_iter());
    assert_eq!(queue.running.len(), 64 + 64 + 128 + 8);
    queue.add(claim("quiet", 0), Urgency::Prompt, START, on("healthy", None));
    assert_eq!(start_all(&mut queue, START), [claim("quiet", 0)]);
}

#[test]
fn routine_work_yields_until_it_has_aged() {
    let mut queue = saturated([Prompt].into_iter());
    queue.add(claim("quiet", 0), Urgency::Routine, START, on("store", None));
    assert_eq!(start_all(&mut queue, START + ROUTINE_PATIENCE / 2), []);
    assert_eq!(start_all(&mut queue, START + ROUTINE_PATIENCE), [claim("quiet", 0)]);
}

#[test]
fn a_key_moves_up_when_something_falls_due_while_it_waits() {
    let (mut queue, delay) = (saturated([Prompt].into_iter()), Duration::from_secs(2));
    let not_yet = |key: &Key| Triage { changes_in: Some(delay), ..on("store", None)(key) };
    queue.add(claim("quiet", 0), Urgency::Prompt, START, not_yet);
    for (now, started) in [(START + delay / 2, vec![]), (START + delay, vec![claim("quiet", 0)])] {
        queue.review(now, on("store", Some(Ending)));
        assert_eq!(start_all(&mut queue, now), started);
    }
}

#[test]
fn a_reconcile_that_has_ended_its_keys_makes_way_for_the_next() {
    let mut queue = Queue::default();
    fill(&mut queue, "a", 9, Ending);
    let first = start_all(&mut queue, START).remove(0);
    queue.review(START, |key| on("store", (*key != first).then_some(Ending))(key));
    assert_eq!(start_all(&mut queue, START), [claim("a", 8)]);
    (0..9).for_each(|number| queue.done(&claim("a", number), START, on("store", None)));
    assert!(queue.start(START).is_none() && queue.is_idle() && queue.lanes.is_empty());
}

#[test]
fn a_key_that_moves_up_goes_first_and_runs_once() {
    let mut queue = Queue::default();
    fill(&mut queue, "a", 100, Routine);
    queue.add(claim("a", 99), Urgency::Prompt, START, on("store", None));
    let mut order = Vec::new();
    while let Some(key) = queue.start(START) {
        queue.done(&key, START, on("store", None));
        order.push(key);
    }
    assert_eq!((order.len(), &order[0], queue.depth()), (100, &claim("a", 99), 0));
}

#[test]
fn a_key_woken_while_it_runs_runs_again_afterwards() {
    let mut queue = Queue::default();
    fill(&mut queue, "a", 1, Prompt);
    let key = queue.start(START).unwrap();
    fill(&mut queue, "a", 1, Ending);
    assert_eq!(queue.start(START), None);
    queue.done(&key, START, on("store", None));
    assert_eq!(start_all(&mut queue, START), [key]);
}
