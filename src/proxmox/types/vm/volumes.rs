//! The drives that a VM should have, and what each needs: allocating, moving or growing.

use std::collections::{BTreeMap, BTreeSet};

use pve::api::Options;
use pve::ids::{PropertyString, Unwritable};
use tfplugin::{Diagnostic, Value};

use super::drive::{self, Drive, Use};
use crate::proxmox::guest::settings::Change;
use crate::proxmox::guest::work::{Allocation, Step, Work};

pub const DEFAULT_GIBIBYTES: i64 = 8;

/// A block that stands for a drive. Only a `disk` has every field.
pub struct Wanted<'a> {
    pub kind: Use,
    pub slot: &'a str,
    /// The block's path by position, and by identity.
    pub path: String,
    pub name: String,
    pub block: &'a Value,
    pub prior: &'a Value,
}

pub fn wanted<'a>(prior: &'a Value, wanted: &'a Value) -> Vec<Wanted<'a>> {
    let mut drives = Vec::new();
    for (index, block) in wanted["disk"].items().iter().enumerate() {
        let slot = block["interface"].text();
        let prior = disk_at(prior, slot);
        drives.push(Wanted {
            kind: Use::Disk,
            slot,
            path: format!("disk.{index}"),
            name: format!("disk.{slot}"),
            block,
            prior,
        });
    }
    for (index, block) in wanted["extra_cdrom"].items().iter().enumerate() {
        let slot = block["interface"].text();
        let mut stored = prior["extra_cdrom"].items().iter();
        drives.push(Wanted {
            kind: Use::Cdrom,
            slot,
            name: format!("extra_cdrom.{slot}"),
            path: format!("extra_cdrom.{index}"),
            block,
            prior: (stored.find(|it| it["interface"].text() == slot)).unwrap_or(&Value::Null),
        });
    }
    for (name, kind, fixed_slot) in [
        ("cdrom", Use::Cdrom, None),
        ("initialization", Use::CloudInit, None),
        ("efi_disk", Use::Firmware, Some("efidisk0")),
        ("tpm_state", Use::Firmware, Some("tpmstate0")),
    ] {
        let Some(block) = wanted[name].items().first() else {
            continue;
        };
        if let Some(slot) = fixed_slot.or(block.get("interface").filled()) {
            let path = format!("{name}.0");
            drives.push(Wanted {
                kind,
                slot,
                name: path.clone(),
                path,
                block,
                prior: &prior[name][0],
            });
        }
    }
    drives
}

/// The `disk` block of a state or configuration for this slot, or null.
pub fn disk_at<'a>(object: &'a Value, slot: &str) -> &'a Value {
    object["disk"]
        .items()
        .iter()
        .find(|disk| disk["interface"].text() == slot)
        .unwrap_or(&Value::Null)
}

/// The volume id that a `disk` block or a `proxmox_vm_disk` names.
pub fn volume_of(disk: &Value) -> String {
    format!("{}:{}", disk["datastore_id"], disk["path_in_datastore"])
}

pub fn named(object: &Value) -> Vec<(String, String)> {
    let disks = object["disk"].items().iter().enumerate();
    disks
        .map(|(index, disk)| (format!("disk.{index}.path_in_datastore"), volume_of(disk)))
        .collect()
}

/// Each storage that no drive is to stay on, and one that its drives are wanted on.
pub fn storage_moves(options: &Options, object: &Value) -> BTreeMap<String, String> {
    let mut targets: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for drive in wanted(&Value::Null, object)
        .iter()
        .filter(|drive| drive.kind != Use::Cdrom)
    {
        if let (Some(present), Some(to)) = (
            Drive::at(options, drive.slot),
            drive.block.get("datastore_id").filled(),
        ) {
            let from = present.storage().to_owned();
            targets.entry(from).or_default().insert(to.to_owned());
        }
    }
    targets
        .into_iter()
        .filter(|(from, to)| !from.is_empty() && !to.contains(from))
        .filter_map(|(from, mut to)| Some((from, to.pop_first()?)))
        .collect()
}

