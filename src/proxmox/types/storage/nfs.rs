//! `proxmox_storage_nfs`

use tfplugin::Attr;

use super::definition::{ANY_CONTENT, backups, common, definition, directories};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::{Names, Object};

pub fn nfs() -> Object {
    let doc = "An NFS share as a storage. Destroying this leaves the files on the server.";
    definition(Names::Both("storage_nfs"), "nfs", doc, attributes)
}

fn attributes() -> Vec<Attr> {
    let fixed = |name, doc| Attr::string(name, doc).required().replaces().key(name);
    let own = vec![
        fixed("server", "The server's name or address.")
            .matching(r"[A-Za-z0-9.:\[\]-]+", "a host's name or address"),
        fixed("export", "The path that it exports.")
            .matching(
                r"/[^;()\r\n]*[^;()\s]|/",
                "an absolute path without `;` or brackets",
            )
            .unencoded(),
        Attr::string(
            "options",
            "Mount options, as in nfs(5). A node uses new ones at its next mount.",
        )
        .matching(r"[!-~]*", "options joined by commas, without spaces")
        .key("options"),
        Attr::string("preallocation", "How the space of new disks is set aside.")
            .one_of(&["off", "metadata", "falloc", "full"])
            .key("preallocation"),
        Attr::bool(
            "snapshot_as_volume_chain",
            "Whether each snapshot is a file of its own. From Proxmox VE 9.",
        )
        .replaces()
        .normalized(|on| on.is_true().then_some(true).into())
        .key("snapshot-as-volume-chain")
        .codec(|text| (text == "1").then_some(true).into(), |_| "1".into()),
        backups(),
    ];
    [common(ANY_CONTENT), directories(), own].concat()
}
