//! The way to the API server is cut, stalled or throttled.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::bail;
use futures::future::try_join_all;
use parking_lot::Mutex;
use rig::{Answer, Ca, Host, HostBuilder};

use super::wait_metric;
use crate::harness::*;

/// Waits until the endpoint answers 503.
async fn wait_failing(host: &Host, path: &str) -> Result<()> {
    eventually(&format!("{path} to fail"), || async {
        match host.get(path).await {
            Err(error) if format!("{error:#}").contains("503") => Ok(()),
            other => bail!("{other:?}"),
        }
    })
    .await
}

/// Applies one claim and deletes another while `fault` lasts. The same process must then see to both.
async fn check_work_resumes(world: &World, fault: impl AsyncFnOnce() -> Result<()>) -> Result<()> {
    let old = world.provision("old").await?;
    fault().await?;
    let began = Instant::now();
    world.request("new").await?;
    world.delete("old").await?;
    let (keys, ()) = tokio::try_join!(world.wait_keys("new"), world.wait_gone("old"))?;
    println!("work was done {:.1?} after it was asked for", began.elapsed());
    keys.check().await?;
    old.check_revoked().await?;
    world.host.wait_ready().await?;
    world.host.get("/healthz").await.map(drop)
}

scenario!(work_resumes_after_connections_are_cut: cosi_v1);
async fn work_resumes_after_connections_are_cut(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).host(|host| host.arg("--unready-after=0s")).api_proxy().start().await?;
    check_work_resumes(&world, async || {
        world.api_proxy().script(|_| async { Answer::hang_up() });
        world.api_proxy().cut();
        wait_failing(&world.host, "/readyz").await?;
        world.host.get("/healthz").await?;
        world.api_proxy().heal();
        Ok(())
    })
    .await
}

scenario!(work_resumes_when_open_connections_go_silent_for_good: cosi_v1);
async fn work_resumes_when_open_connections_go_silent_for_good(flavour: Flavour) -> Result<()> {
    // Its watches come back one by one. Until then, other tests' claims would seem to lack their classes.
    let plane = Plane::private(&flavour.crds().await?).await?;
    let world = World::on(flavour).plane(&plane).api_proxy().start().await?;
    check_work_resumes(&world, async || {
        world.api_proxy().stall_open();
        Ok(())
    })
    .await
}

/// The probes fail as soon as they have any cause.
fn strict(host: HostBuilder<'_>) -> HostBuilder<'_> {
    host.arg("--unready-after=0s").arg("--unhealthy-after=0s")
}

scenario!(a_lasting_stall_costs_the_lease_and_readiness_but_no_restart: cosi_v1);
async fn a_lasting_stall_costs_the_lease_and_readiness_but_no_restart(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).host(|host| strict(host).leader_elect()).api_proxy().start().await?;
    check_work_resumes(&world, async || {
        world.api_proxy().stall();
        wait_failing(&world.host, "/readyz").await?;
        wait_metric(&world.host, "bucketwright_leader", &[], 0.0).await?;
        world.host.get("/healthz").await?;
        world.api_proxy().heal();
        Ok(())
    })
    .await
}

scenario!(a_start_waits_for_the_api_server: cosi_v1);
async fn a_start_waits_for_the_api_server(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).host(strict).api_proxy().start().await?;
    check_work_resumes(&world, async || {
        world.api_proxy().script(|_| async { Answer::hang_up() });
        world.host.respawn()?;
        world.wait_logged(&["waiting for the API server"]).await?;
        // As one does that has not yet read the roles.
        world.api_proxy().script(|_| async { Answer::refuse(403) });
        world.wait_logged(&["waiting for the API server", "may get that namespace"]).await?;
        wait_failing(&world.host, "/readyz").await?;
        world.host.get("/healthz").await?;
        world.api_proxy().heal();
        Ok(())
    })
    .await
}

scenario!(liveness_fails_over_what_a_restart_reads_again: cosi_v1);
async fn liveness_fails_over_what_a_restart_reads_again(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).host(strict).api_proxy().start().await?;
    world.api_proxy().script(|_| async { Answer::refuse(401) });
    world.api_proxy().cut();
    wait_failing(&world.host, "/healthz").await?;

    let folder = rig::scratch()?;
    let (ca, file) = (folder.path().join("ca.crt"), folder.path().join("kubeconfig"));
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(world.plane.kubeconfig())?)?;
    kubeconfig["clusters"][0]["cluster"]["certificate-authority"] = json!(ca);
    fs::write(&ca, Ca::generate()?.pem())?;
    fs::write(&file, kubeconfig.to_string())?;
    let host = strict(Host::on(&world.plane)).namespace(&world.system.name).env("KUBECONFIG", &file.to_string_lossy());
    wait_failing(&host.spawn().await?, "/healthz").await
}

/// As API Priority and Fairness answers.
fn too_many_requests() -> Answer {
    let mut answer = Answer::reply(429, "Too many requests, please try again later.\n");
    answer.response().unwrap().headers_mut().insert("retry-after", 1.into());
    answer
}

scenario!(a_throttled_host_waits_as_long_as_it_is_told: cosi_v1);
async fn a_throttled_host_waits_as_long_as_it_is_told(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).api_proxy().start().await?;
    let refusals = Arc::new(Mutex::new(Vec::new()));
    let (times, claim) = (refusals.clone(), format!("/{}/bucketclaims/books?", world.app.name));
    world.api_proxy().script(move |call| {
        if call.path.contains(&claim) {
            times.lock().push(Instant::now());
        }
        async move { if call.is_write() { too_many_requests() } else { call.pass().await } }
    });
    world.request("books").await?;
    eventually("five refusals", || async {
        ensure!(refusals.lock().len() >= 5, "too few");
        Ok(())
    })
    .await?;
    let gaps: Vec<_> = refusals.lock().windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(gaps.iter().all(|gap| *gap >= Duration::from_secs(1)), "{gaps:?}");
    assert_eq!(world.count_store_writes(), 0, "it acted before it could record");

    world.api_proxy().heal();
    world.wait_keys("books").await?.check().await
}

scenario!(nothing_is_lost_when_every_third_request_is_throttled);
async fn nothing_is_lost_when_every_third_request_is_throttled(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).api_proxy().start().await?;
    let count = AtomicUsize::new(0);
    world.api_proxy().script(move |call| {
        let is_refused = count.fetch_add(1, Ordering::Relaxed).is_multiple_of(3);
        async move { if is_refused { too_many_requests() } else { call.pass().await } }
    });
    // Its lists and watches are throttled too.
    world.host.restart().await?;
    let names = ["a", "b", "c", "d"].map(|name| format!("books-{name}"));
    for keys in try_join_all(names.iter().map(|name| world.provision(name))).await? {
        keys.check().await?;
    }
    assert_eq!(world.store_buckets().await?.len(), names.len());
    try_join_all(names.iter().map(|name| world.remove(name))).await?;
    world.wait_nothing_left().await
}
