//! Expiry takes days. But S3 tells with each object when it will remove it, and that shows what the rules do.

use bucketwright_driver::{Mode, feature};
use jiff::{SignedDuration, fmt::rfc2822::DateTimeParser};

use super::optional::set;
use crate::key::{Action, Key, LIFECYCLE_RULE};
use crate::lab::Lab;
use crate::verdict::{Checked, Stop, fail, require, skip};

const RULES: &str = r#"[{"expireDays":7,"prefix":"a b+c/"},{"expireDays":30,"prefix":"logs/"}]"#;

/// A setting, its value, and the days that each of some objects then has left.
type Step = (&'static str, &'static str, &'static [(&'static str, Option<i64>)]);

const STEPS: [Step; 4] = [
    (feature::LIFECYCLE, RULES, &[("a b+c/probe", Some(7)), ("logs/probe", Some(30)), ("probe", None)]),
    (feature::LIFECYCLE, "", &[("a b+c/probe", None), ("logs/probe", None)]),
    (feature::EXPIRE_DAYS, "45", &[("probe", Some(45)), ("logs/probe", Some(45))]),
    (feature::EXPIRE_DAYS, "", &[("probe", None)]),
];

pub(super) async fn dates(lab: &Lab<'_>) -> Checked {
    lab.needs(feature::LIFECYCLE).or_else(|_| lab.needs(feature::EXPIRE_DAYS))?;
    let (bucket, info) = lab.new_bucket().await?;
    let (_, key) = lab.key(&lab.account(&[(&bucket, Mode::ReadWrite)]), &info).await?;
    // A rule that the driver has no part in tells a silent store from a rule that does nothing.
    let mut tells_dates = false;
    if lab.description().has(feature::CONFIGURE_BUCKET) {
        lab.configuring_key(&bucket, &info).await?.can(Action::WriteLifecycle).await?;
        tells_dates = time_left(&key, "tmp/probe").await?.is_some();
    }
    for (setting, value, objects) in STEPS.into_iter().filter(|(setting, ..)| lab.description().has(setting)) {
        set(lab, &bucket, setting, value).await?;
        for (object, days) in objects {
            if !tells_dates && time_left(&key, object).await?.is_none() {
                skip!("not observed: the store does not say when an object expires");
            }
            tells_dates = true;
            let expires = lab.eventually(async || expires_after(&key, object, *days).await);
            expires.await.map_err(|stop| stop.during(format!("after {setting}={value}")))?;
        }
    }
    Ok(())
}

async fn expires_after(key: &Key<'_>, object: &str, days: Option<i64>) -> Checked {
    match (time_left(key, object).await?.map(|left| left.as_hours()), days) {
        (None, None) => Ok(()),
        (None, Some(days)) => fail!("{object:?} should expire after {days} days, and never does"),
        (Some(hours), None) => fail!("{object:?} should stay, and expires after {} days", hours / 24),
        (Some(hours), Some(days)) => {
            // A store may round to the next midnight.
            let is_right = (days * 24 - 1..=(days + 1) * 24).contains(&hours);
            require!(is_right, "{object:?} should expire after {days} days, and does after {}", hours / 24);
            Ok(())
        }
    }
}

/// Writes the object, and asks how long it will live. Both times are the store's, so a replay gets the same answer.
async fn time_left(key: &Key<'_>, object: &str) -> Checked<Option<SignedDuration>> {
    key.can(Action::Write(object)).await?;
    let head = key.can(Action::Head(object)).await?;
    let Some(expiration) = head.header("x-amz-expiration").filter(|value| !value.is_empty()) else { return Ok(None) };
    let time = |text: Option<&str>| DateTimeParser::new().parse_timestamp(text?).ok();
    let date = expiration.split_once(r#"expiry-date=""#).and_then(|(_, rest)| rest.split('"').next());
    let (expiry, written) = time(date)
        .zip(time(head.header("last-modified")))
        .ok_or_else(|| Stop::Failed(format!("cannot read the store's dates, such as {expiration:?}")))?;
    Ok(Some(expiry.duration_since(written)))
}

/// Waits until the application's own rule is on the store, and the driver's rule of these days is there or not.
pub(super) async fn rules_are_stored(lab: &Lab<'_>, application: &Key<'_>, days: u32, is_set: bool) -> Checked {
    let has_the_right_rules = async || {
        let rules = application.can(Action::ReadLifecycle).await?.body;
        require!(rules.contains(LIFECYCLE_RULE), "the application's rule is gone");
        require!(rules.contains(&format!("Days>{days}<")) == is_set, "the store's rules do not match the setting");
        Ok(())
    };
    lab.eventually(has_the_right_rules).await
}
