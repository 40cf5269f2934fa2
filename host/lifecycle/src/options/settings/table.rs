//! Every setting. A new one is a row here, a name in the driver interface, and its drivers' code.

use bucketwright_api::names::option::*;
use bucketwright_driver::feature;

use crate::{
    options::settings::{cors, lifecycle, lock, scalars, tags},
    problem::Problem,
};

/// A *value* is in the one form that drivers get and give back. The empty value is off.
pub(crate) struct Setting {
    pub option: &'static str,
    /// Also its key in the driver interface.
    pub feature: &'static str,
    /// From the field's name and a user's text to a value.
    pub read: fn(&str, &str) -> Result<String, Problem>,
    /// From a value to a user's text.
    pub write: fn(&str) -> String,
    pub rule: Rule,
    /// The further features that a value needs.
    pub needs: fn(&str) -> Vec<&'static str>,
    /// It can destroy or expose data, so no default brings it to a bucket that was there before.
    pub is_risky: bool,
}

/// How a claim's value and its class's go together.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// The claim chooses, up to the class's `-ceiling`.
    Within(Bounds),
    /// From the class's value, and the claim's field and value, to the two together.
    Merged(fn(&str, &str, &str) -> Result<String, Problem>),
    /// The claim chooses unless the class has.
    ClassFirst,
    ClassOnly,
}

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    /// Whether the first value allows the second.
    pub includes: fn(&str, &str) -> bool,
    pub without_ceiling: Open,
    /// For a setting of which none is more than any.
    pub ceiling_is_default: bool,
    /// The claim can't go below the class's value either.
    pub default_is_floor: bool,
}

/// What a claim may choose where its class has no ceiling.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Open {
    Anything,
    /// Anything if there is no default. A quota that any claim could raise would be none.
    UpToDefault,
    /// Nothing if there is no default.
    OnlyUpToDefault,
}

const NUMBER: Bounds = Bounds {
    includes: scalars::is_at_least,
    without_ceiling: Open::Anything,
    ceiling_is_default: true,
    default_is_floor: false,
};
const QUOTA: Rule = Rule::Within(Bounds { without_ceiling: Open::UpToDefault, ..NUMBER });
const SWITCH: Bounds = Bounds { includes: |most, value| value <= most, ceiling_is_default: false, ..NUMBER };

const fn row(
    option: &'static str,
    feature: &'static str,
    read: fn(&str, &str) -> Result<String, Problem>,
    rule: Rule,
) -> Setting {
    Setting { option, feature, read, write: str::to_owned, rule, needs: |_| Vec::new(), is_risky: false }
}

pub(crate) static SETTINGS: [Setting; 10] = [
    Setting { write: scalars::write_size, ..row(MAX_SIZE, feature::MAX_BYTES, scalars::read_quantity, QUOTA) },
    row(MAX_OBJECTS, feature::MAX_OBJECTS, scalars::read_quantity, QUOTA),
    Setting {
        write: scalars::write_switch,
        ..row(VERSIONING, feature::VERSIONING, scalars::read_switch, Rule::Within(SWITCH))
    },
    Setting {
        write: |days| format!("{days}d"),
        is_risky: true,
        ..row(
            EXPIRE_AFTER,
            feature::EXPIRE_DAYS,
            |key, text| Ok(scalars::days(key, text)?.to_string()),
            Rule::Within(NUMBER),
        )
    },
    Setting {
        write: |value| format!("{value}d"),
        ..row(
            OBJECT_LOCK,
            feature::OBJECT_LOCK,
            lock::read,
            Rule::Within(Bounds {
                includes: lock::includes,
                without_ceiling: Open::OnlyUpToDefault,
                default_is_floor: true,
                ..SWITCH
            }),
        )
    },
    Setting { write: tags::write, ..row(TAGS, feature::TAGS, tags::read, Rule::Merged(tags::merge)) },
    row(ENCRYPTION, feature::ENCRYPTION, scalars::read_encryption, Rule::ClassOnly),
    row(CORS, feature::CORS, cors::read, Rule::ClassFirst),
    Setting {
        write: scalars::write_switch,
        is_risky: true,
        ..row(
            PUBLIC_READ,
            feature::PUBLIC_READ,
            scalars::read_switch,
            Rule::Within(Bounds { without_ceiling: Open::OnlyUpToDefault, ..SWITCH }),
        )
    },
    Setting {
        write: lifecycle::write,
        needs: lifecycle::features,
        is_risky: true,
        ..row(LIFECYCLE, feature::LIFECYCLE, lifecycle::read, Rule::Merged(lifecycle::merge))
    },
];

impl Setting {
    pub fn named(option: &str) -> Option<&'static Self> {
        SETTINGS.iter().find(|setting| setting.option == option)
    }

    /// The setting that `key` is the option or the ceiling of.
    pub fn of_key(key: &str) -> Option<&'static Self> {
        let bounded = || Self::named(key.strip_suffix(CEILING_SUFFIX)?).filter(|it| matches!(it.rule, Rule::Within(_)));
        Self::named(key).or_else(bounded)
    }

    pub fn ceiling(&self) -> String {
        format!("{}{CEILING_SUFFIX}", self.option)
    }

    pub fn is_for_claims(&self) -> bool {
        !matches!(self.rule, Rule::ClassOnly)
    }
}
