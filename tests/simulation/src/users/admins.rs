//! What admins do to classes, Buckets and drivers.

use std::{mem, rc::Rc};

use bucketwright_api::{
    Api, Key, Kind,
    bucket_driver::Paused,
    names::{admin, option},
};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    checker::view,
    cluster::Stored,
    driver::id_of,
    manifests,
    plan::{CLASS_NAMES, DRIVER, OTHER_DRIVER},
    store::Address,
    time::SECOND,
    world::World,
};

/// A second Bucket for a bucket that has one already.
pub const TWIN: &str = "twin";
const MISSPELT_MODE: &str = "ReadOnyl";
const LIMITS: [Option<&str>; 7] = [
    Some("ReadOnly"),
    Some("ReadOnly"),
    Some("ReadOnly"),
    Some("WriteOnly"),
    Some("ReadWrite"),
    Some(MISSPELT_MODE),
    None,
];

/// How `same-store` names a location.
fn digest(address: Address) -> String {
    hex::encode(&Sha256::digest(json!(address.text()).to_string())[..8])
}

impl World {
    pub fn apply_classes(&mut self) {
        let api = self.plan.api;
        for name in CLASS_NAMES {
            self.create(&Key::global(Kind::Class(api), name), &manifests::bucket_class(api, self.plan.class(name)));
            self.create(&Key::global(api.access_class(), name), &manifests::access_class(api, self.plan.class(name)));
        }
    }

    pub fn lift_budgets(&mut self) {
        for (index, name) in CLASS_NAMES.into_iter().enumerate() {
            let class = &mut self.plan.classes[index];
            let had = [class.max_buckets.take().is_some(), mem::take(&mut class.has_size_budget)];
            let options = [option::NAMESPACE_MAX_BUCKETS, option::NAMESPACE_MAX_SIZE].into_iter().zip(had);
            for (option, _) in options.filter(|(_, had)| *had) {
                self.annotate(&Key::global(Kind::Class(self.plan.api), name), option, Some("unlimited"));
            }
        }
    }

    pub fn pause_driver(&mut self, paused: Option<Paused>) {
        self.trace(|| format!("user: the driver's pause is {paused:?}"));
        self.checker.pause = paused.map(|paused| (paused, self.now));
        self.announce_driver();
    }

    /// What `bucketwright restore` does.
    pub(super) fn restore_bucket(&mut self) -> Option<()> {
        let api = self.plan.api;
        let is_unclaimed = |bucket: &&Rc<Stored>| {
            let claim = view::record_on(bucket).and_then(|record| record.claim.as_ref());
            bucket.name != TWIN
                && !bucket.is_deleting()
                && claim.is_some_and(|claim| self.cluster.with_uid(&claim.uid).is_none())
        };
        let bucket = self.cluster.list(Kind::Bucket(api)).find(is_unclaimed)?.clone();
        let key = Some(self.any_claim_key()).filter(|key| self.cluster.get(key).is_none())?;
        self.annotate(&bucket.key, admin::RESTORE_TO, Some(&key.path()));
        let name = if api == Api::Obc { view::name_on_store(&bucket) } else { bucket.name.clone() };
        self.create(&key, &manifests::claim_naming(api, CLASS_NAMES[0], &name)).map(drop)
    }

    /// After a restore or a second binding, the host can't tell a bucket that never got its mark from one that lost it.
    /// Nor can it tell whether a name that was free on the wrong store is the bucket that a class names.
    pub fn settle_unmarked_buckets(&mut self) {
        for bucket in self.cluster.list(Kind::Bucket(self.plan.api)).cloned().collect::<Vec<_>>() {
            let advice = view::warning_on(&bucket, &self.cluster).unwrap_or_default();
            let asks = advice.contains("has lost our mark") || advice.starts_with("StorageClass");
            let unmarked = self.store.buckets.get(&view::name_on_store(&bucket)).filter(|it| asks && it.mark.is_none());
            if let Some(answer) = unmarked.map(|it| if it.is_half_made() { admin::ADOPT } else { admin::ABANDON }) {
                self.annotate(&bucket.key, answer, Some("true"));
            }
        }
    }

