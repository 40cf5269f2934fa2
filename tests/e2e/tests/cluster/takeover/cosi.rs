use super::*;

const DRIVER: &str = "rook-ceph.ceph.objectstorage.k8s.io";
const CLAIM_FINALIZER: &str = "cosi.objectstorage.k8s.io/bucketclaim-protection";
const BUCKET_FINALIZERS: [&str; 2] =
    ["cosi.objectstorage.k8s.io/bucket-protection", "cosi.objectstorage.k8s.io/bucketaccess-bucket-protection"];
const ACCESS_FINALIZER: &str = "cosi.objectstorage.k8s.io/bucketaccess-protection";

fn parameters() -> Value {
    json!({"objectStoreUserSecretName": "rook-ceph-object-user-main-cosi", "objectStoreUserSecretNamespace": "rook-ceph"})
}

async fn leave_classes(world: &World) -> Result<()> {
    world.app.apply(merged(world.class("old", "Delete", parameters()), json!({"driverName": DRIVER}))).await?;
    let overlap = json!({"annotations": {"bucketwright.io/rotation-overlap": "1s"}});
    let rooks = json!({"driverName": DRIVER, "authenticationType": "KEY", "metadata": overlap});
    world.app.apply(merged(world.access_class("old", parameters()), rooks)).await.map(drop)
}

/// A Bucket for `claim` under one of upstream's two name forms. Unless `is_finished`, the sidecar died after the create.
async fn leave_bucket(world: &World, claim: &Value, prefix: &str, is_finished: bool) -> Result<String> {
    let bucket = format!("{prefix}{}", uid(claim));
    world.admin().create_bucket(&bucket).await?;
    let reference = json!({"namespace": world.app.name, "name": name(claim), "uid": uid(claim)});
    let spec = json!({
        "driverName": DRIVER, "bucketClassName": "old", "bucketClaim": reference,
        "protocols": ["s3"], "parameters": parameters(), "deletionPolicy": "Delete",
    });
    let object = json!({"apiVersion": world.flavour.api_version(), "kind": "Bucket", "metadata": {"name": bucket}, "spec": spec});
    if is_finished {
        world.admin().put(&bucket, "data", DATA).await?;
        leave(world, object, &BUCKET_FINALIZERS, json!({"bucketReady": true, "bucketID": bucket})).await?;
    } else {
        leave(world, object, &[], Value::Null).await?;
    }
    Ok(bucket)
}

async fn leave_claim(world: &World, name: &str, prefix: &str, is_ready: bool) -> Result<String> {
    let claim = world.app.apply(world.claim(name, "old")).await?.remove(0);
    let bucket = leave_bucket(world, &claim, prefix, true).await?;
    let status =
        if is_ready { json!({"bucketReady": true, "bucketName": bucket}) } else { json!({"bucketReady": false}) };
    leave(world, world.claim(name, "old"), &[CLAIM_FINALIZER], status).await?;
    Ok(bucket)
}

async fn leave_access(world: &World, name: &str, bucket: &str) -> Result<Keys> {
    let access = world.app.apply(world.access(name, name, "old")).await?.remove(0);
    let s3 = old_user(world, &format!("ba-{}", uid(&access))).await?;
    let_in(world, &s3, bucket).await?;
    let secret_s3 = json!({"endpoint": s3.endpoint, "region": "", "accessKeyID": s3.access_key_id, "accessSecretKey": s3.secret_access_key});
    let info = json!({
        "metadata": {"name": format!("bc-{}", uid(&access)), "creationTimestamp": null},
        "spec": {"bucketName": bucket, "authenticationType": "KEY", "secretS3": secret_s3, "secretAzure": null, "protocols": ["s3"]},
    });
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"BucketInfo": info.to_string()}});
    leave(world, secret, &["cosi.objectstorage.k8s.io/secret-protection"], Value::Null).await?;
    let status = json!({"accessGranted": true, "accountID": s3.access_key_id});
    leave(world, world.access(name, name, "old"), &[ACCESS_FINALIZER], status).await?;
    Ok(Keys { s3, bucket: bucket.to_owned() })
}

async fn leave_pair(world: &World, name: &str, prefix: &str) -> Result<Keys> {
    leave_access(world, name, &leave_claim(world, name, prefix, true).await?).await
}

