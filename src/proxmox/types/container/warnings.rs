//! What the plan of an update tells the user of a container, beyond what it does of any guest.

use pve::guest::Guest;
use tfplugin::Plan;

use super::intent::{ACCOUNT, is_blank};
use crate::proxmox::guest::announce::edited_clone_fields;
use crate::proxmox::guest::work::Work;

pub fn of_update(plan: &mut Plan, guest: &Guest, work: &Work) {
    of_mounts(plan, guest, work);
    of_creation_settings(plan, guest);
}

fn of_mounts(plan: &mut Plan, guest: &Guest, work: &Work) {
    if plan.planned["mount_point"].is_unknown() && !plan.prior["mount_point"].is_empty() {
        let detail = format!(
            "The mount points of {guest} were not known to the plan. A declared one that is no longer among them is detached, which deletes nothing."
        );
        plan.diagnostics.warn(
            "mount_point",
            format!("Mount points may be detached from {guest}"),
            detail,
        );
    }
    for (from, to) in &work.renames {
        let detail = format!(
            "The volume at {from} moves to {to}, with its data. A new `mount_point` is empty only if the old one is removed in an apply of its own."
        );
        plan.diagnostics.warn(
            "",
            format!("{from} of {guest} is mounted at {to} by this change"),
            detail,
        );
    }
}

/// These say how the container was made, and it is not made again for them.
fn of_creation_settings(plan: &mut Plan, guest: &Guest) {
    let mut edited = edited_clone_fields(plan);
    if !is_blank(plan.config.at(ACCOUNT)) && is_blank(plan.prior.at(ACCOUNT)) {
        edited.push(ACCOUNT);
    }
    for path in edited {
        let detail = format!(
            "`{}` is used only when a container is made, so this change alone does nothing to {guest}. \
             It takes effect when the container is replaced, as by -replace or `replace_triggered_by`, and that destroys its volumes.",
            path.replace(".0", "")
        );
        plan.diagnostics.warn(
            path,
            format!("The change waits until {guest} is made anew"),
            detail,
        );
    }
}
