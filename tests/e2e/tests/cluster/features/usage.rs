//! Bytes and objects for each claim.

use super::*;

on_stores!(usage_shows_in_metrics_and_status_and_goes_with_its_claim: watchful_minio[cosi_v1], garage[cosi_v2, rook_obc]);
async fn usage_shows_in_metrics_and_status_and_goes_with_its_claim(world: WorldBuilder) -> Result<()> {
    let world = world.host(|host| host.arg("--usage-interval=2s")).start().await?;
    let keys = world.provision("app").await?;
    for key in ["a", "b", "c"] {
        keys.put(key, &"x".repeat(1024)).await?;
    }
    let is_measured = || async {
        let bucket = world.bucket_of("app").await?;
        let usage = text(&bucket["metadata"]["annotations"][ours("usage")]);
        ensure!(serde_json::from_str::<Value>(usage).is_ok_and(|usage| usage["bytes"] == 3072), "{usage}");
        Ok(())
    };
    eventually("the bucket to be measured", is_measured).await?;
    assert_eq!(world.status_json().await?["claims"][0]["bucket"]["usage"], json!({"bytes": 3072, "objects": 3}));
    assert_says(&world.cli(&["status", &world.path("app")]).await?, &["3.00 KiB in 3 objects"]);

    let labels = [("kind", world.flavour.claim_kind()), ("namespace", &world.app.name), ("claim", "app")];
    let wait_metrics = async |expected: [f64; 2]| {
        eventually("the metrics", || async {
            let bytes = world.host.metric("bucketwright_bucket_bytes", &labels).await?;
            let found = [bytes, world.host.metric("bucketwright_bucket_objects", &labels).await?];
            ensure!(found == expected, "{found:?}");
            Ok(())
        })
        .await
    };
    wait_metrics([3072.0, 3.0]).await?;
    assert_eq!(world.host.total("bucketwright_bucket_bytes", &[]).await?, 0.0);
    let (rules, metrics) = (examples::read("usage-rules.yaml")?, world.host.get("/metrics").await?);
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let used: Vec<_> = words.filter(|word| word.starts_with("bucketwright_")).collect();
    assert!(!used.is_empty() && used.iter().all(|name| metrics.contains(&format!("\n{name}{{"))), "{used:?}");

    world.remove("app").await?;
    wait_metrics([0.0, 0.0]).await
}
