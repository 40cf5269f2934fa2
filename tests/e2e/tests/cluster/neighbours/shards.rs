//! Beside another controller, which serves other BucketDrivers.

use rig::Answer;

use crate::harness::*;

scenario!(a_shard_that_has_not_seen_a_driver_yet_leaves_its_objects_alone);
async fn a_shard_that_has_not_seen_a_driver_yet_leaves_its_objects_alone(flavour: Flavour) -> Result<()> {
    // Were it to fail, the shard would disturb other tests.
    let plane = Plane::private(&flavour.crds().await?).await?;
    let shard = World::on(flavour).plane(&plane).api_proxy().start().await?;
    shard.api_proxy().script(|call| async move {
        let is_watch_on_drivers = call.path.contains("/bucketdrivers?") && call.path.contains("watch=true");
        if is_watch_on_drivers { Answer::never().await } else { call.pass().await }
    });
    shard.api_proxy().cut();

    let owner = World::on(flavour).plane(&plane).start().await?;
    owner.provision("books").await?;
    let bucket = owner.bucket_object_of("books").await?;
    eventually("the shard to ask for the driver", || async {
        ensure!(shard.requests()?.iter().any(|entry| entry.verb == "get" && entry.name == owner.name), "it has not");
        Ok(())
    })
    .await?;
    owner.remove("books").await?;
    shard.let_host_catch_up().await?;

    let mut writes = shard.requests()?;
    writes.retain(|entry| entry.is_write() && (entry.namespace == owner.app.name || entry.name == bucket));
    assert!(writes.is_empty(), "{writes:#?}");
    Ok(())
}
