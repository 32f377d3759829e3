//! High availability: `proxmox_haresource`, `proxmox_hagroup` and `proxmox_harule`.

mod state;

use pve::api::{Fields, Options, Phrase};
use pve::ids::split_list;
use serde_json::Value as Json;
use tfplugin::{Attr, Diagnostic, Diagnostics, Type, Value};

use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::section::{keep_bare_comment, section_comment, section_name};
use crate::proxmox::object::succession::{Link, Parent, vmid_in};
use crate::proxmox::object::{Names, Object, Plural, text};

pub fn objects() -> Vec<Object> {
    vec![resource(), group(), rule()]
}

fn section(object: Object) -> Object {
    Object {
        takes_digest: true,
        read_with: Some(("/", "Sys.Audit")),
        write_with: Some(("/", "Sys.Console")),
        ..object
    }
}

fn read_bare(comment: &str) -> Value {
    text::ungarbled(comment).into()
}

/// The comment of a resource or a group, whose files have no encoding.
fn bare_comment() -> Attr {
    // The web interface shows Latin-1 rightly. Anything else, sent as it is, would garble the others.
    let encode = |comment: &Value| match comment.text() {
        comment if text::is_latin1(comment) => comment.to_owned(),
        comment => text::as_bytes(comment),
    };
    section_comment("A note, on one line.", read_bare, encode)
        .validate(text::not_zero)
        .validate(text::one_line)
        .key("comment")
}

/// Proxmox unescapes a rule's comment when it takes it, and gives it back plain.
fn rule_comment() -> Attr {
    let decode = |comment: &str| text::unescape(comment).into();
    section_comment("A note.", decode, |comment| text::escape(comment.text()))
        .validate(text::not_zero)
        .key("comment")
}

fn rule_options(reply: &Json) -> Options {
    let mut options = Options::from_reply(reply);
    options.set("comment", text::escape(&reply.text("comment")));
    options
}

fn guest(attribute: Attr) -> Attr {
    attribute.matching(
        r"(vm|ct):[1-9][0-9]{2,8}",
        "a guest's type and id, such as `vm:100` or `ct:101`",
    )
}

fn flag(name: &'static str, key: &'static str, doc: &'static str) -> Attr {
    Attr::bool(name, doc).computed().default(false).key(key)
}

fn decode_nodes(text: &str) -> Value {
    Value::object(split_list(text).map(|entry| {
        let (node, priority) = entry.split_once(':').unwrap_or((entry, ""));
        (node, Value::parse_number(priority))
    }))
}

fn encode_nodes(nodes: &Value) -> String {
    let entries = nodes.entries().map(|(node, priority)| match priority {
        Value::Null => node.clone(),
        _ => format!("{node}:{priority}"),
    });
    entries.collect::<Vec<_>>().join(",")
}

fn nodes() -> Attr {
    let doc = "The nodes by name, each with its priority from 0 to 1000, or null. The highest is preferred.";
    Attr::typed("nodes", Type::Number.map(), doc)
        .validate(|nodes| {
            let valid = |(node, priority): (&String, &Value)| {
                let named =
                    !node.is_empty() && node.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
                named && matches!(priority, Value::Null | Value::Int(0..=1000))
            };
            match !nodes.is_empty() && nodes.entries().all(valid) {
                true => Ok(()),
                false => Err(
                    "must map at least one node name to null or a whole number from 0 to 1000"
                        .into(),
                ),
            }
        })
        .key("nodes")
        .codec(decode_nodes, encode_nodes)
}

fn groups_are_gone() -> Diagnostic {
    let detail = "Proxmox VE 9 turns HA groups into rules. Use a `proxmox_harule` of type `node-affinity`; \
                  `ha-manager rules config` lists those that the upgrade made, to import.";
    Diagnostic::error("Proxmox VE 9 has no HA groups", detail).at("group")
}

fn resource_attributes() -> Vec<Attr> {
    let tries = |name, doc| Attr::int(name, doc).between(0, 10).key(name);
    vec![
        Attr::string("id", "The same as `resource_id`.").read_only(),
        guest(Attr::string(
            "resource_id",
            "The guest, such as `vm:100` or `ct:101`.",
        ))
        .required()
        .replaces(),
        Attr::string("type", "The first part of `resource_id`.")
            .computed()
            .one_of(&["vm", "ct"])
            .key("type"),
        Attr::string(
            "state",
            "What the HA manager keeps the guest at; `enabled` means `started`.",
        )
        .computed()
        .default("started")
        .one_of(&["started", "stopped", "enabled", "disabled", "ignored"])
        .normalized(|state| state.text().replace("enabled", "started").into())
        .key("state"),
        bare_comment(),
        section_name("group", "The HA group that it is in. Proxmox VE 8 only.").key("group"),
        Attr::bool(
            "failback",
            "Whether it moves back to a preferred node that returns. From Proxmox VE 9.",
        )
        .key("failback"),
        tries(
            "max_relocate",
            "How often a guest that fails to start is moved to another node.",
        ),
        tries(
            "max_restart",
            "How often a guest that fails to start is tried again on the same node.",
        ),
    ]
}

