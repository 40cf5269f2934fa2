//! Picking the objects of our kinds from the documents, and checking their form.

use std::collections::{BTreeMap, BTreeSet};

use bucketwright_api::{Api, Kind, crd, is_object_name, names::resembles_prefix};
use bucketwright_lifecycle::Item;
use serde_json::{Value, json};

use super::{
    document::Document,
    report::{INVALID_MANIFEST, Report},
    schema::{Mismatch, mismatches},
    spelling::closest,
};

pub(super) struct Manifest<'a> {
    pub document: &'a Document,
    pub item: Item,
    /// The API server would take it as it is written.
    pub is_well_formed: bool,
}

/// Namespaces are among them, for their labels.
pub(super) fn manifests<'a>(documents: &'a [Document], namespace: &str, report: &mut Report) -> Vec<Manifest<'a>> {
    let schemas = schemas();
    let mut manifests = Vec::new();
    for document in documents {
        let (kind, found) = match kind_of(&document.value, &schemas) {
            Ok(Some(kind)) if is_about_buckets(document, kind) => (Some(kind), check_form(document, &schemas[&kind])),
            Ok(kind) => (kind, Vec::new()),
            Err(mismatch) => (None, vec![mismatch]),
        };
        let is_well_formed = found.is_empty();
        for Mismatch { path, message, meant } in found {
            report.add(document, document.line_of(&path), INVALID_MANIFEST, message, meant);
        }
        let item = kind.and_then(|kind| item(kind, &document.value, namespace));
        manifests.extend(item.map(|item| Manifest { document, item, is_well_formed }));
    }
    manifests
}

fn is_about_buckets(document: &Document, kind: Kind) -> bool {
    match kind {
        Kind::Namespace => false,
        Kind::Class(Api::Obc) => document.fields.iter().any(|field| resembles_prefix(field.key())),
        _ => true,
    }
}

fn schemas() -> BTreeMap<Kind, Value> {
    let crds: Vec<_> = crd::own().into_iter().chain(Api::ALL.into_iter().flat_map(crd::of)).collect();
    let strings = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let schema = |kind: Kind| {
        let version = |crd: &'_ Value| crd["spec"]["versions"][0].clone();
        let defines = |crd: &&Value| {
            crd["spec"]["names"]["kind"] == kind.name() && version(crd)["name"] == kind.group_version().1
        };
        let mut schema = crds
            .iter()
            .find(defines)
            .map_or_else(|| storage_class(&strings), |crd| version(crd)["schema"]["openAPIV3Schema"].take());
        // Status is not applied, and `kubectl get` prints it.
        ["apiVersion", "kind", "status"].into_iter().for_each(|field| schema["properties"][field] = json!({}));
        schema["properties"]["metadata"] = metadata(&strings);
        (kind, schema)
    };
    Api::ALL.into_iter().flat_map(Api::kinds).chain([Kind::BucketDriver]).map(schema).collect()
}

fn storage_class(strings: &Value) -> Value {
    json!({"type": "object", "required": ["provisioner"], "properties": {
        "provisioner": {"type": "string"},
        "parameters": strings,
        "reclaimPolicy": {"type": "string", "enum": ["Delete", "Retain"]},
        "allowVolumeExpansion": {}, "allowedTopologies": {}, "mountOptions": {}, "volumeBindingMode": {},
    }})
}

fn metadata(strings: &Value) -> Value {
    json!({"type": "object", "properties": {
        "name": {"type": "string"}, "namespace": {"type": "string"}, "labels": strings, "annotations": strings,
        "generateName": {}, "finalizers": {}, "ownerReferences": {}, "uid": {}, "resourceVersion": {}, "generation": {},
        "creationTimestamp": {}, "deletionTimestamp": {}, "deletionGracePeriodSeconds": {}, "managedFields": {}, "selfLink": {},
    }})
}

