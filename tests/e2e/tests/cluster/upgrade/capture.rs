//! Makes a fixture, by using every feature of a release and then stopping it.

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use parking_lot::Mutex;
use rig::S3;

use super::{
    fixture::{self, DATA, Facts, Fixture, Key, PREFIX, Rights, StoreWrite, api_name},
    site::Site,
};
use crate::{harness::*, takeover::hand_back};

/// Ends within [`super::DOWNTIME`].
const BRIEF: &str = "20m";

#[tokio::test]
#[ignore = "writes a fixture; docs/testing.md says when"]
async fn write_fixture() -> Result<()> {
    let setting = |name| env::var(name).with_context(|| format!("set {name}, as docs/testing.md describes"));
    let (dist, release) = (rig::checkout()?.join(setting("DIST")?), fixture::releases()?.join(setting("RELEASE")?));
    ensure!(!release.exists(), "{} exists, and a release's fixture is never changed", release.display());
    let crds = async |args: &[&str]| rig::run(rig::command(dist.join("bucketwright"))?.arg("crds").args(args)).await;
    let own = crds(&[]).await?;
    fs::create_dir_all(&release)?;
    fs::write(release.join("crds.yaml"), &own)?;

    for flavour in [Flavour::cosi_v1(), Flavour::our_cosi_v2(), Flavour::obc()] {
        let folder = release.join(api_name(flavour.api));
        let all = crds(&["--api", api_name(flavour.api)]).await?;
        let of_api: Vec<_> = all.split("---\n").filter(|crd| !own.contains(crd)).collect();
        fs::create_dir(&folder)?;
        fs::write(folder.join("crds.yaml"), of_api.join("---\n"))?;
        capture(flavour, &dist, &fixture::crds(&release, flavour.api)?).await?.save(&folder)?;
    }
    Ok(())
}

async fn capture(flavour: Flavour, dist: &Path, crds: &str) -> Result<Fixture> {
    let site = Site::start(flavour.api).await?;
    let writes = record_writes(&site);
    let [binary, drivers]: [PathBuf; 2] = ["bucketwright", "drivers"].map(|name| dist.join(name));
    let world = site.world(flavour, &Plane::private(crds).await?).named("upgrade");
    let world = world.host(move |host| host.binary(&binary).driver_dir(&drivers)).start().await?;
    let admin = S3 { endpoint: site.front.url.clone(), ..world.admin() };
    let mut past = Past { world: &world, admin, keys: Vec::new(), due: Vec::new(), kept: Vec::new() };

    past.take_over().await?;
    past.rotate().await?;
    past.limit_and_shape().await?;
    past.govern().await?;
    past.share().await?;
    past.import().await?;
    past.delete().await?;
    let leaving = past.obtain("leaving", &[], &[]).await?;
    world.let_host_catch_up().await?;
    ensure!(world.host.terminate().await?.success());
    world.delete("leaving").await?;
    past.due.extend([leaving.id().to_owned(), leaving.bucket]);

    let Past { mut keys, due, kept, .. } = past;
    for key in &mut keys {
        key.rights = Rights::of(&key.at(site.back_door())).await?;
    }
    keys.retain(|key| key.rights != Rights::default());
    let facts = Facts { world: world.name.clone(), stopped_at: jiff::Timestamp::now(), keys, due, kept };
    let store_writes = writes.lock().clone();
    Ok(Fixture { facts, objects: objects(&world).await?, store_writes })
}

fn record_writes(site: &Site) -> Arc<Mutex<Vec<StoreWrite>>> {
    let writes = Arc::new(Mutex::new(Vec::new()));
    let log = writes.clone();
    site.front.script(move |call| {
        let (log, write) = (log.clone(), call.is_write().then(|| StoreWrite::of(&call)));
        async move {
            let mut answer = call.pass().await;
            let has_landed = answer.response().is_some_and(|response| response.status().is_success());
            log.lock().extend(write.filter(|_| has_landed));
            answer
        }
    });
    writes
}

async fn objects(world: &World) -> Result<Vec<Value>> {
    let flavour = world.flavour;
    let mut kinds = vec!["Namespace", "BucketDriver", flavour.class_kind()];
    kinds.extend((flavour.api != Api::Obc).then_some("BucketAccessClass"));
    kinds.extend([flavour.claim_kind(), flavour.access_kind(), flavour.bucket_kind(), "AccessRecord"]);
    kinds.extend(["Secret", "ConfigMap", "Event"]);
    kinds.dedup();
    let mut objects = Vec::new();
    for kind in kinds {
        let mut list: Value = serde_json::from_str(
            &world.plane.kubectl(&["get", kind, "--all-namespaces", "--show-managed-fields", "-o=json"]).await?,
        )?;
        objects.append(list["items"].as_array_mut().context("not a list")?);
    }
    objects.retain(|object| match text(&object["kind"]) {
        // Its UID is the cluster's name in every record and mark.
        "Namespace" => name(object) == "kube-system" || name(object).starts_with(&world.name),
        "Event" => object["type"] == "Warning",
        _ => object["metadata"]["namespace"] != "kube-system",
    });
    for object in &mut objects {
        // etcd holds none.
        object["metadata"].as_object_mut().context("no metadata")?.remove("resourceVersion");
    }
    Ok(objects)
}

