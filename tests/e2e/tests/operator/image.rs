//! The container image: pushed, pulled, unpacked, and run as the chart's pod would run it.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
    path::Path,
};

use anyhow::{Context, Result};
use rig::{Ca, ControlPlane, Host, Minio, Port, Process, binary, command, fetch, run};
use serde_json::Value;

use crate::chart;

/// `cargo xtask image`, from the debug binary.
pub async fn build(args: &[&str]) -> Result<()> {
    let dist = rig::scratch()?;
    symlink(binary()?, dist.path().join("bucketwright"))?;
    symlink(rig::driver_dir()?, dist.path().join("drivers"))?;
    let xtask = binary()?.with_file_name("xtask");
    run(command(xtask)?.arg("image").args(args).arg("--from").arg(dist.path())).await.map(drop)
}

/// Builds the image, unpacks it into `root` by way of a registry, and returns its configuration.
async fn unpack_image(root: &Path) -> Result<Value> {
    let (folder, port) = (rig::scratch()?, Port::reserve()?);
    let registry = Process::spawn(command("crane")?.args(["registry", "serve", "--address", &port.address()]))?;
    let api = format!("http://{}/v2/", port.address());
    registry.wait_until(|| fetch(&api)).await?;

    let image = format!("{}/bucketwright:test", port.address());
    build(&["--push", "--tag", &image]).await?;

    run(command("crane")?.args(["validate", "--remote", &image])).await?;
    let files = folder.path().join("files.tar");
    run(command("crane")?.args(["export", &image]).arg(&files)).await?;
    run(command("tar")?.arg("-xf").arg(files).current_dir(root)).await?;
    Ok(serde_json::from_str::<Value>(&run(command("crane")?.args(["config", &image])).await?)?["config"].take())
}

/// Puts the ServiceAccount's files where the kubelet would.
async fn mount_account(cluster: &ControlPlane, root: &Path) -> Result<()> {
    let folder = root.join("var/run/secrets/kubernetes.io/serviceaccount");
    fs::create_dir_all(&folder)?;
    let token = cluster.kubectl(&["create", "token", "bucketwright", "--namespace", Host::NAMESPACE]).await?;
    fs::write(folder.join("token"), token.trim())?;
    fs::write(folder.join("ca.crt"), Ca::shared()?.pem())?;
    Ok(fs::write(folder.join("namespace"), Host::NAMESPACE)?)
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

#[tokio::test]
async fn the_image_serves_a_claim_as_its_own_user_with_the_charts_arguments() -> Result<()> {
    let root = rig::scratch()?;
    let config = unpack_image(root.path()).await?;
    assert_eq!(config["User"], "65532:65532");
    if root.path().metadata()?.uid() != 0 {
        return rig::skip("running the image takes root, for chroot");
    }

    let (cluster, minio) = tokio::try_join!(ControlPlane::start(""), Minio::start())?;
    // A name, so that the image has to resolve one.
    let values = chart::example_values(&minio)?.replace("127.0.0.1", "store.test");
    let values = values.replace("config:", &format!("config:\n      publicEndpoint: {}", minio.endpoint));
    fs::write(root.path().join("etc/hosts"), "127.0.0.1 store.test\n")?;
    let system = chart::install(&cluster, &values).await?;
    mount_account(&cluster, root.path()).await?;

    let deployment = system.get("Deployment", "bucketwright").await?;
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    let port = Port::reserve()?;
    let args = strings(&container["args"])
        .map(|arg| arg.replace("$(POD_NAMESPACE)", &system.name).replace("0.0.0.0:8080", &port.address()));
    let pod = Process::spawn(
        command("/usr/sbin/chroot")?
            .env_clear()
            .envs(strings(&config["Env"]).filter_map(|variable| variable.split_once('=')))
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", cluster.url.rsplit_once(':').context("no port")?.1)
            .arg("--userspec=65532:65532")
            .arg(root.path())
            .args(strings(&config["Entrypoint"]))
            .args(args),
    )?;
    for probe in ["livenessProbe", "readinessProbe"] {
        let url = format!("http://{}{}", port.address(), container[probe]["httpGet"]["path"].as_str().context(probe)?);
        pod.wait_until(|| fetch(&url)).await?;
    }
    chart::use_example_claim(&cluster.namespace("app").await?).await.with_context(|| pod.log_tail())?;
    let cached = fs::read_dir(root.path().join("var/cache/bucketwright"))?.next().context("nothing was cached")??;
    assert_eq!(cached.metadata()?.uid(), 65532);
    Ok(())
}
