//! Reading and annotating one object of the cluster.

use anyhow::Result;
use bucketwright_api::{Key, Meta, Object};
use bucketwright_controller::client::{self, collection_of, send};
use bucketwright_lifecycle::Item;
use kube::{
    Client,
    api::{Patch, PatchParams},
};
use serde_json::json;

/// The object as it is now, or `None` if there is none.
pub(crate) async fn get_live(client: &Client, key: &Key) -> Result<Option<Item>> {
    Ok(client::get(client, key).await?.map(|object| Item::new(key.kind(), object)))
}

/// Sets an annotation on the object, unless that has changed since it was read as `meta`.
pub(crate) async fn annotate(client: &Client, key: &Key, meta: &Meta, name: &str, value: &str) -> Result<()> {
    let metadata = json!({"resourceVersion": meta.resource_version.to_string(), "annotations": {name: value}});
    let patch = Patch::Merge(json!({"metadata": metadata}));
    send::<Object>(client, collection_of(key).patch(key.name(), &PatchParams::default(), &patch)).await.map(drop)
}
