//! Labels and annotations that are asked for on the objects that we make.

use bucketwright_api::{
    Meta, Strings, is_object_name,
    names::{self, option::*},
};
use serde::Serialize;

use crate::{options::values::pairs, problem::Problem};

const MAX_REQUEST_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Metadata {
    pub labels: Strings,
    pub annotations: Strings,
}

impl Metadata {
    /// What every object that we make for `item` gets. Where both give a key, the class's wins.
    pub fn read(class_options: &Strings, item: &Meta) -> Result<Self, Problem> {
        let mut metadata = Self::default();
        for option in [EXTRA_LABELS, EXTRA_ANNOTATIONS] {
            if let Some(value) = item.annotation(option) {
                check_size(option, value)?;
                metadata.add(option, value)?;
            }
            class_options.get(option).map_or(Ok(()), |value| metadata.add(option, value)).map_err(Problem::by_admin)?;
        }
        Ok(metadata)
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }

    /// `option` is one of the four that hold labels or annotations.
    pub fn add(&mut self, option: &str, value: &str) -> Result<(), Problem> {
        let (pairs, is_labels) = (pairs(option, value)?, [EXTRA_LABELS, SECRET_LABELS].contains(&option));
        if pairs.keys().any(|name| name.starts_with(names::PREFIX)) {
            let message = format!("{option} can't set names that start with {}. Remove those", names::PREFIX);
            return Err(Problem::invalid(message));
        }
        pairs.iter().try_for_each(|(name, value)| check_syntax(option, name, is_labels.then_some(value)))?;
        if is_labels { &mut self.labels } else { &mut self.annotations }.extend(pairs);
        Ok(())
    }
}

/// For a tenant's value, before it is parsed.
pub(crate) fn check_size(option: &str, value: &str) -> Result<(), Problem> {
    if value.len() <= MAX_REQUEST_BYTES {
        return Ok(());
    }
    Err(Problem::invalid(format!("{option} is longer than {MAX_REQUEST_BYTES} bytes. Shorten it")))
}

pub(crate) fn is_label_value(word: &str) -> bool {
    let has_good_ends = word.trim_matches(['-', '_', '.']) == word;
    word.len() <= 63 && has_good_ends && word.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c))
}

pub(crate) fn is_label_name(name: &str) -> bool {
    let (prefix, last) = name.split_once('/').map_or((None, name), |(prefix, last)| (Some(prefix), last));
    !last.is_empty() && is_label_value(last) && prefix.is_none_or(is_object_name)
}

/// The API server would refuse the whole Secret, and only after its key was made.
fn check_syntax(option: &str, name: &str, label_value: Option<&str>) -> Result<(), Problem> {
    let wrong = if is_label_name(name) { label_value.filter(|value| !is_label_value(value)) } else { Some(name) };
    let Some(wrong) = wrong else { return Ok(()) };
    Err(Problem::invalid(format!(
        "{option} has {wrong:?}, which Kubernetes does not accept there. Use up to 63 letters and digits, with dashes, \
         dots or underscores between them"
    )))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(requested: &str) -> Result<Metadata, Problem> {
        let item = serde_json::from_value(json!({"annotations": {EXTRA_LABELS: requested}})).unwrap();
        Metadata::read(&Strings::from([(EXTRA_LABELS.into(), "team=class".into())]), &item)
    }

    #[test]
    fn the_class_wins() {
        assert_eq!(json!(read("team=own, tier=web").unwrap().labels), json!({"team": "class", "tier": "web"}));
    }

    #[test]
    fn a_bad_request_is_refused_for_its_first_fault() {
        for (requested, said) in [
            ("{".repeat(MAX_REQUEST_BYTES + 1).as_str(), "longer than"),
            ("{", "KEY=VALUE"),
            ("bucketwright.io/managed=false", "can't set"),
            ("a b=c", "\"a b\""),
            ("a=b c", "\"b c\""),
        ] {
            let refusal = read(requested).unwrap_err().message;
            assert!(refusal.contains(said), "{refusal}");
        }
    }
}
