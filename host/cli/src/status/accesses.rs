//! The accesses of a report, with their keys' ages and their Secrets.

use std::collections::BTreeMap;

use bucketwright_api::{
    Api, Key, Kind,
    record::{AccessRecordSpec, Stage},
};
use bucketwright_lifecycle::{Item, adapter, claim_meant, model};

use super::{
    Health, State,
    report::{Access, Dependant, KeyAges},
    survey::{Survey, summary_of},
};

impl Survey<'_> {
    /// By the claim that each is for. An access to several claims is listed under each.
    pub fn accesses(&self, api: Api) -> BTreeMap<Key, Vec<Access>> {
        let mut found = BTreeMap::<Key, Vec<Access>>::new();
        for (claim, access) in self.snapshot.all(api.access()).flat_map(|item| self.accesses_of(api, item)) {
            found.entry(claim).or_default().push(access);
        }
        // Guests in namespaces that were not read are known by their records.
        for record in self.records.values().filter(|record| record.api == api) {
            for grant in record.grants.iter().filter(|_| !self.sees(&record.access.key(api.access()))) {
                let claim = grant.claim.key(Kind::Claim(api));
                if self.sees(&claim) {
                    found.entry(claim.clone()).or_default().push(Access {
                        kind: api.access().name(),
                        namespace: record.access.namespace.clone(),
                        name: record.access.name.clone(),
                        class: record.terms.class.clone(),
                        claim: claim.path(),
                        mode: Some(grant.mode),
                        key: key_ages(record),
                        dependants: Vec::new(),
                        health: Health { state: State::Unknown, problem: None },
                    });
                }
            }
        }
        found
    }

    pub fn accesses_of(&self, api: Api, item: &Item) -> Vec<(Key, Access)> {
        let mut access = adapter::of(api).access(item).unwrap_or_default();
        let record = self.records.get(&item.uid);
        access.class = self.class_name(api.access_class(), &access.class, record.map(|it| it.terms.class.as_str()));
        // For someone who may not read records.
        let key = summary_of(item).and_then(|summary| summary.key).filter(|_| record.is_none());
        let shown_mode = key.as_ref().and_then(|key| serde_json::from_value(key.mode.as_str().into()).ok());
        let shown_ages = || {
            key.as_ref().map(|key| KeyAges {
                issued_at: key.issued_at,
                expires_at: key.expires_at,
                older_alive: key.older_alive,
            })
        };
        let describe = |target: &model::Target| {
            let grant = record.and_then(|record| record.grants.iter().find(|grant| grant.secret == target.secret));
            let granted = grant.map(|grant| (grant.claim.namespace.as_str(), grant.claim.name.as_str()));
            let (namespace, name) = granted.unwrap_or_else(|| claim_meant(item, &target.claim));
            let claim = Key::new(Kind::Claim(api), namespace, name);
            let mut health = self.health(item);
            let recorded = record.map(|record| record.home.driver.clone());
            let driver = self.find_driver(item, &Key::global(api.access_class(), &access.class), recorded, &mut health);
            if health.state == State::Pending && claim != item.key && self.sees(&claim) {
                match self.snapshot.get(&claim).map(|claim| self.health(claim).state) {
                    None => {
                        health.explain("ClaimNotFound", format!("{claim} does not exist. Create it, or delete this"))
                    }
                    Some(State::Ready) => {}
                    Some(_) => health.explain("WaitingForBucket", format!("{claim} is not ready")),
                }
            }
            let kinds: &[Kind] = match (driver, api) {
                (None, _) => &[],
                (_, Api::Obc) => &[Kind::Secret, Kind::ConfigMap],
                _ => &[Kind::Secret],
            };
            let shown = Access {
                kind: item.key.kind().name(),
                namespace: item.namespace.clone(),
                name: item.name.clone(),
                class: access.class.clone(),
                claim: claim.path(),
                mode: grant.map(|grant| grant.mode).or(shown_mode).or(target.mode),
                key: record.and_then(key_ages).or_else(shown_ages).filter(|_| health.state != State::Pending),
                dependants: kinds.iter().map(|kind| self.dependant(item, *kind, &target.secret)).collect(),
                health,
            };
            (claim, shown)
        };
        access.targets.iter().map(describe).collect()
    }

    fn dependant(&self, access: &Item, kind: Kind, name: &str) -> Dependant {
        let key = Key::new(kind, &access.namespace, name);
        let is_written = self.snapshot.get(&key).is_some_and(|found| found.is_owned_by(&access.uid));
        Dependant { kind: kind.name(), name: name.to_owned(), written: self.sees(&key).then_some(is_written) }
    }
}

fn key_ages(record: &AccessRecordSpec) -> Option<KeyAges> {
    let current = record.accounts.iter().find(|account| matches!(account.stage, Stage::First | Stage::Current))?;
    let older = record.accounts.iter().filter(|account| matches!(account.stage, Stage::Held | Stage::Retiring));
    Some(KeyAges { issued_at: current.issued_at, expires_at: current.expires_at, older_alive: older.count() })
}
