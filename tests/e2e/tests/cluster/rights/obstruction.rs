//! The holder of a key can't keep it alive, or hold up its owner, by making the controller's writes fail.

use super::*;

/// An owner's claim `photos` that is shared with the returned neighbour.
async fn share_photos(owner: &World) -> Result<World> {
    let guest = owner.neighbour("guest").await?;
    owner.app.apply(owner.claim("photos", &owner.name)).await?;
    owner.set("photos", "share-with", format!("{}=ReadWrite", guest.app.name).as_str()).await?;
    owner.wait_claim("photos").await.map(|_| guest)
}

on_stores!(a_guest_cannot_fill_its_record_with_an_oversized_protocol: minio[cosi_v1]);
async fn a_guest_cannot_fill_its_record_with_an_oversized_protocol(world: WorldBuilder) -> Result<()> {
    let owner = world.start().await?;
    let guest = share_photos(&owner).await?;
    // This is white space, so the protocol still reads as S3. Stored, it leaves 13 kB of what etcd takes for an object.
    let oversized = json!({"spec": {"protocol": format!("S3{}", "\u{2028}".repeat(260_000))}});
    let shared = json!({"metadata": {"annotations": {ours("shared-from"): owner.path("photos")}}});
    let access = merged(merged(guest.access("app", "photos", &owner.name), shared), oversized.clone());
    guest.app.api("BucketAccess").await?.create(&Default::default(), &serde_json::from_value(access)?).await?;
    let is_served = guest.is_served("BucketAccess", "app").await?;
    let recorded = json!(owner.access_records().await?).to_string().len();
    assert!(!is_served && recorded < 10_000, "served: {is_served}, with a record of {recorded} bytes");
    assert!(guest.wait_warning("BucketAccess", "app", &["protocol"]).await?.len() < 2000);
    assert_eq!(owner.store_accounts().await?, [""; 0]);

    // Nor does it help to get a key first.
    guest.app.patch("BucketAccess", "app", json!({"spec": {"protocol": "S3"}})).await?;
    let keys = guest.wait_keys("app").await?;
    keys.check().await?;
    guest.app.patch("BucketAccess", "app", oversized).await?;
    owner.set("photos", "share-with", None).await?;
    keys.wait_revoked().await?;
    guest.app.delete("BucketAccess", "app").await?;
    guest.app.wait_gone("BucketAccess", "app").await
}

on_stores!(a_guests_secret_that_cannot_be_deleted_holds_up_no_claim: minio[cosi_v2]);
async fn a_guests_secret_that_cannot_be_deleted_holds_up_no_claim(world: WorldBuilder) -> Result<()> {
    let owner = world.start().await?;
    let guest = share_photos(&owner).await?;
    guest.order_access("app", "photos", &owner.name, &[("shared-from", &owner.path("photos"))]).await?;
    let keys = guest.wait_keys("app").await?;
    keys.check().await?;
    guest.forbid_on_secrets(&["DELETE"], "app").await?;

    owner.remove("photos").await?;
    keys.check_revoked().await?;
    assert_eq!(owner.on_store().await?, [""; 0]);
    assert_eq!(guest.keys("app").await?.id(), keys.id(), "the policy has kept the Secret");

    guest.app.delete("ValidatingAdmissionPolicyBinding", &guest.app.name).await?;
    guest.app.wait_gone("Secret", "app").await?;
    owner.wait_nothing_left().await
}

on_stores!(a_faulty_template_does_not_stop_a_scheduled_rotation: minio[cosi_v2]);
async fn a_faulty_template_does_not_stop_a_scheduled_rotation(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let schedule = [("rotate-every", "2s"), ("rotation-overlap", "1s")];
    world.obtain("app", &schedule, &[("secret-template.user", "{{ AWS_ACCESS_KEY_ID }}")]).await?;
    world.set("app", "secret-template.faulty", "{{ NOPE }}").await?;
    world.wait_warning("BucketAccess", "app", &["secret-template.faulty"]).await?;

    // The first of these may have been under way before the edit.
    let first = world.wait_new_keys("app", &world.keys("app").await?).await?;
    world.wait_new_keys("app", &first).await?;
    first.wait_revoked().await?;
    eventually("the newest key to work", || async { world.keys("app").await?.check().await }).await?;
    let secret = world.app.secret("app").await?;
    assert_eq!((secret.get("user"), secret.get("faulty")), (Some(&secret["AWS_ACCESS_KEY_ID"]), None));
    world.remove("app").await
}
