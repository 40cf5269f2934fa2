//! What one history is made of. Each draws its own few faults and habits, so that rare ones get to dominate some.

use bucketwright_api::{Api, Key, Kind};
use fastrand::Rng;

use crate::{
    time::{LOCK_RETENTION, Time, UNDO_WINDOW},
    users::Habit,
};

/// `a-b/c` and `a/b-c` spell the same ObjectBucket name.
pub const NAMESPACES: [&str; 2] = ["a", "a-b"];
pub const CLAIM_NAMES: [&str; 2] = ["b-c", "c"];
pub const CLASS_NAMES: [&str; 2] = ["gold", "iron"];
pub const DRIVER: &str = "model.example.com";
/// It reaches the same store by another name.
pub const OTHER_DRIVER: &str = "other.example.com";
/// Buckets that hold data before the history begins.
pub const OUTSIDE_BUCKETS: [&str; 2] = ["archive", "commons"];
pub const CLASS_QUOTA: &str = "1000";
/// Room for one bucket with the class's quota, and one with a lower.
pub const SIZE_BUDGET: u64 = 1700;
pub const CLASS_PREFIX: &str = "team/";
pub const CLASS_EXPIRY_DAYS: u64 = 30;

#[derive(Debug)]
pub struct Plan {
    pub api: Api,
    pub keeps_conditions: bool,
    pub shows_summaries: bool,
    /// As NooBaa's schema does.
    pub prunes_claim_ref: bool,
    pub has_opaque_ids: bool,
    pub keys_expire: bool,
    pub starts_from_upstream: bool,
    pub restore: Option<Restore>,
    pub rollback: Option<Rollback>,
    pub classes: [Class; 2],
    pub faults: Faults,
    pub habits: Vec<Habit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restore {
    SameCluster,
    OtherCluster,
}

/// What the store does between a snapshot of etcd and its restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollback {
    /// Nothing, because the drivers are paused. So the snapshot is still true, and every promise holds.
    StoreStandsStill,
    /// Records are lost with the restore, so only the promises about rights and data hold.
    StoreMovesOn,
}

/// A bucket class, and the access class of the same name.
#[derive(Debug, Default)]
pub struct Class {
    pub deletes: bool,
    pub has_undo_window: bool,
    pub forbids_purge: bool,
    pub has_quota: bool,
    pub rotates: bool,
    pub is_read_only: bool,
    pub has_template: bool,
    pub names_bucket: bool,
    pub adopts_existing: bool,
    pub has_other_driver: bool,
    pub max_buckets: Option<u64>,
    pub has_size_budget: bool,
    pub has_prefix: bool,
    pub keeps_versions: bool,
    pub is_versioned: bool,
    pub allows_public_reads: bool,
    pub has_lifecycle: bool,
    pub locks: bool,
}

impl Class {
    /// How long data outlives its claim, in a bucket that has object lock or in one that has none.
    pub fn window(&self, is_lockable: bool) -> Option<Time> {
        (self.locks && is_lockable).then_some(LOCK_RETENTION).or(self.has_undo_window.then_some(UNDO_WINDOW))
    }
}

/// Chances in a thousand.
#[derive(Debug, Default)]
pub struct Faults {
    /// For each write, to the cluster or the store.
    pub crash: u32,
    pub second_leader: u32,
    pub rival_write: u32,
    /// For each request.
    pub api_failure: u32,
    pub store_failure: u32,
    pub slow_request: u32,
    /// For each watch event.
    pub lag: u32,
    pub broken_watch: u32,
}

