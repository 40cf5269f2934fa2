//! The driver's functions, called as the host calls them.

use std::time::Duration;

use bucketwright_driver::{
    Account, Bucket, BucketInfo, Credentials, Deletion, Driver, Error, ErrorKind, ListedAccount, ListedBucket, Page,
    Pairs, Presence, StoreReport, Usage, feature,
};
use tokio::time::Instant;

use super::Lab;
use crate::verdict::{CallError, Called};

const PAUSE: Duration = Duration::from_millis(250);

impl Lab<'_> {
    /// Retries for as long as the driver asks for it and patience lasts.
    async fn call<T>(&self, function: &'static str, call: impl AsyncFn() -> Result<T, Error>) -> Called<T> {
        let deadline = Instant::now() + self.options.patience;
        loop {
            // A sign-in that the cache saves would otherwise never meet a fault.
            if self.tap.is_watching() {
                self.kit.driver.clear_cache();
            }
            let result = {
                let _talking = self.in_flight.read().await;
                call().await
            };
            let has_crashed = result.as_ref().is_err_and(|error| error.reason == "DriverCrashed");
            let pause = match result.as_ref().map_err(|error| error.kind) {
                _ if has_crashed && !self.retries_crashes.get() => None,
                Err(ErrorKind::Retry) => Some(PAUSE),
                Err(ErrorKind::RetryAfter(delay)) => Some(delay),
                _ => None,
            };
            match pause.filter(|pause| !self.tap.is_injecting() && Instant::now() + *pause < deadline) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return result.map_err(|error| CallError { function, error }),
            }
        }
    }

    pub async fn without_retrying_crashes<T>(&self, calls: impl Future<Output = T>) -> T {
        self.retries_crashes.set(false);
        let result = calls.await;
        self.retries_crashes.set(true);
        result
    }

    pub async fn inspect(&self) -> Called<Option<StoreReport>> {
        self.call("store.inspect", async || self.kit.driver.inspect_store().await).await
    }

    pub async fn list_buckets(&self, cursor: Option<&str>) -> Called<Option<Page<ListedBucket>>> {
        self.call("list-buckets", async || self.kit.driver.list_buckets(cursor).await).await
    }

    pub async fn list_accounts(&self, cursor: Option<&str>) -> Called<Option<Page<ListedAccount>>> {
        self.call("list-accounts", async || self.kit.driver.list_accounts(cursor).await).await
    }

    pub async fn has_account(&self, account: &Account) -> Called<Option<bool>> {
        self.call("has-account", async || self.kit.driver.has_account(&self.kit.who, account).await).await
    }

    pub async fn check(&self) -> Called<()> {
        self.call("check", async || self.kit.driver.check().await).await
    }

    pub async fn create(&self, bucket: &Bucket) -> Called<BucketInfo> {
        self.remember(bucket);
        self.call("create-bucket", async || self.kit.driver.create_bucket(&self.kit.who, bucket).await).await
    }

    pub async fn get(&self, bucket: &Bucket) -> Called<Presence> {
        let found = self.call("get-bucket", async || self.kit.driver.get_bucket(&self.kit.who, bucket).await).await?;
        self.made.borrow_mut().saw(bucket, found != Presence::Absent);
        Ok(found)
    }

    pub async fn delete_once(&self, bucket: &Bucket, purge: bool) -> Called<Deletion> {
        self.call("delete-bucket", async || self.kit.driver.delete_bucket(&self.kit.who, bucket, purge).await).await
    }

    /// Calls until the answer is `done`.
    pub async fn delete(&self, bucket: &Bucket, purge: bool) -> Called<()> {
        let deadline = Instant::now() + self.options.lag();
        while self.delete_once(bucket, purge).await? == Deletion::InProgress {
            if Instant::now() > deadline {
                let error = Error::new(ErrorKind::Retry, "NeverDone", "the answer stays in-progress");
                return Err(CallError { function: "delete-bucket", error });
            }
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }

    pub async fn grant(&self, account: &Account) -> Called<Credentials> {
        self.made.borrow_mut().granting(account);
        let granted = self.call("grant", async || self.kit.driver.grant(&self.kit.who, account).await).await?;
        self.tap.tape.iter().for_each(|tape| tape.learn_credentials(&granted.secrets));
        let known = Account { id: Some(granted.id.clone()), state: granted.state.clone(), ..account.clone() };
        self.made.borrow_mut().granting(&known);
        Ok(granted)
    }

    pub async fn revoke(&self, account: &Account) -> Called<()> {
        self.call("revoke", async || self.kit.driver.revoke(&self.kit.who, account).await).await?;
        self.made.borrow_mut().revoked(account);
        Ok(())
    }

    /// The settings that are on.
    pub async fn read_settings(&self, bucket: &Bucket) -> Called<Pairs> {
        let read = async || self.kit.driver.read_settings(&self.kit.who, bucket).await;
        let mut settings = self.call("settings.read", read).await?;
        settings.retain(|key, value| !value.is_empty() && self.description().has(feature::of_setting(key)));
        Ok(settings)
    }

    pub async fn write_settings(&self, bucket: &Bucket, changes: &Pairs) -> Called<()> {
        self.call("settings.write", async || self.kit.driver.write_settings(&self.kit.who, bucket, changes).await).await
    }

    pub async fn measure(&self, bucket: &Bucket) -> Called<Usage> {
        self.call("usage.measure", async || self.kit.driver.measure_usage(&self.kit.who, bucket).await).await
    }
}
