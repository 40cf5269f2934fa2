//! What the lifecycle needs from its surroundings.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bucketwright_api::{Key, Kind, Object};
use jiff::Timestamp;
use serde_json::Value;

use crate::event::Announcement;

/// The API server. Patches are JSON merge patches, and always carry `metadata.resourceVersion`.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// A consistent read, never from a cache.
    async fn get(&self, key: &Key) -> Result<Object, ApiError>;
    async fn create(&self, key: &Key, object: Value) -> Result<Object, ApiError>;
    /// It may come late, or fail unnoticed.
    async fn announce(&self, news: Announcement) {
        let (key, event) = news.into_event();
        let _ = self.create(&key, event).await;
    }
    async fn patch(&self, key: &Key, patch: Value) -> Result<Object, ApiError>;
    async fn patch_status(&self, key: &Key, patch: Value) -> Result<Object, ApiError>;
    /// Deletes on both preconditions. Returns the object if finalizers still hold it.
    async fn delete(&self, key: &Key, uid: &str, resource_version: u64) -> Result<Option<Object>, ApiError>;
    /// Whether the CRD of `kind` is being deleted or gone, by a consistent read.
    async fn is_being_uninstalled(&self, kind: Kind) -> Result<bool, ApiError>;
    /// The server's time, rounded down to the second. With `None`, the local clock is trusted.
    async fn time(&self) -> Result<Option<Timestamp>, ApiError> {
        Ok(None)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// A precondition failed, or the name is taken.
    #[error("it was changed by someone else")]
    Conflict,
    #[error("it was not found")]
    NotFound,
    /// Anything else. A write may have taken effect.
    #[error("{0}")]
    Other(String),
}

/// Time and chance.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
    /// The time since some fixed moment, on a clock that can't be set.
    fn uptime(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }
    fn random(&self) -> u64;
}
