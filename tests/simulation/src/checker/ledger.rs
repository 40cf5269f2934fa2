//! What people have asked for, and what they have been given.

use std::rc::Rc;

use bucketwright_api::{
    Api, Key, Kind,
    names::{admin, option, stored},
    record::{Mode, Origin, Stage},
};
use serde_json::Value;

use super::{Checker, Scene, Verdict, require, view};
use crate::{
    cluster::{Change, Stored},
    plan::{OUTSIDE_BUCKETS, Plan},
    store::{Address, Rights, StoredBucket},
    time::{LONGEST_LAG, Time},
    users::TWIN,
    world::Actor,
};

/// The life of one claim or access.
#[derive(Clone)]
pub struct Wish {
    pub first: Rc<Stored>,
    pub deleted_at: Option<Time>,
    /// Its owner removed the finalizer, and the host has not put it back.
    pub is_stripped: bool,
    /// Its owner has done something to it that the host may refuse.
    pub is_odd: bool,
    /// Every consent that it has given.
    pub consents: Vec<(String, Mode)>,
    pub has_withdrawn_consent: bool,
    /// It has changed its mode to one that may be less, which ends all the keys that it had.
    pub was_narrowed: bool,
    /// Its owner has edited its Secret, after which the host may not know the key in it.
    pub has_edited_secret: bool,
    pub rotation_asked_at: Option<Time>,
    named_buckets: Vec<String>,
}

/// The life of one Bucket or ObjectBucket.
#[derive(Clone)]
pub struct Holding {
    pub latest: Rc<Stored>,
    pub is_gone: bool,
    pub backend: String,
    pub class: String,
    /// The UID of each claim that it has been bound to, in order.
    pub claims: Vec<String>,
    /// Those of bindings that a restore of etcd has undone. The host acts for them until it has listed again.
    pub undone_claims: Vec<String>,
    /// An admin or an earlier provisioner made it.
    pub is_given: bool,
    /// A write that outlived its sender made or bound it, after its claim was deleted.
    pub is_stillborn: bool,
    /// The leader got no answer to its creation, or another host was at work.
    pub is_out_of_turn: bool,
    /// Its name was found to be free while the driver pointed at the wrong store.
    pub is_astray: bool,
    /// Its class was removed before the host first saw it, and the host has not learnt its options since.
    pub has_missed_class: bool,
    /// An admin reserved it for its claim's name, and that claim's spec asks for something else.
    pub was_not_asked_for: bool,
    pub is_deleted_by_admin: bool,
    pub retains_since: Option<Time>,
    pub has_ever_retained: bool,
    pub is_released: bool,
}

/// A key that has been in a Secret.
#[derive(Clone)]
pub struct Publication {
    pub key: String,
    pub at: Time,
    /// UIDs.
    pub access: String,
    pub claims: Vec<String>,
    pub rights: Rights,
    /// Two hosts were at work and the other may have given the key up already, or a restore had undone its ground,
    /// or a late write put it back after it was replaced.
    pub is_contested: bool,
    /// Its Secret was deleted while that was the only sign of it.
    pub was_lost_unrecorded: bool,
}

impl Wish {
    pub fn note_consent(&mut self, claim: &Stored) {
        self.consents.extend(view::consent(claim).map(|(namespace, most)| (namespace.to_owned(), most)));
    }

    pub fn note_narrowing(&mut self, old: &Stored, new: &Stored) {
        if let Some((_, before)) = view::consent(old) {
            self.has_withdrawn_consent |= !view::consent(new).is_some_and(|(_, most)| most.includes(before));
        }
        if old.annotation(option::ACCESS_MODE) != new.annotation(option::ACCESS_MODE) {
            // Without the annotation, a class or a consent may narrow it.
            self.was_narrowed |= view::annotated_mode(new) != Some(Mode::ReadWrite);
        }
    }
}

impl Holding {
    pub fn stands_for(&self, name: &str, bucket: &StoredBucket, plan: &Plan) -> bool {
        let class = plan.class(&self.class);
        let is_offered = class.names_bucket || (class.adopts_existing && name == OUTSIDE_BUCKETS[0] && !self.is_astray);
        let is_its = bucket.maker.as_ref().map_or(self.is_given || is_offered, |maker| {
            self.claims.contains(maker) || self.undone_claims.contains(maker)
        });
        self.backend == name && (is_its || self.latest.name == TWIN)
    }
}

impl Checker {
    pub fn on_change(&mut self, actor: Actor, change: &Change, scene: Scene<'_>) -> Verdict {
        self.timeline.note(change);
        match change.new.key.kind() {
            _ if self.is_ledger_void => Ok(()),
            Kind::Claim(_) | Kind::Access(_) => self.note_wish(actor, change, scene),
            Kind::Bucket(_) => self.note_holding(actor, change, scene),
            Kind::Secret | Kind::ConfigMap => self.note_dependant(actor, change, scene),
            _ => Ok(()),
        }
    }

