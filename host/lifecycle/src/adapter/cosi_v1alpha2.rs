use bucketwright_api::{
    Kind, Meta, Strings,
    access_modes::WrittenClaimAccess,
    cosi_v1alpha2::{
        self as api, BucketAccess, BucketAccessClass, BucketClaim, BucketClass, MultiBucketAccess, Protocol,
    },
    record::{AccessRecordSpec, Backend, Mode},
};
use bucketwright_driver::{BucketInfo, keys};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    adapter::{
        fields::{claim_reference, non_empty, parse, ready_flag},
        interface::{Adapter, Phase, Rules},
    },
    item::Item,
    model::{
        bucket::{Bucket, BucketSpec},
        class::Class,
        request::{Access, Claim, Target, protocol_name},
    },
    problem::Problem,
    secret::content::{Content, rename},
};

/// The keys that upstream's code writes. The KEP's are the environment keys.
const DETAILS: [(&str, &str); 7] = [
    (keys::S3_BUCKET, "COSI_S3_BUCKET_ID"),
    (keys::S3_ENDPOINT, "COSI_S3_ENDPOINT"),
    (keys::S3_REGION, "COSI_S3_REGION"),
    (keys::S3_ADDRESSING_STYLE, "COSI_S3_ADDRESSING_STYLE"),
    (keys::AZURE_ACCOUNT, "COSI_AZURE_STORAGE_ACCOUNT"),
    (keys::GCS_PROJECT, "COSI_GCS_PROJECT_ID"),
    (keys::GCS_BUCKET, "COSI_GCS_BUCKET_NAME"),
];
const CREDENTIALS: [(&str, &str); 7] = [
    (keys::S3_ACCESS_KEY_ID, "COSI_S3_ACCESS_KEY_ID"),
    (keys::S3_SECRET_ACCESS_KEY, "COSI_S3_ACCESS_SECRET_KEY"),
    (keys::AZURE_SAS_TOKEN, "COSI_AZURE_ACCESS_TOKEN"),
    (keys::GCS_ACCESS_ID, "COSI_GCS_ACCESS_ID"),
    (keys::GCS_ACCESS_SECRET, "COSI_GCS_ACCESS_SECRET"),
    (keys::GCS_PRIVATE_KEY_NAME, "COSI_GCS_PRIVATE_KEY_NAME"),
    (keys::GCS_SERVICE_ACCOUNT, "COSI_GCS_SERVICE_ACCOUNT"),
];

/// Drivers know one mode for a bucket. It covers the objects' metadata too, and lets no key change the bucket's.
fn check_modes(entry: &WrittenClaimAccess) -> Result<(), Problem> {
    let modes = entry.access_modes.unwrap_or_default();
    let why = match modes.object_data.or(entry.access_mode) {
        None => "objectData is missing, and every key reaches objects. Set it",
        Some(data) if entry.access_mode.is_some_and(|mode| mode != data) => {
            "objectData contradicts accessMode. Remove accessMode"
        }
        Some(data) if modes.object_metadata.is_some_and(|mode| mode != data) => {
            "objectMetadata can only be the same as objectData. Remove it"
        }
        Some(data) if modes.bucket_metadata.is_some_and(|mode| mode != Mode::ReadOnly || !data.includes(mode)) => {
            "bucketMetadata can only be ReadOnly, and only for a key that reads objects. Remove it"
        }
        Some(_) => return Ok(()),
    };
    Err(Problem::unsupported(format!("For the claim {:?}, accessModes.{why} in a new access", entry.bucket_claim_name)))
}

pub(super) struct CosiV1alpha2;

