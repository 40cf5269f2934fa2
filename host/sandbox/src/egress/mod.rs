//! A driver's only way out: HTTP to the hosts that the operator allows.

mod address;
mod allowed_hosts;
mod intercept;
mod outbound;

use std::{net::IpAddr, time::Duration};

use http::{Method, Uri};
use reqwest::{Client, redirect, retry};
use url::{Host, Url};

pub use self::{
    allowed_hosts::AllowedHosts,
    intercept::{Exchange, Interceptor, Message, RawReply, RawRequest, Verdict},
};
pub(crate) use self::{intercept::RawExchange, outbound::Outbound};
use crate::{LoadError, Setup, error::root_cause, limits::Violation, redact::Redactor};

/// One sandbox's connections. Drivers share none, so one's client certificate never serves another.
#[derive(Clone, Default)]
pub(crate) struct Egress {
    allowed: AllowedHosts,
    /// Absent when no host is allowed.
    client: Option<Client>,
}

impl Egress {
    pub fn new(setup: &Setup) -> Result<Self, LoadError> {
        let client = (!setup.allowed_hosts.is_empty()).then(|| client(setup)).transpose()?;
        Ok(Self { allowed: setup.allowed_hosts.clone(), client })
    }

    /// Checks the URL as parsed by the client that sends it, so that the two cannot disagree about its host.
    fn admit(&self, method: &Method, uri: &Uri, redactor: Redactor<'_>) -> Result<(&Client, Url), Violation> {
        let url = Url::parse(&uri.to_string()).map_err(|_| Violation::BadRequest("its URL is not valid"))?;
        let shown = || redactor.clean(&origin(&url), 300);
        let client = self.client.as_ref().filter(|_| self.allowed.allows(&url));
        let client = client.ok_or_else(|| Violation::HostNotAllowed(shown()))?;
        let literal = match url.host() {
            Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
            Some(Host::Ipv6(address)) => Some(IpAddr::from(address)),
            _ => None,
        };
        if literal.is_some_and(address::is_refused) {
            return Err(Violation::AddressRefused(shown()));
        }
        if uri.authority().is_none_or(|authority| authority.as_str().contains('@')) {
            return Err(Violation::BadRequest("its URL has a user name"));
        }
        if method == Method::CONNECT || method.as_str().len() > 16 {
            return Err(Violation::BadRequest("its method is not allowed"));
        }
        // The client would resolve these, and so act on another bucket than the one that the driver named.
        let path = uri.path().to_ascii_lowercase().replace("%2e", ".");
        if path.contains('\\') || path.split('/').any(|segment| matches!(segment, "." | "..")) {
            return Err(Violation::BadRequest("its path has a backslash, or a segment that is `.` or `..`"));
        }
        Ok((client, url))
    }
}

pub(crate) fn client(setup: &Setup) -> Result<Client, LoadError> {
    let either = "caBundle or clientCertSecretRef";
    let tls = bucketwright_tls::client_config(setup.ca_bundle.as_deref(), setup.client_identity.as_deref());
    let tls = tls.map_err(|error| {
        let field = match error {
            bucketwright_tls::Error::CaBundle => "caBundle",
            bucketwright_tls::Error::Identity => "clientCertSecretRef",
            _ => either,
        };
        LoadError::Setting { field, problem: error.to_string() }
    })?;
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .dns_resolver(address::GuardedResolver::system())
        .http1_only()
        // Failing to connect is a clear answer, and running out of time is not.
        .connect_timeout(setup.limits.timeout / 3)
        // Below the idle timeouts of common stores, so that a request seldom meets a closing connection.
        .pool_idle_timeout(Duration::from_secs(15))
        .pool_max_idle_per_host(setup.limits.concurrency);
    builder.build().map_err(|error| LoadError::Setting {
        field: either,
        problem: format!("TLS cannot be set up: {}", root_cause(&error)),
    })
}

/// In the form that `allowedHosts` takes.
fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redact::Secrets;

    /// Only asks for the decision. Nothing is sent.
    #[test]
    fn some_requests_are_refused_even_to_an_allowed_host() {
        let allowed_hosts = AllowedHosts::parse(["store.example", "169.254.169.254"]).unwrap();
        let egress = Egress::new(&Setup { allowed_hosts, ..Setup::default() }).unwrap();
        let redactor = Redactor { admin: &Secrets::default(), issued: None, public_names: None };
        let decide = |method, uri: &str| egress.admit(&method, &uri.parse().unwrap(), redactor).map(drop);
        decide(Method::PUT, "http://store.example/a..b/.c?prefix=../").unwrap();
        for (method, uri, cause) in [
            (Method::GET, "http://169.254.169.254/", "link-local or metadata"),
            (Method::GET, "http://0xa9fea9fe/", "link-local or metadata"),
            (Method::GET, "http://store.example@other.example/", "http://other.example, which is not in allowedHosts"),
            (Method::GET, "http://other.example@store.example/", "user name"),
            (Method::CONNECT, "http://store.example/", "method"),
            (Method::DELETE, "http://store.example/mine/../yours", "segment"),
            (Method::DELETE, "http://store.example/mine/%2E%2e/yours", "segment"),
        ] {
            let error = decide(method, uri).unwrap_err().to_string();
            assert!(error.contains(cause), "{uri}: {error}");
        }
    }
}
