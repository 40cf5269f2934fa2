//! Guests from other namespaces.

use super::*;

impl World {
    /// Asks, from this namespace, for keys to the claim `photos` of `owner`.
    pub(super) async fn visit(&self, name: &str, owner: &World, mode: &str) -> Result<()> {
        let options = [("shared-from", &*owner.path("photos")), ("access-mode", mode)];
        self.order_access(name, "photos", &owner.name, &options).await
    }

    pub(super) async fn share_with(&self, guest: &World, mode: &str) -> Result<()> {
        self.set("photos", "share-with", format!("elsewhere=ReadWrite, {}={mode}", guest.app.name).as_str()).await
    }
}

on_stores!(a_guest_has_keys_only_while_the_owner_consents: minio[cosi_v1, cosi_v2, obc], garage[upstream_cosi_v1, rook_obc]);
async fn a_guest_has_keys_only_while_the_owner_consents(world: WorldBuilder) -> Result<()> {
    let owner = world.start().await?;
    let (guest, kind) = (owner.neighbour("guest").await?, owner.flavour.access_kind());
    let own = owner.provision("photos").await?;
    own.put("cat", "meow").await?;
    guest.visit("reader", &owner, "ReadOnly").await?;
    guest.visit("writer", &owner, "ReadWrite").await?;
    guest.wait_warning(kind, "reader", &["not shared with this namespace"]).await?;
    assert!(guest.app.list("Secret").await?.is_empty());

    owner.share_with(&guest, "ReadOnly").await?;
    let reader = guest.wait_keys("reader").await?;
    assert_eq!(reader.bucket, own.bucket);
    reader.check_read_only("cat").await?;
    guest.wait_warning(kind, "writer", &["more than the claim's owner allows"]).await?;
    assert_says(&owner.cli(&["status", &owner.path("photos")]).await?, &[&guest.path("reader"), "Mode: ReadOnly"]);

    owner.share_with(&guest, "ReadWrite").await?;
    let writer = guest.wait_keys("writer").await?;
    writer.check().await?;
    owner.share_with(&guest, "ReadOnly").await?;
    writer.wait_revoked().await?;
    reader.check_read_only("cat").await?;

    owner.set("photos", "share-with", None).await?;
    reader.wait_revoked().await?;
    guest.app.wait_gone("Secret", "reader").await?;
    guest.wait_warning(kind, "reader", &["not shared with this namespace"]).await?;
    guest.app.wait(kind, "reader", |access| !rig::is_ready(access)).await?;
    own.check().await
}

on_stores!(a_guest_neither_deletes_the_bucket_nor_blocks_its_deletion: minio[cosi_v1, cosi_v2, obc], garage[cosi_v2]);
async fn a_guest_neither_deletes_the_bucket_nor_blocks_its_deletion(world: WorldBuilder) -> Result<()> {
    let owner = world.start().await?;
    let (guest, kind) = (owner.neighbour("guest").await?, owner.flavour.access_kind());
    let own = owner.provision("photos").await?;
    owner.share_with(&guest, "ReadWrite").await?;
    guest.visit("leaver", &owner, "ReadWrite").await?;
    guest.visit("stayer", &owner, "ReadWrite").await?;
    let (leaver, stayer) = (guest.wait_keys("leaver").await?, guest.wait_keys("stayer").await?);

    assert!(is_denied(&leaver.s3.delete_bucket(&own.bucket).await));
    guest.app.delete(kind, "leaver").await?;
    guest.app.wait_gone(kind, "leaver").await?;
    leaver.check_revoked().await?;
    own.check().await?;

    let holds = json!({ours("paused"): "true", ours("protect"): "true"});
    guest.app.patch(kind, "stayer", json!({"metadata": {"annotations": holds}})).await?;
    owner.remove("photos").await?;
    stayer.check_revoked().await?;
    assert!(!owner.is_on_store(&own).await?);

    // It stays, and gets no bucket of its own.
    guest.app.wait(kind, "stayer", |access| !rig::is_ready(access)).await?;
    assert!(owner.buckets().await?.is_empty() && guest.app.list("Secret").await?.is_empty());
    Ok(())
}

on_stores!(a_guest_that_fails_our_writes_still_loses_its_key: minio[cosi_v1]);
async fn a_guest_that_fails_our_writes_still_loses_its_key(world: WorldBuilder) -> Result<()> {
    let owner = world.api_proxy().start().await?;
    let guest = owner.neighbour("guest").await?;
    owner.provision("photos").await?;
    owner.share_with(&guest, "ReadWrite").await?;
    guest.visit("stayer", &owner, "ReadWrite").await?;
    guest.visit("leaver", &owner, "ReadWrite").await?;
    let (stayer, leaver) = (guest.wait_keys("stayer").await?, guest.wait_keys("leaver").await?);

    // As a guest can bring about by filling its annotations to the limit.
    let accesses = format!("/namespaces/{}/bucketaccesses/", guest.app.name);
    calls::refuse(owner.api_proxy(), 422, move |call| call.is_write() && call.path.contains(&accesses));
    for name in ["stayer", "leaver"] {
        guest.annotate("BucketAccess", name, &ours("driver"), Value::Null).await?;
    }
    guest.app.delete("BucketAccess", "leaver").await?;
    leaver.wait_revoked().await?;
    owner.set("photos", "share-with", None).await?;
    stayer.wait_revoked().await
}
