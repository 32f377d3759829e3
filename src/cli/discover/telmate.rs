//! What a state of Telmate/proxmox can hand over, and what it cannot.

use pve::ssh::quote;
use serde_json::Value as Json;
use tfplugin::{Diagnostics, Moved, Private, Value};

use super::search::{CONTAINER, POOL, VM};
use super::state::{Instance, Resource, State};
use super::{Found, Origin};

/// Telmate's types that have no heir, and what becomes of each.
const WITHOUT_HEIR: [(&str, &str); 3] = [
    (
        "proxmox_lxc_disk",
        "It is a `mount_point` of its container now.",
    ),
    (
        "proxmox_cloud_init_disk",
        "`proxmox_cloud_init_seed` makes such images.",
    ),
    (
        "proxmox_storage_iso",
        "`proxmox_download_file` fetches such files.",
    ),
];

/// Arguments that Proxmox does not give back, or that belong to another resource here.
const LEFT_BEHIND: [(&str, &str); 10] = [
    ("clone", "`clone.vm_id`"),
    ("clone_id", "`clone.vm_id`"),
    ("ostemplate", "`operating_system.template_file_id`"),
    ("template", "`operating_system.template_file_id`"),
    ("cipassword", "`initialization.user_account.password`"),
    ("password", "`initialization.user_account.password`"),
    ("ssh_public_keys", "`initialization.user_account.keys`"),
    ("hastate", "a `proxmox_haresource`"),
    ("hagroup", "a `proxmox_haresource`"),
    ("ssh_user", "a provisioner's `connection`"),
];

pub fn heir(type_name: &str) -> Option<&'static str> {
    match type_name {
        "proxmox_vm_qemu" => Some(VM),
        "proxmox_lxc" | "proxmox_lxc_guest" => Some(CONTAINER),
        "proxmox_pool" => Some(POOL),
        _ => None,
    }
}

pub fn moved(type_name: &str, state: Value) -> Moved {
    Moved {
        provider: String::new(),
        type_name: type_name.into(),
        version: 0,
        state,
        private: Private::default(),
        is_import: false,
    }
}

pub fn find(state: &State, warnings: &mut Diagnostics) -> Vec<Found> {
    let mut found = Vec::new();
    for resource in state.managed() {
        for instance in &resource.instances {
            found.extend(carry(resource, instance, warnings));
        }
    }
    found
}

fn carry(resource: &Resource, instance: &Instance, warnings: &mut Diagnostics) -> Option<Found> {
    let address = resource.address(&instance.index_key);
    let mut leave = |reason: String| {
        warnings.warn("", format!("No block was written for {address}"), reason);
        None
    };
    if let Some((_, fate)) = WITHOUT_HEIR.iter().find(|it| it.0 == resource.type_name) {
        return leave(format!(
            "{fate} So that it is not destroyed, run:\n\n  terraform state rm {}",
            quote(&address)
        ));
    }
    let heir = heir(&resource.type_name)?;
    if resource.module.is_some() {
        return leave(format!(
            "Rewrite it in its module as a {heir}, with a `moved` block beside it."
        ));
    }
    if instance.deposed.is_some() {
        return leave(
            "That is the deposed guest, which the next apply destroys. Apply with Telmate first."
                .into(),
        );
    }
    if instance.status.as_deref() == Some("tainted") {
        let detail = format!(
            "It would be replaced after the move. To keep it, first run:\n\n  terraform untaint {}",
            quote(&address)
        );
        warnings.warn("", format!("The resource {address} is tainted"), detail);
    }
    let state = Value::from(&instance.attributes);
    // `template` is a block in `proxmox_lxc_guest`, and a flag that is carried in `proxmox_lxc`.
    let is_lost = |value: &Value| !value.is_empty() && !value.is_true();
    let lost = LEFT_BEHIND.iter().filter(|it| is_lost(state.get(it.0)));
    let lost = Vec::from_iter(lost.map(|(old, new)| format!("`{old}` (here {new})")));
    if !lost.is_empty() {
        let detail = format!(
            "The guest stays as it is, but a replacement would lack {}.",
            lost.join(", ")
        );
        warnings.warn("", format!("Not all of {address} was carried"), detail);
    }
    let label = match &instance.index_key {
        Json::Null => resource.name.clone(),
        key => {
            let key = Value::from(key).to_string();
            format!(
                "{}_{}",
                resource.name,
                key.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            )
        }
    };
    Some(Found {
        type_name: heir.into(),
        label,
        suffix: String::new(),
        origin: Origin::Moved {
            address,
            type_name: resource.type_name.clone(),
            state,
        },
    })
}
