//! `proxmox_storage_cifs`

use tfplugin::Attr;

use super::definition::{
    self, ANY_CONTENT, backups, common, definition, directories, fixed, preallocation,
};
use crate::proxmox::object::binding::Bind;
use crate::proxmox::object::secret::require_password;
use crate::proxmox::object::text::trimmed_line;
use crate::proxmox::object::{Names, Object};

pub fn cifs() -> Object {
    let doc = "An SMB share as a storage. Destroying this leaves the files on the server.";
    Object {
        validate: |config, diagnostics| {
            definition::validate(config, diagnostics);
            require_password(config, diagnostics);
        },
        ..definition(Names::Both("storage_cifs"), "cifs", doc, attributes)
    }
}

fn attributes() -> Vec<Attr> {
    let own = vec![
        definition::server(),
        trimmed_line(fixed("share", "share", "The share's name.")).unencoded(),
        trimmed_line(Attr::string("username", "The user who logs in."))
            .required()
            .key("username")
            .unencoded(),
        trimmed_line(Attr::string("domain", "The user's domain.")).key("domain"),
        Attr::string("subdirectory", "A folder of the share, such as `/pve`.")
            .matching(
                r"(/[^;()\r\n]*[^;()\s]|/)?",
                "an absolute path without `;` or brackets",
            )
            .replaces()
            .key("subdir")
            .unencoded(),
        definition::mount_options(
            "Mount options, as in mount.cifs(8). A node uses new ones at its next mount.",
        ),
        preallocation(),
        definition::volume_chains(),
        backups(),
    ];
    [
        common(ANY_CONTENT),
        directories(),
        definition::password(),
        own,
    ]
    .concat()
}
