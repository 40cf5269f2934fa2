//! Which settings a bucket gets: what its claim chooses, within what admins allow.

use std::collections::{BTreeMap, BTreeSet};

use bucketwright_api::{
    Strings,
    names::option::*,
    record::{Mode, Origin, Scope},
};
use bucketwright_driver::feature;

use crate::{
    decide::limit::Limit,
    model::bucket::Bucket,
    options::{
        additional_config::Choices,
        is_config_allowed, rook,
        scope::scope_in,
        settings::{self, Chosen, Rule, SETTINGS, Setting, lifecycle::Rules, lock},
    },
    problem::Problem,
};

/// Each tag that has been set or removed of late is in the Bucket's record, which must stay small enough to write.
const MOST_KEYS: usize = 200;

/// The settings to manage. `limit` is the bucket's: a claim must not do with a setting what its keys may not do.
pub(crate) fn choose_settings(bucket: &Bucket, choices: &Choices, limit: &Limit) -> Result<Strings, Problem> {
    let allows = |mode| limit.require_known().is_ok() && limit.allow(mode).is_ok();
    let allows_all = allows(Mode::ReadWrite) && !has_scope(bucket);
    let risky = SETTINGS.iter().find(|setting| setting.is_risky && choices.chosen.has(setting.option));
    let refuse = |key: &str, kind: &str| {
        let message =
            format!("A claim can't set {key} on {kind}. Remove it; an admin can set it on {}", bucket.item.key);
        Err(Problem::unsupported(message))
    };
    let rooks = choices.rook.keys().next().map(|key| format!("spec.additionalConfig.{key}"));
    let own = choices.chosen.settings.keys().next().map(|option| choices.chosen.field(option));
    match (bucket.record.backend.origin, own.or(rooks.as_deref())) {
        (Origin::Shared, None) => return Ok(Strings::new()),
        (Origin::Shared, Some(key)) => {
            return Err(Problem::unsupported(format!(
                "{key} has no effect on a bucket that the class names. Remove it"
            )));
        }
        // Each of them can give more than the claim's own key has.
        _ if let Some(key) = rooks.as_ref().filter(|_| !allows_all) => {
            return Err(Problem::unsupported(format!(
                "A claim can't set {key} on a bucket that it may not both read and write. Remove it"
            )));
        }
        (Origin::Adopted, Some(key)) if !allows_all => {
            return refuse(key, "an adopted bucket that it may not both read and write");
        }
        _ if let Some(setting) = risky.filter(|_| bucket.is_static_and_retained()) => {
            return refuse(setting.option, "an adopted bucket that is retained");
        }
        _ => {}
    }
    let takes_default = |option: &str, value: &str| bucket.takes_default(option, value);
    let mut wanted = settings::wanted(|key| bucket.option(key), takes_default, &choices.chosen)?;
    let is_published = wanted.get(feature::PUBLIC_READ).is_some_and(|value| !value.is_empty());
    if is_published && choices.chosen.has(PUBLIC_READ) && !allows(Mode::ReadOnly) {
        return refuse(PUBLIC_READ, "a bucket that it may not read");
    }
    keep_lock(bucket, choices, &mut wanted)?;
    let known: BTreeSet<_> =
        wanted.keys().chain(bucket.record.settings.keys()).chain(bucket.record.removed.keys()).collect();
    if known.len() > MOST_KEYS {
        return Err(Problem::invalid(format!(
            "{TAGS} has had too many names of late. Use fewer, or wait about two hours"
        )));
    }
    wanted.extend(rook_settings(bucket, choices)?);
    match destructive_change(bucket, choices, &wanted).filter(|_| bucket.was_made() && !allows(Mode::WriteOnly)) {
        Some(key) => Err(Problem::unsupported(format!(
            "This change of {key} can destroy data, and the bucket is read-only. Undo it; an admin can set it on {}",
            bucket.item.key
        ))),
        None => Ok(wanted),
    }
}

/// Whether its class narrows every key to it, in a way that a policy or a rule could get round.
fn has_scope(bucket: &Bucket) -> bool {
    scope_in(|key| bucket.option(key), "") != Ok(Scope::default())
}

