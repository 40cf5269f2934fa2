//! Whether a claim may have a Bucket that exists.

use bucketwright_api::{
    Api, Meta,
    names::{admin, stored},
};

use crate::{
    adapter,
    item::Item,
    model::{
        bucket::{Bucket, BucketSpec},
        request::NameRequest,
    },
    problem::Problem,
    reason::Reason,
};

/// Why a claim may be given a Bucket.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ground {
    /// Its spec names it.
    Requested,
    /// It bears signs of having been bound to it. Tenants can forge those, so the Bucket must agree.
    Returning,
}

pub(crate) fn may_bind(claim: &Item, bucket: &Bucket, ground: Ground) -> Result<(), Problem> {
    let restore =
        format!("An admin can allow it with: bucketwright restore {} --to {}", bucket.item.name, claim.key.path());
    let reserved = &bucket.spec.claim;
    let differs = |reserved: &str, actual: &str| !reserved.is_empty() && reserved != actual;
    let is_reserved_for_another =
        differs(&reserved.namespace, &claim.namespace) || differs(&reserved.name, &claim.name);
    match &bucket.record.claim {
        _ if bucket.item.is_deleting() => Err(unavailable(bucket, "it is being deleted")),
        _ if is_restored_to(&bucket.item, claim) => Ok(()),
        _ if bucket.is_released() => {
            Err(unavailable(bucket, "it was released when its claim was deleted").and(&restore))
        }
        Some(earlier) if earlier.names(claim) && ground == Ground::Returning => Ok(()),
        Some(earlier) if earlier.names(claim) => {
            Err(unavailable(bucket, "it belongs to an earlier claim of this name").and(&restore))
        }
        Some(_) if ground == Ground::Returning && restore_hint(claim).is_some() => {
            Err(unavailable(bucket, "it belongs to another claim").and(&format!(
                "If this claim was copied from that one, remove its annotation {} and its finalizer",
                stored::BUCKET
            )))
        }
        Some(_) => Err(unavailable(bucket, "it belongs to another claim")),
        None if is_reserved_for_another => Err(unavailable(bucket, "it is reserved for another claim")
            .and("An admin can change the claim reference in its spec")),
        None => Ok(()),
    }
}

impl BucketSpec {
    /// Whether an ObjectBucket with no claim reference may be this claim's, given that the claim spells its name.
    ///
    /// NooBaa's schema empties the reference, and two claims can spell one name. Status and age are evidence, since
    /// tenants can write neither. The spec must merely agree.
    pub fn agrees_with(&self, api: Api, bucket: &Meta, claim: &Item) -> bool {
        let name = NameRequest::Exact(self.backend_name(bucket).to_owned());
        claim.creation_timestamp <= bucket.creation_timestamp
            && adapter::of(api)
                .claim(claim)
                .is_ok_and(|claim| claim.is_ready && claim.name == name && claim.class == self.class)
    }
}

pub(crate) fn is_restored_to(bucket: &Item, claim: &Item) -> bool {
    bucket.annotation(admin::RESTORE_TO) == Some(&claim.key.path())
}

/// The Bucket that the claim had under another UID.
pub(crate) fn restore_hint(item: &Item) -> Option<&str> {
    item.annotation(stored::BUCKET).filter(|_| item.annotation(stored::CLAIM_UID) != Some(&item.uid))
}

pub(crate) fn unavailable(bucket: &Bucket, why: &str) -> Problem {
    Problem::new(Reason::BucketUnavailable, format!("This claim can't have {}: {why}", bucket.item.key))
}
