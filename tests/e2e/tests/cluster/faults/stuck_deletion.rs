//! A deletion finishes, or says what it waits for.

use rig::stores::xml_text;

use crate::harness::*;

scenario!(a_claim_whose_bucket_could_never_be_made_goes);
async fn a_claim_whose_bucket_could_never_be_made_goes(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    calls::refuse(&world.store_proxy, 403, calls::is_bucket_create);
    world.request("photos").await?;
    world.wait_warning(flavour.claim_kind(), "photos", &["could not create the bucket", "403"]).await?;
    world.remove("photos").await?;
    world.wait_nothing_left().await
}

scenario!(a_claim_whose_store_is_gone_says_how_to_let_it_go);
async fn a_claim_whose_store_is_gone_says_how_to_let_it_go(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).impatient().start().await?;
    world.provision("ready").await?;
    world.store_proxy.script(|_| async { rig::Answer::hang_up() });
    world.request("unready").await?;
    world.wait_warning(flavour.claim_kind(), "unready", &["could not create the bucket"]).await?;

    world.delete("unready").await?;
    world.delete("ready").await?;
    for claim in ["unready", "ready"] {
        let advice =
            world.wait_warning(flavour.claim_kind(), claim, &["FailedDeleteBucket", "an admin can let go"]).await?;
        let command = advice.rsplit_once("kubectl ").expect("a command").1;
        world.plane.kubectl(&command.split_whitespace().collect::<Vec<_>>()).await?;
        world.wait_gone(claim).await?;
    }
    assert_eq!([world.buckets().await?, world.access_records().await?].concat(), [Value::Null; 0]);
    Ok(())
}

scenario!(an_access_whose_secret_is_gone_is_revoked_and_goes);
async fn an_access_whose_secret_is_gone_is_revoked_and_goes(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).own_host().start().await?;
    let keys = world.provision("photos").await?;
    world.host.kill();
    world.app.delete("Secret", "photos").await?;
    world.app.delete(flavour.access_kind(), "photos").await?;
    world.host.restart().await?;
    world.app.wait_gone(flavour.access_kind(), "photos").await?;
    assert_eq!(world.store_accounts().await?, [""; 0]);
    keys.check_revoked().await
}

scenario!(an_access_whose_status_was_never_written_is_revoked_and_goes);
async fn an_access_whose_status_was_never_written_is_revoked_and_goes(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).api_proxy().start().await?;
    let status = if flavour.api == Api::Obc { "claims/photos/status" } else { "accesses/photos/status" };
    calls::refuse(world.api_proxy(), 500, move |call| call.path.contains(status));
    world.request("photos").await?;
    let keys = eventually("the Secret", || world.keys("photos")).await?;
    keys.check().await?;
    world.host.kill();
    assert!(!rig::is_ready(&world.app.get(flavour.access_kind(), "photos").await?));

    world.app.delete(flavour.access_kind(), "photos").await?;
    world.api_proxy().heal();
    world.host.restart().await?;
    world.app.wait_gone(flavour.access_kind(), "photos").await?;
    assert_eq!(world.store_accounts().await?, [""; 0]);
    assert!(world.app.list("Secret").await?.is_empty());
    keys.check_revoked().await
}

scenario!(delete_purges_objects_old_versions_and_unfinished_uploads: cosi_v1, obc);
async fn delete_purges_objects_old_versions_and_unfinished_uploads(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("photos").await?;
    let versioning = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
    world.admin().call("PUT", &keys.bucket, &[("versioning", "")], versioning).await?;
    for (key, body) in [("kept", "old"), ("kept", "new"), ("hidden", "old")] {
        keys.put(key, body).await?;
    }
    keys.s3.delete(&keys.bucket, "hidden").await?;
    let large = format!("{}/large", keys.bucket);
    let upload = keys.s3.call("POST", &large, &[("uploads", "")], "").await?;
    let upload = ("uploadId", xml_text(&upload, "UploadId")?);
    keys.s3.call("PUT", &large, &[("partNumber", "1"), upload], "part").await?;

    world.remove("photos").await?;
    world.wait_nothing_left().await
}

scenario!(where_purging_is_forbidden_the_claim_waits_for_an_empty_bucket: obc);
async fn where_purging_is_forbidden_the_claim_waits_for_an_empty_bucket(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let class = world.add_class("Delete", json!({"bucketwright.io/purge": "false"})).await?;
    let keys = world.provision_with(world.claim("photos", &class)).await?;
    keys.put("greeting", "hello").await?;

    world.delete("photos").await?;
    world.wait_warning(flavour.claim_kind(), "photos", &["not empty", "bucketwright.io/purge"]).await?;
    assert_eq!(world.admin().get(&keys.bucket, "greeting").await?, "hello");
    world.admin().delete(&keys.bucket, "greeting").await?;
    world.wait_nothing_left().await
}

scenario!(a_deleted_namespace_goes_with_each_policy_honoured);
async fn a_deleted_namespace_goes_with_each_policy_honoured(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let retain = world.add_class("Retain", json!({})).await?;
    let kept = world.provision_with(world.claim("kept", &retain)).await?;
    let purged = world.provision("purged").await?;
    for keys in [&kept, &purged] {
        keys.put("greeting", "hello").await?;
    }
    world.request("hasty").await?;

    world.app.delete("Namespace", &world.name).await?;
    world.app.wait_gone("Namespace", &world.name).await?;
    assert_eq!(world.on_store().await?, [kept.bucket.as_str()]);
    assert_eq!(world.admin().get(&kept.bucket, "greeting").await?, "hello");
    assert_eq!((world.buckets().await?.len(), world.access_records().await?.len()), (1, 0));
    Ok(())
}

scenario!(a_v1alpha1_claim_takes_its_accesses_with_it: cosi_v1);
async fn a_v1alpha1_claim_takes_its_accesses_with_it(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    world.provision("photos").await?;
    world.app.apply(world.access("second", "photos", &world.name)).await?;
    world.wait_keys("second").await?;

    world.app.delete("BucketClaim", "photos").await?;
    world.wait_nothing_left().await?;
    let sent = world.store_proxy.calls();
    assert!(sent.iter().rposition(calls::is_revoke) < sent.iter().position(calls::is_bucket_delete));
    Ok(())
}
