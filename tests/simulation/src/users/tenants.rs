//! What tenants do in the ordinary course of things.

use std::rc::Rc;

use bucketwright_api::{
    Api, Key, Kind,
    names::{option, stored},
    record::Mode,
};
use bucketwright_lifecycle::adapter;
use serde_json::json;

use super::ACCESS_NAMES;
use crate::{
    checker::view,
    cluster::{Stored, remove},
    manifests::{self, Target},
    plan::{CLAIM_NAMES, CLASS_NAMES, DRIVER, NAMESPACES, OUTSIDE_BUCKETS},
    time::SECOND,
    world::{Actor, World},
};

const CHOSEN_NAME: &str = "photos";
const STATIC_BUCKET: &str = "static";

/// Until the host has seen an object of upstream's, its fields are the only evidence that there is.
pub(super) fn is_adopted(object: &Rc<Stored>) -> bool {
    object.finalizers.is_empty() || object.annotation(stored::DRIVER).is_some()
}

impl World {
    /// An ObjectBucketClaim is an access only as another's guest.
    pub(super) fn create_access(
        &mut self,
        namespace: &str,
        claim: Option<&Key>,
        shared_from: Option<&Key>,
    ) -> Option<()> {
        let api = self.plan.api;
        if api == Api::Obc && shared_from.is_none() {
            return None;
        }
        let (name, class) = (self.pick(ACCESS_NAMES), self.pick(CLASS_NAMES));
        let first = CLAIM_NAMES.iter().position(|name| *name == claim.or(shared_from).map_or("", Key::name))?;
        let count = if api == Api::CosiV1alpha2 && shared_from.is_none() { self.pick([1, 1, 2]) } else { 1 };
        let target = |index: usize| Target {
            claim: CLAIM_NAMES[(first + index) % 2],
            secret: format!("{name}{}", ["", "-second"][index]),
            mode: self.pick([Mode::ReadWrite, Mode::ReadOnly]),
        };
        let mut manifest = manifests::access(api, class, &(0..count).map(target).collect::<Vec<_>>());
        if let Some(owner) = shared_from {
            manifest["metadata"] = json!({"annotations": {option::SHARED_FROM: owner.path()}});
        }
        self.create(&Key::new(api.access(), namespace, name), &manifest).map(drop)
    }

    /// As soon as the name is free.
    pub(super) fn recreate(&mut self, old: Rc<Stored>) {
        fn create_when_gone(world: &mut World, old: Rc<Stored>, tries: u32) {
            if let Some(new) = world.create(&old.key, &world.checker.first_manifest(&old)) {
                world.checker.inherit_excuse(&old.uid, &new.uid);
                world.saw("re-created under the same name");
            } else if tries > 0 && world.is_stormy {
                world.after(10, move |world| create_when_gone(world, old, tries - 1));
            }
        }
        self.delete(&old.key);
        create_when_gone(self, old, 30);
    }

    pub(super) fn replace(&mut self, object: &Stored) {
        let first = self.checker.first_manifest(object);
        self.saw("kubectl replace");
        self.trace(|| format!("user: replace {} with {first}", object.key));
        let _ = self.cluster.update(&object.key, |json| {
            ["finalizers", "labels"].into_iter().for_each(|field| remove(&mut json["metadata"], field));
            json["metadata"]["annotations"] = first["metadata"].get("annotations").cloned().unwrap_or(json!({}));
            json["spec"] = first["spec"].clone();
        });
        self.publish_changes(Actor::User);
    }

    pub(super) fn write_data(&mut self) -> Option<()> {
        let key = view::key_in(&*self.any(Kind::Secret)?)?;
        let (account, _) = self.store.sign_in(&key, self.now)?;
        let name = account.rights.iter().find(|(_, mode)| *mode != Mode::ReadOnly)?.0.clone();
        self.store.buckets.get_mut(&name)?.objects += 3;
        self.trace(|| format!("user: writes to {name} with {key}"));
        Some(())
    }

