//! Reads a BucketDriver, and the Secrets and ConfigMaps beside it, as the cluster would.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bucketwright_api::bucket_driver::{BucketDriverSpec, KeyRef, PemSource, SecretRef};
use bucketwright_driver::Pairs;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::inputs::Given;
use super::yaml;
use crate::files::read_text;

pub(super) const API_VERSION: &str = "bucketwright.io/v1alpha1";

struct Objects(Vec<Value>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BucketDriver {
    api_version: Option<String>,
    #[serde(rename = "kind")]
    _kind: Value,
    #[serde(default)]
    metadata: ObjectMeta,
    spec: BucketDriverSpec,
    #[serde(default, rename = "status")]
    _status: Value,
}

/// A Secret or a ConfigMap.
#[derive(Default)]
pub(crate) struct Holder {
    pub metadata: ObjectMeta,
    pub data: Pairs,
}

const HOLDER_FIELDS: [&str; 8] =
    ["apiVersion", "kind", "metadata", "data", "stringData", "binaryData", "type", "immutable"];

pub(super) fn read(path: &Path) -> Result<Given> {
    parse(&read_text(path)?).with_context(|| format!("cannot use {}", path.display()))
}

/// A file of `key: value` entries, or of one object of this kind.
pub(super) fn read_values(path: &Path, kind: &str) -> Result<Holder> {
    let text = read_text(path)?;
    let is_object = |keys: &BTreeMap<String, IgnoredAny>| keys.contains_key("kind") && keys.contains_key("metadata");
    if yaml::documents(&text).is_ok_and(|documents| documents.iter().any(is_object)) {
        let holder = Objects::parse(&text).and_then(|objects| Holder::parse(objects.only(kind)?, kind));
        return holder.with_context(|| format!("cannot use {}", path.display()));
    }
    let unambiguous = if kind == "Secret" { yaml::refuse_anchors(&text) } else { Ok(()) };
    let data = unambiguous.and_then(|()| yaml::pairs(&text)).with_context(|| {
        format!("{} must be a {kind}, or YAML or JSON with one `key: value` for each entry", path.display())
    })?;
    Ok(Holder { data, ..Holder::default() })
}

fn parse(text: &str) -> Result<Given> {
    let objects = Objects::parse(text)?;
    let BucketDriver { api_version, metadata, spec, .. } =
        yaml::strictly(objects.only("BucketDriver")?, "the BucketDriver")?;
    if let Some(version) = api_version.filter(|version| version != API_VERSION) {
        bail!("the BucketDriver's apiVersion is {version:?}, and must be {API_VERSION}");
    }
    if let Some(name) = &metadata.name {
        object_name(name).context("metadata.name of the BucketDriver")?;
    }
    let secret = |secret_ref: &SecretRef| objects.holder("Secret", &secret_ref.name);
    let admin = spec.secret_ref.as_ref().map(secret).transpose()?.unwrap_or_default();
    let mut client_identity = None;
    if let Some(secret_ref) = &spec.client_cert_secret_ref {
        let data = with_needed_keys(secret(secret_ref)?.data, Some(secret_ref));
        client_identity =
            data.get("tls.crt").zip(data.get("tls.key")).map(|(certificate, key)| format!("{certificate}\n{key}"));
    }
    Ok(Given {
        metadata: ObjectMeta { namespace: None, ..as_written(metadata) },
        secret: admin,
        ca_bundle: spec.ca_bundle.as_ref().map(|source| objects.pem(source)).transpose()?.flatten(),
        client_identity,
        spec,
    })
}

/// Adds each key that `secret_ref` maps. A flag may still give one that is missing.
pub(super) fn with_needed_keys(mut data: Pairs, secret_ref: Option<&SecretRef>) -> Pairs {
    let keys = secret_ref.iter().flat_map(|secret_ref| &secret_ref.keys);
    let mapped: Pairs = keys.filter_map(|(needed, held)| Some((needed.clone(), data.get(held)?.clone()))).collect();
    data.extend(mapped);
    data
}

pub(super) fn object_name(name: &str) -> Result<String> {
    // Leaves room for a suffix such as `-driver`.
    ensure!(
        name.len() <= 240 && bucketwright_api::is_object_name(name),
        "{name:?} cannot name a Kubernetes object; use lower-case letters, digits, `-` and `.`"
    );
    Ok(name.to_owned())
}

/// Without what the cluster and kubectl added.
fn as_written(ObjectMeta { name, namespace, labels, mut annotations, .. }: ObjectMeta) -> ObjectMeta {
    annotations.iter_mut().for_each(|all| _ = all.remove("kubectl.kubernetes.io/last-applied-configuration"));
    ObjectMeta { name, namespace, labels, annotations, ..ObjectMeta::default() }
}

impl Holder {
    pub fn parse(object: &Value, kind: &str) -> Result<Self> {
        let what = format!("the {kind} {}", object["metadata"]["name"].as_str().unwrap_or_default());
        let mut fields = object.as_object().into_iter().flatten();
        if let Some((unknown, _)) = fields.find(|(field, _)| !HOLDER_FIELDS.contains(&field.as_str())) {
            bail!("{what} has no field {unknown}; correct the spelling or remove it");
        }
        let metadata = as_written(yaml::strictly(&object["metadata"], &format!("metadata of {what}"))?);
        let mut data = Pairs::new();
        for field in ["data", "stringData"] {
            ensure!(object[field].is_object() || object[field].is_null(), "{field} of {what} must be a map");
            for (key, value) in object[field].as_object().into_iter().flatten() {
                let place = || format!("{field}.{key} of {what}");
                let text = value.as_str().with_context(|| format!("{} is not text; put it in quotes", place()))?;
                let text = if kind == "Secret" && field == "data" {
                    let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
                    let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
                    decoded.with_context(|| {
                        format!("{} is not text in base64; plain text goes under stringData", place())
                    })?
                } else {
                    text.to_owned()
                };
                data.insert(key.clone(), text);
            }
        }
        Ok(Self { metadata, data })
    }
}

impl Objects {
    fn parse(text: &str) -> Result<Self> {
        // `kubectl get -o yaml` wraps several objects in a List.
        let unwrapped = |document: Value| document["items"].as_array().cloned().unwrap_or_else(|| vec![document]);
        Ok(Self(yaml::documents(text)?.into_iter().flat_map(unwrapped).collect()))
    }

    fn only(&self, kind: &str) -> Result<&Value> {
        let found: Vec<_> = self.0.iter().filter(|object| object["kind"] == kind).collect();
        let [object] = found[..] else { bail!("it must hold one {kind}, and holds {}", found.len()) };
        Ok(object)
    }

    /// Empty if the object is not in the file, where a flag can stand in for it.
    fn holder(&self, kind: &str, name: &str) -> Result<Holder> {
        let object = self.0.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
        Ok(object.map(|object| Holder::parse(object, kind)).transpose()?.unwrap_or_default())
    }

    fn pem(&self, source: &PemSource) -> Result<Option<String>> {
        let (kind, KeyRef { name, key }) = match source {
            PemSource { config_map: Some(reference), .. } => ("ConfigMap", reference),
            PemSource { secret: Some(reference), .. } => ("Secret", reference),
            PemSource { pem, .. } => return Ok(pem.clone()),
        };
        Ok(self.holder(kind, name)?.data.remove(key.as_deref().unwrap_or("ca.crt")))
    }
}
