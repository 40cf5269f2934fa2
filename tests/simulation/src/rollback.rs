//! A snapshot of etcd, and its restore under a host that keeps running.

use bucketwright_api::bucket_driver::Paused;

use crate::{
    checker::Verdict,
    plan::Rollback,
    time::{CALL_TIMEOUT, SECOND},
    users::Habit,
    world::World,
};

impl World {
    pub fn snapshot_and_restore(&mut self, rollback: Rollback) -> Verdict {
        // An earlier pause runs out first, or its end would end this one.
        self.wait(8 * SECOND)?;
        if rollback == Rollback::StoreStandsStill {
            self.pause_driver(Some(Paused::All));
            self.wait(2 * CALL_TIMEOUT)?;
        }
        self.trace(|| "--- a snapshot of etcd is taken".into());
        let (snapshot, ledger) = (self.cluster.snapshot(), self.checker.copy_ledger(&self.cluster));
        if rollback == Rollback::StoreMovesOn && self.random.bool() {
            self.pause_driver(Some(Paused::Deletes));
        }
        for _ in 0..self.random.u32(1..5) {
            let usual = self.any_habit();
            match self.pick([usual, usual, Habit::DeleteClaim, Habit::DeleteAccess]) {
                Habit::PauseDriver => {}
                habit => _ = self.act(habit),
            }
            self.pause_between_actions()?;
        }

        // A restore takes longer than a call that was decided on before it.
        self.cluster.is_down = true;
        self.wait(2 * CALL_TIMEOUT)?;
        self.trace(|| format!("--- etcd is restored: {rollback:?}"));
        self.saw("etcd restored under a live host");
        self.cluster.roll_back(snapshot);
        self.cluster.is_down = false;
        self.checker.note_rollback((rollback == Rollback::StoreStandsStill).then_some(ledger), &self.cluster);
        for id in self.hosts.keys().copied().collect::<Vec<_>>() {
            for kind in self.plan.watched_kinds() {
                // A watch from a version that is yet to come hangs until it counts as stalled.
                let longest = self.pick([10, SECOND, 30 * SECOND]);
                let delay = self.random.u64(..longest);
                self.stall_watch(id, kind, delay);
            }
        }
        self.pause_driver(None);
        self.collect_garbage();
        self.act_at_random(0..4)
    }
}
