//! Carrying out the decision on a Bucket whose deletion was asked for: its data is kept, or it is destroyed.

use std::time::Duration;

use bucketwright_api::{
    Api, Key, Kind,
    names::{admin, option},
    record::Trouble,
};
use bucketwright_driver::{Deletion, ErrorKind, Presence, Title};
use jiff::Timestamp;

use crate::{
    adapter::{self, Phase},
    audit::{Action, Entry, cause},
    decide::{
        protection::refuse_if_held,
        purge::{Purge, Refusal, authorize_purge},
    },
    memory::Operation,
    model::bucket::Bucket,
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        bucket::{
            locked::{Locked, report_bucket},
            ownership::follow_driver,
            purge_facts::{Live, ask_for_names, purge_facts},
            record::{follow_class, request_for, requester_for, update_record},
            settings::end_public_reads,
            unknown_outcome::{note_unknown_outcome, outcome_unknown_until},
            upstream_account::revoke_upstream_account,
        },
        call::is_locked,
        context::Context,
        report::{FAILED_DELETE, finalize, has_warning},
    },
    store::calls::Store,
};

/// For a Bucket whose claim was deleted. It shows on the Bucket why its deletion is stuck.
pub(crate) async fn dispose_after_claim(cx: &Context<'_>, locked: &mut Locked<'_>) -> Step<()> {
    let bucket = &mut locked.bucket;
    // The keys are revoked by now. Unless the record says so, a restart would take over an inherited account again.
    let may_have_inherited = bucket.api == Api::Obc && !bucket.record.backend.origin.is_made_by_us();
    let has_served = may_have_inherited && bucket.is_provisioned();
    // This also puts back a finalizer that was stripped.
    update_record(cx, bucket, |record| record.created |= has_served).await?;
    if let Some(annotation) = adapter::of(bucket.api).rules().claim_deleted_annotation {
        cx.annotate(&mut bucket.item, annotation, Some("")).await?;
    }
    let result = dispose(cx, bucket).await;
    if result.is_err() && bucket.item.is_deleting() {
        report_bucket(cx, locked, Phase::Deleting, &result).await?;
    }
    result
}

/// Goes on once the Bucket is gone or released.
pub(crate) async fn dispose(cx: &Context<'_>, bucket: &mut Bucket) -> Step<()> {
    let finalizers = adapter::of(bucket.api).rules().bucket_finalizers;
    if bucket.item.is_deleting() && cx.remember(&bucket.item, |memory| memory.bucket.is_deleted) {
        return finalize(cx, &mut bucket.item, finalizers).await;
    }
    refuse_if_held(&bucket.item)?;
    follow_class(cx, bucket).await?;
    follow_driver(cx, bucket).await?;
    let mut live = Live::read(cx, bucket, Vec::new()).await?;
    let mut decision = authorize_purge(&purge_facts(cx, bucket, &live));
    if let Err(Refusal::DeleteObject) = decision {
        // The precondition on its version makes sure that nothing has changed since it was read.
        if cx.delete(&mut bucket.item).await? {
            return Ok(());
        }
        decision = authorize_purge(&purge_facts(cx, bucket, &live));
    }
    if matches!(decision, Ok(_) | Err(Refusal::Leave(_))) && revoke_upstream_account(cx, bucket).await? {
        return Err(Stop::Again);
    }
    if let Ok(purge) = &decision
        && let Some(names) = ask_for_names(cx, bucket, purge).await?
    {
        // An admin may have saved the data while the store took its time.
        live = Live::read(cx, bucket, names).await?;
        decision = authorize_purge(&purge_facts(cx, bucket, &live));
    }
    match decision {
        Ok(purge) => {
            let deleted = delete_from_store(cx, bucket, &purge, live.has_claim()).await;
            if deleted.as_ref().is_err_and(|stop| stop.is(Reason::BucketNotEmpty) || stop.is(Reason::BucketLocked)) {
                end_public_reads(cx, bucket).await.or_else(|_| deleted.clone())?;
            }
            deleted?;
        }
        Err(Refusal::Leave(why)) => {
            tracing::warn!(bucket = bucket.record.backend.name, "left the bucket on its store: {why}")
        }
        Err(Refusal::Release { delete_at }) => return release(cx, bucket, delete_at).await,
        Err(Refusal::DeleteObject) => return Err(Stop::Again),
        // A failure that shows is still the reason, and every restart would otherwise hide it for a while.
        Err(Refusal::Hold(stop))
            if stop.is(Reason::WaitingForStore) && has_warning(cx, &bucket.item, FAILED_DELETE) =>
        {
            return Err(Stop::Wait);
        }
        Err(Refusal::Hold(stop)) if stop.is(Reason::BucketInUse) => {
            return Err::<(), _>(stop).and(end_public_reads(cx, bucket).await);
        }
        Err(Refusal::Hold(stop)) => return Err(stop),
    }
    finalize(cx, &mut bucket.item, finalizers).await
}

