//! containerd, with the pod network and the images that every node has.

use std::{fs, path::Path};

use anyhow::Result;
use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;

use super::Node;
use crate::{Process, command, paths::tools_dir, run, scratch};

pub(super) const SOCKET: &str = "/run/containerd/containerd.sock";
const PAUSE_IMAGE: &str = "localhost/pause:rig";

pub(super) async fn start(folder: &Path) -> Result<Process> {
    let network = json!({
        "cniVersion": "1.0.0", "name": "pods",
        "plugins": [{
            "type": "bridge", "bridge": "pods", "isDefaultGateway": true,
            "ipam": {"type": "host-local", "subnet": "10.1.0.0/24"},
        }],
    });
    let networks = folder.join("networks");
    fs::create_dir(&networks)?;
    fs::write(networks.join("pods.conflist"), network.to_string())?;
    let (plugins, networks) = (json!(tools_dir()?.join("pods/lib/cni")), json!(networks));
    // The root of a user namespace has no say in cgroups, AppArmor or the OOM killer.
    let config = format!(
        r#"
        version = 2
        # On a busy machine the usual few seconds would show a running container as unknown.
        [timeouts]
        "io.containerd.timeout.task.state" = "60s"
        "io.containerd.timeout.shim.load" = "60s"
        "io.containerd.timeout.shim.cleanup" = "60s"
        "io.containerd.timeout.shim.shutdown" = "60s"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE_IMAGE}"
        disable_cgroup = true
        disable_apparmor = true
        disable_hugetlb_controller = true
        restrict_oom_score_adj = true
        containerd = {{snapshotter = "native"}}
        cni = {{bin_dir = {plugins}, conf_dir = {networks}}}
        "#
    );
    fs::write(folder.join("containerd.toml"), config)?;
    let containerd = Process::spawn(command("containerd")?.arg("--config").arg(folder.join("containerd.toml")))?;
    containerd.wait_until(|| ctr(&["version"])).await?;
    import_programs(PAUSE_IMAGE, &["busybox"], &["busybox", "sleep", "inf"]).await?;
    import_programs(Node::APP_IMAGE, &["busybox", "curl"], &["busybox", "sh", "-euc"]).await?;
    Ok(containerd)
}

/// containerd's client, among the kubelet's images and containers.
pub(super) async fn ctr(args: &[&str]) -> Result<String> {
    run(command("ctr")?.args(["--address", SOCKET, "--namespace=k8s.io"]).args(args)).await
}

pub(super) async fn import(archive: &Path) -> Result<()> {
    ctr(&["images", "import", "--snapshotter=native", &archive.to_string_lossy()]).await.map(drop)
}

/// Makes an image of this machine's programs and their libraries, in the format of `docker save`.
async fn import_programs(image: &str, programs: &[&str], entrypoint: &[&str]) -> Result<()> {
    let folder = scratch()?;
    let mut layer = command("tar")?;
    layer.current_dir(&folder).args(["--create", "--dereference", "--owner=0", "--group=0", "--file=layer.tar"]);
    for program in programs {
        let program = which::which(program)?;
        // It fails on a static program, which needs no library.
        let linked = String::from_utf8(command("ldd")?.arg(&program).output().await?.stdout)?;
        layer.arg(program).args(linked.split_whitespace().filter(|word| word.starts_with('/')));
    }
    run(&mut layer).await?;

    let layer = hex::encode(digest(&SHA256, &fs::read(folder.path().join("layer.tar"))?));
    let config = json!({
        "os": "linux", "architecture": Node::ARCHITECTURE,
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{layer}")]},
        "config": {"User": "65534:65534", "Entrypoint": entrypoint, "Env": ["PATH=/usr/bin:/bin"]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [image], "Layers": ["layer.tar"]}]);
    fs::write(folder.path().join("config.json"), config.to_string())?;
    fs::write(folder.path().join("manifest.json"), manifest.to_string())?;
    let parts = ["manifest.json", "config.json", "layer.tar"];
    run(command("tar")?.current_dir(&folder).args(["--create", "--file=image.tar"]).args(parts)).await?;
    import(&folder.path().join("image.tar")).await
}
