//! Decides what to do to a VM. Pure: the plan warns and refuses from the list that apply runs.

use pve::api::Options;
use tfplugin::{Diagnostic, Value};

use super::blocks::{ATTRIBUTES, plugging_restarts};
use super::drive::{self, Drive, Use};
use super::volumes::{self, Wanted};
use super::{ip_configs, machine, reimage};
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
    let wanted = &machine::keeping_the_pin(wanted, prior, options);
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
    ip_configs::remove_with_devices(options, wanted, &mut target);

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

    // These are written over, so that the old disk stays in its slot if the import fails.
    let swapped = drives.iter().filter(|it| it.reimages(options));
    let swapped = Vec::from_iter(swapped.map(|it| it.slot.to_owned()));
    work.reimages = !swapped.is_empty();
    let leaves = |slot: &str| {
        drive::use_of(options, slot).is_some()
            && (cleared.get(slot).is_none() || target.get(slot).is_none())
    };
    let detached: Vec<String> = options
        .iter()
        .map(|(slot, _)| slot.to_owned())
        .filter(|slot| leaves(slot) && !swapped.contains(slot))
        .collect();
    let mut remaining = options.clone();
    detached
        .iter()
        .for_each(|slot| drop(remaining.remove(slot)));
    let (set, delete) = remaining.changes_to(&target);
    note_detaching(
        situation,
        &[&detached[..], &swapped].concat(),
        wanted,
        &mut work,
    );
    check_boot_order(options, &target, wanted, &mut work);
    check_balloon(&set, &target, wanted, &mut work);

    work.steps.extend(moves);
    // Before the options: one that is left pending would keep the old size.
    work.steps.extend(growth);
    work.steps
        .extend((!detached.is_empty()).then_some(Step::Detach(detached)));
    work.steps.extend(imports);
    work.steps
        .extend((remaining != target).then_some(Step::Configure { set, delete }));
    work.steps.extend(reorder(&target, &wanted["boot_order"]));
    reimage::erase(prior, wanted, vmid, options, &target, &mut work);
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
            _ if drive.reimages(options) => work.offline.push(drive.change(true)),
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

/// Either of the two may be inherited.
fn check_balloon(set: &Options, target: &Options, wanted: &Value, work: &mut Work) {
    let memory = target.properties("memory");
    let [least, most] =
        [target.get("balloon"), memory.head("current")].map(|it| it?.parse::<i64>().ok());
    if let (Some(least), Some(most)) = (least, most)
        && least > most
        && wanted["memory"].is_known()
        && set.get("memory").or(set.get("balloon")).is_some()
    {
        let detail = format!(
            "Ballooning would leave the VM at least {least} MiB, of {most} in all. Set both amounts in `memory`."
        );
        work.refuse("memory", "The memory is less than its minimum", detail);
    }
}