/// The Bucket stays as the record of the data. Its own reconcile reports that, and ends the undo window.
async fn release(cx: &Context<'_>, bucket: &mut Bucket, delete_at: Option<Timestamp>) -> Step<()> {
    if bucket.is_released() {
        return Ok(());
    }
    let (now, was_made, unknown_until) = (cx.now(), bucket.is_provisioned(), outcome_unknown_until(cx, bucket));
    update_record(cx, bucket, |record| {
        record.created |= was_made;
        (record.released_at, record.delete_at, record.doubt_until) = (Some(now), delete_at, unknown_until);
    })
    .await?;
    tracing::info!(bucket = bucket.record.backend.name, ?delete_at, "released {}, and kept the data", bucket.item.key);
    Ok(())
}

async fn delete_from_store(cx: &Context<'_>, bucket: &Bucket, purge: &Purge, has_claim: bool) -> Step<()> {
    let (store, who) = (cx.store_at(&bucket.record.home)?, requester_for(cx, bucket));
    let (title, may_empty) = (purge.bucket().title, purge.may_empty());
    let delete = async {
        let asked_by = asked_by(bucket, has_claim);
        tracing::info!(bucket = purge.bucket().name, purge = may_empty, asked_by, "deleting the bucket");
        store.delete_bucket(&who, purge).await
    };
    // Each kind of delete has its own backoff, so that an admin's change is tried at once.
    let target = format!("{title:?} {may_empty}");
    match cx.call(&store, &bucket.item, (Operation::Delete, &target), delete).await {
        Ok(Deletion::Done) => audit_purge(cx, bucket, has_claim),
        Ok(Deletion::InProgress) => {
            cx.wake_at(cx.jittered(Duration::from_millis(500)));
            return Err(Problem::waiting(Reason::Purging, "The bucket is being emptied").into());
        }
        Err(failed) if failed.error.kind == ErrorKind::Conflict => leave_unless_ours(cx, &store, bucket, title).await?,
        Err(failed) if is_locked(&failed.error) => {
            let message = format!(
                "The bucket can't be purged yet: {}. The deletion goes on by itself afterwards",
                failed.error.message.trim_end_matches('.')
            );
            return Err(Problem::new(Reason::BucketLocked, message).into());
        }
        Err(failed) if failed.error.kind == ErrorKind::NotEmpty && !may_empty => {
            let message = format!(
                "The bucket is not empty, and its class sets {} to false. Empty it, and the deletion goes on",
                option::PURGE
            );
            return Err(Problem::new(Reason::BucketNotEmpty, message).into());
        }
        Err(failed) => {
            note_unknown_outcome(cx, &store, bucket, &failed.error);
            return Err(Stop::from(failed).and(&bucket.how_to_abandon()));
        }
    }
    cx.remember(&bucket.item, |memory| memory.bucket.is_deleted = true);
    Ok(())
}

/// The store refused because of the mark. Someone else's bucket is theirs to remember, but one of ours that has
/// merely lost its mark must not be forgotten.
async fn leave_unless_ours(cx: &Context<'_>, store: &Store, bucket: &Bucket, title: Title) -> Step<()> {
    let (who, request) = request_for(cx, bucket, title);
    let presence = cx.call(store, &bucket.item, (Operation::Get, "delete"), store.get_bucket(&who, &request));
    match presence.await? {
        Presence::Unmarked(_) if title == Title::Marked => {
            let problem = bucket.problem_for(Trouble::Unmarked);
            Err(problem.and(&format!("To leave it on the store: {}", bucket.annotate_command(admin::ABANDON))).into())
        }
        Presence::Ours(_) => {
            Err(Problem::waiting(Reason::WaitingForStore, "The store refused to delete the bucket just now").into())
        }
        _ => {
            tracing::warn!(bucket = request.name, "left the bucket on its store: it is not ours");
            Ok(())
        }
    }
}

fn asked_by(bucket: &Bucket, has_claim: bool) -> String {
    let (key, uid) = deleted_object(bucket, has_claim);
    format!("the deletion of {key} (UID {uid})")
}

/// The claim or Bucket whose deletion asked for the purge, and its UID.
fn deleted_object(bucket: &Bucket, has_claim: bool) -> (Key, String) {
    match bucket.record.claim.as_ref().filter(|_| has_claim || bucket.record.delete_at.is_some()) {
        Some(claim) => (claim.key(Kind::Claim(bucket.api)), claim.uid.clone()),
        None => (bucket.item.key.clone(), bucket.item.uid.clone()),
    }
}

/// The event is about the Bucket, since the claim's namespace may be gone.
fn audit_purge(cx: &Context<'_>, bucket: &Bucket, has_claim: bool) {
    let subject = deleted_object(bucket, has_claim);
    let cause = if subject.0 == bucket.item.key { cause::BUCKET_DELETED } else { cause::CLAIM_DELETED };
    let entry = Entry::of_bucket(Action::Purge, cause, subject, bucket);
    cx.audit(&entry, (bucket.item.key.clone(), bucket.item.uid.clone()), 0);
}
