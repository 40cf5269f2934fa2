//! The seven writes that any controller must make for a claim and its access, with nothing else.

use std::{
    process,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Client,
    api::{Patch, PatchParams, PostParams},
    core::Request,
};
use rig::{ControlPlane, Host, crds};
use serde_json::{Value, json};

use crate::{
    median,
    pairs::{API_VERSION, AT_A_TIME, Pairs},
    usage,
};

pub struct Floor {
    /// Signed in as the host's ServiceAccount, so that it pays for the same authorisation and auditing.
    client: Client,
    cluster: ControlPlane,
}

impl Floor {
    /// On a control plane of its own, where no host watches.
    pub async fn start() -> Result<Self> {
        let cluster = ControlPlane::start(&crds::ours(&["cosi-v1alpha1"]).await?).await?;
        let host = Host::on(&cluster).quiet().start().await?;
        host.terminate().await?;
        let account = host.user.rsplit(':').next().context("no account")?;
        let kubeconfig = cluster.kubeconfig_for(Host::NAMESPACE, account, &cluster.url).await?;
        Ok(Self { client: rig::client_for(&kubeconfig).await?, cluster })
    }

    async fn pairs(&self, count: usize) -> Result<(Pairs, Vec<[Value; 2]>)> {
        let namespace = self.cluster.namespace("floor").await?.name;
        let pairs = Pairs { client: self.cluster.client().await?, namespace, class: "floor".to_owned() };
        let objects = pairs.create_many(count).await?;
        Ok((pairs, objects))
    }

    /// How long it took, and this client's CPU time.
    pub async fn time_backlog(&self, count: usize) -> Result<(Duration, Duration)> {
        let (pairs, objects) = self.pairs(count).await?;
        let (began, cpu) = (Instant::now(), usage::cpu(process::id())?);
        stream::iter(&objects)
            .map(|pair| self.serve(&pairs, pair))
            .buffer_unordered(AT_A_TIME)
            .try_collect::<()>()
            .await?;
        Ok((began.elapsed(), usage::cpu(process::id())? - cpu))
    }

    pub async fn time_lone_pair(&self) -> Result<Duration> {
        let (pairs, objects) = self.pairs(41).await?;
        let mut samples = Vec::new();
        for pair in &objects {
            let began = Instant::now();
            self.serve(&pairs, pair).await?;
            samples.push(began.elapsed());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(median(samples))
    }

    async fn serve(&self, pairs: &Pairs, [claim, access]: &[Value; 2]) -> Result<()> {
        let (name, uid) = (
            claim["metadata"]["name"].as_str().context("no name")?,
            claim["metadata"]["uid"].as_str().context("no UID")?,
        );
        let bucket = format!("bucket-{uid}");
        let (claims, accesses) = (pairs.collection("bucketclaims"), pairs.collection("bucketaccesses"));
        let buckets = Request::new(format!("/apis/{API_VERSION}/buckets"));
        let secrets = Request::new(format!("/api/v1/namespaces/{}/secrets", pairs.namespace));
        let finalizer = |kind: &str| json!([format!("cosi.objectstorage.k8s.io/{kind}-protection")]);
        let protect = |of: &Request, kind: &str| {
            of.patch(name, &PatchParams::default(), &Patch::Merge(json!({"metadata": {"finalizers": finalizer(kind)}})))
        };
        let status = |of: &Request, name: &str, status: Value| {
            of.patch_subresource("status", name, &PatchParams::default(), &Patch::Merge(json!({"status": status})))
        };
        let create = |of: &Request, object: Value| of.create(&PostParams::default(), object.to_string().into());

        let spec = json!({
            "driverName": "floor", "bucketClassName": "floor", "protocols": ["S3"], "deletionPolicy": "Delete",
            "bucketClaim": {"namespace": pairs.namespace, "name": name, "uid": uid},
        });
        let owner =
            json!({"apiVersion": API_VERSION, "kind": "BucketAccess", "name": name, "uid": access["metadata"]["uid"]});
        let writes = [
            protect(&claims, "bucketclaim"),
            create(
                &buckets,
                json!({"apiVersion": API_VERSION, "kind": "Bucket", "metadata": {"name": bucket, "finalizers": finalizer("bucket")}, "spec": spec}),
            ),
            status(&buckets, &bucket, json!({"bucketReady": true, "bucketID": bucket})),
            status(&claims, name, json!({"bucketReady": true, "bucketName": bucket})),
            protect(&accesses, "bucketaccess"),
            create(
                &secrets,
                json!({"metadata": {"name": name, "ownerReferences": [owner]}, "stringData": {"BucketInfo": "x".repeat(400)}}),
            ),
            status(&accesses, name, json!({"accessGranted": true, "accountID": uid})),
        ];
        for write in writes {
            self.client.request_text(write?).await?;
        }
        Ok(())
    }
}
