//! Object lock and keys that keep versions, with real backup tools.

use std::{fs, path::Path};

use jiff::{SignedDuration, Timestamp};
use tokio::process::Command;

use super::*;

/// A backup tool with this key, as `docs/recipes.md` sets it up.
fn tool(name: &str, keys: &Keys, folder: &Path) -> Result<Command> {
    let (mut command, s3) = (rig::command(name)?, &keys.s3);
    command.current_dir(folder).env("HOME", folder).env_remove("AWS_CA_BUNDLE").envs([
        ("AWS_ACCESS_KEY_ID", &*s3.access_key_id),
        ("AWS_SECRET_ACCESS_KEY", &s3.secret_access_key),
        ("AWS_DEFAULT_REGION", &s3.region),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("RESTIC_REPOSITORY", &format!("s3:{}/{}/restic", s3.endpoint, keys.bucket)),
        ("RESTIC_PASSWORD", "password"),
        ("RCLONE_S3_PROVIDER", "Other"),
        ("RCLONE_S3_ACCESS_KEY_ID", &s3.access_key_id),
        ("RCLONE_S3_SECRET_ACCESS_KEY", &s3.secret_access_key),
        ("RCLONE_S3_ENDPOINT", &s3.endpoint),
        ("RCLONE_S3_REGION", &s3.region),
        ("RCLONE_S3_NO_CHECK_BUCKET", "true"),
        ("RCLONE_RETRIES", "1"),
    ]);
    Ok(command)
}

impl Keys {
    /// The key and the id of every version and delete marker.
    async fn versions(&self) -> Result<Vec<(String, String)>> {
        let listing = self.s3.call("GET", &self.bucket, &[("versions", "")], "").await?;
        let texts = |name: &str| -> Vec<String> {
            listing
                .split(&format!("<{name}>"))
                .skip(1)
                .filter_map(|rest| Some(rest.split_once('<')?.0.to_owned()))
                .collect()
        };
        Ok(texts("Key").into_iter().zip(texts("VersionId")).collect())
    }
}

on_stores!(a_wiped_repository_comes_back: minio[cosi_v1], older_ceph[rook_obc]);
async fn a_wiped_repository_comes_back(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let history = if world.store.driver == "minio" { ("object-lock", "governance:1d") } else { ("versioning", "true") };
    let keys = world.obtain("backups", &[history, ("keep-versions", "true")], &[]).await?;
    let scratch = rig::scratch()?;
    let folder = scratch.path();
    let run = async |name: &str, args: &[&str]| rig::run(tool(name, &keys, folder)?.args(args)).await;
    let remote = format!(":s3:{}", keys.bucket);
    fs::create_dir(folder.join("data"))?;
    fs::write(folder.join("data/ledger"), "42")?;
    run("restic", &["init"]).await?;
    run("restic", &["backup", "data"]).await?;
    run("restic", &["restore", "latest", "--target=first"]).await?;
    run("rclone", &["sync", "data", &format!("{remote}/files")]).await?;
    run("rclone", &["copy", &format!("{remote}/files"), "second/data"]).await?;

    // A store may give its times in whole seconds.
    let before = Timestamp::now() + SignedDuration::from_secs(1);
    eventually("a later second", || async {
        ensure!(Timestamp::now() > before + SignedDuration::from_secs(1));
        Ok(())
    })
    .await?;
    keys.put("restic/config", "ransom").await?;
    keys.put("files/ledger", "ransom").await?;
    run("rclone", &["delete", &remote]).await?;
    assert_eq!(keys.s3.objects(&keys.bucket).await?, [""; 0]);
    let versions = keys.versions().await?;
    assert!(versions.len() > 10, "{versions:?}");
    for (key, id) in &versions {
        let path = format!("{}/{key}", keys.bucket);
        let bypass = [("x-amz-bypass-governance-retention", "true")];
        let deleted = keys.s3.call_with("DELETE", &path, &[("versionId", id)], &bypass, "").await;
        assert!(deleted.is_err(), "{key} was destroyed");
    }
    let suspend = "<VersioningConfiguration><Status>Suspended</Status></VersioningConfiguration>";
    assert!(is_denied(&keys.s3.call("PUT", &keys.bucket, &[("versioning", "")], suspend).await));
    assert!(is_denied(&keys.s3.call("DELETE", &keys.bucket, &[("lifecycle", "")], "").await));
    assert_eq!(keys.versions().await?, versions);

    run("rclone", &["copy", &format!("--s3-version-at={before}"), &remote, "recovered"]).await?;
    run("restic", &["--repo=recovered/restic", "restore", "latest", "--target=third"]).await?;
    for file in ["first/data/ledger", "second/data/ledger", "third/data/ledger", "recovered/files/ledger"] {
        assert_eq!(fs::read_to_string(folder.join(file))?, "42", "{file}");
    }
    Ok(())
}

