//! Measuring what a bucket holds.

use bucketwright_api::{names::stored, record::Usage};
use bucketwright_driver::{Error, Title};
use serde_json::json;

use crate::{
    model::bucket::Bucket,
    problem::Step,
    reconcile::{bucket::record::request_for, context::Context},
    store::calls::Store,
};

/// Notes the usage on the Bucket. Gives the store's verdict, and whether another reconcile has changed the bucket meanwhile.
pub(crate) async fn measure_now(
    cx: &Context<'_>,
    store: &Store,
    bucket: &mut Bucket,
) -> Step<(Result<(), Error>, bool)> {
    let (who, request) = request_for(cx, bucket, Title::Marked);
    cx.remember(&bucket.item, |memory| memory.bucket.listed_usage = None);
    // It can take long, and changes nothing.
    let (measured, has_changed) = cx.holder.let_go_for(store.measure_usage(&who, &request)).await;
    let usage = measured.map(|measured| Usage { bytes: measured.bytes, objects: measured.objects });
    if let Ok(usage) = usage {
        note_usage(cx, bucket, usage).await?;
    }
    Ok((usage.map(drop), has_changed))
}

pub(crate) async fn note_usage(cx: &Context<'_>, bucket: &mut Bucket, usage: Usage) -> Step<()> {
    if bucket.usage().unwrap_or_default() == usage {
        return Ok(());
    }
    cx.annotate(&mut bucket.item, stored::USAGE, Some(&json!(usage).to_string())).await
}