/// What users did with the release, and what the test must know of it.
struct Past<'a> {
    world: &'a World,
    admin: S3,
    keys: Vec<Key>,
    due: Vec<String>,
    kept: Vec<String>,
}

impl Past<'_> {
    fn note(&mut self, tenant: &World, secret: &str, keys: &Keys) {
        self.keys.push(Key {
            namespace: tenant.app.name.clone(),
            secret: secret.to_owned(),
            id: keys.id().to_owned(),
            secret_key: keys.s3.secret_access_key.clone(),
            bucket: keys.bucket.clone(),
            rights: Rights::default(),
        });
    }

    /// Waits for the keys in this Secret, and puts data in their bucket.
    async fn fill(&mut self, name: &str) -> Result<Keys> {
        let keys = self.world.wait_keys(name).await?;
        self.note(self.world, name, &keys);
        self.admin.put(&keys.bucket, DATA.0, DATA.1).await.map(|()| keys)
    }

    async fn obtain(&mut self, name: &str, class: &[(&str, &str)], own: &[(&str, &str)]) -> Result<Keys> {
        self.world.obtain(name, class, own).await?;
        self.fill(name).await
    }

    /// Leaves a claim as another provisioner would, with no record and no mark, for the release to take over.
    async fn take_over(&mut self) -> Result<()> {
        let world = self.world;
        let keys = self.obtain("inherited", &[], &[]).await?;
        hand_back(world).await?;
        self.admin.call("DELETE", &keys.bucket, &[("tagging", "")], "").await?;
        let unmarked = json!({"metadata": {"labels": null, "annotations": null}});
        world.app.patch("Secret", "inherited", unmarked.clone()).await?;
        if world.flavour.api == Api::Obc {
            world.app.patch("ConfigMap", "inherited", unmarked).await?;
            let as_rook = json!({"spec": {"additionalState": {"cephUser": keys.id()}}});
            world.app.patch("ObjectBucket", name(&world.bucket_of("inherited").await?), as_rook).await?;
        }
        world.host.restart().await?;
        world.system.apply(&world.driver).await?;
        let is_ours = |secret: &Value| secret["metadata"]["labels"]["bucketwright.io/managed"] == "true";
        world.app.wait("Secret", "inherited", is_ours).await?;
        assert_eq!(world.wait_keys("inherited").await?.id(), keys.id());
        Ok(())
    }

    async fn rotate(&mut self) -> Result<()> {
        let world = self.world;
        self.obtain("plain", &[], &[]).await?;
        for (name, overlap) in [("mid-overlap", "12h"), ("overlap-ends", BRIEF)] {
            let old = self.obtain(name, &[("rotate-every", "30d"), ("rotation-overlap", overlap)], &[]).await?;
            world.set(name, "rotate", "before the upgrade").await?;
            self.note(world, name, &world.wait_new_keys(name, &old).await?);
            self.due.extend((overlap == BRIEF).then(|| old.id().to_owned()));
        }
        let held = self.obtain("lost-secret", &[], &[]).await?;
        world.app.delete("Secret", "lost-secret").await?;
        self.note(world, "lost-secret", &world.wait_new_keys("lost-secret", &held).await?);
        Ok(())
    }

    async fn limit_and_shape(&mut self) -> Result<()> {
        let read_only = [("access-mode", "ReadOnly")];
        // Only under v1alpha2 must an access name its mode.
        let asked = if self.world.flavour.api == Api::CosiV2 { &read_only[..] } else { &[] };
        self.obtain("read-only", &read_only, asked).await?;
        self.obtain("write-only", &[], &[("access-mode", "WriteOnly")]).await?;
        let class = [("secret-labels", "team=books"), ("secret-template.url", "s3://{{ BUCKET_NAME }}")];
        let own = [("secret-annotations", "reload=true"), ("secret-template.user", "{{ AWS_ACCESS_KEY_ID }}")];
        self.obtain("shaped", &class, &own).await?;
        let class = [("max-size", "1Gi"), ("expire-after", "90d"), ("name-prefix", "{namespace}-{claim}")];
        self.obtain("settings", &class, &[("max-size", "5Mi"), ("versioning", "true")]).await.map(drop)
    }

    async fn govern(&mut self) -> Result<()> {
        let world = self.world;
        let class = [("namespace-max-buckets", "5"), ("namespace-max-size", "5Gi"), ("max-size", "1Gi")];
        self.obtain("budgeted", &class, &[]).await?;
        let own = [("tags", "team=books"), ("lifecycle", "prefix=tmp/ expire=7d")];
        self.obtain("ruled", &[("encryption", "store")], &own).await?;
        self.obtain("confined", &[], &[("prefix", PREFIX)]).await?;
        if world.flavour.api != Api::CosiV2 {
            self.obtain("several", &[], &[("further-claims", "plain")]).await?;
        }
        let leaked = self.obtain("leaked", &[], &[]).await?;
        world.set("leaked", "revoke", "before the upgrade").await?;
        self.note(world, "leaked", &world.wait_new_keys("leaked", &leaked).await?);
        eventually("the leaked key to end", || leaked.check_revoked()).await
    }

    async fn share(&mut self) -> Result<()> {
        let (world, guest) = (self.world, self.world.neighbour("guest").await?);
        self.obtain("shared", &[], &[("share-with", &format!("{}=ReadOnly", guest.app.name))]).await?;
        let options = [("shared-from", &*format!("{}/shared", world.app.name)), ("access-mode", "ReadOnly")];
        guest.order_access("visitor", "shared", &world.name, &options).await?;
        self.note(&guest, "visitor", &guest.wait_keys("visitor").await?);
        if world.flavour.api != Api::CosiV2 {
            return Ok(());
        }
        let several = json!({"spec": {"multiBucketAccess": "MultipleBuckets"}});
        world.app.apply(merged(world.access_class("several", json!({})), several)).await?;
        let targets = json!([
            {"bucketClaimName": "plain", "accessMode": "ReadWrite", "accessSecretName": "job"},
            {"bucketClaimName": "shared", "accessMode": "ReadOnly", "accessSecretName": "job-input"},
        ]);
        world.app.apply(merged(world.access("job", "", "several"), json!({"spec": {"bucketClaims": targets}}))).await?;
        self.note(world, "job", &world.wait_keys("job").await?);
        self.note(world, "job-input", &world.keys("job-input").await?);
        Ok(())
    }

    /// Buckets that were on the store before any claim.
    async fn import(&mut self) -> Result<()> {
        let world = self.world;
        self.admin.create_bucket("imported").await?;
        self.kept.push("imported".to_owned());
        let quota = json!({"bucketwright.io/max-size": "1Gi"});
        if world.flavour.api != Api::Obc {
            let mut bucket = world.static_bucket("imported", "imported", "Retain", "imported");
            if world.flavour.api == Api::CosiV1 {
                bucket["spec"]["bucketClassName"] = world.add_class("Retain", quota).await?.into();
            }
            world.app.apply(bucket).await?;
            world.request_with(world.static_claim("imported", "imported")).await?;
            return self.fill("imported").await.map(drop);
        }
        let adopting = merged(quota, json!({"bucketwright.io/adopt-existing": "imported"}));
        let claim = world.claim("imported", &world.add_class("Retain", adopting).await?);
        world.app.apply(merged(claim, json!({"spec": {"bucketName": "imported"}}))).await?;
        self.fill("imported").await?;

        self.admin.create_bucket("lent").await?;
        self.kept.push("lent".to_owned());
        let lending = json!({"bucketName": "lent", "bucketwright.io/access-mode": "ReadOnly"});
        world.app.apply(world.claim("lent", &world.add_class("Delete", lending).await?)).await?;
        self.fill("lent").await.map(drop)
    }

    /// Claims that are gone or going, whose data is not.
    async fn delete(&mut self) -> Result<()> {
        let (world, kind) = (self.world, self.world.flavour.claim_kind());
        for (name, window) in [("undoable", "7d"), ("window-ends", BRIEF)] {
            let keys = self.obtain(name, &[("undo-window", window)], &[]).await?;
            world.remove(name).await?;
            self.due.extend((window == BRIEF).then_some(keys.bucket));
        }
        world.order("retained", &world.classes_with("Retain", &[]).await?, &[]).await?;
        let retained = self.fill("retained").await?;
        self.kept.push(retained.bucket);
        world.remove("retained").await?;

        self.obtain("protected", &[], &[("protect", "true")]).await?;
        world.app.delete(kind, "protected").await?;
        world.wait_warning(kind, "protected", &["protect"]).await.map(drop)
    }
}
