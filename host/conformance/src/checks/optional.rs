//! The `settings` and `usage` interfaces.

use std::cell::Cell;
use std::time::Duration;

use bucketwright_driver::{Bucket, ErrorKind, Pairs, Usage, feature};

use super::expiry::rules_are_stored;
use crate::key::{Action, CONTENT};
use crate::lab::{Lab, Seen, by_name, poll};
use crate::verdict::{Checked, Stop, refused, require, skip};

/// How long a normal run waits for a store's counters.
const BRIEF_LAG: Duration = Duration::from_secs(2);

/// A value for each setting that the driver declares. The size is no multiple of 1024, as users' often are not.
pub(super) fn samples(lab: &Lab<'_>) -> Checked<Pairs> {
    let all = [
        (feature::MAX_BYTES, "5000001"),
        (feature::MAX_OBJECTS, "1234"),
        (feature::VERSIONING, "true"),
        (feature::EXPIRE_DAYS, "30"),
        (feature::BUCKET_LIFECYCLE, r#"[{"Expiration":{"Days":5},"ID":"a","Prefix":"tmp/","Status":"Enabled"}]"#),
    ];
    let declared = all.into_iter().filter(|(key, _)| lab.description().has(key));
    let samples: Pairs = declared.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    // The others have checks of their own, and stand in only for a driver that has nothing else.
    let samples = if samples.is_empty() { super::effects::samples(lab) } else { samples };
    if samples.is_empty() {
        skip!("the driver declares no setting");
    }
    Ok(samples)
}

pub(super) fn needs_usage(lab: &Lab<'_>) -> Checked {
    if !lab.description().exports_usage {
        skip!("the driver does not export `usage`");
    }
    Ok(())
}

/// Waits until exactly these settings are on.
pub(super) async fn reads_back(lab: &Lab<'_>, bucket: &Bucket, expected: &Pairs) -> Checked {
    let same = async || {
        let found = lab.read_settings(bucket).await?;
        require!(found == *expected, "the settings should be {expected:?}, but read as {found:?}");
        Ok(())
    };
    lab.eventually(same).await
}

pub(super) async fn set(lab: &Lab<'_>, bucket: &Bucket, key: &str, value: &str) -> Checked {
    Ok(lab.write_settings(bucket, &Pairs::from([(key.to_owned(), value.to_owned())])).await?)
}

pub(super) async fn round_trip(lab: &Lab<'_>) -> Checked {
    let samples = samples(lab)?;
    let bucket = by_name(&lab.new_bucket().await?.0);
    // A store may turn some on by default.
    let mut expected = lab.read_settings(&bucket).await?;
    let on = samples.iter().map(|(key, value)| (key, value.as_str()));
    for (key, value) in on.chain(samples.keys().map(|key| (key, ""))) {
        expected.insert(key.clone(), value.to_owned());
        expected.retain(|_, value| !value.is_empty());
        for _ in 0..2 {
            set(lab, &bucket, key, value).await?;
            reads_back(lab, &bucket, &expected).await.map_err(|stop| stop.during(format!("after {key}={value:?}")))?;
        }
    }
    lab.expect(&bucket, Seen::Ours, "after its settings changed").await
}

pub(super) async fn settings_of_missing_bucket(lab: &Lab<'_>) -> Checked {
    let (samples, missing) = (samples(lab)?, lab.bucket());
    refused(lab.read_settings(&missing).await, ErrorKind::NotFound, "reading the settings of a missing bucket")?;
    refused(
        lab.write_settings(&missing, &samples).await,
        ErrorKind::NotFound,
        "writing the settings of a missing bucket",
    )
}

/// Waits for something that follows a store's counters. Only a thorough run waits long enough to call it a failure.
async fn despite_lag(lab: &Lab<'_>, observe: impl AsyncFn() -> Checked) -> Checked {
    if lab.options.thorough {
        return poll(lab.options.lag(), observe).await;
    }
    // How many attempts fit in a time differs from run to run, which a replay could not follow.
    match poll(if lab.tap.tape.is_some() { Duration::ZERO } else { BRIEF_LAG }, observe).await {
        Err(Stop::Failed(seen)) => {
            skip!("not observed: {seen}. The store's counters may lag; --thorough waits for them")
        }
        other => other,
    }
}

async fn quota(lab: &Lab<'_>, key: &str, limit: &str, object_size: usize) -> Checked {
    lab.needs(key)?;
    let used = lab.bucket_in_use().await?;
    set(lab, &used.bucket, key, limit).await?;
    used.key
        .can(Action::Write("within-the-quota"))
        .await
        .map_err(|stop| stop.during(format!("within {key}={limit}")))?;
    let written = Cell::new(0);
    let stops_writes = async || {
        let name = format!("over-{}", written.replace(written.get() + 1));
        let answer = used.key.attempt(Action::WriteBytes(&name, object_size)).await?;
        require!(answer.refused(), "a write beyond {key}={limit} got {answer}");
        Ok(())
    };
    despite_lag(lab, stops_writes).await?;
    set(lab, &used.bucket, key, "").await?;
    let lifted = used.key.can(Action::WriteBytes("unlimited", object_size)).await;
    lifted.map(drop).map_err(|stop| stop.during("after the quota was turned off"))
}

pub(super) async fn max_bytes(lab: &Lab<'_>) -> Checked {
    quota(lab, feature::MAX_BYTES, "65536", 100_000).await
}

pub(super) async fn max_objects(lab: &Lab<'_>) -> Checked {
    quota(lab, feature::MAX_OBJECTS, "2", 1).await
}

pub(super) async fn versioning(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::VERSIONING)?;
    let used = lab.bucket_in_use().await?;
    set(lab, &used.bucket, feature::VERSIONING, "true").await?;
    let keeps_both = async || {
        used.key.can(Action::Write("probe")).await?;
        let listing = used.key.attempt(Action::ListVersions).await?;
        if listing.refused() {
            skip!("not observed: the key may not list versions. delete/old-versions shows whether they are kept");
        }
        require!(listing.body.matches("<Version>").count() > 1, "an object that was written twice has one version");
        Ok(())
    };
    lab.eventually(keeps_both).await
}

