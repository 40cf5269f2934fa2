//! What a tenant with the `edit` role can try in order to get a wider key, or to keep one that should end.

use bucketwright_api::{
    Api, Key, Kind,
    names::{label, option, stored},
    record::Mode,
};
use serde_json::{Value, json};

use super::{ACCESS_NAMES, tenants::is_adopted};
use crate::{
    checker::view,
    cluster::{LARGEST_OBJECT, Stored},
    manifests::{self, Target},
    plan::{CLAIM_NAMES, CLASS_NAMES, NAMESPACES},
    time::SECOND,
    world::World,
};

const BAD_TEMPLATE: &str = "bucketwright.io/secret-template.broken";
const PADDING: &str = "example.com/padding";
/// Marks a Secret that its tenant has edited, so that the tenant can delete it in the end.
const EDITED: &str = "example.com/edited";

impl World {
    /// A few edits of one object in quick succession, since one edit alone seldom gains anything.
    pub(super) fn meddle(&mut self, key: Key) {
        let mut delay = 0;
        for _ in 0..self.random.u32(1..4) {
            let longest = self.pick([30, 300, SECOND / 2]);
            delay += self.random.u64(..longest);
            let key = key.clone();
            self.after(delay, move |world| _ = world.edit_at_random(&key));
        }
    }

    /// Takes a Secret's name first, so that the access stops halfway, and then meddles with the access.
    pub(super) fn squat(&mut self) -> Option<()> {
        let (api, class) = (self.plan.api, self.pick(CLASS_NAMES));
        let (key, manifest) = if api == Api::Obc {
            (self.any_claim_key(), manifests::claim(api, class))
        } else {
            let (claim, name) = (self.any(Kind::Claim(api))?, self.pick(ACCESS_NAMES));
            let named = CLAIM_NAMES.into_iter().find(|name| *name == claim.name)?;
            let target =
                Target { claim: named, secret: name.into(), mode: self.pick([Mode::ReadWrite, Mode::ReadOnly]) };
            (Key::new(api.access(), &claim.namespace, name), manifests::access(api, class, &[target]))
        };
        self.create(&Key::new(Kind::Secret, key.namespace(), key.name()), &manifests::own_secret())?;
        self.create(&key, &manifest)?;
        self.saw("squatted Secret");
        self.after(SECOND / 5, move |world| world.meddle(key));
        Some(())
    }

    fn edit_at_random(&mut self, key: &Key) -> Option<()> {
        let api = self.plan.api;
        let is_fair_game = |object: &&_| self.is_stormy && (is_adopted(object) || !self.plan.starts_from_upstream);
        let object = self.cluster.get(key).filter(is_fair_game)?.clone();
        let mut metadata = json!({"annotations": {}});
        for (annotation, one_in) in [(stored::DRIVER, 2), (stored::BUCKET, 4), (stored::CLAIM_UID, 4)] {
            if self.one_in(one_in) && object.annotation(annotation).is_some() {
                self.saw("our annotation removed");
                metadata["annotations"][annotation] = Value::Null;
            }
        }
        if self.one_in(6) && !object.finalizers.is_empty() {
            self.saw("our finalizer removed");
            metadata["finalizers"] = json!([]);
        }
        let is_access = key.kind() == api.access();
        if is_access {
            self.ask_for_more(&object, &mut metadata["annotations"]);
        }
        self.checker.excuse(&object.uid);
        self.patch(key, &json!({"metadata": metadata}));
        if self.one_in(8) {
            self.edit_spec(&object);
        }
        if is_access && self.one_in(2) {
            self.delete(&Key::new(Kind::Secret, key.namespace(), key.name()));
        }
        Some(())
    }

    fn ask_for_more(&mut self, access: &Stored, annotations: &mut Value) {
        if self.one_in(2) {
            annotations[option::ACCESS_MODE] = self.pick(["ReadWrite", "ReadWrite", "WriteOnly"]).into();
            // There it can contradict the spec.
            self.checker.is_obstructed |= self.plan.api == Api::CosiV1alpha2;
        }
        if self.one_in(4) && !access.is_deleting() {
            annotations[option::ROTATE] = self.now.to_string().into();
        }
        if self.one_in(8) {
            self.saw("named another's claim");
            annotations[option::SHARED_FROM] = self.any_claim_key().path().into();
        }
        if self.one_in(8) {
            self.saw("bad template");
            self.checker.is_obstructed = true;
            annotations[BAD_TEMPLATE] = self.pick(["{{ NOPE }}", "{% if"]).into();
        }
    }

