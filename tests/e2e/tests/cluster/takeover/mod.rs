//! Taking over what upstream COSI and lib-bucket-provisioner leave behind, as `docs/migrating.md` describes it.
//!
//! The fixtures are on Ceph, as Rook's are. Each test has its own control plane, since `adopt` and Leases span it.

mod cosi;
mod obc;
mod rook_settings;

use kube::api::{Patch, PatchParams};
use rig::{S3, Store, run};

use crate::harness::*;

const DATA: &str = "written before the switch";

/// A world whose host has no BucketDriver yet, and so touches nothing.
async fn before_the_switch(flavour: Flavour) -> Result<Option<World>> {
    let Some(store) = Store::start("ceph-rgw").await? else { return Ok(None) };
    let plane = Plane::private(&flavour.crds().await?).await?;
    let world = World::on(flavour).host(|host| host.arg("--upstream-namespaces=cosi,rook-ceph"));
    world.plane(&plane).store(&store).bare().start().await.map(Some)
}

/// A Ceph user whose key ID is its uid.
async fn old_user(world: &World, uid: &str) -> Result<S3> {
    let user = [("uid", uid), ("display-name", uid), ("access-key", uid), ("secret-key", "the-old-secret")];
    world.admin().call("PUT", "admin/user", &user, "").await?;
    Ok(S3::new(&world.admin().endpoint, "us-east-1", uid, "the-old-secret"))
}

/// Whoever owns them, sorted.
async fn all_buckets(world: &World) -> Result<Vec<String>> {
    let mut names: Vec<String> = serde_json::from_str(&world.admin().call("GET", "admin/bucket", &[], "").await?)?;
    names.sort();
    Ok(names)
}

/// Both upstreams let a user into a bucket that it does not own with one policy statement.
async fn let_in(world: &World, user: &S3, bucket: &str) -> Result<()> {
    let (uid, arn) = (&user.access_key_id, format!("arn:aws:s3:::{bucket}"));
    let principal = json!({"AWS": [format!("arn:aws:iam:::user/{uid}")]});
    let resources = [format!("{arn}/*"), arn];
    let statement =
        json!({"Sid": uid, "Effect": "Allow", "Principal": principal, "Action": ["s3:*"], "Resource": resources});
    let policy = json!({"Version": "2012-10-17", "Statement": [statement]});
    world.admin().call("PUT", bucket, &[("policy", "")], &policy.to_string()).await.map(drop)
}

/// Stores `object` as its old controller would have, status included.
pub async fn leave(world: &World, object: Value, finalizers: &[&str], status: Value) -> Result<Value> {
    let stored = world.app.apply(merged(object, json!({"metadata": {"finalizers": finalizers}}))).await?.remove(0);
    if !status.is_null() {
        let patch = Patch::Merge(json!({"status": status}));
        world
            .app
            .api(text(&stored["kind"]))
            .await?
            .patch_status(name(&stored), &PatchParams::default(), &patch)
            .await?;
    }
    Ok(stored)
}

struct Plan(Value);

impl Plan {
    /// Runs `bucketwright adopt`, and checks that it wrote nothing and that its text is fit to apply.
    async fn of(world: &World) -> Result<Self> {
        let versions = async || -> Result<Vec<Value>> {
            let objects =
                [world.app.list(world.flavour.claim_kind()).await?, world.app.list(world.flavour.bucket_kind()).await?];
            Ok(objects.concat().iter().map(|object| object["metadata"]["resourceVersion"].clone()).collect())
        };
        let before = versions().await?;
        let yaml = run(world.plane.command(rig::binary()?)?.arg("adopt")).await?;
        eprintln!("{yaml}");
        let folder = rig::scratch()?;
        let file = folder.path().join("drivers.yaml");
        std::fs::write(&file, yaml)?;
        world.plane.kubectl(&["apply", "--dry-run=server", "-f", &file.to_string_lossy()]).await?;
        let json = run(world.plane.command(rig::binary()?)?.args(["adopt", "-o", "json"])).await?;
        assert_eq!(versions().await?, before);
        Ok(Self(serde_json::from_str(&json)?))
    }

    #[track_caller]
    fn assert_says(&self, kind: &str, name: &str, verdict: &str, words: &str) {
        let is_it =
            |finding: &&Value| finding["kind"] == kind && text(&finding["name"]).rsplit('/').next() == Some(name);
        let finding = self.0["objects"]
            .as_array()
            .unwrap()
            .iter()
            .find(is_it)
            .unwrap_or_else(|| panic!("nothing on {kind} {name}"));
        assert!(finding["verdict"] == verdict && text(&finding["why"]).contains(words), "{finding}");
    }

    /// Applies the printed Ceph driver's aliases, with the address and Secret that an admin would fill in.
    async fn apply_driver(&self, world: &World) -> Result<()> {
        let is_ceph = |driver: &&Value| driver["spec"]["source"]["bundled"] == "ceph-rgw";
        let printed: Vec<_> = self.0["bucketDrivers"].as_array().unwrap().iter().filter(is_ceph).collect();
        assert_eq!(printed.len(), 1, "one store needs one driver");
        world
            .system
            .apply(merged(world.driver.clone(), json!({"spec": {"aliases": printed[0]["spec"]["aliases"]}})))
            .await?;
        world.system.wait_ready("BucketDriver", &world.name).await.map(drop)
    }
}

/// Waits until the Secret is owned by its access and has lost upstream's finalizer.
pub async fn wait_adopted(world: &World, kind: &str, name: &str) -> Result<()> {
    let is_adopted = |object: &Value| {
        let metadata = &object["metadata"];
        metadata["finalizers"][0].is_null()
            && metadata["ownerReferences"][0]["name"] == name
            && metadata["labels"]["bucketwright.io/managed"] == "true"
    };
    world.app.wait(kind, name, is_adopted).await.map(drop)
}

/// The old key lasts out the overlap and then ends, and the new one reaches what the old one wrote.
async fn rotate_adopted(world: &World, name: &str, old: &Keys) -> Result<Keys> {
    world.annotate(world.flavour.access_kind(), name, "bucketwright.io/rotate", "1").await?;
    let new = world.wait_new_keys(name, old).await?;
    eventually("the adopted key to be revoked", || old.check_revoked()).await?;
    assert_eq!(new.get("data").await?, DATA);
    new.check().await?;
    Ok(new)
}

/// Stops the host and runs the commands of the manual's section on handing back.
pub(crate) async fn hand_back(world: &World) -> Result<()> {
    world.host.terminate().await?;
    let kinds = match world.flavour.api {
        Api::Obc => "KINDS=objectbucketclaims BUCKETS=objectbuckets",
        _ => "KINDS=bucketclaims,bucketaccesses BUCKETS=buckets",
    };
    world.follow_manual("migrating.md", "## Handing back", 0..1, kinds).await?;
    assert_eq!(world.access_records().await?, [] as [Value; 0]);
    assert_eq!(world.buckets().await?, [] as [Value; 0], "a record is left");
    Ok(())
}
