//! Applications in pods, which know the store only from their Secret.

use anyhow::{Result, ensure};
use rig::{Namespace, Node, S3, eventually, s3::is_denied};
use serde_json::{Value, json};

use crate::chart::{example, restricted_namespace};

/// Writes an object that is named after the key which signed for it.
const UPLOAD: &str = r#"curl --silent --show-error --fail-with-body --max-time 30 -X PUT --data-binary meow \
    --aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    -H "x-amz-content-sha256: UNSIGNED-PAYLOAD" "$AWS_ENDPOINT_URL/$BUCKET_NAME/$AWS_ACCESS_KEY_ID""#;

/// It is never restarted, so whatever it does is done by one container.
fn pod(script: &str) -> Value {
    let security = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container = json!({"name": "app", "image": Node::APP_IMAGE, "args": [script], "securityContext": security});
    let spec = json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": spec})
}

async fn namespace(node: &Node, name: &str) -> Result<Namespace> {
    let app = restricted_namespace(&node.cluster, name).await?;
    app.wait("ServiceAccount", "default", |_| true).await?;
    Ok(app)
}

/// Waits until the pod has written with the key that is now in the Secret.
async fn upload_arrives(node: &Node, app: &Namespace, secret: &str) -> Result<()> {
    let (secret, admin) = (app.secret(secret).await?, node.minio.admin());
    let object = eventually("the app's object", || admin.get(&secret["BUCKET_NAME"], &secret["AWS_ACCESS_KEY_ID"]));
    ensure!(object.await? == "meow");
    Ok(())
}

pub async fn an_app_uses_its_secret(node: &Node) -> Result<()> {
    let app = namespace(node, "from-variables").await?;
    let mut pod = pod(UPLOAD);
    pod["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "photos"}}]);
    // As with one `kubectl apply`, the pod is there before its Secret.
    app.apply(pod).await?;
    app.apply(example("claim.yaml")?).await?;
    app.wait("Pod", "app", |pod| pod["status"]["phase"] == "Succeeded").await?;
    ensure!(app.secret("photos").await?["AWS_ENDPOINT_URL"] == "http://minio.storage:9000");
    upload_arrives(node, &app, "photos").await
}

pub async fn a_mounted_secret_follows_a_rotation(node: &Node) -> Result<()> {
    const ACCESS: &str = "photos-rotating";
    let app = namespace(node, "from-files").await?;
    app.apply(example("claim.yaml")?).await?;
    app.apply(example("rotation.yaml")?.replace("12h", "1s")).await?;
    for access in ["photos", ACCESS] {
        app.wait_ready("BucketAccess", access).await?;
    }
    let read = r#"for file in /secret/*; do export "${file##*/}=`cat $file`"; done"#;
    let mut pod = pod(&format!("while sleep 1; do {read}; {UPLOAD} || true; done"));
    pod["spec"]["volumes"] = json!([{"name": "secret", "secret": {"secretName": ACCESS}}]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "secret", "mountPath": "/secret"}]);
    app.apply(pod).await?;
    upload_arrives(node, &app, ACCESS).await?;

    let old = app.secret(ACCESS).await?;
    app.patch("BucketAccess", ACCESS, json!({"metadata": {"annotations": {"bucketwright.io/rotate": "now"}}})).await?;
    let old_key = S3 { endpoint: node.minio.endpoint.clone(), ..S3::from_secret(&old)? };
    eventually("the old key to be revoked", || async {
        let listing = old_key.objects(&old["BUCKET_NAME"]).await;
        ensure!(is_denied(&listing), "{listing:?}");
        Ok(())
    })
    .await?;
    ensure!(app.secret(ACCESS).await?["AWS_ACCESS_KEY_ID"] != old_key.access_key_id, "the Secret has the old key");
    upload_arrives(node, &app, ACCESS).await?;
    app.delete("Pod", "app").await
}
