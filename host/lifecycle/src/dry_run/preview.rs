//! What deleting some objects would destroy, keep and revoke.

use std::sync::Arc;

use bucketwright_api::{Key, Kind, Object, record::AccessRecordSpec};
use jiff::Timestamp;

use crate::{
    decide::{
        protection::refuse_if_paused,
        purge::{Refusal, authorize_purge},
    },
    dry_run::scene::DryRun,
    item::Item,
    model::{bucket::Bucket, record::Record},
    problem::{Step, Stop},
    reconcile::{
        access::due::{is_stranded, must_end},
        bucket::purge_facts::{Live, purge_facts},
        context::Context,
        lookup::{bound_bucket, may_close, present_options},
    },
};

#[derive(Default)]
pub struct Preview {
    /// Each deleted claim that has a bucket.
    pub buckets: Vec<(Key, Bucket, Fate)>,
    /// The accesses whose keys would all end.
    pub revoked: Vec<AccessRecordSpec>,
    /// Buckets of deleted claims that have no record which can be read.
    pub unknown: Vec<Key>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Destroyed,
    /// The class forbids a purge, so the deletion waits until the bucket is empty.
    DestroyedIfEmpty,
    /// When the undo window ends.
    DestroyedAt(Timestamp),
    /// With the reason.
    Kept(String),
    /// Nothing more happens until this is settled.
    Held(String),
}

impl DryRun {
    /// Plays through the deletion of these claims and accesses.
    pub fn preview(self, deleted: &[Key]) -> Preview {
        let (cache, mut preview) = (&self.shared.cache, Preview::default());
        let Some(cx) = deleted.first().map(|reader| self.context(reader)) else { return preview };
        let records = || cache.all(Kind::AccessRecord).into_iter().filter_map(|item| Record::read(item).ok());
        let must_end =
            |record: &Record| cx.get(&record.access_key()).is_some_and(|access| must_end(&cx, &access, record));
        let is_stranded = |record: &Record| is_stranded(&cx, record);
        // Keys that are about to end anyway are no effect of this deletion.
        let staying: Vec<_> = records()
            .filter(|record| !must_end(record) && !is_stranded(record))
            .map(|record| record.item.key)
            .collect();
        let deleted: Vec<_> = deleted.iter().filter_map(|key| cache.get(key)).map(|item| delete(&cx, &item)).collect();
        for record in records().filter(|record| must_end(record) || is_stranded(record)).collect::<Vec<_>>() {
            cache.tombstone(&record.item);
            preview.revoked.extend(staying.contains(&record.item.key).then_some(record.spec));
        }
        preview.revoked.sort_by_key(|record| record.access.key(record.api.access()));
        // Whatever slip on an access holds a purge goes with that access.
        let goes = |item: &&Item| matches!(item.key.kind(), Kind::Access(_)) && refuse_if_paused(item).is_ok();
        deleted.iter().filter(goes).for_each(|access| cache.tombstone(access));
        for claim in deleted {
            let Kind::Claim(api) = claim.key.kind() else { continue };
            let Some(bound) = bound_bucket(&cx, &claim, api) else { continue };
            let Ok(Some(bucket)) = Bucket::read(api, &bound) else {
                preview.unknown.push(bound.key);
                continue;
            };
            let fate = may_close(&cx, &claim, &bucket).and_then(|()| fate(&cx, &claim, bucket.clone()));
            preview.buckets.push((claim.key, bucket, fate.unwrap_or_else(held)));
        }
        preview
    }
}

/// Marks `item` as deleted, in the cache too.
fn delete(cx: &Context<'_>, item: &Item) -> Item {
    let mut object = Object::clone(&item.object);
    object.meta.deletion_timestamp.get_or_insert(cx.now());
    object.meta.resource_version += 1;
    cx.shared.cache.changed(item.key.kind(), object.clone());
    Item { key: item.key.clone(), object: Arc::new(object) }
}

/// The steps of `dispose`, with each write made in the cache alone.
fn fate(cx: &Context<'_>, claim: &Item, mut bucket: Bucket) -> Step<Fate> {
    bucket.record.options = present_options(cx, &bucket);
    if cx.store_at(&bucket.record.home).is_ok_and(|store| store.is_taken_over_by(cx.cluster_uid())) {
        cx.cluster_uid().clone_into(&mut bucket.record.home.cluster);
    }
    let live = Live::assumed(Some(claim.clone()), cx.now());
    let mut decision = authorize_purge(&purge_facts(cx, &bucket, &live));
    if let Err(Refusal::DeleteObject) = decision {
        bucket.item = delete(cx, &bucket.item);
        decision = authorize_purge(&purge_facts(cx, &bucket, &live));
    }
    // Of two Buckets that name one bucket, the last decides.
    if matches!(decision, Ok(_) | Err(Refusal::Leave(_))) {
        cx.shared.cache.tombstone(&bucket.item);
    }
    match decision {
        Ok(purge) if purge.may_empty() => Ok(Fate::Destroyed),
        Ok(_) => Ok(Fate::DestroyedIfEmpty),
        Err(Refusal::Release { delete_at: Some(end) }) => Ok(Fate::DestroyedAt(end)),
        Err(Refusal::Release { .. }) if bucket.spec.deletes_data() => Ok(Fate::Kept("another cluster owns it".into())),
        Err(Refusal::Release { .. }) => Ok(Fate::Kept(format!("its policy is {}", bucket.spec.policy))),
        Err(Refusal::Leave(why)) => Ok(Fate::Kept(why)),
        Err(Refusal::Hold(stop)) => Err(stop),
        Err(Refusal::DeleteObject) => Err(Stop::Again),
    }
}

fn held(stop: Stop) -> Fate {
    match stop {
        Stop::Problem(problem) => Fate::Held(problem.message),
        _ => Fate::Held("Its BucketDriver has not been loaded".to_owned()),
    }
}
