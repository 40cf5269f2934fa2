//! The reconcile of a Bucket that has no claim: one that waits for its first, is released, is orphaned, or is deleted.

use std::time::Duration;

use bucketwright_api::{
    Api, Kind,
    names::{admin, stored},
};

use crate::{
    adapter::{self, Phase},
    cache::index::Topic,
    decide::{protection::refuse_if_held, purge::in_undo_window},
    item::Item,
    model::bucket::Bucket,
    options,
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        bucket::{
            dispose::{dispose, dispose_after_claim},
            locked::{Locked, lock_bucket, report_bucket},
            ownership::follow_driver,
            provision::{provision, sync_limits},
            record::follow_class,
            settings::end_public_reads,
        },
        context::Context,
        lookup::{is_another_clusters, live_claim_of},
        report::{finalize, warn},
    },
    time::later,
};

pub(crate) async fn reconcile_bucket(cx: &Context<'_>, mut item: Item, api: Api) -> Step<()> {
    let bucket = match Bucket::read(api, &item) {
        Ok(bucket) => bucket,
        Err(problem) => return unreadable_bucket(cx, &mut item, api, problem).await,
    };
    if bucket.as_ref().is_some_and(|bucket| !bucket.is_released() && live_claim_of(cx, bucket).is_some()) {
        return Ok(());
    }
    let mut locked = lock_bucket(cx, &item, api).await?;
    let bucket = &locked.bucket;
    if !bucket.is_released() && live_claim_of(cx, bucket).is_some() {
        return Ok(());
    }
    if let Some(claim) = bucket.record.claim.as_ref().filter(|_| !bucket.is_released()) {
        cx.confirm_gone(&claim.key(Kind::Claim(api)), &claim.uid).await?;
    }
    let (phase, result) = sync_unclaimed(cx, &mut locked).await;
    if phase == Phase::Deleting && result.is_ok() {
        return Ok(());
    }
    report_bucket(cx, &mut locked, phase, &result).await
}

async fn sync_unclaimed(cx: &Context<'_>, locked: &mut Locked<'_>) -> (Phase, Step<()>) {
    let bucket = &mut locked.bucket;
    if bucket.item.is_deleting() {
        return (Phase::Deleting, dispose(cx, bucket).await);
    }
    if bucket.is_released() {
        return (Phase::Released, sync_released(cx, bucket).await);
    }
    if bucket.record.claim.is_none() {
        let result = provision(cx, locked, None).await;
        return (locked.phase(), result);
    }
    // A bucket that an access has reached is in use, even if its claim never said that it was ready.
    if !cx.find(Topic::RecordsOnBucket(&bucket.item.key)).is_empty() || !bucket.may_follow_vanished_claim() {
        cx.remember(&bucket.item, |memory| memory.bucket.has_unproven_claim = false);
    }
    if cx.remember(&bucket.item, |memory| memory.bucket.has_unproven_claim) && refuse_if_held(&bucket.item).is_ok() {
        return (Phase::Deleting, dispose_after_claim(cx, locked).await);
    }
    let followed = sync_limits(cx, bucket).await.and(follow_driver(cx, bucket).await);
    (
        Phase::Orphaned,
        followed.and(Err(orphaned(bucket, "went without being cleaned up, or has not been restored yet"))),
    )
}

fn orphaned(bucket: &Bucket, what_of_claim: &str) -> Stop {
    let fate = if bucket.spec.deletes_data() { "destroy" } else { "forget" };
    let message = format!(
        "Its claim {what_of_claim}. The data is kept. \
         An admin can bind it again with `bucketwright restore {}`, or {fate} the bucket with `kubectl delete {} {0}`",
        bucket.item.name,
        bucket.item.key.kind().plural(),
    );
    Problem::new(Reason::Orphaned, message).after_seconds(2).into()
}

async fn sync_released(cx: &Context<'_>, bucket: &mut Bucket) -> Step<()> {
    follow_class(cx, bucket).await?;
    follow_driver(cx, bucket).await?;
    end_public_reads(cx, bucket).await?;
    if !bucket.spec.deletes_data() || is_another_clusters(cx, bucket) {
        return Ok(());
    }
    let Some(end) = bucket.record.delete_at else {
        // An earlier provisioner's orphan is released just before it is bound, and the new claim can go in between.
        return if bucket.spec.account_id.is_some() { Err(orphaned(bucket, "is gone")) } else { Ok(()) };
    };
    if !cx.is_due(end) {
        return Err(in_undo_window(bucket, end).into());
    }
    let result = dispose(cx, bucket).await;
    if bucket.item.is_deleting() {
        // The next reconcile reports it as what it now is.
        return Err(Stop::Wait);
    }
    // The server tells its time only to the second.
    if result.as_ref().is_err_and(|stop| stop.is(Reason::UndoWindow)) {
        cx.wake_at(later(cx.now(), Duration::from_millis(500)));
    }
    result
}

async fn unreadable_bucket(cx: &Context<'_>, item: &mut Item, api: Api, problem: Problem) -> Step<()> {
    if item.annotation(stored::RECORD).is_none() {
        return Ok(());
    }
    if item.is_deleting() && options::is_true(item, admin::ABANDON) {
        return finalize(cx, item, adapter::of(api).rules().bucket_finalizers).await;
    }
    warn(cx, item, problem.reason, &problem).await
}
