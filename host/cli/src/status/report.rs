//! What `status` finds. This is also its JSON, so fields may be added and never changed.

use bucketwright_api::{
    Strings,
    record::{Mode, Usage},
    summary::Summary,
};
use jiff::Timestamp;
use serde::Serialize;

use super::{Health, State};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub drivers: Vec<Driver>,
    /// Those that the namespace may use. Empty when all namespaces are shown.
    pub classes: Vec<Class>,
    pub claims: Vec<Claim>,
    /// Those whose claim is missing, or in a namespace that was not read.
    pub other_accesses: Vec<Access>,
    pub unclaimed_buckets: Vec<Bucket>,
    /// What is wrong with the whole cluster, or could not be seen.
    pub notes: Vec<String>,
    /// A CRD is missing, or another controller is at work.
    #[serde(skip)]
    pub is_cluster_troubled: bool,
}

#[derive(Serialize)]
pub(super) struct Class {
    pub kind: &'static str,
    pub name: String,
    /// As the class spells it.
    pub driver: String,
    pub policy: Option<String>,
    pub default: bool,
}

#[derive(Serialize)]
pub(super) struct Driver {
    pub name: String,
    /// The name and version that the driver gives itself.
    pub module: Option<String>,
    pub version: Option<String>,
    /// Some version takes calls, even if the present spec does not load.
    pub serving: bool,
    #[serde(flatten)]
    pub health: Health,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Claim {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub created_at: Option<Timestamp>,
    pub class: Option<String>,
    /// The BucketDriver that serves it.
    pub driver: Option<String>,
    pub bucket: Option<Bucket>,
    /// What the controller shows its tenant.
    pub summary: Option<Summary>,
    /// An ObjectBucketClaim is its own first access.
    pub accesses: Vec<Access>,
    #[serde(flatten)]
    pub health: Health,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Bucket {
    pub kind: &'static str,
    pub name: String,
    pub name_on_store: Option<String>,
    pub driver: Option<String>,
    pub policy: Option<String>,
    pub class: Option<String>,
    /// Given if its class now has another policy than it has.
    pub class_policy: Option<String>,
    /// An annotation on it or its claim holds a deletion.
    pub protected: bool,
    /// How long the data would outlive its claim.
    pub undo_window: Option<String>,
    /// As `namespace/name`: the claim that it is or was bound to.
    pub claim: Option<String>,
    /// As last measured. A bucket that has only ever been empty has none.
    pub usage: Option<Usage>,
    /// As last written, under the driver interface's names.
    pub settings: Strings,
    /// The same, as a user would write them.
    #[serde(skip)]
    pub options: Strings,
    /// The end of the undo window.
    pub delete_at: Option<Timestamp>,
    #[serde(flatten)]
    pub health: Health,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Access {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub class: String,
    /// As `namespace/name`.
    pub claim: String,
    pub mode: Option<Mode>,
    pub key: Option<KeyAges>,
    pub dependants: Vec<Dependant>,
    #[serde(flatten)]
    pub health: Health,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct KeyAges {
    pub issued_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// How many replaced keys still work.
    pub older_alive: usize,
}

/// A Secret or ConfigMap.
#[derive(Serialize)]
pub(super) struct Dependant {
    pub kind: &'static str,
    pub name: String,
    /// Unknown to a user who may not list them.
    pub written: Option<bool>,
}

impl Report {
    /// Keeps the claims of this name; failing that, what is left of one, or an access of that name.
    pub fn narrow_to(&mut self, name: &str) {
        let is_named = |path: &str| path.split_once('/').is_some_and(|(_, claim)| claim == name);
        self.classes.clear();
        self.claims.retain(|claim| claim.name == name);
        self.other_accesses.retain(|access| access.name == name || is_named(&access.claim));
        self.unclaimed_buckets.retain(|bucket| bucket.name == name || bucket.claim.as_deref().is_some_and(is_named));
        self.drivers.retain(|driver| self.claims.iter().any(|claim| claim.driver.as_ref() == Some(&driver.name)));
    }

    pub fn buckets(&self) -> impl Iterator<Item = &Bucket> {
        self.claims.iter().flat_map(|claim| &claim.bucket).chain(&self.unclaimed_buckets)
    }

    /// Whether someone needs to act. Data that is kept on purpose is no trouble.
    pub fn has_trouble(&self) -> bool {
        let accesses = self.claims.iter().flat_map(|claim| &claim.accesses).chain(&self.other_accesses);
        let mut all = (self.drivers.iter().map(|driver| &driver.health))
            .chain(self.claims.iter().map(|claim| &claim.health))
            .chain(accesses.map(|access| &access.health))
            .chain(self.buckets().map(|bucket| &bucket.health));
        let is_troubled = |health: &Health| match &health.problem {
            Some(problem) => !["Released", "UndoWindow"].contains(&problem.reason.as_str()),
            None => matches!(health.state, State::Pending | State::Lost | State::Orphaned),
        };
        // An admin sets Retain on a Bucket in order to save it. The other way round is the surprise.
        let would_lose_data = |bucket: &Bucket| bucket.class_policy.as_deref() == Some("Retain");
        self.is_cluster_troubled || all.any(is_troubled) || self.buckets().any(would_lose_data)
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.other_accesses.is_empty() && self.unclaimed_buckets.is_empty()
    }
}
