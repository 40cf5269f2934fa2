use std::fs;

use anyhow::Result;
use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
    signature::{ECDSA_P384_SHA384_ASN1_SIGNING, ECDSA_P521_SHA512_ASN1_SIGNING, EcdsaKeyPair},
};
use bucketwright_registry::{Image, PublicKey};
use rig::{Answer, Proxy, run};

use super::{Format, MODULE, Registry, plain, through};

/// `Verified`, or the reason for the refusal.
async fn verdict(repository: &str, digest: &str, keys: &str) -> Result<&'static str> {
    let verified = Image::new(repository, &plain())?.verify(digest, &PublicKey::parse_all(keys)?).await;
    Ok(verified.map_or_else(|error| error.reason(), |()| "Verified"))
}

#[tokio::test]
async fn only_a_signature_on_this_digest_by_a_given_key_counts() -> Result<()> {
    let registry = Registry::start().await?;
    let (vendor, stranger) = (registry.key("vendor").await?, registry.key("stranger").await?);
    for (name, format, suffix) in [("bundle", Format::Bundle, ""), ("legacy", Format::Legacy, ".sig")] {
        let (repository, digest) = (registry.image(name), registry.push(&format!("{name}:v1"), MODULE).await?);
        assert_eq!(verdict(&repository, &digest, &vendor).await?, "Unsigned");
        registry.sign(name, &digest, "stranger", format).await?;
        assert_eq!(verdict(&repository, &digest, &vendor).await?, "BadSignature");
        assert_eq!(verdict(&repository, &digest, &format!("{vendor}{stranger}")).await?, "Verified");
        registry.sign(name, &digest, "vendor", format).await?;
        assert_eq!(verdict(&repository, &digest, &vendor).await?, "Verified");
        assert_eq!(verdict(&repository, &digest, &stranger).await?, "Verified");

        // Someone who can push puts the real signatures beside another module.
        let forged = registry.push(&format!("{name}:v1"), b"\0asm forged").await?;
        let tag = |digest: &str| format!("{}{suffix}", digest.replace(':', "-"));
        run(registry.tool("crane")?.args(["tag", &format!("{repository}:{}", tag(&digest)), &tag(&forged)])).await?;
        assert_eq!(verdict(&repository, &forged, &vendor).await?, "BadSignature");
    }
    Ok(())
}

#[tokio::test]
async fn an_attestation_is_not_a_signature() -> Result<()> {
    let registry = Registry::start().await?;
    let (vendor, digest) = (registry.key("vendor").await?, registry.push("driver:v1", MODULE).await?);
    fs::write(registry.path("scan.json"), r#"{"result": "failed"}"#)?;
    let mut attest = registry.cosign("attest", "vendor", Format::Bundle).await?;
    run(attest.args(["--predicate=scan.json", &registry.image(&format!("driver@{digest}"))])).await?;
    assert_eq!(verdict(&registry.image("driver"), &digest, &vendor).await?, "BadSignature");
    Ok(())
}

#[tokio::test]
async fn imported_rsa_p384_and_p521_keys_work_too() -> Result<()> {
    let registry = Registry::start().await?;
    let rsa = KeyPair::generate(KeySize::Rsa2048)?.as_der()?.as_ref().to_vec();
    let p384 = EcdsaKeyPair::generate(&ECDSA_P384_SHA384_ASN1_SIGNING)?.to_pkcs8v1()?.as_ref().to_vec();
    let p521 = EcdsaKeyPair::generate(&ECDSA_P521_SHA512_ASN1_SIGNING)?.to_pkcs8v1()?.as_ref().to_vec();
    for (key, der) in [("rsa", rsa), ("p384", p384), ("p521", p521)] {
        fs::write(registry.path("imported.pem"), pem::encode(&pem::Pem::new("PRIVATE KEY", der)))?;
        run(registry.tool("cosign")?.args(["import-key-pair", "--key=imported.pem", "--output-key-prefix", key]))
            .await?;
        let public = fs::read_to_string(registry.path(&format!("{key}.pub")))?;
        for (name, format) in [(format!("{key}-bundle"), Format::Bundle), (format!("{key}-legacy"), Format::Legacy)] {
            let digest = registry.push(&format!("{name}:v1"), MODULE).await?;
            registry.sign(&name, &digest, key, format).await?;
            assert_eq!(verdict(&registry.image(&name), &digest, &public).await?, "Verified", "{name}");
        }
        let private = fs::read_to_string(registry.path(&format!("{key}.key")))?;
        assert!(PublicKey::parse_all(&private).is_err());
    }
    Ok(())
}

/// Neither real registry here has the referrers API, so a proxy serves cosign's index there and nowhere else.
#[tokio::test]
async fn signatures_are_found_through_the_referrers_api_and_an_outage_is_not_taken_for_none() -> Result<()> {
    let registry = Registry::start().await?;
    let (vendor, digest) = (registry.key("vendor").await?, registry.push("driver:v1", MODULE).await?);
    registry.sign("driver", &digest, "vendor", Format::Bundle).await?;
    let proxy = Proxy::start(&registry.url())?;
    proxy.script(|mut call| async move {
        if call.path.contains("/manifests/sha256-") {
            return Answer::refuse(404);
        }
        call.path = call.path.replace("/referrers/sha256:", "/manifests/sha256-");
        call.pass().await
    });
    assert_eq!(verdict(&through(&proxy, "driver"), &digest, &vendor).await?, "Verified");

    proxy.script(|_| async { Answer::refuse(503) });
    assert_eq!(verdict(&through(&proxy, "driver"), &digest, &vendor).await?, "RegistryFailed");
    Ok(())
}