/// Whether the API refuses to import this volume by its id.
pub fn needs_a_path(image: &str) -> bool {
    image.split_once(':').is_some_and(|(_, name)| {
        ["iso/", "vztmpl/", "snippets/", "backup/"]
            .iter()
            .any(|kind| name.starts_with(kind))
    })
}

impl Wanted<'_> {
    pub fn is_unchanged(&self) -> bool {
        self.block == self.prior
    }

    pub fn change(&self, restarts: bool) -> Change {
        Change {
            path: self.path.clone(),
            name: self.name.clone(),
            restarts,
            privileges: &[],
            needs_root: false,
        }
    }

    fn allocation(&self, storage: &str) -> Allocation {
        Allocation {
            at: format!("{}.datastore_id", self.path),
            storage: storage.to_owned(),
            needs_privilege: self.kind != Use::CloudInit,
            is_growth: false,
        }
    }

    /// The new value of a field that differs both from the stored one and from `actual`.
    fn edited(&self, field: &str, actual: &str) -> Option<&str> {
        let value = self.block.get(field).filled();
        value.filter(|value| *value != actual && *value != self.prior.get(field).text())
    }

    /// Whether a field that says how firmware's disk is made is edited, or may turn out to be.
    fn renews(&self, field: &str, actual: Value, planning: bool) -> bool {
        let differs = |other: &Value| {
            !(self.block.get(field).to_string()).eq_ignore_ascii_case(&other.to_string())
        };
        match self.block.get(field) {
            Value::Unknown => planning && !self.prior.is_null(),
            Value::Null => false,
            value => {
                value.as_str() != Some("") && differs(&actual) && differs(self.prior.get(field))
            }
        }
    }

    fn new_format(&self, present: &Drive) -> Option<&str> {
        self.edited("file_format", present.format())
            .filter(|_| present.can_change_format())
    }

    /// The slot of a drive that cannot become what is wanted, and has to be made anew.
    pub fn outdated_slot<'a>(&'a self, options: &'a Options, planning: bool) -> Option<&'a str> {
        let slot = if self.kind == Use::CloudInit {
            drive::cloud_init_slot(options)?
        } else {
            self.slot
        };
        let present =
            Drive::at(options, slot).filter(|_| drive::use_of(options, slot) == Some(self.kind))?;
        let outdated = match (self.kind, slot) {
            (Use::Disk, _) => {
                let undecided = planning
                    && self.block.get("path_in_datastore").is_unknown()
                    && !self.prior.is_null();
                undecided
                    || self.reimages(options)
                    || self.edited("path_in_datastore", present.path()).is_some()
            }
            // It is generated at each start, so making it anew loses nothing.
            (Use::CloudInit, _) => self
                .edited("interface", slot)
                .or(self.edited("datastore_id", present.storage()))
                .or(self.new_format(&present))
                .is_some(),
            (_, "efidisk0") => {
                let size = present.property("efitype").unwrap_or("2m");
                // Proxmox enrols the keys only as it makes the disk, and on x86 only in a large one.
                let holds_keys = size == "4m" || options.get("arch") == Some("aarch64");
                let has_keys = present.property("pre-enrolled-keys") == Some("1");
                self.renews("type", size.into(), planning)
                    || (holds_keys && self.renews("pre_enrolled_keys", has_keys.into(), planning))
            }
            (_, "tpmstate0") => {
                let version = present.property("version").unwrap_or("v1.2");
                self.renews("version", version.into(), planning)
            }
            _ => false,
        };
        outdated.then_some(slot)
    }

    /// Gives a new drive its volume in `target`, or takes it out of there to be imported apart.
    pub fn allocate(
        &self,
        target: &mut Options,
        work: &mut Work,
    ) -> Result<Option<Step>, Diagnostic> {
        let (block, storage) = (self.block, self.block.get("datastore_id"));
        let image = block
            .get("import_from")
            .filled()
            .or(block.get("file_id").filled());
        let existing = block.get("path_in_datastore").filled();
        if storage.is_empty() && existing.is_none() && self.kind != Use::Cdrom {
            work.refuse(
                format!("{}.datastore_id", self.path),
                "Invalid datastore_id",
                format!("The drive at {} is new, and needs a storage.", self.slot),
            );
        }
        let volume = match (self.kind, existing) {
            (Use::Cdrom | Use::Unused, _) => return Ok(None),
            (Use::CloudInit, _) => format!("{storage}:cloudinit"),
            (Use::Firmware, _) => format!("{storage}:1"),
            (Use::Disk, Some(path)) if path.starts_with('/') || storage.is_empty() => {
                path.to_owned()
            }
            (Use::Disk, Some(path)) => format!("{storage}:{path}"),
            (Use::Disk, None) if image.is_some() => format!("{storage}:0"),
            (Use::Disk, None) => format!(
                "{storage}:{}",
                block.get("size").as_int().unwrap_or(DEFAULT_GIBIBYTES)
            ),
        };
        let image = image.filter(|_| existing.is_none());
        // bpg asks for qcow2 for these; a storage without it falls back to its own format.
        let format = block
            .get("file_format")
            .filled()
            .or(block.get("file_id").filled().map(|_| "qcow2"))
            .filter(|_| existing.is_none());
        self.edit(target, |drive| {
            drive.set_head("file", Some(&volume))?;
            drive.set("format", format)?;
            drive.set("import-from", image.filter(|image| !needs_a_path(image)))
        })?;
        if existing.is_none() {
            work.allocations.push(self.allocation(storage.text()));
        }
        Ok(image
            .filter(|image| needs_a_path(image))
            .map(|image| Step::Import {
                slot: self.slot.to_owned(),
                image: image.to_owned(),
                drive: target.remove(self.slot).unwrap_or_default(),
            }))
    }

    pub fn relocate(&self, present: &Drive, vmid: u32, work: &mut Work) -> Option<Step> {
        let (storage, format) = (
            self.edited("datastore_id", present.storage()),
            self.new_format(present),
        );
        if !matches!(self.kind, Use::Disk | Use::Firmware) || storage.or(format).is_none() {
            return None;
        }
        if !present.belongs_to(vmid) {
            let detail = format!(
                "{} belongs to another guest or to the host, and a move would take it from there.",
                present.volume()
            );
            work.refuse(
                format!("{}.datastore_id", self.path),
                "A borrowed disk cannot be moved",
                detail,
            );
            return None;
        }
        let storage = storage.unwrap_or(present.storage());
        work.allocations.push(self.allocation(storage));
        if self.slot == "tpmstate0" {
            work.offline.push(self.change(true));
        }
        Some(Step::Move {
            slot: self.slot.to_owned(),
            from: present.storage().to_owned(),
            to: storage.to_owned(),
            format: self.block.get("file_format").filled().map(str::to_owned),
        })
    }

    pub fn grow(
        &self,
        present: &Drive,
        vmid: u32,
        target: &mut Options,
    ) -> Result<Option<Step>, Diagnostic> {
        let larger = |size: &i64| {
            present.property("size").is_some() && *size > present.whole_gibibytes().unwrap_or(0)
        };
        let Some(gibibytes) = self.block.get("size").as_int().filter(larger) else {
            return Ok(None);
        };
        if present.belongs_to(vmid) {
            return Ok(Some(Step::Grow {
                slot: self.slot.to_owned(),
                size: format!("{gibibytes}G"),
            }));
        }
        // Its owner grows it. Sending the drive again makes Proxmox look up the size.
        self.edit(target, |drive| {
            drive.set("size", Some(&format!("{gibibytes}G")))
        })?;
        Ok(None)
    }

    fn edit(
        &self,
        target: &mut Options,
        edit: impl FnOnce(&mut PropertyString) -> Result<(), Unwritable>,
    ) -> Result<(), Diagnostic> {
        target.edit(self.slot, edit).map_err(|error| {
            Diagnostic::error(format!("Invalid {}", self.name), error.to_string()).at(&self.path)
        })
    }
}
