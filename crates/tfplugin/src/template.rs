//! Text with `{attribute}` in it. What follows a `=` inside the braces is the caller's own.

use crate::Value;

/// The leading text, and each attribute's name with the text that follows it.
pub fn placeholders(template: &str) -> (&str, impl Iterator<Item = (&str, &str)>) {
    let mut parts = template.split('{');
    let prefix = parts.next().unwrap_or_default();
    let parts = parts.filter_map(|part| part.split_once('}'));
    (
        prefix,
        parts.map(|(name, literal)| (name.split('=').next().unwrap_or(name), literal)),
    )
}

pub fn fill(template: &str, object: &Value) -> String {
    let (prefix, rest) = placeholders(template);
    rest.fold(prefix.to_owned(), |text, (name, literal)| {
        format!("{text}{}{literal}", object[name])
    })
}
