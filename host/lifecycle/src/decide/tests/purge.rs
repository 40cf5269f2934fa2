use bucketwright_api::{Key, names::admin};

use super::*;
use crate::{
    decide::{
        namesake::{Namesake, holds_the_name},
        purge::*,
    },
    problem::{Problem, Stop},
    reason::Reason,
    time::ServerTime,
};

/// Each case differs in these from one in which a deleted claim's bucket is purged.
#[derive(Clone)]
struct Case {
    policy: &'static str,
    record: Value,
    bucket: Value,
    claim: Option<Value>,
}

fn usual() -> Case {
    Case { policy: "Delete", record: json!({}), bucket: deleted(), claim: Some(deleted()) }
}

fn with_claim(patch: Value) -> Case {
    Case { claim: Some(merged(deleted(), &patch)), ..usual() }
}

fn with_bucket(patch: Value) -> Case {
    Case { bucket: merged(deleted(), &patch), ..usual() }
}

fn label(key: &str) -> Value {
    json!({"metadata": {"labels": {key: "true"}}})
}

fn check(case: &Case, change: impl Fn(Api, &mut PurgeFacts<'_>), expected: &str) {
    for api in Api::ALL {
        let bucket = bucket(api, case.policy, &case.record, &case.bucket);
        let claim = case.claim.as_ref().map(|patch| item(Kind::Claim(api), "photos", patch));
        let mut facts = PurgeFacts {
            bucket: &bucket,
            claim: claim.as_ref(),
            claim_vanished: false,
            is_being_uninstalled: false,
            time: Some(ServerTime { earliest: at(1000), latest: at(1001) }),
            cluster: "here",
            accesses: Vec::new(),
            keys_revoked: Ok(()),
            class: None,
            namesakes: Some(Vec::new()),
            store: Ok(()),
            outcome_unknown: false,
        };
        change(api, &mut facts);
        let decision = match authorize_purge(&facts) {
            Ok(purge) => {
                format!("purge if {:?}{}", purge.bucket().title, if purge.may_empty() { "" } else { " and empty" })
            }
            Err(Refusal::Hold(Stop::Problem(problem))) => problem.reason.to_owned(),
            Err(Refusal::Hold(_)) => "hold".to_owned(),
            Err(Refusal::Release { delete_at }) => format!("release {:?}", delete_at.map(Timestamp::as_second)),
            Err(Refusal::DeleteObject) => "delete the object".to_owned(),
            Err(Refusal::Leave(_)) => "leave".to_owned(),
        };
        assert_eq!(decision, expected, "{api:?} {} {} {:?}", case.record, case.bucket, case.claim);
    }
}

#[test]
fn the_objects_decide() {
    let fresh = || Case { bucket: json!({}), ..usual() };
    let window = json!({"options": {"bucketwright.io/undo-window": "60s"}});
    let adopted = json!({"backend": {"origin": "Adopted"}});
    let unconfirmed = || json!({"status": {"bucketID": "", "phase": ""}});
    let released = |end| Case { record: json!({"releasedAt": at(0), "deleteAt": at(end)}), claim: None, ..fresh() };
    #[rustfmt::skip]
    let table = [
        (usual(),                                                                   "purge if Marked"),
        (fresh(),                                                                   "delete the object"),
        (Case { claim: None, ..usual() },                                           "purge if Marked"),
        (Case { claim: Some(json!({})), ..usual() },                                "hold"),
        (Case { claim: None, ..fresh() },                                           "hold"),
        (Case { policy: "Retain", ..fresh() },                                      "release None"),
        (Case { policy: "Retain", ..usual() },                                      "leave"),
        (Case { record: json!({"home": {"cluster": "there"}}), ..fresh() },         "release None"),
        (Case { record: json!({"backend": {"origin": "Shared"}}), ..usual() },      "leave"),
        (Case { record: json!({"backend": {"origin": "Adopted"}}), ..usual() },     "purge if Adopted"),
        (with_bucket(unconfirmed()),                                                "purge if Reserved"),
        (with_bucket(annotated(admin::ABANDON, "true")),                            "leave"),
        (with_bucket(annotated("bucketwright.io/purge", "false")),                  "purge if Marked and empty"),
        (with_bucket(annotated("bucketwright.io/purge", "no")),                     "InvalidRequest"),
        (Case { record: window.clone(), ..fresh() },                                "release Some(1061)"),
        (Case { record: window.clone(), bucket: unconfirmed(), ..usual() },         "delete the object"),
        (Case { record: merged(adopted, &window), bucket: unconfirmed(), ..usual() }, "release Some(1061)"),
        (Case { record: window, ..usual() },                                        "purge if Marked"),
        (released(1001),                                                            "UndoWindow"),
        (released(1000),                                                            "delete the object"),
        (Case { bucket: annotated(admin::RESTORE_TO, "a/b"), ..released(1000) },    "Restoring"),
    ];
    for (case, expected) in table {
        check(&case, |_, _| (), expected);
    }
}

#[test]
fn a_protection_holds_however_it_is_spelt_or_placed() {
    #[rustfmt::skip]
    let table = [
        (annotated("bucketwright.io/protect", "yes"),    "Protected"),
        (annotated("bucketwright.io/paused", "true"),    "Paused"),
        (annotated("bucketwright.io/protected", "true"), "Protected"),
        (annotated("bucketwright.io/portect", "true"),   "Protected"),
        (annotated("bucketwright.com/protect", "true"),  "Protected"),
        (annotated("Bucketwrite.io/purge", "false"),     "Protected"),
        (annotated("protected", "true"),                 "Protected"),
        (label("bucketwright.io/protect"),               "Protected"),
        (label("protect"),                               "Protected"),
        (annotated("bucketwright.io/protect", "false"),  "purge if Marked"),
        (annotated("protected", "false"),                "purge if Marked"),
        (annotated("backup.example.com/protected", "1"), "purge if Marked"),
        (label("bucket-provisioner"),                    "purge if Marked"),
    ];
    for (patch, expected) in table {
        check(&with_claim(patch.clone()), |_, _| (), expected);
        check(&with_bucket(patch), |_, _| (), expected);
    }
    check(&with_claim(annotated("bucketwright.io/undo-window", "7d")), |_, _| (), "Protected");
    check(&Case { policy: "Retain", ..with_claim(label("protect")) }, |_, _| (), "leave");
    let on_access = annotated("bucketwright.io/protect", "true");
    check(&usual(), |api, facts| facts.accesses.push(item(api.access(), "app", &on_access)), "Protected");
}

#[test]
fn the_surroundings_decide() {
    fn failure(reason: Reason) -> Result<(), Stop> {
        Err(Problem::new(reason, "").into())
    }
    type Change = fn(Api, &mut PurgeFacts<'_>);
    let table: [(Change, &str); 6] = [
        (|_, facts| facts.is_being_uninstalled = true, "hold"),
        (|_, facts| facts.keys_revoked = failure(Reason::WaitingForAccess), "WaitingForAccess"),
        (|_, facts| facts.store = failure(Reason::StoreChanged), "StoreChanged"),
        (|_, facts| facts.outcome_unknown = true, "WaitingForStore"),
        (|_, facts| facts.namesakes = None, "ApiError"),
        (
            |api, facts| facts.class = Some(item(Kind::Class(api), "class", &label("bucketwright.io/purge"))),
            "Protected",
        ),
    ];
    for (change, expected) in table {
        check(&usual(), change, expected);
    }
    let misspelt = Case { record: json!({"options": {"bucketwright.io/undo-windw": "7d"}}), ..usual() };
    let settled =
        Case { bucket: merged(deleted(), &annotated("bucketwright.io/undo-window", "0s")), ..misspelt.clone() };
    let with_class: Change = |api, facts| facts.class = Some(item(Kind::Class(api), "class", &json!({})));
    check(&misspelt, with_class, "InvalidRequest");
    check(&misspelt, |_, _| (), "InvalidRequest");
    let misplaced = Case { record: json!({"options": {"misplaced:bucketwright.io/undo-window": "7d"}}), ..usual() };
    check(&misplaced, |_, _| (), "Protected");
    check(&settled, |_, _| (), "purge if Marked");
    let vanished = Case { claim: None, bucket: json!({}), ..usual() };
    check(&vanished, |_, facts| facts.claim_vanished = true, "delete the object");
    let adopted = Case { record: json!({"backend": {"origin": "Adopted"}}), ..vanished };
    check(&adopted, |_, facts| facts.claim_vanished = true, "hold");
}

#[test]
fn another_object_of_the_name_keeps_the_data_unless_it_is_known_to_be_another_bucket() {
    fn other(store: &str, origin: &str, is_leaving: bool) -> Namesake {
        let record = json!({"home": {"store": store}, "backend": {"origin": origin, "mark": "here.other-uid"}});
        Namesake::Bucket { bucket: Box::new(bucket(Api::Obc, "Retain", &record, &json!({}))), is_leaving }
    }
    fn key(kind: Kind) -> Key {
        Key::global(kind, "bucket")
    }
    type Other = fn() -> Namesake;
    // With and without an admin's word that it is distinct.
    let table: [(Other, &str, &str); 7] = [
        (|| other("127.0.0.1", "Adopted", false), "leave", "leave"),
        (|| other("localhost", "Adopted", false), "BucketInUse", "purge if Marked"),
        (|| other("localhost", "Chosen", false), "purge if Marked", "purge if Marked"),
        (|| other("127.0.0.1", "Adopted", true), "purge if Marked", "purge if Marked"),
        (|| Namesake::Unrecorded(key(Kind::Bucket(Api::Obc))), "BucketInUse", "purge if Marked"),
        (|| Namesake::Class { key: key(Kind::Class(Api::Obc)), is_on_same_store: true }, "leave", "leave"),
        (
            || Namesake::Class { key: key(Kind::Class(Api::Obc)), is_on_same_store: false },
            "BucketInUse",
            "purge if Marked",
        ),
    ];
    for (other, expected, if_distinct) in table {
        let add = |_, facts: &mut PurgeFacts<'_>| facts.namesakes = Some(vec![other()]);
        check(&usual(), add, expected);
        check(&with_bucket(annotated(admin::DISTINCT_FROM, "first, bucket")), add, if_distinct);
    }
    let chosen = |_, facts: &mut PurgeFacts<'_>| facts.namesakes = Some(vec![other("localhost", "Chosen", false)]);
    check(&with_bucket(annotated(admin::ADOPT, "true")), chosen, "BucketInUse");
}

#[test]
fn a_bucket_that_lost_the_race_for_a_name_keeps_no_data() {
    let (made, unmade) = (json!({}), json!({"status": {"phase": ""}}));
    #[rustfmt::skip]
    let table = [
        (json!({}),                                 &made,   "leave"),
        (json!({}),                                 &unmade, "purge if Marked"),
        (json!({"trouble": "Foreign"}),             &made,   "purge if Marked"),
        (json!({"trouble": "Unmarked"}),            &made,   "leave"),
        (json!({"backend": {"origin": "Adopted"}}), &unmade, "leave"),
    ];
    for (record, status, expected) in table {
        let record = merged(json!({"backend": {"origin": "Chosen", "mark": "here.other-uid"}}), &record);
        let other =
            || Namesake::Bucket { bucket: Box::new(bucket(Api::Obc, "Delete", &record, status)), is_leaving: false };
        check(&usual(), |_, facts| facts.namesakes = Some(vec![other()]), expected);
    }
}

#[test]
fn a_name_is_free_only_where_the_store_could_tell_that_it_is_taken() {
    let (made, unmade) = (json!({}), json!({"status": {"phase": ""}}));
    let home = bucket(Api::Obc, "Delete", &json!({}), &made).record.home;
    #[rustfmt::skip]
    let table = [
        ("minio", "127.0.0.1", &made,   true),
        ("other", "127.0.0.1", &made,   true),
        ("minio", "localhost", &made,   true),
        ("other", "localhost", &unmade, true),
        ("other", "localhost", &made,   false),
    ];
    for (driver, store, status, is_held) in table {
        let other = bucket(Api::Obc, "Delete", &json!({"home": {"driver": driver, "store": store}}), status);
        assert_eq!(holds_the_name(&other, &home), is_held, "{driver} {store} {status}");
    }
}

#[test]
fn a_call_may_be_under_way_on_any_bucket_that_was_left_between_two_steps() {
    let unmade = json!({"status": {"phase": ""}});
    #[rustfmt::skip]
    let table = [
        ("Generated", json!({}),      false),
        ("Generated", unmade.clone(), true),
        ("Adopted",   unmade,         false),
        ("Generated", deleted(),      true),
        ("Chosen",    deleted(),      true),
        ("Adopted",   deleted(),      true),
    ];
    for (origin, patch, expected) in table {
        let bucket = bucket(Api::Obc, "Delete", &json!({"backend": {"origin": origin}}), &patch);
        assert_eq!(bucket.may_have_call_under_way(), expected, "{origin} {patch}");
    }
}
