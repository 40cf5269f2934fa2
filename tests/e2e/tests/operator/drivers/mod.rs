//! BucketDrivers through the real controller.

mod images;
mod isolation;
mod logs;
mod memory;
mod outages;
mod refusals;
mod reloads;
mod status;
mod tls;
mod token;

use std::fs;

use anyhow::{Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use rig::{AuditEntry, ControlPlane, Host, HostBuilder, Namespace, condition, crds, eventually};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

async fn cluster() -> Result<&'static ControlPlane> {
    static CLUSTER: OnceCell<ControlPlane> = OnceCell::const_new();
    CLUSTER.get_or_try_init(|| async { ControlPlane::start(&crds::ours(&["cosi-v1alpha1"]).await?).await }).await
}

/// One test's part of the shared cluster: a namespace, and a host that serves only the drivers labelled with its name.
///
/// Methods take a driver's short name. Its BucketDriver and classes are called `SHORT.NAMESPACE`.
struct Site {
    space: Namespace,
    host: Host,
}

impl Site {
    async fn start() -> Result<Self> {
        Self::start_with(|host| host).await
    }

    async fn start_with(adjust: impl FnOnce(HostBuilder<'static>) -> HostBuilder<'static>) -> Result<Self> {
        let space = cluster().await?.namespace("site").await?;
        Ok(Self { host: adjust(host_for(&space).await?).start().await?, space })
    }

    fn name(&self, driver: &str) -> String {
        format!("{driver}.{}", self.space.name)
    }

    /// Applies a BucketDriver and its classes.
    async fn driver(&self, driver: &str, spec: Value) -> Result<()> {
        let (name, cosi) = (self.name(driver), "objectstorage.k8s.io/v1alpha1");
        let metadata = json!({"name": name, "labels": {"site": self.space.name}});
        for object in [
            json!({"apiVersion": "bucketwright.io/v1alpha1", "kind": "BucketDriver", "metadata": metadata, "spec": spec}),
            json!({"apiVersion": cosi, "kind": "BucketClass", "metadata": metadata, "driverName": name, "deletionPolicy": "Delete"}),
            json!({"apiVersion": cosi, "kind": "BucketAccessClass", "metadata": metadata, "driverName": name, "authenticationType": "Key"}),
        ] {
            self.space.apply(object).await?;
        }
        Ok(())
    }

    async fn edit(&self, driver: &str, spec: Value) -> Result<()> {
        self.space.patch("BucketDriver", &self.name(driver), json!({"spec": spec})).await.map(drop)
    }

    /// Puts a module in a ConfigMap, and gives the `source` that names it.
    async fn module(&self, name: &str, bytes: &[u8]) -> Result<Value> {
        let data = json!({"driver.wasm": STANDARD.encode(bytes)});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "binaryData": data});
        self.space.apply(map).await?;
        Ok(json!({"configMap": {"name": name}}))
    }

    async fn secret(&self, name: &str, data: Value) -> Result<()> {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
        self.space.apply(secret).await.map(drop)
    }

    async fn ready(&self, driver: &str) -> Result<Value> {
        self.space.wait_ready("BucketDriver", &self.name(driver)).await
    }

    async fn ready_with(&self, driver: &str, digest: &str) -> Result<Value> {
        let holds = |object: &Value| rig::is_ready(object) && object["status"]["digest"] == digest;
        self.space.wait("BucketDriver", &self.name(driver), holds).await
    }

    /// Waits until the present spec is refused, with a reason or message that holds each of `words`.
    async fn refused(&self, driver: &str, words: &[&str]) -> Result<Value> {
        let holds = |object: &Value| {
            says(object, words) && object["status"]["observedGeneration"] == object["metadata"]["generation"]
        };
        self.space.wait("BucketDriver", &self.name(driver), holds).await
    }

    /// Waits until the types of the driver's events are exactly these, in alphabetical order.
    async fn has_events(&self, driver: &str, expected: &[&str]) -> Result<()> {
        eventually("the driver's events", || async {
            let events = self.space.events("BucketDriver", &self.name(driver)).await?;
            let mut types: Vec<_> = events.iter().filter_map(|event| event.type_.as_deref()).collect();
            types.sort_unstable();
            ensure!(types == expected, "{events:?}");
            Ok(())
        })
        .await
    }

    /// Applies a claim, an access and thereby a Secret, all called `name`.
    async fn claim(&self, driver: &str, name: &str) -> Result<()> {
        let (class, cosi) = (self.name(driver), "objectstorage.k8s.io/v1alpha1");
        let claim = json!({"bucketClassName": class, "protocols": ["S3"]});
        let access = json!({"bucketClaimName": name, "bucketAccessClassName": class, "credentialsSecretName": name});
        for (kind, spec) in [("BucketClaim", claim), ("BucketAccess", access)] {
            self.space
                .apply(json!({"apiVersion": cosi, "kind": kind, "metadata": {"name": name}, "spec": spec}))
                .await?;
        }
        Ok(())
    }

    /// Shows that the driver serves, by taking a new claim to its key.
    async fn serves(&self, driver: &str) -> Result<String> {
        let name = rig::unique("claim");
        self.claim(driver, &name).await?;
        self.space.wait_ready("BucketAccess", &name).await?;
        Ok(name)
    }

    /// Waits until the driver has been checked `count` more times.
    async fn checks(&self, driver: &str, count: u32) -> Result<()> {
        let name = self.name(driver);
        let labels = [("driver", name.as_str()), ("operation", "check")];
        let made = || self.host.metric("bucketwright_driver_calls_total", &labels);
        let wanted = made().await? + f64::from(count);
        eventually("further checks", || async {
            ensure!(made().await? >= wanted);
            Ok(())
        })
        .await
    }

    /// The host's requests about BucketDrivers and their events.
    async fn requests(&self) -> Result<Vec<AuditEntry>> {
        let mut entries = cluster().await?.audit()?;
        entries.retain(|entry| entry.user == self.host.user);
        entries.retain(|entry| entry.resource.starts_with("bucketdrivers") || entry.name.starts_with("bucketdriver."));
        Ok(entries)
    }
}

async fn host_for(space: &Namespace) -> Result<HostBuilder<'static>> {
    Ok(Host::on(cluster().await?).namespace(&space.name).arg(format!("--driver-selector=site={}", space.name)))
}

/// Waits until `host` has loaded and checked `driver`, whatever its status says.
async fn loaded_by(host: &Host, driver: &str) -> Result<()> {
    eventually("the host to load the driver", || async {
        ensure!(host.metric("bucketwright_driver_ready", &[("driver", driver)]).await? == 1.0);
        Ok(())
    })
    .await
}

/// Whether the object is not ready, with a reason or message that holds each of `words`.
fn says(object: &Value, words: &[&str]) -> bool {
    let ready = condition(object, "Ready");
    let text = format!("{} {}", ready["reason"], ready["message"].as_str().unwrap_or_default());
    ready["status"] == "False" && words.iter().all(|word| text.contains(word))
}

fn guest(name: &str) -> Result<Vec<u8>> {
    Ok(fs::read(rig::driver_path(name)?)?)
}

/// The same driver with another digest, by way of a custom section.
fn edition(module: &[u8], number: u8) -> Vec<u8> {
    [module, &[0, 3, 1, b'n', number]].concat()
}

fn digest_of(module: &[u8]) -> String {
    format!("sha256:{}", hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, module)))
}
