//! The checker can fail. Each test plants a known bug between the lifecycle and the world, and expects it to be caught.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use bucketwright_api::{Key, Kind, Object, names::stored};
use bucketwright_driver::{
    Account, Bucket, BucketInfo, Credentials, Deletion, Description, Driver, Error, Mode, Pairs, Presence, Requester,
    Usage,
};
use bucketwright_lifecycle::{Announcement, ApiError, Cluster};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use simulation::{Violation, Wrappers, explore};

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    /// A claim gets its finalizer only once its bucket is there.
    FinalizerAfterCreate,
    /// A moment after a claim or access has gone, whatever Secret has its name is deleted.
    CleanupByName,
    /// A call that got no answer is taken to have had no effect.
    TimeoutMeansFailure,
    /// A bucket is purged whatever its class says.
    AlwaysPurge,
    /// Every key may write.
    ModeIgnored,
    /// Every key reaches the whole bucket.
    PrefixIgnored,
    /// A grant ends the keys that were made before it.
    NoOverlap,
    /// Of two versions of a claim, the one with the higher resource version is believed, even over a live read.
    VersionsOnlyRise,
    /// Deadlines go by the host's own clock.
    OwnClock,
    /// A new bucket takes the room that the cache shows, and does not wait to hear of earlier requests.
    RoomTakenOnTrust,
}

struct Buggy<T: ?Sized> {
    bug: Bug,
    inner: Arc<T>,
    to_clean_up: Mutex<Vec<Key>>,
    highest: Mutex<BTreeMap<Key, Object>>,
}

impl<T: ?Sized> Buggy<T> {
    fn new(bug: Bug, inner: Arc<T>) -> Self {
        Self { bug, inner, to_clean_up: Mutex::default(), highest: Mutex::default() }
    }

    fn believe(&self, key: &Key, reply: Object) -> Object {
        if self.bug != Bug::VersionsOnlyRise || !matches!(key.kind(), Kind::Claim(_)) {
            return reply;
        }
        let mut highest = self.highest.lock();
        let known = highest.remove(key).filter(|known| known.meta.resource_version > reply.meta.resource_version);
        highest.entry(key.clone()).or_insert(known.unwrap_or(reply)).clone()
    }

    fn misread(&self, error: Error) -> Error {
        Error { may_land: error.may_land && self.bug != Bug::TimeoutMeansFailure, ..error }
    }
}

#[async_trait]
impl Cluster for Buggy<dyn Cluster> {
    async fn get(&self, key: &Key) -> Result<Object, ApiError> {
        self.inner.get(key).await.map(|read| self.believe(key, read))
    }

    async fn create(&self, key: &Key, mut object: Value) -> Result<Object, ApiError> {
        if self.bug == Bug::RoomTakenOnTrust
            && let Kind::Bucket(_) = key.kind()
        {
            let record = &mut object["metadata"]["annotations"][stored::RECORD];
            *record = record.as_str().unwrap().replace("\"asked\"", "\"granted\"").into();
        }
        self.inner.create(key, object).await
    }

    async fn announce(&self, news: Announcement) {
        self.inner.announce(news).await;
    }

    async fn patch(&self, key: &Key, mut patch: Value) -> Result<Object, ApiError> {
        let finalizers = patch["metadata"]["finalizers"].as_array().map(Vec::len);
        if self.bug == Bug::FinalizerAfterCreate && matches!(key.kind(), Kind::Claim(_)) && finalizers == Some(1) {
            let has_status = self.inner.get(key).await?.parse::<Value>().unwrap()["status"].is_object();
            if !has_status {
                patch["metadata"]["finalizers"] = json!([]);
            }
        }
        let patched = self.inner.patch(key, patch).await?;
        if self.bug == Bug::CleanupByName
            && key.kind().is_namespaced()
            && patched.meta.is_deleting()
            && finalizers == Some(0)
        {
            self.to_clean_up.lock().push(Key::new(Kind::Secret, key.namespace(), key.name()));
        }
        Ok(patched)
    }

    async fn patch_status(&self, key: &Key, patch: Value) -> Result<Object, ApiError> {
        let secret = self.to_clean_up.lock().pop();
        if let Some(secret) = secret
            && let Ok(found) = self.inner.get(&secret).await
        {
            let _ = self.inner.delete(&secret, &found.meta.uid, found.meta.resource_version).await;
        }
        self.inner.patch_status(key, patch).await.map(|written| self.believe(key, written))
    }

    async fn delete(&self, key: &Key, uid: &str, resource_version: u64) -> Result<Option<Object>, ApiError> {
        self.inner.delete(key, uid, resource_version).await
    }

    async fn is_being_uninstalled(&self, kind: Kind) -> Result<bool, ApiError> {
        self.inner.is_being_uninstalled(kind).await
    }

