//! Which keys must work, and which must not, once faults have ended and the host has had time.

use bucketwright_api::{
    Api, Key, Kind,
    names::option,
    record::{Grant, Mode},
};

use super::{
    Checker, Scene, Verdict,
    ledger::Holding,
    require,
    view::{self, Request},
};
use crate::{
    cluster::Stored,
    driver::name_on_store,
    manifests::{TEMPLATE_KEY, driver_of},
    store::AccessKey,
    time::{KEY_LIFETIME, ROTATE_EVERY, SECOND, Time},
};

/// What an access is owed.
pub(super) enum Due {
    /// A working key, with these rights and in these Secrets, and no Warning.
    Key(Vec<(String, Mode, Key)>),
    /// It asks for more than it may have, and may keep what it had.
    Refusal,
    Nothing,
}

impl Checker {
    /// Faults have ended, but tenants still do what they can to keep their keys.
    pub fn check_despite_obstruction(&self, calm_since: Time, scene: Scene<'_>) -> Verdict {
        if self.is_ledger_void {
            return Ok(());
        }
        for known in self.publications.iter().filter(|known| known.at < calm_since) {
            let Some(record) = view::record_of(&known.access, scene.cluster) else { continue };
            let class = Key::global(scene.plan.api.access_class(), &record.terms.class);
            // While the class or the bucket is in doubt no new key can be had, which is not the holder's doing.
            let is_due = scene.plan.class(class.name()).rotates && !self.has_lost_a_right(&known.access, scene);
            let is_live = scene.store.sign_in(&known.key, scene.now).is_some();
            require!(!is_due || !is_live, Trespass, "{} of {} has escaped its rotation", known.key, known.access);
        }
        self.timeline.check_live_keys(scene)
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

    pub(super) fn due_to(&self, access: &Stored, scene: Scene<'_>) -> Due {
        let (requests, class) = self.standing_requests(access, scene);
        let of_class = self.timeline.class_limit(&Key::global(scene.plan.api.access_class(), &class));
        let record = view::record_of(&access.uid, scene.cluster);
        let (mut rights, mut is_refused) = (Vec::new(), false);
        for (index, Request { claim, secret, mode }) in requests.into_iter().enumerate() {
            let Some(claim) = scene.cluster.get(&claim).filter(|claim| !claim.is_deleting()) else {
                return Due::Nothing;
            };
            let holding = self.holding_of(&claim.uid).filter(|holding| self.stored_bucket(holding, scene).is_some());
            // The keys to an orphan stay with it, even when a new claim has taken the name.
            let is_granted = |holding: &&Holding| {
                let is_its = |grant: &Grant| {
                    grant.bucket == holding.latest.name && name_on_store(&grant.backend.name, None) == holding.backend
                };
                record.as_ref().is_none_or(|record| record.grants.get(index).is_some_and(is_its))
            };
            let Some(holding) = holding.filter(is_granted) else { return Due::Nothing };
            let consent = view::consent(claim).filter(|_| claim.namespace != access.namespace).map(|(_, most)| most);
            if claim.namespace != access.namespace && consent.is_none() {
                return Due::Nothing;
            }
            let driver = view::record_on(&holding.latest).map(|record| record.home.driver.as_str());
            is_refused |= driver != Some(driver_of(scene.plan.class(&class)));
            let of_bucket = self.timeline.bucket_limit(&holding.latest, scene);
            let limits = || [of_class, consent, of_bucket].into_iter().flatten();
            let mode = mode.or(limits().find(|most| *most != Mode::ReadWrite)).unwrap_or(Mode::ReadWrite);
            let is_taken = scene.cluster.get(&secret).is_some_and(|secret| !secret.is_owned_by(&access.uid));
            is_refused |= is_taken || !limits().all(|most| most.includes(mode));
            rights.push((holding.backend.clone(), mode, secret));
        }
        if is_refused { Due::Refusal } else { Due::Key(rights) }
    }

    pub(super) fn check_access(&self, access: &Stored, scene: Scene<'_>, seen: &mut Vec<&'static str>) -> Verdict {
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
        let has_idle_quota = access.annotation(option::MAX_SIZE).is_some() && view::tells_of_idle_option(warning);
        require!(
            is_claim || wish.is_odd || has_idle_quota || warning.is_none(),
            Stuck,
            "{who} still warns: {warning:?}"
        );
        require!(!access.finalizers.is_empty(), Stuck, "{who} has no finalizer");

        let class = scene.plan.class(&self.standing_requests(access, scene).1);
        for (bucket, mode, place) in rights {
            let secret = scene.cluster.get(&place);
            let id = secret.and_then(|secret| view::key_in(secret)).unwrap_or_default();
            let (Some(secret), Some((account, key))) = (secret, scene.store.sign_in(&id, scene.now)) else {
                return Err(super::Violation::Stuck(format!("{who} has no working key in {place}")));
            };
            let right = (bucket, mode);
            let has_it = account.rights.contains(&right) || self.is_presumed_right(key, access, scene);
            require!(has_it, Stuck, "{id} of {who} has {:?}, not {right:?}", account.rights);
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

    /// The host can't know what an inherited key may do, and takes the first limit that it sees for a description of it.
    fn is_presumed_right(&self, key: &AccessKey, access: &Stored, scene: Scene<'_>) -> bool {
        let has_asked = self.wishes[&access.uid].was_narrowed;
        key.is_upstreams() && (has_asked || self.has_lost_a_right(&access.uid, scene))
    }

    /// Every key that an access was ever given, and that still works, is within what is allowed now.
    fn check_rights_still_stand(&self, access: &Stored, scene: Scene<'_>) -> Verdict {
        let due = self.due_to(access, scene);
        for known in self.publications.iter().filter(|known| known.access == access.uid) {
            let Some((account, key)) = scene.store.sign_in(&known.key, scene.now) else { continue };
            let revoked_at = access.annotation(option::REVOKE).map_or(0, |time| time.parse().unwrap());
            require!(key.issued_at >= revoked_at, Trespass, "{} of {} has outlived a revoke", known.key, access.key);
            for (name, mode) in &account.rights {
                let allows = |holding: &Holding| {
                    let Some(uid) = holding.claims.last().filter(|_| !holding.is_released) else { return false };
                    let consent = scene.cluster.with_uid(uid).and_then(|claim| view::consent(claim));
                    self.wishes[uid].first.namespace == access.namespace
                        || consent.is_some_and(|(_, most)| most.includes(*mode))
                };
                let mut holdings = self.holdings.iter().filter(|holding| !holding.is_gone && holding.backend == *name);
                require!(holdings.any(allows), Trespass, "{} of {} still opens {name}", known.key, access.key);
                if let Due::Key(rights) = &due
                    && !self.is_presumed_right(key, access, scene)
                {
                    let is_within = rights.iter().any(|(bucket, most, _)| bucket == name && most.includes(*mode));
                    require!(is_within, Trespass, "{} of {} still has {mode:?} on {name}", known.key, access.key);
                }
            }
        }
        Ok(())
    }
}
