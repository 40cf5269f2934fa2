//! Secrets in the shape that an application wants, and readable bucket names.

use rig::{Ca, Minio};

use super::*;

const RCLONE: &str =
    "[store]\nkey = {{ AWS_ACCESS_KEY_ID }}\nsecret = {{ AWS_SECRET_ACCESS_KEY }}\nurl = {{ AWS_ENDPOINT_URL }}\n";

on_stores!(extra_keys_and_labels_follow_edits_and_rotations: minio[cosi_v1, cosi_v2, obc], garage[upstream_cosi_v1]);
async fn extra_keys_and_labels_follow_edits_and_rotations(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let rclone = |Keys { s3, .. }: &Keys| {
        format!("[store]\nkey = {}\nsecret = {}\nurl = {}\n", s3.access_key_id, s3.secret_access_key, s3.endpoint)
    };
    let class = [("secret-template.rclone.conf", RCLONE), ("secret-labels", "tier=gold")];
    let own = [
        ("secret-template.URL", "s3://{{ BUCKET_NAME }}"),
        ("secret-labels", "team=a, tier=mine"),
        ("secret-annotations", r#"{"example.com/note": "one, two"}"#),
    ];
    let keys = world.obtain("app", &class, &own).await?;
    let (data, metadata) = (world.app.secret("app").await?, world.app.get("Secret", "app").await?["metadata"].take());
    assert_eq!([&data["rclone.conf"], &data["URL"]], [&rclone(&keys), &format!("s3://{}", keys.bucket)]);
    let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
    assert_eq!([&labels["team"], &labels["tier"], &annotations["example.com/note"]], ["a", "gold", "one, two"]);

    world.set("app", "secret-template.URL", None).await?;
    world.set("app", "secret-labels", None).await?;
    let is_trimmed = |secret: &Value| secret["data"]["URL"].is_null() && secret["metadata"]["labels"]["team"].is_null();
    world.app.wait("Secret", "app", is_trimmed).await?;
    assert_eq!(world.app.secret("app").await?["rclone.conf"], rclone(&keys));

    world.set("app", "rotate", "1").await?;
    let rotated = world.wait_new_keys("app", &keys).await?;
    assert_eq!(world.app.secret("app").await?["rclone.conf"], rclone(&rotated));
    rotated.check().await
}

on_stores!(a_bad_shape_is_refused_before_a_key_is_made: minio[cosi_v1]);
async fn a_bad_shape_is_refused_before_a_key_is_made(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    world.app.apply(world.claim("app", &world.name)).await?;
    let cases = [
        ("unknown", "secret-template.conf", "\n{{ AWS_SECRET }}", "line 2"),
        ("loop", "secret-template.conf", "{% for a in range(9) %}{% endfor %}", "on the class"),
        ("taken", "secret-template.AWS_ACCESS_KEY_ID", "mine", "Choose another name"),
        ("reserved", "secret-labels", "bucketwright.io/managed=false", "can't set names"),
        ("label-value", "secret-labels", "team=two words", "two words"),
        ("label-name", "secret-annotations", "a b=c", "a b"),
    ];
    for (name, key, value, _) in cases {
        world.order_access(name, "app", &world.name, &[(key, value)]).await?;
    }
    for (name, key, _, advice) in cases {
        world.wait_warning("BucketAccess", name, &[key, advice]).await?;
    }
    assert_eq!(world.store_accounts().await?, [""; 0]);
    Ok(())
}

scenario!(the_stores_ca_reaches_the_application: cosi_v2);
async fn the_stores_ca_reaches_the_application(flavour: Flavour) -> Result<()> {
    let (minio, ca) = (Minio::start_tls().await?, Ca::shared()?.pem());
    let spec = json!({"config": {"endpoint": minio.endpoint}, "caBundle": {"pem": ca}});
    let store = Store::s3("minio", &minio.admin(), minio);
    let world = World::on(flavour).store(&store).driver(json!({"spec": spec})).start().await?;
    let keys = world.obtain("app", &[("secret-template.ca.pem", "{{ CA_BUNDLE }}")], &[]).await?;
    assert!(keys.s3.endpoint.starts_with("https://"));
    keys.check().await?;
    let data = world.app.secret("app").await?;
    assert_eq!(["ca.crt", "ca.pem", "COSI_CERTIFICATE_AUTHORITY"].map(|key| data[key].trim()), [ca.trim(); 3]);

    let both = ca + &Ca::generate()?.pem();
    world.change_driver(json!({"spec": {"caBundle": {"pem": both}}})).await?;
    let has_both = || async {
        ensure!(world.app.secret("app").await?["ca.crt"].trim() == both.trim());
        Ok(())
    };
    eventually("the Secret to follow the CA", has_both).await?;
    assert_eq!(world.keys("app").await?.id(), keys.id());
    Ok(())
}

on_stores!(names_are_readable_valid_and_unique: minio[cosi_v1, cosi_v2, obc], garage[cosi_v1]);
async fn names_are_readable_valid_and_unique(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let class = world.classes_with("Delete", &[("name-prefix", "X_{namespace}.{claim}")]).await?;
    let claims = ["a.b", "a-name-that-is-far-too-long-1", "a-name-that-is-far-too-long-2"];
    let mut names = Vec::new();
    for claim in claims {
        world.order(claim, &class, &[]).await?;
        let keys = world.wait_keys(claim).await?;
        keys.check().await?;
        assert!(keys.bucket.len() <= 63 && keys.bucket.ends_with(uid(&world.wait_claim(claim).await?)));
        names.push(keys.bucket);
    }
    assert!(names[0].starts_with(&format!("x-{}-a-b-", world.app.name)), "{names:?}");

    world.order("typo", &world.classes_with("Delete", &[("name-prefix", "{name}")]).await?, &[]).await?;
    world.wait_warning(world.flavour.claim_kind(), "typo", &["{name}", "{claim}"]).await.map(drop)
}

scenario!(a_class_can_keep_the_endpoint_to_s3_alone: cosi_v1, cosi_v2);
async fn a_class_can_keep_the_endpoint_to_s3_alone(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let class = world.classes_with("Delete", &[("endpoint-variable", "AWS_ENDPOINT_URL_S3")]).await?;
    world.order("app", &class, &[]).await?;
    world.app.wait_ready("BucketAccess", "app").await?;
    let secret = world.app.secret("app").await?;
    assert_eq!((secret.get("AWS_ENDPOINT_URL"), &secret["AWS_ENDPOINT_URL_S3"]), (None, &world.admin().endpoint));
    Ok(())
}
