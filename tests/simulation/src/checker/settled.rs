//! What must hold once faults have ended and the host has had time.

use std::rc::Rc;

use bucketwright_api::{
    Api, Key, Kind,
    names::{admin, option},
    record::{AccessRecordSpec, Mode},
};
use bucketwright_driver::feature;

use super::{
    Checker, Scene, Verdict,
    ledger::Holding,
    require,
    view::{self, Request},
};
use crate::{
    cluster::Stored,
    manifests::TEMPLATE_KEY,
    plan::CLASS_QUOTA,
    store::StoredBucket,
    time::{KEY_LIFETIME, ROTATE_EVERY, SECOND},
};

/// What an access is owed.
enum Due {
    /// A working key, with these rights and in these Secrets, and no Warning.
    Key(Vec<(String, Mode, Key)>),
    /// It asks for more than it may have, and may keep what it had.
    Refusal,
    Nothing,
}

/// An orphan that is bound again looks as if it had been restored, so an unmarked bucket may be one that lost its mark.
fn needs_admin(holding: &Holding, scene: Scene<'_>) -> bool {
    holding.claims.len() > 1 && scene.store.buckets.get(&holding.backend).is_some_and(StoredBucket::is_half_made)
}

impl Checker {
    pub fn check_settled(&mut self, scene: Scene<'_>) -> Verdict {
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
            // One that was restored for an access that never got keys again has no owner to go with.
            Kind::Secret | Kind::ConfigMap if self.seen.contains("restore") => !object.owner_references.is_empty(),
            _ => object.json["data"]["password"].is_null(),
        });
        require!(left.is_none(), Leak, "{:?} is left", left.map(|object| &object.key));
        Ok(())
    }

    fn check_nothing_is_forgotten(&self, scene: Scene<'_>) -> Verdict {
        for (name, bucket) in scene.store.buckets.iter().filter(|(_, bucket)| bucket.maker.is_some()) {
            let was_let_go = |holding: &Holding| holding.is_deleted_by_admin && holding.has_ever_retained;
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
                let claim = view::record_on(object).and_then(|record| record.claim);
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

    fn check_bucket(&self, holding: &Holding, scene: Scene<'_>, seen: &mut Vec<&'static str>) -> Verdict {
        let bucket = &holding.latest;
        let claim = holding.claims.last();
        if claim.is_some_and(|claim| scene.cluster.with_uid(claim).is_some()) {
            return Ok(());
        }
        let says_why = view::warning_on(bucket, scene.cluster).is_some();
        if bucket.is_deleting() {
            require!(
                (self.is_kept_from_purge(holding, scene) || needs_admin(holding, scene)) && says_why,
                Stuck,
                "{} does not go",
                bucket.key
            );
        } else if holding.is_released {
            let awaits_claim = bucket.annotation(admin::RESTORE_TO).is_some() && says_why;
            require!(
                holding.has_ever_retained || awaits_claim,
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
        let holding = self.holding_of(&object.uid);
        let has_access = || {
            let records = scene.cluster.list(Kind::AccessRecord).map(|record| view::record_in(record));
            records.filter(|record| record.access.namespace == object.namespace).any(|record| {
                record.grants.iter().any(|grant| holding.is_some_and(|holding| holding.latest.name == grant.bucket))
            })
        };
        let excuses = [
            (view::is_held(object), "protected"),
            (holding.is_some_and(|holding| self.is_kept_from_purge(holding, scene)), "purge forbidden"),
            (holding.is_some_and(|holding| needs_admin(holding, scene)), "half-made orphan"),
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
            let may_lack_it = holding.is_given || holding.claims.len() > 1;
            require!(may_lack_it && warning.is_some(), Stuck, "{} has no bucket on the store: {warning:?}", claim.key);
            return Ok(());
        };
        require!(!claim.finalizers.is_empty(), Stuck, "{} has no finalizer", claim.key);

        let class = scene.plan.class(&holding.class);
        let chosen_quota = claim.annotation(option::MAX_SIZE);
        let quota = chosen_quota.or(class.has_quota.then_some(CLASS_QUOTA)).filter(|_| !class.names_bucket);
        let applied = bucket.settings.get(feature::MAX_BYTES).map(String::as_str);
        // What an earlier Bucket set on an adopted bucket is not this one's to turn off, and no class sets it.
        if chosen_quota.is_some() || (bucket.maker.is_some() && !holding.is_given) {
            require!(applied == quota, Stuck, "the quota of {} is {applied:?}, not {quota:?}", claim.key);
            seen.extend(chosen_quota.map(|_| "quota"));
        }
        let is_keyless = scene.plan.api == Api::Obc && !matches!(self.due_to(claim, scene), Due::Key(_));
        let may_warn = wish.is_odd || holding.latest.is_deleting() || (class.names_bucket && chosen_quota.is_some());
        require!(is_keyless || view::says_ready(claim), Stuck, "{} is not ready: {warning:?}", claim.key);
        require!(is_keyless || may_warn || warning.is_none(), Stuck, "{} still warns: {warning:?}", claim.key);
        Ok(())
    }

    fn stored_bucket<'a>(&self, holding: &Holding, scene: Scene<'a>) -> Option<&'a StoredBucket> {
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
                !holding.claims.is_empty() || !(is_for_it || reserved["namespace"].is_null())
            });
        }
        let is_taken =
            |name: &str| scene.store.buckets.contains_key(name) || present().any(|held| held.backend == name);
        let class = scene.plan.class(view::class_of(claim).unwrap_or_default());
        let asks_too_much =
            class.is_read_only && view::annotated_mode(claim).is_some_and(|mode| mode != Mode::ReadOnly);
        view::spec_text(claim, "bucketName").is_some_and(is_taken) || asks_too_much
    }

    /// Once an access has a record, its owner's edits of the spec change nothing.
    fn standing_requests(&self, access: &Stored, scene: Scene<'_>) -> (Vec<Request>, String) {
        let api = scene.plan.api;
        let mut requests = view::requests(access, api, self.holding_of(&access.uid).is_some());
        let Some(record) = view::record_of(&access.uid, scene.cluster) else {
            return (requests, view::class_of(access).unwrap_or_default().to_owned());
        };
        for (request, grant) in requests.iter_mut().zip(&record.grants) {
            request.claim = grant.claim.key(Kind::Claim(api));
            request.secret = Key::new(Kind::Secret, &access.namespace, &grant.secret);
        }
        (requests, record.terms.class)
    }

    fn due_to(&self, access: &Stored, scene: Scene<'_>) -> Due {
        let (requests, class) = self.standing_requests(access, scene);
        let of_class = scene.plan.class(&class).is_read_only.then_some(Mode::ReadOnly);
        let record = view::record_of(&access.uid, scene.cluster);
        let (mut rights, mut is_refused) = (Vec::new(), false);
        for (index, Request { claim, secret, mode }) in requests.into_iter().enumerate() {
            let Some(claim) = scene.cluster.get(&claim).filter(|claim| !claim.is_deleting()) else {
                return Due::Nothing;
            };
            let holding = self.holding_of(&claim.uid).filter(|holding| self.stored_bucket(holding, scene).is_some());
            // The keys to an orphan stay with it, even when a new claim has taken the name.
            let is_granted = |holding: &&Holding| {
                record.as_ref().is_none_or(|record| record.grants[index].backend.name == holding.backend)
            };
            let Some(holding) = holding.filter(is_granted) else { return Due::Nothing };
            let consent = view::consent(claim).filter(|_| claim.namespace != access.namespace).map(|(_, most)| most);
            if claim.namespace != access.namespace && consent.is_none() {
                return Due::Nothing;
            }
            let lender = scene.plan.class(&holding.class);
            let of_lender = (lender.names_bucket && lender.is_read_only).then_some(Mode::ReadOnly);
            let limits = || [of_class, consent, of_lender].into_iter().flatten();
            let mode = mode.or(limits().find(|most| *most != Mode::ReadWrite)).unwrap_or(Mode::ReadWrite);
            let is_taken = scene.cluster.get(&secret).is_some_and(|secret| !secret.is_owned_by(&access.uid));
            is_refused |= is_taken || !limits().all(|most| most.includes(mode));
            rights.push((holding.backend.clone(), mode, secret));
        }
        if is_refused { Due::Refusal } else { Due::Key(rights) }
    }

    fn check_access(&self, access: &Stored, scene: Scene<'_>, seen: &mut Vec<&'static str>) -> Verdict {
        let (wish, warning) = (&self.wishes[&access.uid], view::warning_on(access, scene.cluster));
        let who = format!("{} ({})", access.key, access.uid);
        self.check_rights_still_stand(access, scene)?;
        let rights = match self.due_to(access, scene) {
            Due::Key(rights) => rights,
            Due::Refusal => {
                require!(warning.is_some(), Stuck, "{who} does not say why it is refused");
                seen.push("access refused");
                return Ok(());
            }
            Due::Nothing => return Ok(()),
        };
        require!(view::says_ready(access), Stuck, "{who} is not ready: {warning:?}");
        let is_claim = scene.plan.api == Api::Obc && self.holding_of(&access.uid).is_some();
        require!(is_claim || wish.is_odd || warning.is_none(), Stuck, "{who} still warns: {warning:?}");
        require!(!access.finalizers.is_empty(), Stuck, "{who} has no finalizer");

        let class = scene.plan.class(&self.standing_requests(access, scene).1);
        for (bucket, mode, place) in rights {
            let secret = scene.cluster.get(&place);
            let id = secret.and_then(|secret| view::key_in(secret)).unwrap_or_default();
            let (Some(secret), Some((account, key))) = (secret, scene.store.sign_in(&id, scene.now)) else {
                return Err(super::Violation::Stuck(format!("{who} has no working key in {place}")));
            };
            let right = (bucket, mode);
            require!(account.rights.contains(&right), Stuck, "{id} of {who} has {:?}, not {right:?}", account.rights);
            require!(account.keys.len() == 1, Leak, "the account of {id} has further keys");
            let config_map = scene.cluster.get(&Key::new(Kind::ConfigMap, &access.namespace, &access.name));
            let named = match scene.plan.api {
                Api::Obc => config_map.and_then(|map| map.json["data"]["BUCKET_NAME"].as_str().map(Into::into)),
                _ => view::secret_value(secret, "BUCKET_NAME"),
            };
            require!(named.as_ref() == Some(&right.0), Stuck, "{who} tells applications of the bucket {named:?}");
            let rendered = view::secret_value(secret, TEMPLATE_KEY);
            require!(
                rendered == class.has_template.then(|| id.clone()),
                Stuck,
                "{place} has the template {rendered:?}"
            );

            let asked_at = wish.rotation_asked_at;
            require!(asked_at.is_none_or(|time| time <= key.issued_at), Stuck, "{who} was not rotated on demand");
            let age = scene.now - key.issued_at;
            require!(!class.rotates || age <= ROTATE_EVERY + SECOND, Stuck, "{who} was not rotated on schedule");
            let first = self.publications.iter().find(|known| known.access == access.uid);
            let is_renewed = scene.plan.keys_expire && first.is_some_and(|first| first.at + KEY_LIFETIME < scene.now);
            let features = [
                (mode == Mode::ReadOnly, "read-only key"),
                (mode == Mode::WriteOnly, "write-only key"),
                (class.has_template, "Secret template"),
                (asked_at.is_some(), "rotation on demand"),
                (class.rotates, "rotation on schedule"),
                (is_renewed, "expiring key renewed"),
                (account.rights.len() > 1, "one key for two buckets"),
                (access.annotation(option::SHARED_FROM).is_some(), "shared bucket"),
            ];
            seen.extend(features.into_iter().filter(|(applies, _)| *applies).map(|(_, feature)| feature));
        }
        Ok(())
    }

    /// Every key that an access was ever given, and that still works, is within what is allowed now.
    fn check_rights_still_stand(&self, access: &Stored, scene: Scene<'_>) -> Verdict {
        let due = self.due_to(access, scene);
        for known in self.publications.iter().filter(|known| known.access == access.uid) {
            let Some((account, _)) = scene.store.sign_in(&known.key, scene.now) else { continue };
            for (name, mode) in &account.rights {
                let allows = |holding: &Holding| {
                    let Some(uid) = holding.claims.last().filter(|_| !holding.is_released) else { return false };
                    let consent = scene.cluster.with_uid(uid).and_then(|claim| view::consent(claim));
                    self.wishes[uid].first.namespace == access.namespace
                        || consent.is_some_and(|(_, most)| most.includes(*mode))
                };
                let mut holdings = self.holdings.iter().filter(|holding| !holding.is_gone && holding.backend == *name);
                require!(holdings.any(allows), Trespass, "{} of {} still opens {name}", known.key, access.key);
                if let Due::Key(rights) = &due {
                    let is_within = rights.iter().any(|(bucket, most, _)| bucket == name && most.includes(*mode));
                    require!(is_within, Trespass, "{} of {} still has {mode:?} on {name}", known.key, access.key);
                }
            }
        }
        Ok(())
    }
}
