//! COSI v1alpha2.

use rig::{is_ready, s3::is_denied};

use super::*;

const HAS_ACCESSES: &str = "objectstorage.k8s.io/has-bucketaccess-references";

/// An access to each of `claims` in its mode. The Secrets are called `NAME-CLAIM`.
fn access(world: &World, name: &str, class: &str, claims: &[(&str, &str)]) -> Value {
    let entry = |(claim, mode): &(&str, &str)| json!({"bucketClaimName": claim, "accessMode": mode, "accessSecretName": format!("{name}-{claim}")});
    merged(
        world.access(name, "", class),
        json!({"spec": {"bucketClaims": claims.iter().map(entry).collect::<Value>()}}),
    )
}

async fn access_class(world: &World, spec: Value) -> Result<String> {
    let name = rig::unique(&world.name);
    world.app.apply(merged(world.access_class(&name, json!({})), json!({"spec": spec}))).await.map(|_| name)
}

async fn wait_error(world: &World, kind: &str, name: &str, words: &str) -> Result<Value> {
    let object =
        world.app.wait(kind, name, |object| text(&object["status"]["error"]["message"]).contains(words)).await?;
    assert!(object["status"]["error"]["time"].is_string(), "{object}");
    Ok(object)
}

/// A status without the conditions that only our CRDs keep.
fn upstream_status(object: &Value) -> Value {
    let mut status = object["status"].clone();
    for ours in ["conditions", "observedGeneration", "summary"] {
        status.as_object_mut().map(|fields| fields.remove(ours));
    }
    status
}

scenario!(status_is_upstreams_and_the_secret_has_both_generations_of_keys: cosi_v2, our_cosi_v2);
async fn status_is_upstreams_and_the_secret_has_both_generations_of_keys(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("photos").await?;
    let (claim, bucket) = (world.wait_claim("photos").await?, world.bucket_of("photos").await?);
    let access = world.app.get("BucketAccess", "photos").await?;
    let details = json!({
        "COSI_S3_BUCKET_ID": keys.bucket, "COSI_S3_ENDPOINT": world.store.config["endpoint"],
        "COSI_S3_REGION": "us-east-1", "COSI_S3_ADDRESSING_STYLE": "path",
    });

    let bucket_name = format!("bc-{}", uid(&claim));
    assert_eq!(
        upstream_status(&claim),
        json!({"readyToUse": true, "boundBucketName": bucket_name, "protocols": ["S3"]})
    );
    let status = json!({"readyToUse": true, "bucketID": keys.bucket, "protocols": ["S3"], "bucketInfo": details});
    assert_eq!(upstream_status(&bucket), status);
    let status = json!({
        "readyToUse": true, "accountID": keys.id(), "driverName": world.name, "authenticationType": "Key",
        "accessedBuckets": [{"bucketName": bucket_name, "bucketID": keys.bucket, "bucketClaimName": "photos"}],
    });
    assert_eq!(upstream_status(&access), status);
    for object in [&claim, &bucket, &access] {
        assert_eq!(object["metadata"]["finalizers"], json!(["objectstorage.k8s.io/protection"]));
    }

    let rest = json!({
        "COSI_PROTOCOL": "S3", "AWS_S3_ADDRESSING_STYLE": "path",
        "COSI_S3_ACCESS_KEY_ID": keys.id(), "COSI_S3_ACCESS_SECRET_KEY": keys.s3.secret_access_key,
    });
    assert_eq!(json!(world.app.secret("photos").await?), merged(merged(environment(&world, &keys), details), rest));
    assert_owned_and_not_pinned(&world.app.get("Secret", "photos").await?, &access);
    keys.check().await
}

scenario!(one_key_covers_several_buckets_each_in_its_mode: cosi_v2);
async fn one_key_covers_several_buckets_each_in_its_mode(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let class = access_class(&world, json!({"multiBucketAccess": "MultipleBuckets"})).await?;
    let claims = [("work", "ReadWrite"), ("input", "ReadOnly"), ("output", "WriteOnly")];
    world.app.apply(access(&world, "job", &class, &claims)).await?;
    for (claim, _) in claims {
        world.app.apply(world.claim(claim, &world.name)).await?;
    }
    let granted = world.app.wait_ready("BucketAccess", "job").await?;
    let listed = granted["status"]["accessedBuckets"].as_array().unwrap().iter();
    assert!(listed.map(|entry| text(&entry["bucketClaimName"])).eq(claims.map(|(claim, _)| claim)), "{granted}");

    let (work, input, output) =
        tokio::try_join!(world.keys("job-work"), world.keys("job-input"), world.keys("job-output"))?;
    assert_eq!(world.store_accounts().await?, [work.id()]);
    assert_eq!([input.id(), output.id()], [work.id(); 2]);
    work.check().await?;
    world.admin().put(&input.bucket, "data", "in").await?;
    assert_eq!(input.get("data").await?, "in");
    assert!(is_denied(&input.put("data", "changed").await));
    output.put("data", "out").await?;
    assert!(is_denied(&output.get("data").await));

    // Its siblings still hold the key, so the lost Secret needs no new one.
    world.app.delete("Secret", "job-input").await?;
    assert_eq!(eventually("the Secret", || world.keys("job-input")).await?.id(), work.id());

    world.app.delete("BucketAccess", "job").await?;
    for (claim, _) in claims {
        world.remove(claim).await?;
    }
    world.wait_nothing_left().await
}

