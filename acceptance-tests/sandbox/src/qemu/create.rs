//! Creating a VM from nothing, and the checks that a restore shares.

use super::{
    boot, drive::is_drive, privileges::Rights, restore, update::requested_options, volumes,
};
use crate::{
    cluster::{Cluster, now},
    error::{Error, Result, die},
    guest::{Address, Guest, Kind, checks::new_vmid, power::spawn_start},
    property::Properties,
    router::Call,
    tasks::Task,
};
use serde_json::Value;
use uuid::Uuid;

const NOT_OPTIONS: &[&str] = &[
    "archive",
    "bwlimit",
    "force",
    "import-working-storage",
    "pool",
    "start",
    "storage",
    "unique",
];

pub fn create(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let at = Address {
        kind: Kind::Qemu,
        node: call.node().to_owned(),
        vmid: new_vmid(call, "vmid")?,
    };
    let vmid = at.vmid;
    if call.has("ha-managed") {
        return die("the sandbox does not support 'ha-managed'");
    }
    let options = requested_options(call, NOT_OPTIONS)?;
    let rights = Rights {
        cluster,
        call,
        vmid,
    };
    cluster.check_may_create(call, vmid)?;
    if call.flag("start") && !cluster.is_pve8() {
        rights.need(&["VM.PowerMgmt"])?;
    }
    let archive = call.text("archive");
    if let Some(archive) = &archive {
        restore::check_request(cluster, call, &at, archive)?;
    }
    volumes::check_drives(cluster, call, vmid, &options)?;
    for (key, value) in &options {
        rights.check_key(key)?;
        rights.check_device(key, value)?;
    }
    if let Some(archive) = archive {
        return restore::spawn(cluster, call, at, archive, options);
    }
    let failed = move |error| Error::new(format!("unable to create VM {vmid} - {error}"));
    cluster.claim(&at, "create").map_err(failed)?;
    let caller = call.for_task();
    Task::new(&at.node, "qmcreate", vmid)
        .locking(Kind::Qemu, vmid)
        .on_end(move |cluster, _| {
            cluster
                .edit_atomically(&at, |cluster, guest| {
                    build(cluster, &caller, guest, options)
                })
                .map_err(failed)?;
            cluster.join_pool(vmid, caller.get("pool"));
            if caller.flag("start") {
                spawn_start(cluster, &caller, at)?;
            }
            Ok(())
        })
        .on_failure(move |cluster| drop(cluster.guests.remove(&vmid)))
        .spawn(cluster, call)
}

fn build(cluster: &mut Cluster, call: &Call, guest: &mut Guest, options: Properties) -> Result<()> {
    guest.config.clone_from(&options);
    for (key, value) in options.iter().filter(|(key, _)| is_drive(key)) {
        let stored = volumes::realize(cluster, guest, key, value)?;
        guest.set(key, stored);
    }
    guest.set(
        "meta",
        format!(
            "creation-qemu={},ctime={}",
            boot::qemu_version(cluster),
            now()
        ),
    );
    if guest.get("boot").is_none() {
        guest.set("boot", boot::print_order(&boot::default_order(guest)));
    }
    if guest.get("smbios1").is_none() {
        guest.set("smbios1", format!("uuid={}", Uuid::new_v4()));
    }
    if guest.get("vmgenid").is_none() && guest.get("arch") != Some("aarch64") {
        guest.set("vmgenid", Uuid::new_v4().to_string());
    }
    if let Some(machine) = boot::pinned_machine(cluster, guest.get("machine"), guest.get("ostype"))?
    {
        guest.set("machine", machine);
    }
    if let Some(tags) = guest.get("tags").filter(|_| !cluster.is_pve8()) {
        Rights {
            cluster,
            call,
            vmid: guest.vmid,
        }
        .check_tags()?;
        guest.set("tags", cluster.unique_tags(tags));
    }
    Ok(())
}
