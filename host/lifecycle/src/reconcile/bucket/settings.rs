//! Writing a bucket's settings, such as its quota.

use std::time::Duration;

use bucketwright_api::{
    Strings,
    names::option::{KEEP_VERSIONS, VERSIONING},
    record::{AccessRecord, Allotment, Grant},
};
use bucketwright_driver::{Title, feature};

use crate::{
    cache::index::Topic,
    decide::{
        budget::settled_allotment,
        protection::refuse_if_paused,
        settings::{choose_settings, ends_versioning, imposed_settings, lowered_quotas, withdrawn_settings},
    },
    item::Item,
    memory::Operation,
    model::bucket::Bucket,
    options::{
        additional_config::Choices,
        settings::{lock, quota_in},
    },
    problem::{Problem, Step, Stop},
    reconcile::{
        bucket::{
            record::{request_for, update_record},
            unknown_outcome::{note_unknown_outcome, outcome_unknown_until},
            usage::measure_now,
        },
        budget::{allot, secure_room},
        context::Context,
        limits::bucket_limit,
        lookup::is_another_clusters,
    },
    store::calls::Store,
    time::elapsed,
};

/// Writes the settings that we manage and that differ. With `verify`, it asks the store even if the record agrees.
pub(crate) async fn apply_settings(
    cx: &Context<'_>,
    store: &Store,
    bucket: &mut Bucket,
    choices: &Step<Choices>,
    verify: bool,
) -> Step<()> {
    let wanted = match wanted_settings(cx, store, bucket, choices) {
        Ok(wanted) => secure_room(cx, bucket, quota_in(&wanted)).await.map(|()| wanted),
        refused => refused,
    };
    match wanted {
        Ok(wanted) => {
            // Alone and first, since a tenant can have the driver refuse another setting.
            let withdrawn = withdrawn_settings(bucket, || bucket_limit(cx, bucket, Some(store), false));
            write_only(cx, store, bucket, withdrawn).await?;
            write_settings(cx, store, bucket, wanted, Scope::All { verify }).await?;
            give_room_back(cx, store, bucket).await
        }
        Err(refused) => apply_ceilings(cx, store, bucket).await.and(Err(refused)),
    }
}

/// What the bucket holds counts in its budget too, so a lowered quota gives room back only after a fresh measurement.
async fn give_room_back(cx: &Context<'_>, store: &Store, bucket: &mut Bucket) -> Step<()> {
    let granted = |allotment: Option<Allotment>| allotment.and_then(|it| it.granted);
    if granted(settled_allotment(bucket)) < granted(bucket.record.allotment) && store.description().exports_usage {
        match measure_now(cx, store, bucket).await? {
            (_, true) => return Err(Stop::Again),
            (Ok(()), false) => {}
            (Err(error), false) => {
                tracing::debug!("could not measure the bucket: {error}");
                cx.poll(bucket.item.creation_timestamp.unwrap_or_default(), Duration::from_secs(1));
                return Ok(());
            }
        }
    }
    allot(cx, bucket, settled_allotment(bucket)).await
}

/// Goes on once a bucket that a budget has not let in yet has its room.
pub(crate) async fn await_room(
    cx: &Context<'_>,
    store: &Store,
    bucket: &mut Bucket,
    choices: &Step<Choices>,
) -> Step<()> {
    let quota = quota_in(&wanted_settings(cx, store, bucket, choices)?);
    secure_room(cx, bucket, quota).await
}

fn wanted_settings(cx: &Context<'_>, store: &Store, bucket: &Bucket, choices: &Step<Choices>) -> Step<Strings> {
    let choices = choices.as_ref().map_err(Clone::clone)?;
    let wanted = choose_settings(bucket, choices, &bucket_limit(cx, bucket, Some(store), false))?;
    store.capabilities().require_settings(&wanted, choices)?;
    let keeps_versions = |item: &Item| {
        let is_kept = |grant: &Grant| grant.bucket == bucket.item.name && grant.scope.keeps_versions;
        item.object.parse().is_ok_and(|AccessRecord { spec }| spec.grants.iter().any(is_kept))
    };
    if ends_versioning(bucket, &wanted) && cx.find(Topic::RecordsOnBucket(&bucket.item.key)).iter().any(keeps_versions)
    {
        let message = format!(
            "A key to this bucket has {KEEP_VERSIONS}, so it must stay versioned. Set {VERSIONING} to \"true\""
        );
        return Err(Problem::invalid(message).into());
    }
    Ok(wanted)
}

/// A tenant must not keep what an admin has lowered or withdrawn by making its own request fail.
pub(crate) async fn apply_ceilings(cx: &Context<'_>, store: &Store, bucket: &mut Bucket) -> Step<()> {
    let mut lowered = lowered_quotas(bucket);
    lowered.extend(withdrawn_settings(bucket, || bucket_limit(cx, bucket, Some(store), false)));
    write_only(cx, store, bucket, lowered).await?;
    write_only(cx, store, bucket, imposed_settings(bucket)).await
}

