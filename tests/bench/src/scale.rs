//! Whether time and memory hold up with many pairs, and what a restart costs then.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use kube::{Client, api::ListParams, core::Request};

use crate::{
    bed::Bed,
    pairs::{API_VERSION, Pairs},
    row,
    speed::median_ratio,
};

const FEW: usize = 1000;

pub async fn run(many: usize, rounds: u8) -> Result<()> {
    // Before and after the long run, because a shared machine's speed drifts within minutes.
    let before = time_few().await?;
    let bed = Bed::start().await?;
    let backlog = bed.backlog(many).await?;
    let (most_memory, most_slowdown) = if many > 10_000 { (350.0, 1.3) } else { (100.0, 1.2) };
    row(&format!("Memory after a backlog of {many}"), bed.memory()?, " MiB", most_memory, "");
    restarts(&bed, &backlog.pairs, rounds).await?;
    row("Memory after a restart", bed.memory()?, " MiB", most_memory, "");
    drop(bed);

    let (per_many, after) = (backlog.took.div_f64(many as f64), time_few().await?);
    let ratio = per_many.div_duration_f64((before + after) / 2);
    let detail = format!("{per_many:.1?}, against {before:.1?} before and {after:.1?} after");
    row(&format!("Time per pair at {many}, against {FEW}"), ratio, " times", most_slowdown, &detail);
    Ok(())
}

async fn time_few() -> Result<Duration> {
    Ok(Bed::start().await?.backlog(FEW).await?.took / FEW as u32)
}

/// The lists that a new host needs, side by side and in pages of 500, by a client that parses none of the objects.
async fn time_lists(client: &Client) -> Result<Duration> {
    let list = async |path: String| {
        let is_core = path.starts_with("/api/");
        let mut params =
            ListParams::default().limit(500).labels(if is_core { "bucketwright.io/managed=true" } else { "" });
        loop {
            let collection = Request::new(&path);
            let request =
                if path.ends_with("secrets") { collection.list_metadata(&params) } else { collection.list(&params) };
            let page = client.request_text(request?).await?;
            let token = page.rsplit_once(r#""continue":""#).and_then(|(_, rest)| Some(rest.split_once('"')?.0));
            match token.filter(|token| !token.is_empty()) {
                Some(token) => params.continue_token = Some(token.to_owned()),
                None => return anyhow::Ok(()),
            }
        }
    };
    let cosi = ["bucketclaims", "buckets", "bucketaccesses"].map(|plural| format!("/apis/{API_VERSION}/{plural}"));
    let others = ["/apis/bucketwright.io/v1alpha1/accessrecords", "/api/v1/secrets"].map(str::to_owned);
    let began = Instant::now();
    try_join_all(cosi.into_iter().chain(others).map(list)).await?;
    Ok(began.elapsed())
}

async fn restarts(bed: &Bed, pairs: &Pairs, rounds: u8) -> Result<()> {
    let (mut times, mut most_writes, mut most_calls) = (Vec::new(), 0, 0.0_f64);
    for _ in 0..rounds {
        bed.host.terminate().await?;
        let lists = time_lists(&pairs.client).await?;
        let (seen, began) = (bed.cluster.audit()?.len(), Instant::now());
        bed.host.respawn()?;
        pairs.time_grant(&rig::unique("newcomer")).await?;
        times.push((began.elapsed(), lists));
        bed.wait_idle().await?;
        let audit = bed.cluster.audit()?;
        let writes = audit[seen..].iter().filter(|entry| entry.user == bed.host.user && entry.is_write()).count();
        let calls = bed.host.total("bucketwright_driver_calls_total", &[]).await?;
        let mut checks = 0.0;
        for operation in ["check", "inspect-store"] {
            checks += bed.host.total("bucketwright_driver_calls_total", &[("operation", operation)]).await?;
        }
        (most_writes, most_calls) = (most_writes.max(writes), most_calls.max(calls - checks));
    }
    let (ratio, detail) = median_ratio(times)?;
    row("A new pair after a restart, against listing the objects", ratio, " times", 1.2, &detail);
    // A pair takes ten writes and three driver calls.
    row("Writes after a restart, besides that pair's", most_writes as f64 - 10.0, "", 0.0, "");
    row("Driver calls after a restart, besides that pair's", most_calls - 3.0, "", 0.0, "");
    Ok(())
}
