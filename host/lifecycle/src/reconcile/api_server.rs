//! A reconcile's requests to the API server. Each reply goes into the cache.

use std::sync::Arc;

use bucketwright_api::{Key, Kind, Object, is_object_name};
use serde_json::{Value, json};

use crate::{
    cache::Knowledge,
    item::Item,
    json::{changes, named},
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::context::Context,
    time::ServerTime,
    world::ApiError,
};

/// Reads.
impl Context<'_> {
    /// A consistent read. Unlike the cache, it has the contents of a Secret, and objects without our label.
    pub async fn get_live(&self, key: &Key) -> Step<Option<Item>> {
        // Tenants write some of these names.
        if !is_object_name(key.name()) || (key.kind().is_namespaced() && !is_object_name(key.namespace())) {
            return Ok(None);
        }
        let cached = self.get(key);
        match self.send(key, self.shared.cluster.get(key)).await {
            Ok(item) => Ok(Some(item)),
            Err(ApiError::NotFound) => {
                cached.inspect(|gone| self.shared.cache.tombstone(gone));
                Ok(None)
            }
            Err(error) => Err(api_problem("read", key, &error)),
        }
    }

    /// From the cache, which may lag or not watch the object, and otherwise by a consistent read.
    pub async fn get_or_live(&self, key: &Key) -> Step<Option<Item>> {
        if let Some(cached) = self.get(key) { Ok(Some(cached)) } else { self.get_live(key).await }
    }

    /// Goes on only if `item` is the newest version of itself. After a restore of etcd, versions alone can't tell.
    pub async fn confirm_current(&self, item: &Item) -> Step<()> {
        if self.get_live(&item.key).await?.is_some_and(|live| live.object == item.object) {
            Ok(())
        } else {
            Err(Stop::Again)
        }
    }

    /// Goes on only if `item` is being deleted or gone. Unlike [`Self::confirm_current`], edits can't hold it up.
    pub async fn confirm_deleted(&self, item: &Item) -> Step<()> {
        let live = self.get_live(&item.key).await?;
        if live.is_some_and(|live| live.uid == item.uid && !live.is_deleting()) { Err(Stop::Again) } else { Ok(()) }
    }

    /// Goes on only if no object of this key has this UID. Caches of different kinds lag by different amounts.
    pub async fn confirm_gone(&self, key: &Key, uid: &str) -> Step<()> {
        if self.get_live(key).await?.is_some_and(|live| live.uid == uid) { Err(Stop::Again) } else { Ok(()) }
    }

    pub async fn is_being_uninstalled(&self, kind: Kind) -> Step<bool> {
        self.shared
            .cluster
            .is_being_uninstalled(kind)
            .await
            .map_err(|error| api_problem("read the CRD of", self.reader, &error))
    }

    /// Deleting a CRD deletes its objects just as a user would, and our watch on the CRD may not have said so yet.
    pub async fn confirm_installed(&self, kind: Kind) -> Step<()> {
        if self.is_being_uninstalled(kind).await? { Err(Stop::Again) } else { Ok(()) }
    }

    pub async fn read_time(&self) -> Step<ServerTime> {
        self.shared
            .clock
            .read(&*self.shared.cluster)
            .await
            .map_err(|error| api_problem("read the time for", self.reader, &error))
    }

    pub async fn refresh_clock(&self) -> Step<()> {
        let refreshed = self.shared.clock.refresh(&*self.shared.cluster).await;
        refreshed.map_err(|error| api_problem("read the time for", self.reader, &error))
    }
}

