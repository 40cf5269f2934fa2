//! The Helm chart, installed for real. With no node here, the tests start the host under the installed ServiceAccount.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use rig::{
    ControlPlane, Host, Minio, Namespace, S3, binary, checkout, command, condition, crds, documents, eventually, run,
};
use serde_json::{Value, json};
use tokio::process::Command;

pub const DRIVER: &str = "minio.example.com";

pub fn helm(cluster: &ControlPlane, verb: &str) -> Result<Command> {
    let mut helm = cluster.command("helm")?;
    helm.args([verb, "bucketwright", "--namespace", Host::NAMESPACE]);
    Ok(helm)
}

fn chart() -> Result<PathBuf> {
    Ok(checkout()?.join("deploy/chart"))
}

pub fn example(name: &str) -> Result<String> {
    Ok(fs::read_to_string(checkout()?.join("deploy/examples").join(name))?)
}

/// The example values, filled in for `minio`.
pub fn example_values(minio: &Minio) -> Result<String> {
    Ok(example_values_with_key()?.replace("http://minio.storage:9000", &minio.endpoint))
}

/// The example values, with the admin key of the rig's MinIO.
pub fn example_values_with_key() -> Result<String> {
    Ok(example("values.yaml")?
        .replace("ADMIN_KEY_ID", Minio::ACCESS_KEY_ID)
        .replace("ADMIN_SECRET", Minio::SECRET_ACCESS_KEY))
}

/// A namespace that admits only pods which meet the `restricted` standard.
pub async fn restricted_namespace(cluster: &ControlPlane, name: &str) -> Result<Namespace> {
    let namespace = cluster.namespace_named(name).await?;
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    namespace.patch("Namespace", name, json!({"metadata": {"labels": labels}})).await?;
    Ok(namespace)
}

/// `helm install` or `helm upgrade`, into a namespace that admits only restricted pods.
pub async fn install(cluster: &ControlPlane, values: &str) -> Result<Namespace> {
    let system = restricted_namespace(cluster, Host::NAMESPACE).await?;
    let folder = rig::scratch()?;
    let file = folder.path().join("values.yaml");
    fs::write(&file, values)?;
    run(helm(cluster, "upgrade")?.arg(chart()?).args(["--install", "--values"]).arg(file)).await?;
    Ok(system)
}

/// Applies the example claim, writes an object with its key, and returns the bucket's name.
pub async fn use_example_claim(app: &Namespace) -> Result<String> {
    app.apply(example("claim.yaml")?).await?;
    app.wait_ready("BucketAccess", "photos").await?;
    let secret = app.secret("photos").await?;
    S3::from_secret(&secret)?.put(&secret["BUCKET_NAME"], "cat.jpg", "meow").await?;
    Ok(secret["BUCKET_NAME"].clone())
}

#[tokio::test]
async fn one_install_serves_claims_and_an_uninstall_strands_nothing() -> Result<()> {
    let (cluster, minio) = tokio::try_join!(ControlPlane::start(""), Minio::start())?;
    let system = install(&cluster, &example_values(&minio)?).await?;
    let host = Host::on(&cluster).account("bucketwright").leader_elect().start().await?;
    let app = cluster.namespace("app").await?;
    let bucket = use_example_claim(&app).await?;

    let mut pod = system.get("Deployment", "bucketwright").await?["spec"]["template"].take();
    pod["metadata"]["name"] = "admitted-as-restricted".into();
    system.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"], "spec": pod["spec"]})).await?;

    host.terminate().await?;
    let refused: Vec<_> = cluster.audit()?.into_iter().filter(|entry| entry.status == 403).collect();
    assert!(refused.is_empty(), "{refused:#?}");
    run(helm(&cluster, "uninstall")?.args(["--wait", "--timeout=2m"])).await?;
    assert_eq!(system.find("Deployment", "bucketwright").await?, None);
    assert_eq!(system.get("BucketDriver", DRIVER).await?["metadata"]["deletionTimestamp"], Value::Null);
    assert_eq!(S3::from_secret(&app.secret("photos").await?)?.get(&bucket, "cat.jpg").await?, "meow");

    // What is deleted meanwhile is cleaned up by the next install, even one that declares no driver.
    app.delete("BucketClaim", "photos").await?;
    install(&cluster, "").await?;
    let _host = Host::on(&cluster).account("bucketwright").start().await?;
    app.wait_gone("BucketClaim", "photos").await?;
    assert_eq!((minio.buckets().await?, minio.users()?), (vec![], vec![]));

    // The kept driver and Secret are taken back into the release.
    install(&cluster, &example_values(&minio)?).await?;
    use_example_claim(&cluster.namespace("app").await?).await.map(drop)
}

