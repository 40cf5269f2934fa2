//! Two teams that have the `edit` role in their namespaces, and kubectl.

use std::{env, fs, os::unix::fs::symlink, path::PathBuf};

use super::*;

struct Team {
    world: World,
    kubeconfig: PathBuf,
    folder: tempfile::TempDir,
}

impl Team {
    async fn onboard(admin: &World, name: &str) -> Result<Self> {
        let mut world = admin.clone();
        world.app = admin.plane.namespace_named(name).await?;
        world
            .app
            .apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "developer"}}))
            .await?;
        let account = format!("--serviceaccount={name}:developer");
        admin.plane.kubectl(&["create", "rolebinding", "edit", "--clusterrole=edit", &account, "-n", name]).await?;
        let kubeconfig = admin.plane.kubeconfig_for(name, "developer", &admin.plane.url).await?;
        let team = Self { world, kubeconfig, folder: rig::scratch()? };
        symlink(rig::binary()?, team.folder.path().join("kubectl-bucketwright"))?;
        let kind = admin.flavour.claim_kind().to_lowercase();
        for verb in ["create", "list"] {
            eventually("the role to take effect", || async { team.kubectl(&["auth", "can-i", verb, &kind]).await })
                .await?;
        }
        Ok(team)
    }

    async fn kubectl(&self, args: &[&str]) -> Result<String> {
        let mut kubectl = self.world.plane.command("kubectl")?;
        let path = env::join_paths([self.folder.path().to_owned(), "/usr/bin".into()])?;
        kubectl.env("KUBECONFIG", &self.kubeconfig).env("PATH", path);
        rig::run(kubectl.args(args).args(["-n", &self.world.app.name])).await
    }

    async fn apply(&self, manifest: Value) -> Result<()> {
        let file = self.folder.path().join("manifest.json");
        fs::write(&file, manifest.to_string())?;
        self.kubectl(&["apply", "-f", &file.to_string_lossy()]).await.map(drop)
    }

    /// A claim and its access. With `""` they name no class at all.
    async fn order(&self, name: &str, class: &str) -> Result<()> {
        let world = &self.world;
        let access = (world.flavour.api != Api::Obc).then(|| world.access(name, name, class));
        for mut manifest in [world.claim(name, class)].into_iter().chain(access) {
            manifest["spec"].as_object_mut().unwrap().retain(|_, value| value != "");
            self.apply(manifest).await?;
        }
        Ok(())
    }

    async fn annotate(&self, kind: &str, name: &str, key: &str, value: &str) -> Result<()> {
        self.kubectl(&["annotate", "--overwrite", kind, name, &format!("{}={value}", ours(key))]).await.map(drop)
    }

    async fn summary(&self, kind: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        self.world.wait_summary(kind, name, holds).await?;
        Ok(summary_in(&serde_json::from_str(&self.kubectl(&["get", kind, name, "-o", "json"]).await?)?))
    }

    async fn wait_told(&self, kind: &str, name: &str, words: &[&str]) -> Result<()> {
        self.world.wait_warning(kind, name, words).await?;
        assert_says(&self.kubectl(&["get", "events", "--field-selector=type=Warning"]).await?, words);
        Ok(())
    }
}

scenario!(each_team_has_and_sees_only_its_own: cosi_v1, our_cosi_v2, rook_obc);
async fn each_team_has_and_sees_only_its_own(flavour: Flavour) -> Result<()> {
    let plane = Plane::private(&flavour.crds().await?).await?;
    let store = rig::Store::start("garage").await?.unwrap();
    let admin = World::on(flavour).plane(&plane).store(&store).named("platform").bare();
    let admin = admin.host(|host| host.arg("--usage-interval=1s")).start().await?;
    let mut roles = rig::command("helm")?;
    roles.args(["template", "--show-only=templates/tenant-roles.yaml"]).arg(rig::checkout()?.join("deploy/chart"));
    admin.system.apply(rig::run(&mut roles).await?).await?;
    admin.system.apply(&admin.driver).await?;
    let standard = json!({
        ours("default-class"): "true", ours("allowed-namespaces"): "team-*", ours("max-size"): "1Gi",
        ours("expire-after"): "30d", ours("undo-window"): "7d", ours("namespace-max-buckets"): "1, team-big=2",
    });
    admin.app.apply(admin.class("standard", "Delete", standard)).await?;
    admin.app.apply(admin.class("gold", "Delete", json!({ours("namespace-selector"): "tier=gold"}))).await?;
    if flavour.api != Api::Obc {
        admin.app.apply(admin.access_class("standard", json!({ours("default-class"): "true"}))).await?;
        admin.app.apply(admin.access_class("gold", json!({}))).await?;
    }
    let (big, small) = (Team::onboard(&admin, "team-big").await?, Team::onboard(&admin, "team-small").await?);
    admin.plane.kubectl(&["label", "namespace", "team-big", "tier=gold"]).await?;

    see_classes(&admin, &big, &small).await?;
    let keys = use_defaults_within_budgets(&admin, &big, &small).await?;
    see_own_bucket(&big, &small, &keys).await?;
    go_by_labels(&admin, &small).await
}

