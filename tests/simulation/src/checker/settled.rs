//! What must hold for claims and buckets once faults have ended and the host has had time.

use std::rc::Rc;

use bucketwright_api::{
    Api, Key, Kind,
    names::{admin, option, stored},
    record::{AccessRecordSpec, Grant, Mode},
};
use bucketwright_driver::feature;

use super::{Checker, Scene, Verdict, ledger::Holding, require, settled_keys::Due, view};
use crate::{
    cluster::Stored,
    plan::{CLASS_QUOTA, OUTSIDE_BUCKETS},
    store::StoredBucket,
    users::TWIN,
};

/// An orphan that is bound again looks as if it had been restored, so an unmarked bucket may be one that lost its mark.
fn needs_admin(holding: &Holding, scene: Scene<'_>) -> bool {
    let is_unmarked = |bucket: &StoredBucket| bucket.is_half_made() || (holding.is_astray && bucket.mark.is_none());
    holding.claims.len() > 1 && scene.store.buckets.get(&holding.backend).is_some_and(is_unmarked)
}

impl Checker {
    /// Its tenant has removed our hint, and neither a class nor a record says whose finalizer it has.
    fn may_be_anothers(&self, object: &Stored, scene: Scene<'_>) -> bool {
        let api = scene.plan.api;
        let class = if object.key.kind() == Kind::Claim(api) { Kind::Class(api) } else { api.access_class() };
        object.annotation(stored::DRIVER).is_none()
            && scene.cluster.get(&Key::global(class, view::class_of(object).unwrap_or_default())).is_none()
            && self.holding_of(&object.uid).is_none()
            && view::record_of(&object.uid, scene.cluster).is_none()
    }

    pub fn check_settled(&mut self, scene: Scene<'_>) -> Verdict {
        if self.is_ledger_void {
            return Ok(());
        }
        self.timeline.check_live_keys(scene)?;
        let api = scene.plan.api;
        let mut seen = Vec::new();
        self.check_nothing_is_forgotten(scene)?;
        for holding in self.holdings.iter().filter(|holding| !holding.is_gone) {
            self.check_bucket(holding, scene, &mut seen)?;
        }
        for object in scene.cluster.all().filter(|object| matches!(object.key.kind(), Kind::Claim(_) | Kind::Access(_)))
        {
            let is_guest = object.annotation(option::SHARED_FROM).is_some() && self.holding_of(&object.uid).is_none();
            let is_claim = object.key.kind() == Kind::Claim(api) && !is_guest;
            if object.is_deleting() {
                self.check_deleting(object, scene, &mut seen)?;
                continue;
            }
            if is_claim {
                self.check_claim(object, scene, &mut seen)?;
            }
            if object.key.kind() == api.access() {
                self.check_access(object, scene, &mut seen)?;
            }
        }
        self.seen.extend(seen);
        Ok(())
    }

    /// After everything has been deleted.
    pub fn check_empty(&self, scene: Scene<'_>) -> Verdict {
        self.check_nothing_is_forgotten(scene)?;
        let left = scene.cluster.all().find(|object| match object.key.kind() {
            Kind::Class(_) | Kind::AccessClass(_) | Kind::Event => false,
            Kind::Claim(_) | Kind::Access(_) => !self.may_be_anothers(object, scene),
            // One that was restored for an access that never got keys again has no owner to go with.
            Kind::Secret | Kind::ConfigMap if self.seen.contains("restore") => !object.owner_references.is_empty(),
            _ => object.json["data"]["password"].is_null(),
        });
        require!(left.is_none(), Leak, "{:?} is left", left.map(|object| &object.key));
        Ok(())
    }

    fn check_nothing_is_forgotten(&self, scene: Scene<'_>) -> Verdict {
        for (name, bucket) in scene.store.buckets.iter().filter(|(_, bucket)| bucket.maker.is_some()) {
            let was_let_go = |holding: &Holding| {
                holding.is_deleted_by_admin
                    && (holding.has_ever_retained || scene.plan.class(&holding.class).names_bucket)
            };
            let was_saved = |holding: &Holding| holding.retains_since.is_some() && holding.latest.is_deleting();
            let mut holdings = self.holdings.iter().filter(|holding| holding.stands_for(name, bucket, scene.plan));
            let is_known = holdings.any(|holding| !holding.is_gone || was_let_go(holding) || was_saved(holding));
            require!(is_known, Leak, "no Bucket records {name}");
        }
        let records: Vec<_> = scene.cluster.list(Kind::AccessRecord).map(|record| view::record_in(record)).collect();
        for name in scene.store.accounts.keys() {
            let lists_it = |record: &AccessRecordSpec| {
                record.accounts.iter().any(|account| account.name == *name || account.id_or_name() == name)
            };
            // Upstream's account is recorded on its ObjectBucket for as long as a deleted claim is protected.
            let is_upstreams = |object: &Rc<Stored>| {
                let claim = view::record_on(object).and_then(|record| record.claim.as_ref());
                let is_held = claim
                    .and_then(|claim| scene.cluster.with_uid(&claim.uid))
                    .is_some_and(|claim| view::is_held(claim));
                is_held && object.json["spec"]["additionalState"]["cephUser"] == **name
            };
            require!(
                records.iter().any(lists_it) || scene.cluster.all().any(is_upstreams),
                Leak,
                "no AccessRecord lists {name}"
            );
        }
        for record in records {
            let awaits_restore = self.wishes[&record.access.uid].deleted_at.is_none() && self.seen.contains("restore");
            let has_access = scene.cluster.with_uid(&record.access.uid).is_some();
            require!(has_access || awaits_restore, Leak, "the record of {} outlives it", record.access.uid);
        }
        Ok(())
    }

