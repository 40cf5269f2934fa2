//! Any Kubernetes object, kept small: the metadata that we read, and the rest as compressed JSON.
//!
//! Leaving the rest unparsed means that one malformed object fails alone, when it is used, and never stops a watch.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error as _, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Value, json, value::RawValue};

use crate::{
    body::Body,
    names::{self, label, stored},
};

/// No field of a claim's or access's spec is kept past this size. A tenant could otherwise fill our memory.
pub const MAX_FIELD_BYTES: usize = 64 * 1024;
/// The only key of a map that stands in for a field that was too large.
pub const TOO_LARGE: &str = "bucketwright.io/too-large";
const MAX_FOREIGN_VALUE: usize = 64;
/// Annotations that thousands of objects have, and need no copy of.
const COMMON_KEYS: [&str; 10] = [
    stored::DRIVER,
    stored::BUCKET,
    stored::CLAIM_UID,
    stored::RECORD,
    stored::USAGE,
    stored::ACCESS,
    stored::ACCOUNT,
    stored::CONTENT,
    stored::KEYS,
    stored::SUMMARY,
];
/// Starts a label by which an ObjectBucketClaim asks Rook for a notification.
const ROOK_NOTIFICATION_LABEL: &str = "bucket-notification-";

#[derive(Clone, PartialEq)]
pub struct Object {
    pub meta: Meta,
    /// A JSON object with every top-level field but `apiVersion`, `kind` and `metadata`.
    body: Body,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "WholeMeta")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: u64,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub finalizers: Box<[String]>,
    pub owner_references: Box<[Owner]>,
    /// Whether it has the label [`label::MANAGED`].
    pub managed: bool,
    /// Only ours and COSI's. Others can be large, and merge patches leave them alone.
    annotations: Box<[(Cow<'static, str>, Box<str>)]>,
    rare: Option<Box<Rare>>,
}

/// What few objects have.
#[derive(Clone, Debug, PartialEq)]
struct Rare {
    foreign: Box<[Foreign]>,
    /// Kept for a Namespace, and not for the kinds of which there are thousands.
    labels: Box<[(Box<str>, Box<str>)]>,
}

/// A label, or someone else's annotation, that may have been meant as a protection, a restriction or a
/// request to another provisioner.
#[derive(Clone, Debug, PartialEq)]
pub struct Foreign {
    pub is_label: bool,
    pub key: Box<str>,
    /// Only its start.
    pub value: Box<str>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Owner {
    pub uid: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct WholeMeta {
    name: String,
    namespace: String,
    uid: String,
    #[serde(deserialize_with = "decimal")]
    resource_version: u64,
    generation: i64,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    finalizers: Box<[String]>,
    owner_references: Box<[Owner]>,
    labels: BTreeMap<Box<str>, Box<str>>,
    annotations: BTreeMap<Box<str>, Box<str>>,
}

impl Foreign {
    pub fn asks_for_notification(&self) -> bool {
        self.is_label && self.key.starts_with(ROOK_NOTIFICATION_LABEL)
    }
}

impl From<WholeMeta> for Meta {
    fn from(mut whole: WholeMeta) -> Self {
        let managed = whole.labels.remove(label::MANAGED).is_some_and(|value| &*value == "true");
        let keeps_labels = whole.namespace.is_empty() && !whole.annotations.contains_key(stored::RECORD);
        let labels = if keeps_labels { whole.labels.clone().into_iter().collect() } else { Box::default() };
        let is_ours =
            |key: &str| key.starts_with(names::PREFIX) || key.starts_with("objectstorage.k8") || key == stored::SUMMARY;
        let (ours, others): (Vec<_>, Vec<_>) = whole.annotations.into_iter().partition(|(key, _)| is_ours(key));
        // Any annotation of a class may restrict its keys. Classes have no namespace, and tenants write none.
        let is_kept = |is_label: bool, key: &str| {
            (whole.namespace.is_empty() && !is_label)
                || names::resembles_prefix(key)
                || key.to_ascii_lowercase().contains("protect")
                || (is_label && key.starts_with(ROOK_NOTIFICATION_LABEL))
        };
        let all = whole.labels.into_iter().map(|pair| (true, pair)).chain(others.into_iter().map(|pair| (false, pair)));
        let foreign = all.filter(|(is_label, (key, _))| is_kept(*is_label, key)).map(|(is_label, (key, value))| {
            Foreign { is_label, key, value: value[..value.floor_char_boundary(MAX_FOREIGN_VALUE)].into() }
        });
        let rare = Rare { foreign: foreign.collect(), labels };
        let shared = |key: Box<str>| {
            COMMON_KEYS.into_iter().find(|it| **it == *key).map_or(Cow::Owned(key.into()), Cow::Borrowed)
        };
        Self {
            rare: (!rare.foreign.is_empty() || !rare.labels.is_empty()).then(|| Box::new(rare)),
            name: whole.name,
            namespace: whole.namespace,
            uid: whole.uid,
            resource_version: whole.resource_version,
            generation: whole.generation,
            creation_timestamp: whole.creation_timestamp,
            deletion_timestamp: whole.deletion_timestamp,
            finalizers: whole.finalizers,
            owner_references: whole.owner_references,
            managed,
            annotations: ours.into_iter().map(|(key, value)| (shared(key), value)).collect(),
        }
    }
}

impl Object {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        self.body.parse()
    }

    pub fn has_body(&self) -> bool {
        self.body != Body::default()
    }

    /// The same object with nothing but its metadata.
    pub fn without_body(&self) -> Self {
        Self { meta: self.meta.clone(), body: Body::default() }
    }
}

/// Leaves out the body, which may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object").field("meta", &self.meta).finish_non_exhaustive()
    }
}