async fn see_classes(admin: &World, big: &Team, small: &Team) -> Result<()> {
    // A plugin takes its arguments before kubectl's flags.
    assert_says(&big.kubectl(&["bucketwright", "status"]).await?, &["standard (default)", "\ngold "]);
    let report: Value = serde_json::from_str(&small.kubectl(&["bucketwright", "status", "-o", "json"]).await?)?;
    let classes = report["classes"].as_array().unwrap().iter().filter(|it| it["kind"] == admin.flavour.class_kind());
    assert_eq!(classes.map(|class| text(&class["name"])).collect::<Vec<_>>(), ["standard"]);
    if admin.flavour.api == Api::Obc {
        assert_says(&small.kubectl(&["get", "storageclass", "gold", "-o", "yaml"]).await?, &["tier=gold"]);
    } else {
        assert_says(&small.kubectl(&["get", "bucketclasses"]).await?, &["NAMESPACES", "team-*", "tier=gold"]);
        admin.set_on_class("standard", "allowed-namespaces", "team-big,team-small").await?;
        assert_says(&small.kubectl(&["get", "bucketclasses"]).await?, &["team-big,team-small"]);
    }
    Ok(())
}

async fn use_defaults_within_budgets(admin: &World, big: &Team, small: &Team) -> Result<Keys> {
    let claim = admin.flavour.claim_kind();
    for (team, name) in [(big, "photos"), (big, "second"), (small, "notes")] {
        team.order(name, "").await?;
        team.world.wait_keys(name).await?.check().await?;
    }
    admin.set_on_class("gold", "default-class", "true").await?;
    // The controller has seen the class once it follows a later edit of it.
    admin.set_on_class("gold", "allowed-namespaces", "nobody").await?;
    big.order("probe", "gold").await?;
    big.wait_told(claim, "probe", &["not for the namespace team-big"]).await?;
    big.world.remove("probe").await?;
    small.order("extra", "").await?;
    small.wait_told(claim, "extra", &["is the default: gold and standard"]).await?;
    small.world.wait_no_warning(claim, "notes").await?;
    admin.set_on_class("gold", "default-class", Value::Null).await?;
    admin.set_on_class("gold", "allowed-namespaces", Value::Null).await?;

    small.wait_told(claim, "extra", &["allows the namespace team-small 1 buckets"]).await?;
    // Its data is in the undo window, and still counts.
    small.world.remove("notes").await?;
    small.wait_told(claim, "extra", &["That includes 1 kept from deleted claims"]).await?;
    admin.set_on_class("standard", "namespace-max-buckets", "2").await?;
    small.world.wait_keys("extra").await?.check().await?;
    big.world.keys("photos").await
}

async fn see_own_bucket(big: &Team, small: &Team, keys: &Keys) -> Result<()> {
    let flavour = big.world.flavour;
    let (claim, access) = (flavour.claim_kind(), flavour.access_kind());
    keys.put("cat", "meow").await?;
    big.annotate(claim, "photos", "share-with", "team-small=ReadOnly").await?;
    small
        .world
        .order_access("cats", "photos", "standard", &[("shared-from", "team-big/photos"), ("access-mode", "ReadOnly")])
        .await?;
    small.world.wait_keys("cats").await?.check_read_only("cat").await?;

    let mut summary =
        big.summary(claim, "photos", |it| it["usage"]["bytes"] == 4 && it["sharedWith"].is_array()).await?;
    summary.as_object_mut().unwrap().remove("key");
    let expected = json!({
        "bucket": keys.bucket, "deletionPolicy": "Delete", "undoWindow": "7d", "usage": {"bytes": 4, "objects": 1},
        "settings": {"max-size": "1Gi", "expire-after": "30d"},
        "sharedWith": [{"namespace": "team-small", "name": "cats", "mode": "ReadOnly"}],
    });
    assert_eq!(summary, expected);
    let of_consumer = small.summary(access, "cats", |it| it["key"]["mode"] == "ReadOnly").await?;
    assert_eq!(of_consumer.as_object().unwrap().keys().collect::<Vec<_>>(), ["bucket", "key"]);
    assert!(of_consumer["key"]["issuedAt"].is_string());
    if flavour.api != Api::Obc {
        assert_says(
            &big.kubectl(&["get", claim, "photos", "-o", "wide"]).await?,
            &[&keys.bucket, " 1Gi ", " 30d ", " 7d "],
        );
        assert_says(&big.kubectl(&["get", access, "photos", "-o", "wide"]).await?, &["KEY-AGE", "ReadWrite"]);
    }
    let tree = big.kubectl(&["bucketwright", "status", "photos", "--check"]).await?;
    assert_says(&tree, &[&keys.bucket, "Undo window: 7d", "Shared with: team-small/cats (ReadOnly)", "Key: "]);

    for kind in [flavour.bucket_kind(), "accessrecords"] {
        assert_says(&small.kubectl(&["get", kind]).await.unwrap_err().to_string(), &["Forbidden"]);
    }
    let (other, seen) = (
        big.world.keys("second").await?,
        small.kubectl(&["get", &format!("{claim},{access},events"), "-o", "yaml"]).await?,
    );
    assert!(!seen.contains(&other.bucket) && !seen.contains(keys.id()));
    assert_says(
        &small.kubectl(&["bucketwright", "preview", "claim", "extra"]).await.unwrap_err().to_string(),
        &["ask an admin"],
    );

    big.annotate(access, "photos", "revoke", "leaked").await?;
    big.world.wait_new_keys("photos", keys).await?.check().await?;
    keys.wait_revoked().await
}

