//! New keys on demand, on a schedule and before they expire.

use std::time::Duration;

use parking_lot::Mutex;

use super::*;

on_stores!(a_busy_client_sees_no_failure_across_three_rotations: minio[rook_obc], garage[cosi_v2]);
async fn a_busy_client_sees_no_failure_across_three_rotations(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let first = world.obtain("app", &[("rotation-overlap", "20s")], &[]).await?;
    let last_used = Mutex::new(String::new());
    let client = async {
        loop {
            let keys = world.keys("app").await?;
            keys.put("heartbeat", keys.id()).await?;
            *last_used.lock() = keys.id().to_owned();
        }
    };
    let wait_used = async |keys: &Keys| {
        let is_used = || async {
            ensure!(*last_used.lock() == keys.id());
            Ok(())
        };
        eventually("the client to write with the newest key", is_used).await
    };
    let rotations = async {
        let mut all = vec![first];
        for round in 0..3 {
            wait_used(&all[round]).await?;
            world.set("app", "rotate", round.to_string().as_str()).await?;
            all.push(world.wait_new_keys("app", &all[round]).await?);
        }
        for replaced in &all[..3] {
            replaced.wait_revoked().await?;
        }
        last_used.lock().clear();
        wait_used(&all[3]).await
    };
    tokio::select! {
        failed = client => failed,
        done = rotations => done,
    }
}

on_stores!(the_old_key_lasts_for_the_overlap_and_ends_with_its_access: minio[cosi_v1, cosi_v2, obc]);
async fn the_old_key_lasts_for_the_overlap_and_ends_with_its_access(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let old = world.obtain("app", &[("rotation-overlap", "12h")], &[("rotate", "at first")]).await?;
    world.set("app", "rotate", "again").await?;
    let new = world.wait_new_keys("app", &old).await?;
    new.check().await?;

    // Neither removing the annotation nor putting the same value back is a request.
    world.set("app", "rotate", None).await?;
    world.set("app", "rotate", "again").await?;
    world.let_host_catch_up().await?;
    assert_eq!(world.keys("app").await?.id(), new.id());
    assert_eq!(world.status_json().await?["claims"][0]["accesses"][0]["key"]["olderAlive"], 1);
    old.check().await?;

    world.remove("app").await?;
    world.wait_nothing_left().await
}

on_stores!(keys_rotate_on_a_schedule: minio[cosi_v2], garage[upstream_cosi_v1, obc]);
async fn keys_rotate_on_a_schedule(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let first = world.obtain("app", &[("rotate-every", "3s"), ("rotation-overlap", "1s")], &[]).await?;
    let second = world.wait_new_keys("app", &first).await?;
    first.wait_revoked().await?;
    second.wait_revoked().await?;
    eventually("the newest key to work", || async { world.keys("app").await?.check().await }).await?;
    world.remove("app").await
}

on_stores!(a_restart_neither_repeats_a_rotation_nor_forgets_the_old_key: minio[cosi_v1]);
async fn a_restart_neither_repeats_a_rotation_nor_forgets_the_old_key(world: WorldBuilder) -> Result<()> {
    let world = world.own_host().start().await?;
    let old = world.obtain("app", &[("rotation-overlap", "5s")], &[]).await?;
    world.set("app", "rotate", "1").await?;
    let new = world.wait_new_keys("app", &old).await?;
    world.host.restart().await?;
    old.wait_revoked().await?;
    assert_eq!(world.keys("app").await?.id(), new.id());
    new.check().await
}

on_stores!(a_duration_without_a_unit_is_refused: minio[cosi_v1]);
async fn a_duration_without_a_unit_is_refused(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    world.order("app", &world.classes_with("Delete", &[("rotate-every", "30")]).await?, &[]).await?;
    world.wait_warning(world.flavour.access_kind(), "app", &["rotate-every", "\"30\"", "30d"]).await?;
    assert_eq!(world.store_accounts().await?, [""; 0]);
    Ok(())
}

on_stores!(a_key_that_expires_is_renewed_in_time: minio[cosi_v1]);
async fn a_key_that_expires_is_renewed_in_time(world: WorldBuilder) -> Result<()> {
    /// What the driver gives its keys.
    const LIFE: Duration = Duration::from_secs(45);
    let fixtures = rig::target_dir()?.join("guests/fixtures");
    let spec = json!({"source": {"bundled": "faulty"}, "config": {"fault": "keys-expire"}});
    let world = world.host(move |host| host.driver_dir(&fixtures)).driver(json!({"spec": spec})).start().await?;
    let first = world.provision("app").await?;
    let second = world.wait_new_keys("app", &first).await?;
    second.check().await?;

    // By the host's own account, which a slow test can't spoil.
    let accounts = eventually("the renewal to be recorded", || async {
        let accounts = world.access_records().await?[0]["spec"]["accounts"].clone();
        ensure!(accounts[1]["stage"] == "Current", "{accounts}");
        Ok(accounts)
    })
    .await?;
    let time = |index: usize, field: &str| text(&accounts[index][field]).parse::<jiff::Timestamp>();
    let renewed_at = time(1, "issuedAt")?;
    assert!(time(0, "issuedAt")? + LIFE / 2 < renewed_at && renewed_at < time(0, "expiresAt")?, "{accounts}");
    // Its expiry cuts the overlap of an hour short.
    first.wait_revoked().await
}

on_stores!(a_rotation_waits_while_the_overlap_cannot_be_read: minio[obc]);
async fn a_rotation_waits_while_the_overlap_cannot_be_read(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let class_kind = if world.flavour.api == Api::Obc { "StorageClass" } else { "BucketAccessClass" };
    let mut keys = world.provision("app").await?;
    for (key, value) in [("rotation-overlap", "30 dys"), ("rotation-overlpa", "30d")] {
        world.annotate(class_kind, &world.name, &ours(key), value).await?;
        world.wait_warning(world.flavour.access_kind(), "app", &[key]).await?;
        world.set("app", "rotate", key).await?;
        // Only a claim of another class can be served meanwhile.
        world.order(key, &world.classes_with("Delete", &[]).await?, &[]).await?;
        world.wait_keys(key).await?;
        assert_eq!(world.keys("app").await?.id(), keys.id());

        world.annotate(class_kind, &world.name, &ours(key), Value::Null).await?;
        keys = world.wait_new_keys("app", &keys).await?;
    }
    Ok(())
}

on_stores!(at_most_sixteen_keys_are_alive: minio[cosi_v1]);
async fn at_most_sixteen_keys_are_alive(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let mut keys = world.provision("app").await?;
    for round in 1..16 {
        world.set("app", "rotate", round.to_string().as_str()).await?;
        keys = world.wait_new_keys("app", &keys).await?;
    }
    world.set("app", "rotate", "once more").await?;
    world.wait_warning("BucketAccess", "app", &["16 keys are alive"]).await?;
    assert_eq!(world.store_accounts().await?.len(), 16);
    world.remove("app").await?;
    world.wait_nothing_left().await
}
