//! What the API server would refuse or silently drop: fields that a schema lacks, and values of another type.

use serde_json::Value;

use super::spelling::closest;

pub(super) struct Mismatch {
    pub path: Vec<String>,
    pub message: String,
    pub meant: Option<String>,
}

/// Knows the part of OpenAPI that our CRDs use. A message quotes no value but an enum's, since one could be a secret.
pub(super) fn mismatches(value: &Value, schema: &Value, path: &[String], found: &mut Vec<Mismatch>) {
    let name = path.join(".");
    let below = |key: &str| [path, &[key.to_owned()]].concat();
    let mut add = |path: Vec<String>, message, meant| found.push(Mismatch { path, message, meant });
    let expected = match schema["type"].as_str() {
        Some("string") if value.is_boolean() || value.is_number() => Some("text. Put it in quotes"),
        Some("string") if !value.is_string() => Some("one piece of text"),
        Some("integer") if !value.is_i64() => Some("a whole number"),
        Some("boolean") if !value.is_boolean() => Some("true or false"),
        Some("array") if !value.is_array() => Some("a list, such as [a, b]"),
        Some("object") if !value.is_object() => Some("a map of keys and values"),
        _ => None,
    };
    if let Some(expected) = expected {
        return add(path.to_vec(), format!("{name} must be {expected}"), None);
    }
    if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) {
        let allowed: Vec<_> = allowed.iter().filter_map(Value::as_str).collect();
        let meant = value.as_str().and_then(|written| closest(written, allowed.iter().copied()));
        return add(path.to_vec(), format!("{name} is {value}. Change it to one of: {}", allowed.join(", ")), meant);
    }
    let (properties, fields) = (schema["properties"].as_object(), value.as_object().into_iter().flatten());
    let mut misspelt = Vec::new();
    if let Some(known) = properties.filter(|_| schema["x-kubernetes-preserve-unknown-fields"] != true) {
        for (key, _) in fields.clone().filter(|(key, _)| !known.contains_key(*key)) {
            let meant = closest(key, known.keys().map(String::as_str));
            misspelt.extend(meant.clone());
            add(below(key), format!("There is no field {}. Correct it or remove it", below(key).join(".")), meant);
        }
    }
    for required in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        if value.get(required).is_none() && !misspelt.iter().any(|meant| meant == required) {
            add(path.to_vec(), format!("{} is missing. Add it", below(required).join(".")), None);
        }
    }
    for (key, field) in fields {
        let schema = properties.and_then(|known| known.get(key)).unwrap_or(&schema["additionalProperties"]);
        mismatches(field, schema, &below(key), found);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        mismatches(item, &schema["items"], &below(&index.to_string()), found);
    }
}
