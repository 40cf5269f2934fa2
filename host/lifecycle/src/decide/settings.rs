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
    options::{additional_config::Choices, is_config_allowed, rook, settings},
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
    let rooks = choices.rook.keys().next().map(|key| format!("spec.additionalConfig.{key}"));
    let own = choices.settings.keys().next().map(|option| choices.fields.get(option).unwrap_or(option));
    match (bucket.record.backend.origin, own.or(rooks.as_ref())) {
        (Origin::Shared, None) => return Ok(Strings::new()),
        (Origin::Shared, Some(key)) => {
            return Err(Problem::unsupported(format!(
                "{key} has no effect on a bucket that the class names. Remove it"
            )));
        }
        // Each of them can give more than the claim's own key has.
        (_, Some(key)) if rooks.is_some() && !allows(Mode::ReadWrite) => {
            let key = rooks.as_ref().unwrap_or(key);
            return Err(Problem::unsupported(format!(
                "A claim can't set {key} on a bucket that it may not both read and write. Remove it"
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
    let mut wanted = settings::wanted(|key| bucket.option(key), takes_default, &choices.settings, &choices.fields)?;
    wanted.extend(rook_settings(bucket, choices)?);
    match destructive_change(bucket, choices, &wanted).filter(|_| bucket.was_made() && !allows(Mode::WriteOnly)) {
        Some(key) => Err(Problem::unsupported(format!(
            "This change of {key} can destroy data, and the bucket is read-only. Undo it; an admin can set it on {}",
            bucket.item.key
        ))),
        None => Ok(wanted),
    }
}

/// A bucket that was there before its claim has an owner, and perhaps rules, that are not the claim's to replace.
fn rook_settings(bucket: &Bucket, choices: &Choices) -> Result<Strings, Problem> {
    let mut wanted = rook::wanted(&choices.rook)?;
    if bucket.record.backend.origin != Origin::Adopted {
        return Ok(wanted);
    }
    // Its owner's key may be the one that applications hold.
    if wanted.remove(feature::BUCKET_OWNER).is_some_and(|owner| bucket.spec.state.get("bucketOwner") != Some(&owner)) {
        let message =
            "spec.additionalConfig.bucketOwner can't change the owner of an adopted bucket. Set it back or remove it";
        return Err(Problem::unsupported(message));
    }
    let is_new =
        |(_, setting): &(&str, &str)| wanted.contains_key(*setting) && !bucket.record.settings.contains_key(*setting);
    match rook::SETTINGS.into_iter().find(is_new).filter(|_| bucket.is_static_and_retained() && !bucket.was_rooks()) {
        Some((key, _)) => Err(Problem::unsupported(format!(
            "A claim can't set spec.additionalConfig.{key} on an adopted bucket that is retained. Remove it"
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
    // Nor may a write that failed lead to more than the budget has granted.
    let granted = bucket.record.allotment.and_then(|it| it.granted).filter(|granted| *granted > 0);
    let most =
        |setting, ceiling: u64| granted.filter(|_| setting == feature::MAX_BYTES).map_or(ceiling, |it| it.min(ceiling));
    above.map(|(_, setting, ceiling)| (setting.to_owned(), most(setting, ceiling).to_string())).collect()
}

/// Those of Rook's settings that are on and no longer allowed, turned off. For a claim like those above.
pub(crate) fn withdrawn_settings(bucket: &Bucket, limit: impl FnOnce() -> Limit) -> Strings {
    let is_on =
        |(_, setting): &(&str, &str)| bucket.record.settings.get(*setting).is_some_and(|it| it.as_deref() != Some(""));
    let on: Vec<_> = rook::SETTINGS.into_iter().filter(is_on).collect();
    let is_limited = !on.is_empty() && limit().allow(Mode::ReadWrite).is_err();
    let withdrawn = on.into_iter().filter(|(key, _)| is_limited || !is_config_allowed(&bucket.record.options, key));
    withdrawn.map(|(_, setting)| (setting.to_owned(), String::new())).collect()
}
