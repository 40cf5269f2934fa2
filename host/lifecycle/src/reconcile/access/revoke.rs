//! Revoking the accounts of a record.

use std::{mem, time::Duration};

use bucketwright_api::{
    names::{self, admin},
    record::Account,
};

use crate::{
    audit::{Action, Entry, cause},
    decide::{rotation::retire_all, validity::Validity},
    memory::Operation,
    model::{bucket::Bucket, record::Record},
    options,
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        access::{
            dependants::remove_dependants,
            evidence::validity_of,
            record::{grant_unknown_until, recognise_first, save},
            restore::follow_store,
        },
        context::Context,
        lookup::{bucket_of, live_access_of, live_claim_of},
        report::finalize,
    },
    store::calls::Store,
};

/// Saves the working copy, revokes what is due, and saves that. The inner result is the store's.
pub(crate) async fn save_and_revoke_due(cx: &Context<'_>, store: &Store, record: &mut Record) -> Step<Step<()>> {
    save(cx, record).await?;
    let revoked = revoke_due(cx, store, record).await;
    save(cx, record).await.map(|()| revoked)
}

/// Revokes the accounts whose time has come, and drops them from the working copy.
async fn revoke_due(cx: &Context<'_>, store: &Store, record: &mut Record) -> Step<()> {
    let who = cx.requester(record.spec.api.access(), &record.spec.access);
    let mut result = Ok(());
    for account in record.spec.accounts.clone() {
        if account.inherited_from.is_some() || !account.revoke_at.is_some_and(|time| cx.is_due(time)) {
            continue;
        }
        store.require_deletes()?;
        if !mem::replace(&mut record.is_confirmed, true) {
            cx.confirm_current(&record.item).await.inspect_err(|_| {
                record.is_confirmed = false;
                // The reconcile may end with another problem, and one that calls for no retry.
                cx.poll(account.revoke_at.unwrap_or_default(), Duration::from_millis(250));
            })?;
        }
        // Another leader may have given the account up, with an earlier deadline, while our grant of it was under way.
        let late = cx.remember(&record.item, |memory| memory.late_grant.clone());
        let doubt_until = account.doubt_until.max(late.filter(|(name, _)| *name == account.name).map(|late| late.1));
        // Taken before the call: a grant that lands during it may outlive it.
        let still_unknown = doubt_until.filter(|until| !cx.is_due(*until));
        let cause = cause_of_end(cx, record, &account);
        let asked_by = match record.item.is_deleting() {
            true => format!("the end of {} (UID {})", record.access_key(), who.uid),
            false => cause.to_owned(),
        };
        let request = store.account_request(&record.spec, &account);
        let revoke = async {
            tracing::info!(account = account.id_or_name(), asked_by, "revoking access");
            store.revoke(&who, &request).await
        };
        let revoked = cx.call(store, &record.item, (Operation::Revoke, &account.name), revoke).await;
        if revoked.is_ok() && still_unknown.is_none() {
            let entry = Entry::of_key(Action::Revocation, cause, &record.spec, &account);
            cx.audit(&entry, entry.subject.clone(), 0);
        }
        match revoked {
            Ok(()) => record.spec.accounts.retain_mut(|listed| {
                if listed.name == account.name {
                    listed.revoke_at = still_unknown;
                }
                listed.name != account.name || still_unknown.is_some()
            }),
            Err(failed) => result = result.and(Err(failed.into())),
        }
    }
    result
}

fn cause_of_end<'a>(cx: &Context<'_>, record: &Record, account: &'a Account) -> &'a str {
    if let Some(cause) = &account.ended_for {
        return cause;
    }
    if !record.item.is_deleting() {
        return if account.doubt_until.is_some() { cause::UNANSWERED_GRANT } else { cause::REPLACED };
    }
    let mut validities = record.spec.grants.iter().filter_map(|grant| validity_of(cx, record, grant).ok());
    let access = live_access_of(cx, &record.spec);
    match validities.find(|validity| *validity != Validity::Valid) {
        Some(Validity::Withdrawn(problem)) if problem.is(Reason::NotShared) => cause::CONSENT_WITHDRAWN,
        Some(_) => cause::CLAIM_DELETED,
        None if access.is_some_and(|access| !access.is_deleting()) => cause::RECORD_DELETED,
        None => cause::ACCESS_DELETED,
    }
}