    pub fn excuse(&mut self, uid: &str) {
        self.wishes.entry(uid.to_owned()).and_modify(|wish| wish.is_odd = true);
    }

    pub fn note_edited_secret(&mut self, secret: &Stored) {
        self.is_obstructed = true;
        for (_, wish) in self.wishes.iter_mut().filter(|(uid, _)| secret.is_owned_by(uid)) {
            wish.has_edited_secret = true;
        }
    }

    pub fn first_manifest(&self, object: &Stored) -> Value {
        self.timeline.ever(&object.key).find(|version| version.uid == object.uid).unwrap_or(object).json.clone()
    }

    pub fn inherit_excuse(&mut self, old_uid: &str, new_uid: &str) {
        if self.wishes.get(old_uid).is_some_and(|old| old.is_odd || old.first.annotation(stored::BUCKET).is_some()) {
            self.excuse(new_uid);
        }
    }

    pub(super) fn holding_of(&self, claim_uid: &str) -> Option<&Holding> {
        let is_its = |holding: &&Holding| holding.claims.last().is_some_and(|bound| bound == claim_uid);
        self.holdings.iter().filter(|holding| !holding.is_gone).find(is_its)
    }

    /// The name on the store of a claim's bucket.
    pub fn bucket_of(&self, claim_uid: &str) -> Option<&str> {
        self.holding_of(claim_uid).map(|holding| &*holding.backend)
    }

    fn note_wish(&mut self, actor: Actor, Change { old, new, is_removal, .. }: &Change, scene: Scene<'_>) -> Verdict {
        let is_deletion = (*is_removal || new.is_deleting()) && old.as_ref().is_some_and(|old| !old.is_deleting());
        if is_deletion && actor != Actor::User {
            self.check_cascade(new, scene)?;
        }
        let wish = self.wishes.entry(new.uid.clone()).or_insert_with(|| Wish {
            first: new.clone(),
            deleted_at: None,
            is_stripped: false,
            is_odd: false,
            consents: Vec::new(),
            has_withdrawn_consent: false,
            was_narrowed: false,
            has_edited_secret: false,
            rotation_asked_at: None,
            named_buckets: Vec::new(),
        });
        if is_deletion {
            wish.deleted_at = Some(scene.now);
        }
        if actor != Actor::User {
            wish.is_stripped &= new.finalizers.is_empty();
            return Ok(());
        }
        let had_finalizer = old.as_ref().is_some_and(|old| !old.finalizers.is_empty());
        wish.is_stripped |= had_finalizer && (*is_removal || new.finalizers.is_empty());
        wish.named_buckets.extend(view::spec_text(new, "existingBucketName").map(Into::into));
        wish.note_consent(new);
        let Some(old) = old else { return Ok(()) };
        wish.note_narrowing(old, new);
        if old.annotation(option::ROTATE) != new.annotation(option::ROTATE) {
            wish.rotation_asked_at = new.annotation(option::ROTATE).map(|_| scene.now);
        }
        Ok(())
    }

    fn note_holding(
        &mut self,
        actor: Actor,
        Change { old, new, is_removal, .. }: &Change,
        scene: Scene<'_>,
    ) -> Verdict {
        let record = view::record_on(new);
        let bound = record.and_then(|record| record.claim.as_ref()).map(|claim| &claim.uid);
        let bound = bound.filter(|uid| !uid.is_empty());
        if old.is_none() {
            self.add_holding(actor, new, bound, scene)?;
        }
        let index = self.holdings.iter().position(|holding| holding.latest.uid == new.uid).expect("it was noted");
        if let Some(claim) = bound.filter(|claim| self.holdings[index].claims.last() != Some(claim)) {
            self.check_binding(index, claim, scene)?;
            self.holdings[index].claims.push(claim.clone());
            self.holdings[index].is_stillborn |=
                self.is_out_of_turn(actor, scene) && self.wishes[claim].deleted_at.is_some();
        }
        let holding = &mut self.holdings[index];
        if record.is_some() && view::record_on(&holding.latest).is_none() {
            holding.has_missed_class =
                self.timeline.was_removed(&Key::global(Kind::Class(scene.plan.api), &holding.class));
        }
        let has_option = |option| record.is_some_and(|it| it.options.contains_key(option));
        holding.has_missed_class &=
            new.is_deleting() || !(has_option(option::UNDO_WINDOW) || has_option(option::PURGE));
        holding.is_deleted_by_admin |= actor == Actor::User && new.is_deleting() && !holding.latest.is_deleting();
        holding.is_deleted_by_admin |= actor == Actor::User && *is_removal;
        let retains = !view::deletes_data(new, scene.plan.api);
        holding.retains_since = holding.retains_since.or(Some(scene.now)).filter(|_| retains);
        holding.has_ever_retained |= retains;
        holding.is_released = record.is_some_and(|record| record.released_at.is_some());
        (holding.latest, holding.is_gone) = (new.clone(), *is_removal);
        Ok(())
    }

