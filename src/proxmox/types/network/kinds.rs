//! What a Linux bridge, bond and VLAN declare.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};
use pve::ids::split_list;
use tfplugin::{Attr, Diagnostics, Plan, Schema, Value};

use super::Interface;
use crate::proxmox::object::binding::{Bind, trimmed_text};
use crate::proxmox::object::text::{address, not_ending_in, not_zero};

pub fn reload_timeout() -> Attr {
    let doc = "How many seconds the reload of the node's network may take.";
    Attr::int("timeout_reload", doc)
        .computed()
        .default(100)
        .at_least(5)
}

fn schema(doc: &'static str, name: Attr, own: Vec<Attr>) -> Schema {
    let mut attributes = vec![
        Attr::string("id", "`<node_name>:<name>`.").read_only(),
        Attr::string("node_name", "The node.").required().replaces(),
        name.required().replaces(),
        address::<Ipv4Net>(
            "address",
            "192.0.2.10/24",
            "The node's IPv4 address on it, with the prefix length.",
        )
        .key("cidr"),
        address::<Ipv4Addr>("gateway", "192.0.2.1", "The node's default IPv4 gateway.")
            .key("gateway"),
        address::<Ipv6Net>(
            "address6",
            "2001:db8::10/64",
            "The node's IPv6 address on it, with the prefix length.",
        )
        .key("cidr6"),
        address::<Ipv6Addr>(
            "gateway6",
            "2001:db8::1",
            "The node's default IPv6 gateway.",
        )
        .key("gateway6"),
        Attr::bool("autostart", "Whether it comes up at boot.")
            .computed()
            .default(true)
            .key("autostart")
            .absent(false)
            .explicit(),
        Attr::int("mtu", "The largest packet, in bytes.")
            .between(1280, 65520)
            .key("mtu"),
        Attr::string("comment", "A note on the interface.")
            .validate(not_zero)
            .validate(not_ending_in(&[0x85, 0xA0]))
            .key("comments")
            .normalized(|comment| {
                let comment = trimmed_text(comment);
                comment
                    .text()
                    .lines()
                    .map(str::trim_end)
                    .collect::<Vec<_>>()
                    .join("\n")
                    .into()
            }),
        reload_timeout(),
        Attr::bool("reload", "Whether a change reloads the node's network. If not, it is only staged, for a `proxmox_network_applier`.")
            .computed()
            .default(true),
    ];
    attributes.extend(own);
    Schema::new(doc, attributes)
        .import_id("`<node_name>:<name>`")
        .identified_as(super::ID)
        .needs("`Sys.Modify` on `/nodes/<node_name>`")
}

fn sorted_ports(ports: &Value) -> Value {
    let ports = ports.strings().flat_map(split_list);
    Value::list(BTreeSet::from_iter(ports.filter(|port| *port != "none")))
}

/// Of a bond or a bridge.
fn short_name(doc: &'static str) -> Attr {
    Attr::string("name", doc).matching(
        "[A-Za-z][A-Za-z0-9_]{0,9}",
        "a letter and then at most nine letters, digits or `_`",
    )
}

pub fn bond() -> Interface {
    let name = short_name("The bond's name, such as `bond0`.");
    let modes = &[
        "balance-rr",
        "active-backup",
        "balance-xor",
        "broadcast",
        "802.3ad",
        "balance-tlb",
        "balance-alb",
    ];
    let own = vec![
        Attr::strings("slaves", "The interfaces that it joins, in any order.")
            .required()
            .key("slaves")
            .separator(" ")
            .normalized(sorted_ports),
        Attr::string(
            "bond_mode",
            "How it spreads traffic; `balance-rr` for a new one. Left out, it keeps its setting.",
        )
        .computed()
        .one_of(modes)
        .key("bond_mode"),
        Attr::string(
            "bond_primary",
            "The interface that `active-backup` prefers.",
        )
        .key("bond-primary"),
        Attr::string(
            "bond_xmit_hash_policy",
            "What `balance-xor` and `802.3ad` choose an interface by.",
        )
        .one_of(&["layer2", "layer2+3", "layer3+4"])
        .key("bond_xmit_hash_policy"),
    ];
    Interface {
        kind: "bond",
        schema: schema("A Linux bond on a node.", name, own),
        validate: |bond, diagnostics| {
            if let Some(primary) = bond["bond_primary"]
                .filled()
                .filter(|_| bond["slaves"].is_known())
                && !sorted_ports(&bond["slaves"])
                    .strings()
                    .any(|it| it == primary)
            {
                diagnostics.error(
                    "bond_primary",
                    "Invalid bond_primary",
                    "It must be one of `slaves`.",
                );
            }
        },
        refine: plan_bond,
    }
}

