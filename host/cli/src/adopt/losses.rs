//! What an ObjectBucketClaim has from Rook today, and would not have after the switch.

use bucketwright_api::{Api, Key, Kind, names::option};
use bucketwright_lifecycle::{Item, adapter, check_rook_setting, is_config_allowed};

use crate::snapshot::Snapshot;

const QUOTAS: [&str; 4] = ["maxSize", "maxObjects", "bucketMaxSize", "bucketMaxObjects"];
const OF_CEPH: [&str; 3] = ["bucketPolicy", "bucketLifecycle", "bucketOwner"];

pub(super) fn of_claim(snapshot: &Snapshot, item: &Item) -> Vec<String> {
    let adapter = adapter::of(Api::Obc);
    let Ok(claim) = adapter.claim(item) else { return Vec::new() };
    let class = snapshot.get(&Key::global(Kind::Class(Api::Obc), &claim.class));
    let class = class.and_then(|class| adapter.class(class).ok()).unwrap_or_default();
    let loss = |(key, value): (&String, &String)| {
        let what = if class.named_bucket.is_some() {
            "stays on the bucket as it is and no longer follows edits, since the class names a bucket that claims share"
                .to_owned()
        } else if !is_config_allowed(&class.options, key) {
            format!(
                "stays on the bucket as it is and no longer follows edits, until an admin lists it in {} on the StorageClass {}",
                option::ALLOW_CONFIG,
                claim.class
            )
        } else if let Err(refused) = check_rook_setting(key, value) {
            format!("would be refused, and hold up the claim's other settings: {refused}")
        } else if key == "bucketOwner" {
            "keeps its bucket, but can't be changed, and any new key is the claim's own and not that user's".to_owned()
        } else if QUOTAS.contains(&key.as_str()) || OF_CEPH.contains(&key.as_str()) {
            return None;
        } else {
            "no longer follows edits".to_owned()
        };
        Some(format!("additionalConfig.{key} {what}"))
    };
    let notifications = item.foreign().iter().filter(|label| label.asks_for_notification()).map(|label| &label.value);
    let notification =
        |name| format!("the CephBucketNotification {name} stays on the bucket as it is, and no longer follows edits");
    claim.config.iter().filter_map(loss).chain(notifications.map(notification)).collect()
}
