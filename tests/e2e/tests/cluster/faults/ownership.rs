//! Nobody gets, or destroys, a bucket or Secret that is not theirs.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use rig::{is_ready, s3::is_denied};

use crate::harness::*;

scenario!(a_claim_in_another_namespace_cannot_take_a_bound_bucket: cosi_v1, cosi_v2, obc, pruning_obc);
async fn a_claim_in_another_namespace_cannot_take_a_bound_bucket(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("photos").await?;
    keys.put("greeting", "hello").await?;
    let (bucket, stock) = (world.bucket_of("photos").await?, world.on_store().await?);

    let other = world.neighbour("other").await?;
    let by_spec = match flavour.api {
        Api::Obc => {
            let spec = json!({"bucketName": keys.bucket, "objectBucketName": name(&bucket)});
            merged(other.claim("photos", &world.name), json!({"spec": spec}))
        }
        _ => other.static_claim("photos", name(&bucket)),
    };
    let owner = &world.app.get(flavour.claim_kind(), "photos").await?["metadata"];
    let marks = json!({"annotations": owner["annotations"], "finalizers": owner["finalizers"]});
    let by_copy = merged(other.claim("photos", &world.name), json!({"metadata": marks}));
    for claim in [by_spec, by_copy] {
        other.request_with(claim).await?;
        other.wait_warning(flavour.claim_kind(), "photos", &["belongs to another claim"]).await?;
        assert!(other.app.list("Secret").await?.is_empty());
        other.remove("photos").await?;
    }
    assert_eq!(world.bucket_of("photos").await?, bucket);
    assert_eq!(world.on_store().await?, stock);
    assert_eq!(keys.get("greeting").await?, "hello");
    Ok(())
}

/// Waits until one of two rivals for a bucket has it, and checks that deleting the other changes nothing.
async fn exactly_one_wins(rivals: [&World; 2], claim: &str, why: &str) -> Result<()> {
    let kind = rivals[0].flavour.claim_kind();
    let (winner, loser) = eventually("one claim to be ready", || async {
        let [first, second] = rivals;
        if is_ready(&first.app.get(kind, claim).await?) {
            return Ok((first, second));
        }
        ensure!(is_ready(&second.app.get(kind, claim).await?), "neither is");
        Ok((second, first))
    })
    .await?;
    let keys = winner.wait_keys(claim).await?;
    keys.put("greeting", "hello").await?;
    loser.wait_warning(kind, claim, &[why]).await?;
    assert!(!is_ready(&loser.app.get(kind, claim).await?));
    assert_eq!(winner.store_accounts().await?, [keys.id()]);

    loser.remove(claim).await?;
    assert_eq!(keys.get("greeting").await?, "hello");
    winner.remove(claim).await?;
    winner.wait_nothing_left().await
}

scenario!(of_two_claims_for_one_bucket_exactly_one_binds: cosi_v1, cosi_v2, obc, pruning_obc);
async fn of_two_claims_for_one_bucket_exactly_one_binds(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let other = world.neighbour("other").await?;
    let id = rig::unique("wanted");
    let claim = match flavour.api {
        Api::Obc => merged(world.claim("photos", &world.name), json!({"spec": {"bucketName": id}})),
        api => {
            world.admin().create_bucket(&id).await?;
            let mut bucket = world.static_bucket(&id, &id, "Delete", "photos");
            if api == Api::CosiV1 {
                bucket["spec"]["bucketClaim"] = json!({});
            }
            world.app.apply(bucket).await?;
            world.static_claim("photos", &id)
        }
    };
    tokio::try_join!(other.request_with(claim.clone()), world.request_with(claim))?;
    exactly_one_wins([&world, &other], "photos", "another claim").await
}

