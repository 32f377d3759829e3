//! What it costs to put a mount point around others.

use super::blocks::DISK;
use super::layout::{Layout, MountKeys, covers};
use super::volume::Volume;
use crate::proxmox::guest::settings::Change;

/// Proxmox plugs a new mount into a running container on top of what is there, so it would hide
/// the mounts below it whatever its number. `paths` are those that are wanted.
pub fn changes(layout: &Layout, keys: &MountKeys, paths: &[&str]) -> Vec<Change> {
    let is_mounted = |path: &str| layout.view.get(path).is_some();
    let mut changes = Vec::new();
    for (index, outer) in paths.iter().enumerate() {
        let own_key = keys.get(*outer);
        if outer.is_empty() || own_key.is_some_and(|key| layout.has_mount(outer, key)) {
            continue;
        }
        for (inner, key) in keys.iter().filter(|(inner, _)| covers(outer, inner)) {
            let is_renumbered = is_mounted(inner) && layout.key(inner) != key;
            let is_of_the_node =
                Volume::at(&layout.view, inner).is_some_and(|it| it.storage().is_none());
            changes.push(Change {
                path: format!("mount_point.{index}"),
                name: format!("mount_point.{outer}"),
                // New ones are plugged in by the text of their keys, which has mp10 before mp9.
                restarts: is_mounted(inner) || own_key.is_some_and(|own| own > key),
                privileges: DISK,
                needs_root: is_renumbered && is_of_the_node,
            });
        }
    }
    changes
}
