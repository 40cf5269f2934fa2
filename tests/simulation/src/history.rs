//! The course of one history: a storm, a calm, a restart, perhaps a disaster, and then the end of everything.

use std::{mem, ops::Range};

use bucketwright_api::{
    Api, Kind,
    names::{admin, option, stored},
};
use serde_json::json;

use crate::{
    checker::{Checker, Verdict, require, view},
    cluster::remove,
    manifests,
    plan::{OUTSIDE_BUCKETS, Restore, Rollback},
    time::{LOCK_RETENTION, RECHECK_INTERVAL, ROTATE_EVERY, ROTATION_OVERLAP, SECOND, Time},
    users::{Habit, TWIN, WEAKENINGS},
    world::World,
};

/// Longer than any backoff, undo window and periodic check.
const TIME_TO_SETTLE: Time = 2 * RECHECK_INTERVAL;

/// Longer than a stalled watch, a backoff and a call together.
const TIME_TO_RETRY: Time = 75 * SECOND;

impl World {
    pub fn live_through(&mut self) -> Verdict {
        self.saw(self.plan.api.name());
        self.store.keys_expire = self.plan.keys_expire;
        OUTSIDE_BUCKETS.into_iter().for_each(|name| self.store.add_bucket(name, None, 5));
        self.apply_classes();
        if self.plan.starts_from_upstream {
            self.leave_upstream_objects();
        }
        self.start_host();

        self.is_stormy = true;
        self.act(Habit::Claim);
        self.act_at_random(3..20)?;
        if let Some(rollback) = self.plan.rollback {
            self.snapshot_and_restore(rollback)?;
        }
        self.settle()?;
        if self.plan.rollback == Some(Rollback::StoreMovesOn) {
            return Ok(());
        }
        self.stay_quiet()?;
        if let Some(restore) = self.plan.restore {
            self.restore_from_backup(restore)?;
        }
        self.tear_down()
    }

    pub fn act_at_random(&mut self, times: Range<u32>) -> Verdict {
        for _ in 0..self.random.u32(times) {
            self.pause_between_actions()?;
            let habit = self.any_habit();
            self.act(habit);
        }
        Ok(())
    }

    pub fn any_habit(&mut self) -> Habit {
        self.plan.habits[self.random.usize(..self.plan.habits.len())]
    }

    /// From within the host's next step to long after it has finished.
    pub fn pause_between_actions(&mut self) -> Verdict {
        let longest = self.pick([10, 60, 60, 200, 200, SECOND, 8 * SECOND]);
        let pause = self.random.u64(..longest);
        self.wait(pause)
    }

    fn settle(&mut self) -> Verdict {
        self.wait(2 * SECOND)?;
        self.trace(|| "--- faults end".into());
        self.is_stormy = false;
        self.apply_classes();
        self.confirm_store();
        if mem::take(&mut self.checker.is_obstructed) {
            // Nothing that a tenant does may keep a key alive that should end.
            let rotates = self.plan.classes.iter().any(|class| class.rotates);
            let (calm_since, wait) =
                (self.now, TIME_TO_RETRY + if rotates { ROTATE_EVERY + ROTATION_OVERLAP } else { 0 });
            self.checker.obstructed_until = Some(calm_since + wait);
            self.wait(wait)?;
            self.judge(|checker, scene| checker.check_despite_obstruction(calm_since, scene));
            self.trace(|| "--- tenants stop obstructing".into());
            self.stop_meddling();
            self.lift_misspelt_protections();
            self.correct_limits();
        }
        if self.plan.habits.contains(&Habit::Weaken) {
            self.wait(TIME_TO_RETRY)?;
            self.judge(Checker::check_further_claims);
            self.trace(|| "--- tenants take back what may have been refused".into());
            WEAKENINGS.into_iter().for_each(|(option, _)| self.lift(option));
            [option::KEY_PREFIX, option::FURTHER_CLAIMS].into_iter().for_each(|option| self.lift(option));
        }
        self.wait(TIME_TO_SETTLE + LOCK_RETENTION * Time::from(self.plan.classes[0].locks))?;
        if self.plan.has_budgets() {
            self.judge(Checker::check_nobody_waits_for_free_room);
            self.trace(|| "--- an admin lifts the budgets".into());
            self.lift_budgets();
            self.wait(TIME_TO_SETTLE)?;
        }
        self.judge(Checker::check_settled);
        self.wait(0)
    }

