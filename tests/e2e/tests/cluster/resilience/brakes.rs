//! Pausing a driver or one object, and the log of what was destroyed.

use crate::harness::*;

const PAUSED: &str = "bucketwright.io/paused";

async fn set_paused(world: &World, paused: impl Into<Value>) -> Result<()> {
    world.change_driver(json!({"spec": {"paused": paused.into()}})).await
}

scenario!(paused_deletes_destroy_nothing_and_still_provision);
async fn paused_deletes_destroy_nothing_and_still_provision(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision_with_data("books").await?;
    set_paused(&world, "deletes").await?;
    world.delete("books").await?;
    for kind in [flavour.claim_kind(), flavour.access_kind()] {
        world.wait_warning(kind, "books", &["Paused", "spec.paused"]).await?;
    }
    world.provision("maps").await?.check().await?;
    keys.check_data().await?;

    set_paused(&world, Value::Null).await?;
    world.wait_gone("books").await?;
    world.remove("maps").await?;
    world.wait_nothing_left().await
}

scenario!(a_wholly_paused_driver_changes_nothing_on_its_store);
async fn a_wholly_paused_driver_changes_nothing_on_its_store(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).own_host().start().await?;
    let (leaving, staying) = (world.provision_with_data("books").await?, world.provision_with_data("maps").await?);
    set_paused(&world, "all").await?;
    let writes = world.count_store_writes();
    world.delete("books").await?;
    // A host that starts under the brake must see it before it acts.
    world.host.restart().await?;
    world.request("new").await?;
    for claim in ["books", "new"] {
        world.wait_warning(flavour.claim_kind(), claim, &["Paused", "spec.paused"]).await?;
    }
    assert_eq!(world.count_store_writes(), writes);
    assert!(rig::is_ready(&world.app.get(flavour.access_kind(), "maps").await?));
    leaving.check_data().await?;

    set_paused(&world, Value::Null).await?;
    world.wait_gone("books").await?;
    world.wait_keys("new").await?.check().await?;
    staying.check_data().await
}

scenario!(the_annotation_holds_back_one_object);
async fn the_annotation_holds_back_one_object(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    for paused_kind in [flavour.claim_kind(), flavour.bucket_kind()] {
        let keys = world.provision_with_data("books").await?;
        let is_claim = paused_kind == flavour.claim_kind();
        let paused = if is_claim { "books".to_owned() } else { world.bucket_object_of("books").await? };
        world.annotate(paused_kind, &paused, PAUSED, "true").await?;
        world.wait_warning(flavour.claim_kind(), "books", &["Paused", PAUSED]).await?;
        world.app.delete(flavour.claim_kind(), "books").await?;
        world.let_host_catch_up().await?;
        keys.check_data().await?;

        world.annotate(paused_kind, &paused, PAUSED, Value::Null).await?;
        if flavour.api == Api::CosiV2 {
            world.app.delete("BucketAccess", "books").await?;
        }
        world.wait_nothing_left().await?;
    }
    Ok(())
}

scenario!(a_paused_access_keeps_its_key: cosi_v1, cosi_v2);
async fn a_paused_access_keeps_its_key(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision_with_data("books").await?;
    world.annotate("BucketAccess", "books", PAUSED, "true").await?;
    world.delete("books").await?;
    world.wait_warning("BucketClaim", "books", &["must be revoked first", PAUSED]).await?;
    keys.check_data().await?;

    world.annotate("BucketAccess", "books", PAUSED, Value::Null).await?;
    world.wait_nothing_left().await
}

scenario!(a_pause_does_not_keep_the_key_of_a_deleted_record: cosi_v1);
async fn a_pause_does_not_keep_the_key_of_a_deleted_record(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("books").await?;
    let record = format!("access-{}", uid(&world.app.get("BucketAccess", "books").await?));
    world.annotate("BucketAccess", "books", PAUSED, "true").await?;
    world.app.delete("BucketClaim", "books").await?;
    world.wait_warning("BucketClaim", "books", &["must be revoked first"]).await?;

    world.app.delete("AccessRecord", &record).await?;
    keys.wait_revoked().await?;
    world.app.wait_gone("BucketClaim", "books").await?;
    world.app.delete("BucketAccess", "books").await?;
    world.wait_nothing_left().await
}

scenario!(each_purge_and_revoke_is_logged_with_what_asked_for_it: cosi_v1, obc);
async fn each_purge_and_revoke_is_logged_with_what_asked_for_it(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision_with_data("books").await?;
    let claim = world.app.get(flavour.claim_kind(), "books").await?;
    let access = world.app.get(flavour.access_kind(), "books").await?;
    world.remove("books").await?;

    let asked_by = |cause: &str, kind: &str, object: &Value| {
        format!("asked_by=\"{cause} {kind} {}/books (UID {})\"", world.app.name, uid(object))
    };
    world.wait_logged(&["revoking access", keys.id(), &asked_by("the end of", flavour.access_kind(), &access)]).await?;
    let by_claim = asked_by("the deletion of", flavour.claim_kind(), &claim);
    world.wait_logged(&["deleting the bucket", &keys.bucket, "purge=true", &by_claim]).await
}
