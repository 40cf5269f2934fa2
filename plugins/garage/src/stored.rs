//! A bucket as Garage reports it.
//!
//! Garage has no tags. The mark is a local alias on the driver's own key, which no application sees.

use bucketwright_sdk::serde_json::Value;
use bucketwright_sdk::{Bucket, Result, secret};

use crate::admin::{Rights, items, text};

pub const MARK_PREFIX: &str = "bucketwright-";

/// A mark can be longer than an alias, so the alias holds its hash.
fn mark_stem(bucket: &Bucket) -> String {
    format!("{MARK_PREFIX}{}-", &secret::sha256_hex(&bucket.mark)[..32])
}

/// The end is random, because `CreateBucket` refuses any alias that the key has ever held, even on a deleted bucket.
pub fn new_mark_alias(bucket: &Bucket) -> String {
    mark_stem(bucket) + &secret::sha256_hex(secret::random::<16>())[..16]
}

pub fn is_mark_of(alias: &str, bucket: &Bucket) -> bool {
    alias.starts_with(&mark_stem(bucket))
}

pub struct Stored {
    pub id: String,
    /// The name under which S3 serves it.
    pub name: String,
    pub info: Value,
}

impl Stored {
    pub fn new(bucket: &Bucket, info: Value) -> Result<Self> {
        let names: Vec<_> = items(&info["globalAliases"]).filter_map(Value::as_str).collect();
        let name = names.first().copied().filter(|_| !names.contains(&bucket.name.as_str())).unwrap_or(&bucket.name);
        Ok(Self { id: text(&info, "id")?.to_owned(), name: name.to_owned(), info })
    }

    /// Every mark, as the key that holds it and the alias. An adoption that was cut off leaves two.
    pub fn marks(&self) -> impl Iterator<Item = (&str, &str)> {
        items(&self.info["keys"]).flat_map(|key| {
            let aliases = items(&key["bucketLocalAliases"]).filter_map(Value::as_str);
            aliases
                .filter(|alias| alias.starts_with(MARK_PREFIX))
                .filter_map(|alias| Some((key["accessKeyId"].as_str()?, alias)))
        })
    }

    /// The bucket's own mark if it is there, and otherwise something that stands for any other.
    pub fn mark<'a>(&'a self, bucket: &'a Bucket) -> Option<&'a str> {
        if self.marks().any(|(_, alias)| is_mark_of(alias, bucket)) {
            return Some(&bucket.mark);
        }
        self.marks().next().map(|(_, alias)| alias)
    }

    pub fn rights_of(&self, key_id: &str) -> Rights {
        let key = items(&self.info["keys"]).find(|key| key["accessKeyId"] == key_id);
        key.map(|key| Rights::from_json(&key["permissions"])).unwrap_or_default()
    }

    pub fn quota(&self, field: &str) -> Option<u64> {
        self.info["quotas"][field].as_u64()
    }
}
