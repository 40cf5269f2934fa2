//! Leader election on a Lease.
//!
//! Each host measures with its own monotonic clock: a standby from when it last saw the Lease change, the leader from
//! when it sent its last good renewal. So clocks need not agree.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use bucketwright_api::names::label;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use kube::{Api, api::PostParams};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::Timing;

const LOOK_EVERY: Duration = Duration::from_millis(700);

/// Until when this host may act. It is asked before every call and write, since a frozen process's timers fire late.
pub(crate) struct RenewDeadline(Option<Mutex<Instant>>);

impl RenewDeadline {
    pub fn new(is_elected: bool) -> Self {
        Self(is_elected.then(|| Mutex::new(Instant::now())))
    }

    pub fn is_current(&self) -> bool {
        self.0.as_ref().is_none_or(|until| Instant::now() < *until.lock())
    }

    fn extend_to(&self, until: Instant) {
        self.0.iter().for_each(|slot| *slot.lock() = until);
    }
}

pub(crate) struct Election<'a> {
    leases: Api<Lease>,
    name: &'a str,
    identity: String,
    renew_deadline: &'a RenewDeadline,
    timing: Timing,
    /// The Lease as we last wrote it, and when that write was sent.
    held: Option<(Lease, Instant)>,
    /// A write that takes the Lease has been sent, and not answered with success.
    is_taking: bool,
}

fn new_identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "bucketwright".to_owned());
    format!("{host}_{:08x}", fastrand::u32(..))
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

impl<'a> Election<'a> {
    pub fn new(
        client: kube::Client,
        namespace: &str,
        name: &'a str,
        renew_deadline: &'a RenewDeadline,
        timing: Timing,
    ) -> Self {
        let (leases, identity) = (Api::namespaced(client, namespace), new_identity());
        Self { leases, name, identity, renew_deadline, timing, held: None, is_taking: false }
    }

    /// Returns once this controller leads.
    pub async fn win(&mut self) {
        let (mut seen, mut last_error, deadline) = (None, String::new(), self.timing.request_deadline());
        loop {
            match timeout(deadline, self.try_to_take(&mut seen)).await.context("no answer").flatten() {
                Ok(true) => return tracing::info!(lease = self.name, identity = self.identity, "leading"),
                Ok(false) => last_error.clear(),
                Err(error) if format!("{error:#}") == last_error => {}
                Err(error) => {
                    last_error = format!("{error:#}");
                    tracing::warn!(lease = self.name, "could not take the Lease: {last_error}");
                }
            }
            // That write may have landed. Repeating it in the same name could keep the Lease from everyone for good.
            if std::mem::take(&mut self.is_taking) {
                self.identity = new_identity();
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn try_to_take(&mut self, seen: &mut Option<(Lease, Instant)>) -> Result<bool> {
        // A Lease that has vanished may still have a leader, who would make it again within its term.
        let found = self.leases.get_opt(self.name).await?;
        if let Some(lease) = found.clone().filter(|lease| seen.as_ref().is_none_or(|(old, _)| old.spec != lease.spec)) {
            if seen.as_ref().is_none_or(|(old, _)| holder(old) != holder(&lease)) && !holder(&lease).is_empty() {
                tracing::info!(leader = holder(&lease), "standing by");
            }
            *seen = Some((lease, Instant::now()));
        }
        if let Some((lease, since)) = seen {
            // The holder's duration counts, since its flags may differ from ours.
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
            let seconds = seconds.unwrap_or(self.timing.lease_seconds());
            let has_run_out = since.elapsed() > Duration::from_secs(seconds.unsigned_abs().into());
            if !holder(lease).is_empty() && holder(lease) != self.identity && !has_run_out {
                return Ok(false);
            }
        }
        self.is_taking = true;
        self.write(found.unwrap_or_default()).await?;
        self.is_taking = false;
        Ok(true)
    }

    /// Makes or replaces the Lease, on the version that `lease` has.
    async fn write(&mut self, mut lease: Lease) -> Result<()> {
        let (sent, now) = (Instant::now(), Some(MicroTime(Timestamp::now())));
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(self.timing.lease_seconds()));
        lease.metadata.name = Some(self.name.to_owned());
        lease.metadata.labels.get_or_insert_default().insert(label::MANAGED.to_owned(), "true".to_owned());
        let written = match lease.metadata.resource_version {
            Some(_) => self.leases.replace(self.name, &PostParams::default(), &lease).await?,
            None => self.leases.create(&PostParams::default(), &lease).await?,
        };
        self.held = Some((written, sent));
        self.renew_deadline.extend_to(sent + self.timing.renew_deadline());
        Ok(())
    }

    /// Returns once this host no longer leads.
    pub async fn keep(&mut self) {
        let (timing, mut has_failed) = (self.timing, false);
        while let Some((lease, renewed)) = self.held.clone() {
            let renew = async {
                sleep(if has_failed { timing.renew_every() / 4 } else { timing.renew_every() }).await;
                timeout(timing.request_deadline(), self.renew(lease, has_failed)).await.context("no answer").flatten()
            };
            let Ok(result) = timeout_at(renewed + timing.renew_deadline(), renew).await else { break };
            has_failed = result.inspect_err(|error| tracing::warn!("could not renew the Lease: {error:#}")).is_err();
        }
        self.renew_deadline.extend_to(Instant::now());
    }

    async fn renew(&mut self, known: Lease, may_be_stale: bool) -> Result<()> {
        // A frozen process wakes with its sleep and its term both over.
        ensure!(self.renew_deadline.is_current(), "the term has ended");
        let lease = if may_be_stale { self.leases.get_opt(self.name).await? } else { Some(known) };
        if lease.as_ref().is_some_and(|lease| holder(lease) != self.identity) {
            self.held = None;
            return Ok(());
        }
        self.write(lease.unwrap_or_default()).await
    }

    /// Hands over at once. Call it only when all work has stopped.
    pub async fn resign(&mut self) {
        self.renew_deadline.extend_to(Instant::now());
        let resign = async {
            let mut lease = self.leases.get(self.name).await?;
            if holder(&lease) == self.identity {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.leases.replace(self.name, &PostParams::default(), &lease).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = timeout(self.timing.request_deadline(), resign).await.context("no answer").flatten() {
            tracing::warn!("could not give up the Lease, so a standby must wait for it to run out: {error:#}");
        }
    }
}
