//! Checking each BucketDriver's spec against its module.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use bucketwright_api::{
    Kind,
    bucket_driver::{BucketDriverSpec, KeyRef, PemSource, Source},
};
use bucketwright_controller::call_limits;
use bucketwright_driver::{Description, InputKind};
use bucketwright_lifecycle::DriverEntry;
use bucketwright_sandbox::AllowedHosts;
use serde::Deserialize;

use super::{document::Document, kinds::Manifest, report::Report, spelling::closest};
use crate::{
    driver::{
        manifest_file::Holder,
        source::{compile, load_file},
        transfer::Registry,
    },
    driver_entry::{description_in_status, driver_entry, spec_of},
    snapshot::Snapshot,
};

/// A module in a ConfigMap among the files needs neither flag.
#[derive(clap::Args)]
pub(super) struct Modules {
    /// Where the bundled drivers are, as NAME.wasm
    #[arg(long, value_name = "FOLDER")]
    driver_dir: Option<PathBuf>,
    /// Pull the drivers that BucketDrivers name by image. Logs in as `docker login` did
    #[arg(long)]
    pull: bool,
}

impl Modules {
    /// Gives the BucketDrivers of the files, each with its module's description if that can be had.
    pub async fn check_drivers(
        &self,
        documents: &[Document],
        manifests: &[Manifest<'_>],
        cluster: Option<&Snapshot>,
        report: &mut Report,
    ) -> Vec<DriverEntry> {
        let mut entries = Vec::new();
        for manifest in manifests.iter().filter(|manifest| manifest.item.key.kind() == Kind::BucketDriver) {
            let mut check = DriverCheck { manifest, documents, report };
            let description = if manifest.is_well_formed { check.run(self, cluster).await } else { None };
            entries.push(driver_entry(&manifest.item, description));
        }
        entries
    }

    /// `None` if the module is out of reach.
    async fn describe(&self, source: &Source, documents: &[Document]) -> Result<Option<Description>> {
        let loaded = match (&source.config_map, &source.oci, &source.bundled) {
            (Some(reference), None, None) => match module_in(documents, reference)? {
                Some(bytes) => compile(bytes, false).await?,
                None => return Ok(None),
            },
            (None, Some(oci), None) if self.pull => {
                let ca_bundle = oci.ca_bundle.as_ref().and_then(|source| pem_in(documents, source));
                let lacks_ca = oci.ca_bundle.is_some() && ca_bundle.is_none();
                match Registry::new(oci.plain_http, ca_bundle).pull(&oci.image, None).await {
                    // The controller, which has the CA, may well succeed.
                    Err(_) if lacks_ca => return Ok(None),
                    pulled => compile(pulled?.0, false).await?,
                }
            }
            (None, None, Some(name)) if let Some(folder) = &self.driver_dir => {
                let name = name.trim().trim_end_matches(".wasm");
                if name.contains('/') {
                    bail!("{name:?} is a path; give a driver's name, such as minio");
                }
                load_file(&folder.join(format!("{name}.wasm")), false).await?
            }
            (None, Some(_), None) | (None, None, Some(_)) => return Ok(None),
            _ => bail!("give exactly one of configMap, oci and bundled"),
        };
        Ok(Some(loaded.module.describe().await?))
    }
}

fn find<'a>(documents: &'a [Document], kind: Kind, name: &str) -> Option<&'a Document> {
    documents.iter().rfind(|it| it.value["kind"] == kind.name() && it.value["metadata"]["name"] == name)
}

fn pem_in(documents: &[Document], source: &PemSource) -> Option<String> {
    let Some(KeyRef { name, key }) = &source.config_map else { return source.pem.clone() };
    let data = &find(documents, Kind::ConfigMap, name)?.value["data"];
    Some(data[key.as_deref().unwrap_or("ca.crt")].as_str()?.to_owned())
}

fn module_in(documents: &[Document], KeyRef { name, key }: &KeyRef) -> Result<Option<Vec<u8>>> {
    let Some(map) = find(documents, Kind::ConfigMap, name) else { return Ok(None) };
    let data = map.value["binaryData"].as_object().cloned().unwrap_or_default();
    let key = key.as_ref().or(data.keys().next().filter(|_| data.len() == 1)).map_or("driver.wasm", String::as_str);
    let text = data.get(key).and_then(|value| value.as_str());
    let text = text.with_context(|| format!("the ConfigMap {name} has no key {key:?} in binaryData"))?;
    let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
    bytes.map(Some).map_err(|_| anyhow!("the key {key:?} of the ConfigMap {name} is not base64"))
}

