//! What is on a store, what it has lost, and importing its buckets.

use anyhow::Context;

use super::*;

impl World {
    async fn inventory(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.cli(&["inventory", &self.name, "-o", "json"]).await?)?)
    }

    /// What the store calls the account of an access that has only one.
    async fn account_of(&self, access: &str) -> Result<(String, String)> {
        let records = self.access_records().await?;
        let record = records.iter().find(|record| record["spec"]["access"]["name"] == access).context("no record")?;
        let account = &record["spec"]["accounts"][0];
        Ok((name(record).to_owned(), account["id"].as_str().unwrap_or(text(&account["name"])).to_owned()))
    }

    /// On Ceph the user stays, so no listing shows the loss.
    async fn lose_key(&self, keys: &Keys) -> Result<()> {
        let (path, query) = match self.store.driver {
            "minio" => ("minio/admin/v3/remove-user", vec![("accessKey", keys.id())]),
            _ => ("admin/user", vec![("key", ""), ("access-key", keys.id())]),
        };
        self.admin().call("DELETE", path, &query, "").await?;
        keys.wait_revoked().await
    }

    async fn wait_metric(&self, metric: &str, labels: &[(&str, &str)], expected: f64) -> Result<()> {
        eventually(metric, || async {
            let found = self.host.metric(metric, &[labels, &[("driver", &self.name)]].concat()).await?;
            ensure!(found == expected, "{found}");
            Ok(())
        })
        .await
    }
}

fn entry<'a>(inventory: &'a Value, list: &str, name: &str) -> &'a Value {
    inventory[list].as_array().into_iter().flatten().find(|entry| entry["name"] == name).unwrap_or(&Value::Null)
}

on_stores!(the_inventory_tells_whose_everything_is: watchful_minio[cosi_v1], ceph_rgw[upstream_cosi_v1]);
async fn the_inventory_tells_whose_everything_is(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let (kept, lost, leaked) =
        (world.provision("kept").await?, world.provision("lost").await?, world.provision("leaked").await?);
    let (by_hand, theirs) = (rig::unique("by-hand"), &*format!("{}-2b8e6a10-94cd-4f73-a1e5-6d3f70b2c849", world.name));
    for bucket in [&by_hand, theirs] {
        world.admin().create_bucket(bucket).await?;
    }
    world.admin().put(&by_hand, "file", "12345").await?;
    let mark =
        "<Tagging><TagSet><Tag><Key>bucketwright.io/mark</Key><Value>other.claim</Value></Tag></TagSet></Tagging>";
    world.admin().call("PUT", theirs, &[("tagging", "")], mark).await?;
    let ((record, leaked_account), (_, lost_account)) =
        (world.account_of("leaked").await?, world.account_of("lost").await?);
    world.annotate("AccessRecord", &record, &ours("abandon"), "true").await?;
    world.annotate("Bucket", name(&world.bucket_of("leaked").await?), &ours("abandon"), "true").await?;
    world.remove("leaked").await?;
    world.lose_key(&lost).await?;

    let inventory = world.inventory().await?;
    for (list, name, state) in [
        ("buckets", &*kept.bucket, "ours"),
        ("buckets", &by_hand, "unmanaged"),
        ("buckets", theirs, "another-cluster"),
        ("buckets", &leaked.bucket, "left-behind"),
        ("accounts", &world.account_of("kept").await?.1, "ours"),
        ("accounts", &leaked_account, "left-behind"),
        ("accounts", &lost_account, "lost"),
    ] {
        assert_eq!(entry(&inventory, list, name)["state"], state, "{name}");
    }
    assert_eq!(entry(&inventory, "buckets", &kept.bucket)["owner"], world.path("kept"));
    world.wait_metric("bucketwright_inventory_entries", &[("kind", "account"), ("state", "lost")], 1.0).await?;
    world.wait_new_keys("lost", &lost).await?.check().await?;
    world.wait_event("Normal", "BucketAccess", "lost", &["KeyRotated", "key-lost"]).await?;

    let shown = eventually("the store to count the object", || async {
        let shown = world.cli(&["inventory", &world.name]).await?;
        ensure!(shown.lines().any(|line| line.contains(&by_hand) && line.contains("5 B")));
        Ok(shown)
    })
    .await?;
    assert_says(&shown, &[&leaked_account, "left-behind: It has our mark"]);
    assert!(!shown.contains(&kept.bucket) && world.is_on_store(&leaked).await?);
    Ok(())
}

