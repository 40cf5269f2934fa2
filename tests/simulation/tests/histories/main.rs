//! `cargo xtask test` runs these optimised. `HISTORIES` and `FIRST_SEED` choose other histories, and `SEED` replays one.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "tests fail by panicking")]

mod planted_bugs;

use std::{env, time::Instant};

use simulation::{Wrappers, explore, replay};

/// A history spends a fifth of its time in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const HISTORIES: u64 = 10_000;

const APIS: &[&str] = &["cosi-v1alpha1", "cosi-v1alpha2", "obc"];

const FAULTS: &[&str] = &[
    "crash at an API write",
    "crash at a store write",
    "two leaders",
    "stale cache",
    "dropped watch events",
    "conflict",
    "slow request",
    "API failure",
    "lost API reply",
    "API write lands late",
    "store failure",
    "lost store reply",
    "store write lands late",
    "etcd restored under a live host",
    "cache asks for a list",
    "wrong clock",
];

const EDITS: &[&str] = &[
    "re-created under the same name",
    "edited spec",
    "kubectl replace",
    "forged hint",
    "deleted Secret",
    "deleted namespace",
    "garbage collection",
    "claim refused",
    "access refused",
    "orphan",
    "namesake binds an orphan",
    "our annotation removed",
    "our finalizer removed",
    "named another's claim",
    "oversized value",
    "bad template",
    "squatted Secret",
    "edited Secret",
    "write refused in a namespace",
    "misspelt protection",
    "limit on a class",
    "limit on a Bucket",
    "store moved",
    "driver points at another store",
    "second Bucket for one bucket",
];

/// The checker notes each of these where it has judged the result.
const FEATURES: &[&str] = &[
    "purge",
    "retained",
    "static binding",
    "revoke on deletion",
    "revoke with the claim",
    "access deleted with its claim",
    "claim waits for its access",
    "one key for two buckets",
    "rotation on demand",
    "rotation on schedule",
    "expiring key renewed",
    "overlap ran out",
    "oldest held key revoked",
    "read-only key",
    "write-only key",
    "mode narrowed",
    "limit narrowed",
    "held for another Bucket",
    "quota",
    "waits for a place in a budget",
    "waits for bytes of a budget",
    "revoke on demand",
    "key to a prefix",
    "prefix narrowed",
    "key to a further claim",
    "further claim taken off the list",
    "key that keeps versions",
    "public reads",
    "class's lifecycle rule",
    "object lock",
    "shared bucket",
    "consent withdrawn",
    "undo window ran out",
    "restore-to",
    "protected",
    "purge forbidden",
    "Secret template",
    "restore",
    "takeover by another cluster",
    "upstream's objects",
];

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

fn assert_holds(seed: u64) -> String {
    let (trace, verdict) = replay(seed, Wrappers::NONE);
    if let Err(violation) = verdict {
        panic!(
            "{trace}\n\n{violation}\nReplay it with: SEED={seed} cargo test --profile simulation -p simulation replay"
        );
    }
    trace
}

#[test]
#[cfg_attr(debug_assertions, ignore = "needs --profile simulation")]
fn every_history_keeps_the_promises() {
    let (first, count) = (setting("FIRST_SEED").unwrap_or(0), setting("HISTORIES").unwrap_or(HISTORIES));
    let began = Instant::now();
    let findings = explore(first..first + count, Wrappers::NONE);
    println!("{count} histories in {:.1?}, and in how many each thing happened: {:#?}", began.elapsed(), findings.seen);
    for (seed, violation) in &findings.violations {
        println!("SEED={seed} {violation}");
    }
    if let Some(seed) = findings.violations.keys().next() {
        assert_holds(*seed);
        panic!("SEED={seed} failed, and passed when it was replayed");
    }
    for what in [APIS, FAULTS, EDITS, FEATURES].concat() {
        let times = findings.seen.get(what).copied().unwrap_or_default();
        assert!(times >= count / 1000, "only {times} of {count} histories had {what:?}");
    }
}

/// Rare histories that once failed. A change to what a seed draws makes them other histories.
#[test]
fn histories_that_found_a_bug_hold() {
    let found = [
        (22_500, "a changed hint hides a deleted claim's ObjectBucket from a cache that lags"),
        (37_267, "after a restore of etcd the cache drops a claim that nobody has deleted"),
        (38_398, "a deleted claim waits for good on an access whose hint was removed"),
        (40_409, "a deletion that a restore of etcd has undone leaves a record that nothing checked"),
        (42_750, "a key that expired before it could be saved is published"),
        (456_713, "a published key is revoked because its record does not say so yet"),
        (582_430, "an old version of a claim that has gone gets a second ObjectBucket"),
        (684_840, "a guest's revoked account is taken over for a claim of its own namespace"),
    ];
    for (seed, bug) in found {
        assert_eq!(replay(seed, Wrappers::NONE).1, Ok(()), "SEED={seed} once showed that {bug}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in setting("SEED").map_or(0..5, |seed| seed..seed + 1) {
        let trace = assert_holds(seed);
        println!("{trace}");
        assert!(trace == assert_holds(seed), "SEED={seed} gave two different traces");
    }
}
