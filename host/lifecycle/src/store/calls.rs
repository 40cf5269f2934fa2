//! A BucketDriver that serves, and the calls that can be made on it.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{Arc, Weak},
    time::Duration,
};

use bucketwright_api::{
    Strings,
    names::admin,
    record::{AccessRecordSpec, Account, Grant, Home, Mode, Scope},
};
use bucketwright_driver::{
    self as driver, BucketInfo, Credentials, Deletion, Description, Error, Identity, ListedAccount, ListedBucket, Page,
    Permission, Presence, Requester, Title, feature,
};
use jiff::Timestamp;

use crate::{
    capabilities::Capabilities,
    decide::{
        authorize::{Authorization, may_configure},
        purge::Purge,
        recovery::Recoveries,
    },
    drivers::{DriverEntry, Serving},
    model::bucket::bucket_request,
    naming,
    problem::{Problem, Step},
    reason::Reason,
    time::later,
};

/// A wrong clock is corrected only to about a second, and may be wrong one way as a wait begins and the other as it ends.
const CLOCK_MARGIN: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Store {
    entry: Arc<DriverEntry>,
    serving: Arc<Serving>,
}

/// Stands for one module and config of a BucketDriver.
pub(crate) struct StoreVersion(Weak<Serving>);

pub(crate) fn driver_paused(driver: &str) -> Problem {
    Problem::new(
        Reason::Paused,
        format!("BucketDriver {driver} is paused. An admin resumes it by removing spec.paused"),
    )
    .by_admin()
}

impl Store {
    pub(super) fn new(entry: Arc<DriverEntry>, serving: Arc<Serving>) -> Self {
        Self { entry, serving }
    }

    /// The BucketDriver's name.
    pub fn name(&self) -> &str {
        &self.entry.name
    }

    /// The config keys that locate the store.
    pub fn location(&self) -> &str {
        &self.serving.store
    }

    pub fn ca_bundle(&self) -> Option<&str> {
        self.serving.ca_bundle.as_deref()
    }

    pub fn description(&self) -> &Description {
        self.serving.driver.description()
    }

    pub fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { driver: self.name(), description: self.description() }
    }

    pub fn version(&self) -> StoreVersion {
        StoreVersion(Arc::downgrade(&self.serving))
    }

    pub fn has_version(&self, version: &StoreVersion) -> bool {
        version.0.as_ptr() == Arc::as_ptr(&self.serving)
    }

    pub fn recoveries(&self) -> Recoveries<'_> {
        Recoveries { driver: self.name(), list: self.entry.annotations.get(admin::RECOVER).map_or("", String::as_str) }
    }

    pub fn require_deletes(&self) -> Step<()> {
        if self.entry.paused.is_none() { Ok(()) } else { Err(driver_paused(self.name()).into()) }
    }

    /// The home of a new record.
    pub fn home(&self, cluster: &str) -> Home {
        Home { cluster: cluster.to_owned(), driver: self.name().to_owned(), store: self.location().to_owned() }
    }

    pub fn accepts_new_records(&self) -> Result<(), Problem> {
        if !self.entry.terminating {
            return Ok(());
        }
        let message = format!("BucketDriver {} is being deleted and takes no new work. Use another class", self.name());
        Err(Problem::new(Reason::DriverNotReady, message))
    }

    pub fn is_taken_over_by(&self, cluster: &str) -> bool {
        self.entry.annotations.get(admin::TAKE_OVER).is_some_and(|uid| uid.trim() == cluster)
    }

    /// Changes whenever connection details might.
    pub fn config_digest(&self) -> String {
        naming::digest(&self.serving.config)
    }

    /// Like [`Self::config_digest`], for memory alone.
    pub fn config_hash(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.serving.config)
    }

    /// Until when a call that has just gone unanswered may still take effect.
    pub fn outcome_unknown_until(&self, now: Timestamp) -> Timestamp {
        later(later(now, self.serving.timeout), CLOCK_MARGIN)
    }
}

/// The calls.
impl Store {
    pub async fn create_bucket(&self, who: &Requester, bucket: &driver::Bucket) -> Result<BucketInfo, Error> {
        self.serving.driver.create_bucket(who, bucket).await
    }

    pub async fn get_bucket(&self, who: &Requester, bucket: &driver::Bucket) -> Result<Presence, Error> {
        self.serving.driver.get_bucket(who, bucket).await
    }

