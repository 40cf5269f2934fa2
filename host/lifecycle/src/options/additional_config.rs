//! What a claim's owner asks for: settings by annotation and, on an ObjectBucketClaim, by `additionalConfig`.

use bucketwright_api::{Meta, Strings, names::option::*};

use crate::{
    options::{settings, values::list},
    problem::Problem,
};

/// The driver's parameters go into the Bucket's record and into every AccessRecord, which must stay small enough to write.
const MAX_VALUE_BYTES: usize = 4096;

/// As in Rook.
const ALLOWED_BY_DEFAULT: &str = "maxSize,maxObjects";

/// Rook's first two are quotas on the user and its others on the bucket. A claim has one bucket, so they mean the same.
const SETTINGS: [(&str, &str); 4] = [
    ("maxSize", MAX_SIZE),
    ("maxObjects", MAX_OBJECTS),
    ("bucketMaxSize", MAX_SIZE),
    ("bucketMaxObjects", MAX_OBJECTS),
];

#[derive(Default)]
pub(crate) struct Choices {
    /// By option.
    pub settings: Strings,
    /// By option, the field of `additionalConfig` that a setting came from.
    pub fields: Strings,
    /// For the driver.
    pub parameters: Strings,
    /// Says which key of `additionalConfig` has no effect.
    pub ignored: Option<Problem>,
}

impl Choices {
    pub fn read(claim: &Meta, config: &Strings, allowed: Option<&str>) -> Self {
        let allowed = allowed.unwrap_or(ALLOWED_BY_DEFAULT);
        let mut choices = Self::default();
        // In reverse, so that the bucket's quota wins over the user's.
        for (key, value) in config.iter().rev() {
            if !list(allowed).any(|name| name == key) {
                choices.ignored = Some(Problem::unsupported(format!(
                    "The StorageClass does not allow spec.additionalConfig.{key}. Remove it, or have an admin add it to \
                     {ALLOW_CONFIG}, which is now {allowed:?}"
                )));
            } else if value.len() > MAX_VALUE_BYTES {
                let message = format!("spec.additionalConfig.{key} is longer than {MAX_VALUE_BYTES} bytes. Shorten it");
                choices.ignored = Some(Problem::invalid(message));
            } else if let Some((_, option)) = SETTINGS.iter().find(|(name, _)| name == key) {
                choices.settings.insert((*option).to_owned(), value.clone());
                if claim.annotation(option).is_none() {
                    choices.fields.insert((*option).to_owned(), format!("spec.additionalConfig.{key}"));
                }
            } else {
                choices.parameters.insert(key.clone(), value.clone());
            }
        }
        let annotated = claim.annotations().filter(|(key, _)| settings::KEYS.contains(key));
        choices.settings.extend(annotated.map(|(key, value)| (key.to_owned(), value.to_owned())));
        choices
    }
}