impl Plan {
    pub fn draw(random: &mut Rng) -> Self {
        let api = Api::ALL[random.usize(..Api::ALL.len())];
        let is_obc = api == Api::Obc;
        let mut one_in = |n: u32| random.u32(..n) == 0;
        let is_hostile = one_in(3);
        let seldom = if is_hostile { 2 } else { 4 };
        let mut class = |is_second: bool| Class {
            deletes: !one_in(if is_second { 2 } else { 8 }),
            has_undo_window: one_in(5),
            forbids_purge: one_in(6),
            has_quota: one_in(4),
            rotates: one_in(10),
            is_read_only: is_second && one_in(seldom),
            has_template: one_in(8),
            names_bucket: is_obc && is_second && one_in(seldom),
            adopts_existing: is_obc && one_in(6),
            has_other_driver: is_second && one_in(6),
            ..Class::default()
        };
        let classes = [class(false), class(true)];
        let mut chance = |one_in: u32, most: u32| if random.u32(..one_in) == 0 { random.u32(1..=most) } else { 0 };
        let faults = Faults {
            crash: chance(2, 80),
            second_leader: chance(4, 40),
            rival_write: chance(3, 200),
            api_failure: chance(2, 150),
            store_failure: chance(2, 200),
            slow_request: chance(2, 200),
            lag: chance(2, 300),
            broken_watch: chance(3, 100),
        };
        let keeps_conditions = random.bool();
        let mut plan = Self {
            api,
            keeps_conditions,
            shows_summaries: false,
            prunes_claim_ref: is_obc && !keeps_conditions && random.bool(),
            has_opaque_ids: random.u32(..4) == 0,
            keys_expire: random.u32(..12) == 0,
            starts_from_upstream: api != Api::CosiV1alpha2 && random.u32(..8) == 0,
            restore: [Restore::SameCluster, Restore::OtherCluster].get(random.usize(..20)).copied(),
            rollback: [Rollback::StoreStandsStill, Rollback::StoreMovesOn].get(random.usize(..16)).copied(),
            classes,
            faults,
            habits: Habit::draw(random, is_hostile),
        };
        // A wrong clock does its worst to an undo window.
        plan.classes[0].has_undo_window |= plan.habits.contains(&Habit::SkewClock);
        plan
    }

    /// Adds budgets, revocations on demand and summaries. It draws from a source of its own.
    pub fn share_among_teams(&mut self, random: &mut Rng) {
        self.shows_summaries = true;
        for class in self.classes.iter_mut().filter(|class| !class.names_bucket) {
            class.max_buckets = [Some(1), Some(1), Some(2), None][random.usize(..4)];
            class.has_size_budget = class.max_buckets != Some(1) && random.u32(..4) > 0;
            class.has_quota |= class.has_size_budget;
        }
        self.habits.extend([Habit::Claim, Habit::Rush, Habit::Rush, Habit::ChangeQuota, Habit::Revoke]);
    }

    /// Adds narrower keys and the settings that bear on data, and tenants who try to get round them.
    pub fn add_safeguards(&mut self, random: &mut Rng, locks: bool) {
        // A bucket that was there before is not versioned, and would get no such key.
        let are_all_new = !self.starts_from_upstream
            && !self.habits.iter().any(|habit| matches!(habit, Habit::NameBucket | Habit::ImportTwin))
            && !self.classes.iter().any(|class| class.names_bucket);
        for class in self.classes.iter_mut().filter(|class| !class.names_bucket) {
            [class.has_prefix, class.allows_public_reads, class.has_lifecycle] = [(); 3].map(|()| random.bool());
            (class.is_versioned, class.keeps_versions) = (are_all_new, are_all_new && random.bool());
        }
        if locks {
            // A day of renewals would take too long.
            self.keys_expire = false;
            self.classes.iter_mut().for_each(|class| class.rotates = false);
            self.classes[0].locks = true;
        }
        self.habits.extend([Habit::Weaken, Habit::Weaken, Habit::ChangePrefix, Habit::ChangePrefix]);
        self.habits.extend([Habit::ListFurtherClaim; 3]);
    }

    pub fn has_budgets(&self) -> bool {
        self.classes.iter().any(|class| class.max_buckets.is_some() || class.has_size_budget)
    }

    /// A class that does not exist has no options.
    pub fn class(&self, name: &str) -> &Class {
        const NONE: Class = Class {
            deletes: false,
            has_undo_window: false,
            forbids_purge: false,
            has_quota: false,
            rotates: false,
            is_read_only: false,
            has_template: false,
            names_bucket: false,
            adopts_existing: false,
            has_other_driver: false,
            max_buckets: None,
            has_size_budget: false,
            has_prefix: false,
            keeps_versions: false,
            is_versioned: false,
            allows_public_reads: false,
            has_lifecycle: false,
            locks: false,
        };
        CLASS_NAMES.iter().position(|known| *known == name).map_or(&NONE, |index| &self.classes[index])
    }

    pub fn renews_keys(&self) -> bool {
        self.keys_expire || self.classes.iter().any(|class| class.rotates)
    }

    pub fn watched_kinds(&self) -> Vec<Kind> {
        let mut kinds = self.api.kinds();
        kinds.extend([Kind::AccessRecord, Kind::Secret, Kind::ConfigMap, Kind::Event]);
        kinds
    }

    pub fn claim_key(&self, namespace: &str, name: &str) -> Key {
        Key::new(Kind::Claim(self.api), namespace, name)
    }
}
