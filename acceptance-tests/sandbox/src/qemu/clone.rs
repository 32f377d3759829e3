//! Cloning a VM. The new VMID is claimed only inside the task, so two callers can both be given a UPID for it.

use super::{drive::Drive, nic, options::SMBIOS, privileges::Rights};
use crate::{
    cluster::{Cluster, lock_timeout},
    error::{Error, Result, die},
    guest::{
        Address, Guest, Kind,
        checks::{new_vmid, refuse_if},
        disks::{storage_of, volumes_in},
        formats::DNS_NAME,
        types::family,
    },
    property::Properties,
    router::Call,
    tasks::Task,
};
use serde_json::Value;
use uuid::Uuid;

pub fn clone(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let source = call.address(Kind::Qemu)?;
    let new = Address {
        vmid: new_vmid(call, "newid")?,
        ..source.clone()
    };
    call.get("name")
        .map_or(Ok(()), |name| DNS_NAME.check(name))
        .map_err(|problem| Error::param("name", problem))?;
    check(cluster, call, &source, &new)?;
    let newid = new.vmid;
    // Clones of a stopped VM share its lock, and so run side by side.
    let locked = if cluster.is_running(&source) {
        source.vmid
    } else {
        newid
    };
    let task = Task::new(&source.node, "qmclone", source.vmid).locking(Kind::Qemu, locked);
    let (early, late) = (
        (call.for_task(), source.clone(), new.clone()),
        call.for_task(),
    );
    task.on_start(move |cluster, _| claim(cluster, &early.0, &early.1, &early.2))
        .on_end(move |cluster, _| {
            cluster.controls.cloning.remove(&newid);
            let copied = cluster
                .edit_atomically(&new, |cluster, guest| copy(cluster, &late, &source, guest));
            copied.map_err(|error| error.context("clone failed"))?;
            cluster.copy_firewall(source.vmid, newid);
            cluster.join_pool(newid, late.get("pool"));
            Ok(())
        })
        .on_failure(move |cluster| {
            cluster.controls.cloning.remove(&newid);
            cluster.guests.remove(&newid);
        })
        .spawn(cluster, call)
}

fn is_full(call: &Call, source: &Guest) -> bool {
    call.flag_or("full", !source.is_on("template"))
}

/// The drives that get a volume of their own, each with whether it is copied rather than linked.
fn disks(options: &Properties, full: bool) -> Vec<(String, String, bool)> {
    let own = volumes_in(options).into_iter().filter_map(|(key, volid)| {
        let drive = Drive::read(&key, &options[&key]);
        let copied = full || drive.is_cloud_init() || key == "tpmstate0";
        (!drive.is_removable()).then_some((key, volid, copied))
    });
    own.collect()
}

fn check(cluster: &Cluster, call: &Call, source: &Address, new: &Address) -> Result<()> {
    let target = cluster.clone_target(call, Kind::Qemu)?;
    cluster.check_present(source)?;
    let guest = cluster.guest(source)?;
    guest.check_unlocked()?;
    let (options, full) = (guest.options_to_clone(call)?, is_full(call, guest));
    for parameter in ["storage", "format"] {
        refuse_if(
            !full && call.has(parameter),
            format!("parameter '{parameter}' not allowed for linked clones"),
        )?;
    }
    for (key, volid) in volumes_in(&options) {
        if !Drive::read(&key, &options[&key]).is_cdrom() {
            cluster.check_may_allocate(call, call.get("storage").unwrap_or(storage_of(&volid)))?;
        }
    }
    let rights = Rights {
        cluster,
        call,
        vmid: new.vmid,
    };
    options
        .iter()
        .try_for_each(|(key, value)| rights.check_mapping(key, value))?;
    if let Some(target) = target.filter(|_| {
        volumes_in(&options)
            .iter()
            .any(|(_, volid)| !cluster.is_shared(volid))
    }) {
        return die(format!(
            "can't clone VM to node '{target}' (VM uses local storage)"
        ));
    }
    refuse_if(
        cluster.guest(new).is_ok(),
        format!(
            "unable to create VM {}: config file already exists",
            new.vmid
        ),
    )?;
    for (key, volid, copied) in disks(&options, full) {
        let live = guest.running && !call.has("snapname");
        refuse_if(
            full && live && key == "tpmstate0",
            "cannot clone TPM state while VM is running",
        )?;
        refuse_if(
            !copied && !cluster.can_link(&volid),
            format!("Linked clone feature is not supported for '{volid}' ({key})"),
        )?;
    }
    Ok(())
}

fn claim(cluster: &mut Cluster, call: &Call, source: &Address, new: &Address) -> Result<()> {
    let rival = cluster.controls.exclusive_clones
        && cluster
            .controls
            .cloning
            .values()
            .any(|other| *other == source.vmid);
    if rival || cluster.tasks.holds_lock(source.vmid) {
        return Err(lock_timeout(&Kind::Qemu.lock_file(source.vmid)));
    }
    check(cluster, call, source, new)?;
    // The check above sees only this node's VMs. The cluster file system refuses any other holder of the VMID.
    cluster.claim(new, "clone").or_else(|_| {
        let file = format!("/etc/pve/nodes/{}/qemu-server/{}.conf", new.node, new.vmid);
        die(format!(
            "close (rename) atomic file '{file}' failed: File exists"
        ))
    })?;
    cluster.controls.cloning.insert(new.vmid, source.vmid);
    Ok(())
}

fn copy(cluster: &mut Cluster, call: &Call, source: &Address, guest: &mut Guest) -> Result<()> {
    let source = cluster.guest(source)?.clone();
    guest.config = source.options_to_clone(call)?;
    guest.system = source.system.clone();
    for (key, value) in &mut guest.config {
        match family(key) {
            "net" => {
                *value = nic::print(
                    nic::read(value)
                        .into_iter()
                        .filter(|(key, _)| key != "macaddr")
                        .collect(),
                )
            }
            "vmgenid" if value != "0" => *value = Uuid::new_v4().to_string(),
            _ => {}
        }
    }
    let mut smbios = SMBIOS.read(guest.get("smbios1").unwrap_or_default());
    smbios.insert("uuid".to_owned(), Uuid::new_v4().to_string());
    guest.set("smbios1", SMBIOS.print(&smbios));
    let default_name = format!(
        "Copy-of-VM-{}",
        source
            .get("name")
            .map_or(source.vmid.to_string(), str::to_owned)
    );
    guest.set("name", call.get("name").unwrap_or(&default_name));
    if let Some(description) = call.get("description").filter(|text| !text.is_empty()) {
        guest.set("description", description);
    }
    for (key, volid, copied) in disks(&guest.config, is_full(call, &source)) {
        cluster.clone_volume(guest, &key, &volid, copied, call)?;
    }
    if let Some(target) = cluster.clone_target(call, Kind::Qemu)? {
        guest.node = target.to_owned();
    }
    Ok(())
}