/// Writes.
impl Context<'_> {
    pub async fn create(&self, key: &Key, object: Value) -> Step<Item> {
        self.write(key, async {
            match self.send(key, self.shared.cluster.create(key, named(key, object))).await {
                Ok(item) => Ok(item),
                Err(error @ ApiError::NotFound) => Err(api_problem("create", key, &error)),
                Err(error) => Err(self.failed("create", key, error).await),
            }
        })
        .await
    }

    /// Applies only to this very version of `item`, and updates `item`.
    pub async fn patch(&self, item: &mut Item, patch: Value) -> Step<()> {
        let (key, patch) = (&item.key.clone(), with_version(item, patch));
        self.write(key, self.update(item, self.shared.cluster.patch(key, patch))).await
    }

    pub async fn patch_status(&self, item: &mut Item, status: Value) -> Step<()> {
        let (key, patch) = (&item.key.clone(), with_version(item, json!({"status": status})));
        self.write(key, self.update(item, self.shared.cluster.patch_status(key, patch))).await
    }

    /// Merges `spec` into the object's, unless that changes nothing.
    pub async fn patch_spec(&self, item: &mut Item, spec: Value) -> Step<()> {
        let is_needed = spec != json!({}) && changes(&item.object.parse::<Value>().unwrap_or_default()["spec"], &spec);
        if is_needed { self.patch(item, json!({"spec": spec})).await } else { Ok(()) }
    }

    /// Applies only to this very version of `item`. Returns false if finalizers still hold it, and then updates `item`.
    pub async fn delete(&self, item: &mut Item) -> Step<bool> {
        let known = self.shared.cache.knowledge_of(&item.key);
        self.write(&item.key.clone(), async {
            match self.shared.cluster.delete(&item.key, &item.uid, item.resource_version).await {
                Ok(Some(held)) => {
                    *item = self.learn(&item.key, held, &known);
                    Ok(false)
                }
                Ok(None) | Err(ApiError::NotFound) => {
                    self.shared.cache.tombstone(item);
                    Ok(true)
                }
                Err(error) => Err(self.failed("delete", &item.key, error).await),
            }
        })
        .await
    }

    pub async fn remove_finalizers(&self, item: &mut Item, finalizers: &[&str]) -> Step<()> {
        let rest: Vec<_> = item.finalizers.iter().filter(|present| !finalizers.contains(&present.as_str())).collect();
        if rest.len() == item.finalizers.len() {
            return Ok(());
        }
        let patch = json!({"metadata": {"finalizers": rest}});
        if !rest.is_empty() || !item.is_deleting() {
            return self.patch(item, patch).await;
        }
        let known = self.shared.cache.knowledge_of(&item.key);
        self.write(&item.key, async {
            match self.shared.cluster.patch(&item.key, with_version(item, patch)).await {
                // After a restore of etcd, the same version can be that of an object that nobody has deleted.
                Ok(patched) if !patched.meta.is_deleting() => {
                    self.learn(&item.key, patched, &known);
                    Err(Stop::Again)
                }
                Ok(_) => {
                    self.shared.cache.tombstone(item);
                    Ok(())
                }
                Err(error) => Err(self.failed("update", &item.key, error).await),
            }
        })
        .await
    }

    /// Adds `finalizer`, sets `annotations` and applies the rest of `patch`, unless the first two are already so.
    pub async fn add_finalizer(
        &self,
        item: &mut Item,
        finalizer: &str,
        annotations: &[(&str, &str)],
        mut patch: Value,
    ) -> Step<()> {
        // The API server accepts no new finalizer on an object that is being deleted.
        let needs_finalizer = !item.has_finalizer(finalizer) && !item.is_deleting();
        if !needs_finalizer && annotations.iter().all(|(key, value)| item.annotation(key) == Some(value)) {
            return Ok(());
        }
        if needs_finalizer {
            patch["metadata"]["finalizers"] = item.finalizers.iter().map(String::as_str).chain([finalizer]).collect();
        }
        for (key, value) in annotations {
            patch["metadata"]["annotations"][key] = (*value).into();
        }
        self.patch(item, patch).await
    }

    /// Sets or removes one annotation, unless it is already so.
    pub async fn annotate(&self, item: &mut Item, key: &str, value: Option<&str>) -> Step<()> {
        if item.annotation(key) == value {
            return Ok(());
        }
        self.patch(item, json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// Every write comes through here, so that no lock is held across one that a tenant's webhook can stall.
    pub async fn write<T>(&self, key: &Key, write: impl Future<Output = Step<T>>) -> Step<T> {
        if !key.kind().is_namespaced() {
            self.holder.note_change();
            return write.await;
        }
        match self.holder.let_go_for(write).await {
            (Ok(_), true) => Err(Stop::Again),
            (result, _) => result,
        }
    }

    async fn send(&self, key: &Key, request: impl Future<Output = Result<Object, ApiError>>) -> Result<Item, ApiError> {
        let known = self.shared.cache.knowledge_of(key);
        Ok(self.learn(key, request.await?, &known))
    }

    fn learn(&self, key: &Key, object: Object, known: &Knowledge) -> Item {
        let item = Item { key: key.clone(), object: Arc::new(object) };
        self.shared.cache.learn(&item, known);
        item
    }

    async fn update(&self, item: &mut Item, request: impl Future<Output = Result<Object, ApiError>>) -> Step<()> {
        match self.send(&item.key, request).await {
            Ok(patched) if patched.uid != item.uid => return Err(Stop::Again),
            Ok(patched) => *item = patched,
            Err(error) => return Err(self.failed("update", &item.key, error).await),
        }
        Ok(())
    }

    async fn failed(&self, verb: &str, key: &Key, error: ApiError) -> Stop {
        match error {
            ApiError::Conflict | ApiError::NotFound => self.get_live(key).await.err().unwrap_or(Stop::Again),
            ApiError::Other(_) => api_problem(verb, key, &error),
        }
    }
}

fn with_version(item: &Item, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = item.resource_version.to_string().into();
    // After a restore of etcd, another object of this name can have the same version.
    patch["metadata"]["uid"] = item.uid.as_str().into();
    patch
}

fn api_problem(verb: &str, key: &Key, error: &ApiError) -> Stop {
    Problem::new(Reason::ApiError, format!("Could not {verb} {key}: {error}")).after_seconds(5).polled().into()
}
