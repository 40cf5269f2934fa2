//! The store changes behind the host's back, or the BucketDriver points at another.

use rig::{Answer, Store};

use super::OBJECT;
use crate::harness::*;

const ADOPT: &str = "bucketwright.io/adopt";
const ROTATE: &str = "bucketwright.io/rotate";
const SAME_STORE: &str = "bucketwright.io/same-store";
const TAGGING: [(&str, &str); 1] = [("tagging", "")];

async fn rechecking(flavour: Flavour) -> Result<World> {
    World::on(flavour).host(|host| host.arg("--recheck-interval=1s")).start().await
}

async fn point_at(world: &World, endpoint: &str) -> Result<()> {
    world.change_driver(json!({"spec": {"config": {"endpoint": endpoint}, "allowedHosts": [endpoint]}})).await
}

async fn remove_mark(world: &World, keys: &Keys) -> Result<()> {
    world.admin().call("DELETE", &keys.bucket, &TAGGING, "").await.map(drop)
}

/// Puts another claim's mark on the bucket of `claim`, and returns the tags that it had.
async fn mark_as_anothers(world: &World, claim: &str, bucket: &str) -> Result<String> {
    let ours = world.admin().call("GET", bucket, &TAGGING, "").await?;
    let theirs = ours.replace(uid(&world.wait_claim(claim).await?), "another");
    world.admin().call("PUT", bucket, &TAGGING, &theirs).await.map(|_| ours)
}

scenario!(another_stores_not_found_is_not_taken_as_done: cosi_v1, obc);
async fn another_stores_not_found_is_not_taken_as_done(flavour: Flavour) -> Result<()> {
    let (world, elsewhere) = (World::on(flavour).start().await?, World::on(flavour).bare().start().await?);
    let keys = world.provision_with_data("books").await?;
    let (right, wrong) = (&world.store_proxy.url, &elsewhere.store_proxy.url);
    point_at(&world, wrong).await?;
    world.delete("books").await?;
    world.wait_warning(flavour.claim_kind(), "books", &[right, "now points at", wrong]).await?;
    assert_eq!(elsewhere.count_store_writes(), 0);
    keys.check_data().await?;

    point_at(&world, right).await?;
    world.wait_nothing_left().await
}

scenario!(a_store_that_has_moved_is_confirmed_in_one_step);
async fn a_store_that_has_moved_is_confirmed_in_one_step(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let staying = world.provision_with_data("maps").await?;
    world.provision_with_data("books").await?;
    point_at(&world, &world.store.config["endpoint"]).await?;
    world.delete("books").await?;
    let warning = world.wait_warning(flavour.claim_kind(), "maps", &["now points at", SAME_STORE]).await?;

    world.run_advised_command(&warning, SAME_STORE).await?;
    world.wait_gone("books").await?;
    world.wait_no_warning(flavour.claim_kind(), "maps").await?;
    assert_eq!(world.keys("maps").await?.id(), staying.id());
    staying.check_data().await?;
    world.remove("maps").await?;
    world.wait_nothing_left().await
}

scenario!(a_vanished_bucket_is_reported_and_not_made_again: cosi_v1, upstream_cosi_v1, cosi_v2, obc, rook_obc);
async fn a_vanished_bucket_is_reported_and_not_made_again(flavour: Flavour) -> Result<()> {
    let world = rechecking(flavour).await?;
    let keys = world.provision("books").await?;
    world.admin().delete_bucket(&keys.bucket).await?;
    world.wait_warning(flavour.claim_kind(), "books", &["BucketMissing", &keys.bucket]).await?;
    // An ObjectBucketClaim has no phase for this.
    assert_eq!(rig::is_ready(&world.app.get(flavour.claim_kind(), "books").await?), flavour.api == Api::Obc);

    world.host.restart().await?;
    world.let_host_catch_up().await?;
    assert_eq!(world.store_buckets().await?, [""; 0]);
    world.remove("books").await?;
    world.wait_nothing_left().await
}

scenario!(a_bucket_that_is_put_back_serves_again_once_adopted);
async fn a_bucket_that_is_put_back_serves_again_once_adopted(flavour: Flavour) -> Result<()> {
    let world = rechecking(flavour).await?;
    let keys = world.provision("books").await?;
    world.admin().delete_bucket(&keys.bucket).await?;
    let warning = world.wait_warning(flavour.claim_kind(), "books", &["BucketMissing", ADOPT]).await?;

    world.admin().create_bucket(&keys.bucket).await?;
    world.admin().put(&keys.bucket, OBJECT.0, OBJECT.1).await?;
    world.run_advised_command(&warning, ADOPT).await?;
    world.wait_no_warning(flavour.claim_kind(), "books").await?;
    world.wait_claim("books").await?;
    keys.check_data().await?;
    world.remove("books").await?;
    world.wait_nothing_left().await
}

