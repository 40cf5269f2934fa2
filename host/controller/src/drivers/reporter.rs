//! The leader's writes for one BucketDriver: its finalizer, status and events.

use std::{mem, sync::Arc, time::Duration};

use bucketwright_api::{Key, Kind, Object, names::FINALIZER};
use jiff::Timestamp;
use kube::{
    api::{Patch, PatchParams},
    core::Request,
};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    Shared, apply_params,
    events::News,
    failure::Remedy,
    loader::{Loaded, Outcome},
    observed::Observed,
    status,
};
use crate::client::{Built, collection_of, send};

/// How long a Secret or ConfigMap may be missing before that earns a Warning.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often the users of a deleted BucketDriver are counted.
const RECOUNT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(2);

pub(super) async fn run(shared: &Shared, observed: watch::Receiver<Observed>, loaded: watch::Receiver<Loaded>) {
    shared.while_leading(|| lead(shared, observed.clone(), loaded.clone())).await;
}

async fn lead(shared: &Shared, mut observed: watch::Receiver<Observed>, mut loaded: watch::Receiver<Loaded>) {
    let latest = observed.borrow().clone();
    let (told, watched) = (News::of(&latest.status()), latest.object.meta.resource_version);
    let mut reporter = Reporter { shared, told, latest, watched, missing_since: None, unused_since: None };
    loop {
        reporter.watch(observed.borrow_and_update().object.clone());
        let state = loaded.borrow_and_update().clone();
        let again = reporter.report(&state).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "could not update the BucketDriver");
            Some(RETRY)
        });
        // An old version should be freed as soon as it is replaced.
        drop(state);
        tokio::select! {
            Ok(()) = observed.changed() => {}
            Ok(()) = loaded.changed() => {}
            () = sleep(again.unwrap_or(Duration::MAX)) => {}
        }
    }
}

struct Reporter<'a> {
    shared: &'a Shared,
    /// Never older than our own last write.
    latest: Observed,
    /// The resource version that the watch last gave.
    watched: u64,
    told: Option<News>,
    missing_since: Option<Instant>,
    unused_since: Option<Instant>,
}

impl Reporter<'_> {
    /// A host that has just become the leader may yet have to see its predecessor's last writes. The events that went
    /// with them are then unknown, so the news is told again.
    fn watch(&mut self, object: Arc<Object>) {
        let before = News::of(&self.latest.status());
        // Versions go back only when etcd is restored, and that has undone our later writes too.
        if object.meta.resource_version < mem::replace(&mut self.watched, object.meta.resource_version) {
            self.latest.object = object;
        } else {
            self.learn(object);
        }
        if News::of(&self.latest.status()) != before {
            self.told = None;
        }
    }

    fn learn(&mut self, object: Arc<Object>) {
        if object.meta.resource_version > self.latest.object.meta.resource_version {
            self.latest.object = object;
        }
    }

    /// Says when to look again, if no watch would tell.
    async fn report(&mut self, loaded: &Loaded) -> anyhow::Result<Option<Duration>> {
        let (meta, cache) = (self.latest.object.meta.clone(), &self.shared.context.cache);
        let mut users = 0;
        if !meta.is_deleting() && !meta.has_finalizer(FINALIZER) {
            self.protect().await?;
        } else if meta.is_deleting() {
            if !meta.has_finalizer(FINALIZER) {
                return Ok(None);
            }
            users = cache.driver_in_use(&meta.name);
            if users == 0 {
                return self.release_once_quiet().await.map(|()| Some(RECOUNT));
            }
            self.unused_since = None;
        }

        let stored = self.latest.status();
        let status = status::desired(&stored, loaded, users, Timestamp::now());
        // Events go first: a restart takes them as told once the status is there.
        let tell_later = self.tell(News::of(&status), loaded).await;
        if status != stored {
            // Nobody else writes status, so no resource version is needed and none can conflict.
            let patch = Patch::Merge(json!({"metadata": {"uid": meta.uid}, "status": status}));
            self.send(collection().patch_subresource("status", &meta.name, &PatchParams::default(), &patch)).await?;
        }
        Ok(meta.is_deleting().then_some(RECOUNT).or(tell_later))
    }

    async fn tell(&mut self, news: Option<News>, loaded: &Loaded) -> Option<Duration> {
        let is_missing = matches!(&loaded.outcome, Some((_, Outcome::Failed(why))) if why.remedy == Remedy::Arrival);
        self.missing_since = is_missing.then(|| self.missing_since.unwrap_or_else(Instant::now));
        let news = news.filter(|news| Some(news) != self.told.as_ref())?;
        if let Some(left) = self.missing_since.and_then(|since| PATIENCE.checked_sub(since.elapsed())) {
            return Some(left);
        }
        if let Err(error) = news.publish(&self.shared.context.client, &self.latest.object.meta).await {
            tracing::warn!(%error, "could not record an event");
            return Some(15 * RETRY);
        }
        self.told = Some(news);
        None
    }

    /// By server-side apply, which adds to the list without a resource version.
    async fn protect(&mut self) -> anyhow::Result<()> {
        let meta = &self.latest.object.meta;
        let patch = Patch::Apply(json!({
            "apiVersion": Kind::BucketDriver.api_version(),
            "kind": Kind::BucketDriver.name(),
            "metadata": {"name": meta.name, "uid": meta.uid, "finalizers": [FINALIZER]},
        }));
        self.send(collection().patch(&meta.name, &apply_params(), &patch)).await
    }

    /// A reconcile that began before the deletion may be about to record a Bucket, so one count of zero is not enough.
    async fn release_once_quiet(&mut self) -> anyhow::Result<()> {
        if !self.shared.context.cache.is_listed() {
            self.unused_since = None;
            return Ok(());
        }
        if self.unused_since.get_or_insert_with(Instant::now).elapsed() < RECOUNT {
            return Ok(());
        }
        let meta = &self.latest.object.meta;
        let rest: Vec<_> = meta.finalizers.iter().filter(|finalizer| *finalizer != FINALIZER).collect();
        let patch = json!({"metadata": {"resourceVersion": meta.resource_version.to_string(), "finalizers": rest}});
        self.send(collection().patch(&meta.name, &PatchParams::default(), &Patch::Merge(patch))).await
    }

    async fn send(&mut self, request: Built) -> anyhow::Result<()> {
        let written = send(&self.shared.context.client, request).await?;
        self.learn(Arc::new(written));
        Ok(())
    }
}

fn collection() -> Request {
    collection_of(&Key::global(Kind::BucketDriver, ""))
}
