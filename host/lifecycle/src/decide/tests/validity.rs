use bucketwright_api::{
    names::option::SHARE_WITH,
    record::{AccessRecordSpec, Mode},
};

use super::*;
use crate::{decide::validity::*, model::record::grant_on};

/// For a read-write access in `namespace`, under each API.
fn decide(namespace: &str, record: &Value, patch: &Value, claim: Option<Value>) -> [&'static str; 3] {
    Api::ALL.map(|api| {
        let bucket = bucket(api, "Delete", record, patch);
        let mut grant = grant_on(&bucket, "app".to_owned());
        grant.mode = Mode::ReadWrite;
        let record: AccessRecordSpec = serde_json::from_value(json!({
            "version": 1, "api": api, "home": bucket.record.home, "recordedAt": DELETED, "grants": [], "generation": 1,
            "access": {"namespace": namespace, "name": "photos", "uid": "uid"},
            "terms": {"class": "", "driverName": "", "protocol": "s3"},
        }))
        .unwrap();
        let claim = claim.as_ref().map(|patch| item(Kind::Claim(api), "photos", patch));
        let is_claim_closing = claim.as_ref().is_some_and(|claim| claim.is_deleting());
        match validity(&GrantFacts {
            record: &record,
            grant: &grant,
            bucket: Some(&bucket),
            claim: claim.as_ref(),
            is_claim_closing,
        }) {
            Validity::Valid => "valid",
            Validity::ClaimDeleted => "delete it",
            Validity::Withdrawn(problem) => problem.reason,
        }
    })
}

#[test]
fn keys_last_as_long_as_the_claim_and_the_consent() {
    let (none, shared) = (json!({}), |mode: &str| annotated(SHARE_WITH, &format!("reports={mode}")));
    #[rustfmt::skip]
    let table = [
        ("shop",    none.clone(),                   none.clone(), Some(none.clone()),        ["valid"; 3]),
        ("shop",    none.clone(),                   none.clone(), Some(deleted()),           ["delete it", "valid", "valid"]),
        ("shop",    none.clone(),                   none.clone(), None,                      ["valid"; 3]),
        ("shop",    none.clone(),                   deleted(),    None,                      ["ClaimNotFound"; 3]),
        ("shop",    json!({"releasedAt": DELETED}), none.clone(), None,                      ["ClaimNotFound"; 3]),
        ("reports", none.clone(),                   none.clone(), Some(shared("ReadWrite")), ["valid"; 3]),
        ("reports", none.clone(),                   none.clone(), Some(shared("ReadOnly")),  ["NotShared"; 3]),
        ("reports", none.clone(),                   none.clone(), Some(none.clone()),        ["NotShared"; 3]),
        ("reports", none.clone(),                   none.clone(), None,                      ["ClaimNotFound"; 3]),
        ("reports", none.clone(),                   none.clone(), Some(merged(shared("ReadWrite"), &deleted())), ["ClaimNotFound"; 3]),
    ];
    for (namespace, record, patch, claim, expected) in table {
        assert_eq!(
            decide(namespace, &record, &patch, claim.clone()),
            expected,
            "{namespace} {record} {patch} {claim:?}"
        );
    }
}
