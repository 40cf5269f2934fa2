//! Calls on a bucket that got no answer, and may still take effect.

use bucketwright_driver::Error;
use jiff::Timestamp;

use crate::{model::bucket::Bucket, reconcile::context::Context, store::calls::Store};

/// What an earlier process did to a Bucket that it left unfinished is unknown, and may still take effect.
pub(crate) fn assume_earlier_calls(cx: &Context<'_>, bucket: &Bucket) {
    if cx.remember(&bucket.item, |memory| memory.bucket.is_known) {
        return;
    }
    let doubt_until = match cx.driver_named(&bucket.record.home.driver) {
        _ if !bucket.may_have_call_under_way() => None,
        Ok(Some(driver)) if let Some(until) = driver.outcome_unknown_until(cx.now()) => Some(until),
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
