//! A cluster can have so many events that listing them is slow, or never ends.

use rig::{Answer, Call};

use super::*;

fn is_about_all_events(call: &Call) -> bool {
    call.method == "GET" && call.path.starts_with("/api/v1/events?")
}

fn is_watch(call: &Call) -> bool {
    call.path.contains("watch=true")
}

scenario!(all_works_while_events_cannot_be_listed: cosi_v1);
async fn all_works_while_events_cannot_be_listed(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).host(|host| host.arg("--unready-after=0s").arg("--unhealthy-after=0s"));
    let world = world.api_proxy().start().await?;
    for name in ["mended", "deleted"] {
        world.order(name, &world.name, &[("max-size", "lots")]).await?;
        world.wait_warning("BucketClaim", name, &["lots"]).await?;
    }
    world.set("deleted", "max-size", None).await?;
    world.wait_keys("deleted").await?;
    world.set("deleted", "max-size", "lots").await?;
    world.wait_warning("BucketClaim", "deleted", &["lots"]).await?;

    world.host.kill();
    world.set("mended", "max-size", None).await?;
    world
        .api_proxy()
        .script(|call| async move { if is_about_all_events(&call) { Answer::refuse(500) } else { call.pass().await } });
    world.host.restart().await?;
    world.wait_logged(&["the watch failed", "/api/v1/events"]).await?;
    world.order("new", &world.name, &[("max-size", "plenty")]).await?;
    world.wait_warning("BucketClaim", "new", &["plenty"]).await?;
    world.wait_keys("mended").await?.check().await?;
    world.wait_no_warning("BucketClaim", "mended").await?;

    world.remove("deleted").await?;
    assert!(
        world.app.events("BucketClaim", "deleted").await?.iter().all(|event| event.type_.as_deref() != Some("Warning"))
    );
    world.host.get("/readyz").await.and(world.host.get("/healthz").await).map(drop)
}

scenario!(the_watch_on_events_keeps_up_although_none_of_ours_changes: cosi_v1);
async fn the_watch_on_events_keeps_up_although_none_of_ours_changes(flavour: Flavour) -> Result<()> {
    // Other tests' Warnings would move the watch on.
    let plane = Plane::private(&flavour.crds().await?).await?;
    let world = World::on(flavour).plane(&plane).api_proxy().start().await?;
    let version = |object: &Value| text(&object["metadata"]["resourceVersion"]).parse::<u64>();
    let later = version(&world.app.apply(world.class("later", "Delete", json!({}))).await?[0])?;

    let requests = || world.api_proxy().calls().into_iter().filter(is_about_all_events);
    let since = |call: Call| call.path.split("resourceVersion=").nth(1)?.split('&').next()?.parse::<u64>().ok();
    eventually("a watch from a later version", || async {
        let versions: Vec<_> = requests().filter(is_watch).filter_map(since).collect();
        ensure!(versions.last() >= Some(&later), "{versions:?} are before {later}");
        Ok(())
    })
    .await?;
    assert_eq!(requests().filter(|call| !is_watch(call)).count(), 1);
    Ok(())
}
