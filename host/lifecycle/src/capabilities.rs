//! What a driver says that it can do, and the refusals that follow from it.

use bucketwright_api::{Api, Kind, Strings, record::Mode};
use bucketwright_driver::{Description, InputKind, feature};

use crate::{
    model::request::{MAX_PROTOCOL_BYTES, cut, protocol_name},
    options::{additional_config::Choices, rook, settings::SETTINGS},
    problem::Problem,
    reason::Reason,
};

#[derive(Clone, Copy)]
pub(crate) struct Capabilities<'a> {
    /// The BucketDriver's name.
    pub driver: &'a str,
    pub description: &'a Description,
}

pub(crate) fn lacks_feature(driver: &str, feature: &str, wanted_for: &str) -> Problem {
    Problem::unsupported(format!(
        "BucketDriver {driver} does not declare the feature {feature:?}. Remove {wanted_for}, or use another class"
    ))
}

/// The feature that a driver needs in order to give `mode`.
pub(crate) fn feature_for(mode: Mode) -> Option<&'static str> {
    match mode {
        Mode::ReadWrite => None,
        Mode::ReadOnly => Some(feature::READ_ONLY),
        Mode::WriteOnly => Some(feature::WRITE_ONLY),
    }
}

impl Capabilities<'_> {
    pub fn require_feature(self, name: &str, wanted_for: &str) -> Result<(), Problem> {
        if self.description.has(name) && (self.description.exports_settings || !feature::is_setting(name)) {
            return Ok(());
        }
        Err(lacks_feature(self.driver, name, wanted_for))
    }

    pub fn unsupported_modes(self) -> Vec<Mode> {
        let is_unsupported = |mode: &Mode| feature_for(*mode).is_some_and(|name| !self.description.has(name));
        [Mode::ReadOnly, Mode::WriteOnly].into_iter().filter(is_unsupported).collect()
    }

    /// Refuses the first of `wanted` that the driver can't set. Turning off what it never had needs nothing.
    pub fn require_settings(self, wanted: &Strings, choices: &Choices) -> Result<(), Problem> {
        for (key, value) in wanted.iter().filter(|(_, value)| !value.is_empty()) {
            let name = feature::of_setting(key);
            if let Some(setting) = SETTINGS.iter().find(|setting| setting.feature == name) {
                let field = choices.chosen.field(setting.option);
                [name]
                    .into_iter()
                    .chain((setting.needs)(value))
                    .try_for_each(|name| self.require_feature(name, field))?;
            } else if let Some((key, _)) = rook::SETTINGS.iter().find(|(_, setting)| *setting == name) {
                self.require_feature(name, &format!("spec.additionalConfig.{key}"))?;
            }
        }
        Ok(())
    }

    /// Those of the features for a key's scope that the driver lacks.
    pub fn unsupported_scopes(self) -> Vec<&'static str> {
        [feature::PREFIX, feature::KEEP_VERSIONS].into_iter().filter(|name| !self.description.has(name)).collect()
    }

    /// Refuses a parameter that the driver does not describe, or lacks one that it needs.
    pub fn check_parameters(self, kind: InputKind, parameters: &Strings) -> Result<(), Problem> {
        self.description.validate(kind, parameters).map_err(|why| {
            let is_unknown = parameters.keys().any(|key| !self.knows_parameter(key));
            let advice = if is_unknown {
                ". If a parameter only picks the store, list it in an entry of spec.aliases"
            } else {
                ""
            };
            let message = format!("The class's parameters don't suit BucketDriver {}: {why}{advice}", self.driver);
            Problem::new(Reason::UnknownParameter, message)
        })
    }

    pub fn knows_parameter(self, key: &str) -> bool {
        self.parameter_kinds(key).next().is_some()
    }

    /// A StorageClass has one map for buckets and accounts. This leaves out the keys that only `other` describes.
    pub fn without_parameters_of(self, other: InputKind, mut parameters: Strings) -> Strings {
        parameters.retain(|key, _| !self.knows_parameter(key) || self.parameter_kinds(key).any(|kind| kind != other));
        parameters
    }

    /// Checks a class's parameters, and gives those of `kind`.
    pub fn parameters(self, api: Api, kind: InputKind, mut parameters: Strings) -> Result<Strings, Problem> {
        if api.access_class() == Kind::Class(api) {
            let is_for_buckets = kind == InputKind::BucketParameter;
            let other = if is_for_buckets { InputKind::AccountParameter } else { InputKind::BucketParameter };
            parameters = self.without_parameters_of(other, parameters);
        }
        self.check_parameters(kind, &parameters).map(|()| parameters)
    }

    /// The driver's name for a protocol that it speaks; its first, if `spelling` is empty.
    pub fn require_protocol(self, spelling: &str) -> Result<String, Problem> {
        let (spoken, wanted) = (&self.description.protocols, protocol_name(spelling));
        let found = spoken.iter().find(|protocol| wanted.is_empty() || **protocol == wanted);
        found.filter(|_| spelling.len() <= MAX_PROTOCOL_BYTES).cloned().ok_or_else(|| {
            let (name, spoken, spelling) = (self.driver, spoken.join(", "), cut(spelling, 2 * MAX_PROTOCOL_BYTES));
            Problem::unsupported(format!(
                "BucketDriver {name} does not speak the protocol {spelling:?}. Ask for one of: {spoken}"
            ))
        })
    }

    fn parameter_kinds(self, key: &str) -> impl Iterator<Item = InputKind> {
        let named = self.description.inputs.iter().filter(move |input| input.name == key);
        named
            .map(|input| input.kind)
            .filter(|kind| matches!(kind, InputKind::BucketParameter | InputKind::AccountParameter))
    }
}
