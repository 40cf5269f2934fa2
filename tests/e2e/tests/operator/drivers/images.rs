use std::{
    fs,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use bucketwright_registry::Image;
use parking_lot::Mutex;
use rig::{Answer, Ca, Proxy, has_system_tool};
use serde_json::{Value, json};

use super::{Site, digest_of, edition, guest, loaded_by};
use crate::registry::{
    Format, Registry,
    access::{PASSWORD, access},
    through,
};

fn from_image(image: &str) -> Value {
    json!({"source": {"oci": {"image": image, "plainHttp": true}}})
}

#[tokio::test]
async fn with_signatures_required_only_a_signed_image_or_a_bundled_driver_serves() -> Result<()> {
    let (site, registry) =
        tokio::try_join!(Site::start_with(|host| host.arg("--require-signatures")), Registry::start())?;
    let (null, vendor, stranger) = (guest("null")?, registry.key("vendor").await?, registry.key("stranger").await?);
    site.secret("vendor", json!({"cosign.pub": vendor})).await?;
    let signed = |image: &str| {
        let mut spec = from_image(image);
        spec["source"]["oci"]["signingKeys"] = json!([{"secret": {"name": "vendor"}}]);
        spec
    };
    let digest = registry.push("signed:v1", &null).await?;
    registry.sign("signed", &digest, "vendor", Format::Bundle).await?;
    registry.sign("broken", &registry.push("broken:v1", &null[..1000]).await?, "vendor", Format::Legacy).await?;
    registry.sign("forged", &registry.push("forged:v1", &null).await?, "stranger", Format::Legacy).await?;
    let unsigned = registry.push("unsigned:v1", &null).await?;
    let tamperer = Proxy::start(&registry.url())?;
    let (layer, other) = (digest_of(&null), [&null[..null.len() - 1], b"!"].concat());
    tamperer.script(move |call| {
        let swapped = call.path.ends_with(&layer).then(|| Answer::reply(200, other.clone()));
        async move { if let Some(answer) = swapped { answer } else { call.pass().await } }
    });

    site.driver("signed", signed(&registry.image("signed:v1"))).await?;
    assert_eq!(site.ready_with("signed", &digest).await?["status"]["moduleDigest"], digest_of(&null));
    site.serves("signed").await?;
    for (driver, spec, reason) in [
        ("unsigned", signed(&registry.image("unsigned:v1")), "Unsigned"),
        ("forged", signed(&registry.image("forged:v1")), "BadSignature"),
        ("tampered", signed(&through(&tamperer, "signed:v1")), "DigestMismatch"),
        ("broken", signed(&registry.image("broken:v1")), "InvalidModule"),
        ("keyless", from_image(&registry.image("signed:v1")), "SignatureRequired"),
        ("mapped", json!({"source": site.module("module", &null).await?}), "SignatureRequired"),
    ] {
        site.driver(driver, spec).await?;
        site.refused(driver, &[reason, "spec.source"]).await?;
    }
    site.driver("bundled", json!({"source": {"bundled": "null"}})).await?;
    site.ready("bundled").await?;

    // A signature that comes late is noticed, and a cached module does not outlive the key that vouched for it.
    registry.sign("unsigned", &unsigned, "vendor", Format::Legacy).await?;
    site.ready("unsigned").await?;
    site.secret("vendor", json!({"cosign.pub": stranger})).await?;
    site.refused("signed", &["BadSignature"]).await.map(drop)
}

#[tokio::test]
async fn a_tag_stays_pinned_through_restarts_and_outages_until_the_spec_changes() -> Result<()> {
    let (cache, null) = (rig::scratch()?, guest("null")?);
    let (site, registry) = tokio::try_join!(Site::start_with(|host| host.cache_dir(cache.path())), Registry::start())?;
    let (proxy, first) = (Proxy::start(&registry.url())?, registry.push("driver:stable", &null).await?);
    site.driver("main", from_image(&through(&proxy, "driver:stable"))).await?;
    site.driver("missing", from_image(&through(&proxy, "driver:absent"))).await?;
    site.driver("other", json!({"source": {"bundled": "null"}})).await?;
    site.ready_with("main", &first).await?;
    site.refused("missing", &["ImageNotFound"]).await?;
    let second = registry.push("driver:stable", &edition(&null, 1)).await?;

    // A silent registry holds up nothing that the cache has.
    proxy.stall();
    site.host.restart().await?;
    loaded_by(&site.host, &site.name("main")).await?;
    site.serves("main").await?;

    // Without the cache the outage shows on that driver alone, and the pin outlasts it.
    proxy.heal();
    proxy.script(|_| async { Answer::hang_up() });
    site.host.kill();
    fs::remove_dir_all(cache.path().join("modules"))?;
    site.host.restart().await?;
    site.refused("main", &["RegistryUnreachable"]).await?;
    site.serves("other").await?;
    proxy.heal();
    site.ready_with("main", &first).await?;

    site.edit("main", json!({"paused": "deletes"})).await?;
    site.ready_with("main", &first).await?;
    site.edit("main", json!({"limits": {"concurrency": 4}})).await?;
    site.ready_with("main", &second).await.map(drop)
}

#[tokio::test]
async fn nothing_bad_from_a_registry_is_cached_and_the_driver_recovers_by_itself() -> Result<()> {
    let (cache, null) = (rig::scratch()?, guest("null")?);
    let (site, registry) = tokio::try_join!(Site::start_with(|host| host.cache_dir(cache.path())), Registry::start())?;
    let (proxy, digest) = (Proxy::start(&registry.url())?, registry.push("driver:v1", &null).await?);
    for (path, body, cause) in [
        ("/blobs/", null[..1000].to_vec(), "DigestMismatch"),
        ("/manifests/", b"<html>Sign in</html>".to_vec(), "a web page"),
        ("/blobs/", vec![0; null.len()], "DigestMismatch"),
    ] {
        proxy.script(move |call| {
            let spoiled = call.path.contains(path).then(|| Answer::reply(200, body.clone()));
            async move { if let Some(answer) = spoiled { answer } else { call.pass().await } }
        });
        site.driver("main", from_image(&through(&proxy, "driver:v1"))).await?;
        site.refused("main", &[cause]).await?;
    }
    assert_eq!(fs::read_dir(cache.path().join("modules"))?.count(), 0);
    proxy.heal();
    site.ready_with("main", &digest).await?;
    site.has_events("main", &["Normal"]).await
}

#[tokio::test]
async fn a_pull_secret_and_a_ca_open_a_private_registry() -> Result<()> {
    if !has_system_tool("docker-registry")? {
        return Ok(());
    }
    let (site, registry) = tokio::try_join!(Site::start(), rig::PrivateRegistry::with_password())?;
    Image::new(&registry.image(), &access(&registry, PASSWORD)?)?.push(guest("null")?, &|_, _| ()).await?;
    site.secret("pull", json!({".dockerconfigjson": registry.docker_config("wrong")})).await?;
    let mut oci =
        json!({"image": registry.image(), "pullSecretRef": {"name": "pull"}, "caBundle": {"pem": Ca::shared()?.pem()}});
    site.driver("main", json!({"source": {"oci": oci}})).await?;
    site.refused("main", &["RegistryDenied", "pullSecretRef"]).await?;
    site.secret("pull", json!({"username": "vendor", "password": format!("{PASSWORD}\n")})).await?;
    site.ready("main").await?;

    let config: Value = serde_json::from_str(&registry.docker_config(PASSWORD))?;
    let entries = json!({registry.address().replace("127.0.0.1", "127.*.0.*"): config["auths"][registry.address()]});
    site.secret("legacy", json!({".dockercfg": entries.to_string()})).await?;
    oci["pullSecretRef"]["name"] = json!("legacy");
    site.driver("legacy", json!({"source": {"oci": oci}})).await?;
    site.ready("legacy").await.map(drop)
}

#[tokio::test]
async fn a_failing_check_costs_one_pull_however_often_it_is_repeated() -> Result<()> {
    // With no cache to fall back on.
    let not_a_folder = tempfile::NamedTempFile::new()?;
    let (site, registry) =
        tokio::try_join!(Site::start_with(|host| host.cache_dir(not_a_folder.path())), Registry::start())?;
    registry.push("driver:v1", &guest("hostile")?).await?;
    let proxy = Proxy::start(&registry.url())?;
    let mut spec = from_image(&through(&proxy, "driver:v1"));
    spec["config"] = json!({"check": "needs-change"});
    site.driver("main", spec).await?;
    site.refused("main", &["check failed"]).await?;
    let requests = proxy.calls().len();
    site.checks("main", 2).await?;
    let pulls = proxy.calls().iter().filter(|call| call.method == "GET" && call.path.contains("/manifests/")).count();
    assert_eq!((pulls, proxy.calls().len()), (1, requests));
    Ok(())
}

#[tokio::test]
async fn a_throttling_registry_is_named_as_such_and_left_alone_for_as_long_as_it_asks() -> Result<()> {
    let (site, registry) = tokio::try_join!(Site::start(), Registry::start())?;
    registry.push("driver:v1", &guest("null")?).await?;
    let (proxy, times) = (Proxy::start(&registry.url())?, Arc::new(Mutex::new(Vec::new())));
    let noted = times.clone();
    proxy.script(move |_| {
        noted.lock().push(Instant::now());
        async { Answer::refuse(429).with("retry-after", "4") }
    });
    site.driver("main", from_image(&through(&proxy, "driver:v1"))).await?;
    site.refused("main", &["RegistryThrottled"]).await?;
    proxy.heal();
    site.ready("main").await?;
    let waited = times.lock().last().map(Instant::elapsed);
    assert!(waited >= Some(Duration::from_secs(4)), "{waited:?}");
    Ok(())
}
