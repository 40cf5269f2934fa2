//! The reconcile of a claim.

use std::time::Duration;

use bucketwright_api::{Api, Kind};
use serde_json::json;

use crate::{
    adapter::{self, Phase},
    decide::{edits::check_bound_claim, protection::refuse_if_paused, tenancy::left_outside},
    item::Item,
    model::{bucket::Bucket, request::Claim},
    options::{self, additional_config::Choices},
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        bucket::{
            locked::{Locked, lock_bucket, report_bucket},
            provision::{provision, sync_limits},
            settings::withdraw_policy,
        },
        claim::{
            accesses::Accesses,
            bind::find_or_make_bucket,
            consent::audit_consents,
            finish::finish_claim,
            marks::{mark_claim, require_served, set_unproven},
        },
        classes::require_namespace,
        context::Context,
        lookup::{bound_bucket, present_options},
        report::{extra_metadata, is_ready, report},
        waiting::await_revocations,
    },
};

/// How far a claim has come, whether or not its reconcile then fails.
struct Progress {
    phase: Phase,
    bucket: Option<Bucket>,
}

pub(crate) async fn reconcile_claim(cx: &Context<'_>, mut item: Item, api: Api, accesses: &dyn Accesses) -> Step<()> {
    let adapter = adapter::of(api);
    let claim = adapter.claim(&item);
    let mut progress = Progress { phase: if is_ready(&item) { Phase::Ready } else { Phase::Pending }, bucket: None };
    let result = if item.is_deleting() {
        progress.phase = Phase::Deleting;
        set_unproven(cx, &item, api, false);
        let Err(stop) = finish_claim(cx, &mut item, api, claim.as_ref().ok(), accesses).await else { return Ok(()) };
        // A tenant can hold its deletion for good, and go on using the bucket.
        if matches!(stop, Stop::Problem(_)) && sync_held(cx, &item, api, &stop).await.is_err() {
            cx.poll(item.deletion_timestamp.unwrap_or_default(), Duration::from_millis(250));
        }
        if stop.is(Reason::Protected) {
            accesses.while_protected(cx, &mut item).await;
        }
        Err(stop)
    } else {
        sync_claim(cx, &mut item, api, &claim, accesses, &mut progress).await
    };
    let Progress { phase, bucket } = progress;
    // Cleared first, since a write that seems to fail may still tell the user that the bucket is ready.
    let was_unproven = phase == Phase::Ready && set_unproven(cx, &item, api, false);
    let reported =
        report(cx, &mut item, phase, &result, |current| adapter.claim_status(current, phase, bucket.as_ref())).await;
    if was_unproven && matches!(reported, Err(Stop::Again)) {
        set_unproven(cx, &item, api, true);
    }
    reported
}

async fn sync_claim(
    cx: &Context<'_>,
    item: &mut Item,
    api: Api,
    claim: &Result<Claim, Problem>,
    accesses: &dyn Accesses,
    progress: &mut Progress,
) -> Step<()> {
    let mut locked = match bound_bucket(cx, item, api) {
        Some(bound) => lock_bucket(cx, &bound, api).await?,
        None => {
            require_served(cx, item, api)?;
            refuse_if_paused(item)?;
            let found = find_or_make_bucket(cx, item, api, claim.as_ref().map_err(Problem::clone)?, accesses).await;
            if found.as_ref().is_err_and(|stop| stop.is(Reason::BucketLost)) {
                progress.phase = Phase::Lost;
            }
            found?
        }
    };
    if !locked.bucket.is_bound_to(item) {
        return Err(Stop::Again);
    }
    let edit = check_bound_claim(item, claim, &locked.bucket);
    cx.note_edit(&edit);
    accesses.take_over(cx, item, &locked.bucket).await?;
    audit_consents(cx, item, &mut locked.bucket).await?;
    let marked = match refuse_if_paused(item) {
        Ok(()) => {
            mark_claim(cx, item, api, &locked.bucket.record.home.driver, &locked.bucket.item.name, json!({})).await
        }
        Err(paused) => Err(paused.into()),
    };
    if marked.is_err() {
        return sync_limits(cx, &mut locked.bucket).await.and(marked);
    }

    let choices = choices(cx, item, claim, &locked.bucket);
    let result = sync_bound(cx, &mut locked, &choices).await;
    let phase = locked.phase();
    report_bucket(cx, &mut locked, phase, &result).await?;
    progress.phase = phase;
    let bucket = progress.bucket.insert(locked.unlock());
    let inside = require_namespace(cx, &bucket.class_key(), &present_options(cx, bucket), &item.namespace);
    let result =
        result.and_then(|()| Ok(edit.and(inside.map_err(left_outside)).and(extra_metadata(cx, item).map(drop))?));
    match accesses.sync(cx, item, bucket, &mut progress.phase).await {
        // An access only points to the claim's account of such trouble, and here they are one object.
        Err(stop) if stop.is(Reason::BucketNotOurs) || stop.is(Reason::BucketMissing) => result.and(Err(stop)),
        synced => synced.and(result),
    }
}

/// A setting whose key is misspelt looks like one that was removed, so none is changed while a key is unknown.
fn choices(cx: &Context<'_>, item: &Item, claim: &Result<Claim, Problem>, bucket: &Bucket) -> Step<Choices> {
    let (claim, class) = (claim.as_ref().map_err(Problem::clone)?, present_options(cx, bucket));
    options::check_annotations(item.key.kind(), item)?;
    options::check_class(Kind::Class(bucket.api), bucket.class_name(), &class)?;
    Ok(Choices::read(item, &claim.config, &class, |key| bucket.record.backend.parameters.contains_key(key)))
}

async fn sync_held(cx: &Context<'_>, claim: &Item, api: Api, cause: &Stop) -> Step<()> {
    let Some(bound) = bound_bucket(cx, claim, api) else { return Ok(()) };
    let mut locked = lock_bucket(cx, &bound, api).await?;
    audit_consents(cx, claim, &mut locked.bucket).await?;
    // Once a purge has begun, the keys are revoked and no limit matters.
    let is_in_use = !locked.bucket.item.is_deleting() || await_revocations(cx, &bound.key).is_err();
    if is_in_use {
        sync_limits(cx, &mut locked.bucket).await
    } else if cause.is(Reason::StoreRefused) {
        withdraw_policy(cx, &mut locked.bucket).await
    } else {
        Ok(())
    }
}

async fn sync_bound(cx: &Context<'_>, locked: &mut Locked<'_>, choices: &Step<Choices>) -> Step<()> {
    provision(cx, locked, Some(choices)).await?;
    if !locked.bucket.item.is_deleting() {
        return Ok(());
    }
    let message = format!(
        "{} has been deleted, and waits until this claim is. The bucket is then dealt with by its policy, {}",
        locked.bucket.item.key, locked.bucket.spec.policy
    );
    Err(Problem::new(Reason::BucketDeleted, message).into())
}
