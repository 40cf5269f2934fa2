//! `bucketwright preview`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bucketwright_api::{
    Key, Kind,
    record::{AccessRecordSpec, Usage},
};
use bucketwright_controller::cluster_uid;
use bucketwright_lifecycle::{
    dry_run::{DryRun, Fate},
    model::Bucket,
};
use indicatif::BinaryBytes;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    connection::{Connection, check_name, split_claim},
    output::{Format, harmless_json},
    snapshot::Snapshot,
    terminal::printable,
};

#[derive(clap::Args)]
#[command(after_help = "It changes nothing. It needs the right to list claims, accesses, Buckets and AccessRecords \
                        everywhere, since a key can be in any namespace.")]
pub(crate) struct Args {
    /// What would be deleted
    what: What,
    /// The namespace, or the claim as NAME or NAMESPACE/NAME
    name: String,
    /// The claim's namespace [default: the kubeconfig's]
    #[arg(long, short)]
    namespace: Option<String>,
    /// How the result is written
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum What {
    #[value(aliases = ["bucketclaim", "obc"])]
    Claim,
    #[value(alias = "ns")]
    Namespace,
}

/// This is also the JSON, so fields may be added and never changed.
#[derive(Serialize)]
struct Report {
    buckets: Vec<BucketFate>,
    revoked: Vec<Revoked>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BucketFate {
    /// As `namespace/name`.
    claim: String,
    name_on_store: String,
    usage: Option<Usage>,
    fate: &'static str,
    destroy_at: Option<Timestamp>,
    why: Option<String>,
}

#[derive(Serialize)]
struct Revoked {
    kind: &'static str,
    namespace: String,
    name: String,
    keys: usize,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let client = args.connection.client().await?;
    let (namespace, claim) = match args.what {
        What::Namespace => (args.name.as_str(), None),
        What::Claim => {
            let (namespace, name) = split_claim(&args.name, args.namespace.as_deref())?;
            (namespace.unwrap_or(client.default_namespace()), Some(name))
        }
    };
    let mut snapshot = Snapshot::read(&client, "").await?;
    let is_needed = |kind: &&Kind| !matches!(kind, Kind::Secret | Kind::ConfigMap | Kind::Event);
    let denied: Vec<_> = snapshot.denied.iter().filter(is_needed).map(|kind| kind.plural()).collect();
    ensure!(
        denied.is_empty(),
        "a preview needs to list {} everywhere, and you may not; ask an admin. `bucketwright status CLAIM` shows your \
         claim's policy, undo window and keys",
        denied.join(", ")
    );
    snapshot.read_namespace(&client, check_name(namespace)?).await?;
    let is_deleted = |key: &Key| match (key.kind(), claim) {
        (Kind::Claim(_), Some(name)) => key.namespace() == namespace && key.name() == name,
        (Kind::Claim(_) | Kind::Access(_), None) => key.namespace() == namespace,
        _ => false,
    };
    let deleted: Vec<_> = snapshot.items().map(|item| item.key.clone()).filter(is_deleted).collect();
    match claim {
        Some(name) => ensure!(!deleted.is_empty(), "there is no claim {name:?} in the namespace {namespace}"),
        None => ensure!(
            snapshot.denied.contains(&Kind::Namespace)
                || snapshot.get(&Key::global(Kind::Namespace, namespace)).is_some(),
            "there is no namespace {namespace:?}"
        ),
    }
    let drivers = snapshot.driver_entries().into_iter().map(Arc::unwrap_or_clone).collect();
    let dry_run = DryRun::new(snapshot.items().cloned(), drivers, &cluster_uid(&client).await?, Timestamp::now());
    let preview = dry_run.preview(&deleted);
    ensure!(
        preview.unknown.is_empty(),
        "{:?} has no record that can be read, so nothing says what would become of its data; see `bucketwright status -A`",
        preview.unknown
    );
    let report = Report {
        buckets: preview.buckets.into_iter().map(bucket_fate).collect(),
        revoked: preview.revoked.into_iter().map(revoked).collect(),
    };
    args.output.print(&harmless_json(&report)?, text(&report))
}

fn bucket_fate((claim, bucket, fate): (Key, Bucket, Fate)) -> BucketFate {
    let (fate, destroy_at, why) = match fate {
        Fate::Destroyed => ("Destroyed", None, None),
        Fate::DestroyedIfEmpty => ("DestroyedIfEmpty", None, None),
        Fate::DestroyedAt(time) => ("DestroyedLater", Some(time), None),
        Fate::Kept(why) => ("Kept", None, Some(why)),
        Fate::Held(why) => ("Held", None, Some(why)),
    };
    BucketFate {
        claim: claim.path(),
        usage: bucket.usage(),
        name_on_store: bucket.record.backend.name,
        fate,
        destroy_at,
        why,
    }
}

fn revoked(record: AccessRecordSpec) -> Revoked {
    let keys = record.accounts.iter().filter(|account| account.inherited_from.is_none()).count();
    Revoked { kind: record.api.access().name(), namespace: record.access.namespace, name: record.access.name, keys }
}

fn text(report: &Report) -> String {
    let headings = [
        ("Destroyed", "Would destroy at once"),
        ("DestroyedLater", "Would destroy when the undo window ends"),
        ("DestroyedIfEmpty", "Would delete once it is empty"),
        ("Kept", "Would keep"),
        ("Held", "Would wait, and destroy nothing until this is settled"),
    ];
    let bucket_line = |bucket: &BucketFate| {
        let usage = bucket.usage.map(|usage| format!(", {} in {} objects", BinaryBytes(usage.bytes), usage.objects));
        let rest =
            bucket.why.clone().or(bucket.destroy_at.map(|time| format!("{time:.0}"))).map(|it| format!(": {it}"));
        format!(
            "{} (claim {}{}){}",
            bucket.name_on_store,
            bucket.claim,
            usage.unwrap_or_default(),
            rest.unwrap_or_default()
        )
    };
    let key_line = |Revoked { kind, namespace, name, keys }: &Revoked| {
        format!("{kind} {namespace}/{name}: {keys} {}", if *keys == 1 { "key" } else { "keys" })
    };
    let of_fate = |fate| report.buckets.iter().filter(|bucket| bucket.fate == fate).map(bucket_line).collect();
    let sections = headings.map(|(fate, heading)| (heading, of_fate(fate))).into_iter();
    let sections = sections.chain([("Would revoke", report.revoked.iter().map(key_line).collect::<Vec<_>>())]);
    let paragraphs = sections
        .filter(|(_, lines)| !lines.is_empty())
        .map(|(heading, lines)| lines.iter().fold(format!("{heading}:"), |all, line| all + "\n  " + &printable(line)));
    paragraphs
        .reduce(|all, next| all + "\n\n" + &next)
        .unwrap_or_else(|| "No bucket and no key would be affected.".into())
}
