//! Lifecycle rules, between the JSON of the settings `bucket-lifecycle` and `lifecycle` and S3's XML.

use serde_json::{Map, Value, json};

use crate::xml::Element;

/// A rule's actions: the name in JSON, the name in XML, and whether a rule may have several.
const ACTIONS: [(&str, &str, bool); 5] = [
    ("Expiration", "Expiration", false),
    ("Transitions", "Transition", true),
    ("NoncurrentVersionTransitions", "NoncurrentVersionTransition", true),
    ("NoncurrentVersionExpiration", "NoncurrentVersionExpiration", false),
    ("AbortIncompleteMultipartUpload", "AbortIncompleteMultipartUpload", false),
];
const SIZES: [&str; 2] = ["ObjectSizeGreaterThan", "ObjectSizeLessThan"];
const NUMBERS: [&str; 4] = ["Days", "NoncurrentDays", "NewerNoncurrentVersions", "DaysAfterInitiation"];
/// What a rule of `lifecycle` can do: the name in JSON, and the action and its number in XML.
const PORTABLE: [(&str, &str, &str); 3] = [
    ("expireDays", "Expiration", "Days"),
    ("oldVersionsDays", "NoncurrentVersionExpiration", "NoncurrentDays"),
    ("abortUploadsDays", "AbortIncompleteMultipartUpload", "DaysAfterInitiation"),
];

/// A setting's JSON list, which is empty when it is off. `None` unless each member converts.
pub(super) fn parse_list<T>(value: &str, convert: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    let list: Value = serde_json::from_slice(if value.is_empty() { b"[]" } else { value.as_bytes() }).ok()?;
    list.as_array()?.iter().map(convert).collect()
}

/// The prefix and the actions. A field that is not understood might have narrowed the rule, so it gives `None`.
pub(super) fn from_portable(rule: &Value) -> Option<(String, Vec<Element>)> {
    let prefix = rule.get("prefix").map_or(Some(""), Value::as_str)?;
    let action = |(key, name, number): (&str, &str, &str)| {
        Some(Element::new(name, [Element::leaf(number, rule[key].as_u64().filter(|days| *days > 0)?)]))
    };
    let actions: Vec<_> = PORTABLE.into_iter().filter_map(action).collect();
    let is_understood = rule.as_object()?.keys().filter(|key| *key != "prefix").count() == actions.len();
    (is_understood && !actions.is_empty()).then(|| (prefix.to_owned(), actions))
}

/// A rule that someone has disabled does nothing, and reads so.
pub(super) fn to_portable(rule: &Element) -> Value {
    let days = |(key, name, number): (&str, &str, &str)| {
        let action = rule.child(name).filter(|_| rule.find("Status") == Some("Enabled"))?;
        Some((key.to_owned(), json!(action.find(number)?.parse::<u64>().ok().filter(|days| *days > 0)?)))
    };
    let prefix = rule.all("Prefix").into_iter().map(Element::text).find(|prefix| !prefix.is_empty());
    let prefix = prefix.map(|prefix| ("prefix".to_owned(), json!(prefix)));
    let mut fields = Map::new();
    fields.extend(PORTABLE.into_iter().filter_map(days).chain(prefix));
    fields.into()
}

fn leaf(name: &str, value: &Value) -> Element {
    value.as_str().map_or_else(|| Element::leaf(name, value), |text| Element::leaf(name, text))
}

fn leaves(name: &str, fields: &Value) -> Element {
    Element::new(name, fields.as_object().into_iter().flatten().map(|(name, value)| leaf(name, value)))
}

fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub(super) fn to_xml(rule: &Value) -> Element {
    let field = |name: &str| rule.get(name).map(|value| leaf(name, value));
    let tags = rule.get("Tags").map(each).unwrap_or_default().iter().map(|tag| leaves("Tag", tag));
    let conditions: Vec<_> =
        field("Prefix").into_iter().chain(tags).chain(SIZES.into_iter().filter_map(field)).collect();
    let filter = match conditions.len() {
        0 => vec![Element::leaf("Prefix", "")],
        1 => conditions,
        _ => vec![Element::new("And", conditions)],
    };
    let actions = ACTIONS.into_iter().flat_map(|(key, name, _)| {
        rule.get(key).map(each).unwrap_or_default().iter().map(move |action| leaves(name, action))
    });
    let head = field("ID").into_iter().chain([Element::new("Filter", filter)]).chain(field("Status"));
    Element::new("Rule", head.chain(actions))
}

fn fields_of(action: &Element) -> Value {
    let number = |name: &str| Some((name.to_owned(), json!(action.find(name)?.parse::<u64>().ok()?)));
    // Collecting would link in a further copy of the sort.
    let mut fields = Map::new();
    fields.extend(NUMBERS.into_iter().filter_map(number));
    fields.extend(action.find("StorageClass").map(|class| ("StorageClass".to_owned(), json!(class))));
    // Stores write the time of day, which is always midnight, in several ways.
    let day = action.find("Date").and_then(|date| date.get(..10));
    fields.extend(day.map(|day| ("Date".to_owned(), json!(format!("{day}T00:00:00Z")))));
    if action.find("ExpiredObjectDeleteMarker") == Some("true") {
        fields.insert("ExpiredObjectDeleteMarker".to_owned(), json!(true));
    }
    fields.into()
}

pub(super) fn to_json(rule: &Element) -> Value {
    let text = |name: &str| Some((name.to_owned(), json!(rule.find(name).filter(|text| !text.is_empty())?)));
    let mut fields = Map::new();
    fields.extend(["ID", "Status", "Prefix"].into_iter().filter_map(text));
    let size = |name: &str| Some((name.to_owned(), json!(rule.find(name)?.parse::<u64>().ok()?)));
    fields.extend(SIZES.into_iter().filter_map(size));
    let mut tags = rule.all("Tag");
    tags.sort_by_key(|tag| tag.find("Key"));
    let tag = |tag: &&Element| json!({"Key": tag.find("Key"), "Value": tag.find("Value").unwrap_or_default()});
    fields.extend((!tags.is_empty()).then(|| ("Tags".to_owned(), tags.iter().map(tag).collect())));
    for (key, name, is_list) in ACTIONS {
        let mut actions = rule.all(name);
        actions.sort_by_key(|action| action.find("StorageClass"));
        let all = || actions.iter().copied().map(fields_of).collect();
        fields.extend(actions.first().map(|first| (key.to_owned(), if is_list { all() } else { fields_of(first) })));
    }
    fields.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_portable_rule_that_is_not_wholly_understood_is_refused() {
        assert!(from_portable(&json!({"expireDays": 1, "prefix": "a/"})).is_some());
        for rule in [
            json!({"expireDays": 1, "suffix": ".log"}),
            json!({"expireDays": 1, "prefix": 7}),
            json!({"expireDays": 0}),
            json!({"prefix": "a/"}),
            json!([]),
        ] {
            assert_eq!(from_portable(&rule), None, "{rule}");
        }
    }

    #[test]
    fn a_rule_comes_back_as_it_was() {
        for rule in [
            json!({"ID": "<all>", "Status": "Enabled", "Expiration": {"Date": "2030-01-02T00:00:00Z"}}),
            json!({"ID": "b", "Status": "Disabled", "Prefix": "a&b/", "Expiration": {"ExpiredObjectDeleteMarker": true}}),
            json!({
                "ID": "c", "Status": "Enabled", "ObjectSizeLessThan": 9, "Tags": [{"Key": "k", "Value": ""}],
                "Transitions": [{"Days": 0, "StorageClass": "COLD"}], "NoncurrentVersionExpiration": {"NoncurrentDays": 2},
            }),
        ] {
            assert_eq!(to_json(&to_xml(&rule).to_string().parse().unwrap()), rule);
        }
    }
}
