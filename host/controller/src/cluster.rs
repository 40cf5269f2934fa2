//! The lifecycle's [`Cluster`], on a real API server.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::ensure;
use async_trait::async_trait;
use bucketwright_api::{Key, Kind, Object};
use bucketwright_lifecycle::{Announcement, ApiError, Cluster};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use kube::{
    api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    client::{Built, collection_of, exchange, status_code, within},
    lease::RenewDeadline,
    shared_read::SharedRead,
};

pub(crate) const CRDS_PATH: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const FIELD_MANAGER: &str = "bucketwright";
/// Shorter than others' requests get, because a reconcile holds a slot while it waits.
const DEADLINE: Duration = Duration::from_secs(15);
/// With this many requests in flight, users are queueing, and events that only say "ready" are postponed.
const BUSY: usize = 8;
/// Between two postponed events, for as long as users are queueing.
const TRICKLE: Duration = Duration::from_millis(250);
/// About 7 MiB. Further ones are written at once.
const MOST_POSTPONED: usize = 50_000;

pub(crate) struct ApiServer {
    client: kube::Client,
    renew_deadline: Arc<RenewDeadline>,
    crd_reads: Mutex<BTreeMap<Kind, Arc<SharedRead<bool>>>>,
    /// Each request in flight holds a clone.
    in_flight: Arc<()>,
    postponed: mpsc::Sender<Announcement>,
}

fn patch_params() -> PatchParams {
    // Nobody would read the warnings, and finding them makes the API server parse each patch twice.
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }.validation_ignore()
}

fn api_error(error: impl Into<anyhow::Error>) -> ApiError {
    let error = error.into();
    match status_code(&error) {
        Some(404) => ApiError::NotFound,
        Some(409) => ApiError::Conflict,
        _ => ApiError::Other(format!("{error:#}")),
    }
}

impl ApiServer {
    /// Adds the task that sends postponed events to `tasks`.
    pub fn start(client: kube::Client, renew_deadline: Arc<RenewDeadline>, tasks: &mut JoinSet<()>) -> Arc<Self> {
        let (postponed, mut events) = mpsc::channel(MOST_POSTPONED);
        let server = Arc::new(Self {
            client,
            renew_deadline,
            crd_reads: Mutex::default(),
            in_flight: Arc::default(),
            postponed,
        });
        let sender = server.clone();
        tasks.spawn(async move {
            while let Some(news) = events.recv().await {
                if sender.is_busy() {
                    tokio::time::sleep(TRICKLE).await;
                }
                sender.publish(news).await;
            }
        });
        server
    }

    fn is_busy(&self) -> bool {
        Arc::strong_count(&self.in_flight) > BUSY
    }

    async fn publish(&self, news: Announcement) {
        let (key, event) = news.into_event();
        if let Err(error) = self.create(&key, event).await {
            tracing::debug!(%error, "could not write an event");
        }
    }

    async fn exchange(&self, request: Built) -> anyhow::Result<Object> {
        ensure!(self.renew_deadline.is_current(), "this controller is no longer the leader");
        let _counted = self.in_flight.clone();
        exchange(&self.client, request).await
    }

    async fn send(&self, request: Built) -> Result<Object, ApiError> {
        within(DEADLINE, self.exchange(request)).await.map_err(api_error)
    }
}

#[async_trait]
impl Cluster for ApiServer {
    async fn get(&self, key: &Key) -> Result<Object, ApiError> {
        self.send(collection_of(key).get(key.name(), &GetParams::default())).await
    }

    async fn create(&self, key: &Key, object: Value) -> Result<Object, ApiError> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), dry_run: false };
        self.send(collection_of(key).create(&params, serde_json::to_vec(&object).map_err(api_error)?)).await
    }

    async fn announce(&self, news: Announcement) {
        match self.postponed.try_reserve() {
            Ok(place) if self.is_busy() => place.send(news),
            _ => self.publish(news).await,
        }
    }

    async fn patch(&self, key: &Key, patch: Value) -> Result<Object, ApiError> {
        self.send(collection_of(key).patch(key.name(), &patch_params(), &Patch::Merge(patch))).await
    }

    async fn patch_status(&self, key: &Key, patch: Value) -> Result<Object, ApiError> {
        self.send(collection_of(key).patch_subresource("status", key.name(), &patch_params(), &Patch::Merge(patch)))
            .await
    }

    async fn delete(&self, key: &Key, uid: &str, resource_version: u64) -> Result<Option<Object>, ApiError> {
        let preconditions =
            Preconditions { uid: Some(uid.to_owned()), resource_version: Some(resource_version.to_string()) };
        let reply = self
            .send(collection_of(key).delete(key.name(), &DeleteParams::default().preconditions(preconditions)))
            .await?;
        // Otherwise the reply is a Status, or the object as it last was.
        Ok(Some(reply).filter(|reply| reply.meta.is_deleting() && !reply.meta.finalizers.is_empty()))
    }

    async fn is_being_uninstalled(&self, kind: Kind) -> Result<bool, ApiError> {
        let Some(name) = kind.crd_name() else { return Ok(false) };
        let read = async {
            match self.exchange(Request::new(CRDS_PATH).get_metadata(&name, &GetParams::default())).await {
                Err(error) if status_code(&error) == Some(404) => Ok(true),
                crd => Ok(crd?.meta.is_deleting()),
            }
        };
        // Every step of a deletion asks this, so in a mass deletion many ask at once.
        let shared = self.crd_reads.lock().entry(kind).or_default().clone();
        within(DEADLINE, shared.get(read)).await.map_err(api_error)
    }

    /// Every answer has a `Date`, and this is the cheapest that any account may ask for.
    async fn time(&self) -> Result<Option<Timestamp>, ApiError> {
        let read = async {
            let response = self.client.send(http::Request::get("/version").body(Vec::new().into())?).await?;
            ensure!(!response.status().is_server_error(), "the API server answered {}", response.status());
            let date = response.headers().get(http::header::DATE);
            Ok(date.map(|date| DateTimeParser::new().parse_timestamp(date)).transpose()?)
        };
        within(DEADLINE, read).await.map_err(api_error)
    }
}
