//! Keys to a prefix, and one key for several buckets.

use super::*;

impl Keys {
    /// Fails unless this key writes and lists under `prefix`, and does neither above it.
    async fn check_prefix(&self, prefix: &str) -> Result<()> {
        self.put(&format!("{prefix}file"), "text").await?;
        let listing = self.s3.call("GET", &self.bucket, &[("list-type", "2"), ("prefix", prefix)], "").await?;
        assert_says(&listing, &[&format!("{prefix}file")]);
        let (write, list) = (self.put(prefix.trim_end_matches('/'), "text").await, self.s3.objects(&self.bucket).await);
        ensure!(is_denied(&write) && is_denied(&list), "{write:?}, {list:?}");
        Ok(())
    }

    async fn wait_shut_out(&self, prefix: &str) -> Result<()> {
        eventually("the key to end", || async {
            ensure!(is_denied(&self.put(&format!("{prefix}late"), "text").await));
            Ok(())
        })
        .await
    }
}

on_stores!(a_prefix_holds_through_rotation_and_narrows_at_once: minio[cosi_v1, cosi_v2, obc], ceph_rgw[upstream_cosi_v1]);
async fn a_prefix_holds_through_rotation_and_narrows_at_once(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let own = format!("{}/", world.app.name);
    let first = world.obtain("app", &[("prefix", "{namespace}/")], &[]).await?;
    first.check_prefix(&own).await?;
    world.set("app", "rotate", "now").await?;
    let second = world.wait_new_keys("app", &first).await?;
    second.check_prefix(&own).await?;

    world.set("app", "prefix", "other/").await?;
    world.wait_warning(world.flavour.access_kind(), "app", &["is outside"]).await?;
    assert!(is_denied(&world.keys("app").await?.put("other/file", "text").await));

    let narrower = format!("{own}logs/");
    world.set("app", "prefix", narrower.as_str()).await?;
    first.wait_shut_out(&own).await?;
    second.wait_shut_out(&own).await?;
    eventually("a narrower key", || async { world.keys("app").await?.check_prefix(&narrower).await }).await?;
    world.remove("app").await
}

on_stores!(an_owner_shares_one_prefix: minio[cosi_v1, cosi_v2, obc]);
async fn an_owner_shares_one_prefix(world: WorldBuilder) -> Result<()> {
    let owner = world.start().await?;
    let guest = owner.neighbour("guest").await?;
    owner.provision("photos").await?.put("private", "text").await?;
    owner.share_with(&guest, "ReadWrite:inbox/").await?;
    guest.visit("writer", &owner, "ReadWrite").await?;
    let wide = guest.wait_keys("writer").await?;
    wide.check_prefix("inbox/").await?;
    assert!(is_denied(&wide.get("private").await));

    owner.share_with(&guest, "ReadWrite:inbox/new/").await?;
    wide.wait_shut_out("inbox/").await?;
    eventually("a narrower key", || async { guest.keys("writer").await?.check_prefix("inbox/new/").await }).await
}

on_stores!(one_key_covers_further_claims: minio[cosi_v1, upstream_cosi_v1, obc]);
async fn one_key_covers_further_claims(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let (ruler, admin) = (world.provision("ruler").await?.bucket, world.provision("loki-admin").await?.bucket);
    let first = world.obtain("chunks", &[], &[("further-claims", "ruler")]).await?;
    let secret = world.app.secret("chunks").await?;
    assert_eq!((&secret["BUCKET_NAME_CHUNKS"], &secret["BUCKET_NAME_RULER"]), (&first.bucket, &ruler));
    first.check().await?;
    first.to(&ruler).check().await?;
    first.to(&admin).check_revoked().await?;

    world.set("chunks", "further-claims", "ruler, loki-admin").await?;
    let second = world.wait_new_keys("chunks", &first).await?;
    assert_eq!(world.app.secret("chunks").await?["BUCKET_NAME_LOKI_ADMIN"], admin);
    second.to(&admin).check().await?;
    first.check().await?;

    world.set("chunks", "further-claims", "loki-admin").await?;
    first.to(&ruler).wait_revoked().await?;
    second.to(&ruler).wait_revoked().await?;
    let third = world.wait_new_keys("chunks", &second).await?;
    third.to(&admin).check().await?;
    assert!(!world.app.secret("chunks").await?.contains_key("BUCKET_NAME_RULER"));

    // No key may outlive one of its buckets, since a later bucket could get that name.
    world.remove("loki-admin").await?;
    third.check_revoked().await?;
    world.set("chunks", "further-claims", None).await?;
    eventually("a key to the one bucket", || async { world.keys("chunks").await?.check().await }).await?;
    world.remove("chunks").await?;
    world.remove("ruler").await?;
    world.wait_nothing_left().await
}

on_stores!(claims_that_the_store_refuses_do_not_keep_a_key_from_its_rotation: minio[cosi_v1]);
async fn claims_that_the_store_refuses_do_not_keep_a_key_from_its_rotation(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let further = world.provision("ruler").await?.bucket;
    // As when a policy has more buckets than the store takes.
    world.store_proxy.script(move |call| {
        let is_too_long = call.path.contains("policy") && String::from_utf8_lossy(&call.body).contains(&further);
        let refusal = r#"{"Code": "XMinioAdminInvalidArgument", "Message": "the policy is too long"}"#;
        async move { if is_too_long { rig::Answer::reply(400, refusal) } else { call.pass().await } }
    });
    world.obtain("chunks", &[("rotate-every", "3s"), ("rotation-overlap", "1s")], &[]).await?;
    world.set("chunks", "further-claims", "ruler").await?;
    world.wait_warning(world.flavour.access_kind(), "chunks", &["too long"]).await?;
    world.keys("chunks").await?.wait_revoked().await
}
