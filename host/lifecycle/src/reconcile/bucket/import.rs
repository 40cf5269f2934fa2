//! Giving a record to a Bucket that an admin or an earlier provisioner made. Nothing on the store changes.

use bucketwright_api::{
    Api, Kind,
    names::stored,
    record::{Backend, BucketRecord, Home, Origin, Reference},
};
use serde_json::json;

use crate::{
    adapter,
    cache::index::Topic,
    item::Item,
    model::{
        bucket::{Bucket, BucketSpec},
        class::Class,
        record::Record,
    },
    naming,
    problem::{Step, Stop},
    reconcile::{
        context::Context,
        lookup::{bound_bucket, class_of_bucket},
    },
};

pub(crate) async fn import_bucket(cx: &Context<'_>, mut item: Item, api: Api) -> Step<Bucket> {
    let adapter = adapter::of(api);
    let spec = adapter.bucket(&item)?;
    let class = class_of_bucket(cx, api, &spec);
    let (driver, parameters) = cx.driver_for_class(api, &class)?;
    // A problem can't be shown on an object that we have not taken yet. The BucketDriver shows it.
    let store = driver.open().map_err(|_| Stop::Wait)?;
    store.accepts_new_records().map_err(|_| Stop::Wait)?;

    let record = draft_record(cx, api, &item, &spec, Class { parameters, ..class }, store.home(cx.cluster_uid()));
    let finalizer = adapter.rules().bucket_finalizer();
    cx.add_finalizer(&mut item, finalizer, &[(stored::RECORD, &json!(record).to_string())], json!({})).await?;
    tracing::info!(bucket = record.backend.name, "imported {}", item.key);
    Ok(Bucket { api, item, spec, record })
}

/// `class` has the parameters that are left for the driver.
pub(crate) fn draft_record(
    cx: &Context<'_>,
    api: Api,
    item: &Item,
    spec: &BucketSpec,
    class: Class,
    home: Home,
) -> BucketRecord {
    let name = spec.backend_name(item).to_owned();
    let is_there = spec.provisioned_id.is_some() || spec.existing_id.is_some();
    let claim = claim_of_unrecorded(cx, api, item, spec);
    let origin = match (is_there, &claim) {
        _ if class.named_bucket.is_some() => Origin::Shared,
        // Upstream made the object and perhaps the bucket, under a name with the claim's UID, but gave out no key.
        (false, Some(claim)) if name.contains(&claim.uid) => Origin::Generated,
        _ => Origin::Adopted,
    };
    let mark = naming::mark(cx.cluster_uid(), &item.uid);
    let backend = Backend { name, mark, origin, id: None, state: spec.state.clone(), parameters: class.parameters };
    let mut record = BucketRecord::new(home, backend, claim, class.options);
    let was_serving = api != Api::Obc && spec.provisioned_id.is_some() && record.claim.is_some();
    record.taken_over_at = was_serving.then(|| cx.now());
    // Such a Bucket names no class, and its claim can't change the one that it names.
    if api == Api::CosiV1alpha2
        && let Some(bound) = &record.claim
        && let Some(claim) = cx.get(&bound.key(Kind::Claim(api))).filter(|claim| claim.uid == bound.uid)
    {
        record.class = adapter::of(api).claim(&claim).unwrap_or_default().class;
    }
    record
}

/// The claim that an unrecorded Bucket is bound to. A reference without a UID only reserves it.
fn claim_of_unrecorded(cx: &Context<'_>, api: Api, item: &Item, spec: &BucketSpec) -> Option<Reference> {
    let reference = &spec.claim;
    if !reference.uid.is_empty() {
        return Some(Reference {
            namespace: reference.namespace.clone(),
            name: reference.name.clone(),
            uid: reference.uid.clone(),
        });
    }
    if api != Api::Obc {
        return None;
    }
    let is_served = |claim: &Item| cx.get(&Record::key_for(claim)).is_some() || bound_bucket(cx, claim, api).is_some();
    let mut claims = cx.find(Topic::ClaimsSpelling(&item.key));
    claims.retain(|claim| spec.agrees_with(api, item, claim) && !is_served(claim));
    // An ObjectBucket is never free for the taking, so without one clear owner it is an orphan.
    Some(if let [claim] = &claims[..] { Reference::to(claim) } else { Reference::default() })
}
