//! What an ObjectBucketClaim has from Rook today, and would not have after the switch.

use bucketwright_api::{Api, names::option};
use bucketwright_lifecycle::{Item, adapter, check_rook_setting, is_config_allowed, is_config_setting, model::Class};

pub(super) fn of_claim(item: &Item, class_name: &str, class: &Class) -> Vec<String> {
    let Ok(claim) = adapter::of(Api::Obc).claim(item) else { return Vec::new() };
    let loss = |(key, value): (&String, &String)| {
        let what = if class.named_bucket.is_some() {
            "stays on the bucket as it is and no longer follows edits, since the class names a bucket that claims share"
                .to_owned()
        } else if !is_config_allowed(&class.options, key) {
            format!(
                "stays on the bucket as it is and no longer follows edits, until an admin lists it in {} on the StorageClass {class_name}",
                option::ALLOW_CONFIG
            )
        } else if let Err(refused) = check_rook_setting(key, value) {
            format!("would be refused, and hold up the claim's other settings: {refused}")
        } else if key == "bucketOwner" {
            "keeps its bucket, but can't be changed, and any new key is the claim's own and not that user's".to_owned()
        } else if is_config_setting(key) {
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
