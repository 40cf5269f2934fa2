//! Rook's `bucketPolicy`, `bucketLifecycle` and `bucketOwner`, as settings in the form that drivers give back.

use bucketwright_api::Strings;
use bucketwright_driver::{feature, is_unprintable};
use serde_json::Value;

use crate::{options::lifecycle_rules, problem::Problem};

/// Each key of `additionalConfig`, with its key in the driver interface.
pub(crate) const SETTINGS: [(&str, &str); 3] = [
    ("bucketPolicy", feature::BUCKET_POLICY),
    ("bucketLifecycle", feature::BUCKET_LIFECYCLE),
    ("bucketOwner", feature::BUCKET_OWNER),
];

/// As much as AWS takes for a policy.
const MAX_BYTES: usize = 20 * 1024;
const MAX_OWNER_BYTES: usize = 255;

/// `given` is by key of `additionalConfig`.
pub(crate) fn wanted(given: &Strings) -> Result<Strings, Problem> {
    let read = |(key, setting): (&str, &str)| {
        let refuse =
            |why| Problem::invalid(format!("spec.additionalConfig.{key} can't be used: {why:.300}. Correct it"));
        Some(canonical(setting, given.get(key)?).map(|value| (setting.to_owned(), value)).map_err(refuse))
    };
    SETTINGS.into_iter().filter_map(read).collect()
}

/// Refuses a value of `additionalConfig` that could not be applied.
pub fn check_rook_setting(key: &str, value: &str) -> Result<(), Problem> {
    wanted(&[(key.to_owned(), value.to_owned())].into()).map(drop)
}

fn canonical(setting: &str, text: &str) -> Result<String, String> {
    let json = || serde_json::from_str(text).map_err(|error| format!("it is not JSON ({error})"));
    let value = match setting {
        _ if text.len() > MAX_BYTES => return Err(format!("it is longer than {MAX_BYTES} bytes")),
        feature::BUCKET_POLICY => list(statements(json()?)?),
        feature::BUCKET_LIFECYCLE => list(lifecycle_rules::canonical(json()?)?),
        _ if text.len() > MAX_OWNER_BYTES => return Err(format!("it is longer than {MAX_OWNER_BYTES} bytes")),
        _ => text.trim().to_owned(),
    };
    // A driver could not give these back.
    if value.contains(is_unprintable) { Err("it holds an invisible character".to_owned()) } else { Ok(value) }
}

fn list(entries: Vec<Value>) -> String {
    if entries.is_empty() {
        return String::new();
    }
    let mut list = Value::from(entries);
    list.sort_all_objects();
    list.to_string()
}

fn statements(mut policy: Value) -> Result<Vec<Value>, String> {
    let is_known = |key: &&String| ["Version", "Id", "Statement"].contains(&key.as_str());
    let fields = policy.as_object().ok_or("it is not a JSON object")?;
    if let Some(unknown) = fields.keys().find(|key| !is_known(key)) {
        return Err(format!("a policy has no field {unknown:?}"));
    }
    // Under the older version, which is also the default, `${` is plain text. Our own statements need the newer.
    if policy["Version"] != "2012-10-17" && policy["Statement"].to_string().contains("${") {
        return Err("a policy with `${` needs the Version 2012-10-17".to_owned());
    }
    match policy["Statement"].take() {
        Value::Array(statements) if statements.iter().all(Value::is_object) => Ok(statements),
        single @ Value::Object(_) => Ok(vec![single]),
        _ => Err("its Statement must be an object, or a list of them".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_has_one_form_or_is_refused() {
        let one = Ok(r#"[{"Action":"s3:GetObject","Effect":"Allow"}]"#);
        for (written, expected) in [
            (r#"{"Statement": {"Effect": "Allow", "Action": "s3:GetObject"}}"#, one),
            (
                "{\"Version\": \"2012-10-17\",\r\n \"Statement\": [{\"Action\": \"s3:GetObject\", \"Effect\": \"Allow\"}]}\n",
                one,
            ),
            (r#"{"Statement": []}"#, Ok("")),
            (r#"{"Statements": []}"#, Err("no field \"Statements\"")),
            (r#"{"Statement": {"Resource": "${aws:username}"}}"#, Err("2012-10-17")),
            (r#"{"Statement": {"Sid": "\u202e"}}"#, Err("invisible")),
            ("Statement: []", Err("not JSON")),
        ] {
            match (canonical(feature::BUCKET_POLICY, written), expected) {
                (Err(why), Err(said)) => assert!(why.contains(said), "{why}"),
                (found, _) => assert_eq!(found.as_deref().map_err(|_| ""), expected, "{written}"),
            }
        }
    }
}
