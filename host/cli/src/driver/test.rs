//! `test`: the conformance kit.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bucketwright_conformance::{AppToken, CHECKS, Check, Error, Kit, Options};
use bucketwright_sandbox::{Interceptor, Module, Setup};
use tracing::level_filters::LevelFilter;

use super::inputs::{StoreArgs, with_flag_hint};
use super::source::Source;
use super::{interrupt, trace};
use crate::files::{read_file, read_text};
use crate::output::{Format, remark};

const MAX_PATIENCE: Duration = Duration::from_secs(3600);
const MAX_RECORDING_SIZE: usize = 256 << 20;
const NOT_WITH_REPLAY: [&str; 16] = [
    "record",
    "thorough",
    "inventory",
    "patience",
    "config",
    "config_file",
    "secret",
    "secret_file",
    "token_file",
    "app_token_file",
    "manifest",
    "allow_host",
    "ca_bundle",
    "client_certificate",
    "bucket_parameter",
    "account_parameter",
];

#[derive(clap::Args)]
#[command(after_long_help = list_of_checks())]
pub(super) struct Args {
    /// Run only the checks whose names contain this, such as faults/ or read-only. --help lists them
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave out the checks whose names contain this
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    skip: Vec<String>,
    /// Also purge a large bucket, and wait for quotas and usage that lag, up to ten times --patience
    #[arg(long)]
    thorough: bool,
    /// How long the store may take to show a change
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = humantime::parse_duration)]
    patience: Duration,
    /// A shell command that lists the store's buckets, accounts and policies. After each check, none of the kit's
    /// names may be in its output
    #[arg(long, value_name = "COMMAND")]
    inventory: Option<String>,
    /// A ServiceAccount's token that the store trusts. The kit grants to that ServiceAccount, and uses the access
    #[arg(long, value_name = "FILE")]
    app_token_file: Option<PathBuf>,
    /// Also write the results here, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Keep the run's exchanges in this file, with stand-ins for its secrets. Read it before you publish it
    #[arg(long, value_name = "FILE", conflicts_with_all = ["thorough", "inventory", "app_token_file"])]
    record: Option<PathBuf>,
    /// Answer every request from a file that --record wrote, with no store. The config comes from that file
    #[arg(long, value_name = "FILE", conflicts_with_all = NOT_WITH_REPLAY)]
    replay: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    store: StoreArgs,
}

fn list_of_checks() -> String {
    let lines: String = CHECKS.iter().map(|check| format!("\n  {:<26} {}", check.name, check.promise)).collect();
    format!("Checks:{lines}")
}

fn read_app_token(file: &Path) -> Result<AppToken> {
    AppToken::parse(&read_text(file)?).with_context(|| {
        format!(
            "{} is not a ServiceAccount's token; `kubectl create token NAME --audience ...` prints one",
            file.display()
        )
    })
}

impl Args {
    fn chosen(&self) -> Result<Vec<&'static Check>> {
        let names_none = |text: &&String| !CHECKS.iter().any(|check| check.name.contains(text.as_str()));
        if let Some(text) = self.only.iter().chain(&self.skip).find(names_none) {
            bail!("no check has {text:?} in its name; `bucketwright driver test --help` lists them");
        }
        let is_in = |texts: &[String], check: &Check| texts.iter().any(|text| check.name.contains(text.as_str()));
        let is_chosen =
            |check: &&Check| (self.only.is_empty() || is_in(&self.only, check)) && !is_in(&self.skip, check);
        let chosen: Vec<_> = CHECKS.iter().filter(is_chosen).collect();
        if chosen.is_empty() {
            bail!("--skip leaves no check to run");
        }
        Ok(chosen)
    }

    async fn kit(&self, module: &Module, interceptor: Option<Arc<dyn Interceptor>>) -> Result<Result<Kit, Error>> {
        let description = module.describe().await?;
        if let Some(file) = &self.replay {
            let recording = serde_json::from_slice(&read_file(file, MAX_RECORDING_SIZE)?)
                .with_context(|| format!("{} is not a file that --record wrote", file.display()))?;
            let setup = Setup { name: description.name, limits: self.store.limits()?, interceptor, ..Setup::default() };
            return Ok(Kit::replaying(module, setup, recording).await);
        }
        let setup = Setup { interceptor, ..self.store.setup(&description)? };
        let options = Options {
            patience: self.patience.min(MAX_PATIENCE),
            thorough: self.thorough,
            inventory: self.inventory.clone(),
            app_token: self.app_token_file.as_deref().map(read_app_token).transpose()?,
            bucket_parameters: self.store.bucket_parameters(&description)?,
            account_parameters: self.store.account_parameters(&description)?,
        };
        let Some(file) = &self.record else { return Ok(Kit::new(module, setup, options).await) };
        // A bad path shows before the run.
        fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(file)
            .with_context(|| format!("cannot write {}", file.display()))?;
        Ok(Kit::recording(module, setup, options).await)
    }
}

pub(super) async fn run(args: Args, format: Format) -> Result<ExitCode> {
    let checks = args.chosen()?;
    let module = args.source.load_with(args.store.backtrace).await?.module;
    // Most of what a driver would log here is about faults that the kit made.
    let interceptor =
        trace::start(args.store.trace, if args.store.backtrace { LevelFilter::ERROR } else { LevelFilter::OFF });
    let write_junit = |xml: &str| match &args.junit {
        Some(file) => fs::write(file, xml).with_context(|| format!("cannot write {}", file.display())),
        None => Ok(()),
    };
    // A bad path shows before the run, and an earlier report is not taken for this one.
    write_junit("")?;
    let kit = match args.kit(&module, interceptor).await? {
        Err(Error::Unusable(error)) => bail!("nothing was tested, because check failed: {}", with_flag_hint(&error)),
        kit => kit?,
    };

    let report = kit.run(&checks, &interrupt::watch(kit.prefix())?, |result| format.progress(result)).await;
    format.print(&report, format_args!("\n{report}"))?;
    write_junit(&report.junit()?)?;
    if let Some((file, (recording, left_out))) =
        args.record.as_ref().and_then(|file| Some((file, kit.take_recording()?)))
    {
        fs::write(file, serde_json::to_vec_pretty(&recording)?)
            .with_context(|| format!("cannot write {}", file.display()))?;
        if !left_out.is_empty() {
            remark(format_args!(
                "Not recorded, since a reply that is not text could hide a secret: {}",
                left_out.join(", ")
            ));
        }
    }
    Ok(ExitCode::from(if report.interrupted { interrupt::STATUS } else { u8::from(!report.passed()) }))
}
