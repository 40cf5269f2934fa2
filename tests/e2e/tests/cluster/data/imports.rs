//! A class's defaults are for the buckets that it makes.

use super::*;

const QUOTA: u64 = 50 << 30;

on_stores!(the_defaults_of_a_class_leave_an_imported_bucket_as_it_was: minio[cosi_v1, obc]);
async fn the_defaults_of_a_class_leave_an_imported_bucket_as_it_was(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let (admin, bucket) = (world.admin(), rig::unique("archive"));
    admin.create_bucket(&bucket).await?;
    let quota = json!({"size": QUOTA, "quota": QUOTA, "quotatype": "hard"}).to_string();
    admin.call("PUT", "minio/admin/v3/set-bucket-quota", &[("bucket", &bucket)], &quota).await?;
    let settings = async || {
        let quota = admin.call("GET", "minio/admin/v3/get-bucket-quota", &[("bucket", &bucket)], "").await?;
        let versioning = admin.call("GET", &bucket, &[("versioning", "")], "").await?;
        let expiry = admin.call("GET", &bucket, &[("lifecycle", "")], "").await.ok();
        anyhow::Ok((quota, versioning, expiry))
    };
    let before = settings().await?;

    for (option, value) in [("max-size", "1Mi"), ("versioning", "true"), ("expire-after", "30d")] {
        world.annotate(world.flavour.class_kind(), &world.name, &ours(option), value).await?;
    }
    let claim = if world.flavour.api == Api::Obc {
        world.annotate("StorageClass", &world.name, &ours("adopt-existing"), bucket.as_str()).await?;
        merged(world.claim("imported", &world.name), json!({"spec": {"bucketName": bucket, "generateBucketName": ""}}))
    } else {
        world.app.apply(world.static_bucket(&bucket, &bucket, "Delete", "imported")).await?;
        world.static_claim("imported", &bucket)
    };
    let (imported, made) = (world.provision_with(claim).await?, world.provision("made").await?);

    assert_eq!(settings().await?, before);
    let large = "x".repeat(2 << 20);
    imported.put("large", &large).await?;
    assert!(made.put("large", &large).await.is_err(), "a new bucket of the class gets its quota");
    Ok(())
}
