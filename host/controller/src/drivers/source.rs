//! From `spec.source` to a compiled module.

use std::{io::ErrorKind, path::Path, time::Duration};

use bucketwright_api::{
    Kind,
    bucket_driver::{KeyRef, OciSource, Source},
};
use bucketwright_registry::{Access, Error as RegistryError, Image, Login, PublicKey};
use bucketwright_sandbox::{MAX_MODULE_SIZE, Module};
use tokio::io::AsyncReadExt;

use super::{
    Shared,
    failure::{Failure, Remedy},
    references::{Content, read_pem},
};

/// Ends a download that trickles. One that stalls ends much sooner.
const PULL_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct Fetched {
    pub module: Module,
    /// The image's digest, or for other sources the module's.
    pub digest: String,
}

/// `pin` is the digest to use in place of an image's tag.
pub(super) async fn fetch(shared: &Shared, source: &Source, pin: Option<&str>) -> Result<Fetched, Failure> {
    let (field, bytes) = match (&source.config_map, &source.oci, &source.bundled) {
        (Some(map), None, None) => (CONFIG_MAP, from_config_map(shared, map).await?),
        (None, None, Some(name)) => (BUNDLED, from_folder(shared.options.driver_dir.as_deref(), name).await?),
        (None, Some(oci), None) => {
            let too_slow = RegistryError::Unreachable(format!("the pull took more than {PULL_TIMEOUT:?}"));
            let pull = tokio::time::timeout(PULL_TIMEOUT, from_registry(shared, oci, pin));
            return pull.await.map_err(|_| registry_failure(too_slow))?;
        }
        _ => return Err(Failure::invalid("spec.source", "give exactly one of configMap, oci and bundled")),
    };
    let module = shared.engine.compile(bytes).await.map_err(|error| Failure::loading(field, &error))?;
    Ok(Fetched { digest: module.digest().to_owned(), module })
}

const CONFIG_MAP: &str = "spec.source.configMap";
const BUNDLED: &str = "spec.source.bundled";
const IMAGE: &str = "spec.source.oci.image";
const PULL_SECRET: &str = "spec.source.oci.pullSecretRef";
const REGISTRY_CA: &str = "spec.source.oci.caBundle";
const SIGNING_KEYS: &str = "spec.source.oci.signingKeys";

fn signature_required(field: &str, advice: &str) -> Failure {
    Failure::new(
        Remedy::Edit,
        "SignatureRequired",
        field,
        format!("this controller runs with --require-signatures; {advice}"),
    )
}

async fn from_config_map(shared: &Shared, map: &KeyRef) -> Result<Vec<u8>, Failure> {
    if shared.options.require_signatures {
        return Err(signature_required(CONFIG_MAP, "a ConfigMap cannot be signed, so use a signed oci source"));
    }
    let mut content = Content::read(shared, CONFIG_MAP, Kind::ConfigMap, &map.name).await?;
    let key = map.key.clone().or_else(|| content.only_key());
    content.take(key.as_deref().unwrap_or("driver.wasm"))
}

async fn from_folder(folder: Option<&Path>, name: &str) -> Result<Vec<u8>, Failure> {
    let folder = folder.ok_or_else(|| Failure::invalid(BUNDLED, "this controller runs without --driver-dir"))?;
    let name = name.trim().trim_end_matches(".wasm");
    if name.contains(['/', '\0']) {
        return Err(Failure::invalid(BUNDLED, format!("{name:?} is a path; give a driver's name, such as minio")));
    }
    let mut bytes = Vec::new();
    let read = async {
        let file = tokio::fs::File::open(folder.join(format!("{name}.wasm"))).await?;
        file.take(MAX_MODULE_SIZE as u64 + 1).read_to_end(&mut bytes).await
    };
    let cause = match read.await {
        Ok(_) => return Ok(bytes),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            format!("this controller has no driver {name:?} (it has {:?})", bundled_names(folder))
        }
        Err(error) => format!("cannot read {name}.wasm in {}: {error}", folder.display()),
    };
    Err(Failure::new(Remedy::Retry, "DriverNotBundled", BUNDLED, cause))
}

