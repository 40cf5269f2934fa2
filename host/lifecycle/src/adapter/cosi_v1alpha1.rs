use bucketwright_api::{
    Kind, Meta, Strings,
    cosi_v1alpha1::{self as api, BucketAccess, BucketAccessClass, BucketClaim, BucketClass},
    record::AccessRecordSpec,
};
use bucketwright_driver::{BucketInfo, keys};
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
        request::{Access, Claim, Target},
    },
    problem::Problem,
    secret::content::Content,
};

const BUCKET_INFO: &str = "BucketInfo";

pub(super) struct CosiV1alpha1;

impl Adapter for CosiV1alpha1 {
    fn rules(&self) -> &'static Rules {
        &Rules {
            claim_finalizer: api::CLAIM_FINALIZER,
            access_finalizer: api::ACCESS_FINALIZER,
            bucket_finalizers: &[api::BUCKET_FINALIZER, api::BUCKET_ACCESS_FINALIZER],
            dependant_finalizer: api::SECRET_FINALIZER,
            claim_is_access: false,
            claim_deletes_accesses: true,
            target_fields: ["spec.bucketClaimName", "spec.credentialsSecretName"],
            driver_names_ignore_case: true,
            has_status_error: false,
            has_accesses_annotation: None,
            claim_deleted_annotation: None,
        }
    }

    fn class(&self, item: &Item) -> Result<Class, Problem> {
        if let Kind::AccessClass(_) = item.key.kind() {
            let BucketAccessClass { driver_name, authentication_type, parameters } = parse(item)?;
            return Ok(Class {
                driver_name,
                authentication: authentication_type,
                ..Class::with_parameters(parameters, item)
            });
        }
        let BucketClass { driver_name, deletion_policy, parameters } = parse(item)?;
        Ok(Class { driver_name, policy: deletion_policy, ..Class::with_parameters(parameters, item) })
    }

    fn claim(&self, item: &Item) -> Result<Claim, Problem> {
        let BucketClaim { spec, status } = parse(item)?;
        Ok(Claim {
            class: spec.bucket_class_name,
            existing: non_empty(spec.existing_bucket_name),
            protocols: spec.protocols,
            bound_to: non_empty(status.bucket_name),
            is_ready: status.bucket_ready,
            looks_bound: item.has_finalizer(api::CLAIM_FINALIZER),
            ..Claim::default()
        })
    }

    fn bucket(&self, item: &Item) -> Result<BucketSpec, Problem> {
        let api::Bucket { spec, status } = parse(item)?;
        // Upstream adds its finalizer once the bucket exists, and a restore keeps that while it loses the status.
        let made_earlier = item.has_finalizer(api::BUCKET_FINALIZER).then(|| item.name.clone());
        let editable_id = non_empty(spec.existing_bucket_id);
        Ok(BucketSpec {
            driver_name: spec.driver_name,
            class: spec.bucket_class_name,
            policy: spec.deletion_policy,
            parameters: spec.parameters,
            claim: spec.bucket_claim,
            existing_id: editable_id.clone().or(made_earlier),
            editable_id,
            provisioned_id: non_empty(status.bucket_id),
            ..BucketSpec::default()
        })
    }

    fn access(&self, item: &Item) -> Result<Access, Problem> {
        let BucketAccess { spec, status } = parse(item)?;
        Ok(Access {
            class: spec.bucket_access_class_name,
            targets: vec![Target { claim: spec.bucket_claim_name, mode: None, secret: spec.credentials_secret_name }],
            protocol: spec.protocol,
            service_account: spec.service_account_name,
            is_ready: status.access_granted,
            was_granted: !status.account_id.is_empty(),
            account_id: non_empty(status.account_id),
        }
        .bounded())
    }

    fn bucket_name(&self, claim: &Meta) -> String {
        format!("bucket-{}", claim.uid)
    }

    fn new_bucket(&self, item: &Item, claim: &Claim, class: &Class, _: &str) -> Value {
        json!({"spec": {
            "driverName": class.driver_name,
            "bucketClassName": claim.class,
            "bucketClaim": claim_reference(item),
            "protocols": claim.protocols,
            "parameters": class.parameters,
            "deletionPolicy": class.policy,
        }})
    }

    fn bind(&self, _: &BucketSpec, claim: &Meta) -> Value {
        json!({"bucketClaim": claim_reference(claim)})
    }

    fn claim_status(&self, current: &Value, phase: Phase, bucket: Option<&Bucket>) -> Value {
        let mut status = json!({"bucketReady": ready_flag(&current["bucketReady"], phase)});
        if let Some(bucket) = bucket {
            status["bucketName"] = bucket.item.name.as_str().into();
        }
        status
    }

    fn bucket_status(&self, current: &Value, phase: Phase, bucket: &Bucket, info: Option<&BucketInfo>) -> Value {
        let mut status = json!({"bucketReady": ready_flag(&current["bucketReady"], phase)});
        if info.is_some() {
            status["bucketID"] = bucket.record.backend.id_or_name().into();
        }
        status
    }

    fn access_status(&self, current: &Value, phase: Phase, granted: Option<(&AccessRecordSpec, &str)>) -> Value {
        let mut status = json!({"accessGranted": ready_flag(&current["accessGranted"], phase)});
        if let Some((_, account)) = granted {
            status["accountID"] = account.into();
        }
        status
    }

    fn secret_keys(&self, content: &Content<'_>) -> Strings {
        let terms = &content.record.terms;
        let s3 = (terms.protocol == "s3").then(|| {
            json!({
                "endpoint": content.detail(keys::S3_ENDPOINT),
                "region": content.detail(keys::S3_REGION),
                "accessKeyID": content.credential(keys::S3_ACCESS_KEY_ID),
                "accessSecretKey": content.credential(keys::S3_SECRET_ACCESS_KEY),
            })
        });
        let azure = (terms.protocol == "azure")
            .then(|| json!({"accessToken": content.azure_sas_url(), "expiryTimeStamp": content.expires_at}));
        let info = json!({
            "metadata": {"name": format!("bc-{}", content.record.access.uid), "creationTimestamp": null},
            "spec": {
                "bucketName": content.bucket_name(),
                "authenticationType": terms.authentication_spelling,
                "secretS3": s3,
                "secretAzure": azure,
                "protocols": [terms.protocol_spelling],
            },
        });
        let mut data = content.environment_keys();
        data.insert(BUCKET_INFO.to_owned(), info.to_string());
        data
    }

    fn is_upstream_secret(&self, data: &Strings, access_uid: &str) -> bool {
        bucket_info(data)["metadata"]["name"] == format!("bc-{access_uid}")
    }

    fn upstream_credentials(&self, data: &Strings) -> Strings {
        let spec = &bucket_info(data)["spec"];
        let sas_token = spec["secretAzure"]["accessToken"].as_str().and_then(|url| url.rsplit('?').next());
        let found = [
            (keys::S3_ACCESS_KEY_ID, spec["secretS3"]["accessKeyID"].as_str()),
            (keys::S3_SECRET_ACCESS_KEY, spec["secretS3"]["accessSecretKey"].as_str()),
            (keys::AZURE_SAS_TOKEN, sas_token),
        ];
        found.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned()))).collect()
    }
}

fn bucket_info(data: &Strings) -> Value {
    data.get(BUCKET_INFO).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}
