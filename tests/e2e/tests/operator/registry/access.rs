//! TLS, passwords and tokens, against the reference registry.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::SystemTime,
};

use anyhow::Result;
use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair},
};
use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use bucketwright_registry::{Access, Image, Login};
use rig::{Answer, Ca, PrivateRegistry, Proxy, has_system_tool};
use serde_json::json;

use super::{MODULE, Registry, plain, pull, refusal, through};
use crate::sandbox::store;

pub const PASSWORD: &str = PrivateRegistry::PASSWORD;

pub fn access(registry: &PrivateRegistry, password: &str) -> Result<Access> {
    let login = Login::DockerConfig(registry.docker_config(password));
    Ok(Access { plain_http: false, ca_bundle: Some(Ca::shared()?.pem()), login })
}

async fn admits_only_the_vendor(registry: PrivateRegistry) -> Result<()> {
    let (image, vendor) = (registry.image(), access(&registry, PASSWORD)?);
    Image::new(&image, &vendor)?.push(MODULE.to_vec(), &|_, _| ()).await?;
    assert_eq!(pull(&image, &vendor).await?, MODULE);

    for stranger in [access(&registry, "wrong")?, Access { login: Login::Anonymous, ..vendor.clone() }] {
        assert_eq!(refusal(&image, &stranger).await?.reason(), "RegistryDenied");
        let pushed = Image::new(&image, &stranger)?.push(MODULE.to_vec(), &|_, _| ()).await;
        assert_eq!(pushed.unwrap_err().reason(), "RegistryDenied");
    }
    let untrusting = refusal(&image, &Access { ca_bundle: None, ..vendor }).await?.to_string();
    assert!(untrusting.contains("give its CA bundle"), "{untrusting}");
    Ok(())
}

#[tokio::test]
async fn a_password_and_a_private_ca() -> Result<()> {
    if !has_system_tool("docker-registry")? {
        return Ok(());
    }
    admits_only_the_vendor(PrivateRegistry::with_password().await?).await
}

#[tokio::test]
async fn a_token_from_the_registrys_auth_server() -> Result<()> {
    if !has_system_tool("docker-registry")? {
        return Ok(());
    }
    let (reply, login) = (json!({"token": token()?}).to_string(), STANDARD.encode(format!("vendor:{PASSWORD}")));
    let issuer = store(move |call| {
        let is_vendor = call.headers.get("authorization").is_some_and(|given| *given == format!("Basic {login}"));
        let answer = if is_vendor { Answer::reply(200, reply.clone()) } else { Answer::refuse(401) };
        async { answer }
    })?;
    let auth =
        json!({"token": {"realm": issuer.url, "service": "tests", "issuer": "tests", "rootcertbundle": "ca.crt"}});
    admits_only_the_vendor(PrivateRegistry::start(auth).await?).await
}

#[tokio::test]
async fn an_identity_token_is_exchanged_for_access() -> Result<()> {
    if !has_system_tool("docker-registry")? {
        return Ok(());
    }
    let reply = json!({"access_token": token()?}).to_string();
    let issuer = store(move |call| {
        let form = String::from_utf8_lossy(&call.body);
        let is_vendor = call.method == "POST"
            && form.contains("scope=repository%3Adriver%3Apull")
            && ["grant_type=refresh_token", "service=tests", "refresh_token=right%2B1"]
                .iter()
                .all(|wanted| form.split('&').any(|field| field == *wanted));
        let answer = if is_vendor { Answer::reply(200, reply.clone()) } else { Answer::refuse(400) };
        async { answer }
    })?;
    let auth =
        json!({"token": {"realm": issuer.url, "service": "tests", "issuer": "tests", "rootcertbundle": "ca.crt"}});
    let (registry, ca_bundle) = (PrivateRegistry::start(auth).await?, Some(Ca::shared()?.pem()));
    // As `az acr login` leaves it.
    let with = |token: &str| {
        let entry = json!({"auth": STANDARD.encode("00000000-0000-0000-0000-000000000000:"), "identitytoken": token});
        let login = Login::DockerConfig(json!({"auths": {registry.address(): entry}}).to_string());
        Access { plain_http: false, ca_bundle: ca_bundle.clone(), login }
    };
    Image::new(&registry.image(), &with("right+1"))?.push(MODULE.to_vec(), &|_, _| ()).await?;
    assert_eq!(pull(&registry.image(), &with("right+1")).await?, MODULE);
    assert_eq!(refusal(&registry.image(), &with("wrong")).await?.reason(), "RegistryDenied");

    let elsewhere = store(|_| async { Answer::refuse(400) })?;
    let location = elsewhere.url.clone();
    issuer.script(move |_| std::future::ready(Answer::refuse(307).with("location", &location)));
    assert_eq!(refusal(&registry.image(), &with("right+1")).await?.reason(), "RegistryFailed");
    assert_eq!(elsewhere.calls().len(), 0);
    Ok(())
}

