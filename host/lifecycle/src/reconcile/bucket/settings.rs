//! Writing a bucket's quota, versioning and expiry.

use bucketwright_api::{
    Strings,
    names::option,
    record::{Mode, Origin},
};
use bucketwright_driver::Title;

use crate::{
    memory::Operation,
    model::bucket::Bucket,
    options::{self, additional_config::Choices, settings},
    problem::{Problem, Step},
    reconcile::{
        bucket::{
            record::{request_for, update_record},
            unknown_outcome::{note_unknown_outcome, outcome_unknown_until},
        },
        context::Context,
    },
    store::calls::Store,
};

/// Writes the settings that we manage and that differ. With `verify`, it asks the store even if the record agrees.
pub(crate) async fn apply_settings(
    cx: &Context<'_>,
    store: &Store,
    bucket: &mut Bucket,
    choices: &Choices,
    verify: bool,
) -> Step<()> {
    check_choices(bucket, choices)?;
    if bucket.record.backend.origin == Origin::Shared {
        return Ok(());
    }
    let takes_default = |option: &str, value: &str| bucket.takes_default(option, value);
    let mut wanted = settings::wanted(|key| bucket.option(key), takes_default, &choices.settings, &choices.fields)?;
    store.capabilities().require_settings(&wanted)?;
    wanted.retain(|setting, _| store.description().has(setting));
    let applied: Vec<_> = wanted.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
    if bucket.record.settings.clone().into_iter().eq(applied.clone()) && (!verify || wanted.is_empty()) {
        return Ok(());
    }

    // A setting is recorded as ours before it is written, so that it is turned off again if its option goes.
    update_record(cx, bucket, |record| {
        for (key, value) in &mut record.settings {
            value.take_if(|value| wanted.get(key) != Some(value));
        }
        for key in wanted.keys() {
            record.settings.entry(key.clone()).or_default();
        }
    })
    .await?;
    let (who, request) = request_for(cx, bucket, Title::Marked);
    let managed = bucket.record.settings.keys().filter(|key| store.description().has(key));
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
    update_record(cx, bucket, |record| record.settings = applied.into_iter().collect()).await
}

/// A claim chooses settings only for a bucket that is its own to change.
fn check_choices(bucket: &Bucket, choices: &Choices) -> Result<(), Problem> {
    let Some(first) = choices.settings.keys().next() else { return Ok(()) };
    let may_write = bucket
        .option(option::ACCESS_MODE)
        .is_none_or(|mode| options::mode(option::ACCESS_MODE, mode) == Ok(Mode::ReadWrite));
    let (key, kind) = match bucket.record.backend.origin {
        Origin::Shared => {
            return Err(Problem::unsupported(format!(
                "{first} has no effect on a bucket that the class names. Remove it"
            )));
        }
        Origin::Adopted if !may_write => (first.as_str(), "that it may not both read and write"),
        _ if bucket.is_static_and_retained() && choices.settings.contains_key(option::EXPIRE_AFTER) => {
            (option::EXPIRE_AFTER, "that is retained")
        }
        _ => return Ok(()),
    };
    Err(Problem::unsupported(format!(
        "A claim can't set {key} on an adopted bucket {kind}. Remove it; an admin can set it on {}",
        bucket.item.key
    )))
}
