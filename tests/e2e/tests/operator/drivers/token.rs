//! Drivers that sign in with a ServiceAccount's token.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use rig::{Answer, Call, Issuer, Proxy, S3, command, eventually, run, stores::MotoSts};
use serde_json::{Value, json};

use super::{Site, cluster};

/// The one ServiceAccount that the chart is told of.
const LISTED: &str = "aws-driver";

/// A host with the chart's own roles, which reaches the API server through the proxy.
async fn site(api: &Proxy) -> Result<Site> {
    let space = cluster().await?.namespace("site").await?;
    let mut helm = command("helm")?;
    helm.args(["template", "--namespace", &space.name, "-s=templates/rbac.yaml", "-s=templates/drivers.yaml"]);
    helm.arg(format!("--set=fullnameOverride={},driverServiceAccounts={{{LISTED}}}", space.name));
    space.apply(run(helm.arg(rig::checkout()?.join("deploy/chart"))).await?).await?;
    let host = super::host_for(&space)
        .await?
        .account(&space.name)
        .through(api)
        .env("RUST_LOG", "info,bucketwright_controller=debug,bucketwright_sandbox=debug,driver=debug");
    Ok(Site { host: host.arg("--store-check-interval=1s").start().await?, space })
}

fn spec(moto: &MotoSts, name: &str, audience: &str) -> Value {
    json!({
        "source": {"bundled": "aws"}, "config": moto.store.config, "allowedHosts": moto.store.allowed_hosts,
        "serviceAccountToken": {"name": name, "audience": audience},
    })
}

fn claims(token: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1).context("it is no token")?)?)?)
}

/// The API server gives no token for less than ten minutes, so only its word for the token's life is changed.
async fn shorten_tokens(call: Call) -> Answer {
    let is_for_token = call.path.split('?').next().is_some_and(|path| path.ends_with("/token"));
    let mut answer = call.pass().await;
    let Some(response) = answer.response().filter(|_| is_for_token) else { return answer };
    let body = reqwest::Response::from(std::mem::take(response));
    let (status, mut reply) = (body.status().as_u16(), body.json::<Value>().await.unwrap());
    reply["spec"]["expirationSeconds"] = 4.into();
    Answer::reply(status, reply.to_string())
}

async fn assert_shows_no_secret(site: &Site, moto: &MotoSts) -> Result<()> {
    let driver = site.space.get("BucketDriver", &site.name("aws")).await?;
    let events = site.space.events("BucketDriver", &site.name("aws")).await?;
    let shown = format!("{} {driver} {events:?}", site.host.log());
    for session in moto.sessions() {
        let signature = session.web_identity_token.rsplit('.').next().unwrap();
        assert!([signature, &session.secret_access_key, &session.session_token].iter().all(|it| !shown.contains(it)));
    }
    Ok(())
}

