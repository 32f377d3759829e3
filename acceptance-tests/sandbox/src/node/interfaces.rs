//! What writing `/etc/network/interfaces` refuses, and what reading it back changes.

use super::ADDRESS;
use crate::{
    error::{Result, die},
    property::{self, Properties},
};
use std::collections::{BTreeMap, BTreeSet};

pub type Interfaces = BTreeMap<String, Properties>;

/// `eno1` is bridged to `vmbr0`; the other ports are free.
pub const PHYSICAL: [&str; 4] = ["eno1", "eno2", "eno3", "eno4"];

pub fn defaults() -> Interfaces {
    let bridge = [
        ("type", "bridge"),
        ("autostart", "1"),
        ("bridge_ports", "eno1"),
        ("method", "static"),
        ("address", ADDRESS),
        ("netmask", "8"),
    ];
    reread([("vmbr0".to_owned(), property::from_pairs(&bridge))].into())
}

pub fn setting<'a>(interface: &'a Properties, key: &str) -> &'a str {
    interface.get(key).map_or("", String::as_str)
}

pub fn ports(interface: &Properties) -> impl Iterator<Item = &str> {
    ["bridge_ports", "slaves"]
        .into_iter()
        .flat_map(|key| setting(interface, key).split_whitespace())
        .filter(|port| *port != "none")
}

pub fn check(interfaces: &Interfaces) -> Result<()> {
    for (name, interface) in interfaces {
        if setting(interface, "type") == "vlan" {
            check_vlan(interfaces, name, interface)?;
        }
        if setting(interface, "type") == "bond" {
            check_bond(interfaces, name, interface)?;
            continue;
        }
        for port in ports(interface) {
            let parent = port.split('.').next().unwrap_or(port);
            if !interfaces.contains_key(port) && !interfaces.contains_key(parent) {
                return die(format!(
                    "bridge '{name}' - unable to find bridge port '{port}'"
                ));
            }
            if interfaces
                .get(port)
                .is_some_and(|port| setting(port, "method") == "static")
            {
                return die(format!(
                    "iface {port} - ip address can't be set on interface if bridged in {name}"
                ));
            }
        }
    }
    Ok(())
}

fn check_bond(interfaces: &Interfaces, name: &str, bond: &Properties) -> Result<()> {
    for slave in ports(bond) {
        let kind = interfaces
            .get(slave)
            .map_or("", |slave| setting(slave, "type"));
        if !matches!(kind, "eth" | "bond") {
            return die(format!(
                "bond '{name}' - wrong interface type on slave '{slave}' ('{kind}' != 'eth or bond')"
            ));
        }
    }
    let primary = setting(bond, "bond-primary");
    if !primary.is_empty() && ports(bond).count() > 0 && ports(bond).all(|slave| slave != primary) {
        return die(format!(
            "bond '{name}' - bond-primary interface is not a slave"
        ));
    }
    Ok(())
}

/// The parent and the tag, where the name gives them.
fn vlan_from_name(name: &str) -> (Option<&str>, Option<&str>) {
    let is_number = |text: &&str| text.parse::<u32>().is_ok();
    match name.rsplit_once('.').filter(|(_, tag)| is_number(tag)) {
        Some((parent, tag)) => (Some(parent), Some(tag)),
        None => (None, name.strip_prefix("vlan").filter(is_number)),
    }
}

fn check_vlan(interfaces: &Interfaces, name: &str, vlan: &Properties) -> Result<()> {
    let (parent, tag) = vlan_from_name(name);
    let Some(parent) = parent.or(vlan.get("vlan-raw-device").map(String::as_str)) else {
        return die("missing vlan-raw-device option");
    };
    let Some(tag) = tag.or(vlan.get("vlan-id").map(String::as_str)) else {
        return die("missing vlan-id option");
    };
    if tag.parse::<u32>().is_ok_and(|tag| tag > 4094) {
        return die(format!("vlan '{name}' - vlan-id {tag} should be <= 4094"));
    }
    let Some(parent_settings) = interfaces.get(parent) else {
        return die(format!("vlan '{name}' - unable to find parent '{parent}'"));
    };
    let mtu = |interface: &Properties| interface.get("mtu").and_then(|mtu| mtu.parse::<u32>().ok());
    match (mtu(parent_settings).unwrap_or(1500), mtu(vlan)) {
        (outer, Some(inner)) if outer < inner => die(format!(
            "interface '{parent}' - mtu {outer} is lower than '{name}' - mtu {inner}"
        )),
        _ => Ok(()),
    }
}

pub fn reread(mut interfaces: Interfaces) -> Interfaces {
    for name in PHYSICAL {
        interfaces
            .entry(name.to_owned())
            .or_default()
            .extend(property::from_pairs(&[("type", "eth"), ("exists", "1")]));
    }
    number_in_file_order(&mut interfaces);
    let bonds = interfaces
        .values()
        .filter(|bond| setting(bond, "type") == "bond");
    let slaves: Vec<String> = bonds.flat_map(ports).map(str::to_owned).collect();
    for (name, interface) in &mut interfaces {
        if slaves.contains(name) {
            interface.insert("autostart".to_owned(), "1".to_owned());
        }
        interface.retain(|key, value| {
            let is_flag = matches!(key.as_str(), "autostart" | "bridge_vlan_aware");
            !(value.is_empty() || is_flag && value == "0")
        });
        reread_addresses(interface, "");
        reread_addresses(interface, "6");
        let comments =
            ["comments", "comments6"].map(|key| interface.remove(key).unwrap_or_default());
        let comments: String = comments
            .iter()
            .flat_map(|text| text.lines())
            .map(|line| format!("{}\n", line.trim_end()))
            .collect();
        if !comments.is_empty() {
            interface.insert("comments".to_owned(), comments);
        }
        match setting(interface, "type") {
            "bridge" => reread_bridge(interface),
            "bond" => reread_bond(name, interface),
            "vlan" => {
                let (parent, tag) = vlan_from_name(name);
                for (key, value) in [("vlan-raw-device", parent), ("vlan-id", tag)] {
                    interface.extend(value.map(|value| (key.to_owned(), value.to_owned())));
                }
            }
            _ => {}
        }
    }
    interfaces
}

