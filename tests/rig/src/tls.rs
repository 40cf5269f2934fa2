//! Certificates for tests, a way to serve them, and an HTTP client that trusts the rig's authority.

use std::{
    fs,
    sync::{Arc, LazyLock},
};

use anyhow::{Result, anyhow};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        sign::{CertifiedKey, SingleCertAndKey},
    },
};

use crate::{command, run, scratch};

/// A certificate and its private key, both as PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    /// What `openssl req -x509` makes. `alternative_names` is such as `IP:127.0.0.1`.
    pub async fn self_signed(common_name: &str, alternative_names: Option<&str>) -> Result<Self> {
        let (folder, mut openssl) = (scratch()?, command("openssl")?);
        openssl.current_dir(&folder).args("req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate".split(' '));
        openssl.args(["-subj", &format!("/CN={common_name}")]);
        if let Some(names) = alternative_names {
            openssl.args(["-addext", &format!("subjectAltName={names}")]);
        }
        run(&mut openssl).await?;
        let read = |name| fs::read_to_string(folder.path().join(name));
        Ok(Self { certificate: read("certificate")?, key: read("key")? })
    }
}

/// Ends TLS in front of a server that has none.
pub struct TlsFront {
    /// Such as `127.0.0.1:12345`.
    pub address: String,
    listening: JoinHandle<()>,
}

impl TlsFront {
    /// `upstream` is an HTTP URL with no path. The key need not fit the certificate, so that an impostor can be played.
    pub async fn start(identity: &Identity, upstream: &str) -> Result<Self> {
        let provider = aws_lc_rs::default_provider();
        let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?)?;
        let shown = CertifiedKey::new(vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes())?], key);
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(shown)));
        let (acceptor, listener) = (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await?);
        let (address, upstream) = (listener.local_addr()?.to_string(), upstream.replace("http://", ""));
        let listening = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, connect) = (acceptor.accept(stream), TcpStream::connect(upstream.clone()));
                tokio::spawn(async { tokio::io::copy_bidirectional(&mut handshake.await?, &mut connect.await?).await });
            }
        });
        Ok(Self { address, listening })
    }
}

impl Drop for TlsFront {
    fn drop(&mut self) {
        self.listening.abort();
    }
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
