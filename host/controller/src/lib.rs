//! The Bucketwright controller: watches, queue, drivers, events, lease and metrics. It knows of no vendor.

pub mod client;
mod cluster;
mod discovery;
mod drivers;
mod endpoints;
mod guard;
mod health;
mod lease;
mod metrics;
mod queue;
pub mod rivals;
mod shared_read;
mod timing;
mod watch;
mod worker;

use std::{net::SocketAddr, path::PathBuf, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail};
use bucketwright_driver::Driver;
use bucketwright_lifecycle::{Cache, Config, Lifecycle};
use k8s_openapi::api::core::v1::Namespace;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    cluster::ApiServer,
    guard::Guarded,
    health::Health,
    lease::{Election, RenewDeadline},
    metrics::Metrics,
    worker::{SystemClock, Worker},
};
pub use crate::{drivers::call_limits, timing::Timing};

#[derive(Clone, Debug)]
pub struct Options {
    /// Where BucketDrivers' references resolve, and the Lease is kept.
    pub namespace: String,
    pub http_addr: SocketAddr,
    pub cache_dir: Option<PathBuf>,
    pub driver_dir: Option<PathBuf>,
    /// A label selector. Only these BucketDrivers are served.
    pub driver_selector: Option<String>,
    pub require_signatures: bool,
    /// `None` turns leader election off.
    pub lease_name: Option<String>,
    /// Where an upstream controller's Lease makes the host hold off, besides `namespace` and `kube-system`. `*` is all.
    pub upstream_namespaces: Option<Vec<String>>,
    pub recheck_interval: Duration,
    pub usage_interval: Duration,
}

/// What the controller's parts share.
#[derive(Clone)]
pub(crate) struct Context {
    pub client: kube::Client,
    pub cache: Arc<Cache>,
    pub leading: tokio::sync::watch::Receiver<bool>,
    pub metrics: Arc<Metrics>,
    health: Arc<Health>,
    renew_deadline: Arc<RenewDeadline>,
}

impl Context {
    pub fn guard(&self, name: &str, driver: Arc<dyn Driver>) -> Arc<dyn Driver> {
        Arc::new(Guarded {
            name: name.to_owned(),
            driver,
            renew_deadline: self.renew_deadline.clone(),
            metrics: self.metrics.clone(),
        })
    }
}

/// Serves until `shutdown` completes. Losing the Lease is an error, so that the process starts afresh as a standby.
pub async fn run(client: kube::Client, options: Options, shutdown: impl Future<Output = ()>) -> Result<()> {
    run_with_timing(client, options, Timing::default(), shutdown).await
}

/// Like [`run`], with other times for the Lease and the probes.
pub async fn run_with_timing(
    client: kube::Client,
    options: Options,
    timing: Timing,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let (lead, leading) = tokio::sync::watch::channel(false);
    let (wake, woken) = mpsc::unbounded_channel();
    let is_leading = leading.clone();
    let cache = Cache::new(move |key, urgency| {
        if *is_leading.borrow() {
            let _ = wake.send((key, urgency));
        }
    });
    let renew_deadline = Arc::new(RenewDeadline::new(options.lease_name.is_some()));
    let (metrics, health) = (Arc::new(Metrics::new()), Arc::new(Health::new(timing)));
    let context = Context { client, cache: Arc::new(cache), leading, metrics, health, renew_deadline };

    let address = options.http_addr;
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("can't listen on {address}; change --http-addr"))?;
    let mut tasks = JoinSet::new();
    tasks.spawn(endpoints::serve(context.clone(), listener));

    let mut shutdown = pin!(shutdown);
    let mut election = options
        .lease_name
        .as_deref()
        .map(|name| Election::new(context.client.clone(), &options.namespace, name, &context.renew_deadline, timing));
    let standby = async {
        let cluster = start(&context, &options, &mut tasks).await?;
        if let Some(election) = &mut election {
            election.win().await;
        }
        anyhow::Ok(cluster)
    };
    let cluster = tokio::select! {
        cluster = standby => cluster?,
        () = &mut shutdown => return Ok(()),
    };

    let config = Config { cluster, recheck_interval: options.recheck_interval, usage_interval: options.usage_interval };
    let server = ApiServer::start(context.client.clone(), context.renew_deadline.clone(), &mut tasks);
    let mut worker = Worker::new(
        Lifecycle::new(config, context.cache.clone(), server, Arc::new(SystemClock)),
        context.metrics.clone(),
        woken,
    );
    lead.send_replace(true);
    context.metrics.set_leader(true);
    context.cache.wake_all();

    let deposed = async {
        match &mut election {
            Some(election) => election.keep().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        () = worker.run() => {}
        () = shutdown => {}
        () = deposed => bail!("lost the Lease, and stopped before another host can take over"),
        stopped = tasks.join_next() => bail!("a part of the controller stopped: {stopped:?}"),
    }
    tracing::info!("shutting down");
    lead.send_replace(false);
    worker.drain().await;
    if let Some(election) = &mut election {
        election.resign().await;
    }
    Ok(())
}

/// Fills the caches and starts loading drivers, as leader and standby alike need. Returns the cluster's UID.
async fn start(context: &Context, options: &Options, tasks: &mut JoinSet<()>) -> Result<String> {
    let cluster = cluster_uid(&context.client).await?;
    let ((kinds, found_kinds), (leases, listed_leases), (drivers, listed_drivers)) =
        (oneshot::channel(), oneshot::channel(), oneshot::channel());
    tasks.spawn(discovery::run(context.clone(), kinds));
    let admins = options.upstream_namespaces.iter().flatten().chain([&options.namespace]).cloned().collect();
    tasks.spawn(rivals::run(context.clone(), admins, leases));
    found_kinds.await?;
    let driver_options = drivers::Options {
        namespace: options.namespace.clone(),
        cache_dir: options.cache_dir.clone(),
        driver_dir: options.driver_dir.clone(),
        selector: options.driver_selector.clone(),
        require_signatures: options.require_signatures,
    };
    tasks.spawn(drivers::run(context.clone(), driver_options, drivers));
    listed_leases.await?;
    listed_drivers.await.context("could not start loading drivers; the log says why")?;
    while !context.cache.is_listed() {
        sleep(Duration::from_millis(10)).await;
    }
    context.health.started();
    tracing::info!(cluster, namespace = options.namespace, "started");
    Ok(cluster)
}

/// The UID of `kube-system`, which marks and records use as the cluster's name.
pub async fn cluster_uid(client: &kube::Client) -> Result<String> {
    let read =
        timeout(Duration::from_secs(30), kube::Api::<Namespace>::all(client.clone()).get_metadata("kube-system")).await;
    let namespace = read.context("no answer").and_then(|reply| Ok(reply?));
    let advice = "can't read the namespace kube-system; check the kubeconfig, and that its user may get that namespace";
    namespace.context(advice)?.metadata.uid.context(advice)
}