/// Proxmox drops a setting that the mode has no use for, without a word.
fn plan_bond(plan: &mut Plan) {
    if plan.creates() && plan.config["bond_mode"].is_null() {
        plan.planned.set("bond_mode", "balance-rr");
    }
    for (name, modes) in [
        ("bond_primary", &["active-backup"][..]),
        ("bond_xmit_hash_policy", &["balance-xor", "802.3ad"]),
    ] {
        let is_unused =
            (plan.planned["bond_mode"].filled()).is_some_and(|mode| !modes.contains(&mode));
        if is_unused && plan.planned[name].filled().is_some() {
            let detail = format!("`{name}` needs the `bond_mode` {}.", modes.join(" or "));
            plan.diagnostics
                .error(name, format!("Invalid {name}"), detail);
        }
    }
}

pub fn bridge() -> Interface {
    let name = short_name("The bridge's name, such as `vmbr1`.");
    let own = vec![
        Attr::strings("ports", "The interfaces that it bridges, in any order.").key("bridge_ports").separator(" ").normalized(sorted_ports),
        Attr::bool("vlan_aware", "Whether it filters by VLAN. Left out, it keeps its setting.").computed().key("bridge_vlan_aware").absent(false),
        Attr::string("vids", "The VLANs that it carries, such as `10 20-30`; Proxmox starts with `2-4094`. Needs `vlan_aware`.")
            .computed()
            .matching(r"\d+(-\d+)?( \d+(-\d+)?)*", "VLAN ids and ranges separated by spaces, such as `10 20-30`")
            .key("bridge_vids"),
    ];
    Interface {
        kind: "bridge",
        schema: schema("A Linux bridge on a node.", name, own),
        validate: validate_bridge,
        refine: plan_bridge,
    }
}

fn validate_bridge(config: &Value, diagnostics: &mut Diagnostics) {
    if config["vids"].filled().is_some() && config["vlan_aware"].is_empty() {
        diagnostics.error("vids", "Invalid vids", "`vids` needs `vlan_aware = true`.");
    }
}

/// Proxmox keeps `vids` only on a VLAN-aware bridge, and gives one a default.
fn plan_bridge(plan: &mut Plan) {
    if plan.creates() && plan.config["vlan_aware"].is_null() {
        plan.planned.set("vlan_aware", false);
    }
    if plan.config["vids"].is_null() && plan.planned["vlan_aware"] != plan.prior["vlan_aware"] {
        let vids = if plan.planned["vlan_aware"].is_empty() {
            Value::Null
        } else {
            Value::Unknown
        };
        plan.planned.set("vids", vids);
    }
}

pub fn vlan() -> Interface {
    let name = Attr::string(
        "name",
        "`<interface>.<vlan>`, such as `eno1.21`; any other name needs `interface` and `vlan`.",
    )
    .matching(
        r"[A-Za-z][A-Za-z0-9_.:-]{2,}",
        "an interface's name of at least three characters",
    );
    let own = vec![
        Attr::string("interface", "The interface that carries the VLAN.")
            .computed()
            .key("vlan-raw-device"),
        Attr::int("vlan", "The VLAN's tag.")
            .computed()
            .between(1, 4094)
            .key("vlan-id"),
    ];
    Interface {
        kind: "vlan",
        schema: schema("A Linux VLAN interface on a node.", name, own),
        validate: |_, _| {},
        refine: plan_vlan,
    }
}

/// What the name says, Proxmox takes from the name.
fn plan_vlan(plan: &mut Plan) {
    let Some(name) = plan.config["name"].as_str() else {
        return;
    };
    let number = |text: &str| text.parse::<u32>().ok();
    let (parent, tag) = match name
        .rsplit_once('.')
        .and_then(|(parent, tag)| Some((parent, number(tag)?)))
    {
        Some((parent, tag)) => (Some(parent), Some(tag)),
        None => (None, name.strip_prefix("vlan").and_then(number)),
    };
    for (attribute, implied) in [("interface", Value::from(parent)), ("vlan", tag.into())] {
        let written = &plan.config[attribute];
        let problem = match (written, &implied) {
            (Value::Null, Value::Null) if plan.creates() => format!(
                "The name {name} does not give `{attribute}`. Set it, or use a name such as `eno1.21`."
            ),
            (Value::Null | Value::Unknown, _) | (_, Value::Null) => continue,
            _ if *written == implied => continue,
            _ => format!("The name {name} means `{attribute}` is {implied}, not {written}."),
        };
        plan.diagnostics
            .error(attribute, format!("Invalid {attribute}"), problem);
    }
}
