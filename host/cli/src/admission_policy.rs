//! `bucketwright admission-policy`.

use std::collections::BTreeMap;

use anyhow::Result;
use bucketwright_api::{
    Api, Kind,
    names::{PREFIX_LOOKALIKE, label, option::SECRET_TEMPLATE_PREFIX},
};
use bucketwright_lifecycle::{known_keys, takes_templates};
use serde_json::{Value, json};

use crate::terminal::line;

/// The chart puts the release's name in its place.
const NAME: &str = "bucketwright-options";

pub(crate) fn run() -> Result<()> {
    let object = |kind: &str, spec: Value| {
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": NAME}, "spec": spec});
        serde_saphyr::to_string(&object)
    };
    let policy = object("ValidatingAdmissionPolicy", policy())?;
    // It only warns, so all that was accepted without it is accepted with it.
    let binding =
        object("ValidatingAdmissionPolicyBinding", json!({"policyName": NAME, "validationActions": ["Warn"]}))?;
    line(format_args!("{policy}---\n{}", binding.trim_end()))
}

fn policy() -> Value {
    // Both versions of COSI have the same kinds and options.
    let kinds: Vec<_> =
        [Api::CosiV1alpha1, Api::Obc].into_iter().flat_map(Api::kinds).chain([Kind::BucketDriver]).collect();
    let rule = |kind: &Kind| {
        json!({
            "apiGroups": [kind.group_version().0],
            "apiVersions": ["*"],
            "resources": [kind.plural()],
            "operations": ["CREATE", "UPDATE"],
        })
    };
    let known: BTreeMap<_, _> = kinds.iter().map(|kind| (kind.name(), known_keys(*kind))).collect();
    let with_templates: Vec<_> = kinds.iter().filter(|kind| takes_templates(**kind)).map(|kind| kind.name()).collect();
    let ours_in = |path: &str| {
        format!(
            "dyn(object).?{path}.orValue({{}}).filter(key, key.lowerAscii().replace('-', '').replace('_', '').matches('{PREFIX_LOOKALIKE}'))"
        )
    };
    let given = ["metadata.?annotations", "parameters", "spec.?parameters"].map(ours_in).join(" + ");
    let is_template =
        format!("request.kind.kind in {} && key.startsWith('{SECRET_TEMPLATE_PREFIX}')", json!(with_templates));
    let variables = [
        ("known", format!("{}[request.kind.kind]", json!(known))),
        ("given", given),
        ("unknown", format!("variables.given.filter(key, !(key in variables.known) && !({is_template}))")),
        ("labels", format!("{}.filter(key, key != '{}')", ours_in("metadata.?labels"), label::MANAGED)),
    ];
    let validation = |variable: &str, before: &str, after: &str| {
        let message = format!("'{before} ' + string(variables.{variable}[0]) + ' {after}'");
        json!({"expression": format!("size(variables.{variable}) == 0"), "messageExpression": message})
    };
    json!({
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": kinds.iter().map(rule).collect::<Value>()},
        "variables": variables.map(|(name, expression)| json!({"name": name, "expression": expression})),
        "validations": [
            validation("unknown", "Bucketwright has no option", "on this kind. `bucketwright lint` suggests the right one"),
            validation("labels", "The label", "has no effect. Make it an annotation"),
        ],
    })
}