async fn go_by_labels(admin: &World, small: &Team) -> Result<()> {
    let (claim, access) = (admin.flavour.claim_kind(), admin.flavour.access_kind());
    small.order("vault", "gold").await?;
    small.wait_told(claim, "vault", &["not for the namespace team-small", "name one of: standard"]).await?;
    assert_says(
        &small.kubectl(&["label", "namespace", "team-small", "tier=gold"]).await.unwrap_err().to_string(),
        &["Forbidden"],
    );
    assert!(small.kubectl(&["bucketwright", "status", "vault", "--check"]).await.is_err());
    admin.plane.kubectl(&["label", "namespace", "team-small", "tier=gold"]).await?;
    let keys = small.world.wait_keys("vault").await?;
    keys.put("gold", "bar").await?;

    admin.plane.kubectl(&["label", "namespace", "team-small", "tier-"]).await?;
    for kind in [claim, access] {
        small.wait_told(kind, "vault", &["NamespaceNotAllowed", "keys that exist are kept"]).await?;
    }
    assert_says(&admin.cli(&["status", "-A"]).await?, &["team-small/vault: NamespaceNotAllowed"]);
    small.annotate(access, "vault", "rotate", "now").await?;
    small.order("marker", "gold").await?;
    small.wait_told(claim, "marker", &["not for the namespace"]).await?;
    assert_eq!((small.world.keys("vault").await?.id(), keys.get("gold").await?.as_str()), (keys.id(), "bar"));

    admin.plane.kubectl(&["label", "namespace", "team-small", "tier=gold"]).await?;
    small.world.wait_new_keys("vault", &keys).await?.check().await?;
    small.world.wait_no_warning(claim, "vault").await
}

scenario!(a_class_holds_against_sharing_and_static_buckets: cosi_v1, obc);
async fn a_class_holds_against_sharing_and_static_buckets(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let (outsider, access) = (world.neighbour("out").await?, flavour.access_kind());
    let class = world.classes_with("Delete", &[("allowed-namespaces", &world.app.name)]).await?;
    world.order("orders", &class, &[("share-with", &format!("{}=ReadOnly", outsider.app.name))]).await?;
    world.wait_keys("orders").await?;
    // The consumer's own class is open to all.
    outsider.order_access("orders", "orders", &world.name, &[("shared-from", &world.path("orders"))]).await?;
    outsider.wait_warning(access, "orders", &[&class, "is not for the namespace"]).await?;
    if flavour.api == Api::CosiV1 {
        world.admin().create_bucket(&class).await?;
        let mut bucket = world.static_bucket(&class, &class, "Retain", "");
        (bucket["spec"]["bucketClassName"], bucket["spec"]["bucketClaim"]) = (json!(class), json!({}));
        world.app.apply(bucket).await?;
        outsider.app.apply(outsider.static_claim("archive", &class)).await?;
        outsider.wait_warning("BucketClaim", "archive", &["is not for the namespace"]).await?;
    }
    world.set_on_class(&class, "allowed-namespaces", format!("{}*", world.app.name)).await?;
    let keys = outsider.wait_keys("orders").await?;

    // A leaked key ends even where no new one may be issued.
    world.annotate(world.access_class_kind(), &world.name, &ours("allowed-namespaces"), "").await?;
    outsider.wait_warning(access, "orders", &["NamespaceNotAllowed"]).await?;
    outsider.set("orders", "revoke", "1").await?;
    keys.wait_revoked().await
}
