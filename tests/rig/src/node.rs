//! A cluster of one node, on which pods really run. All of it lives in Linux namespaces of its own.
//!
//! There is no kube-proxy: the addresses of the few Services are on the node's own `lo`. There are no cgroups either, so
//! memory and CPU limits are not enforced.

mod runtime;
mod unshare;

use std::{fs, net::Ipv4Addr, path::Path};

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;

use self::runtime::ctr;
use crate::{ControlPlane, Issuer, Minio, Port, Process, Store, command, condition, run, scratch, skip, stores::ceph};

const NAME: &str = "node";
const IMAGE_FILE: &str = "image.tar";

/// The first address of the control plane's Service range, which the kubelet tells every pod.
const API_SERVER: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
const DNS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 10);
const STORE: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 20);
const NODE: Ipv4Addr = Ipv4Addr::new(10, 2, 0, 1);

pub struct Node {
    pub cluster: ControlPlane,
    /// Pods know it as `http://minio.storage:9000`.
    pub minio: Minio,
    kubelet: Process,
    _servers: [Process; 3],
    _folder: TempDir,
}

impl Node {
    /// An image with busybox and curl, whose one argument is a shell script. Its user is not root.
    pub const APP_IMAGE: &str = "localhost/app:rig";

    /// As Kubernetes and images spell it.
    pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

    /// Starts a node that has the image which `write_image` writes to the given file. Call it first in a test.
    ///
    /// It runs the calling test a second time, inside the namespaces, and gives the node to that run. The first run gets
    /// `None` and should return: by then the second has passed, or the test has been [skipped](crate::skip).
    /// Inside there are the tools and `deploy/`, but nothing from the target folder.
    pub async fn start(write_image: impl AsyncFnOnce(&Path) -> Result<()>) -> Result<Option<Self>> {
        Self::start_with_files(async |files| write_image(&files.join(IMAGE_FILE)).await).await
    }

    /// Like [`Self::start`], with whatever `bring` puts in the given folder. Inside, that is the [checkout](crate::checkout).
    pub async fn start_with_files(bring: impl AsyncFnOnce(&Path) -> Result<()>) -> Result<Option<Self>> {
        if unshare::is_inside()? {
            return Self::start_inside().await.map(Some);
        }
        for program in ["containerd", "runc", "dnsmasq", "busybox", "curl", "ip", "unshare", "setpriv"] {
            if which::which_in(program, Some(unshare::PATH), "/").is_err() {
                return skip(&format!("{program} is not installed")).map(|()| None);
            }
        }
        unshare::run_test_inside(bring).await?;
        Ok(None)
    }

    async fn start_inside() -> Result<Self> {
        for address in [API_SERVER, DNS, STORE, NODE] {
            run(command("ip")?.args(["address", "add", &format!("{address}/32"), "dev", "lo"])).await?;
        }
        let folder = scratch()?;
        let containerd = async {
            let containerd = runtime::start(folder.path()).await?;
            let image = Path::new(unshare::FILES).join(IMAGE_FILE);
            if image.exists() {
                runtime::import(&image).await?;
            }
            Ok(containerd)
        };
        let minio = Minio::start_at(STORE, Port::wait_for(9000).await?);
        let (cluster, containerd, minio) = tokio::try_join!(start_control_plane(folder.path()), containerd, minio)?;
        let servers = [containerd, start_dns()?, start_scheduler(&cluster)?];
        let kubelet = start_kubelet(&cluster, folder.path()).await?;
        Ok(Self { cluster, minio, kubelet, _servers: servers, _folder: folder })
    }

    /// A Ceph that pods can reach, and whose STS trusts this cluster's tokens. `None` if the test is skipped.
    pub async fn start_trusting_ceph(&self) -> Result<Option<Store>> {
        let Some(ceph) = ceph::start(ceph::Release::WithSts, STORE).await? else { return Ok(None) };
        let binding = ["--clusterrole=system:service-account-issuer-discovery", "--group=system:unauthenticated"];
        self.cluster.kubectl(&[&["create", "clusterrolebinding", "issuer-discovery"][..], &binding].concat()).await?;
        ceph.trust(&format!("https://{API_SERVER}"), Issuer::AUDIENCE).await.map(Some)
    }

    /// Gives an image a further name.
    pub async fn tag(&self, image: &str, name: &str) -> Result<()> {
        ctr(&["images", "tag", image, name]).await.map(drop)
    }

    /// Whether the container with this `containerID` runs. It asks containerd, since a pod's status lags.
    pub async fn is_running(&self, container_id: &str) -> Result<bool> {
        let id = container_id.trim_start_matches("containerd://");
        let tasks = ctr(&["tasks", "list"]).await?;
        Ok(tasks.lines().any(|task| task.split_whitespace().step_by(2).eq([id, "RUNNING"])))
    }

