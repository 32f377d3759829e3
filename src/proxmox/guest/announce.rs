//! What plans say alike of VMs and containers.

use pve::guest::Guest;
use tfplugin::Plan;

use super::settings::Change;

/// The blocks that may be written several times, and so keep the number 0 in a sentence.
const NUMBERED: [&str; 8] = [
    "device_passthrough",
    "idmap",
    "ip_config",
    "network_device",
    "network_interface",
    "serial_device",
    "usb",
    "virtiofs",
];

/// The attributes of some changes, for a sentence.
pub fn names<'a>(changes: impl Iterator<Item = &'a Change>) -> String {
    let mut names: Vec<String> = Vec::new();
    for change in changes {
        let mut kept: Vec<&str> = Vec::new();
        for step in change.name.split('.') {
            if step != "0" || kept.last().is_some_and(|block| NUMBERED.contains(block)) {
                kept.push(step);
            }
        }
        let name = format!("`{}`", kept.join("."));
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names.join(", ")
}

/// `fate` is "destroyed" or "replaced".
pub fn warn_of_loss(plan: &mut Plan, guest: &Guest, fate: &str, volumes: &[String]) {
    if volumes.is_empty() {
        return;
    }
    let mut detail = format!(
        "The data on these volumes will be lost:\n\n  {}",
        volumes.join("\n  ")
    );
    if plan.prior["protection"].is_true() {
        detail +=
            "\n\nIt is protected, so this will fail until `protection = false` has been applied.";
    }
    // Terraform shows one of several warnings with the same summary, so this one names its guest.
    plan.diagnostics.warn(
        "",
        format!("{} will be {fate} with its volumes", guest.title()),
        detail,
    );
}
