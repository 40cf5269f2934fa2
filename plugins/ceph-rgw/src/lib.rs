//! Ceph's object gateway: a user for each account, given its rights in the buckets' policies.
//!
//! A bucket policy also covers objects that other users uploaded, which rotation relies on, and it survives changes
//! to the user, which a user policy does not.

mod admin;
mod bucket_policy;

use bucketwright_sdk::http::Method;
use bucketwright_sdk::s3::NO_SUCH_BUCKET;
use bucketwright_sdk::xml::Element;
use bucketwright_sdk::{
    Account, Amounts, Bucket, BucketInfo, Context, Credentials, Deletion, Description, Driver, Error, ErrorKind, Mode,
    Presence, Result, Setting, Settings, Title, Tolerate, Usage, feature, s3,
};

use admin::{Admin, Stats, User};

const ACCOUNT_DISPLAY_NAME: &str = "bucketwright-account";
/// Owns the buckets that the admin's own cap, 1,000 by default, has no room for.
const OVERFLOW_USER: &str = "bucketwright_buckets";
const UNLIMITED_BUCKETS: &str = "0";
const NO_BUCKETS: &str = "-1";
/// The gateway serves other APIs under these paths.
const RESERVED_NAMES: [&str; 3] = ["admin", "auth", "swift"];

const ACCESS_DENIED: &str = "AccessDenied";
const OWNER_LOCKED_OUT: &str = "OwnerLockedOut";

struct Rgw {
    s3: s3::Client,
}

bucketwright_sdk::export!(Rgw: Settings + Usage);

impl Rgw {
    fn admin(&self) -> Admin<'_> {
        Admin(&self.s3)
    }

    fn stats(&self, bucket: &Bucket) -> Result<Stats> {
        self.admin().stats(bucket.id_or_name())?.ok_or_else(|| bucket.not_found())
    }

    /// Admin capabilities count for nothing in the S3 API, so on another user's bucket this borrows that user's key.
    fn as_owner<T>(&self, bucket: &Bucket, work: impl Fn(&s3::Client) -> Result<T>) -> Result<T> {
        let denial = match work(&self.s3) {
            Err(error) if error.reason == ACCESS_DENIED => error,
            outcome => return outcome,
        };
        let name = bucket.id_or_name();
        let Some(stats) = self.admin().stats(name)? else { return Err(denial) };
        let Some(key) = self.admin().user(stats.owner())?.and_then(|owner| owner.keys().pop()) else {
            let message = format!("the owner of the bucket {name:?} has no S3 key; give {:?} one", stats.owner());
            return Err(Error::new(ErrorKind::Conflict, "OwnerHasNoKey", message));
        };
        let owner = self.s3.with_key(key);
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
    fn change_as_owner<T>(&self, bucket: &Bucket, work: impl Fn(&s3::Client) -> Result<T>) -> Result<T> {
        match self.as_owner(bucket, &work) {
            Err(error) if error.reason == OWNER_LOCKED_OUT && bucket.title == Title::Adopted => {
                self.admin().take_over(bucket.id_or_name())?;
                work(&self.s3)
            }
            outcome => outcome,
        }
    }

    /// Takes a bucket over, and puts back what its ACL gave to others, such as public reading.
    fn inherit(&self, bucket: &str, old: &User) -> Result<()> {
        let request = |method| self.s3.request(method, bucket).query("acl", "");
        let read = |key| self.s3.with_key(key).send(request(Method::Get)).tolerate(&[ACCESS_DENIED, "UserSuspended"]);
        let acl = old.keys().pop().map(read).transpose()?.flatten();
        let new = self.admin().take_over(bucket)?;
        if let Some(acl) = acl {
            let [old, new] = [old, &new].map(|user| Element::leaf("ID", user.uid()).to_string());
            let acl = String::from_utf8_lossy(acl.body()).replace(&old, &new);
            self.s3.send(request(Method::Put).header("content-type", "application/xml").body(acl))?;
        }
        Ok(())
    }

    /// The account's user, unless it is missing or one that the driver must not touch.
    fn user(&self, account: &Account) -> Result<Option<User>> {
        let Some(user) = self.admin().user(account.id_or_name())? else { return Ok(None) };
        if user.is_privileged() || user.uid() == OVERFLOW_USER {
            return Err(account.protected("is an admin, or the driver's own"));
        }
        Ok(Some(user))
    }

    /// A user that owns a bucket cannot be removed, so an adopted account hands its bucket over first.
    fn remove_user(&self, account: &Account, user: &User) -> Result<()> {
        let uid = account.id_or_name();
        let owned = self.admin().buckets_of(uid)?;
        let is_named = |name: &&String| account.permissions.iter().any(|granted| granted.bucket.id_or_name() == *name);
        // Where the host does not know an adopted account's bucket, a single one can only be that.
        let is_only_bucket = account.permissions.is_empty() && owned.len() == 1;
        if let Some(other) = owned.iter().find(|name| !is_only_bucket && !is_named(name)) {
            let why = format!("also owns the bucket {other:?} (`radosgw-admin bucket link` gives it to another user)");
            return Err(account.protected(&why));
        }
        owned.iter().try_for_each(|bucket| self.inherit(bucket, user))?;
        self.admin().remove_user(uid)
    }
}

