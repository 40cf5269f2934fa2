//! The chart and the image as real pods. A node is costly, so one test takes all the steps on it in turn.

mod apps;
mod load;
mod release;
mod tokens;

use std::{path::Path, time::Instant};

use anyhow::{Context, Result};
use rig::Node;

use self::{load::under_load, release::Release};
use crate::image;

#[tokio::test]
async fn the_chart_runs_as_pods_and_serves_through_disruptions() -> Result<()> {
    let write_image = async |file: &Path| image::build(&["--output", &file.to_string_lossy()]).await;
    let Some(node) = Node::start(write_image).await? else { return Ok(()) };
    let outcome = steps(&node).await;
    if outcome.is_err() {
        eprintln!("{}", node.describe().await?);
    }
    outcome
}

async fn steps(node: &Node) -> Result<()> {
    let release = step("helm install", Release::install(node)).await?;
    step("an app uses its Secret", apps::an_app_uses_its_secret(node)).await?;
    step("a mounted Secret follows a rotation", apps::a_mounted_secret_follows_a_rotation(node)).await?;
    step("the leader's pod is deleted", under_load(node, release.delete_leader())).await?;
    step("a rolling upgrade", under_load(node, release.upgrade())).await?;
    step("the API server stalls", release.stall_api_server()).await
}

async fn step<T>(name: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let began = Instant::now();
    let value = work.await.with_context(|| format!("in the step \"{name}\""))?;
    println!("{:4} s  {name}", began.elapsed().as_secs());
    Ok(value)
}
