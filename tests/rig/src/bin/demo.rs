//! `cargo xtask demo`: one claim's whole life, on a real control plane and a real MinIO.

use std::{env, fs, path::Path};

use anyhow::{Result, ensure};
use rig::{ControlPlane, Host, Minio, S3, checkout, command, crds, driver_path, eventually, run, s3::is_denied};

/// The store that deploy/examples/driver.yaml points at.
const EXAMPLE_ENDPOINT: &str = "http://minio.storage:9000";

#[tokio::main]
async fn main() -> Result<()> {
    let keep = env::args().any(|arg| arg == "--keep");
    env::set_current_dir(checkout()?)?;

    step("Starting etcd, the Kubernetes API server and MinIO");
    let crds = crds::ours(&["cosi-v1alpha1"]).await?;
    let (cluster, minio) = tokio::try_join!(ControlPlane::start(&crds), Minio::start())?;
    step("Starting `bucketwright serve`, with the Helm chart's roles");
    let host = Host::on(&cluster).quiet().start().await?;
    let tenant_roles = ["template", "deploy/chart", "--show-only=templates/tenant-roles.yaml"];
    cluster.namespace_named(Host::NAMESPACE).await?.apply(run(command("helm")?.args(tenant_roles)).await?).await?;

    let life = async {
        load_driver(&cluster, &minio).await?;
        use_a_bucket(&cluster, &minio).await
    };
    life.await.inspect_err(|_| eprintln!("{}", host.process().log_tail()))?;

    if keep {
        step("Still running. In another terminal:");
        println!("export KUBECONFIG={}", quoted(&cluster.kubeconfig()));
        let programs =
            [rig::tool("kubectl")?, rig::binary()?].map(|program| quoted(program.parent().unwrap_or(&program)));
        println!("export PATH={}:\"$PATH\"", programs.join(":"));
        println!("bucketwright status");
        println!("\ndocs/tutorial.md goes on from here.");
        println!("MinIO is at {} ({} / {}).", minio.endpoint, Minio::ACCESS_KEY_ID, Minio::SECRET_ACCESS_KEY);
        println!("The controller logs to {}. Ctrl-C stops it all.", host.process().log_path().display());
        tokio::signal::ctrl_c().await?;
    }
    Ok(())
}

async fn load_driver(cluster: &ControlPlane, minio: &Minio) -> Result<()> {
    step("Loading the minio driver from a ConfigMap");
    let system = cluster.namespace_named(Host::NAMESPACE).await?;
    let module = format!("--from-file=driver.wasm={}", driver_path("minio")?.display());
    kubectl(cluster, &["create", "configmap", "minio-driver", "-n", &system.name, &module]).await?;
    let key_id = format!("--from-literal=accessKeyId={}", Minio::ACCESS_KEY_ID);
    let secret = format!("--from-literal=secretAccessKey={}", Minio::SECRET_ACCESS_KEY);
    kubectl(cluster, &["create", "secret", "generic", "minio-admin", "-n", &system.name, &key_id, &secret]).await?;

    println!("Applying deploy/examples/driver.yaml, pointed at {}", minio.endpoint);
    system.apply(fs::read_to_string("deploy/examples/driver.yaml")?.replace(EXAMPLE_ENDPOINT, &minio.endpoint)).await?;
    kubectl(cluster, &["apply", "-f", "deploy/examples/classes.yaml"]).await?;
    system.wait_ready("BucketDriver", "minio.example.com").await?;
    kubectl(cluster, &["get", "bucketdrivers"]).await
}

async fn use_a_bucket(cluster: &ControlPlane, minio: &Minio) -> Result<()> {
    step("Claiming a bucket and a key for it");
    let app = cluster.namespace_named("default").await?;
    kubectl(cluster, &["apply", "-f", "deploy/examples/claim.yaml"]).await?;
    app.wait_ready("BucketAccess", "photos").await?;
    kubectl(cluster, &["get", "bucketclaims,bucketaccesses,secrets"]).await?;
    println!("\nMinIO has buckets {:?} and users {:?}", minio.buckets().await?, minio.users()?);

    step("Using the key from the Secret");
    let secret = app.secret("photos").await?;
    let (s3, bucket) = (S3::from_secret(&secret)?, &secret["BUCKET_NAME"]);
    let greeting = "Hello from Bucketwright";
    s3.put(bucket, "hello.txt", greeting).await?;
    let read = s3.get(bucket, "hello.txt").await?;
    ensure!(read == greeting, "wrote {greeting:?} but read {read:?}");
    println!("Wrote s3://{bucket}/hello.txt and read back {read:?}");
    ensure!(is_denied(&s3.create_bucket("another").await), "the key was not refused a bucket of its own");
    println!("The key may not create another bucket");

    step("Deleting the claim");
    kubectl(cluster, &["delete", "bucketclaim", "photos", "--timeout=2m"]).await?;
    for kind in ["BucketClaim", "BucketAccess", "Bucket", "AccessRecord", "Secret"] {
        eventually(&format!("every {kind} to go"), || async {
            let left = app.list(kind).await?.len();
            ensure!(left == 0, "{left} left");
            Ok(())
        })
        .await?;
    }
    kubectl(cluster, &["get", "bucketclaims,bucketaccesses,buckets,secrets"]).await?;
    let (buckets, users, policies) = (minio.buckets().await?, minio.users()?, minio.policies()?);
    println!("MinIO has buckets {buckets:?}, users {users:?} and policies {policies:?}");
    ensure!(buckets.is_empty() && users.is_empty() && policies.is_empty(), "something was left in MinIO");
    step("Nothing is left, in the cluster or the store");
    Ok(())
}

fn step(what: &str) {
    println!("\n==> {what}");
}

/// Shows the command and all that it prints.
async fn kubectl(cluster: &ControlPlane, args: &[&str]) -> Result<()> {
    println!("$ kubectl {}", args.join(" "));
    let status = cluster.command("kubectl")?.args(args).status().await?;
    ensure!(status.success(), "kubectl failed ({status})");
    Ok(())
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
