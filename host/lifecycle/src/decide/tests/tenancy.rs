use bucketwright_api::names::option::{ALLOWED_NAMESPACES, DEFAULT_CLASS, NAMESPACE_SELECTOR};

use super::*;
use crate::decide::tenancy::*;

fn class(name: &str, patch: &Value) -> Item {
    item(Kind::Class(Api::Obc), name, patch)
}

/// The reason for which the namespace `team-shop` is refused, or `""`.
fn refusal(class: &Item) -> &'static str {
    let namespace =
        item(Kind::Namespace, "team-shop", &json!({"metadata": {"labels": {"tier": "gold", "a.io/b": ""}}}));
    let verdict = admit_namespace(&class.key, &options_and_strays(class).unwrap(), "team-shop", Some(&namespace));
    verdict.err().map_or("", |problem| problem.reason)
}

const OUTSIDE: &str = "NamespaceNotAllowed";
const INVALID: &str = "InvalidRequest";

#[test]
fn names_say_who_may_use_a_class() {
    for (allowed, expected) in [
        ("team-shop", ""),
        ("a,\n team-shop ,", ""),
        ("*", ""),
        ("team-*", ""),
        ("*-shop", ""),
        ("t*m*h*p", ""),
        ("team-shop*", ""),
        ("team", OUTSIDE),
        ("team-shop-*", OUTSIDE),
        ("team-s*-shop", OUTSIDE),
        ("*h*m*", OUTSIDE),
        ("", OUTSIDE),
        ("team-shop other", INVALID),
        ("[team-shop]", INVALID),
        ("team-.*", INVALID),
    ] {
        assert_eq!(refusal(&class("gold", &annotated(ALLOWED_NAMESPACES, allowed))), expected, "{allowed:?}");
    }
}

#[test]
fn labels_say_who_may_use_a_class() {
    for (selector, expected) in [
        ("tier=gold", ""),
        ("tier == gold, a.io/b", ""),
        ("tier in (silver, gold),!other", ""),
        ("tier notin (silver)\nother!=x", ""),
        ("tier=silver", OUTSIDE),
        ("tier=gold,other", OUTSIDE),
        ("tier!=gold", OUTSIDE),
        ("tier notin (silver,gold)", OUTSIDE),
        ("!tier", OUTSIDE),
        ("", INVALID),
        ("tier: gold", INVALID),
        ("tier in (gold", INVALID),
        ("tier is (gold)", INVALID),
        (r#"{"matchLabels": {"tier": "gold"}}"#, INVALID),
    ] {
        assert_eq!(refusal(&class("gold", &annotated(NAMESPACE_SELECTOR, selector))), expected, "{selector:?}");
    }
}

#[test]
fn a_limit_that_may_be_there_opens_nothing() {
    let both = json!({"parameters": {ALLOWED_NAMESPACES: "other", NAMESPACE_SELECTOR: "tier=gold"}});
    assert_eq!(refusal(&class("gold", &both)), OUTSIDE);
    assert_eq!(refusal(&class("gold", &annotated("bucketwright.io/namespace-selecter", "a"))), INVALID);
    assert_eq!(refusal(&class("gold", &annotated("bucketwrite.io/allowed-namespaces", "a"))), "RightsUnknown");
    assert_eq!(refusal(&class("gold", &json!({"metadata": {"labels": {ALLOWED_NAMESPACES: "a"}}}))), "RightsUnknown");
    assert_eq!(refusal(&class("gold", &annotated("meta.helm.sh/release-namespace", "a"))), "");
    assert!(!is_class_for(&class("gold", &annotated(NAMESPACE_SELECTOR, "!tier")), "team-shop", None));
}

#[test]
fn there_is_at_most_one_default() {
    let [plain, off, gold, iron] = [("plain", "yes"), ("off", "false"), ("gold", "true"), ("iron", " True")]
        .map(|(name, value)| class(name, &annotated(DEFAULT_CLASS, value)));
    let kind = plain.key.kind();
    assert_eq!(default_class(kind, [&plain, &off]), Ok(None));
    assert_eq!(default_class(kind, [&plain, &gold]), Ok(Some("gold".to_owned())));
    let refused = default_class(kind, [&iron, &off, &gold]).unwrap_err();
    assert!(refused.message.contains("gold and iron") && !refused.is_for_owner(), "{refused}");
}
