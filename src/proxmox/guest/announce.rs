//! What a plan tells the user beyond the diff: detached volumes and restarts.

use pve::guest::{Guest, Kind, Reference};
use pve::ids::VolumeId;
use tfplugin::{Diagnostic, Plan};

use super::roll::Fate;
use super::settings::Change;
use super::work::{Detached, Step, Work};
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

/// The command that manages such a guest on its node.
pub(super) fn tool(kind: Kind) -> &'static str {
    match kind {
        Kind::Qemu => "qm",
        Kind::Lxc => "pct",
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

pub(super) fn owns(guest: &Guest, volume: &str) -> bool {
    VolumeId::parse(volume).owner() == Some(guest.vmid)
}

/// A guest that has a `clone` block and was not made by it stays as it was made.
pub(super) fn unused_clone<D: Driver>(plan: &mut Plan, Stored { guest, record }: &Stored) {
    let template = plan.config.at("clone.0.vm_id");
    if plan.prior["clone"].is_empty()
        && !template.is_null()
        && record.is_edited(D::attributes(), "clone", &plan.config)
    {
        let detail = format!(
            "The state does not say what {guest} was made from, as after an import. So `clone` has no effect, whichever template it names, \
             until the {} is made anew, as with -replace. To end this warning, remove the block or add `clone` to `ignore_changes`.",
            noun(guest.kind)
        );
        let summary = format!("`clone` does not replace {guest}");
        plan.diagnostics.warn("clone", summary, detail);
    }
}

/// The provider cannot see `-replace`, here or on a volume's owner, so nothing is promised of the data.
pub(super) fn detaching(plan: &mut Plan, guest: &Guest, work: &Work) {
    for Detached { place, volume } in &work.detached {
        Fate::Releases(guest.vmid, volume).note();
        let noun = noun(guest.kind);
        if work.steps.contains(&Step::Erase(volume.clone())) {
            Fate::Erases(guest.vmid).note();
            let is_wanted = Fate::HandsOver(guest.vmid).is_noted();
            plan.diagnostics
                .extend(is_wanted.then(|| lost_before_hand_over(guest.vmid)));
            let detail = format!(
                "Its block had `delete_on_removal`. The data on this volume is lost:\n\n  {volume}"
            );
            plan.diagnostics.warn(
                "",
                format!("{place} of {guest} is deleted by this change"),
                detail,
            );
            continue;
        }
        let is_attached_again = |option: &str| option.split([',', '=']).any(|it| it == volume);
        let fate = match VolumeId::parse(volume).owner() {
            _ if work.written().iter().any(|(_, it)| is_attached_again(it)) => {
                "It is attached again in its new place.".into()
            }
            Some(owner) if owner == guest.vmid => format!(
                "Detaching deletes nothing: it stays with the {noun} as an `unusedN` volume, until it is removed there or the {noun} is destroyed or replaced."
            ),
            _ if Fate::Discarded(volume).is_noted() => {
                "This run destroys that `proxmox_vm_disk`, and its data is lost.".into()
            }
            Some(owner) => {
                format!("It belongs to guest {owner}, and lasts as long as that guest does.")
            }
            None => "Detaching deletes nothing.".into(),
        };
        plan.diagnostics.warn(
            "",
            format!("{place} is detached from {guest} by this change"),
            format!("{volume} leaves {place}. {fate}"),
        );
    }
}

pub fn lost_before_hand_over(vmid: u32) -> Diagnostic {
    let detail = format!(
        "This run also destroys or replaces VM {vmid}, or deletes a disk of it, and Terraform may do that first. \
         Apply `take_from` by itself, and make the other change afterwards. If the VM is tainted, run `terraform untaint <address>` first."
    );
    Diagnostic::error(
        format!("VM {vmid} could lose its disk before `take_from` has it"),
        detail,
    )
}

/// Under `-replace` the owner's own plan cannot say so.
pub(super) fn doomed_loans(plan: &mut Plan, Stored { guest, record }: &Stored) {
    for reference in Reference::all_in(&record.options) {
        let lender = reference.lender(guest.vmid);
        if let Some(owner) = lender.filter(|owner| Fate::Goes(*owner).is_noted()) {
            let detail = format!(
                "{} of {guest} is {}, which goes with guest {owner}. Unless this run replaces {guest} too, the apply stops before it destroys that guest. \
                 To keep {guest}, detach the volume first, in an apply of its own.",
                reference.slot, reference.volume
            );
            let summary = format!(
                "{} uses a volume of guest {owner}, which this run destroys",
                guest.title()
            );
            plan.diagnostics.warn("", summary, detail);
        }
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
    let forbidding = D::RESTART_SWITCH
        .filter(|it| plan.planned[*it].is_empty() && plan.config["started"] != false.into());
    if let Some(switch) = forbidding.filter(|_| record.running && converts) {
        let detail = format!(
            "Only a stopped {noun} becomes a template, and `{switch} = false` forbids a shutdown that was not asked for. Set `started = false` too."
        );
        refusals.push(Diagnostic::error(format!("{title} is running"), detail).at("template"));
    } else if record.running && converts {
        let detail = format!("Only a stopped {noun} becomes a template.");
        plan.diagnostics.warn(
            "template",
            format!("{title} is shut down by this change"),
            detail,
        );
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
                "The change to {causes} reaches the guest only through a restart. With `{switch} = false`, such a change stays pending instead."
            ),
        ),
    };
    plan.diagnostics
        .warn(at, format!("{title} is restarted by this change"), detail);
    true
}
