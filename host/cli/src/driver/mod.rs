//! `bucketwright driver`: what a vendor needs, from an empty folder to a manifest, with no cluster.

mod build;
mod inputs;
mod inspect;
mod interrupt;
mod language;
mod manifest;
pub(crate) mod manifest_file;
mod new;
mod run;
pub(crate) mod source;
mod test;
mod trace;
pub(crate) mod transfer;
pub(crate) mod yaml;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::output::Format;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// How to print the result
    #[arg(short, long, global = true, value_enum, default_value_t = Format::Text, value_name = "FORMAT")]
    output: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Start a driver project that already passes `test`
    New(new::Args),
    /// Compile a project in Rust, Go or Python to driver.wasm
    Build(build::Args),
    /// Show what a driver is, accepts and imports
    Inspect(inspect::Args),
    /// Call one operation on a store or, given none, take a bucket and a key through a whole life
    Run(run::Args),
    /// Hold a driver to the interface's promises on a store, also when its requests fail
    Test(test::Args),
    /// Upload a driver to an OCI registry
    Push(transfer::PushArgs),
    /// Download a driver from an OCI registry
    Pull(transfer::PullArgs),
    /// Print the objects that install a driver, for `kubectl apply -f -`
    Manifest(manifest::Args),
}

pub(crate) async fn run(Args { command, output }: Args) -> Result<ExitCode> {
    match command {
        Command::Run(args) => return run::run(args, output).await,
        Command::Test(args) => return test::run(args, output).await,
        Command::New(args) => new::run(&args, output)?,
        Command::Build(args) => build::run(&args, output)?,
        Command::Inspect(args) => inspect::run(args, output).await?,
        Command::Push(args) => transfer::push(args, output).await?,
        Command::Pull(args) => transfer::pull(args, output).await?,
        Command::Manifest(args) => manifest::run(args, output).await?,
    }
    Ok(ExitCode::SUCCESS)
}
