//! Auditing whom a claim's owner shares its bucket with.

use crate::{
    audit::{Action, Entry, cause},
    item::Item,
    model::bucket::Bucket,
    naming,
    options::sharing::consents_in_force,
    problem::Step,
    reconcile::{bucket::record::update_record, context::Context},
};

/// The Bucket remembers what was last audited, since a tenant could change any such note on the claim.
pub(crate) async fn audit_consents(cx: &Context<'_>, claim: &Item, bucket: &mut Bucket) -> Step<()> {
    let consents = consents_in_force(claim);
    let digest = if consents.is_empty() { String::new() } else { naming::digest(&consents) };
    if digest == bucket.record.consents {
        return Ok(());
    }
    let subject = (claim.key.clone(), claim.uid.clone());
    let entry = Entry { mode: consents, ..Entry::of_bucket(Action::Consent, cause::SHARE_WITH, subject, bucket) };
    // Before the write, so that a crash repeats the entry and can't lose it.
    cx.audit(&entry, entry.subject.clone(), claim.resource_version);
    update_record(cx, bucket, |record| record.consents = digest).await
}
