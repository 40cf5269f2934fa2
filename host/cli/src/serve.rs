//! `bucketwright serve`.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use bucketwright_controller::{Options, Timing};
use clap::ArgAction;
use sha2::{Digest, Sha256};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    connection::Connection,
    logging::{self, LogFormat},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where BucketDrivers' Secrets and ConfigMaps are, and the Lease is kept [default: the kubeconfig's or the pod's]
    #[arg(long, short)]
    namespace: Option<String>,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    http_addr: SocketAddr,
    /// A folder for compiled and pulled drivers [default: in the user's cache folder]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// The folder that holds NAME.wasm for each bundled driver
    #[arg(long, value_name = "DIR")]
    driver_dir: Option<PathBuf>,
    /// Work only while holding the Lease. Turn it off only where no second controller can run
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    leader_elect: bool,
    /// The Lease's name. Controllers with different selectors need different ones [default: bucketwright, or from the selector]
    #[arg(long, value_name = "NAME")]
    lease_name: Option<String>,
    /// How long a standby waits for a silent leader. The leader exits after two thirds of this without a renewal
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = humantime::parse_duration)]
    lease_duration: Duration,
    /// How long a watch may fail before /readyz does
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = humantime::parse_duration)]
    unready_after: Duration,
    /// How long the API server may refuse our credentials, or show an untrusted certificate, before /healthz fails
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = humantime::parse_duration)]
    unhealthy_after: Duration,
    /// Serve only the BucketDrivers that match this label selector
    #[arg(long, value_name = "SELECTOR")]
    driver_selector: Option<String>,
    /// Leave COSI alone while an upstream COSI controller holds a Lease in one of these namespaces. kube-system and
    /// the controller's own namespace always count. With '*', any tenant can halt COSI by making a Lease
    #[arg(long, value_name = "NS,...", value_delimiter = ',')]
    upstream_namespaces: Option<Vec<String>>,
    /// Refuse drivers that are neither bundled nor signed
    #[arg(long)]
    require_signatures: bool,
    /// How often each ready driver checks its store. Two failures in a row show on the BucketDriver; 0s turns that off
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    store_check_interval: Duration,
    /// About how often the controller checks that each bucket and key is still on its store
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
    recheck_interval: Duration,
    /// About how often each store is listed and each bucket's usage is measured; 0s turns that off
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = humantime::parse_duration)]
    usage_interval: Duration,
    /// How log lines are written. RUST_LOG sets the level
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    fn timing(&self) -> Result<Timing> {
        let Self { lease_duration, unready_after, unhealthy_after, store_check_interval, .. } = *self;
        ensure!(
            (3..=3600).contains(&lease_duration.as_secs()) && lease_duration.subsec_nanos() == 0,
            "--lease-duration must be whole seconds, from 3s to 1h"
        );
        ensure!(unready_after <= unhealthy_after, "--unhealthy-after must be at least as long as --unready-after");
        ensure!(
            store_check_interval.is_zero() || (100..=86_400_000).contains(&store_check_interval.as_millis()),
            "--store-check-interval must be 0s, or between 100ms and a day"
        );
        Ok(Timing { lease_duration, unready_after, unhealthy_after, store_check_interval })
    }
}

pub(crate) async fn run(args: Args) -> Result<()> {
    const YEAR: Duration = Duration::from_secs(365 * 86_400);
    ensure!(
        (Duration::from_millis(100)..YEAR).contains(&args.recheck_interval),
        "--recheck-interval must be between 100ms and a year"
    );
    ensure!(args.usage_interval < YEAR, "--usage-interval must be under a year");
    let timing = args.timing()?;
    logging::start(args.log_format);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let client = args.connection.client().await?;
    let driver_selector = args.driver_selector.filter(|selector| !selector.trim().is_empty());
    let lease_name = args.lease_name.unwrap_or_else(|| default_lease_name(driver_selector.as_deref()));
    let options = Options {
        namespace: args.namespace.unwrap_or_else(|| client.default_namespace().to_owned()),
        http_addr: args.http_addr,
        cache_dir: args.cache_dir.or_else(|| Some(dirs::cache_dir()?.join("bucketwright/host"))),
        driver_dir: args.driver_dir,
        driver_selector,
        require_signatures: args.require_signatures,
        lease_name: args.leader_elect.then_some(lease_name),
        upstream_namespaces: args.upstream_namespaces,
        recheck_interval: args.recheck_interval,
        usage_interval: args.usage_interval,
    };
    bucketwright_controller::run_with_timing(client, options, timing, shutdown).await
}

/// Controllers that serve different drivers must not wait for each other.
fn default_lease_name(selector: Option<&str>) -> String {
    selector.map_or_else(
        || "bucketwright".to_owned(),
        |selector| format!("bucketwright-{}", hex::encode(&Sha256::digest(selector)[..4])),
    )
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: Args,
    }

    fn timing(flags: &[&str]) -> Result<Timing> {
        Command::try_parse_from(["serve"].iter().chain(flags))?.args.timing()
    }

    #[test]
    fn the_times_default_to_those_in_the_manual() {
        assert_eq!(timing(&[]).unwrap(), Timing::default());
        let Timing { lease_duration, unready_after, unhealthy_after, .. } = Timing::default();
        assert_eq!([lease_duration, unready_after, unhealthy_after], [15, 5, 90].map(Duration::from_secs));
    }

    #[test]
    fn times_that_cannot_work_are_refused() {
        for flag in [
            "--lease-duration=2s",
            "--lease-duration=3500ms",
            "--lease-duration=2h",
            "--unhealthy-after=4s",
            "--store-check-interval=1ms",
        ] {
            let error = timing(&[flag]).unwrap_err().to_string();
            assert!(error.starts_with(flag.split('=').next().unwrap()), "{error}");
        }
    }
}
