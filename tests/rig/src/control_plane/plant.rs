//! Putting objects straight into etcd, for a cluster that must look as if it had a past.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::ControlPlane;
use crate::http;

impl ControlPlane {
    /// Stores an object as it is, over any of its name. The API server would give it a new UID and drop its status.
    ///
    /// Plant owners first, or the garbage collector removes what they own.
    pub async fn plant(&self, object: &Value) -> Result<()> {
        let field = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let (namespace, name) = (field("/metadata/namespace"), field("/metadata/name"));
        let api = self.in_namespace("default").await?.api(field("/kind")).await?;
        let plural = api.resource_url().rsplit('/').next().context("the kind has no URL")?;
        // Built-in kinds are kept without their group.
        let group = field("/apiVersion").split_once('/').map_or("", |(group, _)| group);
        let group = if group == "storage.k8s.io" { "" } else { group };
        let parts = ["/registry", group, plural, namespace, name].into_iter().filter(|part| !part.is_empty());
        let key = parts.collect::<Vec<_>>().join("/");

        let [etcd_port, ..] = &self.ports;
        let put = json!({"key": BASE64_STANDARD.encode(&key), "value": BASE64_STANDARD.encode(object.to_string())});
        let reply = http()?.post(format!("http://{}/v3/kv/put", etcd_port.address())).json(&put).send().await?;
        reply.error_for_status().map(drop).with_context(|| format!("cannot write {key} to etcd"))
    }
}
