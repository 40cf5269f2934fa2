//! Which namespaces a class is for: by name, and by label.

use bucketwright_api::{Meta, Strings, names::option::*};

use crate::{
    options::{
        metadata::{is_label_name, is_label_value},
        values::{list, refuse},
    },
    problem::Problem,
};

/// A namespace's name, in which `*` stands for any text.
#[derive(Clone, Copy)]
pub(crate) struct Pattern<'a>(pub &'a str);

impl<'a> Pattern<'a> {
    pub fn read(key: &str, text: &'a str) -> Result<Self, Problem> {
        let is_allowed = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || b"-*".contains(&c);
        if !text.is_empty() && text.bytes().all(is_allowed) {
            return Ok(Self(text));
        }
        Err(Problem::invalid(format!(
            "{key} has {text:?}, which names no namespace. Use lower-case letters, digits, dashes and *, with commas \
             between the names"
        )))
    }

    pub fn matches(self, name: &str) -> bool {
        let Some((start, rest)) = self.0.split_once('*') else { return self.0 == name };
        let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
        let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
        between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
    }
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
    Pattern(pattern).matches(name)
}

/// One term of a label selector.
struct Requirement<'a> {
    label: &'a str,
    /// `None` asks only whether the label is there.
    values: Option<Vec<&'a str>>,
    is_negated: bool,
}

impl<'a> Requirement<'a> {
    fn read(term: &'a str) -> Option<Self> {
        let (label, values, is_negated) = if let Some((start, set)) = term.split_once('(') {
            let (label, operator) = start.trim().split_once(char::is_whitespace)?;
            let values: Vec<_> = set.strip_suffix(')')?.split(',').map(str::trim).collect();
            (label, Some(values), ["in", "notin"].iter().position(|it| *it == operator.trim())? == 1)
        } else if let Some((label, value)) = term.split_once("!=") {
            (label, Some(vec![value.trim()]), true)
        } else if let Some((label, value)) = term.split_once("==").or(term.split_once('=')) {
            (label, Some(vec![value.trim()]), false)
        } else {
            term.strip_prefix('!').map_or((term, None, false), |label| (label, None, true))
        };
        let is_sound = is_label_name(label.trim()) && values.iter().flatten().all(|value| is_label_value(value));
        is_sound.then_some(Self { label: label.trim(), values, is_negated })
    }

    fn holds(&self, namespace: &Meta) -> bool {
        let is_among = |value: &str| self.values.as_ref().is_none_or(|values| values.contains(&value));
        namespace.label(self.label).is_some_and(is_among) != self.is_negated
    }
}

/// The namespaces that may use a class. Where both options are given, both must hold.
pub(crate) struct Audience<'a> {
    names: Option<Vec<Pattern<'a>>>,
    selector: Vec<Requirement<'a>>,
}

impl<'a> Audience<'a> {
    pub fn read(options: &'a Strings) -> Result<Self, Problem> {
        let patterns = |text: &'a String| list(text).map(|name| Pattern::read(ALLOWED_NAMESPACES, name)).collect();
        Ok(Self {
            names: options.get(ALLOWED_NAMESPACES).map(patterns).transpose().map_err(Problem::by_admin)?,
            selector: options.get(NAMESPACE_SELECTOR).map_or(Ok(Vec::new()), |text| selector(text))?,
        })
    }

    pub fn has_name(&self, namespace: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.iter().any(|pattern| pattern.matches(namespace)))
    }

    pub fn needs_labels(&self) -> bool {
        !self.selector.is_empty()
    }

    pub fn selects(&self, namespace: &Meta) -> bool {
        self.selector.iter().all(|requirement| requirement.holds(namespace))
    }
}

/// An empty one is refused: a template that left it empty would otherwise open the class to all.
fn selector(text: &str) -> Result<Vec<Requirement<'_>>, Problem> {
    let mut is_in_set = false;
    let ends_term = |c: char| {
        is_in_set = c == '(' || (is_in_set && c != ')');
        !is_in_set && matches!(c, ',' | '\n')
    };
    let terms = text.split(ends_term).map(str::trim).filter(|term| !term.is_empty());
    let requirements: Option<Vec<_>> = terms.map(Requirement::read).collect();
    requirements.filter(|all| !all.is_empty()).ok_or_else(|| {
        refuse(NAMESPACE_SELECTOR, text, "a label selector, such as team=shop or tier in (gold, silver)").by_admin()
    })
}
