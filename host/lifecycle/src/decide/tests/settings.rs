use bucketwright_api::{names::option::*, record::Mode};

use super::*;
use crate::{
    decide::{limit::Limit, settings::*},
    options::{additional_config::Choices, settings::Chosen},
};

fn choosing(settings: &[(&str, &str)]) -> Choices {
    let settings = settings.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect();
    Choices { chosen: Chosen { settings, ..Chosen::default() }, ..Choices::default() }
}

#[test]
fn a_class_changes_no_setting_of_a_bucket_that_was_there_before() {
    let imported = |settings: Value| json!({"backend": {"origin": "Adopted"}, "settings": settings});
    for (record, patch, option, expected) in [
        (json!({}), json!({}), MAX_SIZE, true),
        (imported(json!({})), json!({}), MAX_SIZE, false),
        (imported(json!({})), annotated(MAX_SIZE, "7"), MAX_SIZE, true),
        (imported(json!({"max-bytes": "9"})), json!({}), MAX_SIZE, true),
        (imported(json!({"expire-days": "7"})), json!({}), EXPIRE_AFTER, true),
        (imported(json!({"expire-days": "365"})), json!({}), EXPIRE_AFTER, false),
    ] {
        for api in Api::ALL {
            assert_eq!(
                bucket(api, "Delete", &record, &patch).takes_default(option, "7"),
                expected,
                "{record} {option}"
            );
        }
    }
}

