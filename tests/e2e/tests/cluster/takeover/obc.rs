use super::*;

const FINALIZER: &[&str] = &["objectbucket.io/finalizer"];
const OLD_HOST: &str = "rook-ceph-rgw-main.rook-ceph.svc";

async fn leave_class(world: &World, name: &str, more: Value) -> Result<()> {
    let parameters = merged(json!({"objectStoreName": "main", "objectStoreNamespace": "rook-ceph"}), more);
    let overlap = json!({"annotations": {"bucketwright.io/rotation-overlap": "1s"}});
    let rooks = json!({"provisioner": "rook-ceph.ceph.rook.io/bucket", "metadata": overlap});
    world.app.apply(merged(world.class(name, "Delete", parameters), rooks)).await.map(drop)
}

fn object_bucket_name(world: &World, claim: &str) -> String {
    format!("obc-{}-{claim}", world.app.name)
}

/// A bound claim with all that Rook makes for it. Without `shared`, its user owns a bucket of its own.
async fn leave_claim(world: &World, name: &str, class: &str, shared: Option<&str>) -> Result<Keys> {
    let (bucket, object_bucket) =
        (shared.map_or_else(|| rig::unique(name), str::to_owned), object_bucket_name(world, name));
    let claim =
        merged(world.claim(name, class), json!({"spec": {"bucketName": bucket, "objectBucketName": object_bucket}}));
    let claim = leave(world, claim, FINALIZER, json!({"phase": "Bound"})).await?;
    let s3 = old_user(world, &format!("{object_bucket}-{}", uid(&claim))).await?;
    match shared {
        Some(_) => let_in(world, &s3, &bucket).await?,
        None => s3.create_bucket(&bucket).await?,
    }
    s3.put(&bucket, "data", DATA).await?;

    let mut reference =
        json!({"apiVersion": claim["apiVersion"], "kind": claim["kind"], "name": name, "uid": uid(&claim)});
    let metadata = json!({"name": name, "ownerReferences": [merged(reference.clone(), json!({"controller": true}))]});
    let keys = json!({"AWS_ACCESS_KEY_ID": s3.access_key_id, "AWS_SECRET_ACCESS_KEY": s3.secret_access_key});
    let address = json!({"BUCKET_HOST": OLD_HOST, "BUCKET_PORT": "80", "BUCKET_NAME": bucket, "BUCKET_REGION": "", "BUCKET_SUBREGION": ""});
    leave(
        world,
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": keys}),
        FINALIZER,
        Value::Null,
    )
    .await?;
    leave(
        world,
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": address}),
        FINALIZER,
        Value::Null,
    )
    .await?;

    reference["namespace"] = json!(world.app.name);
    let spec = json!({
        "storageClassName": class,
        "reclaimPolicy": "Delete",
        "claimRef": if world.flavour == Flavour::pruning_obc() { json!({}) } else { reference },
        "endpoint": {"bucketHost": OLD_HOST, "bucketPort": 80, "bucketName": bucket},
        "additionalState": {"cephUser": s3.access_key_id, "objectStoreName": "main"},
    });
    let object = json!({"apiVersion": claim["apiVersion"], "kind": "ObjectBucket", "metadata": {"name": object_bucket}, "spec": spec});
    leave(world, object, FINALIZER, json!({"phase": "Bound"})).await?;
    Ok(Keys { s3, bucket })
}

scenario!(an_obc_cluster_is_taken_over_and_mended: rook_obc, pruning_obc);
async fn an_obc_cluster_is_taken_over_and_mended(flavour: Flavour) -> Result<()> {
    let Some(world) = before_the_switch(flavour).await? else { return Ok(()) };
    leave_class(&world, "greenfield", json!({})).await?;
    leave_class(&world, "brownfield", json!({"bucketName": "common"})).await?;
    world.admin().create_bucket("common").await?;
    let own = leave_claim(&world, "own", "greenfield", None).await?;
    let guest = leave_claim(&world, "guest", "brownfield", Some("common")).await?;
    let stuck = leave_claim(&world, "stuck", "greenfield", None).await?;
    world.app.delete("ObjectBucketClaim", "stuck").await?;
    let orphan = leave_claim(&world, "orphan", "greenfield", None).await?;
    for kind in ["Secret", "ConfigMap", "ObjectBucketClaim"] {
        world.force_remove(kind, "orphan").await?;
    }
    let (secret, config) = (world.app.secret("own").await?, world.app.get("ConfigMap", "own").await?["data"].take());

    let plan = Plan::of(&world).await?;
    assert_eq!(plan.0["bucketDrivers"][0]["spec"]["config"]["endpoint"], format!("http://{OLD_HOST}:80"));
    plan.assert_says("ObjectBucketClaim", "own", "served", &own.bucket);
    plan.assert_says("ObjectBucketClaim", "stuck", "mended", "DESTROYED");
    plan.assert_says("ObjectBucket", &object_bucket_name(&world, "orphan"), "reported", "orphan");
    plan.apply_driver(&world).await?;

    for name in ["own", "guest"] {
        wait_adopted(&world, "Secret", name).await?;
        wait_adopted(&world, "ConfigMap", name).await?;
    }
    assert_eq!((world.app.secret("own").await?, &world.app.get("ConfigMap", "own").await?["data"]), (secret, &config));
    assert_eq!((own.get("data").await?, guest.get("data").await?), (DATA.into(), DATA.into()));
    for kind in ["ObjectBucketClaim", "Secret", "ConfigMap"] {
        world.app.wait_gone(kind, "stuck").await?;
    }
    stuck.check_revoked().await?;
    world.wait_warning("ObjectBucket", &object_bucket_name(&world, "orphan"), &["Orphaned"]).await?;
    assert_eq!(all_buckets(&world).await?, ["common", &orphan.bucket, &own.bucket]);

    // The adopted ConfigMap names a host that only a pod could reach. One that is made anew has the driver's.
    world.app.delete("ConfigMap", "own").await?;
    rotate_adopted(&world, "own", &own).await?;
    world.provision_with(world.claim("fresh", "greenfield")).await?.check().await?;

    for claim in ["own", "guest", "fresh"] {
        world.remove(claim).await?;
    }
    world.app.delete("ObjectBucket", &object_bucket_name(&world, "orphan")).await?;
    world.wait_store(&["common"]).await?;
    assert_eq!(world.admin().objects("common").await?, ["data"]);
    Ok(())
}

