//! What a key may do: no more than its class, its bucket's limit and the bucket's owner all allow.
//!
//! This reads what admins and owners wrote, and calls nothing of the lifecycle's. It never asks what the key's holder
//! wanted. A host is held to what its watches had delivered when its reconcile began, and may act on anything newer.

use bucketwright_api::{Key, Kind, names::option, record::Mode};

use super::{
    Scene, Verdict, Violation,
    timeline::{Heard, Timeline},
    view,
};
use crate::{cluster::Stored, store::StoredAccount};

/// The `access-mode` that an admin set on a class or a Bucket.
fn limit_on(object: &Stored) -> Option<&str> {
    let json = &object.json;
    let parameters = json.get("parameters").unwrap_or(&json["spec"]["parameters"]);
    let is_class = !matches!(object.key.kind(), Kind::Bucket(_));
    object.annotated(option::ACCESS_MODE).or(parameters[option::ACCESS_MODE].as_str().filter(|_| is_class))
}

/// Whether a key is being issued, or is merely alive.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Moment {
    Issue,
    Rest,
}

fn permits(limit: Option<&str>, mode: Mode, moment: Moment) -> bool {
    match limit {
        None | Some("ReadWrite") => true,
        Some("ReadOnly") => mode == Mode::ReadOnly,
        Some("WriteOnly") => mode == Mode::WriteOnly,
        // Nobody knows what the admin meant, so no key is issued and none is ended.
        Some(_) => moment == Moment::Rest,
    }
}

struct Question<'a> {
    timeline: &'a Timeline,
    scene: Scene<'a>,
    heard: Heard,
    moment: Moment,
}

impl Question<'_> {
    fn check(&self, account: &StoredAccount) -> Verdict {
        let keys = self.timeline.keys(self.scene.plan.api.access());
        let access: Vec<_> =
            keys.flat_map(|key| self.timeline.ever(key)).filter(|it| it.uid == account.maker).collect();
        let holder = access.first().expect("only accesses ask for keys");
        for (name, mode) in &account.rights {
            if let Some(objection) = self.objection(&access, name, *mode) {
                let verb = if self.moment == Moment::Issue { "was given" } else { "still has" };
                return Err(Violation::Trespass(format!("{} {verb} {mode:?} on {name}, but {objection}", holder.key)));
            }
        }
        Ok(())
    }

    /// `access` is every version of the access.
    fn objection(&self, access: &[&Stored], name: &str, mode: Mode) -> Option<&'static str> {
        let api = self.scene.plan.api;
        let versions =
            self.timeline.keys(Kind::Bucket(api)).flat_map(|key| self.timeline.since(key, self.heard.buckets));
        let mut buckets: Vec<_> = versions.flatten().filter(|bucket| view::name_on_store(bucket) == name).collect();
        if buckets.is_empty() {
            return Some("no Bucket stands for it");
        }
        buckets.retain(|bucket| self.owner_allows(bucket, &access[0].namespace, mode));
        if buckets.is_empty() {
            return Some("its owner does not allow that");
        }
        if !buckets.iter().any(|bucket| self.bucket_allows(bucket, mode)) {
            return Some("the bucket's limit is lower");
        }
        // A tenant may use any class, so each that the access has named will do.
        let mut classes = access.iter().filter_map(|version| view::class_of(version));
        let allows =
            |class| self.class_allows(&Key::global(api.access_class(), class), self.heard.access_classes, mode);
        (!classes.any(allows)).then_some("its class's limit is lower")
    }

    fn owner_allows(&self, bucket: &Stored, namespace: &str, mode: Mode) -> bool {
        let Some(owner) = view::record_on(bucket).and_then(|record| record.claim.as_ref()) else { return false };
        let claim = owner.key(Kind::Claim(self.scene.plan.api));
        let consents = |claim: &Stored| {
            let consent = claim.annotated(option::SHARE_WITH).and_then(|consent| consent.split_once('='));
            claim.uid == owner.uid
                && consent.is_some_and(|(to, most)| to == namespace && permits(Some(most), mode, Moment::Issue))
        };
        owner.namespace == namespace || self.timeline.since(&claim, self.heard.claims).flatten().any(consents)
    }

    fn bucket_allows(&self, bucket: &Stored, mode: Mode) -> bool {
        match limit_on(bucket) {
            None => self.class_allows(&class_of_bucket(bucket, self.scene), self.heard.classes, mode),
            limit => permits(limit, mode, self.moment),
        }
    }

    fn class_allows(&self, key: &Key, heard: u64, mode: Mode) -> bool {
        let allows = |class: &Stored| permits(limit_on(class), mode, self.moment);
        // A class can go before the host has stored its last limit, so then any limit that it had will do.
        let allowed_once = || key.name().is_empty() || self.timeline.ever(key).any(allows);
        self.timeline.since(key, heard).any(|class| class.map_or_else(allowed_once, allows))
    }
}

fn class_of_bucket(bucket: &Stored, scene: Scene<'_>) -> Key {
    let recorded = view::record_on(bucket).map(|record| record.class.as_str());
    Key::global(Kind::Class(scene.plan.api), view::class_of(bucket).or(recorded).unwrap_or_default())
}

impl Timeline {
    /// The host is about to give this account a key.
    pub fn check_new_key(&self, account: &StoredAccount, heard: Heard, scene: Scene<'_>) -> Verdict {
        Question { timeline: self, scene, heard, moment: Moment::Issue }.check(account)
    }

    /// The host has had time to end every key that is above the present limits.
    pub fn check_live_keys(&self, scene: Scene<'_>) -> Verdict {
        let question = Question { timeline: self, scene, heard: Heard::EVERYTHING, moment: Moment::Rest };
        let is_live =
            |account: &&StoredAccount| account.keys.iter().any(|key| key.works_at(scene.now) && !key.is_upstreams());
        // A restored record waits for its access, and until then its keys stay as they are.
        let awaits_access = |account: &&StoredAccount| {
            let record = view::record_of(&account.maker, scene.cluster);
            record.is_some() && scene.plan.restore.is_some() && scene.cluster.with_uid(&account.maker).is_none()
        };
        scene
            .store
            .accounts
            .values()
            .filter(is_live)
            .filter(|account| !awaits_access(account))
            .try_for_each(|account| question.check(account))
    }

    /// The most that this Bucket allows at present, if an admin has said.
    pub fn bucket_limit(&self, bucket: &Stored, scene: Scene<'_>) -> Option<Mode> {
        limit_on(bucket).map(view::mode).or_else(|| self.class_limit(&class_of_bucket(bucket, scene)))
    }

    pub fn class_limit(&self, class: &Key) -> Option<Mode> {
        limit_on(self.ever(class).last()?).map(view::mode)
    }

    /// Whether an admin has ever changed a limit on this class or Bucket in a way that may take a right away.
    pub fn was_narrowed(&self, key: &Key) -> bool {
        let limits = || self.ever(key).map(limit_on);
        // Without its own limit, a Bucket has its class's.
        let may_be_less = |limit: Option<&str>| {
            limit != Some("ReadWrite") && (limit.is_some() || matches!(key.kind(), Kind::Bucket(_)))
        };
        limits().zip(limits().skip(1)).any(|(old, new)| old != new && may_be_less(new))
    }
}
