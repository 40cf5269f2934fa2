//! Looking after a bucket that is ready: a slow check that it is still there, its usage, and its settings.

use std::time::Duration;

use bucketwright_api::names::admin;
use bucketwright_driver::{InputKind, feature};
use jiff::Timestamp;

use crate::{
    decide::{
        admission::{check_named_bucket, check_policy_spelling},
        settings::check_class_lock,
    },
    memory::BucketMemory,
    model::bucket::Bucket,
    options::{additional_config::Choices, policies::Disposal},
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        bucket::{
            locked::Locked,
            ownership::look_for,
            settings::apply_settings,
            usage::{measure_now, note_usage},
        },
        context::Context,
        lookup::is_another_clusters,
    },
    store::calls::Store,
    time::later,
};

pub(crate) async fn sync_ready(
    cx: &Context<'_>,
    store: &Store,
    locked: &mut Locked<'_>,
    claim: Option<&Step<Choices>>,
) -> Step<()> {
    let bucket = &mut locked.bucket;
    let is_check_due = is_check_due(cx, store, bucket) && locked.confirmed.is_none();
    if is_check_due {
        match look_for(cx, store, bucket).await {
            Ok(info) => locked.confirmed = Some(info),
            // A store that is down says nothing about the bucket.
            Err(Stop::Problem(problem)) if bucket.record.trouble.is_none() => tracing::debug!("{problem}"),
            Err(stop) => return Err(stop),
        }
    }
    if is_another_clusters(cx, bucket) {
        return Err(inherited(bucket, cx.cluster_uid()).into());
    }
    measure(cx, store, bucket).await?;
    if let Some(choices) = claim {
        apply_settings(cx, store, bucket, choices, is_check_due && locked.confirmed.is_some()).await?;
        choices.iter().try_for_each(|choices| choices.require_applied(&bucket.record.backend.parameters))?;
    }
    check_named_bucket(bucket)?;
    check_class_lock(bucket)?;
    Disposal::read(|key| bucket.option(key))?;
    check_policy_spelling(&bucket.spec.policy)?;
    let (driver, parameters) = (store.capabilities(), bucket.record.backend.parameters.clone());
    let mut parameters = driver.without_parameters_of(InputKind::AccountParameter, parameters);
    parameters.remove(feature::OBJECT_LOCK_PARAMETER);
    Ok(driver.check_parameters(InputKind::BucketParameter, &parameters)?)
}

/// Whether a periodic task's turn has come. First turns are spread over the whole interval, so a restart makes no burst.
fn is_turn(
    cx: &Context<'_>,
    bucket: &Bucket,
    interval: Duration,
    next: fn(&mut BucketMemory) -> &mut Option<Timestamp>,
) -> bool {
    let (now, share) = (cx.now(), interval / 1000 * (cx.random() % 1000) as u32);
    let (is_turn, next) = cx.remember(&bucket.item, |memory| {
        let next = next(&mut memory.bucket).get_or_insert(later(now, interval / 10 + share));
        let is_turn = *next <= now;
        if is_turn {
            *next = later(now, interval / 4 * 3 + share / 2);
        }
        (is_turn, *next)
    });
    cx.wake_at(next);
    is_turn
}

fn is_check_due(cx: &Context<'_>, store: &Store, bucket: &Bucket) -> bool {
    let config = store.config_hash();
    let last = cx.remember(&bucket.item, |memory| memory.bucket.config_digest.replace(config));
    is_turn(cx, bucket, cx.shared.config.recheck_interval, |memory| &mut memory.next_check)
        || last.is_some_and(|last| last != config)
}

async fn measure(cx: &Context<'_>, store: &Store, bucket: &mut Bucket) -> Step<()> {
    let interval = cx.shared.config.usage_interval;
    if interval.is_zero() {
        return Ok(());
    } else if let Some(usage) = cx.remember(&bucket.item, |memory| memory.bucket.listed_usage.take()) {
        return note_usage(cx, bucket, usage).await;
    }
    let is_due = || match store.has_inventory() {
        // A sweep asks for this where it has no figures.
        true => cx.remember(&bucket.item, |memory| memory.bucket.next_measurement.take()).is_some(),
        false => is_turn(cx, bucket, interval, |memory| &mut memory.next_measurement),
    };
    if !store.description().exports_usage || !is_due() {
        return Ok(());
    }
    let (measured, has_changed) = measure_now(cx, store, bucket).await?;
    measured.unwrap_or_else(|error| tracing::debug!("could not measure the bucket: {error}"));
    if has_changed { Err(Stop::Again) } else { Ok(()) }
}

fn inherited(bucket: &Bucket, cluster: &str) -> Problem {
    let message = format!(
        "This bucket was restored from another cluster, which still owns it, so nothing here will change or delete it. \
         Once that cluster is retired, an admin takes over with: kubectl annotate --overwrite bucketdriver {} {}={cluster}",
        bucket.record.home.driver,
        admin::TAKE_OVER
    );
    Problem::new(Reason::Inherited, message)
}
