//! Paths and ids as text with `{attribute}` or `{attribute=parameter}` in it.

use anyhow::{Context, Result};
use tfplugin::Value;
pub use tfplugin::template::fill;
use tfplugin::template::placeholders;

/// Each attribute, with Proxmox's name for it.
pub fn names(template: &str) -> impl Iterator<Item = (&str, &str)> {
    let inside = template
        .split('{')
        .skip(1)
        .filter_map(|part| part.split('}').next());
    inside.map(|name| name.split_once('=').unwrap_or((name, name)))
}

/// The segments of an API path. A value stays one segment, whatever it holds.
pub fn segments(template: &str, object: &Value) -> Vec<String> {
    template.split('/').map(|part| fill(part, object)).collect()
}

/// The reverse of [`fill`]. Each value ends at the first occurrence of the text after it.
pub fn parse(template: &str, id: &str) -> Result<Value> {
    let read = || {
        let (prefix, placeholders) = placeholders(template);
        let mut rest = id.strip_prefix(prefix)?;
        let mut fields = Vec::new();
        for (name, literal) in placeholders {
            let (value, after) = match literal {
                "" => (rest, ""),
                _ => rest.split_once(literal)?,
            };
            fields.push((name, Some(value).filter(|v| !v.is_empty())?.into()));
            rest = after;
        }
        rest.is_empty().then(|| Value::object(fields))
    };
    read().with_context(|| format!("{id:?} is not an id of this type"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_id_with_a_missing_or_extra_part_is_refused() {
        for id in ["", "x/a", "x/!b", "x/a!", "y/a!b"] {
            assert!(parse("x/{user}!{token}", id).is_err(), "{id}");
        }
        assert!(parse("{node}_dns", "pve_dns_x").is_err());
    }

    proptest! {
        #[test]
        fn values_stay_text_in_ids_and_paths(user in "[a{}/é ]{1,6}", token in "[a{}/!]{1,6}") {
            let object = Value::object([("user", (&user).into()), ("token", (&token).into())]);
            let id = fill("x/{user}!{token}", &object);
            prop_assert_eq!(&parse("x/{user}!{token}", &id).unwrap(), &object);
            prop_assert_eq!(segments("x/{user=userid}/{token}", &object), ["x", &user, &token]);
        }
    }
}
