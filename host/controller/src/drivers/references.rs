//! The Secrets and ConfigMaps that a BucketDriver names. Only their versions are cached; content is read when needed.

use std::collections::BTreeMap;

use bucketwright_api::{
    Key, Kind,
    bucket_driver::{BucketDriverSpec, KeyRef, PemSource, SecretRef},
    is_object_name,
};
use bucketwright_driver::Pairs;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Client;

use super::{
    Shared,
    failure::{Failure, Remedy},
};
use crate::client::get;

pub(super) fn named_by(spec: &BucketDriverSpec) -> Vec<(Kind, String)> {
    let oci = spec.source.oci.as_ref();
    let pems =
        || spec.ca_bundle.iter().chain(oci.into_iter().flat_map(|oci| oci.ca_bundle.iter().chain(&oci.signing_keys)));
    let whole_secrets = [&spec.secret_ref, &spec.client_cert_secret_ref].into_iter().flatten();
    let whole_secrets =
        whole_secrets.chain(oci.and_then(|oci| oci.pull_secret_ref.as_ref())).map(|secret| &secret.name);
    let secrets = whole_secrets.chain(pems().flat_map(|pem| &pem.secret).map(|secret| &secret.name));
    let config_maps = spec.source.config_map.iter().chain(pems().flat_map(|pem| &pem.config_map));
    let secrets = secrets.map(|name| (Kind::Secret, name.clone()));
    secrets.chain(config_maps.map(|map| (Kind::ConfigMap, map.name.clone()))).collect()
}

/// The content of one Secret or ConfigMap, and the field that named it.
pub(super) struct Content {
    field: String,
    key: Key,
    data: BTreeMap<String, Vec<u8>>,
}

impl Content {
    pub async fn read(shared: &Shared, field: &str, kind: Kind, name: &str) -> Result<Self, Failure> {
        let namespace = &shared.options.namespace;
        if !is_object_name(name) {
            let cause = format!("{name:?} is not the name of a {kind} in the controller's namespace, {namespace}");
            return Err(Failure::invalid(field, cause));
        }
        let key = Key::new(kind, namespace, name);
        match data_of(&shared.context.client, &key).await {
            Ok(Some(data)) => Ok(Self { field: field.to_owned(), key, data }),
            Ok(None) => {
                let cause = format!("there is no {kind} {name} in the controller's namespace, {namespace}");
                Err(Failure::new(Remedy::Arrival, &format!("{kind}NotFound"), field, cause))
            }
            Err(error) => Err(Failure::new(Remedy::Retry, "ReadFailed", field, format!("{error:#}"))),
        }
    }

    pub async fn read_secret(shared: &Shared, field: &str, reference: &SecretRef) -> Result<Self, Failure> {
        let mut content = Self::read(shared, field, Kind::Secret, &reference.name).await?;
        reference.map_keys(&mut content.data).map_err(|missing| content.lacks(missing))?;
        Ok(content)
    }

    fn lacks(&self, key: &str) -> Failure {
        let present: Vec<_> = self.data.keys().take(20).collect();
        let cause = format!("{} has no key {key:?} (it has {present:?})", self.key);
        Failure::new(Remedy::Edit, "KeyNotFound", &self.field, cause)
    }

    pub fn has(&self, key: &str) -> bool {
        self.data.contains_key(key)
    }

    pub fn only_key(&self) -> Option<String> {
        self.data.keys().next().filter(|_| self.data.len() == 1).cloned()
    }

    pub fn take(&mut self, key: &str) -> Result<Vec<u8>, Failure> {
        self.data.remove(key).ok_or_else(|| self.lacks(key))
    }

    pub fn take_text(&mut self, key: &str) -> Result<String, Failure> {
        String::from_utf8(self.take(key)?)
            .map(|text| text.replace('\u{feff}', ""))
            .map_err(|_| Failure::invalid(&self.field, format!("the key {key:?} of {} is not text", self.key)))
    }

    /// Keys that are not text cannot be meant for a driver.
    pub fn into_pairs(self) -> Pairs {
        self.data.into_iter().filter_map(|(key, value)| Some((key, String::from_utf8(value).ok()?))).collect()
    }
}

async fn data_of(client: &Client, key: &Key) -> anyhow::Result<Option<BTreeMap<String, Vec<u8>>>> {
    Ok(if key.kind() == Kind::Secret {
        let secret = get::<Secret>(client, key).await?;
        secret.map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect())
    } else {
        get::<ConfigMap>(client, key).await?.map(|map| {
            let text = map.data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes()));
            text.chain(map.binary_data.into_iter().flatten().map(|(key, value)| (key, value.0))).collect()
        })
    })
}

pub(super) async fn read_pem(
    shared: &Shared,
    field: &str,
    source: &PemSource,
    default_key: &str,
) -> Result<String, Failure> {
    let (kind, KeyRef { name, key }) = match (&source.pem, &source.config_map, &source.secret) {
        (Some(pem), None, None) => return Ok(pem.clone()),
        (None, Some(map), None) => (Kind::ConfigMap, map),
        (None, None, Some(secret)) => (Kind::Secret, secret),
        _ => return Err(Failure::invalid(field, "give exactly one of pem, configMap and secret")),
    };
    Content::read(shared, field, kind, name).await?.take_text(key.as_deref().unwrap_or(default_key))
}
