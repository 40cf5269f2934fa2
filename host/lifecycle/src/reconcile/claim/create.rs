//! Recording a new bucket. Nothing is made on the store until this has been stored.

use bucketwright_api::{
    Api, Key, Kind, Strings, is_object_name,
    names::{admin, option, stored},
    record::{Allotment, Backend, BucketRecord, Origin, Reference},
};
use bucketwright_driver::{Presence, Title, feature};
use serde_json::json;

use crate::{
    adapter,
    decide::{
        admission::{Admitted, admit_claim, backend_name},
        namesake::holds_the_name,
    },
    item::Item,
    memory::Operation,
    model::{
        bucket::{Bucket, bucket_request},
        class::Class,
        request::Claim,
    },
    naming,
    options::{self, budget::Budget},
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        bucket::locked::Locked,
        budget::require_room_for_new,
        claim::{accesses::Accesses, marks::mark_claim},
        classes::{class_key, require_usable},
        context::Context,
        lookup::{bound_bucket, buckets_named, classes_naming, find_class},
    },
    store::calls::Store,
};

pub(crate) async fn create_bucket_object<'a>(
    cx: &Context<'a>,
    item: &mut Item,
    api: Api,
    claim: &Claim,
    accesses: &dyn Accesses,
) -> Step<Locked<'a>> {
    let adapter = adapter::of(api);
    let class_key = class_key(cx, item, api)?;
    let (class, claim) = (find_class(cx, &class_key)?, &Claim { class: class_key.name().to_owned(), ..claim.clone() });
    let (driver, parameters) = cx.driver_for_class(api, &class)?;
    require_usable(cx, &class_key, &item.namespace)?;
    let store = driver.open()?;
    store.accepts_new_records()?;
    let Admitted { parameters, quota, object_lock } =
        admit_claim(item, api, claim, &class, store.capabilities(), parameters)?;
    accesses.admit(cx, item, &class, &store)?;

    let may_recover = api == Api::Obc && class.named_bucket.is_none();
    let promised = if may_recover { store.recoveries().bucket_for(item, claim)? } else { None };
    let is_recovery = promised.is_some();
    // An admin has promised a recovered claim its bucket.
    let is_exempt = is_recovery || class.named_bucket.is_some();
    let budget = if is_exempt { Budget::default() } else { Budget::read(&class.options, &item.namespace)? };
    require_room_for_new(cx, &class_key, &item.namespace, budget, quota)?;
    let (name, origin) =
        promised.map_or_else(|| backend_name(item, api, claim, &class), |name| Ok((name, Origin::Chosen)))?;
    let mark = naming::mark(cx.cluster_uid(), &item.uid);
    let mut backend = Backend { name, mark, origin, id: None, state: Strings::new(), parameters };
    let lock = cx.lock([backend.name.clone()].into()).await;
    match origin {
        Origin::Chosen => backend.origin = reserve(cx, item, &class, &store, &backend, is_recovery).await?,
        Origin::Shared => lock.narrow(),
        _ => {}
    }
    if backend.origin == Origin::Adopted || is_recovery {
        accesses.before_import(cx, item).await?;
    }
    // An earlier create may have landed while we waited, and its name would look like another claim's.
    if bound_bucket(cx, item, api).is_some() {
        return Err(Stop::Again);
    }
    let key = free_bucket_key(cx, item, api);
    mark_claim(cx, item, api, store.name(), key.name(), adapter.claim_labels(&class)).await?;

    // A bucket that is on the store already was made as it was.
    let object_lock = object_lock.filter(|_| backend.origin.is_made_by_us());
    backend
        .parameters
        .extend(object_lock.is_some().then(|| (feature::OBJECT_LOCK_PARAMETER.to_owned(), "true".to_owned())));
    let mut object = adapter.new_bucket(item, claim, &class, &backend.name);
    let mut record = BucketRecord::new(store.home(cx.cluster_uid()), backend, Some(Reference::to(item)), class.options);
    record.object_lock = object_lock;
    if api == Api::CosiV1alpha2 {
        record.class.clone_from(&claim.class);
    }
    // The bucket is there with its data, and gets our mark in place of the lost cluster's.
    let needs_mark = is_recovery && record.backend.origin == Origin::Chosen;
    record.created = needs_mark;
    let mut _turn = None;
    if !budget.is_unlimited() {
        _turn = Some(cx.lock_budget(&class_key, &item.namespace).await);
        require_room_for_new(cx, &class_key, &item.namespace, budget, quota)?;
        record.allotment = Some(Allotment { granted: None, asked: Some(quota.unwrap_or(0)) });
    }
    object["metadata"]["finalizers"] = json!([adapter.rules().bucket_finalizer()]);
    object["metadata"]["annotations"] = json!({stored::RECORD: json!(record).to_string()});
    if needs_mark {
        object["metadata"]["annotations"][admin::ADOPT] = "true".into();
    }
    let created = cx.create(&key, object).await?;
    cx.remember(&created, |memory| (memory.bucket.is_known, memory.bucket.has_unproven_claim) = (true, !is_recovery));
    Ok(Locked::new(cx, Bucket { api, spec: adapter.bucket(&created)?, item: created, record }, lock))
}

