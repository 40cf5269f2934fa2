//! Applications that have no key, and sign in to Ceph with their pod's token.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use rig::{Host, Namespace, Node, crds, documents};
use serde_json::{Value, json};

const COSI: &str = "objectstorage.k8s.io/v1alpha1";
const DRIVER: &str = "ceph.example.com";
const GUIDE: &str = "service-accounts.md";

/// The controller runs beside the node, which saves building its image.
#[tokio::test]
async fn a_pod_reaches_its_bucket_with_its_token_alone() -> Result<()> {
    let bring = async |files: &Path| {
        fs::copy(rig::binary()?, files.join("bucketwright"))?;
        fs::copy(rig::driver_path("ceph-rgw")?, files.join("ceph-rgw.wasm"))?;
        fs::copy(rig::checkout()?.join("docs").join(GUIDE), files.join(GUIDE))?;
        Ok(())
    };
    if !rig::has_system_tool("radosgw")? {
        return Ok(());
    }
    let Some(node) = Node::start_with_files(bring).await? else { return Ok(()) };
    let outcome = steps(&node).await;
    if outcome.is_err() {
        eprintln!("{}", node.describe().await?);
    }
    outcome
}

async fn steps(node: &Node) -> Result<()> {
    let Some(ceph) = node.start_trusting_ceph().await? else { return Ok(()) };
    node.cluster.install_crds(&crds::ours(&["cosi-v1alpha1"]).await?).await?;
    let _host = Host::on(&node.cluster).driver_dir(&rig::checkout()?).start().await?;
    let system = node.cluster.namespace_named(Host::NAMESPACE).await?;
    system.apply(ceph.manifests(DRIVER)).await?;
    let class = json!({"name": "standard"});
    let class = json!({"apiVersion": COSI, "kind": "BucketClass", "metadata": class, "driverName": DRIVER, "deletionPolicy": "Delete"});
    system.apply(class).await?;
    system.apply(from_guide("BucketAccessClass")?).await?;
    system.wait_ready("BucketDriver", DRIVER).await?;

    // Both have a ServiceAccount of the same name.
    let (shop, blog) = tokio::try_join!(tenant(node, "shop"), tenant(node, "blog"))?;
    let (own, other) = (shop.secret("photos").await?, blog.secret("photos").await?);
    ensure!(!own.contains_key("AWS_SECRET_ACCESS_KEY") && own.contains_key("AWS_ROLE_ARN"), "{:?}", own.keys());
    // Without it, rclone would take its token to AWS.
    ensure!([&own, &other].iter().all(|it| it.get("AWS_ENDPOINT_URL_STS") == ceph.config.get("endpoint")));
    let (bucket, role) = (&own["BUCKET_NAME"], &own["AWS_ROLE_ARN"]);
    let write = |object: &str| format!("echo -n meow | /tools/rclone rcat :s3:{object}");
    let refused = |command: String, words: &str| {
        format!("if said=`{command} 2>&1`; then exit 1; fi; echo \"$said\"; echo \"$said\" | busybox grep -q '{words}'")
    };
    let gets_no_session = format!(
        "export AWS_ROLE_ARN={role}; {}",
        refused(write(&format!("{bucket}/intruder")), "AssumeRoleWithWebIdentity.*StatusCode: 40")
    );
    let on_anothers = refused(write(&format!("{}/intruder", other["BUCKET_NAME"])), "PutObject.*StatusCode: 403");
    let owner = format!("{}; {on_anothers}", write("$BUCKET_NAME/cat"));
    tokio::try_join!(
        succeeds(&shop, "owner", "web", &owner),
        succeeds(&shop, "neighbour", "default", &gets_no_session),
        succeeds(&blog, "namesake", "web", &gets_no_session),
    )?;

    // The pod's Secret goes with the access, so the next pod gets a copy of it.
    shop.delete("BucketAccess", "photos").await?;
    shop.wait_gone("BucketAccess", "photos").await?;
    if shop.find("Secret", "photos").await?.is_some() {
        shop.delete("Secret", "photos").await?;
    }
    shop.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "photos"}, "stringData": own}))
        .await?;
    succeeds(&shop, "too-late", "web", &gets_no_session).await?;

    let admin = ceph.admin()?;
    ensure!(admin.objects(bucket).await? == ["cat"] && admin.objects(&other["BUCKET_NAME"]).await?.is_empty());
    Ok(())
}

/// The object of this kind in the guide.
fn from_guide(kind: &str) -> Result<Value> {
    let page = fs::read_to_string(rig::checkout()?.join(GUIDE))?;
    let blocks = page.split("```yaml").skip(1).filter_map(|rest| rest.split("```").next());
    let objects = blocks.map(documents).collect::<Result<Vec<_>>>()?.concat();
    objects.into_iter().find(|object| object["kind"] == kind).with_context(|| format!("the guide has no {kind}"))
}

async fn tenant(node: &Node, name: &str) -> Result<Namespace> {
    let app = node.cluster.namespace_named(name).await?;
    let spec = json!({"bucketClassName": "standard", "protocols": ["S3"]});
    app.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "web"}})).await?;
    app.apply(json!({"apiVersion": COSI, "kind": "BucketClaim", "metadata": {"name": "photos"}, "spec": spec})).await?;
    app.apply(from_guide("BucketAccess")?).await?;
    app.wait_ready("BucketAccess", "photos").await?;
    app.wait("ServiceAccount", "default", |_| true).await?;
    Ok(app)
}

/// Runs a script in the guide's pod, with rclone mounted from the node.
async fn succeeds(app: &Namespace, name: &str, account: &str, script: &str) -> Result<()> {
    let mut pod = from_guide("Pod")?;
    pod["metadata"]["name"] = name.into();
    let spec = &mut pod["spec"];
    (spec["serviceAccountName"], spec["restartPolicy"]) = (account.into(), "Never".into());
    let push =
        |list: &mut Value, item| list.as_array_mut().context("the guide has changed").map(|list| list.push(item));
    push(&mut spec["volumes"], json!({"name": "tools", "hostPath": {"path": rig::tool("rclone")?.parent()}}))?;
    let container = &mut spec["containers"][0];
    (container["image"], container["args"]) = (Node::APP_IMAGE.into(), json!([script]));
    push(&mut container["volumeMounts"], json!({"name": "tools", "mountPath": "/tools", "readOnly": true}))?;
    for (name, value) in [
        ("RCLONE_S3_ENV_AUTH", "true"),
        ("RCLONE_S3_PROVIDER", "Ceph"),
        ("RCLONE_S3_ENDPOINT", "$(AWS_ENDPOINT_URL)"),
        ("RCLONE_S3_NO_CHECK_BUCKET", "true"),
        ("RCLONE_LOW_LEVEL_RETRIES", "1"),
        ("RCLONE_RETRIES", "1"),
        ("RCLONE_CONFIG", "/dev/null"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ] {
        push(&mut container["env"], json!({"name": name, "value": value}))?;
    }
    app.apply(pod).await?;
    let has_ended = |pod: &Value| pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
    ensure!(app.wait("Pod", name, has_ended).await?["status"]["phase"] == "Succeeded", "the pod {name} failed");
    Ok(())
}
