//! The class of a claim or access, and whether its namespace may use that class.

use bucketwright_api::{Api, Key, Kind, Strings, names::option, record::AccessRecord};

use crate::{
    adapter,
    cache::index::Topic,
    decide::tenancy::{admit_namespace, default_class, is_class_for, options_and_strays},
    item::Item,
    model::{class::Class, record::Record, request::Access},
    problem::Problem,
    reason::Reason,
    reconcile::{
        context::Context,
        lookup::{find_class, recorded_bucket},
    },
};

const MOST_SUGGESTIONS: usize = 20;

/// The class that a claim or access names or, if it names none, the one that it has been given or would be.
///
/// The default is never written into the spec, which belongs to the tenant and its tools.
pub(crate) fn class_key(cx: &Context<'_>, item: &Item, api: Api) -> Result<Key, Problem> {
    let (adapter, is_access) = (adapter::of(api), item.key.kind() == api.access());
    // An ObjectBucketClaim with a malformed `additionalConfig` can still be read as an access.
    let (kind, named, needs_class) = if is_access {
        (api.access_class(), adapter.access(item)?.class, true)
    } else {
        adapter.claim(item).map(|claim| (Kind::Class(api), claim.class, claim.existing.is_none()))?
    };
    if !named.is_empty() || !needs_class {
        return Ok(Key::global(kind, &named));
    }
    let of_record =
        || cx.get(&Record::key_for(item))?.object.parse().ok().map(|AccessRecord { spec }| spec.terms.class);
    let of_bucket = || Some(recorded_bucket(cx, item, api)?.class_name().to_owned());
    let name = match of_record().or_else(of_bucket) {
        Some(given) => given,
        None => default_class(kind, &cx.find(Topic::Classes(kind)))?.unwrap_or_default(),
    };
    Ok(Key::global(kind, &name))
}

pub(crate) fn class_of(cx: &Context<'_>, item: &Item, api: Api) -> Result<Class, Problem> {
    find_class(cx, &class_key(cx, item, api)?)
}

/// What an access asks for, with its class filled in.
pub(crate) fn access_with_class(cx: &Context<'_>, item: &Item, api: Api) -> Result<Access, Problem> {
    let access = adapter::of(api).access(item)?;
    if !access.class.is_empty() {
        return Ok(access);
    }
    Ok(Access { class: class_key(cx, item, api)?.name().to_owned(), ..access })
}

/// Refuses a namespace that a class with these options is not for.
pub(crate) fn require_namespace(
    cx: &Context<'_>,
    class: &Key,
    options: &Strings,
    namespace: &str,
) -> Result<(), Problem> {
    let object = options.contains_key(option::NAMESPACE_SELECTOR).then(|| namespace_object(cx, namespace)).flatten();
    admit_namespace(class, options, namespace, object.as_deref())
}

/// For a new claim or access. A refusal lists the classes that it could name instead.
pub(crate) fn require_usable(cx: &Context<'_>, class: &Key, namespace: &str) -> Result<(), Problem> {
    let options = cx.get(class).as_ref().and_then(options_and_strays).unwrap_or_default();
    require_namespace(cx, class, &options, namespace).map_err(|problem| {
        if !problem.is(Reason::NamespaceNotAllowed) {
            return problem;
        }
        match usable_classes(cx, class.kind(), namespace).as_slice() {
            [] => problem.and("No other class is for it either, so ask an admin"),
            names => problem.and(&format!("Ask an admin, or name one of: {}", names.join(", "))),
        }
    })
}

fn usable_classes(cx: &Context<'_>, kind: Kind, namespace: &str) -> Vec<String> {
    let object = namespace_object(cx, namespace);
    let is_served = |class: &Item| {
        kind.api().is_some_and(|api| adapter::of(api).class(class).is_ok_and(|class| cx.is_served(api, &class)))
    };
    let all = cx.find(Topic::Classes(kind));
    let usable = all.iter().filter(|class| is_class_for(class, namespace, object.as_deref()) && is_served(class));
    usable.map(|class| class.name.clone()).take(MOST_SUGGESTIONS).collect()
}

fn namespace_object(cx: &Context<'_>, name: &str) -> Option<Item> {
    cx.get(&Key::global(Kind::Namespace, name))
}
