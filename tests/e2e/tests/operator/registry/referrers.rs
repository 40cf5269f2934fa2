//! Referrers that come in pages. No real registry here has that API, so a proxy serves cosign's index there.

use anyhow::Result;
use bucketwright_registry::{Access, Image, Login, PublicKey};
use rig::{Answer, Proxy, run};
use serde_json::{Value, json};

use super::{Format, MODULE, Registry, plain, through};
use crate::sandbox::store;

#[tokio::test]
async fn pages_are_followed_up_to_a_limit_and_the_login_stays_with_the_registry() -> Result<()> {
    let registry = Registry::start().await?;
    let (vendor, digest) = (registry.key("vendor").await?, registry.push("driver:v1", MODULE).await?);
    registry.sign("driver", &digest, "vendor", Format::Bundle).await?;
    let tag = registry.image(&format!("driver:{}", digest.replace(':', "-")));
    let signatures = run(registry.tool("crane")?.args(["manifest", &tag])).await?;
    let mut others: Value = serde_json::from_str(&signatures)?;
    others["manifests"] = json!([{"mediaType": others["manifests"][0]["mediaType"], "digest": digest, "size": 1}]);

    let (proxy, last_page) = (Proxy::start(&registry.url())?, signatures.clone());
    let elsewhere = store(move |_| std::future::ready(Answer::reply(200, last_page.clone())))?;
    let access = Access { login: Login::Basic { username: "me".into(), password: "secret".into() }, ..plain() };
    for (next, expected) in [
        ("?page=signatures", "Verified"),
        (elsewhere.url.as_str(), "Verified"),
        ("?page=missing", "no such image"),
        ("?page=throttled", "throttling"),
        ("?page=endless", "more than 20 pages"),
    ] {
        let (signatures, others, link) = (signatures.clone(), others.to_string(), format!(r#"<{next}>; rel="next""#));
        proxy.script(move |call| {
            let answer = match call.path.split_once("?page=").map(|(_, page)| page) {
                Some("signatures") => Some(Answer::reply(200, signatures.clone())),
                Some("missing") => Some(Answer::refuse(404)),
                Some("throttled") => Some(Answer::refuse(429)),
                _ if call.path.contains("/referrers/") => Some(Answer::reply(200, others.clone()).with("link", &link)),
                _ => call.path.contains("/manifests/sha256-").then(|| Answer::refuse(404)),
            };
            async move { if let Some(answer) = answer { answer } else { call.pass().await } }
        });
        let image = Image::new(&through(&proxy, "driver"), &access)?;
        let verified = image.verify(&digest, &PublicKey::parse_all(&vendor)?).await;
        let verdict = verified.map_or_else(|error| error.to_string(), |()| "Verified".to_owned());
        assert!(verdict.contains(expected), "{next}: {verdict}");
    }
    let had_login = |server: &Proxy, path: &str| -> Vec<_> {
        let calls = server.calls().into_iter().filter(|call| call.path.ends_with(path));
        calls.map(|call| call.headers.contains_key("authorization")).collect()
    };
    assert_eq!((had_login(&proxy, "?page=signatures"), had_login(&elsewhere, "/")), (vec![true], vec![false]));
    Ok(())
}
