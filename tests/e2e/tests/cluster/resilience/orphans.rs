//! Objects that go without the host's say, and those that it must not let go.

use rig::Answer;

use super::wait_metric;
use crate::harness::*;

const ABANDON: &str = "bucketwright.io/abandon";
const ORPHANS: &str = "bucketwright_orphaned_buckets";

/// While the host is down, or it would clean up first.
async fn remove_unseen(world: &World, kind: &str, name: &str) -> Result<()> {
    world.host.kill();
    world.force_remove(kind, name).await?;
    world.host.restart().await
}

scenario!(an_orphan_is_reported_and_kept_until_an_admin_deletes_it: cosi_v1, upstream_cosi_v1, our_cosi_v2, obc);
async fn an_orphan_is_reported_and_kept_until_an_admin_deletes_it(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).own_host().start().await?;
    let keys = world.provision_with_data("books").await?;
    let (kind, bucket) = (flavour.bucket_kind(), world.bucket_object_of("books").await?);
    remove_unseen(&world, flavour.claim_kind(), "books").await?;

    world.wait_warning(kind, &bucket, &["Orphaned", "kubectl delete"]).await?;
    // Upstream's CRDs prune conditions.
    if flavour != Flavour::upstream_cosi_v1() {
        assert_eq!(rig::condition(&world.app.get(kind, &bucket).await?, "Orphaned")["status"], "True");
    }
    wait_metric(&world.host, ORPHANS, &[], 1.0).await?;
    world.check_data_kept(&keys).await?;

    let orphan = world.app.get(kind, &bucket).await?;
    world.app.delete(kind, &bucket).await?;
    world.app.wait_gone(kind, &bucket).await?;
    assert_eq!(world.on_store().await?, [""; 0]);
    world.wait_logged(&["deleting the bucket", &keys.bucket, "asked_by", uid(&orphan)]).await?;
    wait_metric(&world.host, ORPHANS, &[], 0.0).await
}

scenario!(the_keys_of_a_vanished_access_are_revoked);
async fn the_keys_of_a_vanished_access_are_revoked(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).own_host().start().await?;
    let (vanishing, staying) = (world.provision_with_data("books").await?, world.provision_with_data("maps").await?);
    remove_unseen(&world, flavour.access_kind(), "books").await?;

    eventually("the key and its record to go", || async {
        ensure!(world.access_records().await?.len() == 1, "the record is still there");
        vanishing.check_revoked().await
    })
    .await?;
    world.check_data_kept(&vanishing).await?;
    staying.check_data().await
}

scenario!(a_driver_stays_until_its_last_bucket_is_gone);
async fn a_driver_stays_until_its_last_bucket_is_gone(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).own_host().start().await?;
    let keys = world.provision_with_data("books").await?;
    world.app.delete("BucketDriver", &world.name).await?;
    world.host.restart().await?;

    world.request("late").await?;
    world.wait_warning(flavour.claim_kind(), "late", &["is being deleted", "no new work"]).await?;
    world.remove("late").await?;
    world.app.get("BucketDriver", &world.name).await?;
    keys.check_data().await?;

    world.remove("books").await?;
    world.wait_nothing_left().await?;
    world.app.wait_gone("BucketDriver", &world.name).await
}

scenario!(an_admin_can_let_go_of_a_store_that_is_gone);
async fn an_admin_can_let_go_of_a_store_that_is_gone(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision_with_data("books").await?;
    world.store_proxy.script(|_| async { Answer::hang_up() });
    // On what a tenant can write, the annotation lets nothing go. It may be a wish to keep the data, so it holds.
    world.annotate(flavour.claim_kind(), "books", ABANDON, "true").await?;
    world.delete("books").await?;
    world.wait_warning(flavour.claim_kind(), "books", &["means nothing there", ABANDON]).await?;
    world.annotate(flavour.claim_kind(), "books", ABANDON, Value::Null).await?;
    let warning = world.wait_warning(flavour.claim_kind(), "books", &["gone for good", ABANDON]).await?;

    world.run_advised_command(&warning, ABANDON).await?;
    world.wait_gone("books").await?;
    assert_eq!([world.buckets().await?, world.access_records().await?].concat(), [Value::Null; 0]);
    world.wait_logged(&["left the bucket on its store", &keys.bucket]).await?;
    world.wait_logged(&["left the account on its store", keys.id()]).await?;
    keys.check_data().await
}

scenario!(abandoning_a_bucket_in_use_lets_no_key_outlive_its_access: cosi_v1);
async fn abandoning_a_bucket_in_use_lets_no_key_outlive_its_access(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("books").await?;
    world.annotate("Bucket", &world.bucket_object_of("books").await?, ABANDON, "true").await?;
    calls::refuse(&world.store_proxy, 503, calls::is_revoke);
    world.app.delete("BucketAccess", "books").await?;
    world.wait_warning("BucketAccess", "books", &["kubectl annotate accessrecord"]).await?;
    world.store_proxy.heal();
    world.app.wait_gone("BucketAccess", "books").await?;
    keys.check_revoked().await
}
