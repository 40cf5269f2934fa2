//! A report as a tree for each claim.

use std::iter::{once, repeat};

use bucketwright_api::{Strings, record::Usage, summary::Summary};
use indicatif::BinaryBytes;

use super::{
    Health, State,
    report::{Access, Bucket, Claim, Driver, Report},
    text::{age, driver_state, notes, paragraphs, state},
};
use crate::terminal::printable;

struct Node {
    title: String,
    details: Vec<String>,
    children: Vec<Node>,
}

pub(super) fn trees(report: &Report) -> String {
    let claims = report.claims.iter().map(|claim| claim_node(claim, &report.drivers));
    let rest = report.other_accesses.iter().map(|access| access_node(access, None));
    let nodes = claims.chain(rest).chain(report.unclaimed_buckets.iter().map(|bucket| bucket_node(bucket, None)));
    paragraphs(nodes.map(|node| node.lines().join("\n")).chain(notes(report)))
}

impl Node {
    fn leaf(title: String) -> Self {
        Self { title, details: Vec::new(), children: Vec::new() }
    }

    /// A problem that the parent shows already is left out.
    fn of(name: &str, health: &Health, parent: Option<&Health>) -> Self {
        let problem = health.problem.iter().filter(|own| {
            parent.and_then(|parent| parent.problem.as_ref()).is_none_or(|shown| shown.message != own.message)
        });
        let details = problem.map(|problem| format!("! {}: {}", problem.reason, problem.message)).collect();
        Self { details, ..Self::leaf(format!("{name}: {}", state(health))) }
    }

    fn add_facts(&mut self, facts: impl IntoIterator<Item = (&'static str, Option<String>)>) {
        let known = facts.into_iter().filter_map(|(name, value)| Some((name, value.filter(|it| !it.is_empty())?)));
        self.details.extend(known.map(|(name, value)| format!("{name}: {value}")));
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = vec![printable(&self.title)];
        let trunk = if self.children.is_empty() { "  " } else { "│ " };
        lines.extend(self.details.iter().map(|detail| format!("{trunk}{}", printable(detail))));
        for (index, child) in self.children.iter().enumerate() {
            let (branch, indent) =
                if index + 1 == self.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            let prefixes = once(branch).chain(repeat(indent));
            lines.extend(prefixes.zip(child.lines()).map(|(prefix, line)| format!("{prefix}{line}")));
        }
        lines
    }
}

fn claim_node(claim: &Claim, drivers: &[Driver]) -> Node {
    let mut node = Node::of(&format!("{} {}/{}", claim.kind, claim.namespace, claim.name), &claim.health, None);
    node.children.extend(claim.class.iter().map(|class| Node::leaf(format!("Class {class}"))));
    node.children.extend(claim.driver.iter().map(|name| {
        let title = format!("BucketDriver {name}");
        match drivers.iter().find(|driver| driver.name == *name) {
            Some(driver) => {
                Node { title: format!("{title}: {}", driver_state(driver)), ..Node::of("", &driver.health, None) }
            }
            None => Node::leaf(title),
        }
    }));
    node.children.extend(claim.bucket.iter().map(|bucket| match &claim.summary {
        Some(summary) if bucket.health.state == State::Unknown => summary_node(bucket, summary),
        _ => bucket_node(bucket, Some(&claim.health)),
    }));
    for access in &claim.accesses {
        let mut child = access_node(access, Some(claim));
        if (access.kind, &access.namespace, &access.name) == (claim.kind, &claim.namespace, &claim.name) {
            child.title = "Its own access".to_owned();
        }
        node.children.push(child);
    }
    node
}

fn bucket_node(bucket: &Bucket, claim: Option<&Health>) -> Node {
    let mut node = Node::of(&format!("{} {}", bucket.kind, bucket.name), &bucket.health, claim);
    let differs = bucket.class_policy.as_ref().map(|policy| format!(", although its class now has {policy}"));
    node.add_facts([
        ("Last claim", bucket.claim.clone().filter(|_| claim.is_none())),
        ("On the store", bucket.name_on_store.clone()),
        ("Policy", bucket.policy.clone().map(|policy| policy + &differs.unwrap_or_default())),
        ("Protected", bucket.protected.then(|| "yes".to_owned())),
        ("Undo window", bucket.undo_window.clone()),
        ("Settings", Some(settings(&bucket.options))),
        ("Usage", bucket.usage.map(usage)),
    ]);
    node
}

/// For someone who may not read the Bucket.
fn summary_node(bucket: &Bucket, summary: &Summary) -> Node {
    let mut node = Node::leaf(format!("{} {}", bucket.kind, bucket.name));
    let holders = summary.shared_with.iter().map(|it| format!("{}/{} ({:?})", it.namespace, it.name, it.mode));
    node.add_facts([
        ("On the store", Some(summary.bucket.clone())),
        ("Policy", Some(summary.deletion_policy.clone())),
        ("Protected", summary.protected.then(|| "yes".to_owned())),
        ("Undo window", Some(summary.undo_window.clone())),
        ("Settings", Some(settings(&summary.settings))),
        ("Usage", summary.usage.map(usage)),
        ("Shared with", Some(holders.collect::<Vec<_>>().join(", "))),
    ]);
    node
}

fn settings(settings: &Strings) -> String {
    settings.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

fn usage(usage: Usage) -> String {
    format!("{} in {} objects", BinaryBytes(usage.bytes), usage.objects)
}

fn access_node(access: &Access, claim: Option<&Claim>) -> Node {
    let name = format!("{} {}/{}", access.kind, access.namespace, access.name);
    let mut node = Node::of(&name, &access.health, claim.map(|claim| &claim.health));
    if claim.is_none_or(|claim| access.claim != format!("{}/{}", claim.namespace, claim.name)) {
        node.details.push(format!("For the claim: {}", access.claim));
    }
    node.details.extend(access.mode.map(|mode| format!("Mode: {mode:?}")));
    if let Some(key) = &access.key {
        let expiry = key.expires_at.map(|time| format!(", expires at {time:.0}")).unwrap_or_default();
        let older = if key.older_alive == 0 { String::new() } else { format!("; {} older alive", key.older_alive) };
        node.details.push(format!("Key: {} old{expiry}{older}", age(key.issued_at)));
    }
    node.children.extend(access.dependants.iter().map(|dependant| {
        let remark = if dependant.written == Some(false) { ": not written" } else { "" };
        Node::leaf(format!("{} {}{remark}", dependant.kind, dependant.name))
    }));
    node
}
