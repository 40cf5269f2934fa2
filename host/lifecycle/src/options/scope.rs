//! What narrows a key besides its mode, and the further claims that it covers.

use std::collections::BTreeMap;

use bucketwright_api::{Meta, is_object_name, names::option::*, record::Scope};

use crate::{
    model::request::cut,
    options::values::{boolean, list, refuse},
    problem::Problem,
};

const MAX_PREFIX_BYTES: usize = 256;
const MOST_FURTHER_CLAIMS: usize = 15;

/// No policy language gives any of these characters a meaning, and no client or store rewrites such a path.
pub(crate) fn check_prefix(field: &str, prefix: &str) -> Result<(), Problem> {
    let is_plain = prefix.bytes().all(|c| c.is_ascii_alphanumeric() || b" -_./+@:=".contains(&c));
    let is_straight =
        prefix.strip_suffix('/').unwrap_or(prefix).split('/').all(|part| !["", ".", ".."].contains(&part));
    if is_plain && is_straight && prefix.len() <= MAX_PREFIX_BYTES {
        return Ok(());
    }
    Err(Problem::invalid(format!(
        "{field} has the prefix {:?}. Use up to {MAX_PREFIX_BYTES} letters, digits, spaces and -_./+@:=, as in logs/. It \
         can't start with a slash, and takes no wildcard",
        cut(prefix, 300)
    )))
}

/// The prefix of a key. Without its final slash, `team` would reach `team-b/` too.
pub(crate) fn key_prefix(field: &str, text: &str) -> Result<String, Problem> {
    check_prefix(field, text.trim())?;
    if text.trim().ends_with('/') {
        Ok(text.trim().to_owned())
    } else {
        Err(refuse(field, text, "a prefix that ends in a slash, such as logs/"))
    }
}

/// The scope among the options of a class or an access. `namespace` is the one that `{namespace}` stands for.
pub(crate) fn scope_in<'a>(option: impl Fn(&str) -> Option<&'a str>, namespace: &str) -> Result<Scope, Problem> {
    let namespace = if namespace.is_empty() { "any" } else { namespace };
    let prefix = option(KEY_PREFIX).map(|text| key_prefix(KEY_PREFIX, &text.replace("{namespace}", namespace)));
    Ok(Scope {
        prefix: prefix.transpose()?.unwrap_or_default(),
        keeps_versions: option(KEEP_VERSIONS).map_or(Ok(false), |text| boolean(KEEP_VERSIONS, text))?,
        leaves_rules: false,
    })
}

/// The Secret's key for the name of this claim's bucket.
pub(crate) fn bucket_name_key(claim: &str) -> String {
    format!("BUCKET_NAME_{}", claim.to_ascii_uppercase().replace(['-', '.'], "_"))
}

/// The claims of its own namespace that `access` covers besides `first`, in the order of their names.
pub(crate) fn further_claims<'a>(access: &'a Meta, first: &'a str) -> Result<Vec<&'a str>, Problem> {
    let mut by_key = BTreeMap::from([(bucket_name_key(first), first)]);
    for name in list(access.annotation(FURTHER_CLAIMS).unwrap_or_default()) {
        let key = bucket_name_key(name);
        let why = match by_key.insert(key.clone(), name) {
            _ if !is_object_name(name) || !is_object_name(&key.to_ascii_lowercase().replace('_', "-")) => {
                format!(
                    "has {:?}, which names no claim of this namespace. List names, with commas between them",
                    cut(name, 260)
                )
            }
            Some(other) if other != name => {
                format!("has {name}, which would get the Secret's key {key} as {other} does. Use another claim")
            }
            _ if by_key.len() > MOST_FURTHER_CLAIMS + 1 => {
                format!("names more than {MOST_FURTHER_CLAIMS} claims. Use a second access")
            }
            _ => continue,
        };
        return Err(Problem::invalid(format!("{FURTHER_CLAIMS} {why}")));
    }
    Ok(by_key.into_values().filter(|name| *name != first).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_prefix_means_just_its_characters_or_is_refused() {
        for prefix in ["logs/", " a b/dt=1/\n", "a..b/"] {
            assert_eq!(key_prefix("it", prefix), Ok(prefix.trim().to_owned()));
        }
        for prefix in [
            "",
            "/",
            "logs",
            "/logs/",
            "a//",
            "a/../",
            "./",
            "*/",
            "a?/",
            "${aws:username}/",
            "a\"/",
            "<a>/",
            "a\\/",
            "é/",
        ] {
            assert!(key_prefix("it", prefix).is_err(), "{prefix}");
        }
    }

    #[test]
    fn further_claims_get_keys_that_do_not_collide() {
        let many = (0..16).map(|number| format!("c{number},")).collect::<String>();
        for (text, expected) in [
            ("ruler,\nadmin, chunks, ruler", Ok(vec!["admin", "ruler"])),
            ("a-b, a.b", Err("BUCKET_NAME_A_B")),
            (&"x".repeat(3000), Err("List names")),
            ("other/claim", Err("names no claim")),
            (&many, Err("more than 15")),
        ] {
            let access: Meta = serde_json::from_value(json!({"annotations": {FURTHER_CLAIMS: text}})).unwrap();
            match (further_claims(&access, "chunks"), expected) {
                (Err(problem), Err(words)) => assert!(problem.message.contains(words), "{problem}"),
                (found, expected) => assert_eq!(found.map_err(|_| ""), expected),
            }
        }
    }
}
