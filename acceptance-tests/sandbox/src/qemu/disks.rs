//! Resizing and moving a VM's disks, and turning them into a template's.

use super::{
    drive::{Drive, is_drive},
    update::check_digest,
};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    guest::{
        Guest, Kind,
        checks::{refuse_if, root_only},
        disks::{requested_size, storage_of, volumes_in},
    },
    property,
    router::Call,
    storage::split_volid,
    tasks::Task,
};
use serde_json::Value;

type Work = fn(&mut Cluster, &Call, &mut Guest) -> Result<()>;

fn spawn(cluster: &mut Cluster, call: &Call, task: &str, work: Work) -> Result<Value> {
    let (at, caller) = (call.address(Kind::Qemu)?, call.for_task());
    Task::new(&at.node, task, at.vmid)
        .locking(Kind::Qemu, at.vmid)
        .on_end(move |cluster, _| {
            cluster.edit_atomically(&at, |cluster, guest| work(cluster, &caller, guest))
        })
        .spawn(cluster, call)
}

fn named_drive<'a>(call: &'a Call, guest: &Guest) -> Result<(&'a str, Drive)> {
    let key = call.required("disk")?;
    let value = guest
        .get(key)
        .ok_or_else(|| Error::new(format!("disk '{key}' does not exist")))?;
    Ok((key, Drive::read(key, value)))
}

/// Every refusal is the task's.
pub fn resize(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    root_only(call, &["skiplock"])?;
    requested_size(call, 0)?;
    spawn(cluster, call, "resize", |cluster, call, guest| {
        check_digest(call, guest)?;
        guest.check_unlocked_for(call)?;
        let (key, drive) = named_drive(call, guest)?;
        refuse_if(drive.is_cdrom(), "you can't resize a cdrom")?;
        cluster.check_may_allocate(call, split_volid(drive.file())?.0)?;
        let present = cluster.volume(&guest.node, drive.file())?.size;
        let size = requested_size(call, present)?;
        refuse_if(size < present, "shrinking disks is not supported")?;
        if size == present {
            Ok(())
        } else {
            check_writable(cluster, drive.file(), size)?;
            cluster.grow_volume(guest, key, drive.file(), size)
        }
    })
}

/// In a directory, a template's disk is a read-only, immutable file.
fn check_writable(cluster: &Cluster, volid: &str, size: u64) -> Result<()> {
    let (id, name) = split_volid(volid)?;
    let storage = cluster.storage(id)?;
    let (format, preallocation) = if name.ends_with(".qcow2") {
        ("qcow2", "metadata")
    } else {
        ("raw", "off")
    };
    refuse_if(
        storage.kind() == "dir" && cluster.can_link(volid),
        format!(
            "command '/usr/bin/qemu-img resize '--preallocation={preallocation}' -f {format} {} {size}' failed: \
             exit code 1",
            storage.disk_path(name)
        ),
    )
}

pub fn move_disk(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    if call.has("target-vmid") {
        return super::reassign::reassign(cluster, call);
    }
    let missing = || {
        Error::param(
            "storage",
            "both 'storage' and 'target-vmid' missing, either needs to be set",
        )
    };
    cluster.check_may_allocate(call, call.get("storage").ok_or_else(missing)?)?;
    check_move(cluster, call, cluster.guest(&call.address(Kind::Qemu)?)?)?;
    spawn(cluster, call, "qmmove", |cluster, call, guest| {
        let (key, drive) = check_move(cluster, call, guest)?;
        refuse_if(
            key == "tpmstate0" && guest.running,
            "cannot move TPM state while VM is running",
        )
        .and_then(|()| cluster.move_volume(guest, key, drive.file(), call))
        .map_err(|error| error.context("storage migration failed"))
    })
}

fn check_move<'a>(cluster: &Cluster, call: &'a Call, guest: &Guest) -> Result<(&'a str, Drive)> {
    guest.check_unlocked()?;
    property::check_digest(call.get("digest"), &guest.digest())?;
    let ((key, drive), storage) = (named_drive(call, guest)?, call.required("storage")?);
    refuse_if(drive.is_removable(), "you can't move a cdrom")?;
    let volume = cluster.volume(&guest.node, drive.file())?;
    let same_format = call
        .get("format")
        .is_none_or(|format| format == volume.format);
    refuse_if(
        storage_of(&volume.volid) == storage && same_format,
        "you can't move to the same storage with same format",
    )?;
    cluster.storage_on(&guest.node, storage)?;
    cluster.check_holds_images(storage)?;
    refuse_if(
        call.flag("delete") && guest.needs(&volume.volid, key),
        "you can't move a disk with snapshots and delete the source",
    )?;
    Ok((key, drive))
}

pub fn make_template(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_template(call, cluster.guest(&call.address(Kind::Qemu)?)?)?;
    let (at, caller) = (call.address(Kind::Qemu)?, call.for_task());
    Task::new(&at.node, "qmtemplate", at.vmid)
        .locking(Kind::Qemu, at.vmid)
        .on_end(move |cluster, _| cluster.edit(&at, |cluster, vm| convert(cluster, &caller, vm)))
        .spawn(cluster, call)
}

/// A disk that fails leaves a template, with the disks before it renamed.
pub fn convert(cluster: &mut Cluster, call: &Call, guest: &mut Guest) -> Result<()> {
    check_template(call, guest)?;
    guest.set("template", "1");
    for (key, volid) in volumes_in(&guest.config) {
        let chosen = is_drive(&key) && call.get("disk").is_none_or(|disk| disk == key);
        if chosen && !Drive::read(&key, &guest.config[&key]).is_cdrom() {
            let base = cluster.make_base(&guest.node, &volid)?;
            guest.repoint(&key, &base, None);
        }
    }
    Ok(())
}

fn check_template(call: &Call, guest: &Guest) -> Result<()> {
    guest.check_can_become_template()?;
    refuse_if(
        guest.is_on("template") && !call.has("disk"),
        "you can't convert a template to a template",
    )
}
