//! What the controller would do with each claim, access and unclaimed Bucket, and with classes that restrict keys.

use std::collections::{BTreeMap, BTreeSet};

use bucketwright_api::{Api, Key, Kind, names::stored};
use bucketwright_lifecycle::{
    Item, Problem,
    adapter::{self, Adapter},
    dry_run::{Candidate, DryRun},
    model::{Bucket, Class},
};
use jiff::Timestamp;
use serde::Serialize;

use super::{
    drivers::{Proposal, Service},
    losses,
    restrictions::restricted_classes,
};
use crate::snapshot::Snapshot;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Verdict {
    Served,
    Mended,
    Reported,
    LeftAlone,
}

impl Verdict {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Served => "Would be served",
            Self::Mended => "Would be mended",
            Self::Reported => "Would be reported, and wait for an admin",
            Self::LeftAlone => "Would be left alone",
        }
    }
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub kind: &'static str,
    /// `namespace/name`, or just the name.
    pub name: String,
    pub verdict: Verdict,
    pub why: String,
    /// What would stop working.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<String>,
}

type Judgement = Result<(Verdict, String), Problem>;

struct Survey<'a> {
    api: Api,
    adapter: &'static dyn Adapter,
    snapshot: &'a Snapshot,
    proposal: &'a Proposal,
    dry_run: &'a DryRun,
    /// By the UID of the claim that each is bound to.
    bound: BTreeMap<String, Bucket>,
}

pub(super) fn survey(snapshot: &Snapshot, proposal: &Proposal) -> Vec<Finding> {
    // No decision here depends on a driver or on which cluster this is.
    let dry_run = &DryRun::new(snapshot.items().cloned(), Vec::new(), "", Timestamp::now());
    let mut findings = Vec::new();
    for api in snapshot.apis.iter().copied() {
        let buckets = snapshot.all(Kind::Bucket(api)).filter_map(|item| dry_run.bucket(api, item).ok());
        let bound = buckets.filter_map(|bucket| Some((bucket.record.claim.clone()?.uid, bucket))).collect();
        findings.extend(Survey { api, adapter: adapter::of(api), snapshot, proposal, dry_run, bound }.findings());
    }
    findings
}

fn finding(item: &Item, judgement: Judgement) -> Finding {
    let (verdict, why) = judgement.unwrap_or_else(|problem| (Verdict::Reported, problem.message));
    Finding { kind: item.key.kind().name(), name: item.key.path(), verdict, why, losses: Vec::new() }
}

fn already_served(item: &Item) -> Option<Judgement> {
    item.annotation(stored::DRIVER).map(|driver| Ok((Verdict::Served, format!("already, by {driver}"))))
}

fn through(service: Service, verdict: Verdict, what: &str) -> Judgement {
    Ok(match service {
        Service::Existing(driver) => (verdict, format!("{what} (BucketDriver {driver})")),
        Service::Proposed(driver) => (verdict, format!("{what} (once BucketDriver {driver} is applied)")),
        Service::None(why) => (Verdict::LeftAlone, why),
    })
}

/// What deleting it would do to the data.
fn fate(bucket: &Bucket, claim: Option<&Item>) -> String {
    let fate = match bucket.undo_window() {
        _ if !bucket.is_to_be_destroyed() => "kept".to_owned(),
        _ if bucket.is_protected(claim.map(|claim| &**claim)) => "DESTROYED once it is no longer protected".to_owned(),
        Some(window) if claim.is_some() => format!("DESTROYED after its undo window of {window}"),
        _ => "DESTROYED".to_owned(),
    };
    format!("the bucket {} is {fate}", bucket.record.backend.name)
}

