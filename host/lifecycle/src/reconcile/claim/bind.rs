//! Binding a claim to a Bucket that exists: one that an admin made, or its own after a restore.

use bucketwright_api::{
    Api, Key, Kind,
    names::{admin, stored},
    record::Reference,
};
use serde_json::json;

use crate::{
    adapter,
    decide::{
        admission::check_protocols,
        binding::{Ground, may_bind, unavailable},
        protection::refuse_if_paused,
    },
    item::Item,
    model::{bucket::Bucket, request::Claim},
    problem::{Step, Stop},
    reason::Reason,
    reconcile::{
        bucket::{
            correction::follow_correction,
            locked::{Locked, lock_bucket},
            record::update_record_and,
            upstream_account::revoke_upstream_account,
        },
        claim::{accesses::Accesses, candidate::find_candidate, create::create_bucket_object},
        classes::{class_of, require_namespace},
        context::Context,
        lookup::{bound_bucket, present_options},
    },
};

/// For a claim that no Bucket is bound to. A claim that ever had a bucket never gets a new one.
pub(crate) async fn find_or_make_bucket<'a>(
    cx: &Context<'a>,
    item: &mut Item,
    api: Api,
    claim: &Claim,
    accesses: &dyn Accesses,
) -> Step<Locked<'a>> {
    let named = |name: &str| Key::global(Kind::Bucket(api), name);
    let in_status = match &claim.bound_to {
        Some(name) => cx.get_or_live(&named(name)).await?,
        None => None,
    };
    let is_ours = |item: &Item| item.annotation(stored::DRIVER).is_some() || class_of(cx, item, api).is_ok();
    let candidate = match find_candidate(cx, item, api, claim, in_status) {
        Err(lost) if lost.is(Reason::BucketLost) && !is_ours(item) => return Err(Stop::NotOurs),
        found => found?,
    };
    let Some((bucket, ground)) = candidate else {
        // Another leader may have bound the claim, and our watch on Buckets may not have said so yet.
        if let Some(hint) = item.annotation(stored::BUCKET) {
            cx.get_live(&named(hint)).await?;
            if bound_bucket(cx, item, api).is_some() {
                return Err(Stop::Again);
            }
        }
        // Its spec says that it had an ObjectBucket, so this may be an old version of a claim that has gone with it.
        if api == Api::Obc && claim.looks_bound {
            cx.confirm_current(item).await?;
        }
        return create_bucket_object(cx, item, api, claim, accesses).await;
    };

    let mut locked = lock_bucket(cx, &bucket, api).await?;
    if !locked.bucket.is_bound_to(item) {
        bind(cx, item, claim, &mut locked.bucket, ground).await?;
    }
    Ok(locked)
}

async fn bind(cx: &Context<'_>, item: &mut Item, claim: &Claim, bucket: &mut Bucket, ground: Ground) -> Step<()> {
    refuse_if_paused(&bucket.item)?;
    may_bind(item, bucket, ground)?;
    follow_correction(cx, bucket).await?;
    if let Some(earlier) = bucket.record.claim.clone() {
        cx.confirm_current(item).await?;
        let key = earlier.key(item.key.kind());
        let is_elsewhere = !earlier.names(item) && !bucket.is_released();
        if is_elsewhere && cx.get_live(&key).await?.is_some_and(|live| live.uid == earlier.uid) {
            return Err(unavailable(bucket, "it is still bound to another claim").into());
        }
    } else {
        let store = cx.store_at(&bucket.record.home)?;
        check_protocols(claim, store.capabilities())?;
        require_namespace(cx, &bucket.class_key(), &present_options(cx, bucket), &item.namespace)?;
    }

    // The finalizer comes first, so that a claim can't be bound and then vanish unnoticed. The hint comes last,
    // because it is the ground on which this step is repeated.
    let adapter = adapter::of(bucket.api);
    if !item.has_finalizer(adapter.rules().claim_finalizer) {
        // A new claim does not inherit the account of an orphan that upstream left, and nothing else would end it.
        revoke_upstream_account(cx, bucket).await?;
        let driver = [(stored::DRIVER, bucket.record.home.driver.as_str())];
        cx.add_finalizer(item, adapter.rules().claim_finalizer, &driver, json!({})).await?;
    }
    let mut patch =
        json!({"metadata": {"annotations": {admin::RESTORE_TO: null}}, "spec": adapter.bind(&bucket.spec, item)});
    if let Some(annotation) = adapter.rules().claim_deleted_annotation {
        patch["metadata"]["annotations"][annotation] = json!(null);
    }
    update_record_and(cx, bucket, patch, |record| {
        // A restore loses the status that says whether the bucket was made. A release has recorded it.
        record.created |= record.claim.is_some() && record.released_at.is_none();
        (record.claim, record.released_at, record.delete_at) = (Some(Reference::to(item)), None, None);
    })
    .await?;
    tracing::info!(bucket = bucket.record.backend.name, "bound to {}", bucket.item.key);
    Ok(())
}
