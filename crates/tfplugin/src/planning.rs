//! The plan that follows from the declarations alone. A resource may then refine it.
//!
//! Terraform's own proposal is not used: it drops defaults and pairs blocks by position.

use super::{Attr, Nesting, Schema, Value, join_path};

impl Schema {
    pub fn plan(&self, config: &Value, prior: &Value) -> Value {
        let mut planned = plan_object(&self.attributes, config, prior, self.legacy);
        if !prior.is_null() && planned != *prior {
            let volatile = self
                .attributes
                .iter()
                .filter(|a| a.volatile && config[a.name].is_null());
            volatile.for_each(|attribute| planned.set(attribute.name, Value::Unknown));
        }
        planned
    }

    /// The paths at which the plan changes an attribute that is declared to replace.
    pub fn replacements(&self, planned: &Value, prior: &Value) -> Vec<String> {
        let mut paths = Vec::new();
        if !prior.is_null() {
            find_replacements(
                &self.attributes,
                planned,
                prior,
                "",
                self.legacy,
                &mut paths,
            );
        }
        paths
    }
}

fn plan_object(attributes: &[Attr], config: &Value, prior: &Value, legacy: bool) -> Value {
    Value::declared(attributes, |it| plan_attribute(it, config, prior, legacy))
}

/// Plans one attribute of the objects `config` and `prior`; the latter is null if it is new.
pub fn plan_attribute(attribute: &Attr, config: &Value, prior: &Value, legacy: bool) -> Value {
    let (written, stored) = (&config[attribute.name], &prior[attribute.name]);
    // SDKv2 cannot tell `""` from omitted, and modules rely on that for computed attributes.
    let omitted =
        written.is_null() || (legacy && attribute.computed && written.as_str() == Some(""));
    if attribute.write_only {
        return Value::Null;
    }
    if omitted && attribute.computed && attribute.default.is_null() {
        return if prior.is_null() {
            Value::Unknown
        } else {
            stored.clone()
        };
    }
    let wanted = match attribute.nesting() {
        _ if omitted => attribute.default.clone(),
        // Once known it may prove the same as the stored value, whose length or order can differ.
        None if !written.is_known() && attribute.normalize.is_some() => Value::Unknown,
        None => written.clone(),
        Some(_) => attribute.map_pairs(written, stored, legacy, |_, config, prior| {
            plan_object(&attribute.fields, config, prior, legacy)
        }),
    };
    // Outside the legacy rules the stored value may stand in only for one that is written.
    let may_keep = !prior.is_null() && (legacy || (!omitted && !stored.is_null()));
    if may_keep && attribute.same(&wanted, stored, legacy) {
        stored.clone()
    } else {
        wanted
    }
}

fn find_replacements(
    attributes: &[Attr],
    planned: &Value,
    prior: &Value,
    parent: &str,
    legacy: bool,
    paths: &mut Vec<String>,
) {
    for attribute in attributes {
        let (planned, prior) = (&planned[attribute.name], &prior[attribute.name]);
        if attribute.same(planned, prior, legacy) {
            continue;
        }
        let path = join_path(parent, attribute.name);
        if attribute.replaces {
            paths.push(path);
            continue;
        }
        let mut inner = Vec::new();
        match attribute.nesting() {
            Some(Nesting::Single) => {
                find_replacements(&attribute.fields, planned, prior, &path, legacy, &mut inner)
            }
            Some(Nesting::List) => {
                for index in 0..planned.items().len().max(prior.items().len()) {
                    let path = join_path(&path, index);
                    find_replacements(
                        &attribute.fields,
                        &planned[index],
                        &prior[index],
                        &path,
                        legacy,
                        &mut inner,
                    );
                }
            }
            _ => {}
        }
        // Terraform ignores a path that exists on one side only, so name the whole block then.
        if !inner.is_empty()
            && (planned.items().len() != prior.items().len() || planned.is_unknown())
        {
            inner = vec![path];
        }
        paths.append(&mut inner);
    }
}

/// `planned` with each unknown taken from `actual`, where that has a value. What the plan knew
/// stays, since Terraform holds the provider to it; the next refresh shows any difference.
pub fn fill_unknowns(attributes: &[Attr], planned: &Value, actual: &Value, legacy: bool) -> Value {
    Value::declared(attributes, |attribute| {
        let (planned, actual) = (&planned[attribute.name], &actual[attribute.name]);
        match planned {
            _ if planned.is_known() || actual.is_null() => planned.clone(),
            Value::List(_) | Value::Map(_) if attribute.nesting().is_some() => {
                attribute.map_pairs(planned, actual, legacy, |_, planned, actual| {
                    fill_unknowns(&attribute.fields, planned, actual, legacy)
                })
            }
            _ => actual.clone(),
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> Schema {
        let source = vec![
            Attr::string("path", "").replaces(),
            Attr::int("tries", "").default(1),
        ];
        Schema::new(
            "",
            vec![
                Attr::legacy_id(""),
                Attr::string("comment", ""),
                Attr::string("secret", "").write_only(),
                Attr::int("size", "").read_only().volatile(),
                Attr::block("source", "", source),
            ],
        )
        .legacy()
    }

    fn value(json: serde_json::Value) -> Value {
        schema().conform(&json.into())
    }

    #[test]
    fn a_new_object_gets_defaults_and_unknowns_and_no_write_only_value() {
        let planned = schema().plan(
            &value(json!({"secret": "s", "source": [{"path": "a"}]})),
            &Value::Null,
        );
        assert!(planned["id"].is_unknown() && planned["secret"].is_null());
        assert_eq!(planned.at("source.0.tries"), &Value::Int(1));
    }

    #[test]
    fn a_peers_empty_values_plan_nothing() {
        let prior = value(json!({"id": "x", "comment": "", "size": 3}));
        assert_eq!(schema().plan(&value(json!({})), &prior), prior);
    }

    #[test]
    fn an_update_keeps_the_id_and_forgets_volatile_values() {
        let prior = value(json!({"id": "x", "size": 3}));
        let planned = schema().plan(&value(json!({"comment": "new"})), &prior);
        assert_eq!(
            (planned["id"].text(), &planned["size"]),
            ("x", &Value::Unknown)
        );
    }

    #[test]
    fn a_replacing_field_is_found_in_an_edited_and_in_a_removed_block() {
        let prior = value(json!({"source": [{"path": "a"}]}));
        let edited = value(json!({"source": [{"path": "b"}]}));
        assert_eq!(schema().replacements(&edited, &prior), ["source.0.path"]);
        assert_eq!(schema().replacements(&value(json!({})), &prior), ["source"]);
    }
}
