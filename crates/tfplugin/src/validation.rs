//! Checks that need the configuration alone.

use std::sync::{Arc, OnceLock};

use regex_lite::Regex;

use super::{Attr, Diagnostics, Kind, Nesting, Schema, Value, join_path};

impl Attr {
    /// The check sees each known scalar (each item, for a list or set) and completes the sentence
    /// "`name` …". In a legacy schema it is spared `""`, which modules pass for "unset".
    pub fn validate(
        mut self,
        check: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.validators.push(Arc::new(check));
        self
    }

    pub fn one_of(mut self, choices: &'static [&'static str]) -> Self {
        self.choices = choices;
        self.validate(move |value| match choices.contains(&value.text()) {
            true => Ok(()),
            false => Err(format!("must be one of: {}", choices.join(", "))),
        })
    }

    fn within(
        self,
        least: i64,
        most: i64,
        complaint: impl Fn() -> String + Send + Sync + 'static,
    ) -> Self {
        self.validate(move |value| match value.as_float() {
            Some(number) if (least as f64..=most as f64).contains(&number) => Ok(()),
            _ => Err(complaint()),
        })
    }

    pub fn between(self, least: i64, most: i64) -> Self {
        self.within(least, most, move || match most {
            i64::MAX => format!("must be at least {least}"),
            _ => format!("must be between {least} and {most}"),
        })
    }

    /// For a number whose `unit` is easily mistaken.
    pub fn measured(self, least: i64, most: i64, unit: &'static str) -> Self {
        self.within(least, most, move || {
            format!("is in {unit}, and must be between {least} and {most}")
        })
    }

    pub fn at_least(self, least: i64) -> Self {
        self.between(least, i64::MAX)
    }

    /// The whole string must match; `expected` completes "must be …".
    pub fn matching(self, pattern: &'static str, expected: &'static str) -> Self {
        let compiled = OnceLock::new();
        self.validate(move |value| {
            match compiled.get_or_init(|| Regex::new(&format!("^(?:{pattern})$"))) {
                Ok(regex) if regex.is_match(value.text()) => Ok(()),
                Ok(_) => Err(format!("must be {expected}")),
                Err(error) => Err(format!(
                    "cannot be checked, which is a fault in the provider: {error}"
                )),
            }
        })
    }
}

impl Schema {
    pub fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        Walk {
            legacy: self.legacy,
            diagnostics,
        }
        .object(&self.attributes, config, "", false);
    }
}

struct Walk<'a> {
    legacy: bool,
    diagnostics: &'a mut Diagnostics,
}

impl Walk<'_> {
    /// Terraform cannot address an item of a set, so below one `parent` stays the set's path.
    fn object(&mut self, attributes: &[Attr], object: &Value, parent: &str, in_set: bool) {
        for attribute in attributes {
            let (name, value) = (attribute.name, &object[attribute.name]);
            let path = if in_set {
                parent.to_owned()
            } else {
                join_path(parent, name)
            };
            if value.is_null() && attribute.required {
                self.diagnostics.error(
                    &path,
                    format!("Missing {name}"),
                    format!("`{name}` is required and cannot be null."),
                );
            }
            if value.is_null() || (attribute.is_block() && value.is_empty()) {
                continue;
            }
            self.flags(attribute, object, &path);
            match (&attribute.kind, value) {
                (Kind::Plain(_), Value::List(items)) => items
                    .iter()
                    .for_each(|item| self.scalar(attribute, item, &path)),
                (Kind::Plain(_), _) => self.scalar(attribute, value, &path),
                (Kind::Nested(Nesting::Map), _) => (value.entries())
                    .for_each(|(_, item)| self.object(&attribute.fields, item, &path, true)),
                (_, Value::Map(_)) => self.object(&attribute.fields, value, &path, in_set),
                _ => {
                    let in_set = in_set || attribute.nesting() == Some(Nesting::Set);
                    for (index, item) in value.items().iter().enumerate() {
                        let path = if in_set {
                            path.clone()
                        } else {
                            join_path(&path, index)
                        };
                        self.object(&attribute.fields, item, &path, in_set);
                    }
                }
            }
        }
    }

    fn flags(&mut self, attribute: &Attr, object: &Value, path: &str) {
        let (name, value) = (attribute.name, &object[attribute.name]);
        if attribute.computed && !attribute.optional && !value.is_unknown() {
            let detail =
                format!("The provider reports `{name}`, and nothing can set it. Remove it.");
            self.diagnostics
                .error(path, format!("{name} is read-only"), detail);
        }
        if let Some(advice) = attribute.deprecated {
            self.diagnostics
                .warn(path, format!("{name} is deprecated"), advice);
        }
        let is_set = |value: &Value| !value.is_empty() && !value.is_unknown();
        if !is_set(value) {
            return;
        }
        if let Some(reason) = attribute
            .unsupported
            .filter(|_| *value != attribute.default)
        {
            self.diagnostics
                .error(path, format!("{name} is not supported"), reason);
        }
        for other in attribute
            .companions
            .iter()
            .filter(|other| object[**other].is_empty())
        {
            let detail = format!("`{name}` needs `{other}` too.");
            self.diagnostics
                .error(path, format!("Missing {other}"), detail);
        }
        for other in attribute
            .conflicts
            .iter()
            .filter(|other| is_set(&object[**other]))
        {
            self.diagnostics.error(
                path,
                "Conflicting arguments",
                format!("Set `{name}` or `{other}`, not both."),
            );
        }
    }

    fn scalar(&mut self, attribute: &Attr, value: &Value, path: &str) {
        let unset = self.legacy && !attribute.required && value.as_str() == Some("");
        if unset || value.is_null() || !value.is_known() {
            return;
        }
        if let Some(problem) = attribute
            .validators
            .iter()
            .find_map(|check| check(value).err())
        {
            let name = attribute.name;
            // The value may be secret although the attribute is not, so it is not repeated here.
            self.diagnostics.error(
                path,
                format!("Invalid {name}"),
                format!("`{name}` {problem}."),
            );
        }
    }
}
