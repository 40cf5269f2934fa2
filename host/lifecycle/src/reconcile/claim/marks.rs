//! Our finalizer and hints on a claim. Its tenant can change them, so they say only who should look at it.

use std::mem;

use bucketwright_api::{Api, names::stored};
use serde_json::{Value, json};

use crate::{
    adapter,
    item::Item,
    problem::Step,
    reconcile::{classes::class_of, context::Context, lookup::bound_bucket},
};

/// Gives the claim its finalizer, and the hint by which a restored copy finds its Bucket.
pub(crate) async fn mark_claim(
    cx: &Context<'_>,
    item: &mut Item,
    api: Api,
    driver: &str,
    bucket: &str,
    labels: Value,
) -> Step<()> {
    let uid = item.uid.clone();
    let annotations = [(stored::DRIVER, driver), (stored::BUCKET, bucket), (stored::CLAIM_UID, &uid)];
    let patch = if labels == json!({}) { labels } else { json!({"metadata": {"labels": labels}}) };
    cx.add_finalizer(item, adapter::of(api).rules().claim_finalizer, &annotations, patch).await
}

/// Stops unless the claim is ours, or nobody can tell yet whose it is.
pub(crate) fn require_served(cx: &Context<'_>, item: &Item, api: Api) -> Step<()> {
    if let Some(driver) = item.annotation(stored::DRIVER) {
        return cx.driver_named(driver).map(drop);
    }
    if adapter::of(api).claim(item).is_ok_and(|claim| claim.existing.is_some()) {
        return Ok(());
    }
    match class_of(cx, item, api).ok() {
        Some(class) => cx.driver_for_class(api, &class).map(drop),
        None => Ok(()),
    }
}

/// Sets `has_unproven_claim` on the claim's Bucket, and returns what it was.
pub(crate) fn set_unproven(cx: &Context<'_>, claim: &Item, api: Api, is_unproven: bool) -> bool {
    let set =
        |bucket: Item| cx.remember(&bucket, |memory| mem::replace(&mut memory.bucket.has_unproven_claim, is_unproven));
    bound_bucket(cx, claim, api).is_some_and(set)
}
