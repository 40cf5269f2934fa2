//! Spotting what may have limited a class's keys under an earlier provisioner. Its driver enforced that, and ours can't.

use bucketwright_api::{
    Key,
    names::{self, option},
    record::Mode,
};
use heck::ToSnakeCase;

use crate::{
    item::Item,
    model::{class::Class, request::cut},
};

/// Words that speak of rights wherever they stand.
const RIGHTS: &[&str] = &[
    "acl",
    "acls",
    "actions",
    "capabilities",
    "deny",
    "permission",
    "permissions",
    "perms",
    "privilege",
    "privileges",
    "read",
    "readonly",
    "restrict",
    "restricted",
    "rights",
    "writable",
    "write",
    "writeable",
    "writeonly",
];
/// Words that speak of rights, unless one of [`HARMLESS`] stands beside them.
const PERHAPS_RIGHTS: &[&str] = &["access", "allow", "allowed", "mode", "policies", "policy", "role", "roles", "scope"];
const HARMLESS: &[&str] = &[
    "backup",
    "deletion",
    "encryption",
    "endpoint",
    "key",
    "lifecycle",
    "lock",
    "placement",
    "reclaim",
    "replication",
    "retention",
    "storage",
    "url",
    "versioning",
];
/// Tools that annotate whatever they apply.
const TOOLS: &[&str] = &[
    "argoproj.io",
    "cattle.io",
    "fluxcd.io",
    "helm.sh",
    "k14s.io",
    "kubernetes.io",
    "kyverno.io",
    "openshift.io",
    "velero.io",
];
/// Rook's parameters that say which store a class is on.
pub const ROOK_LOCATORS: [&str; 4] =
    ["objectStoreName", "objectStoreNamespace", "objectStoreUserSecretName", "objectStoreUserSecretNamespace"];

/// A parameter, annotation or label of a class that may limit its keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restriction {
    class: Key,
    place: &'static str,
    key: String,
    value: String,
}

/// What keeps a class without `access-mode` from giving keys, if anything does.
///
/// `is_enforced` says whether the driver gets a parameter and knows it. For a key that an earlier provisioner made,
/// `is_inherited`, every other parameter counts. Otherwise only one that reads like a restriction does.
pub fn find_restriction(
    item: &Item,
    class: &Class,
    is_enforced: impl Fn(&str) -> bool,
    is_inherited: bool,
) -> Option<Restriction> {
    if class.options.contains_key(option::ACCESS_MODE) {
        return None;
    }
    let only_locates = |key: &str| key == "region" || ROOK_LOCATORS.contains(&key);
    let unexplained = class.parameters.iter().filter(|(key, _)| !is_enforced(key) && !only_locates(key));
    let parameters = unexplained.map(|(key, value)| ("parameter", key.as_str(), value.as_str()));
    let is_a_tools =
        |key: &str| key.split_once('/').is_some_and(|(domain, _)| TOOLS.iter().any(|tool| domain.ends_with(tool)));
    let foreign =
        item.foreign().iter().map(|it| (if it.is_label { "label" } else { "annotation" }, &*it.key, &*it.value));
    let upstreams = item.annotations().filter(|(key, _)| !key.starts_with(names::PREFIX));
    let metadata = foreign.chain(upstreams.map(|(key, value)| ("annotation", key, value)));
    let mut all = parameters.clone().chain(metadata.filter(|(_, key, _)| !is_a_tools(key)));
    let suspect = all.find(|(_, key, value)| may_restrict(key, value));
    let (place, key, value) = suspect.or_else(|| parameters.clone().next().filter(|_| is_inherited))?;
    Some(Restriction { class: item.key.clone(), place, key: key.to_owned(), value: cut(value, 64).to_owned() })
}

impl Restriction {
    /// The mode that it seems to mean. Where it does not say, the guess is one that can destroy nothing.
    pub fn proposed_mode(&self) -> Mode {
        let words = words_of(&self.key);
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
        let (writes, reads) = (has(&["write", "writable", "writeable", "writeonly"]), has(&["read", "readonly"]));
        let is_only = has(&["only", "readonly", "writeonly"]);
        match letters_of(&self.value).as_str() {
            "false" | "no" if is_only => Mode::ReadWrite,
            "false" | "no" if reads && !writes => Mode::WriteOnly,
            "true" | "yes" if writes && is_only => Mode::WriteOnly,
            "true" | "yes" if writes => Mode::ReadWrite,
            value => mode_spelt(value).unwrap_or(Mode::ReadOnly),
        }
    }

    /// Says what was found, and gives the command that settles it.
    pub fn advice(&self) -> String {
        let Self { class, place, key, value } = self;
        format!(
            "{class} has the {place} {key}: {value:?}, which may be a restriction that Bucketwright can't enforce. Keys \
             that exist are kept, and no new one is issued until an admin says what a key may do (ReadOnly, WriteOnly or \
             ReadWrite): kubectl annotate {} {} {}={:?}",
            class.kind().name().to_lowercase(),
            class.name(),
            option::ACCESS_MODE,
            self.proposed_mode()
        )
    }
}

/// Whether a key and its value read like a limit on what a key may do.
pub(crate) fn may_restrict(key: &str, value: &str) -> bool {
    let words = words_of(key);
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    has(RIGHTS)
        || (has(PERHAPS_RIGHTS) && !has(HARMLESS))
        || mode_spelt(&letters_of(value)).is_some_and(|mode| mode != Mode::ReadWrite)
}

fn mode_spelt(letters: &str) -> Option<Mode> {
    match letters {
        "ro" | "read" => Some(Mode::ReadOnly),
        "wo" | "write" => Some(Mode::WriteOnly),
        "rw" | "readwrite" | "full" | "fullcontrol" => Some(Mode::ReadWrite),
        _ if letters.ends_with("readonly") => Some(Mode::ReadOnly),
        _ if letters.ends_with("writeonly") => Some(Mode::WriteOnly),
        _ => None,
    }
}

fn letters_of(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

/// The words of a key's last part, in camel case or with separators.
fn words_of(key: &str) -> Vec<String> {
    key.rsplit('/').next().unwrap_or(key).to_snake_case().split('_').map(str::to_owned).collect()
}
