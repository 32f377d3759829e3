//! Checks across a VM's attributes that need no server.

use std::collections::HashSet;

use tfplugin::{Diagnostics, Value};

use super::blocks::ATTRIBUTES;
use super::volumes;
use crate::proxmox::guest::awaited;
use crate::proxmox::guest::settings::Setting;

pub fn validate(config: &Value, diagnostics: &mut Diagnostics) {
    let mut slots: Vec<(String, &str)> = Vec::new();
    for (block, field) in [
        ("disk", "interface"),
        ("cdrom", "interface"),
        ("extra_cdrom", "interface"),
        ("initialization", "interface"),
        ("hostpci", "device"),
        ("numa", "device"),
    ] {
        let named = config[block].items().iter().enumerate();
        slots.extend(named.filter_map(|(index, item)| {
            Some((format!("{block}.{index}.{field}"), item[field].filled()?))
        }));
    }
    awaited::validate(config, "agent.0.wait_for_ip.0", diagnostics);
    let mut taken = HashSet::new();
    for (path, slot) in slots.into_iter().filter(|(_, slot)| !taken.insert(*slot)) {
        diagnostics.error(
            &path,
            "A slot is used twice",
            format!("Two blocks name {slot}."),
        );
    }
    for (index, disk) in config["disk"].items().iter().enumerate() {
        validate_disk(disk, &format!("disk.{index}"), diagnostics);
        if disk["reimage"].is_true()
            && !(disk["path_in_datastore"].is_empty() && disk["file_id"].is_empty())
        {
            let detail = "`reimage` makes a new volume from `import_from`. Remove `path_in_datastore` and `file_id`.";
            diagnostics.error(&format!("disk.{index}.reimage"), "Invalid reimage", detail);
        }
    }
    for (block, most) in [("rng", 1), ("usb", 14), ("network_device", 32)] {
        if config[block].items().len() > most {
            diagnostics.error(
                block,
                format!("Too many {block} blocks"),
                format!("Proxmox allows {most}."),
            );
        }
    }
    for block in ["hostpci", "usb"] {
        for (index, device) in config[block].items().iter().enumerate() {
            if ["id", "host", "mapping"]
                .iter()
                .all(|field| device.get(field).is_empty())
                && !crate::proxmox::guest::cloning::inherits(config)
            {
                diagnostics.error(
                    &format!("{block}.{index}"),
                    "No device is named",
                    "Give the host's device, or a `mapping`.",
                );
            }
        }
    }
    let clone = &config["clone"][0];
    if clone["full"] == Value::Bool(false) && clone["datastore_id"].filled().is_some() {
        let detail = "A linked clone stays on its template's storage. Remove `datastore_id`, or set `full = true`.";
        diagnostics.error(
            "clone.0.datastore_id",
            "A linked clone cannot change storage",
            detail,
        );
    }
    let account = config.at("initialization.0.user_account.0");
    if account["password_wo"].is_null() != account["password_wo_version"].is_null() {
        let detail = "Set `password_wo` and `password_wo_version` together: the version tells when the password has changed.";
        diagnostics.error(
            "initialization.0.user_account.0.password_wo_version",
            "Incomplete write-only password",
            detail,
        );
    }
    let memory = &config["memory"][0];
    if let (Some(floating), Some(dedicated)) =
        (memory["floating"].as_int(), memory["dedicated"].as_int())
        && floating > dedicated
    {
        diagnostics.error(
            "memory.0.floating",
            "Invalid floating",
            "`floating` cannot be more than `dedicated`.",
        );
    }
}

fn validate_disk(disk: &Value, path: &str, diagnostics: &mut Diagnostics) {
    if disk["import_from"]
        .filled()
        .is_some_and(volumes::needs_a_path)
    {
        let detail = "Proxmox imports by id only from content of type `import` or `images`. Store the image with `content_type = \"import\"`, or use `file_id`.";
        diagnostics.error(
            &format!("{path}.import_from"),
            "The image cannot be imported",
            detail,
        );
    }
    if disk["datastore_id"].as_str() == Some("") && disk["path_in_datastore"].is_empty() {
        diagnostics.error(
            &format!("{path}.datastore_id"),
            "Invalid datastore_id",
            "Name a storage, or a device of the host in `path_in_datastore`.",
        );
    }
    let Some(slot) = disk["interface"].filled() else {
        return;
    };
    let fields = ATTRIBUTES
        .iter()
        .filter(|attribute| attribute.name == "disk")
        .flat_map(|attribute| &attribute.fields);
    for field in fields.filter(|field| !disk[field.name].is_empty() && disk[field.name].is_known())
    {
        // bpg drops most of these silently, and configurations rely on that.
        if Setting::of(field)
            .applies_on
            .is_some_and(|applies| !applies(slot))
        {
            let name = field.name;
            diagnostics.warn(
                &format!("{path}.{name}"),
                format!("{name} does not apply to this disk"),
                format!("Proxmox has no `{name}` on {slot}, so it is not sent."),
            );
        }
    }
}
