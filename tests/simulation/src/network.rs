//! What becomes of a request: when it lands, whether its sender hears of that, and whether the sender survives it.

use bucketwright_api::{Key, Kind};
use bucketwright_driver::{Error, ErrorKind};
use bucketwright_lifecycle::ApiError;
use serde_json::json;
use tokio::sync::oneshot::Sender;

use crate::{
    checker::Heard,
    host::HostId,
    link::{Answer, Request, Verb},
    time::{CALL_TIMEOUT, DRIVER_TIMEOUT, SECOND, Time, timestamp},
    world::{Actor, World},
};

/// The reconcile that made a request.
pub struct Caller {
    pub host: HostId,
    pub reconciling: Key,
    pub since: Time,
    /// What its host's watches had told it by then.
    pub heard: Heard,
}

pub struct InFlight {
    caller: Caller,
    request: Request,
    /// `None` if the sender has given up, or will.
    answer_to: Option<Sender<Answer>>,
    lands_at: Time,
    /// When its sender gave up on it, died or was deposed.
    given_up_at: Option<Time>,
    /// The bucket that had the request's name when it was sent.
    aimed_at: Option<u32>,
    /// Another host was at work during the reconcile that sent it.
    is_contested: bool,
}

impl InFlight {
    fn give_up(&mut self, time: Time) {
        self.given_up_at = Some(self.given_up_at.map_or(time, |earlier| earlier.min(time)));
    }
}

fn failure(request: &Request, is_answered: bool) -> Answer {
    match request {
        Request::Api(..) => Answer::Api(Err(ApiError::Other("the request failed".into()))),
        Request::Store { .. } if is_answered || !request.is_write() => {
            Answer::Store(Err(Error::new(ErrorKind::Retry, "ServiceUnavailable", "the request failed")))
        }
        Request::Store { .. } => Answer::Store(Err(Error::unanswered("Timeout", "the store did not answer"))),
    }
}

impl World {
    pub fn send(&mut self, caller: Caller, request: Request, answer_to: Sender<Answer>) {
        let (host, is_write, is_to_store) = (caller.host, request.is_write(), matches!(request, Request::Store { .. }));
        let pick = |api, store| if is_to_store { store } else { api };
        self.judge(|checker, scene| checker.on_send(&caller, &request, scene));
        let aimed_at = match &request {
            Request::Store { name, .. } => self.store.buckets.get(name).map(|bucket| bucket.serial),
            Request::Api(..) => None,
        };
        let is_contested = self.hosts.len() > 1 || caller.since < self.checker.two_leaders_until;
        let mut flight = InFlight {
            caller,
            request,
            answer_to: None,
            lands_at: self.now + self.latency(),
            given_up_at: None,
            aimed_at,
            is_contested,
        };
        let faults = &self.plan.faults;
        let (crash, second_leader) = (faults.crash, faults.second_leader);
        let failure_chance = if is_to_store { faults.store_failure } else { faults.api_failure };
        // The API server gives up on a request soon after its client has.
        let longest_delay = if is_to_store { CALL_TIMEOUT } else { SECOND };

        if is_write && self.strikes(crash, pick("crash at an API write", "crash at a store write")) {
            match self.random.u32(..3) {
                0 => {}
                1 => self.launch(flight),
                _ => {
                    flight.lands_at = self.now + self.random.u64(..longest_delay);
                    self.launch(flight);
                }
            }
            return self.crash(host);
        }
        if is_write && self.strikes(second_leader, "takeover at a write") {
            self.start_second_leader();
        }
        if !self.strikes(failure_chance, pick("API failure", "store failure")) {
            flight.answer_to = Some(answer_to);
            return self.launch(flight);
        }

        let fate = if is_write { self.random.u32(..4) } else { 0 };
        let longest_wait = [20, longest_delay][self.random.usize(..2)];
        let wait = flight.lands_at - self.now + self.random.u64(1..longest_wait);
        let answer = failure(&flight.request, fate == 0);
        flight.given_up_at = Some(self.now + wait);
        let target = if self.log.is_some() { describe(&flight) } else { String::new() };
        self.for_host(host, wait, move |world| {
            world.trace(|| format!("{target} -> fails for the host"));
            let _ = answer_to.send(answer);
        });
        match fate {
            0 | 1 => return,
            2 => self.saw(pick("lost API reply", "lost store reply")),
            _ => {
                self.saw(pick("API write lands late", "store write lands late"));
                flight.lands_at = self.now + wait + self.random.u64(..longest_delay);
            }
        }
        self.launch(flight);
    }

    pub fn hurry_requests_of(&mut self, host: HostId, deadline: Time) {
        for flight in self.in_flight.values_mut().filter(|flight| flight.caller.host == host) {
            flight.give_up(self.now);
        }
        let is_late = |flight: &InFlight| flight.caller.host == host && flight.lands_at >= deadline;
        let late: Vec<_> = self.in_flight.extract_if(.., |_, flight| is_late(flight)).collect();
        for (_, flight) in late {
            self.launch(InFlight { lands_at: deadline - 1, ..flight });
        }
    }

