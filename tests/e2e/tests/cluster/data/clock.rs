//! An undo window lasts as long as the API server says, whatever the controller's own clock does.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};
use kube::api::{Patch, PatchParams};
use rig::WallClock;

use super::*;

const DAY: SignedDuration = SignedDuration::from_hours(24);

/// A claim `app` with data and an undo window of seven days, under a host whose clock can be set.
struct Scene {
    world: World,
    clock: Arc<WallClock>,
    /// The name of the Bucket.
    bucket: String,
    data: Keys,
}

impl Scene {
    async fn start(world: WorldBuilder) -> Result<Option<Self>> {
        let Some(clock) = WallClock::new().await?.map(Arc::new) else { return Ok(None) };
        let hosts_clock = clock.clone();
        let world = world.host(move |host| host.wall_clock(&hosts_clock)).start().await?;
        // It gets no access, because the store would refuse to revoke one at the wrong time.
        world.app.apply(world.claim("app", &world.classes_with("Delete", &[("undo-window", "7d")]).await?)).await?;
        let bucket = name(&world.bucket_of("app").await?).to_owned();
        let data = world.admin_keys(&world.store_buckets().await?[0]);
        data.write_ledger().await?;
        Ok(Some(Self { world, clock, bucket, data }))
    }

    /// Returns once the date on which the driver signs its requests shows that the host's clock has moved.
    async fn set_clock(&self, days_ahead: i32) -> Result<()> {
        self.clock.set_days_ahead(days_ahead.into())?;
        let (world, seen) = (&self.world, self.world.store_proxy.calls().len());
        let probe = rig::unique("probe");
        world.app.apply(world.claim(&probe, &world.name)).await?;
        eventually(&format!("the host to be {days_ahead} days ahead"), || async {
            let call = world.store_proxy.calls().split_off(seen).pop().context("it has sent no request")?;
            let signed = DateTime::strptime("%Y%m%dT%H%M%SZ", call.headers["x-amz-date"].as_bytes())?;
            let ahead = Offset::UTC.to_timestamp(signed)?.duration_since(Timestamp::now());
            ensure!((ahead - DAY * days_ahead).abs() < DAY / 2, "it is ahead by {ahead:#}");
            Ok(())
        })
        .await
    }

    /// Has the host judge the Bucket anew, by removing the condition in which it gave its last verdict.
    async fn check_window_is_open(&self) -> Result<()> {
        let (app, kind) = (&self.world.app, self.world.flavour.bucket_kind());
        let patch = Patch::Merge(json!({"status": {"conditions": null}}));
        let patched = app.api(kind).await?.patch_status(&self.bucket, &PatchParams::default(), &patch).await;
        let bucket = eventually("a verdict on the Bucket", || async {
            let bucket = app.find(kind, &self.bucket).await?;
            ensure!(bucket.as_ref().is_none_or(|bucket| !rig::condition(bucket, "Ready").is_null()), "there is none");
            Ok(bucket.unwrap_or_default())
        })
        .await?;
        self.data.check_ledger().await?;
        let verdict = rig::condition(&bucket, "Ready");
        ensure!(verdict["reason"] == "UndoWindow" && bucket["metadata"]["deletionTimestamp"].is_null(), "{verdict}");
        Ok(patched.map(drop)?)
    }

    async fn check_restorable(&self) -> Result<()> {
        self.world.cli(&["restore", &self.bucket]).await?;
        assert_eq!(name(&self.world.bucket_of("app").await?), self.bucket);
        self.data.check_ledger().await
    }
}

on_stores!(a_clock_that_jumps_ahead_does_not_end_the_undo_window: minio[obc]);
async fn a_clock_that_jumps_ahead_does_not_end_the_undo_window(world: WorldBuilder) -> Result<()> {
    let Some(scene) = Scene::start(world).await? else { return Ok(()) };
    scene.world.remove("app").await?;
    scene.check_window_is_open().await?;

    scene.set_clock(8).await?;
    scene.check_window_is_open().await?;
    scene.set_clock(0).await?;
    scene.check_window_is_open().await?;
    scene.check_restorable().await
}

on_stores!(a_clock_that_is_behind_at_the_deletion_does_not_shorten_the_undo_window: minio[cosi_v1]);
async fn a_clock_that_is_behind_at_the_deletion_does_not_shorten_the_undo_window(world: WorldBuilder) -> Result<()> {
    let Some(scene) = Scene::start(world).await? else { return Ok(()) };
    scene.set_clock(-8).await?;
    scene.world.remove("app").await?;
    scene.check_window_is_open().await?;

    scene.set_clock(0).await?;
    scene.check_window_is_open().await?;
    scene.check_restorable().await
}
