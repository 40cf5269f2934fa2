//! Recording the account that an earlier provisioner made. Status and Buckets are the evidence, and nothing is granted.

use bucketwright_api::{
    Api, Key, Kind, Strings,
    names::{option, stored},
    record::{Account, Grant, Mode, Stage},
};

use crate::{
    adapter,
    cache::index::Topic,
    decide::{admission::terms, authorize::presumed_modes, rotation::new_account},
    item::Item,
    model::{
        bucket::Bucket,
        class::Class,
        record::{Record, grant_on, set_modes},
        request::{Access, Target, protocol_name},
    },
    naming,
    problem::{Step, Stop},
    reconcile::{
        access::{
            evidence::gather,
            record::{blank_record, create_record},
        },
        bucket::locked::lock_bucket,
        classes::access_with_class,
        context::Context,
        lookup::{bound_bucket, find_class, is_another_clusters},
    },
};

/// For a BucketAccess that has no record. It gets one if it may have an account.
pub(crate) async fn take_over_access(cx: &Context<'_>, item: &Item, api: Api) -> Step<Option<Record>> {
    let Ok(access) = adapter::of(api).access(item) else { return Ok(None) };
    // A tenant can set a finalizer, so that alone earns only a revoke, of a name with this access's UID in it.
    let may_have_account = item.is_deleting() || access.has_key();
    if item.key.kind() != Kind::Access(api) || !may_have_account || cx.remember(item, |memory| memory.is_revoked) {
        return Ok(None);
    }
    // No other provisioner shares buckets, and a guest's claim is not in its own namespace.
    let is_guest = item.annotation(option::SHARED_FROM).is_some();
    let own_names = naming::own_account_prefix(&item.uid);
    if is_guest && !item.is_deleting() && access.account_id.as_ref().is_some_and(|id| id.contains(&own_names)) {
        return Ok(None);
    }
    let (mut buckets, mut grants) = (Vec::new(), Vec::new());
    let claim_of = |target: &Target| Key::new(Kind::Claim(api), &item.namespace, &target.claim);
    for target in &access.targets {
        if let Some(found) = bucket_of_claim_named(cx, &claim_of(target), api) {
            let bucket = lock_bucket(cx, &found, api).await?.unlock();
            // Only COSI v1alpha2 has a mode in the spec, and there it can't be edited.
            grants.push(Grant {
                mode: target.mode.unwrap_or(Mode::ReadWrite),
                ..grant_on(&bucket, target.secret.clone())
            });
            buckets.push(bucket);
        }
    }
    let has_hint = item.annotation(stored::DRIVER).is_some();
    if grants.len() < access.targets.len() && !item.is_deleting() {
        // A deleted claim waits for this access, so its class must say whose it is.
        let is_awaited =
            access.targets.iter().filter_map(|target| cx.get(&claim_of(target))).any(|it| it.is_deleting());
        return if has_hint || is_guest || is_awaited { Ok(None) } else { Err(Stop::NotOurs) };
    }
    // A restore of etcd can undo the deletion, and the record would then stand for a grant that nothing has checked.
    if item.is_deleting() && !access.was_granted {
        cx.confirm_deleted(item).await?;
    }
    let account = (access.account_id.clone(), Strings::new());
    match record_account(cx, item, api, &access, buckets.first(), grants, account).await {
        // Neither a Bucket nor a class leads to a store, so there is nowhere to revoke anything.
        Err(Stop::NotOurs) if has_hint => Ok(None),
        recorded => recorded.map(Some),
    }
}

/// For an ObjectBucketClaim that an earlier provisioner bound, or had got as far as making an account for.
pub(crate) async fn take_over_obc(cx: &Context<'_>, item: &Item, bucket: &Bucket) -> Step<()> {
    if bucket.record.backend.origin.is_made_by_us() || cx.get(&Record::key_for(item)).is_some() {
        return Ok(());
    }
    let access = adapter::of(bucket.api).access(item)?;
    // An ObjectBucket that has been released or bound again still names the account of its first claim.
    let is_first_claim = !bucket.record.created;
    // A deleted claim stays `Bound` after its account is revoked, and then only its ObjectBucket says so.
    let is_granted = access.was_granted && (is_first_claim || !item.is_deleting());
    let has_account = is_granted || (bucket.spec.account_id.is_some() && is_first_claim);
    if !has_account || cx.remember(item, |memory| memory.is_revoked) {
        return Ok(());
    }
    let account = (bucket.spec.account_id.clone(), bucket.spec.state.clone());
    let grants = vec![Grant { mode: Mode::ReadWrite, ..grant_on(bucket, item.name.clone()) }];
    record_account(cx, item, bucket.api, &access, Some(bucket), grants, account).await.map(drop)
}

/// The Bucket of this claim or, if the claim is gone, of the last of its name.
pub(crate) fn bucket_of_claim_named(cx: &Context<'_>, claim: &Key, api: Api) -> Option<Item> {
    // A v1alpha2 Bucket's spec names its first claim for good, even once it has been restored to another.
    let is_its = |bucket: &Item| match Bucket::record_in(bucket) {
        Ok(Some(record)) => record.claim.is_some_and(|last| last.key(claim.kind()) == *claim),
        _ => true,
    };
    let orphan =
        || cx.find(Topic::BucketsOfClaim(claim)).into_iter().filter(is_its).max_by_key(|it| it.creation_timestamp);
    cx.get(claim).and_then(|claim| bound_bucket(cx, &claim, api)).or_else(orphan)
}

/// It always has an id, even one equal to its name: drivers revoke by name alone only what a grant of theirs made.
pub(crate) fn unrecorded_account(cx: &Context<'_>, access: &Item, id: Option<String>, stage: Stage) -> Account {
    let upstreams = naming::upstream_account_name(&access.uid);
    let id = id.unwrap_or_else(|| upstreams.clone());
    // One of our own, whose record was removed, must keep the name that its Secret knows it by.
    let name = if id.starts_with(&upstreams) { id.clone() } else { upstreams };
    Account { id: Some(id), ..new_account(name, stage, cx.now()) }
}

async fn record_account(
    cx: &Context<'_>,
    item: &Item,
    api: Api,
    access: &Access,
    bucket: Option<&Bucket>,
    grants: Vec<Grant>,
    (id, state): (Option<String>, Strings),
) -> Step<Record> {
    let access = &access_with_class(cx, item, api).unwrap_or_else(|_| access.clone());
    let class = find_class(cx, &Key::global(api.access_class(), &access.class));
    let class = class.unwrap_or_else(|_| Class { authentication: "Key".to_owned(), ..Class::default() });
    let of_class = cx.driver_for_class(api, &class);
    let store = match bucket {
        Some(bucket) => cx.store_at(&bucket.record.home)?,
        None => of_class.clone()?.0.open()?,
    };
    let protocol =
        store.capabilities().require_protocol(&access.protocol).unwrap_or_else(|_| protocol_name(&access.protocol));
    let terms = terms(access, &class, protocol, of_class.map(|(_, parameters)| parameters).unwrap_or_default());
    let mut spec = blank_record(cx, item, api, &store, terms, grants, class.options);
    let (evidence, _) = gather(cx, item, &spec, Some(&store), true);
    set_modes(&mut spec, &presumed_modes(&evidence));

    let mut account = Account { state, ..unrecorded_account(cx, item, id, Stage::Current) };
    account.inherited_from =
        bucket.filter(|bucket| is_another_clusters(cx, bucket)).map(|it| it.record.home.cluster.clone());
    tracing::info!(account = account.id_or_name(), "taking over the account");
    spec.accounts.push(account);
    create_record(cx, item, spec).await
}
