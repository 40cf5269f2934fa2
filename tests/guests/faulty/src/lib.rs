//! A driver for MinIO that makes the mistake named in its config key `fault`. Faults that start with `iam-` are for moto.

mod accounts;
mod buckets;
mod listing;
mod optional;
#[path = "../../../../plugins/minio/src/sealed.rs"]
mod sealed;

use std::time::Duration;

use bucketwright_sdk::http::{Method, Request};
use bucketwright_sdk::{
    Account, Bucket, BucketInfo, Context, Credentials, Deletion, Description, Driver, Error, Input, Presence, Result,
    cache, s3, secret,
};

struct Faulty {
    s3: s3::Client,
    fault: String,
}

bucketwright_sdk::export!(Faulty: Settings + Usage + Inspect + Inventory);

const FEATURES: &str = "read-only write-only multi-bucket service-account configure-bucket max-bytes max-objects versioning expire-days \
     keep-versions prefix object-lock tags encryption cors public-read lifecycle";

impl Faulty {
    fn has(&self, fault: &str) -> bool {
        self.fault == fault
    }

    fn admin(&self, method: Method, call: &str) -> Request {
        Request::new(method, self.s3.endpoint()).segments(["minio", "admin", "v3", call])
    }
}

impl Driver for Faulty {
    fn describe() -> Description {
        let fault = Input::config("fault", "The mistake to make; none by default.");
        Description::new("faulty", "0.1.0", "s3")
            .inputs(s3::Client::inputs())
            .inputs([fault])
            .features(FEATURES.split(' '))
    }

    fn new(context: &Context) -> Result<Self> {
        let (s3, fault) = (s3::Client::from_context(context)?, context.config("fault").unwrap_or_default());
        Ok(Self { s3: if fault == "believes-empty-replies" { s3 } else { s3.with_request_id_check() }, fault })
    }

    fn check(&self) -> Result<()> {
        match self.fault.as_str() {
            "check-asks-nothing" => Ok(()),
            "check-writes" => {
                self.s3.send(self.admin(Method::Delete, "remove-canned-policy").query("name", "none")).map(drop)
            }
            "small-buffer" => match self.s3.send(self.s3.request(Method::Get, ""))?.body().len() {
                ..65_536 => Ok(()),
                size => panic!("{size} bytes do not fit the buffer"),
            },
            "signs-in-once" => {
                let token = cache::get("token").unwrap_or_else(|| secret::sha256_hex(secret::random::<8>()));
                cache::set("token", &token, Duration::from_secs(600));
                self.s3.send(self.s3.request(Method::Get, "").query("session", &token))?;
                Err(Error::needs_change("Refused", format!("the session {token} is refused")))
            }
            "check-ignores-errors" => self.s3.check().or(Ok(())),
            _ => self.s3.check(),
        }
    }

    fn create_bucket(&self, bucket: &Bucket) -> Result<BucketInfo> {
        self.create(&self.misread(bucket))
    }

    fn get_bucket(&self, bucket: &Bucket) -> Result<Presence> {
        self.get(&self.misread(bucket))
    }

    fn delete_bucket(&self, bucket: &Bucket, purge: bool) -> Result<Deletion> {
        self.delete(&self.misread(bucket), purge)
    }

    fn grant(&self, account: &Account) -> Result<Credentials> {
        if self.fault.starts_with("iam-") { self.grant_iam(account) } else { self.grant_minio(account) }
    }

    fn revoke(&self, account: &Account) -> Result<()> {
        if self.fault.starts_with("iam-") { self.revoke_iam(account) } else { self.revoke_minio(account) }
    }
}
