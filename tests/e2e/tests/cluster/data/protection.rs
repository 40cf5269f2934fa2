//! Whoever tried to protect a claim meant it, however they spelt it.

use super::*;

on_stores!(a_misspelt_or_misplaced_protection_holds_the_deletion: minio[cosi_v2]);
async fn a_misspelt_or_misplaced_protection_holds_the_deletion(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let slips = [
        ("misspelt", "annotations", "bucketwright.io/protected"),
        ("label", "labels", "bucketwright.io/protect"),
        ("bare", "annotations", "protected"),
        ("other-prefix", "annotations", "bucketwright.com/protect"),
    ];
    for (claim, field, key) in slips {
        let set = |value: Value| world.app.patch("BucketClaim", claim, json!({"metadata": {field: {key: value}}}));
        let data = world.admin_keys(&world.provision(claim).await?.bucket);
        data.write_ledger().await?;
        set(json!("true")).await?;
        world.delete(claim).await?;
        world.wait_gone_or_held(claim).await?;
        data.check_ledger().await.with_context(|| format!("with {key} among the {field}"))?;
        world.wait_warning("BucketClaim", claim, &[key]).await?;

        set(Value::Null).await?;
        world.wait_gone(claim).await?;
    }
    world.wait_nothing_left().await
}