struct DriverCheck<'a> {
    manifest: &'a Manifest<'a>,
    documents: &'a [Document],
    report: &'a mut Report,
}

impl DriverCheck<'_> {
    /// `path` leads from the spec to the field.
    fn note<T>(
        &mut self,
        reason: &'static str,
        path: &[&str],
        result: Result<T, String>,
        meant: Option<String>,
    ) -> Option<T> {
        let (document, path) = (self.manifest.document, [&["spec"], path].concat());
        let add = |why| {
            self.report.add(document, document.line_of(&path), reason, format!("{}: {why}", path.join(".")), meant)
        };
        result.map_err(add).ok()
    }

    async fn run(&mut self, modules: &Modules, cluster: Option<&Snapshot>) -> Option<Description> {
        let Manifest { document, item, .. } = self.manifest;
        let spec = BucketDriverSpec::deserialize(&document.value["spec"]).map_err(|error| error.to_string());
        let spec = self.note("InvalidSpec", &[], spec, None)?;
        let limits = call_limits(&spec).and_then(|limits| limits.validate().map_err(|error| error.to_string()));
        self.note("InvalidSpec", &["limits"], limits, None);
        let hosts = AllowedHosts::parse(&spec.allowed_hosts).map_err(|error| error.to_string());
        self.note("InvalidSpec", &["allowedHosts"], hosts, None);
        let described = modules.describe(&spec.source, self.documents).await.map_err(|error| format!("{error:#}"));
        let live =
            cluster.and_then(|cluster| cluster.get(&item.key)).filter(|live| spec_of(live).source == spec.source);
        let Some(description) =
            self.note("InvalidSpec", &["source"], described, None)?.or_else(|| description_in_status(live?))
        else {
            let flag = match &spec.source {
                Source { bundled: Some(_), .. } => "--driver-dir",
                Source { oci: Some(_), .. } if modules.pull => "its registry's caBundle as pem or in a ConfigMap",
                Source { oci: Some(_), .. } => "--pull",
                _ => "its ConfigMap",
            };
            self.report.unchecked(format!("the module of {}. Give {flag}, or --cluster", item.key));
            return None;
        };
        self.check_config(&spec, &description);
        let secrets = self.check_secret(&spec, &description);
        self.note("InvalidSecret", &["secretRef"], secrets, None);
        Some(description)
    }

    fn check_config(&mut self, spec: &BucketDriverSpec, description: &Description) {
        let known = || description.inputs_of(InputKind::Config).map(|input| input.name.as_str());
        let unknown = spec.config.keys().map(String::as_str).find(|key| !known().any(|name| name == *key));
        let (path, meant) = ([&["config"], unknown.as_slice()].concat(), unknown.and_then(|key| closest(key, known())));
        self.note("InvalidConfig", &path, description.validate(InputKind::Config, &spec.config), meant);
        if spec.allowed_hosts.is_empty() && !description.store(&spec.config).is_empty() {
            let why = "it is empty, so the driver can reach nothing. List its store".to_owned();
            self.note::<()>("InvalidSpec", &["allowedHosts"], Err(why), None);
        }
    }

    fn check_secret(&self, spec: &BucketDriverSpec, description: &Description) -> Result<(), String> {
        if spec.service_account_token.is_some() {
            return spec.check_token(|input| description.has_secret(input));
        }
        let Some(reference) = &spec.secret_ref else { return description.validate(InputKind::Secret, &[].into()) };
        // Most keep it out of Git, or encrypt its values there.
        let secret =
            find(self.documents, Kind::Secret, &reference.name).filter(|secret| secret.value["sops"].is_null());
        let Some(secret) = secret else { return Ok(()) };
        let mut data = Holder::parse(&secret.value, "Secret").map_err(|error| format!("{error:#}"))?.data;
        reference.map_keys(&mut data).map_err(|key| format!("the Secret {} has no key {key:?}", reference.name))?;
        description.validate(InputKind::Secret, &data)
    }
}
