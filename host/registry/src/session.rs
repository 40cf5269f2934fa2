//! Signing in to a registry, and sending it requests.
//!
//! `oci_client` has a client too. But it takes no TLS settings, drops `Retry-After`, reports any failure of a token
//! service as a refusal, and knows no identity tokens.

use std::{net::IpAddr, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use oci_client::Reference;
use reqwest::{
    Client, RequestBuilder, Response, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, LOCATION, WWW_AUTHENTICATE},
    redirect,
};
use serde_json::Value;
use tokio::sync::Mutex;
use url::{Url, form_urlencoded};

use crate::{Access, Error, error::excerpt, login::Credential};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const MAX_TOKEN_REPLY: usize = 1 << 20;

pub(crate) struct Session {
    http: Client,
    /// The registry's `/v2/`.
    root: Url,
    repository: String,
    actions: &'static str,
    credential: Credential,
    authorization: Mutex<Option<HeaderValue>>,
}

impl Session {
    /// `actions` is `pull` or `pull,push`.
    pub async fn open(access: &Access, image: &Reference, actions: &'static str) -> Result<Self, Error> {
        let (access, image) = (access.clone(), image.clone());
        let session = tokio::task::spawn_blocking(move || Self::new(&access, &image, actions));
        let session = session.await.map_err(|error| Error::transport(&error))??;
        session.sign_in().await?;
        Ok(session)
    }

    /// Reads the system's certificates from disk, and may run a credential helper.
    fn new(access: &Access, image: &Reference, actions: &'static str) -> Result<Self, Error> {
        let tls = bucketwright_tls::client_config(access.ca_bundle.as_deref(), None).map_err(|error| match error {
            bucketwright_tls::Error::CaBundle => Error::CaBundle,
            other => Error::transport(&other),
        })?;
        let http = Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
            .user_agent(concat!("bucketwright/", env!("CARGO_PKG_VERSION")))
            .build()?;
        let (scheme, registry) = (if access.plain_http { "http" } else { "https" }, image.resolve_registry());
        let root = Url::parse(&format!("{scheme}://{registry}/v2/"))
            .map_err(|why| Error::Reference(format!("{:?}: {why}", excerpt(registry))))?;
        let (repository, credential) = (image.repository().to_owned(), access.login.resolve(image)?);
        Ok(Self { http, root, repository, actions, credential, authorization: Mutex::default() })
    }

    /// `path` is in the repository.
    pub fn url(&self, path: &str) -> Url {
        let mut url = self.root.clone();
        url.set_path(&format!("/v2/{}/{path}", self.repository));
        url
    }

    /// Any status but 2xx is an error. `url` may be anywhere: only the registry itself is sent the login.
    pub async fn send(&self, url: &Url, request: impl Fn(&Client, Url) -> RequestBuilder) -> Result<Response, Error> {
        let authorization = self.authorization.lock().await.clone();
        let mut response = self.follow(url, &self.root, authorization.as_ref(), &request).await?;
        // A token can run out during a long transfer.
        let had_token = authorization.is_some_and(|value| value.as_bytes().starts_with(b"Bearer "));
        if had_token && response.status() == StatusCode::UNAUTHORIZED {
            response = self.follow(url, &self.root, self.sign_in().await?.as_ref(), &request).await?;
        }
        if response.status().is_success() { Ok(response) } else { Err(Error::of(&response)) }
    }