#[tokio::test]
async fn a_token_that_runs_out_is_renewed_and_never_follows_a_redirect_to_another_host() -> Result<()> {
    let registry = Registry::start().await?;
    let (front, storage) = (Proxy::start(&registry.url())?, Proxy::start(&registry.url())?);
    let (challenge, storage_url) = (format!(r#"Bearer realm="{}/token""#, front.url), storage.url.clone());
    // Each token is good for one request.
    let valid = Arc::new(AtomicUsize::new(0));
    front.script(move |call| {
        let token = valid.load(Ordering::SeqCst).to_string();
        let answer = if call.path.starts_with("/token") {
            Some(Answer::reply(200, json!({"token": token}).to_string()))
        } else if call.headers.get("authorization").is_none_or(|given| *given != format!("Bearer {token}")) {
            Some(Answer::refuse(401).with("www-authenticate", &challenge))
        } else {
            valid.fetch_add(1, Ordering::SeqCst);
            let is_download = call.method == "GET" && call.path.contains("/blobs/");
            is_download.then(|| Answer::refuse(307).with("location", &format!("{storage_url}/moved{}", call.path)))
        };
        async move { if let Some(answer) = answer { answer } else { call.pass().await } }
    });
    storage.script(async |call| match call.path.strip_prefix("/moved") {
        Some(path) => Answer::refuse(302).with("location", path),
        None => call.pass().await,
    });
    let image = through(&front, "driver:v1");
    Image::new(&image, &plain())?.push(MODULE.to_vec(), &|_, _| ()).await?;
    assert_eq!(pull(&image, &plain()).await?, MODULE);
    let had_token: Vec<_> = storage.calls().iter().map(|call| call.headers.contains_key("authorization")).collect();
    assert_eq!(had_token, [false, false]);
    Ok(())
}

/// A JWT for the repository `driver`, signed under [`Ca::shared`].
fn token() -> Result<String> {
    let identity = Ca::shared()?.issue()?;
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let header =
        json!({"typ": "JWT", "alg": "ES384", "x5c": [STANDARD.encode(pem::parse(identity.certificate)?.contents())]});
    let access = json!([{"type": "repository", "name": "driver", "actions": ["pull", "push"]}]);
    let claims =
        json!({"iss": "tests", "aud": "tests", "sub": "vendor", "nbf": now, "exp": now + 3600, "access": access});
    let message = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P384_SHA384_FIXED_SIGNING, pem::parse(identity.key)?.contents())?;
    Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(key.sign(&SystemRandom::new(), message.as_bytes())?)))
}

#[tokio::test]
async fn a_registry_without_tls_is_not_used_unless_asked() -> Result<()> {
    let registry = Registry::start().await?;
    let error = refusal(&registry.image("driver:v1"), &Access::default()).await?.to_string();
    assert!(error.contains("ask for plain HTTP"), "{error}");
    Ok(())
}
