//! `bucketwright status`.

use super::*;

impl World {
    async fn tree(&self, claim: &str) -> Result<String> {
        self.cli(&["status", claim, "-n", &self.app.name]).await
    }
}

scenario!(a_claims_tree_shows_its_parts_and_no_secret: all);
async fn a_claims_tree_shows_its_parts_and_no_secret(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let keys = world.provision("photos").await?;
    let bucket = world.bucket_of("photos").await?;
    let tree = world.tree("photos").await?;
    let parts = [
        &*format!("{} {}: Ready", flavour.claim_kind(), world.path("photos")),
        &format!("Class {}", world.name),
        &format!("BucketDriver {}: Ready", world.name),
        &format!("{} {}: Ready", flavour.bucket_kind(), name(&bucket)),
        &format!("On the store: {}", keys.bucket),
        "Mode: ReadWrite",
        "Secret photos\n",
    ];
    assert_says(&tree, &parts);
    assert!(!tree.contains('!') && !tree.contains("Note:"), "{tree}");

    let overview = world.cli(&["status", "-A"]).await?;
    let row = overview.lines().find(|line| line.starts_with(&world.path("photos"))).unwrap_or_default();
    let cells: Vec<_> = row.split_whitespace().skip(1).take(5).collect();
    assert_eq!(cells, [flavour.claim_kind(), &world.name, &world.name, "Ready", "1/1"]);

    let json = world.status_json().await?;
    let secret = json!({"kind": "Secret", "name": "photos", "written": true});
    assert_eq!(json["claims"][0]["accesses"][0]["dependants"][0], secret);
    for output in [tree, overview, json.to_string()] {
        assert!(!output.contains(&keys.s3.secret_access_key) && !output.contains(&world.admin().secret_access_key));
    }
    assert_says(&world.tree("fotos").await.unwrap_err().to_string(), &["no claim \"fotos\"", &world.app.name]);
    Ok(())
}

scenario!(a_stuck_claim_says_why_under_any_crds: cosi_v1, upstream_cosi_v1, cosi_v2, rook_obc);
async fn a_stuck_claim_says_why_under_any_crds(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    let foreign = world.class(&rig::unique("foreign"), "Delete", json!({}));
    let foreign: Value = serde_json::from_str(&foreign.to_string().replace(&world.name, "other.example.com"))?;
    world.app.apply(&foreign).await?;
    world.order("foreign", name(&foreign), &[]).await?;
    let class = world.classes_with("Delete", &[("max-size-ceiling", "1Gi")]).await?;
    world.order("greedy", &class, &[("max-size", "1Ti")]).await?;
    world.wait_warning(flavour.claim_kind(), "greedy", &["at most 1Gi"]).await?;

    assert_says(&world.tree("greedy").await?, &["greedy: Pending", "at most 1Gi. Lower it", "greedy: not written"]);
    let unserved = ["DriverNotServed", "\"other.example.com\"", "add a BucketDriver"];
    assert_says(&world.tree("foreign").await?, &unserved);
    assert_says(&world.cli(&["status", "-n", &world.app.name]).await?, &[&unserved[..], &["at most 1Gi"]].concat());

    world.set("greedy", "max-size", "1Gi").await?;
    world.wait_keys("greedy").await?;
    world.wait_no_warning(flavour.claim_kind(), "greedy").await?;
    let claim = &world.status_json().await?["claims"][1];
    assert_eq!((&claim["state"], &claim["problem"]), (&json!("Ready"), &Value::Null));
    Ok(())
}

scenario!(what_tenants_write_cannot_steer_the_terminal: obc);
async fn what_tenants_write_cannot_steer_the_terminal(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    world.order("noisy", "gold\u{1b}[2J\r\nsilver", &[]).await?;
    let class = world.status_json().await?["claims"][0]["class"].take();
    let overview = world.cli(&["status", "-n", &world.app.name]).await?;
    for output in [text(&class), &overview, &world.tree("noisy").await?] {
        assert!(output.contains("gold [2J  silver") && !output.contains(['\u{1b}', '\r']), "{output:?}");
    }
    Ok(())
}

scenario!(a_tenant_sees_what_it_may_and_learns_what_is_left_out: upstream_cosi_v1);
async fn a_tenant_sees_what_it_may_and_learns_what_is_left_out(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).start().await?;
    world.provision("photos").await?;
    world.order("greedy", &world.name, &[("max-objects", "1")]).await?;
    world.wait_warning("BucketClaim", "greedy", &["max-objects"]).await?;
    world.app.apply(format!("
        {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: tenant}}}}