fn reorder(options: &Options, wanted: &Value) -> Option<Step> {
    let order: Vec<String> = wanted.strings().map(str::to_owned).collect();
    let differs = options.properties("boot").get("order") != Some(&order.join(";"));
    (wanted.is_known() && !order.is_empty() && differs).then_some(Step::Reorder(order))
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::option;
    use proptest::prelude::*;
    use serde_json::{Value as Json, json};

    use super::super::Vm;
    use crate::proxmox::guest::trial::Trial;

    const BY_HAND: &str = "a:vm-100-data,size=3G";

    fn with_a_disk_by_hand() -> Trial<Vm> {
        Trial::of(&[("scsi9", BY_HAND), ("localtime", "1")])
    }

    fn disk(interface: &str, storage: &str, size: u32) -> Json {
        json!({"interface": interface, "datastore_id": storage, "size": size})
    }

    #[test]
    fn each_edit_takes_its_steps_in_a_safe_order_or_is_refused() {
        let (a, b) = (disk("scsi0", "a", 2), disk("scsi1", "a", 2));
        let image = json!({"interface": "scsi1", "file_id": "local:iso/a.img"});
        let lent = |storage| json!({"interface": "scsi1", "datastore_id": storage, "path_in_datastore": "vm-200-disk-0"});
        let efi = |size| json!({"efi_disk": [{"type": size}]});
        // The last applied configuration, the next one, and what that takes.
        let cases = [
            (json!({"disk": [a, b]}), json!({"disk": [b, a]}), ""),
            (
                json!({"disk": [a]}),
                json!({"disk": [a, b]}),
                "writing options",
            ),
            (
                json!({"disk": [a]}),
                json!({"disk": [a, image]}),
                "importing scsi1",
            ),
            (
                json!({"disk": [a]}),
                json!({"disk": [disk("scsi0", "a", 1)]}),
                "",
            ),
            (
                json!({"disk": [a, b]}),
                json!({"disk": [disk("scsi0", "b", 3)], "name": "new", "template": true}),
                "moving scsi0, growing scsi0, detaching drives, writing options, converting to a template",
            ),
            (efi("2m"), efi("4m"), "detaching drives, writing options"),
            (
                json!({"disk": [a], "protection": true}),
                json!({}),
                "lifting protection, detaching drives, writing options",
            ),
            (
                json!({"disk": [a], "protection": true}),
                json!({"protection": true}),
                "The VM is protected",
            ),
            (
                json!({"disk": [lent("a")]}),
                json!({"disk": [lent("b")]}),
                "A borrowed disk cannot be moved",
            ),
            (
                json!({}),
                json!({"cdrom": [{"interface": "scsi9"}]}),
                "The slot is taken",
            ),
            (
                json!({"disk": [a], "boot_order": ["scsi0"]}),
                json!({"boot_order": ["scsi0"]}),
                "A boot device is being removed",
            ),
        ];
        for (before, config, expected) in cases {
            let mut trial = with_a_disk_by_hand();
            trial.apply(&before);
            assert_eq!(
                trial.outlook(&config),
                expected,
                "from {before} to {config}"
            );
        }
    }

    #[test]
    fn protection_that_the_state_lacks_is_lifted_only_if_the_peer_never_read_it() {
        let mut trial = with_a_disk_by_hand();
        trial.apply(&json!({"disk": [disk("scsi0", "a", 1)]}));
        trial.tamper("protection", "1");
        assert_eq!(trial.outlook(&json!({})), "The VM is protected");
        trial.record.unread.insert("protection".into());
        assert_eq!(
            trial.outlook(&json!({})),
            "lifting protection, detaching drives"
        );
    }

    fn any_config() -> impl Strategy<Value = Json> {
        let fields = ("a|b", option::of(1..4), option::of(any::<bool>()));
        let disks = btree_map("scsi[01]|virtio0", fields, 0..4).prop_map(Vec::from_iter);
        let efi = vec(("a|b", "2m|4m"), 0..2);
        (disks.prop_shuffle(), efi, vec(1..3, 0..2)).prop_map(|(disks, efi, cores)| {
            let disks = disks.iter().map(|(slot, (storage, size, backup))| {
                json!({"interface": slot, "datastore_id": storage, "size": size, "backup": backup})
            });
            let efi = efi.iter().map(|(storage, size)| json!({"datastore_id": storage, "type": size}));
            let cpu = cores.iter().map(|cores| json!({"cores": cores}));
            json!({"disk": Vec::from_iter(disks), "efi_disk": Vec::from_iter(efi), "cpu": Vec::from_iter(cpu)})
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(48))]

        #[test]
        fn any_edits_settle_lose_no_disk_and_leave_the_undeclared_alone(configs in vec(any_config(), 1..5)) {
            let mut trial = with_a_disk_by_hand();
            configs.iter().for_each(|config| trial.apply(config));
            prop_assert_eq!((trial.option("scsi9"), trial.option("localtime")), (Some(BY_HAND), Some("1")));
        }
    }
}
