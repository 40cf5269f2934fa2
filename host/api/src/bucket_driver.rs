//! BucketDriver. Every Secret and ConfigMap that it names is in the controller's own namespace.

use std::{collections::BTreeMap, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::Value;

use crate::{Condition, Strings, inventory::InventoryStatus, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BucketDriverSpec {
    pub source: Source,
    /// The driver's settings, such as `endpoint`. `status.description.inputs` lists them.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "scalars")]
    #[schemars(schema_with = "scalars_schema")]
    pub config: Strings,
    /// The Secret with the store's admin credentials. The driver sees only the keys that it describes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_ref: Option<SecretRef>,
    /// In place of `secretRef`: the driver signs in with a short-lived token of this ServiceAccount.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_token: Option<ServiceAccountToken>,
    /// Where the driver may send requests, each as `[scheme://]host[:port]`; the host may be `*.suffix`. Empty allows
    /// nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowed_hosts: Vec<String>,
    /// Certificates of the store's private CA, also passed on to applications. The key defaults to `ca.crt`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ca_bundle: Option<PemSource>,
    /// A Secret with `tls.crt` and `tls.key`, for a store that asks for a client certificate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub client_cert_secret_ref: Option<SecretRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Limits,
    /// An emergency brake: `deletes` holds back whatever destroys, and `all` every change to the store.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: Option<Paused>,
    /// Other driver or provisioner names to serve.
    #[serde(default, skip_serializing_if = "is_default")]
    pub aliases: Vec<Alias>,
}

impl BucketDriverSpec {
    /// Whether `serviceAccountToken` can work, with a driver that has these secret inputs.
    pub fn check_token(&self, has_input: impl Fn(&str) -> bool) -> Result<(), String> {
        let why = match &self.service_account_token {
            None => return Ok(()),
            Some(_) if self.secret_ref.is_some() => "give secretRef or serviceAccountToken, and not both",
            Some(_) if !has_input(ServiceAccountToken::INPUT) => {
                "this driver can't sign in with a token. Give it a secretRef"
            }
            Some(_) => return Ok(()),
        };
        Err(why.to_owned())
    }
}

/// Where the WebAssembly module comes from: exactly one of the three.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.configMap), has(self.oci), has(self.bundled)].exists_one(given, given)",
    "message": "give exactly one of configMap, oci and bundled",
}]))]
pub struct Source {
    /// A module in `binaryData`, raw or gzipped. The key defaults to the only one there is, or else `driver.wasm`.
    #[serde(skip_serializing_if = "is_default")]
    pub config_map: Option<KeyRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub oci: Option<OciSource>,
    /// The name of a driver in the controller's `--driver-dir`, such as `minio`.
    #[serde(skip_serializing_if = "is_default")]
    pub bundled: Option<String>,
}

/// A module in an OCI registry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OciSource {
    /// By tag or digest. A tag is resolved once, and again only when the spec changes.
    pub image: String,
    /// Reach the registry without TLS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plain_http: bool,
    /// A Secret with `.dockerconfigjson`, or with `username` and `password`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pull_secret_ref: Option<SecretRef>,
    /// Certificates of the registry's private CA. The key defaults to `ca.crt`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ca_bundle: Option<PemSource>,
    /// Cosign public keys. If there are any, one of them must have signed the image. The key defaults to `cosign.pub`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16))]
    pub signing_keys: Vec<PemSource>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceAccountToken {
    /// A ServiceAccount in the controller's namespace, other than the controller's own.
    pub name: String,
    /// Whom the token is for, such as `sts.amazonaws.com`. It can't be an audience of the API server.
    pub audience: String,
}

impl ServiceAccountToken {
    /// The secret input as which a driver gets the token.
    pub const INPUT: &str = "serviceAccountToken";
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// A Secret in the controller's namespace.
    pub name: String,
    /// For a Secret whose keys have other names: each key that is needed, with the key that holds it, as in
    /// `accessKeyId: AccessKey`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keys: Strings,
}

impl SecretRef {
    /// Adds the keys that are needed to a Secret's `data`. The error is a key that it lacks.
    pub fn map_keys<T: Clone>(&self, data: &mut BTreeMap<String, T>) -> Result<(), &str> {
        let pick = |(needed, held): (&String, &'_ String)| data.get(held).map(|value| (needed.clone(), value.clone()));
        let picked: Result<Vec<_>, _> = self.keys.iter().map(|entry| pick(entry).ok_or(entry.1.as_str())).collect();
        data.extend(picked?);
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeyRef {
    /// Its name, in the controller's namespace.
    pub name: String,
    /// The key that holds the content. The field that refers to it gives the default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.pem), has(self.configMap), has(self.secret)].exists_one(given, given)",
    "message": "give exactly one of pem, configMap and secret",
}]))]
pub struct PemSource {
    /// The PEM text itself.
    #[serde(skip_serializing_if = "is_default")]
    pub pem: Option<String>,
    /// A ConfigMap that holds the PEM text.
    #[serde(skip_serializing_if = "is_default")]
    pub config_map: Option<KeyRef>,
    /// A Secret that holds the PEM text.
    #[serde(skip_serializing_if = "is_default")]
    pub secret: Option<KeyRef>,
}

/// What one call of the driver may use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Limits {
    /// Wall-clock time, such as `30s` (the default) or `2m`. A bare number counts seconds.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "scalar")]
    #[schemars(schema_with = "int_or_string")]
    pub timeout: Option<String>,
    /// Memory, HTTP bodies included. The default is `128Mi`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "scalar")]
    #[schemars(schema_with = "int_or_string")]
    pub memory: Option<String>,
    /// The body of one HTTP response. The default is `16Mi`.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "scalar")]
    #[schemars(schema_with = "int_or_string")]
    pub response_size: Option<String>,
    /// Calls in flight at once. The default is 16.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 1024))]
    pub concurrency: Option<usize>,
}

