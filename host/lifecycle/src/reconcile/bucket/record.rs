//! Writing a Bucket's record, and turning it into a driver's request.

use bucketwright_api::{
    Kind,
    names::stored,
    record::{Backend, BucketRecord, Reference},
};
use bucketwright_driver::{self as driver, BucketInfo, Requester, Title};
use serde_json::{Value, json};

use crate::{
    adapter,
    decide::protection::refuse_if_paused,
    json::keep_unknown,
    model::bucket::{Bucket, bucket_request},
    problem::Step,
    reconcile::{context::Context, lookup::present_options},
};

/// Stores a change to the record, unless it changes nothing. It also puts back a finalizer that was stripped.
pub(crate) async fn update_record(
    cx: &Context<'_>,
    bucket: &mut Bucket,
    change: impl FnOnce(&mut BucketRecord),
) -> Step<()> {
    update_record_and(cx, bucket, json!({}), change).await
}

pub(crate) async fn update_record_and(
    cx: &Context<'_>,
    bucket: &mut Bucket,
    patch: Value,
    change: impl FnOnce(&mut BucketRecord),
) -> Step<()> {
    let mut record = bucket.record.clone();
    change(&mut record);
    let finalizer = adapter::of(bucket.api).rules().bucket_finalizer();
    if record != bucket.record || !(bucket.item.has_finalizer(finalizer) || bucket.item.is_deleting()) {
        let text = record_text(bucket, &record);
        cx.add_finalizer(&mut bucket.item, finalizer, &[(stored::RECORD, &text)], patch).await?;
        bucket.spec = adapter::of(bucket.api).bucket(&bucket.item)?;
        bucket.record = record;
    }
    Ok(())
}

/// Copies the class's options, for when it is gone.
pub(crate) async fn follow_class(cx: &Context<'_>, bucket: &mut Bucket) -> Step<()> {
    let options = present_options(cx, bucket);
    if options == bucket.record.options || refuse_if_paused(&bucket.item).is_err() {
        return Ok(());
    }
    update_record(cx, bucket, |record| record.options = options).await
}

/// The text of `record`, with the fields that a newer controller has added to the stored one.
fn record_text(bucket: &Bucket, record: &BucketRecord) -> String {
    let stored = bucket.item.annotation(stored::RECORD).and_then(|text| serde_json::from_str(text).ok());
    let mut new = json!(record);
    keep_unknown(&mut new, &stored.unwrap_or_default(), &json!(bucket.record));
    new.to_string()
}

pub(crate) fn take_reply(backend: &mut Backend, info: &BucketInfo) {
    backend.id = (info.id != backend.name && !info.id.is_empty()).then(|| info.id.clone());
    backend.state.extend(info.state.clone());
}

/// Who asks, and the bucket as drivers know it.
pub(crate) fn request_for(cx: &Context<'_>, bucket: &Bucket, title_if_ours: Title) -> (Requester, driver::Bucket) {
    (requester_for(cx, bucket), bucket_request(&bucket.record.backend, title_if_ours))
}

pub(crate) fn requester_for(cx: &Context<'_>, bucket: &Bucket) -> Requester {
    match &bucket.record.claim {
        Some(claim) => cx.requester(Kind::Claim(bucket.api), claim),
        None => cx.requester(bucket.item.key.kind(), &Reference::to(&bucket.item)),
    }
}

#[cfg(test)]
mod tests {
    use bucketwright_api::{Strings, record::Origin};

    use super::*;

    #[test]
    fn a_driver_that_gives_no_id_leaves_the_name_in_its_place() {
        let (name, mark, origin) = ("photos".to_owned(), "ours".to_owned(), Origin::Generated);
        let mut backend = Backend { name, mark, origin, id: None, state: Strings::new(), parameters: Strings::new() };
        for (id, expected) in [("17", "17"), ("", "photos")] {
            take_reply(&mut backend, &BucketInfo { id: id.to_owned(), ..BucketInfo::default() });
            assert_eq!(backend.id_or_name(), expected);
        }
    }
}
