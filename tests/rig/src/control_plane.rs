//! etcd, kube-apiserver and kube-controller-manager. Pods run only on a [`crate::Node`].

mod plant;
mod snapshot;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client, Config, config::Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

pub use self::snapshot::{Restored, Snapshot};
use crate::{
    AuditEntry, Ca, Namespace, Port, Process, Signal, audit, command, eventually, fetch, http, namespace::Kinds, run,
    scratch, unique,
};

/// Belongs to no runtime, so tests can share one through a `static tokio::sync::OnceCell`.
pub struct ControlPlane {
    /// Such as `https://127.0.0.1:12345`.
    pub url: String,
    admin_token: String,
    kinds: Kinds,
    /// Last started first, which is the order to stop them in.
    processes: Vec<Process>,
    folder: TempDir,
    ports: [Port; 3],
}

impl ControlPlane {
    /// Starts with the given [CRDs](crate::crds), which may be none. The garbage collector takes up to 30 s to notice
    /// ones that are added later.
    pub async fn start(crds: &str) -> Result<Self> {
        Self::start_with(crds, Port::reserve_consecutive()?, &[], &[]).await
    }

    /// The ports are etcd's two and the API server's. The flags come after the usual ones.
    pub(crate) async fn start_with(
        crds: &str,
        ports: [Port; 3],
        api_server_flags: &[&str],
        controller_flags: &[&str],
    ) -> Result<Self> {
        let (folder, admin_token) = (scratch()?, unique("token"));
        let [etcd_port, peer_port, port] = &ports;
        let etcd = start_etcd(folder.path(), etcd_port, peer_port).await?;
        write_api_server_files(folder.path(), &admin_token)?;
        let api_server = start_api_server(folder.path(), port, etcd_port, &admin_token, api_server_flags).await?;
        let url = format!("https://{}", port.address());
        let processes = vec![api_server, etcd];
        let mut cluster = Self { url, admin_token, kinds: Kinds::default(), processes, folder, ports };
        cluster.write_kubeconfig(&cluster.kubeconfig(), &cluster.url, &cluster.admin_token)?;
        cluster.install_crds(crds).await?;

        let controllers = Process::spawn(
            command("kube-controller-manager")?
                .args(["--controllers=garbagecollector,namespace,clusterrole-aggregation", "--leader-elect=false"])
                .args(["--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000", "--kubeconfig"])
                .arg(cluster.kubeconfig())
                .args(controller_flags),
        )?;
        cluster.processes.insert(0, controllers);
        Ok(cluster)
    }

    /// Applies CRDs and waits until they are served.
    pub async fn install_crds(&self, crds: &str) -> Result<()> {
        let admin = self.in_namespace("default").await?;
        for crd in admin.apply(crds).await? {
            let kind = crd["spec"]["names"]["kind"].as_str().context("not a CRD")?;
            self.kinds.lock().remove(kind);
            eventually(&format!("{kind} to be served"), || admin.list(kind)).await?;
        }
        Ok(())
    }

    /// SIGSTOP stalls the API server with its connections open, and SIGCONT resumes it.
    pub fn signal_api_server(&self, signal: Signal) -> Result<()> {
        let [.., api_server, _etcd] = &self.processes[..] else { bail!("there is no API server") };
        api_server.signal(signal)
    }

    /// An administrator's client. It belongs to the current runtime.
    pub async fn client(&self) -> Result<Client> {
        client_for(&self.kubeconfig()).await
    }

    /// Makes a namespace with a name of its own, starting with `prefix`.
    pub async fn namespace(&self, prefix: &str) -> Result<Namespace> {
        self.namespace_named(&unique(prefix)).await
    }

    /// Makes this very namespace, unless it exists.
    pub async fn namespace_named(&self, name: &str) -> Result<Namespace> {
        let namespace = self.in_namespace(name).await?;
        namespace.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await?;
        Ok(namespace)
    }

