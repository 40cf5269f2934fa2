//! The keys and values that Secrets and ConfigMaps are made from.

use bucketwright_api::{
    Api, Strings,
    record::{AccessRecordSpec, Grant},
};
use bucketwright_driver::keys::*;
use jiff::Timestamp;
use url::Url;

use crate::options::scope::bucket_name_key;

pub(crate) const CA_BUNDLE_KEY: &str = "ca.crt";
/// SDKs send the requests for every AWS service to the first, and only those for S3 to the second.
pub(crate) const ENDPOINT_KEYS: [&str; 2] = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"];

/// The names that SDKs read from the environment, which are also those of COSI's KEP.
const DETAILS: [(&str, &str); 7] = [
    (S3_ENDPOINT, ENDPOINT_KEYS[0]),
    // Without it, SDKs send their request for a role's credentials to the URL above.
    (S3_STS_ENDPOINT, "AWS_ENDPOINT_URL_STS"),
    (S3_REGION, "AWS_REGION"),
    (S3_REGION, "AWS_DEFAULT_REGION"),
    (AZURE_ACCOUNT, "AZURE_STORAGE_ACCOUNT"),
    (AZURE_ENDPOINT, "AZURE_STORAGE_ENDPOINT"),
    (GCS_PROJECT, "PROJECT_ID"),
];
pub(crate) const CREDENTIALS: [(&str, &str); 9] = [
    (S3_ACCESS_KEY_ID, "AWS_ACCESS_KEY_ID"),
    (S3_SECRET_ACCESS_KEY, "AWS_SECRET_ACCESS_KEY"),
    (S3_SESSION_TOKEN, "AWS_SESSION_TOKEN"),
    (S3_ROLE_ARN, "AWS_ROLE_ARN"),
    (AZURE_SAS_TOKEN, "AZURE_STORAGE_SAS_TOKEN"),
    (GCS_ACCESS_ID, "HMAC_ACCESS_ID"),
    (GCS_ACCESS_SECRET, "HMAC_SECRET"),
    (GCS_SERVICE_ACCOUNT, "SERVICE_ACCOUNT_NAME"),
    (GCS_PRIVATE_KEY_NAME, "PRIVATE_KEY_ID"),
];

/// What one Secret or ConfigMap is made from.
pub struct Content<'a> {
    pub record: &'a AccessRecordSpec,
    pub grant: &'a Grant,
    pub credentials: &'a Strings,
    pub expires_at: Option<Timestamp>,
    pub ca_bundle: Option<&'a str>,
}

/// The values of `source` that `names` lists and that are not empty, under their second names.
pub(crate) fn rename(names: &[(&str, &str)], source: &Strings) -> Strings {
    let value = |from: &str| source.get(from).filter(|value| !value.is_empty()).cloned();
    names.iter().filter_map(|(from, to)| Some(((*to).to_owned(), value(from)?))).collect()
}

/// Whether `credentials` hold a whole key for `protocol`.
pub(crate) fn has_key(protocol: &str, credentials: &Strings) -> bool {
    let needed: &[&str] = match protocol {
        "s3" => &[S3_ACCESS_KEY_ID, S3_SECRET_ACCESS_KEY],
        "azure" => &[AZURE_SAS_TOKEN],
        "gcs" => &[GCS_ACCESS_ID, GCS_ACCESS_SECRET],
        _ => return false,
    };
    needed.iter().all(|key| credentials.get(*key).is_some_and(|value| !value.is_empty()))
}

fn endpoint(details: &Strings) -> Option<Url> {
    Url::parse(details.get(S3_ENDPOINT).or_else(|| details.get(AZURE_ENDPOINT))?).ok()
}

pub(crate) fn host_and_port(details: &Strings) -> (String, u16) {
    endpoint(details)
        .and_then(|url| Some((url.host_str()?.to_owned(), url.port_or_known_default()?)))
        .unwrap_or_default()
}

/// Every name that a template may use.
pub(crate) fn variable_names() -> impl Iterator<Item = &'static str> {
    let standard = DETAILS.into_iter().chain(CREDENTIALS).map(|(_, name)| name);
    standard.chain(["BUCKET_NAME", "BUCKET_HOST", "BUCKET_PORT", "BUCKET_SCHEME", "CA_BUNDLE"])
}

/// Whether `key` is one of the environment's names that a Secret of this API can get from us.
pub(crate) fn is_standard_key(api: Api, key: &str) -> bool {
    let details = DETAILS.iter().filter(|_| api != Api::Obc);
    CREDENTIALS.iter().chain(details).any(|(_, name)| *name == key)
}

fn bucket_name(grant: &Grant) -> &str {
    let named = [S3_BUCKET, AZURE_CONTAINER, GCS_BUCKET].into_iter().filter_map(|key| grant.details.get(key));
    named.into_iter().find(|name| !name.is_empty()).unwrap_or(&grant.backend.name)
}

/// A key for each claim's bucket, if one Secret stands for several.
pub(crate) fn names_of_buckets(record: &AccessRecordSpec) -> Strings {
    let grants = record.grants.iter().filter(|_| record.grants.iter().any(|grant| grant.further));
    grants.map(|grant| (bucket_name_key(&grant.claim.name), bucket_name(grant).to_owned())).collect()
}

impl Content<'_> {
    pub(crate) fn detail(&self, key: &str) -> &str {
        self.grant.details.get(key).map_or("", String::as_str)
    }

    pub(crate) fn credential(&self, key: &str) -> &str {
        self.credentials.get(key).map_or("", String::as_str)
    }

    /// The name that applications use, which need not be the Bucket object's.
    pub(crate) fn bucket_name(&self) -> &str {
        bucket_name(self.grant)
    }

    pub(crate) fn azure_sas_url(&self) -> String {
        let endpoint = self.detail(AZURE_ENDPOINT).trim_end_matches('/');
        format!("{endpoint}/{}?{}", self.bucket_name(), self.credential(AZURE_SAS_TOKEN))
    }

    pub(crate) fn credential_keys(&self) -> Strings {
        rename(&CREDENTIALS, self.credentials)
    }

    /// All that an application needs, for `envFrom`.
    pub(crate) fn environment_keys(&self) -> Strings {
        let mut data = rename(&DETAILS, &self.grant.details);
        data.insert("BUCKET_NAME".to_owned(), self.bucket_name().to_owned());
        data.extend(self.credential_keys());
        data
    }

    /// What templates can use.
    pub(crate) fn variables(&self) -> Strings {
        let (host, port) = host_and_port(&self.grant.details);
        let scheme = endpoint(&self.grant.details).map(|url| url.scheme().to_owned()).unwrap_or_default();
        let ca_bundle = self.ca_bundle.unwrap_or_default().to_owned();
        let further = [
            ("BUCKET_HOST", host),
            ("BUCKET_PORT", port.to_string()),
            ("BUCKET_SCHEME", scheme),
            ("CA_BUNDLE", ca_bundle),
        ];
        let mut variables = self.environment_keys();
        variables.extend(further.map(|(name, value)| (name.to_owned(), value)));
        variables
    }
}
