//! Taking over a read-only key from another provisioner neither widens it nor cuts it off.
//!
//! The fixtures are on Garage, whose admin API makes a key with any rights in two calls.

use futures::future::try_join_all;
use rig::S3;

use super::*;
use crate::takeover::{leave, wait_adopted};

/// The parameter that the BucketDriver's alias takes, so that the driver never sees it.
const TAKEN_BY_ALIAS: (&str, &str) = ("permission", "read");

/// How other provisioners' classes say "read-only": a name for the case, the parameters and the annotations.
fn restrictions() -> [(&'static str, Value, Value); 5] {
    [
        ("policy", json!({"accessPolicy": "readonly"}), json!({})),
        ("linode", json!({"cosi.linode.com/v1/permissions": "read_only"}), json!({})),
        ("flag", json!({"write": "false"}), json!({})),
        ("annotated", json!({}), json!({"storage.example.com/access-mode": "ro"})),
        ("aliased", json!({TAKEN_BY_ALIAS.0: TAKEN_BY_ALIAS.1}), json!({})),
    ]
}

fn old_driver(world: &World) -> String {
    format!("{}.example.com", world.name)
}

fn old_class(world: &World, case: &str) -> String {
    format!("{}-{case}", world.name)
}

async fn leave_class(world: &World, case: &str, parameters: Value, annotations: Value) -> Result<()> {
    let (name, driver) = (old_class(world, case), old_driver(world));
    let class = match world.flavour.api {
        Api::Obc => merged(world.class(&name, "Retain", parameters), json!({"provisioner": driver})),
        _ => merged(world.access_class(&name, parameters), json!({"driverName": driver})),
    };
    world.app.apply(merged(class, json!({"metadata": {"annotations": annotations}}))).await.map(drop)
}

/// A new bucket with [`REPORT`] in it, and a key that may only read it.
async fn make_reader(world: &World) -> Result<Keys> {
    let garage = async |call, body| world.store.garage_admin(call, Some(body)).await;
    let bucket = rig::unique("old");
    let id = garage("CreateBucket", json!({"globalAlias": bucket})).await?["id"].take();
    let key = garage("CreateKey", json!({"name": bucket})).await?;
    let s3 =
        S3::new(&world.store.config["endpoint"], "garage", text(&key["accessKeyId"]), text(&key["secretAccessKey"]));
    let rights = |rights: Value| json!({"bucketId": id, "accessKeyId": s3.access_key_id, "permissions": rights});
    garage("AllowBucketKey", rights(json!({"read": true, "write": true}))).await?;
    s3.put(&bucket, REPORT, "figures").await?;
    garage("DenyBucketKey", rights(json!({"write": true}))).await?;
    Ok(Keys { s3, bucket })
}

/// What upstream COSI leaves for a granted access.
async fn leave_cosi_objects(world: &World, case: &str, keys: &Keys) -> Result<()> {
    let (class, finalizer) = (old_class(world, case), |kind| format!("cosi.objectstorage.k8s.io/{kind}-protection"));
    let status = json!({"bucketReady": true, "bucketName": keys.bucket});
    let claim = leave(world, world.claim(case, &world.name), &[&finalizer("bucketclaim")], status).await?;
    let spec = json!({"driverName": old_driver(world), "existingBucketID": "", "bucketClaim": {"uid": uid(&claim)}});
    let bucket = merged(world.static_bucket(&keys.bucket, "", "Retain", case), json!({"spec": spec}));
    leave(world, bucket, &[&finalizer("bucket")], json!({"bucketReady": true, "bucketID": keys.bucket})).await?;

    let status = json!({"accessGranted": true, "accountID": keys.id()});
    let access = leave(world, world.access(case, case, &class), &[&finalizer("bucketaccess")], status).await?;
    let s3 =
        json!({"endpoint": keys.s3.endpoint, "accessKeyID": keys.id(), "accessSecretKey": keys.s3.secret_access_key});
    let info = json!({"metadata": {"name": format!("bc-{}", uid(&access))}, "spec": {"secretS3": s3}});
    let data = json!({"BucketInfo": info.to_string()});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": case}, "stringData": data});
    leave(world, secret, &[&finalizer("secret")], Value::Null).await.map(drop)
}

/// What lib-bucket-provisioner leaves for a bound claim.
async fn leave_obc_objects(world: &World, case: &str, keys: &Keys) -> Result<()> {
    let (class, finalizer) = (old_class(world, case), &["objectbucket.io/finalizer"]);
    let (object_bucket, bound) = (format!("obc-{}-{case}", world.app.name), json!({"phase": "Bound"}));
    let spec = json!({"bucketName": keys.bucket, "objectBucketName": object_bucket});
    let claim =
        leave(world, merged(world.claim(case, &class), json!({"spec": spec})), finalizer, bound.clone()).await?;
    let owner = json!({"apiVersion": claim["apiVersion"], "kind": claim["kind"], "name": case, "uid": uid(&claim)});
    let spec = json!({
        "storageClassName": class,
        "reclaimPolicy": "Retain",
        "claimRef": merged(owner.clone(), json!({"namespace": world.app.name})),
        "endpoint": {"bucketName": keys.bucket},
        "additionalState": {"account": keys.id()},
    });
    let object =
        json!({"apiVersion": claim["apiVersion"], "kind": "ObjectBucket", "metadata": {"name": object_bucket}});
    leave(world, merged(object, json!({"spec": spec})), finalizer, bound).await?;

    let metadata = json!({"name": case, "ownerReferences": [merged(owner, json!({"controller": true}))]});
    let data = json!({"AWS_ACCESS_KEY_ID": keys.id(), "AWS_SECRET_ACCESS_KEY": keys.s3.secret_access_key});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
    leave(world, secret, finalizer, Value::Null).await.map(drop)
}

/// A class, and a claim and access named `case` that hold the returned read-only key.
async fn leave_reader(world: &World, (case, parameters, annotations): (&str, Value, Value)) -> Result<Keys> {
    leave_class(world, case, parameters, annotations).await?;
    let keys = make_reader(world).await?;
    match world.flavour.api {
        Api::Obc => leave_obc_objects(world, case, &keys).await?,
        _ => leave_cosi_objects(world, case, &keys).await?,
    }
    keys.check_read_only(REPORT).await.map(|()| keys)
}

/// Applies a BucketDriver that answers to the old provisioner's name.
async fn switch(world: &World) -> Result<()> {
    let name = old_driver(world);
    let aliases = json!([{"name": name}, {"name": name, "parameters": {TAKEN_BY_ALIAS.0: TAKEN_BY_ALIAS.1}}]);
    world.system.apply(merged(world.driver.clone(), json!({"spec": {"aliases": aliases}}))).await?;
    world.apply_classes().await?;
    world.system.wait_ready("BucketDriver", &world.name).await.map(drop)
}

/// The keys that the store lets into a bucket, but for the driver's own.
async fn keys_on(world: &World, bucket: &str) -> Result<Vec<Value>> {
    let info = world.store.garage_admin(&format!("GetBucketInfo?globalAlias={bucket}"), None).await?;
    let keys = info["keys"].as_array().into_iter().flatten();
    Ok(keys.filter(|key| !text(&key["name"]).starts_with("bucketwright (")).cloned().collect())
}

/// Waits until the access says that its class must give a mode. Fails if the bucket gets a second key instead.
async fn wait_rights_unknown(world: &World, access: &str, old: &Keys) -> Result<()> {
    let count = eventually(&format!("{access} to be refused a key"), || async {
        let object = world.app.get("BucketAccess", access).await?;
        let count = keys_on(world, &old.bucket).await?.len();
        ensure!(count > 1 || rig::condition(&object, "Ready")["reason"] == "RightsUnknown", "{}", object["status"]);
        Ok(count)
    })
    .await?;
    ensure!(count == 1, "{access} got a new key: {}", json!(keys_on(world, &old.bucket).await?));
    world.wait_warning("BucketAccess", access, &[&ours("access-mode")]).await.map(drop)
}

on_stores!(an_inherited_key_is_not_replaced_until_an_admin_gives_its_mode: garage[cosi_v1]);
async fn an_inherited_key_is_not_replaced_until_an_admin_gives_its_mode(world: WorldBuilder) -> Result<()> {
    let world = world.bare().start().await?;
    let readers = try_join_all(restrictions().map(|restriction| leave_reader(&world, restriction))).await?;
    let cases: Vec<_> = restrictions().map(|(case, ..)| case).into_iter().zip(&readers).collect();
    switch(&world).await?;

    for (index, (case, _)) in cases.iter().enumerate() {
        wait_adopted(&world, "Secret", case).await?;
        // These are the two ways in which a tenant can ask for a new key.
        if index.is_multiple_of(2) {
            world.set(case, "rotate", "1").await?
        } else {
            world.app.delete("Secret", case).await?
        }
    }
    world.let_host_catch_up().await?;
    for (case, old) in &cases {
        wait_rights_unknown(&world, case, old).await?;
        old.check_read_only(REPORT).await?;
    }

    for (case, old) in &cases {
        world.annotate("BucketAccessClass", &old_class(&world, case), &ours("access-mode"), "ReadOnly").await?;
        world.wait_new_keys(case, old).await?.check_read_only(REPORT).await?;
        old.check_read_only(REPORT).await?;
    }
    Ok(())
}

on_stores!(an_alias_that_takes_a_restriction_gives_no_new_access_a_writing_key: garage[cosi_v1]);
async fn an_alias_that_takes_a_restriction_gives_no_new_access_a_writing_key(world: WorldBuilder) -> Result<()> {
    let world = world.bare().start().await?;
    let old = leave_reader(&world, ("old", json!({TAKEN_BY_ALIAS.0: TAKEN_BY_ALIAS.1}), json!({}))).await?;
    let class = old_class(&world, "old");
    switch(&world).await?;
    world.app.apply(world.access("new", "old", &class)).await?;
    wait_rights_unknown(&world, "new", &old).await?;

    world.annotate("BucketAccessClass", &class, &ours("access-mode"), "ReadOnly").await?;
    world.wait_keys("new").await?.check_read_only(REPORT).await
}

on_stores!(a_mode_that_is_given_before_the_switch_keeps_the_running_key: garage[cosi_v1, obc]);
async fn a_mode_that_is_given_before_the_switch_keeps_the_running_key(world: WorldBuilder) -> Result<()> {
    let world = world.bare().start().await?;
    let mode = json!({ours("access-mode"): "ReadOnly"});
    let old = leave_reader(&world, ("app", json!({"accessPolicy": "readonly"}), mode)).await?;
    switch(&world).await?;
    wait_adopted(&world, "Secret", "app").await?;
    world.let_host_catch_up().await?;
    old.check_read_only(REPORT).await?;
    assert_eq!(world.keys("app").await?.id(), old.id());

    world.set("app", "rotate", "1").await?;
    world.wait_new_keys("app", &old).await?.check_read_only(REPORT).await?;
    old.check_read_only(REPORT).await
}

on_stores!(adopt_proposes_a_mode_for_each_class_that_may_restrict: garage[cosi_v1]);
async fn adopt_proposes_a_mode_for_each_class_that_may_restrict(world: WorldBuilder) -> Result<()> {
    let world = world.bare().start().await?;
    try_join_all(restrictions().map(|restriction| leave_reader(&world, restriction))).await?;
    leave_reader(&world, ("plain", json!({}), json!({}))).await?;
    let advice_for = |plan: &str, case: &str| {
        let class = old_class(&world, case);
        plan.lines().find(|line| line.contains("kubectl annotate") && line.contains(&class)).map(str::to_owned)
    };

    let plan = world.cli(&["adopt"]).await?;
    assert_eq!(advice_for(&plan, "plain"), None);
    for (case, ..) in restrictions() {
        let advice = advice_for(&plan, case).unwrap_or_else(|| panic!("no command for the class of {case}"));
        world.run_advised_command(&advice, &ours("access-mode")).await?;
        let class = world.app.get("BucketAccessClass", &old_class(&world, case)).await?;
        assert_eq!(class["metadata"]["annotations"][ours("access-mode")], "ReadOnly", "{advice}");
    }
    let plan = world.cli(&["adopt"]).await?;
    assert_eq!(restrictions().map(|(case, ..)| advice_for(&plan, case)), [const { None }; 5]);
    Ok(())
}
