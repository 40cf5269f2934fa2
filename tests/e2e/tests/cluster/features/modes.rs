//! Read-only and write-only keys.

use super::*;

on_stores!(a_read_only_key_cannot_write: minio[cosi_v1, cosi_v2, obc], garage[upstream_cosi_v1]);
async fn a_read_only_key_cannot_write(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("app", &[], &[("access-mode", "ReadOnly")]).await?;
    assert_eq!(keys.s3.objects(&keys.bucket).await?, [""; 0]);
    assert!(is_denied(&keys.put("new", "text").await));
    Ok(())
}

on_stores!(a_write_only_key_cannot_read: minio[cosi_v1, cosi_v2], ceph_rgw[obc]);
async fn a_write_only_key_cannot_read(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("app", &[], &[("access-mode", "WriteOnly")]).await?;
    keys.put("log", "text").await?;
    assert!(is_denied(&keys.get("log").await));

    let reader = if world.flavour.api == Api::Obc {
        world.set("app", "access-mode", "ReadOnly").await?;
        world.wait_new_keys("app", &keys).await?
    } else {
        world.order_access("reader", "app", &world.name, &[("access-mode", "ReadOnly")]).await?;
        world.wait_keys("reader").await?
    };
    assert_eq!(reader.get("log").await?, "text");
    Ok(())
}

on_stores!(a_mode_that_the_driver_lacks_is_refused: garage[cosi_v2, obc]);
async fn a_mode_that_the_driver_lacks_is_refused(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    world.order("app", &world.name, &[("access-mode", "WriteOnly")]).await?;
    world.wait_warning(world.flavour.access_kind(), "app", &["does not declare", "write-only"]).await?;
    assert!(world.access_records().await?.is_empty() && world.app.list("Secret").await?.is_empty());
    Ok(())
}

on_stores!(a_misspelt_request_fails_the_grant: minio[cosi_v1, obc]);
async fn a_misspelt_request_fails_the_grant(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let class = world.classes_with("Delete", &[("acess-mode", "ReadOnly")]).await?;
    world.order("value", &world.name, &[("access-mode", "ReadOnyl")]).await?;
    world.order("key", &world.name, &[("acess-mode", "ReadOnly")]).await?;
    world.order("class", &class, &[]).await?;
    let kind = world.flavour.access_kind();
    world.wait_warning(kind, "value", &["ReadOnyl", "ReadWrite, ReadOnly or WriteOnly"]).await?;
    world.wait_warning(kind, "key", &["acess-mode", "access-mode"]).await?;
    world.wait_warning(kind, "class", &[&class, "acess-mode"]).await?;
    assert_eq!(world.store_accounts().await?, [""; 0]);

    world.set("value", "access-mode", "read-only").await?;
    assert!(is_denied(&world.wait_keys("value").await?.put("new", "text").await));
    world.wait_no_warning(kind, "value").await
}

on_stores!(a_mode_can_be_changed_but_not_by_a_misspelling: minio[cosi_v1, obc], garage[rook_obc]);
async fn a_mode_can_be_changed_but_not_by_a_misspelling(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let writer = world.provision("app").await?;
    writer.put("old", "text").await?;

    world.set("app", "access-mode", "ReadOnly").await?;
    let reader = world.wait_new_keys("app", &writer).await?;
    reader.check_read_only("old").await?;
    // Less gets no overlap.
    writer.check_revoked().await?;

    world.misspell("app", "access-mode", "acess-mode", "ReadOnly").await?;
    world.wait_warning(world.flavour.access_kind(), "app", &["acess-mode"]).await?;
    world.keys("app").await?.check_read_only("old").await?;

    world.set("app", "acess-mode", None).await?;
    world.wait_new_keys("app", &reader).await?.check().await?;
    reader.check_read_only("old").await
}

on_stores!(the_class_gives_the_default_and_the_most: minio[cosi_v1, obc]);
async fn the_class_gives_the_default_and_the_most(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let class = world.classes_with("Delete", &[("access-mode", "ReadOnly")]).await?;
    world.order("modest", &class, &[]).await?;
    world.order("greedy", &class, &[("access-mode", "ReadWrite")]).await?;
    assert!(is_denied(&world.wait_keys("modest").await?.put("new", "text").await));
    world.wait_warning(world.flavour.access_kind(), "greedy", &["more than the class allows"]).await?;
    assert_eq!(world.store_accounts().await?.len(), 1);
    Ok(())
}

on_stores!(a_class_that_lends_a_bucket_limits_its_guests_too: minio[obc]);
async fn a_class_that_lends_a_bucket_limits_its_guests_too(world: WorldBuilder) -> Result<()> {
    let (world, reports) = (world.start().await?, rig::unique("reports"));
    world.admin().create_bucket(&reports).await?;
    world.admin().put(&reports, "annual", "figures").await?;
    let class = world.add_class("Delete", json!({"bucketName": reports, ours("access-mode"): "ReadOnly"})).await?;
    world.provision_with(world.claim("reader", &class)).await?;

    let reader = world.path("reader");
    world.order_access("guest", "", &world.name, &[("shared-from", &reader)]).await?;
    world.wait_keys("guest").await?.check_read_only("annual").await?;
    world.set("guest", "access-mode", "ReadWrite").await?;
    world.wait_warning("ObjectBucketClaim", "guest", &["more than the class that names the bucket allows"]).await?;
    world.keys("guest").await?.check_read_only("annual").await
}
