//! Runs the real lifecycle, cache and adapters against a model cluster and store, on a virtual clock.
//!
//! A seed decides a whole history: the API, the classes, what users do, which faults strike, and the order of every
//! await. To see one again, step by step:
//!
//! ```text
//! SEED=123 cargo test --profile simulation -p simulation replay -- --nocapture
//! ```

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a mistake in the model should fail the test"
)]

mod checker;
mod clock;
mod cluster;
mod driver;
mod history;
mod host;
mod link;
mod loader;
mod manifests;
mod network;
mod plan;
mod rollback;
mod store;
mod time;
mod upstream;
mod users;
mod watch;
mod world;

use std::{collections::BTreeMap, num::NonZero, ops::Range, panic, sync::Arc, thread};

use bucketwright_driver::Driver;
use bucketwright_lifecycle::Cluster;
use parking_lot::Mutex;

pub use crate::checker::Violation;
use crate::world::World;

/// Stands between the lifecycle and the world, so that a test can plant a bug there.
#[derive(Clone, Copy)]
pub struct Wrappers {
    pub cluster: fn(Arc<dyn Cluster>) -> Arc<dyn Cluster>,
    pub driver: fn(Arc<dyn Driver>) -> Arc<dyn Driver>,
}

impl Wrappers {
    pub const NONE: Self = Self { cluster: |cluster| cluster, driver: |driver| driver };
}

#[derive(Default)]
pub struct Findings {
    /// By seed.
    pub violations: BTreeMap<u64, Violation>,
    /// In how many histories each fault and feature came up.
    pub seen: BTreeMap<&'static str, u64>,
}

/// Runs a history for each seed, on every core.
pub fn explore(seeds: Range<u64>, wrappers: Wrappers) -> Findings {
    let (seeds, findings) = (Mutex::new(seeds), Mutex::new(Findings::default()));
    let next_seed = || seeds.lock().next();
    let work = || {
        while let Some(seed) = next_seed() {
            let mut world = World::new(seed, wrappers, false);
            let verdict = panic::catch_unwind(panic::AssertUnwindSafe(|| world.live_through()))
                .unwrap_or_else(|_| Err(Violation::Stuck("it panicked".into())));
            let mut findings = findings.lock();
            findings.violations.extend(verdict.err().map(|violation| (seed, violation)));
            world.into_seen().into_iter().for_each(|what| *findings.seen.entry(what).or_default() += 1);
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    findings.into_inner()
}

/// One history's trace, which ends at its violation if it has one.
pub fn replay(seed: u64, wrappers: Wrappers) -> (String, Result<(), Violation>) {
    let mut world = World::new(seed, wrappers, true);
    let verdict = world.live_through();
    (world.log.unwrap_or_default().join("\n"), verdict)
}
