//! One rule: its block, and its form in Proxmox.

use std::sync::LazyLock;

use pve::api::{Fields, Options};
use serde_json::Value as Json;
use tfplugin::{Attr, Plan, Value};

use super::{LOG_LEVELS, POLICIES, comment_attribute, lower_case, names};

/// The attributes that have the same name in Proxmox, and that a reference to a group cannot have.
const MATCHERS: [&str; 9] = [
    "type", "action", "macro", "proto", "source", "sport", "dest", "dport", "log",
];

static FIELDS: LazyLock<Vec<Attr>> = LazyLock::new(|| {
    let text = |name, doc| {
        Attr::string(name, doc)
            .default("")
            .normalized(without_spaces)
    };
    vec![
        Attr::int("pos", "The rule's position, from 0.").read_only(),
        text(
            "security_group",
            "A security group whose rules apply here, in place of `type` and `action`.",
        )
        .normalized(lower_case),
        Attr::string("type", "The direction: `in`, `out` or `forward`.")
            .matching("(?i)in|out|forward", "`in`, `out` or `forward`")
            .normalized(lower_case),
        Attr::string("action", "What happens to a packet that matches.").one_of(POLICIES),
        Attr::bool("enabled", "Whether the rule is in force.").default(true),
        comment_attribute("A note on the rule."),
        text(
            "iface",
            "The interface to match; `net0` and so on for a guest.",
        ),
        text("macro", "A predefined match, such as `SSH`.").normalized(lower_case),
        text("proto", "The protocol to match, by name or number.").normalized(lower_case),
        text(
            "source",
            "The source to match: addresses, networks, a range, an alias or `+ipset`.",
        )
        .normalized(addresses),
        text(
            "sport",
            "The source ports to match, such as `80,8000:8080`.",
        ),
        text(
            "dest",
            "The destination to match: addresses, networks, a range, an alias or `+ipset`.",
        )
        .normalized(addresses),
        text(
            "dport",
            "The destination ports to match, such as `80,8000:8080`.",
        ),
        // The web interface writes `nolog` into every rule.
        text("log", "The level at which matches are logged.")
            .one_of(LOG_LEVELS)
            .normalized(|level| level.text().replace("nolog", "").into()),
    ]
});

fn without_spaces(value: &Value) -> Value {
    let items: Vec<_> = value.text().split(',').map(str::trim).collect();
    items.join(",").into()
}

fn addresses(value: &Value) -> Value {
    names::canonical(without_spaces(value).text()).into()
}

pub fn blocks() -> Attr {
    Attr::blocks(
        "rule",
        "The rules, in the order in which they are tried.",
        FIELDS.clone(),
    )
}

/// Equal when they mean the same.
#[derive(Clone, Debug)]
pub struct Rule {
    /// As sent to Proxmox.
    pub options: Options,
    /// What the rule matches, and its verdict.
    effect: Vec<Value>,
    /// Its comment and its log level.
    notes: Vec<Value>,
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.acts_like(other)
            && self.notes == other.notes
            && self.is_enabled() == other.is_enabled()
    }
}

impl Rule {
    pub fn from_block(block: &Value) -> Self {
        let mut rule = Self {
            options: Options::default(),
            effect: Vec::new(),
            notes: Vec::new(),
        };
        for field in FIELDS
            .iter()
            .filter(|field| !matches!(field.name, "pos" | "enabled"))
        {
            let meant = field.canonical(&block[field.name], true);
            match field.name {
                "macro" | "log" => rule
                    .options
                    .set(field.name, block[field.name].text().trim()),
                name @ ("source" | "dest") => rule
                    .options
                    .set(name, names::as_sent(without_spaces(&block[name]).text())),
                // A bare `-` removes the comment.
                "comment" if meant.text() == "-" => rule.options.set("comment", "- "),
                name => rule.options.set(name, &meant),
            }
            match field.name {
                "comment" | "log" => rule.notes.push(meant),
                _ => rule.effect.push(meant),
            }
        }
        if let Some(group) = rule.options.remove("security_group") {
            rule.options.set("type", "group");
            rule.options.set("action", group);
        }
        rule.options.set(
            "enable",
            u8::from(block["enabled"].as_bool().unwrap_or(true)),
        );
        rule
    }

    /// Whether both match the same packets with the same verdict, when enabled.
    pub fn acts_like(&self, other: &Self) -> bool {
        self.effect == other.effect
    }

    /// The verdict, or the name of a security group.
    pub fn action(&self) -> Option<&str> {
        self.options.get("action")
    }

    pub fn is_enabled(&self) -> bool {
        self.options.get("enable") == Some("1")
    }

    pub fn disabled(&self) -> Self {
        let mut rule = self.clone();
        rule.options.set("enable", 0);
        rule
    }
}

/// The `rule` block for a row of a reply, less its position.
pub fn block_from(row: &Json) -> Value {
    let fields = FIELDS
        .iter()
        .map(|field| (field.name, row.text(field.name).into()));
    let block = Value::object(fields).with("enabled", row.flag("enable"));
    if row.text("type") != "group" {
        return block;
    }
    // Proxmox stores a group's name in any case here, but finds it only in lower case.
    let group = row.text("action");
    let is_in_force = row.flag("enable") && group == group.to_lowercase();
    block
        .with("security_group", group)
        .with("enabled", is_in_force)
        .with("type", "")
        .with("action", "")
}