#[tokio::test]
async fn a_driver_with_no_secret_outlasts_its_session_and_its_token() -> Result<()> {
    let (moto, api) = (MotoSts::start(Duration::from_secs(6)).await?, Proxy::start(&cluster().await?.url)?);
    let site = site(&api).await?;
    site.driver("aws", spec(&moto, LISTED, Issuer::AUDIENCE)).await?;
    site.ready("aws").await?;
    assert_eq!(site.space.list("Secret").await?, [Value::Null; 0]);
    let is_served = async || {
        let secret = site.space.secret(&site.serves("aws").await?).await?;
        S3::from_secret(&secret)?.put(&secret["BUCKET_NAME"], "greeting", "hello").await
    };
    is_served().await?;

    let first = moto.sessions().remove(0);
    let token = claims(&first.web_identity_token)?;
    assert_eq!(token["sub"], format!("system:serviceaccount:{}:{LISTED}", site.space.name));
    assert_eq!(token["aud"], json!([Issuer::AUDIENCE]));
    let at_api_server =
        rig::http()?.get(format!("{}/api", cluster().await?.url)).bearer_auth(&first.web_identity_token);
    assert_eq!(at_api_server.send().await?.status(), 401);

    let has_ended = || async { (SystemTime::now() > first.end).then_some(()).context("it lasts") };
    eventually("the first session to end", has_ended).await?;
    is_served().await?;
    let sessions = moto.sessions();
    assert!(sessions.len() > 1 && sessions.len() * 4 < moto.proxy.calls().len(), "{} sessions", sessions.len());
    assert!(sessions.iter().all(|session| session.web_identity_token == first.web_identity_token));

    api.script(shorten_tokens);
    site.edit("aws", json!({"limits": {"timeout": "29s"}})).await?;
    eventually("two renewals of the next token", || async {
        let mut tokens: Vec<_> = moto.sessions().into_iter().map(|session| session.web_identity_token).collect();
        tokens.dedup();
        ensure!(tokens.len() >= 4, "{} tokens", tokens.len());
        Ok(())
    })
    .await?;
    is_served().await?;

    // A store may quote what it refuses.
    moto.proxy.script(|call| async move {
        let token = String::from_utf8_lossy(&call.body).rsplit('=').next().unwrap().to_owned();
        let end = &token[token.len().saturating_sub(200)..];
        Answer::reply(400, format!("<Error><Code>InvalidIdentityToken</Code><Message>{end}</Message></Error>"))
    });
    site.refused("aws", &["[redacted]", "trust the cluster's issuer"]).await?;
    let (driver, log) = (site.space.get("BucketDriver", &site.name("aws")).await?.to_string(), site.host.log());
    for call in moto.proxy.calls().iter().filter(|call| call.body.starts_with(b"Action=AssumeRole")) {
        let end = str::from_utf8(&call.body[call.body.len() - 20..])?;
        assert!(!driver.contains(end) && !log.contains(end));
    }
    assert_shows_no_secret(&site, &moto).await?;

    let is_for_token = |call: &Call| call.path.contains("/token");
    api.script(move |call| async move { if is_for_token(&call) { Answer::refuse(403) } else { call.pass().await } });
    site.refused("aws", &["its token has expired"]).await.map(drop)
}

#[tokio::test]
async fn only_a_listed_account_and_a_foreign_audience_get_a_token() -> Result<()> {
    let (cluster, mock) = (cluster().await?, Proxy::mock()?);
    let api = Proxy::start(&cluster.url)?;
    let site = site(&api).await?;
    let namespace = &site.space.name;
    site.space.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "unlisted"}})).await?;
    let config = json!({"endpoint": mock.url, "stsEndpoint": mock.url, "roleArn": "arn:aws:iam::1:role/driver"});
    for (driver, bundled, name, audience, words) in [
        ("audience", "aws", LISTED, "https://kubernetes.default.svc", "the API server accepts tokens"),
        ("own", "aws", namespace, Issuer::AUDIENCE, "the controller's own ServiceAccount"),
        ("unlisted", "aws", "unlisted", Issuer::AUDIENCE, "driverServiceAccounts"),
        ("unable", "null", LISTED, Issuer::AUDIENCE, "can't sign in with a token"),
    ] {
        let token = json!({"name": name, "audience": audience});
        let mut spec =
            json!({"source": {"bundled": bundled}, "allowedHosts": [mock.url], "serviceAccountToken": token});
        spec["config"] = if bundled == "aws" { config.clone() } else { json!({}) };
        site.driver(driver, spec).await?;
        site.refused(driver, &[words]).await?;
    }
    assert!(mock.calls().is_empty());

    let may = async |user: &str, question: &[&str]| {
        let mut kubectl = cluster.command("kubectl")?;
        let answer = kubectl.args(["auth", "can-i", "--as", user]).args(question).output().await?.stdout;
        anyhow::Ok(String::from_utf8(answer)?.starts_with("yes"))
    };
    for (space, name, expected) in [
        (&**namespace, LISTED, true),
        (namespace, "unlisted", false),
        (namespace, namespace, false),
        ("default", LISTED, false),
    ] {
        let question = ["create", &format!("serviceaccounts/{name}"), "--subresource=token", "-n", space];
        assert_eq!(may(&site.host.user, &question).await?, expected, "{space}/{name}");
    }
    let listed = format!("system:serviceaccount:{namespace}:{LISTED}");
    assert!(!may(&listed, &["get", "secrets", "-n", namespace]).await?);
    Ok(())
}
