//! Making a recorded bucket, or finding the one that is already there.

use bucketwright_driver::{BucketInfo, Title};

use crate::{
    decide::{budget::granted, protection::refuse_if_paused},
    memory::Operation,
    model::bucket::Bucket,
    options::additional_config::Choices,
    problem::{Step, Stop},
    reason::Reason,
    reconcile::{
        bucket::{
            correction::follow_correction,
            locked::Locked,
            ownership::{follow_driver, keep_reply, look_for, remark_on_request},
            record::{follow_class, request_for, update_record},
            settings::{apply_ceilings, apply_settings, await_room},
            sync::sync_ready,
            unknown_outcome::{assume_earlier_calls, note_unknown_outcome, outcome_unknown_until},
        },
        context::Context,
        lookup::is_another_clusters,
    },
    store::calls::Store,
};

/// All the work on a Bucket that is not being deleted. `claim` is what its claim asks for, if it has one.
pub(crate) async fn provision(cx: &Context<'_>, locked: &mut Locked<'_>, claim: Option<&Step<Choices>>) -> Step<()> {
    let bucket = &mut locked.bucket;
    refuse_if_paused(&bucket.item)?;
    follow_correction(cx, bucket).await?;
    follow_class(cx, bucket).await?;
    // This changes nothing but a finalizer that was stripped.
    update_record(cx, bucket, |_| ()).await?;
    let store = match cx.store_at(&bucket.record.home) {
        // A driver that is down or paused says so itself. Buckets that need nothing of it stay as they are.
        Err(Stop::Problem(problem)) if bucket.is_usable() && !problem.is(Reason::StoreChanged) => return Ok(()),
        other => other?,
    };
    follow_driver(cx, bucket).await?;
    remark_on_request(cx, &store, bucket).await?;

    if let Some(choices) = claim.filter(|_| granted(bucket).is_none()) {
        await_room(cx, &store, bucket, choices).await?;
    }
    let is_new = !bucket.was_made() && bucket.record.backend.origin.is_made_by_us();
    match claim {
        Some(choices) if is_new && !is_another_clusters(cx, bucket) => {
            let info = create_bucket(cx, &store, bucket).await?;
            // Its quota is in place before any key can write to it.
            apply_settings(cx, &store, bucket, choices, false).await?;
            locked.confirmed = Some(info);
        }
        _ if !bucket.is_provisioned() || bucket.record.trouble.is_some() => {
            locked.confirmed = Some(look_for(cx, &store, bucket).await?);
        }
        _ => {}
    }
    sync_ready(cx, &store, locked, claim).await
}

/// What an admin's edit of the class must do even while the claim's tenant holds up all else.
pub(crate) async fn sync_limits(cx: &Context<'_>, bucket: &mut Bucket) -> Step<()> {
    follow_class(cx, bucket).await?;
    match cx.store_at(&bucket.record.home) {
        Ok(store) if refuse_if_paused(&bucket.item).is_ok() && !is_another_clusters(cx, bucket) => {
            apply_ceilings(cx, &store, bucket).await
        }
        _ => Ok(()),
    }
}

async fn create_bucket(cx: &Context<'_>, store: &Store, bucket: &mut Bucket) -> Step<BucketInfo> {
    assume_earlier_calls(cx, bucket);
    let info = match cx.remember(&bucket.item, |memory| memory.bucket.created.clone()) {
        Some(info) => *info,
        None => {
            let (who, request) = request_for(cx, bucket, Title::Reserved);
            let created = cx.call(store, &bucket.item, (Operation::Create, ""), store.create_bucket(&who, &request));
            let info = created.await.inspect_err(|failed| note_unknown_outcome(cx, store, bucket, &failed.error))?;
            tracing::info!(bucket = request.name, "created the bucket");
            cx.remember(&bucket.item, |memory| memory.bucket.created = Some(Box::new(info.clone())));
            info
        }
    };
    // Once status says ready, a later process will no longer assume that a create is in flight.
    let doubt_until = outcome_unknown_until(cx, bucket).or(bucket.record.doubt_until);
    update_record(cx, bucket, |record| record.doubt_until = doubt_until).await?;
    keep_reply(cx, bucket, &info).await?;
    Ok(info)
}
