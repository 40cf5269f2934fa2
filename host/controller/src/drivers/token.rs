//! The ServiceAccount token with which a driver signs in to its store.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use bucketwright_api::{bucket_driver::ServiceAccountToken, is_object_name};
use bucketwright_driver::{Driver, Error, ErrorKind};
use bucketwright_sandbox::{Module, Sandbox, Setup};
use kube::{Client, api::PostParams, core::Request};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::failure::{Failure, Remedy};
use crate::client::{send, status_code};

const FIELD: &str = "spec.serviceAccountToken";
const LIFE: Duration = Duration::from_secs(3600);
/// The API server gives no shorter one.
const SHORTEST_LIFE: Duration = Duration::from_secs(600);
const RETRY: Duration = Duration::from_secs(10);

pub(super) struct Issuer {
    client: Client,
    namespace: String,
    account: ServiceAccountToken,
}

pub(super) struct Token {
    pub text: String,
    renew_at: Instant,
    expires_at: Instant,
}

impl Issuer {
    /// Gives it with a first token, unless such a token would be any use at the API server.
    pub async fn open(
        client: &Client,
        namespace: &str,
        account: &ServiceAccountToken,
    ) -> Result<(Self, Token), Failure> {
        let ServiceAccountToken { name, audience } = account;
        if !is_object_name(name) || audience.trim().is_empty() {
            return Err(Failure::invalid(
                FIELD,
                "give the name of a ServiceAccount, and an audience such as sts.amazonaws.com",
            ));
        }
        let issuer = Self { client: client.clone(), namespace: namespace.to_owned(), account: account.clone() };
        let failed = |error| Failure::new(Remedy::Retry, "TokenRefused", FIELD, format!("{error:#}"));
        if issuer.own_user().await.map_err(failed)? == format!("system:serviceaccount:{namespace}:{name}") {
            return Err(Failure::invalid(
                FIELD,
                format!("{name} is the controller's own ServiceAccount. Name one with no rights"),
            ));
        }
        if issuer.is_for_api_server().await.map_err(failed)? {
            let cause = format!("the API server accepts tokens for {audience:?}. Give the store's own audience");
            return Err(Failure::invalid(FIELD, cause));
        }
        let token = issuer.token().await.map_err(failed)?;
        Ok((issuer, token))
    }

    async fn own_user(&self) -> Result<String> {
        let reviews = Request::new("/apis/authentication.k8s.io/v1/selfsubjectreviews");
        let review: Value = send(&self.client, reviews.create(&PostParams::default(), b"{}".into())).await?;
        Ok(review["status"]["userInfo"]["username"]
            .as_str()
            .context("the API server did not say who we are")?
            .to_owned())
    }

    /// A request that names no audience comes back with the API server's own. Its token is dropped.
    async fn is_for_api_server(&self) -> Result<bool> {
        let reply = self.request(&[], SHORTEST_LIFE).await?;
        let own = reply["spec"]["audiences"].as_array().filter(|all| !all.is_empty());
        Ok(own.context("the API server did not name its audiences")?.contains(&json!(self.account.audience)))
    }

    async fn token(&self) -> Result<Token> {
        let asked_at = Instant::now();
        let reply = self.request(&[&self.account.audience], LIFE).await?;
        // The API server may shorten it.
        let life = reply["spec"]["expirationSeconds"].as_u64().map_or(LIFE, Duration::from_secs).min(LIFE);
        let text = reply["status"]["token"].as_str().context("the API server gave no token")?.to_owned();
        Ok(Token { text, renew_at: asked_at + life / 2, expires_at: asked_at + life })
    }

    async fn request(&self, audiences: &[&str], life: Duration) -> Result<Value> {
        let (namespace, name) = (&self.namespace, &self.account.name);
        let body = json!({"spec": {"audiences": audiences, "expirationSeconds": life.as_secs()}}).to_string();
        let accounts = Request::new(format!("/api/v1/namespaces/{namespace}/serviceaccounts"));
        let reply =
            send(&self.client, accounts.create_subresource("token", name, &PostParams::default(), body.into())).await;
        reply.map_err(|error| match status_code(&error) {
            Some(403 | 404) => error.context(format!(
                "could not get a token for the ServiceAccount {namespace}/{name}. List it in the chart's driverServiceAccounts"
            )),
            _ => error,
        })
    }
}

/// A driver whose token is renewed when a call finds it half spent. The store's regular check is such a call.
pub(crate) struct Renewal {
    issuer: Issuer,
    module: Module,
    setup: Setup,
    present: Mutex<(Arc<dyn Driver>, Token)>,
}

impl Renewal {
    pub(super) fn new(issuer: Issuer, module: Module, setup: Setup, first: (Arc<dyn Driver>, Token)) -> Self {
        Self { issuer, module, setup, present: Mutex::new(first) }
    }

    /// Waits for a new token only if the present one has expired, so that a slow API server delays no call.
    pub async fn driver(self: &Arc<Self>) -> Result<Arc<dyn Driver>, Error> {
        let is_due = {
            let token = &mut self.present.lock().1;
            let is_due = token.renew_at <= Instant::now();
            if is_due {
                token.renew_at = Instant::now() + RETRY;
            }
            is_due
        };
        let renewing = is_due.then(|| tokio::spawn(self.clone().replace_token()));
        let valid = || Some(self.present.lock()).filter(|it| Instant::now() < it.1.expires_at).map(|it| it.0.clone());
        if let Some(renewing) = renewing.filter(|_| valid().is_none()) {
            let _ = tokio::time::timeout(RETRY, renewing).await;
        }
        let message = "its token has expired, and there is no new one yet. The controller's log says why";
        valid().ok_or_else(|| Error::new(ErrorKind::Retry, "TokenRefused", message))
    }

    async fn replace_token(self: Arc<Self>) {
        match self.renew().await {
            Ok(renewed) => *self.present.lock() = renewed,
            Err(error) => tracing::warn!(driver = self.setup.name, "could not renew the driver's token: {error:#}"),
        }
    }

    async fn renew(&self) -> Result<(Arc<dyn Driver>, Token)> {
        ensure!(!self.issuer.is_for_api_server().await?, "the API server now accepts its audience. Give another");
        let (token, mut setup) = (self.issuer.token().await?, self.setup.clone());
        setup.secrets.insert(ServiceAccountToken::INPUT.to_owned(), token.text.clone());
        Ok((Arc::new(Sandbox::new(&self.module, setup).await?), token))
    }
}
