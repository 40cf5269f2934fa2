//! One controller process: the real cache, queue and lifecycle, with an executor around them.

use std::{
    collections::BTreeMap,
    mem,
    pin::Pin,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use bucketwright_api::{Key, Kind};
use bucketwright_lifecycle::{
    Cache, Capacity, Config, Installed, Lifecycle, Outcome, Queue, Serving, Slots, SummaryPlace, Urgency,
};
use parking_lot::Mutex;

use crate::{
    checker::Heard,
    link::Link,
    network::Caller,
    store::Address,
    time::{CALL_TIMEOUT, RECHECK_INTERVAL, SECOND, Time, reaching},
    watch::Watch,
    world::World,
};

pub type HostId = u32;

pub struct Host {
    pub cache: Arc<Cache>,
    pub watches: BTreeMap<Kind, Watch>,
    /// Once another leader has started: when the last of this one's requests lands.
    pub silent_by: Option<Time>,
    life: Rc<Lifecycle>,
    pub link: Arc<Link>,
    /// The first driver, and the other.
    pub serving: [Arc<Serving>; 2],
    pub is_driver_loaded: bool,
    woken: Arc<Mutex<Vec<(Key, Urgency)>>>,
    queue: Queue,
    will_review: bool,
    tasks: BTreeMap<Key, Task>,
    timers: BTreeMap<Key, Time>,
}

struct Task {
    future: Pin<Box<dyn Future<Output = Outcome>>>,
    is_runnable: Arc<Flag>,
    began: Time,
    heard: Heard,
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// A history has few objects, so only a queue with few slots ever makes one wait.
fn capacity(random: &mut fastrand::Rng) -> Capacity {
    let few = Slots { shared: 2, per_namespace: 2, most: 3 };
    if random.u8(..4) == 0 {
        Capacity { ending: few, renewal: few, prompt: few, routine: few }
    } else {
        Capacity::default()
    }
}

/// Starting and stopping.
impl World {
    pub fn leader(&self) -> Option<HostId> {
        self.hosts.iter().find(|(_, host)| host.silent_by.is_none()).map(|(id, _)| *id)
    }

    pub fn start_host(&mut self) {
        if self.leader().is_some() {
            return;
        }
        let woken = Arc::new(Mutex::new(Vec::new()));
        let sink = woken.clone();
        let cache = Arc::new(Cache::new(move |key, urgency| sink.lock().push((key, urgency))));
        let link = Link::new(self.random.fork());
        let interval = Duration::from_millis(RECHECK_INTERVAL);
        let config = Config { cluster: self.cluster_uid.into(), recheck_interval: interval, usage_interval: interval };
        let life = Rc::new(Lifecycle::new(config, cache.clone(), (self.wrappers.cluster)(link.clone()), link.clone()));
        let serving = [self.address, Address::Alias].map(|address| self.serving_at(address, &link));
        let installed = Installed { keeps_conditions: self.plan.keeps_conditions, terminating: false };
        let kinds = self.plan.watched_kinds();
        kinds.iter().for_each(|kind| cache.set_installed(*kind, Some(installed)));

        if self.plan.shows_summaries {
            let place = if self.plan.keeps_conditions { SummaryPlace::Status } else { SummaryPlace::Annotation };
            [Kind::Claim(self.plan.api), self.plan.api.access()]
                .into_iter()
                .for_each(|kind| cache.set_summary_place(kind, place));
        }
        self.hosts_started += 1;
        let id = self.hosts_started;
        let host = Host {
            cache,
            watches: kinds.iter().map(|kind| (*kind, Watch::default())).collect(),
            silent_by: None,
            life,
            link,
            serving,
            is_driver_loaded: false,
            woken,
            queue: Queue::with_capacity(capacity(&mut self.random)),
            will_review: false,
            tasks: BTreeMap::new(),
            timers: BTreeMap::new(),
        };
        self.hosts.insert(id, host);
        self.trace(|| format!("host {id} starts"));
        self.announce_driver();
        let loading = self.random.u64(..40);
        self.for_host(id, loading, move |world| {
            world.host(id).is_driver_loaded = true;
            world.announce_driver();
        });
        for kind in kinds {
            self.relist(id, kind);
        }
    }

    /// What it had sent lands within one call timeout, or never.
    pub fn kill_host(&mut self, id: HostId) {
        if self.hosts.remove(&id).is_some() {
            self.trace(|| format!("host {id} is killed"));
            self.hurry_requests_of(id, self.now + CALL_TIMEOUT);
        }
    }

    pub fn crash(&mut self, id: HostId) {
        self.kill_host(id);
        self.checker.crashed_at = Some(self.now);
        let longest = [20, SECOND, 3 * CALL_TIMEOUT][self.random.usize(..3)];
        let downtime = self.random.u64(..longest);
        self.after(downtime, World::start_host);
    }

    /// The leader goes on for a moment, unaware that it has lost its Lease.
    pub fn start_second_leader(&mut self) {
        let Some(old) = self.leader().filter(|_| self.hosts.len() == 1) else { return };
        self.saw("two leaders");
        let silent_by = self.now + CALL_TIMEOUT;
        self.host(old).silent_by = Some(silent_by);
        self.checker.crashed_at = Some(self.now);
        self.checker.two_leaders_until = silent_by;
        self.hurry_requests_of(old, silent_by);
        let overlap = self.random.u64(..CALL_TIMEOUT / 2);
        self.after(overlap, move |world| world.kill_host(old));
        self.start_host();
    }

    pub fn host(&mut self, id: HostId) -> &mut Host {
        self.hosts.get_mut(&id).expect("the host is alive")
    }

    /// Schedules something that is lost if the host has died by then.
    pub fn for_host(&mut self, id: HostId, delay: Time, event: impl FnOnce(&mut World) + 'static) {
        self.after(delay, move |world| {
            if world.hosts.contains_key(&id) {
                event(world);
            }
        });
    }
}

/// Running reconciles.
impl World {
    /// Polls every task until all wait for the world.
    pub fn run_hosts(&mut self) {
        while let Some((id, key)) = self.runnable() {
            self.poll(id, key);
            if self.hosts.contains_key(&id) {
                self.relist_where_wanted(id);
            }
        }
        let woken = self
            .hosts
            .iter()
            .flat_map(|(id, host)| mem::take(&mut *host.woken.lock()).into_iter().map(move |key| (*id, key)));
        for (id, (key, urgency)) in woken.collect::<Vec<_>>() {
            self.enqueue(id, key, urgency);
        }
    }

    pub fn is_busy(&self) -> bool {
        self.hosts.values().any(|host| !host.queue.is_idle())
    }

    fn runnable(&self) -> Option<(HostId, Key)> {
        self.hosts.iter().find_map(|(id, host)| {
            let (key, _) = host.tasks.iter().find(|(_, task)| task.is_runnable.0.load(Relaxed))?;
            Some((*id, key.clone()))
        })
    }

    fn host_in_the_present(&mut self, id: HostId) -> &mut Host {
        let (now, skew) = (self.now, self.skew);
        let host = self.host(id);
        (*host.link.now.lock(), *host.link.skew.lock()) = (now, skew);
        host
    }

    fn enqueue(&mut self, id: HostId, key: Key, urgency: Urgency) {
        self.with_queue(id, |queue, now, life| queue.add(key, urgency, now, |key| life.triage(key)));
    }

    /// Changes the queue, and then starts what it lets start, each after a moment.
    fn with_queue(&mut self, id: HostId, change: impl FnOnce(&mut Queue, Duration, &Lifecycle)) {
        let now = Duration::from_millis(self.now);
        let host = self.host_in_the_present(id);
        change(&mut host.queue, now, &host.life);
        self.start_queued(id);
    }

    fn start_queued(&mut self, id: HostId) {
        let now = Duration::from_millis(self.now);
        while let Some(key) = self.host(id).queue.start(now) {
            let wait = self.random.u64(..12);
            self.for_host(id, wait, move |world| world.begin(id, key));
        }
        if self.host(id).queue.depth() > 0 && !mem::replace(&mut self.host(id).will_review, true) {
            self.saw("a key that waits for a slot");
            self.for_host(id, Queue::REVIEW_EVERY.as_millis() as Time, move |world| {
                world.host(id).will_review = false;
                world.with_queue(id, |queue, now, life| queue.review(now, |key| life.triage(key)));
            });
        }
    }

    fn begin(&mut self, id: HostId, key: Key) {
        let (began, api) = (self.now, self.plan.api);
        let host = self.host(id);
        let heard = Heard::new(api, |kind| host.watches[&kind].heard);
        host.timers.remove(&key);
        let (life, own_key) = (host.life.clone(), key.clone());
        let future = Box::pin(async move { life.reconcile(&own_key).await });
        let is_runnable = Arc::new(Flag(AtomicBool::new(true)));
        host.tasks.insert(key, Task { future, is_runnable, began, heard });
    }

    fn poll(&mut self, id: HostId, key: Key) {
        let (now, skew) = (self.now, self.skew);
        let host = self.host_in_the_present(id);
        let task = host.tasks.get_mut(&key).expect("the task is running");
        task.is_runnable.0.store(false, Relaxed);
        let waker = Waker::from(task.is_runnable.clone());
        let Poll::Ready(outcome) = task.future.as_mut().poll(&mut Context::from_waker(&waker)) else {
            let caller = Caller { host: id, reconciling: key, since: task.began, heard: task.heard };
            let sent = host.link.outbox.lock().pop();
            if let Some((request, answer_to)) = sent {
                self.send(caller, request, answer_to);
            }
            return;
        };
        host.tasks.remove(&key);
        self.with_queue(id, |queue, now, life| queue.done(&key, now, |key| life.triage(key)));
        let urgency = if outcome.unfinished { Urgency::Prompt } else { Urgency::Routine };
        if let Some(due) = outcome.again_at.map(|time| reaching(time - skew)) {
            self.host(id).timers.insert(key.clone(), due);
            self.for_host(id, due.saturating_sub(now), move |world| {
                if world.host(id).timers.get(&key) == Some(&due) {
                    world.enqueue(id, key, urgency);
                }
            });
        }
    }
}
