//! Which settings a bucket gets: what its claim chooses, within what admins allow.

use bucketwright_api::{
    Strings,
    names::option::{EXPIRE_AFTER, VERSIONING},
    record::{Mode, Origin},
};
use bucketwright_driver::feature;

use crate::{
    decide::limit::Limit,
    model::bucket::Bucket,
    options::{additional_config::Choices, settings},
    problem::Problem,
};

/// The settings to manage. `limit` is the bucket's: a claim must not do with a setting what its keys may not do.
pub(crate) fn choose_settings(bucket: &Bucket, choices: &Choices, limit: &Limit) -> Result<Strings, Problem> {
    let allows = |mode| limit.require_known().is_ok() && limit.allow(mode).is_ok();
    let refuse = |key: &str, kind: &str| {
        let message =
            format!("A claim can't set {key} on {kind}. Remove it; an admin can set it on {}", bucket.item.key);
        Err(Problem::unsupported(message))
    };
    match (bucket.record.backend.origin, choices.settings.keys().next()) {
        (Origin::Shared, None) => return Ok(Strings::new()),
        (Origin::Shared, Some(key)) => {
            return Err(Problem::unsupported(format!(
                "{key} has no effect on a bucket that the class names. Remove it"
            )));
        }
        (Origin::Adopted, Some(key)) if !allows(Mode::ReadWrite) => {
            return refuse(key, "an adopted bucket that it may not both read and write");
        }
        _ if bucket.is_static_and_retained() && choices.settings.contains_key(EXPIRE_AFTER) => {
            return refuse(EXPIRE_AFTER, "an adopted bucket that is retained");
        }
        _ => {}
    }
    let takes_default = |option: &str, value: &str| bucket.takes_default(option, value);
    let wanted = settings::wanted(|key| bucket.option(key), takes_default, &choices.settings, &choices.fields)?;
    match destructive_change(bucket, choices, &wanted).filter(|_| bucket.was_made() && !allows(Mode::WriteOnly)) {
        Some(key) => Err(Problem::unsupported(format!(
            "This change of {key} can destroy data, and the bucket is read-only. Undo it; an admin can set it on {}",
            bucket.item.key
        ))),
        None => Ok(wanted),
    }
}

/// An option that brings or shortens an expiry or ends versioning, and that the claim may have changed or removed.
fn destructive_change(bucket: &Bucket, choices: &Choices, wanted: &Strings) -> Option<&'static str> {
    let (written, is_chosen) = (&bucket.record.settings, |option| choices.settings.contains_key(option));
    let days = |text: &String| text.parse::<u64>().ok();
    let expires_sooner = wanted.get(feature::EXPIRE_DAYS).is_some_and(|new| match written.get(feature::EXPIRE_DAYS) {
        // After a write that failed, nothing says how long the data has been promised.
        Some(old) => old.as_ref().is_none_or(|old| days(new) < days(old)),
        None => is_chosen(EXPIRE_AFTER),
    });
    let is_on = |value: Option<&String>| value.is_some_and(|value| !value.is_empty());
    let ends_versioning =
        is_on(written.get(feature::VERSIONING).and_then(Option::as_ref)) && !is_on(wanted.get(feature::VERSIONING));
    let is_admins = |option| bucket.item.annotation(option).is_some() && !is_chosen(option);
    let changes = [(EXPIRE_AFTER, expires_sooner), (VERSIONING, ends_versioning)];
    changes
        .into_iter()
        .find(|(option, is_destructive)| *is_destructive && !is_admins(*option))
        .map(|(option, _)| option)
}

/// The quotas that are above their ceilings, cut to those. For a claim whose choices are refused or held up.
pub(crate) fn lowered_quotas(bucket: &Bucket) -> Strings {
    let is_above = |(option, setting, ceiling): &(&str, &str, u64)| {
        let written = bucket.record.settings.get(*setting).and_then(|value| value.as_ref()?.parse::<u64>().ok());
        written.is_none_or(|written| written > *ceiling)
            && bucket.takes_default(option, "")
            && bucket.record.backend.origin != Origin::Shared
    };
    let above = settings::quota_ceilings(|key| bucket.option(key)).filter(is_above);
    above.map(|(_, setting, ceiling)| (setting.to_owned(), ceiling.to_string())).collect()
}