scenario!(a_cosi_cluster_is_taken_over_and_mended: upstream_cosi_v1);
async fn a_cosi_cluster_is_taken_over_and_mended(flavour: Flavour) -> Result<()> {
    let Some(world) = before_the_switch(flavour).await? else { return Ok(()) };
    leave_classes(&world).await?;
    let (new_form, old_form) =
        (leave_pair(&world, "new-form", "bucket-").await?, leave_pair(&world, "old-form", "old").await?);
    let bucket_info = world.app.secret("new-form").await?.remove("BucketInfo");
    let unready = leave_claim(&world, "unready", "old", false).await?;
    let half_made =
        leave_bucket(&world, &world.app.apply(world.claim("half-made", "old")).await?[0], "bucket-", false).await?;
    let gone = json!({"metadata": {"name": "gone", "uid": "5c0e7b94-1f62-4d38-b7a3-92e84c6d01fa"}});
    let orphan = leave_bucket(&world, &gone, "bucket-", true).await?;
    // Its claim went first, so upstream could never revoke it.
    let stuck = leave_access(&world, "stuck", &unready).await?;
    world.app.delete("BucketAccess", "stuck").await?;
    // The sidecar stopped between its grant and the Secret.
    let granting = world.app.apply(world.access("granting", "unready", "old")).await?.remove(0);
    let unpublished = Keys { s3: old_user(&world, &format!("ba-{}", uid(&granting))).await?, ..stuck.clone() };
    let_in(&world, &unpublished.s3, &unready).await?;
    world
        .app
        .apply(merged(world.class("theirs", "Delete", json!({})), json!({"driverName": "other.example.com"})))
        .await?;
    let theirs = leave(&world, world.claim("theirs", "theirs"), &[CLAIM_FINALIZER], Value::Null).await?;
    let renewed = format!("{:.6}", jiff::Timestamp::now());
    let lease = json!({"holderIdentity": "sidecar", "leaseDurationSeconds": 3600, "renewTime": renewed});
    let lease_name = "rook-ceph-ceph-objectstorage-k8s-io-cosi";
    let rook = world.plane.namespace_named("rook-ceph").await?;
    rook.apply(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": lease_name}, "spec": lease})).await?;
    let buckets = all_buckets(&world).await?;

    let plan = Plan::of(&world).await?;
    assert!(plan.0["first"].to_string().contains(lease_name));
    plan.assert_says("BucketClaim", "old-form", "served", &old_form.bucket);
    plan.assert_says("BucketAccess", "new-form", "served", new_form.id());
    plan.assert_says("BucketClaim", "unready", "mended", &unready);
    plan.assert_says("BucketAccess", "stuck", "mended", stuck.id());
    plan.assert_says("Bucket", &orphan, "reported", "orphan");
    plan.assert_says("BucketClaim", "theirs", "left-alone", "other.example.com");

    plan.apply_driver(&world).await?;
    world.wait_warning("BucketClaim", "unready", &[lease_name]).await?;
    assert_eq!(world.host.metric("bucketwright_holding_off", &[("api", "cosi-v1alpha1")]).await?, 1.0);
    let is_harmless = |resource: &str| {
        ["events", "selfsubjectaccessreviews"].contains(&resource) || resource.starts_with("bucketdrivers")
    };
    let writes: Vec<_> =
        world.requests()?.into_iter().filter(|entry| entry.is_write() && !is_harmless(&entry.resource)).collect();
    assert!(writes.is_empty(), "written beside a live controller: {writes:?}");
    rook.patch("Lease", lease_name, json!({"spec": {"leaseDurationSeconds": 1}})).await?;

    for (name, old) in [("new-form", &new_form), ("old-form", &old_form)] {
        wait_adopted(&world, "Secret", name).await?;
        let keys = world.wait_keys(name).await?;
        assert_eq!(
            (keys.id(), &keys.s3.secret_access_key, &keys.bucket),
            (old.id(), &old.s3.secret_access_key, &old.bucket)
        );
        assert_eq!(keys.get("data").await?, DATA);
    }
    assert_eq!(
        world.app.secret("new-form").await?.remove("BucketInfo"),
        bucket_info,
        "applications must see no change"
    );
    for (claim, bucket) in [("unready", &unready), ("half-made", &half_made)] {
        assert_eq!(name(&world.bucket_of(claim).await?), bucket);
        world.wait_no_warning("BucketClaim", claim).await?;
    }
    world.app.wait_gone("BucketAccess", "stuck").await?;
    stuck.check_revoked().await?;
    world.wait_keys("granting").await?.check().await?;
    eventually("the account that nobody recorded to go", || unpublished.check_revoked()).await?;
    world.app.delete("BucketAccess", "granting").await?;
    world.app.wait_gone("BucketAccess", "granting").await?;
    world.app.wait_gone("Secret", "stuck").await?;
    world.wait_warning("Bucket", &orphan, &["Orphaned"]).await?;
    assert_eq!(all_buckets(&world).await?, buckets);

    rotate_adopted(&world, "old-form", &old_form).await?;
    provision_in_old_class(&world, "fresh").await?.check().await?;
    assert_eq!(
        world.app.get("BucketClaim", "theirs").await?["metadata"]["resourceVersion"],
        theirs["metadata"]["resourceVersion"]
    );
    world.force_remove("BucketClaim", "theirs").await?;
    for claim in ["new-form", "old-form", "unready", "half-made", "fresh"] {
        world.app.delete("BucketClaim", claim).await?;
    }
    world.app.delete("Bucket", &orphan).await?;
    world.wait_nothing_left().await
}

scenario!(a_cosi_cluster_can_be_handed_back_and_taken_again: upstream_cosi_v1);
async fn a_cosi_cluster_can_be_handed_back_and_taken_again(flavour: Flavour) -> Result<()> {
    let Some(world) = before_the_switch(flavour).await? else { return Ok(()) };
    leave_classes(&world).await?;
    let adopted = leave_pair(&world, "adopted", "old").await?;
    let plan = Plan::of(&world).await?;
    plan.apply_driver(&world).await?;
    let made = provision_in_old_class(&world, "made").await?;
    wait_adopted(&world, "Secret", "adopted").await?;

    hand_back(&world).await?;
    for (name, keys) in [("adopted", &adopted), ("made", &made)] {
        // These are what upstream needs to revoke and delete.
        let (access, bucket) = (world.app.get("BucketAccess", name).await?, world.bucket_of(name).await?);
        assert!(world.on_store().await?.iter().any(|user| access["status"]["accountID"] == **user), "{access}");
        assert_eq!(bucket["status"]["bucketID"], keys.bucket);
        assert_eq!(
            (&access["metadata"]["finalizers"][0], &bucket["metadata"]["finalizers"][0]),
            (&json!(ACCESS_FINALIZER), &json!(BUCKET_FINALIZERS[0]))
        );
        keys.check().await?;
    }

    world.host.restart().await?;
    plan.apply_driver(&world).await?;
    eventually("both to be adopted again", || async {
        ensure!(world.access_records().await?.len() == 2);
        Ok(())
    })
    .await?;
    world.app.apply(world.class(&world.name, "Delete", json!({}))).await?;
    world.let_host_catch_up().await?;
    assert_eq!((world.keys("adopted").await?.id(), world.keys("made").await?.id()), (adopted.id(), made.id()));
    world.remove("adopted").await?;
    world.remove("made").await?;
    world.wait_nothing_left().await
}

async fn provision_in_old_class(world: &World, name: &str) -> Result<Keys> {
    world.app.apply(world.claim(name, "old")).await?;
    world.app.apply(world.access(name, name, "old")).await?;
    world.wait_keys(name).await
}

scenario!(adopt_foretells_what_the_controller_does_with_unusual_objects: cosi_v1);
async fn adopt_foretells_what_the_controller_does_with_unusual_objects(flavour: Flavour) -> Result<()> {
    let Some(world) = before_the_switch(flavour).await? else { return Ok(()) };
    leave_classes(&world).await?;
    world.annotate("BucketClass", "old", "bucketwright.io/default-class", "true").await?;
    world.app.apply(world.claim("classless", "")).await?;
    let earlier = |name| json!({"metadata": {"name": name, "uid": format!("{:0>36}", rig::unique("0"))}});
    let restored = leave_bucket(&world, &earlier("restored"), "bucket-", true).await?;
    leave(&world, world.claim("restored", "old"), &[CLAIM_FINALIZER], Value::Null).await?;
    let naming = json!({"spec": {"existingBucketName": restored}});
    world.app.apply(merged(world.claim("intruder", ""), naming)).await?;
    let orphan = leave_bucket(&world, &earlier("lone"), "bucket-", true).await?;
    let lone = leave_access(&world, "lone", &orphan).await?;
    let protected = leave_claim(&world, "protected", "bucket-", true).await?;
    world.annotate("BucketClaim", "protected", "bucketwright.io/protect", "true").await?;
    world.app.delete("BucketClaim", "protected").await?;

    let plan = Plan::of(&world).await?;
    plan.assert_says("BucketClaim", "classless", "served", "a new bucket");
    plan.assert_says("BucketClaim", "restored", "served", &restored);
    plan.assert_says("BucketClaim", "intruder", "reported", "belongs to another claim");
    plan.assert_says("BucketAccess", "lone", "served", "keeps its key");
    plan.assert_says("BucketClaim", "protected", "mended", "once it is no longer protected");

    plan.apply_driver(&world).await?;
    world.wait_claim("classless").await?;
    assert_eq!(name(&world.bucket_of("restored").await?), restored);
    world.wait_warning("BucketClaim", "intruder", &["belongs to another claim"]).await?;
    wait_adopted(&world, "Secret", "lone").await?;
    assert_eq!(lone.get("data").await?, DATA);
    world.wait_warning("BucketClaim", "protected", &["protected"]).await?;
    assert_eq!(world.admin().get(&protected, "data").await?, DATA);
    Ok(())
}
