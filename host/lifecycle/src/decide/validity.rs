//! Whether an access still has a claim to a bucket at all. What its keys may do there is for `authorize`.

use bucketwright_api::{
    Key, Kind,
    names::option,
    record::{AccessRecordSpec, Grant},
};

use crate::{
    adapter,
    decide::protection::refuse_if_protected,
    item::Item,
    model::{bucket::Bucket, record::is_consumer_of},
    options,
    problem::Problem,
    reason::Reason,
};

#[derive(Debug, PartialEq)]
pub(crate) enum Validity {
    Valid,
    /// The access goes with its claim.
    ClaimDeleted,
    /// The keys go, and the access stays and says why.
    Withdrawn(Problem),
}

pub(crate) struct GrantFacts<'a> {
    pub record: &'a AccessRecordSpec,
    pub grant: &'a Grant,
    pub bucket: Option<&'a Bucket>,
    /// The claim that the bucket is bound to.
    pub claim: Option<&'a Item>,
    /// The claim is deleted, and nothing holds that deletion.
    pub is_claim_closing: bool,
}

pub(crate) fn validity(facts: &GrantFacts<'_>) -> Validity {
    let GrantFacts { record, grant, bucket, claim, is_claim_closing } = *facts;
    let (key, is_consumer) = (grant.claim.key(Kind::Claim(record.api)), is_consumer_of(record, grant));
    let gone = || Validity::Withdrawn(claim_gone(&key));
    let bound_to = bucket.and_then(|bucket| bucket.record.claim.as_ref()).unwrap_or(&grant.claim);
    if bucket.is_some_and(Bucket::is_released) || bound_to.key(key.kind()) != key {
        return gone();
    }
    let Some(claim) = claim else {
        // An orphan keeps its own namespace's keys until an admin deletes it. Consent goes with the claim.
        let is_kept =
            |bucket: &Bucket| !bucket.item.is_deleting() || refuse_if_protected(&bucket.item, bucket).is_err();
        return if !is_consumer && bucket.is_some_and(is_kept) { Validity::Valid } else { gone() };
    };
    let namespace = &record.access.namespace;
    if *namespace != claim.namespace
        && !options::consent(claim, namespace).is_some_and(|most| most.mode.includes(grant.mode))
    {
        return Validity::Withdrawn(not_shared(&key, namespace));
    }
    let has_undo_window =
        |bucket: &Bucket| bucket.spec.deletes_data() && bucket.kept_for().is_ok_and(|window| !window.is_zero());
    if !is_claim_closing {
        Validity::Valid
    } else if adapter::of(record.api).rules().claim_deletes_accesses && !is_consumer {
        Validity::ClaimDeleted
    } else if is_consumer || bucket.is_some_and(has_undo_window) {
        gone()
    } else {
        Validity::Valid
    }
}

pub(crate) fn claim_gone(claim: &Key) -> Problem {
    Problem::waiting(Reason::ClaimNotFound, format!("{claim} was deleted, so the keys have been revoked"))
}

pub(crate) fn not_shared(claim: &Key, namespace: &str) -> Problem {
    let message = format!(
        "{claim} does not exist, or is not shared with this namespace. Its owner shares it with the annotation \
         {}: {namespace}=ReadOnly",
        option::SHARE_WITH
    );
    Problem::new(Reason::NotShared, message).after_seconds(3)
}