/// `None` for an object of another project's, or one that the controller writes.
fn kind_of(object: &Value, schemas: &BTreeMap<Kind, Value>) -> Result<Option<Kind>, Mismatch> {
    let [version, name] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
    let mut known = schemas.keys().copied().chain([Kind::Namespace]);
    if let Some(kind) = known.find(|kind| kind.api_version() == version && kind.name() == name) {
        return Ok(Some(kind));
    }
    let group = version.split('/').next().unwrap_or_default();
    let ours = || schemas.keys().filter(|kind| kind.crd_name().is_some());
    let is_in_our_group =
        ours().any(|kind| strsim::osa_distance(&group[..group.floor_char_boundary(64)], kind.group_version().0) <= 2);
    // Many projects have a kind named Bucket, but few forget their apiVersion.
    let is_named_as_ours = version.is_empty() && ours().any(|kind| kind.name() == name);
    if !(is_in_our_group || is_named_as_ours) || name == Kind::AccessRecord.name() {
        return Ok(None);
    }
    let versions: Vec<_> = ours().filter(|kind| kind.name() == name).map(|kind| kind.api_version()).collect();
    let (field, message, meant) = match versions.as_slice() {
        [] => ("kind", format!("{version} has no kind {name:?}"), closest(name, ours().map(|kind| kind.name()))),
        _ => ("apiVersion", format!("apiVersion is {version:?}. Change it to {}", versions.join(" or ")), None),
    };
    Err(Mismatch { path: vec![field.to_owned()], message, meant })
}

fn check_form(document: &Document, schema: &Value) -> Vec<Mismatch> {
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    mismatches(&document.value, schema, &[], &mut found);
    let mut add = |path: &[String], message| found.push(Mismatch { path: path.to_vec(), message, meant: None });
    // What is under a repeated key is repeated too, and needs no finding of its own.
    if let Some(field) = document.fields.iter().find(|field| !seen.insert(&field.path)) {
        add(
            &field.path,
            format!("{} is given twice, and one of the two would be lost. Keep one", field.path.join(".")),
        );
    }
    let (metadata, path) = (&document.value["metadata"], ["metadata", "name"].map(str::to_owned));
    match metadata["name"].as_str() {
        Some(name) if !is_object_name(name) => {
            add(&path, format!("metadata.name is {name:?}. Use lower-case letters, digits, dashes and dots"))
        }
        None if metadata["name"].is_null() && metadata["generateName"].is_null() => {
            add(&path, "metadata.name is missing. Add it".to_owned())
        }
        _ => {}
    }
    if let Some(namespace) = metadata["namespace"].as_str().filter(|it| !it.is_empty() && !is_object_name(it)) {
        let path = ["metadata", "namespace"].map(str::to_owned);
        add(&path, format!("metadata.namespace is {namespace:?}. Use lower-case letters, digits and dashes"));
    }
    found
}

/// The object as the API server would store it, without what only the cluster can say.
fn item(kind: Kind, written: &Value, namespace: &str) -> Option<Item> {
    let (mut object, given) = (written.clone(), &written["metadata"]);
    let texts = |map: &Value| -> Value {
        let entries = map.as_object().into_iter().flatten();
        entries
            .map(|(key, value)| (key.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
            .collect()
    };
    let name = given["name"].as_str().or(given["generateName"].as_str())?;
    let namespace = given["namespace"].as_str().filter(|given| !given.is_empty()).unwrap_or(namespace);
    object["metadata"] = json!({
        "name": name,
        "namespace": if kind.is_namespaced() { namespace } else { "" },
        "uid": "not-applied-yet",
        "labels": texts(&given["labels"]),
        "annotations": texts(&given["annotations"]),
    });
    if kind == Kind::Namespace {
        object["metadata"]["labels"]["kubernetes.io/metadata.name"] = name.into();
    }
    object.as_object_mut()?.remove("status");
    Some(Item::new(kind, serde_json::from_str(&object.to_string()).ok()?))
}
