//! Ceph's object gateway: a user for each account, given its rights in the buckets' policies.
//!
//! A bucket policy also covers objects that other users uploaded, which rotation relies on, and it survives changes
//! to the user, which a user policy does not.

mod admin;
mod bucket_policy;
mod inventory;
mod owner;
mod roles;

use bucketwright_sdk::s3::NO_SUCH_BUCKET;
use bucketwright_sdk::{
    Account, Amounts, Bucket, BucketInfo, Context, Credentials, Deletion, Description, Driver, Error, Identity, Input,
    Mode, Pairs, Permission, Presence, Result, Setting, Settings, Title, Tolerate, Usage, feature, look_twice, pairs,
    s3, web_identity,
};

use admin::{Admin, Stats, User};
use roles::Roles;

const ACCOUNT_DISPLAY_NAME: &str = "bucketwright-account";
/// Owns the buckets that the admin's own cap, 1,000 by default, has no room for.
const OVERFLOW_USER: &str = "bucketwright_buckets";
const UNLIMITED_BUCKETS: &str = "0";
const NO_BUCKETS: &str = "-1";
/// The gateway serves other APIs under these paths.
const RESERVED_NAMES: [&str; 3] = ["admin", "auth", "swift"];

/// Not `object-lock`, since no policy keeps an upload from choosing its own retention or a legal hold.
const TEXT_SETTINGS: [&str; 4] = [feature::TAGS, feature::CORS, feature::PUBLIC_READ, feature::LIFECYCLE];

const ACCESS_DENIED: &str = "AccessDenied";
const OWNER_LOCKED_OUT: &str = "OwnerLockedOut";

struct Rgw {
    s3: s3::Client,
    oidc_provider: Option<String>,
}

bucketwright_sdk::export!(Rgw: Settings + Usage + Inventory);

