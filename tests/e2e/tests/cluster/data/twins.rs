//! Two Buckets can stand for the same data without looking alike.

use super::*;

/// A tenant with a BucketDriver of its own, which has another spelling for the address of `first`'s store.
async fn second_driver(first: &World, flavour: Flavour) -> Result<World> {
    let second = World::on(flavour).store(&first.store).start().await?;
    let endpoint = second.store_proxy.url.replace("127.0.0.1", "localhost");
    let hosts = [&first.store.allowed_hosts[..], std::slice::from_ref(&endpoint)].concat();
    second.change_driver(json!({"spec": {"config": {"endpoint": endpoint}, "allowedHosts": hosts}})).await?;
    Ok(second)
}

/// Imports the store's bucket `id` as a retained Bucket for the claim `twin`. Returns the Bucket's name and the keys.
async fn import(world: &World, id: &str) -> Result<(String, Keys)> {
    let bucket = rig::unique("twin");
    world.app.apply(world.static_bucket(&bucket, id, "Retain", "twin")).await?;
    let keys = world.provision_with(world.static_claim("twin", &bucket)).await?;
    keys.check_ledger().await.map(|()| (bucket, keys))
}

/// The id under which Garage keeps a bucket, which is not its name.
async fn garage_id(world: &World, keys: &Keys) -> Result<String> {
    let info = world.store.garage_admin(&format!("GetBucketInfo?globalAlias={}", keys.bucket), None).await?;
    Ok(text(&info["id"]).to_owned())
}

/// Deletes the claim `app` of `first`, whose bucket `second` has imported as `id`.
async fn check_held_by_twin(first: &World, second: &World, id: &str) -> Result<()> {
    let (bucket, keys) = import(second, id).await?;
    first.delete("app").await?;
    first.wait_gone_or_held("app").await?;
    keys.check_ledger().await?;
    first.wait_warning(first.flavour.claim_kind(), "app", &[&bucket]).await?;

    // A released Bucket is still the record of data that was to be kept.
    second.remove("twin").await?;
    first.let_host_catch_up().await?;
    assert!(first.is_on_store(&keys).await?);

    second.app.delete("Bucket", &bucket).await?;
    first.wait_gone("app").await?;
    assert!(!first.is_on_store(&keys).await?);
    Ok(())
}

on_stores!(another_drivers_bucket_of_the_same_name_holds_the_purge: minio[obc]);
async fn another_drivers_bucket_of_the_same_name_holds_the_purge(world: WorldBuilder) -> Result<()> {
    let first = world.start().await?;
    let keys = first.provision("app").await?;
    keys.write_ledger().await?;
    check_held_by_twin(&first, &second_driver(&first, Flavour::cosi_v1()).await?, &keys.bucket).await
}

on_stores!(another_drivers_bucket_of_the_same_id_holds_the_purge: garage[cosi_v2]);
async fn another_drivers_bucket_of_the_same_id_holds_the_purge(world: WorldBuilder) -> Result<()> {
    let first = world.start().await?;
    let keys = first.provision("app").await?;
    keys.write_ledger().await?;
    check_held_by_twin(&first, &second_driver(&first, first.flavour).await?, &garage_id(&first, &keys).await?).await
}

on_stores!(the_same_drivers_bucket_of_the_same_id_keeps_the_data: garage[cosi_v1]);
async fn the_same_drivers_bucket_of_the_same_id_keeps_the_data(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.provision("app").await?;
    keys.write_ledger().await?;
    let (_, twin) = import(&world, &garage_id(&world, &keys).await?).await?;
    world.remove("app").await?;
    twin.check_ledger().await
}