on_stores!(a_sweep_finds_losses_and_a_wrong_listing_changes_nothing: minio[cosi_v2, obc]);
async fn a_sweep_finds_losses_and_a_wrong_listing_changes_nothing(world: WorldBuilder) -> Result<()> {
    let world = world.host(|host| host.arg("--usage-interval=2s")).start().await?;
    let (keys, (claims, accesses)) =
        (world.provision("app").await?, (world.flavour.claim_kind(), world.flavour.access_kind()));
    let is_listing = |call: &rig::Call| call.path.split('?').next() == Some("/");
    world.store_proxy.script(move |call| async move {
        let nothing = "<ListAllMyBucketsResult><Buckets></Buckets></ListAllMyBucketsResult>";
        if is_listing(&call) { rig::Answer::reply(200, nothing) } else { call.pass().await }
    });
    assert_eq!(entry(&world.inventory().await?, "buckets", &keys.bucket)["state"], "ours");
    assert_eq!(world.events("Warning", claims, "app").await?, [""; 0]);

    calls::refuse(&world.store_proxy, 500, |call| call.path.contains("list-users"));
    let has_failed = |driver: &Value| rig::condition(driver, "SweepFailed")["status"] == "True";
    world.system.wait("BucketDriver", &world.name, has_failed).await?;
    world.wait_metric("bucketwright_sweep_failed", &[], 1.0).await?;
    assert_says(&format!("{:#}", world.inventory().await.unwrap_err()), &["has no inventory"]);
    world.store_proxy.heal();
    world.system.wait("BucketDriver", &world.name, |driver| !has_failed(driver)).await?;
    assert_eq!(world.keys("app").await?.id(), keys.id());

    // While no new key can be had, the access does not pass for one that works.
    calls::refuse(&world.store_proxy, 500, calls::is_grant);
    world.lose_key(&keys).await?;
    world.wait_warning(accesses, "app", &["The store has lost the key"]).await?;
    if world.flavour.api != Api::Obc {
        world.app.wait(accesses, "app", |access| !rig::is_ready(access)).await?;
    }
    world.store_proxy.heal();
    world.wait_new_keys("app", &keys).await?.check().await?;
    world.wait_no_warning(accesses, "app").await?;

    world.admin().delete_bucket(&keys.bucket).await?;
    world.wait_warning(claims, "app", &["is not on the store"]).await?;
    assert_eq!(entry(&world.inventory().await?, "buckets", &keys.bucket)["state"], "lost");
    assert_eq!(world.host.metric("bucketwright_driver_calls_total", &[("operation", "delete-bucket")]).await?, 0.0);
    Ok(())
}

on_stores!(one_command_imports_buckets_and_changes_none: minio[upstream_cosi_v1, cosi_v2, rook_obc]);
async fn one_command_imports_buckets_and_changes_none(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let (api, count) = match world.flavour.api {
        Api::CosiV1 => ("cosi-v1alpha1", 30),
        Api::CosiV2 => ("cosi-v1alpha2", 2),
        Api::Obc => ("obc", 2),
    };
    let buckets: Vec<_> = (0..count).map(|number| format!("{}-{number}", world.name)).collect();
    let (one, other, pattern) = (buckets[1].as_str(), rig::unique("other"), format!("{}-*", world.name));
    for bucket in buckets.iter().map(String::as_str).chain([&*other]) {
        world.admin().create_bucket(bucket).await?;
        world.admin().put(bucket, "file", bucket).await?;
    }
    let args = ["import", &world.name, &pattern, "--namespace", &world.app.name, "--api", api];
    world.app.apply(world.cli(&args).await?).await?;
    for bucket in &buckets {
        world.wait_claim(bucket).await?;
        world.wait_no_warning(world.flavour.claim_kind(), bucket).await?;
    }
    let inventory = world.inventory().await?;
    assert_eq!([one, &other].map(|name| &entry(&inventory, "buckets", name)["state"]), ["ours", "unmanaged"]);
    assert_says(&format!("{:#}", world.cli(&args).await.unwrap_err()), &["is managed already"]);

    if world.flavour.api == Api::Obc {
        assert_eq!(world.keys(one).await?.get("file").await?, one);
    }
    world.remove(one).await?;
    // An ObjectBucketClaim always gets a key.
    let is_change = |call: &rig::Call| call.is_write() && (api != "obc" || !call.path.starts_with("/minio/admin"));
    assert_eq!(calls::count(&world.store_proxy, is_change), 0);
    assert_eq!(world.admin().get(one, "file").await?, one);
    Ok(())
}

scenario!(a_huge_claim_is_refused_or_left_alone_and_stops_no_list: obc);
async fn a_huge_claim_is_refused_or_left_alone_and_stops_no_list(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).plane(&Plane::private(&flavour.crds().await?).await?).own_host().start().await?;
    let config = json!({"spec": {"additionalConfig": {"note": "x".repeat(1_000_000)}}});
    let foreign = merged(world.class("foreign", "Delete", json!({})), json!({"provisioner": "other.example.com"}));
    world.app.apply(foreign).await?;
    for number in 0..6 {
        world.app.apply(merged(world.claim(&format!("foreign-{number}"), "foreign"), config.clone())).await?;
    }
    world.host.restart().await?;
    world.app.apply(merged(world.claim("own", &world.name), config)).await?;
    world.wait_warning(flavour.claim_kind(), "own", &["additionalConfig is longer than 65536 bytes"]).await?;
    world.let_host_catch_up().await?;
    assert!(world.writes().await?.iter().all(|write| !write.name.starts_with("foreign")));
    world.app.patch(flavour.claim_kind(), "own", json!({"spec": {"additionalConfig": null}})).await?;
    world.wait_keys("own").await?.check().await
}
