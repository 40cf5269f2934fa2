//! Quotas, versioning and expiry.

use rig::s3::Refusal;

use super::*;

impl Keys {
    /// Waits until the store takes an object of this size, or refuses it.
    async fn wait_fits(&self, bytes: usize, fits: bool) -> Result<()> {
        eventually(&format!("{bytes} bytes to {}", if fits { "fit" } else { "be refused" }), || async {
            match self.put("filler", &"x".repeat(bytes)).await {
                Ok(()) => {
                    self.s3.delete(&self.bucket, "filler").await?;
                    ensure!(fits);
                    Ok(())
                }
                Err(error) if !fits && is_over_quota(&error) => Ok(()),
                Err(error) => Err(error),
            }
        })
        .await
    }
}

fn is_over_quota(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|refusal: &Refusal| refusal.body.to_lowercase().contains("quota"))
}

impl World {
    /// The bucket's `versioning` or `lifecycle` as XML, or the refusal of a store that has none.
    pub(super) async fn configuration(&self, keys: &Keys, what: &str) -> String {
        let reader = self.store.admin().unwrap_or_else(|_| keys.s3.clone());
        let reply = reader.call("GET", &keys.bucket, &[(what, "")], "").await;
        reply.unwrap_or_else(|error| error.to_string())
    }

    pub(super) async fn wait_configuration(&self, keys: &Keys, what: &str, expected: &str) -> Result<()> {
        eventually(&format!("{what} to hold {expected}"), || async {
            let found = self.configuration(keys, what).await;
            ensure!(found.contains(expected), "{found}");
            Ok(())
        })
        .await
    }
}

on_stores!(an_edited_quota_is_applied_or_visibly_refused: minio[cosi_v1, cosi_v2, obc], garage[upstream_cosi_v1]);
async fn an_edited_quota_is_applied_or_visibly_refused(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let kind = world.flavour.claim_kind();
    let keys = world.obtain("app", &[("max-size", "1000"), ("max-size-ceiling", "8Ki")], &[]).await?;
    assert!(keys.put("early", &"x".repeat(2000)).await.is_err_and(|error| is_over_quota(&error)));

    world.set("app", "max-size", "4k").await?;
    keys.wait_fits(2000, true).await?;

    world.set("app", "max-size", "1Gi").await?;
    world.wait_warning(kind, "app", &["max-size is 1Gi", "at most 8Ki"]).await?;
    world.misspell("app", "max-size", "max-sise", "4k").await?;
    world.wait_warning(kind, "app", &["max-sise"]).await?;
    world.wait_claim("app").await?;
    assert_eq!(world.status_json().await?["claims"][0]["bucket"]["settings"], json!({"max-bytes": "4000"}));
    keys.wait_fits(5000, false).await?;

    world.set("app", "max-sise", None).await?;
    keys.wait_fits(2000, false).await?;
    world.wait_no_warning(kind, "app").await
}

on_stores!(a_lowered_quota_holds_whatever_the_claim_does: minio[cosi_v1]);
async fn a_lowered_quota_holds_whatever_the_claim_does(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let class = world.classes_with("Delete", &[("max-size", "16k")]).await?;
    world.order("app", &class, &[]).await?;
    let keys = world.wait_keys("app").await?;
    let lower_to = async |bytes: usize| {
        keys.wait_fits(bytes + 500, true).await?;
        world.annotate("BucketClass", &class, &ours("max-size"), bytes.to_string()).await?;
        keys.wait_fits(bytes + 500, false).await
    };

    world.set("app", "versioning", "junk").await?;
    world.wait_warning("BucketClaim", "app", &["junk"]).await?;
    lower_to(8000).await?;
    world.annotate("BucketClaim", "app", &ours("paused"), "true").await?;
    world.wait_warning("BucketClaim", "app", &["is paused"]).await?;
    lower_to(4000).await?;
    world.app.delete("BucketClaim", "app").await?;
    lower_to(2000).await
}