impl Survey<'_> {
    fn findings(&self) -> Vec<Finding> {
        let (api, snapshot) = (self.api, self.snapshot);
        let claims = || snapshot.all(Kind::Claim(api));
        let mut findings: Vec<_> = claims().map(|claim| self.claim_with_losses(claim)).collect();
        if !self.adapter.rules().claim_is_access {
            findings.extend(snapshot.all(api.access()).map(|access| finding(access, self.access(access))));
        }
        let claimed: BTreeSet<_> = claims().filter_map(|claim| self.bucket_for(claim)).collect();
        let unclaimed = snapshot.all(Kind::Bucket(api)).filter(|bucket| !claimed.contains(&bucket.key));
        findings.extend(unclaimed.map(|bucket| finding(bucket, self.unclaimed_bucket(bucket))));
        let restricted = restricted_classes(snapshot, api).into_iter();
        findings.extend(restricted.map(|(class, why)| finding(class, Ok((Verdict::Reported, why.advice())))));
        findings
    }

    /// The Bucket that a claim has, or would be given.
    fn bucket_for(&self, claim: &Item) -> Option<Key> {
        if let Some(bucket) = self.bound.get(&claim.uid) {
            return Some(bucket.item.key.clone());
        }
        let Candidate { bucket, refusal } = self.dry_run.candidate(self.api, claim).ok()??;
        (refusal.is_none() && !claim.is_deleting()).then_some(bucket.item.key)
    }

    fn class(&self, key: &Key) -> Option<Class> {
        self.adapter.class(self.snapshot.get(key)?).ok()
    }

    fn class_service(&self, key: &Key) -> Service {
        match self.class(key) {
            Some(class) => self.proposal.service(self.api, &class.driver_name, &class.parameters),
            None => Service::None(format!(
                "its {} {:?} does not exist, so nothing says whose it is; create that again",
                key.kind(),
                key.name()
            )),
        }
    }

    fn bucket_service(&self, Bucket { spec, .. }: &Bucket) -> Service {
        let key = Key::global(Kind::Class(self.api), &spec.class);
        if spec.driver_name.is_empty() {
            return self.class_service(&key);
        }
        let class = spec.class_over(self.class(&key).unwrap_or_default());
        self.proposal.service(self.api, &class.driver_name, &class.parameters)
    }

    fn claim_with_losses(&self, item: &Item) -> Finding {
        let mut finding = finding(item, self.claim(item));
        let is_switched = self.api == Api::Obc && finding.verdict != Verdict::LeftAlone && !item.is_deleting();
        if is_switched && let Ok(key) = self.dry_run.class_key(self.api, item) {
            finding.losses = losses::of_claim(item, key.name(), &self.class(&key).unwrap_or_default());
        }
        finding
    }

    fn claim(&self, item: &Item) -> Judgement {
        if let Some(judgement) = already_served(item) {
            return judgement;
        }
        let claim = self.adapter.claim(item)?;
        if let Some(bucket) = self.bound.get(&item.uid) {
            let name = &bucket.record.backend.name;
            let (verdict, what) = match (item.is_deleting(), claim.is_ready) {
                (true, _) => (Verdict::Mended, format!("its deletion is finished, and {}", fate(bucket, Some(item)))),
                (false, true) => (Verdict::Served, format!("it keeps the bucket {name}")),
                (false, false) => {
                    (Verdict::Mended, format!("it is stuck unready, and turns ready on the bucket {name}"))
                }
            };
            return through(self.bucket_service(bucket), verdict, &what);
        }
        let candidate = self.dry_run.candidate(self.api, item);
        let service = match &candidate {
            Ok(Some(Candidate { bucket, .. })) => self.bucket_service(bucket),
            _ => self.class_service(&self.dry_run.class_key(self.api, item)?),
        };
        let (verdict, what) = match candidate {
            _ if item.is_deleting() => (Verdict::Mended, "it has no bucket, and is let go".to_owned()),
            Err(problem) | Ok(Some(Candidate { refusal: Some(problem), .. })) => (Verdict::Reported, problem.message),
            Ok(Some(Candidate { bucket, .. })) => (Verdict::Served, format!("it binds {}", bucket.item.key)),
            Ok(None) => (Verdict::Served, "it gets a new bucket".to_owned()),
        };
        through(service, verdict, &what)
    }

    fn access(&self, item: &Item) -> Judgement {
        if let Some(judgement) = already_served(item) {
            return judgement;
        }
        let access = self.adapter.access(item)?;
        let name = access.targets.first().map_or("", |target| &target.claim);
        let claim = Key::new(Kind::Claim(self.api), &item.namespace, name);
        let bucket = self.dry_run.bucket_of_claim(self.api, &claim)?;
        let service = match &bucket {
            Some(bucket) if access.was_granted => self.bucket_service(bucket),
            _ => self.class_service(&self.dry_run.class_key(self.api, item)?),
        };
        let account = access.account_id.as_deref().unwrap_or("that it may have");
        let goes_with_claim = self.adapter.rules().claim_deletes_accesses
            && self.snapshot.get(&claim).is_some_and(|claim| claim.is_deleting());
        if item.is_deleting() || (access.was_granted && goes_with_claim) {
            let what = format!("its deletion is finished, and the account {account} is revoked");
            through(service, Verdict::Mended, &what)
        } else if !access.has_key() {
            through(service, Verdict::Served, "it gets a new key")
        } else if bucket.is_none() {
            Ok((Verdict::LeftAlone, format!("its Bucket is gone; deleting it revokes the account {account}")))
        } else {
            through(service, Verdict::Served, &format!("it keeps its key, of the account {account}"))
        }
    }

    fn unclaimed_bucket(&self, item: &Item) -> Judgement {
        let bucket = self.dry_run.bucket(self.api, item)?;
        let (verdict, what) = if item.is_deleting() {
            (Verdict::Mended, format!("its deletion is finished, and {}", fate(&bucket, None)))
        } else if bucket.is_released() {
            (Verdict::Served, "it is released, and keeps its data".to_owned())
        } else if bucket.record.claim.is_none() {
            (Verdict::Served, "it waits for a claim".to_owned())
        } else {
            (Verdict::Reported, format!("it is an orphan; if an admin deletes it, {}", fate(&bucket, None)))
        };
        through(self.bucket_service(&bucket), verdict, &what)
    }
}
