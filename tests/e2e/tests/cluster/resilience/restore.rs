//! Restored objects find their old data, and nobody else's.

use rig::s3::is_denied;

use super::backup::{Accesses, Backup, Buckets, Claims, EVERYTHING, Records, Secrets};
use crate::{features::ours, harness::*};

const HINT: &str = "bucketwright.io/bucket";

/// A claim with data whose objects have been backed up and then lost.
async fn after_a_disaster(flavour: Flavour) -> Result<(World, Keys, Backup)> {
    let world = World::on(flavour).own_host().start().await?;
    let keys = world.provision_with_data("books").await?;
    world.wait_claim("books").await?;
    let backup = Backup::of(&world).await?;
    backup.lose_originals(&world).await?;
    Ok((world, keys, backup))
}

/// Returns the new keys.
async fn wait_restored(world: &World, old: &Keys) -> Result<Keys> {
    world.wait_keys("books").await?;
    let new = world.wait_new_keys("books", old).await?;
    new.check_data().await?;
    assert_eq!(world.store_buckets().await?, [old.bucket.as_str()]);
    world.wait_no_warning(world.flavour.claim_kind(), "books").await?;
    world.wait_no_warning(world.flavour.bucket_kind(), &world.bucket_object_of("books").await?).await?;
    Ok(new)
}

async fn wait_merged(world: &World, old: &Keys) -> Result<()> {
    eventually("one record with both accounts", || async {
        let records = world.access_records().await?;
        ensure!(records.len() == 1 && records[0]["spec"]["accounts"].to_string().contains(old.id()), "{records:?}");
        Ok(())
    })
    .await
}

/// The restored record is merged into the new one, so its key lives until the access goes.
async fn check_old_key_is_looked_after(world: &World, old: &Keys) -> Result<()> {
    wait_merged(world, old).await?;
    old.check_data().await?;
    world.remove("books").await?;
    world.wait_nothing_left().await
}

scenario!(a_whole_backup_binds_to_its_data_again: all);
async fn a_whole_backup_binds_to_its_data_again(flavour: Flavour) -> Result<()> {
    let (world, old, backup) = after_a_disaster(flavour).await?;
    backup.restore(&world, &EVERYTHING).await?;
    wait_restored(&world, &old).await?;
    check_old_key_is_looked_after(&world, &old).await
}

scenario!(buckets_and_records_wait_for_their_claim);
async fn buckets_and_records_wait_for_their_claim(flavour: Flavour) -> Result<()> {
    let (world, old, backup) = after_a_disaster(flavour).await?;
    backup.restore(&world, &[Records, Buckets]).await?;
    let bucket = backup.first(Buckets)?;
    world.wait_warning(flavour.bucket_kind(), text(&bucket["metadata"]["name"]), &["not been restored"]).await?;
    old.check_data().await?;

    backup.restore(&world, &[Claims, Accesses]).await?;
    wait_restored(&world, &old).await?;
    check_old_key_is_looked_after(&world, &old).await
}

scenario!(a_record_that_is_restored_last_is_still_merged);
async fn a_record_that_is_restored_last_is_still_merged(flavour: Flavour) -> Result<()> {
    let (world, old, backup) = after_a_disaster(flavour).await?;
    backup.restore(&world, &[Secrets, Buckets, Claims, Accesses]).await?;
    wait_restored(&world, &old).await?;
    backup.restore(&world, &[Records]).await?;
    check_old_key_is_looked_after(&world, &old).await
}

scenario!(a_claim_waits_for_its_bucket_and_needs_no_secret_or_record);
async fn a_claim_waits_for_its_bucket_and_needs_no_secret_or_record(flavour: Flavour) -> Result<()> {
    let (world, old, backup) = after_a_disaster(flavour).await?;
    let writes = world.count_store_writes();
    backup.restore(&world, &[Accesses, Claims]).await?;
    world.wait_warning(flavour.claim_kind(), "books", &["waits for", "to be restored"]).await?;
    assert_eq!(world.count_store_writes(), writes);

    backup.restore(&world, &[Buckets]).await?;
    wait_restored(&world, &old).await?;
    world.remove("books").await?;
    // Without its record nothing that a tenant can't forge names the old account, so that is left to an admin.
    let left = world.on_store().await?;
    assert!(!left.is_empty() && left.iter().all(|name| name.ends_with(old.id())), "{left:?}");
    Ok(())
}

scenario!(a_backup_of_destroyed_data_gets_no_empty_bucket);
async fn a_backup_of_destroyed_data_gets_no_empty_bucket(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    world.provision_with_data("books").await?;
    let backup = Backup::of(&world).await?;
    world.remove("books").await?;
    world.wait_nothing_left().await?;

    backup.restore(&world, &[Buckets, Claims, Accesses]).await?;
    world.wait_warning(flavour.claim_kind(), "books", &["is not on the store"]).await?;
    assert!(!rig::is_ready(&world.app.get(flavour.claim_kind(), "books").await?));
    assert_eq!(world.on_store().await?, [""; 0]);
    world.remove("books").await?;
    world.wait_nothing_left().await
}

scenario!(a_restored_claim_starts_afresh_only_when_told_to);
async fn a_restored_claim_starts_afresh_only_when_told_to(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    world.provision_with_data("books").await?;
    let backup = Backup::of(&world).await?;
    world.remove("books").await?;

    backup.restore(&world, &[Claims, Accesses]).await?;
    world.wait_warning(flavour.claim_kind(), "books", &["To start with an empty bucket", HINT, "finalizer"]).await?;
    assert_eq!(world.on_store().await?, [""; 0]);
    let as_advised = json!({"metadata": {"annotations": {HINT: null}, "finalizers": null}});
    world.app.patch(flavour.claim_kind(), "books", as_advised).await?;
    world.wait_keys("books").await?.check().await?;
    world.remove("books").await?;
    world.wait_nothing_left().await
}

