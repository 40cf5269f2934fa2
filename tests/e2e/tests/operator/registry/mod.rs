//! Pulling and verifying what the real oras, crane and cosign put in a real registry.

pub mod access;
mod layouts;
mod referrers;
mod signatures;
mod throttling;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use bucketwright_registry::{Access, Error, Image};
use rig::{Port, Process, command, run};
use tempfile::TempDir;
use tokio::process::Command;

/// Nothing here compiles it, so an empty component will do.
const MODULE: &[u8] = b"\0asm\x0d\0\x01\0";

/// A registry without TLS or passwords, and a folder for its clients to work in.
pub struct Registry {
    _process: Process,
    port: Port,
    folder: TempDir,
}

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Bundle,
    Legacy,
}

impl Registry {
    pub async fn start() -> Result<Self> {
        let (process, port) = rig::plain_registry().await?;
        Ok(Self { _process: process, port, folder: rig::scratch()? })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    /// `name` is such as `driver:v1`.
    pub fn image(&self, name: &str) -> String {
        format!("{}/{name}", self.port.address())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn tool(&self, name: &str) -> Result<Command> {
        let mut tool = command(name)?;
        let home = self.folder.path();
        tool.current_dir(home).env("HOME", home).env("DOCKER_CONFIG", home).env("COSIGN_PASSWORD", "");
        Ok(tool)
    }

    /// `oras push` with these arguments. Gives the digest.
    async fn oras_push(&self, name: &str, arguments: &[&str]) -> Result<String> {
        let mut oras = self.tool("oras")?;
        oras.args(["push", "--plain-http", "--format=go-template={{.digest}}", &self.image(name)]).args(arguments);
        Ok(run(&mut oras).await?.trim().to_owned())
    }

    /// Pushes in the standard layout, and gives the digest.
    pub async fn push(&self, name: &str, module: &[u8]) -> Result<String> {
        fs::write(self.path("driver.wasm"), module)?;
        fs::write(self.path("config.json"), "{}")?;
        let config = "--config=config.json:application/vnd.wasm.config.v0+json";
        self.oras_push(name, &[config, "driver.wasm:application/wasm"]).await
    }

    /// Makes a key pair, and gives its public half.
    pub async fn key(&self, name: &str) -> Result<String> {
        run(self.tool("cosign")?.args(["generate-key-pair", "--output-key-prefix", name])).await?;
        Ok(fs::read_to_string(self.path(&format!("{name}.pub")))?)
    }

    pub async fn sign(&self, repository: &str, digest: &str, key: &str, format: Format) -> Result<()> {
        run(self.cosign("sign", key, format).await?.arg(self.image(&format!("{repository}@{digest}")))).await.map(drop)
    }

    /// With the flags that keep it from asking any public service.
    async fn cosign(&self, verb: &str, key: &str, format: Format) -> Result<Command> {
        let mut cosign = self.tool("cosign")?;
        cosign.args([verb, "-y", "--key", &format!("{key}.key")]);
        match format {
            Format::Legacy => {
                cosign.args(["--use-signing-config=false", "--tlog-upload=false", "--new-bundle-format=false"]);
            }
            Format::Bundle => {
                for file in ["signing-config", "trusted-root"] {
                    if !Path::exists(&self.path(file)) {
                        run(self.tool("cosign")?.args([file, "create", "--out", file])).await?;
                    }
                    cosign.arg(format!("--{file}={file}"));
                }
            }
        }
        Ok(cosign)
    }
}

fn plain() -> Access {
    Access { plain_http: true, ..Access::default() }
}

async fn pull(reference: &str, access: &Access) -> Result<Vec<u8>, Error> {
    let image = Image::new(reference, access)?;
    image.pull(&image.resolve().await?, &|_, _| ()).await
}

async fn refusal(reference: &str, access: &Access) -> Result<Error> {
    pull(reference, access).await.err().with_context(|| format!("{reference} was pulled"))
}

/// The image `name`, as reached through `proxy`.
pub fn through(proxy: &rig::Proxy, name: &str) -> String {
    format!("{}/{name}", proxy.url.trim_start_matches("http://"))
}
