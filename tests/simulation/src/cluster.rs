//! A model API server: versions, merge patches, the status subresource, finalizers and schemas that prune or refuse.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
    rc::Rc,
};

use bucketwright_api::{Api, Key, Kind, Meta, Object, record::BucketRecord};
use bucketwright_lifecycle::ApiError;
use serde_json::{Value, json};

use crate::{
    plan::Plan,
    time::{SECOND, Time, timestamp},
};

/// etcd's limit in bytes, scaled down so that reaching it is cheap.
pub const LARGEST_OBJECT: usize = 12_000;

/// One version of an object.
pub struct Stored {
    pub key: Key,
    pub json: Value,
    pub object: Object,
    /// The record on a Bucket, parsed when the checker first asks.
    pub record: OnceCell<Option<BucketRecord>>,
    size: usize,
}

impl Deref for Stored {
    type Target = Meta;

    fn deref(&self) -> &Meta {
        &self.object.meta
    }
}

impl Stored {
    fn new(key: &Key, json: Value) -> Rc<Self> {
        let mut text = Vec::with_capacity(2000);
        serde_json::to_writer(&mut text, &json).unwrap();
        let text = String::from_utf8(text).unwrap();
        Rc::new(Self {
            key: key.clone(),
            json,
            object: serde_json::from_str(&text).unwrap(),
            record: OnceCell::new(),
            size: text.len(),
        })
    }

    /// Any annotation. The host's own view has only those that it knows.
    pub fn annotated(&self, name: &str) -> Option<&str> {
        self.json["metadata"]["annotations"][name].as_str()
    }
}

pub struct Change {
    pub old: Option<Rc<Stored>>,
    /// For a removal, the last state.
    pub new: Rc<Stored>,
    pub is_removal: bool,
    /// Its place among all changes.
    pub serial: u64,
}

pub struct Snapshot {
    objects: BTreeMap<Key, Rc<Stored>>,
    version: u64,
}

/// What v1alpha2's schema lets nobody change once it is set.
const SET_ONCE: [&str; 8] = [
    "/spec/bucketClaimRef/name",
    "/spec/bucketClaimRef/namespace",
    "/spec/bucketClaimRef/uid",
    "/status/boundBucketName",
    "/status/bucketID",
    "/status/accountID",
    "/status/accessedBuckets",
    "/status/driverName",
];

pub struct ApiServer {
    objects: BTreeMap<Key, Rc<Stored>>,
    pub version: u64,
    /// Counts changes. Unlike the version, it never goes back.
    pub serial: u64,
    pub now: Time,
    pub is_down: bool,
    /// The kinds and namespaces in which the host's writes are refused.
    pub refused: BTreeSet<(Kind, &'static str)>,
    pub terminating_namespaces: BTreeSet<String>,
    /// Not yet seen by the checker and the watches.
    pub changes: Vec<Change>,
    uids: u32,
    keeps_conditions: bool,
    prunes_claim_ref: bool,
}

impl ApiServer {
    pub fn new(plan: &Plan) -> Self {
        Self {
            objects: BTreeMap::new(),
            version: 0,
            serial: 0,
            now: 0,
            is_down: false,
            refused: BTreeSet::new(),
            terminating_namespaces: BTreeSet::new(),
            changes: Vec::new(),
            uids: 0,
            keeps_conditions: plan.keeps_conditions,
            prunes_claim_ref: plan.prunes_claim_ref,
        }
    }

