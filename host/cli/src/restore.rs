//! `bucketwright restore`: gives a released or orphaned Bucket a claim again.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bucketwright_api::{
    Api, Key, Kind, Object, Strings,
    names::{admin, option, stored},
};
use bucketwright_controller::client::{collection_of, send, status_code};
use bucketwright_lifecycle::{Item, adapter, model::Bucket, warning_key};
use kube::{Client, api::PostParams};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    connection::{Connection, check_name},
    live::{annotate, get_live},
    snapshot::Snapshot,
    status::{Health, State},
    terminal::{line, printable},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The Bucket or ObjectBucket, or NAMESPACE/NAME of the claim that it had. `bucketwright status -A` lists them
    bucket: String,
    /// The claim that gets it, made if it does not exist [default: the claim that it had]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    to: Option<String>,
    /// How long to wait for the claim to turn ready
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let client = args.connection.client().await?;
    let snapshot = Snapshot::read(&client, "").await?;
    if let Some(kind) = snapshot.denied.iter().find(|kind| matches!(kind, Kind::Bucket(_) | Kind::Claim(_))) {
        bail!("you may not list {} across the cluster; restoring is for an admin", kind.plural());
    }
    let bucket = find_bucket(&snapshot, &args.bucket)?;
    let key = target(&bucket, args.to.as_deref())?;
    let existing = snapshot.get(&key);
    if existing.is_some_and(|claim| bucket.is_bound_to(claim) && !claim.is_deleting()) {
        return line(format!("{key} has {} already, so there is nothing to restore.", bucket.item.key));
    }
    check_is_free(&snapshot, &bucket)?;
    let mut settings = Strings::new();
    if let Some(claim) = existing {
        check_is_unbound(&snapshot, &bucket, claim)?;
        reserve(&client, &bucket, &key).await?;
    } else {
        settings = bucket.chosen_settings();
        let claim = new_claim(&bucket, &key, &settings)?;
        // A mistake in --to must not leave the Bucket reserved for a claim that can't be made.
        create(&client, &key, &claim, true).await?;
        reserve(&client, &bucket, &key).await?;
        create(&client, &key, &claim, false).await?;
    }
    wait_until_ready(&client, &bucket, &key, args.timeout).await?;

    line(printable(&format!("{key} is ready, with the bucket {}.", bucket.record.backend.name)))?;
    if !settings.is_empty() {
        let pairs: Vec<_> = settings.iter().map(|(key, value)| format!("{key}={value}")).collect();
        line(format!("Its annotations keep the settings that the old claim chose: {}", pairs.join(" ")))?;
    }
    line(if bucket.api == Api::Obc {
        "Its Secret holds a new key, so restart the pods that read the old one."
    } else {
        "Apply its BucketAccesses again if they are gone. They get new keys."
    })?;
    if existing.is_none() {
        line(format!(
            "Set the old claim's other annotations again, such as {} or {}.",
            option::PROTECT,
            option::SHARE_WITH
        ))?;
    }
    Ok(())
}

/// The Buckets of every API that have our record.
fn buckets(snapshot: &Snapshot) -> impl Iterator<Item = Bucket> {
    let of_api = |api: &Api| {
        let api = *api;
        snapshot.all(Kind::Bucket(api)).filter_map(move |item| Bucket::read(api, item).ok()?)
    };
    snapshot.apis.iter().flat_map(of_api)
}

fn last_claim(bucket: &Bucket) -> Option<Key> {
    let claim = bucket.record.claim.as_ref().filter(|claim| !claim.name.is_empty())?;
    Some(claim.key(Kind::Claim(bucket.api)))
}

fn live_claim<'a>(snapshot: &'a Snapshot, bucket: &Bucket) -> Option<&'a Item> {
    snapshot.get(&last_claim(bucket)?).filter(|claim| bucket.is_bound_to(claim))
}

fn find_bucket(snapshot: &Snapshot, name: &str) -> Result<Bucket> {
    let is_named =
        |bucket: &Bucket| bucket.item.name == name || last_claim(bucket).is_some_and(|key| key.path() == name);
    let (mut bound, mut free): (Vec<_>, Vec<_>) =
        buckets(snapshot).filter(is_named).partition(|bucket| live_claim(snapshot, bucket).is_some());
    if free.len() > 1 {
        let describe = |bucket: &Bucket| match bucket.record.released_at {
            Some(time) => format!("\n  {}, released at {time:.0}", bucket.item.name),
            None => format!("\n  {}, orphaned", bucket.item.name),
        };
        free.sort_by_key(|bucket| bucket.record.released_at);
        bail!("{name} has had several buckets; name one of them:{}", free.iter().map(describe).collect::<String>());
    }
    if let Some(bucket) = free.pop().or_else(|| bound.pop()) {
        return Ok(bucket);
    }
    for api in &snapshot.apis {
        if let Some(item) = snapshot.get(&Key::global(Kind::Bucket(*api), name)) {
            Bucket::read(*api, item)?;
            bail!("Bucketwright has no record of {}; check that a BucketDriver serves its driver", item.key);
        }
    }
    bail!(
        "no Bucket is called {name:?} or had a claim of that NAMESPACE/NAME; `bucketwright status -A` lists those that \
         can be restored, and one whose undo window has ended is gone"
    )
}

fn target(bucket: &Bucket, to: Option<&str>) -> Result<Key> {
    let Some(to) = to else {
        return last_claim(bucket).with_context(|| format!("{} records no claim; name one with --to", bucket.item.key));
    };
    let (namespace, name) =
        to.split_once('/').with_context(|| format!("--to is {to:?}; write it as NAMESPACE/NAME"))?;
    Ok(Key::new(Kind::Claim(bucket.api), check_name(namespace)?, check_name(name)?))
}

