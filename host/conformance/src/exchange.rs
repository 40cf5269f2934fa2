//! A request that a driver made, and what can be told from it without knowing the store.

use std::fmt;

use bucketwright_sandbox::RawRequest;
use url::{Url, form_urlencoded};

/// Not redacted, so only its [`Display`](fmt::Display) form may reach a report.
#[derive(Clone)]
pub(crate) struct Exchange {
    pub method: String,
    pub url: Url,
    pub body: String,
    /// The store's status and body, whether or not the driver got them.
    pub reply: Option<(u16, String)>,
}

/// How the names of RPC-style calls that only read begin.
const READING: [&str; 9] = ["get", "list", "describe", "search", "simulate", "token", "login", "auth", "assumerole"];

impl From<&RawRequest<'_>> for Exchange {
    fn from(request: &RawRequest<'_>) -> Self {
        let body = String::from_utf8_lossy(request.body).into_owned();
        Self { method: request.method.to_owned(), url: request.url.clone(), body, reply: None }
    }
}

impl Exchange {
    /// The same for two requests that ask the same.
    pub fn question(&self) -> String {
        format!("{} {} {}", self.method, self.url, self.body)
    }

    /// The `Action` of an IAM-style call.
    fn action(&self) -> Option<String> {
        let mut fields = self.url.query_pairs().chain(form_urlencoded::parse(self.body.as_bytes()));
        fields.find(|(key, _)| key == "Action").map(|(_, action)| action.chars().take(40).collect())
    }

    pub fn is_write(&self) -> bool {
        match self.method.as_str() {
            "GET" | "HEAD" | "OPTIONS" => false,
            "POST" => {
                let last_segment = self.url.path().rsplit('/').next().unwrap_or_default();
                let name = self.action().as_deref().unwrap_or(last_segment).to_lowercase();
                !READING.iter().any(|verb| name.starts_with(verb))
            }
            _ => true,
        }
    }

    pub fn changed_the_store(&self) -> bool {
        self.is_write() && matches!(self.reply, Some((200..300, _)))
    }

    /// Everything that crossed the wire, but for headers.
    pub fn text(&self) -> String {
        let reply = self.reply.as_ref().map(|(_, body)| body.as_str()).unwrap_or_default();
        format!("{}\n{}\n{reply}\n", self.url, self.body)
    }
}

/// The kind of request: the same for every bucket and account, and free of values that may be secret.
impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_name = |segment: &str| segment.len() > 32 || (segment.len() > 3 && segment.contains(char::is_numeric));
        let path: Vec<_> =
            self.url.path().split('/').map(|segment| if is_name(segment) { "*" } else { segment }).collect();
        write!(f, "{} {}", self.method, path.join("/"))?;
        if let Some(action) = self.action() {
            return write!(f, " {action}");
        }
        let selects = |(key, value): &(_, std::borrow::Cow<'_, str>)| value.is_empty() || *key == "comp";
        match self.url.query_pairs().find(selects) {
            Some((key, value)) if value.is_empty() => write!(f, "?{key}"),
            Some((key, value)) => write!(f, "?{key}={value}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn exchange(method: &str, path: &str, body: &str, reply: &str) -> Exchange {
        let url = format!("http://store.test{path}").parse().unwrap();
        Exchange { method: method.into(), url, body: body.into(), reply: Some((200, reply.into())) }
    }

    #[test]
    fn kinds_of_request_leave_out_names_and_secrets() {
        for (method, path, body, kind, is_write) in [
            ("PUT", "/bwkit-ab12-3?tagging=", "", "PUT /*?tagging", true),
            ("PUT", "/admin/user?key&uid=u&secret-key=hush", "", "PUT /admin/user?key", true),
            ("PUT", "/acct/bwkit-ab12-3?restype=container&comp=acl", "", "PUT /acct/*?comp=acl", true),
            ("POST", "/", "Action=ListAccessKeys&UserName=u", "POST / ListAccessKeys", false),
            ("POST", "/", "UserName=u&Action=CreateUser", "POST / CreateUser", true),
            ("POST", "/v2/DeleteKey?id=GK1", "", "POST /v2/DeleteKey", true),
            ("POST", "/oauth2/token", "client_secret=hush", "POST /*/token", false),
            ("HEAD", "/bwkit-ab12-3", "", "HEAD /*", false),
        ] {
            let exchange = exchange(method, path, body, "");
            assert_eq!((exchange.to_string().as_str(), exchange.is_write()), (kind, is_write));
        }
    }
}
