//! The cluster-wide lists: version, nodes, resources, status and the next VMID.

use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::Guest,
    node::{self, ADDRESS},
    router::{Call, Routes},
    storage::{CAPACITY, Storage},
};
use serde_json::{Value, json};

pub fn routes(routes: &mut Routes) {
    routes.get("/version", version);
    routes.get("/nodes/{node}/version", version);
    routes.get("/nodes", nodes);
    routes.get("/cluster/resources", resources);
    routes.get("/cluster/nextid", next_id);
    routes
        .get("/cluster/status", status)
        .needs("/", &["Sys.Audit"]);
}

fn merge(mut base: Value, more: &Value) -> Value {
    for (key, value) in more.as_object().into_iter().flatten() {
        base[key] = value.clone();
    }
    base
}

impl Cluster {
    pub fn release(&self) -> (&'static str, &'static str) {
        if self.is_pve8() {
            ("8.4", "8.4.21")
        } else {
            ("9.2", "9.2.11")
        }
    }

    pub fn guest_resource(&self, guest: &Guest) -> Value {
        let (kind, vmid) = (guest.kind.as_str(), guest.vmid);
        let entry = json!({"id": format!("{kind}/{vmid}"), "type": kind, "vmid": vmid, "node": guest.node, "status": "unknown"});
        merge(entry, self.samples.get(&vmid).unwrap_or(&Value::Null))
    }

    pub fn storage_resource(&self, storage: &Storage, node: &str) -> Value {
        json!({
            "id": format!("storage/{node}/{}", storage.id), "type": "storage", "storage": storage.id, "node": node,
            "plugintype": storage.kind(), "content": storage.setting("content"), "shared": u8::from(storage.is_shared()),
            "status": if self.is_online(node) { "available" } else { "unknown" },
            "maxdisk": CAPACITY, "disk": self.space_used(node, storage),
        })
    }

    fn node_resource(&self, call: &Call, name: &str) -> Value {
        // A node without quorum has lost sight of the others.
        let online = self.is_online(name) && (self.quorate || name == call.received_by);
        let entry = json!({"id": format!("node/{name}"), "type": "node", "node": name, "status": if online { "online" } else { "offline" }});
        match (
            online,
            self.may(call, &format!("/nodes/{name}"), &["Sys.Audit"]),
        ) {
            (false, _) => entry,
            (true, false) => merge(entry, &json!({"level": ""})),
            (true, true) => merge(entry, &node::usage(&self.nodes[name])),
        }
    }
}

fn version(cluster: &mut Cluster, _: &Call) -> Result<Value> {
    let (release, version) = cluster.release();
    Ok(json!({"release": release, "version": version, "repoid": "5a9db0c5"}))
}

fn nodes(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    // Proxmox lists in hash order, so nothing may depend on this one.
    let nodes = cluster.nodes.iter().rev();
    Ok(nodes
        .map(|(name, node)| {
            merge(
                cluster.node_resource(call, name),
                &json!({"ssl_fingerprint": node.fingerprint}),
            )
        })
        .collect())
}

fn resources(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let wanted = |kind| call.get("type").is_none_or(|wanted| wanted == kind);
    let sees_pool = |pool: &str| cluster.may(call, &format!("/pool/{pool}"), &["Pool.Audit"]);
    let mut entries = Vec::new();
    for pool in cluster
        .pools
        .keys()
        .filter(|pool| wanted("pool") && sees_pool(pool))
    {
        entries.push(json!({"id": format!("/pool/{pool}"), "pool": pool, "type": "pool"}));
    }
    for guest in cluster.guests.values().filter(|guest| {
        wanted("vm") && cluster.may(call, &format!("/vms/{}", guest.vmid), &["VM.Audit"])
    }) {
        let mut entry = cluster.guest_resource(guest);
        let current = [
            ("hastate", cluster.ha_service_state(guest.vmid)),
            ("lock", guest.config.get("lock").map(String::as_str)),
            ("tags", guest.config.get("tags").map(String::as_str)),
            (
                "pool",
                cluster.pool_of(guest.vmid).filter(|pool| sees_pool(pool)),
            ),
        ];
        for (key, value) in current.into_iter().filter(|(_, value)| value.is_some()) {
            entry[key] = value.into();
        }
        entries.push(entry);
    }
    entries.extend(
        cluster
            .nodes
            .keys()
            .filter(|_| wanted("node"))
            .map(|name| cluster.node_resource(call, name)),
    );
    for (id, storage) in cluster.storages.iter().filter(|_| wanted("storage")) {
        if cluster.may(call, &format!("/storage/{id}"), &["Datastore.Audit"]) {
            let nodes = cluster
                .nodes
                .keys()
                .filter(|node| cluster.storage_on(node, id).is_ok());
            entries.extend(nodes.map(|node| cluster.storage_resource(storage, node)));
        }
    }
    Ok(entries.into())
}

/// Reserves nothing, and answers with a string.
fn next_id(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    if let Some(vmid) = call.number::<u32>("vmid")? {
        if cluster.guests.contains_key(&vmid) {
            return Err(Error::param("vmid", format!("VM {vmid} already exists")));
        }
        return Ok(vmid.to_string().into());
    }
    let bound = |key, default| {
        cluster
            .datacenter_setting("next-id", key)
            .and_then(|text| text.parse().ok())
            .unwrap_or(default)
    };
    let (lower, upper) = (bound("lower", 100), bound("upper", 1_000_000));
    match (lower..upper).find(|vmid| !cluster.guests.contains_key(vmid)) {
        Some(vmid) => Ok(vmid.to_string().into()),
        None => die(format!(
            "unable to get any free VMID in range [{lower}, {upper}]"
        )),
    }
}

fn status(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (count, clustered) = (cluster.nodes.len(), !cluster.is_standalone());
    let summary = json!({"type": "cluster", "id": "cluster", "name": "sandbox", "nodes": count, "version": count, "quorate": u8::from(cluster.quorate)});
    let nodes = cluster.nodes.iter().zip(u32::from(clustered)..).map(|((name, node), number)| {
        json!({
            "type": "node", "id": format!("node/{name}"), "name": name, "nodeid": number, "ip": ADDRESS, "level": "",
            "online": u8::from(node.online), "local": u8::from(*name == call.received_by),
        })
    });
    Ok(clustered
        .then_some(summary)
        .into_iter()
        .chain(nodes)
        .collect())
}
