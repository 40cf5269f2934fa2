use std::time::Duration;

use oci_client::errors::{OciDistributionError, OciErrorCode};

use crate::{MAX_SIZE, headers::retry_after};

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}; write an image as registry/repository:tag or registry/repository@sha256:HEX")]
    Reference(String),
    #[error("the registry's credentials cannot be used: {0}")]
    Login(String),
    #[error("the registry's CA bundle holds no PEM certificate")]
    CaBundle,
    #[error("a signing key is not an ECDSA (P-256, P-384, P-521) or RSA public key in PEM form, such as cosign.pub")]
    PublicKey,
    #[error("the registry cannot be reached: {0}")]
    Unreachable(String),
    #[error("the registry refused access; check the credentials, and that the repository exists")]
    Denied,
    #[error("the registry has no such image; check its name and tag")]
    NotFound,
    #[error("the registry sent something unexpected: {0}")]
    BadResponse(String),
    #[error("what the registry sent does not match the digest {0}; it was damaged or tampered with")]
    DigestMismatch(String),
    #[error("the {what} is larger than the limit of {} MiB", limit >> 20)]
    TooLarge { what: &'static str, limit: usize },
    #[error("the image must hold exactly one .wasm file, but {0}")]
    Layout(String),
    #[error("the file is not a WebAssembly component")]
    NotAComponent,
    #[error("{0} has no cosign signature; sign it with `cosign sign --key`")]
    Unsigned(String),
    #[error("no signature on {0} was made for that digest by one of the signing keys")]
    BadSignature(String),
    #[error("the registry is throttling requests (HTTP status 429); wait, or sign in for a higher limit")]
    Throttled { retry_after: Option<Duration> },
    #[error("the registry is unavailable (HTTP status {status}); try again later")]
    Unavailable { status: u16, retry_after: Option<Duration> },
}

impl Error {
    /// One CamelCase word, for a condition or an event.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Reference(_) | Self::Login(_) | Self::CaBundle | Self::PublicKey => "InvalidSpec",
            Self::Unreachable(_) => "RegistryUnreachable",
            Self::Denied => "RegistryDenied",
            Self::NotFound => "ImageNotFound",
            Self::Throttled { .. } => "RegistryThrottled",
            Self::BadResponse(_) | Self::Unavailable { .. } => "RegistryFailed",
            Self::DigestMismatch(_) => "DigestMismatch",
            Self::TooLarge { .. } => "ImageTooLarge",
            Self::Layout(_) | Self::NotAComponent => "InvalidImage",
            Self::Unsigned(_) => "Unsigned",
            Self::BadSignature(_) => "BadSignature",
        }
    }

    /// How long the registry asked to be left alone, up to an hour.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Throttled { retry_after } | Self::Unavailable { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    pub(crate) const IMAGE_TOO_LARGE: Self = Self::TooLarge { what: "image", limit: MAX_SIZE };

    /// The body is left out: it may be a page of HTML, or an echo of our credentials.
    pub(crate) fn of(response: &reqwest::Response) -> Self {
        Self::status(response.status().as_u16(), retry_after(response.headers()))
    }

    fn status(code: u16, retry_after: Option<Duration>) -> Self {
        match code {
            401 | 403 => Self::Denied,
            404 => Self::NotFound,
            429 => Self::Throttled { retry_after },
            // 501 says that the registry lacks something, and waiting won't change that.
            500 | 502..=599 => Self::Unavailable { status: code, retry_after },
            _ => Self::BadResponse(format!("HTTP status {code}")),
        }
    }

    pub(crate) fn transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string();
        let hint = match &cause {
            cause if cause.contains("InvalidContentType") => "; if it has no TLS, ask for plain HTTP",
            cause if bucketwright_tls::is_untrusted(cause) => {
                "; give its CA bundle, or its own certificate if that is self-signed"
            }
            _ => "",
        };
        Self::Unreachable(format!("{}{hint}", excerpt(&cause)))
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::transport(&error.without_url())
    }
}

/// For callers that use `oci_client` themselves.
impl From<OciDistributionError> for Error {
    fn from(error: OciDistributionError) -> Self {
        use OciDistributionError as Oci;
        match error {
            Oci::RequestError(error) => error.into(),
            Oci::AuthenticationFailure(_) | Oci::UnauthorizedError { .. } => Self::Denied,
            Oci::ServerError { code, .. } => Self::status(code, None),
            Oci::RegistryTokenDecodeError(_) => Self::BadResponse("a token that cannot be read".to_owned()),
            Oci::RegistryError { envelope, .. } => match envelope.errors.first().map(|error| &error.code) {
                Some(OciErrorCode::Denied | OciErrorCode::Unauthorized) => Self::Denied,
                Some(code) => Self::BadResponse(excerpt(&format!("the error {code:?}"))),
                None => Self::BadResponse("an error without a code".to_owned()),
            },
            other => Self::BadResponse(excerpt(&other.to_string())),
        }
    }
}

/// A little of a registry's text, safe to show.
pub(crate) fn excerpt(text: &str) -> String {
    text.chars().filter(|character| character.is_ascii_graphic() || *character == ' ').take(300).collect()
}
