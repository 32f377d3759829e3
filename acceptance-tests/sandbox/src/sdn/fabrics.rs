//! OpenFabric and OSPF fabrics, and their nodes. All are in one file, with one digest.

use super::{ALLOCATE, SEE, locked};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::checks::refuse_if,
    property::{self, Properties},
    router::{Call, Routes},
    section::{Sections, setting},
};
use ipnet::IpNet;
use serde_json::{Value, json};
use std::net::IpAddr;

const FABRICS: &str = "/cluster/sdn/fabrics/fabric";
const NODES: &str = "/cluster/sdn/fabrics/node/{fabric_id}";

pub fn routes(routes: &mut Routes) {
    let (fabric, node) = (format!("{FABRICS}/{{id}}"), format!("{NODES}/{{node_id}}"));
    let (own, parent) = ("/sdn/fabrics/{id}", "/sdn/fabrics/{fabric_id}");
    routes.get("/cluster/sdn/fabrics/all", list_all);
    routes.get(FABRICS, |cluster, call| {
        Ok(list_all(cluster, call)?["fabrics"].take())
    });
    routes.get(NODES, list_nodes).needs(parent, &["SDN.Audit"]);
    routes.post(FABRICS, add).needs("/sdn/fabrics", ALLOCATE);
    routes.post(NODES, add).needs(parent, ALLOCATE);
    for (path, guarded) in [(&fabric, own), (&node, parent)] {
        routes.get(path, show).needs_any(guarded, SEE);
        routes.put(path, change).needs(guarded, ALLOCATE);
        routes.delete(path, remove).needs(guarded, ALLOCATE);
    }
    routes.take_digests(&["P* /cluster/sdn/fabrics/*"]);
}

/// A node's section is named `<fabric>_<node>`.
fn section_name(call: &Call) -> Result<String> {
    match call.get("fabric_id") {
        Some(fabric) => Ok(format!("{fabric}_{}", call.required("node_id")?)),
        None => Ok(call.required("id")?.to_owned()),
    }
}

fn absent(all: &Sections, name: &str) -> Error {
    Error::new(match name.split_once('_') {
        Some((fabric, node)) if all.contains_key(fabric) => {
            format!("node '{node}' does not exist in fabric '{fabric}'")
        }
        parts => format!(
            "fabric '{}' does not exist in configuration",
            parts.map_or(name, |it| it.0)
        ),
    })
}

fn to_json(section: &Properties) -> Value {
    let mut row = property::to_json(section, &["hello_interval", "csnp_interval"]);
    if let Some(interfaces) = section.get("interfaces") {
        row["interfaces"] = interfaces.split('\0').collect();
    }
    row
}

/// All that a new section has is under `pending`, its name too.
fn compared(running: Option<&Properties>, staged: Option<&Properties>) -> Value {
    let mut row = running.map_or(json!({}), to_json);
    if running != staged {
        let mut changes = staged.cloned().unwrap_or_default();
        changes.retain(|key, value| running.and_then(|it| it.get(key)) != Some(value));
        row["pending"] = to_json(&changes);
        row["state"] = match (running, staged) {
            (None, _) => "new",
            (_, None) => "deleted",
            _ => "changed",
        }
        .into();
    }
    row
}

fn list_all(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let staged = &cluster.sdn.staged.fabrics;
    let running = match call.flag("pending") {
        true => &cluster.sdn.running.fabrics,
        false => staged,
    };
    let names = std::collections::BTreeSet::from_iter(staged.keys().chain(running.keys()));
    let (mut fabrics, mut nodes) = (Vec::new(), Vec::new());
    for name in names {
        let fabric = name.split('_').next().unwrap_or_default();
        if cluster.may(call, &format!("/sdn/fabrics/{fabric}"), SEE) {
            let rows = if fabric == name {
                &mut fabrics
            } else {
                &mut nodes
            };
            rows.push(compared(running.get(name), staged.get(name)));
        }
    }
    Ok(json!({"fabrics": fabrics, "nodes": nodes}))
}

fn list_nodes(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (all, fabric) = (&cluster.sdn.staged.fabrics, call.required("fabric_id")?);
    all.get(fabric).ok_or_else(|| absent(all, fabric))?;
    let nodes = all.values().filter(|it| setting(it, "fabric_id") == fabric);
    Ok(nodes.map(to_json).collect())
}

