//! The `bucketwright` binary.

mod admission_policy;
mod adopt;
mod connection;
mod crds;
mod driver;
mod driver_entry;
mod files;
mod import;
mod inventory;
mod lint;
mod live;
mod logging;
mod output;
mod preview;
mod restore;
mod serve;
mod snapshot;
mod status;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// After a backlog, a third of glibc's heap is gaps that it can't use or give back.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "bucketwright", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller
    Serve(Box<serve::Args>),
    /// Show drivers and claims, and say what is stuck and why
    Status(status::Args),
    /// Check manifests by the controller's own rules, before they are applied
    Lint(lint::Args),
    /// Say what deleting a claim or a namespace would destroy, keep and revoke
    Preview(preview::Args),
    /// List the buckets and accounts on a store, and say whose each one is
    Inventory(inventory::Args),
    /// Print claims for buckets that are already on a store. The buckets stay as they are
    Import(import::Args),
    /// Give a bucket a claim again, after its claim was deleted
    Restore(restore::Args),
    /// Plan a takeover from another provisioner, and print the BucketDrivers that it needs. It changes nothing
    Adopt(adopt::Args),
    /// Print Bucketwright's own CRDs, and those of each API named
    Crds(crds::Args),
    /// Print a ValidatingAdmissionPolicy with which `kubectl apply` warns of a misspelt option
    AdmissionPolicy,
    /// Write, test and ship a storage driver, with no cluster
    Driver(Box<driver::Args>),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    // The work between two waits is so brief that handing it to another thread costs more than it saves. What does
    // compute, such as a busy driver or the compiler, runs on blocking threads.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(command));
        // A compile can't be cancelled, and may take minutes.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(args) => serve::run(*args).await.map(|()| ExitCode::SUCCESS),
        Command::Status(args) => status::run(args).await,
        Command::Lint(args) => lint::run(args).await,
        Command::Preview(args) => preview::run(args).await.map(|()| ExitCode::SUCCESS),
        Command::Inventory(args) => inventory::run(args).await.map(|()| ExitCode::SUCCESS),
        Command::Import(args) => import::run(args).await.map(|()| ExitCode::SUCCESS),
        Command::AdmissionPolicy => admission_policy::run().map(|()| ExitCode::SUCCESS),
        Command::Restore(args) => restore::run(args).await.map(|()| ExitCode::SUCCESS),
        Command::Adopt(args) => adopt::run(args).await.map(|()| ExitCode::SUCCESS),
        Command::Crds(args) => crds::run(&args).map(|()| ExitCode::SUCCESS),
        Command::Driver(args) => driver::run(*args).await,
        Command::Completions { shell } => completions(shell),
    }
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "bucketwright", &mut script);
    terminal::line(String::from_utf8(script)?.trim_end())?;
    Ok(ExitCode::SUCCESS)
}
