//! Memory at a cold start, on a node that seems to have many cores.
#![cfg(target_os = "linux")]

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use rig::{Answer, condition};
use serde_json::json;

use super::Site;
use crate::sandbox::store;

/// The most that a process was seen to have.
#[derive(Debug, Default)]
struct Peak {
    /// Leaves out the binary's own pages, which are several times those of a release build.
    anonymous_mib: u64,
    threads: u64,
}

impl Peak {
    fn sample(&mut self, process: impl std::fmt::Display) -> Result<()> {
        let status = fs::read_to_string(format!("/proc/{process}/status"))?;
        let field = |name: &str| -> Result<u64> {
            let value = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            Ok(value.with_context(|| format!("no {name}"))?.parse()?)
        };
        // The kernel's own high-water mark catches a peak between two samples.
        let anonymous = field("RssAnon:")?.max(field("VmHWM:")?.saturating_sub(field("RssFile:")?));
        self.anonymous_mib = self.anonymous_mib.max(anonymous >> 10);
        self.threads = self.threads.max(field("Threads:")?);
        Ok(())
    }
}

#[tokio::test]
async fn all_seven_drivers_start_within_the_budget_on_64_cores() -> Result<()> {
    let (cache, server) = (rig::scratch()?, store(|_| async { Answer::refuse(503) })?);
    let site = Site::start_with(|host| {
        host.cache_dir(cache.path()).env("RAYON_NUM_THREADS", "64").env("TOKIO_WORKER_THREADS", "64")
    })
    .await?;
    site.host.kill();
    let keys = json!({"accessKeyId": "id", "secretAccessKey": "key", "adminToken": "token", "accountKey": "a2V5"});
    site.secret("admin", keys).await?;
    let drivers = ["aws", "azure", "ceph-rgw", "garage", "minio", "null", "seaweedfs"];
    for driver in drivers {
        let config = match driver {
            "null" => json!({}),
            "azure" => json!({"endpoint": server.url, "account": "account"}),
            "garage" => json!({"endpoint": server.url, "adminEndpoint": server.url}),
            _ => json!({"endpoint": server.url}),
        };
        let (source, secret) = (json!({"bundled": driver}), json!({"name": "admin"}));
        let spec = json!({"source": source, "config": config, "secretRef": secret, "allowedHosts": [server.url]});
        site.driver(driver, spec).await?;
    }

    site.host.respawn()?;
    let serving = async {
        for driver in drivers {
            let name = site.name(driver);
            site.space.wait("BucketDriver", &name, |object| condition(object, "Serving")["status"] == "True").await?;
        }
        anyhow::Ok(())
    };
    let (mut peak, process) = (Peak::default(), site.host.process().id());
    let sampling = async {
        loop {
            peak.sample(process)?;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        done = serving => done?,
        failed = sampling => return failed,
    }
    peak.sample(process)?;
    println!("{peak:?}");
    assert_eq!(site.host.log().matches("compiled a driver module").count(), drivers.len());
    // Of the 160 MiB that are promised, this leaves 40 for the binary.
    assert!(peak.anonymous_mib <= 120 && peak.threads < 40, "{peak:?}");
    Ok(())
}
