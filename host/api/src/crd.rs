//! CustomResourceDefinitions, generated from the types of this crate.

use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema, transform::RecursiveTransform,
};
use serde_json::{Value, json};

use crate::{
    Api, Condition, Kind,
    bucket_driver::{BucketDriverSpec, BucketDriverStatus},
    cosi_v1alpha1 as v1, cosi_v1alpha2 as v2, obc,
    record::AccessRecord,
    summary::Summary,
};

/// A storage driver: where its WebAssembly module comes from, and which store it talks to.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct BucketDriver {
    spec: BucketDriverSpec,
    status: Option<BucketDriverStatus>,
}

/// A heading and a JSON path.
type Column = (&'static str, &'static str);

const READY: Column = ("Ready", r#".status.conditions[?(@.type=="Ready")].status"#);
const REASON: Column = ("Reason", r#".status.conditions[?(@.type=="Ready")].reason"#);

/// BucketDriver and AccessRecord.
pub fn own() -> Vec<Value> {
    let record =
        [("Namespace", ".spec.access.namespace"), ("Access", ".spec.access.name"), ("Driver", ".spec.home.driver")];
    let driver = [
        READY,
        REASON,
        ("Driver", ".status.description.name"),
        ("Version", ".status.description.version"),
        ("Paused", ".spec.paused"),
    ];
    vec![define::<BucketDriver>(Kind::BucketDriver, &driver), define::<AccessRecord>(Kind::AccessRecord, &record)]
}

/// The CRDs of one API. They accept all that upstream's do, and add conditions and columns.
pub fn of(api: Api) -> Vec<Value> {
    let (claim, bucket, class) = (Kind::Claim(api), Kind::Bucket(api), Kind::Class(api));
    let (access, access_class) = (api.access(), api.access_class());
    let claim_class = ("Class", ".spec.bucketClassName");
    let (driver, policy) = (("Driver", ".spec.driverName"), ("Policy", ".spec.deletionPolicy"));
    match api {
        Api::CosiV1alpha1 => vec![
            define::<v1::BucketClass>(class, &[("Driver", ".driverName"), ("Policy", ".deletionPolicy")]),
            define::<v1::BucketAccessClass>(
                access_class,
                &[("Driver", ".driverName"), ("Authentication", ".authenticationType")],
            ),
            define::<v1::BucketClaim>(claim, &[READY, REASON, claim_class, ("Bucket", ".status.bucketName")]),
            define::<v1::Bucket>(
                bucket,
                &[
                    READY,
                    REASON,
                    driver,
                    policy,
                    ("Namespace", ".spec.bucketClaim.namespace"),
                    ("Claim", ".spec.bucketClaim.name"),
                ],
            ),
            define::<v1::BucketAccess>(
                access,
                &[READY, REASON, ("Claim", ".spec.bucketClaimName"), ("Secret", ".spec.credentialsSecretName")],
            ),
        ],
        Api::CosiV1alpha2 => vec![
            define::<v2::BucketClass>(class, &[driver, policy]),
            define::<v2::BucketAccessClass>(access_class, &[driver, ("Authentication", ".spec.authenticationType")]),
            define::<v2::BucketClaim>(claim, &[READY, REASON, claim_class, ("Bucket", ".status.boundBucketName")]),
            define::<v2::Bucket>(
                bucket,
                &[
                    READY,
                    REASON,
                    driver,
                    policy,
                    ("Namespace", ".spec.bucketClaimRef.namespace"),
                    ("Claim", ".spec.bucketClaimRef.name"),
                ],
            ),
            define::<v2::BucketAccess>(access, &[READY, REASON, ("Class", ".spec.bucketAccessClassName")]),
        ],
        Api::Obc => {
            let (class, phase) = (("Storage-Class", ".spec.storageClassName"), ("Phase", ".status.phase"));
            vec![
                define::<obc::ObjectBucketClaim>(claim, &[class, phase, REASON, ("Bucket", ".spec.bucketName")]),
                define::<obc::ObjectBucket>(
                    bucket,
                    &[
                        class,
                        phase,
                        REASON,
                        ("Policy", ".spec.reclaimPolicy"),
                        ("Namespace", ".spec.claimRef.namespace"),
                        ("Claim", ".spec.claimRef.name"),
                    ],
                ),
            ]
        }
    }
}

fn define<T: JsonSchema>(kind: Kind, columns: &[Column]) -> Value {
    let (group, version) = kind.group_version();
    // Rook's schema takes a null for a map, and server-side apply refuses one where ours does not.
    let keeps_nulls = kind.api() == Some(Api::Obc);
    let mut schema = schema_of::<T>(keeps_nulls);
    if kind == Kind::AccessRecord {
        keep_unknown_fields(&mut schema["properties"]["spec"]);
    }
    for (field, description) in [("spec", "What is asked for."), ("status", "What the controller reports.")] {
        if let Some(field) = schema["properties"].get_mut(field) {
            field["description"] = description.into();
        }
    }
    let mut columns: Vec<_> =
        columns.iter().map(|(name, path)| json!({"name": name, "type": "string", "jsonPath": path})).collect();
    columns.extend(further_columns(kind));
    columns.push(json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}));

    let mut served = json!({"name": version, "served": true, "storage": true, "additionalPrinterColumns": columns});
    if let Some(status) = schema["properties"].get_mut("status") {
        served["subresources"] = json!({"status": {}});
        // Helm and Flux take an object as ready unless its status says otherwise, for its present generation.
        status["default"] = json!({"conditions": [Condition::not_seen()]});
        if status["properties"].get("observedGeneration").is_none() {
            let description = "The `metadata.generation` that the controller last saw.";
            status["properties"]["observedGeneration"] =
                json!({"description": description, "type": "integer", "format": "int64"});
        }
        if kind.is_namespaced() {
            status["properties"]["summary"] = schema_of::<Summary>(false);
        }
    }
    served["schema"] = json!({"openAPIV3Schema": schema});

    let mut names = json!({
        "kind": kind.name(),
        "listKind": format!("{kind}List"),
        "plural": kind.plural(),
        "singular": kind.name().to_lowercase(),
    });
    match kind {
        Kind::Claim(Api::Obc) => names["shortNames"] = json!(["obc", "obcs"]),
        Kind::Bucket(Api::Obc) => names["shortNames"] = json!(["ob", "obs"]),
        _ => {}
    }
    let mut metadata = json!({"name": kind.crd_name()});
    if group.ends_with(".k8s.io") {
        let approval =
            "https://github.com/kubernetes/enhancements/tree/master/keps/sig-storage/1979-object-storage-support";
        metadata["annotations"] = json!({"api-approved.kubernetes.io": approval});
    }
    let scope = if kind.is_namespaced() { "Namespaced" } else { "Cluster" };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": {"group": group, "names": names, "scope": scope, "versions": [served]},
    })
}

