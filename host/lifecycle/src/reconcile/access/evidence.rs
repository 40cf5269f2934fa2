//! Gathering what admins and owners allow, as it is now.

use std::collections::BTreeSet;

use bucketwright_api::{
    Api, Key, Kind, Strings,
    names::option::{CEILING_SUFFIX, CORS, EXPIRE_AFTER, LIFECYCLE},
    record::{AccessRecordSpec, Grant, Mode, Scope},
};
use bucketwright_driver::feature;

use crate::{
    decide::{
        authorize::{BucketEvidence, Evidence, Request},
        limit::Limit,
        protection::refuse_if_held,
        scope::{AdminsRules, ScopeFacts, scope_limit},
        tenancy::{left_outside, options_and_strays},
        validity::{GrantFacts, Validity, not_shared, validity},
    },
    item::Item,
    model::{bucket::Bucket, record::Record},
    naming,
    options::{self, scope::further_claims},
    problem::Problem,
    reason::Reason,
    reconcile::{
        classes::require_namespace,
        context::Context,
        limits::{bucket_limit, class_is_gone, class_limit},
        lookup::{bucket_of, claim_of, find_class, may_close, present_options},
    },
    store::calls::Store,
};

/// The facts for the access that `spec` is for. `is_recorded` is false while the record is only being drawn up.
pub(crate) fn gather(
    cx: &Context<'_>,
    access: &Item,
    spec: &AccessRecordSpec,
    store: Option<&Store>,
    is_recorded: bool,
) -> (Evidence, Request) {
    let own_names = naming::own_account_prefix(&spec.access.uid);
    let is_inherited =
        is_recorded && spec.generation == 0 && !spec.accounts.iter().any(|it| it.name.starts_with(&own_names));
    let key = Key::global(spec.api.access_class(), &spec.terms.class);
    let (class_limits, class_fault) = match find_class(cx, &key) {
        Ok(class) => {
            let limit = class_limit(cx, &key, &class, store, is_inherited, "the class");
            (
                vec![limit, Limit::Except(class.disallowed_modes)],
                options::check_class(key.kind(), key.name(), &class.options).err(),
            )
        }
        Err(gone) => match Limit::of_options(&key, &spec.options, "the class") {
            Limit::Unlimited if is_inherited => (vec![Limit::Unknown(class_is_gone(&key))], Some(gone)),
            last_seen => (vec![last_seen], Some(gone)),
        },
    };
    let class_options = cx.get(&key).as_ref().and_then(options_and_strays).unwrap_or_else(|| spec.options.clone());
    let namespace = &spec.access.namespace;
    let of_bucket = |grant: &Grant| {
        let mut limits = class_limits.clone();
        limits.push(limit_of_grant(cx, spec.api, grant, store, is_inherited || !is_recorded));
        limits.extend(consent(cx, spec, grant));
        limits.push(namespace_limit(cx, (&key, &class_options), spec, grant, is_recorded));
        limits.push(scope_limit(&key, &class_options, namespace, "the class"));
        let mut scope = ScopeFacts { granted: grant.scope.clone(), ..ScopeFacts::default() };
        if let Ok(Some(bucket)) = bucket_of(cx, spec.api, grant) {
            let options = present_options(cx, &bucket);
            // A StorageClass's scope goes with the bucket, or a consumer of another class would get round it.
            limits.push(scope_limit(&bucket.class_key(), &options, &grant.claim.namespace, "the bucket's class"));
            scope.is_unversioned = !bucket.has_setting(feature::VERSIONING);
            let could_configure =
                store.is_some_and(|it| it.lets_configure(spec, grant, Mode::ReadWrite, &Scope::default()));
            scope.admins_rules = if could_configure { admins_rules(&bucket, &options) } else { AdminsRules::None };
        }
        BucketEvidence { limits, granted: is_recorded.then_some(grant.mode), scope }
    };
    let evidence = Evidence {
        buckets: spec.grants.iter().map(of_bucket).collect(),
        record_fault: require_present_crd(cx).err(),
        class_fault,
        // Another cluster's accounts are never revoked here, so waiting for them would never end.
        accounts: spec.accounts.iter().filter(|account| account.inherited_from.is_none()).count(),
        is_inherited,
        driver: spec.home.driver.clone(),
        ..store.map(|store| Evidence::of_driver(store.capabilities())).unwrap_or_default()
    };
    (evidence, Request::read(access, spec.api, spec.grants.iter().map(|grant| grant.secret.as_str())))
}

pub(crate) fn validity_of(cx: &Context<'_>, record: &Record, grant: &Grant) -> Result<Validity, Problem> {
    let (api, bucket) = (record.spec.api, bucket_of(cx, record.spec.api, grant)?);
    let claim = claim_of(cx, api, grant, bucket.as_ref());
    let is_closing = |claim: &Item| {
        claim.is_deleting()
            && bucket.as_ref().map_or(refuse_if_held(claim).is_ok(), |bucket| may_close(cx, claim, bucket).is_ok())
    };
    let is_claim_closing = claim.as_ref().is_some_and(is_closing);
    Ok(validity(&GrantFacts {
        record: &record.spec,
        grant,
        bucket: bucket.as_ref(),
        claim: claim.as_ref(),
        is_claim_closing,
    }))
}

