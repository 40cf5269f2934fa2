//! What the controller would make of the objects that another provisioner has left.

use bucketwright_api::{Api, Key, Kind, record::Home};

use crate::{
    adapter,
    decide::binding::may_bind,
    dry_run::scene::DryRun,
    item::Item,
    model::bucket::Bucket,
    problem::Problem,
    reconcile::{
        access::takeover::bucket_of_claim_named, bucket::import::draft_record, claim::candidate::find_candidate,
        classes::class_key, context::Context, lookup::class_of_bucket,
    },
};

/// The Bucket that an unbound claim means, and why it can't have it.
pub struct Candidate {
    pub bucket: Bucket,
    pub refusal: Option<Problem>,
}

impl DryRun {
    /// A Bucket with the record that it has, or would be given.
    pub fn bucket(&self, api: Api, item: &Item) -> Result<Bucket, Problem> {
        as_imported(&self.context(&item.key), api, item)
    }

    /// The class of a claim or access, which may be the default one.
    pub fn class_key(&self, api: Api, item: &Item) -> Result<Key, Problem> {
        class_key(&self.context(&item.key), item, api)
    }

    /// For a claim that no Bucket is bound to. `None` if it would get a new bucket.
    pub fn candidate(&self, api: Api, item: &Item) -> Result<Option<Candidate>, Problem> {
        let (cx, claim) = (self.context(&item.key), adapter::of(api).claim(item)?);
        let in_status = claim.bound_to.as_ref().and_then(|name| cx.get(&Key::global(Kind::Bucket(api), name)));
        let Some((found, ground)) = find_candidate(&cx, item, api, &claim, in_status)? else { return Ok(None) };
        let bucket = as_imported(&cx, api, &found)?;
        Ok(Some(Candidate { refusal: may_bind(item, &bucket, ground).err(), bucket }))
    }

    /// The Bucket on which an access to this claim has its key. The claim may be gone.
    pub fn bucket_of_claim(&self, api: Api, claim: &Key) -> Result<Option<Bucket>, Problem> {
        let cx = self.context(claim);
        bucket_of_claim_named(&cx, claim, api).map(|item| as_imported(&cx, api, &item)).transpose()
    }
}

pub(super) fn as_imported(cx: &Context<'_>, api: Api, item: &Item) -> Result<Bucket, Problem> {
    let spec = adapter::of(api).bucket(item)?;
    let record = Bucket::record_in(item)?.unwrap_or_else(|| {
        // Its BucketDriver may be still to come.
        let home = Home { cluster: cx.cluster_uid().to_owned(), driver: String::new(), store: String::new() };
        draft_record(cx, api, item, &spec, class_of_bucket(cx, api, &spec), home)
    });
    Ok(Bucket { api, item: item.clone(), spec, record })
}
