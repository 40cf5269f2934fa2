//! Quotas, versioning and expiry: the class gives defaults and ceilings, and a claim chooses within them.

use std::collections::BTreeMap;

use bucketwright_api::{
    Strings,
    names::{PREFIX, option::*},
};
use bucketwright_driver::feature;

use crate::{
    options::values::{boolean, duration, quantity, refuse},
    problem::Problem,
};

pub(crate) const KEYS: [&str; 4] = [MAX_SIZE, MAX_OBJECTS, VERSIONING, EXPIRE_AFTER];

/// Each option with its key in the driver interface.
pub(crate) const SETTINGS: [(&str, &str); 4] = [
    (MAX_SIZE, feature::MAX_BYTES),
    (MAX_OBJECTS, feature::MAX_OBJECTS),
    (VERSIONING, feature::VERSIONING),
    (EXPIRE_AFTER, feature::EXPIRE_DAYS),
];

/// Reads `value`, given under `key`, as the setting `option`. Larger always means more storage.
pub(crate) fn amount(option: &str, key: &str, value: &str) -> Result<u64, Problem> {
    const DAY: u64 = 86_400;
    match option {
        VERSIONING => boolean(key, value).map(u64::from),
        EXPIRE_AFTER => {
            let seconds = duration(key, value).map_or(0, |duration| duration.as_secs());
            let is_whole_days = seconds > 0 && seconds.is_multiple_of(DAY);
            is_whole_days.then_some(seconds / DAY).ok_or_else(|| refuse(key, value, "whole days, such as 30d"))
        }
        _ => {
            let amount = parse_size::parse_size(value.trim()).ok().filter(|amount| (1..1 << 63).contains(amount));
            amount.ok_or_else(|| refuse(key, value, "a quantity above zero, such as 1000, 16G or 6Gi"))
        }
    }
}

/// The settings to manage, as the driver interface spells them. `chosen` is the claim's, by option, and `fields`
/// says where it made a choice other than in the option's annotation. `takes_default` is asked, with the option and the
/// value, about each setting that the claim leaves open.
pub(crate) fn wanted<'a>(
    class: impl Fn(&str) -> Option<&'a str>,
    takes_default: impl Fn(&str, &str) -> bool,
    chosen: &Strings,
    fields: &Strings,
) -> Result<Strings, Problem> {
    let mut wanted = Strings::new();
    for (option, setting) in SETTINGS {
        let from_class = |key: &str| {
            class(key).map(|text| Ok((amount(option, key, text).map_err(Problem::by_admin)?, text))).transpose()
        };
        let default = from_class(option)?;
        // A quota that any claim could raise would be none, so without a ceiling the default is one.
        let is_quota = matches!(option, MAX_SIZE | MAX_OBJECTS);
        let ceiling = from_class(&format!("{option}{CEILING_SUFFIX}"))?.or(default.filter(|_| is_quota));
        let field = fields.get(option).map_or(option, String::as_str);
        let choice = chosen.get(option).map(|text| Ok((amount(option, field, text)?, text.as_str()))).transpose()?;
        // No quota and no expiry are above any ceiling, while no versioning is below it.
        let Some((value, text)) = choice.or(default).or(ceiling.filter(|_| option != VERSIONING)) else { continue };
        if let Some((_, most)) = ceiling.filter(|(most, _)| value > *most) {
            return Err(Problem::invalid(format!("{field} is {text}, and the class allows at most {most}. Lower it")));
        }
        let spelt = match (option, value) {
            (VERSIONING, 0) => String::new(),
            (VERSIONING, _) => "true".to_owned(),
            _ => value.to_string(),
        };
        if choice.is_some() || takes_default(option, &spelt) {
            wanted.insert(setting.to_owned(), spelt);
        }
    }
    Ok(wanted)
}

/// Each quota that has a ceiling, as its option, its key in the driver interface, and the ceiling.
pub(crate) fn quota_ceilings<'a>(
    class: impl Fn(&str) -> Option<&'a str>,
) -> impl Iterator<Item = (&'static str, &'static str, u64)> {
    SETTINGS.into_iter().filter(|(option, _)| matches!(*option, MAX_SIZE | MAX_OBJECTS)).filter_map(
        move |(option, setting)| {
            let text = class(&format!("{option}{CEILING_SUFFIX}")).or_else(|| class(option))?;
            Some((option, setting, amount(option, option, text).ok()?))
        },
    )
}

