//! Requests to the API server, each with a deadline. The commands use them too.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result};
use bucketwright_api::{Key, Kind, Object, names::label};
use futures::AsyncReadExt;
use kube::{
    Client,
    api::{GetParams, ListParams},
    core::{Request, request},
};
use serde::{Deserialize, de::DeserializeOwned};

const PAGE_SIZE: u32 = 500;
/// A page that is longer is asked for again with fewer objects. A page of one object has no limit.
const MAX_PAGE_BYTES: usize = 2_000_000;
/// It covers the client's own retries after a 429.
const DEADLINE: Duration = Duration::from_secs(30);

/// A request as [`Request`] builds it.
pub type Built = Result<http::Request<Vec<u8>>, request::Error>;

/// The URL path of a kind's objects in `namespace`, or in all if that is empty.
fn collection_path(kind: Kind, namespace: &str) -> String {
    let root = if kind.group_version().0.is_empty() { "api" } else { "apis" };
    let scope = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    format!("/{root}/{}/{scope}{}", kind.api_version(), kind.plural())
}

/// Builds requests for the objects of `key`'s kind and namespace.
pub fn collection_of(key: &Key) -> Request {
    Request::new(collection_path(key.kind(), key.namespace()))
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Refusal {
    code: u16,
    message: String,
}

/// The HTTP status with which the API server refused a request.
pub fn status_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => error.downcast_ref().map(|refusal: &Refusal| refusal.code),
    }
}

/// Goes on once the API server has answered a cheap request, in whatever way.
///
/// A dear one that went to a server that is away would have to wait out its whole deadline.
pub(crate) async fn await_answer(client: &Client) -> Result<()> {
    let request = http::Request::get("/version").body(Vec::new().into())?;
    within(Duration::from_secs(5), async { Ok(client.send(request).await.map(drop)?) }).await
}

pub(crate) async fn within<T>(deadline: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(deadline, work).await.ok();
    result.with_context(|| format!("the API server gave no answer in {} s", deadline.as_secs()))?
}

pub async fn send<T: DeserializeOwned>(client: &Client, request: Built) -> Result<T> {
    within(DEADLINE, exchange(client, request)).await
}

/// Not `Client::request`, which logs a body that it can't parse, and the body may be a Secret.
pub(crate) async fn exchange<T: DeserializeOwned>(client: &Client, request: Built) -> Result<T> {
    Ok(serde_json::from_str(&client.request_text(request?).await.map_err(refusal)?)?)
}

fn refusal(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => Refusal { code: status.code, message: status.message }.into(),
        error => error.into(),
    }
}

/// Like [`send`], with `None` for an object that does not exist.
pub async fn send_if_found<T: DeserializeOwned>(client: &Client, request: Built) -> Result<Option<T>> {
    match send(client, request).await {
        Err(error) if status_code(&error) == Some(404) => Ok(None),
        reply => reply.map(Some),
    }
}

/// The object as it is now, or `None` if there is none.
pub async fn get<T: DeserializeOwned>(client: &Client, key: &Key) -> Result<Option<T>> {
    let request = collection_of(key).get(key.name(), &GetParams::default());
    send_if_found(client, request).await.with_context(|| format!("could not read {key}"))
}

/// What to list or watch.
#[derive(Clone, Default)]
pub struct Source {
    /// The collection's URL path.
    pub path: String,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub metadata_only: bool,
}

impl Source {
    /// An empty `namespace` means all.
    pub fn of(kind: Kind, namespace: &str) -> Self {
        let metadata_only = matches!(kind, Kind::Secret | Kind::ConfigMap | Kind::Namespace);
        Self { path: collection_path(kind, namespace), metadata_only, ..Self::default() }
    }

    /// Like [`Self::of`], but of Secrets, ConfigMaps and events only those that we made.
    pub fn ours(kind: Kind, namespace: &str) -> Self {
        let is_labelled = matches!(kind, Kind::Secret | Kind::ConfigMap | Kind::Event);
        Self { labels: is_labelled.then(|| format!("{}=true", label::MANAGED)), ..Self::of(kind, namespace) }
    }
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMeta,
    items: Option<Vec<Object>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    #[serde(rename = "continue")]
    next: Option<String>,
}

/// The resource version that a collection's kind is at now. It reads one object at most.
pub(crate) async fn present_version(client: &Client, path: &str) -> Result<u64> {
    let page: Page = send(client, Request::new(path).list_metadata(&ListParams::default().limit(1))).await?;
    Ok(page.metadata.resource_version.parse()?)
}

async fn read_up_to(client: &Client, request: Built, most: usize) -> Result<Vec<u8>> {
    let body = client.request_stream(request?).await.map_err(refusal)?;
    let mut text = Vec::new();
    pin!(body.take(most as u64)).read_to_end(&mut text).await?;
    Ok(text)
}

/// Every page, and the list's resource version.
pub async fn list(client: &Client, source: &Source) -> Result<(Vec<Object>, u64)> {
    let Source { path, labels, fields, metadata_only } = source.clone();
    let (collection, mut objects) = (Request::new(path), Vec::new());
    let mut params =
        ListParams { label_selector: labels, field_selector: fields, ..ListParams::default() }.limit(PAGE_SIZE);
    loop {
        let request = if metadata_only { collection.list_metadata(&params) } else { collection.list(&params) };
        let limit = params.limit.unwrap_or(PAGE_SIZE);
        let most = if limit > 1 { MAX_PAGE_BYTES } else { usize::MAX };
        let text = within(DEADLINE, read_up_to(client, request, most)).await?;
        if text.len() == most {
            params.limit = Some(limit.div_ceil(8));
            continue;
        } else if text.len() < MAX_PAGE_BYTES / 4 {
            params.limit = Some(PAGE_SIZE.min(limit * 3));
        }
        let page: Page = serde_json::from_str(str::from_utf8(&text)?)?;
        objects.extend(page.items.unwrap_or_default());
        params.continue_token = page.metadata.next.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok((objects, page.metadata.resource_version.parse()?));
        }
    }
}
