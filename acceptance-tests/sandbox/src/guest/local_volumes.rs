//! The volumes that a migration has to copy: which of them forbid it, and what the rest are called afterwards.

use super::{
    Guest, Kind,
    checks::refuse_if,
    disks::{storage_of, volumes_in},
    types::family,
};
use crate::{
    cluster::Cluster,
    error::{Result, die},
};
use std::collections::BTreeSet;

impl Guest {
    /// Every volume that the options, the pending changes or a snapshot refer to.
    pub fn all_volumes(&self) -> BTreeSet<String> {
        let sections = [&self.config, &self.pending]
            .into_iter()
            .chain(self.snapshots.values());
        let volids = sections.flat_map(volumes_in).map(|(_, volid)| volid);
        volids
            .filter(|volid| super::disks::new_volume(volid).is_none())
            .collect()
    }

    /// Whether the volume is a disk of the running guest, and not only listed or kept by a snapshot.
    fn has_open(&self, volid: &str) -> bool {
        let is_disk = |key: &str| {
            !matches!(family(key), "unused" | "tpmstate")
                && !self.config[key].contains("media=cdrom")
        };
        let attached = volumes_in(&self.config);
        self.running && attached.iter().any(|(key, it)| it == volid && is_disk(key))
    }

    /// Another guest that refers to the volume is not told.
    fn follow_rename(&mut self, old: &str, new: &str) {
        let sections = [&mut self.config, &mut self.pending]
            .into_iter()
            .chain(self.snapshots.values_mut());
        for section in sections {
            for (key, _) in volumes_in(section).iter().filter(|(_, it)| it == old) {
                let value = section[key].replacen(old, new, 1);
                section.insert(key.clone(), value);
            }
        }
    }
}

impl Cluster {
    fn local_volumes_of(&self, guest: &Guest) -> BTreeSet<String> {
        let mut volumes = guest.all_volumes();
        volumes.retain(|volid| !self.is_shared(volid));
        volumes
    }

    /// Whether a storage of the target node takes the volume.
    pub fn check_takes(&self, node: &str, id: &str, guest: &Guest, volid: &str) -> Result<()> {
        let storage = self.storage_on(node, id)?;
        let content = guest.kind.pick(self.content_of(volid)?, "rootdir");
        refuse_if(
            !storage.holds(content),
            format!("{volid}: content type '{content}' is not available on storage '{id}'"),
        )
    }

    pub fn check_volumes_can_leave(&self, guest: &Guest, target: &str) -> Result<()> {
        self.local_volumes_of(guest)
            .iter()
            .try_for_each(|volid| match guest.kind {
                Kind::Qemu => self.check_disk_can_leave(guest, volid, target),
                Kind::Lxc => self.check_mount_can_leave(guest, volid),
            })
    }

    fn check_disk_can_leave(&self, guest: &Guest, volid: &str, target: &str) -> Result<()> {
        let volume = self.volume(&guest.node, volid)?;
        let storage = self.storage(storage_of(volid))?;
        let refuse = |why: &str| die(format!("can't migrate local disk '{volid}': {why}"));
        let has_snapshots = guest.is_in_snapshot(volid)
            && !volid.contains("-cloudinit")
            && !volid.contains("-state-");
        let is_replicated =
            storage.kind() == "zfspool" && self.is_replicated_to(guest.vmid, target);
        let snapshots_travel = match (storage.kind(), volume.format.as_str()) {
            ("zfspool", _) | ("btrfs", "raw") => true,
            (_, format) => format == "qcow2" && storage.setting("snapshot-as-volume-chain") != "1",
        };
        match (volume.owner, volume.parent) {
            (None, _) => refuse("local cdrom image"),
            (Some(owner), _) if owner != guest.vmid => {
                refuse(&format!("owned by other VM (owner = VM {owner})"))
            }
            _ if has_snapshots && guest.running && !is_replicated => {
                refuse("online storage migration not possible if non-replicated snapshot exists")
            }
            _ if has_snapshots && !snapshots_travel => refuse("non-migratable snapshot exists"),
            _ if self.is_base_in_use(&guest.node, volid) => refuse("referenced by linked clone(s)"),
            (_, Some(base)) => die(format!(
                "can't migrate '{volid}' as it's a clone of '{base}'"
            )),
            _ => Ok(()),
        }
    }

    /// Nothing here asks whether a template has linked clones.
    fn check_mount_can_leave(&self, guest: &Guest, volid: &str) -> Result<()> {
        let volume = self.volume(&guest.node, volid)?;
        let snapshots_travel =
            matches!(self.storage(storage_of(volid))?.kind(), "zfspool" | "btrfs");
        let refuse = |why: &str| die(format!("can't migrate local volume '{volid}': {why}"));
        match (volume.owner, volume.parent) {
            (Some(owner), _) if owner != guest.vmid => {
                refuse(&format!("owned by other guest (owner = {owner})"))
            }
            _ if guest.is_in_snapshot(volid) && !snapshots_travel => {
                refuse("non-migratable snapshot exists")
            }
            (_, Some(base)) => refuse(&format!("clone of '{base}'")),
            _ => Ok(()),
        }
    }

    /// Brings the local volumes from `source` to the node that `guest` is on by now.
    pub fn bring_volumes(
        &mut self,
        guest: &mut Guest,
        source: &str,
        storage_for: impl Fn(&str) -> String,
    ) -> Result<()> {
        // A live migration allocates afresh, in the order of the drives, so disks can come out with each other's
        // numbers. It does so after it has copied the others.
        let (open, mut volids): (Vec<_>, Vec<_>) = self
            .local_volumes_of(guest)
            .into_iter()
            .partition(|volid| guest.has_open(volid));
        for (_, volid) in volumes_in(&guest.config) {
            if open.contains(&volid) && !volids.contains(&volid) {
                volids.push(volid);
            }
        }
        let mut renamed = Vec::new();
        for volid in volids {
            let (volume, storage) = (self.volume(source, &volid)?, storage_for(&volid));
            let keeps_name = !open.contains(&volid)
                && storage == storage_of(&volid)
                && self.volume(&guest.node, &volid).is_err();
            if keeps_name {
                let node = Some(guest.node.clone());
                self.volumes.push(crate::Volume { node, ..volume });
            } else {
                let copy = self.transfer_volume(guest, &volume, &storage, None)?;
                renamed.push((volid.clone(), copy.volid));
            }
            // A base that is in use stays behind as well, which Proxmox only logs.
            if !self.is_base_in_use(source, &volid) {
                self.free_volume(source, &volid)?;
            }
        }
        // In two rounds, since one disk may take the name that another had.
        for (index, (old, _)) in renamed.iter().enumerate() {
            guest.follow_rename(old, &format!("renaming:disk-{index}"));
        }
        for (index, (_, new)) in renamed.iter().enumerate() {
            guest.follow_rename(&format!("renaming:disk-{index}"), new);
        }
        Ok(())
    }
}