/// Upstream's name, or that with the claim's UID if it is too long or another claim's.
fn free_bucket_key(cx: &Context<'_>, item: &Item, api: Api) -> Key {
    let usual = adapter::of(api).bucket_name(item);
    let unique = naming::with_uid(&usual, &item.uid);
    // Once the hint names the unique one, a create of that name may have landed unseen.
    let is_decided = item.annotation(stored::BUCKET) == Some(&unique);
    let key = Key::global(Kind::Bucket(api), &usual);
    match cx.get(&key) {
        None if is_object_name(&usual) && !is_decided => key,
        _ => Key::global(Kind::Bucket(api), &unique),
    }
}

/// Checks that a name that a user chose is free here, and on the store unless an admin has promised it that bucket.
async fn reserve(
    cx: &Context<'_>,
    item: &Item,
    class: &Class,
    store: &Store,
    backend: &Backend,
    is_recovery: bool,
) -> Step<Origin> {
    let name = &backend.name;
    let home = store.home(cx.cluster_uid());
    // One without a record might be on this store.
    let is_holder = |item: &Item| Bucket::of(item).is_none_or(|other| holds_the_name(&other, &home));
    if let Some(holder) = &buckets_named(cx, name).into_iter().find(is_holder) {
        let is_released = matches!(Bucket::record_in(holder), Ok(Some(record)) if record.released_at.is_some());
        let advice = match is_released {
            true => {
                format!(", or have an admin run: bucketwright restore {} --to {}", holder.name, item.key.path())
            }
            false => String::new(),
        };
        let message =
            format!("The bucket name {name:?} belongs to another claim. Choose another spec.bucketName{advice}");
        return Err(Problem::new(Reason::BucketNameTaken, message).into());
    }
    let (who, request) = (cx.requester(item.key.kind(), &Reference::to(item)), bucket_request(backend, Title::Marked));
    let presence = cx.call(store, item, (Operation::Get, name), store.get_bucket(&who, &request)).await?;
    let may_adopt = class
        .options
        .get(option::ADOPT_EXISTING)
        .is_some_and(|names| options::list(names).any(|listed| listed == "*" || listed == name));
    let (info, origin) = match presence {
        Presence::Absent if is_recovery => {
            return Err(store
                .recoveries()
                .fault(&format!("names the bucket {name:?}, which is not on the store"))
                .into());
        }
        Presence::Absent | Presence::Ours(_) => return Ok(Origin::Chosen),
        Presence::Unmarked(info) if may_adopt || is_recovery => (info, Origin::Adopted),
        Presence::Foreign(info) if is_recovery => (info, Origin::Chosen),
        Presence::Unmarked(_) => {
            return Err(taken(
                name,
                &format!("let claims take it by listing it in the StorageClass's {}", option::ADOPT_EXISTING),
            ));
        }
        Presence::Foreign(_) => {
            let entry = format!("{}={name}", item.key.path());
            let step = format!(
                "give it back, if it was this claim's in a lost cluster, with {entry} in the BucketDriver's {}",
                admin::RECOVER
            );
            return Err(taken(name, &step));
        }
    };
    // Nothing on the store says which object here has the bucket, and another BucketDriver may lead to the same store.
    let is_named = |name: &str| !buckets_named(cx, name).is_empty() || !classes_naming(cx, name).is_empty();
    if !cx.knows_every_bucket() {
        Err(Stop::Wait)
    } else if is_named(name) || (!info.id.is_empty() && is_named(&info.id)) {
        let message = format!(
            "Another Bucket or a StorageClass names a bucket {name:?}, perhaps this one. Choose another spec.bucketName"
        );
        Err(Problem::new(Reason::BucketNameTaken, message).into())
    } else {
        Ok(origin)
    }
}

fn taken(name: &str, admins_step: &str) -> Stop {
    let message = format!(
        "The store already has a bucket named {name:?}. Choose another spec.bucketName. An admin can {admins_step}"
    );
    Problem::new(Reason::BucketNameTaken, message).polled().into()
}
