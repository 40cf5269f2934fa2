//! The decisions, by table.

mod access_modes;
mod authorize;
mod binding;
mod budget;
mod purge;
mod restriction;
mod rotation;
mod scope;
mod settings;
mod tenancy;
mod validity;

use bucketwright_api::{Api, Kind, names::stored};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{item::Item, model::Bucket};

const DELETED: &str = "2030-01-01T00:00:00Z";

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

fn item(kind: Kind, name: &str, patch: &Value) -> Item {
    let namespace = if kind.is_namespaced() { "shop" } else { "" };
    let object =
        merged(json!({"metadata": {"name": name, "namespace": namespace, "uid": format!("{name}-uid")}}), patch);
    Item::new(kind, serde_json::from_str(&object.to_string()).unwrap())
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn deleted() -> Value {
    json!({"metadata": {"deletionTimestamp": DELETED}})
}

/// A ready Bucket of the claim `shop/photos`, which we made. `record` and `patch` change its record and its object.
fn bucket(api: Api, policy: &str, record: &Value, patch: &Value) -> Bucket {
    let usual = json!({
        "version": 1,
        "home": {"cluster": "here", "driver": "minio", "store": "127.0.0.1"},
        "backend": {"name": "data", "mark": "here.photos-uid", "origin": "Generated"},
        "claim": {"namespace": "shop", "name": "photos", "uid": "photos-uid"},
    });
    let mut object = match api {
        Api::Obc => {
            json!({"spec": {"reclaimPolicy": policy, "endpoint": {"bucketName": "data"}}, "status": {"phase": "Bound"}})
        }
        _ => json!({
            "spec": {"driverName": "minio", "deletionPolicy": policy, "bucketClaimRef": {"namespace": "shop", "name": "photos"}},
            "status": {"bucketID": "data", "readyToUse": true},
        }),
    };
    object["metadata"]["annotations"][stored::RECORD] = merged(usual, record).to_string().into();
    Bucket::read(api, &item(Kind::Bucket(api), "bucket", &merged(object, patch))).unwrap().unwrap()
}
