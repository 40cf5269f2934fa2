//! A backlog, a lone pair and their deletion.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    bed::Bed,
    floor::Floor,
    note,
    pairs::{AT_A_TIME, Pairs, name},
    row,
};

const PAIRS: usize = 500;
/// A new API server is slow until its caches and connections are warm.
const WARM_UP: usize = 50;

/// Floor and host take turns, so that a slow minute on the machine falls on both.
pub async fn run(rounds: u8) -> Result<()> {
    let (floor, bed) = (Floor::start().await?, Bed::start().await?);
    floor.time_backlog(WARM_UP).await?;
    bed.backlog(WARM_UP).await?;
    let (mut times, mut cpus, mut floor_cpus, mut backlogs) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for round in 0..rounds {
        let ((floor_took, floor_cpu), backlog) = (floor.time_backlog(PAIRS).await?, bed.backlog(PAIRS).await?);
        if round == 0 {
            row("Memory after 500 pairs", bed.memory()?, " MiB", 60.0, "");
        }
        times.push((backlog.took, floor_took));
        cpus.push(backlog.cpu / PAIRS as u32);
        floor_cpus.push(floor_cpu / PAIRS as u32);
        backlogs.push(backlog);
    }
    let with_events = backlogs.iter().zip(&times).map(|(backlog, (_, floor))| (backlog.with_events, *floor)).collect();
    let (ratio, detail) = median_ratio(times)?;
    row("Backlog of 500 pairs, against the floor", ratio, " times", 1.45, &detail);
    let (ratio, detail) = median_ratio(with_events)?;
    note("The same, until the last event is written", &format!("{ratio:.2} times ({detail})"));
    let requests = backlogs.iter().map(|backlog| backlog.requests).max().unwrap_or_default();
    row("API requests per pair, events included", requests as f64 / PAIRS as f64, "", 12.0, "");
    let (ratio, detail) = median_ratio(cpus.into_iter().zip(floor_cpus).collect())?;
    row("CPU per pair, against the floor's client", ratio, " times", 2.5, &detail);

    let (lone, mut times) = (bed.pairs("null").await?, Vec::new());
    for _ in 0..rounds {
        times.push((lone.time_lone_pair().await?, floor.time_lone_pair().await?));
    }
    let (ratio, detail) = median_ratio(times)?;
    row("A lone pair, against seven writes in a row", ratio, " times", 2.0, &detail);
    delete_all(&bed, &backlogs.first().context("no round ran")?.pairs).await
}

/// The median ratio of host to floor, and as text that round and the range of all.
pub fn median_ratio(mut rounds: Vec<(Duration, Duration)>) -> Result<(f64, String)> {
    let ratio = |(host, floor): &(Duration, Duration)| host.div_duration_f64(*floor);
    rounds.sort_by(|one, other| ratio(one).total_cmp(&ratio(other)));
    let middle @ (host, floor) = rounds.get(rounds.len() / 2).context("no round ran")?;
    let (least, most) = (ratio(&rounds[0]), ratio(&rounds[rounds.len() - 1]));
    Ok((ratio(middle), format!("{host:.1?} against {floor:.1?}; {least:.2} to {most:.2}")))
}

async fn delete_all(bed: &Bed, pairs: &Pairs) -> Result<()> {
    bed.wait_idle().await?;
    let (requests, began) = (bed.requests()?, Instant::now());
    stream::iter(0..PAIRS)
        .map(async |number| pairs.delete(&name(number)).await)
        .buffer_unordered(AT_A_TIME)
        .try_collect::<()>()
        .await?;
    while pairs.has_claims().await? {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let (took, requests) = (began.elapsed(), (bed.requests()? - requests) as f64 / PAIRS as f64);
    note("Deleting 500 pairs", &format!("{took:.1?}, {requests:.1} requests each"));
    Ok(())
}
