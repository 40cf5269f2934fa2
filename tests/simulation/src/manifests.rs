//! The objects that people apply, in each API's own words.

use bucketwright_api::{Api, Key, Strings, names::option, record::Mode};
use serde_json::{Value, json};

use crate::{
    plan::{CLASS_EXPIRY_DAYS, CLASS_PREFIX, CLASS_QUOTA, Class, DRIVER, OTHER_DRIVER, OUTSIDE_BUCKETS, SIZE_BUDGET},
    time::{ROTATE_EVERY, ROTATION_OVERLAP, UNDO_WINDOW},
};

/// The Secret key that a class's template fills with the access key's id.
pub const TEMPLATE_KEY: &str = "app.conf";

/// One claim that an access asks for.
pub struct Target {
    pub claim: &'static str,
    pub secret: String,
    pub mode: Mode,
}

pub fn policy(deletes: bool) -> &'static str {
    if deletes { "Delete" } else { "Retain" }
}

pub fn policy_field(api: Api) -> &'static str {
    if api == Api::Obc { "reclaimPolicy" } else { "deletionPolicy" }
}

pub fn driver_of(class: &Class) -> &'static str {
    if class.has_other_driver { OTHER_DRIVER } else { DRIVER }
}

fn given<const N: usize>(options: [(bool, &str, &str); N]) -> Strings {
    options.into_iter().filter(|(is_given, ..)| *is_given).map(|(_, key, value)| (key.into(), value.into())).collect()
}

fn access_options(class: &Class) -> Strings {
    given([
        (true, option::ROTATION_OVERLAP, &format!("{ROTATION_OVERLAP}ms")),
        (class.rotates, option::ROTATE_EVERY, &format!("{ROTATE_EVERY}ms")),
        (class.has_prefix, option::KEY_PREFIX, CLASS_PREFIX),
        (class.keeps_versions, option::KEEP_VERSIONS, "true"),
        (class.is_read_only, option::ACCESS_MODE, "ReadOnly"),
        (class.has_template, &format!("{}{TEMPLATE_KEY}", option::SECRET_TEMPLATE_PREFIX), "{{ AWS_ACCESS_KEY_ID }}"),
    ])
}

pub fn bucket_class(api: Api, class: &Class) -> Value {
    let mut options = given([
        (class.has_undo_window, option::UNDO_WINDOW, &format!("{UNDO_WINDOW}ms")),
        (class.forbids_purge, option::PURGE, "false"),
        (class.has_quota, option::MAX_SIZE, CLASS_QUOTA),
        (
            class.max_buckets.is_some(),
            option::NAMESPACE_MAX_BUCKETS,
            &class.max_buckets.unwrap_or_default().to_string(),
        ),
        (class.has_size_budget, option::NAMESPACE_MAX_SIZE, &SIZE_BUDGET.to_string()),
        (class.is_versioned, option::VERSIONING, "true"),
        (class.locks, option::OBJECT_LOCK, "governance:1d"),
        (class.allows_public_reads, &format!("{}{}", option::PUBLIC_READ, option::CEILING_SUFFIX), "true"),
        (class.has_lifecycle, option::LIFECYCLE, &format!("expire={CLASS_EXPIRY_DAYS}d")),
        (class.adopts_existing, option::ADOPT_EXISTING, OUTSIDE_BUCKETS[0]),
        (class.names_bucket, "bucketName", OUTSIDE_BUCKETS[1]),
    ]);
    let (driver, policy) = (driver_of(class), policy(class.deletes));
    match api {
        Api::CosiV1alpha1 => json!({"driverName": driver, "deletionPolicy": policy, "parameters": options}),
        Api::CosiV1alpha2 => json!({"spec": {"driverName": driver, "deletionPolicy": policy, "parameters": options}}),
        Api::Obc => {
            options.extend(access_options(class));
            json!({"provisioner": driver, "reclaimPolicy": policy, "parameters": options})
        }
    }
}

pub fn access_class(api: Api, class: &Class) -> Value {
    let mut fields =
        json!({"driverName": driver_of(class), "authenticationType": "Key", "parameters": access_options(class)});
    if api == Api::CosiV1alpha1 {
        return fields;
    }
    fields["multiBucketAccess"] = "MultipleBuckets".into();
    json!({"spec": fields})
}

pub fn claim(api: Api, class: &str) -> Value {
    match api {
        Api::Obc => json!({"spec": {"storageClassName": class, "generateBucketName": "made"}}),
        _ => json!({"spec": {"bucketClassName": class, "protocols": ["S3"]}}),
    }
}

/// A claim for one particular Bucket or, as an ObjectBucketClaim, for one particular name on the store.
pub fn claim_naming(api: Api, class: &str, name: &str) -> Value {
    match api {
        Api::Obc => json!({"spec": {"storageClassName": class, "bucketName": name}}),
        _ => json!({"spec": {"existingBucketName": name, "protocols": ["S3"]}}),
    }
}

pub fn access(api: Api, class: &str, targets: &[Target]) -> Value {
    match api {
        Api::Obc => json!({"spec": {"storageClassName": class}}),
        Api::CosiV1alpha1 => json!({"spec": {
            "bucketAccessClassName": class,
            "bucketClaimName": targets[0].claim,
            "credentialsSecretName": targets[0].secret,
        }}),
        Api::CosiV1alpha2 => {
            let entry = |Target { claim, secret, mode }: &Target| json!({"bucketClaimName": claim, "accessSecretName": secret, "accessMode": mode});
            let claims: Value = targets.iter().map(entry).collect();
            json!({"spec": {"bucketAccessClassName": class, "protocol": "S3", "bucketClaims": claims}})
        }
    }
}

/// A COSI Bucket for one that is already on the store. v1alpha1 lets it be open to any claim.
pub fn static_bucket(api: Api, driver: &str, name: &str, deletes: bool, reserved_for: &Key, is_open: bool) -> Value {
    let reference = json!({"namespace": reserved_for.namespace(), "name": reserved_for.name()});
    let mut spec = json!({"driverName": driver, "existingBucketID": name, "deletionPolicy": policy(deletes)});
    match api {
        Api::CosiV1alpha1 => spec["bucketClaim"] = if is_open { json!({}) } else { reference },
        _ => spec["bucketClaimRef"] = reference,
    }
    json!({"spec": spec})
}

pub fn static_object_bucket(class: &str, name: &str, deletes: bool) -> Value {
    json!({"spec": {"storageClassName": class, "reclaimPolicy": policy(deletes), "endpoint": {"bucketName": name}}})
}

/// A Secret that a tenant made, and the host must leave alone.
pub fn own_secret() -> Value {
    json!({"data": {"password": "aHVudGVyMg=="}})
}
