use crate::{
    Account, AccountPage, Amounts, Bucket, BucketInfo, BucketPage, Context, Credentials, Deletion, Description, Pairs,
    Presence, Report, Result, Setting,
};

/// What every driver does. Each call runs in a fresh instance, may be cut off anywhere, and may be repeated.
pub trait Driver: Sized {
    /// Says what the driver is and accepts. It has no config and no network.
    fn describe() -> Description;

    /// Reads the config and secrets. It runs before every other call, so it should send nothing.
    fn new(context: &Context) -> Result<Self>;

    /// Succeeds if the store accepts the admin credentials. Changes nothing.
    fn check(&self) -> Result<()>;

    /// Makes the bucket and marks it, or finishes doing so. See [`Bucket::check_title`] for one that exists.
    fn create_bucket(&self, bucket: &Bucket) -> Result<BucketInfo>;

    /// Looks, and changes nothing. Answers [`Presence::Absent`] only when the store said so.
    fn get_bucket(&self, bucket: &Bucket) -> Result<Presence>;

    /// Removes the bucket if its title allows, and with `purge` all that it holds. An absent bucket is done.
    fn delete_bucket(&self, bucket: &Bucket, purge: bool) -> Result<Deletion>;

    /// Makes the account with exactly these permissions and one live key.
    ///
    /// The SDK has used [`Self::get_bucket`] to refuse buckets that are absent or that their title does not cover.
    fn grant(&self, account: &Account) -> Result<Credentials>;

    /// Ends the account's keys and removes whatever a whole or partial grant made. It never removes data.
    fn revoke(&self, account: &Account) -> Result<()>;
}

/// Bucket settings that can change later. Declare each as a [feature](crate::feature) too.
pub trait Settings: Driver {
    /// The present value of each declared setting.
    fn read_settings(&self, bucket: &Bucket) -> Result<Vec<Setting>>;

    /// Changes one setting and leaves all else alone. The bucket was checked as for [`Driver::grant`].
    fn write_setting(&self, bucket: &Bucket, setting: Setting) -> Result<()>;

    /// The present values of the declared settings that are no [`Setting`], such as `bucket-policy`.
    fn read_text_settings(&self, _bucket: &Bucket) -> Result<Pairs> {
        Ok(vec![])
    }

    /// Like [`Self::write_setting`], for one of those. An empty value turns it off.
    fn write_text_setting(&self, _bucket: &Bucket, key: &str, _value: &str) -> Result<()> {
        Err(crate::setting::unsupported(key))
    }

    /// All changes to those settings in one call, for a store that takes several in one request, such as tags.
    fn write_text_settings(&self, bucket: &Bucket, changes: &[(String, String)]) -> Result<()> {
        changes.iter().try_for_each(|(key, value)| self.write_text_setting(bucket, key, value))
    }
}

/// How much a bucket holds.
pub trait Usage: Driver {
    /// Polled for every bucket, so it should read the store's counters and not list objects.
    fn measure(&self, bucket: &Bucket) -> Result<Amounts>;
}

/// The store as a whole.
pub trait Inspect: Driver {
    /// Tells the store's version and identity, and what an admin should be warned of. Changes nothing.
    fn inspect(&self) -> Result<Report>;
}

/// What is on the store, whoever made it. The first page has no cursor. Where the store does not page, one page may hold all.
pub trait Inventory: Driver {
    /// One page of the store's buckets.
    fn list_buckets(&self, cursor: Option<&str>) -> Result<BucketPage>;

    /// One page of the store's accounts.
    fn list_accounts(&self, cursor: Option<&str>) -> Result<AccountPage>;

    /// Whether a granted account is still there, with its key. Answers `false` only when the store said so.
    fn has_account(&self, account: &Account) -> Result<bool>;
}

/// Asks again before it believes that something to be deleted is not there.
///
/// One read may lag behind a create or a grant, and what that made would then live on with no record.
pub fn look_twice<T>(find: impl Fn() -> Result<Option<T>>) -> Result<Option<T>> {
    find()?.map_or_else(find, |found| Ok(Some(found)))
}