    pub(super) fn name_bucket(&mut self) -> Option<()> {
        let api = self.plan.api;
        let (key, class) = (self.any_claim_key(), self.pick(CLASS_NAMES));
        let others = self.any(Kind::Bucket(api));
        let name = match (api, self.random.u32(..4), others) {
            (Api::Obc, 0, Some(bucket)) => view::name_on_store(&bucket),
            (Api::Obc, 1, _) => OUTSIDE_BUCKETS[0].into(),
            (Api::Obc, ..) => CHOSEN_NAME.into(),
            (_, 0, Some(bucket)) => bucket.name.clone(),
            _ => {
                let reserved_for = if self.random.bool() { key.clone() } else { self.any_claim_key() };
                let (deletes, is_open) = (self.random.bool(), self.random.bool());
                if self.store.buckets.contains_key(OUTSIDE_BUCKETS[0]) {
                    let bucket =
                        manifests::static_bucket(api, DRIVER, OUTSIDE_BUCKETS[0], deletes, &reserved_for, is_open);
                    self.create(&Key::global(Kind::Bucket(api), STATIC_BUCKET), &bucket);
                }
                STATIC_BUCKET.into()
            }
        };
        self.create(&key, &manifests::claim_naming(api, class, &name)).map(drop)
    }

    /// A tenant dresses a claim up as the owner of someone's Bucket.
    pub(super) fn forge(&mut self) -> Option<()> {
        let api = self.plan.api;
        let (key, victim) = (self.any_claim_key(), self.any(Kind::Bucket(api))?);
        let owner = view::record_on(&victim)?.claim.as_ref()?;
        let hints = [(stored::BUCKET, &*victim.name), (stored::CLAIM_UID, &*owner.uid), (stored::DRIVER, DRIVER)];
        let mut forged = json!({"metadata": {"annotations": {}}});
        for (annotation, value) in hints.into_iter().filter(|_| self.random.u32(..3) > 0) {
            forged["metadata"]["annotations"][annotation] = value.into();
        }
        if self.random.bool() {
            forged["metadata"]["finalizers"] = json!([adapter::of(api).rules().claim_finalizer]);
        }
        self.saw("forged hint");
        let mut manifest = manifests::claim(api, CLASS_NAMES[0]);
        json_patch::merge(&mut manifest, &forged);
        if self.create(&key, &manifest).is_none() {
            // With no class, a forged finalizer looks like another provisioner's, and rightly stays.
            self.cluster.get(&key).filter(|claim| is_adopted(claim) && view::class_of(claim).is_some())?;
            self.patch(&key, &forged);
        }
        self.checker.excuse(&self.cluster.get(&key)?.uid);
        Some(())
    }

    pub(super) fn edit_spec(&mut self, object: &Stored) -> Option<()> {
        let (class, victim) = (self.pick(CLASS_NAMES), self.any(Kind::Bucket(self.plan.api))?);
        let edits = match object.key.kind() {
            Kind::Claim(Api::Obc) => vec![
                ("storageClassName", class.to_owned()),
                ("bucketName", view::name_on_store(&victim)),
                ("objectBucketName", victim.name.clone()),
            ],
            Kind::Claim(Api::CosiV1alpha1) => {
                vec![("bucketClassName", class.to_owned()), ("existingBucketName", victim.name.clone())]
            }
            Kind::Access(Api::CosiV1alpha1) => vec![
                ("bucketAccessClassName", class.to_owned()),
                ("bucketClaimName", self.pick(CLAIM_NAMES).to_owned()),
                ("credentialsSecretName", self.pick(ACCESS_NAMES).to_owned()),
            ],
            _ => return None,
        };
        let (field, value) = self.random.choice(edits)?;
        self.saw("edited spec");
        self.checker.excuse(&object.uid);
        self.patch(&object.key, &json!({"spec": {field: value}}));
        Some(())
    }

    /// Either half can come without the other.
    pub(super) fn share(&mut self) -> Option<()> {
        let claim = self.any(Kind::Claim(self.plan.api))?;
        let guests = NAMESPACES.into_iter().find(|other| *other != claim.namespace)?;
        if self.random.u32(..4) > 0 {
            let consent = format!("{guests}={}", self.pick(["ReadOnly", "ReadWrite"]));
            self.annotate(&claim.key, option::SHARE_WITH, Some(&consent));
        }
        self.create_access(guests, None, Some(&claim.key))
    }

    pub(super) fn delete_namespace(&mut self) {
        let namespace = self.pick(NAMESPACES);
        self.saw("deleted namespace");
        self.cluster.terminating_namespaces.insert(namespace.into());
        let keys = self.cluster.all().map(|stored| stored.key.clone());
        let mut keys: Vec<_> = keys.filter(|key| key.namespace() == namespace).collect();
        self.random.shuffle(&mut keys);
        keys.iter().for_each(|key| self.delete(key));
        self.after(3 * SECOND, move |world| drop(world.cluster.terminating_namespaces.take(namespace)));
    }
}