#[test]
fn a_claim_destroys_nothing_in_a_read_only_bucket() {
    let written = |setting: &str, value: &str| json!({"settings": {setting: value}});
    let none = json!({});
    for (record, patch, choice, is_allowed) in [
        (none.clone(), none.clone(), Some((EXPIRE_AFTER, "1d")), false),
        (none.clone(), none.clone(), Some((MAX_SIZE, "1")), true),
        (written("expire-days", "7"), none.clone(), Some((EXPIRE_AFTER, "7d")), true),
        (written("expire-days", "7"), none.clone(), Some((EXPIRE_AFTER, "6d")), false),
        (written("expire-days", "7"), annotated(EXPIRE_AFTER, "6d"), None, true),
        (written("versioning", "true"), none.clone(), Some((VERSIONING, "false")), false),
        (written("versioning", "true"), none.clone(), None, false),
        (none.clone(), none.clone(), Some((LIFECYCLE, "uploads=1d")), true),
        (none.clone(), none.clone(), Some((LIFECYCLE, "prefix=a/ expire=9d")), false),
        (written("lifecycle", r#"[{"expireDays":7}]"#), none.clone(), Some((LIFECYCLE, "prefix=a/ expire=7d")), true),
        (written("lifecycle", r#"[{"expireDays":7}]"#), none.clone(), Some((LIFECYCLE, "old-versions=7d")), false),
        (json!({"backend": {"origin": "Adopted"}}), none.clone(), Some((MAX_SIZE, "1")), false),
    ] {
        let settings = choice.map(|(key, value)| (key.to_owned(), value.to_owned())).into_iter().collect();
        let (bucket, choices) = (
            bucket(Api::Obc, "Delete", &record, &patch),
            Choices { chosen: Chosen { settings, ..Chosen::default() }, ..Choices::default() },
        );
        let allows = |mode| choose_settings(&bucket, &choices, &Limit::AtMost(mode, "it")).is_ok();
        assert_eq!((allows(Mode::ReadOnly), allows(Mode::ReadWrite)), (is_allowed, true), "{record} {choice:?}");
    }
}

#[test]
fn a_write_that_failed_opens_no_way_round_a_limit() {
    let record = json!({"settings": {"max-bytes": "500"}, "options": {MAX_SIZE: "100"}});
    let mut bucket = bucket(Api::Obc, "Delete", &record, &json!({}));
    bucket.record.settings.insert("expire-days".to_owned(), None);
    let choices = choosing(&[(EXPIRE_AFTER, "1d")]);
    assert!(choose_settings(&bucket, &choices, &Limit::AtMost(Mode::ReadOnly, "it")).is_err());
    assert_eq!(json!(lowered_quotas(&bucket)), json!({"max-bytes": "100"}));
}

#[test]
fn a_ceiling_holds_whatever_the_claim_says() {
    for (origin, written, expected) in [
        ("Generated", json!({"max-bytes": "500", "versioning": "true"}), json!({"max-bytes": "100"})),
        ("Generated", json!({}), json!({"max-bytes": "100"})),
        ("Generated", json!({"max-bytes": "50"}), json!({})),
        ("Adopted", json!({}), json!({})),
    ] {
        let record = json!({"backend": {"origin": origin}, "settings": written, "options": {MAX_SIZE: "100"}});
        assert_eq!(json!(lowered_quotas(&bucket(Api::Obc, "Delete", &record, &json!({})))), expected, "{record}");
    }
}

#[test]
fn rooks_settings_need_a_claim_that_may_do_all() {
    let (made, adopted, shared) = ["Chosen", "Adopted", "Shared"].map(|it| json!({"backend": {"origin": it}})).into();
    let rooks = json!({"spec": {"additionalState": {"cephUser": "obc-a"}}});
    let owned = json!({"spec": {"additionalState": {"bucketOwner": "team"}}});
    let restored = json!({"backend": {"origin": "Adopted"}, "created": true, "settings": {"bucket-lifecycle": "[]"}});
    for (record, patch, key, value, mode, is_allowed) in [
        (&made, json!({}), "bucketOwner", "team", Mode::ReadWrite, true),
        (&made, json!({}), "bucketOwner", "team", Mode::ReadOnly, false),
        (&made, json!({}), "bucketPolicy", r#"{"Statement": []}"#, Mode::WriteOnly, false),
        (&shared, json!({}), "bucketPolicy", r#"{"Statement": []}"#, Mode::ReadWrite, false),
        (&adopted, json!({}), "bucketLifecycle", "{}", Mode::ReadWrite, false),
        (&adopted, json!({}), "bucketPolicy", r#"{"Statement": []}"#, Mode::ReadWrite, false),
        (&restored, json!({}), "bucketLifecycle", "{}", Mode::ReadWrite, true),
        (&adopted, rooks.clone(), "bucketOwner", "team", Mode::ReadWrite, false),
        (&adopted, owned, "bucketOwner", "team", Mode::ReadWrite, true),
        (&adopted, rooks, "bucketLifecycle", "{}", Mode::ReadWrite, true),
    ] {
        let choices = Choices { rook: [(key.to_owned(), value.to_owned())].into(), ..Choices::default() };
        let chosen = choose_settings(&bucket(Api::Obc, "Retain", record, &patch), &choices, &Limit::AtMost(mode, "it"));
        assert_eq!(chosen.is_ok(), is_allowed, "{record} {key} {mode:?}");
    }
}

#[test]
fn a_policy_goes_when_it_is_no_longer_allowed_whatever_the_claim_says() {
    for (written, allowed, limit, goes) in [
        ("[{}]", "bucketPolicy", Limit::Unlimited, false),
        ("[{}]", "bucketPolicy", Limit::AtMost(Mode::ReadOnly, "it"), true),
        ("[{}]", "maxSize", Limit::Unlimited, true),
        ("", "maxSize", Limit::Unlimited, false),
    ] {
        let record =
            json!({"settings": {"bucket-policy": written}, "options": {"bucketwright.io/allow-config": allowed}});
        let withdrawn = withdrawn_settings(&bucket(Api::Obc, "Delete", &record, &json!({})), || limit.clone());
        assert_eq!(withdrawn.contains_key("bucket-policy"), goes, "{record}");
    }
}

#[test]
fn a_lock_is_there_from_the_start_and_only_grows() {
    let ceiling = "bucketwright.io/object-lock-ceiling";
    for (had, of_class, choice, expected) in [
        (Some("governance:7"), Some("governance:30d"), None, Ok(Some("governance:30"))),
        (Some("governance:7"), Some("governance:1d"), None, Ok(Some("governance:7"))),
        (Some("compliance:7"), Some("governance:30d"), None, Ok(Some("compliance:7"))),
        (Some("governance:7"), None, None, Ok(Some("governance:7"))),
        (Some("governance:7"), None, Some((OBJECT_LOCK, "compliance:7d")), Ok(Some("compliance:7"))),
        (Some("governance:7"), None, Some((OBJECT_LOCK, "compliance:6d")), Err("can't shorten")),
        (Some("governance:7"), None, Some((VERSIONING, "false")), Err("always versioned")),
        (None, Some("governance:7d"), None, Ok(None)),
        (None, None, Some((OBJECT_LOCK, "governance:7d")), Err("made without")),
    ] {
        let record = json!({"objectLock": had, "options": {OBJECT_LOCK: of_class, ceiling: "compliance:90d"}});
        let bucket = bucket(Api::Obc, "Delete", &record, &json!({}));
        match (choose_settings(&bucket, &choosing(choice.as_slice()), &Limit::Unlimited), expected) {
            (Err(problem), Err(words)) => assert!(problem.message.contains(words), "{problem}"),
            (wanted, expected) => {
                let wanted = wanted.unwrap();
                assert_eq!(Ok(wanted.get("object-lock").map(String::as_str)), expected, "{record}");
                assert_eq!(wanted.contains_key("versioning"), had.is_some());
            }
        }
        assert_eq!(check_class_lock(&bucket).is_err(), had.is_none() && of_class.is_some());
    }
}

#[test]
fn a_claim_publishes_only_what_is_its_own_to_publish() {
    let allowed = json!({"options": {"bucketwright.io/public-read-ceiling": "true"}});
    let adopted = merged(allowed.clone(), &json!({"backend": {"origin": "Adopted"}}));
    for (record, policy, mode, is_allowed) in [
        (&allowed, "Retain", Mode::ReadOnly, true),
        (&allowed, "Delete", Mode::WriteOnly, false),
        (&adopted, "Retain", Mode::ReadWrite, false),
        (&merged(adopted.clone(), &json!({"options": {KEY_PREFIX: "a/"}})), "Delete", Mode::ReadWrite, false),
    ] {
        let bucket = bucket(Api::Obc, policy, record, &json!({}));
        let wanted = choose_settings(&bucket, &choosing(&[(PUBLIC_READ, "true")]), &Limit::AtMost(mode, "it"));
        assert_eq!(wanted.is_ok(), is_allowed, "{record} {mode:?}");
    }
}

#[test]
fn the_class_gets_its_way_whatever_the_claim_says() {
    let options = json!({ENCRYPTION: "store", OBJECT_LOCK: "governance:9d", TAGS: "a=1"});
    let record = json!({"objectLock": "governance:7", "settings": {"public-read": "true"}, "options": options});
    let bucket = bucket(Api::Obc, "Delete", &record, &json!({}));
    assert_eq!(json!(withdrawn_settings(&bucket, || Limit::Unlimited)), json!({"public-read": ""}));
    assert_eq!(
        json!(imposed_settings(&bucket)),
        json!({"encryption": "store", "object-lock": "governance:9", "tag:a": "1"})
    );
}

#[test]
fn a_refused_claim_keeps_no_rule_that_undercuts_its_class() {
    let class = json!({LIFECYCLE: "old-versions=45d", TAGS: "team=a"});
    let (own, with_class) = (r#"{"expireDays":2,"prefix":"tmp/"}"#, r#"{"oldVersionsDays":45}"#);
    for (written, expected) in [
        (json!({}), json!({"lifecycle": format!("[{with_class}]"), "tag:team": "a"})),
        (json!({"lifecycle": format!("[{with_class},{own}]"), "tag:team": "a", "expire-days": "45"}), json!({})),
        (
            json!({"lifecycle": format!(r#"[{{"oldVersionsDays":1}},{own}]"#), "tag:team": "b", "expire-days": "1"}),
            json!({"lifecycle": format!("[{with_class},{own}]"), "tag:team": "a", "expire-days": ""}),
        ),
    ] {
        let bucket = bucket(Api::Obc, "Delete", &json!({"options": class, "settings": written}), &json!({}));
        assert_eq!(json!(imposed_settings(&bucket)), expected, "{written}");
    }
}

#[test]
fn a_claims_public_reads_end_with_its_right_to_read() {
    for (option, mode, stays) in [
        ("public-read-ceiling", Mode::ReadOnly, true),
        ("public-read-ceiling", Mode::WriteOnly, false),
        ("public-read", Mode::WriteOnly, true),
        ("versioning", Mode::ReadWrite, false),
    ] {
        let record =
            json!({"options": {format!("bucketwright.io/{option}"): "true"}, "settings": {"public-read": "true"}});
        let withdrawn =
            withdrawn_settings(&bucket(Api::Obc, "Delete", &record, &json!({})), || Limit::AtMost(mode, "it"));
        assert_eq!(withdrawn.is_empty(), stays, "{option} {mode:?}");
    }
}
