//! The DRIVER-NAME driver: buckets through S3, and keys through the store's own admin API.
//!
//! `sdk/wit/driver.wit` says what each call must do. Any call may be cut off anywhere, and repeated.

mod accounts;
#[cfg(test)]
mod tests;

use bucketwright_sdk::{
    Account, Bucket, BucketInfo, Context, Credentials, Deletion, Description, Driver, Presence, Result, feature, s3,
};

struct Store {
    s3: s3::Client,
}

bucketwright_sdk::export!(Store);

impl Driver for Store {
    fn describe() -> Description {
        Description::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"), "s3")
            .inputs(s3::Client::inputs())
            // Declare only what your store enforces. `bucketwright driver test` tries each.
            .features([feature::READ_ONLY, feature::MULTI_BUCKET])
    }

    fn new(context: &Context) -> Result<Self> {
        Ok(Self { s3: s3::Client::from_context(context)?.with_request_id_check() })
    }

    fn check(&self) -> Result<()> {
        accounts::of(&self.s3)?.check()
    }

    fn create_bucket(&self, bucket: &Bucket) -> Result<BucketInfo> {
        self.s3.create_bucket(bucket)
    }

    fn get_bucket(&self, bucket: &Bucket) -> Result<Presence> {
        self.s3.get_bucket(bucket)
    }

    fn delete_bucket(&self, bucket: &Bucket, purge: bool) -> Result<Deletion> {
        self.s3.delete_bucket(bucket, purge)
    }

    fn grant(&self, account: &Account) -> Result<Credentials> {
        accounts::of(&self.s3)?.grant(account)
    }

    fn revoke(&self, account: &Account) -> Result<()> {
        accounts::of(&self.s3)?.revoke(account)
    }
}