pub fn blocks_from(rows: &Json) -> Value {
    let numbered = rows.rows().iter().zip(0_i64..);
    Value::list(numbered.map(|(row, position)| block_from(row).with("pos", position)))
}

pub fn rules_in(blocks: &Value) -> Vec<Rule> {
    blocks.items().iter().map(Rule::from_block).collect()
}

/// Whose rules a list holds, which limits what they may say.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Host,
    Guest,
    Group,
}

/// The attribute for which Proxmox would refuse or alter the rule, and why. An unknown value
/// counts as whatever lets the rule pass.
fn fault(block: &Value, owner: Owner) -> Option<(&'static str, &'static str)> {
    let has = |name: &str| block[name].filled().is_some();
    let lacks = |name: &str| block[name].is_empty();
    let forwards = block["type"].text().eq_ignore_ascii_case("forward");
    let interface = block["iface"].text().trim();
    let names_a_nic = interface
        .strip_prefix("net")
        .is_some_and(|index| index.parse::<u8>().is_ok());
    let beside_group = MATCHERS
        .into_iter()
        .find(|name| has("security_group") && has(name));
    let faults = [
        (
            beside_group.is_some(),
            beside_group.unwrap_or_default(),
            "A rule with `security_group` takes only `iface`, `comment` and `enabled` besides.",
        ),
        (
            lacks("security_group") && (lacks("type") || lacks("action")),
            "",
            "A rule needs either `security_group`, or both `type` and `action`.",
        ),
        (
            owner == Owner::Group && has("security_group"),
            "security_group",
            "A security group cannot include another.",
        ),
        (
            owner == Owner::Group && has("iface"),
            "iface",
            "A security group's rules have no interface. Set `iface` on the rule that uses the group.",
        ),
        (
            owner == Owner::Guest && has("iface") && !names_a_nic,
            "iface",
            "A guest's rule names an interface as `net0`, `net1` and so on.",
        ),
        (
            owner == Owner::Guest && forwards,
            "type",
            "Only the cluster and nodes have `forward` rules.",
        ),
        (
            forwards && block["action"].text() == "REJECT",
            "action",
            "A `forward` rule cannot `REJECT`. Use `DROP`.",
        ),
        (
            has("dport") && lacks("proto"),
            "dport",
            "`dport` needs `proto`.",
        ),
        (
            has("sport") && lacks("proto"),
            "sport",
            "`sport` needs `proto`.",
        ),
    ];
    faults
        .into_iter()
        .find(|(found, ..)| *found)
        .map(|(_, name, reason)| (name, reason))
}

/// Numbers the planned rules, and refuses those that Proxmox would.
pub fn plan(plan: &mut Plan, owner: Owner) {
    if !plan.writes() {
        return;
    }
    let Some(Value::List(blocks)) = plan.planned.at_mut("rule") else {
        return;
    };
    for (block, position) in blocks
        .iter_mut()
        .zip(0_i64..)
        .filter(|(block, _)| !block.is_unknown())
    {
        block.set("pos", position);
        if let Some((name, reason)) = fault(block, owner) {
            let path = format!("rule.{position}.{name}");
            plan.diagnostics
                .error(path.trim_end_matches('.'), "Invalid firewall rule", reason);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_equals_what_proxmox_makes_of_it() {
        let written = json!([
            {"type": "IN", "action": "ACCEPT", "macro": "ssh", "source": "10.0.0.1, 10.0.0.2", "comment": " café\r\n"},
            {"security_group": "Web", "enabled": false},
        ]);
        let stored = json!([
            {"type": "in", "action": "ACCEPT", "macro": "SSH", "source": "10.0.0.1,10.0.0.2", "comment": "café", "log": "nolog", "enable": 1},
            {"type": "group", "action": "web", "enable": 0},
        ]);
        assert_eq!(rules_in(&written.into()), rules_in(&blocks_from(&stored)));
    }

    #[test]
    fn a_rule_that_proxmox_would_refuse_is_faulted_at_its_attribute() {
        for (block, owner, expected) in [
            (
                json!({"type": "in", "action": "DROP", "iface": "net0"}),
                Owner::Guest,
                None,
            ),
            (
                json!({"type": "in", "action": "DROP", "iface": "eth0"}),
                Owner::Guest,
                Some("iface"),
            ),
            (
                json!({"type": "in", "action": "DROP", "iface": "eth0"}),
                Owner::Host,
                None,
            ),
            (
                json!({"type": "in", "action": "DROP", "iface": "eth0"}),
                Owner::Group,
                Some("iface"),
            ),
            (json!({"type": "in"}), Owner::Host, Some("")),
            (
                json!({"type": "in", "action": "DROP", "dport": "22"}),
                Owner::Host,
                Some("dport"),
            ),
            (
                json!({"type": "forward", "action": "DROP"}),
                Owner::Guest,
                Some("type"),
            ),
            (
                json!({"type": "forward", "action": "REJECT"}),
                Owner::Host,
                Some("action"),
            ),
            (
                json!({"security_group": "web", "dport": "22"}),
                Owner::Host,
                Some("dport"),
            ),
            (
                json!({"security_group": "web"}),
                Owner::Group,
                Some("security_group"),
            ),
        ] {
            assert_eq!(
                fault(&(&block).into(), owner).map(|(name, _)| name),
                expected,
                "{block}"
            );
        }
        assert_eq!(
            fault(
                &Value::object([("security_group", Value::Unknown)]),
                Owner::Host
            ),
            None
        );
    }
}
