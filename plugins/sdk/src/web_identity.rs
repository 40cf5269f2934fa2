//! Roles that a Kubernetes ServiceAccount assumes with its token, at AWS's STS or at a store's own.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::http::{Endpoint, Method, Request, encode_pairs};
use crate::sigv4::Key;
use crate::{Error, ErrorKind, Input, Result, ServiceAccount, Tolerate, cache, iam, policy, secret, time};

/// The secret under which the host hands over the token of a BucketDriver's `serviceAccountToken`.
pub const TOKEN: &str = "serviceAccountToken";
/// The audience that an application's token must have.
pub const AUDIENCE: &str = "sts.amazonaws.com";
/// The reason of [`untrusted`].
pub const NOT_TRUSTED: &str = "ClusterNotTrusted";

/// What every role allows.
const SESSION_SECONDS: u64 = 3600;

/// Tells the host that the driver can sign in with a token.
pub fn token_input() -> Input {
    Input::secret(TOKEN, "A ServiceAccount's token, in place of a key; the controller supplies it.")
}

/// The driver's `oidcProviderArn`, which a grant to a ServiceAccount needs.
pub fn require_provider(provider_arn: Option<&str>) -> Result<&str> {
    let message = "to grant to a ServiceAccount, add the key \"oidcProviderArn\" to the driver's config";
    provider_arn.ok_or_else(|| Error::needs_change("MissingConfig", message))
}

/// The issuer in the ARN of an OIDC provider, without its scheme.
fn issuer(provider_arn: &str) -> Result<&str> {
    provider_arn.split_once(":oidc-provider/").map(|(_, issuer)| issuer).ok_or_else(|| {
        let message = "write the driver's oidcProviderArn as arn:aws:iam::ACCOUNT:oidc-provider/ISSUER";
        Error::needs_change("InvalidConfig", message)
    })
}

/// Lets exactly one ServiceAccount assume a role.
pub fn trust_policy(provider_arn: &str, service_account: &ServiceAccount) -> Result<Value> {
    let issuer = issuer(provider_arn)?;
    let subject = format!("system:serviceaccount:{}:{}", service_account.namespace, service_account.name);
    Ok(policy::document(vec![json!({
        "Effect": "Allow",
        "Principal": {"Federated": provider_arn},
        "Action": "sts:AssumeRoleWithWebIdentity",
        "Condition": {"StringEquals": {format!("{issuer}:sub"): subject, format!("{issuer}:aud"): AUDIENCE}},
    })]))
}

/// The error of a `check` that finds something missing in the store's trust of the cluster.
pub fn untrusted(fix: &str) -> Error {
    Error::needs_change(NOT_TRUSTED, format!("ServiceAccounts can't sign in to the store; {fix}"))
}

/// Succeeds if the OIDC provider exists, and takes tokens for [`AUDIENCE`].
pub fn check_provider(iam: &iam::Client, provider_arn: &str) -> Result<()> {
    let issuer = issuer(provider_arn)?;
    let found = iam.call("GetOpenIDConnectProvider", &[("OpenIDConnectProviderArn", provider_arn)]);
    let found = found.tolerate(&[iam::NO_SUCH_ENTITY])?;
    let found = found.ok_or_else(|| untrusted(&format!("create an OIDC provider for {issuer}")))?;
    let takes_audience = found.all("member").iter().any(|client| client.text() == AUDIENCE);
    takes_audience.then_some(()).ok_or_else(|| untrusted(&format!("add the client ID {AUDIENCE} to the OIDC provider")))
}

/// The key of a session of the role. It is kept in the [`cache`] for four fifths of its life.
///
/// `sts` has to be among the allowed hosts. A refusal has the reason `SignInFailed`.
pub fn assume_role(sts: &Endpoint, role_arn: &str, token: &str) -> Result<Key> {
    let cache_key = format!("session {}", secret::sha256_hex(format!("{sts} {role_arn}")));
    let cached = cache::get(&cache_key).unwrap_or_default();
    if let [id, secret, session_token] = cached.split(' ').collect::<Vec<_>>()[..] {
        return Ok(Key::new(id, secret).with_session_token(session_token));
    }
    let form = [
        ("Action", "AssumeRoleWithWebIdentity"),
        ("Version", "2011-06-15"),
        ("RoleArn", role_arn),
        ("RoleSessionName", "bucketwright"),
        ("DurationSeconds", &SESSION_SECONDS.to_string()),
        ("WebIdentityToken", token),
    ];
    let request = Request::new(Method::Post, sts).read_only().body(encode_pairs(form));
    let response = request.header("content-type", "application/x-www-form-urlencoded").send();
    let reply = response.map_err(|error| sign_in_failed(error, role_arn))?.xml()?;
    let (id, secret) = (reply.require("AccessKeyId")?, reply.require("SecretAccessKey")?);
    let session_token = reply.require("SessionToken")?;
    // The store's clock may be ahead of ours, so the session counts for no longer than was asked.
    let (asked, now) = (Duration::from_secs(SESSION_SECONDS), time::now().duration_since(UNIX_EPOCH));
    let end = reply.find("Expiration").and_then(time::parse_utc);
    let life = end.map_or(asked, |end| end.saturating_sub(now.unwrap_or_default()).min(asked));
    cache::set(&cache_key, &[id, secret, session_token].join(" "), life / 5 * 4);
    Ok(Key::new(id, secret).with_session_token(session_token))
}

fn sign_in_failed(error: Error, role_arn: &str) -> Error {
    let is_refusal = ["AccessDenied", "InvalidIdentityToken", "IDPRejectedClaim"].contains(&error.reason.as_str());
    if is_refusal {
        // The usual advice is about a Secret, and there is none.
        let cause = error.message.split("; check the admin credentials").next().unwrap_or_default();
        let fix = format!("let {role_arn} trust the cluster's issuer, with the token's subject and audience");
        return Error::needs_change("SignInFailed", format!("{}: {cause}; {fix}", error.reason));
    }
    // STS could not reach the issuer, or the host is about to renew the token.
    let may_pass = ["IDPCommunicationError", "ExpiredTokenException"].contains(&error.reason.as_str());
    Error { kind: if may_pass { ErrorKind::Retry } else { error.kind }, ..error.context("signing in") }
}
