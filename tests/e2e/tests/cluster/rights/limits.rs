//! What an admin allows on a class or a Bucket holds, whichever way a tenant asks.

use super::*;

on_stores!(a_claim_that_poses_as_upstreams_gets_no_more_than_its_class_allows: minio[obc]);
async fn a_claim_that_poses_as_upstreams_gets_no_more_than_its_class_allows(world: WorldBuilder) -> Result<()> {
    let (world, kind) = (world.start().await?, "ObjectBucketClaim");
    let bucket = world.make_admins_bucket().await?;
    let class = world.add_class("Retain", json!({"bucketName": bucket, ours("access-mode"): "ReadOnly"})).await?;
    // With its Secret's name taken, the claim gets a bucket and no record of a key, just as upstream leaves one.
    world.app.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "app"}})).await?;
    world.request_with(world.claim("app", &class)).await?;
    world.wait_warning(kind, "app", &["already exists"]).await?;

    let disguise = json!({ours("driver"): null, ours("access-mode"): "ReadWrite"});
    world.app.patch(kind, "app", json!({"metadata": {"annotations": disguise}})).await?;
    world.app.delete("Secret", "app").await?;
    world.wait_warning(kind, "app", &["ReadWrite", "more than"]).await?;
    world.let_host_catch_up().await?;
    if world.app.find("Secret", "app").await?.is_some() {
        world.keys("app").await?.check_read_only(REPORT).await?;
    }

    world.set("app", "access-mode", None).await?;
    world.wait_keys("app").await?.check_read_only(REPORT).await?;
    assert_eq!(world.store_accounts().await?.len(), 1);
    Ok(())
}

on_stores!(a_narrowed_class_limits_an_access_that_asks_for_more: minio[cosi_v2]);
async fn a_narrowed_class_limits_an_access_that_asks_for_more(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    world.order("app", &world.name, &[("access-mode", "ReadWrite")]).await?;
    let writer = world.wait_keys("app").await?;
    writer.put(REPORT, "figures").await?;

    world.annotate("BucketAccessClass", &world.name, &ours("access-mode"), "ReadOnly").await?;
    world.wait_warning("BucketAccess", "app", &["ReadWrite", "more than"]).await?;
    world.let_host_catch_up().await?;
    let before = world.keys("app").await?;
    world.set("app", "rotate", "1").await?;
    let rotated = world.wait_new_keys("app", &before).await?;
    rotated.check_read_only(REPORT).await?;
    world.app.delete("Secret", "app").await?;
    world.wait_new_keys("app", &rotated).await?.check_read_only(REPORT).await?;
    writer.wait_revoked().await
}

on_stores!(the_limit_on_an_adopted_bucket_holds_for_a_claim_of_another_class: minio[obc]);
async fn the_limit_on_an_adopted_bucket_holds_for_a_claim_of_another_class(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let bucket = world.make_admins_bucket().await?;
    let class = world.classes_with("Retain", &[("adopt-existing", &bucket), ("access-mode", "ReadOnly")]).await?;
    let named = json!({"spec": {"bucketName": bucket, "generateBucketName": ""}});
    world.provision_with(merged(world.claim("owner", &class), named)).await?.check_read_only(REPORT).await?;

    let owner = world.path("owner");
    world.order_access("modest", "", &world.name, &[("shared-from", &owner)]).await?;
    world.wait_keys("modest").await?.check_read_only(REPORT).await?;
    world.order_access("greedy", "", &world.name, &[("shared-from", &owner), ("access-mode", "ReadWrite")]).await?;
    world.wait_warning("ObjectBucketClaim", "greedy", &["ReadWrite", "more than"]).await?;
    assert_eq!(world.store_accounts().await?.len(), 2);
    Ok(())
}

on_stores!(a_bucket_that_is_reserved_by_name_alone_binds_no_other_name: minio[cosi_v1]);
async fn a_bucket_that_is_reserved_by_name_alone_binds_no_other_name(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let (bucket, other) = (world.make_admins_bucket().await?, world.neighbour("other").await?);
    let mut object = world.static_bucket(&bucket, &bucket, "Retain", "finance");
    object["spec"]["bucketClaim"] = json!({"name": "finance"});
    world.app.apply(object).await?;
    world.app.wait_ready("Bucket", &bucket).await?;

    other.request_with(other.static_claim("mine", &bucket)).await?;
    assert!(!other.is_served("BucketClaim", "mine").await?, "a claim of another name has bound the Bucket");
    other.wait_warning("BucketClaim", "mine", &["reserved for another claim"]).await?;

    let keys = world.provision_with(world.static_claim("finance", &bucket)).await?;
    assert_eq!(keys.get(REPORT).await?, "figures");
    assert_eq!(world.store_accounts().await?.len(), 1);
    Ok(())
}
