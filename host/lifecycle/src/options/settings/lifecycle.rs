//! Lifecycle rules, from lines such as `prefix=logs/ expire=30d old-versions=7d uploads=1d`.

use std::collections::BTreeMap;

use bucketwright_driver::feature;
use serde_json::{Map, Value};

use crate::{
    model::request::cut,
    options::{scope::check_prefix, settings::scalars::days, values::list},
    problem::Problem,
};

const MOST_RULES: usize = 20;
/// What can expire: a user's word, its field in the driver interface, and the feature that it needs.
const KINDS: [(&str, &str, &str); 3] = [
    ("expire", "expireDays", feature::LIFECYCLE),
    ("old-versions", "oldVersionsDays", feature::VERSIONING),
    ("uploads", "abortUploadsDays", feature::LIFECYCLE_UPLOADS),
];
const UPLOADS: usize = 2;

/// Days, by prefix and by the index of their kind.
#[derive(Default)]
pub(crate) struct Rules(BTreeMap<(String, usize), u64>);

impl Rules {
    pub fn of(value: &str) -> Self {
        let rules: Vec<Value> = serde_json::from_str(value).unwrap_or_default();
        let of_rule = |rule: &Value| -> Vec<_> {
            let prefix = rule["prefix"].as_str().unwrap_or_default();
            KINDS
                .iter()
                .enumerate()
                .filter_map(|(kind, (_, field, _))| Some(((prefix.to_owned(), kind), rule[field].as_u64()?)))
                .collect()
        };
        Self(rules.iter().flat_map(of_rule).collect())
    }

    /// What `expire-after` does.
    pub fn expiring_after(days: &str) -> Self {
        Self(
            days.parse()
                .into_iter()
                .flat_map(|days| (0..UPLOADS).map(move |kind| ((String::new(), kind), days)))
                .collect(),
        )
    }

    /// A rule of `others` that keeps something longer than these would. A store goes by the shortest.
    fn undercuts<'a>(&self, others: &'a Self) -> Option<(&'a (String, usize), &'a u64)> {
        others.0.iter().find(|((other, kept), longer)| {
            self.0.iter().any(|((prefix, kind), days)| {
                kind == kept && days < longer && (prefix.starts_with(other) || other.starts_with(prefix))
            })
        })
    }

    /// Refuses a claim's rules, from `field`, that would undo its class's.
    pub fn require_within(&self, of_class: &Self, field: &str) -> Result<(), Problem> {
        let Some(((prefix, kind), days)) = self.undercuts(of_class) else { return Ok(()) };
        let rule = write(&Self([((prefix.clone(), *kind), *days)].into()).value());
        Err(Problem::invalid(format!(
            "{field} would remove data sooner than the class's rule {rule:?}. Give it at least as many days"
        )))
    }

    /// The class's rules, and those of these that leave them whole.
    pub fn under(mut self, of_class: &Self) -> String {
        self.0.retain(|what, days| Self([(what.clone(), *days)].into()).undercuts(of_class).is_none());
        self.0.extend(of_class.0.clone());
        self.value()
    }

    /// Those that are not the class's.
    pub fn without(mut self, of_class: &Self) -> String {
        self.0.retain(|what, days| of_class.0.get(what) != Some(days));
        self.value()
    }

    /// Whether these remove any object or version sooner than `earlier` do.
    pub fn destroy_more_than(&self, earlier: &Self) -> bool {
        self.0.iter().filter(|((_, kind), _)| *kind != UPLOADS).any(|((prefix, kind), days)| {
            !earlier.0.iter().any(|((wider, same), sooner)| same == kind && sooner <= days && prefix.starts_with(wider))
        })
    }

    fn by_prefix(&self) -> BTreeMap<&str, Vec<(usize, u64)>> {
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        self.0.iter().for_each(|((prefix, kind), days)| rules.entry(prefix.as_str()).or_default().push((*kind, *days)));
        rules
    }

    fn value(&self) -> String {
        let rule = |(prefix, times): (&str, Vec<(usize, u64)>)| {
            let times = times.into_iter().map(|(kind, days)| (KINDS[kind].1.to_owned(), Value::from(days)));
            Value::from(
                times.chain((!prefix.is_empty()).then(|| ("prefix".to_owned(), prefix.into()))).collect::<Map<_, _>>(),
            )
        };
        let mut rules: Value = self.by_prefix().into_iter().map(rule).collect();
        rules.sort_all_objects();
        if self.0.is_empty() { String::new() } else { rules.to_string() }
    }
}

pub(super) fn read(field: &str, text: &str) -> Result<String, Problem> {
    let mut rules = Rules::default();
    for (number, line) in list(text).enumerate() {
        let wrong = |why: &str| {
            Problem::invalid(format!(
                "{field} has the rule {:?}, which {why}. Write one rule on each line, such as: prefix=logs/ expire=30d \
                 old-versions=7d uploads=1d",
                cut(line, 200)
            ))
        };
        let words: Option<Vec<_>> = line.split_whitespace().map(|word| word.split_once('=')).collect();
        let (prefixes, times): (Vec<_>, Vec<_>) =
            words.ok_or_else(|| wrong("has a word with no ="))?.into_iter().partition(|(name, _)| *name == "prefix");
        let prefix = match prefixes[..] {
            _ if number >= MOST_RULES => return Err(wrong(&format!("is past the limit of {MOST_RULES}"))),
            // `prefix=logs/, expire=1d` would otherwise expire everything.
            _ if times.is_empty() => return Err(wrong("removes nothing")),
            [] => "",
            [(_, prefix)] => check_prefix(field, prefix).map(|()| prefix)?,
            _ => return Err(wrong("has two prefixes")),
        };
        for (name, time) in times {
            let kind = KINDS.iter().position(|(word, ..)| *word == name).ok_or_else(|| wrong("has an unknown word"))?;
            if rules.0.insert((prefix.to_owned(), kind), days(&format!("{name} in {field}"), time)?).is_some() {
                return Err(wrong(&format!("gives {name} a second time")));
            }
        }
    }
    // So would `prefix=logs/ expire=30d, old-versions=1d`, of every prefix.
    if text.lines().any(|line| line.contains("prefix=") && list(line).any(|rule| !rule.contains("prefix="))) {
        return Err(Problem::invalid(format!(
            "{field} has a rule with a prefix and one without on the same line. Give each rule its own line, or remove the comma"
        )));
    }
    Ok(rules.value())
}

pub(super) fn write(value: &str) -> String {
    let line = |(prefix, times): (&str, Vec<(usize, u64)>)| {
        let times = times.into_iter().map(|(kind, days)| format!("{}={days}d", KINDS[kind].0));
        (!prefix.is_empty()).then(|| format!("prefix={prefix}")).into_iter().chain(times).collect::<Vec<_>>().join(" ")
    };
    Rules::of(value).by_prefix().into_iter().map(line).collect::<Vec<_>>().join("\n")
}

pub(super) fn merge(of_class: &str, field: &str, of_claim: &str) -> Result<String, Problem> {
    let of_class = Rules::of(of_class);
    // A copy of one of the class's own rules changes nothing.
    let rules = Rules::of(&Rules::of(of_claim).without(&of_class));
    rules.require_within(&of_class, field)?;
    Ok(rules.under(&of_class))
}

pub(super) fn features(value: &str) -> Vec<&'static str> {
    Rules::of(value).0.keys().map(|(_, kind)| KINDS[*kind].2).collect()
}
