//! What thousands of buckets on a real store cost while nothing happens.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use rig::{Minio, Proxy, eventually_within};
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    bed::Bed,
    pairs::{AT_A_TIME, name},
    row,
};

/// Every interval is this many times shorter, so that an hour's work can be seen in a minute.
const SPEED_UP: u32 = 60;
const HOUR: Duration = Duration::from_secs(3600);
/// Of the claims, one in this many has an access. MinIO takes long to make thousands of users.
const CLAIMS_PER_ACCESS: usize = 5;

/// Requests and the bytes of their replies.
#[derive(Default)]
struct Traffic([AtomicUsize; 2]);

impl Traffic {
    fn take(&self) -> [f64; 2] {
        self.0.each_ref().map(|count| count.swap(0, Relaxed) as f64)
    }
}

pub async fn at_rest(many: usize) -> Result<()> {
    let (mut bed, minio) = (Bed::start().await?, Minio::start().await?);
    let (proxy, traffic) = (Proxy::start(&minio.endpoint)?, Arc::new(Traffic::default()));
    let counted = traffic.clone();
    proxy.script(move |call| {
        let counted = counted.clone();
        async move {
            let mut answer = call.pass().await;
            if let Some(response) = answer.response() {
                let body = std::mem::take(response.body_mut()).collect().await.unwrap_or_default().to_bytes();
                counted.0.iter().zip([1, body.len()]).for_each(|(count, more)| _ = count.fetch_add(more, Relaxed));
                *response.body_mut() = body.into();
            }
            answer
        }
    });
    bed.add_s3_driver("minio", &proxy.url).await?;
    let (pairs, few, mut hours) = (bed.pairs("minio").await?, many / 5, Vec::new());
    for numbers in [0..few, few..many] {
        bed.restart_with(&[]).await?;
        let create = async |number: usize| match number % CLAIMS_PER_ACCESS {
            0 => pairs.create(&name(number)).await.map(drop),
            _ => pairs.create_claim(&name(number)).await.map(drop),
        };
        stream::iter(numbers.clone()).map(create).buffered(AT_A_TIME).try_collect::<()>().await?;
        eventually_within(HOUR, "the claims", || async {
            let ready = bed.host.total("bucketwright_time_to_ready_seconds_count", &[]).await?;
            ensure!(ready >= (numbers.len() + numbers.len() / CLAIMS_PER_ACCESS) as f64, "{ready}");
            Ok(())
        })
        .await?;
        wait_until_counted(&minio, numbers.end).await?;
        hours.push(watch_an_hour(&mut bed, &traffic).await?);
    }
    let [(_, of_few), (busy, of_many)] = hours[..] else { return Ok(()) };
    bed.restart_with(&[]).await?;
    bed.wait_idle().await?;
    let idle = cpu_during(&bed, HOUR / SPEED_UP).await?.div_duration_f64(HOUR / SPEED_UP) * 100.0;
    let work = busy.div_duration_f64(HOUR) * 100.0;
    let detail = format!("{work:.2}% for the periodic work, {idle:.2}% between");
    row(&format!("CPU at rest with {many} buckets on MinIO"), work + idle, "% of a core", 1.0, &detail);
    for (index, what) in ["requests", "bytes"].into_iter().enumerate() {
        let detail = format!("{} an hour, against {}", of_many[index], of_few[index]);
        row(
            &format!("Store {what} at {many} buckets, against {few}"),
            of_many[index] / of_few[index],
            " times",
            5.0,
            &detail,
        );
    }
    Ok(())
}

/// MinIO's report leaves out the buckets that its scanner has yet to reach, which would make it look cheap.
async fn wait_until_counted(minio: &Minio, buckets: usize) -> Result<()> {
    eventually_within(HOUR, "MinIO to count its buckets", || async {
        sleep(Duration::from_secs(2)).await;
        let report = minio.admin().call("GET", "minio/admin/v3/datausageinfo", &[], "").await?;
        let counted = serde_json::from_str::<Value>(&report)?["bucketsCount"].as_u64();
        ensure!(counted == Some(buckets as u64), "it has counted {counted:?}");
        Ok(())
    })
    .await
}

async fn cpu_during(bed: &Bed, time: Duration) -> Result<Duration> {
    let before = bed.cpu()?;
    sleep(time).await;
    Ok(bed.cpu()? - before)
}

/// The CPU time and the traffic of an hour at the default intervals.
async fn watch_an_hour(bed: &mut Bed, traffic: &Traffic) -> Result<(Duration, [f64; 2])> {
    let flag = |name: &str, seconds: u32| format!("--{name}-interval={}ms", seconds * 1000 / SPEED_UP);
    bed.restart_with(&[flag("recheck", 3600), flag("usage", 900), flag("store-check", 30)]).await?;
    // The first turns come after a tenth of their interval.
    sleep(HOUR / SPEED_UP / 6).await;
    traffic.take();
    let measured = (cpu_during(bed, HOUR / SPEED_UP).await?, traffic.take());
    let sweeps = [("operation", "list-accounts"), ("outcome", "ok")];
    let sweeps = bed.host.total("bucketwright_driver_calls_total", &sweeps).await?;
    ensure!(sweeps >= 4.0, "only {sweeps} sweeps ran, so the machine can't do an hour's work in that time");
    Ok(measured)
}
