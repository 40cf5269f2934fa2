//! Joining a snapshot's objects into a report.

use std::{collections::BTreeMap, sync::Arc};

use bucketwright_api::{
    Api, Key, Kind,
    bucket_driver::BucketDriverStatus,
    names::{admin, option, stored},
    record::{AccessRecord, AccessRecordSpec},
    summary::Summary,
};
use bucketwright_lifecycle::{DriverEntry, Item, adapter, model, settings_in_force};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Health, State,
    causes::{CHECK_CONTROLLER, is_cluster_troubled, notes},
    report::{Access, Bucket, Claim, Driver, Report},
};
use crate::snapshot::Snapshot;

pub(super) struct Survey<'a> {
    pub snapshot: &'a Snapshot,
    /// Empty for all.
    namespace: &'a str,
    pub drivers: Vec<Arc<DriverEntry>>,
    /// By the UID of their access.
    pub records: BTreeMap<String, AccessRecordSpec>,
}

pub(super) fn survey(snapshot: &Snapshot, namespace: &str) -> Report {
    let records = snapshot.all(Kind::AccessRecord).filter_map(|item| item.object.parse().ok());
    let records = records.map(|AccessRecord { spec }| (spec.access.uid.clone(), spec)).collect();
    let survey = Survey { snapshot, namespace, drivers: snapshot.driver_entries(), records };
    let mut report = Report {
        drivers: snapshot.all(Kind::BucketDriver).map(driver).collect(),
        classes: Vec::new(),
        claims: Vec::new(),
        other_accesses: Vec::new(),
        unclaimed_buckets: Vec::new(),
        notes: notes(snapshot),
        is_cluster_troubled: is_cluster_troubled(snapshot),
    };
    for api in &snapshot.apis {
        survey.add_api(*api, &mut report);
        if !namespace.is_empty() {
            report.classes.extend(survey.usable_classes(*api, namespace));
        }
    }
    report.claims.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    report
}

fn driver(item: &Item) -> Driver {
    let body: Value = item.object.parse().unwrap_or_default();
    let status = BucketDriverStatus::deserialize(&body["status"]).unwrap_or_default();
    let mut health = Health::of(item, None);
    if status.observed_generation != Some(item.generation) && !item.is_deleting() {
        health = Health { state: State::Pending, problem: None };
        health.explain("NotSeen", format!("No controller has loaded this spec yet. {CHECK_CONTROLLER}"));
    }
    if let Some(what) = body["spec"]["paused"].as_str() {
        health.explain("Paused", format!("spec.paused is {what:?}. An admin resumes it by removing that"));
    }
    let (module, version) = status.description.map(|description| (description.name, description.version)).unzip();
    let serving = status.conditions.iter().any(|condition| condition.type_ == "Serving" && condition.status == "True");
    Driver { name: item.name.clone(), module, version, serving, health }
}

fn unrecorded(key: &Key, health: Health) -> Bucket {
    Bucket {
        kind: key.kind().name(),
        name: key.name().to_owned(),
        name_on_store: None,
        driver: None,
        policy: None,
        class: None,
        class_policy: None,
        protected: false,
        undo_window: None,
        claim: None,
        usage: None,
        settings: [].into(),
        options: [].into(),
        delete_at: None,
        health,
    }
}

pub(super) fn summary_of(item: &Item) -> Option<Summary> {
    let in_status = Summary::deserialize(&item.object.parse::<Value>().ok()?["status"]["summary"]).ok();
    in_status.or_else(|| serde_json::from_str(item.annotation(stored::SUMMARY)?).ok())
}