    fn is_kept_from_purge(&self, holding: &Holding, scene: Scene<'_>) -> bool {
        let has_data = scene.store.buckets.get(&holding.backend).is_some_and(|bucket| bucket.objects > 0);
        has_data && scene.plan.class(&holding.class).forbids_purge
    }

    /// Another Bucket or a class names the same bucket, perhaps on another store for all that the host can tell.
    fn has_namesake(&self, holding: &Holding) -> bool {
        let mut others = self.holdings.iter().filter(|other| !other.is_gone && other.latest.uid != holding.latest.uid);
        others.any(|other| other.backend == holding.backend)
            || (holding.is_astray && holding.backend == OUTSIDE_BUCKETS[1])
    }

    fn check_bucket(&self, holding: &Holding, scene: Scene<'_>, seen: &mut Vec<&'static str>) -> Verdict {
        let bucket = &holding.latest;
        let claim = holding.claims.last();
        if claim.is_some_and(|claim| scene.cluster.with_uid(claim).is_some()) {
            return Ok(());
        }
        let says_why = view::warning_on(bucket, scene.cluster).is_some();
        if bucket.is_deleting() {
            require!(
                (self.is_kept_from_purge(holding, scene) || needs_admin(holding, scene) || self.has_namesake(holding))
                    && says_why,
                Stuck,
                "{} does not go",
                bucket.key
            );
        } else if holding.is_released {
            let awaits_claim = bucket.annotation(admin::RESTORE_TO).is_some() && says_why;
            // Upstream's orphan is released by a binding that may never be finished.
            let is_orphan = holding.is_given && claim.is_some_and(|claim| self.wishes[claim].is_stripped) && says_why;
            require!(
                holding.has_ever_retained || awaits_claim || is_orphan,
                Leak,
                "{} outlives its claim and its undo window",
                bucket.key
            );
            seen.push("retained");
        } else if let Some(claim) = claim {
            let is_excused = self.wishes[claim].is_stripped || holding.is_stillborn;
            require!(is_excused, Leak, "{} outlives its claim, {claim}", bucket.key);
            require!(says_why, Stuck, "{} is an orphan, and does not say so", bucket.key);
            seen.push("orphan");
        }
        Ok(())
    }

    fn check_deleting(&self, object: &Stored, scene: Scene<'_>, seen: &mut Vec<&'static str>) -> Verdict {
        if self.may_be_anothers(object, scene) {
            return Ok(());
        }
        let holding = self.holding_of(&object.uid);
        let has_access = || {
            let records = scene.cluster.list(Kind::AccessRecord).map(|record| view::record_in(record));
            records.filter(|record| record.access.namespace == object.namespace).any(|record| {
                let is_on_it = |grant: &Grant| {
                    holding.map_or(grant.claim.uid == object.uid, |holding| holding.latest.name == grant.bucket)
                };
                record.grants.iter().any(is_on_it)
            })
        };
        let excuses = [
            (view::is_held(object), "protected"),
            (holding.is_some_and(|holding| self.is_kept_from_purge(holding, scene)), "purge forbidden"),
            (holding.is_some_and(|holding| needs_admin(holding, scene)), "half-made orphan"),
            (holding.is_some_and(|holding| self.has_namesake(holding)), "held for another Bucket"),
            (scene.plan.api == Api::CosiV1alpha2 && has_access(), "claim waits for its access"),
        ];
        let excuse = excuses.into_iter().find(|(applies, _)| *applies).map(|(_, excuse)| excuse);
        let warning = view::warning_on(object, scene.cluster);
        require!(excuse.is_some(), Stuck, "{} ({}) does not go: {warning:?}", object.key, object.uid);
        require!(warning.is_some(), Stuck, "{} does not say what it waits for", object.key);
        seen.extend(excuse);
        Ok(())
    }

