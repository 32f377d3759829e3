//! A guest of Telmate/proxmox that is `moved` here. Only its id is carried over, as by an import,
//! since Telmate's states of all releases differ under one schema version.

use anyhow::{Context, Result};
use pve::guest::{Guest, Kind};
use tfplugin::{Moved, Value};

pub fn take_over(kind: Kind, source: &mut Moved) -> Result<Option<Value>> {
    let types: &[&str] = match kind {
        Kind::Qemu => &["proxmox_vm_qemu"],
        Kind::Lxc => &["proxmox_lxc", "proxmox_lxc_guest"],
    };
    if !types.contains(&source.type_name.as_str()) {
        return Ok(None);
    }
    let (id, between) = (
        source.state.get("id").text(),
        format!("/{}/", kind.segment()),
    );
    let (node, vmid) = (id.split_once(&between))
        .with_context(|| format!("its id {id:?} is not <node>{between}<vmid>"))?;
    let guest = Guest::parse(kind, vmid)?;
    let mut state = Value::object([
        ("id", guest.vmid.to_string().into()),
        ("node_name", node.into()),
    ]);
    // It tells the VM from a stranger that has its id by now.
    if let (Kind::Qemu, Some(uuid)) = (kind, source.state.at("smbios.0.uuid").filled()) {
        state.set("smbios_uuid", uuid);
    }
    source.is_import = true;
    Ok(Some(state))
}
