use bucketwright_api::{Api, record::Mode::*};
use serde_json::json;

use super::{item, merged};
use crate::adapter;

#[test]
fn either_shape_gives_a_mode_and_what_no_key_can_have_is_refused() {
    let (api, modes) = (Api::CosiV1alpha2, |modes| json!({"accessModes": modes}));
    for (written, mode, refusal) in [
        (json!({"accessMode": "WriteOnly"}), WriteOnly, None),
        (modes(json!({"objectData": "ReadOnly"})), ReadOnly, None),
        (json!({"accessMode": "ReadOnly", "accessModes": {"objectData": "ReadOnly"}}), ReadOnly, None),
        (
            modes(json!({"objectData": "ReadWrite", "objectMetadata": "ReadWrite", "bucketMetadata": "ReadOnly"})),
            ReadWrite,
            None,
        ),
        (json!({"accessMode": "ReadWrite", "accessModes": {"objectData": "ReadOnly"}}), ReadOnly, Some("contradicts")),
        (
            modes(json!({"objectData": "ReadWrite", "objectMetadata": "ReadOnly"})),
            ReadWrite,
            Some("objectMetadata can only"),
        ),
        (
            modes(json!({"objectData": "ReadWrite", "bucketMetadata": "ReadWrite"})),
            ReadWrite,
            Some("bucketMetadata can only"),
        ),
        (
            modes(json!({"objectData": "WriteOnly", "bucketMetadata": "ReadOnly"})),
            WriteOnly,
            Some("bucketMetadata can only"),
        ),
        (modes(json!({"bucketMetadata": "ReadWrite"})), ReadOnly, Some("objectData is missing")),
    ] {
        let entry = merged(json!({"bucketClaimName": "photos", "accessSecretName": "app"}), &written);
        let spec = json!({"bucketClaims": [entry], "bucketAccessClassName": "gold", "protocol": "S3"});
        let access = item(api.access(), "app", &json!({"spec": spec}));
        assert_eq!(adapter::of(api).access(&access).unwrap().targets[0].mode, Some(mode), "{written}");
        match (adapter::of(api).check_access(&access), refusal) {
            (Err(problem), Some(words)) => assert!(problem.message.contains(words), "{written}: {problem}"),
            (checked, _) => assert!(checked.is_ok() && refusal.is_none(), "{written}: {checked:?}"),
        }
    }
}
