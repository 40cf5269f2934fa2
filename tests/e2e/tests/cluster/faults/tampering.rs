//! What a tenant can write is a request, and never evidence.

use rig::s3::is_denied;

use crate::harness::*;

/// The edits by which the pair `mine` might pass for the pair `victim`, as kinds and merge patches.
async fn edits(world: &World, victim: &Keys) -> Result<Vec<(&'static str, Value)>> {
    let flavour = world.flavour;
    let (claim, bucket) = (world.wait_claim("victim").await?, world.bucket_of("victim").await?);
    let annotations = json!({"metadata": {"annotations": claim["metadata"]["annotations"]}});
    let mut edits = vec![(flavour.claim_kind(), annotations)];
    match flavour.api {
        Api::CosiV1 => edits.extend([
            ("BucketClaim", json!({"spec": {"existingBucketName": name(&bucket)}})),
            ("BucketAccess", json!({"spec": {"bucketClaimName": "victim", "credentialsSecretName": "victim"}})),
        ]),
        // The API server refuses any change to these specs.
        Api::CosiV2 => {}
        Api::Obc => {
            let spec = json!({"bucketName": victim.bucket, "objectBucketName": name(&bucket)});
            edits.push(("ObjectBucketClaim", json!({"spec": spec})));
        }
    }
    let shared_from = format!("{}/victim", world.name);
    edits.push((
        flavour.access_kind(),
        json!({"metadata": {"annotations": {"bucketwright.io/shared-from": shared_from}}}),
    ));
    Ok(edits)
}

scenario!(edits_to_a_bound_object_redirect_neither_keys_nor_cleanup: cosi_v1, cosi_v2, obc, pruning_obc);
async fn edits_to_a_bound_object_redirect_neither_keys_nor_cleanup(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let victim = world.provision("victim").await?;
    victim.put("greeting", "hello").await?;
    let (victim_secret, stock) = (world.app.get("Secret", "victim").await?, world.on_store().await?);
    let mine = world.provision("mine").await?;
    let secret = world.app.get("Secret", "mine").await?;

    for (kind, patch) in edits(&world, &victim).await? {
        world.app.patch(kind, "mine", patch).await?;
        world.let_host_catch_up().await?;
        assert_eq!(world.app.get("Secret", "mine").await?, secret);
    }
    assert_eq!(world.keys("mine").await?.bucket, mine.bucket);
    mine.check().await?;
    if flavour.api == Api::CosiV1 {
        world.wait_warning("BucketClaim", "mine", &["spec.existingBucketName", "keeps its Bucket"]).await?;
        world.wait_warning("BucketAccess", "mine", &["keeps", "Make a new"]).await?;
    }

    // A Secret that names another account counts as lost. Its replacement has the same rights as before.
    world.annotate("Secret", "mine", "bucketwright.io/account", victim.id()).await?;
    let renewed = world.wait_new_keys("mine", &mine).await?;
    assert_eq!(renewed.bucket, mine.bucket);
    assert!(is_denied(&renewed.s3.objects(&victim.bucket).await));

    world.remove("mine").await?;
    assert_eq!(world.on_store().await?, stock);
    assert_eq!(world.app.get("Secret", "victim").await?, victim_secret);
    assert_eq!(victim.get("greeting").await?, "hello");
    Ok(())
}

scenario!(an_object_replaced_with_its_first_manifest_keeps_its_bucket_and_keys: cosi_v1, cosi_v2, obc, pruning_obc);
async fn an_object_replaced_with_its_first_manifest_keeps_its_bucket_and_keys(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("photos").await?;
    let (claim, secret) = (world.wait_claim("photos").await?, world.app.get("Secret", "photos").await?);

    let mut manifests = vec![world.claim("photos", &world.name)];
    manifests.extend((flavour.api != Api::Obc).then(|| world.access("photos", "photos", &world.name)));
    for manifest in manifests {
        let kind = text(&manifest["kind"]);
        let api = world.app.api(kind).await?;
        eventually("the replacement", || async {
            let version = &world.app.get(kind, "photos").await?["metadata"]["resourceVersion"];
            let whole = merged(manifest.clone(), json!({"metadata": {"resourceVersion": version}}));
            Ok(api.replace("photos", &Default::default(), &serde_json::from_value(whole)?).await?)
        })
        .await?;
        world.app.wait(kind, "photos", |object| !object["metadata"]["finalizers"].is_null()).await?;
    }
    let is_as_before = |now: &Value| now["spec"] == claim["spec"] && rig::is_ready(now);
    world.app.wait(flavour.claim_kind(), "photos", is_as_before).await?;
    world.let_host_catch_up().await?;
    assert_eq!(world.app.get("Secret", "photos").await?, secret);
    assert_eq!(world.store_buckets().await?, [keys.bucket.as_str()]);
    keys.check().await?;

    world.remove("photos").await?;
    world.wait_nothing_left().await
}

scenario!(only_a_lease_in_an_admins_namespace_halts_an_api: cosi_v1);
async fn only_a_lease_in_an_admins_namespace_halts_an_api(flavour: Flavour) -> Result<()> {
    let plane = Plane::private(&flavour.crds().await?).await?;
    let world = World::on(flavour).plane(&plane).host(|host| host).start().await?;
    let renewed = format!("{:.6}", jiff::Timestamp::now());
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "x-cosi"},
        "spec": {"holderIdentity": "sidecar", "leaseDurationSeconds": 3600, "renewTime": renewed},
    });

    let (old, tenants) = (world.provision("old").await?, format!("{}/x-cosi", world.app.name));
    world.app.apply(&lease).await?;
    world.wait_logged(&["ignoring a Lease", &tenants, "--upstream-namespaces"]).await?;
    world.provision("new").await?.check().await?;
    world.remove("old").await?;
    old.check_revoked().await?;
    for command in [&["status", "-A"][..], &["adopt"]] {
        let said = rig::run(plane.command(rig::binary()?)?.args(command)).await?;
        assert!(said.lines().any(|line| line.contains(&tenants) && line.contains("ignores")), "{said}");
    }

    for (namespace, claim) in [("kube-system", "first"), (&world.system.name, "second")] {
        let admins = plane.namespace_named(namespace).await?;
        admins.apply(&lease).await?;
        world.wait_logged(&["holding off", &format!("{namespace}/x-cosi")]).await?;
        world.request(claim).await?;
        world.wait_warning("BucketClaim", claim, &["AnotherControllerIsLive", namespace]).await?;
        admins.delete("Lease", "x-cosi").await?;
        world.wait_keys(claim).await?;
    }
    Ok(())
}

scenario!(naming_another_class_changes_nothing_and_says_so: cosi_v1, obc);
async fn naming_another_class_changes_nothing_and_says_so(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("photos").await?;
    let other = world.add_class("Retain", json!({})).await?;
    let fields: &[_] = match flavour.api {
        Api::Obc => &[("ObjectBucketClaim", "storageClassName")],
        _ => &[("BucketClaim", "bucketClassName"), ("BucketAccess", "bucketAccessClassName")],
    };
    for (kind, field) in fields.iter().copied() {
        world.app.patch(kind, "photos", json!({"spec": {field: other}})).await?;
        world.wait_warning(kind, "photos", &[field, &format!("keeps the terms of {:?}", world.name)]).await?;
        world.app.patch(kind, "photos", json!({"spec": {field: world.name}})).await?;
        world.wait_no_warning(kind, "photos").await?;
    }
    assert_eq!(world.keys("photos").await?.id(), keys.id());
    Ok(())
}