    fn is_out_of_turn(&self, actor: Actor, scene: Scene<'_>) -> bool {
        actor != Actor::User && (actor != Actor::Host || scene.now <= self.two_leaders_until)
    }

    fn add_holding(&mut self, actor: Actor, new: &Rc<Stored>, bound: Option<&String>, scene: Scene<'_>) -> Verdict {
        let record = view::record_on(new);
        if actor == Actor::User && record.is_some() {
            let backed_up = self.holdings.iter().rfind(|holding| holding.latest.key == new.key).expect("it existed");
            self.holdings.push(Holding { latest: new.clone(), ..backed_up.clone() });
            return Ok(());
        }
        let is_out_of_turn = self.is_out_of_turn(actor, scene);
        let is_stillborn = is_out_of_turn && bound.is_some_and(|claim| self.wishes[claim].deleted_at.is_some());
        if let Some(claim) = bound {
            let earlier = self.holdings.iter().find(|holding| holding.claims.contains(claim));
            require!(earlier.is_none() || is_stillborn, Leak, "{} is a second Bucket for {claim}", new.key);
        }
        let backend = view::name_on_store(new);
        let upstream_claim = self.wishes.iter().find(|(uid, _)| backend.ends_with(*uid) && new.name != TWIN);
        let class = view::class_of(new).or_else(|| view::class_of(&self.wishes[bound?].first));
        self.holdings.push(Holding {
            latest: new.clone(),
            is_gone: false,
            backend,
            class: class.unwrap_or_default().to_owned(),
            claims: bound.or(upstream_claim.map(|(uid, _)| uid)).cloned().into_iter().collect(),
            undone_claims: Vec::new(),
            is_given: actor == Actor::User,
            is_stillborn,
            is_out_of_turn,
            is_astray: record
                .is_some_and(|it| it.backend.origin == Origin::Chosen && it.home.store == Address::Wrong.text()),
            has_missed_class: false,
            was_not_asked_for: false,
            is_deleted_by_admin: false,
            retains_since: None,
            has_ever_retained: false,
            is_released: false,
        });
        Ok(())
    }

    fn check_binding(&mut self, index: usize, claim_uid: &str, scene: Scene<'_>) -> Verdict {
        let (holding, wish) = (&self.holdings[index], &self.wishes[claim_uid]);
        let (bucket, claim) = (&holding.latest, &wish.first.key);
        let ground = match holding.claims.last() {
            _ if bucket.annotation(admin::RESTORE_TO) == Some(&claim.path()) => Some("restore-to"),
            Some(earlier) => {
                let is_back = self.wishes[earlier].first.key == *claim && scene.cluster.with_uid(earlier).is_none();
                // Upstream's orphan is marked as released once its account is revoked, which the binding does first.
                let is_orphan = !holding.is_released || (holding.is_given && self.wishes[earlier].is_stripped);
                (is_back && is_orphan).then_some("namesake binds an orphan")
            }
            None => {
                let reserved = bucket.json["spec"].get("bucketClaim").unwrap_or(&bucket.json["spec"]["bucketClaimRef"]);
                let is_for_it = reserved["namespace"] == claim.namespace() && reserved["name"] == claim.name();
                let asked = wish.named_buckets.contains(&bucket.name) || wish.is_odd;
                (is_for_it || (reserved["namespace"].is_null() && asked)).then_some("static binding")
            }
        };
        require!(ground.is_some(), Trespass, "{claim} ({claim_uid}) was given {}", bucket.key);
        let other = self.holding_of(claim_uid).filter(|_| scene.cluster.with_uid(claim_uid).is_some());
        require!(other.is_none(), Leak, "{claim} ({claim_uid}) was given {} as a second Bucket", bucket.key);
        self.seen.extend(ground);
        let is_unasked = match scene.plan.api {
            Api::Obc => view::spec_text(&wish.first, "bucketName").is_some_and(|name| name != holding.backend),
            _ => !wish.named_buckets.contains(&bucket.name),
        };
        self.holdings[index].was_not_asked_for = is_unasked && ground == Some("restore-to");
        Ok(())
    }

