//! What Terraform demands of a configuration, a plan and a result. Each check returns its breaches.

use crate::{Attr, Nesting, Schema, Type, Value, join_path};

pub fn check_config(schema: &Schema, config: &Value) -> Vec<String> {
    let is_settable = |name: &str| {
        schema
            .attribute(name)
            .is_some_and(|it| it.optional || it.required)
    };
    let unknown = config
        .entries()
        .filter(|(name, value)| !value.is_null() && !is_settable(name));
    unknown
        .map(|(name, _)| format!("{name}: cannot be set"))
        .collect()
}

/// A plan may fill in only what is computed and omitted, or keep the stored value for a written
/// one. The legacy type system is spared this.
pub fn check_plan(schema: &Schema, config: &Value, prior: &Value, planned: &Value) -> Vec<String> {
    let mut breaches = Vec::new();
    if config.is_null() != planned.is_null() {
        breaches.push("only a destroy is planned as null".into());
    } else if !schema.legacy && !config.is_null() {
        plan_breaches(
            &schema.attributes,
            [config, prior, planned],
            "",
            &mut breaches,
        );
    }
    breaches
}

fn plan_breaches(
    attributes: &[Attr],
    objects: [&Value; 3],
    parent: &str,
    breaches: &mut Vec<String>,
) {
    for attribute in attributes {
        let [config, prior, planned] = objects.map(|object| &object[attribute.name]);
        let (of, path) = (attribute.value_type(), join_path(parent, attribute.name));
        let is_allowed = match attribute.nesting() {
            _ if attribute.write_only => planned.is_null(),
            _ if config.is_null() => attribute.computed || planned.is_null(),
            _ if equal(&of, planned, config)
                || (!prior.is_null() && equal(&of, planned, prior)) =>
            {
                true
            }
            None => false,
            Some(_) if planned.is_null() || planned.items().len() != config.items().len() => false,
            // Terraform cannot pair the items of a set.
            Some(Nesting::Set) => true,
            Some(Nesting::Single) => {
                plan_breaches(&attribute.fields, [config, prior, planned], &path, breaches);
                true
            }
            Some(Nesting::Map) => {
                for (key, _) in config.entries() {
                    let items = [config, prior, planned].map(|map| map.get(key));
                    plan_breaches(&attribute.fields, items, &join_path(&path, key), breaches);
                }
                config.entries().count() == planned.entries().count()
            }
            Some(Nesting::List) => {
                for index in 0..config.items().len() {
                    let items = [config, prior, planned].map(|list| &list[index]);
                    plan_breaches(&attribute.fields, items, &join_path(&path, index), breaches);
                }
                true
            }
        };
        if !is_allowed {
            breaches.push(format!("{path}: planned {planned:?} for {config:?}"));
        }
    }
}

/// Whatever `planned` knew must be so in `actual`.
pub fn check_result(schema: &Schema, planned: &Value, actual: &Value) -> Vec<String> {
    if planned.is_null() != actual.is_null() {
        return vec![format!("planned {planned:?}, but is {actual:?}")];
    }
    let broken = schema
        .attributes
        .iter()
        .filter(|it| !fulfils(&it.value_type(), &planned[it.name], &actual[it.name]));
    let describe = |it: &Attr| {
        format!(
            "{}: planned {:?}, but is {:?}",
            it.name, planned[it.name], actual[it.name]
        )
    };
    broken.map(describe).collect()
}

pub fn is_unchanged(schema: &Schema, planned: &Value, prior: &Value) -> bool {
    planned.is_known() && check_result(schema, planned, prior).is_empty()
}

fn equal(of: &Type, a: &Value, b: &Value) -> bool {
    fulfils(of, a, b) && fulfils(of, b, a)
}

fn fulfils(of: &Type, planned: &Value, actual: &Value) -> bool {
    match (of, planned, actual) {
        (_, Value::Unknown, _) => true,
        (Type::List(of), Value::List(planned), Value::List(actual)) => {
            planned.len() == actual.len()
                && planned.iter().zip(actual).all(|(p, a)| fulfils(of, p, a))
        }
        (Type::Set(of), Value::List(planned), Value::List(actual)) => {
            planned
                .iter()
                .all(|p| actual.iter().any(|a| fulfils(of, p, a)))
                && actual
                    .iter()
                    .all(|a| planned.iter().any(|p| fulfils(of, p, a)))
        }
        (Type::Map(of), Value::Map(_), Value::Map(_)) => {
            planned.entries().count() == actual.entries().count()
                && (planned.entries().zip(actual.entries()))
                    .all(|(p, a)| p.0 == a.0 && fulfils(of, p.1, a.1))
        }
        (Type::Object(fields), Value::Map(_), Value::Map(_)) => fields
            .iter()
            .all(|(name, of)| fulfils(of, &planned[*name], &actual[*name])),
        _ => planned == actual,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn schema() -> Schema {
        let attributes = vec![
            Attr::string("id", "").read_only(),
            Attr::string("name", ""),
            Attr::string("secret", "").write_only(),
            Attr::string_set("tags", ""),
            Attr::blocks(
                "disk",
                "",
                vec![Attr::int("size", ""), Attr::string("path", "").computed()],
            ),
        ];
        Schema::new("", attributes)
    }

    fn value(json: &Json) -> Value {
        schema().conform(&json.into())
    }

    #[test]
    fn a_plan_may_only_compute_what_is_omitted_or_keep_what_is_stored() {
        let prior = value(&json!({"name": "Old"}));
        for (config, planned, breach) in [
            (
                json!({"name": "a", "secret": "s"}),
                json!({"name": "a", "id": "1"}),
                None,
            ),
            (json!({"name": "old"}), json!({"name": "Old"}), None),
            (
                json!({"tags": ["a", "b"]}),
                json!({"tags": ["b", "a"]}),
                None,
            ),
            (
                json!({"disk": [{}]}),
                json!({"disk": [{"path": "p"}]}),
                None,
            ),
            (json!({"name": "a"}), json!({"name": "b"}), Some("name:")),
            (json!({}), json!({"name": "Old"}), Some("name:")),
            (
                json!({"secret": "s"}),
                json!({"secret": "s"}),
                Some("secret:"),
            ),
            (
                json!({"disk": [{}]}),
                json!({"disk": [{"size": 8}]}),
                Some("disk.0.size:"),
            ),
            (
                json!({"disk": [{}]}),
                json!({"disk": [{}, {}]}),
                Some("disk:"),
            ),
        ] {
            let (config, planned) = (value(&config), value(&planned));
            let found = check_plan(&schema(), &config, &prior, &planned);
            let paths = Vec::from_iter(found.iter().filter_map(|it| it.split(' ').next()));
            assert_eq!(paths, Vec::from_iter(breach), "{config} {planned}");
            assert!(check_plan(&schema().legacy(), &config, &prior, &planned).is_empty());
        }
    }

    #[test]
    fn a_result_keeps_all_that_the_plan_knew() {
        let planned =
            value(&json!({"tags": ["a", "b"], "disk": [{"size": 8}]})).with("id", Value::Unknown);
        for (actual, breaches) in [
            (
                json!({"id": "1", "tags": ["b", "a"], "disk": [{"size": 8}]}),
                0,
            ),
            (json!({"name": "", "tags": ["a"], "disk": [{"size": 9}]}), 3),
            (json!(null), 1),
        ] {
            assert_eq!(
                check_result(&schema(), &planned, &value(&actual)).len(),
                breaches,
                "{actual}"
            );
        }
    }
}
