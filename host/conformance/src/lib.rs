//! The conformance kit: holds a driver to the promises of `wit/driver.wit`, on a real store.
//!
//! The driver runs in the controller's sandbox. Each check works on buckets and accounts with random names of its own,
//! and removes them however it ends. The kit's own requests, made with granted keys, go only to allowed hosts.

mod checks;
mod exchange;
mod key;
mod lab;
mod leaks;
mod report;
mod tap;
mod tape;
mod verdict;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bucketwright_driver::{Driver, InputKind, Pairs, Requester};
use bucketwright_sandbox::{LoadError, Module, Sandbox, Setup};
use tokio_util::sync::CancellationToken;

pub use checks::{AppToken, CHECKS, Check};
use lab::Lab;
pub use report::{CheckResult, Outcome, Report};
use tap::Tap;
pub use tape::Recording;
use tape::Tape;
use verdict::Stop;

/// A failing check is slow, because it first waits for the store. Checks that fail alike count once.
const MAX_FAILURES: usize = 8;
/// Stands in a recording for what comes before the checks.
const OPENING: &str = "opening";

#[derive(Clone, Debug)]
pub struct Options {
    /// How long an eventually consistent store may take to show a change.
    pub patience: Duration,
    /// Also run what is slow: wait for lagging counters, and purge a large bucket.
    pub thorough: bool,
    /// A shell command that lists the names of the store's buckets, accounts and policies.
    pub inventory: Option<String>,
    /// Lets the kit use a ServiceAccount's access.
    pub app_token: Option<AppToken>,
    pub bucket_parameters: Pairs,
    pub account_parameters: Pairs,
}

impl Options {
    /// How long work in the store's background may take.
    fn lag(&self) -> Duration {
        self.patience * 10
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("the driver's own check of its config and store failed, so nothing was tested: {0}")]
    Unusable(bucketwright_driver::Error),
    #[error("{0}")]
    Recording(String),
}

/// A driver that is ready to be tested.
pub struct Kit {
    module: Module,
    setup: Setup,
    driver: Sandbox,
    tap: Arc<Tap>,
    http: reqwest::Client,
    options: Options,
    who: Requester,
    prefix: String,
    has_store: bool,
    /// Counts the checks, to give each its own names.
    begun: AtomicUsize,
}

fn random_tag() -> String {
    std::iter::repeat_with(|| fastrand::digit(36)).take(8).collect()
}

/// A failure without its circumstances and the names of its check.
fn cause_of(detail: &str, prefix: &str) -> String {
    // A driver's own error is the cause, wherever it came up.
    let call = ["answered retry (", "answered needs-change ("].iter().find_map(|start| detail.find(start));
    let words = detail[call.unwrap_or(0)..].split(' ').filter(|word| !word.contains(prefix));
    words.collect::<Vec<_>>().join(" ")
}

impl Kit {
    /// An interceptor in `setup` gets to observe, and decides nothing.
    pub async fn new(module: &Module, setup: Setup, options: Options) -> Result<Self, Error> {
        Self::with_tape(module, setup, options, None).await
    }

    /// Like [`Self::new`], and keeps every exchange for [`Self::take_recording`].
    pub async fn recording(module: &Module, setup: Setup, options: Options) -> Result<Self, Error> {
        let tape = Tape::blank(&setup, &options).map_err(Error::Recording)?;
        Self::with_tape(module, setup, options, Some(tape)).await
    }

    /// Answers every request from the recording, and sends none. Of `setup`, only the name, limits and interceptor count.
    pub async fn replaying(module: &Module, setup: Setup, recording: Recording) -> Result<Self, Error> {
        let (setup, options) = recording.circumstances(setup).map_err(Error::Recording)?;
        Self::with_tape(module, setup, options, Some(Tape::playing(recording))).await
    }

    async fn with_tape(module: &Module, setup: Setup, options: Options, tape: Option<Tape>) -> Result<Self, Error> {
        let run = tape.as_ref().map_or_else(random_tag, Tape::run);
        tape.iter().for_each(|tape| _ = tape.begin(OPENING));
        let tap = Arc::new(Tap::new(setup.interceptor.clone(), tape));
        let driver = Sandbox::new(module, Setup { interceptor: Some(tap.clone()), ..setup.clone() }).await?;
        let checked = driver.check().await;
        if let Some(difference) = tap.tape.as_ref().and_then(Tape::end) {
            return Err(Error::Recording(format!("in the driver's first check, {difference}")));
        }
        checked.map_err(Error::Unusable)?;
        // A driver cannot get out of the checks by doing nothing: it must also ask for no address and no secret.
        let asks_for_store =
            driver.description().inputs.iter().any(|input| input.locates_store || input.kind == InputKind::Secret);
        let has_store = asks_for_store || tap.requests() > 0;

        let who = Requester { kind: "ConformanceTest".into(), name: run.clone(), ..Requester::default() };
        let (http, prefix) = (setup.http_client()?, format!("bwkit-{run}"));
        Ok(Self {
            module: module.clone(),
            setup,
            driver,
            tap,
            http,
            options,
            who,
            prefix,
            has_store,
            begun: AtomicUsize::new(0),
        })
    }

