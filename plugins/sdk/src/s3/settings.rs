//! The settings that the S3 API itself offers.

use serde_json::Value;

use super::{Client, rules};
use crate::http::Method;
use crate::xml::Element;
use crate::{Error, Result, Tolerate};

const EXPIRY_RULE: &str = "bucketwright-expiry";
/// AWS keeps this beside the rules, and resets it unless it is sent again.
const TRANSITION_SIZE: &str = "x-amz-transition-default-minimum-object-size";

fn is_ours(rule: &Element) -> bool {
    rule.child("ID").map(Element::text) == Some(EXPIRY_RULE)
}

impl Client {
    /// Whether versioning is on.
    pub fn versioning(&self, bucket: &str) -> Result<bool> {
        let reply = self.send(self.request(Method::Get, bucket).query("versioning", ""))?.xml()?;
        Ok(reply.find("Status") == Some("Enabled"))
    }

    /// Turns versioning on, or suspends it. A bucket that never had it is left that way.
    pub fn set_versioning(&self, bucket: &str, on: bool) -> Result<()> {
        if self.versioning(bucket)? != on {
            let status = Element::leaf("Status", if on { "Enabled" } else { "Suspended" });
            let request = self.request(Method::Put, bucket).query("versioning", "");
            self.write(request, &Element::new("VersioningConfiguration", [status]))?;
        }
        Ok(())
    }

    /// Makes the store disregard every ACL that opens the bucket or an object to all, and still take such uploads.
    pub fn ignore_public_acls(&self, bucket: &str) -> Result<()> {
        let block = Element::new("PublicAccessBlockConfiguration", [Element::leaf("IgnorePublicAcls", true)]);
        self.write(self.request(Method::Put, bucket).query("publicAccessBlock", ""), &block).map(drop)
    }

    /// The days of the rule that [`Self::set_expire_days`] wrote.
    pub fn expire_days(&self, bucket: &str) -> Result<Option<u64>> {
        let (rules, _) = self.lifecycle(bucket)?;
        let rule = rules.iter().find(|rule| is_ours(rule) && rule.find("Status") == Some("Enabled"));
        Ok(rule.and_then(|rule| rule.child("Expiration")?.find("Days")?.parse().ok()))
    }

    /// Writes or removes one lifecycle rule, and keeps all others.
    pub fn set_expire_days(&self, bucket: &str, days: Option<u64>) -> Result<()> {
        let (rules, transition_size) = self.lifecycle(bucket)?;
        let (ours, mut rules): (Vec<_>, Vec<_>) = rules.into_iter().partition(is_ours);
        match days {
            Some(days) => rules.push(expiry_rule(days, &rules)),
            None if ours.is_empty() => return Ok(()),
            None => {}
        }
        self.set_lifecycle(bucket, rules, transition_size)
    }

    /// The value of the setting `bucket-lifecycle`: every rule but that of [`Self::set_expire_days`].
    pub fn lifecycle_rules(&self, bucket: &str) -> Result<String> {
        let (mut all, _) = self.lifecycle(bucket)?;
        all.retain(|rule| !is_ours(rule));
        all.sort_by(|first, second| first.find("ID").cmp(&second.find("ID")));
        Ok(if all.is_empty() { String::new() } else { all.iter().map(rules::to_json).collect::<Value>().to_string() })
    }

    /// Replaces those rules.
    pub fn set_lifecycle_rules(&self, bucket: &str, value: &str) -> Result<()> {
        let wanted: Vec<Value> = serde_json::from_str(if value.is_empty() { "[]" } else { value })
            .map_err(|_| Error::needs_change("InvalidSetting", "bucket-lifecycle must be a JSON list of rules"))?;
        let (mut all, transition_size) = self.lifecycle(bucket)?;
        all.retain(is_ours);
        all.extend(wanted.iter().map(rules::to_xml));
        self.set_lifecycle(bucket, all, transition_size)
    }

    fn set_lifecycle(&self, bucket: &str, rules: Vec<Element>, transition_size: Option<String>) -> Result<()> {
        if rules.is_empty() {
            return self.send(self.request(Method::Delete, bucket).query("lifecycle", "")).map(drop);
        }
        let request = self.request(Method::Put, bucket).query("lifecycle", "");
        let request = transition_size.iter().fold(request, |request, size| request.header(TRANSITION_SIZE, size));
        self.write(request, &Element::new("LifecycleConfiguration", rules)).map(drop)
    }

    fn lifecycle(&self, bucket: &str) -> Result<(Vec<Element>, Option<String>)> {
        let request = self.request(Method::Get, bucket).query("lifecycle", "");
        let reply = self.exchange(request)?;
        // Garage says "no rules" with nothing but the status.
        if reply.status() == 404 && reply.body().is_empty() {
            return Ok((vec![], None));
        }
        match reply.success().tolerate(&["NoSuchLifecycleConfiguration"])? {
            Some(reply) if reply.status() != 204 => {
                let rules = reply.xml()?.all("Rule").into_iter().cloned().collect();
                Ok((rules, reply.header(TRANSITION_SIZE).map(str::to_owned)))
            }
            _ => Ok((vec![], None)),
        }
    }
}

fn expiry_rule(days: u64, others: &[Element]) -> Element {
    // AWS refuses to mix rules that have a bare prefix with rules that have a filter.
    let everything = Element::leaf("Prefix", "");
    let is_old_form = others.iter().any(|rule| rule.child("Prefix").is_some() && rule.child("Filter").is_none());
    Element::new(
        "Rule",
        [
            Element::leaf("ID", EXPIRY_RULE),
            if is_old_form { everything } else { Element::new("Filter", [everything]) },
            Element::leaf("Status", "Enabled"),
            Element::new("Expiration", [Element::leaf("Days", days)]),
            // Under versioning, expiry only hides an object.
            Element::new("NoncurrentVersionExpiration", [Element::leaf("NoncurrentDays", days)]),
        ],
    )
}
