//! TLS settings for the clients of stores and registries.
//!
//! A server is trusted if its certificate leads to one of the system's roots or to one in the CA bundle, or if that
//! very certificate is in the bundle. Its name and dates are checked either way.

mod verifier;

use std::sync::Arc;

use rustls::{
    ClientConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::verifier::Verifier;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("expected PEM certificates")]
    CaBundle,
    #[error("expected a PEM certificate and its unencrypted private key")]
    Identity,
    #[error("TLS cannot be set up: {0}")]
    Setup(#[from] rustls::Error),
}

/// For HTTP/1.1. `identity` is a client's certificate chain and its key. This reads the system's roots from disk.
pub fn client_config(ca_bundle: Option<&str>, identity: Option<&str>) -> Result<ClientConfig, Error> {
    let bundle = ca_bundle.map(|pem| certificates(pem).ok_or(Error::CaBundle)).transpose()?;
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier::new(bundle.unwrap_or_default(), provider.clone())?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some(pem) => {
            let key = PrivateKeyDer::from_pem_slice(without_boms(pem).as_bytes()).map_err(|_| Error::Identity)?;
            builder.with_client_auth_cert(certificates(pem).ok_or(Error::Identity)?, key)?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

/// Whether the text of a failed handshake says that a CA bundle lacks the server's certificate or its issuer.
pub fn is_untrusted(cause: &str) -> bool {
    // The second is what a self-signed certificate usually earns.
    cause.contains("UnknownIssuer") || cause.contains("CaUsedAsEndEntity")
}

/// `None` unless there is at least one, and all can be decoded.
fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(without_boms(pem).as_bytes()).collect::<Result<_, _>>().ok()?;
    (!all.is_empty()).then_some(all)
}

/// Files that were saved on Windows begin with one, and may have been joined.
fn without_boms(pem: &str) -> String {
    pem.replace('\u{feff}', "")
}
