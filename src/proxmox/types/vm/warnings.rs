//! What a plan tells the user beyond the diff.

use pve::guest::Guest;
use tfplugin::{Diagnostic, Plan, Value};

use super::blocks::runs_cloud_init_again;
use super::drive::{self, Drive, Use};
use super::volumes::disk_at;
use super::work::Work;
use crate::proxmox::guest::announce::{names, warn_of_loss};
use crate::proxmox::guest::settings::Record;

/// `fate` is "destroyed" or "replaced".
pub fn of_loss(plan: &mut Plan, guest: &Guest, fate: &str) {
    let prior = &plan.prior;
    let declared = prior["disk"]
        .items()
        .iter()
        .map(|disk| format!("{}:{}", disk["datastore_id"], disk["path_in_datastore"]));
    let mut volumes: Vec<String> = match prior["volumes"] {
        Value::Null => declared.collect(),
        _ => prior["volumes"].strings().map(str::to_owned).collect(),
    };
    if prior["delete_unreferenced_disks_on_destroy"]
        .as_bool()
        .unwrap_or(true)
    {
        volumes.push("any other volume that carries its id".into());
    }
    warn_of_loss(plan, guest, fate, &volumes);
}

pub fn of_mac_addresses(plan: &mut Plan) {
    let written = &plan.config["mac_addresses"];
    if !written.is_empty() && *written != plan.prior["mac_addresses"] {
        let detail = "It only reports addresses, as in bpg/proxmox. Remove it, and set `mac_address` in a `network_device`.";
        plan.diagnostics
            .warn("mac_addresses", "mac_addresses sets nothing", detail);
    }
}

/// The refusal for work that cannot stay pending on a VM that may not be restarted.
pub fn needs_to_be_off(work: &Work) -> Option<Diagnostic> {
    let detail = format!(
        "The change to {} needs the VM to be off. Set `reboot_after_update = true`, or `started = false`.",
        names(work.offline.iter())
    );
    work.offline
        .first()
        .map(|change| Diagnostic::error("The VM has to be restarted", detail).at(&change.path))
}

/// Returns whether the VM will be restarted.
pub fn of_update(
    plan: &mut Plan,
    record: &Record,
    guest: &Guest,
    work: &Work,
    refusals: &mut Vec<Diagnostic>,
) -> bool {
    of_detaching(plan, record, guest, work);
    of_creation_settings(plan, guest);
    let stays_up = record.running
        && !plan.planned["started"].is_empty()
        && !plan.planned["template"].is_true();
    let mut causes = names(work.restarts());
    if causes.is_empty() && record.restart_owed {
        causes = "its options that the last apply left pending".into();
    }
    let at = work
        .restarts()
        .next()
        .map(|change| change.path.split('.').next().unwrap_or_default())
        .unwrap_or_default();
    let restarts =
        stays_up && !causes.is_empty() && !plan.planned["reboot_after_update"].is_empty();
    if restarts {
        let detail = format!(
            "The change to {causes} reaches the guest only through a restart. Set `reboot_after_update = false` to leave it pending."
        );
        plan.diagnostics
            .warn(at, format!("{guest} will be restarted"), detail);
    } else if stays_up && !causes.is_empty() {
        refusals.extend(needs_to_be_off(work));
        let detail = format!(
            "The change to {causes} needs a restart. With `reboot_after_update = false` it stays pending until the VM is shut down and started."
        );
        plan.diagnostics
            .warn(at, format!("{guest} needs a restart"), detail);
    } else if record.running && plan.planned["template"].is_true() {
        plan.diagnostics.warn(
            "template",
            format!("{guest} will be shut down"),
            "Only a stopped VM becomes a template.",
        );
    }
    let again = names(
        work.changes
            .iter()
            .filter(|change| runs_cloud_init_again(change, &record.options)),
    );
    if !again.is_empty()
        && drive::cloud_init_slot(&record.options).is_some()
        && (!plan.planned["initialization"].is_empty() || plan.prior["initialization"].is_empty())
    {
        let detail = format!(
            "The change to {again} gives {guest} a new instance id. At its next boot cloud-init runs again as on a first boot: \
             it makes new SSH host keys, and repeats `runcmd` and the like. The disks are kept."
        );
        plan.diagnostics
            .warn("initialization", "Cloud-init will run again", detail);
    }
    restarts
}

fn of_detaching(plan: &mut Plan, record: &Record, guest: &Guest, work: &Work) {
    if plan.planned["disk"].is_unknown() && !plan.prior["disk"].is_empty() {
        let detail = format!(
            "The `disk` blocks of {guest} are known only after apply. A declared disk that is no longer among them will be detached, and its data kept."
        );
        plan.diagnostics
            .warn("disk", "Disks may be detached", detail);
    }
    for slot in work.detached().iter().filter(|slot| {
        matches!(
            drive::use_of(&record.options, slot),
            Some(Use::Disk | Use::Firmware)
        )
    }) {
        let Some(drive) = Drive::at(&record.options, slot) else {
            continue;
        };
        let fate = match drive.belongs_to(guest.vmid) {
            true => {
                "It stays with the VM as an `unusedN` disk until it is removed there, or the VM is destroyed."
            }
            false => "It stays with its owner.",
        };
        let detail = format!(
            "{} will be detached from {slot}. Its data is kept. {fate}",
            drive.volume()
        );
        plan.diagnostics
            .warn("", format!("{slot} will be detached from {guest}"), detail);
    }
}

/// These say how something was made, and it is not made again for them.
fn of_creation_settings(plan: &mut Plan, guest: &Guest) {
    let (planned, prior) = (&plan.planned, &plan.prior);
    let mut edited: Vec<String> = Vec::new();
    for field in ["datastore_id", "full"]
        .into_iter()
        .filter(|_| !planned["clone"].is_empty())
    {
        edited.extend(
            (planned["clone"][0][field] != prior["clone"][0][field])
                .then(|| format!("`clone.{field}`")),
        );
    }
    for disk in planned["disk"].items() {
        let stored = disk_at(prior, disk["interface"].text());
        if !stored.is_null()
            && !disk["import_from"].is_empty()
            && disk["import_from"] != stored["import_from"]
        {
            edited.push(format!("`import_from` of {}", disk["interface"]));
        }
    }
    if !edited.is_empty() {
        let detail = format!(
            "{} is used only when the VM or disk is made, so {guest} stays as it is. To make it anew, apply with -replace.",
            edited.join(", ")
        );
        plan.diagnostics
            .warn("", "The change takes effect at the next create", detail);
    }
}
