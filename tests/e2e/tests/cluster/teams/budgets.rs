//! Budgets, on a real store. The simulation adds crashes and lagging caches.

use futures::future::try_join_all;

use super::*;

impl World {
    /// Waits until `ready` of these claims are, and the rest wait for room. Gives the former.
    async fn wait_admitted(&self, names: &[String], ready: usize) -> Result<Vec<String>> {
        let kind = self.flavour.claim_kind();
        eventually("each claim to be ready or refused", || async {
            let mut admitted = Vec::new();
            for name in names {
                if rig::is_ready(&self.app.get(kind, name).await?) {
                    admitted.push(name.clone());
                } else {
                    let warnings = self.events("Warning", kind, name).await?;
                    ensure!(warnings.iter().any(|it| it.contains("when there is room")), "{name}: {warnings:?}");
                }
            }
            ensure!(admitted.len() == ready, "{admitted:?}");
            Ok(admitted)
        })
        .await
    }
}

scenario!(claims_at_one_moment_never_overshoot);
async fn claims_at_one_moment_never_overshoot(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).own_host().start().await?;
    let class = world.classes_with("Retain", &[("namespace-max-buckets", "3")]).await?;
    let mut names: Vec<_> = (0..10).map(|number| format!("app-{number}")).collect();
    try_join_all(names.iter().map(|name| world.app.apply(world.claim(name, &class)))).await?;
    let admitted = world.wait_admitted(&names, 3).await?;
    world.host.restart().await?;

    let bucket = world.bucket_of(&admitted[0]).await?;
    world.remove(&admitted[0]).await?;
    names.retain(|name| *name != admitted[0]);
    let waiting = names.iter().find(|name| !admitted.contains(name)).unwrap();
    world.wait_warning(flavour.claim_kind(), waiting, &["3 buckets", "includes 1 kept"]).await?;
    assert_eq!(world.store_buckets().await?.len(), 3);

    world.app.delete(flavour.bucket_kind(), name(&bucket)).await?;
    world.wait_admitted(&names, 3).await?;
    assert_eq!(world.buckets().await?.len(), 3);
    Ok(())
}

scenario!(quotas_add_up_to_the_budget: cosi_v1, obc);
async fn quotas_add_up_to_the_budget(flavour: Flavour) -> Result<()> {
    let (world, claim) = (World::on(flavour).start().await?, flavour.claim_kind());
    let class = world.classes_with("Delete", &[("namespace-max-size", "10Gi")]).await?;
    let wait_quota =
        async |name: &str, quota: &str| world.wait_summary(claim, name, |it| it["settings"]["max-size"] == quota).await;
    world.order("first", &class, &[]).await?;
    world.wait_warning(claim, "first", &["needs a quota"]).await?;
    world.set("first", "max-size", "6Gi").await?;
    world.wait_keys("first").await?;
    world.order("second", &class, &[("max-size", "6Gi")]).await?;
    world.wait_warning(claim, "second", &["10Gi. Its other buckets take 6Gi, and this one asks for 6Gi"]).await?;

    world.set("first", "max-size", "4Gi").await?;
    world.wait_keys("second").await?;
    for (edit, said) in [(Some("5Gi"), "asks for 5Gi"), (None, "needs a quota")] {
        world.set("first", "max-size", edit).await?;
        world.wait_warning(claim, "first", &[said]).await?;
        wait_quota("first", "4Gi").await?;
    }
    world.set("first", "max-size", "10Gi").await?;
    world.wait_warning(claim, "first", &["asks for 10Gi"]).await?;
    world.remove("second").await?;
    wait_quota("first", "10Gi").await?;
    world.wait_no_warning(claim, "first").await
}
