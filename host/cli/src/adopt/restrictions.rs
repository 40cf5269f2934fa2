//! The classes that will give no new key until an admin sets `access-mode`.

use std::collections::BTreeSet;

use bucketwright_api::{
    Api, Key, Kind,
    bucket_driver::BucketDriverStatus,
    record::{AccessRecord, AccessRecordSpec},
};
use bucketwright_lifecycle::{Item, Restriction, adapter, find_restriction, model::Class, resolve_driver};
use serde::Deserialize;

use super::drivers::is_for_buckets;
use crate::snapshot::Snapshot;

pub(super) fn restricted_classes(snapshot: &Snapshot, api: Api) -> Vec<(&Item, Restriction)> {
    let inherited = classes_with_inherited_keys(snapshot, api);
    let restriction = |item| {
        let class = adapter::of(api).class(item).ok().filter(|class| is_for_buckets(snapshot, api, item, class))?;
        let enforced = enforced_parameters(snapshot, api, &class).unwrap_or_default();
        Some((item, find_restriction(item, &class, |key| enforced.contains(key), inherited.contains(&item.name))?))
    };
    snapshot.all(api.access_class()).filter_map(restriction).collect()
}

/// Those with an access whose key we did not make.
fn classes_with_inherited_keys(snapshot: &Snapshot, api: Api) -> BTreeSet<String> {
    let records = snapshot.all(Kind::AccessRecord).filter_map(|item| item.object.parse::<AccessRecord>().ok());
    let has_our_key = |spec: AccessRecordSpec| (spec.generation > 0).then_some(spec.access.uid);
    let ours: BTreeSet<_> = records.filter_map(|record| has_our_key(record.spec)).collect();
    let others = snapshot.all(api.access()).filter(|item| !ours.contains(&item.uid));
    let accesses = others.filter_map(|item| adapter::of(api).access(item).ok());
    accesses.filter(|access| access.was_granted).map(|access| access.class).collect()
}

/// The parameters that the class's driver gets and knows. `None` while no BucketDriver has loaded one.
fn enforced_parameters(snapshot: &Snapshot, api: Api, class: &Class) -> Option<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct BucketDriver {
        status: BucketDriverStatus,
    }
    let drivers = snapshot.driver_entries();
    let (driver, passed) = resolve_driver(&drivers, api, &class.driver_name, &class.parameters).ok()??;
    let BucketDriver { status } = snapshot.get(&Key::global(Kind::BucketDriver, &driver.name))?.object.parse().ok()?;
    let parameters = status.description?.inputs.into_iter().filter(|input| input.kind.ends_with("parameter"));
    Some(parameters.map(|input| input.name).filter(|name| passed.contains_key(name)).collect())
}
