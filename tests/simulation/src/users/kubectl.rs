//! kubectl, and chance.

use std::rc::Rc;

use bucketwright_api::{Key, Kind};
use serde_json::{Value, json};

use crate::{
    cluster::Stored,
    plan::{CLAIM_NAMES, NAMESPACES},
    world::{Actor, World},
};

impl World {
    pub fn create(&mut self, key: &Key, manifest: &Value) -> Option<Rc<Stored>> {
        let created = self.cluster.create(key, manifest).ok()?;
        self.trace(|| format!("user: create {key} {manifest} -> {} v{}", created.uid, created.resource_version));
        self.publish_changes(Actor::User);
        Some(created)
    }

    pub fn patch(&mut self, key: &Key, patch: &Value) {
        self.trace(|| format!("user: patch {key} {patch}"));
        let _ = self.cluster.patch(key, patch);
        self.publish_changes(Actor::User);
    }

    pub fn annotate(&mut self, key: &Key, annotation: &str, value: Option<&str>) {
        if self.cluster.get(key).is_some_and(|object| object.annotated(annotation) != value) {
            self.patch(key, &json!({"metadata": {"annotations": {annotation: value}}}));
        }
    }

    /// Removes an annotation from every object.
    pub fn lift(&mut self, annotation: &str) {
        let bearers = self.cluster.all().filter(|object| object.annotated(annotation).is_some());
        for key in bearers.map(|object| object.key.clone()).collect::<Vec<_>>() {
            self.annotate(&key, annotation, None);
        }
    }

    pub fn delete(&mut self, key: &Key) {
        self.trace(|| format!("user: delete {key}"));
        let _ = self.cluster.delete(key, None);
        self.publish_changes(Actor::User);
    }

    pub(super) fn annotate_any(&mut self, kind: Kind, annotation: &str, values: &[Option<&str>]) -> Option<()> {
        let (object, value) = (self.any(kind).filter(|object| !object.is_deleting())?, *self.random.choice(values)?);
        self.annotate(&object.key, annotation, value);
        Some(())
    }

    pub(super) fn any(&mut self, kind: Kind) -> Option<Rc<Stored>> {
        self.random.choice(self.cluster.list(kind).collect::<Vec<_>>()).cloned()
    }

    pub(super) fn any_claim_key(&mut self) -> Key {
        let (namespace, name) = (self.pick(NAMESPACES), self.pick(CLAIM_NAMES));
        self.plan.claim_key(namespace, name)
    }

    pub fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.random.usize(..N)]
    }
}
