//! Putting a class's defaults and limits together with what a claim chooses.

use std::collections::BTreeMap;

use bucketwright_api::{
    Strings,
    names::{PREFIX, option::*},
};
use bucketwright_driver::feature;

use crate::{
    options::settings::{
        lifecycle::Rules,
        table::{Bounds, Open, Rule, SETTINGS, Setting},
        tags,
    },
    problem::Problem,
};

/// Values go into the Bucket's record, which must stay small enough to write.
const MAX_TEXT_BYTES: usize = 8192;

/// What a claim asks for.
#[derive(Default)]
pub(crate) struct Chosen {
    /// A user's text, by option.
    pub settings: Strings,
    /// By option, the field that a setting came from, if that is not its annotation.
    pub fields: Strings,
    /// The claim's namespace and name.
    pub claim: Option<(String, String)>,
}

impl Chosen {
    pub fn field<'a>(&'a self, option: &'a str) -> &'a str {
        self.fields.get(option).map_or(option, String::as_str)
    }

    pub fn has(&self, option: &str) -> bool {
        self.settings.contains_key(option)
    }
}

/// A value, and the text that it was read from.
type Given<'a> = Option<(String, &'a str)>;

impl Setting {
    pub fn value_of(&self, field: &str, text: &str) -> Result<String, Problem> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Problem::invalid(format!("{field} is longer than {MAX_TEXT_BYTES} bytes. Shorten it")));
        }
        (self.read)(field, text)
    }

    /// The value that the class and the claim lead to, if either has a say.
    pub fn decide<'a>(
        &self,
        class: &impl Fn(&str) -> Option<&'a str>,
        field: &str,
        text: Option<&str>,
    ) -> Result<Option<String>, Problem> {
        let of_class = |key: &str| {
            class(key).map(|text| Ok((self.value_of(key, text).map_err(Problem::by_admin)?, text))).transpose()
        };
        let (default, choice): (Given<'_>, Given<'_>) =
            (of_class(self.option)?, text.map(|text| Ok((self.value_of(field, text)?, text))).transpose()?);
        match (self.rule, default, choice) {
            (Rule::Within(bounds), default, choice) => {
                self.bounded(bounds, [default, of_class(&self.ceiling())?, choice], field)
            }
            (Rule::Merged(merge), Some((default, _)), Some((choice, _))) => merge(&default, field, &choice).map(Some),
            (Rule::ClassFirst, Some((default, _)), Some((choice, _))) if choice != default => Err(Problem::invalid(
                format!("The class sets {}, and has the last word. Remove {field} from the claim", self.option),
            )),
            (Rule::ClassOnly, default, _) => Ok(default.map(|(value, _)| value)),
            (_, default, choice) => Ok(choice.or(default).map(|(value, _)| value)),
        }
    }

    fn bounded(
        &self,
        bounds: Bounds,
        [default, ceiling, choice]: [Given<'_>; 3],
        field: &str,
    ) -> Result<Option<String>, Problem> {
        let ceiling = ceiling.or(default.clone().filter(|_| bounds.without_ceiling != Open::Anything));
        let given = choice.or(default.clone()).or(ceiling.clone().filter(|_| bounds.ceiling_is_default));
        let Some((value, text)) = given else { return Ok(None) };
        let message = match (ceiling, default.filter(|_| bounds.default_is_floor)) {
            (Some((most, allowed)), _) if !(bounds.includes)(&most, &value) => {
                format!("{field} is {text}, and the class allows at most {allowed}. Lower it")
            }
            (None, _) if bounds.without_ceiling == Open::OnlyUpToDefault && !value.is_empty() => {
                format!(
                    "The class does not let a claim set {field}. Remove it, or have an admin set {} on the class",
                    self.ceiling()
                )
            }
            (_, Some((least, needed))) if !(bounds.includes)(&value, &least) => {
                format!("{field} is {text}, and the class needs at least {needed}. Raise it or remove it")
            }
            _ => return Ok(Some(value)),
        };
        Err(Problem::invalid(message))
    }

    /// Its value among the `applied` settings. Tags that are keys of `except` are left out.
    fn applied(&self, applied: &BTreeMap<String, Option<String>>, except: &Strings) -> Option<String> {
        if self.option == TAGS { tags::gather(applied, except) } else { applied.get(self.feature)?.clone() }
    }
}

