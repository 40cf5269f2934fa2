//! The reference OCI registry.

use std::fs;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::{Ca, Identity, Port, Process, command, scratch};

/// The hash of [`PrivateRegistry::PASSWORD`].
const HTPASSWD: &str = "vendor:$2b$04$abcdefghijklmnopqrstuuvMfIFKvu0UMo4ROgipiW53f9qa5YK3q";

/// A registry behind TLS, by default from [`Ca::shared`].
pub struct PrivateRegistry {
    port: Port,
    _process: Process,
    _folder: TempDir,
}

impl PrivateRegistry {
    pub const PASSWORD: &str = "registry-password";

    /// For the user `vendor`.
    pub async fn with_password() -> Result<Self> {
        Self::start(json!({"htpasswd": {"realm": "tests", "path": "htpasswd"}})).await
    }

    /// `auth` is that section of its configuration.
    pub async fn start(auth: Value) -> Result<Self> {
        Self::serving(Ca::shared()?.issue()?, auth).await
    }

    /// [`Self::start`], with a given certificate.
    pub async fn serving(identity: Identity, auth: Value) -> Result<Self> {
        let (port, folder) = (Port::reserve()?, scratch()?);
        let config = json!({
            "version": "0.1",
            "storage": {"inmemory": {}},
            "http": {"addr": port.address(), "tls": {"certificate": "tls.crt", "key": "tls.key"}},
            "auth": auth,
        });
        for (name, content) in [
            ("config.yml", config.to_string()),
            ("tls.crt", identity.certificate),
            ("tls.key", identity.key),
            ("ca.crt", Ca::shared()?.pem()),
            ("htpasswd", HTPASSWD.to_owned()),
        ] {
            fs::write(folder.path().join(name), content)?;
        }
        let process = Process::spawn(command("docker-registry")?.args(["serve", "config.yml"]).current_dir(&folder))?;
        process.wait_until(|| async { Ok(TcpStream::connect(port.address()).await?) }).await?;
        Ok(Self { port, _process: process, _folder: folder })
    }

    pub fn address(&self) -> String {
        self.port.address()
    }

    pub fn image(&self) -> String {
        format!("{}/driver:v1", self.port.address())
    }

    pub fn docker_config(&self, password: &str) -> String {
        json!({"auths": {self.port.address(): {"auth": BASE64_STANDARD.encode(format!("vendor:{password}"))}}})
            .to_string()
    }
}

/// A registry without TLS or passwords.
pub async fn plain_registry() -> Result<(Process, Port)> {
    let port = Port::reserve()?;
    let process = Process::spawn(command("crane")?.args(["registry", "serve", "--address", &port.address()]))?;
    let url = format!("http://{}/v2/", port.address());
    process.wait_until(|| crate::fetch(&url)).await?;
    Ok((process, port))
}