    pub fn get(&self, key: &Key) -> Option<&Rc<Stored>> {
        self.objects.get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = &Rc<Stored>> {
        self.objects.values()
    }

    pub fn list(&self, kind: Kind) -> impl Iterator<Item = &Rc<Stored>> {
        self.all().filter(move |stored| stored.key.kind() == kind)
    }

    pub fn with_uid(&self, uid: &str) -> Option<&Rc<Stored>> {
        self.all().find(|stored| stored.uid == uid)
    }

    /// Loses every object at once, with no events.
    pub fn wipe(&mut self) -> Vec<Rc<Stored>> {
        self.serial += 1;
        std::mem::take(&mut self.objects).into_values().collect()
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { objects: self.objects.clone(), version: self.version }
    }

    /// Resource versions go back, and will be used again. There are no events.
    pub fn roll_back(&mut self, snapshot: Snapshot) {
        self.serial += 1;
        Snapshot { objects: self.objects, version: self.version } = snapshot;
    }

    pub fn create(&mut self, key: &Key, given: &Value) -> Result<Rc<Stored>, ApiError> {
        if self.terminating_namespaces.contains(key.namespace()) {
            return Err(ApiError::Other("the namespace is being terminated".into()));
        }
        if self.objects.contains_key(key) {
            return Err(ApiError::Conflict);
        }
        let mut json = Value::Null;
        json_patch::merge(&mut json, given);
        remove(&mut json, "status");
        self.uids += 1;
        let metadata = &mut json["metadata"];
        remove(metadata, "deletionTimestamp");
        metadata["name"] = key.name().into();
        metadata["namespace"] = key.namespace().into();
        metadata["uid"] = format!("u{:04}", self.uids).into();
        metadata["generation"] = 1.into();
        metadata["creationTimestamp"] = self.whole_second();
        self.prune(key, &mut json);
        self.store(key, None, json, false)
    }

    pub fn patch(&mut self, key: &Key, patch: &Value) -> Result<Rc<Stored>, ApiError> {
        let (old, uid) = (self.check_version(key, patch)?, &patch["metadata"]["uid"]);
        if !uid.is_null() && *uid != old.uid {
            return Err(ApiError::Other("metadata.uid is immutable".into()));
        }
        self.update(key, |json| json_patch::merge(json, patch))
    }

    pub fn patch_status(&mut self, key: &Key, patch: &Value) -> Result<Rc<Stored>, ApiError> {
        let old = self.check_version(key, patch)?;
        let mut json = old.json.clone();
        json_patch::merge(&mut json["status"], &patch["status"]);
        self.replace(old, json)
    }

    /// Any change to the main resource.
    pub fn update(&mut self, key: &Key, edit: impl FnOnce(&mut Value)) -> Result<Rc<Stored>, ApiError> {
        let old = self.get(key).ok_or(ApiError::NotFound)?.clone();
        let mut json = old.json.clone();
        edit(&mut json);
        assert_eq!(json["status"], old.json["status"], "status is written only through its subresource");
        self.replace(old, json)
    }

    /// Returns the object if finalizers hold it.
    pub fn delete(&mut self, key: &Key, precondition: Option<(&str, u64)>) -> Result<Option<Rc<Stored>>, ApiError> {
        let old = self.get(key).ok_or(ApiError::NotFound)?.clone();
        if precondition.is_some_and(|wanted| wanted != (&old.uid, old.resource_version)) {
            return Err(ApiError::Conflict);
        }
        if old.is_deleting() {
            return Ok(Some(old));
        }
        let (mut json, is_held) = (old.json.clone(), !old.finalizers.is_empty());
        if is_held {
            json["metadata"]["deletionTimestamp"] = self.whole_second();
            json["metadata"]["generation"] = (old.generation + 1).into();
        }
        let new = self.store(key, Some(old), json, !is_held)?;
        Ok(is_held.then_some(new))
    }

    /// The garbage collector's work list.
    pub fn ownerless(&self) -> Vec<Key> {
        let is_ownerless = |stored: &&Rc<Stored>| {
            let owners = &stored.owner_references;
            !owners.is_empty() && owners.iter().all(|owner| self.with_uid(&owner.uid).is_none())
        };
        self.all().filter(is_ownerless).map(|stored| stored.key.clone()).collect()
    }

    fn check_version(&self, key: &Key, patch: &Value) -> Result<Rc<Stored>, ApiError> {
        let old = self.get(key).ok_or(ApiError::NotFound)?;
        let wanted = &patch["metadata"]["resourceVersion"];
        let is_current = wanted.is_null() || *wanted == old.json["metadata"]["resourceVersion"];
        if is_current { Ok(old.clone()) } else { Err(ApiError::Conflict) }
    }

    fn replace(&mut self, old: Rc<Stored>, mut json: Value) -> Result<Rc<Stored>, ApiError> {
        let key = old.key.clone();
        self.prune(&key, &mut json);
        if json == old.json {
            return Ok(old);
        }
        let finalizers = json["metadata"]["finalizers"].as_array().map_or(&[][..], Vec::as_slice);
        if old.is_deleting() && finalizers.iter().any(|name| !old.has_finalizer(name.as_str().unwrap())) {
            return Err(ApiError::Other("no new finalizers can be added if the object is being deleted".into()));
        }
        let is_rewritten = |field: &&&str| old.json.pointer(field).is_some_and(|set| json.pointer(field) != Some(set));
        if key.kind().api() == Some(Api::CosiV1alpha2)
            && let Some(field) = SET_ONCE.iter().find(is_rewritten)
        {
            return Err(ApiError::Other(format!("{field} is immutable")));
        }
        if old.is_deleting() && finalizers.is_empty() {
            // The reply to the last update has the old version, and only the watch event has the new one.
            self.store(&key, Some(old.clone()), old.json.clone(), true)?;
            return Ok(Stored::new(&key, json));
        }
        if json["spec"] != old.json["spec"] {
            json["metadata"]["generation"] = (old.generation + 1).into();
        }
        self.store(&key, Some(old), json, false)
    }

    fn prune(&self, key: &Key, json: &mut Value) {
        if let Some(status) = json.get_mut("status").filter(|_| !self.keeps_conditions) {
            remove(status, "conditions");
        }
        if self.prunes_claim_ref && key.kind() == Kind::Bucket(Api::Obc) {
            json["spec"]["claimRef"] = json!({});
        }
        if let Some(metadata) = json["metadata"].as_object_mut() {
            metadata.retain(|_, value| !value.as_array().is_some_and(Vec::is_empty) && *value != json!({}));
        }
    }

    fn store(
        &mut self,
        key: &Key,
        old: Option<Rc<Stored>>,
        mut json: Value,
        is_removal: bool,
    ) -> Result<Rc<Stored>, ApiError> {
        json["metadata"]["resourceVersion"] = (self.version + 1).to_string().into();
        let new = Stored::new(key, json);
        // Users can always take back what they wrote, and delete the object.
        let grows = old.as_ref().is_none_or(|old| old.size < new.size && old.is_deleting() == new.is_deleting());
        if new.size > LARGEST_OBJECT && grows && !is_removal {
            return Err(ApiError::Other("etcdserver: request is too large".into()));
        }
        (self.version, self.serial) = (self.version + 1, self.serial + 1);
        if is_removal {
            self.objects.remove(key);
        } else {
            self.objects.insert(key.clone(), new.clone());
        }
        self.changes.push(Change { old, new: new.clone(), is_removal, serial: self.serial });
        Ok(new)
    }

    fn whole_second(&self) -> Value {
        timestamp(self.now / SECOND * SECOND).to_string().into()
    }
}

pub fn remove(json: &mut Value, field: &str) {
    if let Some(fields) = json.as_object_mut() {
        fields.remove(field);
    }
}
