//! Tags. Their value is a JSON object, and each tag then becomes a key of its own in the driver interface.

use std::collections::BTreeMap;

use bucketwright_api::{
    Strings,
    names::{option::TAGS, resembles_prefix},
};
use bucketwright_driver::feature::TAG_KEY_START;
use serde_json::json;

use crate::{model::request::cut, options::values::pairs, problem::Problem};

/// A class and a claim can each have this many. With our mark, that leaves others some of S3's 50.
const MOST_TAGS: usize = 20;
const MAX_KEY_BYTES: usize = 128;
const MAX_VALUE_BYTES: usize = 256;

/// What every store takes in a tag.
fn is_plain(text: &str, most: usize) -> bool {
    (1..=most).contains(&text.len())
        && text.trim() == text
        && text.bytes().all(|c| c.is_ascii_alphanumeric() || b" +-=._:/@".contains(&c))
}

fn expand(value: &str, namespace: &str, claim: &str) -> String {
    value.replace("{namespace}", namespace).replace("{claim}", claim)
}

pub(super) fn read(field: &str, text: &str) -> Result<String, Problem> {
    let tags = pairs(field, text)?;
    if tags.len() > MOST_TAGS {
        return Err(Problem::invalid(format!("{field} has more than {MOST_TAGS} tags. Remove some")));
    }
    for (key, value) in &tags {
        if resembles_prefix(key) || key.to_ascii_lowercase().starts_with("aws:") {
            return Err(Problem::invalid(format!(
                "{field} has the tag {:?}, whose name is reserved. Choose another",
                cut(key, 130)
            )));
        } else if !is_plain(key, MAX_KEY_BYTES) || !is_plain(&expand(value, "a", "a"), MAX_VALUE_BYTES) {
            return Err(Problem::invalid(format!(
                "{field} can't have the tag {:?} with the value {:?}. Use letters, digits, spaces and +-=._:/@, \
                 from 1 to {MAX_KEY_BYTES} in a name and {MAX_VALUE_BYTES} in a value. A value may hold {{namespace}} and {{claim}}",
                cut(key, 130),
                cut(value, 260)
            )));
        }
    }
    Ok(json!(tags).to_string())
}

fn parse(value: &str) -> Strings {
    serde_json::from_str(value).unwrap_or_default()
}

pub(super) fn write(value: &str) -> String {
    let tags = parse(value);
    // Such a name would be cut at its `=`.
    if tags.keys().any(|key| key.contains('=')) {
        return value.to_owned();
    }
    tags.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

/// The class wins, also over a name that differs only in case.
pub(super) fn merge(of_class: &str, _: &str, of_claim: &str) -> Result<String, Problem> {
    let (of_class, mut tags) = (parse(of_class), parse(of_claim));
    tags.retain(|key, _| !of_class.keys().any(|taken| taken.eq_ignore_ascii_case(key)));
    tags.extend(of_class);
    Ok(json!(tags).to_string())
}

/// A key for each tag, with its placeholders filled in.
pub(super) fn spread(value: &str, namespace: &str, claim: &str) -> Result<Strings, Problem> {
    let fill = |(key, value): (String, String)| match expand(&value, namespace, claim) {
        filled if filled.len() <= MAX_VALUE_BYTES => Ok((format!("{TAG_KEY_START}{key}"), filled)),
        _ => Err(Problem::invalid(format!(
            "With this claim's name, the tag {key} of {TAGS} is longer than {MAX_VALUE_BYTES} bytes. Shorten one"
        ))),
    };
    parse(value).into_iter().map(fill).collect()
}

/// The value of the tags among `applied`, but for those that are also keys of `except`.
pub(super) fn gather(applied: &BTreeMap<String, Option<String>>, except: &Strings) -> Option<String> {
    let own = applied.iter().filter(|(key, _)| !except.contains_key(*key));
    let tags: BTreeMap<_, _> =
        own.filter_map(|(key, value)| Some((key.strip_prefix(TAG_KEY_START)?, value.as_ref()?))).collect();
    (!tags.is_empty()).then(|| json!(tags).to_string())
}
