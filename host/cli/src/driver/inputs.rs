//! A driver's config, secrets and limits: from a manifest, then files, then the environment, then flags.

use std::path::PathBuf;

use anyhow::{Error, Result, anyhow, bail, ensure};
use bucketwright_api::bucket_driver::{BucketDriverSpec, ServiceAccountToken};
use bucketwright_controller::call_limits;
use bucketwright_driver::{Description, InputKind, Pairs};
use bucketwright_sandbox::{AllowedHosts, Limits, Setup};
use kube::api::ObjectMeta;

use super::manifest_file::{self, Holder, read_values, with_needed_keys};
use crate::files::read_text;

#[derive(clap::Args)]
#[command(next_help_heading = "Config and store")]
pub(super) struct Inputs {
    /// A config value. Also read from BUCKETWRIGHT_CONFIG_<KEY>, as in BUCKETWRIGHT_CONFIG_PUBLIC_ENDPOINT
    #[arg(long, value_name = "KEY=VALUE")]
    config: Vec<String>,
    /// A value of the admin Secret. BUCKETWRIGHT_SECRET_<KEY> and --secret-file keep it out of the process list
    #[arg(long, value_name = "KEY=VALUE")]
    secret: Vec<String>,
    /// A YAML or JSON map of config values, or a ConfigMap
    #[arg(long, value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// A YAML or JSON map of secret values, or a Secret
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// Start from the BucketDriver in this file, and from its Secret if that is there too
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Where the driver may connect: [scheme://]host[:port] or *.suffix. Nowhere by default. Replaces a manifest's list
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// How long one call may take [default: 30s]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// How much memory one call may use [default: 128Mi]
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
}

/// All the sources, merged.
#[derive(Default)]
pub(super) struct Given {
    /// The BucketDriver's name, labels and annotations.
    pub metadata: ObjectMeta,
    pub spec: BucketDriverSpec,
    /// The admin Secret, under its own keys.
    pub secret: Holder,
    pub ca_bundle: Option<String>,
    pub client_identity: Option<String>,
}

impl Given {
    /// The admin Secret, as the driver reads it.
    pub fn secrets(&self) -> Pairs {
        with_needed_keys(self.secret.data.clone(), self.spec.secret_ref.as_ref())
    }

    fn add_secrets(&mut self, values: Pairs) {
        let held_as =
            |key: String| self.spec.secret_ref.as_ref().and_then(|it| it.keys.get(&key)).cloned().unwrap_or(key);
        self.secret.data.extend(values.into_iter().map(|(key, value)| (held_as(key), value)));
    }

    pub fn setup(&self) -> Result<Setup> {
        Ok(Setup {
            config: self.spec.config.clone(),
            secrets: self.secrets(),
            allowed_hosts: AllowedHosts::parse(&self.spec.allowed_hosts)?,
            ca_bundle: self.ca_bundle.clone(),
            client_identity: self.client_identity.clone(),
            limits: call_limits(&self.spec).map_err(Error::msg)?,
            ..Setup::default()
        })
    }
}

/// Whether `BUCKETWRIGHT_SECRET_*` counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AmbientSecrets {
    Use,
    Ignore,
}

impl Inputs {
    pub fn gather(&self, description: &Description, ambient: AmbientSecrets) -> Result<Given> {
        let mut given = self.manifest.as_deref().map(manifest_file::read).transpose()?.unwrap_or_default();
        let file = |path: &Option<PathBuf>, kind| path.as_deref().map(|path| read_values(path, kind)).transpose();
        let name_of = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string()).unwrap_or_default();
        for (origin, values) in [
            (format!("spec.config in {}", name_of(&self.manifest)), given.spec.config.clone()),
            (name_of(&self.config_file), file(&self.config_file, "ConfigMap")?.unwrap_or_default().data),
            ("the environment".to_owned(), environment("BUCKETWRIGHT_CONFIG_", description, InputKind::Config)),
            ("--config".to_owned(), pairs("--config", &self.config)?),
        ] {
            refuse_unknown_keys(description, &values, &origin)?;
            given.spec.config.extend(values);
        }
        if let Some(Holder { metadata, data }) = file(&self.secret_file, "Secret")? {
            given.add_secrets(data);
            if metadata.name.is_some() {
                given.secret.metadata = metadata;
            }
        }
        if ambient == AmbientSecrets::Use {
            given.add_secrets(environment("BUCKETWRIGHT_SECRET_", description, InputKind::Secret));
        }
        given.add_secrets(pairs("--secret", &self.secret)?);
        if !self.allow_host.is_empty() {
            given.spec.allowed_hosts.clone_from(&self.allow_host);
        }
        let limits = &mut given.spec.limits;
        limits.timeout = self.timeout.clone().or(limits.timeout.take());
        limits.memory = self.memory.clone().or(limits.memory.take());
        validate(description, InputKind::Config, &given.spec.config, "--config")?;
        Ok(given)
    }
}

