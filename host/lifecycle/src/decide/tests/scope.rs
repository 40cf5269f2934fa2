use bucketwright_api::{
    Key,
    record::{Mode, Scope},
};

use super::*;
use crate::{
    decide::{authorize::*, limit::Limit, scope::*},
    problem::Problem,
};

/// A prefix, with `+` after it if versions are kept.
fn scope(text: &str) -> Scope {
    Scope { prefix: text.trim_end_matches('+').to_owned(), keeps_versions: text.ends_with('+'), leaves_rules: false }
}

fn evidence(limits: &[&str], granted: Option<&str>) -> Evidence {
    let bucket = BucketEvidence {
        limits: limits.iter().map(|limit| Limit::Within(scope(limit), "the class")).collect(),
        granted: granted.map(|_| Mode::ReadWrite),
        scope: ScopeFacts { granted: scope(granted.unwrap_or_default()), ..ScopeFacts::default() },
    };
    Evidence { buckets: vec![bucket], ..Evidence::default() }
}

fn ask(text: &str) -> Request {
    Request { modes: vec![Ok(None)], scope: Ok(scope(text)), fault: None }
}

fn outcome(evidence: &Evidence, request: &Request) -> String {
    let key = authorize(evidence, request).map_or_else(
        |why| why.reason.to_owned(),
        |it| {
            let Scope { prefix, keeps_versions, .. } = &it.scopes()[0];
            let (kept, refused) =
                (if *keeps_versions { "+" } else { "" }, if it.refusal().is_some() { " but refused" } else { "" });
            format!("[{prefix}{kept}]{refused}{}", if it.is_change() { "" } else { ", as it is" })
        },
    );
    if keys_exceed(evidence, request) { format!("{key}, old keys end") } else { key }
}

#[test]
fn a_key_gets_the_narrowest_scope_of_all() {
    #[rustfmt::skip]
    let table: &[(&[&str], Option<&str>, &str, &str)] = &[
        // Limits         Granted        Asked
        (&[],             None,          "a/+",   "[a/+]"),
        (&["a/", "+"],    None,          "",      "[a/+]"),
        (&["a/", "a/b/"], None,          "",      "[a/b/]"),
        (&["a/"],         None,          "a/b/",  "[a/b/]"),
        (&["a/b/"],       None,          "a/",    "ModeNotAllowed"),
        (&["a/"],         None,          "ab/",   "ModeNotAllowed"),
        (&["a/", "b/"],   None,          "",      "ModeNotAllowed"),
        (&["a/"],         Some("a/"),    "",      "[a/], as it is"),
        (&[],             Some("a/+"),   "",      "[]"),
        (&[],             Some(""),      "+",     "[+], old keys end"),
        (&[],             Some("a/"),    "b/",    "[b/], old keys end"),
        (&["a/+"],        Some(""),      "",      "[a/+], old keys end"),
        (&["a/"],         Some("a/b/"),  "b/",    "[a/b/] but refused, as it is"),
        (&["a/b/"],       Some("a/"),    "a/",    "[a/b/] but refused, old keys end"),
        (&["b/"],         Some("a/"),    "a/",    "ModeNotAllowed, old keys end"),
    ];
    for (limits, granted, asked, expected) in table {
        assert_eq!(outcome(&evidence(limits, *granted), &ask(asked)), *expected, "{limits:?} {granted:?} {asked:?}");
    }
}

#[test]
fn doubt_widens_nothing_and_cuts_nobody_off() {
    let (fault, had) = (|| Problem::invalid("misspelt"), || evidence(&[], Some("a/+")));
    let unchanged = "[a/+] but refused, as it is";
    assert_eq!(outcome(&had(), &Request { fault: Some(fault()), ..ask("") }), unchanged);
    assert_eq!(outcome(&had(), &Request { scope: Err(fault()), ..ask("") }), unchanged);
    assert_eq!(outcome(&Evidence { class_fault: Some(fault()), ..had() }, &ask("a/")), unchanged);
    assert_eq!(outcome(&Evidence { record_fault: Some(fault()), ..evidence(&[], None) }, &ask("a/")), "InvalidRequest");
    assert_eq!(outcome(&Evidence { is_inherited: true, ..evidence(&["a/"], Some("")) }, &ask("")), "[a/]");

    let lacking = |granted| Evidence { unsupported_scopes: vec!["prefix"], ..evidence(&[], granted) };
    assert_eq!(outcome(&lacking(None), &ask("a/")), "Unsupported");
    assert_eq!(outcome(&lacking(Some("")), &ask("a/")), "[] but refused, as it is");
    assert_eq!(outcome(&lacking(Some("a/")), &ask("a/")), "Unsupported");

    let class = Key::global(Kind::Class(Api::Obc), "gold");
    for key in ["bucketwright.io/prefx", "misplaced:bucketwrite.io/keep-versions"] {
        assert!(
            scope_limit(&class, &[(key.to_owned(), "a/".to_owned())].into(), "shop", "it").require_known().is_err(),
            "{key}"
        );
    }
}

#[test]
fn only_a_key_that_writes_needs_versions_to_keep() {
    let mut unversioned = evidence(&["+"], None);
    unversioned.buckets[0].scope.is_unversioned = true;
    assert_eq!(outcome(&unversioned, &ask("")), "Unsupported");
    assert_eq!(outcome(&unversioned, &Request { modes: vec![Ok(Some(Mode::ReadOnly))], ..ask("") }), "[]");
}

#[test]
fn a_key_that_could_undo_an_admins_rule_is_rotated() {
    for (rules, has_left_them, is_change) in [
        (AdminsRules::BindNewKeys, false, false),
        (AdminsRules::BindAllKeys, false, true),
        (AdminsRules::BindAllKeys, true, false),
    ] {
        let mut evidence = evidence(&[], Some(""));
        (evidence.buckets[0].scope.admins_rules, evidence.buckets[0].scope.granted.leaves_rules) =
            (rules, has_left_them);
        let authorization = authorize(&evidence, &ask("")).unwrap();
        assert_eq!((authorization.scopes()[0].leaves_rules, authorization.is_change()), (true, is_change), "{rules:?}");
        assert!(!keys_exceed(&evidence, &ask("")));
    }
}

#[test]
fn a_scope_that_cannot_be_given_does_not_stop_rotation() {
    let mut reader = evidence(&["+"], Some(""));
    (reader.buckets[0].granted, reader.buckets[0].scope.is_unversioned) = (Some(Mode::ReadOnly), true);
    let next_key = authorize(&reader, &Request { modes: vec![Ok(Some(Mode::ReadWrite))], ..ask("") }).unwrap();
    assert_eq!((next_key.modes(), next_key.refusal().is_some()), (&[Mode::ReadOnly][..], true));
}
