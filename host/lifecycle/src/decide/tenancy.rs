//! Which classes a namespace may use, and which one it gets if it names none.

use bucketwright_api::{Key, Kind, Meta, Strings, names::option::*};

use crate::{
    adapter,
    decide::protection::{strays_among, strays_as_options},
    item::Item,
    options::{self, namespaces::Audience, values::boolean},
    problem::Problem,
    reason::Reason,
};

/// Refuses a namespace that the class is not for. `object` is the Namespace, if it is known.
pub(crate) fn admit_namespace(
    class: &Key,
    options: &Strings,
    namespace: &str,
    object: Option<&Meta>,
) -> Result<(), Problem> {
    refuse_slips(class, options)?;
    let audience = Audience::read(options)?;
    let outside = |option: &str| {
        let message = format!("{class} is not for the namespace {namespace}, by its {option}");
        Err(Problem::new(Reason::NamespaceNotAllowed, message))
    };
    match object {
        _ if !audience.has_name(namespace) => outside(ALLOWED_NAMESPACES),
        _ if !audience.needs_labels() => Ok(()),
        Some(object) if audience.selects(object) => Ok(()),
        Some(_) => outside(NAMESPACE_SELECTOR),
        None => {
            let message = format!(
                "{class} goes by the labels of the namespace {namespace}, which are not known. An admin must let the \
                 controller list and watch namespaces"
            );
            Err(Problem::new(Reason::RightsUnknown, message).after_seconds(10))
        }
    }
}

/// A limit on namespaces that is misspelt or misplaced would otherwise open the class to all.
fn refuse_slips(class: &Key, options: &Strings) -> Result<(), Problem> {
    let is_suspect = |key: &&str| key.to_ascii_lowercase().contains("namespace");
    options::check_keys(class.kind(), class.name(), options.keys().map(String::as_str).filter(is_suspect))
        .map_err(Problem::by_admin)?;
    let Some(key) = strays_among(options).map(|(key, _)| key).find(is_suspect) else { return Ok(()) };
    let message = format!(
        "{key} on {class} may be meant as an annotation such as {ALLOWED_NAMESPACES}. An admin must correct it"
    );
    Err(Problem::new(Reason::RightsUnknown, message))
}

/// For a claim or access that is served already, and whose namespace is outside its class now.
pub(crate) fn left_outside(problem: Problem) -> Problem {
    if !problem.is(Reason::NamespaceNotAllowed) {
        return problem;
    }
    problem
        .and("The bucket and the keys that exist are kept. There is no new key until an admin changes that")
        .by_admin()
}

/// A class's options, and its slips in the form that records keep. `None` if it can't be read.
pub(crate) fn options_and_strays(class: &Item) -> Option<Strings> {
    let mut options = adapter::of(class.key.kind().api()?).class(class).ok()?.options;
    options.extend(strays_as_options(class));
    Some(options)
}

/// Whether new claims or accesses in `namespace` may name `class`. `object` is the Namespace, if it is known.
pub fn is_class_for(class: &Item, namespace: &str, object: Option<&Meta>) -> bool {
    options_and_strays(class).is_some_and(|options| admit_namespace(&class.key, &options, namespace, object).is_ok())
}

pub fn is_default_class(class: &Item) -> bool {
    let value = options_and_strays(class).and_then(|mut options| options.remove(DEFAULT_CLASS));
    value.is_some_and(|value| boolean(DEFAULT_CLASS, &value) == Ok(true))
}

/// The name of the default among all `classes` of one kind.
pub fn default_class<'a>(kind: Kind, classes: impl IntoIterator<Item = &'a Item>) -> Result<Option<String>, Problem> {
    let defaults = classes.into_iter().filter(|class| is_default_class(class));
    let mut names: Vec<_> = defaults.map(|class| class.name.clone()).collect();
    if names.len() < 2 {
        return Ok(names.pop());
    }
    names.sort_unstable();
    Err(Problem::invalid(format!(
        "More than one {kind} is the default: {}. An admin must leave {DEFAULT_CLASS} on only one. Until then, name a \
         class in the spec",
        names.join(" and ")
    ))
    .by_admin())
}