impl Adapter for CosiV1alpha2 {
    fn rules(&self) -> &'static Rules {
        &Rules {
            claim_finalizer: api::FINALIZER,
            access_finalizer: api::FINALIZER,
            bucket_finalizers: &[api::FINALIZER],
            dependant_finalizer: api::FINALIZER,
            claim_is_access: false,
            claim_deletes_accesses: false,
            target_fields: ["spec.bucketClaims[].bucketClaimName", "spec.bucketClaims[].accessSecretName"],
            driver_names_ignore_case: false,
            has_status_error: true,
            has_accesses_annotation: Some(api::HAS_ACCESSES_ANNOTATION),
            claim_deleted_annotation: Some(api::CLAIM_DELETED_ANNOTATION),
        }
    }

    fn class(&self, item: &Item) -> Result<Class, Problem> {
        if let Kind::AccessClass(_) = item.key.kind() {
            let BucketAccessClass { spec } = parse(item)?;
            return Ok(Class {
                driver_name: spec.driver_name,
                authentication: format!("{:?}", spec.authentication_type),
                disallowed_modes: spec.disallowed_bucket_access_modes,
                allows_several_buckets: spec.multi_bucket_access == Some(MultiBucketAccess::MultipleBuckets),
                ..Class::with_parameters(spec.parameters, item)
            });
        }
        let BucketClass { spec } = parse(item)?;
        let policy = format!("{:?}", spec.deletion_policy);
        Ok(Class { driver_name: spec.driver_name, policy, ..Class::with_parameters(spec.parameters, item) })
    }

    fn claim(&self, item: &Item) -> Result<Claim, Problem> {
        let BucketClaim { spec, status } = parse(item)?;
        Ok(Claim {
            class: spec.bucket_class_name,
            existing: non_empty(spec.existing_bucket_name),
            protocols: spec.protocols.iter().map(|protocol| protocol.name().to_owned()).collect(),
            bound_to: non_empty(status.bound_bucket_name),
            is_ready: status.ready_to_use,
            ..Claim::default()
        })
    }

    fn bucket(&self, item: &Item) -> Result<BucketSpec, Problem> {
        let api::Bucket { spec, status } = parse(item)?;
        Ok(BucketSpec {
            driver_name: spec.driver_name,
            policy: format!("{:?}", spec.deletion_policy),
            parameters: spec.parameters,
            claim: spec.bucket_claim_ref,
            existing_id: non_empty(spec.existing_bucket_id),
            provisioned_id: non_empty(status.bucket_id),
            ..BucketSpec::default()
        })
    }

    fn access(&self, item: &Item) -> Result<Access, Problem> {
        let BucketAccess { spec, status } = parse(item)?;
        let target = |entry: api::ClaimAccess| Target {
            claim: entry.bucket_claim_name,
            mode: Some(entry.access_mode),
            secret: entry.access_secret_name,
        };
        Ok(Access {
            class: spec.bucket_access_class_name,
            targets: spec.bucket_claims.into_iter().map(target).collect(),
            protocol: spec.protocol.name().to_owned(),
            service_account: spec.service_account_name,
            is_ready: status.ready_to_use,
            was_granted: !status.account_id.is_empty(),
            account_id: non_empty(status.account_id),
        }
        .bounded())
    }

    fn check_access(&self, item: &Item) -> Result<(), Problem> {
        #[derive(Deserialize)]
        struct Written {
            spec: Spec,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            bucket_claims: Vec<WrittenClaimAccess>,
        }
        parse::<Written>(item)?.spec.bucket_claims.iter().try_for_each(check_modes)
    }

    fn bucket_name(&self, claim: &Meta) -> String {
        format!("bc-{}", claim.uid)
    }

    fn new_bucket(&self, item: &Item, claim: &Claim, class: &Class, _: &str) -> Value {
        let mut spec = json!({"driverName": class.driver_name, "deletionPolicy": class.policy, "bucketClaimRef": claim_reference(item)});
        // The schema refuses both when empty.
        if !class.parameters.is_empty() {
            spec["parameters"] = json!(class.parameters);
        }
        if !claim.protocols.is_empty() {
            spec["protocols"] = json!(claim.protocols);
        }
        json!({"spec": spec})
    }

    /// The reference can be completed once and never changed, so after a restore only our record names the claim.
    fn bind(&self, spec: &BucketSpec, claim: &Meta) -> Value {
        let is_open =
            spec.claim.uid.is_empty() && spec.claim.namespace == claim.namespace && spec.claim.name == claim.name;
        if is_open { json!({"bucketClaimRef": {"uid": claim.uid}}) } else { json!({}) }
    }

    fn claim_status(&self, current: &Value, phase: Phase, bucket: Option<&Bucket>) -> Value {
        let mut status = json!({"readyToUse": ready_flag(&current["readyToUse"], phase)});
        if let Some(bucket) = bucket {
            let protocols =
                parse::<api::Bucket>(&bucket.item).map(|bucket| bucket.status.protocols).unwrap_or_default();
            set_once(&mut status, current, "boundBucketName", json!(bucket.item.name));
            set_once(&mut status, current, "protocols", protocols.iter().map(|protocol| protocol.name()).collect());
        }
        status
    }

    fn bucket_status(&self, current: &Value, phase: Phase, bucket: &Bucket, info: Option<&BucketInfo>) -> Value {
        let mut status = json!({"readyToUse": ready_flag(&current["readyToUse"], phase)});
        if let Some(info) = info {
            let is_spoken = |protocol: &&str| info.details.keys().any(|key| key.starts_with(&protocol_name(protocol)));
            let protocols = Protocol::ALL.into_iter().map(Protocol::name).filter(is_spoken).collect();
            set_once(&mut status, current, "bucketID", json!(bucket_id(&bucket.record.backend)));
            set_once(&mut status, current, "protocols", protocols);
            let details = rename(&DETAILS, &info.details);
            if !details.is_empty() {
                status["bucketInfo"] = json!(details);
            }
        }
        status
    }

    fn access_status(&self, current: &Value, phase: Phase, granted: Option<(&AccessRecordSpec, &str)>) -> Value {
        let mut status = json!({"readyToUse": ready_flag(&current["readyToUse"], phase)});
        if let Some((record, account)) = granted {
            let buckets = record.grants.iter().map(|grant| {
                json!({"bucketName": grant.bucket, "bucketID": bucket_id(&grant.backend), "bucketClaimName": grant.claim.name})
            });
            set_once(&mut status, current, "accountID", json!(within_id_pattern(account)));
            set_once(&mut status, current, "accessedBuckets", buckets.collect());
            set_once(&mut status, current, "driverName", json!(record.terms.driver_name));
            set_once(&mut status, current, "authenticationType", json!(record.terms.authentication_spelling));
            set_once(&mut status, current, "parameters", json!(record.terms.parameters));
        }
        status
    }

    fn secret_keys(&self, content: &Content<'_>) -> Strings {
        let terms = &content.record.terms;
        // Upstream writes every key of the protocol, empty where it has no value.
        let details = DETAILS.iter().map(|(from, to)| (from, to, content.detail(from)));
        let credentials = CREDENTIALS.iter().map(|(from, to)| (from, to, content.credential(from)));
        let of_protocol = details.chain(credentials).filter(|(from, ..)| from.starts_with(&terms.protocol));
        let mut data: Strings = of_protocol.map(|(_, to, value)| ((*to).to_owned(), value.to_owned())).collect();
        data.extend(content.environment_keys());
        data.extend(rename(&[(keys::S3_ADDRESSING_STYLE, "AWS_S3_ADDRESSING_STYLE")], &content.grant.details));
        data.insert("COSI_PROTOCOL".into(), terms.protocol_spelling.clone());
        data.extend(content.ca_bundle.map(|pem| ("COSI_CERTIFICATE_AUTHORITY".into(), pem.into())));
        if terms.protocol == "azure" {
            let expiry = content.expires_at.map(|time| time.to_string()).unwrap_or_default();
            data.insert("COSI_AZURE_ACCESS_TOKEN".into(), content.azure_sas_url());
            data.insert("AZURE_STORAGE_SAS_TOKEN_EXPIRY_TIMESTAMP".into(), expiry.clone());
            data.insert("COSI_AZURE_EXPIRY_TIMESTAMP".into(), expiry);
        }
        data
    }

    fn upstream_credentials(&self, data: &Strings) -> Strings {
        let mut credentials = rename(&CREDENTIALS.map(|(ours, theirs)| (theirs, ours)), data);
        if let Some(url) = credentials.get_mut(keys::AZURE_SAS_TOKEN) {
            *url = url.rsplit('?').next().unwrap_or_default().to_owned();
        }
        credentials
    }
}

/// The schema lets these fields be set once, and never to something empty.
fn set_once(status: &mut Value, current: &Value, field: &str, value: Value) {
    if current[field].is_null() && ![json!(""), json!([]), json!({})].contains(&value) {
        status[field] = value;
    }
}

fn bucket_id(backend: &Backend) -> String {
    within_id_pattern(backend.id_or_name())
}

/// The schema admits no ARN, for one. The record keeps the real id.
fn within_id_pattern(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && !"/._-".contains(c), "_")
}
