//! What a plan tells the user beyond the diff: losses, detached volumes and restarts.

use pve::api::Options;
use pve::guest::{Guest, Kind};
use pve::ids::VolumeId;
use tfplugin::{Diagnostic, Plan, Value};

use super::settings::Change;
use super::work::{Detached, Work};
use super::{Driver, Stored};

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

pub(super) fn noun(kind: Kind) -> &'static str {
    match kind {
        Kind::Qemu => "VM",
        Kind::Lxc => "container",
    }
}

/// The edited fields of `clone` that say only how the guest was made.
pub fn edited_clone_fields(plan: &Plan) -> Vec<&'static str> {
    let (planned, prior) = (&plan.planned, &plan.prior);
    let paths = ["clone.0.datastore_id", "clone.0.full"].into_iter();
    paths
        .filter(|path| !planned["clone"].is_empty() && planned.at(path) != prior.at(path))
        .collect()
}

fn owns(guest: &Guest, volume: &str) -> bool {
    VolumeId::parse(volume).owner() == Some(guest.vmid)
}

/// `fate` is "destroyed" or "replaced".
pub(super) fn loss<D: Driver>(plan: &mut Plan, guest: &Guest, options: &Options, fate: &str) {
    let prior = &plan.prior;
    let mut volumes: Vec<String> = match prior["volumes"] {
        // bpg's state, under -refresh=false.
        Value::Null => (D::named_volumes(prior).into_iter())
            .map(|(_, volume)| volume)
            .filter(|volume| owns(guest, volume))
            .collect(),
        _ => prior["volumes"].strings().map(str::to_owned).collect(),
    };
    if D::teardown(prior, options).unreferenced_disks {
        volumes.push("any other volume that carries its id".into());
    }
    if volumes.is_empty() {
        return;
    }
    let mut detail = format!(
        "The data on these volumes will be lost:\n\n  {}",
        volumes.join("\n  ")
    );
    if prior["protection"].is_true() {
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

pub(super) fn detaching(plan: &mut Plan, guest: &Guest, work: &Work) {
    for Detached { place, volume } in &work.detached {
        let (kept, word) = match guest.kind {
            Kind::Qemu => (
                format!("{volume} will be detached from {place}. Its data is kept."),
                "disk",
            ),
            Kind::Lxc => (format!("The data on {volume} is kept."), "volume"),
        };
        let noun = noun(guest.kind);
        let fate = match owns(guest, volume) {
            true => format!(
                "It stays with the {noun} as an `unusedN` {word} until it is removed there, or the {noun} is destroyed."
            ),
            false => "It stays with its owner.".into(),
        };
        plan.diagnostics.warn(
            "",
            format!("{place} will be detached from {guest}"),
            format!("{kept} {fate}"),
        );
    }
}

/// The refusal for work that cannot stay pending on a guest that `switch` keeps from a restart.
pub(super) fn needs_to_be_off(guest: &Guest, work: &Work, switch: &str) -> Option<Diagnostic> {
    let noun = noun(guest.kind);
    let detail = format!(
        "The change to {} needs the {noun} to be off. Set `{switch} = true`, or `started = false`.",
        names(work.offline.iter())
    );
    let summary = format!("The {noun} has to be restarted");
    Some(Diagnostic::error(summary, detail).at(&work.offline.first()?.path))
}

/// Says what becomes of a running guest. Returns whether it will be restarted.
pub(super) fn restart<D: Driver>(
    plan: &mut Plan,
    Stored { guest, record }: &Stored,
    work: &Work,
    migrates: bool,
    refusals: &mut Vec<Diagnostic>,
) -> bool {
    let (title, noun) = (guest.title(), noun(guest.kind));
    let causes = match names(work.restarts()) {
        _ if migrates && !D::MIGRATES_LIVE => "`node_name`".into(),
        causes if causes.is_empty() && record.restart_owed => {
            "its options that the last apply left pending".into()
        }
        causes => causes,
    };
    let converts = plan.planned["template"].is_true();
    if record.running && converts {
        let detail = format!("Only a stopped {noun} becomes a template.");
        plan.diagnostics
            .warn("template", format!("{title} will be shut down"), detail);
    }
    if !record.running || converts || plan.planned["started"].is_empty() || causes.is_empty() {
        return false;
    }
    let first = work.restarts().next().map_or("", Change::attribute);
    let (at, detail) = match D::RESTART_SWITCH {
        None => (
            "",
            format!("The change to {causes} takes effect only through a restart."),
        ),
        Some(switch) if plan.planned[switch].is_empty() => {
            refusals.extend(needs_to_be_off(guest, work, switch));
            let detail = format!(
                "The change to {causes} needs a restart. With `{switch} = false` it stays pending until the {noun} is shut down and started."
            );
            plan.diagnostics
                .warn(first, format!("{title} needs a restart"), detail);
            return false;
        }
        Some(switch) => (
            first,
            format!(
                "The change to {causes} reaches the guest only through a restart. Set `{switch} = false` to leave it pending."
            ),
        ),
    };
    plan.diagnostics
        .warn(at, format!("{title} will be restarted"), detail);
    true
}