/// Revokes every account, removes the dependants, and lets the record go.
///
/// `other_secrets` are names that an inherited access gives where its record has no grant to give them.
pub(crate) async fn withdraw(cx: &Context<'_>, record: &mut Record, other_secrets: &[String]) -> Step<()> {
    recognise_first(cx, record);
    // An annotation that was left on a Bucket in use must not let its keys outlive their accesses.
    let is_ending = |bucket: &Bucket| live_claim_of(cx, bucket).is_none_or(|claim| claim.is_deleting());
    let buckets = record.spec.grants.iter().filter_map(|grant| bucket_of(cx, record.spec.api, grant).ok()?);
    let buckets: Vec<_> = buckets.filter(is_ending).collect();
    let is_abandoned =
        options::is_true(&record.item, admin::ABANDON) || buckets.iter().any(|bucket| bucket.is_abandoned());
    let how_to_abandon = buckets.first().map_or_else(
        || {
            format!(
                "If the store is gone for good, an admin can let go with: kubectl annotate accessrecord {} {}=true",
                record.item.name,
                admin::ABANDON
            )
        },
        |bucket| bucket.how_to_abandon(),
    );
    if is_abandoned || record.spec.accounts.is_empty() {
        mark_ending(cx, record).await?;
    } else {
        revoke_all(cx, record).await.map_err(|stop| match stop {
            Stop::Problem(problem) if problem.is(Reason::Paused) || problem.is(Reason::ApiError) => problem.into(),
            other => other.and(&how_to_abandon),
        })?;
    }
    for account in record.spec.accounts.drain(..) {
        let why = if is_abandoned { "an admin abandoned it" } else { "another cluster owns it" };
        tracing::warn!(account = account.id_or_name(), "left the account on its store: {why}");
    }
    if let Some(access) = live_access_of(cx, &record.spec) {
        cx.remember(&access, |memory| memory.is_revoked = true);
    }
    if let Err(stop) = remove_dependants(cx, &record.spec, other_secrets).await {
        // The tenant can make that fail for good. A record without accounts holds up nobody else.
        return save(cx, record).await.and(Err(stop));
    }
    finalize(cx, &mut record.item, &[names::FINALIZER]).await
}

/// The record's deletion timestamp is the lasting sign that none of its keys can be relied on.
async fn mark_ending(cx: &Context<'_>, record: &mut Record) -> Step<()> {
    if !record.item.is_deleting() {
        save(cx, record).await?;
        cx.delete(&mut record.item).await?;
        record.is_confirmed = true;
    }
    Ok(())
}

async fn revoke_all(cx: &Context<'_>, record: &mut Record) -> Step<()> {
    if record.item.is_deleting() {
        cx.confirm_installed(record.item.key.kind()).await?;
    }
    let store = cx.store_at(&record.spec.home)?;
    store.require_deletes()?;
    follow_store(cx, &store, record);
    mark_ending(cx, record).await?;
    let unknown_until = grant_unknown_until(cx, &store, record);
    retire_all(&mut record.spec.accounts, cx.now(), unknown_until);
    let revoked = revoke_due(cx, &store, record).await;
    if record.spec.accounts.iter().all(|account| account.inherited_from.is_some()) {
        return Ok(());
    }
    save(cx, record).await?;
    revoked?;
    let message =
        "An earlier grant got no answer and may still take effect, so it is revoked again after one call timeout";
    Err(Problem::waiting(Reason::WaitingForStore, message).into())
}
