use std::collections::BTreeMap;
use std::num::NonZeroU64;

use crate::{Error, Pairs, Result, feature};

/// A bucket setting with its value. `None` and `false` mean off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Setting {
    /// A hard quota on size.
    MaxBytes(Option<u64>),
    /// A hard quota on the number of objects.
    MaxObjects(Option<u64>),
    /// Whether old versions are kept.
    Versioning(bool),
    /// Objects older than this many days are removed.
    ExpireDays(Option<u64>),
}

pub(crate) fn unsupported(key: &str) -> Error {
    Error::needs_change("UnsupportedSetting", format!("this store has no {key} setting; remove it"))
}

impl Setting {
    /// The error for a setting that the driver does not declare.
    pub fn unsupported(self) -> Error {
        unsupported(&self.to_pair().0)
    }

    pub(crate) fn to_pair(self) -> (String, String) {
        let text = |number: Option<u64>| number.map(|number| number.to_string());
        let (key, value) = match self {
            Self::MaxBytes(bytes) => (feature::MAX_BYTES, text(bytes)),
            Self::MaxObjects(objects) => (feature::MAX_OBJECTS, text(objects)),
            Self::Versioning(on) => (feature::VERSIONING, on.then(|| on.to_string())),
            Self::ExpireDays(days) => (feature::EXPIRE_DAYS, text(days)),
        };
        (key.to_owned(), value.unwrap_or_default())
    }

    /// Keys that a later host may add are left out, as the interface asks.
    pub(crate) fn parse_all(pairs: &Pairs) -> Result<Vec<Self>> {
        // Collecting would link in a further copy of the sort.
        let mut last_values = BTreeMap::new();
        last_values.extend(pairs.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        last_values.into_iter().filter_map(|(key, value)| Self::parse(key, value)).collect()
    }

    pub(crate) fn parse(key: &str, value: &str) -> Option<Result<Self>> {
        let invalid = |form| Error::needs_change("InvalidSetting", format!("{key} must be {form}, not {value:?}"));
        let number = || match value.parse::<NonZeroU64>() {
            Ok(number) => Ok(Some(number.get())),
            Err(_) if value.is_empty() => Ok(None),
            Err(_) => Err(invalid("a whole number above zero")),
        };
        Some(match key {
            feature::MAX_BYTES => number().map(Self::MaxBytes),
            feature::MAX_OBJECTS => number().map(Self::MaxObjects),
            feature::EXPIRE_DAYS => number().map(Self::ExpireDays),
            feature::VERSIONING if matches!(value, "true" | "") => Ok(Self::Versioning(value == "true")),
            feature::VERSIONING => Err(invalid("true or empty")),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pairs;

    #[test]
    fn empty_is_off_and_the_last_value_counts() {
        let given = pairs([("max-bytes", "1"), ("max-bytes", "2"), ("versioning", ""), ("from-a-later-host", "x")]);
        assert_eq!(Setting::parse_all(&given).unwrap(), [Setting::MaxBytes(Some(2)), Setting::Versioning(false)]);
    }

    #[test]
    fn a_bad_value_never_turns_a_setting_off() {
        for pair in [("max-bytes", "0"), ("max-objects", "-1"), ("expire-days", "1d"), ("versioning", "yes")] {
            assert_eq!(Setting::parse_all(&pairs([pair])).unwrap_err().reason, "InvalidSetting");
        }
    }
}
