//! Measures the host against the floor: a bare client that makes only the seven writes that a claim and access need.

mod bed;
mod floor;
mod isolation;
mod life;
mod neighbours;
mod pairs;
mod scale;
mod speed;
mod store;
mod usage;

use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", about)]
struct Args {
    /// Only these parts
    parts: Vec<Part>,
    /// How often the measures of `speed`, and the restart, are repeated. It reports the median
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// How long the churn lasts
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    churn: Duration,
    /// The larger of the two sizes that `store` compares
    #[arg(long, default_value_t = 5000)]
    buckets: usize,
    /// The larger of the two sizes that `scale` compares, and the size for `shards`
    #[arg(long, default_value_t = 10_000)]
    pairs: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// A backlog of 500 pairs, a lone pair, and their deletion
    Speed,
    /// 1,000 and 10,000 pairs, and a restart
    Scale,
    /// A silent store, and a busy namespace
    Isolation,
    /// A full life on MinIO, and the memory of further drivers
    Minio,
    /// 5,000 buckets at rest on MinIO
    Store,
    /// Memory beside another provisioner's huge claims
    Foreign,
    /// The memory of one of two shards
    Shards,
    /// Memory while pairs come and go
    Churn,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    println!("| Measure | Result | Target | |\n|---|---|---|---|");
    for part in Part::value_variants().iter().filter(|part| args.parts.is_empty() || args.parts.contains(part)) {
        match part {
            Part::Speed => speed::run(args.rounds).await?,
            Part::Scale => scale::run(args.pairs, args.rounds).await?,
            Part::Isolation => isolation::run().await?,
            Part::Minio => life::on_minio().await?,
            Part::Store => store::at_rest(args.buckets).await?,
            Part::Foreign => neighbours::huge_claims().await?,
            Part::Shards => neighbours::shards(args.pairs).await?,
            Part::Churn => life::churn(args.churn).await?,
        }
    }
    Ok(())
}

/// Prints a row for a measure that should be at most `target`.
fn row(measure: &str, value: f64, unit: &str, target: f64, detail: &str) {
    let verdict = if value <= target { "met" } else { "missed" };
    let detail = if detail.is_empty() { String::new() } else { format!(" ({detail})") };
    println!("| {measure} | {}{unit}{detail} | {target}{unit} | {verdict} |", (value * 100.0).round() / 100.0);
}

/// Prints a row for a measure that has no target.
fn note(measure: &str, result: &str) {
    println!("| {measure} | {result} | | |");
}

fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort_unstable();
    samples.get(samples.len() / 2).copied().unwrap_or_default()
}
