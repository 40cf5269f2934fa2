//! The extra keys, labels and annotations that a class or an access asks for.

use std::io;

use bucketwright_api::{Meta, Strings, names::option::*};
use minijinja::{Environment, UndefinedBehavior, Value, value::Kwargs};
use serde::Serialize;

use crate::{
    options::{
        metadata::{Metadata, check_size},
        values::refuse,
    },
    problem::Problem,
    secret::content::{CA_BUNDLE_KEY, CREDENTIALS, ENDPOINT_KEYS, variable_names},
};

const METADATA_OPTIONS: [&str; 4] = [EXTRA_LABELS, EXTRA_ANNOTATIONS, SECRET_LABELS, SECRET_ANNOTATIONS];
const MAX_TEMPLATE_BYTES: usize = 16 * 1024;
const MAX_LAST_GOOD_BYTES: usize = 64 * 1024;
const MAX_TEMPLATES: usize = 16;
const MAX_OUTPUT_BYTES: usize = 256 * 1024;
const MAX_INSTRUCTIONS: u64 = 20_000;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Shape {
    /// For the Secret.
    #[serde(flatten)]
    pub metadata: Metadata,
    /// The part of that which is for the ConfigMap too.
    #[serde(skip)]
    pub common: Metadata,
    /// By Secret key.
    templates: Strings,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_endpoint_for_s3_alone: bool,
    /// The access's own options. A digest of the other fields is stored, so this stays out of it.
    #[serde(skip)]
    requested: Strings,
}

impl Shape {
    pub fn options_of(access: &Meta) -> Strings {
        let is_shape = |key: &str| METADATA_OPTIONS.contains(&key) || key.starts_with(SECRET_TEMPLATE_PREFIX);
        access
            .annotations()
            .filter(|(key, _)| is_shape(key))
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }

    /// The access's options as text for the Secret, unless there are none or they would crowd its annotations.
    pub fn last_good_text(&self) -> Option<String> {
        serde_json::to_string(&self.requested)
            .ok()
            .filter(|text| !self.requested.is_empty() && text.len() <= MAX_LAST_GOOD_BYTES)
    }

    /// Where both give a key, the class's wins.
    pub fn read(class_options: &Strings, requested: &Strings) -> Result<Self, Problem> {
        let mut shape = Self { requested: requested.clone(), ..Self::default() };
        for (key, value) in requested {
            if !key.starts_with(SECRET_TEMPLATE_PREFIX) {
                check_size(key, value)?;
            } else if value.len() <= MAX_TEMPLATE_BYTES {
                check_is_plain(key, value)?;
            }
            shape.add(key, value)?;
        }
        for (key, value) in class_options {
            shape.add(key, value).map_err(Problem::by_admin)?;
        }
        if shape.templates.len() > MAX_TEMPLATES {
            let of_class = class_options.keys().filter(|key| key.starts_with(SECRET_TEMPLATE_PREFIX)).count();
            let problem = Problem::invalid(format!(
                "There are {} options {SECRET_TEMPLATE_PREFIX}NAME, {of_class} of them on the class. The limit is \
                 {MAX_TEMPLATES}, so remove some",
                shape.templates.len()
            ));
            return Err(if of_class > MAX_TEMPLATES { problem.by_admin() } else { problem });
        }
        Ok(shape)
    }

    fn add(&mut self, key: &str, value: &str) -> Result<(), Problem> {
        if METADATA_OPTIONS.contains(&key) {
            self.metadata.add(key, value)?;
            if key == EXTRA_LABELS || key == EXTRA_ANNOTATIONS {
                self.common.add(key, value)?;
            }
        } else if key == ENDPOINT_VARIABLE {
            let chosen = ENDPOINT_KEYS.iter().position(|name| *name == value.trim());
            self.has_endpoint_for_s3_alone =
                chosen.ok_or_else(|| refuse(key, value, &ENDPOINT_KEYS.join(" or ")))? == 1;
        } else if let Some(name) = key.strip_prefix(SECRET_TEMPLATE_PREFIX) {
            // The controller reads the credentials back from the Secret.
            if name == CA_BUNDLE_KEY || CREDENTIALS.iter().any(|(_, taken)| *taken == name) {
                return Err(Problem::invalid(format!(
                    "{key} would replace a key that the controller writes. Choose another name"
                )));
            }
            if value.len() > MAX_TEMPLATE_BYTES {
                let message = format!("{key} is past the limit of {MAX_TEMPLATE_BYTES} bytes. Shorten or remove it");
                return Err(Problem::invalid(message));
            }
            self.templates.insert(name.to_owned(), value.to_owned());
        }
        Ok(())
    }

    pub fn has_templates(&self) -> bool {
        !self.templates.is_empty()
    }

    /// Finds the mistakes that don't depend on values, before any key is made.
    pub fn check(&self) -> Result<(), Problem> {
        let placeholders = variable_names().map(|name| (name.to_owned(), "1".to_owned())).collect();
        self.render(&placeholders).map(drop)
    }

    /// Values are inserted as they are, and are never read as template text.
    pub(super) fn render(&self, variables: &Strings) -> Result<Strings, Problem> {
        if self.templates.is_empty() {
            return Ok(Strings::new());
        }
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.add_filter("tojson", strict_json);
        environment.set_fuel(Some(MAX_INSTRUCTIONS));
        let context =
            Value::from_pairs(variable_names().map(|name| (name, variables.get(name).cloned().unwrap_or_default())));
        let mut room = MAX_OUTPUT_BYTES;
        let mut render = |name: &String, source: &String| {
            let mut output = Bounded { bytes: Vec::new(), room: &mut room };
            // The library drops one final line break, which a config file should keep.
            let source = format!("{source}\n");
            let rendered = environment
                .template_from_str(&source)
                .and_then(|template| template.render_captured_to(&context, &mut output).map(drop));
            rendered.map_err(|error| template_problem(name, &error))?;
            Ok((name.clone(), String::from_utf8_lossy(&output.bytes).into_owned()))
        };
        self.templates.iter().map(|(name, source)| render(name, source)).collect()
    }
}

