//! CORS rules, from a list of origins or the JSON of AWS's API.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{options::values::list, problem::Problem};

const METHODS: [&str; 5] = ["DELETE", "GET", "HEAD", "POST", "PUT"];
const MOST_RULES: usize = 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "PascalCase")]
struct Rule {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    allowed_headers: BTreeSet<String>,
    allowed_methods: BTreeSet<String>,
    allowed_origins: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    expose_headers: BTreeSet<String>,
    /// It only names the rule.
    #[serde(rename = "ID", skip_serializing)]
    _id: String,
    #[serde(skip_serializing_if = "is_zero")]
    max_age_seconds: u32,
}

fn is_zero(seconds: &u32) -> bool {
    *seconds == 0
}

pub(super) fn read(field: &str, text: &str) -> Result<String, Problem> {
    let rules = parse(text).and_then(|rules| rules.iter().try_for_each(check).map(|()| rules));
    match rules.map_err(|why| Problem::invalid(format!("{field} can't be used: {why:.300}. Correct it")))? {
        none if none.is_empty() => Ok(String::new()),
        rules => Ok(json!(rules).to_string()),
    }
}

fn parse(text: &str) -> Result<Vec<Rule>, String> {
    if !text.trim_start().starts_with(['[', '{']) {
        let set = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        // CORS gives no right: it only lets a page use what its key or its presigned URL allows.
        let rule = Rule {
            allowed_headers: set(&["*"]),
            allowed_methods: set(&METHODS),
            allowed_origins: list(text).map(str::to_owned).collect(),
            expose_headers: set(&["ETag"]),
            ..Rule::default()
        };
        return Ok([rule].into_iter().filter(|rule| !rule.allowed_origins.is_empty()).collect());
    }
    let mut written: Value = serde_json::from_str(text).map_err(|error| format!("it is not JSON ({error})"))?;
    let rules = written.get_mut("CORSRules").map(Value::take).unwrap_or(written);
    let rules = if rules.is_object() { json!([rules]) } else { rules };
    let rules: Vec<Rule> = serde_json::from_value(rules).map_err(|error| error.to_string())?;
    if rules.len() > MOST_RULES { Err(format!("it has more than {MOST_RULES} rules")) } else { Ok(rules) }
}

fn check(rule: &Rule) -> Result<(), String> {
    let is_made_of = |text: &str, marks: &[u8]| {
        !text.is_empty()
            && text.matches('*').count() <= 1
            && text.bytes().all(|c| c.is_ascii_alphanumeric() || marks.contains(&c))
    };
    let is_origin = |origin: &str| {
        origin == "*"
            || origin
                .split_once("://")
                .is_some_and(|(scheme, host)| is_made_of(scheme, b"+-.") && is_made_of(host, b"*-.:[]_"))
    };
    let mut headers = rule
        .allowed_headers
        .iter()
        .map(|it| (it, &b"*-_"[..]))
        .chain(rule.expose_headers.iter().map(|it| (it, &b"-_"[..])));
    if rule.allowed_origins.is_empty() || rule.allowed_methods.is_empty() {
        Err("each rule needs AllowedOrigins and AllowedMethods".to_owned())
    } else if let Some(origin) = rule.allowed_origins.iter().find(|origin| !is_origin(origin)) {
        Err(format!("{origin:?} is not an origin such as https://app.example.com, which has no path and at most one *"))
    } else if let Some(method) = rule.allowed_methods.iter().find(|method| !METHODS.contains(&method.as_str())) {
        Err(format!("the method {method:?} is not one of {}", METHODS.join(", ")))
    } else if let Some((header, _)) = headers.find(|(header, marks)| !is_made_of(header, marks)) {
        Err(format!("{header:?} is not the name of a header"))
    } else {
        Ok(())
    }
}
