//! Provider arguments that fall back to environment variables.

use super::{Attr, Kind, Type, Value};

pub struct Variables(pub &'static [&'static str]);

pub trait FromEnvironment {
    /// The variables to try, in order.
    fn env(self, names: &'static [&'static str]) -> Self;
}

impl FromEnvironment for Attr {
    fn env(self, names: &'static [&'static str]) -> Self {
        self.extend(Variables(names))
    }
}

/// `object` with each null taken from its variable, else its default. An argument beats its
/// variable even when it is `""`; an empty variable is unset.
pub fn with_environment(attributes: &[Attr], object: &Value) -> Value {
    Value::declared(attributes, |attribute| {
        let names = attribute
            .extension::<Variables>()
            .map_or(&[][..], |variables| variables.0);
        let variable = names
            .iter()
            .filter_map(|name| std::env::var(name).ok())
            .find(|text| !text.is_empty());
        let variable: Value = match (variable, &attribute.kind) {
            (Some(text), Kind::Plain(Type::Bool)) => {
                matches!(text.trim().to_lowercase().as_str(), "true" | "1").into()
            }
            (Some(text), Kind::Plain(Type::List(_))) => Value::list(text.split(',').map(str::trim)),
            // A file of variables saved on Windows leaves a carriage return on each.
            (text, _) => text
                .map(|text| text.trim_end_matches('\r').to_owned())
                .into(),
        };
        object[attribute.name]
            .or(&variable)
            .or(&attribute.default)
            .clone()
    })
}
