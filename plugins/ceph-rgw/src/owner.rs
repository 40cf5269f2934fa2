//! Who owns a bucket, and acting as that owner.

use std::time::Duration;

use bucketwright_sdk::http::Method;
use bucketwright_sdk::sigv4::Key;
use bucketwright_sdk::xml::Element;
use bucketwright_sdk::{Bucket, Error, ErrorKind, Result, Title, Tolerate, cache, s3};

use crate::admin::User;
use crate::{ACCESS_DENIED, ACCOUNT_DISPLAY_NAME, OVERFLOW_USER, OWNER_LOCKED_OUT, Rgw, bucket_policy};

/// An RGW account is a group of users that own their buckets together.
pub fn is_rgw_account(owner: &str) -> bool {
    owner.strip_prefix("RGW").is_some_and(|digits| digits.len() == 17 && digits.bytes().all(|it| it.is_ascii_digit()))
}

/// Whether Rook or Ceph's COSI driver made this user for one claim, so that it ends with that claim.
pub fn is_a_provisioners(uid: &str) -> bool {
    ["obc-", "ba-", "ceph-user-"].iter().any(|start| uid.starts_with(start))
}

impl Rgw {
    /// Admin capabilities count for nothing in the S3 API, so on another user's bucket this borrows that user's key.
    pub fn as_owner<T>(&self, bucket: &Bucket, work: impl Fn(&s3::Client) -> Result<T>) -> Result<T> {
        let denial = match work(&self.s3) {
            Err(error) if error.reason == ACCESS_DENIED => error,
            outcome => return outcome,
        };
        let name = bucket.id_or_name();
        let Some(stats) = self.admin().stats(name)? else { return Err(denial) };
        let owner = self.s3.with_key(self.key_of(name, stats.owner())?);
        match work(&owner) {
            Err(error)
                if error.reason == ACCESS_DENIED && owner.is_empty(name).tolerate(&[ACCESS_DENIED])?.is_none() =>
            {
                Err(Error { reason: OWNER_LOCKED_OUT.to_owned(), ..bucket.conflict("shuts out even its owner") })
            }
            outcome => outcome,
        }
    }

    /// Rook retains a bucket by denying its owner everything. That owner loses nothing when an adoption replaces it.
    pub fn change_as_owner<T>(&self, bucket: &Bucket, work: impl Fn(&s3::Client) -> Result<T>) -> Result<T> {
        match self.as_owner(bucket, &work) {
            Err(error) if error.reason == OWNER_LOCKED_OUT && bucket.title == Title::Adopted => {
                self.admin().link(bucket.id_or_name(), &self.admin().own_user()?)?;
                work(&self.s3)
            }
            outcome => outcome,
        }
    }

    fn key_of(&self, bucket: &str, owner: &str) -> Result<Key> {
        let (user, fix) = match is_rgw_account(owner) {
            true => (self.root_of(owner)?, format!("give the account {owner} a root user with one")),
            false => (self.admin().user(owner)?, format!("give {owner:?} one")),
        };
        user.and_then(|user| user.keys().pop()).ok_or_else(|| {
            let message = format!("the owner of the bucket {bucket:?} has no S3 key; {fix}");
            Error::new(ErrorKind::Conflict, "OwnerHasNoKey", message)
        })
    }

    /// The admin API does not list an account's users, so this looks through all users, and remembers the answer.
    fn root_of(&self, account: &str) -> Result<Option<User>> {
        let cache_key = format!("root of {account}");
        let root =
            |uid: &str| Ok(self.admin().user(uid)?.filter(|user| user.is_root_of(account) && !user.keys().is_empty()));
        if let Some(user) = cache::get(&cache_key).as_deref().map(root).transpose()?.flatten() {
            return Ok(Some(user));
        }
        for uid in self.admin().uids()?.iter().filter(|uid| !is_a_provisioners(uid)) {
            if let Some(user) = root(uid)? {
                cache::set(&cache_key, uid, Duration::from_secs(24 * 3600));
                return Ok(Some(user));
            }
        }
        Ok(None)
    }

    /// Gives a bucket to another user, and puts back what its ACL gave to others, such as public reading.
    pub fn hand_over(&self, bucket: &str, old: &User, new: &User) -> Result<()> {
        let request = |method| self.s3.request(method, bucket).query("acl", "");
        let read = |key| self.s3.with_key(key).send(request(Method::Get)).tolerate(&[ACCESS_DENIED, "UserSuspended"]);
        let acl = old.keys().pop().map(read).transpose()?.flatten();
        self.admin().link(bucket, new)?;
        if let (Some(acl), Some(key)) = (acl, new.keys().pop()) {
            let [old, new] = [old, new].map(|user| Element::leaf("ID", user.owner_id()).to_string());
            let acl = String::from_utf8_lossy(acl.body()).replace(&old, &new);
            self.s3.with_key(key).send(request(Method::Put).header("content-type", "application/xml").body(acl))?;
        }
        Ok(())
    }

    /// The value of the setting `bucket-owner`.
    pub fn named_owner(&self, owner: &str) -> Result<String> {
        let is_own = owner == OVERFLOW_USER || owner == self.admin().own_user()?.owner_id();
        Ok(if is_own { String::new() } else { owner.to_owned() })
    }

    /// Writes the setting `bucket-owner`. With no `uid`, the bucket goes to the driver's own user.
    pub fn set_owner(&self, bucket: &Bucket, present: &str, uid: &str) -> Result<()> {
        let name = bucket.id_or_name();
        if self.named_owner(present)? != uid {
            let new = if uid.is_empty() { self.admin().own_user()? } else { self.possible_owner(uid)? };
            if self.as_owner(bucket, |owner| bucket_policy::shuts_out(owner, name, new.uid()))? {
                let message = format!("the bucket's policy shuts the user {uid:?} out; name another owner");
                return Err(Error::needs_change("InvalidOwner", message));
            }
            // First, so that a cut-off call leaves the old owner nothing.
            self.change_as_owner(bucket, |owner| bucket_policy::stop_owner_reading(owner, name, present))?;
            match self.admin().user(present)? {
                Some(old) => self.hand_over(name, &old, &new)?,
                None => self.admin().link(name, &new)?,
            }
        }
        if uid.is_empty() {
            return Ok(());
        }
        self.as_owner(bucket, |owner| bucket_policy::let_owner_read(owner, name, uid))
    }

    fn possible_owner(&self, uid: &str) -> Result<User> {
        let refuse = |why| Error::needs_change("InvalidOwner", format!("the user {uid:?} {why}; name another owner"));
        let user = self.admin().user(uid)?.ok_or_else(|| refuse("does not exist on the store"))?;
        if user.is_privileged() || uid == OVERFLOW_USER {
            Err(refuse("is an admin"))
        } else if user.display_name() == ACCOUNT_DISPLAY_NAME || is_a_provisioners(uid) {
            Err(refuse("was made for a claim, and ends with it"))
        } else if user.owner_id() != uid {
            Err(refuse("is part of an RGW account"))
        } else if user.keys().is_empty() {
            Err(refuse("has no S3 key"))
        } else {
            Ok(user)
        }
    }
}
