//! Reaching the cluster, by the usual kubeconfig rules.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bucketwright_api::is_object_name;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

#[derive(clap::Args)]
pub(crate) struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Act as this user, to see what a team sees
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// A group of that user. Repeat it for more
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
}

impl Connection {
    pub async fn client(&self) -> Result<Client> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await.context("found no cluster; set KUBECONFIG, or pass --kubeconfig")?,
        };
        if self.user.is_some() {
            config.auth_info.impersonate.clone_from(&self.user);
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        Ok(Client::try_from(config)?)
    }
}

/// Splits `NAME` or `NAMESPACE/NAME`, given along with perhaps a `--namespace`.
pub(crate) fn split_claim<'a>(claim: &'a str, flagged: Option<&'a str>) -> Result<(Option<&'a str>, &'a str)> {
    let Some((named, name)) = claim.split_once('/') else { return Ok((flagged, claim)) };
    if let Some(flagged) = flagged.filter(|flagged| *flagged != named) {
        bail!("CLAIM is in the namespace {named:?}, but --namespace is {flagged:?}; give only one");
    }
    Ok((Some(named), name))
}

/// Refuses what can't be the name of an object or namespace, before it goes into a request's path.
pub(crate) fn check_name(name: &str) -> Result<&str> {
    ensure!(is_object_name(name), "{name:?} is not a Kubernetes name; use lower-case letters, digits and dashes");
    Ok(name)
}
