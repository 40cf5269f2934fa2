use serde_json::Value;

use super::Request;
use crate::xml::Element;
use crate::{Error, ErrorKind, Result};

const DEFAULT_PAUSE_SECONDS: u32 = 5;
const MAX_QUOTED_CHARACTERS: usize = 300;

/// A whole response.
#[derive(Debug)]
pub struct Response {
    request: String,
    error_fields: Option<[&'static str; 2]>,
    status: u16,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

/// What a store says of a failure.
#[derive(Default)]
struct Complaint {
    code: Option<String>,
    message: Option<String>,
}

fn camel_case(code: &str) -> String {
    let words = code.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let capitalise = |word: &str| {
        let is_shouted = !word.contains(|it: char| it.is_ascii_lowercase());
        word[..1].to_ascii_uppercase() + &if is_shouted { word[1..].to_ascii_lowercase() } else { word[1..].to_owned() }
    };
    let joined: String = words.map(capitalise).collect();
    if joined.starts_with(|it: char| it.is_ascii_digit()) { format!("Code{joined}") } else { joined }
}

impl Response {
    pub(crate) fn new(request: &Request, status: u16, headers: Vec<(String, String)>, body: Vec<u8>) -> Self {
        Self { request: request.label(), error_fields: request.error_fields, status, headers, body }
    }

    /// The status code.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The first header of this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Every header.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The body.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The body as JSON.
    pub fn json(&self) -> Result<Value> {
        serde_json::from_slice(&self.body)
            .map_err(|error| Error::unexpected_reply(format_args!("{}: the reply is not JSON ({error})", self.request)))
    }

    /// The root element of the body.
    pub fn xml(&self) -> Result<Element> {
        String::from_utf8_lossy(&self.body).parse().map_err(|error: Error| error.context(&self.request))
    }

    /// Turns a status outside 2xx into an error. Its reason is the store's code, or `Http404` and the like when
    /// there is none, so that a proxy's "not found" is never taken for the store's. A web page is an error whatever
    /// its status.
    pub fn success(self) -> Result<Self> {
        if self.is_gateways_success() {
            return Err(Error::unexpected_reply(format_args!("{} was answered with a web page", self.request)));
        }
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let Complaint { code, message } = self.complaint();
        let reason = code.unwrap_or_else(|| format!("Http{}", self.status));
        let (kind, advice) = self.classify(&reason);
        // Azure's further lines hold a request id and a time, which would make each retry look like a new failure.
        let message = message.unwrap_or_default();
        let quoted: String = message.trim().lines().take(1).flat_map(str::chars).take(MAX_QUOTED_CHARACTERS).collect();
        let quoted = if quoted.is_empty() { quoted } else { format!(" ({})", quoted.trim_end_matches('.')) };
        let advice = advice.map(|advice| format!("; {advice}")).unwrap_or_default();
        Err(Error::new(kind, reason, format!("{} was answered with {}{quoted}{advice}", self.request, self.status)))
    }

    /// Whether the request may yet take effect. A gateway that gave up says nothing of the store behind it, and
    /// neither does a store that broke halfway. Only the store's own 503, and 501, are plain refusals.
    pub(super) fn is_unclear(&self) -> bool {
        match self.status {
            501 => false,
            503 => self.complaint().code.is_none(),
            status => status >= 500 || self.is_gateways_success(),
        }
    }

    /// The content type can't tell, since some stores call their XML `text/html`.
    fn is_gateways_success(&self) -> bool {
        let start = String::from_utf8_lossy(self.body.get(..200).unwrap_or(&self.body)).to_ascii_lowercase();
        let start = start.trim_start_matches('\u{feff}').trim_start();
        (200..300).contains(&self.status) && ["<html", "<!doctype html"].iter().any(|tag| start.starts_with(tag))
    }

    fn complaint(&self) -> Complaint {
        let mut complaint = Complaint::default();
        if let (Some([code, message]), Ok(json)) = (self.error_fields, self.json()) {
            let field = |pointer| match json.pointer(pointer)? {
                Value::Number(number) => Some(number.to_string()),
                other => other.as_str().map(str::to_owned),
            };
            complaint = Complaint { code: field(code).as_deref().map(camel_case), message: field(message) };
        } else if let Ok(json) = self.json() {
            let field = |names: [&str; 2]| names.iter().find_map(|name| json[name].as_str()).map(str::to_owned);
            complaint = Complaint { code: field(["Code", "code"]), message: field(["Message", "message"]) };
        } else if let Ok(xml) = self.xml() {
            let field = |name| xml.find(name).map(str::to_owned);
            complaint = Complaint { code: field("Code"), message: field("Message") };
        }
        let is_word = |code: &String| !code.is_empty() && code.chars().all(|letter| letter.is_ascii_alphanumeric());
        Complaint { code: complaint.code.filter(is_word), ..complaint }
    }

    fn classify(&self, code: &str) -> (ErrorKind, Option<&'static str>) {
        let change = |advice| (ErrorKind::NeedsChange, Some(advice));
        match (code, self.status) {
            ("SlowDown" | "Throttling" | "ThrottlingException" | "RequestLimitExceeded" | "ServerBusy", _)
            | (_, 429) => {
                let seconds = self.header("retry-after").and_then(|seconds| seconds.parse().ok());
                (ErrorKind::RetryAfter(seconds.unwrap_or(DEFAULT_PAUSE_SECONDS)), None)
            }
            ("NoSuchBucket" | "ContainerNotFound", _) => (ErrorKind::NotFound, None),
            ("BucketNotEmpty", _) => (ErrorKind::NotEmpty, None),
            ("BucketAlreadyExists", _) => (ErrorKind::Conflict, Some("choose another name")),
            ("RequestTimeTooSkewed", _) => (ErrorKind::Retry, Some("the clocks of the host and the store differ")),
            ("AuthorizationHeaderMalformed" | "InvalidRegion" | "PermanentRedirect", _)
            | ("IllegalLocationConstraintException" | "InvalidLocationConstraint", _) => {
                change("set the driver's config key \"region\" to the store's region")
            }
            ("KeyBasedAuthenticationNotPermitted", _) => change(
                "allow Shared Key access on the storage account, since only a token that its key signs can be revoked alone",
            ),
            ("ContainerHasLegalHold" | "ContainerHasImmutabilityPolicy" | "ContainerProtectedFromDeletion", _)
            | ("ContainerImmutabilityPolicyLocked" | "ContainerImmutableStorageWithVersioningEnabled", _) => {
                change("lift the container's legal hold, or wait for its retention to end")
            }
            ("InvalidAccessKeyId" | "InvalidClientTokenId" | "SignatureDoesNotMatch" | "AuthenticationFailed", _)
            | ("ExpiredToken" | "InvalidToken", _)
            | (_, 401) => change("check the admin credentials in the driver's Secret"),
            (_, 403) => change("check the admin credentials in the driver's Secret, and their rights"),
            ("LimitExceeded" | "TooManyBuckets", _) => change("raise that limit on the store"),
            ("RequestTimeout", _) | (_, 307 | 408 | 409) => (ErrorKind::Retry, None),
            ("Http404", _) => (ErrorKind::Retry, Some("check that the driver's endpoint is the store's API")),
            (_, 300..400) => change("redirects are not followed, so set the driver's endpoint to the final address"),
            (_, 404) => (ErrorKind::Retry, None),
            (_, 400..=499 | 501) => (ErrorKind::NeedsChange, None),
            _ => (ErrorKind::Retry, None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn response(status: u16, body: &str) -> Response {
        let headers = vec![("Retry-After".into(), "7".into())];
        Response { request: "PUT http://store/b".into(), error_fields: None, status, headers, body: body.into() }
    }

    #[test]
    fn failures_say_what_the_host_does_next_and_whether_they_may_land() {
        for (status, body, reason, kind, unclear) in [
            (404, "<Error><Code>NoSuchBucket</Code></Error>", "NoSuchBucket", ErrorKind::NotFound, false),
            (404, "<html>no such route", "Http404", ErrorKind::Retry, false),
            (403, r#"{"Code":"AccessDenied"}"#, "AccessDenied", ErrorKind::NeedsChange, false),
            (400, "<R><Error><Code>Throttling</Code></Error></R>", "Throttling", ErrorKind::RetryAfter(7), false),
            (503, "<Error><Code>SlowDown</Code></Error>", "SlowDown", ErrorKind::RetryAfter(7), false),
            (503, "upstream reset", "Http503", ErrorKind::Retry, true),
            (200, "\n<!DOCTYPE html><title>Sign in</title>", "UnexpectedReply", ErrorKind::Retry, true),
            (504, "", "Http504", ErrorKind::Retry, true),
            (500, r#"{"code":"not one word"}"#, "Http500", ErrorKind::Retry, true),
        ] {
            assert_eq!(response(status, body).is_unclear(), unclear, "{status} {body}");
            let error = response(status, body).success().unwrap_err();
            assert_eq!((error.reason.as_str(), error.kind), (reason, kind));
        }
    }

    #[test]
    fn a_nested_code_becomes_a_reason() {
        for (code, reason) in [
            (r#""user_not_found""#, "UserNotFound"),
            (r#""USER-NOT-FOUND""#, "UserNotFound"),
            (r#""NoSuchUser""#, "NoSuchUser"),
            ("4012", "Code4012"),
            (r#""é""#, "Http404"),
            ("null", "Http404"),
        ] {
            let body = format!(r#"{{"errors": [{{"code": {code}, "text": "gone"}}]}}"#);
            let nested = Response { error_fields: Some(["/errors/0/code", "/errors/0/text"]), ..response(404, &body) };
            let error = nested.success().unwrap_err();
            assert!(error.reason == reason && error.message.contains("(gone)"), "{error:?}");
        }
    }

    #[test]
    fn a_repeated_failure_reads_the_same() {
        let body = |id| format!("<Error><Code>Busy</Code><Message>Try later.\nRequestId:{id}</Message></Error>");
        let [first, second] = [1, 2].map(|id| response(409, &body(id)).success().unwrap_err().message);
        assert!(first == second && first.contains("(Try later)"), "{first}");
    }
}
