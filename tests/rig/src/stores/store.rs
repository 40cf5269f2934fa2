//! Any store, as its driver needs to know it.

use std::{any::Any, collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::{azurite, ceph, garage, moto, seaweedfs};
use crate::{Minio, S3};

/// A running store with the settings of its driver. Clones share the servers, which end with the last of them.
#[derive(Clone)]
pub struct Store {
    /// The driver's folder in `plugins/`.
    pub driver: &'static str,
    pub config: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, String>,
    pub allowed_hosts: Vec<String>,
    pub(super) servers: Arc<dyn Any + Send + Sync>,
}

impl From<Minio> for Store {
    fn from(minio: Minio) -> Self {
        Self::s3("minio", &minio.admin(), minio)
    }
}

impl Store {
    /// Starts the store of `minio`, `ceph-rgw`, `garage`, `seaweedfs`, `aws` or `azure`.
    /// `older-ceph` is the release that the system has, and `ceph-with-sts` gives sessions.
    ///
    /// `None` if Ceph isn't installed. The calling test is then [skipped](crate::skip) and should return.
    pub async fn start(driver: &str) -> Result<Option<Self>> {
        Ok(Some(match driver {
            "minio" => Minio::start().await?.into(),
            "ceph-rgw" => return ceph::start(ceph::Release::Current, Ipv4Addr::LOCALHOST).await,
            "ceph-with-sts" => return ceph::start(ceph::Release::WithSts, Ipv4Addr::LOCALHOST).await,
            "older-ceph" => return ceph::start(ceph::Release::System, Ipv4Addr::LOCALHOST).await,
            "garage" => garage::start().await?,
            "seaweedfs" => seaweedfs::start().await?,
            "aws" => moto::start().await?,
            "azure" => azurite::start().await?,
            other => bail!("there is no store for the driver {other}"),
        }))
    }

    /// Allows the hosts of all config keys that name an endpoint.
    pub(super) fn new(
        driver: &'static str,
        config: &[(&str, &str)],
        secrets: &[(&str, &str)],
        servers: impl Any + Send + Sync,
    ) -> Self {
        let map = |pairs: &[(&str, &str)]| pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let endpoints = config.iter().filter(|(key, _)| key.to_lowercase().ends_with("endpoint"));
        let allowed_hosts = endpoints.map(|(_, url)| url.split('/').take(3).collect::<Vec<_>>().join("/")).collect();
        Self { driver, config: map(config), secrets: map(secrets), allowed_hosts, servers: Arc::new(servers) }
    }

    /// A store whose driver takes an endpoint and the admin's S3 key.
    pub fn s3(driver: &'static str, admin: &S3, servers: impl Any + Send + Sync) -> Self {
        let secrets = [("accessKeyId", &*admin.access_key_id), ("secretAccessKey", &admin.secret_access_key)];
        Self::new(driver, &[("endpoint", &admin.endpoint)], &secrets, servers)
    }

    #[must_use]
    pub fn with_config(mut self, key: &str, value: &str) -> Self {
        self.config.insert(key.to_owned(), value.to_owned());
        self
    }

    /// A client with the admin's key, which Garage and Azure don't have.
    pub fn admin(&self) -> Result<S3> {
        let secret = |key| self.secrets.get(key).with_context(|| format!("{} has no admin key", self.driver));
        Ok(S3::new(&self.config["endpoint"], "us-east-1", secret("accessKeyId")?, secret("secretAccessKey")?))
    }

    /// The flags for `bucketwright driver run` and `test`.
    pub fn flags(&self) -> Vec<String> {
        let config = self.config.iter().map(|(key, value)| format!("--config={key}={value}"));
        let secrets = self.secrets.iter().map(|(key, value)| format!("--secret={key}={value}"));
        config.chain(secrets).chain(self.allowed_hosts.iter().map(|host| format!("--allow-host={host}"))).collect()
    }

    /// A Secret and a BucketDriver called `name`, with the bundled driver. Apply them in the host's namespace.
    pub fn manifests(&self, name: &str) -> String {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": self.secrets});
        let driver = json!({
            "apiVersion": "bucketwright.io/v1alpha1",
            "kind": "BucketDriver",
            "metadata": {"name": name},
            "spec": {
                "source": {"bundled": self.driver},
                "config": self.config,
                "secretRef": {"name": name},
                "allowedHosts": self.allowed_hosts,
            },
        });
        format!("{secret}\n---\n{driver}\n")
    }
}
