//! The annotations that hold work or a deletion, and slips that look like an attempt at one.

use bucketwright_api::{
    Foreign, Strings,
    names::{self, option},
};

use crate::{item::Item, model::bucket::Bucket, options, problem::Problem, reason::Reason};

const MISPLACED: &str = "misplaced:";

pub(crate) fn refuse_if_paused(item: &Item) -> Result<(), Problem> {
    if !options::is_set(item, option::PAUSED) {
        return Ok(());
    }
    Err(Problem::new(
        Reason::Paused,
        format!("{} is paused. Remove its annotation {} to resume", item.key, option::PAUSED),
    ))
}

/// Why the deletion of a claim or Bucket may not begin.
pub(crate) fn refuse_if_held(item: &Item) -> Result<(), Problem> {
    refuse_if_paused(item)?;
    if !options::is_set(item, option::PROTECT) {
        return Ok(());
    }
    let message =
        format!("{} is protected. Remove its annotation {} to let the deletion go on", item.key, option::PROTECT);
    Err(Problem::new(Reason::Protected, message))
}

/// Like [`refuse_if_held`], for `bucket` or its claim. Where data would be lost, a misspelt or misplaced option holds too.
pub(crate) fn refuse_if_protected(item: &Item, bucket: &Bucket) -> Result<(), Problem> {
    refuse_if_held(item)?;
    if !bucket.is_to_be_destroyed() {
        return Ok(());
    }
    let is_unknown = |key: &str| options::check_keys(item.key.kind(), &item.name, [key]).is_err();
    match item.annotations().find(|(key, _)| is_unknown(key)) {
        Some((key, _)) => Err(slip(item, "annotation", key)),
        None => refuse_if_stray(item),
    }
}

/// For an access to a bucket that is about to be destroyed. Only a claim or Bucket can be protected.
pub(crate) fn refuse_if_misplaced(access: &Item) -> Result<(), Problem> {
    let is_protection = |key: &str| key.contains("protect");
    let annotated = access.annotations().find(|(key, _)| is_protection(key) && options::is_set(access, key));
    match (annotated, strays(access).find(|stray| is_protection(&stray.key.to_ascii_lowercase()))) {
        (Some((key, _)), _) => Err(slip(access, "annotation", key)),
        (None, Some(stray)) => Err(slip(access, place_of(stray), &stray.key)),
        (None, None) => Ok(()),
    }
}

/// Refuses an option that is set as a label, under a misspelt prefix, or under none.
pub(crate) fn refuse_if_stray(item: &Item) -> Result<(), Problem> {
    strays(item).next().map_or(Ok(()), |stray| Err(slip(item, place_of(stray), &stray.key)))
}

/// The strays of a class, in a form that can be kept among its options. None is ever taken for an option.
pub(crate) fn strays_as_options(class: &Item) -> impl Iterator<Item = (String, String)> {
    strays(class).map(|stray| (format!("{MISPLACED}{}", stray.key), stray.value.to_string()))
}

/// The keys and values that [`strays_as_options`] gave.
pub(crate) fn strays_among(options: &Strings) -> impl Iterator<Item = (&str, &str)> {
    options.iter().filter_map(|(key, value)| Some((key.strip_prefix(MISPLACED)?, value.as_str())))
}

pub(crate) fn strays(item: &Item) -> impl Iterator<Item = &Foreign> {
    let is_bare_protection = |key: &str| !key.contains('/') && key.to_ascii_lowercase().contains("protect");
    let is_bare_limit = |key: &str| {
        let limits = [
            option::ALLOWED_NAMESPACES,
            option::NAMESPACE_SELECTOR,
            option::NAMESPACE_MAX_BUCKETS,
            option::NAMESPACE_MAX_SIZE,
        ];
        limits.iter().any(|limit| limit.strip_prefix(names::PREFIX) == Some(key))
    };
    item.foreign().iter().filter(move |Foreign { key, value, .. }| {
        // `purge: "false"` protects, and `protect: "false"` does not.
        let is_off = key.to_ascii_lowercase().contains("protect") && value.trim().eq_ignore_ascii_case("false");
        !is_off && (names::resembles_prefix(key) || is_bare_protection(key) || is_bare_limit(key))
    })
}

fn place_of(stray: &Foreign) -> &'static str {
    if stray.is_label { "label" } else { "annotation" }
}

fn slip(item: &Item, place: &str, key: &str) -> Problem {
    let message = format!(
        "{} has the {place} {key}, which means nothing there and may have been meant to protect the data. Remove it to \
         let the deletion go on. To protect a claim or Bucket, give it the annotation {}",
        item.key,
        option::PROTECT
    );
    Problem::new(Reason::Protected, message)
}
