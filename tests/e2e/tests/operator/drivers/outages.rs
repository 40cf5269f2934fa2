//! A store that dies after its driver has become ready.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use rig::{Answer, AuditEntry, Minio, Proxy, condition, eventually};
use serde_json::json;

use super::{Site, guest, host_for, loaded_by};
use crate::sandbox::store;

const OFTEN: &str = "--store-check-interval=200ms";

async fn writes(site: &Site) -> Result<usize> {
    Ok(site.requests().await?.into_iter().filter(AuditEntry::is_write).count())
}

#[tokio::test]
async fn a_dead_store_shows_on_its_driver_which_keeps_trying_and_recovers() -> Result<()> {
    let (site, minio) = tokio::try_join!(Site::start_with(|host| host.arg(OFTEN)), Minio::shared())?;
    let proxy = Proxy::start(&minio.endpoint)?;
    site.secret("admin", json!({"accessKeyId": Minio::ACCESS_KEY_ID, "secretAccessKey": Minio::SECRET_ACCESS_KEY}))
        .await?;
    let spec = json!({
        "source": {"bundled": "minio"},
        "config": {"endpoint": proxy.url},
        "secretRef": {"name": "admin"},
        "allowedHosts": [proxy.url],
    });
    site.driver("main", spec).await?;
    let (claim, name) = (site.serves("main").await?, site.name("main"));

    proxy.script(|_| async { Answer::hang_up() });
    let shows_the_outage = async || {
        let driver = site.refused("main", &["no longer passes"]).await?;
        let serving = condition(&driver, "Serving");
        assert_eq!([&serving["status"], &serving["reason"]], ["True", "Current"]);
        assert_eq!(site.host.metric("bucketwright_driver_ready", &[("driver", &name)]).await?, 0.0);
        site.has_events("main", &["Normal", "Warning"]).await
    };
    shows_the_outage().await?;
    // An edit that changes nothing about the driver doesn't make it ready.
    site.edit("main", json!({"paused": "deletes"})).await?;
    shows_the_outage().await?;
    site.edit("main", json!({"paused": null})).await?;
    shows_the_outage().await?;

    site.space.delete("BucketAccess", &claim).await?;
    eventually("the revocation to be tried", || async {
        ensure!(site.host.metric("bucketwright_driver_calls_total", &[("operation", "revoke")]).await? > 0.0);
        Ok(())
    })
    .await?;

    proxy.heal();
    site.ready("main").await?;
    loaded_by(&site.host, &name).await?;
    site.has_events("main", &["Normal"]).await?;
    site.space.wait_gone("BucketAccess", &claim).await
}

#[tokio::test]
async fn neither_single_failures_nor_a_lasting_outage_cost_writes() -> Result<()> {
    let site = Site::start_with(|host| host.arg(OFTEN)).await?;
    let server = store(|_| async { Answer::reply(200, "") })?;
    let (source, config) =
        (site.module("module", &guest("hostile")?).await?, json!({"check": "request", "url": server.url}));
    site.driver("main", json!({"source": source, "config": config, "allowedHosts": [server.url]})).await?;
    site.ready("main").await?;
    let answers = |statuses: [u16; 2]| {
        let count = AtomicUsize::new(0);
        server.script(move |_| {
            let number = count.fetch_add(1, Ordering::SeqCst);
            std::future::ready(Answer::reply(statuses[number % 2], format!("request {number}")))
        });
    };
    let stays_quiet = async |statuses| {
        // By the end of a whole claim, the audit log has all that came before it.
        site.serves("main").await?;
        let before = writes(&site).await?;
        answers(statuses);
        site.checks("main", 6).await?;
        site.serves("main").await?;
        assert_eq!(writes(&site).await?, before, "{statuses:?}");
        anyhow::Ok(())
    };
    stays_quiet([503, 200]).await?;
    answers([503, 503]);
    site.refused("main", &["no longer passes", "503"]).await?;
    stays_quiet([503, 503]).await
}

#[tokio::test]
async fn a_standby_checks_too_and_a_check_waits_for_no_other_call() -> Result<()> {
    let site = Site::start_with(|host| host.arg(OFTEN).leader_elect()).await?;
    let server = store(|_| async { Answer::reply(200, "") })?;
    // The one slot goes to a create that outlasts the test.
    let spec = json!({
        "source": site.module("module", &guest("hostile")?).await?,
        "config": {"check": "request", "act": "sleep", "url": server.url},
        "allowedHosts": [server.url],
        "limits": {"concurrency": 1, "timeout": "1h"},
    });
    site.driver("main", spec).await?;
    site.ready("main").await?;
    site.claim("main", "photos").await?;
    site.space.wait("BucketClaim", "photos", |claim| claim["metadata"]["finalizers"].is_array()).await?;
    let (standby, name) = (host_for(&site.space).await?.arg(OFTEN).leader_elect().start().await?, site.name("main"));
    loaded_by(&standby, &name).await?;
    site.checks("main", 2).await?;

    server.script(|_| async { Answer::refuse(503) });
    site.refused("main", &["no longer passes", "503"]).await?;
    eventually("the standby to notice", || async {
        ensure!(standby.metric("bucketwright_driver_ready", &[("driver", &name)]).await? == 0.0);
        Ok(())
    })
    .await
}
