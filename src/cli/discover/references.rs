//! Which values name another resource.

use std::collections::HashMap;

use tfplugin::Value;

use super::search::{CONTAINER, POOL, VM};

/// The start of a type's name, the attribute that names its objects, and the attributes that hold
/// that name, each with what stands before it.
type Target = (
    &'static str,
    &'static str,
    &'static [(&'static str, &'static str)],
);

const BRIDGE: &str = "proxmox_network_linux_bridge";
const TARGETS: [Target; 16] = [
    (POOL, "pool_id", &[("pool_id", ""), ("path", "/pool/")]),
    (
        VM,
        "vm_id",
        &[
            ("vm_id", ""),
            ("vmid", ""),
            ("resource_id", "vm:"),
            ("path", "/vms/"),
        ],
    ),
    (
        CONTAINER,
        "vm_id",
        &[
            ("vm_id", ""),
            ("container_id", ""),
            ("vmid", ""),
            ("resource_id", "ct:"),
            ("path", "/vms/"),
        ],
    ),
    (
        "proxmox_vm_disk",
        "path_in_datastore",
        &[("path_in_datastore", "")],
    ),
    (
        "proxmox_storage_",
        "id",
        &[
            ("datastore_id", ""),
            ("storage_id", ""),
            ("storage", ""),
            ("path", "/storage/"),
        ],
    ),
    (
        "proxmox_virtual_environment_cluster_firewall_security_group",
        "name",
        &[("security_group", "")],
    ),
    (
        "proxmox_virtual_environment_role",
        "role_id",
        &[("role_id", "")],
    ),
    (
        "proxmox_virtual_environment_user",
        "user_id",
        &[("user_id", "")],
    ),
    (
        "proxmox_virtual_environment_group",
        "group_id",
        &[("group_id", ""), ("groups", "")],
    ),
    ("proxmox_user_token", "id", &[("token_id", "")]),
    ("proxmox_haresource", "resource_id", &[("resources", "")]),
    ("proxmox_sdn_zone_", "id", &[("zone", "")]),
    ("proxmox_sdn_vnet", "id", &[("vnet", ""), ("bridge", "")]),
    ("proxmox_sdn_controller_", "id", &[("controller", "")]),
    ("proxmox_sdn_fabric_o", "id", &[("fabric_id", "")]),
    (BRIDGE, "name", &[("bridge", "")]),
];

/// By the attribute, its value and, for a bridge, the node.
type Key = (String, String, Option<String>);

#[derive(Default)]
pub struct References(HashMap<Key, (String, String)>);

impl References {
    pub fn note(&mut self, type_name: &str, address: &str, state: &Value) {
        // A membership would pass for its pool.
        let is_of =
            |start: &str| type_name.starts_with(start) && !type_name.ends_with("membership");
        for (_, attribute, holders) in TARGETS.iter().filter(|it| is_of(it.0)) {
            let node = (type_name == BRIDGE).then(|| state["node_name"].to_string());
            for (holder, prefix) in *holders {
                let expression = match *prefix {
                    "" => format!("{address}.{attribute}"),
                    _ => format!("\"{prefix}${{{address}.{attribute}}}\""),
                };
                let key = (
                    holder.to_string(),
                    format!("{prefix}{}", state.get(attribute)),
                    node.clone(),
                );
                self.0.insert(key, (address.to_owned(), expression));
            }
        }
    }

    /// The expression for `attribute = value` in the resource `from`, which is on `node`.
    pub fn find(&self, from: &str, node: &str, attribute: &str, value: &Value) -> Option<String> {
        let at = |node: Option<&str>| {
            self.0.get(&(
                attribute.to_owned(),
                value.to_string(),
                node.map(str::to_owned),
            ))
        };
        let (target, expression) = at(Some(node)).or(at(None))?;
        // Elsewhere it is a folder's path.
        let is_meant = attribute != "path" || from.starts_with("proxmox_acl.");
        (is_meant && target != from).then(|| expression.clone())
    }
}