/// Applies a copy of the backed-up claim, hints and all, as `name` in `tenant`'s namespace. It must get no keys, and
/// deleting it must touch nothing.
async fn check_copy_is_refused(tenant: &World, backup: &Backup, name: &str, why: &str) -> Result<()> {
    let writes = tenant.count_store_writes();
    let place = json!({"metadata": {"namespace": tenant.app.name, "name": name}});
    tenant.request_with(merged(backup.first(Claims)?, place)).await?;
    tenant.wait_warning(tenant.flavour.claim_kind(), name, &[why]).await?;
    assert_eq!(tenant.app.find("Secret", name).await?, None);
    tenant.remove(name).await?;
    assert_eq!(tenant.count_store_writes(), writes);
    Ok(())
}

scenario!(a_copied_hint_reaches_no_bound_bucket);
async fn a_copied_hint_reaches_no_bound_bucket(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision_with_data("books").await?;
    let backup = Backup::of(&world).await?;
    check_copy_is_refused(&world.neighbour("other").await?, &backup, "books", "belongs to another claim").await?;
    check_copy_is_refused(&world, &backup, "copy", "belongs to another claim").await?;
    keys.check_data().await?;
    world.remove("books").await?;
    world.wait_nothing_left().await
}

scenario!(a_copied_hint_reaches_no_bucket_that_awaits_its_claim);
async fn a_copied_hint_reaches_no_bucket_that_awaits_its_claim(flavour: Flavour) -> Result<()> {
    let (world, old, backup) = after_a_disaster(flavour).await?;
    backup.restore(&world, &[Buckets]).await?;
    check_copy_is_refused(&world.neighbour("other").await?, &backup, "books", "belongs to another claim").await?;
    backup.restore(&world, &[Claims, Accesses]).await?;
    wait_restored(&world, &old).await.map(drop)
}

scenario!(a_hint_reaches_no_released_bucket);
async fn a_hint_reaches_no_released_bucket(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision_with(world.claim("books", &world.add_class("Retain", json!({})).await?)).await?;
    let backup = Backup::of(&world).await?;
    world.remove("books").await?;
    // A namespace of the same name may be another tenant's by now.
    check_copy_is_refused(&world, &backup, "books", "was released").await?;
    assert_eq!(world.on_store().await?, [keys.bucket]);
    Ok(())
}

async fn remove_rules(keys: &Keys) -> Result<String> {
    keys.s3.call("DELETE", &keys.bucket, &[("lifecycle", "")], "").await
}

/// A key that may set its bucket's rules. Its objects have been backed up and lost, and its class has gained a rule since.
async fn with_a_rule_since_the_backup(flavour: Flavour) -> Result<(World, Keys, Backup)> {
    let world = World::on(flavour).own_host().start().await?;
    let class = world.classes_with("Delete", &[("rotation-overlap", "1s")]).await?;
    world.order("books", &class, &[]).await?;
    let old = world.wait_keys("books").await?;
    remove_rules(&old).await?;
    let backup = Backup::of(&world).await?;
    backup.lose_originals(&world).await?;
    world.annotate(flavour.class_kind(), &class, &ours("lifecycle"), "expire=400d").await?;
    Ok((world, old, backup))
}

scenario!(a_restored_key_that_could_undo_a_rule_ends_though_the_next_is_blocked: obc);
async fn a_restored_key_that_could_undo_a_rule_ends_though_the_next_is_blocked(flavour: Flavour) -> Result<()> {
    let (world, old, backup) = with_a_rule_since_the_backup(flavour).await?;
    world.app.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "other"}})).await?;
    world.forbid_on_secrets(&["CREATE", "DELETE"], "other").await?;
    backup.restore(&world, &[Records, Claims, Buckets]).await?;
    old.wait_revoked().await
}

scenario!(a_restored_key_cannot_undo_a_rule_that_its_class_has_gained: obc);
async fn a_restored_key_cannot_undo_a_rule_that_its_class_has_gained(flavour: Flavour) -> Result<()> {
    let (world, old, backup) = with_a_rule_since_the_backup(flavour).await?;
    backup.restore(&world, &EVERYTHING).await?;
    old.wait_revoked().await?;
    eventually("a key that leaves the rules alone", || async {
        let new = world.keys("books").await?;
        ensure!(is_denied(&remove_rules(&new).await));
        new.check().await
    })
    .await
}

scenario!(a_restored_key_to_further_claims_is_kept_in_whatever_order_they_came: cosi_v1);
async fn a_restored_key_to_further_claims_is_kept_in_whatever_order_they_came(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).own_host().start().await?;
    for name in ["admin", "ruler"] {
        world.app.apply(world.claim(name, &world.name)).await?;
        world.wait_claim(name).await?;
    }
    let first = world.obtain("books", &[], &[("further-claims", "ruler")]).await?;
    world.set("books", "further-claims", "admin, ruler").await?;
    let old = world.wait_new_keys("books", &first).await?;
    let backup = Backup::of(&world).await?;
    backup.lose_originals(&world).await?;

    backup.restore(&world, &EVERYTHING).await?;
    world.wait_new_keys("books", &old).await?;
    wait_merged(&world, &old).await?;
    old.check().await
}