/// The settings to manage, by their keys in the driver interface. `takes_default` is asked, with the option and the
/// value, about each setting that the claim leaves open.
pub(crate) fn wanted<'a>(
    class: impl Fn(&str) -> Option<&'a str>,
    takes_default: impl Fn(&str, &str) -> bool,
    chosen: &Chosen,
) -> Result<Strings, Problem> {
    let mut wanted = Strings::new();
    let (namespace, claim) = chosen.claim.as_ref().map_or(("any", "any"), |(namespace, name)| (namespace, name));
    for setting in &SETTINGS {
        let (option, text) = (setting.option, chosen.settings.get(setting.option).map(String::as_str));
        let value = setting.decide(&class, chosen.field(option), text)?;
        match value.filter(|value| text.is_some() || takes_default(option, value)) {
            Some(value) if option == TAGS => wanted.extend(tags::spread(&value, namespace, claim)?),
            Some(value) => _ = wanted.insert(setting.feature.to_owned(), value),
            None => {}
        }
    }
    if let (Some(days), Some(lifecycle)) =
        (wanted.get(feature::EXPIRE_DAYS).filter(|_| chosen.has(EXPIRE_AFTER)), Setting::named(LIFECYCLE))
    {
        let of_class = Rules::of(&lifecycle.decide(&class, LIFECYCLE, None)?.unwrap_or_default());
        Rules::expiring_after(days).require_within(&of_class, EXPIRE_AFTER)?;
    }
    Ok(wanted)
}

/// Each quota that has a ceiling, with that ceiling.
pub(crate) fn quota_ceilings<'a>(
    class: impl Fn(&str) -> Option<&'a str>,
) -> impl Iterator<Item = (&'static Setting, u64)> {
    [MAX_SIZE, MAX_OBJECTS].into_iter().filter_map(Setting::named).filter_map(move |setting| {
        let text = class(&setting.ceiling()).or_else(|| class(setting.option))?;
        Some((setting, setting.value_of(setting.option, text).ok()?.parse().ok()?))
    })
}

/// The choices that lead to the `applied` settings, which leaves out what the class would give anyway.
pub(crate) fn chosen<'a>(
    class: impl Fn(&str) -> Option<&'a str>,
    takes_default: impl Fn(&str, &str) -> bool,
    applied: &BTreeMap<String, Option<String>>,
) -> Strings {
    let defaults = wanted(class, takes_default, &Chosen::default()).unwrap_or_default();
    let choice = |setting: &Setting| {
        let value = setting.applied(applied, &defaults).filter(|value| defaults.get(setting.feature) != Some(value))?;
        // The record keeps a lock. Public reads stay off, where the class would turn them on.
        let is_carried = match setting.option {
            OBJECT_LOCK => false,
            PUBLIC_READ => value.is_empty() && defaults.contains_key(setting.feature),
            _ => setting.is_for_claims(),
        };
        let text = match (setting.option, defaults.get(setting.feature)) {
            (MAX_SIZE, _) => value,
            (LIFECYCLE, Some(of_class)) => (setting.write)(&Rules::of(&value).without(&Rules::of(of_class))),
            _ => (setting.write)(&value),
        };
        (is_carried && !text.is_empty()).then(|| (setting.option.to_owned(), text))
    };
    SETTINGS.iter().filter_map(choice).collect()
}

/// The `applied` settings as a user would write them, without the prefix of their options.
pub fn in_force(applied: &BTreeMap<String, Option<String>>) -> Strings {
    let show = |setting: &Setting| {
        let text = (setting.write)(&setting.applied(applied, &Strings::new())?);
        (!text.is_empty()).then(|| (setting.option.trim_start_matches(PREFIX).to_owned(), text))
    };
    SETTINGS.iter().filter_map(show).collect()
}

/// The quota among settings that are spelt for the driver interface.
pub(crate) fn quota_in(settings: &Strings) -> Option<u64> {
    settings.get(feature::MAX_BYTES)?.parse().ok()
}