    /// Follows redirects. `authorization` goes only to the scheme, host and port of `home`.
    async fn follow(
        &self,
        url: &Url,
        home: &Url,
        authorization: Option<&HeaderValue>,
        request: impl Fn(&Client, Url) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = request(&self.http, url.clone());
            if let Some(value) = authorization.filter(|_| url.origin() == home.origin()) {
                request = request.header(AUTHORIZATION, value);
            }
            let response = request.send().await?;
            match location(&response).filter(|_| response.status().is_redirection()) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Error::BadResponse(format!("more than {MAX_REDIRECTS} redirects")))
    }

    async fn sign_in(&self) -> Result<Option<HeaderValue>, Error> {
        let greeting = self.follow(&self.root, &self.root, None, Client::get).await?;
        if let error @ (Error::Throttled { .. } | Error::Unavailable { .. }) = Error::of(&greeting) {
            return Err(error);
        }
        let authorization = match TokenService::named_by(&greeting)? {
            Some(service) => Some(self.token(service).await?),
            None => self.basic(),
        };
        self.authorization.lock().await.clone_from(&authorization);
        Ok(authorization)
    }

    fn basic(&self) -> Option<HeaderValue> {
        let Credential::Password(username, password) = &self.credential else { return None };
        secret_header(&format!("Basic {}", STANDARD.encode(format!("{username}:{password}"))))
    }

    async fn token(&self, TokenService { mut realm, service }: TokenService) -> Result<HeaderValue, Error> {
        if !matches!(self.credential, Credential::Anonymous) && !may_carry_login(&self.root, &realm) {
            return Err(Error::BadResponse("a token service without TLS, to which no login is sent".to_owned()));
        }
        let scope = format!("repository:{}:{}", self.repository, self.actions);
        let mut fields = vec![("scope", scope.as_str())];
        fields.extend(service.as_deref().map(|service| ("service", service)));
        let response = if let Credential::IdentityToken(token) = &self.credential {
            fields.extend([("grant_type", "refresh_token"), ("client_id", "bucketwright"), ("refresh_token", token)]);
            let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            // No redirect is followed, since the body is the secret.
            self.http.post(realm).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form).send().await?
        } else {
            realm.query_pairs_mut().extend_pairs(fields);
            self.follow(&realm, &realm, self.basic().as_ref(), Client::get).await?
        };
        match response.status().as_u16() {
            200 => {}
            // OAuth refuses with 400, and some services hide a repository behind 404.
            400 | 404 => return Err(Error::Denied),
            _ => return Err(Error::of(&response)),
        }
        let reply: Value = serde_json::from_slice(&read(response, "token", MAX_TOKEN_REPLY).await?).unwrap_or_default();
        let token = ["token", "access_token"].iter().find_map(|key| reply[key].as_str().filter(|it| !it.is_empty()));
        let header = token.and_then(|token| secret_header(&format!("Bearer {token}")));
        header.ok_or_else(|| Error::BadResponse("a token that cannot be read".to_owned()))
    }
}

/// A login for a registry with TLS crosses no network in clear.
fn may_carry_login(registry: &Url, token_service: &Url) -> bool {
    let address = token_service.host_str().and_then(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().ok());
    registry.scheme() != "https" || token_service.scheme() == "https" || address.is_some_and(|it| it.is_loopback())
}

struct TokenService {
    realm: Url,
    service: Option<String>,
}

impl TokenService {
    fn named_by(greeting: &Response) -> Result<Option<Self>, Error> {
        let headers = greeting.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let mut challenges = headers.flat_map(|text| http_auth::parse_challenges(text).unwrap_or_default());
        let Some(bearer) = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(None);
        };
        let parameter = |wanted: &str| {
            bearer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, it)| it.to_unescaped())
        };
        let Some(realm) = parameter("realm") else { return Ok(None) };
        let realm = Url::parse(&realm).map_err(|_| Error::BadResponse("a token service that is no URL".to_owned()))?;
        Ok(Some(Self { realm, service: parameter("service") }))
    }
}

fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub(crate) fn location(response: &Response) -> Option<Url> {
    response.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()
}

/// The whole body, if it has at most `limit` bytes.
pub(crate) async fn read(mut response: Response, what: &'static str, limit: usize) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(Error::TooLarge { what, limit });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_as_safe_with_the_token_service_as_with_the_registry() {
        for (registry, service, expected) in [
            ("https://r.example.com", "https://auth.example.com", true),
            ("https://r.example.com", "http://r.example.com", false),
            ("https://r.example.com", "http://127.0.0.1.example.com", false),
            ("https://r.example.com", "http://[::1]:5001", true),
            ("http://r.example.com", "http://auth.example.com", true),
        ] {
            assert_eq!(may_carry_login(&registry.parse().unwrap(), &service.parse().unwrap()), expected, "{service}");
        }
    }
}
