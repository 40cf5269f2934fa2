//! Reading YAML and JSON files strictly. An error gives the place and quotes no value, which could be a secret.

use std::collections::BTreeMap;

use anyhow::{Context, Error, Result, anyhow, bail};
use bucketwright_driver::Pairs;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Error as YamlError, Options};

fn options() -> Options {
    serde_saphyr::options! { with_snippet: false, reject_unsupported_tags: true }
}

pub(crate) fn explain(error: YamlError) -> Error {
    let line = error.location().map_or(0, |location| location.line());
    match error.without_snippet() {
        YamlError::DuplicateMappingKey { key, .. } => {
            anyhow!("line {line} repeats the key {:?}; keep one of them", key.as_deref().unwrap_or_default())
        }
        YamlError::UnsupportedTag { .. } => {
            anyhow!("YAML reads the ! on line {line} as a tag; put the value in quotes")
        }
        YamlError::UnknownAnchor { .. } => {
            anyhow!("YAML reads the * on line {line} as an alias; put the value in quotes")
        }
        _ => error.into(),
    }
}

pub(super) fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    serde_saphyr::from_multiple_with_options(text, options()).map_err(explain)
}

/// One `key: value` for each entry, with each value as it was typed.
pub(super) fn pairs(text: &str) -> Result<Pairs> {
    let map: Option<BTreeMap<String, Option<String>>> =
        serde_saphyr::from_str_with_options(text, options()).map_err(explain)?;
    Ok(map.into_iter().flatten().filter_map(|(key, value)| Some((key, value?))).collect())
}

/// A password that starts with `&` would lose its first word.
pub(super) fn refuse_anchors(text: &str) -> Result<()> {
    let options = serde_saphyr::options! { with_snippet: false, budget: serde_saphyr::budget! { max_anchors: 0 } };
    match serde_saphyr::from_str_with_options::<serde::de::IgnoredAny>(text, options) {
        Err(YamlError::Budget { breach: serde_saphyr::budget::BudgetBreach::Anchors { .. }, location }) => {
            bail!("YAML reads the & on line {} as an anchor; put the value in quotes", location.line())
        }
        _ => Ok(()),
    }
}

/// Refuses a field that `T` does not have, by its path.
pub(super) fn strictly<'a, T: Deserialize<'a>>(value: &'a Value, what: &str) -> Result<T> {
    let mut unknown = Vec::new();
    // An optional field's path has a `?` in it.
    let mut note = |path: serde_ignored::Path<'_>| unknown.push(path.to_string().replace(".?", ""));
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    if !unknown.is_empty() {
        bail!("{what} has no field {}; correct the spelling or remove it", unknown.join(", and no field "));
    }
    parsed.with_context(|| format!("{what} is not valid"))
}
