//! Destroying a guest with the volumes that it owns.

use super::{
    Address, Kind,
    checks::{refuse_if, root_only},
    disks::{storage_of, volumes_in},
    types::family,
};
use crate::{
    cluster::Cluster,
    error::Result,
    router::Call,
    tasks::{Log, Task},
};
use serde_json::Value;

pub fn destroy(cluster: &mut Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let at = call.address(kind)?;
    root_only(call, &["skiplock"])?;
    check_early(cluster, call, &at)?;
    let caller = call.for_task();
    Task::new(&at.node, &kind.task("destroy"), at.vmid)
        .locking(kind, at.vmid)
        .on_end(move |cluster, log| remove(cluster, &caller, &at, log))
        .spawn(cluster, call)
}

fn check_early(cluster: &Cluster, call: &Call, at: &Address) -> Result<()> {
    let (guest, vmid, noun) = (cluster.guest(at)?, at.vmid, at.kind.noun());
    guest.check_unprotected(&format!("can't remove {noun} {vmid}"))?;
    if at.kind == Kind::Lxc {
        guest.check_unlocked()?;
    }
    refuse_if(
        cluster.ha_state(vmid).is_some() && !call.flag("purge"),
        format!(
            "unable to remove {noun} {vmid} - used in HA resources and purge parameter not set."
        ),
    )?;
    if !call.flag("purge") {
        cluster.check_not_replicated(vmid)?;
    }
    match at.kind {
        Kind::Qemu => refuse_if(
            guest.running,
            format!("VM {vmid} is running - destroy failed"),
        ),
        Kind::Lxc => refuse_if(
            guest.running && !call.flag("force"),
            format!("unable to destroy CT {vmid} - container is running"),
        ),
    }
}

fn remove(cluster: &mut Cluster, call: &Call, at: &Address, log: &mut Log) -> Result<()> {
    check_early(cluster, call, at)?;
    let guest = cluster.guest(at)?;
    if guest.get("lock") != Some("suspended") {
        guest.check_unlocked_for(call)?;
    }
    let mut referenced: Vec<_> = [&guest.config, &guest.pending]
        .into_iter()
        .flat_map(volumes_in)
        .collect();
    referenced.sort_by_key(|(key, _)| {
        let families = "ide scsi virtio sata efidisk tpmstate rootfs mp unused";
        (
            families.split(' ').position(|name| name == family(key)),
            key.len(),
        )
    });
    // Of what only a snapshot refers to, its saved memory goes, and a disk stays unless it goes as a stray.
    let memories = guest
        .snapshots
        .values()
        .filter_map(|options| options.get("vmstate").cloned());
    let referenced = referenced.into_iter().map(|(_, volid)| volid);
    let referenced: Vec<_> = referenced.chain(memories).collect();
    if at.kind == Kind::Qemu && guest.is_on("template") {
        for volid in &referenced {
            refuse_if(
                cluster.is_base_in_use(&at.node, volid),
                format!("base volume '{volid}' is still in use by linked cloned"),
            )?;
        }
    }
    // Nothing asks whether another guest refers to a volume.
    for volid in &referenced {
        if let (Err(error), Kind::Qemu) = (cluster.content_of(volid), at.kind) {
            log.warn(format!(
                "failed to get path and owner of volume '{volid}': {error}"
            ));
        } else if cluster.owner_of(volid) == Some(at.vmid) {
            match (cluster.free_volume(&at.node, volid), at.kind) {
                (Err(error), Kind::Qemu) => log.warn(format!(
                    "Could not remove disk '{volid}', check manually: {error}"
                )),
                (outcome, _) => outcome?,
            }
        }
    }
    if call.flag("destroy-unreferenced-disks") {
        for volid in strays(cluster, at) {
            if let Err(error) = cluster.free_volume(&at.node, &volid) {
                log.warn(error);
            }
        }
    }
    if call.flag("purge") {
        cluster.purge_jobs(at.vmid);
        cluster.purge_ha(at.vmid);
    }
    cluster.remove_guest(at.vmid);
    Ok(())
}

/// The volumes with the guest's id, on the storages of its node that hold disks of its kind.
pub fn strays(cluster: &Cluster, at: &Address) -> Vec<String> {
    let is_searched = |volid| {
        let storage = cluster.storage_on(&at.node, storage_of(volid));
        storage.is_ok_and(|storage| storage.holds(at.kind.pick("images", "rootdir")))
    };
    let strays = cluster.volumes.iter().filter(|volume| {
        volume.owner == Some(at.vmid)
            && volume.node.as_ref().is_none_or(|node| *node == at.node)
            && is_searched(&volume.volid)
    });
    strays.map(|volume| volume.volid.clone()).collect()
}