scenario!(a_bucket_made_outside_kubernetes_is_refused_unless_an_admin_allows_it: obc);
async fn a_bucket_made_outside_kubernetes_is_refused_unless_an_admin_allows_it(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let (full, empty) = (rig::unique("full"), rig::unique("empty"));
    let claim = |bucket: &str| merged(world.claim(bucket, &world.name), json!({"spec": {"bucketName": bucket}}));
    world.admin().create_bucket(&full).await?;
    world.admin().put(&full, "old", "data").await?;
    world.admin().create_bucket(&empty).await?;
    for bucket in [&full, &empty] {
        world.request_with(claim(bucket)).await?;
        world.wait_warning("ObjectBucketClaim", bucket, &["already has a bucket", "adopt-existing"]).await?;
    }
    world.remove(&empty).await?;
    assert_eq!(world.on_store().await?, [empty.as_str(), &full]);
    assert_eq!(calls::count(&world.store_proxy, rig::Call::is_write), 0);

    // The application's hand-made Secret is in the way, and the advice is to make the claim again.
    world.app.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": full}})).await?;
    world.annotate("StorageClass", &world.name, "bucketwright.io/adopt-existing", full.as_str()).await?;
    world.wait_warning("ObjectBucketClaim", &full, &["Give the claim another name"]).await?;
    world.remove(&full).await?;
    world.app.delete("Secret", &full).await?;
    world.request_with(claim(&full)).await?;
    assert_eq!(world.wait_keys(&full).await?.get("old").await?, "data");
    Ok(())
}

scenario!(claims_whose_names_run_together_stay_apart: cosi_v1, cosi_v2, obc, pruning_obc);
async fn claims_whose_names_run_together_stay_apart(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let (first, second) = (world.neighbour("a-b").await?, world.neighbour("a").await?);
    let (one, two) = tokio::try_join!(first.provision("c"), second.provision("b-c"))?;
    assert!(one.bucket != two.bucket && one.id() != two.id());
    assert!(is_denied(&two.s3.objects(&one.bucket).await));
    if flavour.api == Api::Obc {
        let usual = format!("obc-{}-a-b-c", world.name);
        let claims = [first.wait_claim("c").await?, second.wait_claim("b-c").await?];
        let has_suffix = |claim: &&Value| world.bucket_name(claim) == format!("{usual}-{}", uid(claim));
        assert_eq!(claims.iter().filter(has_suffix).count(), 1, "{claims:#?}");
        assert!(claims.iter().any(|claim| world.bucket_name(claim) == usual), "{claims:#?}");
    }

    second.remove("b-c").await?;
    assert_eq!(world.store_buckets().await?, [one.bucket.as_str()]);
    one.check().await?;
    first.remove("c").await?;
    world.wait_nothing_left().await
}

scenario!(an_unrelated_secret_is_reported_and_left_alone);
async fn an_unrelated_secret_is_reported_and_left_alone(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let kinds: &[&str] = if flavour.api == Api::Obc { &["Secret", "ConfigMap"] } else { &["Secret"] };
    for kind in kinds {
        let manifest =
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "db"}, "data": {"word": "c2FmZQ=="}});
        let unrelated = world.app.apply(manifest).await?.remove(0);
        world.request("db").await?;
        world.wait_warning(flavour.access_kind(), "db", &[kind, "already exists", "not ours"]).await?;
        assert!(!is_ready(&world.app.get(flavour.access_kind(), "db").await?));
        world.remove("db").await?;
        assert_eq!(calls::count(&world.store_proxy, calls::is_grant), 0);
        assert_eq!(world.app.get(kind, "db").await?, unrelated);
        world.app.delete(kind, "db").await?;
    }
    world.wait_nothing_left().await
}

scenario!(when_writes_fail_after_the_create_only_they_are_retried);
async fn when_writes_fail_after_the_create_only_they_are_retried(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).api_proxy().driver(json!({"spec": {"limits": {"timeout": "30s"}}})).start().await?;
    let is_made = Arc::new(AtomicBool::new(false));
    let notice = is_made.clone();
    world.store_proxy.script(move |call| {
        notice.fetch_or(calls::is_marking(&call), Ordering::SeqCst);
        call.pass()
    });
    let is_refused =
        |call: &rig::Call| call.is_write() && call.path.contains("/status") && call.path.contains("/apis/object");
    calls::refuse(world.api_proxy(), 500, move |call| is_made.load(Ordering::SeqCst) && is_refused(call));
    world.request("photos").await?;
    calls::wait_for(&world.store_proxy, 1, calls::is_marking).await?;
    let bucket = name(&world.buckets().await?[0]).to_owned();
    calls::wait_for(world.api_proxy(), 1, |call| is_refused(call) && call.path.contains(&bucket)).await?;
    let store_calls = world.store_proxy.calls().len();
    calls::wait_for(world.api_proxy(), 6, |call| is_refused(call) && call.path.contains(&bucket)).await?;
    assert_eq!(world.store_proxy.calls().len(), store_calls);

    world.api_proxy().heal();
    world.wait_keys("photos").await?.check().await?;
    assert_eq!(calls::count(&world.store_proxy, calls::is_bucket_create), 1);
    assert_eq!(calls::count(&world.store_proxy, |call| call.method == "DELETE"), 0);
    Ok(())
}