pub(super) async fn expire_days(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::EXPIRE_DAYS)?;
    if !lab.description().has(feature::CONFIGURE_BUCKET) {
        skip!("not observed: without configure-bucket the kit cannot see or write lifecycle rules");
    }
    let (bucket, info) = lab.new_bucket().await?;
    let key = lab.configuring_key(&bucket, &info).await?;
    key.can(Action::WriteLifecycle).await?;
    for days in ["45", ""] {
        set(lab, &bucket, feature::EXPIRE_DAYS, days).await?;
        let stored = rules_are_stored(lab, &key, 45, !days.is_empty());
        stored.await.map_err(|stop| stop.during(format!("after expire-days={days:?}")))?;
    }
    Ok(())
}

pub(super) async fn usage_of_nothing(lab: &Lab<'_>) -> Checked {
    needs_usage(lab)?;
    let usage = lab.measure(&by_name(&lab.new_bucket().await?.0)).await?;
    require!(
        usage == Usage::default(),
        "a new bucket is said to hold {} objects, {} bytes",
        usage.objects,
        usage.bytes
    );
    refused(lab.measure(&lab.bucket()).await, ErrorKind::NotFound, "measuring a missing bucket")
}

pub(super) async fn usage_counts(lab: &Lab<'_>) -> Checked {
    const SIZE: usize = 50_000;
    /// Stores round each object up to a block, or count its metadata.
    const SLACK: u64 = 2 * 8192;
    needs_usage(lab)?;
    let used = lab.bucket_in_use().await?;
    used.key.can(Action::WriteBytes("large", SIZE)).await?;
    let bytes = (SIZE + CONTENT.len()) as u64;
    let counted = async || {
        let usage = lab.measure(&used.bucket).await?;
        let close = usage.objects == 2 && (bytes..=bytes + SLACK).contains(&usage.bytes);
        require!(close, "2 objects of {bytes} bytes in all are measured as {} of {}", usage.objects, usage.bytes);
        Ok(())
    };
    despite_lag(lab, counted).await
}
