use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SignatureLocation, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_STANDARD, Engine};
use bucketwright_driver::{Pairs, keys};
use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::InvalidHeaderValue;
use reqwest::{Method, Request};
use url::Url;

use super::{Action, CONTENT, Publicity, needed, url_under};
use crate::verdict::{Checked, Stop};

/// The id of the rule that [`Action::WriteLifecycle`] sets.
pub(crate) const LIFECYCLE_RULE: &str = "written-by-an-application";

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const HEADERS: SignatureLocation = SignatureLocation::Headers;
const TAGS: &str = "<Tagging><TagSet><Tag><Key>replaced</Key><Value>yes</Value></Tag></TagSet></Tagging>";
const CORS: &str = "<CORSConfiguration><CORSRule><AllowedOrigin>https://example.com</AllowedOrigin>\
                    <AllowedMethod>GET</AllowedMethod></CORSRule></CORSConfiguration>";
const SUSPENDED: &str = "<VersioningConfiguration><Status>Suspended</Status></VersioningConfiguration>";
const NO_HOLD: &str = "<LegalHold><Status>OFF</Status></LegalHold>";
const NO_RETENTION: &str =
    "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled></ObjectLockConfiguration>";

pub(super) fn request(action: Action<'_>, details: &Pairs, secrets: &Pairs) -> Checked<Request> {
    let (endpoint, bucket) = (needed(details, keys::S3_ENDPOINT)?, needed(details, keys::S3_BUCKET)?);
    let region = details.get(keys::S3_REGION).filter(|region| !region.is_empty()).map_or("us-east-1", String::as_str);
    let (method, object, query, body) = match action {
        Action::Write(object) => (Method::PUT, Some(object), None, CONTENT.to_vec()),
        Action::WriteBytes(object, size) => (Method::PUT, Some(object), None, vec![b'x'; size]),
        Action::Read(object) => (Method::GET, Some(object), None, vec![]),
        Action::Remove(object) | Action::RemoveByForce(object) => (Method::DELETE, Some(object), None, vec![]),
        Action::List => (Method::GET, None, Some("list-type=2"), vec![]),
        Action::StartUpload(object) => (Method::POST, Some(object), Some("uploads"), vec![]),
        Action::CreateBucket => (Method::PUT, None, None, location(region).into()),
        Action::DeleteBucket => (Method::DELETE, None, None, vec![]),
        Action::ReplaceMark => (Method::PUT, None, Some("tagging"), TAGS.into()),
        Action::ReplacePolicy => (Method::PUT, None, Some("policy"), harmless_policy(bucket).into()),
        Action::ListVersions => (Method::GET, None, Some("versions"), vec![]),
        Action::WriteCors => (Method::PUT, None, Some("cors"), CORS.into()),
        Action::WriteLifecycle => (Method::PUT, None, Some("lifecycle"), lifecycle().into()),
        Action::ReadLifecycle => (Method::GET, None, Some("lifecycle"), vec![]),
        Action::Copy { object, .. } => (Method::PUT, Some(object), None, vec![]),
        Action::CopyPart { object, .. } => (Method::PUT, Some(object), Some("partNumber=1"), vec![]),
        Action::WritePart { object, .. } => (Method::PUT, Some(object), Some("partNumber=1"), CONTENT.to_vec()),
        Action::FinishUpload { object, .. } => (Method::POST, Some(object), None, only_part().into()),
        Action::WritePublic(object, _) => (Method::PUT, Some(object), None, CONTENT.to_vec()),
        Action::StartPublicUpload(object, _) => (Method::POST, Some(object), Some("uploads"), vec![]),
        Action::Publish(object, _) => (Method::PUT, object, Some("acl"), vec![]),
        Action::ReadAnonymously(object) => (Method::GET, object, None, vec![]),
        Action::ReadPresigned(object) => (Method::GET, Some(object), None, vec![]),
        Action::ReadTags(object) => (Method::GET, Some(object), Some("tagging"), vec![]),
        Action::WriteTags(object) => (Method::PUT, Some(object), Some("tagging"), TAGS.into()),
        Action::RemoveInBatch(object) => (
            Method::POST,
            None,
            Some("delete"),
            format!("<Delete><Object><Key>{object}</Key></Object></Delete>").into(),
        ),
        Action::WriteAnonymously(object) | Action::WriteRetained(object, _) => {
            (Method::PUT, Some(object), None, CONTENT.to_vec())
        }
        Action::Head(object) => (Method::HEAD, Some(object), None, vec![]),
        Action::Locate => (Method::GET, None, Some("location"), vec![]),
        Action::ListUnder(_) => (Method::GET, None, Some("list-type=2"), vec![]),
        Action::ListUploads => (Method::GET, None, Some("uploads"), vec![]),
        Action::ReadVersion { object, .. } => (Method::GET, Some(object), None, vec![]),
        Action::RemoveVersion { object, .. } => (Method::DELETE, Some(object), None, vec![]),
        Action::RemoveVersionInBatch { object, version } => {
            let entry = format!("<Key>{object}</Key><VersionId>{version}</VersionId>");
            (Method::POST, None, Some("delete"), format!("<Delete><Object>{entry}</Object></Delete>").into())
        }
        Action::OverwriteVersion { object, .. } => (Method::PUT, Some(object), None, b"other".to_vec()),
        Action::SuspendVersioning => (Method::PUT, None, Some("versioning"), SUSPENDED.into()),
        Action::Retain(object, until) => {
            let terms = format!("<Mode>GOVERNANCE</Mode><RetainUntilDate>{until}</RetainUntilDate>");
            (Method::PUT, Some(object), Some("retention"), format!("<Retention>{terms}</Retention>").into())
        }
        Action::LiftLegalHold(object) => (Method::PUT, Some(object), Some("legal-hold"), NO_HOLD.into()),
        Action::RemoveDefaultRetention => (Method::PUT, None, Some("object-lock"), NO_RETENTION.into()),
        Action::RemoveEncryption => (Method::DELETE, None, Some("encryption"), vec![]),
        Action::Preflight { .. } => (Method::OPTIONS, Some("probe"), None, vec![]),
        Action::CreateKey => {
            let form = b"Action=CreateAccessKey&Version=2010-05-08".to_vec();
            let headers = vec![("content-type", "application/x-www-form-urlencoded".to_owned())];
            return signed(Method::POST, url_under(endpoint, None)?, headers, form, ("iam", region, HEADERS), secrets);
        }
    };
    let mut url = if details.get(keys::S3_ADDRESSING_STYLE).is_some_and(|style| style == "virtual") {
        url_under(&endpoint.replacen("://", &format!("://{bucket}."), 1), object)?
    } else {
        url_under(endpoint, [bucket].into_iter().chain(object))?
    };
    // A form's encoding would make a space a plus, which not every store reads back.
    let parameter =
        parameter_for(action).map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, UNRESERVED)));
    let query: Vec<_> = query.map(str::to_owned).into_iter().chain(parameter).collect();
    url.set_query(Some(query.join("&")).filter(|query| !query.is_empty()).as_deref());
    let mut headers = headers_for(action);
    if !body.is_empty() {
        headers.push(("content-md5", BASE64_STANDARD.encode(Md5::digest(&body))));
    }
    match action {
        Action::ReadAnonymously(_) | Action::WriteAnonymously(_) | Action::Preflight { .. } => {
            unsigned(method, url, headers, body).map_err(|error| Stop::Failed(error.to_string()))
        }
        Action::ReadPresigned(_) => {
            signed(method, url, headers, body, ("s3", region, SignatureLocation::QueryParams), secrets)
        }
        // As SDKs do. Some stores check presigned URLs less strictly, or not at all.
        _ => signed(method, url, headers, body, ("s3", region, HEADERS), secrets),
    }
}