/// A recorded id vouches for a user that another provisioner made. A name alone does not.
fn is_someone_elses(user: &User, account: &Account) -> bool {
    account.recorded_id().is_none() && user.display_name() != ACCOUNT_DISPLAY_NAME
}

/// The uploader owns each object, so any key that writes could publish it. A bucket that we adopt may rely on that.
fn create_private(owner: &s3::Client, bucket: &Bucket) -> Result<BucketInfo> {
    let info = owner.create_bucket(bucket)?;
    if bucket.title == Title::Reserved {
        owner.ignore_public_acls(&info.id)?;
    }
    Ok(info)
}

fn is_reserved(bucket: &Bucket) -> bool {
    RESERVED_NAMES.contains(&bucket.id_or_name())
}

impl Driver for Rgw {
    fn describe() -> Description {
        Description::new("ceph-rgw", env!("CARGO_PKG_VERSION"), "s3").inputs(s3::Client::inputs()).features([
            feature::READ_ONLY,
            feature::WRITE_ONLY,
            feature::MULTI_BUCKET,
            feature::CONFIGURE_BUCKET,
            feature::MAX_BYTES,
            feature::MAX_OBJECTS,
            feature::VERSIONING,
            feature::EXPIRE_DAYS,
        ])
    }

    fn new(context: &Context) -> Result<Self> {
        Ok(Self { s3: s3::Client::from_context(context)? })
    }

    fn check(&self) -> Result<()> {
        // One call for each capability that the admin needs. Any name will do.
        let both = self.admin().user("bucketwright-check").and_then(|_| self.admin().stats("bucketwright-check"));
        both.map(drop).map_err(|error| match error.reason.as_str() {
            ACCESS_DENIED => error.context("the admin needs the capabilities users=*;buckets=*"),
            _ => error,
        })
    }

    fn create_bucket(&self, bucket: &Bucket) -> Result<BucketInfo> {
        if is_reserved(bucket) {
            let message = format!("the gateway keeps the name {:?} for itself; choose another", bucket.name);
            return Err(Error::needs_change("InvalidBucketName", message));
        }
        match self.change_as_owner(bucket, |owner| create_private(owner, bucket)).tolerate(&["TooManyBuckets"])? {
            Some(info) => Ok(info),
            None => {
                let overflow = self.admin().ensure_user(OVERFLOW_USER, OVERFLOW_USER, UNLIMITED_BUCKETS)?;
                create_private(&self.s3.with_key(self.admin().only_key(&overflow)?), bucket)
            }
        }
    }

