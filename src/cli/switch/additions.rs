//! The lines that keep the original provider from changing anything.
//!
//! This provider keeps what a configuration never set, and bpg resets it. The original's own plan
//! tells exactly where.

use anyhow::Result;
use pve::api::Fields;
use serde_json::Value as Json;

use super::project::{Trial, succeed};
use crate::cli::discover::hcl::quoted;

/// One object of a plan, with its part of the schema.
struct Change<'a> {
    block: &'a Json,
    before: &'a Json,
    /// Null if the plan removes the object.
    after: &'a Json,
    unknown: &'a Json,
    sensitive: &'a Json,
}

fn is_blank(value: &Json) -> bool {
    match value {
        Json::String(text) => text.trim().is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(entries) => entries.is_empty(),
        other => other.is_null(),
    }
}

fn has_secret(mark: &Json) -> bool {
    match mark {
        Json::Array(marks) => marks.iter().any(has_secret),
        Json::Object(marks) => marks.values().any(has_secret),
        mark => *mark == true,
    }
}

fn literal(value: &Json) -> String {
    match value {
        Json::String(text) => quoted(text),
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(literal)).join(",")),
        Json::Object(entries) => {
            let pairs =
                (entries.iter()).map(|(key, it)| format!("{}:{}", quoted(key), literal(it)));
            format!("{{{}}}", Vec::from_iter(pairs).join(","))
        }
        plain => plain.to_string(),
    }
}

impl Change<'_> {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, before) in self.before.as_object().into_iter().flatten() {
            let (after, attribute) = (&self.after[name], &self.block["attributes"][name]);
            let is_read_only = attribute.flag("computed") && !attribute.flag("optional");
            if before == after
                || self.unknown[name] == true
                || is_read_only
                || (is_blank(before) && is_blank(after))
            {
                continue;
            }
            let marks = &self.sensitive[name];
            let is_secret_whole = *marks == true || marks.rows().contains(&true.into());
            if before[0].is_object() && !is_secret_whole {
                lines.extend(self.blocks(name));
            } else if has_secret(marks) {
                lines.push(format!("# {name} differs, and is secret"));
            } else if !(self.after.is_null() && attribute.flag("computed")) {
                lines.push(format!("{name} = {}", literal(before)));
            }
        }
        lines
    }

    fn blocks(&self, name: &str) -> Vec<String> {
        let (all, mut lines) = (self.before[name].rows(), Vec::new());
        for (index, before) in all.iter().enumerate() {
            let change = Change {
                block: &self.block["block_types"][name]["block"],
                before,
                after: &self.after[name][index],
                unknown: &self.unknown[name][index],
                sensitive: &self.sensitive[name][index],
            };
            let inner = change.lines();
            let remark = match change.after {
                Json::Null => String::new(),
                _ if inner.is_empty() => continue,
                _ if all.len() == 1 => " # in the block that is there".into(),
                _ => format!(" # in block {} of those that are there", index + 1),
            };
            lines.push(format!("{name} {{{remark}"));
            lines.extend(inner.iter().map(|line| format!("  {line}")));
            lines.push("}".into());
        }
        lines
    }
}

fn plan(trial: &Trial, arguments: &[String]) -> Result<Json> {
    let file = trial.scratch.join("plan").display().to_string();
    let out = format!("-out={file}");
    succeed(
        trial
            .command(&["plan", "-input=false", "-lock=false", "-no-color", &out])
            .args(arguments),
    )?;
    Ok(serde_json::from_str(&succeed(
        &mut trial.command(&["show", "-json", &file]),
    )?)?)
}

fn of_resource(trial: &Trial, resource: &Json) -> Option<String> {
    let (schema, change) = (
        trial.schema_of(&resource.text("provider_name"))?,
        &resource["change"],
    );
    let actions = Vec::from_iter(change["actions"].rows().iter().filter_map(Json::as_str));
    let verb = match actions[..] {
        ["update"] => "change",
        [_, _] => "replace",
        _ => return None,
    };
    let change = Change {
        block: &schema["resource_schemas"][resource.text("type")]["block"],
        before: &change["before"],
        after: &change["after"],
        unknown: &change["after_unknown"],
        sensitive: &change["before_sensitive"],
    };
    let address = resource.text("address");
    Some(match change.lines() {
        lines if lines.is_empty() => format!(
            "The original would {verb} {address}. If that does not follow from another change here, read its plan.\n"
        ),
        lines => format!(
            "The original would {verb} {address}. To keep it as it is, set:\n\n  {}\n",
            lines.join("\n  ")
        ),
    })
}

/// A plan that fails is no reason to stay.
pub fn print(trial: &Trial, arguments: &[String]) {
    let plan = match plan(trial, arguments) {
        Ok(plan) => plan,
        Err(error) => {
            return say!(
                "The lines to add are not known, since the original's {error:#}\n\nRead its plan before you apply.\n"
            );
        }
    };
    let mut changes = Vec::from_iter(
        plan["resource_changes"]
            .rows()
            .iter()
            .filter_map(|it| of_resource(trial, it)),
    );
    let lost = plan["resource_drift"].rows().iter().filter(|it| {
        it["change"]["actions"][0] == "delete"
            && trial.schema_of(&it.text("provider_name")).is_some()
    });
    changes.extend(lost.map(|it| {
        format!(
            "The original does not find {}, and would make it anew. If it is a guest that has moved, set `node_name` to where it is, and apply that first.\n",
            it.text("address")
        )
    }));
    match changes.is_empty() {
        true => say!("In this workspace, the original would change nothing that exists."),
        false => say!("{}", changes.join("\n")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_written_with_hcls_escapes() {
        let written = literal(&json!({"a": ["\u{8}$${x}", 1]}));
        assert_eq!(written, r#"{"a":["\u0008\u0024\u0024{x}",1]}"#);
    }

    #[test]
    fn what_the_plan_would_reset_is_written_out_and_secrets_are_not() {
        let disk = json!({"block": {"attributes": {"path": {"optional": true, "computed": true}}}});
        let change = Change {
            block: &json!({"attributes": {"volumes": {"computed": true}}, "block_types": {"disk": disk}}),
            before: &json!({
                "cpu": [{"cores": 2, "type": "host"}], "description": "${x}", "ip": "a", "key": ["k"], "tags": [], "volumes": ["v"],
                "disk": [{"size": 8}, {"size": 9, "path": "p", "serial": ""}],
            }),
            after: &json!({"cpu": [{"cores": 2, "type": "qemu64"}], "disk": [{"size": 8}], "volumes": []}),
            unknown: &json!({"ip": true}),
            sensitive: &json!({"key": [true]}),
        };
        let expected = r#"cpu { # in the block that is there
  type = "host"
}
description = "$${x}"
disk {
  size = 9
}
# key differs, and is secret"#;
        assert_eq!(change.lines().join("\n"), expected);
    }
}
