//! The configuration of an imported guest, as a person would write it.

use pve::guest::Reference;
use pve::ids::VolumeId;
use tfplugin::{Attr, Private, Value};

use super::settings::Record;
use crate::proxmox::object::binding::Binding;

/// Every guest has these, so one that sets nothing says nothing. Any other block is a device.
const SETTINGS: [&str; 8] = [
    "agent",
    "console",
    "cpu",
    "features",
    "memory",
    "operating_system",
    "startup",
    "vga",
];
/// A device is not described without these, even at their default.
const ESSENTIALS: [&str; 4] = ["datastore_id", "size", "bridge", "interface"];
const DEVICES: [&str; 6] = [
    "disk",
    "efi_disk",
    "tpm_state",
    "network_device",
    "network_interface",
    "mount_point",
];

pub fn tidy(attributes: &[Attr], state: &Value, config: &mut Value) {
    *config = without_implied(attributes, config);
    let sets_nothing = |block: &Value| {
        block
            .entries()
            .all(|(_, it)| it.is_null() || *it == Value::List(Vec::new()))
    };
    for name in SETTINGS {
        if config.has(name) && config[name].items().iter().all(sets_nothing) {
            config.set(name, Value::List(Vec::new()));
        }
    }
    // The devices have them.
    if config.has("mac_addresses") {
        config.set("mac_addresses", Value::Null);
    }
    let vmid = state["vm_id"].as_int();
    for name in DEVICES
        .into_iter()
        .filter(|name| state.has(name) && !state[*name].is_empty())
    {
        let pairs = config[name].items().iter().zip(state[name].items());
        let devices = Value::list(pairs.map(|(written, held)| device(written.clone(), held, vmid)));
        config.set(name, devices);
    }
}

/// A volume of the guest's own is not named: a copy of the resource would attach it, and not make one.
fn device(mut written: Value, held: &Value, vmid: Option<i64>) -> Value {
    for name in ESSENTIALS
        .into_iter()
        .filter(|name| !held.get(name).is_empty())
    {
        written.set(name, &held[name]);
    }
    let is_own = |volume: &str| VolumeId::parse(volume).owner().map(i64::from) == vmid;
    let volume = format!(
        "{}:{}",
        held.get("datastore_id"),
        held.get("path_in_datastore")
    );
    if held.has("path_in_datastore") && is_own(&volume) {
        written.set("path_in_datastore", Value::Null);
    }
    // Less than 1 GiB reads as 0, which a block storage could not make again.
    if *held.get("size") == Value::Int(0) {
        written.set("size", Value::Null);
    }
    if let Some(volume) = held.get("volume").filled().filter(|it| is_own(it)) {
        written.set("volume", VolumeId::parse(volume).storage);
    }
    written
}

/// Drops the computed values that Proxmox assumes anyway.
fn without_implied(attributes: &[Attr], object: &Value) -> Value {
    Value::declared(attributes, |attribute| {
        let value = &object[attribute.name];
        if attribute.nesting().is_some() {
            return attribute.map_objects(value, |_, it| without_implied(&attribute.fields, it));
        }
        let absent = attribute
            .extension::<Binding>()
            .and_then(|it| it.absent.as_ref());
        let is_implied = match absent {
            _ if !attribute.computed || !attribute.default.is_null() => false,
            Some(absent) => attribute.same(value, absent, false),
            None => value.is_empty() || (attribute.name == "file_format" && value.text() == "raw"),
        };
        if is_implied {
            Value::Null
        } else {
            value.clone()
        }
    })
}

/// The disks of a guest that was just read whose `size` is rounded down, as `scsi0 (512M)`.
pub fn rounded_disks(private: &Private) -> Vec<String> {
    let options = Record::load(private).unwrap_or_default().options;
    let is_in_gib = |slot: &str| {
        !["efidisk", "tpmstate", "mp"]
            .iter()
            .any(|it| slot.starts_with(it))
    };
    let disks = Reference::all_in(&options)
        .into_iter()
        .filter(|it| !it.is_medium && is_in_gib(&it.slot));
    let rounded = disks.filter_map(|Reference { slot, .. }| {
        let size = options.properties(&slot).get("size")?.to_owned();
        // Proxmox writes a size in the largest unit that divides it.
        (!size.ends_with(['G', 'T'])).then(|| format!("{slot} ({size})"))
    });
    rounded.collect()
}
