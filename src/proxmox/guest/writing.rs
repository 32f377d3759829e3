//! The configuration of an imported guest, as a person would write it.

use pve::ids::VolumeId;
use tfplugin::Value;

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

pub fn tidy(state: &Value, config: &mut Value) {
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
    // The devices have the one, and the other is Proxmox's default.
    if config.has("mac_addresses") {
        config.set("mac_addresses", Value::Null);
    }
    if config.get("hotplug").text() == "network,disk,usb" {
        config.set("hotplug", Value::Null);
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
    if held.get("file_format").text() == "raw" {
        written.set("file_format", Value::Null);
    }
    if let Some(volume) = held.get("volume").filled().filter(|it| is_own(it)) {
        written.set("volume", VolumeId::parse(volume).storage);
    }
    written
}
