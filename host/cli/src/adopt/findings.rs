//! What the controller would do with each claim, access and unclaimed Bucket, and with classes that restrict keys.

use std::collections::BTreeMap;

use bucketwright_api::{Api, Key, Kind, names::stored};
use bucketwright_lifecycle::{
    Item, Problem,
    adapter::{self, Adapter},
    model::{Bucket, BucketSpec, Class},
};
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
type Parsed<'a> = (&'a Item, BucketSpec);

struct Survey<'a> {
    api: Api,
    adapter: &'static dyn Adapter,
    snapshot: &'a Snapshot,
    proposal: &'a Proposal,
    /// By the UID of the claim that each is bound to.
    bound: BTreeMap<String, Parsed<'a>>,
}

pub(super) fn survey(snapshot: &Snapshot, proposal: &Proposal) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut note = |item: &Item, judgement: Judgement| {
        let (verdict, why) = judgement.unwrap_or_else(|problem| (Verdict::Reported, problem.message));
        let is_switched =
            item.key.kind() == Kind::Claim(Api::Obc) && verdict != Verdict::LeftAlone && !item.is_deleting();
        let losses = if is_switched { losses::of_claim(snapshot, item) } else { Vec::new() };
        findings.push(Finding { kind: item.key.kind().name(), name: item.key.path(), verdict, why, losses });
    };
    for api in snapshot.apis.iter().copied() {
        let mut survey = Survey { api, adapter: adapter::of(api), snapshot, proposal, bound: BTreeMap::new() };
        let unclaimed = survey.bind_buckets();
        snapshot.all(Kind::Claim(api)).for_each(|claim| note(claim, survey.claim(claim)));
        if !survey.adapter.rules().claim_is_access {
            snapshot.all(api.access()).for_each(|access| note(access, survey.access(access)));
        }
        unclaimed.into_iter().for_each(|bucket| note(bucket, survey.unclaimed_bucket(bucket)));
        for (class, restriction) in restricted_classes(snapshot, api) {
            note(class, Ok((Verdict::Reported, restriction.advice())));
        }
    }
    findings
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

