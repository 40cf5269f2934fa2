//! A bucket's lifecycle rules, which three settings and other people share.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Client, rules, texts::invalid};
use crate::http::Method;
use crate::xml::Element;
use crate::{Result, feature};

const EXPIRY_RULE: &str = "bucketwright-expiry";
/// Followed by a number, for the rules of the setting `lifecycle`.
const PORTABLE_RULE: &str = "bucketwright-rule-";
/// AWS keeps this beside the rules, and resets it unless it is sent again.
const TRANSITION_SIZE: &str = "x-amz-transition-default-minimum-object-size";

fn id(rule: &Element) -> &str {
    rule.child("ID").map(Element::text).unwrap_or_default()
}

fn is_expiry(rule: &Element) -> bool {
    id(rule) == EXPIRY_RULE
}

fn is_portable(rule: &Element) -> bool {
    id(rule).starts_with(PORTABLE_RULE)
}

fn is_ours(rule: &Element) -> bool {
    is_expiry(rule) || is_portable(rule)
}

impl Client {
    /// The days of the rule that [`Self::set_expire_days`] wrote.
    pub fn expire_days(&self, bucket: &str) -> Result<Option<u64>> {
        let (rules, _) = self.lifecycle(bucket)?;
        let rule = rules.iter().find(|rule| is_expiry(rule) && rule.find("Status") == Some("Enabled"));
        Ok(rule.and_then(|rule| rule.child("Expiration")?.find("Days")?.parse().ok()))
    }

    /// Writes or removes one lifecycle rule, and keeps all others.
    pub fn set_expire_days(&self, bucket: &str, days: Option<u64>) -> Result<()> {
        let (rules, transition_size) = self.lifecycle(bucket)?;
        let (ours, mut rules): (Vec<_>, Vec<_>) = rules.into_iter().partition(is_expiry);
        match days {
            Some(days) => rules.push(expiry_rule(days, &rules)),
            None if ours.is_empty() => return Ok(()),
            None => {}
        }
        self.set_lifecycle(bucket, rules, transition_size)
    }

    /// The value of the setting `bucket-lifecycle`: every rule that `expire-days` and `lifecycle` did not write.
    pub fn lifecycle_rules(&self, bucket: &str) -> Result<String> {
        let (mut all, _) = self.lifecycle(bucket)?;
        all.retain(|rule| !is_ours(rule));
        all.sort_by(|first, second| first.find("ID").cmp(&second.find("ID")));
        Ok(if all.is_empty() { String::new() } else { all.iter().map(rules::to_json).collect::<Value>().to_string() })
    }

    /// Replaces those rules.
    pub fn set_lifecycle_rules(&self, bucket: &str, value: &str) -> Result<()> {
        let wanted = rules::parse_list(value, |rule| Some(rules::to_xml(rule)).filter(|rule| !is_ours(rule)));
        let form = format!("a JSON list of rules, with no ID like {EXPIRY_RULE} or {PORTABLE_RULE}001");
        let wanted = wanted.ok_or_else(|| invalid(feature::BUCKET_LIFECYCLE, &form))?;
        let (mut all, transition_size) = self.lifecycle(bucket)?;
        all.retain(is_ours);
        all.extend(wanted);
        self.set_lifecycle(bucket, all, transition_size)
    }

    pub(super) fn portable_rules(&self, bucket: &str) -> Result<String> {
        let (all, _) = self.lifecycle(bucket)?;
        let mut by_id = BTreeMap::new();
        by_id.extend(
            all.iter().filter(|rule| is_portable(rule)).map(|rule| (id(rule).to_owned(), rules::to_portable(rule))),
        );
        Ok(if by_id.is_empty() { String::new() } else { by_id.into_values().collect::<Value>().to_string() })
    }

    pub(super) fn set_portable_rules(&self, bucket: &str, value: &str) -> Result<()> {
        let wanted = rules::parse_list(value, rules::from_portable);
        let wanted = wanted.ok_or_else(|| invalid(feature::LIFECYCLE, "a JSON list of rules, each with some days"))?;
        let (all, transition_size) = self.lifecycle(bucket)?;
        let (ours, mut all): (Vec<_>, Vec<_>) = all.into_iter().partition(is_portable);
        if ours.is_empty() && wanted.is_empty() {
            return Ok(());
        }
        for (number, (prefix, actions)) in (1..).zip(wanted) {
            all.push(rule(&format!("{PORTABLE_RULE}{number:03}"), &prefix, actions, &all));
        }
        self.set_lifecycle(bucket, all, transition_size)
    }

    fn set_lifecycle(&self, bucket: &str, rules: Vec<Element>, transition_size: Option<String>) -> Result<()> {
        if rules.is_empty() {
            return self.set_document(bucket, "lifecycle", None);
        }
        let request = self.request(Method::Put, bucket).query("lifecycle", "");
        let request = transition_size.iter().fold(request, |request, size| request.header(TRANSITION_SIZE, size));
        self.write(request, &Element::new("LifecycleConfiguration", rules)).map(drop)
    }

    fn lifecycle(&self, bucket: &str) -> Result<(Vec<Element>, Option<String>)> {
        let Some(reply) = self.document_reply(bucket, "lifecycle", &["NoSuchLifecycleConfiguration"])? else {
            return Ok((vec![], None));
        };
        let rules = reply.xml()?.all("Rule").into_iter().cloned().collect();
        Ok((rules, reply.header(TRANSITION_SIZE).map(str::to_owned)))
    }
}

fn expiry_rule(days: u64, others: &[Element]) -> Element {
    let actions = vec![
        Element::new("Expiration", [Element::leaf("Days", days)]),
        // Under versioning, expiry only hides an object.
        Element::new("NoncurrentVersionExpiration", [Element::leaf("NoncurrentDays", days)]),
    ];
    rule(EXPIRY_RULE, "", actions, others)
}

fn rule(id: &str, prefix: &str, actions: Vec<Element>, others: &[Element]) -> Element {
    // AWS refuses to mix rules that have a bare prefix with rules that have a filter.
    let prefix = Element::leaf("Prefix", prefix);
    let is_old_form = others.iter().any(|rule| rule.child("Prefix").is_some() && rule.child("Filter").is_none());
    let filter = if is_old_form { prefix } else { Element::new("Filter", [prefix]) };
    Element::new(
        "Rule",
        [Element::leaf("ID", id), filter, Element::leaf("Status", "Enabled")].into_iter().chain(actions),
    )
}