---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {{name: tenant}}
        rules: [{{apiGroups: ['', objectstorage.k8s.io], resources: [events, bucketclaims, bucketaccesses], verbs: [list]}}]
---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {{name: tenant}}
        roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}}
        subjects: [{{kind: ServiceAccount, name: tenant, namespace: {}}}]", world.app.name)).await?;
    let kubeconfig = world.plane.kubeconfig_for(&world.app.name, "tenant", &world.plane.url).await?;
    let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
    let as_tenant = async |args: &[&str]| world.cli(&[args, &[&kubeconfig]].concat()).await;

    let photos = world.path("photos");
    let tree = eventually("the role to count", || async { as_tenant(&["status", &photos]).await }).await?;
    assert_says(&tree, &["photos: Ready", "Policy: Delete", "Secret photos\n", "You may not list", "bucketdrivers"]);
    assert_says(&as_tenant(&["status", &world.path("greedy")]).await?, &["does not declare"]);
    assert_says(&as_tenant(&["status", "-A"]).await.unwrap_err().to_string(), &["may not list claims", "--namespace"]);
    assert_says(&as_tenant(&["restore", &photos]).await.unwrap_err().to_string(), &["for an admin"]);
    Ok(())
}

#[tokio::test]
async fn a_cluster_with_no_controller_says_what_is_in_the_way() -> Result<()> {
    let plane = Plane::private(&rig::crds::ours(&[]).await?).await?;
    let status = async || rig::run(plane.command(rig::binary()?)?.args(["status", "-A"])).await;
    assert_says(&status().await?, &["no claims in any namespace", "Neither COSI nor ObjectBucketClaim is installed"]);

    plane.install_crds(&Flavour::cosi_v1().crds().await?).await?;
    let app = plane.namespace("app").await?;
    for example in ["driver.yaml", "classes.yaml", "claim.yaml"] {
        app.apply(examples::read(example)?).await?;
    }
    assert_says(&status().await?, &["No controller has loaded this spec", "No controller has taken it up"]);

    // With that one, more than a page.
    let claim = rig::documents(&examples::read("claim.yaml")?)?.remove(0);
    for number in 0..500 {
        app.apply(merged(claim.clone(), json!({"metadata": {"name": format!("more-{number}")}}))).await?;
    }
    assert_eq!(status().await?.lines().filter(|line| line.starts_with(&app.name)).count(), 501);

    let now = format!("{:.6}", jiff::Timestamp::now());
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "minio-example-com-cosi"},
        "spec": {"holderIdentity": "sidecar", "renewTime": now, "leaseDurationSeconds": 3600},
    });
    app.apply(&lease).await?;
    assert!(!status().await?.contains("AnotherControllerIsLive"), "a tenant's Lease is given as the cause");
    plane.namespace_named("kube-system").await?.apply(&lease).await?;
    assert_says(&status().await?, &["AnotherControllerIsLive", "kube-system/minio-example-com-cosi"]);
    Ok(())
}

scenario!(a_bucket_whose_record_is_damaged_is_shown: cosi_v1);
async fn a_bucket_whose_record_is_damaged_is_shown(flavour: Flavour) -> Result<()> {
    // Every namespace's report has it.
    let plane = Plane::private(&flavour.crds().await?).await?;
    let world = World::on(flavour).plane(&plane).bare().start().await?;
    let damage = json!({"metadata": {"annotations": {ours("record"): "{"}}});
    world.app.apply(merged(world.static_bucket("archive", "archive", "Retain", "gone"), damage)).await?;
    assert_says(&world.cli(&["status", "-A"]).await?, &["archive", "Unknown", "is damaged"]);
    Ok(())
}

scenario!(a_proxy_in_the_environment_is_used_unless_the_cluster_is_exempt: cosi_v1);
async fn a_proxy_in_the_environment_is_used_unless_the_cluster_is_exempt(flavour: Flavour) -> Result<()> {
    let world = World::on(flavour).bare().start().await?;
    let proxy = rig::Proxy::start(&world.plane.url)?;
    calls::refuse(&proxy, 403, |_| true);
    let status = async |exempt: &str| {
        let mut command = world.plane.command(rig::binary()?)?;
        command.env("HTTPS_PROXY", &proxy.url).env("NO_PROXY", exempt).env_remove("no_proxy");
        rig::run(command.args(["status", "-n", &world.app.name])).await
    };
    status("127.0.0.1").await?;
    assert!(proxy.calls().is_empty());
    assert!(status("example.com").await.is_err());
    assert_eq!(proxy.calls()[0].method, "CONNECT");
    Ok(())
}
