//! The setting `cors`, between its JSON and S3's XML.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{Client, texts::invalid};
use crate::xml::Element;
use crate::{Result, feature};

/// A rule's lists: the name in JSON, and that of each member in XML.
const LISTS: [(&str, &str); 4] = [
    ("AllowedHeaders", "AllowedHeader"),
    ("AllowedMethods", "AllowedMethod"),
    ("AllowedOrigins", "AllowedOrigin"),
    ("ExposeHeaders", "ExposeHeader"),
];
const MAX_AGE: &str = "MaxAgeSeconds";

fn to_xml(rule: &Value) -> Option<Element> {
    let mut fields = Vec::new();
    for (key, value) in rule.as_object()? {
        if key == MAX_AGE {
            fields.push(Element::leaf(MAX_AGE, value.as_u64()?));
            continue;
        }
        let (_, name) = LISTS.iter().find(|(list, _)| list == key)?;
        for member in value.as_array()? {
            fields.push(Element::leaf(name, member.as_str()?));
        }
    }
    Some(Element::new("CORSRule", fields))
}

fn to_json(rule: &Element) -> Value {
    let list = |(key, name): (&str, &str)| {
        // Collecting would link in a further copy of the sort, and a driver should stay small.
        let mut members = BTreeSet::new();
        members.extend(rule.all(name).into_iter().map(Element::text));
        (!members.is_empty()).then(|| (key.to_owned(), json!(members)))
    };
    let mut fields = Map::new();
    fields.extend(LISTS.into_iter().filter_map(list));
    let age = rule.find(MAX_AGE).and_then(|age| age.parse::<u64>().ok()).filter(|age| *age > 0);
    fields.extend(age.map(|age| (MAX_AGE.to_owned(), json!(age))));
    fields.into()
}

impl Client {
    pub(super) fn cors(&self, bucket: &str) -> Result<String> {
        let document = self.document(bucket, "cors", &["NoSuchCORSConfiguration"])?.unwrap_or_default();
        let rules: Vec<_> = document.all("CORSRule").into_iter().map(to_json).collect();
        Ok(if rules.is_empty() { String::new() } else { Value::from(rules).to_string() })
    }

    pub(super) fn set_cors(&self, bucket: &str, value: &str) -> Result<()> {
        let rules = super::rules::parse_list(value, to_xml);
        let rules = rules.ok_or_else(|| invalid(feature::CORS, "a JSON list of CORS rules"))?;
        self.set_document(bucket, "cors", (!rules.is_empty()).then(|| Element::new("CORSConfiguration", rules)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_comes_back_as_it_was() {
        let rule = json!({"AllowedMethods": ["GET", "PUT"], "AllowedOrigins": ["https://a&b<\"c"], "MaxAgeSeconds": 9});
        assert_eq!(to_json(&to_xml(&rule).unwrap().to_string().parse().unwrap()), rule);
    }

    #[test]
    fn a_field_that_is_not_understood_is_refused() {
        for rule in [json!({"Origins": ["*"]}), json!({"AllowedOrigins": "*"}), json!({"MaxAgeSeconds": -1}), json!(1)]
        {
            assert_eq!(to_xml(&rule), None, "{rule}");
        }
    }
}
