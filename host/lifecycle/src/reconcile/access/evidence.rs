//! Gathering what admins and owners allow, as it is now.

use std::collections::BTreeSet;

use bucketwright_api::{
    Key, Kind,
    names::{self, option},
    record::{AccessRecordSpec, Grant, Origin},
};

use crate::{
    decide::{
        authorize::{BucketEvidence, Evidence, Request},
        limit::Limit,
        restriction::{find_restriction, may_restrict},
        validity::not_shared,
    },
    item::Item,
    model::{class::Class, record::Record},
    naming, options,
    problem::Problem,
    reason::Reason,
    reconcile::{
        context::Context,
        lookup::{bucket_of, find_class, present_options},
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
    let own_names = format!("{}-", naming::upstream_account_name(&spec.access.uid));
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
            Limit::Unlimited if is_inherited => {
                (vec![Limit::Unknown(class_of_inherited_key_is_gone(&key))], Some(gone))
            }
            last_seen => (vec![last_seen], Some(gone)),
        },
    };
    let of_bucket = |grant: &Grant| BucketEvidence {
        limits: [&class_limits[..], &[bucket_limit(cx, spec, grant, store), consent(cx, spec, grant)]].concat(),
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

/// The objects that [`gather`] reads.
pub(crate) fn sources(cx: &Context<'_>, record: &Record) -> BTreeSet<Key> {
    let (api, mut keys) = (record.spec.api, BTreeSet::from([record.access_key(), record.class_key()]));
    for grant in &record.spec.grants {
        keys.extend([Key::global(Kind::Bucket(api), &grant.bucket), grant.claim.key(Kind::Claim(api))]);
        keys.extend(
            bucket_of(cx, api, grant).ok().flatten().map(|bucket| Key::global(Kind::Class(api), bucket.class_name())),
        );
    }
    keys
}

pub(crate) fn class_limit(
    cx: &Context<'_>,
    key: &Key,
    class: &Class,
    store: Option<&Store>,
    is_inherited: bool,
    who: &'static str,
) -> Limit {
    let limit = Limit::of_options(key, &class.options, who);
    let (Limit::Unlimited, Some(item), Some(api)) = (&limit, cx.get(key), key.kind().api()) else { return limit };
    // An alias takes its parameters away, so the driver never sees them.
    let is_enforced = |name: &str| {
        store.is_some_and(|store| store.capabilities().knows_parameter(name))
            && cx.driver_for_class(api, class).is_ok_and(|(_, passed)| passed.contains_key(name))
    };
    match find_restriction(&item, class, is_enforced, is_inherited) {
        Some(restriction) => Limit::Unknown(Problem::new(Reason::RightsUnknown, restriction.advice())),
        None => limit,
    }
}

/// It goes with the bucket, or an access of another class would get round it.
fn bucket_limit(cx: &Context<'_>, spec: &AccessRecordSpec, grant: &Grant, store: Option<&Store>) -> Limit {
    let bucket = match bucket_of(cx, spec.api, grant) {
        Ok(Some(bucket)) => bucket,
        Ok(None) => return Limit::Unknown(bucket_is_gone(&Key::global(Kind::Bucket(spec.api), &grant.bucket))),
        Err(problem) => return Limit::Unknown(problem),
    };
    if let Some(value) = bucket.item.annotation(option::ACCESS_MODE) {
        return Limit::read(value, "the Bucket");
    }
    let unknown = bucket.item.annotations().filter(|(key, _)| !options::is_known(bucket.item.key.kind(), key));
    let mut strays = unknown.chain(bucket.item.foreign().iter().map(|it| (&*it.key, &*it.value)));
    if let Some((key, _)) = strays.find(|(key, value)| names::resembles_prefix(key) && may_restrict(key, value)) {
        let message = format!(
            "{} has {key}, which may be meant as the annotation {}. An admin must correct it",
            bucket.item.key,
            option::ACCESS_MODE
        );
        return Limit::Unknown(Problem::new(Reason::RightsUnknown, message));
    }
    let key = Key::global(Kind::Class(spec.api), bucket.class_name());
    let who =
        if grant.backend.origin == Origin::Shared { "the class that names the bucket" } else { "the bucket's class" };
    let options = present_options(cx, &bucket);
    match find_class(cx, &key) {
        // An earlier provisioner took a key's rights from the bucket's StorageClass.
        Ok(class) if key.kind() == spec.api.access_class() => {
            class_limit(cx, &key, &Class { options, ..class }, store, false, who)
        }
        _ => Limit::of_options(&key, &options, who),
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

fn class_of_inherited_key_is_gone(class: &Key) -> Problem {
    let message = format!(
        "An earlier provisioner made this key, and {class} is gone, so nothing says what it may do. It is kept, and no new \
         one is issued until an admin creates that class again"
    );
    Problem::new(Reason::RightsUnknown, message).after_seconds(3)
}