scenario!(a_claim_reports_the_loss_of_its_bucket_object: cosi_v1, cosi_v2, obc, pruning_obc);
async fn a_claim_reports_the_loss_of_its_bucket_object(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("photos").await?;
    keys.put("greeting", "hello").await?;
    let bucket = world.bucket_of("photos").await?;

    world.force_remove(flavour.bucket_kind(), name(&bucket)).await?;
    world.wait_warning(flavour.claim_kind(), "photos", &["BucketLost", name(&bucket)]).await?;
    world.let_host_catch_up().await?;
    assert_eq!(world.buckets().await?, [Value::Null; 0]);
    assert_eq!(world.store_buckets().await?, [keys.bucket.as_str()]);
    assert_eq!(keys.get("greeting").await?, "hello");

    world.remove("photos").await?;
    assert_eq!(world.on_store().await?, [keys.bucket.as_str()]);
    assert_eq!(world.admin().get(&keys.bucket, "greeting").await?, "hello");
    Ok(())
}

scenario!(an_access_class_of_another_driver_is_refused_without_a_call);
async fn an_access_class_of_another_driver_is_refused_without_a_call(flavour: Flavour) -> Result<()> {
    let (world, other) = (World::on(flavour).start().await?, World::on(flavour).start().await?);
    let keys = world.provision("photos").await?;
    let is_relevant = |call: &rig::Call| call.is_write() || call.path.contains(&keys.bucket);
    let before = calls::count(&world.store_proxy, is_relevant);

    let shared_from =
        json!({"metadata": {"annotations": {"bucketwright.io/shared-from": format!("{}/photos", world.name)}}});
    let access = match flavour.api {
        Api::Obc => merged(world.claim("mixed", &other.name), shared_from),
        _ => world.access("mixed", "photos", &other.name),
    };
    world.app.apply(access).await?;
    world
        .wait_warning(flavour.access_kind(), "mixed", &[&world.name, &other.name, "Use a class of that driver"])
        .await?;
    world.app.delete(flavour.access_kind(), "mixed").await?;
    world.app.wait_gone(flavour.access_kind(), "mixed").await?;
    assert_eq!(calls::count(&world.store_proxy, is_relevant), before);
    assert_eq!(calls::count(&other.store_proxy, is_relevant), 0);
    Ok(())
}

scenario!(a_bucket_that_another_object_stands_for_is_not_deleted: cosi_v1);
async fn a_bucket_that_another_object_stands_for_is_not_deleted(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("first").await?;
    keys.put("greeting", "hello").await?;
    let twin = rig::unique("twin");
    world.app.apply(world.static_bucket(&twin, &keys.bucket, "Delete", "second")).await?;
    let second = world.provision_with(world.static_claim("second", &twin)).await?;
    // Deleted, but its claim still uses it.
    world.app.delete("Bucket", &twin).await?;
    world.wait_warning("BucketClaim", "second", &["has been deleted"]).await?;
    world.remove("first").await?;
    assert_eq!(second.get("greeting").await?, "hello");

    let (stranger, other_driver) = (rig::unique("stranger"), json!({"spec": {"driverName": "other.example.com"}}));
    world.app.apply(merged(world.static_bucket(&stranger, &keys.bucket, "Retain", "third"), other_driver)).await?;
    world.let_host_catch_up().await?;
    world.delete("second").await?;
    world.wait_warning("BucketClaim", "second", &[&stranger, "perhaps this one"]).await?;
    assert_eq!(world.admin().get(&keys.bucket, "greeting").await?, "hello");
    world.app.delete("Bucket", &stranger).await?;
    world.wait_nothing_left().await
}
