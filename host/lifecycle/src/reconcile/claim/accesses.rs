//! The points at which a claim's life meets that of its accesses.

use async_trait::async_trait;
use bucketwright_api::Api;

use crate::{
    adapter::{self, Phase},
    cache::index::Topic,
    item::Item,
    model::{bucket::Bucket, class::Class},
    problem::Step,
    reconcile::{context::Context, waiting::await_accesses},
    store::calls::Store,
};

#[async_trait]
pub(crate) trait Accesses: Sync {
    /// Refuses a claim before its bucket is made, if it could never get keys.
    fn admit(&self, _cx: &Context<'_>, _claim: &Item, _class: &Class, _store: &Store) -> Step<()> {
        Ok(())
    }

    /// The claim is about to be given a bucket that holds someone's data.
    async fn before_import(&self, _cx: &Context<'_>, _claim: &Item) -> Step<()> {
        Ok(())
    }

    /// Records the account that an earlier provisioner made along with the bucket.
    async fn take_over(&self, _cx: &Context<'_>, _claim: &Item, _bucket: &Bucket) -> Step<()> {
        Ok(())
    }

    /// The bucket has been synced, and `phase` is where that leaves the claim.
    async fn sync(&self, cx: &Context<'_>, claim: &mut Item, bucket: &Bucket, phase: &mut Phase) -> Step<()>;

    /// The claim is deleted. Goes on once each of its accounts is revoked or in a record.
    async fn end(&self, cx: &Context<'_>, claim: &mut Item, api: Api) -> Step<()>;

    /// The claim is deleted, and a protection holds that.
    async fn while_protected(&self, _cx: &Context<'_>, _claim: &mut Item) {}
}

/// Under COSI, each access is an object with a reconcile of its own.
pub(crate) struct SeparateAccesses;

#[async_trait]
impl Accesses for SeparateAccesses {
    async fn sync(&self, cx: &Context<'_>, claim: &mut Item, bucket: &Bucket, _: &mut Phase) -> Step<()> {
        let Some(annotation) = adapter::of(bucket.api).rules().has_accesses_annotation else { return Ok(()) };
        let has_accesses = !cx.find(Topic::RecordsOnBucket(&bucket.item.key)).is_empty();
        cx.annotate(claim, annotation, has_accesses.then_some("")).await
    }

    async fn end(&self, cx: &Context<'_>, claim: &mut Item, api: Api) -> Step<()> {
        await_accesses(cx, claim, api)
    }
}
