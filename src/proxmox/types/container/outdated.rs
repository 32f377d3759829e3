//! Which computed values a plan cannot know.

use tfplugin::{Plan, Value};

use super::addresses::FAMILIES;
use super::intent::put;
use super::mounts;
use super::volume::{allocates_on, storage_of};
use crate::proxmox::guest::relations::Renamed;

pub fn forget(plan: &mut Plan, restarts: bool, renamed: &Renamed) {
    if plan.creates() {
        let converts = plan.planned["template"] != Value::Bool(false);
        return forget_volume_ids(plan, |_| converts);
    }
    let changed = |path: &str| plan.planned.at(path) != plan.prior.at(path);
    let converts = changed("template");
    let is_renamed = |volume: &str| converts || renamed.has(volume);
    let moves_root = is_renamed(plan.prior.at("disk.0.path_in_datastore").text())
        || changed("disk.0.datastore_id");
    let mut outdated = Vec::new();
    if restarts
        || converts
        || [
            "node_name",
            "started",
            "network_interface",
            "initialization.0.ip_config",
        ]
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
    let mounts = &plan.config["mount_point"];
    let is_undecided = |mount: &Value| {
        mount.is_unknown() || mount["volume"].is_unknown() || mount["path"].is_unknown()
    };
    if moves_root || mounts.is_unknown() || mounts.items().iter().any(is_undecided) {
        outdated.push("volumes");
    }
    outdated
        .into_iter()
        .for_each(|path| put(&mut plan.planned, path, Value::Unknown));
    forget_volume_ids(plan, is_renamed);
}

/// The state holds a mount point's whole volume id, as bpg's does, and Proxmox chooses that.
fn forget_volume_ids(plan: &mut Plan, is_renamed: impl Fn(&str) -> bool) {
    let Plan {
        planned, config, ..
    } = plan;
    mounts::edit_each(planned, |mount| {
        let volume = mount["volume"].clone();
        let is_new = volume.is_unknown() || volume != mount["path_in_datastore"];
        let is_renamed = is_renamed(volume.text()) && storage_of(volume.text()).is_some();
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
