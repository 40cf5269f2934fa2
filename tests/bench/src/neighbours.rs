//! The memory that other controllers' objects cost.

use anyhow::Result;
use serde_json::json;

use crate::{bed::Bed, row};

pub async fn huge_claims() -> Result<()> {
    let mut bed = Bed::serving(&["cosi-v1alpha1", "obc"]).await?;
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "other"}, "provisioner": "other"});
    bed.system.apply(class).await?;
    let memory_from_start = async |bed: &mut Bed| {
        bed.restart_with(&[]).await?;
        bed.wait_idle().await?;
        bed.memory()
    };
    let before = memory_from_start(&mut bed).await?;
    let spec = json!({"storageClassName": "other", "additionalConfig": {"note": "x".repeat(1_000_000)}});
    for number in 0..100 {
        let metadata = json!({"name": format!("huge-{number}")});
        let claim = json!({"apiVersion": "objectbucket.io/v1alpha1", "kind": "ObjectBucketClaim", "metadata": metadata, "spec": spec});
        bed.system.apply(claim).await?;
    }
    bed.wait_idle().await?;
    let (watched, listed) = (bed.memory()? - before, memory_from_start(&mut bed).await? - before);
    let detail = format!("{watched:.1} as they arrive, {listed:.1} after a restart");
    row("Memory for 100 claims of 1 MB that are another provisioner's", watched.max(listed), " MiB", 10.0, &detail);
    Ok(())
}

pub async fn shards(pairs: usize) -> Result<()> {
    let mut bed = Bed::start().await?;
    let own = bed.backlog(pairs / 2).await?.pairs.class;
    bed.backlog(pairs / 2).await?;
    bed.system.patch("BucketDriver", &own, json!({"metadata": {"labels": {"shard": "own"}}})).await?;
    let mut memory = Vec::new();
    for flags in [&[][..], &["--driver-selector=shard=own".to_owned()]] {
        bed.restart_with(flags).await?;
        bed.wait_idle().await?;
        memory.push(bed.memory()?);
    }
    let detail = format!("{:.0} MiB against {:.0}, at {pairs} pairs", memory[1], memory[0]);
    row(
        "Memory of one of two shards, against one controller for all",
        memory[1] / memory[0] * 100.0,
        "%",
        60.0,
        &detail,
    );
    Ok(())
}