/// A deleted claim's data is kept, and nobody's to read.
pub(crate) async fn end_public_reads(cx: &Context<'_>, bucket: &mut Bucket) -> Step<()> {
    let may_be_on = bucket.may_have_setting(feature::PUBLIC_READ);
    if !may_be_on || is_another_clusters(cx, bucket) || refuse_if_paused(&bucket.item).is_err() {
        return Ok(());
    }
    let store = cx.store_at(&bucket.record.home)?;
    write_only(cx, &store, bucket, [(feature::PUBLIC_READ.to_owned(), String::new())].into()).await
}

/// For a purge that the store refuses. The claim's own policy may deny it, and can no longer be edited.
pub(crate) async fn withdraw_policy(cx: &Context<'_>, bucket: &mut Bucket) -> Step<()> {
    if !bucket.record.settings.contains_key(feature::BUCKET_POLICY) || !bucket.is_to_be_destroyed() {
        return Ok(());
    }
    let store = cx.store_at(&bucket.record.home)?;
    write_only(cx, &store, bucket, [(feature::BUCKET_POLICY.to_owned(), String::new())].into()).await
}

async fn write_only(cx: &Context<'_>, store: &Store, bucket: &mut Bucket, settings: Strings) -> Step<()> {
    if settings.is_empty() || !bucket.is_usable() {
        return Ok(());
    }
    write_settings(cx, store, bucket, settings, Scope::OnlyThese).await
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// A setting that is not wanted is turned off.
    All {
        verify: bool,
    },
    OnlyThese,
}

async fn write_settings(
    cx: &Context<'_>,
    store: &Store,
    bucket: &mut Bucket,
    mut wanted: Strings,
    scope: Scope,
) -> Step<()> {
    let is_declared = |key: &str| store.description().has(feature::of_setting(key));
    wanted.retain(|key, _| is_declared(key));
    let is_in_scope = |key: &String| scope != Scope::OnlyThese || wanted.contains_key(key);
    let mut applied = bucket.record.settings.clone();
    applied.retain(|key, _| !is_in_scope(key));
    applied.extend(wanted.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
    let verifies = scope == Scope::All { verify: true };
    if bucket.record.settings == applied && (!verifies || (wanted.is_empty() && bucket.record.removed.is_empty())) {
        return Ok(());
    }

    // A setting is recorded as ours before it is written, so that it is turned off again if its option goes.
    update_record(cx, bucket, |record| {
        for (key, value) in &mut record.settings {
            value.take_if(|value| is_in_scope(key) && wanted.get(key).map_or("", String::as_str) != value);
        }
        for key in wanted.keys() {
            record.settings.entry(key.clone()).or_default();
        }
        record.object_lock = wanted.get(feature::OBJECT_LOCK).cloned().or(record.object_lock.take());
    })
    .await?;
    let (who, request) = request_for(cx, bucket, Title::Marked);
    let managed = bucket.record.settings.keys().chain(bucket.record.removed.keys());
    let managed = managed.filter(|key| is_in_scope(key) && is_declared(key));
    let mut changes: Strings = managed.map(|key| (key.clone(), wanted.get(key).cloned().unwrap_or_default())).collect();
    // Each of these has a backoff of its own, so that one which the store refuses holds up no other.
    let target = if scope == Scope::OnlyThese { wanted.keys().map(String::as_str).collect() } else { String::new() };
    let apply = async {
        let present = store.read_settings(&who, &request).await?;
        changes.retain(|key, value| match present.get(key).map_or("", String::as_str) {
            // Someone may have lengthened it on the store.
            longer if key == feature::OBJECT_LOCK => !lock::includes(longer, value),
            present => present != value,
        });
        if !changes.is_empty() {
            store.write_settings(&who, &request, &changes).await?;
            tracing::info!(bucket = request.name, ?changes, "changed the bucket's settings");
        }
        Ok(())
    };
    if store.description().exports_settings {
        let applied = cx.call(store, &bucket.item, (Operation::Settings, &target), apply).await;
        applied.inspect_err(|failed| note_unknown_outcome(cx, store, bucket, &failed.error))?;
    } else {
        drop(apply);
    }
    // An earlier value that got no answer may still replace this one, so the store is asked again afterwards.
    if outcome_unknown_until(cx, bucket).is_some_and(|until| !cx.is_due(until)) {
        return Ok(());
    }
    // A store can show old and new values in turn for minutes, so one read does not prove that a setting is off.
    let (now, settling) = (cx.now(), cx.shared.config.recheck_interval / 2);
    update_record(cx, bucket, |record| {
        record.removed.retain(|_, since| !verifies || elapsed(*since, now) < settling);
        let turned_off = record.settings.keys().chain(changes.keys());
        record.removed.extend(turned_off.map(|key| (key.clone(), now)));
        record.removed.retain(|key, _| !applied.contains_key(key));
        record.settings = applied;
    })
    .await
}
