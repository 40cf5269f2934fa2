//! The Helm release and its pods.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rig::{Namespace, Node, Signal, condition, eventually, fetch};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::load::Pair;
use crate::chart;

const IMAGE: &str = concat!("localhost/bucketwright:", env!("CARGO_PKG_VERSION"));
const NEXT_IMAGE: &str = "localhost/bucketwright:next";

/// The upgrade sets this, for the stall that follows it.
const SHORT_TIMES: &str = "extraArgs: [--unhealthy-after=5s]";
/// Longer than the Lease, and than the 35 s that a watch may take to fail plus `--unhealthy-after`.
const STALL: Duration = Duration::from_secs(60);

pub struct Release<'a> {
    node: &'a Node,
    system: Namespace,
}

/// A pod that has never restarted.
#[derive(Debug, PartialEq)]
struct Replica {
    name: String,
    image: String,
    container_id: String,
    ip: String,
}

impl Replica {
    fn of(pod: &Value) -> Result<Self> {
        let text = |path| pod.pointer(path).and_then(Value::as_str).map(str::to_owned).context(path);
        let (name, container) = (text("/metadata/name")?, &pod["status"]["containerStatuses"][0]);
        ensure!(container["restartCount"] == 0, "{name} has restarted: {container}");
        let container_id = text("/status/containerStatuses/0/containerID")?;
        Ok(Self {
            name,
            image: text("/spec/containers/0/image")?,
            container_id,
            ip: text("/status/podIP").unwrap_or_default(),
        })
    }
}

/// The example's values as they are, but for the store's key.
fn values(more: &str) -> Result<String> {
    Ok(format!("{}\n{more}", chart::example_values_with_key()?))
}

impl<'a> Release<'a> {
    pub async fn install(node: &'a Node) -> Result<Self> {
        let release = Self { node, system: chart::install(&node.cluster, &values("")?).await? };
        release.replicas(IMAGE).await?;
        release.system.wait_ready("BucketDriver", chart::DRIVER).await?;
        Ok(release)
    }

    pub async fn delete_leader(&self) -> Result<()> {
        let before = self.replicas(IMAGE).await?;
        let (leader, standby) = if self.leader(&before).await? == 0 { (0, 1) } else { (1, 0) };
        self.keep_last_status(&before[leader]).await?;
        self.system.delete("Pod", &before[leader].name).await?;
        self.ends_cleanly(&before[leader]).await?;

        let after = self.replicas(IMAGE).await?;
        ensure!(after.contains(&before[standby]), "the standby did not last: {before:?}, then {after:?}");
        self.leader(&after).await.map(drop)
    }

    pub async fn upgrade(&self) -> Result<()> {
        let before = self.replicas(IMAGE).await?;
        for replica in &before {
            self.keep_last_status(replica).await?;
        }
        self.node.tag(IMAGE, NEXT_IMAGE).await?;
        let image = format!("image: {{tag: next, architecture: {}}}", Node::ARCHITECTURE);
        chart::install(&self.node.cluster, &values(&format!("{image}\n{SHORT_TIMES}"))?).await?;
        for replica in &before {
            self.ends_cleanly(replica).await?;
        }
        self.leader(&self.replicas(NEXT_IMAGE).await?).await.map(drop)
    }

    pub async fn stall_api_server(&self) -> Result<()> {
        let before = self.replicas(NEXT_IMAGE).await?;
        self.node.cluster.signal_api_server(Signal::STOP)?;
        let outcome = self.stay_alive(&before).await;
        self.node.cluster.signal_api_server(Signal::CONT)?;
        outcome?;

        let resumed = Instant::now();
        let app = self.node.cluster.namespace("after-the-stall").await?;
        Pair::make(self.node, &app, "photos".to_owned()).await?;
        println!("a new claim was served {:.1?} after the stall", resumed.elapsed());
        let after = self.replicas(NEXT_IMAGE).await?;
        ensure!(after == before, "{before:?}, then {after:?}");
        Ok(())
    }

    /// The kubelet restarts a container only after a minute of failed probes, so this allows none at all.
    async fn stay_alive(&self, replicas: &[Replica]) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < STALL {
            sleep(Duration::from_secs(2)).await;
            for Replica { name, container_id, ip, .. } in replicas {
                let when = format!("{} s into the stall", began.elapsed().as_secs());
                ensure!(self.node.is_running(container_id).await?, "{name} has ended, {when}");
                fetch(&format!("http://{ip}:8080/healthz")).await.with_context(|| format!("{name}, {when}"))?;
            }
        }
        Ok(())
    }

    /// Waits until there are just two pods, both ready with `image`. It fails if either has restarted or ended.
    async fn replicas(&self, image: &str) -> Result<Vec<Replica>> {
        let pods = eventually("two ready pods", || async {
            let pods = self.system.list("Pod").await?;
            let ready: Vec<_> = pods.iter().map(|pod| &condition(pod, "Ready")["status"]).collect();
            ensure!(ready == ["True"; 2], "ready: {ready:?}");
            Ok(pods)
        })
        .await?;
        let replicas = pods.iter().map(Replica::of).collect::<Result<Vec<_>>>()?;
        for replica in &replicas {
            ensure!(replica.image == image, "{replica:?} should run {image}");
            ensure!(self.node.is_running(&replica.container_id).await?, "{replica:?} has ended");
        }
        Ok(replicas)
    }

    /// Waits until one of `replicas` holds the Lease, and returns its index.
    async fn leader(&self, replicas: &[Replica]) -> Result<usize> {
        eventually("a leader", || async {
            let lease = self.system.get("Lease", "bucketwright").await?;
            let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
            let leader = replicas.iter().position(|replica| holder.starts_with(&replica.name));
            leader.with_context(|| format!("the Lease is held by {holder:?}"))
        })
        .await
    }

    /// Otherwise a deleted pod would take its count of restarts with it.
    async fn keep_last_status(&self, replica: &Replica) -> Result<()> {
        self.set_finalizers(replica, &["example.com/last-status"]).await
    }

    /// Waits for a deleted pod's one container to exit with 0, and then lets the pod go.
    async fn ends_cleanly(&self, replica: &Replica) -> Result<()> {
        let has_ended = |pod: &Value| pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
        // In a rolling upgrade this may take two pods' starts, one after the other.
        let pod = rig::eventually_within(Duration::from_secs(400), "the pod to end", || async {
            let pod = self.system.get("Pod", &replica.name).await?;
            ensure!(has_ended(&pod), "{}", pod["status"]);
            Ok(pod)
        })
        .await?;
        let state = &pod["status"]["containerStatuses"][0]["state"];
        let is_the_same = Replica::of(&pod)?.container_id == replica.container_id;
        ensure!(is_the_same && state["terminated"]["exitCode"] == 0, "{replica:?}: {state}");
        self.set_finalizers(replica, &[]).await?;
        self.system.wait_gone("Pod", &replica.name).await
    }

    async fn set_finalizers(&self, replica: &Replica, finalizers: &[&str]) -> Result<()> {
        self.system.patch("Pod", &replica.name, json!({"metadata": {"finalizers": finalizers}})).await.map(drop)
    }
}
