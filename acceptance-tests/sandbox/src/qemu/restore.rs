//! Creating a VM from a backup.

use super::{
    disks::convert,
    drive::{Drive, is_drive},
    nic,
    options::SMBIOS,
    privileges::Rights,
};
use crate::{
    backup::Archive,
    cluster::Cluster,
    error::{Error, Result},
    guest::{
        Address, Guest, Kind, checks::refuse_if, destroy::strays, disks::volumes_in,
        power::spawn_start, types::family,
    },
    property::Properties,
    router::Call,
    storage::Volume,
    tasks::Task,
};
use serde_json::Value;
use uuid::Uuid;

pub fn check_request(cluster: &Cluster, call: &Call, at: &Address, archive: &str) -> Result<()> {
    if let Some(storage) = call.get("storage") {
        cluster.check_may_allocate(call, storage)?;
    }
    if let Some(key) = call.params.0.keys().find(|key| is_drive(key)) {
        return Err(Error::param(key, "option conflicts with option 'archive'"));
    }
    cluster.check_archive_access(call, Some(at.vmid), archive)?;
    cluster.volume(&at.node, archive)?;
    refuse_if(
        call.flag("force") && cluster.guest(at).is_ok(),
        "the sandbox does not restore over an existing guest",
    )
}

/// Unlike a failed create, a failed restore leaves a VM behind: an empty one, in no pool.
pub fn spawn(
    cluster: &mut Cluster,
    call: &Call,
    at: Address,
    archive: String,
    options: Properties,
) -> Result<Value> {
    let (vmid, caller) = (at.vmid, call.for_task());
    cluster
        .claim(&at, "create")
        .map_err(|error| Error::new(format!("unable to restore VM {vmid} - {error}")))?;
    Task::new(&at.node, "qmrestore", vmid)
        .locking(Kind::Qemu, vmid)
        .on_end(move |cluster, _| {
            let archive = cluster.open_archive(&at.node, &archive)?;
            cluster.edit_atomically(&at, |cluster, guest| {
                build(cluster, &caller, guest, &archive, options)
            })?;
            cluster.join_pool(vmid, caller.get("pool"));
            if caller.flag("start") {
                spawn_start(cluster, &caller, at)?;
            }
            Ok(())
        })
        .on_failure(move |cluster| cluster.clear_lock(vmid))
        .spawn(cluster, call)
}

fn build(
    cluster: &mut Cluster,
    call: &Call,
    guest: &mut Guest,
    archive: &Archive,
    options: Properties,
) -> Result<()> {
    refuse_if(
        archive.kind != Kind::Qemu,
        format!(
            "ERROR: file '{}' does not look like a QemuServer vzdump backup",
            archive.path()
        ),
    )?;
    guest.config.clone_from(&archive.config);
    guest.renew_generation();
    for (key, value) in &archive.config {
        match family(key) {
            "net" if call.flag("unique") => {
                let mut device = nic::read(value);
                device.remove("macaddr");
                guest.set(key, nic::print(device));
            }
            "smbios" if call.flag("unique") => {
                let mut smbios = SMBIOS.read(value);
                smbios.insert("uuid".to_owned(), Uuid::new_v4().to_string());
                guest.set(key, SMBIOS.print(&smbios));
            }
            _ if is_drive(key) => restore_drive(cluster, call, guest, archive, key)?,
            _ => {}
        }
    }
    // Each replaces the archive's whole value, and none is brought into normal form.
    guest.config.extend(options);
    let rights = Rights {
        cluster,
        call,
        vmid: guest.vmid,
    };
    for (key, value) in &guest.config {
        rights.check_mapping(key, value)?;
    }
    // The rescan at the end adopts every other volume that carries the id.
    let attached = volumes_in(&guest.config);
    for volid in strays(cluster, &call.address(Kind::Qemu)?) {
        if !volid.contains("-state-") && attached.iter().all(|(_, it)| *it != volid) {
            guest.keep_unused(&volid);
        }
    }
    if guest.is_on("template") {
        guest.config.remove("template");
        convert(cluster, call, guest)?;
    }
    archive.unpack(cluster, guest);
    Ok(())
}

/// A drive that the archive lacks for another reason than `backup=0` goes on naming the original's volume.
fn restore_drive(
    cluster: &mut Cluster,
    call: &Call,
    guest: &mut Guest,
    archive: &Archive,
    key: &str,
) -> Result<()> {
    let value = &archive.config[key];
    let drive = Drive::read(key, value);
    if drive.get("backup") == Some("0") {
        // Its line is commented out, and a comment is part of the description.
        guest.config.remove(key);
        let before = guest.get("description").map(|text| format!("{text}\n"));
        guest.set(
            "description",
            format!("{}{key}: {value}", before.unwrap_or_default()),
        );
        return Ok(());
    }
    let blank = drive
        .is_cloud_init()
        .then(|| Volume::blank_cloud_init(drive.file()));
    let Some(disk) = archive.disks.get(key).or(blank.as_ref()) else {
        return Ok(());
    };
    let storage = call.get("storage").unwrap_or(disk.storage());
    refuse_if(
        !cluster.storage(storage)?.holds("images"),
        format!("Content type 'images' is not available on storage '{storage}'"),
    )?;
    cluster.check_may_allocate(call, storage)?;
    let copy = cluster.transfer_volume(guest, disk, storage, None)?;
    guest.repoint(key, &copy.volid, blank.is_none().then_some(copy.size));
    Ok(())
}
