//! What the VM is to be. Pure, so that plan and apply come to the same answer.

use pve::api::Options;
use tfplugin::{Apply, Diagnostic, Plan, Value};

use super::blocks::ATTRIBUTES;
use super::volumes::{DEFAULT_GIBIBYTES, disk_at};
use super::{boot_order, drift, ip_configs, machine, password, reimage};
use crate::proxmox::guest::job::Goal;
use crate::proxmox::guest::settings::{Origin, merge};
use crate::proxmox::guest::{Stored, names_another};

pub fn intend(plan: &mut Plan, stored: Option<&Stored>) -> Vec<Diagnostic> {
    let written = &plan.config["mac_addresses"];
    if !written.is_empty() && *written != plan.prior["mac_addresses"] {
        let detail = "It only reports addresses, as in bpg/proxmox. Remove it, and set `mac_address` in a `network_device`.";
        plan.diagnostics
            .warn("mac_addresses", "mac_addresses sets nothing", detail);
    }
    let Some(Stored { guest, record }) = stored else {
        plan.planned.set("mac_addresses", Value::Unknown);
        return Vec::new();
    };
    plan.planned = merge(
        &ATTRIBUTES,
        &plan.config,
        &plan.prior,
        record,
        Origin::Guest,
    )
    .with("mac_addresses", &plan.prior["mac_addresses"]);
    password::plan(&mut plan.planned, &plan.prior, &plan.config, &plan.private);
    ip_configs::plan(plan);
    boot_order::plan(plan);
    machine::plan(&mut plan.planned, &plan.prior, &record.options);
    [reimage::plan(plan), drift::hold(plan, record, guest)].concat()
}

/// The disks that name another system image, which calls for another VM.
pub fn other_images(planned: &Value, prior: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for (index, disk) in planned["disk"].items().iter().enumerate() {
        let stored = disk_at(prior, disk["interface"].text());
        if names_another(&disk["file_id"], &stored["file_id"]) {
            // Terraform compares the path's two sides, so it must be the same disk on both.
            let aligned = prior["disk"][index]["interface"] == disk["interface"];
            paths.push(if aligned {
                format!("disk.{index}.file_id")
            } else {
                "disk".into()
            });
        }
    }
    paths
}

/// A boot order that is not configured follows the devices.
pub fn operands(plan: &Plan) -> (Value, Value) {
    let mut wanted = password::with_secret(&plan.planned, &plan.prior, &plan.config);
    let mut prior = plan.prior.clone();
    if plan.config["boot_order"].is_null() && wanted["boot_order"] == prior["boot_order"] {
        wanted.set("boot_order", Value::Null);
        prior.set("boot_order", Value::Null);
    }
    (prior, wanted)
}

/// For a VM that has `options`, and is to be stored as `outline`.
pub fn goal(outline: &Value, apply: &Apply, options: &Options) -> Goal {
    let mut wanted = password::with_secret(outline, &apply.prior, &apply.config);
    size_new_disks(&mut wanted, options);
    Goal {
        wanted,
        outline: outline.clone(),
    }
}

/// An image that is imported without a `size` grows to the default one, if it is smaller.
pub fn size_new_disks(wanted: &mut Value, options: &Options) {
    let sized = wanted["disk"].items().iter().map(|disk| {
        let is_new = options.get(disk["interface"].text()).is_none()
            && disk["path_in_datastore"].filled().is_none();
        if is_new && disk["size"].is_unknown() {
            disk.clone().with("size", DEFAULT_GIBIBYTES)
        } else {
            disk.clone()
        }
    });
    if !wanted["disk"].is_unknown() {
        wanted.set("disk", sized.collect::<Vec<_>>());
    }
}
