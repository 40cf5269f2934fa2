//! The entry point: one reconcile of one object.

use std::sync::Arc;

use bucketwright_api::{Api, Key, Kind};

use crate::{
    cache::{Cache, state::ApiState},
    item::Item,
    memory::KeyWork,
    priority::{Priority, Triage},
    problem::{Step, Stop},
    reconcile::{
        access::{
            due::note_due_work,
            enforce::end_overdue_keys,
            sync::{reconcile_access, reconcile_record},
        },
        bucket::unclaimed::reconcile_bucket,
        claim::{accesses::SeparateAccesses, sync::reconcile_claim},
        context::{Config, Context, Outcome, Shared},
        dormant::{hold_off, retain_while_uninstalling},
        obc::reconcile_obc,
        report::announce_news,
        unseen_driver::awaits_its_driver,
    },
    time::elapsed,
    world::{Clock, Cluster},
};

/// One leader's work. What it remembers besides the cluster's objects only saves time, and may be lost at any moment.
pub struct Lifecycle(Shared);

impl Lifecycle {
    pub fn new(config: Config, cache: Arc<Cache>, cluster: Arc<dyn Cluster>, clock: Arc<dyn Clock>) -> Self {
        Self(Shared::new(config, cache, cluster, clock))
    }

    /// Takes `key` as far as it can go now. The caller runs at most one reconcile per key at a time.
    pub async fn reconcile(&self, key: &Key) -> Outcome {
        let cx = Context::begin(&self.0, key);
        let knows_time = cx.refresh_clock().await;
        if let Some(item) = self.0.cache.get(key) {
            let result = match knows_time {
                Ok(()) => dispatch(&cx, item.clone()).await,
                stopped => stopped,
            };
            announce_news(&cx, &item).await;
            cx.schedule_retry(&item, result);
            if cx.outcome.lock().unfinished && has_keys(key) {
                note_due_work(&cx, &item);
            } else {
                cx.remember(&item, |memory| memory.due = None);
            }
        }
        cx.end()
    }

    /// Where `key` belongs in a [`Queue`](crate::Queue), by the cache alone.
    pub fn triage(&self, key: &Key) -> Triage {
        let cx = Context::glance(&self.0, key);
        let item = self.0.cache.get(key).filter(|_| has_keys(key));
        let due = item.and_then(|item| note_due_work(&cx, &item));
        let priority =
            due.map(|due| if due.work == KeyWork::Revocation { Priority::Ending } else { Priority::Renewal });
        let changes_in = cx.outcome.lock().again_at.map(|time| elapsed(cx.now(), time));
        Triage { driver: self.driver_for(key), priority, changes_in }
    }

    /// The BucketDriver whose store `key` probably waits on, so that a queue can keep drivers apart.
    pub fn driver_for(&self, key: &Key) -> Option<String> {
        self.0.cache.likely_driver(key)
    }
}

fn has_keys(key: &Key) -> bool {
    key.kind().api().is_none_or(|api| key.kind() == api.access())
}

async fn dispatch(cx: &Context<'_>, item: Item) -> Step<()> {
    if awaits_its_driver(cx, &item).await {
        return Err(Stop::Elsewhere);
    }
    let Some(api) = item.key.kind().api() else { return reconcile_record(cx, item).await };
    match cx.api_state(api) {
        ApiState::Unlisted => return Ok(()),
        ApiState::Incomplete => return retain_while_uninstalling(cx, item, api).await,
        ApiState::Contested(lease) => return hold_off(cx, &item, api, &lease).await,
        ApiState::Whole => {}
    }
    let result = match item.key.kind() {
        Kind::Claim(Api::Obc) => reconcile_obc(cx, item.clone()).await,
        Kind::Claim(_) => return reconcile_claim(cx, item, api, &SeparateAccesses).await,
        Kind::Access(_) => reconcile_access(cx, item.clone(), api).await,
        Kind::Bucket(_) => return reconcile_bucket(cx, item, api).await,
        _ => return Ok(()),
    };
    result.and(end_overdue_keys(cx, &item).await)
}