impl Meta {
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|present| present == finalizer)
    }

    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owner_references.iter().any(|owner| owner.uid == uid)
    }

    pub fn annotations(&self) -> impl Iterator<Item = (&str, &str)> {
        self.annotations.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().find(|(present, _)| *present == key).map(|(_, value)| value)
    }

    /// A label of a Namespace.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.rare.as_ref()?.labels.iter().find(|(present, _)| &**present == key).map(|(_, value)| &**value)
    }

    pub fn foreign(&self) -> &[Foreign] {
        self.rare.as_ref().map_or(&[], |rare| &rare.foreign)
    }
}

fn decimal<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor)
    }
}

/// Text that is cut stays too long for any use, so it is refused as before.
fn abridge(spec: &RawValue) -> Result<Box<RawValue>, serde_json::Error> {
    let field = |raw: &RawValue| match raw.get() {
        small if small.len() <= MAX_FIELD_BYTES => serde_json::from_str(small),
        large => Ok(match serde_json::from_str::<String>(large) {
            Ok(text) => text[..text.floor_char_boundary(MAX_FIELD_BYTES)].into(),
            Err(_) => json!({TOO_LARGE: "true"}),
        }),
    };
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(spec.get())?;
    let kept = fields.into_iter().map(|(name, raw)| Ok((name, field(raw)?)));
    serde_json::value::to_raw_value(&kept.collect::<Result<BTreeMap<_, Value>, serde_json::Error>>()?)
}

struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = Object;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Object, A::Error> {
        let mut meta = Meta::default();
        let mut rest = BTreeMap::<String, Box<RawValue>>::new();
        while let Some(field) = fields.next_key::<String>()? {
            match field.as_str() {
                "metadata" => meta = fields.next_value()?,
                "apiVersion" | "kind" => drop(fields.next_value::<IgnoredAny>()?),
                _ => drop(rest.insert(field, fields.next_value()?)),
            }
        }
        let is_too_large = |spec: &&mut Box<RawValue>| !meta.namespace.is_empty() && spec.get().len() > MAX_FIELD_BYTES;
        if let Some(spec) = rest.get_mut("spec").filter(is_too_large)
            && let Ok(abridged) = abridge(spec)
        {
            *spec = abridged;
        }
        if rest.is_empty() {
            return Ok(Object { meta, body: Body::default() });
        }
        Ok(Object { meta, body: Body::new(&serde_json::to_vec(&rest).map_err(A::Error::custom)?) })
    }
}
