//! Checks parameters against Proxmox's published API schema.

mod formats;

pub use formats::matches_perl;

use crate::{
    error::{Error, Result},
    options::Version,
    params::{MISSING, Params},
    property::{self, Properties},
};
use anyhow::Context;
use serde_json::{Map, Value, json};
use std::{collections::BTreeMap, path::Path};

pub const UNKNOWN: &str =
    "property is not defined in schema and the schema does not allow additional properties";

/// How many of each numbered option there are. The published schema only says `net[n]`.
const SLOTS: [(&str, u32); 14] = [
    ("ide", 4),
    ("sata", 6),
    ("scsi", 31),
    ("virtio", 16),
    ("virtiofs", 10),
    ("net", 32),
    ("ipconfig", 32),
    ("hostpci", 16),
    ("usb", 14),
    ("serial", 4),
    ("parallel", 3),
    ("numa", 8),
    ("mp", 256),
    ("unused", 256),
];

type Problems = BTreeMap<String, String>;

pub struct Schema {
    paths: Value,
}

impl Schema {
    /// The file is `{"paths": {template: {method: {"parameters": …}}}}`.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice::<Value>(&std::fs::read(path)?)?);
        let mut file =
            read().with_context(|| format!("reading the API schema {}", path.display()))?;
        let paths = file
            .get_mut("paths")
            .with_context(|| format!("{} has no \"paths\"", path.display()))?;
        Ok(Self {
            paths: paths.take(),
        })
    }

    pub fn validate(
        &self,
        method: &str,
        template: &str,
        params: &Params,
        version: Version,
    ) -> Result<()> {
        let declared = &self.paths[template][method];
        if declared.is_null() {
            // The schema describes one release, and says nothing of what only the older one has.
            return match version {
                Version::Pve8 => Ok(()),
                Version::Pve9 => Err(Error::with_status(
                    501,
                    format!("Method '{method} {template}' not implemented"),
                )),
            };
        }
        let none = Map::new();
        let problems = check_object(
            declared["parameters"]["properties"]
                .as_object()
                .unwrap_or(&none),
            &params.0,
            false,
        );
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Error::params(problems))
        }
    }
}

fn declaration<'a>(declared: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    declared.get(key).or_else(|| {
        let stem = key.trim_end_matches(|c: char| c.is_ascii_digit());
        let index: u32 = key[stem.len()..].parse().ok()?;
        let slots = SLOTS
            .iter()
            .find(|(name, _)| *name == stem)
            .map_or(256, |(_, slots)| *slots);
        declared
            .get(&format!("{stem}[n]"))
            .filter(|_| index < slots && key == format!("{stem}{index}"))
    })
}

fn check_object(declared: &Map<String, Value>, values: &Properties, nested: bool) -> Problems {
    let mut problems = Problems::new();
    for (key, rule) in declared {
        let optional = rule["optional"] == 1
            || rule["optional"] == "1"
            || rule.get("alias").is_some()
            || rule.get("oneOf").is_some();
        let of_other_type = rule["instance-types"].as_array().is_some_and(|types| {
            !types
                .iter()
                .any(|kind| kind.as_str() == values.get("type").map(String::as_str))
        });
        if !optional && !of_other_type && !key.ends_with("[n]") && !values.contains_key(key) {
            problems.insert(key.clone(), MISSING.to_owned());
        }
    }
    for (key, value) in values {
        let Some(rule) = declaration(declared, key) else {
            problems.insert(key.clone(), UNKNOWN.to_owned());
            continue;
        };
        if let Some(other) = rule["requires"]
            .as_str()
            .filter(|other| !values.contains_key(*other))
        {
            problems.insert(
                other.to_owned(),
                format!("missing property required by '{key}'"),
            );
        }
        if let Err(problem) = check_value(rule, key, value, nested) {
            problems.insert(key.clone(), problem);
        }
    }
    problems
}

