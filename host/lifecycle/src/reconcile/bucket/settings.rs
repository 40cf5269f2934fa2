//! Writing a bucket's settings, such as its quota.

use bucketwright_api::Strings;
use bucketwright_driver::{Title, feature};

use crate::{
    decide::{
        budget::settled_allotment,
        settings::{choose_settings, lowered_quotas, withdrawn_settings},
    },
    memory::Operation,
    model::bucket::Bucket,
    options::{additional_config::Choices, settings::quota_in},
    problem::Step,
    reconcile::{
        bucket::{
            record::{request_for, update_record},
            unknown_outcome::{note_unknown_outcome, outcome_unknown_until},
        },
        budget::{allot, secure_room},
        context::Context,
        limits::bucket_limit,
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
            allot(cx, bucket, settled_allotment(bucket)).await
        }
        Err(refused) => apply_ceilings(cx, store, bucket).await.and(Err(refused)),
    }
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
    Ok(wanted)
}

/// A tenant must not keep what an admin has lowered or withdrawn by making its own request fail.
pub(crate) async fn apply_ceilings(cx: &Context<'_>, store: &Store, bucket: &mut Bucket) -> Step<()> {
    let mut lowered = lowered_quotas(bucket);
    lowered.extend(withdrawn_settings(bucket, || bucket_limit(cx, bucket, Some(store), false)));
    write_only(cx, store, bucket, lowered).await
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
    wanted.retain(|setting, _| store.description().has(setting));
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
    })
    .await?;
    let (who, request) = request_for(cx, bucket, Title::Marked);
    let managed = bucket.record.settings.keys().chain(bucket.record.removed.keys());
    let managed = managed.filter(|key| is_in_scope(key) && store.description().has(key));
    let mut changes: Strings = managed.map(|key| (key.clone(), wanted.get(key).cloned().unwrap_or_default())).collect();
    let apply = async {
        let present = store.read_settings(&who, &request).await?;
        changes.retain(|key, value| present.get(key).map_or("", String::as_str) != value);
        if !changes.is_empty() {
            store.write_settings(&who, &request, &changes).await?;
            tracing::info!(bucket = request.name, ?changes, "changed the bucket's settings");
        }
        Ok(())
    };
    if store.description().exports_settings {
        let applied = cx
            .call(
                store,
                &bucket.item,
                (Operation::Settings, if scope == Scope::OnlyThese { "limits" } else { "" }),
                apply,
            )
            .await;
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
