//! Gathering the facts on which a purge is decided.

use std::collections::BTreeSet;

use bucketwright_api::{Api, Key, Kind, names::option};

use crate::{
    decide::{
        namesake::Namesake,
        purge::{PurgeFacts, refuse_if_deletion_is_held},
    },
    item::Item,
    model::bucket::Bucket,
    problem::Step,
    reconcile::{
        bucket::unknown_outcome::outcome_unknown_until,
        context::Context,
        lookup::{accesses_of, buckets_named, classes_naming, live_claim_of},
        waiting::await_revocations,
    },
    time::ServerTime,
};

/// What the API server said a moment ago, whatever the cache holds.
pub(crate) struct Live {
    claim: Option<Item>,
    is_being_uninstalled: bool,
    time: Option<ServerTime>,
}

impl Live {
    /// Goes on only if `bucket` is the newest version of itself: an admin may have just changed it to save the data.
    pub async fn read(cx: &Context<'_>, bucket: &Bucket) -> Step<Self> {
        let claim = match &bucket.record.claim {
            Some(bound) => {
                cx.get_live(&bound.key(Kind::Claim(bucket.api))).await?.filter(|claim| claim.uid == bound.uid)
            }
            None => None,
        };
        // After the claim, so that a deletion that came from an uninstall is seen together with its cause.
        let deleted = claim.as_ref().filter(|_| !bucket.item.is_deleting()).unwrap_or(&bucket.item);
        let is_being_uninstalled = cx.is_being_uninstalled(deleted.key.kind()).await?;
        let has_window =
            !bucket.item.is_deleting() && (bucket.is_released() || bucket.option(option::UNDO_WINDOW).is_some());
        let time = if has_window { Some(cx.read_time().await?) } else { None };
        cx.confirm_current(&bucket.item).await?;
        Ok(Self { claim, is_being_uninstalled, time })
    }

    pub fn has_claim(&self) -> bool {
        self.claim.is_some()
    }
}

pub(crate) fn purge_facts<'a>(cx: &Context<'a>, bucket: &'a Bucket, live: &'a Live) -> PurgeFacts<'a> {
    let class = cx.get(&Key::global(Kind::Class(bucket.api), bucket.class_name()));
    let store = cx.store_at(&bucket.record.home).map_err(|stop| stop.and(&bucket.how_to_abandon()));
    PurgeFacts {
        bucket,
        claim: live.claim.as_ref(),
        claim_vanished: cx.remember(&bucket.item, |memory| memory.bucket.has_unproven_claim),
        is_being_uninstalled: live.is_being_uninstalled,
        time: live.time,
        cluster: cx.cluster_uid(),
        accesses: live.claim.as_ref().map(|claim| accesses_of(cx, claim)).unwrap_or_default(),
        keys_revoked: await_revocations(cx, &bucket.item.key),
        class,
        namesakes: cx.knows_every_bucket().then(|| namesakes(cx, bucket)),
        store: store.and_then(|store| store.require_deletes()),
        outcome_unknown: outcome_unknown_until(cx, bucket).is_some_and(|until| !cx.is_due(until)),
    }
}

fn namesakes(cx: &Context<'_>, bucket: &Bucket) -> Vec<Namesake> {
    let (backend, home) = (&bucket.record.backend, &bucket.record.home);
    let mut found = Vec::new();
    for name in BTreeSet::from([backend.name.as_str(), backend.id_or_name()]) {
        for item in buckets_named(cx, name).into_iter().filter(|item| item.uid != bucket.item.uid) {
            found.push(match item.key.kind().api().and_then(|api| Bucket::read(api, &item).ok()?) {
                Some(other) => Namesake::Bucket { is_leaving: is_leaving(cx, &other), bucket: Box::new(other) },
                None => Namesake::Unrecorded(item.key),
            });
        }
        for (key, class) in classes_naming(cx, name) {
            let is_on_same_store = cx.driver_for_class(Api::Obc, &class).is_ok_and(|(driver, _)| {
                driver.name() == home.driver || driver.open().is_ok_and(|store| store.location() == home.store)
            });
            found.push(Namesake::Class { key, is_on_same_store });
        }
    }
    found
}

fn is_leaving(cx: &Context<'_>, bucket: &Bucket) -> bool {
    let claim = live_claim_of(cx, bucket);
    let accesses = claim.as_ref().map(|claim| accesses_of(cx, claim)).unwrap_or_default();
    bucket.item.is_deleting()
        && claim.as_ref().is_none_or(|claim| claim.is_deleting())
        && refuse_if_deletion_is_held(bucket, claim.as_ref(), &accesses).is_ok()
}
