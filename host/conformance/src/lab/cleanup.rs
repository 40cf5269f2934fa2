//! Removing what a check made, however it ended.

use std::collections::BTreeMap;

use bucketwright_driver::{Account, Bucket, BucketInfo, Title};

use super::{Lab, Seen};
use crate::key::{Action, element};
use crate::verdict::{Checked, Stop};

/// Everything that a check asked for, by name, and whether it is thought to be on the store.
#[derive(Default)]
pub(super) struct Made {
    buckets: BTreeMap<String, (Bucket, bool)>,
    accounts: BTreeMap<String, (Account, bool)>,
    /// A bucket that may hold versions under a retention.
    locked: Option<BucketInfo>,
}

impl Made {
    pub fn saw(&mut self, bucket: &Bucket, exists: bool) {
        // An id may be that of an earlier bucket of the same name.
        if let Some((_, thought_to_exist)) = self.buckets.get_mut(&bucket.name).filter(|_| bucket.id.is_none()) {
            *thought_to_exist = exists;
        }
    }

    pub fn granting(&mut self, account: &Account) {
        self.accounts.insert(account.name.clone(), (account.clone(), true));
    }

    pub fn revoked(&mut self, account: &Account) {
        if let Some((_, thought_to_exist)) = self.accounts.get_mut(&account.name) {
            *thought_to_exist = false;
        }
    }
}

impl Lab<'_> {
    /// Notes a bucket before anything tries to create it.
    pub fn remember(&self, bucket: &Bucket) {
        // The name is random and ours, so whatever bears it is too, marked or not.
        let ours = Bucket { title: Title::Adopted, ..super::by_name(bucket) };
        self.made.borrow_mut().buckets.insert(bucket.name.clone(), (ours, true));
    }

    /// Notes a bucket before anything in it is locked.
    pub fn remember_lock(&self, bucket: &BucketInfo) {
        self.made.borrow_mut().locked = Some(bucket.clone());
    }

    /// Removes the bucket's versions with the admin's key, which no driver may do while they are locked.
    pub async fn lift_lock(&self, bucket: &BucketInfo) -> Checked {
        let Some(admin) = self.admin_key(bucket) else { return Ok(()) };
        for entry in admin.answer(Action::ListVersions).await?.body.split("<Version>").skip(1) {
            if let (Some(object), Some(version)) = (element(entry, "Key"), element(entry, "VersionId")) {
                admin.can(Action::RemoveVersion { object, version, bypass: true }).await?;
            }
        }
        self.made.borrow_mut().locked = None;
        Ok(())
    }

    /// Returns what could not be removed, and why. After a failure, the driver's word that something is gone is not taken.
    pub async fn clean_up(&self, trust_driver: bool) -> Vec<(String, String)> {
        self.tap.reset();
        let Made { buckets, accounts, locked } = self.made.take();
        let mut left = Vec::new();
        if let Some(bucket) = locked
            && let Err(Stop::Failed(why)) = self.lift_lock(&bucket).await
        {
            left.push((format!("locked objects in {}", bucket.id), why));
        }
        for (name, (account, exists)) in accounts {
            if (exists || !trust_driver)
                && let Err(error) = self.revoke(&account).await
            {
                left.push((format!("account {name}"), error.to_string()));
            }
        }
        for (name, (bucket, exists)) in buckets {
            if (exists || !trust_driver)
                && let Err(Stop::Failed(why)) = self.remove(&bucket).await
            {
                left.push((format!("bucket {name}"), why));
            }
        }
        left
    }

    async fn remove(&self, bucket: &Bucket) -> Checked {
        self.delete(bucket, true).await?;
        if self.kit.has_store {
            self.expect(bucket, Seen::Absent, "after delete answered done").await?;
        }
        Ok(())
    }
}
