use std::fs;

use anyhow::Result;
use bucketwright_registry::Image;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use rig::{Answer, Proxy, run};
use serde_json::{Value, json};

use super::{MODULE, Registry, plain, pull, refusal, through};

#[tokio::test]
async fn every_layout_gives_the_same_module() -> Result<()> {
    let registry = Registry::start().await?;
    let digest = registry.push("driver:standard", MODULE).await?;
    fs::write(registry.path("module"), MODULE)?;
    fs::write(registry.path("README.md"), "text")?;
    registry.oras_push("driver:older", &["module:application/vnd.wasm.content.layer.v1+wasm"]).await?;
    registry.oras_push("driver:oldest", &["module:application/vnd.module.wasm.content.layer.v1+wasm"]).await?;
    registry.oras_push("driver:plain", &["README.md", "driver.wasm"]).await?;
    registry.oras_push("driver:unnamed", &["module"]).await?;

    let mut layer = tar::Builder::new(Vec::new());
    layer.append_path_with_name(registry.path("driver.wasm"), "opt/driver.wasm")?;
    layer.append_path_with_name(registry.path("README.md"), "README.md")?;
    fs::write(registry.path("layer.tar"), layer.into_inner()?)?;
    let (scratch, index) = (registry.image("driver:scratch"), registry.image("driver:index"));
    run(registry.tool("crane")?.args(["append", "-f", "layer.tar", "-t", &scratch])).await?;
    run(registry.tool("crane")?.args(["index", "append", "-m", &scratch, "-t", &index])).await?;

    for tag in ["standard", "older", "oldest", "plain", "unnamed", "scratch", "index"] {
        assert_eq!(pull(&registry.image(&format!("driver:{tag}")), &plain()).await?, MODULE, "{tag}");
    }
    assert_eq!(pull(&format!("oci://{}@{digest}", registry.image("driver:moved")), &plain()).await?, MODULE);
    assert_eq!(Image::new(&registry.image("driver:standard"), &plain())?.resolve().await?, digest);

    registry.oras_push("driver:two", &["driver.wasm", "module:application/wasm"]).await?;
    assert!(refusal(&registry.image("driver:two"), &plain()).await?.to_string().ends_with("it has 2"));
    assert_eq!(refusal(&registry.image("driver:absent"), &plain()).await?.reason(), "ImageNotFound");
    Ok(())
}

#[tokio::test]
async fn a_push_is_reproducible_and_other_tools_can_read_it() -> Result<()> {
    let (registry, wasm) = (Registry::start().await?, fs::read(rig::driver_path("hostile")?)?);
    let seen = Mutex::new(Vec::new());
    let progress = |done, total| seen.lock().push((done, total));
    let digest = Image::new(&registry.image("first:v1"), &plain())?.push(wasm.clone(), &progress).await?;
    assert!(seen.lock().len() > 2 && seen.lock().last() == Some(&(wasm.len() as u64, wasm.len() as u64)));
    assert_eq!(Image::new(&registry.image("second:v2"), &plain())?.push(wasm.clone(), &progress).await?, digest);

    run(registry.tool("oras")?.args(["pull", "--plain-http", &registry.image(&format!("first@{digest}"))])).await?;
    assert_eq!(fs::read(registry.path("driver.wasm"))?, wasm);
    let config = run(registry.tool("crane")?.args(["config", &registry.image("first:v1")])).await?;
    let config: Value = serde_json::from_str(&config)?;
    assert_eq!(config["component"]["exports"], json!(["bucketwright:driver/provisioner@1.1.0"]));

    let refused = Image::new(&registry.image("first:v1"), &plain())?.push(b"text".to_vec(), &progress).await;
    assert_eq!(refused.unwrap_err().reason(), "InvalidImage");
    Ok(())
}

#[tokio::test]
async fn whatever_a_registry_sends_is_bounded_and_checked() -> Result<()> {
    let registry = Registry::start().await?;
    let digest = registry.push("driver:v1", MODULE).await?;
    let manifest = run(registry.tool("crane")?.args(["manifest", &registry.image("driver:v1")])).await?;
    let proxy = Proxy::start(&registry.url())?;
    let endless = || reqwest::Body::wrap_stream(stream::repeat(vec![b' '; 1 << 16]).map(anyhow::Ok));
    let with_a_path_for_a_digest = manifest.replace("sha256:", "sha256:../");
    type Spoiled = Box<dyn Fn() -> Answer + Send + Sync>;
    let cases: [(&str, Spoiled, &str); 8] = [
        ("/manifests/", Box::new(|| Answer::reply(200, "<html>Sign in</html>")), "a web page in place of a manifest"),
        ("/manifests/", Box::new(|| Answer::reply(502, "<html>Bad gateway</html>")), "HTTP status 502"),
        ("/manifests/", Box::new(move || Answer::reply(200, endless())), "manifest is larger than the limit"),
        ("/manifests/", Box::new(move || Answer::reply(200, with_a_path_for_a_digest.clone())), "not a SHA-256 digest"),
        ("/manifests/sha256", Box::new(move || Answer::reply(200, format!("{manifest} "))), &digest),
        ("/blobs/", Box::new(|| Answer::reply(200, &MODULE[..4])), "does not match the digest"),
        ("/blobs/", Box::new(|| Answer::reply(200, "tampered")), "does not match the digest"),
        ("/blobs/", Box::new(move || Answer::reply(200, endless())), "does not match the digest"),
    ];
    for (path, answer, says) in cases {
        proxy.script(move |call| {
            let answer = call.path.contains(path).then(&answer);
            async move { if let Some(answer) = answer { answer } else { call.pass().await } }
        });
        let error = refusal(&through(&proxy, "driver:v1"), &plain()).await?.to_string();
        assert!(error.contains(says), "{path}: {error}");
    }
    Ok(())
}

#[tokio::test]
async fn an_image_past_the_cap_is_refused_before_its_download() -> Result<()> {
    let registry = Registry::start().await?;
    registry.push("driver:v1", MODULE).await?;
    let manifest = run(registry.tool("crane")?.args(["manifest", &registry.image("driver:v1")])).await?;
    let mut manifest: Value = serde_json::from_str(&manifest)?;
    manifest["layers"][0]["size"] = json!(65 << 20);
    fs::write(registry.path("huge.json"), manifest.to_string())?;
    let huge = registry.image("driver:huge");
    run(registry.tool("oras")?.args(["manifest", "push", "--plain-http", &huge, "huge.json"])).await?;

    let proxy = Proxy::start(&registry.url())?;
    assert_eq!(refusal(&through(&proxy, "driver:huge"), &plain()).await?.reason(), "ImageTooLarge");
    assert!(!proxy.calls().iter().any(|call| call.path.contains("/blobs/")));
    Ok(())
}
