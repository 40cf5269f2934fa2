//! Turning what an access asks for into a record, or into the reason why it can't have one.

use bucketwright_api::{
    Api, Key, Kind,
    names::option::FURTHER_CLAIMS,
    record::{AccessRecordSpec, Account, Grant, Stage},
};
use bucketwright_driver::feature;

use crate::{
    adapter,
    decide::{
        admission::{admit_access, driver_mismatch},
        authorize::{Authorization, BucketEvidence, Evidence, Request, authorize},
        protection::refuse_if_paused,
        scope::scope_limit,
        validity::not_shared,
    },
    item::Item,
    model::{
        bucket::Bucket,
        class::Class,
        record::{Record, grant_on, set_rights},
        request::Target,
    },
    options::{self, scope::further_claims},
    problem::{Problem, Step, Stop},
    reason::Reason,
    reconcile::{
        access::{
            dependants::{Dependants, read_dependants},
            enforce::Enforced,
            evidence::{gather, require_present_crd},
            keys::{read_details, rotation_request, sync_keys},
            record::{add_account, blank_record, create_record, mark_access},
            takeover::unrecorded_account,
        },
        classes::{access_with_class, class_of, require_usable},
        context::Context,
        limits::class_limit,
        lookup::{bound_bucket, bucket_of, find_class, is_another_clusters},
    },
    store::calls::Store,
};

/// The access gets its finalizer, the record is stored, and only then is a key made.
pub(crate) async fn grant_first(cx: &Context<'_>, item: &mut Item, api: Api) -> Step<()> {
    let (_, first_look, _) = draw_up(cx, item, api)?;
    refuse_if_paused(item)?;
    let locks = cx.lock(first_look.grants.iter().map(|grant| grant.backend.name.clone()).collect()).await;
    // The claim may have been deleted while we waited for the lock.
    let (store, mut spec, authorization) = draw_up(cx, item, api)?;
    if !spec.grants.iter().all(|grant| locks.covers(&grant.backend.name)) {
        return Err(Stop::Again);
    }
    let (access, mut dependants) = (adapter::of(api).access(item)?, Dependants::of(&spec));
    if read_dependants(cx, &mut dependants, &spec).await?.has_upstream_secret() {
        // An earlier provisioner wrote the Secret and failed before the status. Its key may be in use.
        spec.accounts.push(unrecorded_account(cx, item, access.account_id, Stage::Held));
    } else if access.account_id.is_some() && !cx.remember(item, |memory| memory.is_revoked) {
        // Status names an account that no record has, and is about to name another.
        let mut account = unrecorded_account(cx, item, access.account_id, Stage::Retiring);
        let bucket = spec.grants.first().and_then(|grant| bucket_of(cx, api, grant).ok()?);
        account.inherited_from =
            bucket.filter(|bucket| is_another_clusters(cx, bucket)).map(|it| it.record.home.cluster);
        spec.accounts.push(Account { revoke_at: Some(cx.now()), ..account });
    }
    if spec.accounts.is_empty() && predates_takeover(cx, item, api, &spec) {
        // An earlier provisioner may have been stopped between its grant and the Secret.
        spec.accounts
            .push(Account { revoke_at: Some(cx.now()), ..unrecorded_account(cx, item, None, Stage::Retiring) });
    }
    read_details(cx, &store, item, &mut spec).await?;
    add_account(cx, &mut spec, if access.was_granted { Stage::Issuing } else { Stage::First });

    mark_access(cx, item, api, store.name()).await?;
    locks.narrow();
    spec.recorded_at = cx.now();
    let mut record = create_record(cx, item, spec).await?;
    let enforced = Enforced { store: Ok(store), revoked: Ok(()), authorized: Ok(authorization) };
    sync_keys(cx, item, &mut record, &mut dependants, enforced).await
}

fn predates_takeover(cx: &Context<'_>, item: &Item, api: Api, spec: &AccessRecordSpec) -> bool {
    let buckets = spec.grants.iter().filter_map(|grant| bucket_of(cx, api, grant).ok()?);
    let mut takeovers = buckets.filter(|it| !is_another_clusters(cx, it)).filter_map(|it| it.record.taken_over_at);
    takeovers.any(|takeover| item.creation_timestamp.is_some_and(|created| created <= takeover))
}

/// An access that has never had a key may still change its mind, or have its class corrected.
pub(crate) fn is_superseded(cx: &Context<'_>, item: &Item, api: Api, record: &Record) -> bool {
    let is_untried = |stage| matches!(stage, Stage::First | Stage::Issuing | Stage::Retiring);
    let has_had_key = !record.spec.accounts.iter().all(|account| is_untried(account.stage))
        || adapter::of(api).access(item).map_or(true, |access| access.was_granted);
    let places = |spec: &AccessRecordSpec| -> Vec<_> {
        spec.grants.iter().map(|grant| (grant.bucket.clone(), grant.secret.clone())).collect()
    };
    !has_had_key
        && draw_up(cx, item, api)
            .is_ok_and(|(_, wanted, _)| wanted.terms != record.spec.terms || places(&wanted) != places(&record.spec))
}

