//! When two values mean the same. This is what makes plans settle.

use super::{Attr, Kind, Nesting, Schema, Type, Value};

impl Attr {
    /// Whether both are known and mean the same, given the default, the normaliser, the lack of
    /// order in a set and, under `legacy`, the many spellings of "unset".
    pub fn same(&self, a: &Value, b: &Value, legacy: bool) -> bool {
        a.is_known()
            && b.is_known()
            && (a == b || self.canonical(a, legacy) == self.canonical(b, legacy))
    }

    /// The one spelling of a known value.
    pub fn canonical(&self, value: &Value, legacy: bool) -> Value {
        let value = value.or(&self.default);
        let mut value = match self.kind {
            Kind::Plain(_) => value.clone(),
            _ => self.map_objects(value, |_, object| self.canonical_object(object, legacy)),
        };
        if let Some(normalize) = self
            .normalize
            .filter(|_| !value.is_null() && value.is_known())
        {
            value = normalize(&value);
        }
        let unordered =
            self.nesting() == Some(Nesting::Set) || matches!(self.kind, Kind::Plain(Type::Set(_)));
        if let (true, Value::List(items)) = (unordered, &mut value) {
            items.sort_by_cached_key(Value::to_string);
        }
        if legacy && value.is_empty() {
            Value::Null
        } else {
            value
        }
    }

    fn canonical_object(&self, object: &Value, legacy: bool) -> Value {
        Value::object(
            self.fields
                .iter()
                .map(|f| (f.name, f.canonical(&object[f.name], legacy))),
        )
    }

    /// Pairs each object of `value` with its counterpart in `other`: by position in a list, by
    /// key in a map, by the fields that users set in a set.
    pub(super) fn map_pairs(
        &self,
        value: &Value,
        other: &Value,
        legacy: bool,
        mut map: impl FnMut(usize, &Value, &Value) -> Value,
    ) -> Value {
        let identity = |object: &Value| {
            let keys = self.fields.iter().filter(|field| !field.computed);
            Value::list(keys.map(|field| field.canonical(&object[field.name], legacy))).to_string()
        };
        let mut by_identity = std::collections::HashMap::new();
        if self.nesting() == Some(Nesting::Set) {
            by_identity.extend(other.items().iter().map(|item| (identity(item), item)));
        }
        self.map_objects(value, |index, object| {
            let counterpart = match self.nesting() {
                Some(Nesting::Set) => by_identity
                    .get(&identity(object))
                    .map_or(&Value::Null, |found| found),
                Some(Nesting::List) => &other[index],
                Some(Nesting::Map) => {
                    (value.entries().nth(index)).map_or(&Value::Null, |(key, _)| other.get(key))
                }
                _ => other,
            };
            map(index, object, counterpart)
        })
    }
}

impl Schema {
    /// What the server has, in the stored spelling wherever the two mean the same.
    pub fn keep_spelling(&self, fresh: &Value, stored: &Value) -> Value {
        keep_spelling(&self.attributes, fresh, stored, self.legacy)
    }
}

fn keep_spelling(attributes: &[Attr], fresh: &Value, stored: &Value, legacy: bool) -> Value {
    if stored.is_null() {
        return fresh.clone();
    }
    Value::declared(attributes, |attribute| {
        let (fresh, stored) = (&fresh[attribute.name], &stored[attribute.name]);
        // Expressions index into computed values, so `[]` or `0` must replace null there.
        let fills_a_gap = attribute.computed && stored.is_null();
        if attribute.nesting().is_some() && !(fresh.is_empty() && stored.is_empty()) {
            attribute.map_pairs(fresh, stored, legacy, |_, fresh, stored| {
                keep_spelling(&attribute.fields, fresh, stored, legacy)
            })
        } else if !fills_a_gap && attribute.same(fresh, stored, legacy) {
            stored.clone()
        } else {
            fresh.clone()
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn null_equals_the_default_and_only_without_one_the_empty_value() {
        let defaulted = Attr::bool("acpi", "").default(true);
        assert!(defaulted.same(&Value::Null, &true.into(), true));
        assert!(!defaulted.same(&Value::Null, &false.into(), true));
        let plain = Attr::string("comment", "");
        assert!(plain.same(&Value::Null, &"".into(), true));
        assert!(!plain.same(&Value::Null, &"".into(), false));
        assert!(!plain.same(&Value::Unknown, &Value::Unknown, true));
    }

    #[test]
    fn a_refresh_keeps_the_stored_spelling_and_shows_real_changes() {
        let schema = Schema::new(
            "",
            vec![
                Attr::string("mac", "").normalized(|v| v.text().to_uppercase().into()),
                Attr::string_set("groups", ""),
                Attr::string("name", ""),
            ],
        );
        let stored = json!({"mac": "aa", "groups": ["b", "a"], "name": "old"}).into();
        let fresh = json!({"mac": "AA", "groups": ["a", "b"], "name": "new"}).into();
        let expected = json!({"mac": "aa", "groups": ["b", "a"], "name": "new"});
        assert_eq!(schema.keep_spelling(&fresh, &stored).to_json(), expected);
    }
}
