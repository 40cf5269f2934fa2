//! A BucketDriver as the lifecycle sees it, for commands that call no store.

use bucketwright_api::bucket_driver::{self, BucketDriverSpec, BucketDriverStatus};
use bucketwright_driver::{Description, Input, InputKind};
use bucketwright_lifecycle::{DriverEntry, DriverState, Item, dry_run::described};
use serde::Deserialize;
use serde_json::{Value, json};

/// The default if it can't be read.
pub(crate) fn spec_of(driver: &Item) -> BucketDriverSpec {
    BucketDriverSpec::deserialize(&driver.object.parse::<Value>().unwrap_or_default()["spec"]).unwrap_or_default()
}

pub(crate) fn driver_entry(item: &Item, description: Option<Description>) -> DriverEntry {
    let BucketDriverSpec { aliases, paused, config, .. } = spec_of(item);
    DriverEntry {
        name: item.name.clone(),
        aliases,
        annotations: item.annotations().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        paused,
        terminating: item.is_deleting(),
        state: description.map_or(DriverState::Loading, |description| described(description, config)),
    }
}

/// What the controller has read from the module.
pub(crate) fn description_in_status(driver: &Item) -> Option<Description> {
    let status = BucketDriverStatus::deserialize(&driver.object.parse::<Value>().ok()?["status"]).ok()?;
    let bucket_driver::Description { name, version, protocols, features, inputs } = status.description?;
    let input = |bucket_driver::Input { name, kind, help, required, locates_store }| {
        let kinds = [InputKind::Config, InputKind::Secret, InputKind::BucketParameter, InputKind::AccountParameter];
        Some(Input { name, kind: kinds.into_iter().find(|known| json!(known) == kind)?, help, required, locates_store })
    };
    let inputs = inputs.into_iter().filter_map(input).collect();
    // Status does not list the exports. A driver that declares a setting has the interface for it.
    Some(Description { name, version, protocols, features, inputs, exports_settings: true, exports_usage: false })
}
