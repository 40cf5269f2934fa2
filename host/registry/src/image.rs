//! Talking to a registry about one image.

use oci_client::{
    Reference,
    manifest::{
        IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
        OciDescriptor, OciManifest,
    },
};
use reqwest::{Client, Method, Response, header::ACCEPT};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use url::Url;

use crate::{
    Error, Login,
    error::excerpt,
    headers::next_page,
    session::{Session, read},
};

/// The least that the distribution specification asks a registry to take.
const MAX_MANIFEST: usize = 4 << 20;

/// How to reach a registry. The usual proxy variables apply too.
#[derive(Clone, Default)]
pub struct Access {
    pub plain_http: bool,
    /// PEM certificates to trust besides the system's.
    pub ca_bundle: Option<String>,
    pub login: Login,
}

/// An image in a registry. It keeps its token, so make a new one for each job.
pub struct Image {
    pub(crate) reference: Reference,
    access: Access,
    session: OnceCell<Session>,
}

impl Image {
    /// Parses the reference. Nothing is sent yet.
    pub fn new(reference: &str, access: &Access) -> Result<Self, Error> {
        let text = reference.trim().trim_start_matches("oci://");
        if text.contains("://") {
            return Err(Error::Reference("an image has no http:// or https://".to_owned()));
        }
        let reference: Reference =
            text.parse().map_err(|why| Error::Reference(format!("{:?}: {why}", excerpt(text))))?;
        reference.digest().map(check_form).transpose().map_err(Error::Reference)?;
        Ok(Self { reference, access: access.clone(), session: OnceCell::new() })
    }

    /// The manifest's digest, as `sha256:HEX`. For a reference that has one, the registry is not asked.
    pub async fn resolve(&self) -> Result<String, Error> {
        if let Some(digest) = self.reference.digest() {
            return Ok(digest.to_owned());
        }
        let path = format!("manifests/{}", self.reference.tag().unwrap_or("latest"));
        // Docker Hub counts a GET as a pull, and not a HEAD.
        match self.ask(Method::HEAD, &self.url(&path).await?).await {
            Ok(response) => {
                let named = response.headers().get("docker-content-digest").and_then(|value| value.to_str().ok());
                if let Some(digest) = named.filter(|digest| check_form(digest).is_ok()) {
                    return Ok(digest.to_owned());
                }
            }
            // A proxy or a presigned address may allow only GET.
            Err(Error::BadResponse(_) | Error::Denied) => {}
            Err(error) => return Err(error),
        }
        let body = self.document(&path).await?;
        parse_manifest(&body)?;
        Ok(digest_of(&body))
    }

    pub(crate) async fn manifest(&self, digest: &str) -> Result<OciManifest, Error> {
        check_form(digest).map_err(Error::BadResponse)?;
        let body = self.document(&format!("manifests/{digest}")).await?;
        if digest_of(&body) != digest {
            return Err(Error::DigestMismatch(digest.to_owned()));
        }
        parse_manifest(&body)
    }

    /// A manifest or index at `path` in the repository, or `None` if there is none.
    pub(crate) async fn find(&self, path: &str) -> Result<Option<OciManifest>, Error> {
        match self.document(path).await {
            Ok(body) => parse_manifest(&body).map(Some),
            Err(Error::NotFound) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// One page of an index, and where the next is.
    pub(crate) async fn page(&self, url: &Url) -> Result<(OciManifest, Option<Url>), Error> {
        let response = self.ask(Method::GET, url).await?;
        let next = next_page(response.headers()).map(|link| response.url().join(link)).transpose();
        let next = next.map_err(|_| Error::BadResponse("a link that is no URL".to_owned()))?;
        Ok((parse_manifest(&read(response, "manifest", MAX_MANIFEST).await?)?, next))
    }

    /// Reads no more than the size that the manifest gives, which the caller has checked.
    pub(crate) async fn blob(&self, blob: &OciDescriptor, progress: impl Fn(u64)) -> Result<Vec<u8>, Error> {
        check_form(&blob.digest).map_err(Error::BadResponse)?;
        let mismatch = || Error::DigestMismatch(blob.digest.clone());
        // By digest alone: a descriptor's `urls` could point anywhere.
        let url = self.url(&format!("blobs/{}", blob.digest)).await?;
        let (mut response, mut bytes) = (self.session().await?.send(&url, Client::get).await?, Vec::new());
        while let Some(chunk) = response.chunk().await? {
            if bytes.len() + chunk.len() > size_of(blob) {
                return Err(mismatch());
            }
            bytes.extend_from_slice(&chunk);
            progress(bytes.len() as u64);
        }
        // Hashing megabytes would hold up the caller's other tasks.
        let hashed = tokio::task::spawn_blocking(move || (digest_of(&bytes), bytes)).await;
        let (digest, bytes) = hashed.map_err(|error| Error::transport(&error))?;
        if digest == blob.digest { Ok(bytes) } else { Err(mismatch()) }
    }

    /// `path` is in the repository.
    pub(crate) async fn url(&self, path: &str) -> Result<Url, Error> {
        Ok(self.session().await?.url(path))
    }

    pub(crate) async fn session_for_push(&self) -> Result<Session, Error> {
        Session::open(&self.access, &self.reference, "pull,push").await
    }

    async fn document(&self, path: &str) -> Result<Vec<u8>, Error> {
        read(self.ask(Method::GET, &self.url(path).await?).await?, "manifest", MAX_MANIFEST).await
    }

    async fn ask(&self, method: Method, url: &Url) -> Result<Response, Error> {
        let types = [
            OCI_IMAGE_MEDIA_TYPE,
            OCI_IMAGE_INDEX_MEDIA_TYPE,
            IMAGE_MANIFEST_MEDIA_TYPE,
            IMAGE_MANIFEST_LIST_MEDIA_TYPE,
        ];
        let request = |http: &Client, url| http.request(method.clone(), url).header(ACCEPT, types.join(", "));
        self.session().await?.send(url, request).await
    }

    async fn session(&self) -> Result<&Session, Error> {
        self.session.get_or_try_init(|| Session::open(&self.access, &self.reference, "pull")).await
    }
}

pub(crate) fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// A negative size counts as endless.
pub(crate) fn size_of(blob: &OciDescriptor) -> usize {
    blob.size.try_into().unwrap_or(usize::MAX)
}

/// A digest goes into URLs and messages, so it must be nothing else.
pub(crate) fn check_form(digest: &str) -> Result<(), String> {
    match digest.strip_prefix("sha256:") {
        Some(hex) if hex.len() == 64 && hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')) => Ok(()),
        _ => Err(format!("{:?} is not a SHA-256 digest", excerpt(digest))),
    }
}

fn parse_manifest(body: &[u8]) -> Result<OciManifest, Error> {
    serde_json::from_slice(body).map_err(|_| {
        let what = if body.trim_ascii_start().starts_with(b"<") { "a web page" } else { "other data" };
        Error::BadResponse(format!("{what} in place of a manifest"))
    })
}