    pub(super) fn limit_class(&mut self) {
        let api = self.plan.api;
        let kind = self.pick([Kind::Class(api), api.access_class()]);
        let (class, limit) = (Key::global(kind, self.pick(CLASS_NAMES)), self.pick(LIMITS));
        self.set_limit(&class, limit);
    }

    pub(super) fn limit_bucket(&mut self) -> Option<()> {
        let (bucket, limit) = (self.any(Kind::Bucket(self.plan.api))?, self.pick(LIMITS));
        self.set_limit(&bucket.key, limit);
        Some(())
    }

    fn set_limit(&mut self, key: &Key, limit: Option<&str>) {
        self.saw(if matches!(key.kind(), Kind::Bucket(_)) { "limit on a Bucket" } else { "limit on a class" });
        self.checker.is_obstructed |= limit == Some(MISSPELT_MODE);
        self.annotate(key, option::ACCESS_MODE, limit);
    }

    pub fn correct_limits(&mut self) {
        let misspelt = self.cluster.all().filter(|object| object.annotated(option::ACCESS_MODE) == Some(MISSPELT_MODE));
        for key in misspelt.map(|object| object.key.clone()).collect::<Vec<_>>() {
            self.annotate(&key, option::ACCESS_MODE, Some("ReadOnly"));
        }
    }

    pub(super) fn move_store(&mut self) {
        // Nothing says where an earlier provisioner's store was, so a takeover must be given the right one.
        let elsewhere = if self.plan.starts_from_upstream { Address::Moved } else { Address::Wrong };
        let address = self.pick([Address::Moved, elsewhere]);
        self.saw(if address == Address::Wrong { "driver points at another store" } else { "store moved" });
        self.point_driver(address);
        let until_noticed = self.random.u64(..15 * SECOND);
        self.after(until_noticed, World::confirm_store);
    }

    /// Points the driver at the right store, and vouches that all its Buckets are there.
    pub fn confirm_store(&mut self) {
        if self.address == Address::Usual && !self.driver_annotations.contains_key(admin::SAME_STORE) {
            return;
        }
        let right = if self.address == Address::Wrong { Address::Usual } else { self.address };
        // Nothing can be made on the wrong store, so what was recorded for it belongs here too.
        let pairs =
            [Address::Usual, Address::Moved, Address::Wrong].map(|old| format!("{}={}", digest(old), digest(right)));
        self.driver_annotations.insert(admin::SAME_STORE.into(), pairs.join(","));
        self.point_driver(right);
    }

    /// Imports a bucket that has a Bucket already, by its name or its id and through either driver.
    pub(super) fn import_twin(&mut self) -> Option<()> {
        let api = self.plan.api;
        let name = view::name_on_store(&*self.any(Kind::Bucket(api))?);
        self.store.buckets.get(&name).filter(|bucket| bucket.mark.is_some())?;
        let name = id_of(&name, self.plan.has_opaque_ids && self.random.bool());
        let (claim, deletes) = (self.any_claim_key(), self.random.u32(..4) == 0);
        let manifest = match api {
            Api::Obc => manifests::static_object_bucket(self.pick(CLASS_NAMES), &name, deletes),
            _ => manifests::static_bucket(
                api,
                self.pick([DRIVER, OTHER_DRIVER, OTHER_DRIVER]),
                &name,
                deletes,
                &claim,
                false,
            ),
        };
        self.create(&Key::global(Kind::Bucket(api), TWIN), &manifest)?;
        self.saw("second Bucket for one bucket");
        if api != Api::Obc && self.random.bool() {
            self.create(&claim, &manifests::claim_naming(api, "", TWIN));
        }
        Some(())
    }
}
