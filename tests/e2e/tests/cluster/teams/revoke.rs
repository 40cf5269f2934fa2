//! A leaked key.

use super::*;

scenario!(revoke_ends_every_older_key_at_once);
async fn revoke_ends_every_older_key_at_once(flavour: Flavour) -> Result<()> {
    let (world, access) = (World::on(flavour).own_host().start().await?, flavour.access_kind());
    let held = world.obtain("app", &[("rotation-overlap", "30d")], &[("revoke", "from the start")]).await?;
    world.app.delete("Secret", "app").await?;
    let replaced = world.wait_new_keys("app", &held).await?;
    world.set("app", "rotate", "1").await?;
    let current = world.wait_new_keys("app", &replaced).await?;
    world.wait_summary(access, "app", |summary| summary["key"]["olderAlive"] == 2).await?;
    held.check().await?;

    world.set("app", "revoke", "1").await?;
    let new = world.wait_new_keys("app", &current).await?;
    for old in [held, replaced, current] {
        old.check_revoked().await?;
    }
    world.host.restart().await?;
    world.let_host_catch_up().await?;
    new.check().await?;

    // Neither a pause nor a value that was used before and removed keeps the key alive.
    world.set("app", "revoke", None).await?;
    let record = format!("access-{}", uid(&world.app.get(access, "app").await?));
    world
        .app
        .wait("AccessRecord", &record, |it| it["metadata"]["annotations"][ours("revocation-request")].is_null())
        .await?;
    world.annotate(access, "app", &ours("paused"), "true").await?;
    world.set("app", "revoke", "1").await?;
    new.wait_revoked().await?;
    world.annotate(access, "app", &ours("paused"), Value::Null).await?;
    world.wait_new_keys("app", &new).await?.check().await
}
