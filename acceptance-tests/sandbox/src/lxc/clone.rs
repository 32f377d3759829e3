//! Cloning a container. The source has `lock: disk` throughout, so a second clone of it fails at once.

use super::{
    options::NIC,
    update::complete_nic,
    volumes::{check_holds_containers, mounts},
};
use crate::{
    cluster::Cluster,
    error::Result,
    guest::{
        Address, Guest, Kind,
        checks::{new_vmid, refuse_if},
        disks::storage_of,
        types::family,
    },
    router::Call,
    tasks::Task,
};
use serde_json::Value;

pub fn clone(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let at = call.address(Kind::Lxc)?;
    let new = Address {
        vmid: new_vmid(call, "newid")?,
        ..at.clone()
    };
    let (vmid, newid, caller) = (at.vmid, new.vmid, call.for_task());
    let target = cluster.clone_target(call, Kind::Lxc)?.map(str::to_owned);
    cluster.lock_guest(call, Kind::Lxc, vmid)?;
    let source = cluster.guest(&at)?.clone();
    source.check_unlocked()?;
    cluster.check_vmid_unused(newid)?;
    let full = call.flag_or("full", !source.is_on("template"));
    check(cluster, call, &source, full, target.as_deref())?;
    cluster.claim(&new, "create")?;
    cluster
        .guests
        .entry(vmid)
        .and_modify(|source| source.set("lock", "disk"));
    Task::new(&at.node, "vzclone", vmid)
        .on_end(move |cluster, _| {
            cluster.clear_lock(vmid);
            let copied = cluster.edit_atomically(&new, |cluster, guest| {
                copy(cluster, &caller, source, guest, full)?;
                guest.node = target.unwrap_or(at.node);
                Ok(())
            });
            copied.map_err(|error| error.context("clone failed"))?;
            cluster.copy_firewall(vmid, newid);
            cluster.join_pool(newid, caller.get("pool"));
            Ok(())
        })
        .on_failure(move |cluster| {
            cluster.clear_lock(vmid);
            cluster.guests.remove(&newid);
        })
        .spawn(cluster, call)
}

fn check(
    cluster: &Cluster,
    call: &Call,
    source: &Guest,
    full: bool,
    target: Option<&str>,
) -> Result<()> {
    refuse_if(
        !full && call.has("storage"),
        "parameter 'storage' not allowed for linked clones",
    )?;
    let options = source.options_to_clone(call)?;
    for (key, mount) in mounts(&options) {
        refuse_if(
            !mount.is_volume(),
            format!("unable to clone mountpoint '{key}' (type {})", mount.kind()),
        )?;
        let volid = mount.volume();
        let storage = call.get("storage").unwrap_or(storage_of(volid));
        cluster.check_may_allocate(call, storage)?;
        let live = source.running && !call.has("snapname");
        refuse_if(
            full && live,
            "Full clone of a running container is only possible from a snapshot",
        )?;
        // In a directory a linked clone is a qcow2 file, which a container cannot use.
        let home = cluster.storage(storage_of(volid))?;
        let needs_qcow2 = home.is_file_based() && home.kind() != "btrfs";
        refuse_if(
            !full && (needs_qcow2 || !cluster.can_link(volid)),
            format!("Linked clone feature for '{volid}' is not available"),
        )?;
        if let Some(target) = target {
            let local = !cluster.storage(storage)?.is_shared();
            refuse_if(
                local,
                format!("can't clone CT to node '{target}' (CT uses local storage)"),
            )?;
        }
    }
    let mut nics = options.iter().filter(|(key, _)| family(key) == "net");
    nics.try_for_each(|(_, nic)| cluster.check_bridge_access(call, &NIC.read(nic)))
}

fn copy(
    cluster: &mut Cluster,
    call: &Call,
    source: Guest,
    guest: &mut Guest,
    full: bool,
) -> Result<()> {
    guest.config = source.options_to_clone(call)?;
    guest.system = source.system;
    for (_, nic) in guest
        .config
        .iter_mut()
        .filter(|(key, _)| family(key) == "net")
    {
        *nic = complete_nic(
            NIC.read(nic)
                .into_iter()
                .filter(|(key, _)| key != "hwaddr")
                .collect(),
        );
    }
    for key in ["hostname", "description"] {
        if let Some(value) = call.get(key).filter(|value| !value.is_empty()) {
            guest.set(key, value);
        }
    }
    call.get("storage")
        .map_or(Ok(()), |storage| check_holds_containers(cluster, storage))?;
    // Proxmox takes the volumes in the order of a hash, so `rootfs` need not be disk 0.
    mounts(&guest.config)
        .iter()
        .rev()
        .try_for_each(|(key, mount)| cluster.clone_volume(guest, key, mount.volume(), full, call))
}
