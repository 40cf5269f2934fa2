//! Reading the limits that admins have set on a class or a bucket.

use bucketwright_api::{
    Key,
    names::option,
    record::{Mode, Origin},
};

use crate::{
    decide::{limit::Limit, restriction::find_restriction},
    model::{bucket::Bucket, class::Class},
    problem::Problem,
    reason::Reason,
    reconcile::{
        context::Context,
        lookup::{find_class, present_options},
    },
    store::calls::Store,
};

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
///
/// `is_new_to_us`: we have never given the access in question a key.
pub(crate) fn bucket_limit(cx: &Context<'_>, bucket: &Bucket, store: Option<&Store>, is_new_to_us: bool) -> Limit {
    if let Some(value) = bucket.item.annotation(option::ACCESS_MODE) {
        return Limit::read(value, "the Bucket");
    }
    let (key, origin) = (bucket.class_key(), bucket.record.backend.origin);
    let who = if origin == Origin::Shared { "the class that names the bucket" } else { "the bucket's class" };
    let options = present_options(cx, bucket);
    // An earlier provisioner took a key's rights from the bucket's StorageClass.
    let gave_rights = key.kind() == bucket.api.access_class();
    let limit = match find_class(cx, &key) {
        Ok(class) if gave_rights => {
            let has_inherited_key = is_new_to_us && bucket.spec.account_id.is_some();
            class_limit(cx, &key, &Class { options, ..class }, store, has_inherited_key, who)
        }
        Err(_) if gave_rights && is_new_to_us && !origin.is_made_by_us() => {
            Limit::of_options(&key, &options, who).or(|| Limit::Unknown(class_is_gone(&key)))
        }
        _ => Limit::of_options(&key, &options, who),
    };
    match limit {
        // A limit that is known still ends the keys that exceed it.
        Limit::AtMost(mode, _) if mode != Mode::ReadWrite => limit,
        _ => Limit::of_strays(&bucket.item).or(|| limit),
    }
}

pub(crate) fn class_is_gone(class: &Key) -> Problem {
    let message = format!(
        "{class} is gone, so nothing says what a key may do. Keys that exist are kept, and no new one is issued until an \
         admin creates that class again"
    );
    Problem::new(Reason::RightsUnknown, message).after_seconds(3)
}
