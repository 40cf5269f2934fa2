//! Lifecycle rules, from the JSON of AWS's API to the one form that drivers get and give back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SECONDS_IN_A_DAY: i64 = 86_400;
/// Drivers keep this for the rules that they write.
const OWN_ID_PREFIX: &str = "bucketwright-";

/// Declares a struct that is read in any letter case, as Rook reads it, and written in PascalCase without empty fields.
macro_rules! part {
    ($name:ident { $($field:ident $read:literal: $type:ty),* $(,)? }) => {
        #[derive(Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all(serialize = "PascalCase"))]
        struct $name { $(#[serde(rename(deserialize = $read), skip_serializing_if = "is_empty")] $field: $type),* }
    };
}

fn is_empty<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

part!(Document { rules "rules": Vec<Rule> });
part!(Rule {
    id "id": String,
    status "status": String,
    prefix "prefix": String,
    filter "filter": Filter,
    expiration "expiration": Expiration,
    transitions "transitions": Vec<Transition>,
    noncurrent_version_transitions "noncurrentversiontransitions": Vec<NoncurrentTransition>,
    noncurrent_version_expiration "noncurrentversionexpiration": NoncurrentExpiration,
    abort_incomplete_multipart_upload "abortincompletemultipartupload": Abort,
});
part!(Filter {
    prefix "prefix": String,
    tag "tag": Option<Tag>,
    tags "tags": Vec<Tag>,
    object_size_greater_than "objectsizegreaterthan": Option<u64>,
    object_size_less_than "objectsizelessthan": Option<u64>,
    and "and": Option<Box<Filter>>,
});
part!(Expiration { days "days": Option<u32>, date "date": Option<Timestamp>, expired_object_delete_marker "expiredobjectdeletemarker": bool });
part!(Transition { days "days": Option<u32>, date "date": Option<Timestamp>, storage_class "storageclass": String });
part!(NoncurrentTransition { noncurrent_days "noncurrentdays": Option<u32>, storage_class "storageclass": String });
part!(NoncurrentExpiration { noncurrent_days "noncurrentdays": Option<u32>, newer_noncurrent_versions "newernoncurrentversions": Option<u32> });
part!(Abort { days_after_initiation "daysafterinitiation": Option<u32> });

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all(serialize = "PascalCase"))]
struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}

fn in_lower_case(value: Value) -> Value {
    match value {
        Value::Array(values) => values.into_iter().map(in_lower_case).collect(),
        Value::Object(fields) => {
            let given = fields.into_iter().filter(|(_, value)| !value.is_null());
            given.map(|(key, value)| (key.to_ascii_lowercase(), in_lower_case(value))).collect()
        }
        other => other,
    }
}

/// The rules as a list, each with an ID and with its filter's fields among its own. An error says what is wrong.
pub(super) fn canonical(document: Value) -> Result<Vec<Value>, String> {
    let Document { mut rules } = serde_json::from_value(in_lower_case(document)).map_err(|error| error.to_string())?;
    for (number, rule) in rules.iter_mut().enumerate().filter(|(_, rule)| rule.id.is_empty()) {
        rule.id = format!("rule-{}", number + 1);
    }
    rules.sort_by(|first, second| first.id.cmp(&second.id));
    if let Some([twice, _]) = rules.array_windows().find(|[first, second]| first.id == second.id) {
        return Err(format!("two rules have the ID {:?}", twice.id));
    }
    rules.into_iter().map(flattened).collect()
}

fn flattened(mut rule: Rule) -> Result<Value, String> {
    let (id, mut filter) = (std::mem::take(&mut rule.id), std::mem::take(&mut rule.filter));
    let refuse = |why: &str| Err(format!("the rule {id:?} {why}"));
    if let Some(all) = filter.and.take() {
        if !is_empty(&filter) || all.and.is_some() {
            return refuse("has conditions beside its And, or an And within one");
        }
        filter = *all;
    }
    let dates = rule.transitions.iter().map(|it| it.date).chain([rule.expiration.date]);
    if dates.flatten().any(|date| date.as_second() % SECONDS_IN_A_DAY != 0 || date.subsec_nanosecond() != 0) {
        return refuse("has a Date that is not at midnight, UTC");
    } else if id.starts_with(OWN_ID_PREFIX) {
        return refuse("has an ID like those of Bucketwright's own rules");
    } else if !["Enabled", "Disabled"].contains(&rule.status.as_str()) {
        return refuse("needs the Status Enabled or Disabled");
    } else if !rule.prefix.is_empty() && !filter.prefix.is_empty() {
        return refuse("has a Prefix both in its Filter and outside it");
    }
    filter.tags.extend(filter.tag.take());
    filter.tags.sort_by(|first, second| first.key.cmp(&second.key));
    rule.transitions.sort_by(|first, second| first.storage_class.cmp(&second.storage_class));
    rule.noncurrent_version_transitions.sort_by(|first, second| first.storage_class.cmp(&second.storage_class));
    let mut flat = json!(rule);
    json!(filter).as_object().into_iter().flatten().for_each(|(key, value)| flat[key] = value.clone());
    flat["ID"] = id.into();
    Ok(flat)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(rule: Value) -> Result<Value, String> {
        canonical(json!({"Rules": [rule]})).map(|mut rules| rules.remove(0))
    }

    #[test]
    fn spellings_of_one_rule_agree() {
        let expected = json!({"ID": "rule-1", "Status": "Enabled", "Prefix": "a/", "Expiration": {"Days": 3}});
        for written in [
            json!({"Status": "Enabled", "Prefix": "a/", "Expiration": {"Days": 3}}),
            json!({"status": "Enabled", "filter": {"prefix": "a/"}, "expiration": {"days": 3, "date": null}}),
            json!({"Id": "rule-1", "Status": "Enabled", "Prefix": "", "Filter": {"And": {"Prefix": "a/"}}, "Expiration": {"Days": 3, "ExpiredObjectDeleteMarker": false}}),
        ] {
            assert_eq!(read(written), Ok(expected.clone()));
        }
    }

    #[test]
    fn what_would_be_dropped_or_changed_is_refused() {
        for (patch, said) in [
            (json!({"Filtre": {"Prefix": "a/"}}), "unknown field `filtre`"),
            (json!({"Status": "on"}), "Enabled or Disabled"),
            (json!({"ID": "bucketwright-expiry"}), "own rules"),
            (json!({"Expiration": {"Date": "2030-01-01T12:00:00Z"}}), "midnight"),
            (json!({"Filter": {"Prefix": "a/", "And": {"Tags": [{"Key": "k"}]}}}), "beside its And"),
        ] {
            let mut rule = json!({"Status": "Enabled"});
            patch.as_object().unwrap().iter().for_each(|(key, value)| rule[key] = value.clone());
            assert!(read(rule).is_err_and(|why| why.contains(said)), "{patch}");
        }
    }
}
