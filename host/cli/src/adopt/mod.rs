//! `bucketwright adopt`: what would become of a cluster's objects if the controller took over. It only reads.

mod drivers;
mod findings;
mod losses;
mod restrictions;

use std::{collections::BTreeSet, fmt::Write};

use anyhow::{Result, bail, ensure};
use bucketwright_api::{Api, Kind};
use bucketwright_controller::rivals::Rival;
use bucketwright_lifecycle::adapter;
use serde::Serialize;
use serde_json::Value;

use self::findings::{Finding, Verdict};
use crate::{connection::Connection, output::Format, snapshot::Snapshot, terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Text is YAML: the findings as comments, then the BucketDrivers to complete and apply
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    /// What to do before starting the controller.
    first: Vec<String>,
    objects: Vec<Finding>,
    bucket_drivers: Vec<Value>,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let snapshot = Snapshot::read(&args.connection.client().await?, "").await?;
    ensure!(
        !snapshot.apis.is_empty(),
        "neither COSI nor ObjectBucketClaim is installed, so there is nothing to take over"
    );
    if let Some(kind) = snapshot.denied.iter().find(|kind| kind.api().is_some() || **kind == Kind::BucketDriver) {
        bail!(
            "you may not list {} in all namespaces, so the answer would be incomplete; run this as a cluster admin",
            kind.plural()
        );
    }
    let proposal = drivers::Proposal::for_classes_of(&snapshot);
    let plan = Plan {
        first: preconditions(&snapshot),
        objects: findings::survey(&snapshot, &proposal),
        bucket_drivers: proposal.manifests(),
    };
    let text = match args.output {
        Format::Text => as_yaml(&plan)?,
        Format::Json => serde_json::to_string_pretty(&plan)?,
    };
    terminal::line(text.trim_end())
}

fn preconditions(snapshot: &Snapshot) -> Vec<String> {
    let mut first = Vec::new();
    if snapshot.missing.contains(&Kind::BucketDriver) {
        first.push(
            "Install Bucketwright's own CRDs, and keep the present ones: bucketwright crds | kubectl apply -f -"
                .to_owned(),
        );
    }
    match &snapshot.rivals {
        Some(rivals) => first.extend(rivals.iter().map(how_to_stop)),
        None => first.push(
            "Stop every COSI controller and sidecar. You may not list Leases, so none could be looked for".to_owned(),
        ),
    }
    first.extend(other_provisioners(snapshot).iter().map(|name| match drivers::is_ceph(name) {
        true => format!(
            "Stop Rook's provisioner {name}: set ROOK_DISABLE_OBJECT_BUCKET_CLAIM=true on its operator's Deployment"
        ),
        false => format!("Stop the provisioner {name}. It holds no Lease, so the controller can't tell that it runs"),
    }));
    first
}

/// The provisioners of ObjectBucketClaims that StorageClasses name, and that are no BucketDriver's own name.
fn other_provisioners(snapshot: &Snapshot) -> BTreeSet<String> {
    let ours = snapshot.driver_entries();
    let named = |item| {
        let class = adapter::of(Api::Obc).class(item).ok()?;
        drivers::is_for_buckets(snapshot, Api::Obc, item, &class).then_some(class.driver_name)
    };
    let names = snapshot.all(Kind::Class(Api::Obc)).filter_map(named);
    names.filter(|name| ours.iter().all(|driver| driver.name != *name)).collect()
}

fn how_to_stop(rival: &Rival) -> String {
    let (api, namespace) = (rival.api.name(), rival.namespace());
    let stop = format!("Stop the controller that holds the Lease {}", rival.lease);
    if rival.always_counts() {
        return format!("{stop}. Until then Bucketwright holds off from {api}");
    }
    format!(
        "{stop}. Bucketwright ignores this Lease unless it runs in {namespace} or the chart's upstreamNamespaces lists \
         {namespace}. List it if only admins can write there, so that it holds off from {api} meanwhile"
    )
}

fn as_yaml(plan: &Plan) -> Result<String> {
    let mut lines = vec!["Nothing has been changed.".to_owned()];
    if !plan.first.is_empty() {
        lines.extend([String::new(), "First:".to_owned()]);
        lines.extend(plan.first.iter().map(|step| format!("  {step}")));
    }
    for verdict in [Verdict::Served, Verdict::Mended, Verdict::Reported, Verdict::LeftAlone] {
        let found: Vec<_> = plan.objects.iter().filter(|finding| finding.verdict == verdict).collect();
        if !found.is_empty() {
            lines.extend([String::new(), format!("{} ({}):", verdict.heading(), found.len())]);
            lines.extend(found.iter().map(|finding| format!("  {} {}: {}", finding.kind, finding.name, finding.why)));
        }
    }
    let losses_of =
        |it: &Finding| Vec::from_iter(it.losses.iter().map(|loss| format!("  {} {}: {loss}", it.kind, it.name)));
    let losses: Vec<_> = plan.objects.iter().flat_map(losses_of).collect();
    if !losses.is_empty() {
        lines.extend([String::new(), format!("Would stop working ({}):", losses.len())].into_iter().chain(losses));
    }
    lines.push(String::new());
    lines.push(match plan.bucket_drivers.len() {
        0 => "Every class has its BucketDriver.".to_owned(),
        _ => format!("Fill in each {}, make the Secrets that are named, and apply:", drivers::BLANK),
    });

    let mut text = String::new();
    for line in lines {
        // Tenants' text must not end the comment, since this is meant to be applied.
        let line = terminal::printable(&line).replace(['\u{2028}', '\u{2029}'], " ");
        writeln!(text, "{}", format!("# {line}").trim_end())?;
    }
    for manifest in &plan.bucket_drivers {
        write!(text, "---\n{}", serde_saphyr::to_string(manifest)?)?;
    }
    Ok(text)
}