scenario!(a_store_that_is_down_says_nothing_about_its_buckets: cosi_v1);
async fn a_store_that_is_down_says_nothing_about_its_buckets(flavour: Flavour) -> Result<()> {
    let world = rechecking(flavour).await?;
    world.provision("books").await?;
    let claim = world.wait_claim("books").await?;
    world.store_proxy.script(|_| async { Answer::refuse(503) });
    eventually("three failed checks", || async {
        let labels = [("operation", "get-bucket"), ("outcome", "retry")];
        let failed = world.host.metric("bucketwright_driver_calls_total", &labels).await?;
        ensure!(failed >= 3.0, "{failed}");
        Ok(())
    })
    .await?;
    assert_eq!(world.app.get(flavour.claim_kind(), "books").await?, claim);
    Ok(())
}

scenario!(a_lost_mark_is_reported_and_put_back_on_request);
async fn a_lost_mark_is_reported_and_put_back_on_request(flavour: Flavour) -> Result<()> {
    let world = rechecking(flavour).await?;
    let keys = world.provision_with_data("books").await?;
    let tags = world.admin().tags(&keys.bucket).await?;
    remove_mark(&world, &keys).await?;
    let warning = world.wait_warning(flavour.claim_kind(), "books", &["has lost our mark", ADOPT]).await?;
    keys.check_data().await?;

    world.run_advised_command(&warning, ADOPT).await?;
    world.wait_no_warning(flavour.claim_kind(), "books").await?;
    assert_eq!(world.admin().tags(&keys.bucket).await?, tags);
    world.remove("books").await?;
    world.wait_nothing_left().await
}

scenario!(a_bucket_without_our_mark_is_neither_deleted_nor_forgotten: cosi_v2, obc);
async fn a_bucket_without_our_mark_is_neither_deleted_nor_forgotten(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision_with_data("books").await?;
    remove_mark(&world, &keys).await?;
    world.delete("books").await?;
    let warning = world.wait_warning(flavour.claim_kind(), "books", &["has lost our mark", ADOPT]).await?;
    world.check_data_kept(&keys).await?;

    world.run_advised_command(&warning, ADOPT).await?;
    world.wait_nothing_left().await
}

scenario!(a_bucket_that_is_put_back_under_a_new_id_is_found_and_not_leaked: cosi_v1, obc);
async fn a_bucket_that_is_put_back_under_a_new_id_is_found_and_not_leaked(flavour: Flavour) -> Result<()> {
    let garage = Store::start("garage").await?.expect("Garage is never skipped");
    let world = World::on(flavour).store(&garage).start().await?;
    let (old, bucket) = (world.provision("books").await?, world.bucket_object_of("books").await?);
    let info = garage.garage_admin(&format!("GetBucketInfo?globalAlias={}", old.bucket), None).await?;
    garage.garage_admin(&format!("DeleteBucket?id={}", text(&info["id"])), Some(json!({}))).await?;
    // Before the host has noticed the loss, and before the bucket is back.
    world.annotate(flavour.bucket_kind(), &bucket, ADOPT, "true").await?;
    world.wait_warning(flavour.claim_kind(), "books", &["BucketMissing"]).await?;

    garage.garage_admin("CreateBucket", Some(json!({"globalAlias": old.bucket}))).await?;
    world.wait_no_warning(flavour.claim_kind(), "books").await?;
    world.annotate(flavour.access_kind(), "books", ROTATE, "1").await?;
    world.wait_new_keys("books", &old).await?.check().await?;
    world.remove("books").await?;
    world.wait_nothing_left().await
}

scenario!(a_bucket_that_has_become_anothers_gets_no_new_key: cosi_v1, cosi_v2);
async fn a_bucket_that_has_become_anothers_gets_no_new_key(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("books").await?;
    let ours = mark_as_anothers(&world, "books", &keys.bucket).await?;

    world.annotate("BucketAccess", "books", ROTATE, "1").await?;
    world.wait_warning("BucketAccess", "books", &["BucketNotOurs", &keys.bucket]).await?;
    assert_eq!(world.store_accounts().await?, [keys.id()]);

    world.admin().call("PUT", &keys.bucket, &TAGGING, &ours).await?;
    world.wait_new_keys("books", &keys).await?.check().await
}

scenario!(a_first_grant_that_is_tried_again_looks_at_the_mark_again: cosi_v1);
async fn a_first_grant_that_is_tried_again_looks_at_the_mark_again(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    calls::refuse(&world.store_proxy, 403, calls::is_grant);
    world.request("books").await?;
    calls::wait_for(&world.store_proxy, 1, calls::is_grant).await?;
    let bucket = world.store_buckets().await?.remove(0);
    let ours = mark_as_anothers(&world, "books", &bucket).await?;
    world.wait_warning("BucketAccess", "books", &["no longer the claim", &bucket]).await?;

    world.store_proxy.heal();
    world.admin().call("PUT", &bucket, &TAGGING, &ours).await?;
    world.wait_keys("books").await?.check().await
}
