//! A BucketDriver has at most two events: a Warning while it fails, and a Normal one for its latest success.

use bucketwright_api::{Key, Kind, Meta, Object, bucket_driver::BucketDriverStatus, event};
use jiff::Timestamp;
use kube::{
    Client,
    api::{DeleteParams, Patch},
};
use serde_json::json;

use super::{apply_params, status};
use crate::client::{collection_of, send, send_if_found};

/// What a status has to tell.
#[derive(Clone, PartialEq)]
pub(super) struct News {
    pub is_warning: bool,
    reason: String,
    message: String,
}

impl News {
    /// `None` for a wait, which is neither success nor failure.
    pub fn of(status: &BucketDriverStatus) -> Option<Self> {
        let ready = status.conditions.iter().find(|condition| condition.type_ == status::READY)?;
        let message = match (ready.status.as_str(), ready.reason.as_str()) {
            ("Unknown", _) | (_, status::LOADING | status::IN_USE) => return None,
            ("True", _) => {
                let driver = status.description.as_ref()?;
                format!("{} {} ({}) is ready", driver.name, driver.version, status.digest.as_ref()?)
            }
            _ => ready.message[..ready.message.floor_char_boundary(1024)].to_owned(),
        };
        Some(Self { is_warning: ready.status != "True", reason: ready.reason.clone(), message })
    }

    pub async fn publish(&self, client: &Client, driver: &Meta) -> anyhow::Result<()> {
        // Where the API server wants the events of cluster-scoped objects.
        let events = collection_of(&Key::new(Kind::Event, "default", ""));
        let name_of = |type_: &str| format!("bucketdriver.{}.{}", driver.uid, type_.to_lowercase());
        if !self.is_warning {
            send_if_found::<Object>(client, events.delete(&name_of("Warning"), &DeleteParams::default())).await?;
        }
        let type_ = if self.is_warning { "Warning" } else { "Normal" };
        let key = Key::global(Kind::BucketDriver, &driver.name);
        let mut event = event(&key, &driver.uid, type_, &self.reason, &self.message, Timestamp::now());
        (event["apiVersion"], event["kind"], event["metadata"]) =
            (json!("v1"), json!("Event"), json!({"name": name_of(type_)}));
        send::<Object>(client, events.patch(&name_of(type_), &apply_params(), &Patch::Apply(event))).await.map(drop)
    }
}