#[tokio::test]
async fn crds_that_others_installed_are_left_alone() -> Result<()> {
    let Some(upstream) = crds::upstream(&["cosi-v1alpha1", "obc"]).await? else { return Ok(()) };
    let cluster = ControlPlane::start(&upstream).await?;
    let admin = cluster.namespace_named("default").await?;
    let crds = async || -> Result<Vec<_>> {
        let crds = admin.list("CustomResourceDefinition").await?;
        Ok(crds
            .iter()
            .map(|crd| [&crd["metadata"]["name"], &crd["metadata"]["generation"]].map(Value::clone))
            .collect())
    };
    let before = crds().await?;
    let values = example("values.yaml")?;
    let refusal = install(&cluster, &values).await.err().context("Helm took over upstream's CRDs")?;
    assert!(refusal.to_string().contains("conflict"), "{refusal}");
    install(&cluster, &format!("{values}\ncosi-v1alpha1: {{installCRDs: false}}")).await?;
    admin.get("BucketClass", "standard").await?;
    run(&mut helm(&cluster, "uninstall")?).await?;
    assert_eq!(crds().await?, before);
    Ok(())
}

#[tokio::test]
async fn the_other_apis_install_with_their_classes_and_tenants_get_only_their_own_rights() -> Result<()> {
    let cluster = ControlPlane::start("").await?;
    let values = json!({
        "cosi-v1alpha1": {"installCRDs": false}, "cosi-v1alpha2": {"installCRDs": true}, "obc": {"installCRDs": true},
        "bucketClasses": {"standard": {"spec": {"driverName": DRIVER, "deletionPolicy": "Retain"}}},
        "storageClasses": {"buckets": {"provisioner": DRIVER, "metadata": {"annotations": {"note": "kept"}}}},
        "monitoring": {"dashboard": true},
    });
    let system = install(&cluster, &values.to_string()).await?;
    assert_eq!(system.get("BucketClass", "standard").await?["apiVersion"], "objectstorage.k8s.io/v1alpha2");
    assert_eq!(system.get("StorageClass", "buckets").await?["metadata"]["annotations"]["note"], "kept");
    let dashboard = system.get("ConfigMap", "bucketwright-dashboard").await?;
    let shipped = fs::read_to_string(chart()?.join("files/dashboard.json"))?;
    assert_eq!(dashboard["data"]["bucketwright.json"], shipped);

    let (read, write) = (["get", "list", "watch"], ["create", "delete", "deletecollection", "patch", "update"]);
    let claims = ["bucketaccesses", "bucketclaims", "objectbucketclaims"];
    for (role, writable) in [("view", &[][..]), ("edit", &claims), ("admin", &claims)] {
        let readable = [&claims[..], &["bucketaccessclasses", "bucketclasses"]].concat();
        let mut expected = [rights(&readable, &read), rights(writable, &write)].concat();
        expected.sort();
        eventually(&format!("the role {role} to take in ours"), || async {
            let granted = rights_to_buckets(&system.get("ClusterRole", role).await?)?;
            ensure!(granted == expected, "{granted:?}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

fn rights(resources: &[impl AsRef<str>], verbs: &[impl AsRef<str>]) -> Vec<String> {
    let on = |resource: &str| verbs.iter().map(|verb| format!("{} {resource}", verb.as_ref())).collect::<Vec<_>>();
    resources.iter().flat_map(|resource| on(resource.as_ref())).collect()
}

/// All that a role allows in the API groups of COSI, OBC and Bucketwright, sorted.
fn rights_to_buckets(role: &Value) -> Result<Vec<String>> {
    let strings = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone());
    let mut granted = Vec::new();
    for rule in role["rules"].as_array().context("no rules yet")? {
        if strings(&rule["apiGroups"])?.iter().any(|group| group.contains("bucket") || group.contains("objectstorage"))
        {
            granted.extend(rights(&strings(&rule["resources"])?, &strings(&rule["verbs"])?));
        }
    }
    granted.sort();
    Ok(granted)
}

#[tokio::test]
async fn mistaken_values_are_refused_by_name() -> Result<()> {
    for (values, named) in [
        ("replica=3", "replica"),
        ("log.format=yaml", "format"),
        ("log.level=warning", "level"),
        ("image.architecture=x86_64", "architecture"),
        ("drivers.minio.config.endpoint=x", "source"),
        ("drivers.x.source.bundled=minio,drivers.x.credentials.a=b,drivers.x.secretRef.name=c", "keep one"),
        ("cosi-v1alpha2.installCRDs=true", "cosi-v1alpha1.installCRDs"),
    ] {
        let error = run(command("helm")?.arg("template").arg(chart()?).args(["--set", values])).await.unwrap_err();
        let complaint = error.to_string().split_once('\n').context("no output")?.1.to_owned();
        assert!(complaint.contains(named), "{values}: {complaint}");
    }
    Ok(())
}

#[tokio::test]
async fn what_a_parent_chart_passes_down_is_accepted() -> Result<()> {
    let values = r"--set=enabled=true,global.region=eu,log.level=warn\,driver=debug";
    let rendered = run(command("helm")?.arg("template").arg(chart()?).arg(values)).await?;
    assert!(rendered.contains("warn,driver=debug"), "{rendered}");
    Ok(())
}

#[tokio::test]
async fn the_pods_placement_follows_the_image_unless_the_values_say_otherwise() -> Result<()> {
    let (arch, evict) = ("kubernetes.io/arch", "cluster-autoscaler.kubernetes.io/safe-to-evict");
    let amd64 = json!({"matchExpressions": [{"key": arch, "operator": "In", "values": ["amd64"]}]});
    let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": amd64}]});
    let (affinity, selector, annotations) = ("/spec/affinity", "/spec/nodeSelector", "/metadata/annotations");
    let arm64 = json!({"architecture": "arm64"});
    for (values, expected) in [
        (json!({}), json!({affinity: {"nodeAffinity": preferred}, selector: null, annotations: {evict: "true"}})),
        (
            json!({"image": arm64, "nodeSelector": {"pool": "a"}, "podAnnotations": {"note": "b"}}),
            json!({affinity: null, selector: {arch: "arm64", "pool": "a"}, annotations: {evict: "true", "note": "b"}}),
        ),
        (
            json!({"image": arm64, "nodeSelector": {arch: "amd64"}, "podAnnotations": {evict: "false"}}),
            json!({selector: {arch: "amd64"}, annotations: {evict: "false"}}),
        ),
        (
            json!({"affinity": {"podAffinity": {}}, "nodeSelector": null, "podAnnotations": null}),
            json!({affinity: {"podAffinity": {}}, selector: null, annotations: {evict: "true"}}),
        ),
    ] {
        let folder = rig::scratch()?;
        fs::write(folder.path().join("values.json"), values.to_string())?;
        let args = ["template", "--values=values.json", "--show-only=templates/deployment.yaml"];
        let rendered = documents(&run(command("helm")?.current_dir(&folder).args(args).arg(chart()?)).await?)?;
        let deployment = rendered.iter().find(|object| object["kind"] == "Deployment").context("no Deployment")?;
        for (path, value) in expected.as_object().unwrap() {
            let found = deployment["spec"]["template"].pointer(path).unwrap_or(&Value::Null);
            assert_eq!(found, value, "{path} with {values}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_flow_schema_gives_the_lease_and_nothing_else_the_priority_of_leader_election() -> Result<()> {
    let cluster = ControlPlane::start("").await?;
    let system = install(&cluster, "flowSchema: true").await?;
    let is_valid = |schema: &Value| condition(schema, "Dangling")["status"] == "False";
    system.wait("FlowSchema", "bucketwright", is_valid).await?;
    let host = Host::on(&cluster).account("bucketwright").leader_elect().start().await?;
    let leases = || -> Result<Vec<_>> {
        // A request that was given up while it queued is answered with 429, and is not counted.
        let requests = cluster.audit_of(&host.user)?.into_iter().filter(|request| request.status != 429);
        let on_ours = requests.filter(|request| request.resource == "leases" && request.namespace == system.name);
        Ok(on_ours.map(|request| request.verb).collect())
    };
    eventually("two renewals", || async {
        let verbs = leases()?;
        ensure!(verbs.iter().filter(|verb| *verb == "update").count() >= 2, "{verbs:?}");
        Ok(())
    })
    .await?;
    host.terminate().await?;

    let series = r#"apiserver_flowcontrol_dispatched_requests_total{flow_schema="bucketwright",priority_level="leader-election"} "#;
    eventually("the API server to count just the requests for the Lease", || async {
        let metrics = cluster.kubectl(&["get", "--raw=/metrics"]).await?;
        let count: usize = metrics.lines().find_map(|line| line.strip_prefix(series)).context("none")?.parse()?;
        let verbs = leases()?;
        ensure!(count == verbs.len(), "{count}, for {verbs:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_generated_files_are_up_to_date() -> Result<()> {
    let xtask = binary()?.with_file_name("xtask");
    run(command(xtask)?.args(["manifests", "--check", "--binary"]).arg(binary()?)).await.map(drop)
}

#[tokio::test]
async fn the_plain_manifests_give_the_host_its_rights() -> Result<()> {
    let cluster = ControlPlane::start("").await?;
    let crds = ["-f", "deploy/chart/crds", "-f", "deploy/chart/charts/cosi-v1alpha1/crds"];
    for args in [&crds[..], &["-k", "deploy/manifests"]] {
        run(cluster.command("kubectl")?.current_dir(checkout()?).args(["apply", "--server-side"]).args(args)).await?;
    }
    let _host = Host::on(&cluster).account("bucketwright").leader_elect().start().await?;
    let app = cluster.namespace("app").await?;
    let spec = json!({"source": {"bundled": "null"}});
    let driver = json!({"apiVersion": "bucketwright.io/v1alpha1", "kind": "BucketDriver", "metadata": {"name": DRIVER}, "spec": spec});
    app.apply([driver.to_string(), example("classes.yaml")?, example("claim.yaml")?].join("\n---\n")).await?;
    app.wait_ready("BucketAccess", "photos").await.map(drop)
}