/// A lock is there from the start or never, and only grows.
fn keep_lock(bucket: &Bucket, choices: &Choices, wanted: &mut Strings) -> Result<(), Problem> {
    let lock = match (bucket.record.object_lock.clone(), wanted.remove(feature::OBJECT_LOCK)) {
        (Some(had), Some(asked)) if lock::includes(&asked, &had) => asked,
        (had, _) if choices.chosen.has(OBJECT_LOCK) => {
            return Err(Problem::invalid(match had {
                Some(had) => format!(
                    "The bucket has the lock {had}d, and {OBJECT_LOCK} can't shorten or weaken that. Set it back"
                ),
                None => format!(
                    "The bucket was made without {OBJECT_LOCK}, and can't get it later. Remove it, or make a new claim"
                ),
            }));
        }
        (Some(had), _) => had,
        (None, _) => return Ok(()),
    };
    wanted.insert(feature::OBJECT_LOCK.to_owned(), lock);
    lock::imply_versioning(wanted, choices.chosen.has(VERSIONING))
}

/// Says that a lock which an admin asks for does not protect this bucket.
pub(crate) fn check_class_lock(bucket: &Bucket) -> Result<(), Problem> {
    if bucket.record.object_lock.is_some() || bucket.option(OBJECT_LOCK).is_none() {
        return Ok(());
    }
    let message = format!(
        "Its class has {OBJECT_LOCK}, but this bucket was made without and is not locked. Copy its data to a new claim's"
    );
    Err(Problem::unsupported(message).by_admin())
}

pub(crate) fn ends_versioning(bucket: &Bucket, wanted: &Strings) -> bool {
    bucket.has_setting(feature::VERSIONING) && wanted.get(feature::VERSIONING).is_none_or(String::is_empty)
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
    let (written, is_chosen) = (&bucket.record.settings, |option| choices.chosen.has(option));
    let days = |text: &String| text.parse::<u64>().ok();
    let expires_sooner = wanted.get(feature::EXPIRE_DAYS).is_some_and(|new| match written.get(feature::EXPIRE_DAYS) {
        // After a write that failed, nothing says how long the data has been promised.
        Some(old) => old.as_ref().is_none_or(|old| days(new) < days(old)),
        None => is_chosen(EXPIRE_AFTER),
    });
    let rules_in = |value: Option<&String>| Rules::of(value.map_or("", String::as_str));
    let destroys_more = is_chosen(LIFECYCLE)
        && rules_in(wanted.get(feature::LIFECYCLE))
            .destroy_more_than(&rules_in(written.get(feature::LIFECYCLE).and_then(Option::as_ref)));
    let is_admins = |option| bucket.item.annotation(option).is_some() && !is_chosen(option);
    let changes =
        [(EXPIRE_AFTER, expires_sooner), (LIFECYCLE, destroys_more), (VERSIONING, ends_versioning(bucket, wanted))];
    changes
        .into_iter()
        .find(|(option, is_destructive)| *is_destructive && !is_admins(*option))
        .map(|(option, _)| option)
}

/// The quotas that are above their ceilings, cut to those. For a claim whose choices are refused or held up.
pub(crate) fn lowered_quotas(bucket: &Bucket) -> Strings {
    let ceilings =
        settings::quota_ceilings(|key| bucket.option(key)).filter(|(it, _)| bucket.takes_default(it.option, ""));
    let mut most: BTreeMap<_, _> = ceilings.map(|(setting, ceiling)| (setting.feature, ceiling)).collect();
    // What a budget has granted is a ceiling too.
    if let Some(granted) = bucket.record.allotment.and_then(|it| it.granted).filter(|granted| *granted > 0) {
        most.entry(feature::MAX_BYTES).and_modify(|ceiling| *ceiling = granted.min(*ceiling)).or_insert(granted);
    }
    let is_above = |(key, ceiling): &(&str, u64)| {
        let written = bucket.written_number(key);
        written.is_none_or(|written| written > *ceiling) && bucket.record.backend.origin != Origin::Shared
    };
    most.into_iter().filter(is_above).map(|(key, ceiling)| (key.to_owned(), ceiling.to_string())).collect()
}

