//! What stands between a deleted claim and its data: the undo window, protection, and the ban on purging.

use super::*;

on_stores!(the_data_is_destroyed_when_the_window_ends: minio[cosi_v1, cosi_v2, obc], garage[rook_obc]);
async fn the_data_is_destroyed_when_the_window_ends(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("app", &[("undo-window", "3s")], &[]).await?;
    keys.put("cat", "meow").await?;
    let bucket = world.bucket_of("app").await?;

    let deleted = std::time::Instant::now();
    world.remove("app").await?;
    world.app.wait_gone(world.flavour.bucket_kind(), name(&bucket)).await?;
    assert!(deleted.elapsed().as_secs() >= 3 && !world.is_on_store(&keys).await?);
    Ok(())
}

on_stores!(a_claim_goes_at_once_whatever_its_accesses_do: minio[cosi_v1, cosi_v2]);
async fn a_claim_goes_at_once_whatever_its_accesses_do(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("app", &[("undo-window", "1h")], &[]).await?;
    let bucket = world.bucket_of("app").await?;
    world.app.delete("BucketClaim", "app").await?;
    world.app.wait_gone("BucketClaim", "app").await?;
    keys.check_revoked().await?;
    assert_eq!(world.on_store().await?, [keys.bucket.as_str()]);

    // An admin need not wait.
    world.app.delete("Bucket", name(&bucket)).await?;
    world.app.wait_gone("Bucket", name(&bucket)).await?;
    assert_eq!(world.on_store().await?, [""; 0]);
    Ok(())
}

on_stores!(protection_holds_a_deletion: minio[cosi_v1, cosi_v2, obc], garage[upstream_cosi_v1]);
async fn protection_holds_a_deletion(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let kind = world.flavour.claim_kind();
    let keys = world.obtain("app", &[], &[("protect", "true")]).await?;
    world.app.delete(kind, "app").await?;
    world.wait_warning(kind, "app", &["is protected", "bucketwright.io/protect"]).await?;
    world.let_host_catch_up().await?;
    world.keys("app").await?.check().await?;

    world.set("app", "protect", None).await?;
    if world.flavour.api == Api::CosiV2 {
        world.app.delete("BucketAccess", "app").await?;
    }
    world.wait_gone("app").await?;
    assert!(!world.is_on_store(&keys).await?);
    Ok(())
}

on_stores!(a_protected_claim_gets_back_what_a_foreground_deletion_took: minio[obc]);
async fn a_protected_claim_gets_back_what_a_foreground_deletion_took(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let old = world.obtain("app", &[], &[("protect", "true")]).await?;
    let delete = ["delete", "objectbucketclaim", "app", "--cascade=foreground", "--wait=false", "-n", &world.app.name];
    world.plane.kubectl(&delete).await?;
    let new = world.wait_new_keys("app", &old).await?;
    new.check().await?;
    old.check().await?;
    world.set("app", "rotate", "1").await?;
    world.wait_new_keys("app", &new).await?.check().await?;
    world.wait_warning("ObjectBucketClaim", "app", &["is protected"]).await?;

    world.set("app", "protect", None).await?;
    world.wait_nothing_left().await
}

on_stores!(without_purging_only_an_empty_bucket_is_deleted: minio[cosi_v1], garage[cosi_v2]);
async fn without_purging_only_an_empty_bucket_is_deleted(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("app", &[("purge", "false")], &[]).await?;
    keys.put("cat", "meow").await?;
    let bucket = world.bucket_of("app").await?;
    world.delete("app").await?;
    world.wait_warning(world.flavour.claim_kind(), "app", &["not empty", "bucketwright.io/purge"]).await?;
    assert!(world.is_on_store(&keys).await?);

    match world.store.admin() {
        Ok(admin) => admin.delete(&keys.bucket, "cat").await?,
        Err(_) => world.annotate(world.flavour.bucket_kind(), name(&bucket), &ours("purge"), "true").await?,
    }
    world.wait_gone("app").await?;
    assert!(!world.is_on_store(&keys).await?);
    Ok(())
}

on_stores!(a_misspelt_window_holds_the_deletion: minio[cosi_v1]);
async fn a_misspelt_window_holds_the_deletion(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let (keys, class) = (world.provision("app").await?, world.flavour.class_kind());
    world.annotate(class, &world.name, &ours("undo-widow"), "1h").await?;
    world.wait_warning(world.flavour.claim_kind(), "app", &["undo-widow"]).await?;
    world.delete("app").await?;
    world.wait_warning(world.flavour.claim_kind(), "app", &["FailedDeleteBucket", "undo-widow"]).await?;

    let mended = json!({"metadata": {"annotations": {ours("undo-widow"): null, ours("undo-window"): "1h"}}});
    world.app.patch(class, &world.name, mended).await?;
    world.wait_gone("app").await?;
    assert!(world.is_on_store(&keys).await?);
    Ok(())
}

on_stores!(a_bad_option_about_deleting_does_not_hold_a_retained_claim: minio[cosi_v1]);
async fn a_bad_option_about_deleting_does_not_hold_a_retained_claim(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let class = world.classes_with("Retain", &[]).await?;
    world.order("app", &class, &[]).await?;
    let keys = world.wait_keys("app").await?;
    world.annotate("BucketClass", &class, &ours("purge"), "no").await?;
    world.wait_warning("BucketClaim", "app", &["purge", "\"no\""]).await?;
    world.remove("app").await?;
    assert!(world.is_on_store(&keys).await?);
    Ok(())
}

on_stores!(a_bucket_that_is_taken_over_gets_the_window_of_its_claims_class: minio[cosi_v2]);
async fn a_bucket_that_is_taken_over_gets_the_window_of_its_claims_class(world: WorldBuilder) -> Result<()> {
    let world = world.own_host().start().await?;
    world.app.apply(world.claim("app", &world.name)).await?;
    let bucket = world.bucket_of("app").await?;
    world.host.terminate().await?;
    // Without our record, it is as upstream leaves it.
    world.annotate("Bucket", name(&bucket), &ours("record"), Value::Null).await?;
    world.annotate("BucketClass", &world.name, &ours("undo-window"), "1h").await?;
    world.app.delete("BucketClaim", "app").await?;
    world.host.restart().await?;
    world.wait_gone("app").await?;
    assert_eq!(world.store_buckets().await?, [name(&bucket)]);
    Ok(())
}
