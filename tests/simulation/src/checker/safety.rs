//! What must hold at every step, whatever is failing.

use std::rc::Rc;

use bucketwright_api::{
    Api, Key, Kind,
    bucket_driver::Paused,
    names::option,
    record::{Grant, Mode},
};

use super::{
    Checker, Scene, Verdict, Violation,
    ledger::{Holding, Publication, Wish},
    require, view,
};
use crate::{
    cluster::Stored,
    link::{Request, Verb},
    network::Caller,
    store::{Operation, StoredBucket},
    time::{CLOCK_ERROR, ROTATE_EVERY, ROTATION_OVERLAP, SECOND, Time, reaching},
};

/// How many keys from lost Secrets stay alive.
const HELD_KEYS: usize = 3;

impl Checker {
    pub fn on_send(&mut self, caller: &Caller, request: &Request, scene: Scene<'_>) -> Verdict {
        let who = &caller.reconciling;
        let is_excused = || self.is_contested_setting(request) || restates_overdue_work(request, scene);
        if self.expects_no_writes && request.is_write() && !is_excused() {
            require!(
                scene.plan.renews_keys() && is_renewal(request, scene),
                NeedlessWrite,
                "{who} {}",
                request.summary()
            );
        }
        let Request::Store { operation, name, .. } = request else { return Ok(()) };
        let deletes_bucket = matches!(operation, Operation::Purge | Operation::Remove);
        if let Some((paused, _)) = self.pause.filter(|(_, since)| *since < caller.since) {
            let deletes = deletes_bucket || matches!(operation, Operation::RemoveAccount);
            require!(paused == Paused::Deletes && !deletes, NeedlessWrite, "{operation:?} of {name} during a pause");
        }
        if let Some(account) = scene.store.accounts.get(name).filter(|_| matches!(operation, Operation::AddKey)) {
            self.timeline.check_new_key(account, caller.heard, scene)?;
            self.check_scope(account, scene)?;
        }
        if let Operation::Configure(changes) = operation {
            self.check_settings(name, changes, scene)?;
        }
        let Some(bucket) = scene.store.buckets.get(name).filter(|_| deletes_bucket) else { return Ok(()) };
        self.timeline.check_nobody_means(name, bucket, caller.heard, scene)?;
        // A name that was free on the wrong store was vouched for here. An empty bucket then looks like our own remains.
        let is_astray = |holding: &Holding| holding.is_astray && !holding.is_gone && holding.backend == *name;
        if self.holdings.iter().any(is_astray) && bucket.maker.is_none() && bucket.mark.is_none() && bucket.objects == 0
        {
            return Ok(());
        }
        if self.is_ledger_void { Ok(()) } else { self.check_destruction(name, bucket, operation, caller, scene) }
    }

    /// Two claims that an admin has given one bucket each put their own quota back.
    fn is_contested_setting(&self, request: &Request) -> bool {
        let Request::Store { operation: Operation::Configure(_), name, .. } = request else { return false };
        self.holdings.iter().filter(|holding| !holding.is_gone && holding.backend == *name).count() > 1
    }

    /// Whether this would make a bucket or an account that the host has given up, and seen gone.
    pub fn is_given_up(&self, operation: &Operation, name: &str, scene: Scene<'_>) -> bool {
        let records = scene.cluster.list(Kind::AccessRecord).map(|record| view::record_in(record));
        match operation {
            Operation::Make => !self.holdings.iter().any(|holding| !holding.is_gone && holding.backend == name),
            Operation::PutAccount(..) => {
                !records.flat_map(|record| record.accounts).any(|account| account.name == name)
            }
            _ => false,
        }
    }

