//! Which computed values a plan cannot know.

use tfplugin::{Plan, Value};

use super::addresses::FAMILIES;
use super::intent::put;
use super::mounts;
use super::volume::{allocates_on, storage_of};

pub fn forget(plan: &mut Plan, restarts: bool, migrates: bool) {
    if plan.creates() {
        return forget_volume_ids(plan, plan.planned["template"] != Value::Bool(false));
    }
    let changed = |path: &str| plan.planned.at(path) != plan.prior.at(path);
    let renames_all = migrates || changed("template");
    let moves_root = renames_all || changed("disk.0.datastore_id");
    let mut outdated = Vec::new();
    if restarts
        || renames_all
        || ["started", "network_interface", "initialization.0.ip_config"]
            .into_iter()
            .any(changed)
    {
        outdated.extend(FAMILIES.map(|(name, _)| name));
    }
    if moves_root {
        outdated.push("disk.0.path_in_datastore");
    }
    if moves_root || changed("network_interface") {
        outdated.push("fingerprint");
    }
    if moves_root || changed("mount_point") {
        outdated.push("volumes");
    }
    outdated
        .into_iter()
        .for_each(|path| put(&mut plan.planned, path, Value::Unknown));
    forget_volume_ids(plan, renames_all);
}

/// The state holds a mount point's whole volume id, as bpg's does, and Proxmox chooses that.
fn forget_volume_ids(plan: &mut Plan, renames_all: bool) {
    let Plan {
        planned, config, ..
    } = plan;
    mounts::edit_each(planned, |mount| {
        let volume = mount["volume"].clone();
        let is_new = volume.is_unknown() || volume != mount["path_in_datastore"];
        let is_renamed = renames_all && storage_of(volume.text()).is_some();
        if is_new && mounts::at(config, mount["path"].text())["size"].is_empty() {
            mount.set("size", Value::Unknown);
        }
        if is_new || is_renamed {
            mount.set("path_in_datastore", Value::Unknown);
        }
        if is_renamed || allocates_on(volume.text()).is_some() {
            mount.set("volume", Value::Unknown);
        }
    });
}
