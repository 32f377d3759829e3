//! A configuration as text, laid out as `terraform fmt` would.

use std::fmt::Write;

use tfplugin::{Attr, Kind, Value};

/// The expression that stands for an attribute's value, or for an item of it.
pub type Refer<'a> = &'a dyn Fn(&str, &Value) -> Option<String>;

/// What a configuration sets, which is a small part of its schema.
#[derive(Default)]
pub struct Body {
    attributes: Vec<(&'static str, Value)>,
    blocks: Vec<(&'static str, Body)>,
}

impl Body {
    pub fn of(attributes: &[Attr], config: &Value) -> Self {
        let mut body = Self::default();
        for attribute in attributes {
            let (name, value) = (attribute.name, &config[attribute.name]);
            let block = |object| (name, Self::of(&attribute.fields, object));
            match (&attribute.kind, value) {
                (_, Value::Null) => {}
                (Kind::Block { .. }, Value::Map(_)) => body.blocks.push(block(value)),
                (Kind::Block { .. } | Kind::Records(_), _) => {
                    body.blocks.extend(value.items().iter().map(block))
                }
                _ => body
                    .attributes
                    .push((name, without_nulls(attribute, value))),
            }
        }
        body
    }

    pub fn text(&self, indent: &str, refer: Refer<'_>) -> String {
        let lines = (self.attributes.iter())
            .map(|(name, value)| (name.to_string(), expression(name, value, indent, refer)));
        let mut parts = vec![aligned(lines.collect(), indent)];
        for (name, body) in &self.blocks {
            parts.push(match body.text(&format!("{indent}  "), refer) {
                inside if inside.is_empty() => format!("{indent}{name} {{}}\n"),
                inside => format!("{indent}{name} {{\n{inside}{indent}}}\n"),
            });
        }
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }
}

fn without_nulls(attribute: &Attr, value: &Value) -> Value {
    if attribute.nesting().is_none() {
        return value.clone();
    }
    attribute.map_objects(value, |_, object| {
        let set = attribute
            .fields
            .iter()
            .filter(|it| !object[it.name].is_null());
        Value::object(set.map(|it| (it.name, without_nulls(it, &object[it.name]))))
    })
}

/// The signs line up within each run of one-line values.
fn aligned(lines: Vec<(String, String)>, indent: &str) -> String {
    let mut text = String::new();
    for run in lines.chunk_by(|a, b| !a.1.contains('\n') && !b.1.contains('\n')) {
        let width = run.iter().map(|it| it.0.chars().count()).max().unwrap_or(0);
        for (name, value) in run {
            let _ = writeln!(text, "{indent}{name:width$} = {value}");
        }
    }
    text
}

fn expression(name: &str, value: &Value, indent: &str, refer: Refer<'_>) -> String {
    let deeper = format!("{indent}  ");
    match value {
        Value::List(items) if items.iter().any(|it| matches!(it, Value::Map(_))) => {
            let items = items
                .iter()
                .map(|it| format!("{deeper}{},\n", expression(name, it, &deeper, refer)));
            format!("[\n{}{indent}]", String::from_iter(items))
        }
        Value::List(items) => {
            let items = items.iter().map(|it| expression(name, it, indent, refer));
            format!("[{}]", Vec::from_iter(items).join(", "))
        }
        Value::Map(_) if value.is_empty() => "{}".into(),
        Value::Map(_) => {
            let lines =
                (value.entries()).map(|(name, it)| (key(name), expression("", it, &deeper, refer)));
            format!("{{\n{}{indent}}}", aligned(lines.collect(), &deeper))
        }
        Value::String(text) => refer(name, value).unwrap_or_else(|| quoted(text)),
        _ => refer(name, value).unwrap_or_else(|| value.to_json().to_string()),
    }
}

fn key(name: &str) -> String {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match is_word && name != "for" {
        true => name.into(),
        false => quoted(name),
    }
}

/// Not as JSON, which has escapes that HCL lacks and no templates.
pub fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    });
    let escaped = String::from_iter(escaped);
    // Doubling the sign would be ambiguous after another one.
    let escaped = (escaped.replace("$${", "\\u0024\\u0024{")).replace("%%{", "\\u0025\\u0025{");
    format!("\"{}\"", escaped.replace("${", "$${").replace("%{", "%%{"))
}