fn check_value(rule: &Value, key: &str, value: &str, nested: bool) -> Result<(), String> {
    // Later releases, which the recordings are of, spell these two formats out.
    if matches!(
        rule["format"].as_str(),
        Some("pve-sdn-zone-id" | "pve-sdn-vnet-id")
    ) {
        let rule =
            json!({"pattern": "[a-zA-Z][a-zA-Z0-9]*[a-zA-Z0-9]", "minLength": 2, "maxLength": 8});
        return check_value(&rule, key, value, nested);
    }
    // In a vnet's alias Perl's `\w` matches every letter. Here it matches only ASCII.
    if key == "alias" && value.contains(is_foreign_letter) {
        return check_value(rule, key, &value.replace(is_foreign_letter, "_"), nested);
    }
    let kind = rule["type"].as_str().unwrap_or("string");
    let number = value
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite());
    let well_typed = match kind {
        "array" => {
            return value
                .split('\0')
                .filter(|item| !item.is_empty())
                .try_for_each(|item| check_value(&rule["items"], key, item, nested));
        }
        "boolean" if nested => property::parse_boolean(value).is_some(),
        "boolean" => matches!(value, "0" | "1"),
        "integer" => value.parse::<i128>().is_ok(),
        "number" => number.is_some(),
        _ => true,
    };
    if !well_typed {
        return Err(format!("type check ('{kind}') failed - got '{value}'"));
    }
    match &rule["format"] {
        Value::String(name) if name == "prune-backups" => {
            check_property_string(&retention_format(), key, value)
                .and_then(|()| formats::check(name, value))
        }
        Value::String(name) => formats::check(name, value),
        Value::Object(declared) => check_property_string(declared, key, value),
        _ => Ok(()),
    }
    .map_err(|problem| format!("invalid format - {problem}\n"))?;
    if rule["pattern"]
        .as_str()
        .is_some_and(|pattern| formats::matches_perl(pattern, value) == Some(false))
    {
        return Err("value does not match the regex pattern".to_owned());
    }
    check_limits(rule, value, number)?;
    check_choices(rule, value)
}

/// The schema only names this property string.
fn retention_format() -> Map<String, Value> {
    let count = json!({"type": "integer", "minimum": 0, "optional": 1});
    let periods = ["last", "hourly", "daily", "weekly", "monthly", "yearly"];
    let mut format =
        Map::from_iter(periods.map(|period| (format!("keep-{period}"), count.clone())));
    format.insert(
        "keep-all".to_owned(),
        json!({"type": "boolean", "optional": 1}),
    );
    format
}

fn is_foreign_letter(c: char) -> bool {
    !c.is_ascii() && c.is_alphanumeric()
}

fn check_choices(rule: &Value, value: &str) -> Result<(), String> {
    let Some(choices) = rule["enum"].as_array() else {
        return Ok(());
    };
    let text = |choice: &Value| {
        choice
            .as_str()
            .map_or_else(|| choice.to_string(), str::to_owned)
    };
    let choices: Vec<String> = choices.iter().map(text).collect();
    if choices.iter().any(|choice| choice == value) {
        return Ok(());
    }
    Err(format!(
        "value '{value}' does not have a value in the enumeration '{}'",
        choices.join(", ")
    ))
}

fn check_limits(rule: &Value, value: &str, number: Option<f64>) -> Result<(), String> {
    let limit = |name: &str| {
        rule[name]
            .as_f64()
            .or_else(|| rule[name].as_str()?.parse().ok())
    };
    let length = value.chars().count() as f64;
    if let Some(most) = limit("maxLength").filter(|most| length > *most) {
        return Err(format!("value may only be {most} characters long"));
    }
    if let Some(least) = limit("minLength").filter(|least| length < *least) {
        return Err(format!("value must be at least {least} characters long"));
    }
    if let Some(most) = limit("maximum").filter(|most| number.is_some_and(|number| number > *most))
    {
        return Err(format!("value must have a maximum value of {most}"));
    }
    if let Some(least) =
        limit("minimum").filter(|least| number.is_some_and(|number| number < *least))
    {
        return Err(format!("value must have a minimum value of {least}"));
    }
    Ok(())
}

fn check_property_string(
    declared: &Map<String, Value>,
    key: &str,
    text: &str,
) -> Result<(), String> {
    let default_key = declared
        .iter()
        .find(|(_, rule)| rule.get("default_key").is_some())
        .map(|(name, _)| name.as_str());
    let mut values = Properties::new();
    for (name, value) in property::parse(text, default_key).map_err(|error| error.message)? {
        let rule = declared.get(&name).unwrap_or(&Value::Null);
        if let Some(other) = rule["keyAlias"].as_str() {
            values.insert(other.to_owned(), name.clone());
        }
        values.insert(rule["alias"].as_str().map_or(name, str::to_owned), value);
    }
    let problems: Vec<String> = check_object(declared, &values, true)
        .iter()
        .map(|(name, problem)| format!("{key}.{name}: {}", problem.trim_end()))
        .collect();
    if problems.is_empty() {
        Ok(())
    } else {
        Err(format!("format error\n{}", problems.join("\n")))
    }
}
