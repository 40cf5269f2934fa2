//! The names of our events, and the Normal ones that wait to be written.

use std::borrow::Cow;

use bucketwright_api::{Key, Kind, Meta, event};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{json::named, options::metadata::Metadata};

/// An object has at most one Warning of ours, so it can be found, changed and removed by name.
pub fn warning_key(object: &Meta) -> Key {
    event_key(&object.namespace, &format!("bucketwright.{}", object.uid))
}

fn event_key(namespace: &str, name: &str) -> Key {
    Key::new(Kind::Event, if namespace.is_empty() { "default" } else { namespace }, name)
}

/// A Normal event, which nothing will read again. It is small, because thousands may wait to be written.
pub struct Announcement {
    pub(crate) object: Key,
    pub(crate) uid: String,
    pub(crate) reason: &'static str,
    pub(crate) message: Cow<'static, str>,
    pub(crate) time: Timestamp,
    pub(crate) salt: u64,
    pub(crate) metadata: Option<Box<Metadata>>,
}

impl Announcement {
    pub fn into_event(self) -> (Key, Value) {
        let Self { object, uid, reason, message, time, salt, metadata } = self;
        let key = event_key(object.namespace(), &format!("bucketwright.{uid}.{salt:x}"));
        let mut event = event(&object, &uid, "Normal", reason, &message, time);
        event["metadata"] = json!(metadata);
        let event = named(&key, event);
        (key, event)
    }
}