impl Rgw {
    fn admin(&self) -> Admin<'_> {
        Admin(&self.s3)
    }

    fn roles(&self) -> Roles {
        Roles::of(&self.s3)
    }

    /// The owner of an adopted bucket may have applications of its own.
    fn let_owner_read_uploads(&self, permission: &Permission) -> Result<()> {
        let bucket = &permission.bucket;
        if bucket.title != Title::Adopted || permission.mode == Mode::ReadOnly {
            return Ok(());
        }
        let stats = self.stats(bucket)?;
        self.as_owner(bucket, |owner| bucket_policy::let_owner_read(owner, bucket.id_or_name(), stats.owner()))
    }

    fn stats(&self, bucket: &Bucket) -> Result<Stats> {
        self.admin().stats(bucket.id_or_name())?.ok_or_else(|| bucket.not_found())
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
        // What a member of an RGW account makes is the account's.
        let owned = if user.owner_id() == uid { self.admin().buckets_of(uid)? } else { vec![] };
        let is_named = |name: &&String| account.permissions.iter().any(|granted| granted.bucket.id_or_name() == *name);
        // Where the host does not know an adopted account's bucket, a single one can only be that.
        let is_only_bucket = account.permissions.is_empty() && owned.len() == 1;
        if let Some(other) = owned.iter().find(|name| !is_only_bucket && !is_named(name)) {
            let why = format!("also owns the bucket {other:?} (`radosgw-admin bucket link` gives it to another user)");
            return Err(account.protected(&why));
        }
        owned.iter().try_for_each(|bucket| self.hand_over(bucket, user, &self.admin().own_user()?))?;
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
        Description::new("ceph-rgw", env!("CARGO_PKG_VERSION"), "s3")
            .inputs(s3::Client::inputs())
            .inputs([Input::config("oidcProviderArn", "The ARN of the cluster's OIDC provider, for ServiceAccounts.")])
            .features([
                feature::READ_ONLY,
                feature::WRITE_ONLY,
                feature::MULTI_BUCKET,
                feature::SERVICE_ACCOUNT,
                feature::CONFIGURE_BUCKET,
                feature::MAX_BYTES,
                feature::MAX_OBJECTS,
                feature::VERSIONING,
                feature::EXPIRE_DAYS,
                feature::BUCKET_POLICY,
                feature::BUCKET_LIFECYCLE,
                feature::BUCKET_OWNER,
                feature::LIFECYCLE_UPLOADS,
                feature::KEEP_VERSIONS,
                feature::PREFIX,
            ])
            .features(TEXT_SETTINGS)
    }

    fn new(context: &Context) -> Result<Self> {
        let oidc_provider = context.config("oidcProviderArn");
        let s3 = s3::Client::from_context(context)?.with_request_id_check().with_sts(oidc_provider.is_some());
        Ok(Self { s3, oidc_provider })
    }

    fn check(&self) -> Result<()> {
        // One call for each capability that the admin needs. Any name will do.
        let both = self.admin().user("bucketwright-check").and_then(|_| self.admin().stats("bucketwright-check"));
        both.map(drop).map_err(|error| match error.reason.as_str() {
            ACCESS_DENIED => error.context("the admin needs the capabilities users=*;buckets=*"),
            _ => error,
        })?;
        self.oidc_provider.as_ref().map_or(Ok(()), |provider| self.roles().check_trust(&self.s3, provider))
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
        if let Identity::ServiceAccount(holder) = &account.identity {
            let provider = web_identity::require_provider(self.oidc_provider.as_deref())?;
            account.permissions.iter().try_for_each(|permission| self.let_owner_read_uploads(permission))?;
            return self.roles().grant(account, provider, holder);
        }
        let uid = account.id_or_name();
        let user = match self.user(account)? {
            Some(user) => user,
            None => self.admin().ensure_user(uid, ACCOUNT_DISPLAY_NAME, NO_BUCKETS)?,
        };
        if is_someone_elses(&user, account) {
            return Err(account.protected("already exists"));
        }
        for permission in &account.permissions {
            let bucket = &permission.bucket;
            self.change_as_owner(bucket, |owner| bucket_policy::allow(owner, uid, permission))?;
            self.let_owner_read_uploads(permission)?;
        }
        let key = self.admin().only_key(&user)?;
        Ok(Credentials::s3_key(uid, key.id(), key.secret()))
    }

    fn revoke(&self, account: &Account) -> Result<()> {
        let uid = account.id_or_name();
        if account.identity != Identity::Key {
            let revoked = self.roles().revoke(uid);
            // An admin that is not set up for roles can't have made this one, if no grant has succeeded.
            let was_refused = self.oidc_provider.is_none() && account.recorded_id().is_none();
            return if was_refused { revoked.tolerate(&[ACCESS_DENIED]).map(drop) } else { revoked };
        }
        match look_twice(|| self.user(account))? {
            Some(user) if is_someone_elses(&user, account) => return Ok(()),
            Some(user) => self.remove_user(account, &user)?,
            None => {}
        }
        for bucket in account.permissions.iter().map(|permission| &permission.bucket).filter(|it| !is_reserved(it)) {
            self.as_owner(bucket, |owner| bucket_policy::remove(owner, bucket.id_or_name(), uid))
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
        let set_quota = |bytes, objects| match owner::is_rgw_account(stats.owner()) {
            // The call wants a user, and any will do.
            true => self.admin().set_quota(name, self.admin().own_user()?.uid(), bytes, objects),
            false => self.admin().set_quota(name, stats.owner(), bytes, objects),
        };
        match setting {
            Setting::MaxBytes(bytes) => set_quota(bytes, stats.quota("max_objects")),
            Setting::MaxObjects(objects) => set_quota(stats.quota("max_size"), objects),
            Setting::Versioning(on) => self.change_as_owner(bucket, |owner| owner.set_versioning(name, on)),
            Setting::ExpireDays(days) => self.change_as_owner(bucket, |owner| owner.set_expire_days(name, days)),
            other => Err(other.unsupported()),
        }
    }

    fn read_text_settings(&self, bucket: &Bucket) -> Result<Pairs> {
        let name = bucket.id_or_name();
        let read = |owner: &s3::Client| {
            // These two come first, since only they fail for a key that is not the owner's.
            let (policy, rules) = (bucket_policy::users_statements(owner, name)?, owner.lifecycle_rules(name)?);
            let rooks = pairs([(feature::BUCKET_POLICY, &*policy), (feature::BUCKET_LIFECYCLE, &rules)]);
            Ok([rooks, owner.read_text_settings(name, &TEXT_SETTINGS)?].concat())
        };
        let mut found = self.as_owner(bucket, read)?;
        found.push((feature::BUCKET_OWNER.to_owned(), self.named_owner(self.stats(bucket)?.owner())?));
        Ok(found)
    }

    fn write_text_settings(&self, bucket: &Bucket, changes: &[(String, String)]) -> Result<()> {
        let is_portable = |(key, _): &(String, String)| TEXT_SETTINGS.contains(&feature::of_setting(key));
        let (portable, rooks): (Pairs, Pairs) = changes.iter().cloned().partition(is_portable);
        rooks.iter().try_for_each(|(key, value)| self.write_text_setting(bucket, key, value))?;
        self.change_as_owner(bucket, |owner| owner.write_text_settings(bucket, &portable))
    }

    fn write_text_setting(&self, bucket: &Bucket, key: &str, value: &str) -> Result<()> {
        let (name, stats) = (bucket.id_or_name(), self.stats(bucket)?);
        match key {
            feature::BUCKET_OWNER => self.set_owner(bucket, stats.owner(), value),
            feature::BUCKET_LIFECYCLE => self.change_as_owner(bucket, |owner| owner.set_lifecycle_rules(name, value)),
            feature::BUCKET_POLICY => {
                let own = self.admin().own_user()?;
                let keepers = [stats.owner(), own.uid()];
                self.change_as_owner(bucket, |owner| bucket_policy::set_users_statements(owner, name, &keepers, value))
            }
            _ => Err(Error::needs_change("UnsupportedSetting", format!("{key} is no setting"))),
        }
    }
}

impl Usage for Rgw {
    fn measure(&self, bucket: &Bucket) -> Result<Amounts> {
        let stats = self.stats(bucket)?;
        Ok(Amounts { bytes: stats.usage("size"), objects: stats.usage("num_objects") })
    }
}
