//! What Rook's users have, on a Ceph that Bucketwright serves.

use super::*;

const CLAIM: &str = "ObjectBucketClaim";

async fn wait_holds(world: &World, bucket: &str, topic: &str, has: &[&str], lacks: &[&str]) -> Result<()> {
    eventually(&format!("the {topic} to have {has:?} and not {lacks:?}"), || async {
        let found = world.admin().call("GET", bucket, &[(topic, "")], "").await?;
        ensure!(has.iter().all(|it| found.contains(it)) && !lacks.iter().any(|it| found.contains(it)), "{found}");
        Ok(())
    })
    .await
}

scenario!(policy_lifecycle_and_owner_follow_edits_beside_our_own: rook_obc);
async fn policy_lifecycle_and_owner_follow_edits_beside_our_own(flavour: Flavour) -> Result<()> {
    let Some(store) = Store::start("ceph-rgw").await? else { return Ok(()) };
    let world = World::on(flavour).store(&store).start().await?;

    // As Rook writes it for a CephObjectStoreUser.
    let rooks = json!({"AccessKey": store.secrets["accessKeyId"], "SecretKey": store.secrets["secretAccessKey"], "Endpoint": "x"});
    let secret = format!("{}-rook", world.name);
    world
        .system
        .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "stringData": rooks}))
        .await?;
    let keys = json!({"accessKeyId": "AccessKey", "secretAccessKey": "SecretKey"});
    world.change_driver(json!({"spec": {"secretRef": {"name": secret, "keys": keys}}})).await?;

    let allowed = "bucketPolicy,bucketLifecycle,bucketOwner";
    let options = json!({"bucketwright.io/allow-config": allowed, "bucketwright.io/expire-after": "90d"});
    let (class, bucket) = (world.add_class("Delete", options).await?, "site");
    let policy = |folder: &str| {
        let resource = format!("arn:aws:s3:::{bucket}/{folder}/*");
        let public =
            json!({"Sid": folder, "Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": resource});
        json!({"Version": "2012-10-17", "Statement": [public]}).to_string()
    };
    let rules = |id: &str| {
        json!({"Rules": [{"ID": id, "Status": "Enabled", "Prefix": "tmp/", "Expiration": {"Days": 3}}]}).to_string()
    };
    let config = |config: Value| json!({"spec": {"additionalConfig": config}});
    let mut claim = merged(
        world.claim("app", &class),
        config(json!({"bucketPolicy": policy("first"), "bucketLifecycle": rules("early")})),
    );
    claim["spec"]["bucketName"] = json!(bucket);
    let keys = world.provision_with(claim).await?;
    let is_public = async |object: &str| {
        rig::fetch(&format!("{}/{bucket}/{object}", keys.s3.endpoint)).await.is_ok_and(|text| text == DATA)
    };
    for object in ["first/page", "second/page"] {
        keys.put(object, DATA).await?;
    }
    assert!(is_public("first/page").await && !is_public("second/page").await);
    wait_holds(&world, bucket, "lifecycle", &["early", "bucketwright-expiry"], &[]).await?;

    world
        .app
        .patch(CLAIM, "app", config(json!({"bucketPolicy": policy("second"), "bucketLifecycle": rules("late")})))
        .await?;
    wait_holds(&world, bucket, "lifecycle", &["late", "bucketwright-expiry"], &["early"]).await?;
    wait_holds(&world, bucket, "policy", &["second/*"], &["first/*"]).await?;
    world.annotate(CLAIM, "app", "bucketwright.io/rotate", "1").await?;
    let rotated = world.wait_new_keys("app", &keys).await?;
    assert!(!is_public("first/page").await && is_public("second/page").await);

    // A value that can't be used leaves the last one in force.
    world.app.patch(CLAIM, "app", config(json!({"bucketPolicy": "{"}))).await?;
    world.wait_warning(CLAIM, "app", &["additionalConfig.bucketPolicy", "not JSON"]).await?;
    assert!(is_public("second/page").await);
    world.app.patch(CLAIM, "app", config(json!({"bucketPolicy": policy("second"), "bucketLifecycle": null}))).await?;
    wait_holds(&world, bucket, "lifecycle", &["bucketwright-expiry"], &["late"]).await?;

    // What the admin no longer allows is taken off, even while the driver refuses another setting.
    world.app.patch(CLAIM, "app", config(json!({"bucketOwner": "analyst"}))).await?;
    world.wait_warning(CLAIM, "app", &["does not exist on the store"]).await?;
    world.annotate("StorageClass", &class, "bucketwright.io/allow-config", "bucketOwner").await?;
    wait_holds(&world, bucket, "policy", &[], &["second/*"]).await?;

    let owner = old_user(&world, "analyst").await?;
    let wait_owns = async |buckets: &[&str]| {
        eventually("the owner to change", || async {
            ensure!(owner.buckets().await? == buckets);
            Ok(())
        })
        .await
    };
    world.app.patch(CLAIM, "app", config(json!({"bucketPolicy": null, "bucketOwner": "analyst"}))).await?;
    wait_owns(&[bucket]).await?;
    assert_eq!(eventually("the owner to read", || owner.get(bucket, "first/page")).await?, DATA);
    rotated.check().await?;
    world.app.patch(CLAIM, "app", config(json!({"bucketOwner": null}))).await?;
    wait_owns(&[]).await?;
    assert!(rig::s3::is_denied(&owner.get(bucket, "first/page").await));
    world.wait_no_warning(CLAIM, "app").await?;

    // The claim's own policy does not hold up its deletion.
    world.annotate("StorageClass", &class, "bucketwright.io/allow-config", allowed).await?;
    let deny = policy("first").replace("Allow", "Deny").replace("GetObject", "DeleteObject");
    world.app.patch(CLAIM, "app", config(json!({"bucketPolicy": deny}))).await?;
    wait_holds(&world, bucket, "policy", &["Deny"], &[]).await?;
    world.remove("app").await?;
    eventually("the bucket to go", || async {
        ensure!(all_buckets(&world).await?.is_empty());
        Ok(())
    })
    .await
}
