//! Cosign's key signatures, in both of its formats. The key is the whole root of trust: no transparency log is asked.

use aws_lc_rs::signature::{self, ParsedPublicKey, VerificationAlgorithm};
use base64::{Engine, engine::general_purpose::STANDARD};
use oci_client::manifest::{ImageIndexEntry, OciDescriptor, OciManifest};
use serde_json::Value;
use url::Url;

use crate::{
    Error, Image,
    image::{check_form, size_of},
};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const MAX_CANDIDATES: usize = 100;
const MAX_PAGES: usize = 20;
const MAX_SIGNATURE: usize = 1 << 20;

/// A key that may sign drivers.
pub struct PublicKey(Vec<ParsedPublicKey>);

impl PublicKey {
    /// Every key in `pem`. There must be at least one, and nothing else.
    pub fn parse_all(pem: &str) -> Result<Vec<Self>, Error> {
        // Cosign hashes with SHA-256 for any key in the legacy format, and by the key's size in a bundle.
        let algorithms: [&'static dyn VerificationAlgorithm; 6] = [
            &signature::ECDSA_P256_SHA256_ASN1,
            &signature::ECDSA_P384_SHA256_ASN1,
            &signature::ECDSA_P384_SHA384_ASN1,
            &signature::ECDSA_P521_SHA256_ASN1,
            &signature::ECDSA_P521_SHA512_ASN1,
            &signature::RSA_PKCS1_2048_8192_SHA256,
        ];
        let parse = |block: &pem::Pem| {
            Self(algorithms.iter().filter_map(|kind| ParsedPublicKey::new(*kind, block.contents()).ok()).collect())
        };
        let keys: Vec<_> = pem::parse_many(pem).unwrap_or_default().iter().map(parse).collect();
        if keys.is_empty() || keys.iter().any(|key| key.0.is_empty()) { Err(Error::PublicKey) } else { Ok(keys) }
    }
}

impl Image {
    /// Succeeds if one of `keys` has signed the manifest `digest`.
    pub async fn verify(&self, digest: &str, keys: &[PublicKey]) -> Result<(), Error> {
        check_form(digest).map_err(Error::Reference)?;
        let tag = digest.replace(':', "-");
        // Signs in first, so that a failure of that is not taken for the lack of an API.
        let first_page = self.url(&format!("referrers/{digest}")).await?;
        let mut search = Search { image: self, digest, keys, verdict: Error::Unsigned(digest.to_owned()) };
        let referrers = search.referrers(first_page).await;
        if search.in_entries(referrers).await {
            return Ok(());
        }
        // Where there is no referrers API, cosign keeps the index under a tag.
        for path in [format!("manifests/{tag}"), format!("manifests/{tag}.sig")] {
            if let Some(manifest) = search.note(self.find(&path).await).flatten()
                && search.in_manifest(manifest).await
            {
                return Ok(());
            }
        }
        Err(search.verdict)
    }
}

/// One good signature is enough, so a failure only changes what is reported if none is found.
struct Search<'a> {
    image: &'a Image,
    digest: &'a str,
    keys: &'a [PublicKey],
    verdict: Error,
}