/// What the commands that call the store take.
#[derive(clap::Args)]
pub(super) struct StoreArgs {
    #[command(flatten)]
    inputs: Inputs,
    /// A ServiceAccount's token, for a driver that signs in with one. It is read once
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// PEM certificates to trust for the store, besides the system's
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
    /// A PEM certificate and its private key, for a store that asks for one
    #[arg(long, value_name = "FILE")]
    client_certificate: Option<PathBuf>,
    /// A parameter of the bucket's class
    #[arg(long, value_name = "KEY=VALUE")]
    bucket_parameter: Vec<String>,
    /// A parameter of the access's class
    #[arg(long, value_name = "KEY=VALUE")]
    account_parameter: Vec<String>,
    /// Show each of the driver's HTTP exchanges, redacted, and its whole log
    #[arg(long)]
    pub trace: bool,
    /// Show where in the driver a crash happened. `build --debug` keeps the names of its functions
    #[arg(long)]
    pub backtrace: bool,
}

impl StoreArgs {
    pub fn setup(&self, description: &Description) -> Result<Setup> {
        let mut given = self.inputs.gather(description, AmbientSecrets::Use)?;
        if let Some(file) = &self.token_file {
            ensure!(takes_token(description), "--token-file: this driver can't sign in with a token");
            given.secret.data.insert(ServiceAccountToken::INPUT.to_owned(), read_text(file)?);
        }
        ensure!(
            given.spec.service_account_token.is_none() || !given.secrets().is_empty(),
            "the BucketDriver signs in with a serviceAccountToken; give one with --token-file"
        );
        validate(description, InputKind::Secret, &given.secrets(), "--secret")?;
        let setup = given.setup()?;
        Ok(Setup {
            name: description.name.clone(),
            ca_bundle: self.ca_bundle.as_deref().map(read_text).transpose()?.or(given.ca_bundle),
            client_identity: self.client_certificate.as_deref().map(read_text).transpose()?.or(given.client_identity),
            ..setup
        })
    }

    pub fn limits(&self) -> Result<Limits> {
        let mut spec = BucketDriverSpec::default();
        (spec.limits.timeout, spec.limits.memory) = (self.inputs.timeout.clone(), self.inputs.memory.clone());
        call_limits(&spec).map_err(Error::msg)
    }

    pub fn bucket_parameters(&self, description: &Description) -> Result<Pairs> {
        let parameters = pairs("--bucket-parameter", &self.bucket_parameter)?;
        validate(description, InputKind::BucketParameter, &parameters, "--bucket-parameter").map(|()| parameters)
    }

    pub fn account_parameters(&self, description: &Description) -> Result<Pairs> {
        let parameters = pairs("--account-parameter", &self.account_parameter)?;
        validate(description, InputKind::AccountParameter, &parameters, "--account-parameter").map(|()| parameters)
    }
}

pub(super) fn takes_token(description: &Description) -> bool {
    description.has_secret(ServiceAccountToken::INPUT)
}

pub(super) fn validate(description: &Description, kind: InputKind, given: &Pairs, flag: &str) -> Result<()> {
    description.validate(kind, given).map_err(|problem| anyhow!("{flag}: {problem}"))
}

/// Says where an unknown key was written. Another source may still give a required one.
fn refuse_unknown_keys(description: &Description, values: &Pairs, origin: &str) -> Result<()> {
    let mut lenient = description.clone();
    lenient.inputs.iter_mut().for_each(|input| input.required = false);
    validate(&lenient, InputKind::Config, values, origin)
}

/// The sandbox names a BucketDriver's field, where a user of these commands needs the flag.
pub(super) fn with_flag_hint(error: &bucketwright_driver::Error) -> String {
    match error.reason.as_str() {
        "HostNotAllowed" => format!("{error} (here, with --allow-host)"),
        "Timeout" => format!("{error} (here, with --timeout)"),
        "MemoryLimit" => format!("{error} (here, with --memory)"),
        _ if error.message.contains("driver's Secret") => {
            format!("{error} (here, in the BUCKETWRIGHT_SECRET_ variables or --secret-file)")
        }
        _ => error.to_string(),
    }
}

/// Parsed here and not by clap, whose errors would repeat a secret.
pub(super) fn pairs(flag: &str, arguments: &[String]) -> Result<Pairs> {
    let pair = |argument: &String| match argument.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().to_owned(), value.to_owned())),
        _ => bail!("{flag} takes KEY=VALUE"),
    };
    arguments.iter().map(pair).collect()
}

/// `ACCESS_KEY_ID` and `ACCESSKEYID` both name `accessKeyId`. Other variables may be meant for another driver.
fn environment(prefix: &str, description: &Description, kind: InputKind) -> Pairs {
    let letters = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
    let known = |(variable, value): (std::ffi::OsString, std::ffi::OsString)| {
        let wanted = letters(variable.to_str()?.strip_prefix(prefix)?);
        let input = description.inputs_of(kind).find(|input| letters(&input.name) == wanted)?;
        Some((input.name.clone(), value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(known).collect()
}