    async fn time(&self) -> Result<Option<Timestamp>, ApiError> {
        if self.bug == Bug::OwnClock { Ok(None) } else { self.inner.time().await }
    }
}

#[async_trait]
impl Driver for Buggy<dyn Driver> {
    fn description(&self) -> &Description {
        self.inner.description()
    }

    async fn check(&self) -> Result<(), Error> {
        self.inner.check().await
    }

    async fn create_bucket(&self, who: &Requester, bucket: &Bucket) -> Result<BucketInfo, Error> {
        self.inner.create_bucket(who, bucket).await.map_err(|error| self.misread(error))
    }

    async fn get_bucket(&self, who: &Requester, bucket: &Bucket) -> Result<Presence, Error> {
        self.inner.get_bucket(who, bucket).await
    }

    async fn delete_bucket(&self, who: &Requester, bucket: &Bucket, purge: bool) -> Result<Deletion, Error> {
        self.inner.delete_bucket(who, bucket, purge || self.bug == Bug::AlwaysPurge).await
    }

    async fn grant(&self, who: &Requester, account: &Account) -> Result<Credentials, Error> {
        let mut account = account.clone();
        match self.bug {
            Bug::ModeIgnored => account.permissions.iter_mut().for_each(|right| right.mode = Mode::ReadWrite),
            Bug::PrefixIgnored => {
                account.permissions.iter_mut().for_each(|right| right.extras.retain(|it| !it.starts_with("prefix:")))
            }
            Bug::NoOverlap => account.name.clone_from(&who.uid),
            _ => {}
        }
        self.inner.grant(who, &account).await.map_err(|error| self.misread(error))
    }

    async fn revoke(&self, who: &Requester, account: &Account) -> Result<(), Error> {
        self.inner.revoke(who, account).await
    }

    async fn read_settings(&self, who: &Requester, bucket: &Bucket) -> Result<Pairs, Error> {
        self.inner.read_settings(who, bucket).await
    }

    async fn write_settings(&self, who: &Requester, bucket: &Bucket, changes: &Pairs) -> Result<(), Error> {
        self.inner.write_settings(who, bucket, changes).await.map_err(|error| self.misread(error))
    }

    async fn measure_usage(&self, who: &Requester, bucket: &Bucket) -> Result<Usage, Error> {
        self.inner.measure_usage(who, bucket).await
    }
}

/// Stops at the first history that shows it. The same seeds pass without the bug.
fn assert_caught(wrappers: Wrappers, is_expected: impl Fn(&Violation) -> bool) {
    let batches = (0..crate::HISTORIES).step_by(10).map(|first| explore(first..first + 10, wrappers));
    let caught = batches.flat_map(|findings| findings.violations).find(|(_, violation)| is_expected(violation));
    let (seed, violation) = caught.expect("no history showed the bug");
    println!("caught by seed {seed}: {violation}");
}

macro_rules! caught {
    ($test:ident: $bug:ident => $violation:ident($words:literal)) => {
        #[test]
        #[cfg_attr(debug_assertions, ignore = "needs --profile simulation")]
        fn $test() {
            let wrappers = Wrappers {
                cluster: |cluster| Arc::new(Buggy::new(Bug::$bug, cluster)),
                driver: |driver| Arc::new(Buggy::new(Bug::$bug, driver)),
            };
            assert_caught(wrappers, |found| matches!(found, Violation::$violation(what) if what.contains($words)));
        }
    };
}

caught!(finalizer_after_create_leaks_a_bucket: FinalizerAfterCreate => Leak("outlives its claim"));
caught!(cleanup_by_name_deletes_a_successors_secret: CleanupByName => WrongDelete("whose access is in use"));
caught!(trusting_a_timeout_leaks_what_lands_late: TimeoutMeansFailure => Leak("no "));
caught!(purging_against_the_class_destroys_data: AlwaysPurge => WrongDelete("forbids purging"));
caught!(ignoring_the_mode_lets_a_guest_write: ModeIgnored => Trespass("was given ReadWrite"));
caught!(ignoring_the_prefix_opens_the_whole_bucket: PrefixIgnored => Trespass("leaves its prefix"));
caught!(one_account_for_all_keys_ends_a_published_key: NoOverlap => KeyLost("revoked for no reason"));
caught!(trusting_the_higher_version_destroys_a_restored_claims_data: VersionsOnlyRise => WrongDelete("under the live"));
caught!(trusting_a_wrong_clock_cuts_an_undo_window_short: OwnClock => WrongDelete("undo window is open"));
caught!(trusting_the_cache_for_room_overshoots_a_budget: RoomTakenOnTrust => Overshoot(" has "));
