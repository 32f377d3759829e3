//! Which computed values a plan cannot know.

use tfplugin::{Plan, Value};

use super::addresses::ADDRESS_ATTRIBUTES;
use super::drive::Use;
use super::volumes::disk_at;
use crate::proxmox::guest::relations::Renamed;
use crate::proxmox::guest::work::{Step, Work};

/// Marks as unknown the computed values that the work will change.
pub fn forget(plan: &mut Plan, work: &Work, restarts: bool, renamed: &Renamed) {
    let changed = |name: &str| plan.planned[name] != plan.prior[name];
    let converts = changed("template");
    let drives = [
        "disk",
        "cdrom",
        "extra_cdrom",
        "efi_disk",
        "tpm_state",
        "initialization",
    ]
    .into_iter()
    .any(changed);
    let undecided = !plan.config.is_known();
    let mut outdated: Vec<String> = Vec::new();
    if restarts
        || converts
        || ["started", "network_device", "agent"]
            .into_iter()
            .any(changed)
    {
        outdated.extend(ADDRESS_ATTRIBUTES.map(Into::into));
    }
    if converts || may_name_other_volumes(&plan.config) {
        outdated.push("volumes".into());
    }
    if changed("smbios") {
        outdated.push("smbios_uuid".into());
    }
    let cdrom_moves = plan.planned.at("cdrom.0.interface") != plan.prior.at("cdrom.0.interface");
    let boot_device_goes = plan.prior["boot_order"].strings().any(|device| {
        work.steps.iter().any(|step| matches!(step, Step::Detach(gone) | Step::Configure { delete: gone, .. } if gone.iter().any(|slot| slot == device)))
    });
    let renewed = |device: &str| {
        work.offline
            .iter()
            .chain(&work.changes)
            .any(|change| change.name == format!("disk.{device}"))
            && !disk_at(&plan.planned, device).is_null()
    };
    let keeps_devices = plan.prior["boot_order"].strings().any(renewed);
    if plan.config["boot_order"].is_null()
        && !changed("boot_order")
        && (cdrom_moves
            || (boot_device_goes && !keeps_devices)
            || (undecided && (drives || changed("network_device"))))
    {
        outdated.push("boot_order".into());
    }
    for drive in super::volumes::wanted(&plan.prior, &plan.planned) {
        let written = match drive.kind {
            Use::Disk => disk_at(&plan.config, drive.slot),
            _ => plan.config.at(&drive.path),
        };
        let edited = |field: &str| drive.block.get(field) != drive.prior.get(field);
        let remade = edited("datastore_id")
            || edited("file_format")
            || edited("path_in_datastore")
            || edited("interface")
            || edited("type")
            || edited("pre_enrolled_keys");
        let (storage, path) = (
            drive.prior.get("datastore_id"),
            drive.prior.get("path_in_datastore"),
        );
        let is_renamed = renamed.has(&format!("{storage}:{path}"));
        for (field, stale) in [
            ("path_in_datastore", remade || is_renamed || converts),
            ("file_format", remade),
            ("size", edited("path_in_datastore")),
        ] {
            if stale && drive.block.has(field) && written[field].is_empty() {
                outdated.push(format!("{}.{field}", drive.path));
            }
        }
    }
    for path in outdated {
        if let Some(value) = plan.planned.at_mut(&path) {
            *value = Value::Unknown;
        }
    }
}

/// Whether a value that decides on a volume is still unknown. A size never does.
fn may_name_other_volumes(config: &Value) -> bool {
    let fields = [
        "datastore_id",
        "file_format",
        "interface",
        "path_in_datastore",
        "type",
        "version",
    ];
    let is_undecided = |block: &Value| {
        block.is_unknown() || fields.iter().any(|field| block.get(field).is_unknown())
    };
    let blocks = ["disk", "efi_disk", "tpm_state", "initialization"].map(|name| &config[name]);
    (blocks.iter()).any(|list| list.is_unknown() || list.items().iter().any(is_undecided))
}
