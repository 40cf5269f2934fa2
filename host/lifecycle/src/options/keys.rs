//! Which options mean something on which kind.

use std::collections::BTreeSet;

use bucketwright_api::{
    Api, Kind, Meta, Strings,
    names::{self, admin, option::*, stored},
};

use crate::{
    options::settings::{SETTINGS, Setting},
    problem::Problem,
};

const EITHER_CLASS: &[&str] = &[ALLOWED_NAMESPACES, NAMESPACE_SELECTOR, DEFAULT_CLASS];
const BUCKET_CLASS: &[&str] =
    &[NAME_PREFIX, UNDO_WINDOW, PURGE, ACCESS_MODE, NAMESPACE_MAX_BUCKETS, NAMESPACE_MAX_SIZE];
const ACCESS_CLASS: &[&str] =
    &[ACCESS_MODE, KEY_PREFIX, KEEP_VERSIONS, ROTATE_EVERY, ROTATION_OVERLAP, SECRET_LABELS, SECRET_ANNOTATIONS];
const STORAGE_CLASS: &[&str] = &[ALLOW_CONFIG, ADOPT_EXISTING];
const CLAIM: &[&str] = &[PAUSED, PROTECT, SHARE_WITH];
const ACCESS: &[&str] =
    &[PAUSED, SHARED_FROM, ACCESS_MODE, KEY_PREFIX, KEEP_VERSIONS, ROTATE, REVOKE, SECRET_LABELS, SECRET_ANNOTATIONS];
const BUCKET: &[&str] = &[
    PAUSED,
    PROTECT,
    UNDO_WINDOW,
    PURGE,
    ACCESS_MODE,
    admin::ABANDON,
    admin::ADOPT,
    admin::RESTORE_TO,
    admin::DISTINCT_FROM,
];
const CLASS_OR_REQUEST: &[&str] = &[EXTRA_LABELS, EXTRA_ANNOTATIONS];
const STORED: &[&str] = &[stored::DRIVER, stored::BUCKET, stored::CLAIM_UID];
const STORED_ON_BUCKET: &[&str] = &[stored::RECORD, stored::USAGE];

/// The options that users may set on `kind`, but for those whose names have a variable part.
fn options_of(kind: Kind, api: Api) -> impl Iterator<Item = &'static str> {
    let (is_claim, is_bucket) = (kind == Kind::Claim(api), kind == Kind::Bucket(api));
    let (is_bucket_class, is_access_class) = (kind == Kind::Class(api), kind == api.access_class());
    let groups = [
        (is_bucket_class || is_access_class, EITHER_CLASS),
        (is_bucket_class, BUCKET_CLASS),
        (is_access_class, ACCESS_CLASS),
        (is_bucket_class && is_access_class, STORAGE_CLASS),
        (is_access_class && !is_bucket_class, &[ENDPOINT_VARIABLE]),
        (is_claim, CLAIM),
        (kind == api.access(), ACCESS),
        (is_bucket, BUCKET),
        (!is_bucket, CLASS_OR_REQUEST),
        // Version 2 lists them in the spec.
        (kind == api.access() && api != Api::CosiV1alpha2, &[FURTHER_CLAIMS]),
    ];
    let settings = SETTINGS.iter().filter(move |it| is_bucket_class || is_bucket || (is_claim && it.is_for_claims()));
    groups
        .into_iter()
        .filter(|(applies, _)| *applies)
        .flat_map(|(_, keys)| keys.iter().copied())
        .chain(settings.map(|it| it.option))
}

/// Whether `key` is one of ours that means something on `kind`.
pub(crate) fn is_known(kind: Kind, key: &str) -> bool {
    let Some(api) = kind.api() else { return false };
    let is_bucket = kind == Kind::Bucket(api);
    let is_ceiling = key.ends_with(CEILING_SUFFIX) && Setting::of_key(key).is_some();
    options_of(kind, api).any(|known| known == key)
        || if is_bucket { STORED_ON_BUCKET } else { STORED }.contains(&key)
        || (is_ceiling && (is_bucket || kind == Kind::Class(api)))
        || (key.starts_with(SECRET_TEMPLATE_PREFIX) && takes_templates(kind))
}

/// Whether `kind` takes any key that starts with `bucketwright.io/secret-template.`.
pub fn takes_templates(kind: Kind) -> bool {
    kind.api().is_some_and(|api| kind == api.access() || kind == api.access_class())
}

/// Every other key of ours that means something on `kind`, those that the controller writes included.
pub fn known_keys(kind: Kind) -> BTreeSet<String> {
    if kind == Kind::BucketDriver {
        return [admin::TAKE_OVER, admin::SAME_STORE, admin::RECOVER, admin::INVENTORY].map(str::to_owned).into();
    }
    let fixed = kind.api().into_iter().flat_map(|api| options_of(kind, api)).chain([STORED, STORED_ON_BUCKET].concat());
    let ceilings = SETTINGS.iter().map(Setting::ceiling);
    let known = fixed.map(str::to_owned).chain(ceilings).filter(|key| is_known(kind, key));
    known.chain(kind.is_namespaced().then(|| stored::SUMMARY.to_owned())).collect()
}

/// Refuses a key that means nothing on this kind, since a misspelt `access-mode` would otherwise grant everything.
pub(crate) fn check_keys<'a>(kind: Kind, name: &str, keys: impl IntoIterator<Item = &'a str>) -> Result<(), Problem> {
    let unknown = keys.into_iter().find(|key| key.starts_with(names::PREFIX) && !is_known(kind, key));
    let (Some(unknown), Some(api)) = (unknown, kind.api()) else { return Ok(()) };
    let mut accepted: Vec<_> = options_of(kind, api).map(|key| key.trim_start_matches(names::PREFIX)).collect();
    accepted.sort_unstable();
    accepted.dedup();
    Err(Problem::invalid(format!(
        "{kind} {name} has the unknown option {unknown}. Remove it, or use one of: {}",
        accepted.join(", ")
    )))
}

pub(crate) fn check_annotations(kind: Kind, meta: &Meta) -> Result<(), Problem> {
    check_keys(kind, &meta.name, meta.annotations().map(|(key, _)| key))
}

pub(crate) fn check_class(kind: Kind, name: &str, options: &Strings) -> Result<(), Problem> {
    check_keys(kind, name, options.keys().map(String::as_str)).map_err(Problem::by_admin)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_key_is_refused_with_the_right_ones() {
        let access = Kind::Access(Api::CosiV1alpha1);
        let refused = check_keys(access, "app", ["bucketwright.io/acess-mode"]).unwrap_err();
        assert!(refused.message.contains("acess-mode") && refused.message.contains("access-mode, extra-"), "{refused}");
        assert_eq!(check_keys(access, "app", [ACCESS_MODE, "example.com/other", stored::DRIVER]), Ok(()));
    }

    #[test]
    fn only_a_class_sets_ceilings() {
        let ceiling = ["bucketwright.io/max-size-ceiling"];
        assert_eq!(check_keys(Kind::Class(Api::Obc), "gold", ceiling), Ok(()));
        assert!(check_keys(Kind::Claim(Api::Obc), "photos", ceiling).is_err());
    }
}
