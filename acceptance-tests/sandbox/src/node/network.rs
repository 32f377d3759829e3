//! `/nodes/{node}/network`. Writes are staged, and a reload applies everyone's.

use super::{
    Node, PATH, addressed,
    interfaces::{self, Interfaces, ports, setting},
};
use crate::{
    cluster::{Cluster, lock_timeout},
    error::{Error, Result, die},
    faults::Fault,
    property::{self, Properties},
    router::{Call, Handler, Routes},
    tasks::Task,
};
use serde_json::Value;
use std::net::Ipv6Addr;

pub fn routes(routes: &mut Routes) {
    const ALL: &str = "/nodes/{node}/network";
    const ONE: &str = "/nodes/{node}/network/{iface}";
    routes.get(ALL, list);
    routes.get(ONE, read).needs(PATH, &["Sys.Audit"]);
    let writes: [(_, _, Handler); 5] = [
        ("POST", ALL, |cluster, call| stage(cluster, call, create)),
        ("PUT", ONE, |cluster, call| stage(cluster, call, update)),
        ("DELETE", ONE, |cluster, call| {
            stage(cluster, call, |all, name, _| {
                all.remove(name).map(drop).ok_or_else(missing)
            })
        }),
        ("PUT", ALL, reload),
        ("DELETE", ALL, revert),
    ];
    for (method, path, handler) in writes {
        routes
            .add(method, path, handler)
            .needs(PATH, &["Sys.Modify"])
            .without_quorum();
    }
}

impl Cluster {
    /// Whether the bridge is up on the node. One that is only staged is not.
    pub fn has_bridge(&self, node: &str, bridge: &str) -> bool {
        self.nodes
            .get(node)
            .and_then(|node| node.interfaces.get(bridge))
            .is_some_and(|found| setting(found, "type") == "bridge")
    }

    pub fn bridge_mtu(&self, node: &str, bridge: &str) -> Result<u32> {
        self.check_bridge_exists(node, bridge)?;
        let mtu = setting(&self.nodes[node].interfaces[bridge], "mtu");
        Ok(mtu.parse().unwrap_or(1500))
    }
}

impl Node {
    pub fn reload_network(&mut self) {
        if let Some(staged) = self.staged.take() {
            self.interfaces = staged;
        }
    }

    fn shown(&self) -> &Interfaces {
        self.staged.as_ref().unwrap_or(&self.interfaces)
    }

    fn describe(&self, name: &str, interface: &Properties) -> Value {
        let mut reply = property::to_json(
            interface,
            &["autostart", "exists", "priority", "bridge_vlan_aware"],
        );
        let has = |key| interface.contains_key(key);
        let families = [
            ("inet", has("address") || !has("address6")),
            ("inet6", has("address6")),
        ];
        reply["families"] = families
            .iter()
            .filter(|(_, used)| *used)
            .map(|(family, _)| *family)
            .collect();
        if let Some(parent) = interface.get("vlan-raw-device") {
            reply["exists"] = interfaces::PHYSICAL
                .contains(&parent.as_str())
                .then_some(1)
                .into();
        }
        let is_port = self
            .interfaces
            .values()
            .flat_map(ports)
            .any(|port| port == name);
        if is_port
            || self
                .interfaces
                .get(name)
                .is_some_and(|applied| applied.contains_key("autostart"))
        {
            reply["active"] = 1.into();
        }
        reply
    }
}

fn missing() -> Error {
    Error::param("iface", "interface does not exist")
}

fn list(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let node = &cluster.nodes[call.node()];
    let changes = interfaces::diff(&node.interfaces, node.shown());
    if !changes.is_empty() {
        call.attach("changes", changes);
    }
    let wanted = |(name, interface): &(&String, &Properties)| {
        let kind = setting(interface, "type");
        let fits = match call.get("type") {
            None | Some("include_sdn") => true,
            Some("any_bridge" | "any_local_bridge") => kind == "bridge",
            Some(wanted) => kind == wanted,
        };
        fits && (kind != "bridge"
            || cluster.may(
                call,
                &format!("/sdn/zones/localnetwork/{name}"),
                &["SDN.Audit", "SDN.Use"],
            ))
    };
    let describe = |(name, interface): (&String, _)| {
        let mut entry = node.describe(name, interface);
        entry["iface"] = name.as_str().into();
        entry
    };
    let mut vnets = cluster.vnets_on(call);
    vnets.retain(|_| matches!(call.get("type"), Some("any_bridge" | "include_sdn")));
    let vnets =
        (vnets.iter()).map(|name| serde_json::json!({"iface": name, "type": "vnet", "active": 1}));
    Ok(node
        .shown()
        .iter()
        .filter(wanted)
        .map(describe)
        .chain(vnets)
        .collect())
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (node, name) = (addressed(cluster, call)?, call.required("iface")?);
    Ok(node.describe(name, node.shown().get(name).ok_or_else(missing)?))
}

