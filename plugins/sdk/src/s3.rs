//! The S3 API, with buckets in the path.

mod bucket;
mod contents;
mod cors;
mod documents;
mod encryption;
mod lifecycle;
mod listing;
mod lock;
mod rules;
mod settings;
mod statements;
mod texts;

use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};

pub use bucket::MARK_TAG;

use crate::http::{Endpoint, Method, Request, Response};
use crate::sigv4::Key;
use crate::xml::Element;
use crate::{BucketInfo, Context, Error, Input, Result, pairs};

/// The reason of an error about a missing bucket.
pub const NO_SUCH_BUCKET: &str = "NoSuchBucket";

fn has_request_id(reply: &Response) -> bool {
    ["x-amz-request-id", "x-amzn-requestid"].iter().any(|name| reply.header(name).is_some())
}

/// A client of one S3 endpoint.
#[derive(Clone)]
pub struct Client {
    endpoint: Endpoint,
    public_endpoint: Endpoint,
    region: String,
    key: Key,
    names_location: bool,
    serves_sts: bool,
    /// Whether the store's replies carry a request id, once that is known. `None` if nobody asks.
    sends_request_ids: Option<Arc<OnceLock<bool>>>,
}

impl Client {
    /// The config and secrets that [`Self::from_context`] reads.
    pub fn inputs() -> Vec<Input> {
        let config = [
            Input::config("endpoint", "The URL of the store's S3 API.").required().locates_store(),
            Input::config("region", "The store's region; us-east-1 by default."),
            Input::config("publicEndpoint", "The URL that applications are given; the endpoint by default."),
        ];
        config.into_iter().chain(Key::inputs()).collect()
    }

    /// The admin's client.
    pub fn from_context(context: &Context) -> Result<Self> {
        let region = context.config("region").unwrap_or_else(|| "us-east-1".to_owned());
        let client = Self::new(context.required_endpoint("endpoint")?, &region, Key::from_context(context)?);
        Ok(client.with_public_endpoint(context.endpoint("publicEndpoint")?))
    }

    /// A client for a driver whose config differs from [`Self::inputs`].
    pub fn new(endpoint: Endpoint, region: &str, key: Key) -> Self {
        let region = region.trim().to_owned();
        Self {
            public_endpoint: endpoint.clone(),
            endpoint,
            region,
            key,
            names_location: false,
            serves_sts: false,
            sends_request_ids: None,
        }
    }

    /// Gives applications this endpoint, if there is one, in place of the driver's.
    #[must_use]
    pub fn with_public_endpoint(self, endpoint: Option<Endpoint>) -> Self {
        Self { public_endpoint: endpoint.unwrap_or(self.public_endpoint), ..self }
    }

    /// Names the region when making a bucket. AWS requires that, and Ceph refuses a region that is no zone group.
    #[must_use]
    pub fn with_location_constraint(self) -> Self {
        Self { names_location: true, ..self }
    }

    /// Whether applications are told to assume roles at the same endpoint. Some would otherwise take their token to AWS.
    #[must_use]
    pub fn with_sts(self, serves_sts: bool) -> Self {
        Self { serves_sts, ..self }
    }

    /// Tells the store's empty successes from a gateway's by their request id, if its other replies carry one.
    #[must_use]
    pub fn with_request_id_check(self) -> Self {
        Self { sends_request_ids: Some(Arc::default()), ..self }
    }

    /// The same store, as another user.
    #[must_use]
    pub fn with_key(&self, key: Key) -> Self {
        Self { key, ..self.clone() }
    }

    /// Where requests go.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The region that requests are signed for.
    pub fn region(&self) -> &str {
        &self.region
    }

    /// The key that requests are signed with.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// A request about a bucket, for [`Self::send`].
    pub fn request(&self, method: Method, bucket: &str) -> Request {
        Request::new(method, &self.endpoint).segments([bucket])
    }

    /// Signs and sends any request, so it also serves admin APIs that are signed like S3.
    pub fn send(&self, request: Request) -> Result<Response> {
        self.exchange(request)?.success()
    }

    fn exchange(&self, request: Request) -> Result<Response> {
        let (label, may_land) = (request.label(), request.changes_store);
        let reply = self.key.sign(request, &self.region, "s3").exchange()?;
        let Some(sends_ids) = &self.sends_request_ids else { return Ok(reply) };
        let has_id = has_request_id(&reply);
        if has_id || !reply.body().is_empty() {
            // An error or a page may be a gateway's, so only the store's own kind of reply shows that it sends no id.
            if has_id || reply.xml().is_ok_and(|root| root.name().ends_with("Result") || root.name() == "Tagging") {
                sends_ids.get_or_init(|| has_id);
            }
            return Ok(reply);
        }
        if (200..300).contains(&reply.status()) && self.sends_ids().map_err(|error| Error { may_land, ..error })? {
            let error = Error::unexpected_reply(format_args!("{label} got an empty answer that is not the store's"));
            return Err(Error { may_land, ..error });
        }
        Ok(reply)
    }

    /// Whether a reply without a request id is someone else's. Until that is known, it costs a request.
    fn sends_ids(&self) -> Result<bool> {
        let Some(sends_ids) = &self.sends_request_ids else { return Ok(false) };
        if let Some(known) = sends_ids.get() {
            return Ok(*known);
        }
        let list = Request::new(Method::Get, &self.endpoint).query("max-buckets", 1);
        let probe = self.key.sign(list, &self.region, "s3").exchange()?;
        Ok(*sends_ids.get_or_init(|| probe.xml().is_err() || has_request_id(&probe)))
    }

    /// Succeeds if the endpoint speaks S3 and lets the key list buckets.
    pub fn check(&self) -> Result<()> {
        let request = Request::new(Method::Get, &self.endpoint).query("max-buckets", 1);
        self.read(request, "ListAllMyBucketsResult").map(drop)
    }

    /// How applications reach a bucket.
    pub fn info(&self, bucket: &str) -> BucketInfo {
        let endpoint = self.public_endpoint.to_string();
        let mut details = pairs([
            ("s3.endpoint", endpoint.as_str()),
            ("s3.region", &self.region),
            ("s3.bucket", bucket),
            ("s3.addressingStyle", "path"),
        ]);
        if self.serves_sts {
            details.push(("s3.stsEndpoint".to_owned(), endpoint));
        }
        BucketInfo { id: bucket.to_owned(), state: vec![], details }
    }

    /// Insists on the root element, so that some other server's page never reads as an empty list.
    fn read(&self, request: Request, root: &str) -> Result<Element> {
        let reply = self.send(request)?.xml()?;
        if reply.name() != root {
            return Err(Error::unexpected_reply(format_args!("expected <{root}> and got <{}>", reply.name())));
        }
        Ok(reply)
    }

    fn write(&self, request: Request, document: &Element) -> Result<Response> {
        let body = document.to_string().replacen('>', r#" xmlns="http://s3.amazonaws.com/doc/2006-03-01/">"#, 1);
        let checksum = BASE64_STANDARD.encode(Md5::digest(&body));
        self.send(request.header("content-type", "application/xml").header("content-md5", checksum).body(body))
    }
}
