//! A cluster that is rebuilt from Git, with only the store left of the old one.

use crate::harness::*;

const RECOVER: &str = "bucketwright.io/recover";
const CLAIM: &str = "ObjectBucketClaim";

fn naming(world: &World, claim: &str, class: &str, bucket: &str) -> Value {
    let spec = json!({"storageClassName": class, "bucketName": bucket});
    let mut claim = merged(world.claim(claim, class), json!({"metadata": {"namespace": world.app.name}}));
    claim["spec"] = spec;
    claim
}

scenario!(one_step_gives_each_claim_its_data_and_nobody_elses: rook_obc);
async fn one_step_gives_each_claim_its_data_and_nobody_elses(flavour: Flavour) -> Result<()> {
    let (lost, bucket) = (World::on(Flavour::obc()).start().await?, rig::unique("thanos"));
    let old = lost.provision_with(naming(&lost, "thanos", &lost.name, &bucket)).await?;
    old.put(super::OBJECT.0, super::OBJECT.1).await?;
    let generated = lost.provision_with_data("logs").await?.bucket;

    let world = World::on(flavour).store(&lost.store).start().await?;
    let class = world.add_class("Retain", json!({"bucketwright.io/adopt-existing": "*"})).await?;
    let rival = world.neighbour("rival").await?;
    rival.app.apply(naming(&rival, "thanos", &class, &bucket)).await?;
    rival.wait_warning(CLAIM, "thanos", &["already has a bucket", RECOVER]).await?;

    let (git, claims) = (rig::scratch()?, [naming(&world, "thanos", &class, &bucket), world.claim("logs", &class)]);
    std::fs::write(git.path().join("claims.yaml"), format!("{}\n---\n{}", claims[0], claims[1]))?;
    let variables = format!("CLASS={class} CLAIMS={} DRIVER={}", git.path().display(), world.name);
    world.follow_manual("guarantees.md", "### Recover from Git alone", 0..2, &variables).await?;
    rival.wait_warning(CLAIM, "thanos", &["belongs to another claim"]).await?;
    let [named, logs] = claims;
    let keys = world.provision_with(named).await?;
    keys.check_data().await?;

    // A generated name needs its entry by hand. One with a slip makes no empty bucket.
    let entry = |bucket: &str| format!("{}/logs={bucket}", world.app.name);
    let list = format!("{}, {}/marker=marker", entry("no-such-bucket"), world.app.name);
    rival.app.apply(naming(&rival, "marker", &world.name, &generated)).await?;
    world.annotate("BucketDriver", &world.name, RECOVER, list.replace("=marker", &format!("={generated}"))).await?;
    rival.wait_warning(CLAIM, "marker", &["belongs to another claim"]).await?;
    world.app.apply(logs).await?;
    world.wait_warning(CLAIM, "logs", &["no-such-bucket", "is not on the store"]).await?;
    world.annotate("BucketDriver", &world.name, RECOVER, entry(&generated)).await?;
    world.wait_keys("logs").await?.check_data().await?;

    // The buckets are this cluster's for good.
    world.annotate("BucketDriver", &world.name, RECOVER, Value::Null).await?;
    world.annotate(CLAIM, "thanos", "bucketwright.io/rotate", "1").await?;
    world.wait_new_keys("thanos", &keys).await?.check_data().await?;
    world.wait_no_warning(CLAIM, "thanos").await?;
    assert_eq!(rival.app.list("Secret").await?, [] as [Value; 0]);
    Ok(())
}
