//! Calls on a bucket that got no answer, and may still take effect.

use bucketwright_api::record::Origin;
use bucketwright_driver::Error;
use jiff::Timestamp;

use crate::{model::bucket::Bucket, reconcile::context::Context, store::calls::Store, time::later};

/// What an earlier process did to a Bucket that it left unfinished is unknown, and may still take effect.
pub(crate) fn assume_earlier_calls(cx: &Context<'_>, bucket: &Bucket) {
    if cx.remember(&bucket.item, |memory| memory.bucket.is_known) {
        return;
    }
    let origin = bucket.record.backend.origin;
    let create_may_land = origin.is_made_by_us() && !bucket.was_made();
    // A late delete matters only if a successor can have the same name.
    let delete_may_land = bucket.item.is_deleting() && origin != Origin::Generated;
    let setting_may_land = bucket.record.settings.values().any(Option::is_none);
    let doubt_until = match cx.driver_named(&bucket.record.home.driver) {
        _ if !create_may_land && !delete_may_land && !setting_may_land => None,
        Ok(Some(driver)) if let Some(timeout) = driver.timeout() => Some(later(cx.now(), timeout)),
        _ => return,
    };
    cx.remember(&bucket.item, |memory| {
        memory.bucket.is_known = true;
        memory.bucket.outcome_unknown_until = doubt_until;
    });
}

/// Until when some call on this bucket may still take effect.
pub(crate) fn outcome_unknown_until(cx: &Context<'_>, bucket: &Bucket) -> Option<Timestamp> {
    assume_earlier_calls(cx, bucket);
    let remembered = cx.remember(&bucket.item, |memory| memory.bucket.outcome_unknown_until);
    remembered.max(bucket.record.doubt_until).filter(|until| *until > cx.now())
}

pub(crate) fn note_unknown_outcome(cx: &Context<'_>, store: &Store, bucket: &Bucket, error: &Error) {
    if error.may_land {
        let until = store.outcome_unknown_until(cx.now());
        cx.remember(&bucket.item, |memory| memory.bucket.outcome_unknown_until = Some(until));
    }
}
