//! The alert rules and the dashboard that the chart ships.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result, ensure};
use rig::{ControlPlane, Host, Minio, checkout, command, eventually, run};
use serde_json::{Value, json};

use crate::chart;

#[tokio::test]
async fn each_alert_fires_on_its_fault_and_not_before() -> Result<()> {
    if !rig::has_system_tool("promtool")? {
        return Ok(());
    }
    let cases = checkout()?.join("tests/e2e/tests/operator/alerts.test.yaml");
    run(command("promtool")?.args(["test", "rules"]).arg(cases)).await.map(drop)
}

/// Every query of the dashboard, and of the alerts as the chart renders them.
async fn queries() -> Result<Vec<String>> {
    let rendered = run(command("helm")?
        .args(["template", "--show-only=templates/monitoring.yaml"])
        .arg("--set=monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true")
        .arg(checkout()?.join("deploy/chart")))
    .await?;
    let objects = rig::documents(&rendered)?;
    let object = |kind: &str| objects.iter().find(|object| object["kind"] == kind).context(format!("no {kind}"));
    let dashboard = object("ConfigMap")?["data"]["bucketwright.json"].as_str().context("no dashboard")?;
    let dashboard: Value = serde_json::from_str(dashboard)?;
    let panels = dashboard["panels"].as_array().context("no panels")?.iter().map(|panel| &panel["targets"][0]);
    let alerts = object("PrometheusRule")?["spec"]["groups"][0]["rules"].as_array().context("no alerts")?;
    panels.chain(alerts).map(|query| Ok(query["expr"].as_str().context("no query")?.to_owned())).collect()
}

#[tokio::test]
async fn every_query_parses() -> Result<()> {
    if !rig::has_system_tool("promtool")? {
        return Ok(());
    }
    let rule = |query: &String| json!({"record": "query", "expr": query.replace("$__rate_interval", "5m")});
    let rules: Vec<_> = queries().await?.iter().map(rule).collect();
    let folder = rig::scratch()?;
    let file = folder.path().join("rules.json");
    fs::write(&file, json!({"groups": [{"name": "queries", "rules": rules}]}).to_string())?;
    run(command("promtool")?.args(["check", "rules"]).arg(file)).await.map(drop)
}

/// The metric of a query, with what its samples must contain: each label that it groups by, and the first value it filters on.
fn needs(query: &str) -> Result<(&str, BTreeSet<String>)> {
    let mut words = query.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let metric = words.find(|word| word.starts_with("bucketwright_")).context("no metric")?;
    let between = |open, close| query.split(open).skip(1).filter_map(move |rest| Some(rest.split_once(close)?.0));
    let grouped = between("by (", ')').flat_map(|labels| labels.split(", ")).map(|label| format!("{label}=\""));
    let first_value = |filter: &str| filter.split('|').next().map(|first| first.replace("!~", "="));
    Ok((metric, grouped.chain(between("{", '}').filter_map(first_value)).collect()))
}

#[tokio::test]
async fn the_host_exports_what_the_queries_read() -> Result<()> {
    let minio = Minio::start_with(&[("MINIO_SCANNER_SPEED", "fastest")]);
    let (cluster, minio) = tokio::try_join!(ControlPlane::start(""), minio)?;
    chart::install(&cluster, &chart::example_values(&minio)?).await?;
    let host = Host::on(&cluster).account("bucketwright").arg("--usage-interval=1s").start().await?;
    chart::use_example_claim(&cluster.namespace("app").await?).await?;
    let stuck = chart::example("claim.yaml")?.replace("Name: read-write", "Name: missing");
    let app = cluster.namespace("stuck").await?;
    app.apply(stuck).await?;
    // One class needs an admin, and the other names a driver that nobody serves.
    let driver = app.list("BucketDriver").await?.remove(0)["metadata"]["name"].take();
    for (name, driver) in [("faulty", driver), ("unserved", json!("nobody"))] {
        let named =
            |kind| json!({"apiVersion": "objectstorage.k8s.io/v1alpha1", "kind": kind, "metadata": {"name": name}});
        let (mut class, mut claim) = (named("BucketClass"), named("BucketClaim"));
        (class["driverName"], class["deletionPolicy"], class["parameters"]) =
            (driver, json!("Delete"), json!({"no": "such"}));
        claim["spec"] = json!({"bucketClassName": name, "protocols": ["S3"]});
        app.apply(class).await?;
        app.apply(claim).await?;
    }

    // That metric appears only once there is another controller, which also stops all work. So it goes last.
    let needs_rival = |query: &String| query.contains("bucketwright_holding_off");
    let mut queries = queries().await?;
    queries.sort_by_key(needs_rival);
    for query in queries {
        if needs_rival(&query) {
            let renewed = format!("{:.6}", jiff::Timestamp::now());
            let lease = json!({
                "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
                "metadata": {"name": "leader-lock-cosi-controller-manager"},
                "spec": {"holderIdentity": "upstream", "leaseDurationSeconds": 600, "renewTime": renewed},
            });
            cluster.namespace_named("kube-system").await?.apply(lease).await?;
        }
        let (metric, labels) = needs(&query)?;
        eventually(&format!("samples for {query}"), || async {
            let exported = host.get("/metrics").await?;
            let samples: Vec<_> =
                exported.lines().filter(|line| line.split(['{', ' ']).next() == Some(metric)).collect();
            ensure!(samples.iter().any(|sample| labels.iter().all(|label| sample.contains(label))), "{samples:#?}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}
