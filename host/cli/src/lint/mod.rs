//! `bucketwright lint`.

mod document;
mod drivers;
mod files;
mod kinds;
mod report;
mod rules;
mod schema;
mod spelling;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use bucketwright_api::Kind;

use self::{drivers::Modules, report::Report, rules::Knowledge};
use crate::{
    connection::{Connection, check_name},
    output::{Format, harmless_json},
    snapshot::Snapshot,
};

#[derive(clap::Args)]
#[command(
    after_help = "It exits with 0 if it finds nothing, and with 1 otherwise. Objects of other kinds are passed over."
)]
pub(crate) struct Args {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none [default: with --cluster the kubeconfig's, and otherwise any]
    #[arg(long, short)]
    namespace: Option<String>,
    /// Also consult the cluster's classes, drivers, claims and budgets. It changes nothing there
    #[arg(long)]
    cluster: bool,
    /// The files are all there is, so a name that none of them defines is a mistake
    #[arg(long)]
    complete: bool,
    #[command(flatten)]
    modules: Modules,
    /// How the result is written
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let mut report = Report::default();
    let documents = files::read_all(&args.paths, &mut report)?;
    let client = if args.cluster { Some(args.connection.client().await?) } else { None };
    let namespace = args.namespace.as_deref().or(client.as_ref().map(|client| client.default_namespace()));
    let namespace = namespace.map(check_name).transpose()?.unwrap_or_default();
    let manifests = kinds::manifests(&documents, namespace, &mut report);
    let mut snapshot = None;
    if let Some(client) = &client {
        let mut read = Snapshot::read(client, "").await?;
        // A tenant may look only at its own namespace.
        if read.apis.iter().any(|api| read.denied.contains(&Kind::Claim(*api))) {
            read = Snapshot::read(client, namespace).await?;
        }
        ensure!(!read.apis.is_empty(), "the cluster has neither COSI nor ObjectBucketClaim; leave out --cluster");
        for namespace in rules::namespaces_of(&manifests) {
            read.read_namespace(client, namespace).await?;
        }
        snapshot = Some(read);
    }
    let knowledge = Knowledge { snapshot: snapshot.as_ref(), is_complete: args.complete, namespace };
    let drivers = args.modules.check_drivers(&documents, &manifests, knowledge.snapshot, &mut report).await;
    rules::check(&manifests, drivers, &knowledge, &mut report);
    report.finish(manifests.iter().filter(|manifest| manifest.item.key.kind() != Kind::Namespace).count());
    args.output.print(&harmless_json(&report)?, &report)?;
    Ok(if report.findings.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
