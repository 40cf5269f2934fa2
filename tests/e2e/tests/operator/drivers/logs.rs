use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Site;

#[tokio::test]
async fn a_json_log_has_each_key_once_and_names_the_object() -> Result<()> {
    let site = Site::start_with(|host| host.arg("--log-format=json").env("RUST_LOG", "debug").quiet()).await?;
    site.driver("main", json!({"source": {"bundled": "null"}})).await?;
    let claim = site.serves("main").await?;
    site.host.terminate().await?;

    let mut spans = Vec::new();
    for line in site.host.log().lines() {
        let parsed: Value = serde_json::from_str(line).with_context(|| line.to_owned())?;
        // A parser keeps one value for each key, so a line that repeats one comes out shorter.
        assert_eq!(parsed.to_string().len(), line.len(), "{line}");
        assert!(["timestamp", "level", "target"].iter().all(|key| parsed[key].is_string()), "{line}");
        spans.extend(parsed["spans"].as_array().cloned().unwrap_or_default());
    }
    let expected =
        json!({"name": "reconcile", "kind": "BucketClaim", "namespace": site.space.name, "object_name": claim});
    assert!(spans.contains(&expected), "{spans:?}");
    Ok(())
}