    pub async fn delete_bucket(&self, who: &Requester, purge: &Purge) -> Result<Deletion, Error> {
        self.serving.driver.delete_bucket(who, purge.bucket(), purge.may_empty()).await
    }

    pub async fn read_settings(&self, who: &Requester, bucket: &driver::Bucket) -> Result<Strings, Error> {
        self.serving.driver.read_settings(who, bucket).await
    }

    pub async fn write_settings(
        &self,
        who: &Requester,
        bucket: &driver::Bucket,
        changes: &Strings,
    ) -> Result<(), Error> {
        self.serving.driver.write_settings(who, bucket, changes).await
    }

    pub async fn measure_usage(&self, who: &Requester, bucket: &driver::Bucket) -> Result<driver::Usage, Error> {
        self.serving.driver.measure_usage(who, bucket).await
    }

    pub fn has_inventory(&self) -> bool {
        self.serving.driver.has_inventory()
    }

    pub async fn list_buckets(&self, cursor: Option<String>) -> Result<Option<Page<ListedBucket>>, Error> {
        self.serving.driver.list_buckets(cursor.as_deref()).await
    }

    pub async fn list_accounts(&self, cursor: Option<String>) -> Result<Option<Page<ListedAccount>>, Error> {
        self.serving.driver.list_accounts(cursor.as_deref()).await
    }

    /// Only the store's own word counts as a loss.
    pub async fn has_lost(&self, who: &Requester, record: &AccessRecordSpec, account: &Account) -> Result<bool, Error> {
        Ok(self.serving.driver.has_account(who, &self.account_request(record, account)).await? == Some(false))
    }

    /// The key's rights come from `authorization`, and not from the record.
    pub async fn grant(
        &self,
        who: &Requester,
        authorization: Authorization,
        record: &AccessRecordSpec,
        account: &Account,
    ) -> Result<Credentials, Error> {
        self.serving
            .driver
            .grant(
                who,
                &self.request(record, account, authorization.modes().iter().copied().zip(authorization.scopes())),
            )
            .await
    }

    pub async fn revoke(&self, who: &Requester, account: &driver::Account) -> Result<(), Error> {
        self.serving.driver.revoke(who, account).await
    }

    /// A recorded account as drivers know it.
    pub fn account_request(&self, record: &AccessRecordSpec, account: &Account) -> driver::Account {
        self.request(record, account, record.grants.iter().map(|grant| (grant.mode, &grant.scope)))
    }

    /// Whether such a key gets the right to set its bucket's CORS and lifecycle rules.
    pub fn lets_configure(&self, record: &AccessRecordSpec, grant: &Grant, mode: Mode, scope: &Scope) -> bool {
        may_configure(record, grant, mode, scope) && self.description().has(feature::CONFIGURE_BUCKET)
    }

    fn request<'a>(
        &self,
        record: &AccessRecordSpec,
        account: &Account,
        rights: impl Iterator<Item = (Mode, &'a Scope)>,
    ) -> driver::Account {
        let permissions = record.grants.iter().zip(rights).map(|(grant, (mode, scope))| {
            let extras = [
                self.lets_configure(record, grant, mode, scope).then(|| feature::CONFIGURE_BUCKET.to_owned()),
                scope.keeps_versions.then(|| feature::KEEP_VERSIONS.to_owned()),
                (!scope.prefix.is_empty()).then(|| format!("{}{}", feature::PREFIX_EXTRA_START, scope.prefix)),
            ];
            Permission {
                bucket: bucket_request(&grant.backend, Title::Marked),
                mode: match mode {
                    Mode::ReadWrite => driver::Mode::ReadWrite,
                    Mode::ReadOnly => driver::Mode::ReadOnly,
                    Mode::WriteOnly => driver::Mode::WriteOnly,
                },
                extras: extras.into_iter().flatten().collect(),
            }
        });
        let service_account =
            |name: &String| Identity::ServiceAccount { namespace: record.access.namespace.clone(), name: name.clone() };
        driver::Account {
            name: account.name.clone(),
            id: account.id.clone(),
            state: account.state.clone(),
            parameters: record.terms.parameters.clone(),
            protocol: record.terms.protocol.clone(),
            identity: record.terms.service_account.as_ref().map_or(Identity::Key, service_account),
            permissions: permissions.collect(),
        }
    }
}