on_stores!(a_lock_only_grows_and_outlives_its_claim: minio[cosi_v1, cosi_v2, obc]);
async fn a_lock_only_grows_and_outlives_its_claim(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let kind = world.flavour.claim_kind();
    let class = [("object-lock", "governance:1d"), ("object-lock-ceiling", "governance:9d")];
    let keys = world.obtain("app", &class, &[]).await?;
    keys.put("ledger", "42").await?;
    world.set("app", "object-lock", "governance:5d").await?;
    world.wait_configuration(&keys, "object-lock", "<Days>5</Days>").await?;
    for (refused, why) in [("governance:2d", "can't shorten"), ("compliance:5d", "at most governance:9d")] {
        world.set("app", "object-lock", refused).await?;
        world.wait_warning(kind, "app", &["object-lock", why]).await?;
    }
    world.set("app", "object-lock", None).await?;
    world.wait_no_warning(kind, "app").await?;
    assert_says(&world.configuration(&keys, "object-lock").await, &["<Days>5</Days>"]);

    let bucket = world.bucket_of("app").await?;
    world.remove("app").await?;
    keys.check_revoked().await?;
    let said = eventually("the claim's last event", || async {
        let events = world.app.events(kind, "app").await?;
        let event = events.into_iter().find(|event| event.reason.as_deref() == Some("BucketLocked"));
        event.and_then(|event| event.message).ok_or_else(|| anyhow::anyhow!("there is none"))
    })
    .await?;
    let end = Timestamp::now() + SignedDuration::from_hours(5 * 24);
    assert_says(&said, &[&end.to_string()[..4]]);
    world.app.get(world.flavour.bucket_kind(), name(&bucket)).await?;
    assert_eq!(world.admin().get(&keys.bucket, "ledger").await?, "42");
    assert_eq!(calls::count(&world.store_proxy, calls::is_bucket_delete), 0);
    Ok(())
}

on_stores!(a_deletion_finishes_by_itself_when_the_last_hold_ends: minio[cosi_v1, obc]);
async fn a_deletion_finishes_by_itself_when_the_last_hold_ends(world: WorldBuilder) -> Result<()> {
    let world = world.start().await?;
    let keys = world.obtain("app", &[("object-lock", "governance:1d")], &[]).await?;
    keys.put("ledger", "42").await?;
    let (kind, bucket) = (world.flavour.bucket_kind(), world.bucket_of("app").await?);
    world.remove("app").await?;
    // An admin who deletes the Bucket ends our wait, and still can't override the store's.
    world.app.delete(kind, name(&bucket)).await?;
    world.wait_warning(kind, name(&bucket), &["can't be purged yet", "until"]).await?;
    assert_eq!(world.admin().get(&keys.bucket, "ledger").await?, "42");

    // A day is too long to wait, so the store's admin lifts the retention.
    let admin = Keys { s3: world.admin(), ..keys };
    for (key, id) in admin.versions().await? {
        let (path, bypass) = (format!("{}/{key}", admin.bucket), [("x-amz-bypass-governance-retention", "true")]);
        admin.s3.call_with("DELETE", &path, &[("versionId", &id)], &bypass, "").await?;
    }
    world.wait_nothing_left().await
}