/// The file is sorted by type, a VLAN that is named after its parent going with the parent's. New ones come last.
fn number_in_file_order(interfaces: &mut Interfaces) {
    let mut names: Vec<String> = interfaces.keys().cloned().collect();
    names.sort_by_key(|name| {
        let mut parts = name.split('.');
        let root = parts.next().and_then(|root| interfaces.get(root));
        let rank = match root.map_or("", |root| setting(root, "type")) {
            "eth" => 0,
            "bond" | "unknown" => 1,
            "bridge" => 2,
            _ => 3,
        };
        let place = setting(&interfaces[name], "priority")
            .parse()
            .unwrap_or(50_000_usize);
        (rank, place + parts.count())
    });
    for (priority, name) in (3..).zip(names) {
        interfaces
            .entry(name)
            .or_default()
            .insert("priority".to_owned(), priority.to_string());
    }
}

fn sorted_ports(interface: &Properties) -> String {
    Vec::from_iter(ports(interface).collect::<BTreeSet<_>>()).join(" ")
}

fn reread_bond(name: &str, bond: &mut Properties) {
    bond.insert("slaves".to_owned(), sorted_ports(bond));
    for (key, default) in [("bond_miimon", "100"), ("bond_mode", "balance-rr")] {
        bond.entry(key.to_owned())
            .or_insert_with(|| default.to_owned());
    }
    if !matches!(setting(bond, "bond_mode"), "balance-xor" | "802.3ad") {
        bond.remove("bond_xmit_hash_policy");
    }
    if setting(bond, "bond_mode") != "active-backup" {
        bond.remove("bond-primary");
    }
    // The reader knows a bond only by its name.
    if name
        .strip_prefix("bond")
        .is_none_or(|number| number.parse::<u32>().is_err())
    {
        bond.insert("type".to_owned(), "unknown".to_owned());
    }
}

fn reread_addresses(interface: &mut Properties, family: &str) {
    let key = |name: &str| format!("{name}{family}");
    interface.remove(&key("cidr"));
    let Some(address) = interface.get(&key("address")).cloned() else {
        interface.remove(&key("netmask"));
        interface.insert(key("method"), "manual".to_owned());
        return;
    };
    let mask = interface
        .get(&key("netmask"))
        .map_or(if family.is_empty() { "32" } else { "128" }, String::as_str);
    let length = mask
        .parse::<std::net::Ipv4Addr>()
        .map_or(mask.to_owned(), |mask| {
            mask.to_bits().count_ones().to_string()
        });
    interface.insert(key("cidr"), format!("{address}/{length}"));
    interface.insert(key("netmask"), length);
}

fn reread_bridge(bridge: &mut Properties) {
    let sorted = sorted_ports(bridge);
    bridge.extend(property::from_pairs(&[
        ("bridge_ports", &sorted),
        ("bridge_stp", "off"),
        ("bridge_fd", "0"),
    ]));
    let vids = bridge
        .remove("bridge_vids")
        .unwrap_or_else(|| "2-4094".to_owned());
    if bridge.contains_key("bridge_vlan_aware") {
        bridge.insert(
            "bridge_vids".to_owned(),
            crate::params::split_list(&vids).join(" "),
        );
    }
}

/// Stands for the unified diff of the two files.
pub fn diff(old: &Interfaces, new: &Interfaces) -> String {
    let mut text = String::new();
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let (before, after) = (stanza(name, old.get(name)), stanza(name, new.get(name)));
        if before != after {
            text.push_str("@@\n");
            text.extend(
                before.iter().map(|line| {
                    format!("{}{line}\n", if after.contains(line) { ' ' } else { '-' })
                }),
            );
            text.extend(
                after
                    .iter()
                    .filter(|line| !before.contains(line))
                    .map(|line| format!("+{line}\n")),
            );
        }
    }
    if text.is_empty() {
        text
    } else {
        format!("--- /etc/network/interfaces\n+++ /etc/network/interfaces.new\n{text}")
    }
}

fn stanza(name: &str, interface: Option<&Properties>) -> Vec<String> {
    let Some(interface) = interface else {
        return Vec::new();
    };
    let mut lines: Vec<String> = interface
        .get("autostart")
        .map(|_| format!("auto {name}"))
        .into_iter()
        .collect();
    lines.push(format!(
        "iface {name} inet {}",
        setting(interface, "method")
    ));
    for (key, value) in interface {
        match key.as_str() {
            "autostart" | "priority" | "type" | "exists" | "method" | "method6" | "address"
            | "address6" | "netmask" | "netmask6" => {}
            "cidr" | "cidr6" => lines.push(format!("\taddress {value}")),
            "comments" => lines.extend(value.lines().map(|line| format!("#{line}"))),
            _ => lines.push(format!("\t{} {value}", key.replace('_', "-"))),
        }
    }
    lines
}
