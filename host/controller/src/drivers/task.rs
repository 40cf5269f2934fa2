//! The task of one BucketDriver.

use std::sync::Arc;

use bucketwright_api::names::admin;
use bucketwright_lifecycle::{DriverEntry, DriverState};
use tokio::{sync::watch, task::JoinHandle};
use tracing::Instrument;

use super::{
    Shared,
    loader::{self, Loaded, Outcome},
    monitor,
    observed::Observed,
    reporter, sweeps,
};

pub(super) struct Task {
    observed: watch::Sender<Observed>,
    running: JoinHandle<()>,
}

impl Task {
    /// The cache has an entry for the driver when this returns.
    pub fn start(shared: Arc<Shared>, first: Observed) -> Self {
        publish(&shared, &first, &Loaded::default());
        let (span, is_ours) = (tracing::info_span!("load", driver = first.object.meta.name), first.is_ours);
        let (sender, observed) = watch::channel(first);
        let work = async move {
            let loaded = watch::Sender::default();
            // Side by side, so that a pause takes effect even while a pull or a write hangs.
            tokio::select! {
                () = keep_published(&shared, observed.clone(), loaded.subscribe()) => {}
                () = loader::run(&shared, observed.clone(), &loaded), if is_ours => {}
                () = monitor::run(&shared, observed.clone(), &loaded), if is_ours => {}
                () = sweeps::run(&shared, observed.clone(), &loaded), if is_ours => {}
                () = reporter::run(&shared, observed.clone(), loaded.subscribe()), if is_ours => {}
            }
        };
        Self { observed: sender, running: tokio::spawn(work.instrument(span)) }
    }

    /// A successor of the same name, or a move between hosts, needs a new task.
    pub fn continues_with(&self, next: &Observed) -> bool {
        let present = self.observed.borrow();
        present.object.meta.uid == next.object.meta.uid && present.is_ours == next.is_ours
    }

    pub fn update(&self, next: Observed) {
        if next.object.meta.resource_version != self.observed.borrow().object.meta.resource_version {
            self.observed.send_replace(next);
        }
    }

    /// Once this returns, the task publishes nothing more.
    pub async fn stop(mut self) {
        self.running.abort();
        let _ = (&mut self.running).await;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.running.abort();
    }
}

async fn keep_published(shared: &Shared, mut observed: watch::Receiver<Observed>, mut loaded: watch::Receiver<Loaded>) {
    loop {
        publish(shared, &observed.borrow_and_update(), &loaded.borrow_and_update());
        tokio::select! {
            Ok(()) = observed.changed() => {}
            Ok(()) = loaded.changed() => {}
            else => return,
        }
    }
}

fn publish(shared: &Shared, observed: &Observed, loaded: &Loaded) {
    let (meta, outcome) = (&observed.object.meta, loaded.outcome.as_ref().map(|(_, outcome)| outcome));
    let state = match (&loaded.serving, outcome) {
        _ if !observed.is_ours => DriverState::Elsewhere,
        (Some(version), _) => DriverState::Serving(version.serving.clone()),
        (None, Some(Outcome::Failed(failure))) => DriverState::Broken(failure.message.clone()),
        (None, _) => DriverState::Loading,
    };
    shared.context.cache.set_driver(DriverEntry {
        name: meta.name.clone(),
        aliases: observed.aliases(),
        // A change here wakes all of the driver's objects, and none of them cares about an inventory.
        annotations: meta
            .annotations()
            .filter(|(key, _)| *key != admin::INVENTORY)
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect(),
        paused: observed.paused(),
        terminating: meta.is_deleting(),
        state,
    });
    let is_ready = outcome == Some(&Outcome::Ready) && loaded.outage().is_none();
    shared.context.metrics.set_driver_ready(&meta.name, observed.is_ours.then_some(is_ready));
}
