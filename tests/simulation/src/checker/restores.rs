//! What becomes of the ledger when the cluster is restored from a backup or a snapshot.

use std::{collections::BTreeMap, mem};

use super::{
    Checker,
    ledger::{Holding, Publication, Wish},
};
use crate::cluster::ApiServer;

pub struct Ledger {
    serial: u64,
    wishes: BTreeMap<String, Wish>,
    holdings: Vec<Holding>,
    publications: Vec<Publication>,
}

impl Checker {
    /// Every object has been lost at once, finalizers or not.
    pub fn note_disaster(&mut self, cluster: &ApiServer) {
        self.timeline.note_all(cluster);
        self.wishes.values_mut().for_each(|wish| wish.is_stripped |= wish.deleted_at.is_none());
        self.holdings.iter_mut().for_each(|holding| holding.is_gone = true);
    }

    pub fn note_restored(&mut self, old_uid: &str, new_uid: &str) {
        // One that was refused before may be refused again.
        let had_bucket = self.holdings.iter().any(|holding| holding.claims.iter().any(|claim| claim == old_uid));
        if self.wishes[old_uid].is_odd || !had_bucket {
            self.excuse(new_uid);
        }
    }

    pub fn copy_ledger(&self, cluster: &ApiServer) -> Ledger {
        Ledger {
            serial: cluster.serial,
            wishes: self.wishes.clone(),
            holdings: self.holdings.clone(),
            publications: self.publications.clone(),
        }
    }

    /// `ledger` is that of the snapshot, if the store has stood still since.
    pub fn note_rollback(&mut self, ledger: Option<Ledger>, cluster: &ApiServer) {
        self.timeline.note_all(cluster);
        // The host forgets all that it remembered, as in a crash.
        self.crashed_at = Some(cluster.now);
        let Some(Ledger { serial, mut wishes, holdings, publications }) = ledger else {
            self.is_ledger_void = true;
            return;
        };
        // What was made after the snapshot has vanished, and the host may still have it cached.
        for wish in self.wishes.values_mut() {
            (wish.deleted_at, wish.is_stripped) = (Some(cluster.now), true);
        }
        // To a host that had seen a later edit, the restore is one more edit.
        for restored in cluster.all() {
            let Some(wish) = wishes.get_mut(&restored.uid) else { continue };
            wish.is_odd |= self.wishes.get(&restored.uid).is_some_and(|undone| undone.is_odd);
            for undone in self.timeline.since(&restored.key, serial).flatten().filter(|it| it.uid == restored.uid) {
                wish.note_consent(undone);
                wish.note_narrowing(undone, restored);
            }
        }
        self.wishes.extend(wishes);
        self.undone_holdings = mem::replace(&mut self.holdings, holdings);
        // Holdings are only ever added, so the two lists begin alike.
        for (holding, undone) in self.holdings.iter_mut().zip(&self.undone_holdings) {
            holding.undone_claims = undone.claims[holding.claims.len()..].to_vec();
        }
        self.publications = publications;
    }
}
