//! Writing a bucket's quota, versioning and expiry.

use bucketwright_api::Strings;
use bucketwright_driver::Title;

use crate::{
    decide::settings::{choose_settings, lowered_quotas},
    memory::Operation,
    model::bucket::Bucket,
    options::additional_config::Choices,
    problem::Step,
    reconcile::{
        bucket::{
            record::{request_for, update_record},
            unknown_outcome::{note_unknown_outcome, outcome_unknown_until},
        },
        context::Context,
        limits::bucket_limit,
    },
    store::calls::Store,
};

/// Writes the settings that we manage and that differ. With `verify`, it asks the store even if the record agrees.
pub(crate) async fn apply_settings(
    cx: &Context<'_>,
    store: &Store,
    bucket: &mut Bucket,
    choices: &Step<Choices>,
    verify: bool,
) -> Step<()> {
    let wanted = choices.as_ref().map_err(Clone::clone).and_then(|choices| {
        let wanted = choose_settings(bucket, choices, &bucket_limit(cx, bucket, Some(store), false))?;
        store.capabilities().require_settings(&wanted)?;
        Ok(wanted)
    });
    match wanted {
        Ok(wanted) => write_settings(cx, store, bucket, wanted, Scope::All { verify }).await,
        Err(refused) => apply_ceilings(cx, store, bucket).await.and(Err(refused)),
    }
}

/// A tenant must not keep a quota that an admin has lowered by making its own request fail.
pub(crate) async fn apply_ceilings(cx: &Context<'_>, store: &Store, bucket: &mut Bucket) -> Step<()> {
    let lowered = lowered_quotas(bucket);
    if lowered.is_empty() || !bucket.is_usable() {
        return Ok(());
    }
    write_settings(cx, store, bucket, lowered, Scope::OnlyThese).await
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
    if bucket.record.settings == applied && (scope != (Scope::All { verify: true }) || wanted.is_empty()) {
        return Ok(());
    }

    // A setting is recorded as ours before it is written, so that it is turned off again if its option goes.
    update_record(cx, bucket, |record| {
        for (key, value) in &mut record.settings {
            value.take_if(|value| is_in_scope(key) && wanted.get(key) != Some(value));
        }
        for key in wanted.keys() {
            record.settings.entry(key.clone()).or_default();
        }
    })
    .await?;
    let (who, request) = request_for(cx, bucket, Title::Marked);
    let managed = bucket.record.settings.keys().filter(|key| is_in_scope(key) && store.description().has(key));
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
        let applied = cx.call(store, &bucket.item, (Operation::Settings, ""), apply).await;
        applied.inspect_err(|failed| note_unknown_outcome(cx, store, bucket, &failed.error))?;
    }
    // An earlier value that got no answer may still replace this one, so the store is asked again afterwards.
    if outcome_unknown_until(cx, bucket).is_some_and(|until| !cx.is_due(until)) {
        return Ok(());
    }
    update_record(cx, bucket, |record| record.settings = applied).await
}
