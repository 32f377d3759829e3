//! What a guest's volumes do to its migration, as `QemuMigrate.pm` and `LXC/Migrate.pm` have it.

use anyhow::Result;
use pve::cluster::{Storage, lists_storage};
use pve::guest::{Guest, Kind, Reference};

use super::obstacles::{Obstacles, Snapshots, snapshots_with};
use super::{Purpose, Undertaking};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::PlannedStorage;

const AT: &str = "node_name";

/// Returns the volumes that the migration itself carries to the storage that they are to move to.
pub(super) async fn examine(
    pve: &Proxmox,
    change: &Undertaking<'_>,
    snapshots: &Snapshots,
    obstacles: &mut Obstacles,
) -> Result<Vec<String>> {
    let (Some(target), guest) = (change.target.filter(|it| !it.is_empty()), change.guest) else {
        return Ok(Vec::new());
    };
    // A node that is missing or offline is reported as that.
    let Ok(there) = pve.cluster.storages(target).await else {
        return Ok(Vec::new());
    };
    let here = pve.cluster.storages(&guest.node).await?;
    // A detached volume of its own stays with the guest, but for a cloud-init drive.
    let goes_along = |it: &Reference| change.keeps(it) || (change.owns(it) && !it.is_medium);
    let mut references = Reference::all_in(change.options);
    references.retain(goes_along);
    let mut carried = Vec::new();
    for reference in &references {
        // The caller may not see every storage.
        let is_its = |it: &&Storage| Some(it.id.as_str()) == reference.id().storage;
        let Some(storage) = here.iter().find(is_its) else {
            continue;
        };
        let id = storage.id.as_str();
        // The route takes an image of the node out for the move, as it does a path.
        if reference.id().owner().is_none() && !storage.is_shared {
            continue;
        }
        let mut attached =
            (references.iter()).filter(|it| it.id().storage == Some(id) && it.is_attached());
        let is_left = attached.clone().any(|it| change.moves(it))
            && attached.all(|it| change.moves(it) || it.is_medium || !change.keeps(it));
        if !storage.is_shared && is_left && !lists_storage(&there, id) {
            carried.push(reference.volume.clone());
        } else if !lists_storage(&there, id) && !PlannedStorage::reaches(id, target) {
            refuse_missing_storage(guest, target, reference, storage, obstacles);
        }
        if storage.is_shared {
            continue;
        }
        if let Some(owner) = reference.lender(guest.vmid) {
            refuse_loan(guest, reference, owner, obstacles);
            continue;
        }
        (obstacles.taken).push((reference.volume.clone(), Purpose::Migrate));
        if guest.kind == Kind::Qemu && is_linked(reference) {
            refuse_linked_clone(guest, reference, obstacles);
        }
        let names = snapshots_with(snapshots, &reference.volume);
        if names.is_empty() || reference.is_medium {
            continue;
        }
        let volume = &reference.volume;
        if !migrates_snapshots(guest.kind, storage, volume) {
            let rule = format!(
                "Proxmox cannot migrate the snapshots of {volume}, on a local storage of type {}.",
                storage.kind
            );
            obstacles.refuse_snapshots(AT, guest, &names, &rule);
        } else if change.is_live
            && !(storage.kind == "zfspool" && pve.cluster.is_replicated(guest, target).await?)
        {
            let rule = format!(
                "Proxmox migrates the snapshots of {volume} only while {guest} is off: apply `started = false` with the new node."
            );
            obstacles.refuse_snapshots(AT, guest, &names, &rule);
        }
    }
    Ok(carried)
}

/// Its name begins with that of its base.
fn is_linked(reference: &Reference) -> bool {
    let mut steps = reference.id().name.rsplit('/').skip(1);
    steps.any(|step| step.starts_with("base"))
}

fn migrates_snapshots(kind: Kind, storage: &Storage, volume: &str) -> bool {
    // On LVM a qcow2 volume's snapshots are a chain of volumes, which Proxmox does not copy.
    let is_one_file = kind == Kind::Qemu && volume.ends_with(".qcow2") && storage.kind != "lvm";
    is_one_file || matches!(storage.kind.as_str(), "zfspool" | "btrfs")
}

fn refuse_loan(guest: &Guest, reference: &Reference, owner: u32, obstacles: &mut Obstacles) {
    let Reference { slot, volume, .. } = reference;
    let detail = format!(
        "{slot} is {volume}, which belongs to guest {owner} and is local to {}. Proxmox does not migrate it. \
         Remove it along with the new `node_name`, or keep it on shared storage.",
        guest.node
    );
    let summary = format!("{slot} ties {guest} to {}", guest.node);
    obstacles.refuse(AT, summary, detail);
}

fn refuse_missing_storage(
    guest: &Guest,
    target: &str,
    reference: &Reference,
    storage: &Storage,
    obstacles: &mut Obstacles,
) {
    let id = &storage.id;
    let advice = match storage.is_shared {
        true => "Move it to another storage first, in an apply of its own",
        false => "Name another storage for each volume on it, along with the new `node_name`",
    };
    let detail = format!(
        "{} of {guest} is {}, and {id} is not enabled on {target}. {advice}; or add that node to those of the storage:\n\n  pvesm set {id} --nodes <present nodes>,{target}",
        reference.slot, reference.volume
    );
    let summary = format!("{} needs storage {id} on {target}", guest.title());
    obstacles.refuse(AT, summary, detail);
}

fn refuse_linked_clone(guest: &Guest, reference: &Reference, obstacles: &mut Obstacles) {
    let detail = format!(
        "{} rests on a template's volume that is local to {}, so Proxmox does not migrate it. \
         Move it to another storage first, in an apply of its own: that makes it a full copy.",
        reference.volume, guest.node
    );
    let summary = format!("{} is a linked clone on local storage", guest.title());
    obstacles.refuse(AT, summary, detail);
}
