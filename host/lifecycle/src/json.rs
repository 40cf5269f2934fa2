//! JSON merge patches, and the fields of a record that a newer controller wrote.

use bucketwright_api::Key;
use serde_json::{Map, Value};

/// The merge patch that turns `old` into `new`.
pub(crate) fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), merge_patch(old.get(key).unwrap_or(&Value::Null), value)));
    Value::Object(removed.chain(changed).collect::<Map<_, _>>())
}

/// Whether `patch` would change `current`.
pub(crate) fn changes(current: &Value, patch: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields.iter().any(|(key, value)| changes(&current[key], value)),
        other => current != other,
    }
}

pub(crate) fn named(key: &Key, mut object: Value) -> Value {
    object["apiVersion"] = key.kind().api_version().into();
    object["kind"] = key.kind().name().into();
    object["metadata"]["name"] = key.name().into();
    if key.kind().is_namespaced() {
        object["metadata"]["namespace"] = key.namespace().into();
    }
    object
}

/// Copies into `new` the fields of `stored` that were lost in reading it as `known`.
pub(crate) fn keep_unknown(new: &mut Value, stored: &Value, known: &Value) {
    match (new, stored, known) {
        (Value::Object(new), Value::Object(stored), Value::Object(known)) => {
            for (field, stored) in stored {
                match (known.get(field), new.get_mut(field)) {
                    (Some(known), Some(new)) => keep_unknown(new, stored, known),
                    (None, None) => drop(new.insert(field.clone(), stored.clone())),
                    _ => {}
                }
            }
        }
        (Value::Array(new), Value::Array(stored), Value::Array(known)) => {
            // An account is known by its name, and a grant by its bucket and Secret.
            let is_same = |a: &Value, b: &Value| ["name", "bucket", "secret"].iter().all(|field| a[field] == b[field]);
            for (stored, known) in stored.iter().zip(known) {
                if let Some(new) = new.iter_mut().find(|new| is_same(new, known)) {
                    keep_unknown(new, stored, known);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_fields_follow_their_owner_and_known_ones_stay_removed() {
        let stored = json!({"x": 1, "trouble": "Missing", "home": {"store": "a", "y": 2},
            "accounts": [{"name": "old", "z": 3}, {"name": "kept", "z": 4}]});
        let known =
            json!({"trouble": "Missing", "home": {"store": "a"}, "accounts": [{"name": "old"}, {"name": "kept"}]});
        let mut new = json!({"home": {"store": "b"}, "accounts": [{"name": "kept"}, {"name": "new"}]});
        keep_unknown(&mut new, &stored, &known);
        let accounts = json!([{"name": "kept", "z": 4}, {"name": "new"}]);
        assert_eq!(new, json!({"x": 1, "home": {"store": "b", "y": 2}, "accounts": accounts}));
    }
}
