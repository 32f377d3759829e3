//! Decides what to do to a VM. Pure: the plan warns and refuses from the list that apply runs.

use pve::api::Options;
use tfplugin::{Diagnostic, Value};

use super::blocks::{ATTRIBUTES, plugging_restarts};
use super::drive::{self, Drive, Use};
use super::volumes::{self, Wanted};
use crate::proxmox::guest::settings::{Edit, Encoder};
use crate::proxmox::guest::work::{Detached, Situation, Step, Work};

pub fn decide(situation: &Situation, prior: &Value, wanted: &Value) -> Result<Work, Diagnostic> {
    let Situation {
        options,
        vmid,
        declared,
        creating,
        planning,
        ..
    } = *situation;
    let mut work = Work::default();
    let drives = volumes::wanted(prior, wanted);
    let cleared = vacate(situation, prior, &drives, &mut work);
    let encoded = Encoder {
        current: &cleared,
        declared,
        creating,
        planning,
    }
    .encode(&ATTRIBUTES, prior, wanted)?;
    work.changes.extend(encoded.changes);
    let mut target = encoded.options;

    let (mut moves, mut imports, mut growth) = (Vec::new(), Vec::new(), Vec::new());
    for drive in &drives {
        match Drive::at(&cleared, drive.slot)
            .filter(|_| drive::use_of(&cleared, drive.slot) == Some(drive.kind))
        {
            Some(present) => {
                moves.extend(drive.relocate(&present, vmid, &mut work));
                growth.extend(drive.grow(&present, vmid, &mut target)?);
            }
            None if drive.is_unchanged() => {}
            None => imports.extend(drive.allocate(&mut target, &mut work)?),
        }
    }
    if target.get("ivshmem").is_some() && options.get("ivshmem").is_none() {
        // Programs on the host find the memory under this name, which is bpg's.
        target.set(
            "ivshmem",
            format!(
                "{},name=vm-{vmid}-ivshmem",
                target.get("ivshmem").unwrap_or_default()
            ),
        );
    }

    let leaves = |slot: &str| {
        drive::use_of(options, slot).is_some()
            && (cleared.get(slot).is_none() || target.get(slot).is_none())
    };
    let detached: Vec<String> = options
        .iter()
        .map(|(slot, _)| slot.to_owned())
        .filter(|slot| leaves(slot))
        .collect();
    let mut remaining = options.clone();
    detached
        .iter()
        .for_each(|slot| drop(remaining.remove(slot)));
    let (set, delete) = remaining.changes_to(&target);
    note_detaching(situation, &detached, wanted, &mut work);
    check_boot_order(options, &target, wanted, &mut work);

    work.steps.extend(moves);
    // Before the options: one that is left pending would keep the old size.
    work.steps.extend(growth);
    work.steps
        .extend((!detached.is_empty()).then_some(Step::Detach(detached)));
    work.steps.extend(imports);
    work.steps
        .extend((remaining != target).then_some(Step::Configure { set, delete }));
    work.steps.extend(reorder(&target, &wanted["boot_order"]));
    work.convert_if_wanted(situation, wanted);
    Ok(work)
}

/// The options without the drives that have to make way for a new one.
fn vacate(situation: &Situation, prior: &Value, drives: &[Wanted], work: &mut Work) -> Options {
    let options = situation.options;
    let mut cleared = options.clone();
    for drive in drives {
        let Some(slot) = drive.outdated_slot(options, situation.planning) else {
            continue;
        };
        cleared.remove(slot);
        let edit = Edit {
            options,
            slot,
            from: &Value::Null,
            to: &Value::Null,
        };
        let change = drive.change(plugging_restarts(&edit));
        match drive.kind {
            // Proxmox refuses a second cloud-init drive while the removal of the first is pending.
            Use::CloudInit | Use::Firmware => work.offline.push(change),
            _ => work.changes.push(change),
        }
    }
    let former = volumes::wanted(&Value::Null, prior);
    for drive in drives.iter().filter(|drive| !drive.is_unchanged()) {
        let Some(occupant) = drive::use_of(&cleared, drive.slot).filter(|kind| *kind != drive.kind)
        else {
            continue;
        };
        let still_wanted = drives
            .iter()
            .any(|other| other.slot == drive.slot && other.kind == occupant);
        let is_released = former.iter().any(|old| {
            old.slot == drive.slot && old.kind == occupant && situation.declared.contains(&old.name)
        }) && !still_wanted;
        let volume = Drive::at(options, drive.slot)
            .map(|held| held.volume().to_owned())
            .unwrap_or_default();
        // The web interface leaves an empty CD-ROM drive at ide2, where cloud-init goes.
        let is_vacant = volume == "none" && !still_wanted;
        if is_released || is_vacant {
            cleared.remove(drive.slot);
        } else {
            let detail = format!(
                "{} holds {volume}, which this change would push out. Choose another `interface`.",
                drive.slot
            );
            work.refuse(
                format!("{}.interface", drive.path),
                "The slot is taken",
                detail,
            );
        }
    }
    cleared
}

fn note_detaching(situation: &Situation, slots: &[String], wanted: &Value, work: &mut Work) {
    if slots.is_empty() {
        return;
    }
    let options = situation.options;
    work.detached.extend(slots.iter().filter_map(|slot| {
        let volume = Drive::at(options, slot)?.volume().to_owned();
        let holds_data = matches!(drive::use_of(options, slot)?, Use::Disk | Use::Firmware);
        holds_data.then(|| Detached {
            place: slot.clone(),
            volume,
        })
    }));
    let detail = format!(
        "Proxmox detaches nothing from a protected VM. Set `protection = false` to remove {}.",
        slots.join(", ")
    );
    work.pass_protection(situation, wanted, "The VM is protected", detail);
}

fn check_boot_order(options: &Options, target: &Options, wanted: &Value, work: &mut Work) {
    for slot in wanted["boot_order"]
        .strings()
        .filter(|slot| options.get(slot).is_some() && target.get(slot).is_none())
    {
        work.refuse(
            "boot_order",
            "A boot device is being removed",
            format!("Take {slot} out of `boot_order` as well."),
        );
    }
}

fn reorder(options: &Options, wanted: &Value) -> Option<Step> {
    let order: Vec<String> = wanted.strings().map(str::to_owned).collect();
    let differs = options.properties("boot").get("order") != Some(&order.join(";"));
    (wanted.is_known() && !order.is_empty() && differs).then_some(Step::Reorder(order))
}
