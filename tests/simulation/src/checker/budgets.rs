//! No namespace ever has more on the store than its budget, and no claim waits while there is room.

use std::collections::BTreeMap;

use bucketwright_api::{Kind, names::option};
use bucketwright_driver::feature;

use super::{Checker, Scene, Verdict, ledger::Holding, require, view};
use crate::{
    plan::{CLASS_QUOTA, SIZE_BUDGET},
    store::StoredBucket,
};

fn quota(bucket: &StoredBucket) -> Option<u64> {
    bucket.settings.get(feature::MAX_BYTES).map(|text| text.parse().unwrap())
}

impl Checker {
    fn namespace_of(&self, holding: &Holding) -> Option<&str> {
        Some(&self.wishes[holding.claims.last()?].first.namespace)
    }

    /// It leaves out what an admin has given to a namespace.
    pub fn check_budgets(&self, scene: Scene<'_>) -> Verdict {
        if self.is_ledger_void || !scene.plan.has_budgets() {
            return Ok(());
        }
        let mut taken = BTreeMap::<_, BTreeMap<&str, u64>>::new();
        for holding in self.holdings.iter().filter(|it| !it.is_gone && !it.is_given && it.claims.len() == 1) {
            let Some(bucket) = scene.store.buckets.get(&holding.backend) else { continue };
            if bucket.maker.as_ref() == holding.claims.first() {
                // One host can lower a quota just as the other writes it.
                let size = quota(bucket).filter(|_| !self.contested_settings.contains(&holding.backend));
                let own = taken.entry((&holding.class, self.namespace_of(holding))).or_default();
                own.insert(&holding.backend, size.unwrap_or(0));
            }
        }
        for ((name, namespace), buckets) in taken {
            let class = scene.plan.class(name);
            let fits = class.max_buckets.is_none_or(|most| buckets.len() as u64 <= most)
                && (!class.has_size_budget || buckets.values().sum::<u64>() <= SIZE_BUDGET);
            require!(fits, Overshoot, "{namespace:?} has {buckets:?} of {name}");
        }
        Ok(())
    }

    pub fn check_nobody_waits_for_free_room(&mut self, scene: Scene<'_>) -> Verdict {
        let usual: u64 = CLASS_QUOTA.parse().unwrap();
        for claim in scene.cluster.list(Kind::Claim(scene.plan.api)).filter(|_| !self.is_ledger_void) {
            let Some(warning) = view::warning_on(claim, scene.cluster).filter(|it| it.contains("when there is room"))
            else {
                continue;
            };
            let own = self.holding_of(&claim.uid);
            let name = own.map_or(view::class_of(claim).unwrap_or_default(), |own| &own.class);
            let is_other = |it: &&Holding| own.is_none_or(|own| own.latest.uid != it.latest.uid) && !it.is_gone;
            let others = self.holdings.iter().filter(is_other);
            let others: Vec<_> =
                others.filter(|it| it.class == name && self.namespace_of(it) == Some(&claim.namespace)).collect();
            let size = |it: &&Holding| scene.store.buckets.get(&it.backend).and_then(quota).unwrap_or(usual);
            let wanted = claim.annotation(option::MAX_SIZE).map_or(usual, |text| text.parse().unwrap());
            let class = scene.plan.class(name);
            let (is_full, what) = match warning.contains(option::NAMESPACE_MAX_SIZE) {
                true => (others.iter().map(size).sum::<u64>() + wanted > SIZE_BUDGET, "waits for bytes of a budget"),
                false => {
                    (class.max_buckets.is_some_and(|most| others.len() as u64 >= most), "waits for a place in a budget")
                }
            };
            require!(is_full, Stuck, "{} waits although there is room: {warning}", claim.key);
            self.seen.insert(what);
        }
        Ok(())
    }
}