/// The library's filter writes a misspelt name as `null`, even in its strict mode.
fn strict_json(value: &Value, indent: Option<Value>, options: Kwargs) -> Result<Value, minijinja::Error> {
    if value.is_undefined() {
        return Err(minijinja::ErrorKind::UndefinedError.into());
    }
    minijinja::filters::tojson(value, indent, options)
}

/// Gives only the error's kind and line, because its detail can quote a key.
fn template_problem(name: &str, error: &minijinja::Error) -> Problem {
    let advice = match error.kind() {
        minijinja::ErrorKind::UndefinedError => {
            format!("Use only: {}", variable_names().collect::<Vec<_>>().join(", "))
        }
        minijinja::ErrorKind::WriteFailure => {
            format!("Keep the output of all templates under {MAX_OUTPUT_BYTES} bytes")
        }
        _ => "Correct it".to_owned(),
    };
    let line = error.line().unwrap_or(1);
    Problem::invalid(format!("{SECRET_TEMPLATE_PREFIX}{name} fails on line {line}: {}. {advice}", error.kind()))
}

/// Fuel limits time but not memory, so a tenant's template may only substitute. An admin's may do more.
fn check_is_plain(key: &str, source: &str) -> Result<(), Problem> {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    let is_substitution =
        |rest: &str| rest.split_once("}}").is_some_and(|(inner, _)| inner.splitn(2, '|').map(str::trim).all(is_word));
    if !source.contains("{%") && source.split("{{").skip(1).all(is_substitution) {
        return Ok(());
    }
    Err(Problem::invalid(format!(
        "{key} may hold only {{{{ NAME }}}} and {{{{ NAME | filter }}}}. For more, an admin can put the template on the class"
    )))
}

struct Bounded<'a> {
    bytes: Vec<u8>,
    room: &'a mut usize,
}

impl io::Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        *self.room = self.room.checked_sub(bytes.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "bucketwright.io/secret-template.app.conf";

    fn from_class(template: &str, secret: &str) -> Result<String, Problem> {
        let shape = Shape::read(&Strings::from([(KEY.into(), template.into())]), &Strings::new())?;
        let variables = Strings::from([("AWS_SECRET_ACCESS_KEY".into(), secret.into())]);
        Ok(shape.render(&variables)?.remove("app.conf").unwrap())
    }

    #[test]
    fn values_stay_text_and_the_last_line_break_stays() {
        assert_eq!(
            from_class("key={{ AWS_SECRET_ACCESS_KEY }}\n", "{{ 1 + 1 }}<&>"),
            Ok("key={{ 1 + 1 }}<&>\n".into())
        );
        assert_eq!(from_class("{{ AWS_SECRET_ACCESS_KEY | tojson }}", "a\"\nb"), Ok(r#""a\"\nb""#.into()));
    }

    #[test]
    fn too_many_templates_are_the_fault_of_whoever_can_remove_them() {
        let templates = |numbers: std::ops::Range<u32>| numbers.map(|n| (format!("{KEY}{n}"), "x".into())).collect();
        let needs_admin = |class, own| {
            let problem = Shape::read(&templates(class), &templates(own)).err()?;
            Some(problem == problem.clone().by_admin())
        };
        assert_eq!(needs_admin(0..1, 0..16), None, "the class replaces one");
        assert_eq!(needs_admin(16..17, 0..16), Some(false));
        assert_eq!(needs_admin(0..17, 0..0), Some(true));
    }

    #[test]
    fn errors_name_the_line_and_never_a_value() {
        let misspelt = from_class("\n{{ AWS_SECRET }}", "hunter2").unwrap_err().message;
        assert!(misspelt.contains("line 2") && misspelt.contains("AWS_SECRET_ACCESS_KEY"), "{misspelt}");
        for filter in ["tojson", "upper", "trim", "string", "int"] {
            assert!(from_class(&format!("{{{{ BUCKET | {filter} }}}}"), "").is_err(), "{filter}");
        }
        assert_eq!(from_class("{{ BUCKET | default('none') | tojson }}", ""), Ok(r#""none""#.into()));
        assert!(!from_class("{{ AWS_SECRET_ACCESS_KEY | int }}", "hunter2").unwrap_err().message.contains("hunter2"));
    }

    #[test]
    fn output_and_time_are_bounded() {
        assert!(from_class("{{ 'x' * 300000 }}", "").unwrap_err().message.contains("under 262144 bytes"));
        assert!(
            from_class("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "")
                .unwrap_err()
                .message
                .contains("fuel")
        );
    }

    #[test]
    fn a_tenant_may_only_substitute() {
        assert_eq!(check_is_plain(KEY, "a={{BUCKET_NAME}} b={{ BUCKET_HOST | tojson }}"), Ok(()));
        for more in
            ["{{ 'x' * 9 }}", "{% set a = 1 %}", "{{ A | tojson | tojson }}", "{{ A | indent(9) }}", "{{{ A }}", "{{ A"]
        {
            assert!(check_is_plain(KEY, more).is_err(), "{more}");
        }
    }
}