    fn check_claim(&self, claim: &Stored, scene: Scene<'_>, seen: &mut Vec<&'static str>) -> Verdict {
        let (wish, warning) = (&self.wishes[&claim.uid], view::warning_on(claim, scene.cluster));
        let Some(holding) = self.holding_of(&claim.uid) else {
            let is_refused = wish.is_odd || self.is_denied_a_bucket(claim, scene);
            require!(is_refused, Stuck, "{} ({}) has no Bucket: {warning:?}", claim.key, claim.uid);
            require!(warning.is_some(), Stuck, "{} ({}) does not say why it has no Bucket", claim.key, claim.uid);
            seen.push("claim refused");
            return Ok(());
        };
        let Some(bucket) = self.stored_bucket(holding, scene) else {
            // A Bucket that an admin wrote, or an orphan from before its bucket was made, may name what is not there.
            // So may one whose name was found to be free on the wrong store.
            let may_lack_it = holding.is_given
                || holding.claims.len() > 1
                || holding.is_astray
                || self.has_lost_a_race(holding, scene);
            require!(may_lack_it && warning.is_some(), Stuck, "{} has no bucket on the store: {warning:?}", claim.key);
            return Ok(());
        };
        require!(!claim.finalizers.is_empty(), Stuck, "{} has no finalizer", claim.key);

        let class = scene.plan.class(&holding.class);
        let chosen_quota = claim.annotation(option::MAX_SIZE);
        // A class's default does not change a bucket that was there before, and a claim may only if it may write to it.
        let is_imported = bucket.maker.is_none() || holding.is_given;
        let is_limited = self.timeline.bucket_limit(&holding.latest, scene).is_some_and(|most| most != Mode::ReadWrite);
        let narrows_keys = scene.plan.api == Api::Obc && (class.has_prefix || class.keeps_versions);
        let may_choose = !(class.names_bucket || is_imported && (is_limited || narrows_keys));
        let quota = chosen_quota.or((class.has_quota && !is_imported).then_some(CLASS_QUOTA)).filter(|_| may_choose);
        let applied = bucket.settings.get(feature::MAX_BYTES).map(String::as_str);
        // What an earlier Bucket set on an adopted bucket is not this one's to turn off.
        let has_twin = self.holdings.iter().any(|other| other.latest.name == TWIN && other.backend == holding.backend);
        // One host can give up a setting just as the other writes it.
        let is_turned_off = bucket.maker.is_some() && !self.contested_settings.contains(&holding.backend);
        if (quota.is_some() || is_turned_off) && !has_twin {
            require!(applied == quota, Stuck, "the quota of {} is {applied:?}, not {quota:?}", claim.key);
            seen.extend(chosen_quota.map(|_| "quota"));
        }
        let is_keyless = scene.plan.api == Api::Obc && !matches!(self.due_to(claim, scene), Due::Key(_));
        let may_warn = wish.is_odd
            || holding.was_not_asked_for
            || holding.latest.is_deleting()
            || (class.locks && is_imported)
            || (!may_choose && chosen_quota.is_some())
            || (class.names_bucket && view::tells_of_idle_option(warning));
        require!(is_keyless || view::says_ready(claim), Stuck, "{} is not ready: {warning:?}", claim.key);
        require!(is_keyless || may_warn || warning.is_none(), Stuck, "{} still warns: {warning:?}", claim.key);
        Ok(())
    }

    /// Two Buckets were written for one name, because the host did not know that one of the writes had landed.
    fn has_lost_a_race(&self, holding: &Holding, scene: Scene<'_>) -> bool {
        let mut rivals = self.holdings.iter().filter(|rival| rival.backend == holding.backend);
        rivals
            .any(|rival| self.stored_bucket(rival, scene).is_some() && (rival.is_out_of_turn || holding.is_out_of_turn))
    }

    pub(super) fn stored_bucket<'a>(&self, holding: &Holding, scene: Scene<'a>) -> Option<&'a StoredBucket> {
        let bucket = scene.store.buckets.get(&holding.backend).filter(|bucket| !bucket.is_half_made())?;
        holding.stands_for(&holding.backend, bucket, scene.plan).then_some(bucket)
    }

    /// Whether what an unbound claim asks for is someone else's, or not there.
    fn is_denied_a_bucket(&self, claim: &Stored, scene: Scene<'_>) -> bool {
        let present = || self.holdings.iter().filter(|holding| !holding.is_gone);
        if let Some(name) = view::spec_text(claim, "existingBucketName") {
            return present().find(|holding| holding.latest.name == name).is_none_or(|holding| {
                let spec = &holding.latest.json["spec"];
                let reserved = spec.get("bucketClaim").unwrap_or(&spec["bucketClaimRef"]);
                let is_for_it = reserved["namespace"] == *claim.namespace && reserved["name"] == *claim.name;
                holding.latest.is_deleting()
                    || !holding.claims.is_empty()
                    || !(is_for_it || reserved["namespace"].is_null())
            });
        }
        let is_taken =
            |name: &str| scene.store.buckets.contains_key(name) || present().any(|held| held.backend == name);
        let class = Key::global(scene.plan.api.access_class(), view::class_of(claim).unwrap_or_default());
        let asked = self.timeline.class_limit(&class).zip(view::annotated_mode(claim));
        let asks_too_much = asked.is_some_and(|(most, mode)| !most.includes(mode));
        view::spec_text(claim, "bucketName").is_some_and(is_taken) || asks_too_much
    }
}
