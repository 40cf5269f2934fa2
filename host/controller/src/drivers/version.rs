//! One module with one config, put together from a spec and what it names.

use std::{sync::Arc, time::Duration};

use bucketwright_api::bucket_driver::{BucketDriverSpec, ServiceAccountToken};
use bucketwright_driver::{Driver, InputKind, StoreWarning};
use bucketwright_lifecycle::Serving;
use bucketwright_sandbox::{AllowedHosts, Limits, Sandbox, Setup};
use sha2::{Digest, Sha256};

use super::{
    Shared,
    failure::{Failure, Remedy},
    references::{Content, read_pem},
    source::{self, Fetched},
    token::{Issuer, Renewal},
};

#[derive(Clone)]
pub(super) struct Version {
    pub serving: Arc<Serving>,
    pub digest: String,
    pub module_digest: String,
    pub spec_hash: String,
    /// Of all that it was made from, secrets included, so it is never shown.
    fingerprint: [u8; 32],
    /// It has passed `check`.
    pub is_good: bool,
    /// What its driver says of the store. `None` until it has said.
    pub warnings: Option<Vec<StoreWarning>>,
}

impl Version {
    /// Keeps the driver of `current` if nothing that it was made from has changed.
    pub async fn build(
        shared: &Shared,
        name: &str,
        spec: &BucketDriverSpec,
        spec_hash: &str,
        pin: Option<&str>,
        current: Option<&Self>,
    ) -> Result<Self, Failure> {
        let mut setup = setup(shared, name, spec).await?;
        let Fetched { module, digest } = source::fetch(shared, &spec.source, pin).await?;
        let Setup { config, secrets, allowed_hosts, ca_bundle, client_identity, limits, .. } = &setup;
        let parts = (
            module.digest(),
            config,
            secrets,
            allowed_hosts,
            ca_bundle,
            client_identity,
            limits,
            &spec.service_account_token,
        );
        let fingerprint = Sha256::digest(format!("{parts:?}")).into();
        let spec_hash = spec_hash.to_owned();
        if let Some(same) = current.filter(|current| current.fingerprint == fingerprint) {
            return Ok(Self { digest, spec_hash, ..same.clone() });
        }

        let signed_in = match &spec.service_account_token {
            Some(account) => Some(Issuer::open(&shared.context.client, &shared.options.namespace, account).await?),
            None => None,
        };
        let token = signed_in.as_ref().map(|(_, token)| (ServiceAccountToken::INPUT.to_owned(), token.text.clone()));
        setup.secrets.extend(token);
        let Setup { config, secrets, ca_bundle, limits, .. } = &setup;
        let sandbox = Sandbox::new(&module, setup.clone()).await;
        let sandbox = Arc::new(sandbox.map_err(|error| Failure::loading("spec.source", &error))?);
        let description = sandbox.description();
        let refuse = |reason, field, cause| Failure::new(Remedy::Edit, reason, field, cause);
        description.validate(InputKind::Config, config).map_err(|why| refuse("InvalidConfig", "spec.config", why))?;
        spec.check_token(|input| description.has_secret(input))
            .map_err(|why| refuse("InvalidSecret", "spec.serviceAccountToken", why))?;
        description
            .validate(InputKind::Secret, secrets)
            .map_err(|why| refuse("InvalidSecret", "spec.secretRef", why))?;
        let renewal = signed_in
            .map(|(issuer, token)| Renewal::new(issuer, module.clone(), setup.clone(), (sandbox.clone(), token)));
        let serving = Arc::new(Serving {
            driver: shared.context.guard(name, sandbox.clone(), renewal),
            store: description.store(config),
            config: config.clone(),
            ca_bundle: ca_bundle.clone(),
            timeout: limits.timeout,
        });
        let module_digest = module.digest().to_owned();
        Ok(Self { serving, digest, module_digest, spec_hash, fingerprint, is_good: false, warnings: None })
    }

    /// `None` if the store does not tell in time, which must not keep a driver from serving.
    pub async fn ask_for_warnings(&self) -> Option<Vec<StoreWarning>> {
        let report = tokio::time::timeout(Duration::from_secs(5), self.serving.driver.inspect_store()).await.ok()?;
        let report = report.inspect_err(|error| tracing::debug!("could not inspect the store: {error}")).ok()?;
        let warnings = report.unwrap_or_default().warnings;
        for StoreWarning { reason, message } in warnings.iter().filter(|_| self.warnings.as_ref() != Some(&warnings)) {
            tracing::warn!(reason, "{message}");
        }
        Some(warnings)
    }

    pub fn with_warnings(self, warnings: Option<Vec<StoreWarning>>) -> Self {
        Self { warnings, ..self }
    }

    /// With a new `Serving`, so that calls that failed while the store was away are repeated at once.
    pub fn proven(self) -> Self {
        Self { serving: Arc::new(Serving::clone(&self.serving)), is_good: true, ..self }
    }
}

async fn setup(shared: &Shared, name: &str, spec: &BucketDriverSpec) -> Result<Setup, Failure> {
    let mut setup = Setup {
        name: name.to_owned(),
        config: spec.config.clone(),
        allowed_hosts: AllowedHosts::parse(&spec.allowed_hosts).map_err(|error| Failure::loading("spec", &error))?,
        limits: call_limits(spec).map_err(|cause| Failure::invalid("spec", cause))?,
        ..Setup::default()
    };
    if let Some(secret) = &spec.secret_ref {
        setup.secrets = Content::read_secret(shared, "spec.secretRef", secret).await?.into_pairs();
    }
    if let Some(source) = &spec.ca_bundle {
        setup.ca_bundle = Some(read_pem(shared, "spec.caBundle", source, "ca.crt").await?);
    }
    if let Some(secret) = &spec.client_cert_secret_ref {
        let mut secret = Content::read_secret(shared, "spec.clientCertSecretRef", secret).await?;
        setup.client_identity = Some(format!("{}\n{}", secret.take_text("tls.crt")?, secret.take_text("tls.key")?));
    }
    Ok(setup)
}

/// What `spec` allows one call, with defaults where it is silent.
pub fn call_limits(spec: &BucketDriverSpec) -> Result<Limits, String> {
    let (given, default) = (&spec.limits, Limits::default());
    Ok(Limits {
        timeout: given.timeout()?.unwrap_or(default.timeout),
        memory: given.memory()?.unwrap_or(default.memory),
        response_size: given.response_size()?.unwrap_or(default.response_size),
        concurrency: given.concurrency.unwrap_or(default.concurrency),
    })
}
