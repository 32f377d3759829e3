//! Schemas as one line for each type, block and attribute, and the rule for how a line may change.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::entries;

/// By path, such as `resource.proxmox_acl.role_id`.
pub type Shapes = BTreeMap<String, Shape>;

#[derive(Debug, PartialEq)]
pub struct Shape {
    /// `schema`, a type such as `list(string)`, or a nesting such as `block(set)`.
    kind: String,
    /// Flags such as `optional`, and numbers such as `max=1`.
    facts: BTreeSet<String>,
}

impl Shape {
    fn has(&self, flag: &str) -> bool {
        self.facts.contains(flag)
    }

    fn number(&self, name: &str) -> Option<u64> {
        let value = |fact: &String| fact.strip_prefix(name)?.strip_prefix('=')?.parse().ok();
        self.facts.iter().find_map(value)
    }

    fn is_settable(&self) -> bool {
        self.has("required") || self.has("optional")
    }

    fn is_needed(&self) -> bool {
        self.has("required") || self.number("min").is_some()
    }

    /// Why a configuration or a state that fitted `old` may not fit this.
    fn tightening(&self, old: &Self) -> Option<&'static str> {
        let gained = |flag| self.has(flag) && !old.has(flag);
        let max = |shape: &Self| shape.number("max").unwrap_or(u64::MAX);
        Some(match () {
            _ if self.kind != old.kind => "has another type",
            _ if gained("required") => "became required",
            _ if old.is_settable() && !self.is_settable() => "can no longer be set",
            _ if old.has("computed") && !self.has("computed") => "is no longer computed",
            // An output that shows it would be refused.
            _ if gained("sensitive") => "became sensitive",
            _ if gained("write_only") => "became write-only",
            _ if self.number("min") > old.number("min") => "needs more blocks",
            _ if max(self) < max(old) => "takes fewer blocks",
            _ if self.number("version") < old.number("version") => "has a lower version",
            _ => return None,
        })
    }
}

/// Each way in which `new` refuses what `old` took.
pub fn breaks(old: &Shapes, new: &Shapes) -> Vec<String> {
    let changed = old.iter().filter_map(|(path, old)| match new.get(path) {
        Some(new) => Some(format!("{path} {}", new.tightening(old)?)),
        None => Some(format!("{path} is gone")),
    });
    let demanded = new.iter().filter_map(|(path, shape)| {
        let (parent, _) = path.rsplit_once('.')?;
        (shape.is_needed() && !old.contains_key(path) && old.contains_key(parent))
            .then(|| format!("{path} is new and required"))
    });
    changed.chain(demanded).collect()
}

pub fn print(shapes: &Shapes) -> String {
    let line = |(path, shape): (&String, &Shape)| {
        let words = [path, &shape.kind].into_iter().chain(&shape.facts);
        words.map(String::as_str).collect::<Vec<_>>().join(" ") + "\n"
    };
    shapes.iter().map(line).collect()
}

pub fn parse(text: &str) -> Shapes {
    let entry = |line: &str| {
        let mut words = line.split_whitespace().map(str::to_owned);
        let (path, kind) = (words.next()?, words.next()?);
        let facts = words.collect();
        Some((path, Shape { kind, facts }))
    };
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines
        .map(|line| entry(line).unwrap_or_else(|| panic!("{line:?} is not a path and a type")))
        .collect()
}

/// From the output of `providers schema -json`.
pub fn of_providers(document: &Value) -> Shapes {
    let mut shapes = Shapes::new();
    for (address, provider) in entries(&document["provider_schemas"]) {
        let name = address.rsplit('/').next().unwrap();
        add_schema(
            &mut shapes,
            &format!("provider.{name}"),
            &provider["provider"],
        );
        for (section, schemas) in entries(provider) {
            if let Some(family) = section.strip_suffix("_schemas") {
                for (name, schema) in entries(schemas) {
                    add_schema(&mut shapes, &format!("{family}.{name}"), schema);
                }
            }
        }
    }
    shapes
}

fn add(shapes: &mut Shapes, path: &str, kind: String, source: &Value) {
    let flags = [
        ("required", "required"),
        ("required_for_import", "required"),
        ("optional", "optional"),
        ("optional_for_import", "optional"),
        ("computed", "computed"),
        ("sensitive", "sensitive"),
        ("write_only", "write_only"),
    ];
    let flags = flags
        .into_iter()
        .filter(|(field, _)| source[field] == true)
        .map(|(_, flag)| flag.to_owned());
    let numbers = [
        ("version", "version"),
        ("min_items", "min"),
        ("max_items", "max"),
    ];
    let numbers = numbers.into_iter().filter_map(|(field, name)| {
        let number = source[field].as_u64().filter(|number| *number > 0)?;
        Some(format!("{name}={number}"))
    });
    let facts = flags.chain(numbers).collect();
    shapes.insert(path.to_owned(), Shape { kind, facts });
}

fn add_schema(shapes: &mut Shapes, path: &str, schema: &Value) {
    add(shapes, path, "schema".into(), schema);
    // An identity has its attributes at the top.
    add_body(shapes, path, schema.get("block").unwrap_or(schema));
}

