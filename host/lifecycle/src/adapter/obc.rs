use bucketwright_api::{
    MAX_FIELD_BYTES, Meta, Strings, TOO_LARGE,
    names::stored,
    obc::{self as api, LooseMap, ObjectBucket, ObjectBucketClaim, StorageClass},
    record::AccessRecordSpec,
};
use bucketwright_driver::{BucketInfo, keys};
use serde_json::{Value, json};

use crate::{
    adapter::{
        fields::{claim_reference, non_empty, parse},
        interface::{Adapter, Phase, Rules},
    },
    item::Item,
    model::{
        bucket::{Bucket, BucketSpec},
        class::Class,
        request::{Access, Claim, NameRequest, Target},
    },
    problem::Problem,
    reason::Reason,
    secret::content::{Content, host_and_port},
};

const BOUND: &str = "Bound";
const RELEASED: &str = "Released";

pub(super) struct Obc;

impl Adapter for Obc {
    fn rules(&self) -> &'static Rules {
        &Rules {
            claim_finalizer: api::FINALIZER,
            access_finalizer: api::FINALIZER,
            bucket_finalizers: &[api::FINALIZER],
            dependant_finalizer: api::FINALIZER,
            claim_is_access: true,
            claim_deletes_accesses: false,
            target_fields: ["metadata.name"; 2],
            driver_names_ignore_case: false,
            has_status_error: false,
            has_accesses_annotation: None,
            claim_deleted_annotation: None,
        }
    }

    fn class(&self, item: &Item) -> Result<Class, Problem> {
        let StorageClass { provisioner, reclaim_policy, mut parameters } = parse(item)?;
        Ok(Class {
            driver_name: provisioner,
            policy: reclaim_policy,
            named_bucket: parameters.remove("bucketName").and_then(non_empty),
            authentication: "Key".to_owned(),
            ..Class::with_parameters(parameters, item)
        })
    }

    fn claim(&self, item: &Item) -> Result<Claim, Problem> {
        let ObjectBucketClaim { spec, status } = parse(item)?;
        if spec.additional_config.iter().flatten().any(|(key, _)| key == TOO_LARGE) {
            let message = format!("spec.additionalConfig is longer than {MAX_FIELD_BYTES} bytes. Shorten it");
            return Err(Problem::new(Reason::Unreadable, message));
        }
        if let Some((key, _)) =
            spec.additional_config.iter().flatten().find(|(_, value)| value.is_object() || value.is_array())
        {
            let message = format!("spec.additionalConfig.{key} is a list or a map. Write it as one quoted string");
            return Err(Problem::new(Reason::Unreadable, message));
        }
        let name = match (non_empty(spec.bucket_name), non_empty(spec.generate_bucket_name)) {
            (Some(name), _) => NameRequest::Exact(name),
            (None, Some(prefix)) => NameRequest::Prefix(prefix),
            (None, None) => NameRequest::Missing,
        };
        let is_bound = status.phase == BOUND;
        let bucket = || item.annotation(stored::BUCKET).map_or_else(|| self.bucket_name(item), str::to_owned);
        Ok(Claim {
            class: spec.storage_class_name,
            name,
            config: strings(spec.additional_config),
            bound_to: is_bound.then(bucket),
            is_ready: is_bound,
            looks_bound: item.has_finalizer(api::FINALIZER) && !spec.object_bucket_name.is_empty(),
            ..Claim::default()
        })
    }

    fn bucket(&self, item: &Item) -> Result<BucketSpec, Problem> {
        let ObjectBucket { spec, status } = parse(item)?;
        let name = spec.endpoint.and_then(|endpoint| non_empty(endpoint.bucket_name));
        let state = strings(spec.additional_state);
        // Rook hands out the keys of a `bucketOwner`, which is someone's own user and must outlive the claim.
        let account = ["cephUser", "account"].iter().find_map(|key| state.get(*key));
        Ok(BucketSpec {
            class: spec.storage_class_name,
            policy: spec.reclaim_policy,
            claim: spec.claim_ref.unwrap_or_default(),
            provisioned_id: name.clone().filter(|_| status.phase == BOUND || status.phase == RELEASED),
            existing_id: name,
            account_id: account.filter(|_| state.get("bucketOwner").is_none_or(String::is_empty)).cloned(),
            state,
            ..BucketSpec::default()
        })
    }

    fn access(&self, item: &Item) -> Result<Access, Problem> {
        let ObjectBucketClaim { spec, status } = parse(item)?;
        Ok(Access {
            class: spec.storage_class_name,
            targets: vec![Target { claim: item.name.clone(), mode: None, secret: item.name.clone() }],
            is_ready: status.phase == BOUND,
            was_granted: status.phase == BOUND,
            ..Access::default()
        }
        .bounded())
    }

    fn bucket_name(&self, claim: &Meta) -> String {
        format!("obc-{}-{}", claim.namespace, claim.name)
    }

    fn new_bucket(&self, item: &Item, claim: &Claim, class: &Class, backend_name: &str) -> Value {
        let mut spec = self.bind(&BucketSpec::default(), item);
        spec["storageClassName"] = claim.class.as_str().into();
        spec["reclaimPolicy"] = class.policy.as_str().into();
        spec["endpoint"] = json!({"bucketName": backend_name});
        json!({"metadata": {"labels": self.claim_labels(class)}, "spec": spec})
    }

    fn bind(&self, _: &BucketSpec, claim: &Meta) -> Value {
        let mut reference = claim_reference(claim);
        reference["apiVersion"] = "objectbucket.io/v1alpha1".into();
        reference["kind"] = "ObjectBucketClaim".into();
        json!({"claimRef": reference})
    }

    fn claim_labels(&self, class: &Class) -> Value {
        provisioner_label(&class.driver_name)
    }

    fn claim_spec(&self, bucket: &Bucket) -> Value {
        json!({"bucketName": bucket.record.backend.name, "objectBucketName": bucket.item.name})
    }

    fn bucket_spec(&self, info: &BucketInfo) -> Value {
        let (host, port) = host_and_port(&info.details);
        let region = info.details.get(keys::S3_REGION).map_or("", String::as_str);
        json!({"endpoint": {"bucketHost": host, "bucketPort": port, "region": region}})
    }

    /// Once bound it stays so, as upstream's does. That is also the evidence that it must not get a second bucket.
    fn claim_status(&self, current: &Value, phase: Phase, _: Option<&Bucket>) -> Value {
        json!({"phase": if phase == Phase::Ready || current["phase"] == BOUND { BOUND } else { "Pending" }})
    }

    fn bucket_status(&self, _: &Value, phase: Phase, bucket: &Bucket, _: Option<&BucketInfo>) -> Value {
        match phase {
            Phase::Ready => json!({"phase": BOUND}),
            // Either phase is read back as proof that the bucket was made.
            Phase::Released if bucket.was_made() => json!({"phase": RELEASED}),
            _ => json!({}),
        }
    }

    /// For a claim that only shares another's bucket.
    fn access_status(&self, _: &Value, phase: Phase, _: Option<(&AccessRecordSpec, &str)>) -> Value {
        match phase {
            Phase::Ready => json!({"phase": BOUND}),
            Phase::Deleting => json!({}),
            _ => json!({"phase": "Pending"}),
        }
    }

    fn secret_keys(&self, content: &Content<'_>) -> Strings {
        content.credential_keys()
    }

    fn config_map_keys(&self, content: &Content<'_>) -> Strings {
        let (host, port) = host_and_port(&content.grant.details);
        let data = [
            ("BUCKET_HOST", host.as_str()),
            ("BUCKET_PORT", &port.to_string()),
            ("BUCKET_NAME", content.bucket_name()),
            ("BUCKET_REGION", content.detail(keys::S3_REGION)),
            ("BUCKET_SUBREGION", ""),
        ];
        data.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    fn dependant_labels(&self, record: &AccessRecordSpec) -> Value {
        provisioner_label(&record.terms.driver_name)
    }
}

fn provisioner_label(provisioner: &str) -> Value {
    let value: String = provisioner.replace('/', "-").chars().take(63).collect();
    json!({api::PROVISIONER_LABEL: value.trim_end_matches(['-', '.', '_'])})
}

fn strings(map: LooseMap) -> Strings {
    let text = |(key, value): (String, Value)| match value {
        Value::Null => None,
        Value::String(text) => non_empty(text).map(|text| (key, text)),
        other => Some((key, other.to_string())),
    };
    map.into_iter().flatten().filter_map(text).collect()
}
