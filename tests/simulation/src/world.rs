//! Everything in one history, and the agenda that moves its clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use bucketwright_driver::Pairs;
use fastrand::Rng;
use jiff::SignedDuration;

use crate::{
    Wrappers,
    checker::{Checker, Scene, Verdict, Violation},
    cluster::ApiServer,
    host::{Host, HostId},
    network::InFlight,
    plan::Plan,
    store::{Address, Store},
    time::{SECOND, Time},
};

/// Far more than any history that makes progress needs.
const MOST_EVENTS: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    Host,
    /// A host whose successor has started.
    FormerHost,
    /// The present host, by a request that it has given up on.
    HostTooLate,
    /// A tenant or an admin.
    User,
    /// The garbage collector, or another controller.
    Bystander,
}

type Event = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub plan: Plan,
    pub wrappers: Wrappers,
    pub random: Rng,
    pub now: Time,
    /// Faults strike only while this is set.
    pub is_stormy: bool,
    pub cluster: ApiServer,
    pub cluster_uid: &'static str,
    pub driver_annotations: Pairs,
    /// Where the first driver points.
    pub address: Address,
    /// How far the hosts' wall clock is ahead.
    pub skew: SignedDuration,
    pub store: Store,
    pub hosts: BTreeMap<HostId, Host>,
    pub hosts_started: HostId,
    pub in_flight: BTreeMap<u64, InFlight>,
    pub requests_sent: u64,
    pub checker: Checker,
    pub violation: Option<Violation>,
    /// Kept only when a history is replayed.
    pub log: Option<Vec<String>>,
    agenda: BTreeMap<(Time, u64), Event>,
    events: u64,
}

impl World {
    pub fn new(seed: u64, wrappers: Wrappers, is_traced: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut plan = Plan::draw(&mut random);
        if seed % 5 == 1 {
            plan.share_among_teams(&mut Rng::with_seed(!seed));
        }
        if seed % 10 == 6 {
            plan.add_safeguards(&mut Rng::with_seed(seed.reverse_bits()), seed % 100 == 6);
        }
        Self {
            cluster: ApiServer::new(&plan),
            log: is_traced.then(|| vec![format!("{plan:?}")]),
            plan,
            wrappers,
            random,
            now: 0,
            is_stormy: false,
            cluster_uid: "first",
            driver_annotations: Pairs::new(),
            address: Address::Usual,
            skew: SignedDuration::ZERO,
            store: Store::default(),
            hosts: BTreeMap::new(),
            hosts_started: 0,
            in_flight: BTreeMap::new(),
            requests_sent: 0,
            checker: Checker::default(),
            violation: None,
            agenda: BTreeMap::new(),
            events: 0,
        }
    }

    pub fn after(&mut self, delay: Time, event: impl FnOnce(&mut World) + 'static) {
        self.events += 1;
        self.agenda.insert((self.now + delay, self.events), Box::new(event));
    }

    /// Lets time pass, up to the first violation.
    pub fn wait(&mut self, duration: Time) -> Verdict {
        let end = self.now + duration;
        self.run_hosts();
        while self.violation.is_none()
            && let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end)
        {
            let ((time, _), event) = next.remove_entry();
            (self.now, self.cluster.now) = (time, time);
            event(self);
            self.run_hosts();
            // Waiting out a lock takes a day of routine checks.
            if self.events > MOST_EVENTS * if self.plan.classes[0].locks { 20 } else { 1 } {
                return Err(Violation::Stuck("the host works without end".into()));
            }
        }
        if let Some(violation) = self.violation.take() {
            return Err(violation);
        }
        (self.now, self.cluster.now) = (end, end);
        Ok(())
    }

    /// Shows the cluster's latest changes to the checker, the watches and the garbage collector.
    pub fn publish_changes(&mut self, actor: Actor) {
        for change in mem::take(&mut self.cluster.changes) {
            self.judge(|checker, scene| checker.on_change(actor, &change, scene));
            self.notify_watches(&change);
            let may_leave_garbage = change.is_removal || !change.new.owner_references.is_empty();
            if may_leave_garbage && !self.cluster.ownerless().is_empty() {
                let delay = self.random.u64(..2 * SECOND);
                self.after(delay, World::collect_garbage);
            }
        }
    }

    pub fn collect_garbage(&mut self) {
        for key in self.cluster.ownerless() {
            self.saw("garbage collection");
            self.trace(|| format!("the garbage collector deletes {key}"));
            let _ = self.cluster.delete(&key, None);
        }
        self.publish_changes(Actor::Bystander);
    }

    pub fn scene(&self) -> Scene<'_> {
        Scene { plan: &self.plan, cluster: &self.cluster, store: &self.store, now: self.now }
    }

    pub fn judge(&mut self, check: impl FnOnce(&mut Checker, Scene<'_>) -> Verdict) {
        let scene = Scene { plan: &self.plan, cluster: &self.cluster, store: &self.store, now: self.now };
        if let Err(violation) = check(&mut self.checker, scene) {
            self.violation.get_or_insert(violation);
        }
    }

    /// Whether a fault with this many chances in a thousand happens now.
    pub fn strikes(&mut self, chances: u32, fault: &'static str) -> bool {
        let strikes = self.is_stormy && chances > 0 && self.random.u32(..1000) < chances;
        if strikes {
            self.saw(fault);
        }
        strikes
    }

    pub fn saw(&mut self, what: &'static str) {
        self.checker.seen.insert(what);
    }

    pub fn into_seen(self) -> BTreeSet<&'static str> {
        self.checker.seen
    }

    pub fn trace(&mut self, line: impl FnOnce() -> String) {
        if let Some(log) = &mut self.log {
            log.push(format!("{:4}.{:03} {}", self.now / SECOND, self.now % SECOND, line().replace(['"', '\\'], "")));
        }
    }
}
