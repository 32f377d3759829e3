//! Handing a disk to another VM, which renames its volume, whoever owned it.

use super::{
    boot,
    drive::{Drive, is_drive},
    update,
};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::{
        Address, Kind,
        checks::{new_vmid, refuse_if},
        config::Changes,
        disks::storage_of,
    },
    property,
    router::Call,
    tasks::{Log, Task},
};
use serde_json::Value;

struct Move {
    source: Address,
    key: String,
    target: Address,
    target_key: String,
}

pub fn reassign(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    if call.has("storage") {
        let problem = "either set 'storage' or 'target-vmid', but not both";
        let problems = ["storage", "target-vmid"].map(|key| (key.to_owned(), problem.to_owned()));
        return Err(Error::params(problems.into()));
    }
    let (source, key) = (call.address(Kind::Qemu)?, call.required("disk")?);
    let (vmid, target_vmid) = (source.vmid, new_vmid(call, "target-vmid")?);
    cluster.check_guest(call, target_vmid, None, &["VM.Config.Disk"])?;
    if vmid == target_vmid {
        return Err(Error::param(
            "target-vmid",
            "must be different than source VMID to reassign disk",
        ));
    }
    let target_key = call.get("target-disk").unwrap_or(key);
    let id = format!("{vmid}-{key}>{target_vmid}-{target_key}");
    let work = Move {
        target: Address {
            vmid: target_vmid,
            ..source.clone()
        },
        source,
        key: key.to_owned(),
        target_key: target_key.to_owned(),
    };
    cluster.check_may_allocate(call, storage_of(work.check(cluster, call)?.file()))?;
    let caller = call.for_task();
    Task::new(call.node(), "qmmove", id)
        .locking(Kind::Qemu, vmid)
        .on_end(move |cluster, log| work.carry_out(cluster, caller, log))
        .spawn(cluster, call)
}

impl Move {
    fn check(&self, cluster: &Cluster, call: &Call) -> Result<Drive> {
        let Self {
            key, target_key, ..
        } = self;
        let (vmid, target_vmid) = (self.source.vmid, self.target.vmid);
        for (noun, vmid) in [("VM", vmid), ("target VM", target_vmid)] {
            refuse_if(
                !cluster.guests.contains_key(&vmid),
                format!("could not find {noun} {vmid}"),
            )?;
        }
        let (source, target) = (cluster.guest(&self.source)?, cluster.guest(&self.target)?);
        for (guest, digest) in [(source, "digest"), (target, "target-digest")] {
            guest.check_unlocked()?;
            refuse_if(
                guest.is_on("template"),
                "Can't move disks from or to template VMs",
            )?;
            property::check_digest(call.get(digest), &guest.digest())
                .map_err(|error| error.context(&format!("VM {}", guest.vmid)))?;
        }
        let Some(drive) = source.get(key).map(|value| Drive::read(key, value)) else {
            return die(format!("Disk '{key}' for VM '{vmid}' does not exist"));
        };
        refuse_if(
            target.get(target_key).is_some(),
            format!("Target disk key '{target_key}' is already in use for VM '{target_vmid}'"),
        )?;
        refuse_if(
            drive.is_removable(),
            "CD drive contents can't be moved to another VM",
        )?;
        refuse_if(
            source.needs(drive.file(), key),
            "Can't move disk used by a snapshot to another VM",
        )?;
        refuse_if(
            source.running && is_drive(key),
            "Cannot move disk to another VM while the source VM is running - detach first",
        )?;
        Ok(drive)
    }

    fn carry_out(self, cluster: &mut Cluster, mut caller: Call, log: &mut Log) -> Result<()> {
        let mut drive = self.check(cluster, &caller)?;
        let volid = cluster.rename_volume(&self.source.node, drive.file(), self.target.vmid)?;
        cluster.edit(&self.source, |_, guest| {
            let mut order = boot::boot_order(guest);
            if order.contains(&self.key) {
                order.retain(|device| *device != self.key);
                guest.set("boot", boot::print_order(&order));
            }
            guest.config.remove(&self.key);
            Ok(())
        })?;
        // The rest is an ordinary update, which must not take the source's digest for the target's.
        caller.params = Default::default();
        cluster.edit(&self.target, |cluster, guest| {
            if !is_drive(&self.target_key) {
                guest.set(&self.target_key, volid);
                return Ok(());
            }
            drive.set("file", volid);
            let set = [(self.target_key, drive.print())].into();
            update::apply(
                cluster,
                &caller,
                guest,
                Changes::new(Kind::Qemu, set, &[], &[])?,
                log,
            )
        })
    }
}