    /// The pods, and the end of the kubelet's log and of each container's, for a failure message.
    pub async fn describe(&self) -> Result<String> {
        let pods = self.cluster.kubectl(&["get", "pods", "--all-namespaces", "--request-timeout=20s"]).await;
        let logs = command("sh")?.args(["-c", "tail -v -n 25 /var/log/pods/*/*/*.log"]).output().await?.stdout;
        let pods = pods.unwrap_or_else(|error| error.to_string());
        Ok(format!("{}\n{}\n{pods}", self.kubelet.log_tail(), String::from_utf8_lossy(&logs)))
    }
}

async fn start_control_plane(folder: &Path) -> Result<ControlPlane> {
    let identity = rcgen::generate_simple_self_signed([API_SERVER.to_string()])?;
    let (certificate, key) = (folder.join("service.crt"), folder.join("service.key"));
    fs::write(&certificate, identity.cert.pem())?;
    fs::write(&key, identity.signing_key.serialize_pem())?;
    let (certificate, key) = (certificate.display(), key.display());
    // As most clusters do. Ceph verifies no other kind without a certificate.
    let signing_key = folder.join("accounts.key");
    fs::write(&signing_key, rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?.serialize_pem())?;
    let api_server = [
        // Both 127.0.0.1 and the Service's address. Nothing outside the namespaces can reach either.
        "--bind-address=0.0.0.0",
        &format!("--tls-sni-cert-key={certificate},{key}:{API_SERVER}"),
        &format!("--service-account-issuer=https://{API_SERVER}"),
        &format!("--service-account-jwks-uri=https://{API_SERVER}/openid/v1/jwks"),
        &format!("--service-account-key-file={}", signing_key.display()),
        &format!("--service-account-signing-key-file={}", signing_key.display()),
        // No controller watches over the node, so none would lift this taint.
        "--disable-admission-plugins=TaintNodesByCondition",
    ];
    let controllers = [
        "--controllers=deployment,replicaset,disruption,serviceaccount,root-ca-cert-publisher",
        &format!("--root-ca-file={certificate}"),
    ];
    let ports = [Port::reserve()?, Port::reserve()?, Port::wait_for(443).await?];
    ControlPlane::start_with("", ports, &api_server, &controllers).await
}

/// It knows the store's full name alone, so a pod finds `minio.storage` only through its search domains.
fn start_dns() -> Result<Process> {
    Process::spawn(
        command("dnsmasq")?
            .args(["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"])
            .args(["--bind-interfaces", &format!("--listen-address={DNS}")])
            .arg(format!("--host-record=minio.storage.svc.cluster.local,{STORE}")),
    )
}

fn start_scheduler(cluster: &ControlPlane) -> Result<Process> {
    let flags = ["--leader-elect=false", "--secure-port=0", "--kubeconfig"];
    Process::spawn(command("kube-scheduler")?.args(flags).arg(cluster.kubeconfig()))
}

async fn start_kubelet(cluster: &ControlPlane, folder: &Path) -> Result<Process> {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{}", runtime::SOCKET),
        "clusterDNS": [DNS], "clusterDomain": "cluster.local", "resolvConf": "",
        "enableServer": false, "healthzPort": 0, "volumePluginDir": folder.join("volume-plugins"),
        // What the root of a user namespace can't do.
        "featureGates": {"KubeletInUserNamespace": true},
        "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "failSwapOn": false,
        "localStorageCapacityIsolation": false, "makeIPTablesUtilChains": false,
        // The machine's own shortages must evict no pod.
        "evictionHard": {"memory.available": "0%"}, "imageGCHighThresholdPercent": 100,
        // How soon a mounted Secret is updated. The default is a minute.
        "syncFrequency": "3s",
    });
    fs::write(folder.join("kubelet.json"), config.to_string())?;
    let kubelet = Process::spawn(
        command("kubelet")?
            .current_dir(folder)
            .args(["--config=kubelet.json", &format!("--hostname-override={NAME}"), &format!("--node-ip={NODE}")])
            .arg("--kubeconfig")
            .arg(cluster.kubeconfig()),
    )?;
    let admin = cluster.namespace_named("default").await?;
    let is_ready = || async {
        let node = admin.get("Node", NAME).await?;
        ensure!(condition(&node, "Ready")["status"] == "True", "{}", condition(&node, "Ready"));
        Ok(())
    };
    kubelet.wait_until(is_ready).await?;
    Ok(kubelet)
}