fn parameter_for(action: Action<'_>) -> Option<(&'static str, &str)> {
    match action {
        Action::CopyPart { upload, .. } | Action::WritePart { upload, .. } | Action::FinishUpload { upload, .. } => {
            Some(("uploadId", upload))
        }
        Action::ReadVersion { version, .. }
        | Action::RemoveVersion { version, .. }
        | Action::OverwriteVersion { version, .. } => Some(("versionId", version)),
        Action::ListUnder(prefix) => Some(("prefix", prefix)),
        _ => None,
    }
}

fn headers_for(action: Action<'_>) -> Vec<(&'static str, String)> {
    let one = |name, value: &str| vec![(name, value.to_owned())];
    match action {
        Action::Copy { from, .. } | Action::CopyPart { from, .. } => one("x-amz-copy-source", from),
        Action::WritePublic(_, how) | Action::StartPublicUpload(_, how) | Action::Publish(_, how) => match how {
            Publicity::Canned => one("x-amz-acl", "public-read"),
            Publicity::Grant => one("x-amz-grant-read", r#"uri="http://acs.amazonaws.com/groups/global/AllUsers""#),
        },
        Action::RemoveByForce(_) => one("x-minio-force-delete", "true"),
        Action::RemoveVersion { bypass: true, .. } => one("x-amz-bypass-governance-retention", "true"),
        Action::WriteRetained(_, until) => [
            one("x-amz-object-lock-mode", "GOVERNANCE"),
            one("x-amz-object-lock-retain-until-date", &until.to_string()),
        ]
        .concat(),
        Action::Preflight { origin, method } => {
            [one("origin", origin), one("access-control-request-method", method)].concat()
        }
        _ => vec![],
    }
}

fn only_part() -> String {
    let part = format!("<PartNumber>1</PartNumber><ETag>\"{}\"</ETag>", hex::encode(Md5::digest(CONTENT)));
    format!("<CompleteMultipartUpload><Part>{part}</Part></CompleteMultipartUpload>")
}

fn location(region: &str) -> String {
    if region == "us-east-1" {
        return String::new();
    }
    let region = quick_xml::escape::escape(region);
    format!("<CreateBucketConfiguration><LocationConstraint>{region}</LocationConstraint></CreateBucketConfiguration>")
}

fn harmless_policy(bucket: &str) -> String {
    let statement = serde_json::json!({
        "Effect": "Deny",
        "Principal": {"AWS": ["*"]},
        "Action": ["s3:GetObject"],
        "Resource": [format!("arn:aws:s3:::{bucket}/unused")],
    });
    serde_json::json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

fn lifecycle() -> String {
    format!(
        "<LifecycleConfiguration><Rule><ID>{LIFECYCLE_RULE}</ID><Filter><Prefix>tmp/</Prefix></Filter>\
         <Status>Enabled</Status><Expiration><Days>3</Days></Expiration></Rule></LifecycleConfiguration>"
    )
}

fn unsigned(
    method: Method,
    url: Url,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
) -> Result<Request, InvalidHeaderValue> {
    let mut request = Request::new(method, url);
    for (name, value) in headers {
        request.headers_mut().insert(name, value.parse()?);
    }
    request.headers_mut().insert("content-length", body.len().into());
    *request.body_mut() = Some(body.into());
    Ok(request)
}

fn signed(
    method: Method,
    mut url: Url,
    mut headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
    (service, region, location): (&str, &str, SignatureLocation),
    secrets: &Pairs,
) -> Checked<Request> {
    let (id, secret) = (needed(secrets, keys::S3_ACCESS_KEY_ID)?, needed(secrets, keys::S3_SECRET_ACCESS_KEY)?);
    let identity = Credentials::new(id, secret, secrets.get(keys::S3_SESSION_TOKEN).cloned(), None, "grant").into();
    let mut settings = SigningSettings::default();
    settings.percent_encoding_mode = PercentEncodingMode::Single;
    settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    settings.signature_location = location;
    if location == HEADERS {
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    } else {
        settings.expires_in = Some(Duration::from_secs(600));
    }
    let build = || -> Result<Request, Box<dyn std::error::Error>> {
        let signer = SigningParams::builder().identity(&identity).region(region).name(service);
        let signer = signer.time(SystemTime::now()).settings(settings).build()?.into();
        let named = headers.iter().map(|(name, value)| (*name, value.as_str()));
        let payload = if location == HEADERS { SignableBody::Bytes(&body) } else { SignableBody::UnsignedPayload };
        let signable = SignableRequest::new(method.as_str(), url.as_str(), named, payload)?;
        let (signature, query) = sign(signable, &signer)?.into_parts().0.into_parts();
        for (name, value) in query {
            url.query_pairs_mut().append_pair(name, &value);
        }
        headers.extend(signature.iter().map(|header| (header.name(), header.value().to_owned())));
        Ok(unsigned(method, url, headers, body)?)
    };
    build().map_err(|error| Stop::Failed(format!("cannot sign a request with the granted key: {error}")))
}
