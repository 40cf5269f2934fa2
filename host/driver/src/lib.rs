//! The Bucketwright driver interface as plain Rust types.
//!
//! These mirror `wit/driver.wit`, which documents each of them. The sandbox implements [`Driver`]; the lifecycle and
//! the conformance kit call it, and so need no WebAssembly runtime.

mod description;
mod error;
pub mod keys;
mod request;
mod store;
mod text;

use std::collections::BTreeMap;

use async_trait::async_trait;

pub use description::{Description, Input, InputKind, feature};
pub use error::{Error, ErrorKind};
pub use request::{
    Account, Bucket, BucketInfo, Credentials, Deletion, Identity, Mode, Permission, Presence, Requester, Title, Usage,
};
pub use store::{ListedAccount, ListedBucket, Marking, Page, StoreReport, StoreWarning};
pub use text::is_unprintable;

pub type Pairs = BTreeMap<String, String>;

/// A driver together with its config, secrets and limits. Text in replies is bounded, cleaned and redacted.
#[async_trait]
pub trait Driver: Send + Sync {
    fn description(&self) -> &Description;
    async fn check(&self) -> Result<(), Error>;
    async fn create_bucket(&self, who: &Requester, bucket: &Bucket) -> Result<BucketInfo, Error>;
    async fn get_bucket(&self, who: &Requester, bucket: &Bucket) -> Result<Presence, Error>;
    async fn delete_bucket(&self, who: &Requester, bucket: &Bucket, purge: bool) -> Result<Deletion, Error>;
    async fn grant(&self, who: &Requester, account: &Account) -> Result<Credentials, Error>;
    async fn revoke(&self, who: &Requester, account: &Account) -> Result<(), Error>;
    /// Needs [`Description::exports_settings`].
    async fn read_settings(&self, who: &Requester, bucket: &Bucket) -> Result<Pairs, Error>;
    /// Needs [`Description::exports_settings`].
    async fn write_settings(&self, who: &Requester, bucket: &Bucket, changes: &Pairs) -> Result<(), Error>;
    /// Needs [`Description::exports_usage`].
    async fn measure_usage(&self, who: &Requester, bucket: &Bucket) -> Result<Usage, Error>;

    /// `None` if the driver does not export `store`.
    async fn inspect_store(&self) -> Result<Option<StoreReport>, Error> {
        Ok(None)
    }

    fn has_inventory(&self) -> bool {
        false
    }

    /// `None` if the driver does not export `inventory`. So it is with the next two.
    async fn list_buckets(&self, _cursor: Option<&str>) -> Result<Option<Page<ListedBucket>>, Error> {
        Ok(None)
    }

    async fn list_accounts(&self, _cursor: Option<&str>) -> Result<Option<Page<ListedAccount>>, Error> {
        Ok(None)
    }

    async fn has_account(&self, _who: &Requester, _account: &Account) -> Result<Option<bool>, Error> {
        Ok(None)
    }
}
