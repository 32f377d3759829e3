//! The configuration that a person would write for a state.

use super::{Attr, Schema, Value};

impl Schema {
    /// `state` without what cannot be configured, what is secret, and what an omission gives anyway.
    pub fn as_written(&self, state: &Value) -> Value {
        written_object(&self.attributes, state, self.legacy)
    }
}

fn written_object(attributes: &[Attr], object: &Value, legacy: bool) -> Value {
    Value::declared(attributes, |it| written(it, &object[it.name], legacy))
}

fn written(attribute: &Attr, value: &Value, legacy: bool) -> Value {
    let is_given = attribute.name == "id" && attribute.computed;
    let is_shunned = attribute.deprecated.is_some() || attribute.unsupported.is_some();
    let is_writable = attribute.optional && !(is_given || is_shunned || attribute.sensitive);
    if !attribute.required && !is_writable {
        return Value::Null;
    }
    if attribute.nesting().is_some() && !value.is_empty() {
        let fields = &attribute.fields;
        return attribute.map_objects(value, |_, object| written_object(fields, object, legacy));
    }
    // Where the provider fills a gap with `""` or `[]`, nobody wrote that.
    let is_blank = value.is_empty() && value.as_bool().is_none() && value.as_int().is_none();
    // A computed `false` or `0` is not what an omission gives.
    let goes_without_saying = attribute.same(value, &Value::Null, legacy && !attribute.computed)
        || (is_blank && attribute.computed && attribute.default.is_null());
    match goes_without_saying && !attribute.required {
        true => Value::Null,
        false => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_departs_from_an_omission_is_written() {
        let cpu = vec![Attr::int("cores", "").default(1), Attr::string("type", "")];
        let attributes = vec![
            Attr::legacy_id(""),
            Attr::string("name", "").required(),
            Attr::bool("on_boot", "").default(true),
            Attr::bool("acpi", "").default(true),
            Attr::string("note", ""),
            Attr::string("password", "").sensitive(),
            Attr::int("uptime", "").read_only(),
            Attr::block("cpu", "", cpu),
        ];
        let schema = Schema::new("", attributes).legacy();
        let state = json!({
            "id": "1", "name": "", "on_boot": false, "acpi": true, "note": "", "password": "***",
            "uptime": 5, "cpu": [{"cores": 1, "type": "host"}],
        });
        let expected = json!({"name": "", "on_boot": false, "cpu": [{"type": "host"}]});
        assert_eq!(
            schema.as_written(&schema.conform(&state.into())),
            schema.conform(&expected.into())
        );
    }
}
