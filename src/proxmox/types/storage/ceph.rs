//! `proxmox_storage_rbd` and `_cephfs`, on the cluster's own Ceph.

use tfplugin::Attr;

use super::definition::{DISKS, backups, common, definition, directories, mount_options};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::{Names, Object};

/// Another value would show the guests other data under the same volume ids.
fn place(name: &'static str, key: &'static str, doc: &'static str) -> Attr {
    let place = Attr::string(name, doc).replaces().key(key);
    place.matching("[!-~]+", "ASCII, without spaces")
}

pub fn rbd() -> Object {
    let doc = "A pool of the cluster's own Ceph as a storage for disks. Destroying this leaves the images in the pool.";
    definition(Names::Short("storage_rbd"), "rbd", doc, || {
        let own = vec![
            place("pool", "pool", "The pool of the images.")
                .required()
                .absent("rbd")
                .explicit(),
            place(
                "data_pool",
                "data-pool",
                "An erasure-coded pool that takes the images' data.",
            ),
            place(
                "namespace",
                "namespace",
                "The namespace in the pool, which must exist.",
            ),
            Attr::bool(
                "krbd",
                "Whether VMs too reach their images through the kernel.",
            )
            .computed()
            .default(false)
            .key("krbd"),
        ];
        [common(DISKS), own].concat()
    })
}

pub fn cephfs() -> Object {
    let doc = "A file system of the cluster's own Ceph as a storage. Destroying this leaves its files, and leaves it mounted.";
    definition(Names::Short("storage_cephfs"), "cephfs", doc, || {
        let own = vec![
            place(
                "fs_name",
                "fs-name",
                "The file system; else Ceph's default one.",
            ),
            place("subdir", "subdir", "The folder to mount; else the root."),
            Attr::bool("fuse", "Whether it is mounted through FUSE.")
                .computed()
                .default(false)
                .replaces()
                .key("fuse"),
            mount_options(
                "Mount options, as in mount.ceph(8). A node uses new ones at its next mount.",
            ),
            backups(),
        ];
        let content = &["backup", "import", "iso", "snippets", "vztmpl"];
        [common(content), directories(), own].concat()
    })
}
