//! Taking room in a namespace's budget, by the steps that `decide::budget` gives.

use bucketwright_api::{
    Key,
    record::{Allotment, Origin},
};

use crate::{
    cache::index::Topic,
    decide::budget::{Demand, Need, Tally, granted, need, require_room},
    model::bucket::Bucket,
    options::budget::Budget,
    problem::{Problem, Step, Stop},
    reconcile::{bucket::record::update_record, context::Context},
};

/// What the namespace's buckets of this class take, without `except`. A change to any of them wakes this key.
pub(crate) fn tally(cx: &Context<'_>, class: &Key, namespace: &str, except: Option<&Key>) -> Tally {
    let mut tally = Tally::default();
    for item in cx.find(Topic::BucketsOfBudget(class, namespace)).iter().filter(|item| Some(&item.key) != except) {
        match Bucket::of(item) {
            Some(bucket) => tally.add(&bucket),
            None => tally.add_new(0),
        }
    }
    tally
}

/// Refuses a bucket that has no Bucket yet, if the cache shows no room for it.
pub(crate) fn require_room_for_new(
    cx: &Context<'_>,
    class: &Key,
    namespace: &str,
    budget: Budget,
    quota: Option<u64>,
) -> Result<(), Problem> {
    if budget.is_unlimited() {
        return Ok(());
    }
    require_room(class, namespace, budget, tally(cx, class, namespace, None), Demand { is_new: true, quota })
}

/// Goes on once `bucket` has room to exist with this quota.
pub(crate) async fn secure_room(cx: &Context<'_>, bucket: &mut Bucket, quota: Option<u64>) -> Step<()> {
    let Some(claim) = bucket.record.claim.clone().filter(|_| bucket.record.backend.origin != Origin::Shared) else {
        return Ok(());
    };
    let (class, namespace, key) = (bucket.class_key(), &claim.namespace, bucket.item.key.clone());
    let budget = Budget::read(&bucket.record.options, namespace)?;
    let demand = match need(bucket, budget, quota) {
        Need::Nothing(allotment) => return allot(cx, bucket, allotment).await,
        Need::Room(demand) => demand,
    };
    let look = || require_room(&class, namespace, budget, tally(cx, &class, namespace, Some(&key)), demand);
    let (held, size) = (granted(bucket), Some(quota.unwrap_or(0)));
    let withdrawn = Some(Allotment { granted: held, asked: None });
    if bucket.record.allotment.and_then(|it| it.asked) != size {
        // Requests that all went ahead at once would all be withdrawn, time after time.
        let _turn = cx.lock_budget(&class, namespace).await;
        if let Err(full) = look() {
            return allot(cx, bucket, withdrawn).await.and(Err(full.into()));
        }
        allot(cx, bucket, Some(Allotment { granted: held, asked: size })).await?;
    }
    // A write of an earlier leader's may have landed late.
    if !cx.has_watched_past(&bucket.item) {
        return Err(Stop::Wait);
    }
    match look() {
        Ok(()) => allot(cx, bucket, Some(Allotment { granted: size, asked: None })).await,
        Err(full) => allot(cx, bucket, withdrawn).await.and(Err(full.into())),
    }
}

pub(crate) async fn allot(cx: &Context<'_>, bucket: &mut Bucket, allotment: Option<Allotment>) -> Step<()> {
    if bucket.record.allotment == allotment {
        return Ok(());
    }
    update_record(cx, bucket, |record| record.allotment = allotment).await
}
