//! Each file in `deploy/examples` does what its comments say.

use super::*;

pub(super) fn read(example: &str) -> Result<String> {
    Ok(std::fs::read_to_string(rig::checkout()?.join("deploy/examples").join(example))?)
}

impl World {
    /// Applies an example with this world's driver, and waits until its claims and accesses are ready and at peace.
    async fn apply_example(&self, example: &str) -> Result<()> {
        for object in self.app.apply(read(example)?.replace("minio.example.com", &self.name)).await? {
            let kind = text(&object["kind"]);
            if kind == self.flavour.claim_kind() || kind == self.flavour.access_kind() {
                let world = self.inside(text(&object["metadata"]["namespace"])).await?;
                world.app.wait_ready(kind, name(&object)).await?;
                // Status is written before its event.
                self.let_host_catch_up().await?;
                world.wait_no_warning(kind, name(&object)).await?;
            }
        }
        Ok(())
    }

    async fn inside(&self, namespace: &str) -> Result<World> {
        let mut world = self.clone();
        world.app = self.plane.namespace_named(namespace).await?;
        Ok(world)
    }
}

scenario!(the_feature_examples_work: cosi_v1);
async fn the_feature_examples_work(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    world.admin().create_bucket("old-archive").await?;
    let examples = [
        "classes",
        "claim",
        "rotation",
        "access-modes",
        "settings",
        "sharing",
        "undo",
        "secret-shape",
        "static-bucket",
        "backups",
        "website",
        "several-buckets",
    ];
    for example in examples {
        world.apply_example(&format!("{example}.yaml")).await?;
    }

    let rotating = world.keys("photos-rotating").await?;
    world.set("photos-rotating", "rotate", "now").await?;
    world.wait_new_keys("photos-rotating", &rotating).await?;

    world.keys("photos-uploader").await?.put("cat", "meow").await?;
    assert!(is_denied(&world.keys("photos-uploader").await?.get("cat").await));
    world.keys("photos-viewer").await?.check_read_only("cat").await?;

    let logs: Value = serde_json::from_str(&world.cli(&["status", &world.path("logs"), "-o", "json"]).await?)?;
    let settings = json!({"max-bytes": "53687091200", "expire-days": "90", "versioning": "true"});
    assert_eq!(logs["claims"][0]["bucket"]["settings"], settings);

    world.inside("sales").await?.keys("orders").await?.put("1", "tea").await?;
    world.inside("reports").await?.keys("orders").await?.check_read_only("1").await?;

    world.set("invoices", "protect", None).await?;
    world.remove("invoices").await?;
    world.cli(&["restore", &world.path("invoices")]).await?;

    let (keys, secret) = (world.keys("metrics").await?, world.app.secret("metrics").await?);
    assert!(keys.bucket.starts_with(&world.path("metrics-").replace('/', "-")));
    assert_says(&secret["rclone.conf"], &[&format!("secret_access_key = {}\n", keys.s3.secret_access_key)]);
    let thanos = &rig::documents(&secret["objstore.yml"])?[0]["config"];
    assert_eq!(format!("http://{}", text(&thanos["endpoint"])), keys.s3.endpoint);
    assert_eq!((&thanos["bucket"], &thanos["insecure"]), (&json!(keys.bucket), &json!(true)));

    let backups = world.keys("backups").await?;
    assert_eq!(world.admin().tags(&backups.bucket).await?["team"], world.app.name);
    let assets = world.keys("assets").await?;
    assets.put("uploads/logo", "owl").await?;
    assert_eq!(assets.get_anonymously("uploads/logo").await?, (200, "owl".to_owned()));
    assert!(is_denied(&assets.put("index", "text").await));
    world.keys("loki").await?.to(&world.app.secret("loki").await?["BUCKET_NAME_RULER"]).check().await?;

    assert_eq!(world.inside("library").await?.keys("archive").await?.bucket, "old-archive");
    Ok(())
}

on_stores!(the_cors_example_works: garage[cosi_v1]);
async fn the_cors_example_works(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let example = read("cors.yaml")?.replace("standard", &world.name);
    world.request_with(rig::documents(&example)?.remove(0)).await?;
    let keys = world.wait_keys("avatars").await?;
    assert!(keys.allows_origin("https://admin.example.com").await?);
    assert!(!keys.allows_origin("https://other.example.com").await?);
    Ok(())
}

scenario!(the_object_bucket_claim_example_works: rook_obc);
async fn the_object_bucket_claim_example_works(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    world.apply_example("object-bucket-claim.yaml").await?;
    world.keys("photos").await?.check().await
}

scenario!(the_v1alpha2_example_works: cosi_v2);
async fn the_v1alpha2_example_works(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    world.apply_example("cosi-v1alpha2.yaml").await?;
    let (photos, thumbnails) = (world.keys("photos").await?, world.keys("thumbnails").await?);
    assert_eq!(photos.id(), thumbnails.id());
    assert!(is_denied(&photos.put("cat", "meow").await));
    thumbnails.check().await
}

#[tokio::test]
async fn the_usage_rules_are_valid() -> Result<()> {
    if rig::has_system_tool("promtool")? {
        let rules = rig::checkout()?.join("deploy/examples/usage-rules.yaml");
        rig::run(rig::command("promtool")?.args(["check", "rules"]).arg(rules)).await?;
    }
    Ok(())
}