    fn stay_quiet(&mut self) -> Verdict {
        self.trace(|| "--- nothing is left to do".into());
        self.checker.expects_no_writes = true;
        self.wait(RECHECK_INTERVAL / 2)?;
        // A restart in the middle of a renewal has work to do.
        while self.is_busy() {
            self.wait(50)?;
        }
        self.leader().into_iter().for_each(|leader| self.kill_host(leader));
        self.start_host();
        self.wait(RECHECK_INTERVAL / 2)?;
        self.checker.expects_no_writes = false;
        Ok(())
    }

    /// As Velero does it: new UIDs, no status, no owner references, and in any order.
    fn restore_from_backup(&mut self, restore: Restore) -> Verdict {
        while self.is_busy() {
            self.wait(50)?;
        }
        // Backups leave out what is being deleted.
        if self.cluster.all().any(|object| object.is_deleting()) {
            return Ok(());
        }
        self.trace(|| format!("--- the cluster is lost, and restored: {restore:?}"));
        let ready = self.cluster.list(Kind::Claim(self.plan.api)).filter(|claim| view::says_ready(claim));
        // One that its tenant has since pointed at another's bucket comes back as a guest.
        let owed: Vec<_> = ready
            .filter(|claim| claim.annotation(option::SHARED_FROM).is_none())
            .filter_map(|claim| Some((claim.key.clone(), self.checker.bucket_of(&claim.uid)?.to_owned())))
            .collect();
        let unbound =
            self.cluster.list(Kind::Claim(Api::Obc)).filter(|claim| claim.annotation(stored::DRIVER).is_none());
        let unbound: Vec<_> = unbound.map(|claim| claim.uid.clone()).collect();
        self.leader().into_iter().for_each(|leader| self.kill_host(leader));
        let mut backup = self.cluster.wipe();
        self.checker.note_disaster(&self.cluster);
        self.wait(25 * SECOND)?;
        self.saw("restore");
        if restore == Restore::OtherCluster {
            (self.cluster_uid, self.checker.foreign_before) = ("second", Some(self.now));
        }

        self.is_stormy = true;
        self.start_host();
        backup.retain(|object| object.key.kind() != Kind::Event);
        self.random.shuffle(&mut backup);
        // The one limit of "any order": such a claim could take a name whose ObjectBucket is still to come.
        backup.sort_by_key(|object| unbound.contains(&object.uid));
        for object in backup {
            let mut manifest = object.json.clone();
            remove(&mut manifest["metadata"], "ownerReferences");
            let restored = self.create(&object.key, &manifest);
            if let Some(restored) = restored.filter(|_| matches!(object.key.kind(), Kind::Claim(_) | Kind::Access(_))) {
                self.checker.note_restored(&object.uid, &restored.uid);
            }
            self.pause_between_actions()?;
        }
        if restore == Restore::OtherCluster {
            self.wait(30 * SECOND)?;
            self.saw("takeover by another cluster");
            self.checker.foreign_before = None;
            self.driver_annotations.insert(admin::TAKE_OVER.into(), self.cluster_uid.into());
            self.announce_driver();
        }
        self.settle()?;
        for (claim, bucket) in owed {
            let has = self.cluster.get(&claim).and_then(|claim| self.checker.bucket_of(&claim.uid));
            require!(has == Some(&bucket), Stuck, "the restored {claim} has the bucket {has:?}, not {bucket}");
        }
        Ok(())
    }

    fn tear_down(&mut self) -> Verdict {
        let api = self.plan.api;
        self.trace(|| "--- tenants delete all that they have".into());
        self.is_stormy = true;
        let theirs = self.cluster.all().filter(|object| matches!(object.key.kind(), Kind::Claim(_) | Kind::Access(_)));
        let mut theirs: Vec<_> = theirs.map(|object| object.key.clone()).collect();
        self.random.shuffle(&mut theirs);
        for key in theirs {
            self.delete(&key);
            self.pause_between_actions()?;
        }
        self.settle()?;

        self.trace(|| "--- an admin deletes what was kept".into());
        self.lift(option::PROTECT);
        self.store.buckets.values_mut().for_each(|bucket| bucket.objects = 0);
        for key in self.cluster.list(Kind::Bucket(api)).map(|bucket| bucket.key.clone()).collect::<Vec<_>>() {
            // Two Buckets that each would destroy the same data wait for one another.
            let policy = manifests::policy(key.name() != TWIN);
            self.patch(&key, &json!({"spec": {manifests::policy_field(api): policy}}));
            self.delete(&key);
        }
        self.wait(TIME_TO_SETTLE / 2)?;
        self.settle_unmarked_buckets();
        // A restored record waits an hour for its access.
        self.wait(TIME_TO_SETTLE / 2 + 3600 * SECOND * Time::from(self.plan.restore.is_some()))?;
        self.judge(|checker, scene| checker.check_empty(scene));
        self.wait(0)
    }
}
