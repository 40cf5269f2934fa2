//! Turns BucketDrivers into drivers that the lifecycle can call.
//!
//! Each BucketDriver has a [task](task) of its own, so that one bad module, store or registry delays no other. In it
//! the [loader] decides which version serves, the [monitor] keeps checking its store, and on the leader the
//! [reporter] writes that down and [sweeps] lists the store.

mod events;
mod failure;
mod loader;
mod monitor;
mod observed;
mod references;
mod reporter;
mod source;
mod status;
mod sweeps;
mod task;
pub(crate) mod token;
mod version;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use bucketwright_api::{Kind, Object};
use bucketwright_sandbox::Engine;
use kube::api::PatchParams;
use tokio::sync::{oneshot, watch};

pub use self::version::call_limits;
use self::{observed::Observed, task::Task};
use crate::{Context, Options, client::Source, watch::Change};

/// What every driver's task uses.
struct Shared {
    context: Context,
    options: Options,
    /// The UID of `kube-system`.
    cluster: String,
    engine: Engine,
    known: watch::Sender<Known>,
}

/// The objects of one watch by name, once they have been listed.
type Objects = Option<BTreeMap<String, Arc<Object>>>;

/// What the watches have seen. Of all but `drivers`, only the metadata.
#[derive(Default)]
struct Known {
    drivers: Objects,
    /// The drivers that the selector covers. The API server evaluates it, so any that it accepts works.
    selected: Objects,
    secrets: Objects,
    config_maps: Objects,
}

/// Runs until it is dropped. `listed` fires once the cache has an entry for every BucketDriver.
pub(crate) async fn run(context: Context, options: Options, cluster: String, listed: oneshot::Sender<()>) {
    let engine = match Engine::new(options.cache_dir.as_deref()) {
        Ok(engine) => engine,
        Err(error) => return tracing::error!("{error}"),
    };
    let shared = Arc::new(Shared { context, options, cluster, engine, known: watch::Sender::default() });
    let Options { namespace, driver_selector: selector, .. } = &shared.options;
    let drivers = Source::of(Kind::BucketDriver, "");
    let selected = Source { labels: selector.clone(), metadata_only: true, ..drivers.clone() };
    tokio::select! {
        () = shared.mirror(drivers, |known| &mut known.drivers) => {}
        () = shared.mirror(selected, |known| &mut known.selected), if selector.is_some() => {}
        () = shared.mirror(Source::of(Kind::Secret, namespace), |known| &mut known.secrets) => {}
        () = shared.mirror(Source::of(Kind::ConfigMap, namespace), |known| &mut known.config_maps) => {}
        () = supervise(&shared, listed) => {}
    }
}

impl Shared {
    /// Runs `work` anew for each term as leader. It never returns, since calls in flight at a shutdown need their driver.
    async fn while_leading<F: Future<Output = ()>>(&self, mut work: impl FnMut() -> F) {
        let mut leading = self.context.leading.clone();
        while leading.wait_for(|leading| *leading).await.is_ok() {
            tokio::select! {
                biased;
                _ = leading.wait_for(|leading| !*leading) => {}
                () = work() => {}
            }
        }
        std::future::pending().await
    }

    async fn mirror(&self, source: Source, part: fn(&mut Known) -> &mut Objects) {
        let by_name = |object: Object| (object.meta.name.clone(), Arc::new(object));
        let apply = |change| {
            self.known.send_modify(|known| {
                let objects = part(known).get_or_insert_default();
                match change {
                    Change::Listed(all, _) => *objects = all.into_iter().map(by_name).collect(),
                    Change::Changed(object) => objects.extend([by_name(object)]),
                    Change::Deleted(object) => drop(objects.remove(&object.meta.name)),
                }
            });
        };
        crate::watch::watch(&self.context, source, apply).await;
    }
}

impl Known {
    /// Every BucketDriver by name, once all watches have listed.
    fn observe(&self, has_selector: bool) -> Option<HashMap<String, Observed>> {
        self.secrets.as_ref().and(self.config_maps.as_ref())?;
        let selected = if has_selector { &self.selected } else { &self.drivers }.as_ref()?;
        let observe = |(name, object): (&String, &Arc<Object>)| {
            let is_ours = selected.get(name).is_some_and(|same| same.meta.uid == object.meta.uid);
            (name.clone(), Observed { object: object.clone(), is_ours })
        };
        Some(self.drivers.as_ref()?.iter().map(observe).collect())
    }

    /// The resource version of a Secret or ConfigMap, if it exists.
    fn version_of(&self, kind: Kind, name: &str) -> Option<u64> {
        let objects = if kind == Kind::Secret { &self.secrets } else { &self.config_maps };
        Some(objects.as_ref()?.get(name)?.meta.resource_version)
    }
}

/// Keeps one task for each BucketDriver.
async fn supervise(shared: &Arc<Shared>, listed: oneshot::Sender<()>) {
    let (mut known, mut listed) = (shared.known.subscribe(), Some(listed));
    let mut tasks = HashMap::<String, Task>::new();
    known.mark_changed();
    while known.changed().await.is_ok() {
        let Some(drivers) = known.borrow_and_update().observe(shared.options.driver_selector.is_some()) else {
            continue;
        };
        let is_over = |name: &String, task: &mut Task| !drivers.get(name).is_some_and(|next| task.continues_with(next));
        for (name, task) in tasks.extract_if(is_over).collect::<Vec<_>>() {
            task.stop().await;
            if !drivers.contains_key(&name) {
                shared.context.cache.remove_driver(&name);
                shared.context.metrics.set_driver_ready(&name, None);
            }
        }
        for (name, observed) in drivers {
            match tasks.get(&name) {
                Some(task) => task.update(observed),
                None => drop(tasks.insert(name, Task::start(shared.clone(), observed))),
            }
        }
        listed.take().map(|listed| listed.send(()));
    }
}

fn apply_params() -> PatchParams {
    PatchParams::apply("bucketwright").force()
}
