//! Which of its owner's edits have no effect on a claim or access that is served already.

use bucketwright_api::{Kind, names::option};

use crate::{
    adapter,
    item::Item,
    model::{
        bucket::Bucket,
        record::Record,
        request::{Access, Claim},
    },
    options::{self, settings::Setting},
    problem::Problem,
};

pub(crate) fn check_bound_claim(item: &Item, claim: &Result<Claim, Problem>, bucket: &Bucket) -> Result<(), Problem> {
    options::check_annotations(item.key.kind(), item)?;
    options::check_consents(item)?;
    let Ok(claim) = claim else { return Ok(()) };
    let (rules, class) = (adapter::of(bucket.api).rules(), bucket.class_name());
    // A claim that is its own access is held to its key's class, which after a restore may not be its bucket's.
    let names_other_class = item.key.kind() != bucket.api.access() && claim.class != class && !claim.class.is_empty();
    match &claim.existing {
        Some(other) if *other != bucket.item.name => Err(Problem::invalid(format!(
            "spec.existingBucketName is {other:?}, but a bound claim keeps its Bucket, {}. Make a new claim instead",
            bucket.item.name
        ))),
        None if names_other_class && !class.is_empty() => {
            Err(rules.class_is_kept(item, Kind::Class(bucket.api), &claim.class, class))
        }
        _ => Ok(()),
    }
}

/// In v1alpha2 these fields can't change.
pub(crate) fn check_granted_access(item: &Item, record: &Record) -> Result<(), Problem> {
    let (adapter, class) = (adapter::of(record.spec.api), &record.spec.terms.class);
    let [claim_field, secret_field] = adapter.rules().target_fields;
    let Ok(Access { targets, class: asked, .. }) = adapter.access(item) else { return Ok(()) };
    if asked != *class && !asked.is_empty() {
        return Err(adapter.rules().class_is_kept(item, record.spec.api.access_class(), &asked, class));
    }
    for (target, grant) in targets.iter().zip(&record.spec.grants) {
        let (field, asked, kept) = if target.secret != grant.secret {
            (secret_field, &target.secret, &grant.secret)
        } else if target.claim != grant.claim.name
            && item.annotation(option::SHARED_FROM).is_none()
            && !record.is_consumer()
        {
            (claim_field, &target.claim, &grant.claim.name)
        } else {
            continue;
        };
        return Err(Problem::invalid(format!(
            "{field} is {asked:?}, but a granted access keeps {kept:?}. Make a new access instead"
        )));
    }
    if record.is_consumer() && item.key.kind() == Kind::Claim(record.spec.api) {
        let config = adapter.claim(item).unwrap_or_default().config.into_keys();
        let annotations = item.annotations().map(|(key, _)| key).filter(|key| Setting::named(key).is_some());
        let mut fields = config.map(|key| format!("spec.additionalConfig.{key}")).chain(annotations.map(str::to_owned));
        if let Some(field) = fields.next() {
            let message = format!("{field} has no effect on a bucket that is shared from another claim. Remove it");
            return Err(Problem::unsupported(message));
        }
    }
    adapter.check_access(item)
}
