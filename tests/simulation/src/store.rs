//! A model object store. Like a real one it knows nothing of owners, and does whatever a request says.

use std::collections::BTreeMap;

use bucketwright_api::record::Mode;
use bucketwright_driver::Pairs;

use crate::time::{KEY_LIFETIME, Time};

/// Where a BucketDriver points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Usual,
    /// The same store, as the other driver spells it.
    Alias,
    /// The same store, after a move.
    Moved,
    /// Another store, which has none of our buckets and lets us make nothing.
    Wrong,
}

impl Address {
    pub fn text(self) -> String {
        format!("endpoint=http://{self:?}.example").to_lowercase()
    }
}

#[derive(Clone, Debug, Default)]
pub struct StoredBucket {
    /// Tells a bucket from an earlier one of its name.
    pub serial: u32,
    /// The UID that asked for it. `None` if the host did not make it.
    pub maker: Option<String>,
    pub mark: Option<String>,
    pub objects: u64,
    pub settings: Pairs,
}

impl StoredBucket {
    pub fn is_half_made(&self) -> bool {
        self.maker.is_some() && self.mark.is_none()
    }
}

pub type Rights = Vec<(String, Mode)>;

#[derive(Clone, Debug)]
pub struct StoredAccount {
    /// The UID that asked for it.
    pub maker: String,
    /// By bucket name, so they also apply to a later bucket of that name.
    pub rights: Rights,
    /// What narrows each of the rights.
    pub extras: Vec<Vec<String>>,
    pub keys: Vec<AccessKey>,
}

#[derive(Clone, Debug)]
pub struct AccessKey {
    pub id: String,
    pub issued_at: Time,
    pub expires_at: Option<Time>,
}

impl AccessKey {
    pub fn works_at(&self, now: Time) -> bool {
        self.expires_at.is_none_or(|end| now < end)
    }

    /// An earlier provisioner issued it, before the history began.
    pub fn is_upstreams(&self) -> bool {
        self.issued_at == 0
    }
}

/// One HTTP request. Each names a bucket or an account.
#[derive(Clone, Debug)]
pub enum Operation {
    Look,
    Make,
    Mark(String),
    Configure(Pairs),
    /// Removes a page of objects.
    Purge,
    Remove,
    PutAccount(Rights, Vec<Vec<String>>),
    DropKeys,
    AddKey,
    RemoveAccount,
}

#[derive(Debug)]
pub enum Reply {
    Done,
    Refused,
    Bucket(StoredBucket),
    Key(AccessKey),
}

#[derive(Default)]
pub struct Store {
    pub buckets: BTreeMap<String, StoredBucket>,
    pub accounts: BTreeMap<String, StoredAccount>,
    pub keys_expire: bool,
    serials: u32,
}

impl Store {
    pub fn apply(&mut self, operation: &Operation, name: &str, asker: &str, now: Time) -> Reply {
        match (operation, self.buckets.get_mut(name), self.accounts.get_mut(name)) {
            (Operation::Look, Some(bucket), _) => return Reply::Bucket(bucket.clone()),
            (Operation::Make, None, _) => self.add_bucket(name, Some(asker), 0),
            (Operation::Mark(mark), Some(bucket), _) => {
                // The empty remains of an abandoned create are as good as new.
                if bucket.mark.replace(mark.clone()).is_none() && bucket.objects == 0 {
                    bucket.maker = Some(asker.into());
                }
            }
            (Operation::Configure(changes), Some(bucket), _) => {
                bucket.settings.extend(changes.clone());
                bucket.settings.retain(|_, value| !value.is_empty());
            }
            (Operation::Purge, Some(bucket), _) => bucket.objects = bucket.objects.saturating_sub(2),
            (Operation::Remove, Some(bucket), _) if bucket.objects == 0 => drop(self.buckets.remove(name)),
            (Operation::PutAccount(rights, extras), _, Some(account)) => {
                (account.rights, account.extras) = (rights.clone(), extras.clone())
            }
            (Operation::PutAccount(rights, extras), _, None) => {
                let account = StoredAccount {
                    maker: asker.into(),
                    rights: rights.clone(),
                    extras: extras.clone(),
                    keys: Vec::new(),
                };
                self.accounts.insert(name.into(), account);
            }
            (Operation::DropKeys, _, Some(account)) => account.keys.clear(),
            (Operation::AddKey, _, Some(account)) => {
                self.serials += 1;
                let expires_at = self.keys_expire.then_some(now + KEY_LIFETIME);
                let key = AccessKey { id: format!("key{}", self.serials), issued_at: now, expires_at };
                account.keys.push(key.clone());
                return Reply::Key(key);
            }
            (Operation::RemoveAccount, _, Some(_)) => drop(self.accounts.remove(name)),
            _ => return Reply::Refused,
        }
        Reply::Done
    }

    pub fn add_bucket(&mut self, name: &str, maker: Option<&str>, objects: u64) {
        self.serials += 1;
        let bucket = StoredBucket { serial: self.serials, maker: maker.map(Into::into), objects, ..Default::default() };
        self.buckets.entry(name.into()).or_insert(bucket);
    }

    /// The account that has this key, unless the key has expired.
    pub fn sign_in(&self, id: &str, now: Time) -> Option<(&StoredAccount, &AccessKey)> {
        let mut keys = self.accounts.values().flat_map(|account| account.keys.iter().map(move |key| (account, key)));
        keys.find(|(_, key)| key.id == id && key.works_at(now))
    }
}