    /// What was recorded, with stand-ins for its secrets, and the checks that had to be left out.
    pub fn take_recording(&self) -> Option<(Recording, Vec<String>)> {
        self.clear_cache();
        self.tap.tape.as_ref().map(Tape::take)
    }

    fn clear_cache(&self) {
        let values = self.driver.clear_cache();
        self.tap.tape.iter().for_each(|tape| tape.learn_secrets(&values));
    }

    /// Starts the name of everything that the kit creates.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Runs the checks one after another. Once `stop` is cancelled, it cleans up and returns.
    pub async fn run(
        &self,
        checks: &[&Check],
        stop: &CancellationToken,
        mut progress: impl FnMut(&CheckResult),
    ) -> Report {
        let description = self.driver.description();
        let mut report = Report {
            driver: description.name.clone(),
            version: description.version.clone(),
            digest: self.module.digest().to_owned(),
            prefix: self.prefix.clone(),
            has_store: self.has_store,
            used_inventory: self.options.inventory.is_some(),
            interrupted: false,
            checks: Vec::new(),
            left_behind: Vec::new(),
        };
        let mut causes = BTreeSet::new();
        for check in checks {
            let started = Instant::now();
            let ended = if causes.len() < MAX_FAILURES {
                self.run_one(check, stop, &mut report.left_behind).await
            } else {
                Some((Outcome::Skipped, format!("not run, after {MAX_FAILURES} different failures")))
            };
            let Some((outcome, detail)) = ended else {
                report.interrupted = true;
                break;
            };
            causes.extend((outcome == Outcome::Failed).then(|| cause_of(&detail, &self.prefix)));
            let seconds = started.elapsed().as_secs_f64();
            let result = CheckResult { name: check.name, promise: check.promise, outcome, detail, seconds };
            progress(&result);
            report.checks.push(result);
        }
        report
    }

    /// Nothing if it was interrupted.
    async fn run_one(
        &self,
        check: &Check,
        stop: &CancellationToken,
        left_behind: &mut Vec<String>,
    ) -> Option<(Outcome, String)> {
        if check.needs_store && !self.has_store {
            return Some((Outcome::Skipped, "the driver has no store".into()));
        }
        let tape = self.tap.tape.as_ref();
        if tape.is_some_and(|tape| !tape.begin(check.name)) {
            return Some((Outcome::Skipped, "it is not in the recording".into()));
        }
        self.clear_cache();
        let lab = Lab::new(self, tape.map_or_else(|| self.begun.fetch_add(1, Relaxed), Tape::number));
        let checked = self.run_in(&lab, check, stop, left_behind);
        let Some(tape) = tape else { return checked.await };
        let ended = tokio::select! {
            biased;
            () = tape.diverged() => Some((Outcome::Failed, String::new())),
            ended = checked => ended,
        };
        self.tap.reset();
        match (ended?, tape.end()) {
            // A check that fails by itself leaves the rest of its recording unused.
            ((Outcome::Failed, why), _) if !why.is_empty() => Some((Outcome::Failed, why)),
            (_, Some(difference)) => Some((Outcome::Failed, difference)),
            (ended, None) => Some(ended),
        }
    }

    async fn run_in<'a>(
        &self,
        lab: &'a Lab<'a>,
        check: &Check,
        stop: &CancellationToken,
        left_behind: &mut Vec<String>,
    ) -> Option<(Outcome, String)> {
        // A request that is abandoned in flight could land after the clean-up.
        let interruption = async {
            stop.cancelled().await;
            drop(lab.in_flight.write().await);
        };
        let verdict = tokio::select! {
            biased;
            () = interruption => None,
            verdict = (check.run)(lab) => Some(verdict),
        };
        let left = lab.clean_up(matches!(verdict, Some(Ok(())))).await;
        left_behind.extend(left.iter().map(|(what, _)| what.clone()));

        let mut verdict = verdict?;
        if !matches!(verdict, Err(Stop::Failed(_))) {
            if let Some((what, why)) = left.first() {
                verdict = Err(Stop::Failed(format!("cleaning up {what}: {why}")));
            } else if let Some(command) = self.options.inventory.as_ref().filter(|_| lab.has_used_names()) {
                let is_clean = lab.eventually(async || leaks::inventory_lacks(command, &lab.prefix).await);
                let is_clean = stop.run_until_cancelled(is_clean).await?;
                verdict = is_clean.map_err(|stop| stop.during("after everything was revoked and deleted")).and(verdict);
            }
        }
        Some(match verdict {
            Ok(()) => (Outcome::Passed, lab.notes()),
            Err(Stop::Failed(why)) => (Outcome::Failed, why),
            Err(Stop::Skipped(why)) => (Outcome::Skipped, why),
        })
    }
}
