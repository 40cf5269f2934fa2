//! A registry that is busy or broken must not be taken for one that refuses us, or that has no signature.

use std::time::Duration;

use anyhow::Result;
use bucketwright_registry::{Image, PublicKey};
use rig::{Answer, Proxy};

use super::{Format, MODULE, Registry, plain, through};

#[tokio::test]
async fn every_step_of_a_pull_reports_throttling_and_outages_as_such() -> Result<()> {
    let registry = Registry::start().await?;
    let (vendor, digest) = (registry.key("vendor").await?, registry.push("driver:v1", MODULE).await?);
    registry.sign("driver", &digest, "vendor", Format::Bundle).await?;
    let (proxy, keys) = (Proxy::start(&registry.url())?, PublicKey::parse_all(&vendor)?);
    let pull = async || {
        let image = Image::new(&through(&proxy, "driver:v1"), &plain())?;
        let digest = image.resolve().await?;
        image.verify(&digest, &keys).await?;
        image.pull(&digest, &|_, _| ()).await
    };
    // The registry has a token service, and its signatures only behind the referrers API.
    let fail = |step: &'static str, status: u16| {
        let challenge = format!(r#"Bearer realm="{}/token",service="tests""#, proxy.url);
        proxy.script(move |mut call| {
            let challenge = challenge.clone();
            async move {
                match call.path.as_str() {
                    path if path.contains(step) => Answer::refuse(status).with("retry-after", "7"),
                    "/v2/" => Answer::refuse(401).with("www-authenticate", &challenge),
                    path if path.starts_with("/token") => Answer::reply(200, r#"{"token": "any"}"#),
                    path if path.contains("/manifests/sha256-") => Answer::refuse(404),
                    path => {
                        call.path = path.replace("/referrers/sha256:", "/manifests/sha256-");
                        call.pass().await
                    }
                }
            }
        });
    };
    for step in ["/v2/", "/token", "/manifests/v1", "/referrers/", "/manifests/sha256:", "/blobs/"] {
        for (status, reason, word) in [(429, "RegistryThrottled", "throttling"), (503, "RegistryFailed", "unavailable")]
        {
            fail(step, status);
            let error = pull().await.unwrap_err();
            assert_eq!((error.reason(), error.retry_after()), (reason, Some(Duration::from_secs(7))), "{step}");
            assert!(error.to_string().contains(word), "{step}: {error}");
        }
    }
    for status in [400, 403, 404, 405, 501] {
        fail("/referrers/", status);
        assert_eq!(pull().await.unwrap_err().reason(), "Unsigned", "{status} says that there is no such API");
    }
    fail("no step", 500);
    assert_eq!(pull().await?, MODULE);
    Ok(())
}