fn schema_of<T: JsonSchema>(keeps_nulls: bool) -> Value {
    SchemaSettings::openapi3()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(move |schema: &mut Schema| make_structural(schema, keeps_nulls)))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// What a tenant wants to know: who may use a class and, with `-o wide`, the summary of a claim or access.
fn further_columns(kind: Kind) -> Vec<Value> {
    // A column shows the first match, and an annotation wins over a parameter.
    let option = |name: &str, key: &str| {
        let path = format!(r"..['annotations','parameters'].bucketwright\.io/{key}");
        json!({"name": name, "type": "string", "jsonPath": path})
    };
    let summary = |name: &str, type_: &str, path: &str| json!({"name": name, "type": type_, "priority": 1, "jsonPath": format!(".status.summary.{path}")});
    let mut columns = Vec::new();
    if matches!(kind, Kind::Class(_) | Kind::AccessClass(_)) {
        columns.extend([
            option("Default", "default-class"),
            option("Namespaces", "allowed-namespaces"),
            option("Selector", "namespace-selector"),
        ]);
    }
    if matches!(kind, Kind::Claim(_)) {
        columns.extend([
            summary("On-Store", "string", "bucket"),
            summary("Quota", "string", "settings.max-size"),
            summary("Used", "integer", "usage.bytes"),
            summary("Expiry", "string", "settings.expire-after"),
            summary("Undo", "string", "undoWindow"),
        ]);
    }
    if kind.api().is_some_and(|api| kind == api.access()) {
        columns.extend([summary("Mode", "string", "key.mode"), summary("Key-Age", "date", "key.issuedAt")]);
    }
    columns
}

/// Removes what the API server refuses, and the empty defaults that it would write into every object.
fn make_structural(schema: &mut Schema, keeps_nulls: bool) {
    let Some(fields) = schema.as_object_mut() else { return };
    for unwanted in ["$schema", "title", "uniqueItems"] {
        fields.remove(unwanted);
    }
    if !keeps_nulls {
        fields.remove("nullable");
    }
    if fields.get("default").is_some_and(|default| default.as_str().is_none_or(str::is_empty)) {
        fields.remove("default");
    }
    if fields.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
        fields.remove("format");
    }
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

/// The API server would otherwise prune what a newer controller adds to a record.
fn keep_unknown_fields(schema: &mut Value) {
    if let Some(items) = schema.get_mut("items") {
        keep_unknown_fields(items);
    } else if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(keep_unknown_fields);
        schema["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
}

pub(crate) fn immutable(schema: &mut Schema) {
    let rule = json!([{"rule": "self == oldSelf", "message": "cannot be changed; make a new object instead"}]);
    schema.insert("x-kubernetes-validations".to_owned(), rule);
}

pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true})
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each field below `schema`, by its path.
    fn fields<'a>(path: &str, schema: &'a Value) -> Vec<(String, &'a Value)> {
        let mut found = schema.get("items").map(|items| fields(path, items)).unwrap_or_default();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            found.extend(fields(&path, field));
            found.push((path, field));
        }
        found
    }

    #[test]
    fn kubectl_explain_describes_every_field() {
        for crd in own().into_iter().chain(Api::ALL.into_iter().flat_map(of)) {
            let (kind, version) = (crd["spec"]["names"]["kind"].as_str().unwrap(), &crd["spec"]["versions"][0]);
            let schema = &version["schema"]["openAPIV3Schema"];
            let mut all = fields(kind, schema);
            assert!(all.len() > 2, "{kind} has {} fields", all.len());
            all.push((kind.to_owned(), schema));
            let bare = all.iter().filter(|(_, field)| field["description"].as_str().is_none_or(str::is_empty));
            assert_eq!(Vec::from_iter(bare.map(|(path, _)| path)), [""; 0], "in {}", version["name"]);
        }
    }
}