scenario!(a_class_limits_modes_and_the_number_of_buckets: cosi_v2);
async fn a_class_limits_modes_and_the_number_of_buckets(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let class = access_class(&world, json!({"disallowedBucketAccessModes": ["ReadWrite"]})).await?;
    for claim in ["a", "b"] {
        world.app.apply(world.claim(claim, &world.name)).await?;
    }
    world.app.apply(access(&world, "writer", &class, &[("a", "ReadWrite")])).await?;
    world.app.apply(access(&world, "greedy", &class, &[("a", "ReadOnly"), ("b", "ReadOnly")])).await?;
    world.app.apply(access(&world, "reader", &class, &[("a", "ReadOnly")])).await?;

    assert!(!is_ready(&wait_error(&world, "BucketAccess", "writer", "disallows the mode ReadWrite").await?));
    assert!(!is_ready(&wait_error(&world, "BucketAccess", "greedy", "multiBucketAccess").await?));
    world.app.wait_ready("BucketAccess", "reader").await?;
    assert_eq!(world.store_accounts().await?, [world.keys("reader-a").await?.id()]);
    Ok(())
}

scenario!(modes_may_be_given_for_each_kind_of_data: our_cosi_v2);
async fn modes_may_be_given_for_each_kind_of_data(flavour: Flavour) -> Result<()> {
    ask_for_each_kind_of_data(World::on(flavour).start().await?).await
}

/// Upstream's CRDs, changed as its KEP specifies.
#[tokio::test]
async fn modes_for_each_kind_of_data_work_under_upstreams_newer_crds() -> Result<()> {
    fn reshape(schema: &mut Value) {
        let for_each_kind = |one: Value| json!({"type": "object", "properties": {"objectData": one, "objectMetadata": one, "bucketMetadata": one}});
        if let Some(mode) = schema.get_mut("properties").and_then(|all| all.as_object_mut()?.remove("accessMode")) {
            schema["properties"]["accessModes"] = for_each_kind(mode);
            schema["required"] = json!(["accessModes", "accessSecretName", "bucketClaimName"]);
        }
        if let Some(modes) = schema.pointer_mut("/properties/disallowedBucketAccessModes") {
            *modes = for_each_kind(modes.take());
        }
        match schema {
            Value::Object(fields) => fields.values_mut().for_each(reshape),
            Value::Array(items) => items.iter_mut().for_each(reshape),
            _ => {}
        }
    }
    let Some(crds) = rig::crds::upstream(&["cosi-v1alpha2"]).await? else { return Ok(()) };
    let mut crds = rig::documents(&crds)?;
    crds.iter_mut().for_each(reshape);
    let plane = Plane::private(&Vec::from_iter(crds.iter().map(Value::to_string)).join("\n---\n")).await?;
    ask_for_each_kind_of_data(World::on(Flavour::cosi_v2()).plane(&plane).start().await?).await
}

async fn ask_for_each_kind_of_data(world: World) -> Result<()> {
    let class = access_class(&world, json!({"disallowedBucketAccessModes": {"objectData": ["ReadWrite"]}})).await?;
    world.app.apply(world.claim("a", &world.name)).await?;
    let asking = |name: &str, modes: Value| {
        let entry = json!({"bucketClaimName": "a", "accessModes": modes, "accessSecretName": name});
        merged(world.access(name, "", &class), json!({"spec": {"bucketClaims": [entry]}}))
    };
    world.app.apply(asking("writer", json!({"objectData": "ReadWrite"}))).await?;
    world.app.apply(asking("manager", json!({"objectData": "ReadOnly", "bucketMetadata": "ReadWrite"}))).await?;
    world.app.apply(asking("reader", json!({"objectData": "ReadOnly", "objectMetadata": "ReadOnly"}))).await?;

    wait_error(&world, "BucketAccess", "writer", "disallows the mode ReadWrite").await?;
    wait_error(&world, "BucketAccess", "manager", "bucketMetadata can only be ReadOnly").await?;
    world.app.wait_ready("BucketAccess", "reader").await?;
    let keys = world.keys("reader").await?;
    assert!(is_denied(&keys.put("object", "text").await));
    assert_eq!(world.store_accounts().await?, [keys.id()]);

    // The field has no type in the schema, and is immutable all the same.
    world.annotate("BucketAccessClass", &class, "example.com/note", "edited").await?;
    let widened = json!({"spec": {"disallowedBucketAccessModes": {"objectData": []}}});
    let refused = world.app.patch("BucketAccessClass", &class, widened).await.unwrap_err();
    assert!(format!("{refused:#}").contains("Invalid value"), "{refused:#}");
    Ok(())
}

