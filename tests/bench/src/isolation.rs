//! Whether one store's or one tenant's trouble reaches the others.

use std::{pin::pin, time::Duration};

use anyhow::Result;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use rig::{Minio, Proxy};

use crate::{
    bed::Bed,
    pairs::{AT_A_TIME, Pairs, name},
    row,
};

async fn submit_claims(pairs: &Pairs, count: usize) -> Result<()> {
    let claims = stream::iter(0..count).map(async |number| pairs.create_claim(&name(number)).await.map(drop));
    claims.buffer_unordered(AT_A_TIME).try_collect().await
}

pub async fn run() -> Result<()> {
    beside_a_silent_store().await?;
    beside_a_flood().await
}

async fn beside_a_silent_store() -> Result<()> {
    let (bed, minio) = (Bed::start().await?, Minio::start().await?);
    let store = Proxy::start(&minio.endpoint)?;
    bed.add_s3_driver("minio", &store.url).await?;
    bed.system.wait_ready("BucketDriver", "minio").await?;
    let healthy = bed.pairs("null").await?;
    healthy.time_lone_pair().await?;
    let before = healthy.time_lone_pair().await?;
    store.stall();
    submit_claims(&bed.pairs("minio").await?, 1000).await?;
    let beside = healthy.time_lone_pair().await?;
    let detail = format!("{beside:.1?} against {before:.1?}");
    row("A lone pair beside 1,000 claims on a silent store", beside.div_duration_f64(before), " times", 1.2, &detail);
    Ok(())
}

async fn beside_a_flood() -> Result<()> {
    let bed = Bed::start().await?;
    let (healthy, busy) = (bed.pairs("null").await?, bed.pairs("null").await?);
    // The API server holds up creates while their CRD is new.
    healthy.time_lone_pair().await?;
    let mut flood = pin!(async { submit_claims(&busy, 2000).await.and(bed.wait_idle().await) }.fuse());
    let mut slowest = Duration::ZERO;
    loop {
        let name = rig::unique("bystander");
        tokio::select! {
            took = healthy.time_grant(&name) => slowest = slowest.max(took?),
            ended = &mut flood => break ended?,
        }
        // The host must be seen idle some time.
        tokio::select! {
            () = tokio::time::sleep(Duration::from_millis(500)) => {}
            ended = &mut flood => break ended?,
        }
    }
    row("The slowest pair while another namespace submits 2,000 claims", slowest.as_secs_f64(), " s", 2.0, "");
    Ok(())
}