    async fn in_namespace(&self, name: &str) -> Result<Namespace> {
        Ok(Namespace { name: name.to_owned(), client: self.client().await?, kinds: self.kinds.clone() })
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// A kubeconfig for an existing ServiceAccount. `server` is [`Self::url`], or that of a [`crate::Proxy`] for it.
    pub async fn kubeconfig_for(&self, namespace: &str, account: &str, server: &str) -> Result<PathBuf> {
        let accounts = Api::<ServiceAccount>::namespaced(self.client().await?, namespace);
        let request = json!({"spec": {"expirationSeconds": 30 * 24 * 3600}});
        let reply: Value = accounts.create_subresource("token", account, &Default::default(), &request).await?;
        let file = self.folder.path().join(unique("kubeconfig"));
        self.write_kubeconfig(&file, server, reply["status"]["token"].as_str().context("no token was issued")?)?;
        Ok(file)
    }

    fn write_kubeconfig(&self, file: &Path, server: &str, token: &str) -> Result<()> {
        let ca = self.folder.path().join("ca.crt");
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "rig",
            "clusters": [{"name": "rig", "cluster": {"server": server, "certificate-authority": ca}}],
            "users": [{"name": "rig", "user": {"token": token}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}],
        });
        Ok(fs::write(file, kubeconfig.to_string())?)
    }

    /// A [`command`], such as `kubectl`, `helm` or our binary, that acts as this cluster's administrator.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Result<Command> {
        let mut command = command(program)?;
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.folder.path().join("kubectl-cache"));
        Ok(command)
    }

    pub async fn kubectl(&self, args: &[&str]) -> Result<String> {
        run(self.command("kubectl")?.args(args)).await
    }

    /// Every request that a ServiceAccount has made, oldest first. An entry appears just after its reply is sent.
    pub fn audit(&self) -> Result<Vec<AuditEntry>> {
        audit::read(&self.folder.path().join("audit.log"), "")
    }

    /// One user's part of [`Self::audit`], which on a cluster that many tests share is much quicker to read.
    pub fn audit_of(&self, user: &str) -> Result<Vec<AuditEntry>> {
        let mut entries = audit::read(&self.folder.path().join("audit.log"), user)?;
        entries.retain(|entry| entry.user == user);
        Ok(entries)
    }

    /// A cheap sign of whether [`Self::audit`] has grown.
    pub fn audit_size(&self) -> Result<u64> {
        Ok(fs::metadata(self.folder.path().join("audit.log"))?.len())
    }
}

pub async fn client_for(kubeconfig: &Path) -> Result<Client> {
    let mut config = Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &Default::default()).await?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}

async fn start_etcd(folder: &Path, port: &Port, peer_port: &Port) -> Result<Process> {
    let (url, peer_url) = (format!("http://{}", port.address()), format!("http://{}", peer_port.address()));
    let etcd = Process::spawn(
        command("etcd")?
            .current_dir(folder)
            // A lone member still waits out an election before it serves. Shorter times keep an idle one busy.
            .args(["--data-dir=etcd", "--unsafe-no-fsync", "--heartbeat-interval=100", "--election-timeout=500"])
            // The API server cannot ask an etcd this old how far a watch has got, so its caches need telling.
            .arg("--experimental-watch-progress-notify-interval=1s")
            .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
            .args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url])
            .arg(format!("--initial-cluster=default={peer_url}")),
    )?;
    let health = format!("{url}/health");
    etcd.wait_until(|| fetch(&health)).await?;
    Ok(etcd)
}

fn write_api_server_files(folder: &Path, admin_token: &str) -> Result<()> {
    let (ca, signing_key) = (Ca::shared()?, rcgen::KeyPair::generate()?);
    let identity = ca.issue()?;
    for (name, content) in [
        ("ca.crt", ca.pem()),
        ("server.crt", identity.certificate),
        ("server.key", identity.key),
        ("accounts.pub", signing_key.public_key_pem()),
        ("accounts.key", signing_key.serialize_pem()),
        ("tokens.csv", format!("{admin_token},admin,admin,system:masters\n")),
        ("audit.json", audit::POLICY.to_owned()),
    ] {
        fs::write(folder.join(name), content)?;
    }
    Ok(())
}

async fn start_api_server(
    folder: &Path,
    port: &Port,
    etcd_port: &Port,
    admin_token: &str,
    flags: &[&str],
) -> Result<Process> {
    let server = Process::spawn(
        command("kube-apiserver")?
            .current_dir(folder)
            .arg(format!("--etcd-servers=http://{}", etcd_port.address()))
            .arg(format!("--secure-port={port}"))
            .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"])
            .args(["--tls-cert-file=server.crt", "--tls-private-key-file=server.key", "--token-auth-file=tokens.csv"])
            .args(["--service-account-key-file=accounts.pub", "--service-account-signing-key-file=accounts.key"])
            .arg("--service-cluster-ip-range=10.0.0.0/24")
            .args(["--authorization-mode=RBAC", "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"])
            .args(["--audit-policy-file=audit.json", "--audit-log-path=audit.log", "--audit-log-maxsize=4096"])
            .args(flags)
            // Of several issuers the first signs, so this one gives way.
            .arg("--service-account-issuer=https://kubernetes.default.svc"),
    )?;
    let client = http()?;
    let probe = || async {
        // The system namespaces are made in the background, and may come after the server calls itself ready.
        for path in ["readyz", "api/v1/namespaces/kube-system", "api/v1/namespaces/default"] {
            let response =
                client.get(format!("https://{}/{path}", port.address())).bearer_auth(admin_token).send().await?;
            ensure!(response.status().is_success(), "{path}: {}", response.text().await?);
        }
        Ok(())
    };
    server.wait_until(probe).await?;
    Ok(server)
}
