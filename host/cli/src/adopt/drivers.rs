//! The BucketDrivers that a cluster's classes need and lack.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bucketwright_api::{Api, Kind, Strings, obc::ObjectBucket};
use bucketwright_lifecycle::{DriverEntry, Item, ROOK_LOCATORS, adapter, model::Class, resolve_driver};
use serde_json::{Value, json};

use crate::snapshot::Snapshot;

/// Stands for what only the admin knows.
pub(super) const BLANK: &str = "FILL-IN";

/// Who would serve a class.
pub(super) enum Service {
    Existing(String),
    /// A printed BucketDriver, with one of the bundled drivers.
    Proposed(String),
    None(String),
}

pub(super) struct Proposal {
    existing: Vec<Arc<DriverEntry>>,
    needed: BTreeMap<String, Need>,
}

#[derive(Default)]
struct Need {
    is_ceph: bool,
    endpoint: Option<String>,
    aliases: BTreeSet<(String, Strings)>,
}

pub(super) fn is_ceph(driver_name: &str) -> bool {
    driver_name.ends_with("ceph.rook.io/bucket") || driver_name.to_lowercase().ends_with("ceph.objectstorage.k8s.io")
}

/// Most StorageClasses are for volumes.
pub(super) fn is_for_buckets(snapshot: &Snapshot, api: Api, item: &Item, class: &Class) -> bool {
    let adapter = adapter::of(api);
    api != Api::Obc
        || ["/bucket", "/obc"].iter().any(|ending| class.driver_name.ends_with(ending))
        || snapshot.all(api.access()).any(|claim| adapter.access(claim).is_ok_and(|it| it.class == item.name))
        || snapshot.all(Kind::Bucket(api)).any(|bucket| adapter.bucket(bucket).is_ok_and(|it| it.class == item.name))
}

/// One BucketDriver for each store. Rook's provisioners serve many, and a class's parameters say which.
fn name_for(driver_name: &str, parameters: &Strings) -> String {
    let store: Vec<_> = ROOK_LOCATORS.iter().filter_map(|key| Some(parameters.get(*key)?.as_str())).collect();
    let is_one_of_many = is_ceph(driver_name) && !store.is_empty();
    let whole = if is_one_of_many { store.join(".") + ".ceph" } else { driver_name.to_owned() }.to_lowercase();
    let labels = whole.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').map(|label| label.trim_matches('-'));
    labels.filter(|label| !label.is_empty()).collect::<Vec<_>>().join(".")
}

/// Where applications reach the store today.
fn endpoint_of(bucket: &Item) -> Option<String> {
    let endpoint = bucket
        .object
        .parse::<ObjectBucket>()
        .ok()?
        .spec
        .endpoint
        .filter(|endpoint| !endpoint.bucket_host.is_empty())?;
    let scheme = if endpoint.bucket_port % 1000 == 443 { "https" } else { "http" };
    Some(format!("{scheme}://{}:{}", endpoint.bucket_host, endpoint.bucket_port))
}

impl Proposal {
    pub fn for_classes_of(snapshot: &Snapshot) -> Self {
        let mut proposal = Self { existing: snapshot.driver_entries(), needed: BTreeMap::new() };
        for api in snapshot.apis.iter().copied() {
            let adapter = adapter::of(api);
            let buckets: Vec<_> =
                snapshot.all(Kind::Bucket(api)).filter_map(|item| Some((item, adapter.bucket(item).ok()?))).collect();
            for item in
                BTreeSet::from([Kind::Class(api), api.access_class()]).into_iter().flat_map(|kind| snapshot.all(kind))
            {
                let Ok(class) = adapter.class(item) else { continue };
                if is_for_buckets(snapshot, api, item, &class) {
                    let mut own_buckets = buckets.iter().filter(|(_, spec)| spec.class == item.name);
                    let endpoint = own_buckets.find_map(|(bucket, _)| endpoint_of(bucket));
                    proposal.add(api, &class.driver_name, &class.parameters, endpoint);
                }
            }
            for (_, spec) in
                buckets.iter().filter(|(_, spec)| !spec.driver_name.is_empty() && !spec.parameters.is_empty())
            {
                proposal.add(api, &spec.driver_name, &spec.parameters, None);
            }
        }
        proposal
    }

    fn add(&mut self, api: Api, driver_name: &str, parameters: &Strings, endpoint: Option<String>) {
        if !matches!(resolve_driver(&self.existing, api, driver_name, parameters), Ok(None)) {
            return;
        }
        let name = name_for(driver_name, parameters);
        let need = self.needed.entry(name.clone()).or_default();
        need.is_ceph = is_ceph(driver_name);
        need.endpoint = need.endpoint.take().or(endpoint);
        // Rook's parameters only pick the store. An alias takes them, so the driver never sees them.
        let selectors = if need.is_ceph { parameters.clone() } else { Strings::new() };
        if name != driver_name {
            need.aliases.insert((driver_name.to_owned(), selectors));
        }
    }

    pub fn service(&self, api: Api, driver_name: &str, parameters: &Strings) -> Service {
        match resolve_driver(&self.existing, api, driver_name, parameters) {
            Ok(Some((driver, _))) => Service::Existing(driver.name.clone()),
            Ok(None) if is_ceph(driver_name) => Service::Proposed(name_for(driver_name, parameters)),
            Ok(None) => Service::None(format!(
                "no BucketDriver serves {driver_name:?}; the one below needs a driver for its store"
            )),
            Err(problem) => Service::None(problem.message),
        }
    }

    pub fn manifests(&self) -> Vec<Value> {
        let manifest = |(name, need): (&String, &Need)| {
            let endpoint = need.endpoint.as_deref().unwrap_or(BLANK);
            let mut spec = json!({
                "source": if need.is_ceph { json!({"bundled": "ceph-rgw"}) } else { json!({"oci": {"image": BLANK}}) },
                "config": {"endpoint": endpoint},
                "secretRef": {"name": format!("{name}-admin")},
                "allowedHosts": [endpoint],
            });
            if !need.aliases.is_empty() {
                spec["aliases"] = need
                    .aliases
                    .iter()
                    .map(|(name, parameters)| json!({"name": name, "parameters": parameters}))
                    .collect();
            }
            json!({"apiVersion": Kind::BucketDriver.api_version(), "kind": Kind::BucketDriver.name(), "metadata": {"name": name}, "spec": spec})
        };
        self.needed.iter().map(manifest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stores_of_one_name_in_two_namespaces_get_an_admin_secret_each() {
        let mut proposal = Proposal { existing: Vec::new(), needed: BTreeMap::new() };
        for namespace in ["east", "west"] {
            let store = [("objectStoreName", "main"), ("objectStoreNamespace", namespace)];
            let parameters = store.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
            proposal.add(Api::Obc, &format!("{namespace}.ceph.rook.io/bucket"), &parameters, None);
        }
        let secrets: Value = proposal.manifests().iter().map(|it| it["spec"]["secretRef"]["name"].clone()).collect();
        assert_eq!(secrets, json!(["main.east.ceph-admin", "main.west.ceph-admin"]));
    }
}