/// The further claims that have been deleted, or that the access no longer lists.
pub(crate) fn lapsed_claims(cx: &Context<'_>, access: &Item, record: &Record) -> Vec<String> {
    let [first, others @ ..] = &record.spec.grants[..] else { return Vec::new() };
    let has_lapsed = |grant: &&Grant| {
        further_claims(access, &first.claim.name).is_ok_and(|listed| !listed.contains(&grant.claim.name.as_str()))
            || validity_of(cx, record, grant).is_ok_and(|validity| validity != Validity::Valid)
    };
    others.iter().filter(|grant| grant.further).filter(has_lapsed).map(|grant| grant.claim.name.clone()).collect()
}

/// The objects that [`gather`] reads.
pub(crate) fn sources(cx: &Context<'_>, record: &Record) -> BTreeSet<Key> {
    let (api, mut keys) = (record.spec.api, BTreeSet::from([record.access_key(), record.class_key()]));
    for grant in &record.spec.grants {
        keys.extend([Key::global(Kind::Bucket(api), &grant.bucket), grant.claim.key(Kind::Claim(api))]);
        keys.extend(bucket_of(cx, api, grant).ok().flatten().map(|bucket| bucket.class_key()));
    }
    keys
}

fn limit_of_grant(cx: &Context<'_>, api: Api, grant: &Grant, store: Option<&Store>, is_new_to_us: bool) -> Limit {
    match bucket_of(cx, api, grant) {
        Ok(Some(bucket)) => bucket_limit(cx, &bucket, store, is_new_to_us),
        Ok(None) => Limit::Unknown(bucket_is_gone(&Key::global(Kind::Bucket(api), &grant.bucket))),
        Err(problem) => Limit::Unknown(problem),
    }
}

/// The access's class must be for its namespace, and the bucket's class for both that and the claim's.
fn namespace_limit(
    cx: &Context<'_>,
    (class, options): (&Key, &Strings),
    spec: &AccessRecordSpec,
    grant: &Grant,
    is_recorded: bool,
) -> Limit {
    let of_bucket = || {
        let Ok(Some(bucket)) = bucket_of(cx, spec.api, grant) else { return Ok(()) };
        let (class, options) = (bucket.class_key(), present_options(cx, &bucket));
        let mut namespaces = [&spec.access.namespace, &grant.claim.namespace].into_iter().filter(|it| !it.is_empty());
        namespaces.try_for_each(|namespace| require_namespace(cx, &class, &options, namespace))
    };
    match require_namespace(cx, class, options, &spec.access.namespace).and_then(|()| of_bucket()) {
        Ok(()) => Limit::Unlimited,
        Err(outside) if is_recorded => Limit::Unknown(left_outside(outside)),
        Err(outside) => Limit::Unknown(outside.and("An admin can change that")),
    }
}

fn consent(cx: &Context<'_>, spec: &AccessRecordSpec, grant: &Grant) -> Vec<Limit> {
    let (key, namespace) = (grant.claim.key(Kind::Claim(spec.api)), &spec.access.namespace);
    if key.namespace() == namespace {
        return Vec::new();
    }
    match cx.get(&key).and_then(|claim| options::consent(&claim, namespace)) {
        Some(consent) => Limit::of_consent(consent).into(),
        None => vec![Limit::Unknown(not_shared(&key, namespace))],
    }
}

fn admins_rules(bucket: &Bucket, options: &Strings) -> AdminsRules {
    let has = |key: &str| options.contains_key(key) || bucket.item.annotation(key).is_some();
    if [CORS, LIFECYCLE].into_iter().any(has) || bucket.record.object_lock.is_some() {
        AdminsRules::BindAllKeys
    } else if has(EXPIRE_AFTER) || has(&format!("{EXPIRE_AFTER}{CEILING_SUFFIX}")) {
        // An upgrade must change no key.
        AdminsRules::BindNewKeys
    } else {
        AdminsRules::None
    }
}

/// The first AccessRecord CRD drops the fields that it doesn't know, and a key would then look wider than it is.
pub(crate) fn require_present_crd(cx: &Context<'_>) -> Result<(), Problem> {
    if !cx.shared.cache.prunes_records() {
        return Ok(());
    }
    let message = "The AccessRecord CRD is too old to record such a key. An admin must run: bucketwright crds | kubectl \
                   apply --server-side --force-conflicts -f -";
    Err(Problem::unsupported(message).by_admin())
}

fn bucket_is_gone(bucket: &Key) -> Problem {
    let message =
        format!("{bucket} was removed, so nothing says what a new key may do. An admin can restore it from a backup");
    Problem::new(Reason::BucketLost, message).after_seconds(3)
}
