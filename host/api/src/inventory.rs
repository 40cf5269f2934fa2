//! What a sweep found on a store, and how the controller hands that to `bucketwright inventory`.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Key, Kind, is_default, record::Usage};

/// The key in `binaryData` of each part. Joined, they are an [`Inventory`] as gzipped JSON.
pub const PART_KEY: &str = "inventory.json.gz";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    pub driver: String,
    pub swept_at: Timestamp,
    pub buckets: Vec<Entry>,
    pub accounts: Vec<Entry>,
}

/// A bucket or an account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// As the store has it.
    pub name: String,
    pub state: State,
    /// The claim or access, as `NAMESPACE/NAME`, or else the other cluster's UID.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// We have a record of it, and the store has said by name that it is gone.
    Lost,
    /// It has our mark or one of our account names, and no record.
    LeftBehind,
    /// It has a mark that the store's listing does not show, and no record.
    Marked,
    /// It has no record, and the store refuses to say whether it has a mark.
    Unknown,
    AnotherCluster,
    Unmanaged,
    Ours,
}

impl State {
    pub const ALL: [Self; 7] =
        [Self::Lost, Self::LeftBehind, Self::Marked, Self::Unknown, Self::AnotherCluster, Self::Unmanaged, Self::Ours];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::LeftBehind => "left-behind",
            Self::Marked => "marked",
            Self::Unknown => "unknown",
            Self::AnotherCluster => "another-cluster",
            Self::Unmanaged => "unmanaged",
            Self::Ours => "ours",
        }
    }
}

impl Inventory {
    /// The buckets and the accounts, each under the word for one.
    pub fn by_kind(&self) -> [(&'static str, &[Entry]); 2] {
        [("bucket", &self.buckets), ("account", &self.accounts)]
    }
}

/// The answer to the last `bucketwright inventory`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InventoryStatus {
    /// The number in the annotation `bucketwright.io/inventory` that this answers.
    pub request: i64,
    /// Why there is no inventory. Empty if there is one.
    pub error: String,
    /// Where the ConfigMaps with the inventory are.
    pub namespace: String,
    /// How many ConfigMaps it fills.
    pub parts: i64,
}

impl InventoryStatus {
    /// The ConfigMaps, in order.
    pub fn keys(&self, driver_uid: &str) -> impl Iterator<Item = Key> {
        let key = move |part| Key::new(Kind::ConfigMap, &self.namespace, &format!("inventory-{driver_uid}-{part}"));
        (0..self.parts).map(key)
    }
}
