//! `reimage` and `delete_on_removal`: the two ways in which a disk leaves on purpose.

use std::collections::BTreeMap;

use pve::api::Options;
use pve::guest::Reference;
use tfplugin::{Diagnostic, Plan, Private, Value, notify};

use super::Job;
use super::drive::Drive;
use super::volumes::{Wanted, disk_at, volume_of};
use crate::proxmox::guest::work::{Step, Work};

impl Wanted<'_> {
    /// Whether the disk that the state has is to make way for one from another image.
    pub fn gets_another_image(&self) -> bool {
        let (image, former) = (self.block.get("import_from"), self.prior.get("import_from"));
        self.block.get("reimage").is_true()
            && !image.is_empty()
            && !former.is_empty()
            && image != former
    }

    /// The same, for as long as that has not happened.
    pub fn reimages(&self, options: &Options) -> bool {
        let former = self.prior.get("path_in_datastore").text();
        self.gets_another_image()
            && Drive::at(options, self.slot).is_some_and(|it| it.path() == former)
    }
}

/// In the private state: the image of each volume that a disk with `reimage` has been seen on.
const IMAGES: &str = "images";

/// After a read. A rollback may have brought an earlier volume back, which then shows as drift.
pub fn recall(state: &mut Value, private: &mut Private) {
    let mut images: BTreeMap<String, String> = private.get(IMAGES).unwrap_or_default();
    images.retain(|volume, _| state["volumes"].strings().any(|it| it == volume));
    for index in 0..state["disk"].items().len() {
        let disk = state.at_mut(&format!("disk.{index}"));
        if let Some(disk) =
            disk.filter(|it| it["reimage"].is_true() && !it["import_from"].is_empty())
        {
            let volume = volume_of(disk);
            let image = images
                .entry(volume)
                .or_insert(disk["import_from"].to_string());
            disk.set("import_from", image.as_str());
        }
    }
    private.remove(IMAGES);
    if state["disk"]
        .items()
        .iter()
        .any(|it| it["reimage"].is_true())
    {
        private.set(IMAGES, images);
    }
}

/// Plans the image of each disk with `reimage`, and what only the new disk can tell.
pub fn plan(plan: &mut Plan) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for index in 0..plan.planned["disk"].items().len() {
        let slot = plan.planned["disk"][index]["interface"].to_string();
        let (written, stored) = (disk_at(&plan.config, &slot), disk_at(&plan.prior, &slot));
        let disk = plan.planned.at_mut(&format!("disk.{index}"));
        let Some(disk) = disk.filter(|it| it["reimage"].is_true() && !stored.is_null()) else {
            continue;
        };
        // Without an image, the stored one is what the next is compared with.
        let image = Some(&written["import_from"]).filter(|it| !it.is_empty());
        let image = image.unwrap_or(&stored["import_from"]);
        disk.set("import_from", image);
        if *image == stored["import_from"] {
            continue;
        }
        if stored["import_from"].is_empty() {
            let detail = "The state does not say which image it was made from, as after an import or a clone. \
                          So this `import_from` is only recorded, and the next one swaps the disk.";
            findings.push(Diagnostic::warning(
                format!("{slot} of VM {} keeps its disk", plan.prior["id"]),
                detail,
            ));
            continue;
        }
        for name in ["path_in_datastore", "file_format", "size"] {
            if written[name].is_empty() {
                disk.set(name, Value::Unknown);
            }
        }
    }
    findings
}

/// The volumes of the VM whose block had `delete_on_removal`, and has gone.
pub fn erase(
    prior: &Value,
    wanted: &Value,
    vmid: u32,
    options: &Options,
    target: &Options,
    work: &mut Work,
) {
    for (index, disk) in wanted["disk"].items().iter().enumerate() {
        let volume = volume_of(disk);
        if disk["delete_on_removal"].is_true()
            && disk["path_in_datastore"].filled().is_some()
            && !Drive::parse(&volume).belongs_to(vmid)
        {
            let detail = format!(
                "{volume} is not this VM's, and Proxmox deletes a volume only through its owner. Remove `delete_on_removal`."
            );
            work.refuse(
                format!("disk.{index}.delete_on_removal"),
                "A borrowed disk cannot be deleted",
                detail,
            );
        }
    }
    let is_removed = |disk: &&Value| {
        disk["delete_on_removal"].is_true()
            && !wanted["disk"].is_unknown()
            && disk_at(wanted, disk["interface"].text()).is_null()
    };
    for disk in prior["disk"].items().iter().filter(is_removed) {
        let volume = volume_of(disk);
        let holds = |options, is_wanted: fn(&Reference) -> bool| {
            (Reference::all_in(options).iter()).any(|it| it.volume == volume && is_wanted(it))
        };
        if Drive::parse(&volume).belongs_to(vmid)
            && holds(options, |_| true)
            && !holds(target, Reference::is_attached)
        {
            work.steps.push(Step::Erase(volume));
        }
    }
    // Proxmox deletes no disk whose removal is pending.
    let is_erased = |name: &str| {
        (work.detached.iter()).any(|it| {
            name == format!("disk.{}", it.place)
                && work.steps.contains(&Step::Erase(it.volume.clone()))
        })
    };
    let blocked = work
        .changes
        .iter()
        .filter(|it| it.restarts && is_erased(&it.name));
    let blocked = Vec::from_iter(blocked.cloned());
    work.offline.extend(blocked);
}

/// After a failure. The next plan no longer knows of a disk that has been detached.
pub fn warn_of_leftovers(job: &Job<'_>) {
    let (guest, options) = (&job.found.guest, &job.found.options);
    let mut work = Work::default();
    erase(
        &job.prior,
        &job.wanted,
        guest.vmid,
        options,
        options,
        &mut work,
    );
    for Reference { slot, volume, .. } in Reference::all_in(options) {
        if work.steps.contains(&Step::Erase(volume.clone())) {
            let detail = format!(
                "To delete it, run as root on {}:\n\n  qm set {} --delete {slot}",
                guest.node, guest.vmid
            );
            notify(Diagnostic::warning(
                format!("{volume} was detached, and not deleted"),
                detail,
            ));
        }
    }
}
