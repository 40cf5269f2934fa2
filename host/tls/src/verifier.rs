//! Trusts a server whose own certificate is in the bundle.
//!
//! `openssl req -x509` marks its certificates as authorities, and by default names the host only in the subject. The
//! usual verifier refuses both.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_cert::{
    Certificate, TbsCertificate,
    der::{
        Decode,
        oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_KP_SERVER_AUTH},
    },
    ext::pkix::{ExtendedKeyUsage, SubjectAltName},
};

#[derive(Debug)]
pub(crate) struct Verifier {
    bundle: Vec<CertificateDer<'static>>,
    usual: rustls_platform_verifier::Verifier,
}

impl Verifier {
    pub fn new(bundle: Vec<CertificateDer<'static>>, provider: Arc<CryptoProvider>) -> Result<Self, Error> {
        Ok(Self { usual: rustls_platform_verifier::Verifier::new_with_extra_roots(bundle.clone(), provider)?, bundle })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.bundle.iter().any(|given| given.as_ref() == leaf.as_ref())
            && let Ok(Certificate { tbs_certificate: content, .. }) = Certificate::from_der(leaf)
        {
            check_dates(&content, now)?;
            check_purpose(&content)?;
            check_name(&ParsedCertificate::try_from(leaf)?, &content, server)?;
            return Ok(ServerCertVerified::assertion());
        }
        self.usual.verify_server_cert(leaf, intermediates, server, ocsp_response, now)
    }

    // These two prove that the server holds the certificate's key.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// The errors leave out the present time, so that a status that quotes them stays the same.
fn check_dates(content: &TbsCertificate, now: UnixTime) -> Result<(), CertificateError> {
    if now.as_secs() < content.validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > content.validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

fn check_purpose(content: &TbsCertificate) -> Result<(), CertificateError> {
    match content.get::<ExtendedKeyUsage>().map_err(|_| CertificateError::BadEncoding)? {
        Some((_, purposes)) if !purposes.0.contains(&ID_KP_SERVER_AUTH) => Err(CertificateError::InvalidPurpose),
        _ => Ok(()),
    }
}

/// As in curl, the subject's last common name counts only if there are no alternative names.
fn check_name(leaf: &ParsedCertificate<'_>, content: &TbsCertificate, server: &ServerName<'_>) -> Result<(), Error> {
    if content.filter::<SubjectAltName>().next().is_some() {
        return verify_server_name(leaf, server);
    }
    let attributes = content.subject.0.iter().flat_map(|part| part.0.iter());
    let name = attributes.rev().find(|attribute| attribute.oid == COMMON_NAME);
    let name = name.map(|name| String::from_utf8_lossy(name.value.value()).into_owned());
    if name.as_ref().is_some_and(|name| covers(name, server)) {
        return Ok(());
    }
    let presented = name.into_iter().collect();
    Err(CertificateError::NotValidForNameContext { expected: server.to_owned(), presented }.into())
}

/// A wildcard stands for one whole label of a DNS name, below at least two others.
fn covers(name: &str, server: &ServerName<'_>) -> bool {
    let host = server.to_str();
    let host = host.trim_end_matches('.');
    match (name.strip_prefix("*."), server) {
        (Some(domain), ServerName::DnsName(_)) => {
            domain.contains('.') && host.split_once('.').is_some_and(|(_, parent)| parent.eq_ignore_ascii_case(domain))
        }
        _ => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair, date_time_ymd};

    use super::*;

    /// An authority for the years 2020 to 2029.
    fn params(common_name: &str, alternatives: &[&str]) -> CertificateParams {
        let mut params = CertificateParams::new(Vec::from_iter(alternatives.iter().map(ToString::to_string))).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, common_name);
        (params.not_before, params.not_after) = (date_time_ymd(2020, 1, 1), date_time_ymd(2030, 1, 1));
        params
    }

    fn signed(params: &CertificateParams) -> CertificateDer<'static> {
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    fn verdict(given: &CertificateDer<'static>, shown: &CertificateDer<'_>, host: &str, year: u64) -> String {
        let verifier = Verifier::new(vec![given.clone()], rustls::crypto::aws_lc_rs::default_provider().into());
        let now = UnixTime::since_unix_epoch(Duration::from_secs((year - 1970) * 365 * 86_400));
        let verified = verifier.unwrap().verify_server_cert(shown, &[], &host.try_into().unwrap(), &[], now);
        verified.map_or_else(|error| format!("{error:?}"), |_| "Trusted".to_owned())
    }

    #[test]
    fn a_certificate_in_the_bundle_is_trusted_for_its_own_names_and_dates() {
        let cases: [(&str, &[&str], &str, u64, &str); 14] = [
            ("any", &["s3.example.com"], "s3.example.com", 2025, "Trusted"),
            ("any", &["10.0.0.1"], "10.0.0.1", 2025, "Trusted"),
            ("any", &["s3.example.com"], "other.example.com", 2025, "NotValidForName"),
            ("any", &["s3.example.com"], "s3.example.com", 2019, "NotValidYet"),
            ("any", &["s3.example.com"], "s3.example.com", 2031, "Expired"),
            ("S3.example.com", &[], "s3.example.com", 2025, "Trusted"),
            ("10.0.0.1", &[], "10.0.0.1", 2025, "Trusted"),
            ("s3.example.com", &[], "s3.example.com", 2031, "Expired"),
            ("s3.example.com", &[], "other.example.com", 2025, "NotValidForName"),
            ("s3.example.com", &["other.example.com"], "s3.example.com", 2025, "NotValidForName"),
            ("*.example.com", &[], "s3.example.com", 2025, "Trusted"),
            ("*.example.com", &[], "a.s3.example.com", 2025, "NotValidForName"),
            ("*.com", &[], "example.com", 2025, "NotValidForName"),
            ("*.0.0.1", &[], "10.0.0.1", 2025, "NotValidForName"),
        ];
        for (common_name, alternatives, host, year, expected) in cases {
            let certificate = signed(&params(common_name, alternatives));
            let verdict = verdict(&certificate, &certificate, host, year);
            assert!(verdict.contains(expected), "{common_name} {alternatives:?} at {host} in {year}: {verdict}");
        }
    }

    #[test]
    fn a_lookalike_and_a_clients_certificate_are_refused() {
        let mut params = params("store", &["store"]);
        assert!(crate::is_untrusted(&verdict(&signed(&params), &signed(&params), "store", 2025)));
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let client = signed(&params);
        assert!(verdict(&client, &client, "store", 2025).contains("InvalidPurpose"));
    }
}
