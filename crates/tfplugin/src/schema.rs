//! The attributes of one type, and how any value is brought into their shape.

use std::borrow::Cow;

use super::{Attr, Identity, Kind, Type, Value};

#[derive(Clone)]
pub struct Schema {
    pub doc: &'static str,
    pub attributes: Vec<Attr>,
    pub version: i64,
    pub legacy: bool,
    /// The form of the import id, for the docs and for messages.
    pub import_id: Option<Cow<'static, str>>,
    pub identity: Identity,
    /// What the login must be allowed, for the docs. It completes "It needs …".
    pub needs: &'static str,
}

impl Schema {
    pub fn new(doc: &'static str, attributes: Vec<Attr>) -> Self {
        Self {
            doc,
            attributes,
            version: 0,
            legacy: false,
            import_id: None,
            identity: Identity::default(),
            needs: "",
        }
    }

    /// For a type that is SDKv2 in the peer. Terraform then accepts a plan that departs from the
    /// configuration, and null counts as equal to `""`, `0`, `false` and `[]`.
    pub fn legacy(mut self) -> Self {
        self.legacy = true;
        self
    }

    /// Must be at least the peer's, or its state does not open.
    pub fn version(mut self, version: i64) -> Self {
        self.version = version;
        self
    }

    pub fn import_id(mut self, form: impl Into<Cow<'static, str>>) -> Self {
        self.import_id = Some(form.into());
        self
    }

    pub fn needs(mut self, needs: &'static str) -> Self {
        self.needs = needs;
        self
    }

    pub fn attribute(&self, name: &str) -> Option<&Attr> {
        self.attributes
            .iter()
            .find(|attribute| attribute.name == name)
    }

    /// Drops what the schema lacks, fills gaps with null (`[]` for blocks) and converts between
    /// scalars, so that neither a resource nor a foreign state has to be exact.
    pub fn conform(&self, value: &Value) -> Value {
        conform_object(&self.attributes, value)
    }

    /// The same for what a type has made, where a name that the schema lacks is a slip.
    pub(crate) fn accept(&self, value: &Value) -> Value {
        debug_assert_eq!(
            undeclared(&self.attributes, value),
            None,
            "no such attribute"
        );
        self.conform(value)
    }
}

fn undeclared<'a>(attributes: &[Attr], object: &'a Value) -> Option<&'a str> {
    object.entries().find_map(
        |(name, value)| match attributes.iter().find(|it| it.name == name) {
            None => Some(name.as_str()),
            Some(plain) if plain.nesting().is_none() => None,
            Some(map) if map.nesting() == Some(super::Nesting::Map) => {
                (value.entries()).find_map(|(_, item)| undeclared(&map.fields, item))
            }
            Some(nested) => value
                .items()
                .iter()
                .chain([value])
                .find_map(|item| undeclared(&nested.fields, item)),
        },
    )
}

fn conform_object(attributes: &[Attr], value: &Value) -> Value {
    match value {
        Value::Map(_) => {
            Value::declared(attributes, |it| conform_attribute(it, value.get(it.name)))
        }
        Value::Unknown => Value::Unknown,
        _ => Value::Null,
    }
}

fn conform_attribute(attribute: &Attr, value: &Value) -> Value {
    match (&attribute.kind, attribute.nesting(), value) {
        (Kind::Plain(of), ..) => conform_plain(of, value),
        (_, Some(super::Nesting::Single), _) => conform_object(&attribute.fields, value),
        (_, Some(super::Nesting::Map), Value::Map(_)) => Value::object(
            (value.entries()).map(|(key, item)| (key, conform_object(&attribute.fields, item))),
        ),
        (_, _, Value::List(items)) => Value::list(
            items
                .iter()
                .map(|item| conform_object(&attribute.fields, item)),
        ),
        (_, _, Value::Unknown) => Value::Unknown,
        (Kind::Block { .. }, ..) => Value::List(Vec::new()),
        _ => Value::Null,
    }
}

fn conform_plain(of: &Type, value: &Value) -> Value {
    match (of, value) {
        (_, Value::Unknown)
        | (Type::Bool, Value::Bool(_))
        | (Type::Number, Value::Int(_) | Value::Float(_))
        | (Type::String, Value::String(_)) => value.clone(),
        // Terraform sends a number that no machine type holds exactly as text.
        (Type::Number, Value::String(text)) => Value::parse_number(text),
        (Type::Bool, Value::String(text)) => text.parse::<bool>().ok().into(),
        (Type::String, Value::Int(_) | Value::Float(_) | Value::Bool(_)) => {
            value.to_string().into()
        }
        (Type::List(of) | Type::Set(of), Value::List(items)) => {
            Value::list(items.iter().map(|item| conform_plain(of, item)))
        }
        (Type::Map(of), Value::Map(_)) => {
            Value::object(value.entries().map(|(k, v)| (k, conform_plain(of, v))))
        }
        (Type::Object(fields), Value::Map(_)) => Value::object(
            fields
                .iter()
                .map(|(name, of)| (*name, conform_plain(of, &value[*name]))),
        ),
        _ => Value::Null,
    }
}

#[cfg(all(test, debug_assertions))]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use serde_json::json;

    use super::*;

    #[test]
    fn an_undeclared_attribute_is_a_panic_and_a_missing_key_of_a_map_is_not() {
        let attributes = vec![
            Attr::string_map("labels", ""),
            Attr::block("cpu", "", vec![Attr::int("cores", "")]),
        ];
        let schema = Schema::new("", attributes);
        let stored = json!({"labels": {"a": "b"}, "cpu": [{}], "of_a_peer": 1});
        let value = schema.conform(&stored.into());
        assert!(value["labels"]["other"].is_null() && value.get("lables").is_null());
        let slips: [&dyn Fn() -> Value; 6] = [
            &|| value["lables"].clone(),
            &|| value.at("cpu.0.core").clone(),
            &|| value.clone().with("lables", 1),
            &|| value.without_unknowns()["lables"].clone(),
            &|| schema.plan(&value, &Value::Null)["cpu"][0]["core"].clone(),
            &|| schema.accept(&json!({"cpu": [{"core": 1}]}).into()),
        ];
        for (index, slip) in slips.into_iter().enumerate() {
            assert!(catch_unwind(AssertUnwindSafe(slip)).is_err(), "{index}");
        }
    }
}
