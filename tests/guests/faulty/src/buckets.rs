use std::time::Duration;

use bucketwright_sdk::http::Method;
use bucketwright_sdk::{
    Bucket, BucketInfo, Deletion, Error, ErrorKind, Presence, Result, Title, Tolerate, secret, time,
};

use crate::Faulty;

impl Faulty {
    /// The bucket as a careless driver reads it. `adopted` is what the kit cleans up with, so that stays right.
    pub fn misread(&self, bucket: &Bucket) -> Bucket {
        let mut bucket = bucket.clone();
        match (self.fault.as_str(), bucket.title) {
            ("ignores-bucket-id", _) => bucket.id = None,
            ("cuts-marks", _) => bucket.mark.truncate(63),
            ("takes-any-bucket", _) if self.exists(&bucket) => bucket.title = Title::Adopted,
            ("takes-unmarked", Title::Marked) => bucket.title = Title::Reserved,
            ("takes-unmarked-data", Title::Reserved) if self.is_unmarked(&bucket) => bucket.title = Title::Adopted,
            ("abandons-half-made", Title::Reserved) => bucket.title = Title::Marked,
            _ => {}
        }
        bucket
    }

    fn exists(&self, bucket: &Bucket) -> bool {
        self.s3.get_bucket(bucket).is_ok_and(|found| found != Presence::Absent)
    }

    fn is_unmarked(&self, bucket: &Bucket) -> bool {
        matches!(self.s3.get_bucket(bucket), Ok(Presence::Unmarked(_)))
    }

    pub fn create(&self, bucket: &Bucket) -> Result<BucketInfo> {
        let make = || self.s3.request(Method::Put, &bucket.name);
        match self.fault.as_str() {
            "create-fails-twice" if self.exists(bucket) => return Err(bucket.conflict("that is that")),
            "create-empties" if self.exists(bucket) => _ = self.s3.purge(&bucket.name)?,
            "adopting-creates" => _ = self.s3.send(make()).tolerate(&["BucketAlreadyOwnedByYou"])?,
            "denies-may-land" => _ = self.s3.send(make().read_only()).tolerate(&["BucketAlreadyOwnedByYou"])?,
            _ => {}
        }
        let mut info = self.s3.create_bucket(bucket).map_err(|error| match self.fault.as_str() {
            "always-may-land" => Error { may_land: true, ..error },
            "gives-up" => Error { kind: ErrorKind::NeedsChange, ..error },
            _ => error,
        })?;
        match self.fault.as_str() {
            "omits-region" => info.details.retain(|(key, _)| key != "s3.region"),
            "get-differs" => info.details.push(("s3.region".into(), secret::sha256_hex(&bucket.name))),
            _ => {}
        }
        Ok(info)
    }

    pub fn get(&self, bucket: &Bucket) -> Result<Presence> {
        match (self.fault.as_str(), self.s3.get_bucket(bucket)) {
            ("error-is-absent", Err(_)) => Ok(Presence::Absent),
            ("grants-on-missing", Ok(Presence::Absent)) if bucket.title != Title::Adopted => {
                Ok(Presence::Ours(self.s3.info(&bucket.name)))
            }
            (_, found) => found,
        }
    }

    pub fn delete(&self, bucket: &Bucket, purge: bool) -> Result<Deletion> {
        if bucket.title == Title::Adopted {
            return self.s3.delete_bucket(bucket, purge);
        }
        match self.fault.as_str() {
            "delete-needs-id" if bucket.id.is_none() => Ok(Deletion::Done),
            "delete-fails-twice" if !self.exists(bucket) => Err(bucket.not_found()),
            "trusts-one-read"
                if self.s3.send(self.s3.request(Method::Get, &bucket.name).query("location", "")).is_err() =>
            {
                Ok(Deletion::Done)
            }
            "hides-locks" => self.s3.delete_bucket(bucket, purge).map_err(|_| bucket.not_empty()),
            "purge-panics" if purge => panic!("the purge is not written yet"),
            "delete-ignores-errors" => self.s3.delete_bucket(bucket, purge).or(Ok(Deletion::Done)),
            "always-purges" => self.s3.delete_bucket(bucket, true),
            "purge-ignores-deadline" => {
                time::sleep(time::remaining() + Duration::from_secs(1));
                Ok(Deletion::Done)
            }
            _ => self.s3.delete_bucket(bucket, purge),
        }
    }
}
