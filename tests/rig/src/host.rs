//! The real `bucketwright serve`, under the Helm chart's own ServiceAccount and roles.

use std::{
    path::{Path, PathBuf},
    process::ExitStatus,
    sync::Arc,
};

use anyhow::{Result, ensure};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::Api;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    ControlPlane, Port, Process, Proxy, Signal, binary, checkout, command, control_plane::client_for, driver_dir,
    eventually, fetch, run, target_dir,
};

pub struct HostBuilder<'a> {
    cluster: &'a ControlPlane,
    server: String,
    account: Option<String>,
    settings: Settings,
}

struct Settings {
    binary: Option<PathBuf>,
    namespace: String,
    leader_elect: bool,
    cache_dir: Option<PathBuf>,
    driver_dir: Option<PathBuf>,
    args: Vec<String>,
    env: Vec<(String, String)>,
    quiet: bool,
}

impl HostBuilder<'_> {
    /// Where it runs and finds its drivers' ConfigMaps and Secrets, in place of [`Host::NAMESPACE`]. Made if missing.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.settings.namespace = namespace.to_owned();
        self
    }

    /// Runs as a ServiceAccount that is in the namespace already, instead of applying the chart's.
    pub fn account(mut self, name: &str) -> Self {
        self.account = Some(name.to_owned());
        self
    }

    /// Reaches the API server through `proxy`.
    pub fn through(mut self, proxy: &Proxy) -> Self {
        self.server.clone_from(&proxy.url);
        self
    }

    /// Off unless asked for, so that a restart doesn't wait for the old lease to run out.
    pub fn leader_elect(mut self) -> Self {
        self.settings.leader_elect = true;
        self
    }

    /// In place of the cache that all hosts share, which saves compiling a driver again.
    pub fn cache_dir(mut self, folder: &Path) -> Self {
        self.settings.cache_dir = Some(folder.to_owned());
        self
    }

    /// In place of [`binary`].
    pub fn binary(mut self, file: &Path) -> Self {
        self.settings.binary = Some(file.to_owned());
        self
    }

    /// In place of [`driver_dir`].
    pub fn driver_dir(mut self, folder: &Path) -> Self {
        self.settings.driver_dir = Some(folder.to_owned());
        self
    }

    /// A further flag, such as `--recheck-interval=1s`.
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.settings.args.push(arg.into());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.settings.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Doesn't print the end of the log on drop. In a test that output is shown only on a failure.
    pub fn quiet(mut self) -> Self {
        self.settings.quiet = true;
        self
    }

    /// Starts it and waits for `/readyz`.
    pub async fn start(self) -> Result<Host> {
        let host = self.spawn().await?;
        host.wait_ready().await?;
        Ok(host)
    }

    /// Starts it without waiting.
    pub async fn spawn(self) -> Result<Host> {
        let Self { cluster, server, account, settings } = self;
        let account = match account {
            Some(account) => account,
            None => apply_roles(cluster, &settings.namespace).await?,
        };
        wait_for_roles(cluster, &settings.namespace, &account).await?;
        let kubeconfig = cluster.kubeconfig_for(&settings.namespace, &account, &server).await?;
        let user = format!("system:serviceaccount:{}:{account}", settings.namespace);
        let port = Port::reserve()?;
        let first = settings.serve(&kubeconfig, &port)?;
        Ok(Host { user, runs: Mutex::new(vec![Arc::new(first)]), settings, kubeconfig, port })
    }
}

/// Applies the chart's ServiceAccount and roles, and returns the account's name.
async fn apply_roles(cluster: &ControlPlane, namespace: &str) -> Result<String> {
    // A release for each namespace keeps their ClusterRoleBindings apart.
    let account = format!("bucketwright-{namespace}");
    let roles = run(command("helm")?
        .args(["template", "--namespace", namespace, "--show-only=templates/rbac.yaml"])
        .arg(format!("--set=fullnameOverride={account}"))
        .arg(checkout()?.join("deploy/chart")))
    .await?;
    cluster.namespace_named(namespace).await?.apply(roles).await?;
    Ok(account)
}