scenario!(a_service_account_gets_a_role_and_no_key: cosi_v1, cosi_v2);
async fn a_service_account_gets_a_role_and_no_key(flavour: Flavour) -> Result<()> {
    let store = rig::Store::start("aws").await?.expect("moto is never skipped");
    let world = World::on(flavour).store(&store).start().await?;
    let class = rig::unique(&world.name);
    let authentication = match flavour.api {
        Api::CosiV1 => json!({"authenticationType": "IAM"}),
        _ => json!({"spec": {"authenticationType": "ServiceAccount"}}),
    };
    world.app.apply(merged(world.access_class(&class, json!({})), authentication)).await?;
    world.app.apply(world.claim("photos", &world.name)).await?;
    world
        .app
        .apply(merged(world.access("photos", "photos", &class), json!({"spec": {"serviceAccountName": "app"}})))
        .await?;
    world.app.wait_ready("BucketAccess", "photos").await?;

    let secret = world.app.secret("photos").await?;
    assert!(!secret.contains_key("AWS_SECRET_ACCESS_KEY"), "{:?}", secret.keys());
    assert_eq!(secret["AWS_ENDPOINT_URL_STS"], "https://sts.us-east-1.amazonaws.com");
    let role = secret["AWS_ROLE_ARN"].rsplit('/').next().unwrap();
    let trust = world.admin().iam("GetRole", &[("RoleName", role)]).await?;
    let trust = percent_encoding::percent_decode_str(&trust).decode_utf8()?;
    assert!(trust.contains(&format!("system:serviceaccount:{}:app", world.name)), "{trust}");

    world.remove("photos").await?;
    world.wait_nothing_left().await
}

scenario!(a_static_bucket_binds_only_the_claim_that_it_names_and_only_once: cosi_v2);
async fn a_static_bucket_binds_only_the_claim_that_it_names_and_only_once(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let id = rig::unique("legacy");
    world.admin().create_bucket(&id).await?;
    world.app.apply(world.static_bucket(&id, &id, "Retain", "archive")).await?;
    world.app.apply(world.static_claim("other", &id)).await?;
    wait_error(&world, "BucketClaim", "other", "reserved for another claim").await?;

    let claim = world.app.apply(world.static_claim("archive", &id)).await?.remove(0);
    assert_eq!(world.bucket_of("archive").await?["spec"]["bucketClaimRef"]["uid"], uid(&claim));
    world.remove("archive").await?;
    let kept = world.app.get("Bucket", &id).await?;
    assert_eq!(kept["metadata"]["annotations"]["objectstorage.k8.io/bucketclaim-being-deleted"], "");

    world.app.apply(world.static_claim("archive", &id)).await?;
    assert!(!is_ready(&wait_error(&world, "BucketClaim", "archive", "released").await?));
    Ok(())
}

scenario!(status_error_shows_a_failure_and_is_cleared: cosi_v2, our_cosi_v2);
async fn status_error_shows_a_failure_and_is_cleared(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    calls::refuse(&world.store_proxy, 503, rig::Call::is_write);
    world.request("photos").await?;
    let claim = wait_error(&world, "BucketClaim", "photos", "could not create the bucket").await?;
    let bucket = world.bucket_name(&claim);
    wait_error(&world, "Bucket", bucket, "could not create the bucket").await?;
    calls::refuse(&world.store_proxy, 503, calls::is_grant);
    wait_error(&world, "BucketAccess", "photos", "could not grant access").await?;

    world.store_proxy.heal();
    for (kind, name) in [("BucketClaim", "photos"), ("Bucket", bucket), ("BucketAccess", "photos")] {
        world.app.wait(kind, name, |object| is_ready(object) && object["status"]["error"].is_null()).await?;
    }
    Ok(())
}

scenario!(a_bucket_waits_for_its_claim_and_a_claim_for_its_accesses: cosi_v2);
async fn a_bucket_waits_for_its_claim_and_a_claim_for_its_accesses(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("photos").await?;
    let is_referred_to = |claim: &Value| claim["metadata"]["annotations"][HAS_ACCESSES] == "";
    world.app.wait("BucketClaim", "photos", is_referred_to).await?;
    world.app.delete("BucketAccess", "photos").await?;
    world.app.wait("BucketClaim", "photos", |claim| !is_referred_to(claim)).await?;
    world.app.wait_gone("BucketAccess", "photos").await?;
    keys.check_revoked().await?;
    let keys = world.provision("photos").await?;

    world.app.delete("Bucket", name(&world.bucket_of("photos").await?)).await?;
    wait_error(&world, "BucketClaim", "photos", "waits until this claim is").await?;
    keys.check().await?;

    world.app.delete("BucketClaim", "photos").await?;
    wait_error(&world, "BucketClaim", "photos", &format!("BucketAccess {}/photos", world.name)).await?;
    world.app.apply(world.access("late", "photos", &world.name)).await?;
    world.let_host_catch_up().await?;
    assert_eq!(world.store_accounts().await?, [keys.id()]);
    keys.check().await?;

    world.app.delete("BucketAccess", "photos").await?;
    world.app.wait_gone("BucketClaim", "photos").await?;
    world.app.delete("BucketAccess", "late").await?;
    world.wait_nothing_left().await
}
