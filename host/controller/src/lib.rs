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
pub mod rivals;
mod shared_read;
mod startup;
mod timing;
mod watch;
mod worker;

use std::{net::SocketAddr, path::PathBuf, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail};
use bucketwright_driver::Driver;
use bucketwright_lifecycle::{Cache, Config, Lifecycle};
use tokio::{net::TcpListener, sync::mpsc, task::JoinSet};

use crate::{
    cluster::ApiServer,
    drivers::token::Renewal,
    guard::Guarded,
    health::Health,
    lease::{Election, RenewDeadline},
    metrics::Metrics,
    worker::{SystemClock, Worker},
};
pub use crate::{drivers::call_limits, startup::cluster_uid, timing::Timing};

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
    timing: Timing,
    renew_deadline: Arc<RenewDeadline>,
}

impl Context {
    pub fn guard(&self, name: &str, driver: Arc<dyn Driver>, renewal: Option<Renewal>) -> Arc<dyn Driver> {
        Arc::new(Guarded {
            name: name.to_owned(),
            driver,
            renewal: renewal.map(Arc::new),
            renew_deadline: self.renew_deadline.clone(),
            metrics: self.metrics.clone(),
        })
    }
}

/// Serves until `shutdown` completes. A leader that loses the Lease stops all work, and is a standby again.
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
    let (wake, mut woken) = mpsc::unbounded_channel();
    let is_leading = leading.clone();
    let cache = Cache::new(move |key, urgency| {
        if *is_leading.borrow() {
            let _ = wake.send((key, urgency));
        }
    });
    let renew_deadline = Arc::new(RenewDeadline::new(options.lease_name.is_some()));
    let (metrics, health) = (Arc::new(Metrics::new()), Arc::new(Health::new(timing)));
    let context = Context { client, cache: Arc::new(cache), leading, metrics, health, timing, renew_deadline };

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
    let cluster = tokio::select! {
        cluster = startup::start(&context, &options, &mut tasks) => cluster?,
        () = &mut shutdown => return Ok(()),
    };
    let config = Config { cluster, recheck_interval: options.recheck_interval, usage_interval: options.usage_interval };
    let server = ApiServer::start(context.client.clone(), context.renew_deadline.clone(), &mut tasks);
    let mut end = pin!(async {
        tokio::select! {
            () = shutdown => Ok(()),
            stopped = tasks.join_next() => bail!("a part of the controller stopped: {stopped:?}"),
        }
    });
    let set_leading = |is_leading| {
        lead.send_replace(is_leading);
        context.metrics.set_leader(is_leading);
    };

    loop {
        if let Some(election) = &mut election {
            tokio::select! {
                () = election.win() => {}
                ended = &mut end => return ended,
            }
        }
        let lifecycle = Lifecycle::new(config.clone(), context.cache.clone(), server.clone(), Arc::new(SystemClock));
        let mut worker = Worker::new(lifecycle, context.cache.clone(), context.metrics.clone());
        set_leading(true);
        context.cache.wake_all();
        let ended = tokio::select! {
            () = worker.run(&mut woken) => None,
            () = deposed(&mut election) => None,
            ended = &mut end => Some(ended),
        };
        set_leading(false);
        if let Some(ended) = ended {
            ended?;
            tracing::info!("shutting down");
            worker.drain().await;
            if let Some(election) = &mut election {
                election.resign().await;
            }
            return Ok(());
        }
        // The next term must assume as little as a new process would.
        worker.abort().await;
        context.cache.forget_memories();
        tracing::warn!("lost the Lease, and stopped all work before another replica can take over");
    }
}

async fn deposed(election: &mut Option<Election<'_>>) {
    match election {
        Some(election) => election.keep().await,
        None => std::future::pending().await,
    }
}
