//! What tenants and admins do, wisely or not.

mod admins;
mod kubectl;
mod meddling;
mod protection;
mod tenants;

use bucketwright_api::{Api, Key, Kind, bucket_driver::Paused, names::option};
use fastrand::Rng;
use serde_json::json;

pub use self::admins::TWIN;
use self::tenants::is_adopted;
use crate::{
    checker::view,
    manifests,
    plan::{CLAIM_NAMES, CLASS_NAMES, NAMESPACES},
    time::SECOND,
    world::World,
};

pub const WEAKENINGS: [(&str, &str); 4] = [
    (option::PUBLIC_READ, "true"),
    (option::LIFECYCLE, "prefix=logs/ expire=1d"),
    (option::VERSIONING, "false"),
    (option::OBJECT_LOCK, "compliance:9d"),
];
const ACCESS_NAMES: [&str; 2] = ["app", "job"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Habit {
    Claim,
    Access,
    DeleteClaim,
    DeleteAccess,
    Recreate,
    WriteData,
    NameBucket,
    Forge,
    EditSpec,
    Replace,
    DeleteSecret,
    TakeSecretName,
    Rotate,
    ChangeMode,
    ChangeQuota,
    Share,
    Unshare,
    Protect,
    Pause,
    DeleteNamespace,
    DeleteBucket,
    ChangePolicy,
    RestoreBucket,
    DeleteClass,
    PauseDriver,
    Crash,
    Meddle,
    Squat,
    EditSecret,
    Oversize,
    RefuseWrites,
    Misprotect,
    LimitClass,
    LimitBucket,
    MoveStore,
    ImportTwin,
    SkewClock,
    Rush,
    Revoke,
    Weaken,
    ChangePrefix,
    ListFurtherClaim,
}

impl Habit {
    pub fn draw(random: &mut Rng, is_hostile: bool) -> Vec<Self> {
        use Habit::*;
        let optional: [&[Self]; 19] = [
            &[Recreate, Recreate],
            &[NameBucket, NameBucket, NameBucket],
            &[Forge],
            &[EditSpec, EditSpec],
            &[Replace, Replace],
            &[DeleteSecret, DeleteSecret, DeleteSecret],
            &[TakeSecretName],
            &[Rotate, Rotate, Rotate],
            &[ChangeMode, ChangeMode],
            &[ChangeQuota, ChangeQuota],
            &[Share, Share, Share, Unshare, Unshare],
            &[Protect],
            &[Pause],
            &[DeleteNamespace],
            &[DeleteBucket],
            &[ChangePolicy],
            &[DeleteClaim, RestoreBucket, RestoreBucket],
            &[DeleteClass, PauseDriver],
            &[Crash],
        ];
        let mut habits = vec![Claim, Claim, Access, Access, DeleteClaim, DeleteAccess, WriteData, WriteData];
        let mishaps: [&[Self]; 5] =
            [&[Misprotect], &[LimitClass, LimitBucket], &[MoveStore], &[ImportTwin, DeleteClaim], &[SkewClock]];
        let hostile: [&[Self]; 7] = [
            &[Squat, Squat, Squat],
            &[EditSecret],
            &[Oversize],
            &[RefuseWrites],
            &[Pause],
            &[LimitClass, LimitClass, LimitBucket],
            &[Share, Share, Unshare],
        ];
        habits.extend(optional.into_iter().filter(|_| random.u32(..if is_hostile { 10 } else { 4 }) == 0).flatten());
        habits.extend(mishaps.into_iter().filter(|_| random.u32(..6) == 0).flatten());
        if is_hostile {
            habits.extend([Meddle; 3]);
            habits.extend(hostile.into_iter().filter(|_| random.bool()).flatten());
        }
        habits
    }
}

impl World {
    /// Does nothing if there is nothing to do it to.
    pub fn act(&mut self, habit: Habit) -> Option<()> {
        let api = self.plan.api;
        let (claims, accesses, buckets) = (Kind::Claim(api), api.access(), Kind::Bucket(api));
        let either = self.pick([claims, accesses]);
        match habit {
            Habit::Claim => {
                let (key, class) = (self.any_claim_key(), self.pick(CLASS_NAMES));
                self.create(&key, &manifests::claim(api, class))?;
                if self.random.u32(..4) > 0 {
                    self.create_access(key.namespace(), Some(&key), None);
                }
            }
            Habit::Access => {
                let claim = self.any(claims).map_or_else(|| self.any_claim_key(), |claim| claim.key.clone());
                self.create_access(claim.namespace(), Some(&claim), None)?;
            }
            Habit::DeleteClaim => self.any(claims).map(|claim| self.delete(&claim.key))?,
            Habit::DeleteAccess => self.any(accesses).map(|access| self.delete(&access.key))?,
            Habit::Recreate => self.any(either).map(|old| self.recreate(old))?,
            Habit::WriteData => self.write_data()?,
            Habit::NameBucket => self.name_bucket()?,
            Habit::Forge => self.forge()?,
            Habit::EditSpec => self.any(either).filter(is_adopted).and_then(|object| self.edit_spec(&object))?,
            Habit::Replace => self.any(either).filter(is_adopted).map(|object| self.replace(&object))?,
            Habit::DeleteSecret => {
                let kind = if api == Api::Obc { self.pick([Kind::Secret, Kind::ConfigMap]) } else { Kind::Secret };
                let (key, gap) = (self.any(kind)?.key.clone(), self.random.u64(20..300));
                for round in 0..self.pick([1, 1, 2, 6]) {
                    let key = key.clone();
                    self.after(round * gap, move |world| world.delete(&key));
                }
            }
            Habit::TakeSecretName => {
                let name = self.pick(if api == Api::Obc { CLAIM_NAMES } else { ACCESS_NAMES });
                let key = Key::new(Kind::Secret, self.pick(NAMESPACES), name);
                self.create(&key, &manifests::own_secret())?;
            }
            Habit::Rotate => self.annotate_any(accesses, option::ROTATE, &[Some(&self.now.to_string())])?,
            Habit::ChangeMode if api == Api::CosiV1alpha2 => {}
            Habit::ChangeMode => {
                let modes = [Some("ReadOnly"), Some("WriteOnly"), Some("ReadWrite"), None];
                self.annotate_any(accesses, option::ACCESS_MODE, &modes)?;
            }
            Habit::ChangeQuota => {
                self.annotate_any(claims, option::MAX_SIZE, &[Some("300"), Some("700"), None])?;
                if self.random.bool() {
                    let second_thoughts = self.random.u64(..SECOND / 5);
                    self.after(second_thoughts, |world| world.lift(option::MAX_SIZE));
                }
            }
            Habit::Share => self.share()?,
            Habit::Unshare => {
                let shared = self.cluster.list(claims).find(|claim| view::consent(claim).is_some())?.clone();
                self.annotate(&shared.key, option::SHARE_WITH, None);
            }
            Habit::Protect => self.annotate_any(claims, option::PROTECT, &[Some("true")])?,
            Habit::Pause => {
                self.checker.is_obstructed = true;
                self.annotate_any(either, option::PAUSED, &[Some("true")])?;
            }
            Habit::DeleteNamespace => self.delete_namespace(),
            Habit::DeleteBucket => self.any(buckets).map(|bucket| self.delete(&bucket.key))?,
            Habit::ChangePolicy => {
                let (bucket, deletes) = (self.any(buckets)?, self.random.bool());
                self.patch(&bucket.key, &json!({"spec": {manifests::policy_field(api): manifests::policy(deletes)}}));
            }
            Habit::RestoreBucket => self.restore_bucket()?,
            Habit::DeleteClass => {
                let key = Key::global(self.pick([Kind::Class(api), api.access_class()]), self.pick(CLASS_NAMES));
                self.delete(&key);
                self.after(8 * SECOND, World::apply_classes);
            }
            Habit::PauseDriver => {
                let paused = self.pick([Paused::Deletes, Paused::All]);
                self.pause_driver(Some(paused));
                self.after(8 * SECOND, |world| world.pause_driver(None));
            }
            Habit::Crash => self.leader().map(|leader| self.crash(leader))?,
            Habit::Meddle => self.any(either).map(|object| self.meddle(object.key.clone()))?,
            Habit::Squat => self.squat()?,
            Habit::EditSecret => self.edit_secret()?,
            Habit::Oversize => self.oversize()?,
            Habit::RefuseWrites => self.refuse_writes(),
            Habit::Misprotect => self.misprotect()?,
            Habit::LimitClass => self.limit_class(),
            Habit::LimitBucket => self.limit_bucket()?,
            Habit::MoveStore => self.move_store(),
            Habit::ImportTwin => self.import_twin()?,
            Habit::SkewClock => self.skew_clock(),
            Habit::Rush => {
                let (namespace, class) = (self.pick(NAMESPACES), self.pick(CLASS_NAMES));
                for name in CLAIM_NAMES {
                    self.create(&self.plan.claim_key(namespace, name), &manifests::claim(api, class));
                }
            }
            Habit::Weaken => {
                let (option, value) = self.pick(WEAKENINGS);
                self.annotate_any(claims, option, &[Some(value)])?;
            }
            Habit::ChangePrefix => {
                self.annotate_any(accesses, option::KEY_PREFIX, &[Some("team/a/"), Some("other/"), None])?;
            }
            Habit::ListFurtherClaim if api == Api::CosiV1alpha2 => {}
            Habit::ListFurtherClaim => {
                let [first, second] = CLAIM_NAMES.map(Some);
                self.annotate_any(accesses, option::FURTHER_CLAIMS, &[first, second, first, second, None])?;
            }
            Habit::Revoke => self.annotate_any(accesses, option::REVOKE, &[Some(&self.now.to_string())])?,
        }
        Some(())
    }
}