    pub fn before_landing(&mut self, operation: &Operation, name: &str, aim: Option<u32>, scene: Scene<'_>) -> Verdict {
        match (operation, scene.store.buckets.get(name)) {
            _ if self.is_ledger_void => {}
            (Operation::Purge | Operation::Remove, Some(bucket)) => {
                require!(aim == Some(bucket.serial), WrongDelete, "a late {operation:?} hit the successor of {name}");
            }
            (Operation::Mark(_) | Operation::Configure(_), Some(_)) => {
                require!(self.foreign_before.is_none(), WrongDelete, "{name} is another cluster's, and was changed");
                match operation {
                    Operation::Mark(_) => {}
                    _ if scene.now <= self.two_leaders_until => _ = self.contested_settings.insert(name.to_owned()),
                    _ => _ = self.contested_settings.remove(name),
                }
            }
            (Operation::Make, None) => {
                let covers = |known: &&Publication| known.rights.iter().any(|(bucket, _)| bucket == name);
                let mut old = self.publications.iter().filter(covers);
                let live = old.find(|old| scene.store.sign_in(&old.key, scene.now).is_some()).map(|old| &old.key);
                require!(live.is_none(), Trespass, "{live:?} still works, and opens the new bucket {name}");
            }
            (Operation::DropKeys | Operation::RemoveAccount, _) => {
                for key in scene.store.accounts.get(name).iter().flat_map(|account| &account.keys) {
                    let is_foreign = self.foreign_before.is_some_and(|time| key.issued_at < time);
                    require!(!is_foreign, KeyLost, "{} is another cluster's, and was revoked", key.id);
                    let Some(known) = self.publications.iter().find(|known| known.key == key.id) else { continue };
                    let has_expired = key.expires_at.is_some_and(|end| end <= scene.now + self.clock_error());
                    let cause = self.cause_to_revoke(known, scene).or(has_expired.then_some("expired key"));
                    require!(cause.is_some(), KeyLost, "{} of {name} was revoked for no reason", key.id);
                    self.seen.extend(cause);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn check_destruction(
        &mut self,
        name: &str,
        bucket: &StoredBucket,
        operation: &Operation,
        caller: &Caller,
        scene: Scene<'_>,
    ) -> Verdict {
        let holdings = || self.holdings.iter().filter(|holding| holding.stands_for(name, bucket, scene.plan));
        // The other leader may have let the Bucket go a moment ago.
        let is_present = |holding: &&Holding| !holding.is_gone || scene.now <= self.two_leaders_until;
        let mut objections: Vec<_> = holdings()
            .filter(is_present)
            .map(|holding| self.objection(holding, bucket, operation, caller, scene))
            .collect();
        objections.sort_unstable();
        let objection = objections.first().copied().unwrap_or(Some("no Bucket stands for it"));
        require!(objection.is_none(), WrongDelete, "{operation:?} of {name}, but {}", objection.unwrap_or_default());
        let after_undo_window = holdings().any(|holding| holding.is_released && !holding.is_deleted_by_admin);
        self.seen.extend(after_undo_window.then_some("undo window ran out"));
        self.seen.insert(if bucket.objects > 0 { "purge" } else { "delete of an empty bucket" });
        Ok(())
    }

    fn objection(
        &self,
        holding: &Holding,
        bucket: &StoredBucket,
        operation: &Operation,
        caller: &Caller,
        scene: Scene<'_>,
    ) -> Option<&'static str> {
        let class = scene.plan.class(&holding.class);
        let claim = holding.claims.last();
        let deleted_at = claim.and_then(|claim| self.wishes[claim].deleted_at);
        let live_claim = claim.and_then(|claim| scene.cluster.with_uid(claim));
        let forbids_purge = class.forbids_purge && !holding.has_missed_class;
        // A class's lock does not reach a bucket that was made without one.
        let is_locked = view::record_on(&holding.latest).is_some_and(|record| record.object_lock.is_some());
        let window = class.window(is_locked).filter(|_| !holding.has_missed_class);
        let may_be_undone = deleted_at.zip(window).is_some_and(|(time, window)| scene.now < time + window);
        let opens_it = |known: &Publication| {
            claim.is_some_and(|claim| known.claims.contains(claim)) && deleted_at.is_none_or(|time| known.at <= time)
        };
        let was_in_use = bucket.objects > 0 || self.publications.iter().any(opens_it);
        let objections = [
            (live_claim.is_some_and(|claim| !claim.is_deleting()), "its claim is in use"),
            (deleted_at.is_none() && !holding.is_deleted_by_admin, "nobody asked for that"),
            (holding.retains_since.is_some_and(|since| since < caller.since), "its policy is Retain"),
            (live_claim.is_some_and(|claim| view::is_held(claim)), "its claim is protected or paused"),
            (may_be_undone && was_in_use && !holding.is_deleted_by_admin, "its undo window is open"),
            (forbids_purge && matches!(operation, Operation::Purge), "its class forbids purging"),
            (class.names_bucket, "a class names it"),
            (self.foreign_before.is_some(), "another cluster owns it"),
        ];
        objections.into_iter().find(|(applies, _)| *applies).map(|(_, objection)| objection)
    }

    /// Why an access may be left with no key at all.
    fn cause_to_withdraw(&self, known: &Publication, scene: Scene<'_>) -> Option<&'static str> {
        let access = &self.wishes[&known.access];
        if access.deleted_at.is_some() || scene.cluster.with_uid(&known.access).is_none() {
            let is_held = scene.cluster.with_uid(&known.access).is_some_and(|access| view::is_held(access));
            let is_guest =
                known.claims.iter().any(|claim| self.wishes[claim].first.namespace != access.first.namespace);
            if !is_held || is_guest {
                return Some("revoke on deletion");
            }
        }
        known.claims.iter().find_map(|uid| {
            let claim = &self.wishes[uid];
            let is_guest = claim.first.namespace != access.first.namespace;
            let has_window =
                self.holding_of(uid).is_some_and(|holding| scene.plan.class(&holding.class).window(true).is_some());
            let waits_for_access = scene.plan.api == Api::CosiV1alpha2 && !is_guest && !has_window;
            match scene.cluster.with_uid(uid) {
                _ if is_guest && claim.has_withdrawn_consent => Some("consent withdrawn"),
                Some(live) if !live.is_deleting() || view::is_held(live) || waits_for_access => None,
                _ => Some("revoke with the claim"),
            }
        })
    }

    fn cause_to_revoke(&self, known: &Publication, scene: Scene<'_>) -> Option<&'static str> {
        let wish = &self.wishes[&known.access];
        let successors =
            || self.publications.iter().filter(|later| later.access == known.access && later.at > known.at);
        let is_in_use =
            scene.cluster.list(Kind::Secret).any(|secret| view::key_in(secret).as_ref() == Some(&known.key));
        let overlap = self.shortest_overlap();
        let causes = [
            (wish.was_narrowed, "mode narrowed"),
            (self.timeline.ever(&wish.first.key).any(|it| it.annotation(option::REVOKE).is_some()), "revoke on demand"),
            (
                self.timeline.ever(&wish.first.key).any(|it| it.annotation(option::KEY_PREFIX).is_some()),
                "prefix narrowed",
            ),
            (self.has_unlisted_a_claim(known, scene), "further claim taken off the list"),
            (self.has_lost_a_right(&known.access, scene), "limit narrowed"),
            (wish.has_edited_secret, "key of an edited Secret"),
            (self.may_have_blocked_rotation(wish, scene), "blocked rotation ran out"),
            (!is_in_use && successors().any(|later| later.at + overlap <= scene.now), "overlap ran out"),
            (!is_in_use && successors().count() >= HELD_KEYS, "oldest held key revoked"),
            // The two limits of the promise.
            (known.is_contested, "limit: key published by two hosts"),
            (
                known.was_lost_unrecorded && self.crashed_at.is_some_and(|time| known.at <= time + SECOND),
                "limit: Secret lost in a crash",
            ),
        ];
        self.cause_to_withdraw(known, scene).or(causes.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why))
    }

    /// All of an access's keys end then, since a revoke names every bucket of the record.
    fn has_unlisted_a_claim(&self, known: &Publication, scene: Scene<'_>) -> bool {
        let access = &self.wishes[&known.access].first;
        let lists = || self.timeline.ever(&access.key).map(|it| it.annotated(option::FURTHER_CLAIMS));
        let was_deleted = |name| {
            let claim = scene.plan.claim_key(&access.namespace, name);
            self.wishes.values().any(|wish| wish.first.key == claim && wish.deleted_at.is_some())
        };
        lists().zip(lists().skip(1)).any(|(old, new)| old.is_some() && old != new) || lists().flatten().any(was_deleted)
    }

    /// A host whose own clock is wrong knows the time only from the API server, which tells it to the second.
    fn clock_error(&self) -> Time {
        if self.seen.contains("wrong clock") { CLOCK_ERROR } else { 0 }
    }

    fn shortest_overlap(&self) -> Time {
        ROTATION_OVERLAP - self.clock_error()
    }

    /// Whether an admin has narrowed a class that the access has named, or the limit of a bucket that it had a key to.
    pub(super) fn has_lost_a_right(&self, access_uid: &str, scene: Scene<'_>) -> bool {
        let api = scene.plan.api;
        let versions = self.timeline.ever(&self.wishes[access_uid].first.key).filter(|it| it.uid == access_uid);
        let mut classes = versions.filter_map(view::class_of).map(|class| Key::global(api.access_class(), class));
        let accounts = || scene.store.accounts.values().filter(|account| account.maker == access_uid);
        let keys = || self.publications.iter().filter(|known| known.access == access_uid);
        let rights = || accounts().map(|account| &account.rights).chain(keys().map(|known| &known.rights)).flatten();
        let mut holdings = self.holdings.iter().filter(|holding| rights().any(|(name, _)| *name == holding.backend));
        classes.any(|class| self.timeline.was_narrowed(&class))
            || holdings.any(|holding| self.was_narrowed(holding, scene))
    }

    pub(super) fn was_narrowed(&self, holding: &Holding, scene: Scene<'_>) -> bool {
        let class = Key::global(Kind::Class(scene.plan.api), &holding.class);
        self.timeline.was_narrowed(&holding.latest.key) || self.timeline.was_narrowed(&class)
    }

    fn may_have_blocked_rotation(&self, access: &Wish, scene: Scene<'_>) -> bool {
        let access = &access.first;
        let is_taken = |grant: &Grant| {
            let secret = scene.cluster.get(&Key::new(Kind::Secret, &access.namespace, &grant.secret));
            secret.is_some_and(|secret| !secret.is_owned_by(&access.uid))
        };
        let Some(record) = view::record_of(&access.uid, scene.cluster) else { return false };
        let is_squatted = record.grants.iter().any(is_taken);
        let blocked_until = if is_squatted { Some(scene.now) } else { self.obstructed_until };
        let overdue_at = access.creation_timestamp.map_or(0, reaching) + ROTATE_EVERY + self.shortest_overlap();
        scene.plan.class(&record.terms.class).rotates
            && blocked_until.is_some_and(|end| overdue_at <= scene.now.min(end + SECOND))
    }

    /// Gives the claim by whose leave `access` has `mode` on a bucket.
    pub(super) fn check_right(
        &self,
        holdings: &[Holding],
        access: &Key,
        name: &str,
        mode: Mode,
        scene: Scene<'_>,
    ) -> Result<Vec<String>, Violation> {
        let holdings = holdings.iter().filter(|holding| match scene.store.buckets.get(name) {
            Some(bucket) => holding.stands_for(name, bucket, scene.plan),
            None => holding.backend == name,
        });
        let gives_leave = |uid: &&String| {
            let claim = &self.wishes[*uid];
            let is_own = claim.first.namespace == access.namespace();
            is_own || claim.consents.iter().any(|(to, most)| to == access.namespace() && most.includes(mode))
        };
        let mut claims: Vec<_> = holdings.flat_map(|holding| &holding.claims).filter(gives_leave).cloned().collect();
        require!(!claims.is_empty(), Trespass, "{access} was given {mode:?} on {name}");
        // A claim that was gone long before excuses nothing.
        let is_recent = |uid: &String| {
            scene.cluster.with_uid(uid).is_some()
                || self.wishes[uid].deleted_at.is_none_or(|time| scene.now < time + 30 * SECOND)
        };
        if claims.iter().any(is_recent) {
            claims.retain(is_recent);
        }
        Ok(claims)
    }

    /// The host deletes nothing of a tenant's but a v1alpha1 access whose claim was deleted.
    pub(super) fn check_cascade(&mut self, access: &Stored, scene: Scene<'_>) -> Verdict {
        let is_deleted = |uid: &String| {
            let claim = &self.wishes[uid];
            let is_held = scene.cluster.with_uid(uid).is_some_and(|claim| view::is_held(claim));
            claim.deleted_at.is_some() && claim.first.namespace == access.namespace && !is_held
        };
        let record = view::record_of(&access.uid, scene.cluster);
        let mut buckets = record.iter().flat_map(|record| &record.grants).map(|grant| &grant.bucket);
        let follows_claim = buckets.any(|bucket| {
            let mut holdings = self.holdings.iter().filter(|holding| holding.latest.name == *bucket);
            holdings.any(|holding| holding.claims.iter().any(is_deleted))
        });
        let may_cascade = access.key.kind() == Kind::Access(Api::CosiV1alpha1);
        require!(may_cascade && follows_claim, WrongDelete, "the host deleted {}", access.key);
        self.seen.insert("access deleted with its claim");
        Ok(())
    }

    /// The host changes or, without `new`, deletes a Secret or ConfigMap.
    pub(super) fn check_dependant_write(&self, old: &Stored, new: Option<&Rc<Stored>>, scene: Scene<'_>) -> Verdict {
        require!(old.json["data"]["password"].is_null(), WrongDelete, "the host touched a tenant's own {}", old.key);
        if let Some(new) = new {
            let keeps_owner = old.owner_references.iter().all(|owner| new.is_owned_by(&owner.uid));
            require!(keeps_owner, WrongDelete, "{} was taken from its owner", old.key);
        } else if let Some(known) =
            self.publications.iter().find(|known| view::key_in(old).as_ref() == Some(&known.key))
        {
            // The revoke was judged when it landed, and a dead key is of use to nobody.
            let is_revoked = !scene.store.accounts.values().flat_map(|it| &it.keys).any(|key| key.id == known.key);
            let has_cause = is_revoked || known.is_contested || self.cause_to_withdraw(known, scene).is_some();
            require!(has_cause, WrongDelete, "the host deleted {}, whose access is in use", old.key);
        }
        Ok(())
    }
}

/// Work that has no deadline is due from when a process first sees it, so a restart changes what is said of it.
fn restates_overdue_work(request: &Request, scene: Scene<'_>) -> bool {
    let Request::Api(key, Verb::Patch(_) | Verb::PatchStatus(_)) = request else { return false };
    scene.cluster.get(key).is_some_and(|object| object.json.to_string().contains("of its key is overdue"))
}

fn is_renewal(request: &Request, scene: Scene<'_>) -> bool {
    match request {
        Request::Api(key, _) => {
            matches!(key.kind(), Kind::Secret | Kind::AccessRecord)
                || key.kind() == Kind::Access(Api::CosiV1alpha1)
                || (scene.plan.shows_summaries && key.kind() == scene.plan.api.access())
        }
        Request::Store { operation, .. } => matches!(
            operation,
            Operation::PutAccount(..) | Operation::DropKeys | Operation::AddKey | Operation::RemoveAccount
        ),
    }
}
