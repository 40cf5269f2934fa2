//! What the host has done: objects, events, requests, and the state of the store.

use anyhow::{Context, Result, ensure};
use rig::{AuditEntry, eventually};
use serde_json::{Value, json};

use super::{Api, World, name, text, uid};

impl World {
    pub async fn wait_claim(&self, name: &str) -> Result<Value> {
        self.app.wait_ready(self.flavour.claim_kind(), name).await
    }

    /// The name of the Bucket or ObjectBucket that a claim shows, or `""`.
    pub fn bucket_name<'a>(&self, claim: &'a Value) -> &'a str {
        text(match self.flavour.api {
            Api::CosiV1 => &claim["status"]["bucketName"],
            Api::CosiV2 => &claim["status"]["boundBucketName"],
            Api::Obc => &claim["spec"]["objectBucketName"],
        })
    }

    /// The Bucket or ObjectBucket of a claim, once the claim is ready.
    pub async fn bucket_of(&self, claim: &str) -> Result<Value> {
        let claim = self.wait_claim(claim).await?;
        self.app.get(self.flavour.bucket_kind(), self.bucket_name(&claim)).await
    }

    /// The Buckets or ObjectBuckets that the host has recorded for this world's driver.
    pub async fn buckets(&self) -> Result<Vec<Value>> {
        let mut buckets = self.app.list(self.flavour.bucket_kind()).await?;
        buckets.retain(|bucket| {
            let record = text(&bucket["metadata"]["annotations"]["bucketwright.io/record"]);
            serde_json::from_str::<Value>(record).is_ok_and(|record| record["home"]["driver"] == self.name)
        });
        Ok(buckets)
    }

    /// The AccessRecords of this world's driver.
    pub async fn access_records(&self) -> Result<Vec<Value>> {
        let mut records = self.app.list("AccessRecord").await?;
        records.retain(|record| record["spec"]["home"]["driver"] == self.name);
        Ok(records)
    }

    /// The buckets, users and policies that have appeared on the store.
    pub async fn on_store(&self) -> Result<Vec<String>> {
        let mut names = self.store.inventory().await?;
        names.retain(|name| !self.stock.contains(name));
        Ok(names)
    }

    /// The buckets among [`Self::on_store`].
    pub async fn store_buckets(&self) -> Result<Vec<String>> {
        let mut names = self.admin().buckets().await?;
        names.retain(|name| !self.stock.contains(name));
        Ok(names)
    }

    /// The accounts among [`Self::on_store`]. A MinIO user and its policy count once.
    pub async fn store_accounts(&self) -> Result<Vec<String>> {
        let (mut names, buckets) = (self.on_store().await?, self.store_buckets().await?);
        names.retain(|name| !buckets.contains(name));
        names = names.iter().map(|name| name.trim_start_matches("bucketwright-").to_owned()).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// Waits until the namespace, the cluster and the store hold nothing that this test's claims brought about.
    pub async fn wait_nothing_left(&self) -> Result<()> {
        eventually("nothing to be left", || async {
            let mut objects = [self.buckets().await?, self.access_records().await?].concat();
            for kind in [self.flavour.claim_kind(), self.flavour.access_kind(), "Secret", "ConfigMap"] {
                objects.extend(self.app.list(kind).await?);
            }
            let brief = |object: &Value| json!([object["metadata"]["name"], object["spec"], object["status"]]);
            ensure!(objects.is_empty(), "in the cluster: {}", objects.iter().map(brief).collect::<Value>());
            let names = self.on_store().await?;
            ensure!(names.is_empty(), "on the store: {names:?}");
            Ok(())
        })
        .await
    }

    /// The events of one type (`Normal` or `Warning`) about the present object of this name, as `Reason: message`.
    pub async fn events(&self, type_: &str, kind: &str, name: &str) -> Result<Vec<String>> {
        let object = self.app.get(kind, name).await?;
        let events = self.app.events(kind, name).await?.into_iter().map(|event| json!(event));
        let own = events
            .filter(|event| event["type"] == type_ && event["involvedObject"]["uid"] == object["metadata"]["uid"]);
        Ok(own.map(|event| format!("{}: {}", text(&event["reason"]), text(&event["message"]))).collect())
    }

    /// Waits for an event that holds all of `words`, and returns it.
    pub async fn wait_event(&self, type_: &str, kind: &str, name: &str, words: &[&str]) -> Result<String> {
        eventually(&format!("a {type_} event on {kind} {name} with {words:?}"), || async {
            let events = self.events(type_, kind, name).await?;
            let found = events.iter().find(|event| words.iter().all(|word| event.contains(word)));
            found.cloned().with_context(|| format!("{events:?}"))
        })
        .await
        .inspect(|event| eprintln!("{type_} on {kind} {name}: {event}"))
    }

    pub async fn wait_warning(&self, kind: &str, name: &str, words: &[&str]) -> Result<String> {
        self.wait_event("Warning", kind, name, words).await
    }

    pub async fn wait_no_warning(&self, kind: &str, name: &str) -> Result<()> {
        eventually(&format!("the Warnings on {kind} {name} to go"), || async {
            let warnings = self.events("Warning", kind, name).await?;
            ensure!(warnings.is_empty(), "{warnings:?}");
            Ok(())
        })
        .await
    }

    /// The host's requests to the API server. They are this test's alone only if it has its own host.
    pub fn requests(&self) -> Result<Vec<AuditEntry>> {
        self.plane.audit_of(&self.host.user)
    }

    /// The host's writes to this namespace, and to the Buckets and AccessRecords that this world's driver now has.
    pub async fn writes(&self) -> Result<Vec<AuditEntry>> {
        let global = [self.buckets().await?, self.access_records().await?].concat();
        // The name of an event holds the UID of its object.
        let is_about = |entry: &AuditEntry, object| entry.name == name(object) || entry.name.contains(uid(object));
        let mut requests = self.requests()?;
        requests.retain(|entry| {
            entry.is_write() && (entry.namespace == self.app.name || global.iter().any(|it| is_about(entry, it)))
        });
        Ok(requests)
    }

    /// Waits until exactly these names are [on the store](Self::on_store).
    pub async fn wait_store(&self, expected: &[&str]) -> Result<()> {
        eventually(&format!("the store to hold only {expected:?}"), || async {
            let names = self.on_store().await?;
            ensure!(names.len() == expected.len() && names.iter().all(|it| expected.contains(&&**it)), "{names:?}");
            Ok(())
        })
        .await
    }

    /// Lets the host catch up, before a check that it did *not* do something: takes one more claim through its life.
    pub async fn let_host_catch_up(&self) -> Result<()> {
        let name = rig::unique("marker");
        self.app.apply(self.claim(&name, &self.name)).await?;
        self.wait_claim(&name).await?;
        self.remove(&name).await
    }
}
