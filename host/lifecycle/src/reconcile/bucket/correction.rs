//! An admin changes which existing bucket a Bucket names.

use bucketwright_api::{
    Strings,
    record::{Origin, Trouble},
};

use crate::{
    cache::index::Topic,
    model::bucket::Bucket,
    problem::{Step, Stop},
    reconcile::{bucket::record::update_record, context::Context},
};

/// Takes the new name, unless something has been done with the old one.
pub(crate) async fn follow_correction(cx: &Context<'_>, bucket: &mut Bucket) -> Step<()> {
    let Some(name) = bucket.corrected_name().map(str::to_owned) else { return Ok(()) };
    let record = &bucket.record;
    let has_served = record.created || (record.claim.is_some() && bucket.is_provisioned());
    if record.backend.origin != Origin::Adopted
        || has_served
        || !record.settings.is_empty()
        || !cx.find(Topic::RecordsOnBucket(&bucket.item.key)).is_empty()
    {
        return Ok(bucket.require_same_name()?);
    }
    update_record(cx, bucket, |record| {
        (record.backend.name, record.backend.id, record.backend.state) = (name, None, Strings::new());
        // It is not usable until the store has confirmed the new name.
        record.trouble = Some(Trouble::Missing);
    })
    .await?;
    // The lock that we hold is for the old name.
    Err(Stop::Again)
}
