//! A host's only way out. Each request waits here until the world has answered it, so every await is an interleaving.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bucketwright_api::{Key, Kind, Object};
use bucketwright_driver::Error;
use bucketwright_lifecycle::{Announcement, ApiError, Clock, Cluster};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::{
    store::{Operation, Reply},
    time::{Time, timestamp},
};

pub enum Verb {
    Get,
    GetCrd,
    GetTime,
    Create(Value),
    Patch(Value),
    PatchStatus(Value),
    Delete(String, u64),
}

pub enum Request {
    Api(Key, Verb),
    Store { operation: Operation, name: String, asker: String },
}

pub enum Answer {
    Api(Result<Option<Object>, ApiError>),
    Time(Timestamp),
    Store(Result<Reply, Error>),
}

impl Request {
    pub fn is_write(&self) -> bool {
        !matches!(
            self,
            Self::Api(_, Verb::Get | Verb::GetCrd | Verb::GetTime) | Self::Store { operation: Operation::Look, .. }
        )
    }

    pub fn summary(&self) -> String {
        match self {
            Self::Api(key, Verb::Get) => format!("get {key}"),
            Self::Api(key, Verb::GetCrd) => format!("get the CRD of {}", key.kind()),
            Self::Api(_, Verb::GetTime) => "get the time".into(),
            Self::Api(key, Verb::Create(object)) => format!("create {key} {object}"),
            Self::Api(key, Verb::Patch(patch) | Verb::PatchStatus(patch)) => format!("patch {key} {patch}"),
            Self::Api(key, Verb::Delete(uid, _)) => format!("delete {key} {uid}"),
            Self::Store { operation, name, .. } => format!("store: {name} {operation:?}"),
        }
    }
}

pub struct Link {
    pub now: Mutex<Time>,
    /// How far this host's wall clock is ahead.
    pub skew: Mutex<SignedDuration>,
    pub outbox: Mutex<Vec<(Request, oneshot::Sender<Answer>)>>,
    random: Mutex<Rng>,
}

impl Link {
    pub fn new(random: Rng) -> Arc<Self> {
        Arc::new(Self {
            now: Mutex::default(),
            skew: Mutex::default(),
            outbox: Mutex::default(),
            random: Mutex::new(random),
        })
    }

    pub async fn ask(&self, request: Request) -> Answer {
        let (sender, receiver) = oneshot::channel();
        self.outbox.lock().push((request, sender));
        receiver.await.expect("a live host's requests are all answered")
    }

    async fn api(&self, key: &Key, verb: Verb) -> Result<Option<Object>, ApiError> {
        match self.ask(Request::Api(key.clone(), verb)).await {
            Answer::Api(answer) => answer,
            _ => unreachable!("the answer is to another request"),
        }
    }
}

impl Clock for Link {
    fn now(&self) -> Timestamp {
        timestamp(*self.now.lock()) + *self.skew.lock()
    }

    fn uptime(&self) -> Duration {
        Duration::from_millis(*self.now.lock())
    }

    fn random(&self) -> u64 {
        self.random.lock().u64(..)
    }
}

#[async_trait]
impl Cluster for Link {
    async fn get(&self, key: &Key) -> Result<Object, ApiError> {
        self.api(key, Verb::Get).await.map(Option::unwrap)
    }

    async fn create(&self, key: &Key, object: Value) -> Result<Object, ApiError> {
        self.api(key, Verb::Create(object)).await.map(Option::unwrap)
    }

    /// The audit trail's events come after all other work, and nothing reads them.
    async fn announce(&self, news: Announcement) {
        let (key, event) = news.into_event();
        if ["BucketReady", "AccessGranted", "Released", "Pending", "Deleting"].iter().any(|it| event["reason"] == *it) {
            let _ = self.create(&key, event).await;
        }
    }

    async fn patch(&self, key: &Key, patch: Value) -> Result<Object, ApiError> {
        self.api(key, Verb::Patch(patch)).await.map(Option::unwrap)
    }

    async fn patch_status(&self, key: &Key, patch: Value) -> Result<Object, ApiError> {
        self.api(key, Verb::PatchStatus(patch)).await.map(Option::unwrap)
    }

    async fn delete(&self, key: &Key, uid: &str, resource_version: u64) -> Result<Option<Object>, ApiError> {
        self.api(key, Verb::Delete(uid.into(), resource_version)).await
    }

    async fn is_being_uninstalled(&self, kind: Kind) -> Result<bool, ApiError> {
        self.api(&Key::global(kind, ""), Verb::GetCrd).await.map(|_| false)
    }

    async fn time(&self) -> Result<Option<Timestamp>, ApiError> {
        match self.ask(Request::Api(Key::global(Kind::BucketDriver, ""), Verb::GetTime)).await {
            Answer::Time(time) => Ok(Some(time)),
            Answer::Api(failure) => failure.map(|_| None),
            Answer::Store(_) => unreachable!("the store answered for the API server"),
        }
    }
}