/// Refuses an access whose bucket is not made yet, if its class alone shows that it could never get keys.
pub(crate) fn check_without_bucket(cx: &Context<'_>, item: &Item, api: Api, class: &Class, store: &Store) -> Step<()> {
    let (access, (_, parameters)) = (access_with_class(cx, item, api)?, cx.driver_for_class(api, class)?);
    admit_access(item, api, &access, class, store.capabilities(), parameters)?;
    let key = Key::global(api.access_class(), &access.class);
    let limits = vec![
        class_limit(cx, &key, class, Some(store), false, "the class"),
        scope_limit(&key, &class.options, &item.namespace, "the class"),
    ];
    let evidence = Evidence {
        buckets: vec![BucketEvidence { limits, ..BucketEvidence::default() }],
        ..Evidence::of_driver(store.capabilities())
    };
    authorize(&evidence, &Request::read(item, api, [item.name.as_str()].into_iter()))?;
    Ok(())
}

/// The record that `item` asks for, still without accounts and connection details.
fn draw_up(cx: &Context<'_>, item: &Item, api: Api) -> Step<(Store, AccessRecordSpec, Authorization)> {
    let access = access_with_class(cx, item, api)?;
    let class_key = Key::global(api.access_class(), &access.class);
    let class = find_class(cx, &class_key)?;
    let (driver, parameters) = cx.driver_for_class(api, &class)?;
    require_usable(cx, &class_key, &item.namespace)?;
    let store = driver.open()?;
    store.accepts_new_records()?;
    let terms = admit_access(item, api, &access, &class, store.capabilities(), parameters)?;
    let grant = |target: &Target| grant_for(cx, item, api, claim_key(cx, item, api, target), &target.secret, &store);
    let mut grants: Vec<_> = access.targets.iter().map(grant).collect::<Step<_>>()?;
    grants.extend(further_grants(cx, item, api, &store, &grants)?);
    let mut spec = blank_record(cx, item, api, &store, terms, grants, class.options);
    spec.rotation_request = rotation_request(item).unwrap_or_default();
    let (evidence, request) = gather(cx, item, &spec, Some(&store), false);
    let authorization = authorize(&evidence, &request)?;
    set_rights(&mut spec, 0, authorization.modes(), authorization.scopes());
    Ok((store, spec, authorization))
}

/// The claim that `target` names: in the access's own namespace, unless it is shared from another.
fn claim_key(cx: &Context<'_>, item: &Item, api: Api, target: &Target) -> Key {
    let (own, meant) = ((item.namespace.as_str(), target.claim.as_str()), options::claim_meant(item, &target.claim));
    let (namespace, name) = if meant != own && bound_bucket(cx, item, api).is_some() { own } else { meant };
    Key::new(Kind::Claim(api), namespace, name)
}

/// A grant for each of the access's further claims that `grants` lack.
pub(crate) fn further_grants(
    cx: &Context<'_>,
    item: &Item,
    api: Api,
    store: &Store,
    grants: &[Grant],
) -> Step<Vec<Grant>> {
    let Some(first) = grants.first().filter(|_| api != Api::CosiV1alpha2) else { return Ok(Vec::new()) };
    let mut names = further_claims(item, &first.claim.name)?;
    names.retain(|name| !grants.iter().any(|grant| grant.further && grant.claim.name == *name));
    let grant = |name: &str| {
        store.capabilities().require_feature(feature::MULTI_BUCKET, FURTHER_CLAIMS)?;
        require_present_crd(cx)?;
        let key = Key::new(Kind::Claim(api), &item.namespace, name);
        Ok(Grant { further: true, ..grant_for(cx, item, api, key, "", store)? })
    };
    names.into_iter().map(grant).collect()
}

fn grant_for(cx: &Context<'_>, item: &Item, api: Api, key: Key, secret: &str, store: &Store) -> Step<Grant> {
    let claim = cx.get(&key);
    // A consumer learns nothing of a claim that is not shared with it, not even that it exists.
    if key.namespace() != item.namespace
        && claim.as_ref().and_then(|it| options::consent(it, &item.namespace)).is_none()
    {
        return Err(not_shared(&key, &item.namespace).into());
    }
    let missing = format!("{key} does not exist. Create it, or name another claim in the spec");
    let claim = claim.ok_or_else(|| Problem::new(Reason::ClaimNotFound, missing).after_seconds(10))?;
    let waiting =
        |why: &str| Stop::from(Problem::waiting(Reason::WaitingForBucket, format!("{key} {why}")).after_seconds(30));
    let not_ready = || waiting("is not ready. Its status and events say why");
    if claim.is_deleting() {
        return Err(waiting("is being deleted"));
    }
    let other_driver = |name: &str| Stop::from(driver_mismatch(store.name(), &key, name));
    let Some(bucket) = bound_bucket(cx, &claim, api).map(|item| Bucket::read(api, &item)).transpose()?.flatten() else {
        let class = class_of(cx, &claim, api);
        let is_anothers =
            |class: &Class| matches!(cx.driver_for_class(api, class), Err(Stop::NotOurs | Stop::Elsewhere));
        return Err(class.ok().filter(is_anothers).map_or_else(not_ready, |class| other_driver(&class.driver_name)));
    };
    if bucket.record.home.driver != store.name() {
        return Err(other_driver(&bucket.record.home.driver));
    }
    if !bucket.is_usable() {
        return Err(not_ready());
    }
    cx.store_at(&bucket.record.home)?;
    Ok(grant_on(&bucket, secret.to_owned()))
}