    fn get_bucket(&self, bucket: &Bucket) -> Result<Presence> {
        if is_reserved(bucket) {
            return Ok(Presence::Absent);
        }
        let presence = self.as_owner(bucket, |owner| owner.get_bucket(bucket)).tolerate(&[OWNER_LOCKED_OUT])?;
        Ok(presence.unwrap_or_else(|| Presence::Unmarked(self.s3.info(bucket.id_or_name()))))
    }

    fn delete_bucket(&self, bucket: &Bucket, purge: bool) -> Result<Deletion> {
        if is_reserved(bucket) {
            return Ok(Deletion::Done);
        }
        self.change_as_owner(bucket, |owner| owner.delete_bucket(bucket, purge))
    }

    fn grant(&self, account: &Account) -> Result<Credentials> {
        let uid = account.id_or_name();
        let user = match self.user(account)? {
            Some(user) => user,
            None => self.admin().ensure_user(uid, ACCOUNT_DISPLAY_NAME, NO_BUCKETS)?,
        };
        if is_someone_elses(&user, account) {
            return Err(account.protected("already exists"));
        }
        for permission in &account.permissions {
            let (bucket, statements) = (&permission.bucket, bucket_policy::statements(uid, permission));
            self.change_as_owner(bucket, |owner| bucket_policy::replace(owner, bucket.id_or_name(), uid, &statements))?;
            if bucket.title == Title::Adopted && permission.mode != Mode::ReadOnly {
                let stats = self.stats(bucket)?;
                self.as_owner(bucket, |owner| {
                    bucket_policy::let_owner_read(owner, bucket.id_or_name(), stats.owner())
                })?;
            }
        }
        let key = self.admin().only_key(&user)?;
        Ok(Credentials::s3_key(uid, key.id(), key.secret()))
    }

    fn revoke(&self, account: &Account) -> Result<()> {
        let uid = account.id_or_name();
        match self.user(account)? {
            Some(user) if is_someone_elses(&user, account) => return Ok(()),
            Some(user) => self.remove_user(account, &user)?,
            None => {}
        }
        for bucket in account.permissions.iter().map(|permission| &permission.bucket).filter(|it| !is_reserved(it)) {
            self.as_owner(bucket, |owner| bucket_policy::replace(owner, bucket.id_or_name(), uid, &[]))
                .tolerate(&[NO_SUCH_BUCKET, OWNER_LOCKED_OUT])?;
        }
        Ok(())
    }
}

impl Settings for Rgw {
    fn read_settings(&self, bucket: &Bucket) -> Result<Vec<Setting>> {
        let (name, stats) = (bucket.id_or_name(), self.stats(bucket)?);
        let (versioning, days) =
            self.as_owner(bucket, |owner| Ok((owner.versioning(name)?, owner.expire_days(name)?)))?;
        Ok(vec![
            Setting::MaxBytes(stats.quota("max_size")),
            Setting::MaxObjects(stats.quota("max_objects")),
            Setting::Versioning(versioning),
            Setting::ExpireDays(days),
        ])
    }

    fn write_setting(&self, bucket: &Bucket, setting: Setting) -> Result<()> {
        let (name, stats) = (bucket.id_or_name(), self.stats(bucket)?);
        let set_quota = |bytes, objects| self.admin().set_quota(name, stats.owner(), bytes, objects);
        match setting {
            Setting::MaxBytes(bytes) => set_quota(bytes, stats.quota("max_objects")),
            Setting::MaxObjects(objects) => set_quota(stats.quota("max_size"), objects),
            Setting::Versioning(on) => self.change_as_owner(bucket, |owner| owner.set_versioning(name, on)),
            Setting::ExpireDays(days) => self.change_as_owner(bucket, |owner| owner.set_expire_days(name, days)),
            other => Err(other.unsupported()),
        }
    }
}

impl Usage for Rgw {
    fn measure(&self, bucket: &Bucket) -> Result<Amounts> {
        let stats = self.stats(bucket)?;
        Ok(Amounts { bytes: stats.usage("size"), objects: stats.usage("num_objects") })
    }
}
