//! Decides which version of one driver serves. It runs on standbys too, and writes nothing.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use bucketwright_api::inventory::InventoryStatus;
use bucketwright_driver::{Error, ErrorKind};
use futures::FutureExt;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    Known, Shared,
    failure::{Failure, Remedy},
    monitor::StoreHealth,
    observed::Observed,
    references,
    version::Version,
};

/// A load that is quicker than this goes straight from the old status to the new.
const SLOW_LOAD: Duration = Duration::from_secs(3);
const SHORTEST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub(super) struct Loaded {
    pub serving: Option<Version>,
    /// How the spec of this generation has fared. `None` until there is something to say.
    pub outcome: Option<(i64, Outcome)>,
    pub store: StoreHealth,
    /// How this leader's last sweep went.
    pub sweep: Option<Result<(), Error>>,
    pub inventory: Option<InventoryStatus>,
}

impl Loaded {
    /// Why the serving version, which once passed its check, no longer does.
    pub fn outage(&self) -> Option<&Failure> {
        if let StoreHealth::Down(failure, _) = &self.store { Some(failure) } else { None }
    }

    pub fn is_served_by(&self, version: &Version) -> bool {
        self.serving.as_ref().is_some_and(|ours| Arc::ptr_eq(&ours.serving.driver, &version.serving.driver))
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum Outcome {
    Loading,
    Ready,
    Failed(Failure),
}

/// Loads anew whenever the spec, the pinned digest or something that the spec names changes.
pub(super) async fn run(shared: &Shared, mut observed: watch::Receiver<Observed>, loaded: &watch::Sender<Loaded>) {
    let mut known = shared.known.subscribe();
    loop {
        let seen = observed.borrow_and_update().clone();
        let named = seen.spec().map(|spec| references::named_by(&spec)).unwrap_or_default();
        let versions_of =
            |known: &Known| named.iter().map(|(kind, name)| known.version_of(*kind, name)).collect::<Vec<_>>();
        // Noted before they are read, so that no change falls between.
        let before = versions_of(&known.borrow_and_update());
        let is_superseded = |now: &Observed| {
            // A standby may have resolved a tag at another moment than the leader, and then follows it.
            let serving = loaded.borrow().serving.as_ref().map(|version| version.digest.clone());
            let is_repinned = now.pin().is_some() && now.pin() != seen.pin() && now.pin() != serving;
            now.object.meta.generation != seen.object.meta.generation || is_repinned
        };
        let converge = async {
            converge(shared, &seen, loaded).await;
            std::future::pending().await
        };
        tokio::select! {
            Ok(_) = observed.wait_for(is_superseded) => {}
            Ok(_) = known.wait_for(|now| versions_of(now) != before) => {}
            () = converge => {}
        }
    }
}

/// Tries until it works, or until only an edit can help.
async fn converge(shared: &Shared, seen: &Observed, loaded: &watch::Sender<Loaded>) {
    let (generation, started) = (seen.object.meta.generation, Instant::now());
    // The version that waits for its check to pass. It is not built again, so a bad store costs the registry nothing.
    let mut candidate = None;
    loop {
        let current = loaded.borrow().serving.clone();
        let (serving, result) = {
            let mut attempt = pin!(attempt(shared, seen, current, &mut candidate));
            let is_known = loaded.borrow().outcome.as_ref().is_some_and(|(known, _)| *known == generation);
            tokio::select! {
                done = &mut attempt => done,
                () = sleep(SLOW_LOAD), if !is_known => {
                    loaded.send_modify(|loaded| loaded.outcome = Some((generation, Outcome::Loading)));
                    attempt.await
                }
            }
        };
        let outcome = Some((generation, result.clone().map_or_else(Outcome::Failed, |()| Outcome::Ready)));
        let is_news = loaded.borrow().outcome != outcome;
        loaded.send_modify(|loaded| {
            // An edit that leaves the driver as it is says nothing about its store.
            if !serving.as_ref().is_some_and(|version| loaded.is_served_by(version)) {
                loaded.store = StoreHealth::Up;
            }
            (loaded.serving, loaded.outcome) = (serving, outcome);
        });
        let Err(failure) = result else { return };
        if is_news {
            tracing::warn!(reason = failure.reason, "the driver is not ready: {}", failure.message);
        }
        let asked = match failure.remedy {
            Remedy::Edit | Remedy::Arrival => return,
            Remedy::Retry => Duration::ZERO,
            Remedy::RetryAfter(wait) => wait,
        };
        // In proportion to how long it has been failing, so that a short outage costs a short wait.
        let delay = (started.elapsed() / 4).clamp(SHORTEST_RETRY, LONGEST_RETRY);
        sleep(delay.mul_f64(0.75 + fastrand::f64() / 2.0).max(asked)).await;
    }
}

/// Gives the version that serves from now on, and whether that is the present spec in good order.
async fn attempt(
    shared: &Shared,
    seen: &Observed,
    current: Option<Version>,
    candidate: &mut Option<Version>,
) -> (Option<Version>, Result<(), Failure>) {
    let built = match candidate.take() {
        Some(version) => Ok(Ok(version)),
        // A panic over something that a registry sent must not end the driver's task.
        None => AssertUnwindSafe(build(shared, seen, current.as_ref())).catch_unwind().await,
    };
    let crashed =
        |_| Err(Failure::new(Remedy::Retry, "LoadFailed", "spec.source", "loading crashed; see the controller's log"));
    let version = match built.unwrap_or_else(crashed) {
        Ok(version) if version.is_good => return (Some(version), Ok(())),
        Ok(version) => candidate.insert(version).clone(),
        Err(failure) => return (current, Err(failure)),
    };
    let Err(error) = version.serving.driver.check().await else {
        tracing::info!(
            digest = version.digest,
            version = version.serving.driver.description().version,
            "the driver is ready"
        );
        let warnings = version.ask_for_warnings().await;
        return (Some(version.proven().with_warnings(warnings)), Ok(()));
    };
    let message = format!("the driver's check failed: {}", error.message);
    let failure = Failure { reason: error.reason, message, remedy: Remedy::Retry };
    // With nothing better, a store that is merely away should not keep its driver from trying.
    let may_pass = matches!(error.kind, ErrorKind::Retry | ErrorKind::RetryAfter(_));
    (current.filter(|current| current.is_good).or(may_pass.then_some(version)), Err(failure))
}

async fn build(shared: &Shared, seen: &Observed, current: Option<&Version>) -> Result<Version, Failure> {
    let spec_hash = seen.spec_hash();
    let own_pin = current.filter(|version| version.spec_hash == spec_hash).map(|version| version.digest.clone());
    let pin = seen.pin().or(own_pin);
    Version::build(shared, &seen.object.meta.name, &seen.spec()?, &spec_hash, pin.as_deref(), current).await
}
