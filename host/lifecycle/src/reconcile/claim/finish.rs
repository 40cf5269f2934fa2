//! Deleting a claim: its keys are revoked, then its bucket goes or is released, and then the claim goes.

use bucketwright_api::{Api, Key, Kind, names::stored};

use crate::{
    adapter,
    decide::{protection::refuse_if_held, purge::in_undo_window},
    event::Announcement,
    item::Item,
    model::{bucket::Bucket, record::Record, request::Claim},
    naming,
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        bucket::{dispose::dispose_after_claim, locked::lock_bucket},
        claim::{accesses::Accesses, marks::require_served},
        classes::class_of,
        context::Context,
        lookup::{bound_bucket, may_close},
        report::finalize,
        waiting::await_revocations,
    },
};

pub(crate) async fn finish_claim(
    cx: &Context<'_>,
    item: &mut Item,
    api: Api,
    claim: Option<&Claim>,
    accesses: &dyn Accesses,
) -> Step<()> {
    let finalizer = adapter::of(api).rules().claim_finalizer;
    let bound = match bound_bucket(cx, item, api) {
        Some(bound) => Some(bound),
        None if !item.has_finalizer(finalizer) && cx.get(&Record::key_for(item)).is_none() => return Ok(()),
        None => find_unseen_bucket(cx, item, api, claim).await?,
    };
    let Some(bound) = bound else {
        refuse_if_held(item)?;
        cx.confirm_installed(item.key.kind()).await?;
        accesses.end(cx, item, api).await?;
        let lost = claim.and_then(|claim| claim.bound_to.as_ref()).map(|name| Key::global(Kind::Bucket(api), name));
        if let Some(lost) = lost.filter(|key| cx.get(key).is_none()) {
            await_revocations(cx, &lost)?;
        }
        return finalize(cx, item, &[finalizer]).await;
    };

    let bucket = lock_bucket(cx, &bound, api).await?.unlock();
    if !bucket.is_released() {
        may_close(cx, item, &bucket)?;
        accesses.take_over(cx, item, &bucket).await?;
        accesses.end(cx, item, api).await?;
        let mut locked = lock_bucket(cx, &bound, api).await?;
        if !locked.bucket.is_bound_to(item) {
            return Err(Stop::Again);
        }
        await_revocations(cx, &bound.key)?;
        // The Bucket carries on alone, so that a lock can't keep a namespace terminating.
        let wait = match dispose_after_claim(cx, &mut locked).await {
            Err(Stop::Problem(problem)) if problem.is(Reason::BucketLocked) => Some(problem),
            disposed => disposed.map(|()| end_of_lock(&locked.bucket))?,
        };
        cx.news.lock().extend(wait.map(|wait| Announcement {
            object: item.key.clone(),
            uid: item.uid.clone(),
            reason: Reason::BucketLocked.name(),
            message: wait.message.into(),
            time: cx.now(),
            salt: 0,
            metadata: None,
        }));
    }
    finalize(cx, item, &[finalizer]).await
}

fn end_of_lock(bucket: &Bucket) -> Option<Problem> {
    bucket.record.delete_at.filter(|_| bucket.record.object_lock.is_some()).map(|end| in_undo_window(bucket, end))
}

/// Makes sure that a claim with no Bucket in the cache really has none, and is ours to let go.
async fn find_unseen_bucket(cx: &Context<'_>, item: &Item, api: Api, claim: Option<&Claim>) -> Step<Option<Item>> {
    let usual = adapter::of(api).bucket_name(item);
    // The hint is all that tells of this name, and a tenant can change the hint.
    let unique = (!usual.contains(&item.uid)).then(|| naming::with_uid(&usual, &item.uid));
    let hinted = item.annotation(stored::BUCKET).map(str::to_owned);
    let named = claim.into_iter().flat_map(|claim| [claim.bound_to.clone(), claim.existing.clone()]);
    let mut names: Vec<_> = named.chain([hinted, unique, Some(usual)]).flatten().collect();
    names.sort_unstable();
    names.dedup();
    let was_bound_to = |name: &str| claim.is_some_and(|claim| claim.bound_to.as_deref() == Some(name));
    let mut names_our_bucket = false;
    for name in names {
        let Some(found) = cx.get_live(&Key::global(Kind::Bucket(api), &name)).await? else { continue };
        // It may turn out to be this claim's once it has a record.
        match lock_bucket(cx, &found, api).await {
            Ok(_) => names_our_bucket = true,
            // With its record damaged, nothing but the claim's status ties the two together.
            Err(Stop::Problem(problem)) if problem.is(Reason::Unreadable) && was_bound_to(&name) => {
                return Err(problem.into());
            }
            // A write that failed says nothing of whose it is.
            Err(stop) if stop.is(Reason::ApiError) => return Err(stop),
            Err(Stop::NotOurs | Stop::Elsewhere | Stop::Problem(_)) => {}
            Err(stop) => return Err(stop),
        }
    }
    if let Some(bound) = bound_bucket(cx, item, api) {
        return Ok(Some(bound));
    }
    if names_our_bucket {
        Ok(None)
    } else if item.annotation(stored::DRIVER).is_some() || class_of(cx, item, api).is_ok() {
        require_served(cx, item, api).map(|()| None)
    } else {
        Err(Stop::NotOurs)
    }
}
