//! Gathering the facts on which a purge is decided.

use std::collections::BTreeSet;

use bucketwright_api::{Api, Kind, names::option};
use bucketwright_driver::{Presence, keys};
use jiff::Timestamp;

use crate::{
    decide::{
        namesake::Namesake,
        purge::{Purge, PurgeFacts, refuse_if_deletion_is_held},
    },
    item::Item,
    memory::Operation,
    model::bucket::Bucket,
    problem::{Step, Stop},
    reconcile::{
        bucket::{
            record::{requester_for, take_reply, update_record},
            unknown_outcome::outcome_unknown_until,
        },
        context::Context,
        lookup::{accesses_of, buckets_named, classes_naming, live_claim_of, present_options},
        waiting::await_revocations,
    },
    time::ServerTime,
};

/// What the API server and the store said a moment ago, whatever the cache holds.
pub(crate) struct Live {
    claim: Option<Item>,
    is_being_uninstalled: bool,
    time: Option<ServerTime>,
    /// From [`ask_for_names`].
    names: Vec<String>,
}

impl Live {
    /// Goes on only if `bucket` is the newest version of itself: an admin may have just changed it to save the data.
    pub async fn read(cx: &Context<'_>, bucket: &Bucket, names: Vec<String>) -> Step<Self> {
        let claim = match &bucket.record.claim {
            Some(bound) => {
                cx.get_live(&bound.key(Kind::Claim(bucket.api))).await?.filter(|claim| claim.uid == bound.uid)
            }
            None => None,
        };
        // After the claim, so that a deletion that came from an uninstall is seen together with its cause.
        let mut is_being_uninstalled = false;
        for deleted in claim.iter().chain((claim.is_none() || bucket.item.is_deleting()).then_some(&bucket.item)) {
            is_being_uninstalled |= cx.is_being_uninstalled(deleted.key.kind()).await?;
        }
        let has_window = !bucket.item.is_deleting()
            && (bucket.is_released()
                || bucket.option(option::UNDO_WINDOW).is_some()
                || bucket.record.object_lock.is_some());
        let time = if has_window { Some(cx.read_time().await?) } else { None };
        cx.confirm_current(&bucket.item).await?;
        if present_options(cx, bucket) != bucket.record.options {
            return Err(Stop::Again);
        }
        Ok(Self { claim, is_being_uninstalled, time, names })
    }

    /// What a dry run takes to be so.
    pub fn assumed(claim: Option<Item>, now: Timestamp) -> Self {
        let time = Some(ServerTime { earliest: now, latest: now });
        Self { claim, is_being_uninstalled: false, time, names: Vec::new() }
    }

    pub fn has_claim(&self) -> bool {
        self.claim.is_some()
    }
}

/// Another Bucket may mean this one by an id or a name that the record lacks. This records the id and gives the names.
///
/// `None` if the record has both already, or if the store has nothing that `purge` could destroy.
pub(crate) async fn ask_for_names(cx: &Context<'_>, bucket: &mut Bucket, purge: &Purge) -> Step<Option<Vec<String>>> {
    let is_ours = bucket.record.backend.origin.is_made_by_us();
    if bucket.record.backend.id.is_some() || (is_ours && bucket.is_provisioned()) {
        return Ok(None);
    }
    let (store, who) = (cx.store_at(&bucket.record.home)?, requester_for(cx, bucket));
    let presence = cx.call(&store, &bucket.item, (Operation::Get, "id"), store.get_bucket(&who, purge.bucket())).await;
    let mut info = match presence.map_err(|failed| Stop::from(failed).and(&bucket.how_to_abandon()))? {
        Presence::Absent => return Ok(None),
        Presence::Foreign(_) if is_ours => return Ok(None),
        Presence::Ours(info) | Presence::Unmarked(info) | Presence::Foreign(info) => info,
    };
    update_record(cx, bucket, |record| take_reply(&mut record.backend, &info)).await?;
    let keys = [keys::S3_BUCKET, keys::AZURE_CONTAINER, keys::GCS_BUCKET];
    Ok(Some(keys.into_iter().filter_map(|key| info.details.remove(key)).collect()))
}

pub(crate) fn purge_facts<'a>(cx: &Context<'a>, bucket: &'a Bucket, live: &'a Live) -> PurgeFacts<'a> {
    let class = cx.get(&bucket.class_key());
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
        namesakes: cx.knows_every_bucket().then(|| namesakes(cx, bucket, &live.names)),
        store: store.and_then(|store| store.require_deletes()),
        outcome_unknown: outcome_unknown_until(cx, bucket).is_some_and(|until| !cx.is_due(until)),
    }
}

fn namesakes(cx: &Context<'_>, bucket: &Bucket, other_names: &[String]) -> Vec<Namesake> {
    let (backend, home) = (&bucket.record.backend, &bucket.record.home);
    let mut found = Vec::new();
    let names = other_names.iter().map(String::as_str).chain([backend.name.as_str(), backend.id_or_name()]);
    for name in names.collect::<BTreeSet<_>>() {
        for item in buckets_named(cx, name).into_iter().filter(|item| item.uid != bucket.item.uid) {
            found.push(match Bucket::of(&item) {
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