    fn note_dependant(&mut self, actor: Actor, change: &Change, scene: Scene<'_>) -> Verdict {
        let Change { old, new, is_removal, .. } = change;
        let is_host = matches!(actor, Actor::Host | Actor::FormerHost | Actor::HostTooLate);
        if let Some(old) = old.as_ref().filter(|_| is_host) {
            self.check_dependant_write(old, (!is_removal).then_some(new), scene)?;
        }
        let Some(key) = view::key_in(new) else { return Ok(()) };
        // A leader that began before the last one stopped learns of its writes only through a watch.
        let may_lag = self.two_leaders_until > 0 && scene.now <= self.two_leaders_until + LONGEST_LAG;
        if let Some(known) = self.publications.iter_mut().find(|known| known.key == key) {
            let is_put_back = !is_removal && old.as_ref().is_none_or(|old| view::key_in(old).as_ref() != Some(&key));
            known.is_contested |= is_put_back && matches!(actor, Actor::FormerHost | Actor::HostTooLate);
            if *is_removal && actor == Actor::User {
                known.was_lost_unrecorded |= is_unrecorded(&key, &known.access, may_lag, scene);
                self.seen.insert("deleted Secret");
            }
            return Ok(());
        }
        if *is_removal || old.as_ref().is_some_and(|old| view::key_in(old).as_ref() == Some(&key)) {
            return Ok(());
        }
        let is_contested = actor == Actor::FormerHost || scene.now <= self.two_leaders_until;
        let Some((account, _)) = scene.store.sign_in(&key, scene.now) else {
            // A backup gives back whatever the Secret held, and nobody can call back a write that timed out.
            let is_unwanted = !is_host
                || actor == Actor::HostTooLate
                || new.owner_references.iter().any(|owner| self.has_lost_a_claim(&owner.uid, scene));
            require!(is_contested || is_unwanted, KeyLost, "{} was given {key}, which does not work", new.key);
            return Ok(());
        };
        let access = &self.wishes[&account.maker].first;
        let is_its_own = access.namespace == new.namespace && (!is_host || new.is_owned_by(&access.uid));
        require!(is_its_own, Trespass, "{} was given {key}, which was made for {}", new.key, access.key);
        let (mut claims, mut is_contested) = (Vec::new(), is_contested);
        for (name, mode) in &account.rights {
            let check = |holdings| self.check_right(holdings, &access.key, name, *mode, scene);
            // Until it has listed again, the host believes in a binding that a restore of etcd has undone.
            claims.extend(
                check(&self.holdings).or_else(|_| check(&self.undone_holdings).inspect(|_| is_contested = true))?,
            );
        }
        let (access, rights) = (access.uid.clone(), account.rights.clone());
        let was_lost_unrecorded = false;
        self.publications.push(Publication {
            key,
            at: scene.now,
            access,
            claims,
            rights,
            is_contested,
            was_lost_unrecorded,
        });
        Ok(())
    }

    /// A slow write of a Secret can land after its key has been rightly revoked.
    fn has_lost_a_claim(&self, access_uid: &str, scene: Scene<'_>) -> bool {
        let wish = &self.wishes[access_uid];
        let is_changed = |claim: &Key| {
            let mut namesakes = self.wishes.values().filter(|other| other.first.key == *claim);
            namesakes.any(|claim| {
                let is_narrowed =
                    self.holding_of(&claim.first.uid).is_some_and(|holding| self.was_narrowed(holding, scene));
                claim.deleted_at.is_some() || claim.has_withdrawn_consent || is_narrowed
            })
        };
        wish.deleted_at.is_some()
            || wish.was_narrowed
            || self.has_lost_a_right(access_uid, scene)
            || view::requests(&wish.first, scene.plan.api, false).iter().any(|request| is_changed(&request.claim))
    }
}

/// Whether neither the record nor the access's status, as far as the host has heard, says that `key` was published.
fn is_unrecorded(key: &str, access_uid: &str, may_lag: bool, scene: Scene<'_>) -> bool {
    let holder = scene.store.accounts.iter().find(|(_, account)| account.keys.iter().any(|held| held.id == key));
    let (Some((name, _)), Some(record)) = (holder, view::record_of(access_uid, scene.cluster)) else { return false };
    let was_granted = scene.cluster.with_uid(access_uid).is_some_and(|access| match scene.plan.api {
        Api::Obc => access.json["status"]["phase"] == "Bound",
        _ => access.json["status"]["accountID"].is_string(),
    });
    let is_pending = |stage| stage == Stage::Issuing || (stage == Stage::First && (may_lag || !was_granted));
    record.accounts.iter().any(|account| account.name == *name && is_pending(account.stage))
}