async fn wait_for_roles(cluster: &ControlPlane, namespace: &str, account: &str) -> Result<()> {
    let client = client_for(&cluster.kubeconfig_for(namespace, account, &cluster.url).await?).await?;
    let reviews = Api::<SelfSubjectAccessReview>::all(client);
    for (group, resource) in [("", "secrets"), ("coordination.k8s.io", "leases")] {
        let request = json!({"verb": "create", "group": group, "resource": resource, "namespace": namespace});
        let review = serde_json::from_value(json!({"metadata": {}, "spec": {"resourceAttributes": request}}))?;
        eventually("the host's roles to take effect", || async {
            let status = reviews.create(&Default::default(), &review).await?.status;
            ensure!(status.is_some_and(|status| status.allowed), "it may not create {resource}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

impl Settings {
    fn serve(&self, kubeconfig: &Path, port: &Port) -> Result<Process> {
        let (shared_cache, built_drivers) = (target_dir()?.join("host-cache"), driver_dir()?);
        // A check that comes at any moment would disturb the tests that count a store's requests.
        let is_set = self.args.iter().any(|arg| arg.starts_with("--store-check-interval"));
        let no_checks = (!is_set && self.binary.is_none()).then_some("--store-check-interval=0s");
        Process::spawn(
            command(self.binary.clone().map_or_else(binary, Ok)?)?
                .args(["serve", "--namespace", &self.namespace, "--http-addr", &port.address()])
                .arg(format!("--leader-elect={}", self.leader_elect))
                .arg("--cache-dir")
                .arg(self.cache_dir.as_ref().unwrap_or(&shared_cache))
                .arg("--driver-dir")
                .arg(self.driver_dir.as_ref().unwrap_or(&built_drivers))
                .args(no_checks)
                .args(&self.args)
                .env("KUBECONFIG", kubeconfig)
                .envs(self.env.clone()),
        )
    }
}

/// A controller that can be stopped and started again. In an `Arc`, a [`Proxy`] script can kill it.
pub struct Host {
    /// Its name in the [audit log](ControlPlane::audit).
    pub user: String,
    /// Never empty; the last is the current one.
    runs: Mutex<Vec<Arc<Process>>>,
    settings: Settings,
    kubeconfig: PathBuf,
    port: Port,
}

impl Host {
    pub const NAMESPACE: &str = "bucketwright-system";

    /// A host serves every BucketDriver of its cluster, so give hosts that share one a `--driver-selector` each.
    pub fn on(cluster: &ControlPlane) -> HostBuilder<'_> {
        let settings = Settings {
            binary: None,
            namespace: Self::NAMESPACE.to_owned(),
            leader_elect: false,
            cache_dir: None,
            driver_dir: None,
            args: Vec::new(),
            env: Vec::new(),
            quiet: false,
        };
        HostBuilder { cluster, server: cluster.url.clone(), account: None, settings }
    }

    /// The current run.
    pub fn process(&self) -> Arc<Process> {
        let runs = self.runs.lock();
        runs[runs.len() - 1].clone()
    }

    /// Sends SIGKILL, and returns once it is gone.
    pub fn kill(&self) {
        self.process().kill();
    }

    /// Sends SIGTERM and waits for it to end.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        let process = self.process();
        process.signal(Signal::TERM)?;
        process.wait().await
    }

    /// Kills it if it is running and starts it again, without waiting.
    pub fn respawn(&self) -> Result<()> {
        self.kill();
        let run = self.settings.serve(&self.kubeconfig, &self.port)?;
        self.runs.lock().push(Arc::new(run));
        Ok(())
    }

    /// [`Self::respawn`], then waits for `/readyz`.
    pub async fn restart(&self) -> Result<()> {
        self.respawn()?;
        self.wait_ready().await
    }

    pub async fn wait_ready(&self) -> Result<()> {
        self.process().wait_until(|| self.get("/readyz")).await.map(drop)
    }

    /// The output of all its runs.
    pub fn log(&self) -> String {
        self.runs.lock().iter().map(|run| run.log()).collect()
    }

    /// The body of `/healthz`, `/readyz` or `/metrics`. Any status but 2xx is an error.
    pub async fn get(&self, path: &str) -> Result<String> {
        fetch(&format!("http://{}{path}", self.port.address())).await
    }

    /// The sum of the samples of `name` that have all of `labels`, which is 0 if there are none.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        self.sum_at("/metrics", name, labels).await
    }

    /// Like [`Self::metric`], for one that is not of a single claim or access. It costs the host little.
    pub async fn total(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        self.sum_at("/metrics?per-object=false", name, labels).await
    }

    async fn sum_at(&self, path: &str, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let mut sum = 0.0;
        for (series, value) in self.get(path).await?.lines().filter_map(|line| line.rsplit_once(' ')) {
            let parts: Vec<_> = series.split(['{', ',', '}']).collect();
            let has = |(label, value): &(&str, &str)| parts.contains(&format!("{label}=\"{value}\"").as_str());
            if parts[0] == name && labels.iter().all(has) {
                sum += value.parse::<f64>()?;
            }
        }
        Ok(sum)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // On a panic each run prints its own.
        if !self.settings.quiet && !std::thread::panicking() {
            eprintln!("{}", self.process().log_tail());
        }
    }
}
