//! The part of `authorize` that narrows a key to a prefix, or keeps it from destroying versions.

use bucketwright_api::{
    Key, Strings,
    names::option::{KEEP_VERSIONS, KEY_PREFIX, VERSIONING},
    record::{Mode, Scope},
};
use bucketwright_driver::feature;

use crate::{
    capabilities::lacks_feature,
    decide::{limit::Limit, protection::strays_among},
    options::{self, scope::scope_in},
    problem::Problem,
    reason::Reason,
};

/// What is known of one bucket, besides the limits.
#[derive(Clone, Debug, Default)]
pub(crate) struct ScopeFacts {
    /// That of the keys that the access has had.
    pub granted: Scope,
    pub is_unversioned: bool,
    pub admins_rules: AdminsRules,
}

/// Whether an admin has rules on the bucket which this key could otherwise change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum AdminsRules {
    #[default]
    None,
    /// A key that can is left as it is.
    BindNewKeys,
    /// A key that can is rotated.
    BindAllKeys,
}

/// The scope that a class with these options allows an access in `namespace`.
pub(crate) fn scope_limit(class: &Key, options: &Strings, namespace: &str, who: &'static str) -> Limit {
    let is_suspect = |key: &&str| {
        let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
        name.starts_with("keep") || name.starts_with("pref")
    };
    let unknown = options.keys().map(String::as_str).filter(|key| !options::is_known(class.kind(), key));
    if let Some(key) = strays_among(options).map(|(key, _)| key).chain(unknown).find(is_suspect) {
        let message = format!(
            "{key} on {class} may be meant as {KEY_PREFIX} or {KEEP_VERSIONS} on an access's class. An admin must correct it"
        );
        return Limit::Unknown(Problem::new(Reason::RightsUnknown, message));
    }
    match scope_in(|key| options.get(key).map(String::as_str), namespace) {
        Ok(scope) => Limit::Within(scope, who),
        Err(problem) => Limit::Unknown(problem.by_admin()),
    }
}

/// Whether a key with `mode` and `scope` can do something that `allowed` does not let it.
pub(crate) fn exceeds(mode: Mode, scope: &Scope, allowed: &Scope) -> bool {
    !scope.prefix.starts_with(&allowed.prefix)
        || (allowed.keeps_versions && !scope.keeps_versions && mode != Mode::ReadOnly)
}

/// The widest scope within `start` and all `limits`.
pub(super) fn narrowed_by(limits: &[Limit], start: Scope) -> Result<Scope, Problem> {
    limits.iter().try_fold(start, |mut scope, limit| {
        let Limit::Within(most, who) = limit else { return Ok(scope) };
        if most.prefix.starts_with(&scope.prefix) {
            scope.prefix.clone_from(&most.prefix);
        } else if !scope.prefix.starts_with(&most.prefix) {
            return Err(outside(&scope.prefix, &most.prefix, who));
        }
        scope.keeps_versions |= most.keeps_versions;
        Ok(scope)
    })
}

/// What the access asks for, if every limit allows it. To ask for no prefix is to ask for the widest that they allow.
pub(super) fn requested(limits: &[Limit], asked: &Scope) -> Result<Scope, Problem> {
    let scope = narrowed_by(limits, asked.clone())?;
    if asked.prefix.is_empty() || scope.prefix == asked.prefix {
        Ok(scope)
    } else {
        Err(outside(&asked.prefix, &scope.prefix, "its limit"))
    }
}

pub(super) fn require_support(
    scope: &Scope,
    facts: &ScopeFacts,
    driver: &str,
    unsupported: &[&str],
) -> Result<(), Problem> {
    for (is_used, name, option) in [
        (!scope.prefix.is_empty(), feature::PREFIX, KEY_PREFIX),
        (scope.keeps_versions, feature::KEEP_VERSIONS, KEEP_VERSIONS),
    ] {
        if is_used && unsupported.contains(&name) {
            return Err(lacks_feature(driver, name, option));
        }
    }
    if scope.keeps_versions && facts.is_unversioned {
        let message =
            format!("{KEEP_VERSIONS} needs a versioned bucket. Set {VERSIONING} to \"true\" on the claim or its class");
        // The claim may be on its way to that.
        return Err(Problem::unsupported(message).after_seconds(3));
    }
    Ok(())
}

fn outside(prefix: &str, allowed: &str, who: &str) -> Problem {
    let message = format!(
        "The prefix {prefix:?} is outside {allowed:?}, which is all that {who} allows. Ask for a prefix within that"
    );
    Problem::new(Reason::ModeNotAllowed, message)
}
