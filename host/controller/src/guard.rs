//! Wraps a driver so that each call is measured, and none is made by a host that no longer leads.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Instant};

use async_trait::async_trait;
use bucketwright_driver::{
    Account, Bucket, BucketInfo, Credentials, Deletion, Description, Driver, Error, ListedAccount, ListedBucket, Page,
    Pairs, Presence, Requester, StoreReport, Usage,
};

use crate::{drivers::token::Renewal, lease::RenewDeadline, metrics::Metrics};

pub(crate) struct Guarded {
    pub name: String,
    pub driver: Arc<dyn Driver>,
    /// If it signs in with a token, this has the driver with the present one.
    pub renewal: Option<Arc<Renewal>>,
    pub renew_deadline: Arc<RenewDeadline>,
    pub metrics: Arc<Metrics>,
}

impl Guarded {
    async fn present(&self) -> Result<Arc<dyn Driver>, Error> {
        match &self.renewal {
            Some(renewal) => renewal.driver().await,
            None => Ok(self.driver.clone()),
        }
    }

    async fn measure<T>(
        &self,
        operation: &'static str,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let began = Instant::now();
        let result = call.await;
        let outcome = result.as_ref().map_or_else(|error| error.kind.name(), |_| "ok");
        self.metrics.called(&self.name, operation, outcome, began.elapsed());
        result
    }

    async fn as_leader<T>(
        &self,
        operation: &'static str,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        // Asked at every poll: a call can wait long for its slot, and a frozen process wakes in the middle of one.
        let mut call = pin!(self.measure(operation, call));
        poll_fn(|context| match self.renew_deadline.is_current() {
            true => call.as_mut().poll(context),
            false => Poll::Ready(Err(Error::unanswered("NotLeader", "this controller is no longer the leader"))),
        })
        .await
    }
}

#[async_trait]
impl Driver for Guarded {
    fn description(&self) -> &Description {
        self.driver.description()
    }

    async fn check(&self) -> Result<(), Error> {
        self.measure("check", async { self.present().await?.check().await }).await
    }

    async fn create_bucket(&self, who: &Requester, bucket: &Bucket) -> Result<BucketInfo, Error> {
        self.as_leader("create-bucket", async { self.present().await?.create_bucket(who, bucket).await }).await
    }

    async fn get_bucket(&self, who: &Requester, bucket: &Bucket) -> Result<Presence, Error> {
        self.as_leader("get-bucket", async { self.present().await?.get_bucket(who, bucket).await }).await
    }

    async fn delete_bucket(&self, who: &Requester, bucket: &Bucket, purge: bool) -> Result<Deletion, Error> {
        self.as_leader("delete-bucket", async { self.present().await?.delete_bucket(who, bucket, purge).await }).await
    }

    async fn grant(&self, who: &Requester, account: &Account) -> Result<Credentials, Error> {
        self.as_leader("grant", async { self.present().await?.grant(who, account).await }).await
    }

    async fn revoke(&self, who: &Requester, account: &Account) -> Result<(), Error> {
        self.as_leader("revoke", async { self.present().await?.revoke(who, account).await }).await
    }

    async fn read_settings(&self, who: &Requester, bucket: &Bucket) -> Result<Pairs, Error> {
        self.as_leader("read-settings", async { self.present().await?.read_settings(who, bucket).await }).await
    }

    async fn write_settings(&self, who: &Requester, bucket: &Bucket, changes: &Pairs) -> Result<(), Error> {
        self.as_leader("write-settings", async { self.present().await?.write_settings(who, bucket, changes).await })
            .await
    }

    async fn measure_usage(&self, who: &Requester, bucket: &Bucket) -> Result<Usage, Error> {
        self.as_leader("measure-usage", async { self.present().await?.measure_usage(who, bucket).await }).await
    }

    async fn inspect_store(&self) -> Result<Option<StoreReport>, Error> {
        self.measure("inspect-store", async { self.present().await?.inspect_store().await }).await
    }

    fn has_inventory(&self) -> bool {
        self.driver.has_inventory()
    }

    async fn list_buckets(&self, cursor: Option<&str>) -> Result<Option<Page<ListedBucket>>, Error> {
        self.as_leader("list-buckets", async { self.present().await?.list_buckets(cursor).await }).await
    }

    async fn list_accounts(&self, cursor: Option<&str>) -> Result<Option<Page<ListedAccount>>, Error> {
        self.as_leader("list-accounts", async { self.present().await?.list_accounts(cursor).await }).await
    }

    async fn has_account(&self, who: &Requester, account: &Account) -> Result<Option<bool>, Error> {
        self.as_leader("has-account", async { self.present().await?.has_account(who, account).await }).await
    }
}
