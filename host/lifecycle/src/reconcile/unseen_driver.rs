//! Telling a BucketDriver that is gone from one that our watch has yet to show.

use std::time::Duration;

use bucketwright_api::{Key, Kind, names::stored, record::AccessRecord};

use crate::{item::Item, model::bucket::Bucket, reconcile::context::Context};

/// Whether `item` belongs to a BucketDriver that exists and is not in the cache. It may be another shard's, so nothing
/// is done until the watch shows it, which wakes this key.
pub(crate) async fn awaits_its_driver(cx: &Context<'_>, item: &Item) -> bool {
    let Some(name) = unknown_driver_of(cx, item) else { return false };
    // A read that fails must hold up no revocation.
    let exists = matches!(cx.driver_named(&name), Ok(None))
        && matches!(cx.get_live(&Key::global(Kind::BucketDriver, &name)).await, Ok(Some(_)));
    if exists {
        // It may be deleted before the watch is back.
        cx.wake_at(cx.jittered(Duration::from_secs(60)));
    }
    exists
}

fn unknown_driver_of(cx: &Context<'_>, item: &Item) -> Option<String> {
    let is_unknown = || cx.shared.cache.likely_driver(&item.key).is_none();
    match item.key.kind() {
        Kind::Claim(_) | Kind::Access(_) => item.annotation(stored::DRIVER).filter(|_| is_unknown()).map(Into::into),
        Kind::Bucket(_) if is_unknown() => Some(Bucket::record_in(item).ok()??.home.driver),
        Kind::AccessRecord if is_unknown() => Some(item.object.parse::<AccessRecord>().ok()?.spec.home.driver),
        _ => None,
    }
}