    fn latency(&mut self) -> Time {
        let longest = if self.strikes(self.plan.faults.slow_request, "slow request") { 400 } else { 5 };
        self.random.u64(1..longest)
    }

    fn launch(&mut self, mut flight: InFlight) {
        if let Some(deadline) = self.hosts.get(&flight.caller.host).and_then(|host| host.silent_by) {
            flight.lands_at = flight.lands_at.min(deadline - 1);
            flight.give_up(deadline - CALL_TIMEOUT);
        }
        self.requests_sent += 1;
        let id = self.requests_sent;
        self.after(flight.lands_at - self.now, move |world| {
            if let Some(flight) = world.in_flight.remove(&id) {
                world.land(flight);
            }
        });
        self.in_flight.insert(id, flight);
    }

    /// The stated limits of the promise that nothing leaks. The store drops such a request, and all else is still judged.
    fn is_too_late(&self, flight: &InFlight) -> bool {
        let Request::Store { operation, name, .. } = &flight.request else { return false };
        // A wrong clock can use up the host's margin, and then the store is held to the driver's timeout.
        let is_past_timeout = flight.given_up_at.is_some_and(|time| time + DRIVER_TIMEOUT < self.now)
            && self.checker.seen.contains("wrong clock");
        // Neither of two hosts can wait for a call that the other makes.
        is_past_timeout || (flight.is_contested && self.checker.is_given_up(operation, name, self.scene()))
    }

    fn land(&mut self, flight: InFlight) {
        if self.is_too_late(&flight) {
            if let Some(answer_to) = flight.answer_to {
                let _ = answer_to.send(failure(&flight.request, false));
            }
            return;
        }
        let answer = match &flight.request {
            // As in a Date header, the fraction of a second is dropped.
            Request::Api(_, Verb::GetTime) if !self.cluster.is_down => {
                Answer::Time(timestamp(self.now / SECOND * SECOND))
            }
            Request::Api(key, verb) => {
                if flight.request.is_write() && self.strikes(self.plan.faults.rival_write, "rival write") {
                    let label = json!({"metadata": {"labels": {"touched": self.now.to_string()}}});
                    let _ = self.cluster.patch(key, &label);
                    self.publish_changes(Actor::Bystander);
                }
                let is_refused =
                    |(kind, namespace): &(Kind, &str)| *kind == key.kind() && *namespace == key.namespace();
                let result = match verb {
                    _ if self.cluster.is_down => Err(ApiError::Other("connection refused".into())),
                    _ if flight.request.is_write() && self.cluster.refused.iter().any(is_refused) => {
                        self.saw("write refused in a namespace");
                        Err(ApiError::Other("denied by a policy".into()))
                    }
                    Verb::Get => self.cluster.get(key).cloned().ok_or(ApiError::NotFound).map(Some),
                    Verb::GetCrd | Verb::GetTime => Ok(None),
                    Verb::Create(object) => self.cluster.create(key, object).map(Some),
                    Verb::Patch(patch) => self.cluster.patch(key, patch).map(Some),
                    Verb::PatchStatus(patch) => self.cluster.patch_status(key, patch).map(Some),
                    Verb::Delete(uid, version) => self.cluster.delete(key, Some((uid, *version))),
                };
                if matches!(result, Err(ApiError::Conflict)) {
                    self.saw("conflict");
                }
                self.trace(|| match &result {
                    Ok(Some(stored)) => format!("{} -> {} v{}", describe(&flight), stored.uid, stored.resource_version),
                    Ok(None) => describe(&flight),
                    Err(error) => format!("{} -> {error:?}", describe(&flight)),
                });
                self.publish_changes(match flight.answer_to {
                    _ if flight.caller.host != self.hosts_started => Actor::FormerHost,
                    Some(_) => Actor::Host,
                    None => Actor::HostTooLate,
                });
                Answer::Api(result.map(|stored| stored.map(|stored| stored.object.clone())))
            }
            Request::Store { operation, name, asker } => {
                self.judge(|checker, scene| checker.before_landing(operation, name, flight.aimed_at, scene));
                let reply = self.store.apply(operation, name, asker, self.now);
                self.trace(|| format!("{} -> {reply:?}", describe(&flight)));
                self.judge(|checker, scene| checker.check_budgets(scene));
                Answer::Store(Ok(reply))
            }
        };
        if let Some(answer_to) = flight.answer_to {
            let latency = self.latency();
            self.after(latency, move |_| drop(answer_to.send(answer)));
        }
    }
}

fn describe(InFlight { caller, request, .. }: &InFlight) -> String {
    format!("host {} [{}] {}", caller.host, caller.reconciling.path(), request.summary())
}
