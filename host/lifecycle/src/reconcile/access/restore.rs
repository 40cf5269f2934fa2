//! Accounts from before a restore, in this cluster or from another.

use std::{mem, slice, time::Duration};

use bucketwright_api::{
    Key, Kind,
    record::{AccessRecordSpec, Grant, Stage},
};

use crate::{
    audit::cause,
    cache::index::Topic,
    decide::rotation::{note_cause, retire_all},
    model::record::Record,
    problem::{Step, Stop},
    reconcile::{
        access::record::{save, save_with_accounts_of},
        context::Context,
        lookup::{bucket_of, is_ours_to_revoke},
    },
    store::calls::Store,
    time::later,
};

/// How long the keys of a restored record stay alive, waiting for their access to be restored too.
const RESTORE_GRACE: Duration = Duration::from_secs(3600);

/// Notes in the working copy which accounts are another cluster's, and what an admin has confirmed since.
pub(crate) fn follow_store(cx: &Context<'_>, store: &Store, record: &mut Record) {
    let home = store.home(cx.cluster_uid());
    let is_taken_over = store.is_taken_over_by(cx.cluster_uid());
    for account in &mut record.spec.accounts {
        let maker = account.inherited_from.take().unwrap_or_else(|| record.spec.home.cluster.clone());
        account.inherited_from = Some(maker).filter(|maker| *maker != home.cluster && !is_taken_over);
    }
    record.spec.home = home;
}

/// A restored access has a new UID, and so a new record and a new key: the old one may have been revoked since the
/// backup. Pods may hold it all the same, so the accounts of its restored record are moved here and kept alive.
pub(crate) async fn absorb_restored(cx: &Context<'_>, store: &Store, record: &mut Record) -> Step<()> {
    for item in cx.find(Topic::RecordsOfAccess(&record.access_key())) {
        if item.uid == record.item.uid || item.is_deleting() {
            continue;
        }
        let Ok(mut old) = Record::read(item) else { continue };
        let is_restored = old.was_restored() || old.spec.home.cluster != cx.cluster_uid();
        let is_same = old.access_key() == record.access_key() && are_alike(&old.spec, &record.spec);
        if !is_restored || !is_same || old.spec.home.driver != store.name() || cx.store_at(&old.spec.home).is_err() {
            continue;
        }
        // Our cache of accesses may be the stale one, and the other record the successor's.
        cx.confirm_gone(&old.access_key(), &old.spec.access.uid).await?;
        follow_store(cx, store, &mut old);
        let is_revocation_owed =
            record.revocation_request.is_some() && record.revocation_request != old.revocation_request;
        for mut account in mem::take(&mut old.spec.accounts).into_iter().rev() {
            if account.stage != Stage::Retiring {
                account.stage = Stage::Held;
            }
            if is_revocation_owed {
                let (alone, now) = (slice::from_mut(&mut account), cx.now());
                retire_all(alone, now, None);
                note_cause(alone, now, cause::REVOKE);
            }
            if record.spec.accounts.iter().all(|own| own.name != account.name) {
                record.spec.accounts.insert(0, account);
            }
        }
        // A record says the most that any of its keys can do. Whether that is too much is then decided as for any key.
        let mut is_wider = false;
        for grant in record.spec.grants.iter_mut().filter(|grant| grant.scope.leaves_rules) {
            grant.scope.leaves_rules = counterpart(&old.spec, grant).is_some_and(|old| old.scope.leaves_rules);
            is_wider |= !grant.scope.leaves_rules;
        }
        save_with_accounts_of(cx, record, Some(&old)).await?;
        save(cx, &mut old).await?;
        if is_wider {
            return Err(Stop::Again);
        }
    }
    Ok(())
}

/// Further claims are recorded in the order in which they were added, which a restored access can't know.
fn are_alike(old: &AccessRecordSpec, new: &AccessRecordSpec) -> bool {
    let covers = |one, other: &AccessRecordSpec| other.grants.iter().all(|grant| counterpart(one, grant).is_some());
    covers(old, new) && covers(new, old)
}

/// The grant in `spec` of the same objects, in the same mode.
fn counterpart<'a>(spec: &'a AccessRecordSpec, grant: &Grant) -> Option<&'a Grant> {
    spec.grants.iter().find(|it| {
        (&it.backend.name, it.mode, &it.scope.prefix, it.scope.keeps_versions)
            == (&grant.backend.name, grant.mode, &grant.scope.prefix, grant.scope.keeps_versions)
    })
}

/// Whether a record without an access is part of a restore, here or of another cluster.
pub(crate) fn awaits_restore(cx: &Context<'_>, record: &Record) -> bool {
    if !is_ours_to_revoke(cx, &record.spec.home) {
        return true;
    }
    let is_in_the_way = record.spec.grants.iter().any(|grant| {
        let api = record.spec.api;
        let keys = [Key::global(Kind::Bucket(api), &grant.bucket), grant.claim.key(Kind::Claim(api))];
        keys.iter().any(|key| cx.get(key).is_some_and(|item| item.is_deleting()))
            || bucket_of(cx, api, grant).is_ok_and(|bucket| bucket.is_some_and(|bucket| bucket.is_released()))
    });
    // Its successor may get no record of its own that could take these keys in.
    if cx.get(&record.access_key()).is_some_and(|successor| record.is_revocation_asked_by(&successor)) {
        return false;
    }
    let restored_at = record.item.creation_timestamp.filter(|_| record.was_restored());
    !is_in_the_way && restored_at.is_some_and(|time| !cx.is_due(later(time, RESTORE_GRACE)))
}