fn stage(
    cluster: &mut Cluster,
    call: &Call,
    edit: fn(&mut Interfaces, &str, &Call) -> Result<()>,
) -> Result<Value> {
    if call.fault == Some(Fault::HeldLock) {
        return Err(lock_timeout("/etc/network/.pve-interfaces.lock"));
    }
    let node = addressed(cluster, call)?;
    let mut staged = node.shown().clone();
    edit(&mut staged, call.required("iface")?, call)?;
    interfaces::check(&staged)?;
    node.staged = Some(interfaces::reread(staged));
    Ok(Value::Null)
}

fn create(all: &mut Interfaces, name: &str, call: &Call) -> Result<()> {
    if all.insert(name.to_owned(), Properties::new()).is_some() {
        return Err(Error::param("iface", "interface already exists"));
    }
    update(all, name, call)
}

fn update(all: &mut Interfaces, name: &str, call: &Call) -> Result<()> {
    let mut interface = all.remove(name).ok_or_else(missing)?;
    if call.required("type")?.starts_with("OVS") {
        return die("Open VSwitch is not installed (need package 'openvswitch-switch')");
    }
    for key in call.list("delete") {
        interface.remove(&key.replace("cidr", "address"));
    }
    let mut sent = call.except(&["node", "iface", "delete"]);
    for (family, gateway) in [("", "Default gateway"), ("6", "Default ipv6 gateway")] {
        let key = |name: &str| format!("{name}{family}");
        if let Some((address, length)) =
            call.get(&key("cidr")).and_then(|cidr| cidr.split_once('/'))
        {
            if call.has(&key("address")) {
                return Err(Error::param(
                    &key("address"),
                    format!("address{family} conflicts with cidr{family}"),
                ));
            }
            sent.extend([
                (key("address"), address.to_owned()),
                (key("netmask"), length.to_owned()),
            ]);
        }
        let holder = all
            .iter()
            .find(|(_, other)| other.contains_key(&key("gateway")));
        if let Some((other, _)) = holder.filter(|_| call.has(&key("gateway"))) {
            return Err(Error::param(
                &key("gateway"),
                format!("{gateway} already exists on interface '{other}'."),
            ));
        }
        let method = if sent.contains_key(&key("address")) {
            "static"
        } else {
            "manual"
        };
        sent.insert(key("method"), method.to_owned());
    }
    sent.get("address6")
        .map_or(Ok(()), |address| check_host_address(address))?;
    if !sent.contains_key("address6") {
        // The file gets an `inet6` stanza only for an address that this very request carries.
        interface.retain(|key, _| !matches!(key.as_str(), "address6" | "gateway6"));
    } else if !sent.contains_key("address") {
        interface.retain(|key, _| !matches!(key.as_str(), "address" | "gateway"));
    }
    for port in ports(&sent) {
        if let Some((other, _)) = all
            .iter()
            .find(|(_, other)| ports(other).any(|used| used == port))
        {
            let key = if sent.contains_key("slaves") {
                "slaves"
            } else {
                "bridge_ports"
            };
            return Err(Error::param(
                key,
                format!("{port} is already used on interface '{other}'."),
            ));
        }
    }
    interface.extend(sent);
    all.insert(name.to_owned(), interface);
    Ok(())
}

/// Of the kinds of IPv6 address that Proxmox refuses, these are the ones that people type.
fn check_host_address(address: &str) -> Result<()> {
    let kind = match address.parse::<Ipv6Addr>() {
        Ok(parsed) if parsed.segments()[..2] == [0x2001, 0xdb8] => "DOCUMENTATION",
        Ok(parsed) if parsed.is_loopback() => "LOOPBACK",
        Ok(parsed) if parsed.is_multicast() => "MULTICAST",
        _ => return Ok(()),
    };
    Err(Error::param(
        "address",
        format!("{address} with type '{kind}', cannot be used as host IPv6 address."),
    ))
}

fn reload(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let name = call.node().to_owned();
    let task = Task::new(&name, "srvreload", "networking").on_start(move |cluster, _| {
        if let Some(node) = cluster.nodes.get_mut(&name) {
            node.reload_network();
        }
        Ok(())
    });
    task.spawn(cluster, call)
}

fn revert(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    addressed(cluster, call)?.staged = None;
    Ok(Value::Null)
}