impl Limits {
    pub fn timeout(&self) -> Result<Option<Duration>, String> {
        let parse = |text: &str| {
            let duration = text.parse().ok().map(Duration::from_secs).or_else(|| crate::parse_duration(text));
            duration.ok_or_else(|| format!("limits.timeout: {text:?} is not a duration such as 30s or 2m"))
        };
        self.timeout.as_deref().map(str::trim).map(parse).transpose()
    }

    pub fn memory(&self) -> Result<Option<usize>, String> {
        size("limits.memory", self.memory.as_deref())
    }

    pub fn response_size(&self) -> Result<Option<usize>, String> {
        size("limits.responseSize", self.response_size.as_deref())
    }
}

fn size(field: &str, text: Option<&str>) -> Result<Option<usize>, String> {
    let parse = |text: &str| {
        let bytes = parse_size::parse_size(text.trim()).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.ok_or_else(|| format!("{field}: {text:?} is not a size such as 128Mi"))
    };
    text.map(parse).transpose()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Paused {
    Deletes,
    All,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Alias {
    /// What a class gives as its driverName or provisioner.
    pub name: String,
    /// Serve only classes that have all of these parameters, which are then not passed to the driver.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "scalars")]
    #[schemars(schema_with = "scalars_schema")]
    pub parameters: Strings,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BucketDriverStatus {
    /// `Ready`: the present spec is loaded and passed its check. `Serving`: some version takes calls, perhaps an earlier
    /// one. `StoreWarning`: the store works, and has a flaw that an admin should know of. `SweepFailed`: the last listing of the
    /// store failed.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that the controller last saw.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// What serves, or served last: the digest of the image, or for other sources that of the module.
    #[serde(skip_serializing_if = "is_default")]
    pub digest: Option<String>,
    /// The SHA-256 of the module that serves, unzipped.
    #[serde(skip_serializing_if = "is_default")]
    pub module_digest: Option<String>,
    /// Stands for the spec that serves, apart from `paused`. While the spec matches, its image stays pinned to `digest`.
    #[serde(skip_serializing_if = "is_default")]
    pub spec_hash: Option<String>,
    /// What the driver says of itself.
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<Description>,
    #[serde(skip_serializing_if = "is_default")]
    pub inventory: Option<InventoryStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Description {
    /// The driver's own name, such as `minio`.
    pub name: String,
    /// The driver's own version.
    pub version: String,
    /// What its buckets speak: `s3`, `azure` or `gcs`.
    pub protocols: Vec<String>,
    /// What it can do besides making buckets and read-write keys.
    pub features: Vec<String>,
    /// The keys that it accepts.
    pub inputs: Vec<Input>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Input {
    /// The key.
    pub name: String,
    /// `config`, `secret`, `bucket-parameter` or `account-parameter`.
    pub kind: String,
    /// What its value means.
    pub help: String,
    /// It must be given.
    pub required: bool,
    /// Another value may mean another store.
    pub locates_store: bool,
}

/// YAML makes numbers and booleans of values that people mean as text.
fn text_of(value: Value) -> Result<Option<String>, &'static str> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        Value::Bool(_) | Value::Number(_) => Ok(Some(value.to_string())),
        Value::Array(_) | Value::Object(_) => Err("must be a single value, not a list or a map"),
    }
}

fn scalar<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    text_of(Value::deserialize(deserializer)?).map_err(|why| D::Error::custom(format!("a limit {why}")))
}

fn scalars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Strings, D::Error> {
    let mut strings = Strings::new();
    for (key, value) in Option::<BTreeMap<String, Value>>::deserialize(deserializer)?.unwrap_or_default() {
        let text = text_of(value).map_err(|why| D::Error::custom(format!("the key {key:?} {why}")))?;
        strings.extend(text.map(|text| (key, text)));
    }
    Ok(strings)
}

fn scalars_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": {"x-kubernetes-preserve-unknown-fields": true}})
}

fn int_or_string(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true})
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spec(mut fields: Value) -> Result<BucketDriverSpec, serde_json::Error> {
        fields["source"] = json!({"bundled": "minio"});
        serde_json::from_value(fields)
    }

    #[test]
    fn config_takes_any_scalar_and_names_a_key_that_holds_more() {
        let config = spec(json!({"config": {"port": 9000, "tls": false, "region": null}})).unwrap().config;
        assert_eq!(config, Strings::from([("port".into(), "9000".into()), ("tls".into(), "false".into())]));
        let error = spec(json!({"config": {"endpoint": ["a"]}})).unwrap_err().to_string();
        assert!(error.contains(r#""endpoint" must be a single value"#), "{error}");
    }

    #[test]
    fn limits_are_read_as_people_write_them() {
        let limits = |limits| spec(json!({"limits": limits})).unwrap().limits;
        for (written, millis) in [(json!(45), 45_000), (json!("1m30s"), 90_000), (json!("0.5s"), 500)] {
            assert_eq!(limits(json!({"timeout": written})).timeout(), Ok(Some(Duration::from_millis(millis))));
        }
        for (written, bytes) in [(json!("128Mi"), 128 << 20), (json!("1G"), 1_000_000_000), (json!(4096), 4096)] {
            assert_eq!(limits(json!({"memory": written})).memory(), Ok(Some(bytes)));
        }
        assert_eq!(limits(json!({})).response_size(), Ok(None));
        assert!(limits(json!({"memory": "lots"})).memory().unwrap_err().starts_with("limits.memory: \"lots\""));
    }
}
