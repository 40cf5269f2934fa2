use anyhow::{Result, ensure};
use rig::{Answer, Port, eventually};
use serde_json::json;

use super::{Site, guest, says};
use crate::sandbox::{TOKEN, echo, store};

#[tokio::test]
async fn a_misbehaving_driver_fails_its_own_claims_by_a_named_limit_and_no_others() -> Result<()> {
    let (site, silent) = (Site::start().await?, store(|_| Answer::never())?);
    let source = site.module("module", &guest("hostile")?).await?;
    let cases = [
        ("spin", "300ms", "limits.timeout"),
        ("sleep", "300ms", "limits.timeout"),
        ("pile-up-responses", "300ms", "limits.timeout"),
        ("hoard", "5m", "limits.memory"),
        ("flood-log", "5m", "logged more than"),
    ];
    for (act, timeout, _) in cases {
        let (config, limits) = (json!({"act": act, "url": silent.url}), json!({"timeout": timeout}));
        site.driver(act, json!({"source": source, "config": config, "allowedHosts": [silent.url], "limits": limits}))
            .await?;
        site.claim(act, act).await?;
    }
    for (act, _, limit) in cases {
        site.space.wait("BucketClaim", act, |claim| says(claim, &[limit])).await?;
    }
    let log = site.host.log();
    let (lines, calls) = (log.matches(" flood").count(), log.matches("limit of 100 lines").count());
    assert!(calls > 0 && lines <= 110 * (calls + 1), "{lines} lines in {calls} calls");

    // These calls would outlast the test, and fill their namespace's half of the driver's slots.
    let config = json!({"act": "request", "url": silent.url, "method": "PUT"});
    let limits = json!({"timeout": "1h", "concurrency": 4});
    site.driver("stuck", json!({"source": source, "config": config, "allowedHosts": [silent.url], "limits": limits}))
        .await?;
    for number in 0..5 {
        site.claim("stuck", &format!("stuck{number}")).await?;
    }
    let stuck_calls = || silent.calls().iter().filter(|call| call.is_write()).count();
    eventually("both slots to fill", || async {
        ensure!(stuck_calls() >= 2);
        Ok(())
    })
    .await?;
    site.driver("healthy", json!({"source": source})).await?;
    site.serves("healthy").await?;
    assert_eq!(stuck_calls(), 2);
    Ok(())
}

#[tokio::test]
async fn no_marker_secret_reaches_logs_events_status_or_metrics() -> Result<()> {
    let (site, server) = (Site::start_with(|host| host.env("RUST_LOG", "trace").quiet()).await?, store(echo)?);
    let source = site.module("module", &guest("hostile")?).await?;
    site.secret("admin", json!({"token": TOKEN})).await?;
    // The driver issues its `note`, reversed.
    let note: String = "MARKERx7Qp2Lm9Zk4Rt8Wv1Nb6".chars().rev().collect();
    let config = json!({"check": "request", "act": "request", "method": "PUT", "url": server.url, "note": note});
    let spec =
        json!({"source": source, "config": config, "secretRef": {"name": "admin"}, "allowedHosts": [server.url]});
    site.driver("main", spec).await?;
    site.claim("main", "photos").await?;

    let mut shown = vec![site.refused("main", &["403", "[redacted]"]).await?];
    shown.push(site.space.wait("BucketClaim", "photos", |claim| says(claim, &["403", "[redacted]"])).await?);
    shown.extend(site.space.list("Event").await?);
    shown.push(json!(site.space.events("BucketDriver", &site.name("main")).await?));
    // Only a grant has a body.
    server.script(|call| async move { if call.body.is_empty() { Answer::reply(200, "") } else { echo(call).await } });
    shown.push(site.space.wait("BucketAccess", "photos", |access| says(access, &["403", "[redacted]"])).await?);
    shown.extend(site.space.list("Event").await?);
    server.script(|call| async move { Answer::reply(200, call.body) });
    shown.push(site.space.wait_ready("BucketAccess", "photos").await?);
    for kind in ["Bucket", "AccessRecord", "Event"] {
        shown.extend(site.space.list(kind).await?);
    }

    let (keys, log) = (site.space.secret("photos").await?, site.host.log());
    assert!(keys["AWS_SECRET_ACCESS_KEY"].starts_with("MARKER") && log.contains("made [redacted]"));
    let everything = format!("{}\n{log}\n{}", json!(shown), site.host.get("/metrics").await?);
    assert_eq!(everything.lines().find(|line| line.contains("MARKER")), None);
    // Nor does a driver get to add keys of its own to the Secret.
    assert!(!json!(keys).to_string().contains("planted"), "{keys:?}");
    Ok(())
}

#[tokio::test]
async fn requests_go_through_the_proxy_that_the_environment_names() -> Result<()> {
    let (proxy, direct) = (store(|_| async { Answer::reply(200, "") })?, store(|_| async { Answer::reply(200, "") })?);
    let closed = Port::reserve()?;
    let behind_proxy = format!("http://localhost:{closed}");
    let site = Site::start_with(|host| host.env("HTTP_PROXY", &proxy.url).env("NO_PROXY", "127.0.0.1")).await?;
    let source = site.module("module", &guest("hostile")?).await?;
    for (driver, url) in [("proxied", &behind_proxy), ("direct", &direct.url)] {
        let config = json!({"check": "request", "url": url});
        site.driver(driver, json!({"source": source, "config": config, "allowedHosts": [url]})).await?;
        site.ready(driver).await?;
    }
    let hosts: Vec<_> = proxy.calls().iter().map(|call| call.headers["host"].clone()).collect();
    assert_eq!(hosts, [format!("localhost:{closed}").as_str()]);
    Ok(())
}