fn non_empty(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

impl Survey<'_> {
    pub fn health(&self, item: &Item) -> Health {
        Health::of(item, self.snapshot.warning_on(item))
    }

    pub fn sees(&self, key: &Key) -> bool {
        let is_in_view = !key.kind().is_namespaced() || self.namespace.is_empty() || key.namespace() == self.namespace;
        is_in_view && !self.snapshot.denied.contains(&key.kind())
    }

    fn add_api(&self, api: Api, report: &mut Report) {
        let mut bound = BTreeMap::new();
        for item in self.snapshot.all(Kind::Bucket(api)) {
            let bucket = match model::Bucket::read(api, item) {
                Ok(Some(bucket)) => bucket,
                Ok(None) => continue,
                // It may be the last trace of some data, and nothing reliable says whose.
                Err(problem) => {
                    let mut health = Health { state: State::Unknown, problem: None };
                    health.explain(problem.reason, problem.message);
                    report.unclaimed_buckets.push(unrecorded(&item.key, health));
                    continue;
                }
            };
            let claim = bucket.record.claim.as_ref();
            let key = claim.map(|claim| claim.key(Kind::Claim(api)));
            let live = key.as_ref().and_then(|key| self.snapshot.get(key)).filter(|live| bucket.is_bound_to(live));
            let key = key.unwrap_or_else(|| Key::new(Kind::Claim(api), &bucket.spec.claim.namespace, ""));
            match live {
                Some(live) => drop(bound.insert(&live.key, self.bucket(&bucket, Some(live)))),
                None if self.sees(&key) => report.unclaimed_buckets.push(self.unclaimed(&bucket)),
                None => {}
            }
        }
        let mut accesses = self.accesses(api);
        for item in self.snapshot.all(Kind::Claim(api)) {
            let mut own = accesses.remove(&item.key).unwrap_or_default();
            own.sort_by_key(|access| (access.namespace != item.namespace, access.name != item.name));
            report.claims.push(self.claim(api, item, bound.remove(&item.key), own));
        }
        // An ObjectBucketClaim that is a guest shows as a claim already.
        report.other_accesses.extend(accesses.into_values().flatten().filter(|_| api != Api::Obc));
    }

    fn bucket(&self, bucket: &model::Bucket, claim: Option<&Item>) -> Bucket {
        let model::Bucket { item, spec, record, .. } = bucket;
        let settings =
            record.settings.iter().filter_map(|(key, value)| Some((key.clone(), non_empty(value.clone()?)?)));
        let policy_name = |policy: &str| if policy == "Delete" { "Delete" } else { "Retain" }.to_owned();
        let class = self.snapshot.get(&bucket.class_key()).and_then(|class| adapter::of(bucket.api).class(class).ok());
        // No policy destroys a bucket that a class names.
        let class_policy = class.filter(|class| class.named_bucket.is_none()).map(|class| policy_name(&class.policy));
        Bucket {
            kind: item.key.kind().name(),
            name: item.name.clone(),
            name_on_store: Some(record.backend.name.clone()),
            driver: Some(record.home.driver.clone()),
            policy: Some(policy_name(&spec.policy)),
            class: non_empty(bucket.class_name().to_owned()),
            class_policy: class_policy.filter(|policy| *policy != policy_name(&spec.policy)),
            protected: bucket.is_protected(claim.map(|claim| &**claim)),
            undo_window: bucket.undo_window().map(str::to_owned),
            claim: (record.claim.as_ref().filter(|claim| !claim.name.is_empty()))
                .map(|claim| format!("{}/{}", claim.namespace, claim.name)),
            usage: bucket.usage(),
            settings: settings.collect(),
            options: settings_in_force(&record.settings),
            delete_at: record.delete_at.filter(|_| spec.deletes_data()),
            health: self.health(item),
        }
    }

    fn unclaimed(&self, bucket: &model::Bucket) -> Bucket {
        let mut shown = self.bucket(bucket, None);
        let restore = format!("An admin brings it back with: bucketwright restore {}", shown.name);
        let health = &mut shown.health;
        if bucket.item.is_deleting() {
            return shown;
        }
        if let Some(claim) = bucket.item.annotation(admin::RESTORE_TO) {
            health.explain("Restoring", format!("It is kept for the claim {claim}, which has not bound it yet"));
        }
        if bucket.is_released() {
            health.state = State::Released;
            match shown.delete_at {
                Some(time) => {
                    health.explain("UndoWindow", format!("The data will be destroyed at {time:.0}. {restore}"))
                }
                None => health.explain("Released", format!("Its claim was deleted, and the data is kept. {restore}")),
            }
        } else if bucket.record.claim.is_some() {
            health.state = State::Orphaned;
            health.explain(
                "Orphaned",
                format!("Its claim went without being cleaned up, and the data is kept. {restore}"),
            );
        } else if health.state == State::Ready {
            health.state = State::Available;
        }
        shown
    }

    /// A Bucket that we have no record of, or that the user may not read.
    fn named_bucket(&self, key: &Key) -> Option<Bucket> {
        let health = match self.snapshot.get(key) {
            Some(item) if item.annotation(stored::RECORD).is_some() => return None,
            Some(item) => self.health(item),
            None if self.sees(key) => return None,
            None => Health { state: State::Unknown, problem: None },
        };
        Some(unrecorded(key, health))
    }

    fn claim(&self, api: Api, item: &Item, bucket: Option<Bucket>, mut accesses: Vec<Access>) -> Claim {
        let mut claim = adapter::of(api).claim(item).unwrap_or_default();
        if claim.existing.is_none() {
            let given = bucket.as_ref().and_then(|bucket| bucket.class.as_deref());
            claim.class = self.class_name(Kind::Class(api), &claim.class, given);
        }
        let mut health = self.health(item);
        let recorded = bucket.as_ref().and_then(|bucket| bucket.driver.clone());
        let driver = self.find_driver(item, &Key::global(Kind::Class(api), &claim.class), recorded, &mut health);
        let is_guest = api == Api::Obc && bucket.is_none() && item.annotation(option::SHARED_FROM).is_some();
        if is_guest {
            accesses = self.accesses_of(api, item).into_iter().map(|(_, access)| access).collect();
        }
        let named = claim.bound_to.filter(|_| !is_guest).map(|name| Key::global(Kind::Bucket(api), &name));
        Claim {
            kind: item.key.kind().name(),
            namespace: item.namespace.clone(),
            name: item.name.clone(),
            created_at: item.creation_timestamp,
            class: non_empty(claim.class),
            driver,
            bucket: bucket.or_else(|| self.named_bucket(&named?)),
            summary: summary_of(item),
            accesses,
            health,
        }
    }
}
