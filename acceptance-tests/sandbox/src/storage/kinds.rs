//! What each type of storage needs and holds.

use crate::{
    error::{Result, die},
    guest::types::has_word,
    params::split_list,
    section::Kind,
};

pub const KINDS: &[Kind] = &[
    Kind::new(
        "btrfs",
        "path",
        "content create-base-path create-subdirs disable format is_mountpoint max-protected-backups mkdir \
         nocow nodes preallocation prune-backups shared",
    ).fixing("path"),
    Kind::new(
        "cephfs",
        "path",
        "bwlimit content content-dirs create-base-path create-subdirs disable format fs-name fuse keyring \
         max-protected-backups mkdir monhost nodes options prune-backups subdir username",
    ).fixing("path"),
    Kind::new(
        "cifs",
        "path server share",
        "bwlimit content content-dirs create-base-path create-subdirs disable domain format \
         max-protected-backups mkdir nodes options password preallocation prune-backups smbversion \
         snapshot-as-volume-chain subdir username",
    ).fixing("path server share snapshot-as-volume-chain"),
    Kind::new(
        "dir",
        "path",
        "bwlimit content content-dirs create-base-path create-subdirs disable format is_mountpoint \
         max-protected-backups mkdir nodes preallocation prune-backups shared snapshot-as-volume-chain",
    ).fixing("path snapshot-as-volume-chain"),
    Kind::new(
        "iscsi",
        "portal target",
        "bwlimit content disable nodes",
    ).fixing("portal target"),
    Kind::new(
        "lvm",
        "vgname",
        "base bwlimit content disable nodes saferemove saferemove-stepsize saferemove_throughput shared \
         snapshot-as-volume-chain tagged_only",
    ).fixing("base vgname"),
    Kind::new(
        "lvmthin",
        "thinpool vgname",
        "bwlimit content disable nodes",
    ).fixing("thinpool vgname"),
    Kind::new(
        "nfs",
        "export path server",
        "bwlimit content content-dirs create-base-path create-subdirs disable format max-protected-backups \
         mkdir nodes options preallocation prune-backups snapshot-as-volume-chain",
    ).fixing("export path server snapshot-as-volume-chain"),
    Kind::new(
        "pbs",
        "datastore server",
        "content disable encryption-key fingerprint master-pubkey max-protected-backups namespace nodes \
         password port prune-backups username",
    ).fixing("datastore server"),
    Kind::new(
        "rbd",
        "",
        "bwlimit content data-pool disable keyring krbd monhost namespace nodes pool username",
    ),
    Kind::new(
        "zfspool",
        "pool",
        "blocksize bwlimit content disable mountpoint nodes sparse",
    ).fixing("pool"),
];

const DISKS: &str = "images rootdir";
const NETWORK_FOLDER: &str = "images rootdir vztmpl iso backup snippets import";
const LOCAL_FOLDER: &str = "images rootdir vztmpl iso backup snippets import none";

/// The contents that a type can hold, and those that it holds by default.
fn contents(kind: &str) -> (&'static str, &'static str) {
    match kind {
        "btrfs" | "dir" => (LOCAL_FOLDER, "images,rootdir"),
        "cephfs" => ("vztmpl iso backup snippets import", "backup"),
        "cifs" | "nfs" => (NETWORK_FOLDER, "images"),
        "iscsi" => ("images none", "images"),
        "lvm" | "rbd" => (DISKS, "images"),
        "pbs" => ("backup none", "backup"),
        _ => (DISKS, "images,rootdir"),
    }
}

pub fn default_content(kind: &str) -> &'static str {
    contents(kind).1
}

pub fn is_always_shared(kind: &str) -> bool {
    has_word("cephfs cifs iscsi nfs pbs rbd", kind)
}

/// Whether Proxmox mounts it, by default under `/mnt/pve`.
pub fn is_mounted(kind: &str) -> bool {
    has_word("cephfs cifs nfs", kind)
}

/// The list as it is stored. A content that the type cannot hold is dropped, not refused.
pub fn stored_content(kind: &str, list: &str) -> Result<String> {
    let (possible, _) = contents(kind);
    let mut kept = Vec::new();
    for content in split_list(list) {
        if has_word(possible, content) && !kept.contains(&content) {
            kept.push(content);
        }
    }
    match kept[..] {
        [] if has_word(possible, "none") => Ok("none".to_owned()),
        [] => die("storage does not support content type 'none'"),
        [_, _, ..] if kept.contains(&"none") => {
            die("unable to combine 'none' with other content types")
        }
        _ => Ok(kept.join(",")),
    }
}
