//! What the plan of an update tells the user of a VM, beyond what it does of any guest.

use pve::guest::Guest;
use tfplugin::Plan;

use super::blocks::runs_cloud_init_again;
use super::drive;
use super::volumes::disk_at;
use crate::proxmox::guest::Stored;
use crate::proxmox::guest::announce::{edited_clone_fields, names};
use crate::proxmox::guest::work::Work;

pub fn of_update(plan: &mut Plan, stored: &Stored, work: &Work) {
    of_unknown_disks(plan, &stored.guest);
    of_creation_settings(plan, &stored.guest);
    of_cloud_init(plan, stored, work);
}

fn of_cloud_init(plan: &mut Plan, Stored { guest, record }: &Stored, work: &Work) {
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
            "The change to {again} gives {guest} a new instance id. At the boot that follows, cloud-init runs again as on a first boot: \
             it makes new SSH host keys, and repeats `runcmd` and the like."
        );
        plan.diagnostics.warn(
            "initialization",
            format!("Cloud-init runs again in {guest} after this change"),
            detail,
        );
    }
}

fn of_unknown_disks(plan: &mut Plan, guest: &Guest) {
    if plan.planned["disk"].is_unknown() && !plan.prior["disk"].is_empty() {
        let detail = format!(
            "The `disk` blocks of {guest} were not known to the plan. A declared disk that is no longer among them is detached, which deletes nothing unless it has `delete_on_removal`."
        );
        plan.diagnostics.warn(
            "disk",
            format!("Disks may be detached from {guest}"),
            detail,
        );
    }
}

/// These say how something was made, and it is not made again for them.
fn of_creation_settings(plan: &mut Plan, guest: &Guest) {
    let (planned, prior) = (&plan.planned, &plan.prior);
    let fields = edited_clone_fields(plan).into_iter();
    let mut edited = Vec::from_iter(fields.map(|path| format!("`{}`", path.replace(".0", ""))));
    for disk in planned["disk"].items() {
        let stored = disk_at(prior, disk["interface"].text());
        if !stored.is_null()
            && !disk["reimage"].is_true()
            && !disk["import_from"].is_empty()
            && disk["import_from"] != stored["import_from"]
        {
            edited.push(format!("`import_from` of {}", disk["interface"]));
        }
    }
    if !edited.is_empty() {
        let detail = format!(
            "{} is used only when the VM or disk is made, so this change alone does nothing to {guest}. \
             It takes effect when the VM is replaced, as by -replace or `replace_triggered_by`, and that destroys its disks. \
             To swap one disk for another image and keep the rest, give it `reimage = true` in the same apply as the new image.",
            edited.join(", ")
        );
        plan.diagnostics.warn(
            "",
            format!("The change waits until {guest} is made anew"),
            detail,
        );
    }
}
