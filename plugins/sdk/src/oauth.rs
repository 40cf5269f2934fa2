//! Signing in with OAuth's client-credentials grant.

use std::time::Duration;

use crate::http::{Endpoint, Method, Request, Response, encode_pairs};
use crate::{Error, ErrorKind, Result, cache};

/// For a token whose life is not given.
const DEFAULT_SECONDS: u64 = 300;

/// A client that gets a token once, and keeps it in the [`cache`] for most of its life.
pub struct ClientCredentials {
    token_url: Endpoint,
    id: String,
    secret: String,
    scope: Option<String>,
}

impl ClientCredentials {
    /// `token_url` has to be among the allowed hosts.
    pub fn new(token_url: Endpoint, id: &str, secret: &str) -> Self {
        Self { token_url, id: id.to_owned(), secret: secret.to_owned(), scope: None }
    }

    /// Asks for this scope.
    #[must_use]
    pub fn with_scope(self, scope: &str) -> Self {
        Self { scope: Some(scope.to_owned()), ..self }
    }

    /// [`Request::send`] with a token. If a cached one is refused, it signs in again and repeats the request.
    pub fn send(&self, request: Request) -> Result<Response> {
        if let Some(token) = cache::get(&self.cache_key()) {
            let response = request.clone().bearer(&token).exchange()?;
            if response.status() != 401 {
                return response.success();
            }
            cache::remove(&self.cache_key());
        }
        request.bearer(&self.sign_in()?).send()
    }

    fn cache_key(&self) -> String {
        format!("oauth {}", crate::secret::sha256_hex(format!("{} {} {:?}", self.token_url, self.id, self.scope)))
    }

    fn sign_in(&self) -> Result<String> {
        let form =
            [("grant_type", "client_credentials")].into_iter().chain(self.scope.as_deref().map(|it| ("scope", it)));
        // The standard wants both parts form-encoded before they are joined.
        let [id, secret] = [&self.id, &self.secret].map(|part| crate::http::encode(part));
        let request = Request::new(Method::Post, &self.token_url).read_only().basic_auth(&id, &secret);
        let request = request.header("content-type", "application/x-www-form-urlencoded").body(encode_pairs(form));
        let reply = request.error_fields("/error", "/error_description").send().map_err(sign_in_failed)?.json()?;
        let token =
            reply["access_token"].as_str().ok_or_else(|| Error::unexpected_reply("the sign-in gave no token"))?;
        let seconds = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
        cache::set(&self.cache_key(), token, Duration::from_secs(seconds.unwrap_or(DEFAULT_SECONDS) / 5 * 4));
        Ok(token.to_owned())
    }
}

/// The issuer's code must not be taken for the store's, which a caller may tolerate.
fn sign_in_failed(error: Error) -> Error {
    let is_about_a_bucket = matches!(error.kind, ErrorKind::NotFound | ErrorKind::Conflict | ErrorKind::NotEmpty);
    let kind = if is_about_a_bucket { ErrorKind::Retry } else { error.kind };
    Error::new(kind, "SignInFailed", format!("{}: {}", error.reason, error.message))
}

#[cfg(all(test, not(target_family = "wasm")))]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use super::*;
    use crate::json;
    use crate::platform::native::HOST;
    use crate::testing::{Reply, Sent};

    #[test]
    fn one_token_serves_until_the_store_refuses_it() {
        let (issued, oldest_good) = (Rc::new(Cell::new(0)), Rc::new(Cell::new(1)));
        let (count, oldest) = (issued.clone(), oldest_good.clone());
        let script = move |sent: &Sent| match sent.headers["authorization"].split_once(' ').unwrap() {
            // This is `a%3Ab:c`.
            ("Basic", "YSUzQWI6Yw==") => {
                count.set(count.get() + 1);
                Reply::text(200, json!({"access_token": count.get().to_string(), "expires_in": 60}))
            }
            ("Bearer", token) if token.parse::<u32>().unwrap() >= oldest.get() => Reply::text(200, "{}"),
            _ => Reply::text(401, json!({"error": "invalid_client", "error_description": "unknown client"})),
        };
        HOST.with_borrow(|host| host.borrow_mut().script = Some(Box::new(script)));
        let url: Endpoint = "http://store.test".parse().unwrap();
        let send = |secret| ClientCredentials::new(url.clone(), "a:b", secret).send(Request::new(Method::Get, &url));

        let error = send("wrong").unwrap_err();
        assert!(error.reason == "SignInFailed" && error.message.contains("unknown client"), "{error:?}");
        for (oldest, sign_ins) in [(1, 1), (1, 1), (2, 2), (2, 2)] {
            oldest_good.set(oldest);
            send("c").unwrap();
            assert_eq!(issued.get(), sign_ins);
        }
    }
}
