//! Gathering what admins and owners allow, as it is now.

use std::collections::BTreeSet;

use bucketwright_api::{
    Api, Key, Kind, Strings,
    record::{AccessRecordSpec, Grant},
};

use crate::{
    decide::{
        authorize::{BucketEvidence, Evidence, Request},
        limit::Limit,
        protection::refuse_if_held,
        tenancy::{left_outside, options_and_strays},
        validity::{GrantFacts, Validity, not_shared, validity},
    },
    item::Item,
    model::record::Record,
    naming, options,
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
    let of_bucket = |grant: &Grant| BucketEvidence {
        limits: [
            &class_limits[..],
            &[limit_of_grant(cx, spec.api, grant, store, is_inherited || !is_recorded), consent(cx, spec, grant)],
            &[namespace_limit(cx, (&key, &class_options), spec, grant, is_recorded)],
        ]
        .concat(),
        granted: is_recorded.then_some(grant.mode),
    };
    let evidence = Evidence {
        buckets: spec.grants.iter().map(of_bucket).collect(),
        class_fault,
        // Another cluster's accounts are never revoked here, so waiting for them would never end.
        accounts: spec.accounts.iter().filter(|account| account.inherited_from.is_none()).count(),
        is_inherited,
        driver: spec.home.driver.clone(),
        unsupported: store.map(|store| store.capabilities().unsupported_modes()).unwrap_or_default(),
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

fn consent(cx: &Context<'_>, spec: &AccessRecordSpec, grant: &Grant) -> Limit {
    let (key, namespace) = (grant.claim.key(Kind::Claim(spec.api)), &spec.access.namespace);
    if key.namespace() == namespace {
        return Limit::Unlimited;
    }
    match cx.get(&key).and_then(|claim| options::consent(&claim, namespace)) {
        Some(most) => Limit::AtMost(most, "the claim's owner"),
        None => Limit::Unknown(not_shared(&key, namespace)),
    }
}

fn bucket_is_gone(bucket: &Key) -> Problem {
    let message =
        format!("{bucket} was removed, so nothing says what a new key may do. An admin can restore it from a backup");
    Problem::new(Reason::BucketLost, message).after_seconds(3)
}
