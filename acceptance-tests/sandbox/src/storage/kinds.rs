//! What each type of storage needs and holds.

use crate::{
    error::{Result, die},
    guest::types::has_word,
    params::split_list,
};

const DISKS: &str = "images rootdir";
const NETWORK_FOLDER: &str = "images rootdir vztmpl iso backup snippets import";
const LOCAL_FOLDER: &str = "images rootdir vztmpl iso backup snippets import none";

/// A type, the contents that it can hold and those that it holds by default, and the options that it must be given.
const KINDS: [(&str, &str, &str, &str); 11] = [
    ("btrfs", LOCAL_FOLDER, "images,rootdir", "path"),
    ("cephfs", "vztmpl iso backup snippets import", "backup", ""),
    ("cifs", NETWORK_FOLDER, "images", "server share"),
    ("dir", LOCAL_FOLDER, "images,rootdir", "path"),
    ("iscsi", "images none", "images", "portal target"),
    ("lvm", DISKS, "images", "vgname"),
    ("lvmthin", DISKS, "images,rootdir", "thinpool vgname"),
    ("nfs", NETWORK_FOLDER, "images", "export server"),
    ("pbs", "backup none", "backup", "datastore server"),
    ("rbd", DISKS, "images", ""),
    ("zfspool", DISKS, "images,rootdir", "pool"),
];

pub struct Kind {
    name: &'static str,
    contents: &'static str,
    pub default_content: &'static str,
    required: &'static str,
}

impl Kind {
    pub fn named(wanted: &str) -> Result<Self> {
        match KINDS.into_iter().find(|(name, ..)| *name == wanted) {
            Some((name, contents, default_content, required)) => Ok(Self {
                name,
                contents,
                default_content,
                required,
            }),
            None => die(format!(
                "the sandbox does not support storage of type '{wanted}'"
            )),
        }
    }

    /// None of these can be changed later.
    pub fn required(&self) -> impl Iterator<Item = &'static str> {
        self.required.split_whitespace()
    }

    pub fn is_always_shared(&self) -> bool {
        has_word("cephfs cifs iscsi nfs pbs rbd", self.name)
    }

    /// Whether Proxmox mounts it, by default under `/mnt/pve`.
    pub fn is_mounted(&self) -> bool {
        has_word("cephfs cifs nfs", self.name)
    }

    /// The list as it is stored. A content that the type cannot hold is dropped, not refused.
    pub fn content(&self, list: &str) -> Result<String> {
        let mut kept = split_list(list);
        kept.retain(|content| has_word(self.contents, content));
        match kept[..] {
            [] if has_word(self.contents, "none") => Ok("none".to_owned()),
            [] => die("storage does not support content type 'none'"),
            [_, _, ..] if kept.contains(&"none") => {
                die("unable to combine 'none' with other content types")
            }
            _ => Ok(kept.join(",")),
        }
    }
}
