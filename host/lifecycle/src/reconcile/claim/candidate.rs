//! Which existing Bucket an unbound claim means. Whether it may have that one is for `may_bind`.

use bucketwright_api::{Api, Key, Kind, names::stored};

use crate::{
    cache::index::Topic,
    decide::binding::{Ground, is_restored_to, restore_hint},
    item::Item,
    model::{bucket::Bucket, request::Claim},
    problem::Problem,
    reason::Reason,
    reconcile::context::Context,
};

/// `in_status` is the Bucket that the claim's status names, if that exists. With `None`, the claim gets a new bucket.
pub(crate) fn find_candidate(
    cx: &Context<'_>,
    item: &Item,
    api: Api,
    claim: &Claim,
    in_status: Option<Item>,
) -> Result<Option<(Item, Ground)>, Problem> {
    let named = |name: &str| Key::global(Kind::Bucket(api), name);
    let namesakes = cx.find(Topic::BucketsOfClaim(&item.key));
    // A tenant can forge this, which only keeps its claim from getting a new bucket.
    let was_anothers = claim.looks_bound && item.annotation(stored::DRIVER).is_none();

    Ok(Some(if let Some(bucket) = namesakes.iter().find(|bucket| is_restored_to(bucket, item)) {
        (bucket.clone(), Ground::Returning)
    } else if let Some(name) = &claim.bound_to {
        (in_status.ok_or_else(|| lost(&named(name)))?, Ground::Returning)
    } else if let Some(name) = restore_hint(item) {
        let advice = format!("remove the annotation {} and the finalizer", stored::BUCKET);
        (cx.get(&named(name)).ok_or_else(|| not_restored(&named(name).to_string(), &advice))?, Ground::Returning)
    } else if let Some(name) = &claim.existing {
        let bucket = cx.get(&named(name)).ok_or_else(|| not_found(&named(name)))?;
        (bucket, if was_anothers { Ground::Returning } else { Ground::Requested })
    } else if was_anothers {
        let is_live =
            |bucket: &&Item| !matches!(Bucket::record_in(bucket), Ok(Some(record)) if record.released_at.is_some());
        let newest = namesakes.iter().filter(is_live).max_by_key(|bucket| bucket.creation_timestamp);
        (newest.cloned().ok_or_else(|| not_restored("its bucket", "remove the finalizer"))?, Ground::Returning)
    } else {
        return Ok(None);
    }))
}

pub(crate) fn not_found(bucket: &Key) -> Problem {
    let message = format!("{bucket} does not exist. An admin must create it, or change spec.existingBucketName");
    Problem::new(Reason::BucketNotFound, message).after_seconds(3)
}

fn lost(bucket: &Key) -> Problem {
    let message = format!(
        "{bucket} was removed, and no empty bucket is made in its place. The data should still be on the store. An \
         admin can restore the object from a backup; deleting this claim only revokes its keys"
    );
    Problem::new(Reason::BucketLost, message)
}

fn not_restored(what: &str, advice: &str) -> Problem {
    let message = format!(
        "This claim was restored or copied, and waits for {what} to be restored too. To start with an empty bucket \
         instead, {advice}"
    );
    Problem::new(Reason::BucketNotRestored, message).after_seconds(3)
}