/// The choices that lead to the `applied` settings, which leaves out what the class would give anyway.
pub(crate) fn chosen<'a>(
    class: impl Fn(&str) -> Option<&'a str>,
    takes_default: impl Fn(&str, &str) -> bool,
    applied: &BTreeMap<String, Option<String>>,
) -> Strings {
    let defaults = wanted(class, takes_default, &Strings::new(), &Strings::new()).unwrap_or_default();
    let choice = |(option, setting): (&str, &str)| {
        let value = applied.get(setting)?.as_ref().filter(|value| defaults.get(setting) != Some(value))?;
        Some((option.to_owned(), as_option(option, value)))
    };
    SETTINGS.into_iter().filter_map(choice).collect()
}

/// The `applied` settings as a user would write them, without the prefix of their options.
pub(crate) fn in_force(applied: &BTreeMap<String, Option<String>>) -> Strings {
    let show = |(option, setting): (&str, &str)| {
        let value = applied.get(setting)?.as_ref()?;
        let size = value.parse().ok().filter(|_| option == MAX_SIZE).map(quantity);
        Some((option.trim_start_matches(PREFIX).to_owned(), size.unwrap_or_else(|| as_option(option, value))))
    };
    SETTINGS.into_iter().filter_map(show).collect()
}

fn as_option(option: &str, value: &str) -> String {
    match option {
        VERSIONING => (!value.is_empty()).to_string(),
        EXPIRE_AFTER => format!("{value}d"),
        _ => value.to_owned(),
    }
}

/// The quota among settings that are spelt for the driver interface.
pub(crate) fn quota_in(settings: &Strings) -> Option<u64> {
    settings.get(feature::MAX_BYTES)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(class: &[(&'static str, &'static str)], chosen: Option<&str>) -> Result<Option<String>, Problem> {
        let chosen = chosen.map(|value| (MAX_SIZE.to_owned(), value.to_owned())).into_iter().collect();
        let class = |key: &str| class.iter().find(|(name, _)| key.ends_with(name)).map(|(_, value)| *value);
        wanted(class, |_, _| true, &chosen, &Strings::new()).map(|mut wanted| wanted.remove(feature::MAX_BYTES))
    }

    #[test]
    fn sizes_are_read_as_kubernetes_quantities() {
        for (text, bytes) in [("16G", "16000000000"), ("6Gi", "6442450944"), ("1000", "1000"), (" 1.5Ki", "1536")] {
            assert_eq!(size(&[], Some(text)), Ok(Some(bytes.to_owned())));
        }
        for text in ["0", "-1", "lots", "", "1,5G"] {
            assert!(size(&[], Some(text)).is_err(), "{text}");
        }
    }

    #[test]
    fn a_claim_chooses_within_the_class() {
        let both = [("max-size", "100"), ("max-size-ceiling", "500")];
        assert_eq!(size(&[], None), Ok(None));
        assert_eq!(size(&both, None), Ok(Some("100".into())));
        assert_eq!(size(&both, Some("500")), Ok(Some("500".into())));
        assert!(size(&both, Some("501")).unwrap_err().message.contains("at most 500"));
        assert_eq!(size(&both[1..], None), Ok(Some("500".into())), "a ceiling alone is also the default");
        assert!(size(&both[..1], Some("101")).is_err(), "a default alone is also the ceiling");
    }

    #[test]
    fn choices_are_recovered_from_what_was_applied() {
        let class = |key: &str| {
            [(VERSIONING, "true"), (MAX_SIZE, "1Ki")].into_iter().find(|(name, _)| *name == key).map(|(_, value)| value)
        };
        let choices = [(VERSIONING, "false"), (EXPIRE_AFTER, "365d"), (MAX_OBJECTS, "7")];
        let choices = Strings::from(choices.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let applied = wanted(class, |_, _| true, &choices, &Strings::new())
            .unwrap()
            .into_iter()
            .map(|(key, value)| (key, Some(value)))
            .collect();
        assert_eq!(chosen(class, |_, _| true, &applied), choices);
    }

    #[test]
    fn expiry_is_in_whole_days() {
        assert_eq!(amount(EXPIRE_AFTER, "key", "48h"), Ok(2));
        assert!(amount(EXPIRE_AFTER, "key", "36h").is_err() && amount(EXPIRE_AFTER, "key", "30").is_err());
    }
}
