//! HTTP to the hosts that the operator allows.
//!
//! The SDK remembers a changing request that got no clear answer, and sets `may_land` on whatever error the call
//! then returns. So pass such a failure on, and leave retrying to the host.

mod endpoint;
mod response;

use std::cell::Cell;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub use endpoint::Endpoint;
pub use response::Response;

use crate::{Error, Result, platform};

thread_local! {
    pub(crate) static CHANGE_UNANSWERED: Cell<bool> = const { Cell::new(false) };
}

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Percent-encodes and sorts pairs, for a query string or a form body.
pub fn encode_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut encoded: Vec<_> = pairs.into_iter().map(|(key, value)| (encode(key), encode(value))).collect();
    encoded.sort();
    encoded.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join("&")
}

/// An HTTP method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Method {
    Get,
    Head,
    Put,
    Post,
    Patch,
    Delete,
}

impl Method {
    /// The name, in capitals.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Head => "HEAD",
            Self::Put => "PUT",
            Self::Post => "POST",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

/// A request. Path segments and query values are given as plain text and encoded here.
#[derive(Clone)]
#[must_use]
pub struct Request {
    pub(crate) method: Method,
    pub(crate) endpoint: Endpoint,
    segments: String,
    query: Vec<(String, String)>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Vec<u8>,
    pub(crate) changes_store: bool,
    error_fields: Option<[&'static str; 2]>,
}

impl Request {
    /// A request for the endpoint itself. All but `GET` and `HEAD` count as changing the store.
    pub fn new(method: Method, endpoint: &Endpoint) -> Self {
        Self {
            method,
            endpoint: endpoint.clone(),
            segments: String::new(),
            query: vec![],
            headers: BTreeMap::new(),
            body: vec![],
            changes_store: !matches!(method, Method::Get | Method::Head),
            error_fields: None,
        }
    }

    /// Appends path segments. A `/` within one is encoded, and `.` or `..` makes sending fail.
    pub fn segments<'a>(mut self, segments: impl IntoIterator<Item = &'a str>) -> Self {
        self.segments.extend(segments.into_iter().map(|segment| format!("/{}", encode(segment))));
        self
    }

    /// Adds a query parameter.
    pub fn query(mut self, key: &str, value: impl ToString) -> Self {
        self.query.push((key.to_owned(), value.to_string()));
        self
    }

    /// Adds several query parameters.
    pub fn queries(self, pairs: &[(&str, &str)]) -> Self {
        pairs.iter().fold(self, |request, (key, value)| request.query(key, value))
    }

    /// Sets a header. `Host` and `Content-Length` are set for you.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.to_ascii_lowercase(), value.to_string());
        self
    }

    /// Signs in with HTTP's Basic scheme.
    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        self.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
    }

    /// Signs in with a bearer token.
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {token}"))
    }

    /// Says where the API's JSON errors keep their code and message, as JSON pointers such as `/errors/0/code`.
    ///
    /// The code becomes the error's reason in CamelCase: `user_not_found` is `UserNotFound`, and `4012` is `Code4012`.
    pub fn error_fields(self, code: &'static str, message: &'static str) -> Self {
        Self { error_fields: Some([code, message]), ..self }
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets a JSON body.
    pub fn json(self, body: &serde_json::Value) -> Self {
        self.header("content-type", "application/json").body(body.to_string())
    }

    /// Says that the request changes nothing, whatever its method.
    pub fn read_only(self) -> Self {
        Self { changes_store: false, ..self }
    }

    /// The path as it is sent, for signing.
    pub fn path(&self) -> String {
        let path = format!("{}{}", self.endpoint.path(), self.segments);
        if path.is_empty() { "/".to_owned() } else { path }
    }

    pub(crate) fn query_string(&self) -> String {
        encode_pairs(self.query.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }

    pub(crate) fn target(&self) -> String {
        let query = self.query_string();
        if query.is_empty() { self.path() } else { format!("{}?{query}", self.path()) }
    }

    /// Sends the request. A status outside 2xx is an error whose reason is the store's own code, ready for
    /// [`Tolerate`](crate::Tolerate).
    pub fn send(self) -> Result<Response> {
        self.exchange()?.success()
    }

    /// Sends the request, and returns the response whatever its status.
    pub fn exchange(self) -> Result<Response> {
        // URL parsers resolve these even when encoded, which would aim the request at something else.
        if self.segments.split('/').any(|segment| matches!(segment, "." | "..")) {
            return Err(Error::needs_change("InvalidPath", format!("{}: a name may not be . or ..", self.label())));
        }
        let outcome = platform::exchange(&self);
        let unclear = outcome.as_ref().map_or_else(|error| error.may_land, Response::is_unclear);
        if unclear && self.changes_store {
            CHANGE_UNANSWERED.set(true);
        }
        outcome.map_err(|error| Error { may_land: error.may_land && self.changes_store, ..error })
    }

    /// For messages. Query values are left out, because some APIs put secrets there.
    pub(crate) fn label(&self) -> String {
        let flag = self.query.iter().find(|(_, value)| value.is_empty());
        let flag = flag.map(|(key, _)| format!("?{key}")).unwrap_or_default();
        format!("{} {}{}{flag}", self.method.as_str(), self.endpoint, self.segments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request() -> Request {
        Request::new(Method::Get, &"http://store/base/".parse().unwrap())
    }

    #[test]
    fn text_stays_text_in_a_url() {
        let request = request().segments(["a/b?c#d", "é %2e"]).query("z", "1&admin=true").query("a b", "+");
        assert_eq!(request.path(), "/base/a%2Fb%3Fc%23d/%C3%A9%20%252e");
        assert_eq!(request.query_string(), "a%20b=%2B&z=1%26admin%3Dtrue");
    }

    #[test]
    fn a_dot_segment_is_never_sent() {
        assert_eq!(request().segments(["bucket", "..", "other"]).send().unwrap_err().reason, "InvalidPath");
    }

    #[test]
    fn messages_leave_out_query_values() {
        let request = request().segments(["user"]).query("secret-key", "hunter2").query("key", "");
        assert_eq!(request.label(), "GET http://store/base/user?key");
    }
}