fn resource() -> Object {
    let doc = "A guest's place under the HA manager. Destroying this leaves the guest.";
    Object {
        import_id: Some("`vm:<vm_id>` or `ct:<vm_id>`"),
        gone: Some(Phrase::NoSuchHaResource),
        links: |entry| Vec::from_iter(vmid_in(entry["resource_id"].text()).map(Link::HaEntry)),
        renewed: &["id"],
        as_parent: |sid| vmid_in(&sid).map(Parent::HaEntry),
        hooks: &state::Entry,
        data_source: true,
        plural: Some(Plural {
            name: "haresources",
            doc: "The guests under the HA manager.",
            attribute: "resource_ids",
            filter: Some("type"),
        }),
        reconcile: |fresh, stored| keep_bare_comment(fresh, stored, read_bare),
        validate: |config, diagnostics| {
            if let (Some(id), Some(kind)) =
                (config["resource_id"].filled(), config["type"].filled())
                && !id.starts_with(kind)
            {
                diagnostics.error(
                    "type",
                    "Invalid type",
                    format!("{id} is not of type {kind}."),
                );
            }
        },
        unavailable: Some(|resource, (major, _)| match major {
            9.. => resource["group"].filled().map(|_| groups_are_gone()),
            _ => resource["failback"].as_bool().map(|_| {
                let detail = "Before that, set `no_failback` on the guest's `proxmox_hagroup`.";
                Diagnostic::error("failback needs Proxmox VE 9", detail).at("failback")
            }),
        }),
        ..section(Object::new(
            Names::Both("haresource"),
            "cluster/ha/resources/{resource_id=sid}",
            doc,
            resource_attributes,
        ))
    }
}

fn group_attributes() -> Vec<Attr> {
    vec![
        Attr::string("id", "The group's name.").read_only(),
        section_name("group", "The group's name.")
            .required()
            .replaces(),
        nodes().required(),
        bare_comment(),
        flag(
            "no_failback",
            "nofailback",
            "Whether guests stay where they are when a preferred node returns.",
        ),
        flag(
            "restricted",
            "restricted",
            "Whether guests may run on these nodes only.",
        ),
    ]
}

fn group() -> Object {
    let doc = "The nodes that HA guests prefer, on Proxmox VE 8.";
    Object {
        gone: Some(Phrase::NoSuchHaGroup),
        data_source: true,
        plural: Some(Plural {
            name: "hagroups",
            doc: "The HA groups, on Proxmox VE 8.",
            attribute: "group_ids",
            filter: None,
        }),
        reconcile: |fresh, stored| keep_bare_comment(fresh, stored, read_bare),
        // During an upgrade the groups that exist can still be edited.
        unavailable: Some(|group, (major, _)| {
            (major >= 9 && group["id"].is_unknown()).then(groups_are_gone)
        }),
        ..section(Object::new(
            Names::Both("hagroup"),
            "cluster/ha/groups/{group}",
            doc,
            group_attributes,
        ))
    }
}

fn validate_rule(rule: &Value, diagnostics: &mut Diagnostics) {
    if rule["resources"].is_empty() {
        diagnostics.error(
            "resources",
            "Invalid resources",
            "A rule needs at least one guest.",
        );
    }
    let kind = rule["type"].text();
    let (needed, foreign) = match kind {
        "node-affinity" => ("nodes", &["affinity"][..]),
        "resource-affinity" => ("affinity", &["nodes", "strict"][..]),
        _ => return,
    };
    if rule[needed].is_null() {
        diagnostics.error(
            "type",
            format!("Missing {needed}"),
            format!("A {kind} rule needs `{needed}`."),
        );
    }
    for name in foreign
        .iter()
        .filter(|name| !rule[**name].is_empty() && !rule[**name].is_unknown())
    {
        diagnostics.error(
            name,
            format!("Invalid {name}"),
            format!("A {kind} rule takes no `{name}`."),
        );
    }
}

fn rule_attributes() -> Vec<Attr> {
    // A rule does not store a priority of 0.
    let without_zeros = |nodes: &Value| {
        let entries = nodes.entries();
        Value::object(
            entries.map(|(node, rank)| (node, Some(rank).filter(|rank| !rank.is_empty()).into())),
        )
    };
    vec![
        Attr::string("id", "The rule's name.").read_only(),
        section_name("rule", "The rule's name.")
            .required()
            .replaces(),
        Attr::string("type", "Whether it ties guests to nodes, or to each other.")
            .required()
            .replaces()
            .one_of(&["node-affinity", "resource-affinity"])
            .key("type"),
        guest(Attr::string_set(
            "resources",
            "The guests, each of which is a `proxmox_haresource`.",
        ))
        .required()
        .key("resources"),
        nodes().normalized(without_zeros),
        flag(
            "strict",
            "strict",
            "Whether the guests may run on `nodes` only.",
        ),
        Attr::string("affinity", "Whether the guests are kept together or apart.")
            .one_of(&["positive", "negative"])
            .key("affinity"),
        flag("disable", "disable", "Whether the rule is switched off."),
        rule_comment(),
    ]
}

fn rule() -> Object {
    let doc = "Where HA guests may run, from Proxmox VE 9.";
    Object {
        always: &["type"],
        options: rule_options,
        gone: Some(Phrase::NoSuchHaRule),
        validate: validate_rule,
        links: |object| {
            let members = object["resources"].strings().filter_map(vmid_in);
            let rule = || object["rule"].text().to_owned();
            Vec::from_iter(members.map(|vmid| Link::InRule { rule: rule(), vmid }))
        },
        renewed: &["id"],
        unavailable: Some(|_, (major, _)| {
            let problem = Diagnostic::error(
                "HA rules need Proxmox VE 9",
                "Before that, use a `proxmox_hagroup`.",
            );
            (major < 9).then(|| problem.at("rule"))
        }),
        ..section(Object::new(
            Names::Both("harule"),
            "cluster/ha/rules/{rule}",
            doc,
            rule_attributes,
        ))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn nodes_read_back_as_written(nodes in prop::collection::btree_map("[a-c1-]{1,4}", prop::option::of(0..=1000), 1..4)) {
            let nodes = Value::object(nodes.into_iter().map(|(node, priority)| (node, priority.into())));
            prop_assert_eq!(decode_nodes(&encode_nodes(&nodes)), nodes);
        }
    }
}
