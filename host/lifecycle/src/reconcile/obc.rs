//! An ObjectBucketClaim is a claim and an access in one object. This is where the two are put together.

use std::time::Duration;

use async_trait::async_trait;
use bucketwright_api::{Api, names::option, record::Origin};
use serde_json::{Map, Value};

use crate::{
    adapter::{self, Phase},
    item::Item,
    model::{bucket::Bucket, class::Class},
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        access::{
            dependants::require_free_names,
            enforce::enforce_alone,
            first_grant::check_without_bucket,
            record::record_of,
            sync::{reconcile_access, revoke_access, sync_access},
            takeover::take_over_obc,
        },
        claim::{accesses::Accesses, sync::reconcile_claim},
        context::Context,
        lookup::bound_bucket,
    },
    store::calls::Store,
};

const API: Api = Api::Obc;

pub(crate) async fn reconcile_obc(cx: &Context<'_>, item: Item) -> Step<()> {
    if is_only_an_access(cx, &item) {
        return reconcile_access(cx, item, API).await;
    }
    // The claim's part writes to the tenant's object, and so may never get as far as the keys.
    let enforced = enforce_alone(cx, &item).await;
    let reconciled = reconcile_claim(cx, item, API, &OwnAccess).await;
    let needs_retry = |stop: &Stop| matches!(stop, Stop::Again | Stop::Problem(Problem { needs_polling: true, .. }));
    reconciled.and(enforced.err().filter(needs_retry).map_or(Ok(()), Err))
}

/// One that shares another's bucket has none of its own. What is recorded wins over the annotation.
fn is_only_an_access(cx: &Context<'_>, item: &Item) -> bool {
    let has_consumer_record =
        || record_of(cx, item).is_ok_and(|record| record.is_some_and(|record| record.is_consumer()));
    bound_bucket(cx, item, API).is_none() && (item.annotation(option::SHARED_FROM).is_some() || has_consumer_record())
}

/// Upstream writes the bucket's names into the claim's spec. We write only those that its owner left out, since a
/// tool that applied one, even empty, owns that field.
async fn fill_in_spec(cx: &Context<'_>, claim: &mut Item, bucket: &Bucket) -> Step<()> {
    let given = claim.object.parse::<Value>().unwrap_or_default()["spec"].take();
    let Value::Object(names) = adapter::of(API).claim_spec(bucket) else { return Ok(()) };
    let missing: Map<_, _> = names.clone().into_iter().filter(|(field, _)| given.get(field).is_none()).collect();
    cx.patch_spec(claim, missing.into()).await?;
    // A class that names the bucket has always overruled the claim.
    let is_overruled = |field: &str| field == "bucketName" && bucket.record.backend.origin == Origin::Shared;
    let differs = |field: &str, kept| given[field].as_str().is_some_and(|it| !it.is_empty()) && given[field] != kept;
    let edit = match names.iter().find(|(field, kept)| differs(field, (*kept).clone()) && !is_overruled(field)) {
        Some((field, kept)) => Err(Problem::invalid(format!(
            "spec.{field} is {}, but a bound claim keeps {kept}. Set it to that or remove it, or make a new claim",
            given[field]
        ))),
        None => Ok(()),
    };
    cx.note_edit(&edit);
    Ok(edit?)
}

struct OwnAccess;

#[async_trait]
impl Accesses for OwnAccess {
    fn admit(&self, cx: &Context<'_>, claim: &Item, class: &Class, store: &Store) -> Step<()> {
        check_without_bucket(cx, claim, API, class, store)
    }

    /// Once it has the bucket, a claim that is deleted in order to be renamed takes the data with it.
    async fn before_import(&self, cx: &Context<'_>, claim: &Item) -> Step<()> {
        require_free_names(cx, claim, API).await
    }

    async fn take_over(&self, cx: &Context<'_>, claim: &Item, bucket: &Bucket) -> Step<()> {
        take_over_obc(cx, claim, bucket).await
    }

    async fn sync(&self, cx: &Context<'_>, claim: &mut Item, bucket: &Bucket, phase: &mut Phase) -> Step<()> {
        let has_bucket = *phase == Phase::Ready;
        let (granted, result) = sync_access(cx, claim, API, has_bucket).await;
        if !has_bucket {
            return Ok(());
        }
        *phase = granted;
        if granted == Phase::Ready {
            let filled = fill_in_spec(cx, claim, bucket).await;
            return if filled.as_ref().is_err_and(|stop| stop.is(Reason::InvalidRequest)) {
                result.and(filled)
            } else {
                filled.and(result)
            };
        }
        result
    }

    async fn end(&self, cx: &Context<'_>, claim: &mut Item, _: Api) -> Step<()> {
        revoke_access(cx, claim, API).await
    }

    /// Repairs the Secret and rotates the key meanwhile.
    async fn while_protected(&self, cx: &Context<'_>, claim: &mut Item) {
        // Until the garbage collector has finished with the dependants, it would undo each repair.
        let is_being_collected = ["foregroundDeletion", "orphan"].iter().any(|name| claim.has_finalizer(name));
        if is_being_collected || !matches!(record_of(cx, claim), Ok(Some(_))) {
            return;
        }
        // The claim goes on saying that it is protected, since that is what holds up its namespace.
        if let (_, Err(stop)) = sync_access(cx, claim, API, false).await {
            tracing::debug!(?stop, "could not sync the keys of a protected claim");
            cx.poll(claim.deletion_timestamp.unwrap_or_default(), Duration::from_millis(250));
        }
    }
}
