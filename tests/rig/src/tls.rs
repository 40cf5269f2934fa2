//! Certificate authorities for tests, and an HTTP client that trusts the rig's.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// A certificate and its private key, both as PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

pub struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Ca {
    /// A new authority, which nobody trusts.
    pub fn generate() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, crate::unique("test-ca"));
        Ok(Self(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?))
    }

    /// The authority behind every TLS server that the rig starts.
    pub fn shared() -> Result<&'static Self> {
        static SHARED: LazyLock<Result<Ca>> = LazyLock::new(Ca::generate);
        SHARED.as_ref().map_err(|error| anyhow!("cannot make a CA: {error:#}"))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for `127.0.0.1` and `localhost`, good for a server or a client.
    pub fn issue(&self) -> Result<Identity> {
        let key = KeyPair::generate()?;
        let params = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        Ok(Identity { certificate: params.signed_by(&key, &self.0)?.pem(), key: key.serialize_pem() })
    }
}

/// A client that trusts [`Ca::shared`] and follows no redirect. It keeps no connections, so any runtime can use it.
pub fn http() -> Result<reqwest::Client> {
    static CLIENT: LazyLock<Result<reqwest::Client>> =
        LazyLock::new(|| Ok(http_builder()?.pool_max_idle_per_host(0).timeout(crate::poll::PATIENCE).build()?));
    CLIENT.as_ref().cloned().map_err(|error| anyhow!("cannot make an HTTP client: {error:#}"))
}

pub(crate) fn http_builder() -> Result<reqwest::ClientBuilder> {
    let ca = reqwest::Certificate::from_pem(Ca::shared()?.pem().as_bytes())?;
    Ok(reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).tls_certs_only([ca]))
}

/// The body of a GET. Any status but 2xx is an error.
pub async fn fetch(url: &str) -> Result<String> {
    let response = http()?.get(url).send().await?;
    let (status, body) = (response.status(), response.text().await?);
    anyhow::ensure!(status.is_success(), "{url} answered {status}: {body}");
    Ok(body)
}
