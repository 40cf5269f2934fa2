use anyhow::Result;
use rig::{Identity, Minio, TlsFront, has_system_tool};
use serde_json::json;

use super::{Site, guest};
use crate::registry::Registry;

#[tokio::test]
async fn a_self_signed_certificate_in_the_bundle_is_trusted_for_its_own_name_and_key() -> Result<()> {
    if !has_system_tool("openssl")? {
        return Ok(());
    }
    let (site, registry, minio) = tokio::try_join!(Site::start(), Registry::start(), Minio::shared())?;
    registry.push("driver:v1", &guest("null")?).await?;
    site.secret("admin", json!({"accessKeyId": Minio::ACCESS_KEY_ID, "secretAccessKey": Minio::SECRET_ACCESS_KEY}))
        .await?;
    let (plain, named, misnamed) = tokio::try_join!(
        Identity::self_signed("127.0.0.1", None),
        Identity::self_signed("store", Some("IP:127.0.0.1")),
        Identity::self_signed("127.0.0.1", Some("DNS:store.invalid")),
    )?;
    let impostor = Identity { certificate: named.certificate.clone(), key: plain.key.clone() };
    for (case, shown, given, refusal) in [
        ("plain", &plain, &plain, None),
        ("named", &named, &named, None),
        ("misnamed", &misnamed, &misnamed, Some("not valid for name")),
        ("stranger", &named, &plain, Some("its own certificate if that is self-signed")),
        ("impostor", &impostor, &named, Some("BadSignature")),
    ] {
        let (store, images) =
            (TlsFront::start(shown, &minio.endpoint).await?, TlsFront::start(shown, &registry.url()).await?);
        let (endpoint, bundle) = (format!("https://{}", store.address), json!({"pem": given.certificate}));
        let to_store = json!({
            "source": {"bundled": "minio"},
            "config": {"endpoint": endpoint},
            "secretRef": {"name": "admin"},
            "allowedHosts": [endpoint],
            "caBundle": bundle,
        });
        let to_registry =
            json!({"source": {"oci": {"image": format!("{}/driver:v1", images.address), "caBundle": bundle}}});
        for (driver, spec) in [(format!("{case}-store"), to_store), (format!("{case}-registry"), to_registry)] {
            site.driver(&driver, spec).await?;
            match refusal {
                Some(cause) => site.refused(&driver, &[cause]).await?,
                None => site.ready(&driver).await?,
            };
        }
    }
    Ok(())
}