fn bundled_names(folder: &Path) -> Vec<String> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".wasm")?.to_owned())).collect();
    names.sort();
    names
}

async fn from_registry(shared: &Shared, oci: &OciSource, pin: Option<&str>) -> Result<Fetched, Failure> {
    if shared.options.require_signatures && oci.signing_keys.is_empty() {
        return Err(signature_required(SIGNING_KEYS, "give the public key of whoever signs this driver"));
    }
    let (mut keys, mut keys_pem) = (Vec::new(), String::new());
    for source in &oci.signing_keys {
        let pem = read_pem(shared, SIGNING_KEYS, source, "cosign.pub").await?;
        keys.extend(PublicKey::parse_all(&pem).map_err(registry_failure)?);
        keys_pem += &pem;
    }
    let image = Image::new(&oci.image, &access(shared, oci).await?).map_err(registry_failure)?;
    let digest = match pin {
        Some(digest) => digest.to_owned(),
        None => image.resolve().await.map_err(registry_failure)?,
    };

    // Kept only once verified, so a hit stands for a signature by one of these very keys.
    let label = format!("{} {digest} {keys_pem}", oci.image);
    if let Some(module) = shared.engine.recall(label.clone()).await {
        return Ok(Fetched { module, digest });
    }
    if !keys.is_empty() {
        image.verify(&digest, &keys).await.map_err(registry_failure)?;
    }
    let bytes = image.pull(&digest, &|_, _| ()).await.map_err(registry_failure)?;
    // Someone may yet push a working module under the same tag.
    let retried = |error| Failure { remedy: Remedy::Retry, ..Failure::loading(IMAGE, &error) };
    Ok(Fetched { module: shared.engine.compile_and_keep(label, bytes).await.map_err(retried)?, digest })
}

async fn access(shared: &Shared, oci: &OciSource) -> Result<Access, Failure> {
    let mut access = Access { plain_http: oci.plain_http, ..Access::default() };
    if let Some(source) = &oci.ca_bundle {
        access.ca_bundle = Some(read_pem(shared, REGISTRY_CA, source, "ca.crt").await?);
    }
    if let Some(secret) = &oci.pull_secret_ref {
        let mut secret = Content::read_secret(shared, PULL_SECRET, secret).await?;
        access.login = if secret.has("username") {
            Login::Basic { username: secret.take_text("username")?, password: secret.take_text("password")? }
        } else {
            let is_legacy = secret.has(".dockercfg") && !secret.has(".dockerconfigjson");
            Login::DockerConfig(secret.take_text(if is_legacy { ".dockercfg" } else { ".dockerconfigjson" })?)
        };
    }
    Ok(access)
}

fn registry_failure(error: RegistryError) -> Failure {
    let (field, remedy) = match error {
        RegistryError::Reference(_) => (IMAGE, Remedy::Edit),
        RegistryError::Login(_) => (PULL_SECRET, Remedy::Edit),
        RegistryError::CaBundle => (REGISTRY_CA, Remedy::Edit),
        RegistryError::PublicKey => (SIGNING_KEYS, Remedy::Edit),
        RegistryError::Denied => (PULL_SECRET, Remedy::Retry),
        RegistryError::BadSignature(_) => (SIGNING_KEYS, Remedy::Retry),
        RegistryError::Unreachable(_) => ("spec.source.oci", Remedy::Retry),
        RegistryError::Throttled { .. } | RegistryError::Unavailable { .. } => {
            ("spec.source.oci", error.retry_after().map_or(Remedy::Retry, Remedy::RetryAfter))
        }
        _ => (IMAGE, Remedy::Retry),
    };
    Failure::new(remedy, error.reason(), field, &error)
}
