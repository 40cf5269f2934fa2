use anyhow::Result;
use rig::Port;
use serde_json::{Value, json};

use super::{Site, guest, says};
use crate::sandbox::component;

#[tokio::test]
async fn each_mistake_shows_its_cause_and_field_on_its_own_driver() -> Result<()> {
    let site = Site::start().await?;
    let (port, null) = (Port::reserve()?, json!({"bundled": "null"}));
    let endpoint = format!("http://{}", port.address());
    site.secret("admin", json!({"accessKeyId": "id", "secretAccessKey": "secret"})).await?;
    site.secret("half", json!({"accessKeyId": "id"})).await?;
    let minio = |config: Value, secret: &str| json!({"source": {"bundled": "minio"}, "config": config, "secretRef": {"name": secret}});
    let from = |source: Value| json!({"source": source});
    let cases = [
        (from(site.module("text", b"hello").await?), vec!["spec.source.configMap", "not a WebAssembly component"]),
        (
            from(site.module("core", b"\0asm\x01\0\0\0").await?),
            vec!["spec.source.configMap", "core WebAssembly module"],
        ),
        (from(site.module("v2", &component("2.0.0", "")?).await?), vec!["spec.source.configMap", "provisioner@2.0.0"]),
        (from(json!({"configMap": {"name": "absent"}})), vec!["spec.source.configMap", "no ConfigMap absent"]),
        (from(json!({"configMap": {"name": "other/map"}})), vec!["spec.source.configMap", "controller's namespace"]),
        (from(json!({"configMap": {"name": "text", "key": "a.wasm"}})), vec!["no key \"a.wasm\"", "driver.wasm"]),
        (from(json!({"bundled": "minoi"})), vec!["spec.source.bundled", "\"minio\""]),
        (from(json!({"bundled": "../fixtures/hostile"})), vec!["spec.source.bundled", "is a path"]),
        (from(json!({"oci": {"image": "Not An Image"}})), vec!["spec.source.oci.image", "registry/repository:tag"]),
        (minio(json!({"endpoint": endpoint}), "absent"), vec!["spec.secretRef", "no Secret absent"]),
        (minio(json!({"endpoint": endpoint}), "half"), vec!["spec.secretRef", "secretAccessKey"]),
        (minio(json!({}), "admin"), vec!["spec.config", "needs the key \"endpoint\""]),
        (minio(json!({"endpoint": endpoint, "regoin": 1}), "admin"), vec!["spec.config", "regoin", "region"]),
        (minio(json!({"endpoint": endpoint}), "admin"), vec![&endpoint, "not in allowedHosts"]),
        (json!({"source": null, "config": {"nested": {"a": 1}}}), vec!["\"nested\" must be a single value"]),
        (json!({"source": null, "allowedHosts": ["*"]}), vec!["spec.allowedHosts", "*.example.com"]),
        (json!({"source": null, "limits": {"memory": 128}}), vec!["spec.limits.memory", "128Mi"]),
        (json!({"source": null, "limits": {"timeout": "soon"}}), vec!["limits.timeout", "30s"]),
        (
            json!({"source": null, "caBundle": {"pem": "LS0tLS1CRUdJTg=="}, "allowedHosts": [endpoint]}),
            vec!["spec.caBundle"],
        ),
    ];
    for (number, (spec, _)) in cases.iter().enumerate() {
        let mut spec = spec.clone();
        if spec["source"].is_null() {
            spec["source"] = null.clone();
        }
        site.driver(&format!("bad{number}"), spec).await?;
    }
    for (number, (_, words)) in cases.iter().enumerate() {
        let driver = site.refused(&format!("bad{number}"), words).await?;
        assert_eq!(rig::condition(&driver, "Serving")["status"], "False", "{words:?}");
    }
    site.has_events("bad0", &["Warning"]).await?;
    site.claim("bad0", "unlucky").await?;
    site.space.wait("BucketClaim", "unlucky", |claim| says(claim, &["not a WebAssembly component"])).await?;

    site.driver("good", from(site.module("good", &guest("null")?).await?)).await?;
    site.serves("good").await.map(drop)
}

#[tokio::test]
async fn the_api_server_takes_exactly_one_source() -> Result<()> {
    let space = super::cluster().await?.namespace("sources").await?;
    for source in [json!({}), json!({"bundled": "null", "configMap": {"name": "null"}})] {
        let (metadata, spec) = (json!({"name": space.name}), json!({"source": source}));
        let driver = json!({"apiVersion": "bucketwright.io/v1alpha1", "kind": "BucketDriver", "metadata": metadata, "spec": spec});
        let error = format!("{:#}", space.apply(driver).await.unwrap_err());
        assert!(error.contains("exactly one of configMap, oci and bundled"), "{error}");
    }
    Ok(())
}
