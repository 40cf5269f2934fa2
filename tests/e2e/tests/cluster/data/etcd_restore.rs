//! Restoring etcd takes the cluster back in time, while running replicas remember what came after.

use rig::{Host, Signal};

use super::*;

/// More than an API server writes as it starts, so that resource versions do go back.
const LOST_WRITES: u64 = 50;

/// Writes as other users do all the time, until the cluster's resource version is above `version`. Returns the new one.
async fn write_past(world: &World, version: u64) -> Result<u64> {
    loop {
        let noise = json!({"metadata": {"annotations": {"example.com/noise": rig::unique("noise")}}});
        let written = world.app.patch("Namespace", &world.app.name, noise).await?;
        let present = text(&written["metadata"]["resourceVersion"]).parse()?;
        if present > version {
            return Ok(present);
        }
    }
}

async fn wait_metric(host: &Host, name: &str) -> Result<()> {
    eventually(&format!("{name} to be 1"), || async {
        ensure!(host.metric(name, &[]).await? == 1.0, "it is not");
        Ok(())
    })
    .await
}

scenario!(a_deletion_that_a_restore_took_back_is_not_carried_out: obc);
async fn a_deletion_that_a_restore_took_back_is_not_carried_out(flavour: Flavour) -> Result<()> {
    let plane = Plane::private(&flavour.crds().await?).await?;
    let world = World::on(flavour).plane(&plane).host(|host| host.leader_elect()).start().await?;
    let standby = Host::on(&plane).namespace(&world.system.name).leader_elect();
    let standby = standby.arg(format!("--lease-name={}", world.name)).start().await?;
    wait_metric(&standby, "bucketwright_driver_ready").await?;
    let keys = world.provision("app").await?;
    keys.write_ledger().await?;

    let snapshot = plane.snapshot().await?;
    write_past(&world, write_past(&world, 0).await? + LOST_WRITES).await?;
    world.change_driver(json!({"spec": {"paused": "deletes"}})).await?;
    world.delete("app").await?;
    world.wait_warning("ObjectBucketClaim", "app", &["Paused"]).await?;
    let lost = write_past(&world, 0).await?;
    let _servers = plane.restore(&snapshot).await?;

    // Once versions have passed those that the replicas know, they hear of the BucketDriver's next change, and so
    // that it is not paused. Nothing tells them that the claim is not deleted.
    write_past(&world, lost + LOST_WRITES).await?;
    world.annotate("BucketDriver", &world.name, "example.com/restored", "true").await?;
    world.let_host_catch_up().await?;
    keys.check_ledger().await.context("under the leader")?;

    // It may have ended by itself, if the API server was away for longer than its term.
    let _ = world.host.process().signal(Signal::TERM);
    wait_metric(&standby, "bucketwright_leader").await?;
    world.let_host_catch_up().await?;
    keys.check_ledger().await.context("under the standby")?;

    world.set("app", "rotate", "1").await?;
    world.wait_new_keys("app", &keys).await?.check_ledger().await?;
    world.remove("app").await?;
    world.wait_store(&[]).await
}

scenario!(a_bucket_driver_is_looked_after_though_its_version_has_gone_back: cosi_v1);
async fn a_bucket_driver_is_looked_after_though_its_version_has_gone_back(flavour: Flavour) -> Result<()> {
    let plane = Plane::private(&flavour.crds().await?).await?;
    let world = World::on(flavour).plane(&plane).own_host().start().await?;
    let loses_no_finalizer = async || {
        world.system.patch("BucketDriver", &world.name, json!({"metadata": {"finalizers": null}})).await?;
        world.system.wait("BucketDriver", &world.name, |driver| driver["metadata"]["finalizers"][0].is_string()).await
    };
    let snapshot = plane.snapshot().await?;
    write_past(&world, write_past(&world, 0).await? + 4 * LOST_WRITES).await?;
    loses_no_finalizer().await?;

    let _servers = plane.restore(&snapshot).await?;
    loses_no_finalizer().await.map(drop)
}
