//! Getting a driver from a file or a registry.

use std::convert::Infallible;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use bucketwright_sandbox::{Engine, MAX_MODULE_SIZE, Module, unpack};
use flate2::Compression;
use flate2::write::GzEncoder;
use indicatif::HumanBytes;

use super::transfer::{Registry, pinned};
use crate::{files::read_file, output::remark};

/// The most that a ConfigMap holds.
pub(super) const CONFIG_MAP_LIMIT: usize = 1024 * 1024;

/// A plain `kubectl apply` copies the whole object, with its content in base64, into annotations of at most 256 KiB.
/// One KiB is left for the rest of the object.
pub(super) const PLAIN_APPLY_LIMIT: usize = 255 * 1024 / 4 * 3;

#[derive(clap::Args)]
pub(super) struct Source {
    /// A .wasm file, or an OCI reference such as registry.example.com/drivers/minio:1.0
    #[arg(value_name = "DRIVER", value_hint = clap::ValueHint::FilePath)]
    driver: PathBuf,
    #[command(flatten)]
    pub registry: Registry,
}

pub(crate) struct Loaded {
    pub module: Module,
    /// Not compressed.
    pub wasm: Vec<u8>,
    /// The reference, pinned to a digest, if it came from a registry.
    pub image: Option<String>,
}

impl Source {
    pub async fn load(&self) -> Result<Loaded> {
        self.load_with(false).await
    }

    pub async fn load_with(&self, backtraces: bool) -> Result<Loaded> {
        let Some(reference) = reference(&self.driver) else { return load_file(&self.driver, backtraces).await };
        let (wasm, digest) = self.registry.pull(reference, None).await?;
        let image = Some(pinned(reference, &digest));
        Ok(Loaded { image, ..compile(wasm, backtraces).await.with_context(|| format!("cannot load {reference}"))? })
    }
}

/// A reference has to start with its registry, so that a mistyped path is never looked up on Docker Hub.
fn reference(driver: &Path) -> Option<&str> {
    let text = driver.to_str()?;
    let (host, _) = text.split_once('/')?;
    let is_host = !host.starts_with('.') && (host.contains(['.', ':']) || host == "localhost");
    let is_file = driver.exists() || text.ends_with(".wasm") || text.ends_with(".gz");
    (is_host && !is_file).then(|| text.trim_start_matches("oci://"))
}

pub(crate) async fn load_file(path: &Path, backtraces: bool) -> Result<Loaded> {
    let bytes = read_file(path, MAX_MODULE_SIZE)?;
    compile(bytes, backtraces).await.with_context(|| format!("cannot load {}", path.display()))
}

pub(crate) async fn compile(bytes: Vec<u8>, backtraces: bool) -> Result<Loaded> {
    let (wasm, cache) = (unpack(bytes)?, dirs::cache_dir().map(|cache| cache.join("bucketwright/compiled")));
    let engine = if backtraces { Engine::with_backtraces } else { Engine::on_every_core }(cache.as_deref())?;
    let module = tokio::select! {
        module = engine.compile(wasm.clone()) => module?,
        never = show_progress(wasm.len()) => match never {},
    };
    Ok(Loaded { module, wasm, image: None })
}

/// The compiler does not say how far it is, so this shows that time passes. A small or cached driver shows nothing.
async fn show_progress(size: usize) -> Infallible {
    const LARGE: usize = 2 << 20;
    if size >= LARGE {
        tokio::time::sleep(Duration::from_secs(2)).await;
        remark(format_args!("Compiling {} of WebAssembly. The result is kept for next time.", HumanBytes(size as u64)));
        for seconds in (7..).step_by(5) {
            tokio::time::sleep(Duration::from_secs(5)).await;
            remark(format_args!("Still compiling, after {seconds} s."));
        }
    }
    std::future::pending().await
}

impl Loaded {
    pub fn gzipped(&self) -> Result<Vec<u8>> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&self.wasm)?;
        Ok(encoder.finish()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_that_starts_with_a_registry_is_a_reference() {
        for (given, expected) in [
            ("registry.example.com/drivers/minio:1.0", Some("registry.example.com/drivers/minio:1.0")),
            ("localhost/minio", Some("localhost/minio")),
            ("oci://registry:5000/minio", Some("registry:5000/minio")),
            ("minio", None),
            ("drivers/minio", None),
            ("../drivers/minio", None),
            ("/drivers/minio", None),
            ("release-1.0/minio.wasm", None),
        ] {
            assert_eq!(reference(Path::new(given)), expected, "{given}");
        }
    }
}