on_stores!(additional_config_sets_quotas_as_in_rook: garage[rook_obc]);
async fn additional_config_sets_quotas_as_in_rook(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let config = |config: Value| json!({"spec": {"additionalConfig": config}});
    let keys = world.provision_with(merged(world.claim("app", &world.name), config(json!({"maxObjects": 1})))).await?;
    keys.put("first", "text").await?;
    keys.wait_fits(1, false).await?;

    world.app.patch("ObjectBucketClaim", "app", config(json!({"maxObjects": null, "maxSize": "1k"}))).await?;
    keys.wait_fits(1, true).await?;
    keys.wait_fits(2000, false).await?;

    world.app.patch("ObjectBucketClaim", "app", config(json!({"bucketPolicy": "{}"}))).await?;
    world.wait_warning("ObjectBucketClaim", "app", &["additionalConfig.bucketPolicy", "allow-config"]).await?;
    let class = world.app.get("ObjectBucketClaim", "app").await?["spec"]["storageClassName"].clone();
    let allowed = "maxSize,maxObjects,bucketPolicy";
    world.annotate("StorageClass", class.as_str().unwrap(), "bucketwright.io/allow-config", allowed).await?;
    world.wait_warning("ObjectBucketClaim", "app", &["additionalConfig.bucketPolicy", "Statement"]).await?;
    let policy = json!({"Statement": {"Effect": "Allow"}}).to_string();
    world.app.patch("ObjectBucketClaim", "app", config(json!({"bucketPolicy": policy}))).await?;
    world
        .wait_warning("ObjectBucketClaim", "app", &["does not declare", "spec.additionalConfig.bucketPolicy"])
        .await
        .map(drop)
}

scenario!(a_removal_that_a_stale_read_hid_is_made_at_a_later_check: cosi_v1);
async fn a_removal_that_a_stale_read_hid_is_made_at_a_later_check(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).host(|host| host.arg("--recheck-interval=6s")).start().await?;
    let keys = world.obtain("app", &[], &[]).await?;
    let is_read = |call: &rig::Call| !call.is_write() && call.path.contains("lifecycle");
    // As on AWS, the rule does not show for a while after it is written.
    world.store_proxy.script(move |call| async move {
        let none = "<Error><Code>NoSuchLifecycleConfiguration</Code></Error>";
        if is_read(&call) { rig::Answer::reply(404, none) } else { call.pass().await }
    });
    world.set("app", "expire-after", "1d").await?;
    world.wait_configuration(&keys, "lifecycle", "<Days>1</Days>").await?;
    world.set("app", "expire-after", None).await?;
    let bucket = world.bucket_object_of("app").await?;
    let is_noted =
        |bucket: &Value| text(&bucket["metadata"]["annotations"]["bucketwright.io/record"]).contains("removed");
    world.app.wait("Bucket", &bucket, is_noted).await?;
    assert!(world.configuration(&keys, "lifecycle").await.contains("<Days>1</Days>"));

    world.store_proxy.heal();
    world.wait_configuration(&keys, "lifecycle", "NoSuchLifecycleConfiguration").await?;
    world.app.wait("Bucket", &bucket, |bucket| !is_noted(bucket)).await.map(drop)
}

scenario!(a_refused_additional_config_is_named_as_its_user_wrote_it: obc);
async fn a_refused_additional_config_is_named_as_its_user_wrote_it(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let class = world.add_class("Delete", json!({"bucketwright.io/allow-config": "maxObjects,maxSize,tier"})).await?;
    for (name, key, value) in [("a", "maxObjects", "5"), ("b", "maxSize", "lots"), ("c", "tier", "gold")] {
        world.app.apply(merged(world.claim(name, &class), json!({"spec": {"additionalConfig": {key: value}}}))).await?;
        let warning = world.wait_warning("ObjectBucketClaim", name, &[&format!("spec.additionalConfig.{key}")]).await?;
        assert!(!warning.contains("bucketwright.io/") && !warning.contains("class's"), "{warning}");
    }
    let foreign = world.add_class("Delete", json!({"objectStoreName": "main"})).await?;
    world.app.apply(world.claim("d", &foreign)).await?;
    world.wait_warning("ObjectBucketClaim", "d", &["objectStoreName", "alias"]).await.map(drop)
}

on_stores!(expiry_follows_the_claim_and_the_class: minio[cosi_v1, cosi_v2, obc], garage[cosi_v2]);
async fn expiry_follows_the_claim_and_the_class(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let class = world.classes_with("Delete", &[("expire-after", "30d")]).await?;
    world.order("app", &class, &[("expire-after", "7d")]).await?;
    let keys = world.wait_keys("app").await?;
    assert_says(&world.configuration(&keys, "lifecycle").await, &["<Days>7</Days>"]);

    world.set("app", "expire-after", None).await?;
    world.wait_configuration(&keys, "lifecycle", "<Days>30</Days>").await?;
    // Parameters may be immutable, and annotations never are.
    world.annotate(world.flavour.class_kind(), &class, &ours("expire-after"), "90d").await?;
    world.wait_configuration(&keys, "lifecycle", "<Days>90</Days>").await
}

on_stores!(versioning_is_turned_on_and_off: minio[cosi_v2, obc], ceph_rgw[cosi_v1]);
async fn versioning_is_turned_on_and_off(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("app", &[], &[("versioning", "true")]).await?;
    assert_says(&world.configuration(&keys, "versioning").await, &["Enabled"]);
    world.set("app", "versioning", None).await?;
    world.wait_configuration(&keys, "versioning", "Suspended").await
}

