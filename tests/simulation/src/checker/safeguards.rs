//! A class has the last word on a key's prefix and versions, and on the settings that expose or destroy data.

use bucketwright_api::{Api, Kind, names::option, record::Mode};
use bucketwright_driver::{Pairs, feature};
use serde_json::Value;

use super::{Checker, Scene, Verdict, require, view};
use crate::{
    plan::{CLASS_EXPIRY_DAYS, CLASS_PREFIX, Class},
    store::StoredAccount,
};

fn prefix_in(extras: &[String]) -> &str {
    extras.iter().find_map(|extra| extra.strip_prefix("prefix:")).unwrap_or_default()
}

impl Checker {
    /// The host is about to give this account a key.
    pub(super) fn check_scope(&mut self, account: &StoredAccount, scene: Scene<'_>) -> Verdict {
        let versions = self.timeline.keys(scene.plan.api.access()).flat_map(|key| self.timeline.ever(key));
        // A tenant may use any class, so each that the access has named will do.
        let named = versions.filter(|access| access.uid == account.maker).filter_map(view::class_of);
        let classes: Vec<_> = named.map(|name| scene.plan.class(name)).collect();
        let all = |has: fn(&Class) -> bool| !classes.is_empty() && classes.iter().all(|class| has(class));
        for ((name, mode), extras) in account.rights.iter().zip(&account.extras) {
            if all(|class| class.has_prefix) {
                require!(prefix_in(extras).starts_with(CLASS_PREFIX), Trespass, "a key leaves its prefix of {name}");
                self.seen.insert("key to a prefix");
            }
            if all(|class| class.keeps_versions) && *mode != Mode::ReadOnly {
                let keeps = extras.iter().any(|extra| extra == feature::KEEP_VERSIONS);
                require!(keeps, Trespass, "a key may destroy versions in {name}");
                self.seen.insert("key that keeps versions");
            }
        }
        Ok(())
    }

    /// Faults have ended. Beyond its first bucket, a key opens only those of claims that its access lists now.
    pub fn check_further_claims(&mut self, scene: Scene<'_>) -> Verdict {
        if self.is_ledger_void || scene.plan.api == Api::CosiV1alpha2 {
            return Ok(());
        }
        for known in &self.publications {
            let Some((account, _)) = scene.store.sign_in(&known.key, scene.now) else { continue };
            let Some(access) = scene.cluster.with_uid(&known.access) else { continue };
            let listed = access.annotation(option::FURTHER_CLAIMS);
            let claim = listed.and_then(|name| scene.cluster.get(&scene.plan.claim_key(&access.namespace, name)));
            let holding = claim.and_then(|claim| self.holding_of(&claim.uid));
            for (name, _) in account.rights.iter().skip(1) {
                let is_listed = holding.is_some_and(|holding| holding.backend == *name);
                require!(is_listed, Trespass, "{} of {} still opens {name}", known.key, access.key);
            }
            if account.rights.len() > 1 {
                self.seen.insert("key to a further claim");
            }
        }
        Ok(())
    }

    /// The host is about to change the settings of the bucket `name`.
    pub(super) fn check_settings(&mut self, name: &str, changes: &Pairs, scene: Scene<'_>) -> Verdict {
        let holdings: Vec<_> = self.holdings.iter().filter(|it| !it.is_gone && it.backend == name).collect();
        let ([holding], false) = (&holdings[..], self.is_ledger_void) else { return Ok(()) };
        let (class, is_ours) = (scene.plan.class(&holding.class), !holding.is_given);
        let change = |key: &str| changes.get(key).map(String::as_str);
        if change(feature::PUBLIC_READ) == Some("true") {
            let was_asked = holding.claims.iter().any(|uid| {
                let mut versions =
                    self.timeline.keys(Kind::Claim(scene.plan.api)).flat_map(|key| self.timeline.ever(key));
                versions.any(|claim| claim.uid == *uid && claim.annotation(option::PUBLIC_READ).is_some())
            });
            require!(class.allows_public_reads && was_asked, Trespass, "{name} is made public");
            self.seen.insert("public reads");
        }
        if let Some(rules) = change(feature::LIFECYCLE).filter(|_| class.has_lifecycle && is_ours) {
            let rules: Vec<Value> = serde_json::from_str(rules).unwrap_or_default();
            let days = rules.iter().filter_map(|rule| rule["expireDays"].as_u64()).min();
            require!(days.is_none_or(|days| days >= CLASS_EXPIRY_DAYS), WrongDelete, "{name} expires in {days:?} days");
            self.seen.insert("class's lifecycle rule");
        }
        if let Some(lock) = change(feature::OBJECT_LOCK) {
            require!(class.locks && lock == "governance:1", WrongDelete, "the lock of {name} is set to {lock:?}");
            self.seen.insert("object lock");
        }
        if change(feature::VERSIONING) == Some("") {
            let keeps = |account: &StoredAccount| {
                let mut rights = account.rights.iter().zip(&account.extras);
                !account.keys.is_empty()
                    && rights.any(|((bucket, _), extras)| {
                        bucket == name && extras.iter().any(|it| it == feature::KEEP_VERSIONS)
                    })
            };
            let is_needed = scene.store.accounts.values().any(keeps) && scene.now > self.two_leaders_until;
            require!(!is_needed, WrongDelete, "{name} stops keeping versions under a key that must not destroy any");
        }
        Ok(())
    }
}