fn show(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (all, name) = (&cluster.sdn.staged.fabrics, section_name(call)?);
    let mut row = to_json(all.get(&name).ok_or_else(|| absent(all, &name))?);
    row["digest"] = property::digest(all).into();
    Ok(row)
}

fn check_node(all: &Sections, name: &str, node: &Properties) -> Result<()> {
    let id = setting(node, "fabric_id");
    let fabric = all.get(id).ok_or_else(|| absent(all, id))?;
    refuse_if(
        setting(fabric, "protocol") != setting(node, "protocol"),
        "node has a different protocol than the referenced fabric",
    )?;
    for (key, prefix) in [("ip", "ip_prefix"), ("ip6", "ip6_prefix")] {
        let address = setting(node, key).parse::<IpAddr>().ok();
        match (setting(fabric, prefix).parse::<IpNet>().ok(), address) {
            (None, Some(ip)) => die(format!(
                "fabric '{id}' does not have an IP prefix configured for the node IP {ip}"
            )),
            (Some(prefix), None) => die(format!(
                "node '{name}' does not have an IP configured for this fabric prefix {prefix}"
            )),
            (Some(prefix), Some(ip)) if !prefix.contains(&ip) => die(format!(
                "node IP {ip} is outside the IP prefix {prefix} of the fabric"
            )),
            _ => Ok(()),
        }?;
    }
    Ok(())
}

/// The whole file is checked before it is written.
fn edit(
    cluster: &mut Cluster,
    call: &Call,
    verb: &str,
    change: impl FnOnce(&mut Sections, String) -> Result<()>,
) -> Result<Value> {
    let kind = if call.has("node_id") {
        "node"
    } else {
        "fabric"
    };
    if let Some(node) = call.get("node_id") {
        cluster.check(call, &format!("/nodes/{node}"), &["Sys.Modify"])?;
    }
    let failure = format!("{verb} {kind} failed");
    let stored = &mut locked(cluster, call, &failure)?.staged.fabrics;
    let mut all = stored.clone();
    property::check_digest(call.get("digest"), &property::digest(&all))
        .and_then(|()| change(&mut all, section_name(call)?))
        .and_then(|()| {
            let mut nodes = all.iter().filter(|(name, _)| name.contains('_'));
            nodes.try_for_each(|(name, node)| check_node(&all, name, node))
        })
        .map_err(|error| error.context(&failure))?;
    *stored = all;
    Ok(Value::Null)
}

fn options(call: &Call) -> Result<Properties> {
    call.required("protocol")?;
    Ok(call.except(&["digest", "delete", "lock-token"]))
}

fn add(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let section = options(call)?;
    edit(cluster, call, "adding", |all, name| {
        let problem = match name.split_once('_') {
            Some((fabric, node)) => {
                format!("node '{node}' already exists in config for fabric {fabric}")
            }
            None => format!("fabric '{name}' already exists in config"),
        };
        refuse_if(all.insert(name, section).is_some(), problem)
    })
}

fn change(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let changes = options(call)?;
    edit(cluster, call, "updating", |all, name| {
        let error = absent(all, &name);
        let section = all.get_mut(&name).ok_or(error)?;
        section.extend(changes);
        for key in call.list("delete") {
            section.remove(key);
        }
        Ok(())
    })
}

/// A fabric takes its nodes along.
fn remove(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let staged = &cluster.sdn.staged;
    for (kind, users) in [
        ("EVPN controller", &staged.controllers),
        ("VXLAN zone", &staged.zones),
    ] {
        let uses = |it: &Properties| Some(setting(it, "fabric")) == call.get("id");
        if let Some((user, _)) = users.iter().find(|(_, it)| uses(it)) {
            return die(format!(
                "deleting fabric failed: this fabric is still used in the {kind} \"{user}\""
            ));
        }
    }
    edit(cluster, call, "deleting", |all, name| {
        all.remove(&name).ok_or_else(|| absent(all, &name))?;
        all.retain(|_, it| setting(it, "fabric_id") != name);
        Ok(())
    })
}
