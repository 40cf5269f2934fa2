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
