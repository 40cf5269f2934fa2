//! Checking each option of an object by itself, so that one mistake hides no other.

use bucketwright_api::{
    Kind, Strings,
    names::{self, option::*},
};

use crate::{
    adapter,
    decide::{admission::expand, protection::strays},
    item::Item,
    options::{
        self,
        budget::Budget,
        known_keys,
        namespaces::Audience,
        policies::{Disposal, Schedule},
        scope::{further_claims, scope_in},
        settings::Setting,
        values::boolean,
    },
    problem::Problem,
    secret::shape::Shape,
};

/// The key of each option that is wrong, and why.
pub(super) fn faulty_options(item: &Item) -> Vec<(String, Problem)> {
    let (kind, mut faults) = (item.key.kind(), Vec::new());
    let parameters = match kind {
        Kind::Class(api) | Kind::AccessClass(api) => adapter::of(api)
            .class(item)
            .map(|class| class.options.into_iter().chain(class.parameters).collect::<Strings>()),
        Kind::Bucket(api) => adapter::of(api).bucket(item).map(|spec| spec.parameters),
        _ => Ok(Strings::new()),
    };
    let mut given = parameters.unwrap_or_default();
    given.extend(item.annotations().map(|(key, value)| (key.to_owned(), value.to_owned())));
    for (key, value) in given.iter().filter(|(key, _)| names::resembles_prefix(key)) {
        let checked = if known_keys(kind).contains(key) || options::is_known(kind, key) {
            check_value(item, key, value)
        } else if key.starts_with(names::PREFIX) && kind.api().is_some() {
            options::check_keys(kind, &item.name, [key.as_str()])
        } else {
            Err(Problem::invalid(format!("{key} means nothing on a {kind}. Correct it or remove it")))
        };
        faults.extend(checked.err().map(|problem| (key.clone(), problem)));
    }
    for stray in strays(item).filter(|_| kind.api().is_some()) {
        let (key, place) = (&stray.key, if stray.is_label { "label" } else { "annotation" });
        let message = format!(
            "The {place} {key} means nothing here, and can hold up keys and deletions. Options are annotations that start \
             with {}",
            names::PREFIX
        );
        faults.push((key.to_string(), Problem::invalid(message)));
    }
    faults
}

/// Gives `value` to the function with which the controller reads `key`.
fn check_value(item: &Item, key: &str, value: &str) -> Result<(), Problem> {
    let (alone, none) = (Strings::from([(key.to_owned(), value.to_owned())]), Strings::new());
    match key {
        _ if let Some(setting) = Setting::of_key(key) => setting.value_of(key, value).map(drop),
        KEY_PREFIX | KEEP_VERSIONS => scope_in(|option| (option == key).then_some(value), &item.namespace).map(drop),
        FURTHER_CLAIMS => further_claims(item, "").map(drop),
        ACCESS_MODE => options::mode(key, value).map(drop),
        DEFAULT_CLASS => boolean(key, value).map(drop),
        NAME_PREFIX => expand(value, item).map(drop),
        SHARE_WITH => options::check_consents(item),
        UNDO_WINDOW | PURGE => Disposal::read(|option| (option == key).then_some(value)).map(drop),
        ROTATE_EVERY | ROTATION_OVERLAP => Schedule::read(&alone).map(drop),
        ALLOWED_NAMESPACES | NAMESPACE_SELECTOR => Audience::read(&alone).map(drop),
        NAMESPACE_MAX_BUCKETS | NAMESPACE_MAX_SIZE => Budget::read(&alone, "").map(drop),
        // A shape passes over the options that are not its own, and those take any text.
        _ if item.key.kind().is_namespaced() => Shape::read(&none, &alone)?.check(),
        _ => Shape::read(&alone, &none)?.check(),
    }
}