impl<'a> Survey<'a> {
    /// Fills `bound`, and returns the other Buckets.
    fn bind_buckets(&mut self) -> Vec<&'a Item> {
        let claims: Vec<_> = self.snapshot.all(Kind::Claim(self.api)).collect();
        let by_uid: BTreeMap<_, _> = claims.iter().map(|claim| (claim.uid.as_str(), *claim)).collect();
        let mut by_bucket_name = BTreeMap::<_, Vec<_>>::new();
        for claim in claims {
            by_bucket_name.entry(self.adapter.bucket_name(claim)).or_default().push(claim);
        }
        let mut unclaimed = Vec::new();
        for item in self.snapshot.all(Kind::Bucket(self.api)) {
            let spec = self.adapter.bucket(item).unwrap_or_default();
            let recorded =
                Bucket::record_in(item).ok().flatten().and_then(|record| record.claim).map(|claim| claim.uid);
            let claim = match recorded.as_ref().unwrap_or(&spec.claim.uid).as_str() {
                "" => {
                    let spelling = by_bucket_name.get(&item.name).into_iter().flatten();
                    let mut agreeing = spelling.filter(|claim| spec.agrees_with(self.api, item, claim));
                    agreeing.next().filter(|_| agreeing.next().is_none())
                }
                uid => by_uid.get(uid),
            };
            match claim {
                Some(claim) => drop(self.bound.insert(claim.uid.clone(), (item, spec))),
                None => unclaimed.push(item),
            }
        }
        unclaimed
    }

    fn class(&self, kind: Kind, name: &str) -> Option<Class> {
        self.adapter.class(self.snapshot.get(&Key::global(kind, name))?).ok()
    }

    fn class_service(&self, kind: Kind, name: &str) -> Service {
        match self.class(kind, name) {
            Some(class) => self.proposal.service(self.api, &class.driver_name, &class.parameters),
            None => Service::None(format!(
                "its {kind} {name:?} does not exist, so nothing says whose it is; create that again"
            )),
        }
    }

    fn bucket_service(&self, spec: &BucketSpec) -> Service {
        if spec.driver_name.is_empty() {
            return self.class_service(Kind::Class(self.api), &spec.class);
        }
        let class = spec.class_over(self.class(Kind::Class(self.api), &spec.class).unwrap_or_default());
        self.proposal.service(self.api, &class.driver_name, &class.parameters)
    }

    /// What deleting it would do to the data.
    fn fate(&self, item: &Item, spec: &BucketSpec) -> String {
        let is_shared =
            self.class(Kind::Class(self.api), &spec.class).is_some_and(|class| class.named_bucket.is_some());
        let fate = if spec.deletes_data() && !is_shared { "DESTROYED" } else { "kept" };
        format!("the bucket {} is {fate}", spec.backend_name(item))
    }

    fn claim(&self, item: &Item) -> Judgement {
        if let Some(judgement) = already_served(item) {
            return judgement;
        }
        let claim = self.adapter.claim(item)?;
        if let Some((bucket, spec)) = self.bound.get(&item.uid) {
            let name = spec.backend_name(bucket);
            let (verdict, what) = match (item.is_deleting(), claim.is_ready) {
                (true, _) => (Verdict::Mended, format!("its deletion is finished, and {}", self.fate(bucket, spec))),
                (false, true) => (Verdict::Served, format!("it keeps the bucket {name}")),
                (false, false) => {
                    (Verdict::Mended, format!("it is stuck unready, and turns ready on the bucket {name}"))
                }
            };
            return through(self.bucket_service(spec), verdict, &what);
        }
        let named = claim.bound_to.as_ref().or(claim.existing.as_ref());
        let named = named.and_then(|name| self.snapshot.get(&Key::global(Kind::Bucket(self.api), name)));
        let spec = named.map(|bucket| self.adapter.bucket(bucket)).transpose()?;
        let service = spec
            .as_ref()
            .map_or_else(|| self.class_service(Kind::Class(self.api), &claim.class), |spec| self.bucket_service(spec));
        let (verdict, what) = match spec {
            _ if item.is_deleting() => (Verdict::Mended, "it has no bucket, and is let go"),
            Some(spec) if spec.claim.uid.is_empty() && claim.existing.is_some() => {
                (Verdict::Served, "it binds its Bucket, unless that is reserved for another")
            }
            Some(_) => (Verdict::Reported, "its Bucket is bound to another claim, or to one from before a restore"),
            None if claim.bound_to.is_some() || claim.looks_bound => {
                (Verdict::Reported, "its Bucket is gone, and no empty one is made in its place")
            }
            None => (Verdict::Served, "it gets a new bucket"),
        };
        through(service, verdict, what)
    }

    fn access(&self, item: &Item) -> Judgement {
        if let Some(judgement) = already_served(item) {
            return judgement;
        }
        let access = self.adapter.access(item)?;
        let claim = access
            .targets
            .first()
            .and_then(|target| self.snapshot.get(&Key::new(Kind::Claim(self.api), &item.namespace, &target.claim)));
        let service = match claim.and_then(|claim| self.bound.get(&claim.uid)) {
            Some((_, spec)) if access.was_granted => self.bucket_service(spec),
            _ => self.class_service(self.api.access_class(), &access.class),
        };
        let account = access.account_id.as_deref().unwrap_or("that it may have");
        let goes_with_claim =
            self.adapter.rules().claim_deletes_accesses && claim.is_some_and(|claim| claim.is_deleting());
        if item.is_deleting() || (access.was_granted && goes_with_claim) {
            through(
                service,
                Verdict::Mended,
                &format!("its deletion is finished, and the account {account} is revoked"),
            )
        } else if !access.was_granted {
            through(service, Verdict::Served, "it gets a new key")
        } else if claim.is_none() {
            Ok((Verdict::LeftAlone, format!("its claim is gone; deleting it revokes the account {account}")))
        } else {
            through(service, Verdict::Served, &format!("it keeps its key, of the account {account}"))
        }
    }

    fn unclaimed_bucket(&self, item: &Item) -> Judgement {
        let spec = self.adapter.bucket(item)?;
        let is_static = spec.claim.uid.is_empty() && !self.adapter.rules().claim_is_access;
        let (verdict, what) = if item.is_deleting() {
            (Verdict::Mended, format!("its deletion is finished, and {}", self.fate(item, &spec)))
        } else if Bucket::record_in(item)?.is_some_and(|record| record.released_at.is_some()) {
            (Verdict::Served, "it is released, and keeps its data".to_owned())
        } else if is_static {
            (Verdict::Served, "it waits for a claim".to_owned())
        } else {
            (Verdict::Reported, format!("it is an orphan; if an admin deletes it, {}", self.fate(item, &spec)))
        };
        through(self.bucket_service(&spec), verdict, &what)
    }
}
