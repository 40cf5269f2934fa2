//! Reading objects as a user would, without the adapters that are being tested.

use base64::{Engine, prelude::BASE64_STANDARD};
use bucketwright_api::{
    Api, Key, Kind,
    names::{option, stored},
    record::{AccessRecord, AccessRecordSpec, BucketRecord, Mode},
};
use bucketwright_lifecycle::warning_key;
use serde_json::Value;

use crate::{
    cluster::{ApiServer, Stored},
    driver, manifests,
};

/// Where someone may write, and what, in the belief that it protects a bucket.
pub const MISSPELT_PROTECTIONS: [(&str, &str); 5] = [
    ("annotations", "bucketwright.io/protected"),
    ("annotations", "bucketwrite.io/protect"),
    ("annotations", "protect"),
    ("annotations", "protected"),
    ("labels", option::PROTECT),
];

pub fn record_on(bucket: &Stored) -> Option<&BucketRecord> {
    bucket.record.get_or_init(|| Some(serde_json::from_str(bucket.annotation(stored::RECORD)?).unwrap())).as_ref()
}

/// The bucket that a Bucket names, whether by its name or by its id.
pub fn name_on_store(bucket: &Stored) -> String {
    let spec = &bucket.json["spec"];
    let given = || spec["existingBucketID"].as_str().or(spec["endpoint"]["bucketName"].as_str());
    let named = record_on(bucket).map(|record| record.backend.name.as_str()).or_else(given);
    driver::name_on_store(named.unwrap_or(&bucket.name), None).to_owned()
}

pub fn is_misprotected(object: &Stored) -> bool {
    MISSPELT_PROTECTIONS.iter().any(|(place, name)| object.json["metadata"][place][name] == "true")
}

pub fn record_in(record: &Stored) -> AccessRecordSpec {
    record.object.parse::<AccessRecord>().unwrap().spec
}

pub fn record_of(access_uid: &str, cluster: &ApiServer) -> Option<AccessRecordSpec> {
    cluster.get(&Key::global(Kind::AccessRecord, &format!("access-{access_uid}"))).map(|record| record_in(record))
}

pub fn secret_value(secret: &Stored, key: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(secret.json["data"][key].as_str()?).ok()?).ok()
}

pub fn key_in(secret: &Stored) -> Option<String> {
    secret_value(secret, "AWS_ACCESS_KEY_ID").or_else(|| {
        let info: Value = serde_json::from_str(&secret_value(secret, "BucketInfo")?).ok()?;
        Some(info["spec"]["secretS3"]["accessKeyID"].as_str()?.to_owned())
    })
}

pub fn spec_text<'a>(object: &'a Stored, field: &str) -> Option<&'a str> {
    object.json["spec"][field].as_str()
}

pub fn class_of(object: &Stored) -> Option<&str> {
    ["storageClassName", "bucketClassName", "bucketAccessClassName"].iter().find_map(|field| spec_text(object, field))
}

pub fn deletes_data(bucket: &Stored, api: Api) -> bool {
    spec_text(bucket, manifests::policy_field(api)) == Some("Delete")
}

pub fn says_ready(object: &Stored) -> bool {
    let status = &object.json["status"];
    match status["conditions"][0]["status"].as_str() {
        Some(ready) => ready == "True",
        None => {
            ["bucketReady", "accessGranted", "readyToUse"].iter().any(|flag| status[flag] == true)
                || status["phase"] == "Bound"
        }
    }
}

pub fn warning_on<'a>(object: &Stored, cluster: &'a ApiServer) -> Option<&'a str> {
    cluster.get(&warning_key(object))?.json["message"].as_str()
}

pub fn is_held(claim: &Stored) -> bool {
    claim.annotation(option::PROTECT).is_some() || claim.annotation(option::PAUSED).is_some()
}

pub fn mode(spelling: &str) -> Mode {
    serde_json::from_value(spelling.into()).unwrap()
}

pub fn annotated_mode(access: &Stored) -> Option<Mode> {
    access.annotation(option::ACCESS_MODE).map(mode)
}

/// The namespace that a claim is shared with, and the most that it may do.
pub fn consent(claim: &Stored) -> Option<(&str, Mode)> {
    claim.annotation(option::SHARE_WITH)?.split_once('=').map(|(namespace, most)| (namespace, mode(most)))
}

pub struct Request {
    pub claim: Key,
    pub secret: Key,
    pub mode: Option<Mode>,
}

/// What an access asks for as it stands. An ObjectBucketClaim with a bucket of its own is nobody's guest.
pub fn requests(access: &Stored, api: Api, owns_bucket: bool) -> Vec<Request> {
    let shared_from = access.annotation(option::SHARED_FROM).filter(|_| !owns_bucket);
    let request = |claim: &Value, secret: &Value, mode| {
        let own = (&*access.namespace, claim.as_str().unwrap_or(&access.name));
        let (namespace, claim) = shared_from.and_then(|path| path.split_once('/')).unwrap_or(own);
        let secret = Key::new(Kind::Secret, &access.namespace, secret.as_str().unwrap_or(&access.name));
        Request { claim: Key::new(Kind::Claim(api), namespace, claim), secret, mode }
    };
    let spec = &access.json["spec"];
    let entry = |entry: &Value| {
        request(&entry["bucketClaimName"], &entry["accessSecretName"], entry["accessMode"].as_str().map(mode))
    };
    match spec["bucketClaims"].as_array() {
        Some(entries) => entries.iter().map(entry).collect(),
        None => vec![request(&spec["bucketClaimName"], &spec["credentialsSecretName"], annotated_mode(access))],
    }
}

/// An option for a bucket of the claim's own is set where the claim has none.
pub(crate) fn tells_of_idle_option(warning: Option<&str>) -> bool {
    warning.is_some_and(|warning| warning.contains("has no effect on a"))
}
