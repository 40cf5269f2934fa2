//! What a claim's owner asks for: settings by annotation and, on an ObjectBucketClaim, by `additionalConfig`.

use bucketwright_api::{Meta, Strings, names::option::*};

use crate::{
    options::{
        rook,
        settings::{Chosen, Setting, scalars::read_quantity},
        values::list,
    },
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
    pub chosen: Chosen,
    /// The values of [`rook::SETTINGS`], by key of `additionalConfig`.
    pub rook: Strings,
    /// For the driver.
    pub parameters: Strings,
    /// Says which key of `additionalConfig` has no effect.
    pub ignored: Option<Problem>,
}

fn allowed_keys(class_options: &Strings) -> &str {
    class_options.get(ALLOW_CONFIG).map_or(ALLOWED_BY_DEFAULT, String::as_str)
}

/// Whether a StorageClass with these options lets a claim set this key of `additionalConfig`.
pub fn is_config_allowed(class_options: &Strings, key: &str) -> bool {
    list(allowed_keys(class_options)).any(|name| name == key)
}

/// Whether a key of `additionalConfig` is a quota, or one of Rook's other settings.
pub fn is_config_setting(key: &str) -> bool {
    SETTINGS.iter().chain(&rook::SETTINGS).any(|(name, _)| *name == key)
}

impl Choices {
    /// `is_parameter` says whether the driver takes a key as a parameter, which then keeps even Rook's from being settings.
    pub fn read(claim: &Meta, config: &Strings, class_options: &Strings, is_parameter: impl Fn(&str) -> bool) -> Self {
        let allowed = allowed_keys(class_options);
        let mut choices = Self::default();
        choices.chosen.claim = (!claim.namespace.is_empty()).then(|| (claim.namespace.clone(), claim.name.clone()));
        for (key, value) in config.iter().rev() {
            let is_rooks = rook::SETTINGS.iter().any(|(name, _)| name == key) && !is_parameter(key);
            if !is_config_allowed(class_options, key) {
                choices.ignored = Some(Problem::unsupported(format!(
                    "The StorageClass does not allow spec.additionalConfig.{key}, so the bucket does not follow it. Remove it, or have an admin add it to \
                     {ALLOW_CONFIG}, which is now {allowed:?}"
                )));
            } else if is_rooks {
                // One that is too long is refused later, so that the setting stays as it is meanwhile.
                choices.rook.insert(key.clone(), value.clone());
            } else if value.len() > MAX_VALUE_BYTES {
                let message = format!("spec.additionalConfig.{key} is longer than {MAX_VALUE_BYTES} bytes. Shorten it");
                choices.ignored = Some(Problem::invalid(message));
            } else if let Some((_, option)) = SETTINGS.iter().find(|(name, _)| name == key) {
                // Rook enforces both, so the smaller counts. One that can't be read wins, and is then refused.
                let amount = |text: &str| read_quantity(key, text).ok()?.parse::<u64>().ok();
                if choices.chosen.settings.get(*option).is_some_and(|other| amount(other) <= amount(value)) {
                    continue;
                }
                choices.chosen.settings.insert((*option).to_owned(), value.clone());
                if claim.annotation(option).is_none() {
                    choices.chosen.fields.insert((*option).to_owned(), format!("spec.additionalConfig.{key}"));
                }
            } else {
                choices.parameters.insert(key.clone(), value.clone());
            }
        }
        let annotated = claim.annotations().filter(|(key, _)| Setting::named(key).is_some());
        choices.chosen.settings.extend(annotated.map(|(key, value)| (key.to_owned(), value.to_owned())));
        choices
    }

    /// A driver gets parameters only when it makes the bucket. `recorded` are those that it got.
    pub fn require_applied(&self, recorded: &Strings) -> Result<(), Problem> {
        self.ignored.clone().map_or(Ok(()), Err)?;
        match self.parameters.iter().find(|(key, value)| recorded.get(*key) != Some(value)) {
            Some((key, _)) => Err(Problem::unsupported(format!(
                "spec.additionalConfig.{key} has no effect, since the bucket was made without this value. Remove it or \
                 set it back, and have an admin make the change on the store"
            ))),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(config: &[(&str, &str)]) -> Choices {
        let config = config.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
        let class = [(ALLOW_CONFIG.to_owned(), "maxSize,bucketMaxSize,bucketPolicy".to_owned())].into();
        Choices::read(&Meta::default(), &config, &class, |_| true)
    }

    #[test]
    fn the_smaller_of_the_users_and_the_buckets_quota_counts() {
        for (of_user, of_bucket, wins, field) in [
            ("2G", "4G", "2G", "maxSize"),
            ("10G", "4Gi", "4Gi", "bucketMaxSize"),
            ("2G", "lots", "lots", "bucketMaxSize"),
            ("lots", "4G", "lots", "maxSize"),
        ] {
            let choices = read(&[("maxSize", of_user), ("bucketMaxSize", of_bucket)]);
            assert_eq!(choices.chosen.settings[MAX_SIZE], wins);
            assert_eq!(choices.chosen.fields[MAX_SIZE], format!("spec.additionalConfig.{field}"));
        }
    }

    #[test]
    fn a_parameter_that_the_driver_never_got_is_reported() {
        let choices = read(&[("bucketPolicy", "new")]);
        for (recorded, is_applied) in [(None, false), (Some("old"), false), (Some("new"), true)] {
            let recorded = recorded.map(|value| ("bucketPolicy".to_owned(), value.to_owned())).into_iter().collect();
            assert_eq!(choices.require_applied(&recorded).is_ok(), is_applied, "{recorded:?}");
        }
    }
}
