//! Runs reconciles as keys are woken or fall due.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use bucketwright_api::{Key, Kind};
use bucketwright_lifecycle::{Cache, Clock, Lifecycle, Outcome, Queue, Urgency};
use futures::FutureExt;
use jiff::Timestamp;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{MissedTickBehavior, interval},
};
use tracing::Instrument;

use crate::metrics::Metrics;

/// How long reconciles in flight get to finish at shutdown. A standby is waiting, and takes up whatever is cut off.
const DRAIN: Duration = Duration::from_millis(1500);

/// Most clusters list their events in this time, which saves reading each settled object's Warning by name.
const EVENTS_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }
}

/// At most one timer for each key. They run on the monotonic clock, so that setting the wall clock delays none.
#[derive(Default)]
struct Timers {
    by_time: BTreeSet<(Instant, Key, Urgency)>,
    by_key: HashMap<Key, (Instant, Urgency)>,
}

impl Timers {
    fn set(&mut self, key: Key, timer: Option<(Instant, Urgency)>) {
        if let Some((time, urgency)) = self.by_key.remove(&key) {
            self.by_time.remove(&(time, key.clone(), urgency));
        }
        if let Some((time, urgency)) = timer {
            self.by_time.insert((time, key.clone(), urgency));
            self.by_key.insert(key, (time, urgency));
        }
    }

    async fn next(&mut self) -> (Key, Urgency) {
        let Some((time, key, urgency)) = self.by_time.first().cloned() else { return std::future::pending().await };
        tokio::time::sleep_until(time.into()).await;
        self.set(key.clone(), None);
        (key, urgency)
    }
}

/// Keys that were woken with no sign of work. A new term wakes them all, and queueing each takes a look at its keys.
struct Settled {
    keys: VecDeque<Key>,
    cache: Arc<Cache>,
    since: Instant,
}

impl Settled {
    /// A few at a time, so that a new claim waits for no more than those.
    async fn next(&mut self) -> Vec<(Key, Urgency)> {
        while self.since.elapsed() < EVENTS_WAIT && !self.cache.has_list_of(Kind::Event) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let some = self.keys.drain(..self.keys.len().min(64)).map(|key| (key, Urgency::Routine)).collect();
        if self.keys.is_empty() {
            self.keys.shrink_to(256);
        }
        some
    }
}

/// One term of leadership.
pub(crate) struct Worker {
    lifecycle: Arc<Lifecycle>,
    metrics: Arc<Metrics>,
    queue: Queue,
    timers: Timers,
    settled: Settled,
    running: JoinSet<(Key, Option<(Instant, Urgency)>)>,
}

impl Worker {
    pub fn new(lifecycle: Lifecycle, cache: Arc<Cache>, metrics: Arc<Metrics>) -> Self {
        let settled = Settled { keys: VecDeque::new(), cache, since: Instant::now() };
        let (queue, timers, running) = Default::default();
        Self { lifecycle: Arc::new(lifecycle), metrics, queue, timers, settled, running }
    }

    pub async fn run(&mut self, woken: &mut mpsc::UnboundedReceiver<(Key, Urgency)>) {
        let lifecycle = self.lifecycle.clone();
        let (triage, now) = (|key: &Key| lifecycle.triage(key), || SystemClock.uptime());
        let mut reviews = interval(Queue::REVIEW_EVERY);
        reviews.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut batch = Vec::new();
        loop {
            tokio::select! {
                1.. = woken.recv_many(&mut batch, 512) => {
                    let routine = batch.extract_if(.., |(_, urgency)| *urgency == Urgency::Routine);
                    self.settled.keys.extend(routine.map(|(key, _)| key));
                }
                some = self.settled.next(), if !self.settled.keys.is_empty() => batch.extend(some),
                due = self.timers.next() => batch.push(due),
                _ = reviews.tick(), if !self.queue.is_idle() => self.queue.review(now(), triage),
                Some(Ok((key, timer))) = self.running.join_next() => {
                    self.queue.done(&key, now(), triage);
                    self.timers.set(key, timer);
                }
            }
            for (key, urgency) in batch.drain(..) {
                self.queue.add(key, urgency, now(), triage);
            }
            while let Some(key) = self.queue.start(now()) {
                self.running.spawn(reconcile(lifecycle.clone(), self.metrics.clone(), key));
            }
            self.metrics.set_queue_depth(self.queue.depth() + self.settled.keys.len());
            if !self.settled.keys.is_empty() {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Starts nothing new, and returns once nothing runs.
    pub async fn drain(&mut self) {
        let _ = tokio::time::timeout(DRAIN, async { while self.running.join_next().await.is_some() {} }).await;
        self.abort().await;
    }

    /// Cancels every reconcile, and with that every driver call.
    pub async fn abort(&mut self) {
        self.running.shutdown().await;
        self.metrics.set_queue_depth(0);
    }
}

async fn reconcile(lifecycle: Arc<Lifecycle>, metrics: Arc<Metrics>, key: Key) -> (Key, Option<(Instant, Urgency)>) {
    let span =
        tracing::info_span!("reconcile", kind = key.kind().name(), namespace = key.namespace(), name = key.name());
    let began = Instant::now();
    // A bug that one object sets off must not stop the others, nor keep its slot.
    let outcome =
        AssertUnwindSafe(lifecycle.reconcile(&key)).catch_unwind().instrument(span).await.unwrap_or_else(|_| {
            let again_at = Timestamp::now().checked_add(Duration::from_secs(60)).ok();
            Outcome { again_at, failed: true, ..Outcome::default() }
        });
    metrics.reconciled(key.kind(), &outcome, began.elapsed());
    let delay = outcome.again_at.map(|time| Timestamp::now().duration_until(time).try_into().unwrap_or_default());
    let urgency = if outcome.unfinished { Urgency::Prompt } else { Urgency::Routine };
    (key, delay.and_then(|delay| Some((Instant::now().checked_add(delay)?, urgency))))
}
