//! Finding one object from another, in the cache.

use bucketwright_api::{
    Api, Key, Kind, Strings,
    names::option,
    record::{AccessRecordSpec, Grant, Home},
};

use crate::{
    adapter::{self, read::names_on_store},
    cache::index::Topic,
    decide::{purge::refuse_if_deletion_is_held, tenancy::options_and_strays},
    item::Item,
    model::{
        bucket::{Bucket, BucketSpec},
        class::Class,
    },
    problem::{Problem, Step},
    reason::Reason,
    reconcile::context::Context,
    store::calls::driver_paused,
};

pub(crate) fn find_class(cx: &Context<'_>, key: &Key) -> Result<Class, Problem> {
    let api = key.kind().api().ok_or_else(|| Problem::invalid(format!("{key} is not a class")))?;
    let (field, kind) = (adapter::of(api).rules().class_field(key.kind()), key.kind());
    if key.name().is_empty() {
        return Err(Problem::invalid(format!(
            "{field} is empty, and no class is the default. Set it to the name of a {kind}"
        )));
    }
    let item = cx.get(key).ok_or_else(|| {
        let message = format!("{kind} {:?} does not exist. Create it, or change {field}", key.name());
        Problem::new(Reason::ClassNotFound, message).after_seconds(3)
    })?;
    adapter::of(api).class(&item)
}

pub(crate) fn class_of_bucket(cx: &Context<'_>, api: Api, spec: &BucketSpec) -> Class {
    spec.class_over(find_class(cx, &Key::global(Kind::Class(api), &spec.class)).unwrap_or_default())
}

/// The class's options as they are now or, if it is gone or can't be read, as they last were.
pub(crate) fn present_options(cx: &Context<'_>, bucket: &Bucket) -> Strings {
    let present = cx.get(&bucket.class_key()).as_ref().and_then(options_and_strays);
    bucket.spec.options_over(present.unwrap_or_else(|| bucket.record.options.clone()))
}

/// The Bucket that records this very claim or, having no record, refers to it.
pub(crate) fn bound_bucket(cx: &Context<'_>, claim: &Item, api: Api) -> Option<Item> {
    cx.find(Topic::BucketsOfClaim(&claim.key)).into_iter().find(|bucket| match Bucket::record_in(bucket) {
        Ok(Some(record)) => record.claim.is_some_and(|bound| bound.uid == claim.uid),
        _ => adapter::of(api).bucket(bucket).is_ok_and(|spec| spec.claim.uid == claim.uid),
    })
}

/// That Bucket, if it has a record that can be read.
pub(crate) fn recorded_bucket(cx: &Context<'_>, claim: &Item, api: Api) -> Option<Bucket> {
    Bucket::of(&bound_bucket(cx, claim, api)?)
}

/// The very access that a record is for, if it still exists.
pub(crate) fn live_access_of(cx: &Context<'_>, spec: &AccessRecordSpec) -> Option<Item> {
    cx.get(&spec.access.key(spec.api.access())).filter(|access| access.uid == spec.access.uid)
}

pub(crate) fn live_claim_of(cx: &Context<'_>, bucket: &Bucket) -> Option<Item> {
    let claim = bucket.record.claim.as_ref()?;
    cx.get(&claim.key(Kind::Claim(bucket.api))).filter(|item| item.uid == claim.uid)
}

/// The Bucket that a grant was made on. An ObjectBucket's name can be used again, for another bucket.
pub(crate) fn bucket_of(cx: &Context<'_>, api: Api, grant: &Grant) -> Result<Option<Bucket>, Problem> {
    let Some(item) = cx.get(&Key::global(Kind::Bucket(api), &grant.bucket)) else { return Ok(None) };
    Ok(Bucket::read(api, &item)?.filter(|bucket| bucket.record.backend.name == grant.backend.name))
}

/// The claim behind a grant. A restore gives it a new UID, which its Bucket knows first.
pub(crate) fn claim_of(cx: &Context<'_>, api: Api, grant: &Grant, bucket: Option<&Bucket>) -> Option<Item> {
    let claim = cx.get(&grant.claim.key(Kind::Claim(api)))?;
    bucket.map_or(claim.uid == grant.claim.uid, |bucket| bucket.is_bound_to(&claim)).then_some(claim)
}

/// The BucketAccesses of the claim's own namespace that name it.
pub(crate) fn accesses_of(cx: &Context<'_>, claim: &Item) -> Vec<Item> {
    let mut accesses = cx.find(Topic::AccessesNaming(&claim.key));
    accesses.retain(|access| access.annotation(option::SHARED_FROM).is_none());
    accesses
}

/// The Buckets, of any API and any store, that have `name` as their name or id.
pub(crate) fn buckets_named(cx: &Context<'_>, name: &str) -> Vec<Item> {
    let mut found = cx.find(Topic::BucketsNamed(name));
    found.retain(|item| names_on_store(item).iter().any(|own| own == name));
    found
}

/// The StorageClasses that give every claim the existing bucket `name`.
pub(crate) fn classes_naming(cx: &Context<'_>, name: &str) -> Vec<(Key, Class)> {
    let read = |item: Item| Some((item.key.clone(), adapter::of(item.key.kind().api()?).class(&item).ok()?));
    let classes = cx.find(Topic::ClassesNaming(name)).into_iter().filter_map(read);
    classes.filter(|(_, class)| class.named_bucket.as_deref() == Some(name)).collect()
}

/// Whether a deleted claim's keys and bucket may be touched yet.
pub(crate) fn may_close(cx: &Context<'_>, claim: &Item, bucket: &Bucket) -> Step<()> {
    refuse_if_deletion_is_held(bucket, Some(claim), &accesses_of(cx, claim))?;
    match cx.driver_named(&bucket.record.home.driver)? {
        Some(driver) if driver.is_paused() && !bucket.is_abandoned() => Err(driver_paused(driver.name()).into()),
        _ => Ok(()),
    }
}

/// Whether this cluster made the accounts at `home`, or an admin has taken them over for it.
pub(crate) fn is_ours_to_revoke(cx: &Context<'_>, home: &Home) -> bool {
    home.cluster == cx.cluster_uid() || cx.store_at(home).is_ok_and(|store| store.is_taken_over_by(cx.cluster_uid()))
}

/// Whether the record came from another cluster, by a restore, and no admin has taken over since.
pub(crate) fn is_another_clusters(cx: &Context<'_>, bucket: &Bucket) -> bool {
    bucket.record.home.cluster != cx.cluster_uid()
}
