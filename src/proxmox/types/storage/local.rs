//! Storages on a node's own disks: a directory, LVM, thin LVM and ZFS.

use tfplugin::Attr;

use super::definition::{
    ANY_CONTENT, DISKS, backups, common, definition, directories, fixed, may_be_shared,
    preallocation,
};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::{Names, Object};

pub fn directory() -> Object {
    let doc = "A directory of the nodes as a storage. Destroying this leaves the files.";
    definition(Names::Both("storage_directory"), "dir", doc, || {
        let path = fixed("path", "path", "The directory.")
            .matching(
                "/[-/A-Za-z0-9_.@]*",
                "an absolute path of letters, digits and `-_.@`",
            )
            .normalized(|path| {
                let steps = path.text().split('/').filter(|it| !["", "."].contains(it));
                format!("/{}", Vec::from_iter(steps).join("/")).into()
            });
        let doc = "Whether all nodes see the same files there. As in bpg/proxmox it is true unless you say otherwise; set false for a node's own disk.";
        let own = vec![path, preallocation(), backups()];
        [
            may_be_shared(common(ANY_CONTENT), true, doc),
            directories(),
            own,
        ]
        .concat()
    })
}

fn lvm_name(name: &'static str, key: &'static str, doc: &'static str) -> Attr {
    fixed(name, key, doc).matching("[A-Za-z0-9][A-Za-z0-9_.+-]*[A-Za-z0-9]", "a name in LVM")
}

pub fn lvm() -> Object {
    let doc = "A volume group as a storage. Destroying this leaves the volumes.";
    definition(Names::Both("storage_lvm"), "lvm", doc, || {
        let wipe = Attr::bool(
            "wipe_removed_volumes",
            "Whether a removed volume is overwritten with zeros.",
        );
        let own = vec![
            lvm_name(
                "volume_group",
                "vgname",
                "The volume group, which must exist.",
            ),
            wipe.computed().default(false).key("saferemove"),
        ];
        [
            may_be_shared(
                common(DISKS),
                false,
                "Whether all nodes see the same disks.",
            ),
            own,
        ]
        .concat()
    })
}

pub fn thin_lvm() -> Object {
    let doc = "A thin pool of LVM as a storage. Destroying this leaves the volumes.";
    definition(Names::Both("storage_lvmthin"), "lvmthin", doc, || {
        let own = vec![
            lvm_name("volume_group", "vgname", "The volume group."),
            lvm_name(
                "thin_pool",
                "thinpool",
                "The thin pool in it, which must exist.",
            ),
        ];
        [common(DISKS), own].concat()
    })
}

pub fn zfs() -> Object {
    let doc = "A ZFS pool or dataset as a storage. Destroying this leaves the volumes.";
    definition(Names::Both("storage_zfspool"), "zfspool", doc, || {
        let thin = Attr::bool("thin_provision", "Whether new volumes reserve no space.");
        let own = vec![
            fixed("zfs_pool", "pool", "The pool or dataset, which must exist.")
                .matching(r"[A-Za-z][A-Za-z0-9_.:/-]*", "a name in ZFS"),
            thin.normalized(|on| on.is_true().then_some(true).into())
                .key("sparse"),
            Attr::string("blocksize", "The block size of new disks, such as `16k`.")
                .matching("([1-9][0-9]*[kKmM]?)?", "a size such as `16k`")
                .key("blocksize"),
        ];
        [common(DISKS), own].concat()
    })
}