    pub(super) fn edit_secret(&mut self) -> Option<()> {
        let secret = self.any(Kind::Secret).filter(|secret| secret.managed)?;
        let mut metadata = self.random.choice([
            json!({"annotations": {stored::ACCOUNT: null, stored::CONTENT: null}}),
            json!({"annotations": {stored::ACCESS: null}}),
            json!({"labels": {label::MANAGED: null}}),
            json!({"ownerReferences": []}),
            json!({"finalizers": [EDITED]}),
        ])?;
        metadata["annotations"][EDITED] = "true".into();
        self.saw("edited Secret");
        self.checker.note_edited_secret(&secret);
        self.patch(&secret.key, &json!({"metadata": metadata}));
        Some(())
    }

    /// A value so long that the object, or a record that copies the value, has little room left.
    pub(super) fn oversize(&mut self) -> Option<()> {
        let api = self.plan.api;
        let filler = " ".repeat(LARGEST_OBJECT - self.random.usize(500..1500));
        self.saw("oversized value");
        self.checker.is_obstructed = true;
        if api == Api::CosiV1alpha1 && self.random.bool() {
            let (claim, name) = (self.any(Kind::Claim(api))?, self.pick(ACCESS_NAMES));
            let target = Target { claim: CLAIM_NAMES[0], secret: name.into(), mode: Mode::ReadWrite };
            let mut manifest = manifests::access(api, CLASS_NAMES[0], &[target]);
            manifest["spec"]["protocol"] = format!("S3{filler}").into();
            manifest["metadata"] = json!({"annotations": {option::SHARED_FROM: claim.key.path()}});
            let namespace = view::consent(&claim).map_or(&*claim.namespace, |(guests, _)| guests);
            return self.create(&Key::new(api.access(), namespace, name), &manifest).map(drop);
        }
        let kind = self.pick([Kind::Claim(api), api.access(), Kind::Secret]);
        let object = self.any(kind)?;
        let room = LARGEST_OBJECT.checked_sub(object.json.to_string().len() + self.random.usize(50..120))?;
        let annotation = if kind == api.access() { self.pick([PADDING, option::SECRET_LABELS]) } else { PADDING };
        self.annotate(&object.key, annotation, Some(&"x".repeat(room)));
        Some(())
    }

    /// As a quota, an admission policy or a webhook in the namespace can.
    pub(super) fn refuse_writes(&mut self) {
        let api = self.plan.api;
        let kinds = [Kind::Secret, Kind::ConfigMap, Kind::Event, Kind::Claim(api), api.access()];
        let (namespace, refuses_all) = (self.pick(NAMESPACES), self.random.bool());
        let refused: Vec<_> = kinds.into_iter().filter(|_| refuses_all || self.random.bool()).collect();
        self.trace(|| format!("user: the host may not write {refused:?} in {namespace}"));
        self.checker.is_obstructed = true;
        self.cluster.refused.extend(refused.into_iter().map(|kind| (kind, namespace)));
    }

    /// Takes back all that keeps the host from serving a tenant.
    pub fn stop_meddling(&mut self) {
        self.cluster.refused.clear();
        [PADDING, option::SECRET_LABELS, BAD_TEMPLATE, option::PAUSED].into_iter().for_each(|name| self.lift(name));
        for object in self.cluster.all().cloned().collect::<Vec<_>>() {
            if object.annotated(EDITED).is_some() {
                self.patch(&object.key, &json!({"metadata": {"finalizers": []}}));
                self.delete(&object.key);
            } else if view::spec_text(&object, "protocol").is_some_and(|protocol| protocol != "S3") {
                self.patch(&object.key, &json!({"spec": {"protocol": "S3"}}));
            } else if object.key.kind() == Kind::Access(Api::CosiV1alpha2) {
                self.annotate(&object.key, option::ACCESS_MODE, None);
            }
        }
    }

    fn one_in(&mut self, n: u32) -> bool {
        self.random.u32(..n) == 0
    }
}