scenario!(an_obc_cluster_can_be_handed_back: rook_obc);
async fn an_obc_cluster_can_be_handed_back(flavour: Flavour) -> Result<()> {
    let Some(world) = before_the_switch(flavour).await? else { return Ok(()) };
    leave_class(&world, "greenfield", json!({})).await?;
    let keys = leave_claim(&world, "own", "greenfield", None).await?;
    let before = world.bucket_of("own").await?;
    let config = json!({"maxSize": "1G", "bucketLifecycle": "{}"});
    let rooks = json!({"metadata": {"labels": {"bucket-notification-uploads": "uploads"}}, "spec": {"additionalConfig": config}});
    world.app.patch("ObjectBucketClaim", "own", rooks).await?;
    let plan = Plan::of(&world).await?;
    let losses = plan.0["objects"].as_array().unwrap().iter().flat_map(|it| it["losses"].as_array()).flatten();
    let [lifecycle, notification] = losses.map(text).collect::<Vec<_>>()[..] else { panic!("{:#}", plan.0) };
    assert!(
        lifecycle.contains("additionalConfig.bucketLifecycle") && lifecycle.contains("allow-config"),
        "{lifecycle}"
    );
    assert!(notification.contains("CephBucketNotification uploads"), "{notification}");
    assert!(plan.0["first"].to_string().contains("ROOK_DISABLE_OBJECT_BUCKET_CLAIM=true"));
    plan.apply_driver(&world).await?;
    wait_adopted(&world, "Secret", "own").await?;
    world.provision_with(world.claim("fresh", "greenfield")).await?;

    hand_back(&world).await?;
    world
        .follow_manual("migrating.md", "## Handing back", 1..2, "STORE=main STORE_NAMESPACE=rook-ceph CLASS=greenfield")
        .await?;
    let fresh = world.bucket_of("fresh").await?;
    let user = format!("{}-{}", name(&fresh), uid(&fresh));
    let state = json!({"cephUser": user, "objectStoreName": "main", "objectStoreNamespace": "rook-ceph"});
    assert_eq!(fresh["spec"]["additionalState"], state);
    let after = world.bucket_of("own").await?;
    assert_eq!(
        (&after["spec"], &after["metadata"]["finalizers"]),
        (&before["spec"], &before["metadata"]["finalizers"])
    );
    assert_eq!(keys.get("data").await?, DATA);
    Ok(())
}

scenario!(an_orphan_that_gets_a_new_claim_loses_its_old_key: rook_obc);
async fn an_orphan_that_gets_a_new_claim_loses_its_old_key(flavour: Flavour) -> Result<()> {
    let Some(world) = before_the_switch(flavour).await? else { return Ok(()) };
    let nothing_to_stop = run(world.plane.command(rig::binary()?)?.arg("adopt")).await?;
    assert!(!nothing_to_stop.contains("Stop"), "{nothing_to_stop}");
    leave_class(&world, "greenfield", json!({})).await?;
    let (old, bucket) = (leave_claim(&world, "lost", "greenfield", None).await?, object_bucket_name(&world, "lost"));
    for kind in ["Secret", "ConfigMap", "ObjectBucketClaim"] {
        world.force_remove(kind, "lost").await?;
    }
    Plan::of(&world).await?.apply_driver(&world).await?;
    world.wait_warning("ObjectBucket", &bucket, &["Orphaned"]).await?;
    assert_eq!(old.get("data").await?, DATA);

    let heir = format!("{}/heir", world.app.name);
    run(world.plane.command(rig::binary()?)?.args(["restore", &bucket, "--to", &heir])).await?;
    assert_eq!(world.wait_keys("heir").await?.get("data").await?, DATA);
    old.check_revoked().await
}