on_stores!(only_managed_settings_are_written_and_only_when_they_differ: minio[cosi_v1]);
async fn only_managed_settings_are_written_and_only_when_they_differ(world: WorldBuilder) -> Result<()> {
    let world = world.host(|host| host.arg("--recheck-interval=500ms")).start().await?;
    let keys = world.obtain("app", &[("expire-after", "30d")], &[]).await?;
    let (admin, enabled) =
        (world.admin(), "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>");
    admin.call("PUT", &keys.bucket, &[("versioning", "")], enabled).await?;

    let before = world.store_proxy.calls().len();
    let calls = eventually("three checks of the settings", || async {
        let calls = world.store_proxy.calls().split_off(before);
        ensure!(calls.iter().filter(|call| call.path.contains("lifecycle")).count() >= 3);
        Ok(calls)
    })
    .await?;
    let writes: Vec<_> = calls.iter().filter(|call| call.is_write()).map(|call| &call.path).collect();
    assert!(writes.is_empty(), "{writes:?}");

    admin.call("DELETE", &keys.bucket, &[("lifecycle", "")], "").await?;
    world.wait_configuration(&keys, "lifecycle", "<Days>30</Days>").await?;
    assert_says(&world.configuration(&keys, "versioning").await, &["Enabled"]);
    Ok(())
}

on_stores!(a_setting_that_the_driver_lacks_is_refused: minio[cosi_v1, cosi_v2, obc]);
async fn a_setting_that_the_driver_lacks_is_refused(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let (kind, refusal) = (world.flavour.claim_kind(), ["does not declare", "bucketwright.io/max-objects"]);
    world.order("app", &world.name, &[("max-objects", "10")]).await?;
    world.wait_warning(kind, "app", &refusal).await?;
    assert_eq!(world.on_store().await?, [""; 0]);

    world.set("app", "max-objects", None).await?;
    let keys = world.wait_keys("app").await?;
    world.wait_no_warning(kind, "app").await?;
    world.set("app", "max-objects", "10").await?;
    world.wait_warning(kind, "app", &refusal).await?;
    keys.check().await
}

on_stores!(a_driver_without_the_optional_exports_serves_all_else: minio[cosi_v1]);
async fn a_driver_without_the_optional_exports_serves_all_else(world: WorldBuilder) -> Result<()> {
    let world = world.host(|host| host.arg("--usage-interval=100ms").arg("--recheck-interval=200ms")).bare();
    let world = world.start().await?;
    let mut driver = world.driver.clone();
    driver["spec"] = json!({"source": {"bundled": "null"}});
    world.system.apply(driver).await?;
    world.apply_classes().await?;

    // Asking for no versioning asks for nothing.
    let keys = world.obtain("app", &[("versioning", "false")], &[]).await?;
    world.set("app", "rotate", "1").await?;
    world.wait_new_keys("app", &keys).await?;
    world.order("capped", &world.name, &[("max-size", "1Gi")]).await?;
    world.wait_warning("BucketClaim", "capped", &["does not declare", "bucketwright.io/max-size"]).await?;

    let claim = &world.status_json().await?["claims"][0];
    assert_eq!(
        [&claim["state"], &claim["problem"], &claim["bucket"]["usage"]],
        [&json!("Ready"), &Value::Null, &Value::Null]
    );
    let calls = async |labels| world.host.metric("bucketwright_driver_calls_total", labels).await;
    let is_all_well = || async {
        ensure!(calls(&[("outcome", "ok")]).await? >= calls(&[]).await?.max(1.0));
        Ok(())
    };
    eventually("every call to have succeeded", is_all_well).await?;
    world.remove("app").await
}

on_stores!(only_an_admin_can_expire_the_data_of_a_bucket_that_is_lent: minio[cosi_v1]);
async fn only_an_admin_can_expire_the_data_of_a_bucket_that_is_lent(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let id = rig::unique("archive");
    world.admin().create_bucket(&id).await?;
    world.annotate("BucketClass", &world.name, &ours("expire-after-ceiling"), "365d").await?;
    world.app.apply(world.static_bucket(&id, &id, "Retain", "app")).await?;
    let keys = world.provision_with(world.static_claim("app", &id)).await?;
    world.set("app", "expire-after", "1d").await?;
    world.wait_warning("BucketClaim", "app", &["expire-after", "adopted bucket that is retained"]).await?;
    assert_says(&world.configuration(&keys, "lifecycle").await, &["NoSuchLifecycleConfiguration"]);

    world.annotate("Bucket", &id, &ours("expire-after"), "30d").await?;
    world.set("app", "expire-after", None).await?;
    eventually("the admin's expiry", || async {
        ensure!(world.configuration(&keys, "lifecycle").await.contains("<Days>30</Days>"));
        Ok(())
    })
    .await
}
