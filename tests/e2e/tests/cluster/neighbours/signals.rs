//! Trouble shows where people look for it: on the claim, in the log and in the metrics.

use jiff::{SignedDuration, Timestamp};
use rig::condition;

use super::*;
use crate::resilience::wait_metric;

const OVERDUE: &str = "bucketwright_overdue_keys";

/// Moves a time of the first account of the only AccessRecord by this many hours from now.
async fn set_time(world: &World, field: &str, hours: i64) -> Result<()> {
    let mut record = world.access_records().await?.remove(0);
    let mut accounts = record["spec"]["accounts"].take();
    accounts[0][field] = json!(Timestamp::now() + SignedDuration::from_hours(hours));
    world.app.patch("AccessRecord", name(&record), json!({"spec": {"accounts": accounts}})).await.map(drop)
}

scenario!(overdue_work_on_a_key_has_a_warning_and_a_metric: cosi_v1, obc);
async fn overdue_work_on_a_key_has_a_warning_and_a_metric(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).host(|host| host).start().await?;
    let keys = world.obtain("app", &[("rotate-every", "10h")], &[]).await?;
    let check = async |work: &str| {
        world
            .wait_warning(flavour.access_kind(), "app", &["could not", &format!("{work} of its key is overdue")])
            .await?;
        wait_metric(&world.host, OVERDUE, &[("work", work)], 1.0).await?;
        assert_eq!(world.host.metric(OVERDUE, &[]).await?, 1.0);
        anyhow::Ok(())
    };
    let recover = async || {
        world.store_proxy.heal();
        world.wait_no_warning(flavour.access_kind(), "app").await?;
        wait_metric(&world.host, OVERDUE, &[], 0.0).await
    };

    calls::refuse(&world.store_proxy, 403, |call| call.path.contains("add-canned-policy"));
    set_time(&world, "issuedAt", -11).await?;
    check("rotation").await?;
    set_time(&world, "expiresAt", 1).await?;
    check("renewal").await?;
    recover().await?;
    world.wait_new_keys("app", &keys).await?;

    calls::refuse(&world.store_proxy, 503, calls::is_revoke);
    set_time(&world, "revokeAt", -1).await?;
    check("revocation").await?;
    recover().await?;
    keys.check_revoked().await
}

scenario!(what_a_rotation_finds_shows_on_the_claim_at_once: cosi_v1, obc);
async fn what_a_rotation_finds_shows_on_the_claim_at_once(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("app").await?;
    world.admin().delete_bucket(&keys.bucket).await?;
    world.admin().create_bucket(&keys.bucket).await?;
    world.set("app", "rotate", "1").await?;
    world.wait_warning(flavour.claim_kind(), "app", &["has lost our mark", "bucketwright.io/adopt"]).await.map(drop)
}

scenario!(a_class_whose_driver_nobody_serves_can_be_seen: cosi_v1, obc);
async fn a_class_whose_driver_nobody_serves_can_be_seen(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let (kind, driver) = (flavour.claim_kind(), format!("{}-typo", world.name));
    let field = if flavour.api == Api::Obc { "provisioner" } else { "driverName" };
    // While its class is missing we can't know that it is not ours, and say so.
    world.app.apply(world.claim("app", &driver)).await?;
    world.wait_warning(kind, "app", &["does not exist"]).await?;
    world.app.apply(merged(world.class(&driver, "Delete", json!({})), json!({field: driver}))).await?;

    world.app.wait(kind, "app", |claim| condition(claim, "Ready")["reason"] == "NotSeen").await?;
    let labels = [("kind", kind), ("driver", driver.as_str())];
    wait_metric(&world.host, "bucketwright_unserved_objects", &labels, 1.0).await?;
    world.wait_logged(&["no BucketDriver has the name", &driver]).await?;

    // As another provisioner does when it takes the claim up.
    world.app.patch(kind, "app", json!({"metadata": {"finalizers": ["example.com/theirs"]}})).await?;
    wait_metric(&world.host, "bucketwright_unserved_objects", &labels, 0.0).await
}

scenario!(a_store_that_cannot_keep_tenants_apart_says_so_and_still_serves: cosi_v1);
async fn a_store_that_cannot_keep_tenants_apart_says_so_and_still_serves(flavour: Flavour) -> Result<()> {
    let store = rig::Store::start("seaweedfs").await?.expect("SeaweedFS is never skipped");
    let world = World::on(flavour).store(&store).start().await?;
    let warns = |condition: &Value| {
        [&condition["type"], &condition["status"], &condition["reason"]]
            == ["StoreWarning", "True", "TenantsNotIsolated"]
            && text(&condition["message"]).contains("4.41")
    };
    let has_warning =
        |driver: &Value| driver["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(warns));
    assert!(rig::is_ready(&world.system.wait("BucketDriver", &world.name, has_warning).await?));
    world.provision("app").await?.check().await
}
