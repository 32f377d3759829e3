//! Whether a guest's storages let it be snapshotted, cloned with links or copied.

use super::{
    Kind,
    disks::{storage_of, volume_in, volumes_in},
    types::{family, has_word},
};
use crate::{
    cluster::Cluster, error::Result, params::split_list, property::Properties, router::Call,
};
use serde_json::{Value, json};

/// Whether an option is a disk or a mount point, be it of the host. A CD-ROM or the cloud-init drive is not.
pub fn is_disk(key: &str, value: &str) -> bool {
    has_word(
        "ide sata scsi virtio efidisk tpmstate rootfs mp",
        family(key),
    ) && !value.contains("media=cdrom")
}

impl Cluster {
    /// One disk that lacks the feature is enough. A borrowed one counts like any other, and a path of the host has none.
    pub fn has_feature(
        &self,
        kind: Kind,
        options: &Properties,
        feature: &str,
        of_snapshot: bool,
    ) -> Result<bool> {
        for (key, value) in options.iter().filter(|(key, value)| is_disk(key, value)) {
            let Some(volid) = volume_in(key, value) else {
                return Ok(false);
            };
            let storage = self.storage(storage_of(&volid))?;
            let (is_base, is_qcow2) = (self.can_link(&volid), volid.ends_with(".qcow2"));
            let has_snapshots = is_qcow2 || has_word("btrfs lvmthin rbd zfspool", storage.kind());
            let able = match (feature, of_snapshot) {
                ("snapshot", false) => has_snapshots && !is_base,
                ("snapshot", true) => has_snapshots && storage.kind() != "lvmthin",
                // A link to a file is a qcow2 image, which a container cannot use.
                ("clone", false) => is_base && !(kind == Kind::Lxc && storage.is_file_based()),
                ("clone", true) => has_word("btrfs lvmthin rbd", storage.kind()),
                (_, false) => true,
                (_, true) => has_snapshots && storage.kind() != "zfspool",
            };
            if !able {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub fn read(cluster: &Cluster, call: &Call, kind: Kind) -> Result<Value> {
    let (guest, snapshot) = (cluster.guest(&call.address(kind)?)?, call.get("snapname"));
    let options = snapshot.map_or(Ok(&guest.config), |name| guest.snapshot(name))?;
    let able = cluster.has_feature(kind, options, call.required("feature")?, snapshot.is_some())?;
    let mut reply = json!({ "hasFeature": u8::from(able) });
    if kind == Kind::Qemu {
        let mut nodes: Vec<&str> = cluster.nodes.keys().map(String::as_str).collect();
        let drives = volumes_in(options).into_iter();
        for (_, volid) in drives.filter(|(key, _)| !has_word("unused vmstate", family(key))) {
            let storage = cluster.storage(storage_of(&volid))?;
            // A storage that names its nodes counts on all of them, even if it is not shared.
            let named = !split_list(storage.setting("nodes")).is_empty();
            nodes.retain(|node| {
                cluster.storage_on(node, &storage.id).is_ok()
                    && (named || storage.is_shared() || *node == guest.node)
            });
        }
        reply["nodes"] = nodes.into();
    }
    Ok(reply)
}
