//! `manifest`: the objects that install a driver.

use anyhow::{Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bucketwright_api::bucket_driver::{KeyRef, OciSource, PemSource, SecretRef};
use bucketwright_driver::InputKind;
use bucketwright_sandbox::Sandbox;
use indicatif::HumanBytes;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::inputs::{AmbientSecrets, Given, Inputs, takes_token, validate};
use super::manifest_file::{API_VERSION, Holder, object_name};
use super::source::{CONFIG_MAP_LIMIT, Loaded, PLAIN_APPLY_LIMIT, Source};
use super::transfer::Registry;
use crate::output::{Format, remark};

const MODULE_KEY: &str = "driver.wasm.gz";

#[derive(clap::Args)]
#[command(
    after_help = "A file goes into a ConfigMap, and an OCI reference is pinned to its digest. A Secret is printed \
                        only for values given by flag or file, never for those in the environment."
)]
pub(super) struct Args {
    /// The BucketDriver's name, which classes give as their driver; by default the driver's own
    #[arg(long, value_parser = object_name)]
    name: Option<String>,
    /// The controller's namespace [default: that of the Secret in a file, or bucketwright-system]
    #[arg(short, long, value_parser = object_name)]
    namespace: Option<String>,
    /// The name of the admin Secret [default: NAME-admin]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    secret_name: Option<String>,
    /// Accept a module that is too large for a plain `kubectl apply`, because you will use --server-side
    #[arg(long)]
    server_side: bool,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    inputs: Inputs,
}

pub(super) async fn run(args: Args, format: Format) -> Result<()> {
    let driver = args.source.load().await?;
    let description = driver.module.describe().await?;
    let given = args.inputs.gather(&description, AmbientSecrets::Ignore)?;
    // What the controller would refuse is refused here.
    Sandbox::new(&driver.module, given.setup()?).await?;
    let secrets = given.secrets();
    let Given { metadata: own_metadata, mut spec, secret: Holder { metadata: of_secret, data }, .. } = given;
    let name = match args.name.or(own_metadata.name.clone()) {
        Some(name) => name,
        None => object_name(&description.name).map_err(|error| error.context("give --name"))?,
    };
    let namespace = args.namespace.or(of_secret.namespace.clone()).unwrap_or_else(|| "bucketwright-system".to_owned());
    let metadata = |name: &str| json!({"name": name, "namespace": namespace});
    let mut objects = Vec::new();

    let earlier = std::mem::take(&mut spec.source);
    if let Some(image) = driver.image.clone() {
        spec.source.oci = Some(oci_source(image, &args.source.registry, earlier.oci.unwrap_or_default())?);
    } else {
        let name = format!("{name}-driver");
        let data = json!({MODULE_KEY: packed(&driver, args.server_side)?});
        objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(&name), "binaryData": data}));
        spec.source.config_map = Some(KeyRef { name, key: Some(MODULE_KEY.into()) });
    }

    let named = args.secret_name.or(spec.secret_ref.as_ref().map(|it| it.name.clone())).or(of_secret.name.clone());
    let secret = named.clone().unwrap_or_else(|| format!("{name}-admin"));
    let required = description.inputs_of(InputKind::Secret).filter(|input| input.required);
    let required: Vec<_> = required.map(|input| input.name.as_str()).collect();
    // A driver that can do without a key requires none, and yet needs one unless it is given a token.
    let needs_key = takes_token(&description) && spec.service_account_token.is_none();
    if !secrets.is_empty() {
        validate(&description, InputKind::Secret, &secrets, "--secret")?;
        let metadata = ObjectMeta { name: Some(secret.clone()), namespace: Some(namespace.clone()), ..of_secret };
        objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    } else if !required.is_empty() && spec.service_account_token.is_none() {
        remark(format_args!("The driver will read the Secret {namespace}/{secret}, with {}.", required.join(" and ")));
    } else if needs_key {
        remark(format_args!(
            "The driver will read its key from the Secret {namespace}/{secret}, unless it gets a serviceAccountToken."
        ));
    }
    let has_token = spec.service_account_token.is_some();
    if !secrets.is_empty() || named.is_some() || needs_key || (!required.is_empty() && !has_token) {
        spec.secret_ref = Some(SecretRef { name: secret, ..spec.secret_ref.unwrap_or_default() });
    }
    spec.check_token(|name| description.has_secret(name)).map_err(|why| anyhow!("spec.serviceAccountToken: {why}"))?;
    if let Some(token) = &spec.service_account_token {
        remark(format_args!("List {} in the chart's driverServiceAccounts.", token.name));
    }
    if spec.allowed_hosts.is_empty() && !description.store(&spec.config).is_empty() {
        remark("The driver will reach no host. Name its store with --allow-host.");
    }
    let own_metadata = ObjectMeta { name: Some(name), ..own_metadata };
    objects.push(json!({"apiVersion": API_VERSION, "kind": "BucketDriver", "metadata": own_metadata, "spec": spec}));

    let yaml = objects.iter().map(document).collect::<Result<Vec<_>>>()?.join("---\n");
    format.print(&json!({"apiVersion": "v1", "kind": "List", "items": objects}), yaml.trim_end())
}

fn oci_source(image: String, registry: &Registry, earlier: OciSource) -> Result<OciSource> {
    let pem = registry.ca_bundle()?;
    ensure!(
        !pem.as_ref().is_some_and(|pem| pem.contains("PRIVATE KEY")),
        "--registry-ca holds a private key, which would be printed; give only the certificates"
    );
    if earlier.pull_secret_ref.is_none() {
        remark("If the registry needs a login, name a Secret in spec.source.oci.pullSecretRef.");
    }
    let ca_bundle = pem.map(|pem| PemSource { pem: Some(pem), ..PemSource::default() }).or(earlier.ca_bundle);
    Ok(OciSource { image, plain_http: registry.plain_http, ca_bundle, ..earlier })
}

fn document(object: &Value) -> Result<String> {
    Ok(serde_saphyr::to_string_with_options(object, serde_saphyr::ser_options! { prefer_block_scalars: false })?)
}

/// The module as a ConfigMap holds it, or what to do instead.
fn packed(driver: &Loaded, server_side: bool) -> Result<String> {
    const PUSH: &str = "`bucketwright driver push` it to a registry and give this command the reference";
    let gzipped = driver.gzipped()?;
    let size = HumanBytes(gzipped.len() as u64);
    if gzipped.len() > CONFIG_MAP_LIMIT {
        bail!("the driver is {size} gzipped, and a ConfigMap holds 1 MiB; {PUSH}");
    }
    if gzipped.len() > PLAIN_APPLY_LIMIT && !server_side {
        bail!(
            "the driver is {size} gzipped, and a plain `kubectl apply` takes {}; add --server-side both here and to \
             kubectl, or {PUSH}",
            HumanBytes(PLAIN_APPLY_LIMIT as u64)
        );
    }
    Ok(BASE64_STANDARD.encode(gzipped))
}
