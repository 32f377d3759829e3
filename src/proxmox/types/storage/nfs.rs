//! `proxmox_storage_nfs`

use tfplugin::Attr;

use super::definition::{self, ANY_CONTENT, backups, common, definition, directories, fixed};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::{Names, Object};

pub fn nfs() -> Object {
    let doc = "An NFS share as a storage. Destroying this leaves the files on the server.";
    definition(Names::Both("storage_nfs"), "nfs", doc, attributes)
}

fn attributes() -> Vec<Attr> {
    let own = vec![
        definition::server(),
        fixed("export", "export", "The path that it exports.")
            .matching(
                r"/[^;()\r\n]*[^;()\s]|/",
                "an absolute path without `;` or brackets",
            )
            .unencoded(),
        definition::mount_options(
            "Mount options, as in nfs(5). A node uses new ones at its next mount.",
        ),
        definition::preallocation(),
        definition::volume_chains(),
        backups(),
    ];
    [common(ANY_CONTENT), directories(), own].concat()
}
