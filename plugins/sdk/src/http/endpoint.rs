use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// The base URL of a service: `http[s]://host[:port][/path]`. It prints without a trailing slash.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    is_https: bool,
    authority: String,
    path: String,
}

impl Endpoint {
    pub(crate) fn is_https(&self) -> bool {
        self.is_https
    }

    pub(crate) fn origin(&self) -> String {
        format!("{}://{}", if self.is_https() { "https" } else { "http" }, self.authority)
    }

    /// The value of the `Host` header.
    pub(crate) fn authority(&self) -> &str {
        &self.authority
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        // The value is not echoed, since a mistaken one may hold a password.
        let invalid =
            |why| Error::needs_change("InvalidEndpoint", format!("{why}; write it as https://host[:port][/path]"));
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let (is_https, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (false, ":80"),
            "https" => (true, ":443"),
            _ => return Err(invalid("the URL must start with http:// or https://")),
        };
        if rest.contains(|character: char| !character.is_ascii_graphic() || "@?#\\".contains(character)) {
            return Err(invalid("the URL may hold only ASCII, and no user, query, fragment or space"));
        }
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
            _ => (authority, None),
        };
        if host.is_empty() || port.is_some_and(|port| port.parse::<u16>().is_err()) {
            return Err(invalid("the URL has no valid host and port"));
        }
        // A signature covers the Host header, which is sent in lower case and without a default port.
        let authority = authority.strip_suffix(default_port).unwrap_or(authority).to_ascii_lowercase();
        Ok(Self { is_https, authority, path: path.trim_end_matches('/').to_owned() })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_url_agree() {
        for (written, clean) in [
            ("http://minio:9000/", "http://minio:9000"),
            (" HTTPS://S3.Example.com:443//\n", "https://s3.example.com"),
            ("http://rgw:80", "http://rgw"),
            ("http://rgw:8080", "http://rgw:8080"),
            ("https://rgw:80", "https://rgw:80"),
            ("http://[::1]/Account/", "http://[::1]/Account"),
        ] {
            assert_eq!(written.parse::<Endpoint>().unwrap().to_string(), clean);
        }
    }

    #[test]
    fn other_text_is_refused_and_not_echoed() {
        for url in ["minio:9000", "ftp://x", "http://", "http://x:port", "http://me:hunter2@x", "http://x/?hunter2"] {
            let error = url.parse::<Endpoint>().unwrap_err();
            assert!(error.reason == "InvalidEndpoint" && !error.message.contains("hunter2"), "{url}");
        }
    }
}
