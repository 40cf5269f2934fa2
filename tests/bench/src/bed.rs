//! A control plane with a host on it, and the instruments on that host.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rig::{ControlPlane, Host, Namespace, crds};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    pairs::{API_VERSION, Pairs},
    usage,
};

const QUIET: Duration = Duration::from_millis(200);

pub struct Bed {
    pub host: Host,
    /// Empty at first, so that every driver is compiled.
    cache: TempDir,
    pub system: Namespace,
    pub cluster: ControlPlane,
}

impl Bed {
    /// It has the `null` driver, and classes, under the name `null`.
    pub async fn start() -> Result<Self> {
        Self::serving(&["cosi-v1alpha1"]).await
    }

    pub async fn serving(apis: &[&str]) -> Result<Self> {
        let cluster = ControlPlane::start(&crds::ours(apis).await?).await?;
        let cache = rig::scratch()?;
        let host = Host::on(&cluster).cache_dir(cache.path()).quiet().start().await?;
        let bed = Self { host, cache, system: cluster.namespace_named(Host::NAMESPACE).await?, cluster };
        bed.add_classes("null").await?;
        bed.add_null_driver("null").await?;
        bed.system.wait_ready("BucketDriver", "null").await?;
        Ok(bed)
    }

    pub async fn add_classes(&self, name: &str) -> Result<()> {
        for (kind, field, value) in
            [("BucketClass", "deletionPolicy", "Delete"), ("BucketAccessClass", "authenticationType", "Key")]
        {
            let class = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "driverName": name, field: value});
            self.system.apply(class).await?;
        }
        Ok(())
    }

    pub async fn add_driver(&self, name: &str, spec: Value) -> Result<()> {
        let driver = json!({"apiVersion": "bucketwright.io/v1alpha1", "kind": "BucketDriver", "metadata": {"name": name}, "spec": spec});
        self.system.apply(driver).await.map(drop)
    }

    async fn add_null_driver(&self, name: &str) -> Result<()> {
        self.add_driver(name, json!({"source": {"bundled": "null"}})).await
    }

    /// Stops the host, and starts one with these flags. No driver is compiled again.
    pub async fn restart_with(&mut self, flags: &[String]) -> Result<()> {
        self.host.terminate().await?;
        let host = Host::on(&self.cluster).cache_dir(self.cache.path()).quiet();
        self.host = flags.iter().fold(host, |host, flag| host.arg(flag)).start().await?;
        Ok(())
    }

    /// Adds a bundled S3 driver, and its classes, with MinIO's admin key.
    pub async fn add_s3_driver(&self, name: &str, endpoint: &str) -> Result<()> {
        let key = json!({"accessKeyId": rig::Minio::ACCESS_KEY_ID, "secretAccessKey": rig::Minio::SECRET_ACCESS_KEY});
        self.system
            .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": key}))
            .await?;
        self.add_classes(name).await?;
        let spec = json!({"source": {"bundled": name}, "config": {"endpoint": endpoint}, "secretRef": {"name": name}, "allowedHosts": [endpoint]});
        self.add_driver(name, spec).await
    }

    /// Pairs of `class`, in a namespace of their own.
    pub async fn pairs(&self, class: &str) -> Result<Pairs> {
        Ok(Pairs {
            client: self.cluster.client().await?,
            namespace: self.cluster.namespace(class).await?.name,
            class: class.to_owned(),
        })
    }

    /// Makes `count` pairs that the host can't serve yet, then gives it their driver and times it until all are granted.
    pub async fn backlog(&self, count: usize) -> Result<Backlog> {
        let class = rig::unique("backlog");
        self.add_classes(&class).await?;
        let pairs = self.pairs(&class).await?;
        pairs.create_many(count).await?;
        self.wait_idle().await?;
        let (granted, cpu, requests) = (self.granted().await?, self.cpu()?, self.requests()?);

        let began = Instant::now();
        self.add_null_driver(&class).await?;
        while let left @ 1.0.. = granted + count as f64 - self.granted().await? {
            ensure!(
                began.elapsed() < Duration::from_secs(3600),
                "the backlog is stuck\n{}",
                self.host.process().log_tail()
            );
            // Scrapes cost the host CPU, so they are rare until the end is near. No pair takes under 2 ms.
            tokio::time::sleep(Duration::from_millis(2).mul_f64(left.max(10.0))).await;
        }
        let took = began.elapsed();
        self.wait_idle().await?;
        Ok(Backlog {
            took,
            with_events: began.elapsed() - QUIET,
            cpu: self.cpu()? - cpu,
            requests: self.requests()? - requests,
            pairs,
        })
    }

    pub async fn granted(&self) -> Result<f64> {
        self.host.total("bucketwright_time_to_ready_seconds_count", &[("kind", "BucketAccess")]).await
    }

    /// Waits until the host has made no reconcile, and the audit log has grown by no request, for [`QUIET`].
    pub async fn wait_idle(&self) -> Result<()> {
        let mut last = None;
        loop {
            let work = Some((self.host.total("bucketwright_reconciles_total", &[]).await?, self.cluster.audit_size()?));
            if work == last && self.host.total("bucketwright_queue_depth", &[]).await? == 0.0 {
                return Ok(());
            }
            last = work;
            tokio::time::sleep(QUIET).await;
        }
    }

    /// The host's requests so far, but for its watches and what it writes on BucketDrivers.
    pub fn requests(&self) -> Result<usize> {
        let counts = |entry: &rig::AuditEntry| {
            entry.verb != "watch"
                && !entry.resource.starts_with("bucketdrivers")
                && !entry.name.starts_with("bucketdriver.")
        };
        Ok(self.cluster.audit()?.iter().filter(|entry| entry.user == self.host.user && counts(entry)).count())
    }

    pub fn cpu(&self) -> Result<Duration> {
        usage::cpu(self.host.process().id())
    }

    pub fn memory(&self) -> Result<f64> {
        usage::memory(self.host.process().id())
    }
}

pub struct Backlog {
    pub took: Duration,
    /// Until the last postponed event is written too.
    pub with_events: Duration,
    pub cpu: Duration,
    pub requests: usize,
    pub pairs: Pairs,
}
