//! `bucketwright status`.

mod accesses;
mod causes;
mod classes;
mod health;
mod report;
mod survey;
mod text;
mod tree;

use std::process::ExitCode;

use anyhow::{Result, bail};
use bucketwright_api::Kind;

pub(crate) use self::health::{Health, State};
use crate::{
    connection::{Connection, check_name, split_claim},
    output::{Format, harmless_json},
    snapshot::Snapshot,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A claim, as NAME or NAMESPACE/NAME, to show with its class, driver, bucket, accesses and Secrets
    claim: Option<String>,
    /// The namespace to look in [default: the kubeconfig's]
    #[arg(long, short)]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Exit with 1 if anything that is shown is not ready or has a problem
    #[arg(long)]
    check: bool,
    /// How the result is written
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let (namespace, name) = match &args.claim {
        Some(claim) => {
            split_claim(claim, args.namespace.as_deref()).map(|(namespace, name)| (namespace, Some(name)))?
        }
        None => (args.namespace.as_deref(), None),
    };
    let client = args.connection.client().await?;
    let namespace = match namespace {
        Some(namespace) => check_name(namespace)?,
        None if args.all_namespaces => "",
        None => client.default_namespace(),
    };
    let place = if namespace.is_empty() { "any namespace".to_owned() } else { format!("the namespace {namespace}") };

    let mut snapshot = Snapshot::read(&client, namespace).await?;
    if !namespace.is_empty() {
        snapshot.read_namespace(&client, namespace).await?;
    }
    if !snapshot.apis.is_empty() && snapshot.apis.iter().all(|api| snapshot.denied.contains(&Kind::Claim(*api))) {
        let scope = if namespace.is_empty() { "every namespace" } else { &place };
        bail!("you may not list claims in {scope}; name one of yours with --namespace");
    }
    let mut report = survey::survey(&snapshot, namespace);
    if let Some(name) = name {
        report.narrow_to(name);
        if report.is_empty() {
            bail!("there is no claim {name:?} in {place}; `bucketwright status -A` lists all claims");
        }
    }
    let text =
        if name.is_some() { tree::trees(&report) } else { text::overview(&report, namespace.is_empty(), &place) };
    args.output.print(&harmless_json(&report)?, text)?;
    Ok(if args.check && report.has_trouble() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
