//! `cargo xtask`: the repository's chores, each with the set-up that it needs.

mod ceph;
mod conda;
mod go;
mod guests;
mod host;
mod image;
mod lint;
mod manifests;
mod release;
#[path = "../../../host/cli/src/driver/build/rust_flags.rs"]
mod rust_flags;
mod shell;
mod steps;
mod test;
mod tools;
mod wasm_target;

use anyhow::Result;
use clap::Parser;

use crate::{shell::Folders, steps::Steps, test::Scope, tools::Group};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Take a claim from creation to deletion, on a local control plane and MinIO
    Demo {
        /// Stay up afterwards, and print the KUBECONFIG to play with
        #[arg(long)]
        keep: bool,
    },
    /// Run all tests, and print how long each step took
    Test {
        /// Only the unit tests, a short simulation, and the main cluster tests on MinIO
        #[arg(long, conflicts_with = "args")]
        quick: bool,
        /// Passed to `cargo test`, such as `--test operator chart`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Run the lints, all tests and the install test, as CI does
    Ci,
    /// Install and build what the tests need, and run nothing
    Build,
    /// Measure a release build against the floor that the API server sets
    #[command(disable_help_flag = true)]
    Bench {
        /// Passed to the benchmark; try `--help`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Check formatting, lints and types
    Lint,
    /// Build the binary and the drivers for release, into dist/
    Dist,
    /// Assemble the container image
    Image(image::Options),
    /// Gather the binary, the image, the chart, the drivers and their checksums in dist/VERSION
    Release(release::Options),
    /// Regenerate the chart's CRDs and the plain manifests
    Manifests(manifests::Options),
    /// Build the drivers and the test guests
    Guests {
        /// Only these, by folder name, such as `ceph-rgw`
        names: Vec<String>,
    },
    /// Install the programs that tests run into the cache folder
    Tools {
        /// Only these groups
        groups: Vec<Group>,
    },
}

fn main() -> Result<()> {
    let task = Task::parse();
    let folders = &Folders::find()?;
    match task {
        Task::Demo { keep } => host::demo(folders, keep),
        Task::Test { quick: true, .. } => test::run(folders, Scope::Quick),
        Task::Test { args, .. } if args.is_empty() => test::run(folders, Scope::All),
        Task::Test { args, .. } => test::run_chosen(folders, &args),
        Task::Ci => test::run(folders, Scope::Ci),
        Task::Build => Steps::report(|steps| test::prepare(steps, folders, &[])),
        Task::Bench { args } => host::bench(folders, &args),
        Task::Lint => lint::run(folders),
        Task::Dist => host::dist(folders).map(drop),
        Task::Image(options) => image::run(folders, options),
        Task::Release(options) => release::run(folders, options),
        Task::Manifests(options) => manifests::run(folders, options),
        Task::Guests { names } => guests::build(folders, &names),
        Task::Tools { groups } => tools::install(folders, &groups),
    }
}
