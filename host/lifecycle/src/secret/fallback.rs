//! The shape that a new key's Secret gets when the tenant's options are faulty. A mistake must not stop rotation.

use bucketwright_api::{Meta, Strings};

use crate::{problem::Problem, secret::shape::Shape};

/// More than are valid, and few enough to try one by one.
const MAX_OPTIONS_TRIED: usize = 32;

/// The class's and the access's options for the Secret.
pub(crate) struct Shapes {
    class: Strings,
    requested: Strings,
    wanted: Result<Shape, Problem>,
}

pub(crate) struct Shaped {
    pub shape: Shape,
    /// What its templates gave.
    pub data: Strings,
    /// Why it is not the shape that was asked for.
    pub fault: Option<Problem>,
}

impl Shapes {
    pub fn read(class_options: &Strings, access: &Meta) -> Self {
        let requested = Shape::options_of(access);
        Self { wanted: Shape::read(class_options, &requested), class: class_options.clone(), requested }
    }

    pub fn wanted(&self) -> Result<&Shape, Problem> {
        self.wanted.as_ref().map_err(Problem::clone)
    }

    /// Applications may need what the class adds, so a key waits for an admin to correct that.
    pub fn check_class(&self) -> Result<(), Problem> {
        Shape::read(&self.class, &Strings::new())?.check().map_err(Problem::by_admin)
    }

    /// The first shape that works: as asked, as `last_good` says, without the faulty options, or the class's alone.
    pub fn render(&self, last_good: Option<&str>, variables: &Strings) -> Result<Shaped, Problem> {
        let attempt = |requested: &Strings| {
            let shape = Shape::read(&self.class, requested)?;
            Ok(Shaped { data: shape.render(variables)?, shape, fault: None })
        };
        let fault: Problem = match attempt(&self.requested) {
            Ok(shaped) => return Ok(shaped),
            Err(fault) => fault,
        };
        let sound = || {
            let options = self.requested.clone().into_iter().take(MAX_OPTIONS_TRIED);
            options.filter(|option| attempt(&Strings::from([option.clone()])).is_ok()).collect()
        };
        // The tenant can write the Secret too, so what it says is checked like any request.
        let last_good = last_good.and_then(|text| attempt(&serde_json::from_str(text).ok()?).ok());
        let shaped = last_good.or_else(|| attempt(&sound()).ok()).map_or_else(|| attempt(&Strings::new()), Ok)?;
        Ok(Shaped { fault: Some(fault), ..shaped })
    }
}

#[cfg(test)]
mod tests {
    use bucketwright_api::names::option;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_faulty_option_gives_the_last_shape_that_worked() {
        let template = |name: &str| format!("{}{name}", option::SECRET_TEMPLATE_PREFIX);
        let class = Strings::from([(template("class"), "c".to_owned())]);
        let annotations = json!({template("good"): "g", template("bad"): "{{ NOPE }}"});
        let shapes = Shapes::read(&class, &serde_json::from_value(json!({"annotations": annotations})).unwrap());
        let (earlier, forged) = (json!({template("bad"): "b"}), json!({template("loop"): "{% set a = 1 %}"}));
        for (last_good, keys) in
            [(Some(earlier), ["bad", "class"]), (None, ["class", "good"]), (Some(forged), ["class", "good"])]
        {
            let shaped = shapes.render(last_good.map(|it| it.to_string()).as_deref(), &Strings::new()).unwrap();
            assert!(shaped.data.keys().eq(keys), "{:?}", shaped.data);
            assert!(shaped.fault.unwrap().message.contains("secret-template.bad"));
        }
    }
}