fn add_body(shapes: &mut Shapes, parent: &str, body: &Value) {
    let nesting = |of: &Value| of["nesting_mode"].as_str().unwrap().to_owned();
    for (name, attribute) in entries(&body["attributes"]) {
        let path = format!("{parent}.{name}");
        let kind = if let Some(nested) = attribute.get("nested_type") {
            add_body(shapes, &path, nested);
            format!("nested({})", nesting(nested))
        } else {
            add_type(shapes, &path, &attribute["type"], attribute)
        };
        add(shapes, &path, kind, attribute);
    }
    for (name, block) in entries(&body["block_types"]) {
        let path = format!("{parent}.{name}");
        add(shapes, &path, format!("block({})", nesting(block)), block);
        add_body(shapes, &path, &block["block"]);
    }
}

/// Returns the type's name. The fields of an object get lines of their own, so that a read-only
/// one may gain a field. Whoever sets an object must give every field.
fn add_type(shapes: &mut Shapes, path: &str, of: &Value, attribute: &Value) -> String {
    match (of.as_str(), of[0].as_str()) {
        (Some(primitive), _) => primitive.to_owned(),
        (_, Some(collection @ ("list" | "set" | "map"))) => {
            format!(
                "{collection}({})",
                add_type(shapes, path, &of[1], attribute)
            )
        }
        (_, Some("object")) => {
            let is_settable = attribute["required"] == true || attribute["optional"] == true;
            let flags = json!({ "required": is_settable, "computed": attribute["computed"] });
            for (name, field) in entries(&of[1]) {
                let path = format!("{path}.{name}");
                let kind = add_type(shapes, &path, field, attribute);
                add(shapes, &path, kind, &flags);
            }
            "object".to_owned()
        }
        _ => of.to_string(),
    }
}

#[test]
fn a_line_may_loosen_and_may_not_tighten() {
    #[rustfmt::skip]
    let cases = [
        ("string optional", "string optional", None),
        ("string required", "string optional", None),
        ("string optional", "string computed optional", None),
        ("string computed", "string computed optional", None),
        ("block(list) max=1 min=1", "block(list) max=2", None),
        ("block(list) max=1", "block(list)", None),
        ("schema", "schema version=1", None),
        ("string optional", "number optional", Some("has another type")),
        ("block(list)", "block(set)", Some("has another type")),
        ("string optional", "string required", Some("became required")),
        ("string computed optional", "string computed", Some("can no longer be set")),
        ("string required", "string computed", Some("can no longer be set")),
        ("string computed optional", "string optional", Some("is no longer computed")),
        ("string optional", "string optional sensitive", Some("became sensitive")),
        ("string optional", "string optional write_only", Some("became write-only")),
        ("block(list)", "block(list) min=1", Some("needs more blocks")),
        ("block(list)", "block(list) max=8", Some("takes fewer blocks")),
        ("block(list) max=10", "block(list) max=9", Some("takes fewer blocks")),
        ("schema version=1", "schema", Some("has a lower version")),
    ];
    for (old, new, expected) in cases {
        assert_eq!(
            breaks(&parse(&format!("a {old}")), &parse(&format!("a {new}"))),
            Vec::from_iter(expected.map(|reason| format!("a {reason}"))),
            "from {old} to {new}"
        );
    }
}

#[test]
fn nothing_may_go_and_only_a_new_parent_may_need_something_new() {
    let old = "t schema\nt.a string optional\n";
    assert_eq!(breaks(&parse(old), &parse("t schema")), ["t.a is gone"]);
    for (added, expected) in [
        ("t.b string optional", None),
        ("t.b block(list)\nt.b.c string required", None),
        ("u schema\nu.a string required", None),
        ("t.b string required", Some("t.b is new and required")),
        ("t.b block(list) min=1", Some("t.b is new and required")),
    ] {
        let new = parse(&format!("{old}{added}"));
        assert_eq!(
            breaks(&parse(old), &new),
            Vec::from_iter(expected),
            "{added}"
        );
    }
}

#[test]
fn each_part_of_a_schema_has_a_line_that_reads_back() {
    let rows = json!(["list", ["object", { "n": "number" }]]);
    let secret =
        json!({ "type": "string", "optional": true, "sensitive": true, "write_only": true });
    let shapes = of_providers(&json!({ "provider_schemas": { "example.com/a/p": {
        "provider": { "version": 0, "block": { "attributes": { "secret": secret } } },
        "resource_schemas": { "p_t": { "version": 2, "block": {
            "attributes": {
                "given": { "type": rows, "optional": true },
                "found": { "type": rows, "computed": true },
                "map": { "required": true, "nested_type": {
                    "nesting_mode": "set", "attributes": { "on": { "type": "bool", "optional": true } },
                } },
            },
            "block_types": { "disk": {
                "nesting_mode": "list", "min_items": 1, "max_items": 4,
                "block": { "attributes": { "tags": { "type": ["set", "string"], "required": true } } },
            } },
        } } },
        "resource_identity_schemas": { "p_t": {
            "version": 0, "attributes": { "id": { "type": "string", "required_for_import": true } },
        } },
    } } }));
    let expected = "\
provider.p schema
provider.p.secret string optional sensitive write_only
resource.p_t schema version=2
resource.p_t.disk block(list) max=4 min=1
resource.p_t.disk.tags set(string) required
resource.p_t.found list(object) computed
resource.p_t.found.n number computed
resource.p_t.given list(object) optional
resource.p_t.given.n number required
resource.p_t.map nested(set) required
resource.p_t.map.on bool optional
resource_identity.p_t schema
resource_identity.p_t.id string required
";
    assert_eq!(print(&shapes), expected);
    assert_eq!(parse(expected), shapes);
}
