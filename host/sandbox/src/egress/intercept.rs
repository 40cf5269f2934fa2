//! Lets a test watch a driver's requests, and make them fail.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use url::Url;

use crate::{limits::KIB, redact::Redactor};

const MAX_TEXT: usize = 4 * KIB;

/// Only what [`observe`](Self::observe) is given has been redacted. The rest must not be shown.
#[async_trait]
pub trait Interceptor: Send + Sync {
    /// Called before each allowed request. Time spent here is call time.
    async fn decide(&self, _request: &RawRequest<'_>) -> Verdict {
        Verdict::Send
    }

    /// Called for a request that is about to be sent. With a reply, the store sees nothing.
    fn answer(&self, _request: &RawRequest<'_>) -> Option<RawReply> {
        None
    }

    /// May change a reply of the store before the driver sees it. `headers` are those of the request.
    fn amend(&self, _request: &RawRequest<'_>, _headers: &HeaderMap, _reply: &mut RawReply) {}

    /// Called with each reply of the store, even one that is then lost.
    fn replied(&self, _request: &RawRequest<'_>, _status: u16, _body: &[u8]) {}

    /// Called with the `may-land` of the driver's own error, or `None` for its success, before the host overrules it.
    fn returned(&self, _may_land: Option<bool>) {}

    /// Called for each of a call's exchanges, in order, when the call ends: only then are the keys known that it issued.
    fn observe(&self, _exchange: &Exchange) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Send,
    /// The store sees nothing, and the driver sees a refused connection.
    FailBeforeSending,
    /// The store acts, and the driver sees a broken connection.
    LoseReply,
    /// The store sees nothing, and the driver sees an empty 503.
    Unavailable,
}

/// A request as it is sent, secrets included.
pub struct RawRequest<'a> {
    pub method: &'a str,
    pub url: &'a Url,
    pub body: &'a [u8],
}

/// A reply as it arrives, secrets included.
#[derive(Clone, Default)]
pub struct RawReply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl<'a> From<&'a reqwest::Request> for RawRequest<'a> {
    fn from(request: &'a reqwest::Request) -> Self {
        let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
        Self { method: request.method().as_str(), url: request.url(), body }
    }
}

/// One request and what came of it, redacted and cut.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub method: String,
    pub url: String,
    pub request: Message,
    /// The status and the response, or why there was none.
    pub outcome: Result<(u16, Message), String>,
    pub elapsed: Duration,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Message {
    pub(super) fn capture(headers: &HeaderMap, body: &[u8]) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(2 * MAX_TEXT)]).into_owned();
        let headers = headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect();
        let is_text = str::from_utf8(body).is_ok();
        Self { headers, body: if is_text { text(body) } else { format!("({} bytes of binary data)", body.len()) } }
    }

    fn redacted(&self, redactor: Redactor<'_>) -> Self {
        let header = |(name, value): &(String, String)| {
            let is_secret =
                ["authorization", "cookie", "token", "secret", "key"].iter().any(|word| name.contains(word));
            (name.clone(), if is_secret { "[redacted]".to_owned() } else { redactor.clean(value, MAX_TEXT) })
        };
        Self { headers: self.headers.iter().map(header).collect(), body: redactor.clean(&self.body, MAX_TEXT) }
    }
}

/// An exchange that still holds its secrets.
pub(crate) struct RawExchange(pub(super) Exchange);

impl RawExchange {
    pub fn redacted(&self, redactor: Redactor<'_>) -> Exchange {
        let Exchange { method, url, request, outcome, elapsed } = &self.0;
        Exchange {
            method: method.clone(),
            url: redactor.clean(url, MAX_TEXT),
            request: request.redacted(redactor),
            outcome: match outcome {
                Ok((status, response)) => Ok((*status, response.redacted(redactor))),
                Err(cause) => Err(redactor.clean(cause, MAX_TEXT)),
            },
            elapsed: *elapsed,
        }
    }
}
