//! The two shapes in which COSI v1alpha2 has given modes: one mode, or one for each of three kinds of data.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use crate::{cosi_v1alpha2::ClaimAccess, record::Mode};

/// What a key may do with each kind of data. One that is left out does not matter.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessModes {
    /// What the key may do with objects.
    pub object_data: Option<Mode>,
    /// If given, it must equal `objectData`.
    pub object_metadata: Option<Mode>,
    /// Only `ReadOnly` can be given, and only to a key that reads objects.
    pub bucket_metadata: Option<Mode>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = needs_a_mode)]
pub struct WrittenClaimAccess {
    /// The claim. It is in this namespace, unless `bucketwright.io/shared-from` names another.
    pub bucket_claim_name: String,
    /// The earlier spelling of `accessModes.objectData`.
    pub access_mode: Option<Mode>,
    pub access_modes: Option<AccessModes>,
    /// The Secret to make for this claim. It must not exist yet.
    pub access_secret_name: String,
}

impl TryFrom<WrittenClaimAccess> for ClaimAccess {
    type Error = &'static str;

    /// It takes even modes that no key can have, so that an account which another provisioner made can be recorded.
    fn try_from(written: WrittenClaimAccess) -> Result<Self, Self::Error> {
        let modes = written.access_modes.unwrap_or_default();
        let access_mode = (modes.object_data.or(written.access_mode).or(modes.object_metadata))
            .or(modes.bucket_metadata.map(|_| Mode::ReadOnly))
            .ok_or("an entry of bucketClaims needs accessModes.objectData")?;
        Ok(Self {
            bucket_claim_name: written.bucket_claim_name,
            access_mode,
            access_secret_name: written.access_secret_name,
        })
    }
}

fn needs_a_mode(schema: &mut Schema) {
    let rule = "has(self.accessMode) || has(self.accessModes)";
    let rules = serde_json::json!([{"rule": rule, "message": "needs accessModes or accessMode"}]);
    schema.insert("x-kubernetes-validations".to_owned(), rules);
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "disallowedBucketAccessModes must be a list of modes, or have such lists under objectData, objectMetadata and bucketMetadata"
)]
enum Disallowed {
    Modes(Vec<Mode>),
    ByKind(DisallowedByKind),
}

/// A misspelt field would look like no limit.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct DisallowedByKind {
    object_data: Vec<Mode>,
    object_metadata: Vec<Mode>,
    bucket_metadata: Vec<Mode>,
}

/// The modes of the keys that would have some right which the class disallows.
pub(crate) fn disallowed<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Mode>, D::Error> {
    Ok(match Disallowed::deserialize(deserializer)? {
        Disallowed::Modes(modes) => modes,
        Disallowed::ByKind(DisallowedByKind { object_data, object_metadata, bucket_metadata }) => {
            // A key that reads objects also reads the bucket's versioning.
            let readers = bucket_metadata.contains(&Mode::ReadOnly).then_some([Mode::ReadOnly, Mode::ReadWrite]);
            object_data.into_iter().chain(object_metadata).chain(readers.into_iter().flatten()).collect()
        }
    })
}

/// A CRD's schema can't say "a list or an object".
pub(crate) fn disallowed_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_class_disallows_every_key_that_has_a_listed_right() {
        use Mode::*;
        for (written, expected) in [
            (json!([]), Some(vec![])),
            (json!(["ReadWrite"]), Some(vec![ReadWrite])),
            (json!({"objectData": ["ReadWrite"], "objectMetadata": ["WriteOnly"]}), Some(vec![ReadWrite, WriteOnly])),
            (json!({"bucketMetadata": ["ReadWrite", "WriteOnly"]}), Some(vec![])),
            (json!({"bucketMetadata": ["ReadOnly"]}), Some(vec![ReadOnly, ReadWrite])),
            (json!({"objectdata": ["ReadWrite"]}), None),
            (json!(["Write"]), None),
            (json!("ReadWrite"), None),
        ] {
            assert_eq!(disallowed(&written).ok(), expected, "{written}");
        }
    }
}