/// What is on and no longer allowed, turned off. For a claim like those above.
pub(crate) fn withdrawn_settings(bucket: &Bucket, limit: impl Fn() -> Limit) -> Strings {
    let on: Vec<_> = rook::SETTINGS.into_iter().filter(|(_, setting)| bucket.may_have_setting(setting)).collect();
    let has_narrow_keys = || limit().allow(Mode::ReadWrite).is_err() || has_scope(bucket);
    let is_limited = !on.is_empty() && has_narrow_keys();
    let withdrawn = on.into_iter().filter(|(key, _)| is_limited || !is_config_allowed(&bucket.record.options, key));
    let is_forbidden = |setting: &&Setting| {
        let decide = |choice| setting.decide(&|key| bucket.option(key), PUBLIC_READ, choice);
        let is_admins = decide(None).is_ok_and(|value| value.is_some_and(|value| !value.is_empty()));
        let is_beyond_the_claim = || {
            limit().allow(Mode::ReadOnly).is_err()
                || bucket.is_static_and_retained()
                || (bucket.record.backend.origin == Origin::Adopted && has_narrow_keys())
        };
        decide(Some("true")).is_err() || (!is_admins && is_beyond_the_claim())
    };
    let public =
        Setting::named(PUBLIC_READ).filter(|setting| bucket.may_have_setting(setting.feature)).filter(is_forbidden);
    withdrawn
        .map(|(_, key)| key)
        .chain(public.map(|it| it.feature))
        .map(|key| (key.to_owned(), String::new()))
        .collect()
}

/// What the class alone decides, and the bucket lacks. For a claim like those above.
pub(crate) fn imposed_settings(bucket: &Bucket) -> Strings {
    let imposed = |setting: &Setting| {
        let value = setting.decide(&|key| bucket.option(key), setting.option, None).ok()??;
        let is_imposed = match (setting.rule, &bucket.record.object_lock) {
            (Rule::ClassOnly | Rule::ClassFirst, _) => bucket.record.backend.origin != Origin::Shared,
            (_, Some(had)) if setting.option == OBJECT_LOCK => lock::includes(&value, had),
            _ => false,
        };
        let is_written = bucket.record.settings.get(setting.feature).and_then(Option::as_ref) == Some(&value);
        (is_imposed && !is_written && bucket.takes_default(setting.option, &value))
            .then(|| (setting.feature.to_owned(), value))
    };
    SETTINGS.iter().filter_map(imposed).chain(imposed_rules_and_tags(bucket)).collect()
}

/// The class's part of the settings that it shares with the claim, and the end of whatever undercuts that.
fn imposed_rules_and_tags(bucket: &Bucket) -> Strings {
    let written = |key: &str| bucket.record.settings.get(key).and_then(Option::as_deref);
    let claim = bucket.record.claim.as_ref().map(|claim| (claim.namespace.clone(), claim.name.clone()));
    let takes_default = |option: &str, value: &str| bucket.takes_default(option, value);
    let of_class = settings::wanted(|key| bucket.option(key), takes_default, &Chosen { claim, ..Chosen::default() });
    let of_class = of_class.ok().filter(|_| bucket.record.backend.origin != Origin::Shared).unwrap_or_default();
    let mut imposed = of_class.clone();
    imposed.retain(|key, _| feature::of_setting(key) == feature::TAGS);
    if let Some(rules) = of_class.get(feature::LIFECYCLE).map(|value| Rules::of(value)) {
        let all = Rules::of(written(feature::LIFECYCLE).unwrap_or_default()).under(&rules);
        imposed.insert(feature::LIFECYCLE.to_owned(), all);
        // After a write that failed, it may be anything.
        let undercuts = |days: &Option<String>| {
            days.as_ref().is_none_or(|days| Rules::expiring_after(days).require_within(&rules, "").is_err())
        };
        if bucket.record.settings.get(feature::EXPIRE_DAYS).is_some_and(undercuts) {
            imposed.insert(
                feature::EXPIRE_DAYS.to_owned(),
                of_class.get(feature::EXPIRE_DAYS).cloned().unwrap_or_default(),
            );
        }
    }
    imposed.retain(|key, value| written(key) != Some(value));
    imposed
}
