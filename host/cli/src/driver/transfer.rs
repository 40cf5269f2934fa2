//! `push` and `pull`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow, ensure};
use bucketwright_registry::{Access, Image, Login, PublicKey};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::source::load_file;
use crate::files::read_text;
use crate::output::Format;

/// Credentials come from Docker's config, as `docker login` or `oras login` left them.
#[derive(clap::Args)]
#[command(next_help_heading = "Registry")]
pub(crate) struct Registry {
    /// Reach the registry without TLS
    #[arg(long)]
    pub plain_http: bool,
    /// PEM certificates to trust for the registry, besides the system's
    #[arg(long, value_name = "FILE")]
    registry_ca: Option<PathBuf>,
    /// The same, from a BucketDriver.
    #[arg(skip)]
    given_ca: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct PushArgs {
    /// The driver's .wasm file
    file: PathBuf,
    /// Where to, such as registry.example.com/drivers/minio:1.0. Logs in as `docker login` did
    reference: String,
    #[command(flatten)]
    registry: Registry,
}

#[derive(clap::Args)]
pub(super) struct PullArgs {
    /// Where from, by tag or digest. Logs in as `docker login` did
    reference: String,
    /// Where to; by default the repository's name with .wasm, which must not exist yet
    file: Option<PathBuf>,
    /// Refuse a driver that cosign has not signed with one of the public keys in this PEM file
    #[arg(long, value_name = "FILE")]
    verify_key: Option<PathBuf>,
    #[command(flatten)]
    registry: Registry,
}

/// Drawn only on a terminal.
fn progress_bar(verb: &'static str) -> Result<impl Fn(u64, u64) + Send + Sync> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?;
    let bar = ProgressBar::no_length().with_style(style).with_message(verb).with_finish(ProgressFinish::AndClear);
    Ok(move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    })
}

/// The registry's client names no flag, since the controller uses it too.
fn with_flag_hint(error: impl Into<Error>) -> Error {
    let error = error.into();
    if error.to_string().contains("ask for plain HTTP") { anyhow!("{error} (here, with --plain-http)") } else { error }
}

pub(super) fn pinned(reference: &str, digest: &str) -> String {
    format!("{}@{digest}", reference.split_once('@').map_or(reference, |(name, _)| name))
}

impl Registry {
    pub fn new(plain_http: bool, ca_bundle: Option<String>) -> Self {
        Self { plain_http, registry_ca: None, given_ca: ca_bundle }
    }

    pub fn ca_bundle(&self) -> Result<Option<String>> {
        Ok(self.registry_ca.as_deref().map(read_text).transpose()?.or_else(|| self.given_ca.clone()))
    }

    fn image(&self, reference: &str) -> Result<Image> {
        let ca_bundle = self.ca_bundle()?;
        Ok(Image::new(reference, &Access { plain_http: self.plain_http, ca_bundle, login: Login::Docker })?)
    }

    /// Returns the driver and the image's digest. With `keys`, one of them must have signed it.
    pub async fn pull(&self, reference: &str, keys: Option<&[PublicKey]>) -> Result<(Vec<u8>, String)> {
        let pull = async {
            let image = self.image(reference)?;
            let digest = image.resolve().await?;
            if let Some(keys) = keys {
                image.verify(&digest, keys).await?;
            }
            anyhow::Ok((image.pull(&digest, &progress_bar("pulling")?).await?, digest))
        };
        pull.await.map_err(with_flag_hint).with_context(|| format!("cannot pull {reference}"))
    }
}

pub(super) async fn push(args: PushArgs, format: Format) -> Result<()> {
    let image = args.registry.image(&args.reference)?;
    // What no host could load is not worth publishing.
    let driver = load_file(&args.file, false).await?;
    driver.module.describe().await?;
    let digest = image.push(driver.wasm, &progress_bar("pushing")?).await;
    let digest = digest.map_err(with_flag_hint).with_context(|| format!("cannot push to {}", args.reference))?;
    let image = pinned(&args.reference, &digest);
    format.print(&json!({"image": image, "digest": digest}), &image)
}

pub(super) async fn pull(args: PullArgs, format: Format) -> Result<()> {
    let file = match args.file {
        Some(file) => file,
        None => {
            let name = args.reference.rsplit('/').next().and_then(|last| last.split([':', '@']).next());
            let file = PathBuf::from(format!("{}.wasm", name.unwrap_or("driver")));
            ensure!(!file.exists(), "{} exists; to replace it, name it after the reference", file.display());
            file
        }
    };
    let keys =
        args.verify_key.as_deref().map(read_text).transpose()?.as_deref().map(PublicKey::parse_all).transpose()?;
    let (wasm, digest) = args.registry.pull(&args.reference, keys.as_deref()).await?;
    fs::write(&file, wasm).with_context(|| format!("cannot write {}", file.display()))?;
    let (image, file) = (pinned(&args.reference, &digest), file.display().to_string());
    format.print(&json!({"image": image, "digest": digest, "file": file}), format_args!("{file} from {image}"))
}
