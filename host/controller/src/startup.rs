//! What leader and standby alike need before they can serve. It waits for as long as the API server is away.

use std::time::Duration;

use anyhow::{Context as _, Result};
use k8s_openapi::api::core::v1::Namespace;
use tokio::{
    sync::oneshot,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{Context, Options, client::await_answer, discovery, drivers, rivals};

const RETRY: Duration = Duration::from_secs(1);

/// Fills the caches and starts loading drivers. Returns the cluster's UID.
pub(crate) async fn start(context: &Context, options: &Options, tasks: &mut JoinSet<()>) -> Result<String> {
    let cluster = await_cluster_uid(context).await;
    let ((kinds, found_kinds), (leases, listed_leases), (drivers, listed_drivers)) =
        (oneshot::channel(), oneshot::channel(), oneshot::channel());
    tasks.spawn(discovery::run(context.clone(), kinds));
    let admins = options.upstream_namespaces.iter().flatten().chain([&options.namespace]).cloned().collect();
    tasks.spawn(rivals::run(context.clone(), admins, leases));
    found_kinds.await?;
    tasks.spawn(drivers::run(context.clone(), options.clone(), cluster.clone(), drivers));
    listed_leases.await?;
    listed_drivers.await.context("could not start loading drivers; the log says why")?;
    while !context.cache.is_listed() {
        sleep(Duration::from_millis(10)).await;
    }
    context.health.started();
    tracing::info!(cluster, namespace = options.namespace, "started");
    Ok(cluster)
}

/// Even a refusal is waited out, since an API server that has just started refuses everyone.
async fn await_cluster_uid(context: &Context) -> String {
    let (pulse, mut logged) = (context.health.register("the namespace kube-system".to_owned()), String::new());
    loop {
        let read = async {
            await_answer(&context.client).await?;
            cluster_uid(&context.client).await
        };
        let error = match read.await {
            Ok(uid) => return uid,
            Err(error) => error,
        };
        pulse.failed(&error);
        if logged != format!("{error:#}") {
            logged = format!("{error:#}");
            tracing::warn!("waiting for the API server: {logged}");
        }
        sleep(RETRY).await;
    }
}

/// The UID of `kube-system`, which marks and records use as the cluster's name.
pub async fn cluster_uid(client: &kube::Client) -> Result<String> {
    let read =
        timeout(Duration::from_secs(30), kube::Api::<Namespace>::all(client.clone()).get_metadata("kube-system")).await;
    let namespace = read.context("no answer").and_then(|reply| Ok(reply?));
    let advice = "can't read the namespace kube-system; check the kubeconfig, and that its user may get that namespace";
    namespace.context(advice)?.metadata.uid.context(advice)
}
