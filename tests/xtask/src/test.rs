//! Runs the tests, with all that they need built and installed first.

use std::{collections::BTreeSet, process::Command};

use anyhow::Result;

use crate::{
    conda, go,
    guests::{self, DRIVERS},
    host, lint,
    shell::{Folders, Run, packages},
    steps::Steps,
    tools::{self, Group},
    wasm_target,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Quick,
    All,
    /// Also the lints, and the install test, which builds the last commit twice more.
    Ci,
}

const TEST: [&str; 3] = ["test", "--workspace", "--no-fail-fast"];
const SIMULATION: [&str; 3] = ["test", "--profile=simulation", "--package=simulation"];

/// The main job, each feature on MinIO, and the upgrade.
const QUICK_CLUSTER_TESTS: [&str; 6] = [
    "main_job::",
    "::minio::",
    "upgrade::under_the_new_crds",
    "--skip=::upstream_cosi_v1",
    "--skip=::rook_obc",
    "--skip=::pruning_obc",
];
const QUICK_HISTORIES: &str = "500";

pub fn run(folders: &Folders, scope: Scope) -> Result<()> {
    let suites = suites(folders)?;
    Steps::report(|steps| {
        prepare(steps, folders, if scope == Scope::Quick { &[Group::Cluster] } else { &[] });
        if steps.has_failed() {
            return;
        }
        steps.run("Unit tests", || cargo_test(folders)?.args(["--lib", "--bins"]).run());
        // Tests on real servers mostly wait, so the work that only computes fits in their gaps.
        steps.side_by_side(|steps| on_servers(steps, folders, scope, &suites), |steps| compute(steps, folders, scope));
    })
}

/// Passes `args` to `cargo test`.
pub fn run_chosen(folders: &Folders, args: &[String]) -> Result<()> {
    Steps::report(|steps| {
        steps.run("Tools", || tools::install(folders, &[]));
        steps.run("Build", || guests::build(folders, &[]).and_then(|()| host::build(folders).map(drop)));
        if !steps.has_failed() {
            steps.run("Tests", || cargo_test(folders)?.args(args).run());
        }
    })
}

/// Installs the given groups of tools, or all if none is given, and builds the host, the guests and the tests.
pub fn prepare(steps: &mut Steps, folders: &Folders, groups: &[Group]) {
    let build = ["build", "--workspace", "--lib", "--bins", "--tests"];
    steps.run("Installer", || conda::build_installer(folders));
    steps.side_by_side(
        |steps| {
            steps.run("Tools", || tools::install(folders, groups));
            steps.run("Build the guests", || guests::build(folders, &[]));
        },
        |steps| steps.run("Build the host and the tests", || folders.cargo().args(build).run()),
    );
}

fn on_servers(steps: &mut Steps, folders: &Folders, scope: Scope, suites: &BTreeSet<String>) {
    for suite in suites.iter().filter(|suite| scope != Scope::Quick || *suite == "cluster") {
        let choice = match (scope, suite.as_str()) {
            (Scope::Quick, _) => &QUICK_CLUSTER_TESTS[..],
            (Scope::Ci, "vendor") => &["--include-ignored"],
            _ => &[],
        };
        // More tests than a small machine has cores, since each waits for much of its time.
        let threads = if suite == "cluster" { "--test-threads=6" } else { "--test-threads=4" };
        let run = || cargo_test(folders)?.args(["--test", suite, "--", threads]).args(choice).run();
        steps.run(&format!("The suite {suite}"), run);
    }
}

/// The simulation is first because it has a build folder of its own. Later steps can make a suite wait for cargo's lock.
fn compute(steps: &mut Steps, folders: &Folders, scope: Scope) {
    let histories = (scope == Scope::Quick).then_some(("HISTORIES", QUICK_HISTORIES));
    steps.run("Simulation", || folders.cargo().args(SIMULATION).envs(histories).run());
    steps.run("The drivers' unit tests", || DRIVERS.cargo(folders)?.args(TEST).run());
    if scope != Scope::Quick {
        steps.run("The Go SDK's unit tests", || go::test(folders));
    }
    if scope == Scope::Ci {
        steps.run("Lints", || lint::run(folders));
    }
    if scope != Scope::Quick {
        steps.run("Examples in documentation", || cargo_test(folders)?.arg("--doc").run());
    }
}

fn cargo_test(folders: &Folders) -> Result<Command> {
    let mut cargo = folders.cargo();
    // Some tests build a driver of their own.
    cargo.args(TEST).envs(wasm_target::provide(folders)?);
    // Most of the servers are written in Go. This trades memory for less time spent collecting garbage.
    cargo.env("GOGC", "400");
    Ok(cargo)
}

/// Every test target but the simulation's.
fn suites(folders: &Folders) -> Result<BTreeSet<String>> {
    let packages = packages(folders.cargo())?;
    let others = packages.iter().filter(|package| package["name"] != "simulation");
    let targets = others.filter_map(|package| package["targets"].as_array()).flatten();
    let tests = targets.filter(|target| target["kind"][0] == "test");
    Ok(tests.filter_map(|target| Some(target["name"].as_str()?.to_owned())).collect())
}
