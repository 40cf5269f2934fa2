use bucketwright_api::names::admin::RESTORE_TO;

use super::*;
use crate::decide::binding::{Ground::*, may_bind};

#[test]
fn a_claim_binds_only_a_bucket_that_is_meant_for_it() {
    let api = Api::CosiV1alpha1;
    let reserved = |reference: Value| json!({"spec": {"bucketClaim": reference}});
    let (free, earlier, none) = (json!({"claim": null}), json!({"claim": {"uid": "earlier"}}), json!({}));
    let released = json!({"releasedAt": DELETED});
    #[rustfmt::skip]
    let table = [
        (&free,     none.clone(),                                               Requested, true),
        (&free,     reserved(json!({"namespace": "shop"})),                     Requested, true),
        (&free,     reserved(json!({"name": "photos"})),                        Requested, true),
        (&free,     reserved(json!({"name": "finance"})),                       Requested, false),
        (&free,     reserved(json!({"namespace": "bank", "name": "photos"})),   Returning, false),
        (&free,     deleted(),                                                  Requested, false),
        (&earlier,  none.clone(),                                               Returning, true),
        (&earlier,  none.clone(),                                               Requested, false),
        (&json!({"claim": {"name": "other"}}), none.clone(),                    Returning, false),
        (&released, none.clone(),                                               Returning, false),
        (&released, annotated(RESTORE_TO, "shop/photos"),                       Returning, true),
        (&released, annotated(RESTORE_TO, "bank/photos"),                       Returning, false),
    ];
    let claim = item(Kind::Claim(api), "photos", &none);
    for (record, patch, ground, expected) in table {
        assert_eq!(
            may_bind(&claim, &bucket(api, "Retain", record, &patch), ground).is_ok(),
            expected,
            "{record} {patch}"
        );
    }
}

#[test]
fn a_class_changes_no_setting_of_a_bucket_that_was_there_before() {
    use bucketwright_api::names::option::{EXPIRE_AFTER, MAX_SIZE};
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