fn check_is_free(snapshot: &Snapshot, bucket: &Bucket) -> Result<()> {
    let key = &bucket.item.key;
    ensure!(
        !bucket.item.is_deleting(),
        "it is too late: {key} is being deleted. Setting its policy to Retain leaves on the store whatever remains of {}",
        bucket.record.backend.name
    );
    match live_claim(snapshot, bucket) {
        Some(claim) if claim.is_deleting() => bail!(
            "{} is still being deleted; `bucketwright status {}` says what it waits for. Run this again once it is gone",
            claim.key,
            claim.key.path()
        ),
        Some(claim) => bail!("{key} is still bound to {}, so there is nothing to restore", claim.key),
        None => Ok(()),
    }
}

fn check_is_unbound(snapshot: &Snapshot, bucket: &Bucket, item: &Item) -> Result<()> {
    ensure!(!item.is_deleting(), "{} is still being deleted; run this again once it is gone", item.key);
    let claim = adapter::of(bucket.api).claim(item)?;
    let has_another = [claim.bound_to, claim.existing].into_iter().flatten().any(|name| name != bucket.item.name)
        || item.annotation(option::SHARED_FROM).is_some()
        || buckets(snapshot).any(|other| other.is_bound_to(item));
    ensure!(!has_another, "{} exists and has another bucket; delete it first, or name a new claim with --to", item.key);
    Ok(())
}

/// A claim as close to the old one as the Bucket can tell, so that the user's own manifest still applies to it.
fn new_claim(bucket: &Bucket, key: &Key, settings: &Strings) -> Result<Value> {
    let (name, class) = (&bucket.item.name, bucket.class_name());
    let is_static = class.is_empty() || bucket.spec.existing_id.as_ref().is_some_and(|id| id != name);
    let mut spec = match bucket.api {
        Api::Obc => json!({"storageClassName": class, "bucketName": bucket.record.backend.name}),
        _ if is_static => json!({"existingBucketName": name}),
        _ => json!({"bucketClassName": class}),
    };
    match bucket.item.object.parse::<Value>()?["spec"]["protocols"].take() {
        Value::Null if bucket.api == Api::CosiV1alpha1 => spec["protocols"] = json!([]),
        Value::Null => {}
        protocols => spec["protocols"] = protocols,
    }
    // With this hint the claim waits for its Bucket, and can never start on an empty one.
    let mut annotations = settings.clone();
    annotations.insert(stored::BUCKET.to_owned(), name.clone());
    Ok(json!({
        "apiVersion": key.kind().api_version(),
        "kind": key.kind().name(),
        "metadata": {"namespace": key.namespace(), "name": key.name(), "annotations": annotations},
        "spec": spec,
    }))
}

async fn create(client: &Client, key: &Key, claim: &Value, dry_run: bool) -> Result<()> {
    let params = PostParams { dry_run, field_manager: Some("bucketwright-restore".to_owned()) };
    let request = collection_of(key).create(&params, claim.to_string().into());
    send::<Object>(client, request).await.map(drop).with_context(|| format!("could not create {key}"))
}

/// Lets `claim` bind the Bucket. The controller deletes only the version of a Bucket that it has read, and none with
/// this annotation, so once this succeeds the end of the undo window can no longer destroy the data.
async fn reserve(client: &Client, bucket: &Bucket, claim: &Key) -> Result<()> {
    let key = &bucket.item.key;
    loop {
        let live = get_live(client, key).await?.filter(|live| live.uid == bucket.item.uid && !live.is_deleting());
        let live = live.with_context(|| format!("it is too late: {key} has just been deleted"))?;
        let record = Bucket::record_in(&live)?;
        ensure!(
            record.is_some_and(|record| record.claim == bucket.record.claim),
            "{key} has just been bound to another claim"
        );
        match set_restore_to(client, &live, claim).await {
            Err(error) if matches!(status_code(&error), Some(404 | 409)) => {}
            result => return result,
        }
    }
}

async fn set_restore_to(client: &Client, bucket: &Item, claim: &Key) -> Result<()> {
    let annotated = annotate(client, &bucket.key, bucket, admin::RESTORE_TO, &claim.path()).await;
    annotated.with_context(|| format!("could not annotate {}", bucket.key))
}

async fn wait_until_ready(client: &Client, bucket: &Bucket, key: &Key, timeout: Duration) -> Result<()> {
    let (started, bucket_key) = (Instant::now(), &bucket.item.key);
    loop {
        let claim = get_live(client, key).await?.with_context(|| format!("{key} was deleted meanwhile"))?;
        let live =
            get_live(client, bucket_key).await?.with_context(|| format!("{bucket_key} was deleted meanwhile"))?;
        let is_bound = Bucket::read(bucket.api, &live)?.is_some_and(|bucket| bucket.is_bound_to(&claim));
        let is_ready = Health::of(&claim, None).state == State::Ready;
        if is_ready && is_bound {
            return Ok(());
        }
        let bound_to = adapter::of(bucket.api).claim(&claim)?.bound_to;
        if bound_to.is_some_and(|name| name != live.name) {
            bail!("{key} got another bucket first. {bucket_key} is kept; run this again with another --to");
        }
        if started.elapsed() >= timeout {
            let warning = get_live(client, &warning_key(&claim)).await?.and_then(|event| event.object.parse().ok());
            let cause = Health::of(&claim, warning).problem.map_or_else(
                || "It reports no cause; check that the controller runs".to_owned(),
                |problem| printable(&problem.message),
            );
            bail!(
                "{key} is not ready after {}. {cause}. The data is kept, and the restore goes on by itself; follow it \
                 with `bucketwright status {}`",
                humantime::format_duration(timeout),
                key.path()
            );
        }
        sleep(Duration::from_millis(200)).await;
    }
}
