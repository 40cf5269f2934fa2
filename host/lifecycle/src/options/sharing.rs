//! An owner's consent, and the claim that a consumer means.

use std::collections::BTreeMap;

use bucketwright_api::{Meta, is_object_name, names::option::*, record::Mode};

use crate::{
    options::{
        scope::key_prefix,
        values::{list, mode, refuse},
    },
    problem::Problem,
};

/// The most that a claim's owner lets one namespace do.
#[derive(Clone)]
pub(crate) struct Consent {
    pub mode: Mode,
    pub prefix: String,
}

fn consents(claim: &Meta) -> impl Iterator<Item = (&str, Result<Consent, Problem>)> {
    let read = |namespace: &str, most: &str| {
        let (most, prefix) = most.split_once(':').map_or((most, None), |(most, prefix)| (most, Some(prefix)));
        Ok(Consent {
            mode: mode(&format!("The mode of {namespace} in {SHARE_WITH}"), most)?,
            prefix: prefix
                .map(|prefix| key_prefix(&format!("The entry of {namespace} in {SHARE_WITH}"), prefix))
                .transpose()?
                .unwrap_or_default(),
        })
    };
    list(claim.annotation(SHARE_WITH).unwrap_or_default()).map(move |entry| match entry.split_once('=') {
        Some((namespace, most)) => (namespace.trim(), read(namespace, most)),
        None => (entry, Err(refuse(SHARE_WITH, entry, "NAMESPACE=MODE pairs, such as reports=ReadOnly"))),
    })
}

/// A malformed entry lets `namespace` do nothing, and spoils no other entry.
pub(crate) fn consent(claim: &Meta, namespace: &str) -> Option<Consent> {
    consents(claim).find(|(named, _)| *named == namespace)?.1.ok()
}

/// The consents that are in force, in one spelling whatever the annotation's.
pub(crate) fn consents_in_force(claim: &Meta) -> String {
    let mut first = BTreeMap::new();
    consents(claim).for_each(|(namespace, most)| _ = first.entry(namespace).or_insert(most));
    let in_force = first.into_iter().filter(|(namespace, _)| is_object_name(namespace));
    let spell = |(namespace, most): (&str, Result<Consent, Problem>)| {
        let Consent { mode, prefix } = most.ok()?;
        Some(format!("{namespace}={mode:?}{}{prefix}", if prefix.is_empty() { "" } else { ":" }))
    };
    in_force.filter_map(spell).collect::<Vec<_>>().join(",")
}

pub(crate) fn check_consents(claim: &Meta) -> Result<(), Problem> {
    consents(claim).try_for_each(|(_, mode)| mode.map(drop))
}

/// The namespace and name of the claim that `access` means by `claim`: its own namespace's, unless it is shared.
pub fn claim_meant<'a>(access: &'a Meta, claim: &'a str) -> (&'a str, &'a str) {
    match access.annotation(SHARED_FROM).map(str::trim) {
        Some(from) => from.split_once('/').unwrap_or((from, claim)),
        None => (&access.namespace, claim),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_consent_grants_nothing_and_spoils_no_other() {
        let annotations = serde_json::json!({"annotations": {SHARE_WITH: "a=ReadOnly, b=Everything,\nc, d = ReadWrite: a=1/, e=ReadOnly:*"}});
        let claim: Meta = serde_json::from_value(annotations).unwrap();
        let granted = ["a", "b", "c", "d", "e"].map(|namespace| Some(consent(&claim, namespace)?.mode));
        assert_eq!(granted, [Some(Mode::ReadOnly), None, None, Some(Mode::ReadWrite), None]);
        assert!(check_consents(&claim).is_err());
        assert_eq!(consents_in_force(&claim), "a=ReadOnly,d=ReadWrite:a=1/");
    }
}