impl Search<'_> {
    fn note<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        let weight = |error: &Error| match error {
            Error::Unsigned(_) => (0, None),
            Error::BadSignature(_) => (1, None),
            Error::Throttled { .. } | Error::Unavailable { .. } => (3, error.retry_after()),
            _ => (2, None),
        };
        result.map_err(|error| (weight(&error) > weight(&self.verdict)).then(|| self.verdict = error)).ok()
    }

    /// The entries of all pages that can be had, cut down to those that will be opened.
    async fn referrers(&mut self, mut url: Url) -> Vec<ImageIndexEntry> {
        let mut entries = Vec::new();
        for page in 0..MAX_PAGES {
            let (index, next) = match self.image.page(&url).await {
                Ok((OciManifest::ImageIndex(index), next)) => (index, next),
                // A registry without the API may say so in almost any way.
                Ok(_) | Err(Error::NotFound | Error::Denied | Error::BadResponse(_)) if page == 0 => return entries,
                other => {
                    let error = other.err().unwrap_or(Error::BadResponse("a page that is no index".to_owned()));
                    self.note::<()>(Err(error));
                    return entries;
                }
            };
            entries.extend(index.manifests);
            entries = likeliest(entries);
            let Some(next) = next else { return entries };
            url = next;
        }
        self.note::<()>(Err(Error::BadResponse(format!("more than {MAX_PAGES} pages of referrers"))));
        entries
    }

    async fn in_manifest(&mut self, manifest: OciManifest) -> bool {
        match manifest {
            OciManifest::Image(image) => self.in_layers(&image.layers).await,
            OciManifest::ImageIndex(index) => self.in_entries(likeliest(index.manifests)).await,
        }
    }

    async fn in_entries(&mut self, entries: Vec<ImageIndexEntry>) -> bool {
        for entry in entries.iter().rev() {
            if let Some(OciManifest::Image(image)) = self.note(self.image.manifest(&entry.digest).await)
                && self.in_layers(&image.layers[..image.layers.len().min(1)]).await
            {
                return true;
            }
            if self.is_throttled() {
                break;
            }
        }
        false
    }

    /// Trying every further candidate would only prolong it.
    fn is_throttled(&self) -> bool {
        matches!(self.verdict, Error::Throttled { .. })
    }

    async fn in_layers(&mut self, layers: &[OciDescriptor]) -> bool {
        for layer in layers.iter().rev().take(MAX_CANDIDATES).filter(|layer| size_of(layer) <= MAX_SIGNATURE) {
            let read = match layer.media_type.as_str() {
                SIMPLE_SIGNING => Signed::from_simple_signing,
                bundle if bundle.starts_with(BUNDLE) => Signed::from_bundle,
                _ => continue,
            };
            let blob = match self.note(self.image.blob(layer, |_| ()).await) {
                Some(blob) => blob,
                None if self.is_throttled() => break,
                None => continue,
            };
            if read(layer, blob).is_some_and(|signed| signed.vouches_for(self.digest, self.keys)) {
                return true;
            }
            self.note::<()>(Err(Error::BadSignature(self.digest.to_owned())));
        }
        false
    }
}

/// The entries worth opening, with the likeliest last. An artifact type cannot be relied on, so it only sets the order.
fn likeliest(mut entries: Vec<ImageIndexEntry>) -> Vec<ImageIndexEntry> {
    entries.sort_by_key(|entry| entry.artifact_type.as_ref().is_some_and(|kind| kind.starts_with(BUNDLE)));
    entries.split_off(entries.len().saturating_sub(MAX_CANDIDATES))
}

/// A signature in either format.
struct Signed {
    message: Vec<u8>,
    signatures: Vec<Vec<u8>>,
    /// The digests that `message` names.
    subjects: Vec<String>,
}

impl Signed {
    fn from_simple_signing(layer: &OciDescriptor, blob: Vec<u8>) -> Option<Self> {
        let signature = STANDARD.decode(layer.annotations.as_ref()?.get(SIGNATURE_ANNOTATION)?).ok()?;
        let payload: Value = serde_json::from_slice(&blob).ok()?;
        let subject = payload["critical"]["image"]["docker-manifest-digest"].as_str()?.to_owned();
        Some(Self { message: blob, signatures: vec![signature], subjects: vec![subject] })
    }

    fn from_bundle(_: &OciDescriptor, blob: Vec<u8>) -> Option<Self> {
        let decode = |value: &Value| STANDARD.decode(value.as_str()?).ok();
        let bundle: Value = serde_json::from_slice(&blob).ok()?;
        let envelope = &bundle["dsseEnvelope"];
        let (kind, payload) = (envelope["payloadType"].as_str()?, decode(&envelope["payload"])?);
        let statement: Value = serde_json::from_slice(&payload).ok()?;
        // An attestation by the same key, such as a scan report, does not approve the image.
        if kind != "application/vnd.in-toto+json" || statement["predicateType"] != "https://sigstore.dev/cosign/sign/v1"
        {
            return None;
        }
        let subjects =
            statement["subject"].as_array()?.iter().filter_map(|subject| subject["digest"]["sha256"].as_str());
        Some(Self {
            subjects: subjects.map(|hex| format!("sha256:{hex}")).collect(),
            signatures: envelope["signatures"].as_array()?.iter().take(8).filter_map(|by| decode(&by["sig"])).collect(),
            message: [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).into_bytes(), payload].concat(),
        })
    }

    fn vouches_for(&self, digest: &str, keys: &[PublicKey]) -> bool {
        let signed = |key: &ParsedPublicKey| self.signatures.iter().any(|by| key.verify_sig(&self.message, by).is_ok());
        self.subjects.iter().any(|subject| subject == digest) && keys.iter().flat_map(|key| &key.0).any(signed)
    }
}
