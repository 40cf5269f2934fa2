//! A Bucket whose lock we hold, and its status.

use bucketwright_api::{Api, record::Origin};
use bucketwright_driver::BucketInfo;

use crate::{
    adapter::{self, Phase},
    item::Item,
    locks::LockGuard,
    model::bucket::Bucket,
    problem::{Step, Stop},
    reconcile::{
        bucket::{import::import_bucket, unknown_outcome::assume_earlier_calls},
        context::Context,
        report::report,
    },
};

pub(crate) struct Locked<'a> {
    pub bucket: Bucket,
    /// The store has confirmed the bucket during this reconcile, and status may say so.
    pub confirmed: Option<BucketInfo>,
    _lock: LockGuard<'a>,
}

impl<'a> Locked<'a> {
    pub fn new(cx: &Context<'_>, bucket: Bucket, lock: LockGuard<'a>) -> Self {
        // Each claim on a bucket that a class names has a Bucket of its own, and none makes or deletes the bucket.
        if bucket.record.backend.origin == Origin::Shared && cx.reader.kind().is_namespaced() {
            lock.narrow();
        }
        Self { bucket, confirmed: None, _lock: lock }
    }

    pub fn unlock(self) -> Bucket {
        self.bucket
    }

    /// Where a Bucket stands that is neither deleted nor left behind.
    pub fn phase(&self) -> Phase {
        let bucket = &self.bucket;
        if self.confirmed.is_some() || bucket.is_usable() {
            Phase::Ready
        } else if bucket.record.trouble.is_some() && bucket.was_made() {
            Phase::Lost
        } else {
            Phase::Pending
        }
    }
}

/// Locks a Bucket and reads it afresh. One that has no record yet gets it here, if we serve its driver.
pub(crate) async fn lock_bucket<'a>(cx: &Context<'a>, seen: &Item, api: Api) -> Step<Locked<'a>> {
    let name = |item: &Item| -> Step<String> {
        Ok(match Bucket::record_in(item)? {
            Some(record) => record.backend.name,
            None => adapter::of(api).bucket(item)?.backend_name(item).to_owned(),
        })
    };
    let lock = cx.lock([name(seen)?].into()).await;
    let item = cx.get_again(seen).ok_or(Stop::Again)?;
    let bucket = match Bucket::read(api, &item)? {
        Some(bucket) => bucket,
        None => import_bucket(cx, item, api).await?,
    };
    if !lock.covers(&bucket.record.backend.name) {
        return Err(Stop::Again);
    }
    cx.driver_named(&bucket.record.home.driver)?;
    assume_earlier_calls(cx, &bucket);
    Ok(Locked::new(cx, bucket, lock))
}

pub(crate) async fn report_bucket(
    cx: &Context<'_>,
    locked: &mut Locked<'_>,
    phase: Phase,
    result: &Step<()>,
) -> Step<()> {
    let Locked { bucket, confirmed, .. } = locked;
    let adapter = adapter::of(bucket.api);
    if let Some(info) = confirmed {
        cx.patch_spec(&mut bucket.item, adapter.bucket_spec(info)).await?;
    }
    let mut item = bucket.item.clone();
    report(cx, &mut item, phase, result, |current| adapter.bucket_status(current, phase, bucket, confirmed.as_ref()))
        .await?;
    if item.resource_version != bucket.item.resource_version {
        bucket.spec = adapter.bucket(&item)?;
        bucket.item = item;
    }
    if bucket.is_provisioned() {
        cx.remember(&bucket.item, |memory| memory.bucket.created = None);
    }
    Ok(())
}
