//! From a face's configuration to the VM's. Pure.

use std::time::Duration;

use pve::api::Options;
use tfplugin::{Attr, Plan, Value};

use super::Face;
use super::inner::SCHEMA;
use super::schema::Borrowed;

/// What a translation for a plan knows. By default, nothing.
#[derive(Default)]
pub struct Surroundings<'a> {
    /// Those of the VM, or of the template of one that is to be made.
    pub options: Option<Options>,
    /// The face's state and the VM's, both null for a create.
    pub stored: Option<&'a Value>,
    pub vm: Option<&'a Value>,
}

pub fn timeout(object: &Value, phase: &str) -> Option<Duration> {
    humantime::parse_duration(object["timeouts"][phase].text()).ok()
}

pub fn deleted<'a>(object: &'a Value, kind: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    object.get("delete").get(kind).strings()
}

pub fn detaches(object: &Value) -> bool {
    deleted(object, "disk").next().is_some()
}

/// The borrowed ones of `fields`, under the VM's names.
fn lent_back(fields: &[Attr], object: &Value) -> Value {
    Value::object(fields.iter().filter_map(|field| {
        let Borrowed(lender) = field.extension()?;
        Some((lender.name, object[field.name].clone()))
    }))
}

/// The same for a device. bpg writes its slot whole, so a setting that `stored` had, and `written`
/// lacks, is reset. With `resets_all`, so is any that it lacks.
fn device(fields: &[Attr], written: &Value, stored: &Value, resets_all: bool) -> Value {
    let mut device = lent_back(fields, written);
    for field in fields
        .iter()
        .filter(|it| !written.is_null() && written[it.name].is_null())
    {
        if let Some(Borrowed(lender)) = field.extension()
            && (resets_all || !stored[field.name].is_null())
            && ![
                "bridge",
                "model",
                "mac_address",
                "datastore_id",
                "import_from",
            ]
            .contains(&field.name)
        {
            device.set(lender.name, &lender.default);
        }
    }
    device
}

/// The blocks for a map's entries, or for a single object, whose key is empty.
fn blocks(value: &Value, keyed: bool, block: impl Fn(&str, &Value) -> Option<Value>) -> Value {
    let entries = match value {
        Value::Map(_) if keyed => {
            Vec::from_iter(value.entries().map(|(key, it)| (key.as_str(), it)))
        }
        Value::Map(_) => vec![("", value)],
        other => return other.clone(),
    };
    if entries.iter().any(|(_, it)| it.is_unknown()) {
        return Value::Unknown;
    }
    Value::list(entries.into_iter().filter_map(|(key, it)| block(key, it)))
}

fn disk(fields: &[Attr], slot: &str, written: &Value, stored: &Value) -> Value {
    let disk = device(fields, written, stored, false).with("interface", slot);
    let file = &written["file"];
    let (storage, rest) = match file.filled() {
        _ if file.is_unknown() => (Value::Unknown, Value::Unknown),
        None => return disk,
        Some(path) if path.starts_with('/') => ("".into(), path.into()),
        Some(id) => {
            let (storage, rest) = id.split_once(':').unwrap_or((id, ""));
            (storage.into(), rest.into())
        }
    };
    let disk = disk.with("datastore_id", storage);
    match rest.text().parse::<i64>() {
        Ok(size) => disk.with("size", written["size_gb"].as_int().unwrap_or(size)),
        Err(_) => disk.with("path_in_datastore", rest),
    }
}

/// The VM lists all its network devices or none, so those that are not managed stand in it bare.
fn network_devices(fields: &[Attr], object: &Value, around: &Surroundings) -> Value {
    let (options, creates) = (
        around.options.as_ref(),
        around.stored.is_some_and(Value::is_null),
    );
    let (managed, removed) = (&object["network"], &object["delete"]["network"]);
    if !removed.is_known() || object["delete"].is_unknown() || managed.is_unknown() {
        return Value::Unknown;
    }
    if managed.entries().next().is_none() && removed.is_empty() {
        return Value::Null;
    }
    let Some(options) = options.filter(|_| !managed.entries().any(|(_, it)| it.is_unknown()))
    else {
        return Value::Unknown;
    };
    let mut devices = Vec::from_iter((0..32).map(|index| {
        let slot = format!("net{index}");
        let (written, is_there) = (managed.get(&slot), options.get(&slot).is_some());
        let stays = is_there && !removed.strings().any(|it| it == slot);
        let stored = around.stored.unwrap_or(&Value::Null)["network"].get(&slot);
        let trunks = match &written["trunks"] {
            tags if !tags.is_known() => Value::Unknown,
            Value::List(tags) => Vec::from_iter(tags.iter().map(Value::to_string))
                .join(";")
                .into(),
            _ if !written.is_null() && (creates || !stored["trunks"].is_null()) => "".into(),
            _ => Value::Null,
        };
        let device = device(fields, written, stored, creates).with("trunks", trunks);
        device.with("enabled", stays || !written.is_null())
    }));
    while devices.pop_if(|it| !it["enabled"].is_true()).is_some() {}
    devices.into()
}

impl Face {
    fn fields_of(self, name: &str) -> &'static [Attr] {
        let attribute = self.attributes().iter().find(|it| it.name == name);
        attribute.map_or(&[], |it| &it.fields)
    }

    /// The configuration with its defaults.
    pub fn written(self, plan: &Plan) -> Value {
        let omitted = ["id", "tags"]
            .into_iter()
            .filter(|name| plan.config[*name].is_null());
        let written = omitted.fold(plan.planned.clone(), |it, name| it.with(name, Value::Null));
        match self {
            // It keeps its tags once they are omitted.
            Self::Plain if !plan.creates() => written.with("tags", &plan.planned["tags"]),
            _ => written,
        }
    }

    pub fn translate(self, object: &Value, around: &Surroundings) -> Value {
        let creates = around.stored.is_some_and(Value::is_null);
        let stored = around.stored.unwrap_or(&Value::Null);
        let mut vm = lent_back(self.attributes(), object).with("vm_id", &object["id"]);
        for name in [
            "node_name",
            "stop_on_destroy",
            "purge_on_destroy",
            "delete_unreferenced_disks_on_destroy",
        ] {
            vm.set(name, &object[name]);
        }
        vm.set(
            "reboot_after_update",
            object["reboot_after_update"].or(&false.into()),
        );
        let phase = if creates { "create" } else { "update" };
        for (phase, limits) in [
            (
                phase,
                &[
                    "clone",
                    "create",
                    "migrate",
                    "move_disk",
                    "start_vm",
                    "reboot",
                ][..],
            ),
            ("delete", &["shutdown_vm", "stop_vm"]),
        ] {
            let seconds = timeout(object, phase).map(|it| it.as_secs().max(1));
            limits
                .iter()
                .for_each(|it| vm.set(&format!("timeout_{it}"), seconds));
        }
        for name in ["cpu", "vga", "rng", "memory"] {
            let block = |_: &str, it: &Value| Some(lent_back(self.fields_of(name), it));
            vm.set(name, blocks(object.get(name), false, block));
        }
        let drive = |slot: &str, file: &Value| {
            Value::object([("interface", slot.into()), ("file_id", file.clone())])
        };
        let mut drives = blocks(&object["cdrom"], true, |slot, it| {
            Some(drive(slot, &it["file_id"]))
        });
        let is_drive = |it: &Value| it["media"].text() == "cdrom";
        for (slot, it) in object.get("disk").entries().filter(|(_, it)| is_drive(it)) {
            if !drives.is_unknown() {
                drives = [drives.items(), &[drive(slot, &it["file"])]]
                    .concat()
                    .into();
            }
        }
        vm.set("extra_cdrom", drives);
        match self {
            Self::Plain => keep_proxmox_defaults(&mut vm, object, around),
            Self::Cloned => {
                let disk = |slot: &str, it: &Value| {
                    (!is_drive(it))
                        .then(|| disk(self.fields_of("disk"), slot, it, stored["disk"].get(slot)))
                };
                vm.set("disk", blocks(&object["disk"], true, disk));
                vm.set(
                    "network_device",
                    network_devices(self.fields_of("network"), object, around),
                );
                vm.set(
                    "clone",
                    blocks(&object["clone"], false, |_, it| {
                        let block = lent_back(self.fields_of("clone"), it)
                            .with("vm_id", &it["source_vm_id"]);
                        Some(
                            block
                                .with("full", &it["full"])
                                .with("retries", &it["retries"]),
                        )
                    }),
                );
                vm.set("started", &object["started"]);
                if creates {
                    let on_boot = around
                        .options
                        .as_ref()
                        .map(|it| it.get("onboot") == Some("1"));
                    vm.set("on_boot", on_boot.map_or(Value::Unknown, Into::into));
                    vm.set("pool_id", &object["clone"]["pool_id"]);
                    if detaches(object) {
                        vm.set("started", false);
                    }
                }
            }
        }
        SCHEMA.conform(&vm)
    }
}

/// Where the VM's defaults are bpg's, and not Proxmox's.
fn keep_proxmox_defaults(vm: &mut Value, object: &Value, around: &Surroundings) {
    let (Some(stored), Some(held)) = (around.stored, around.vm) else {
        return;
    };
    vm.set("started", held["started"].is_true());
    if stored.is_null() {
        vm.set("on_boot", false);
        vm.set("scsi_hardware", "lsi");
    } else if stored["node_name"] != object["node_name"] {
        vm.set("migrate", true);
    }
    if !stored["cpu"]["units"].is_null()
        && object["cpu"]["units"].is_null()
        && !object["cpu"].is_unknown()
    {
        vm.set("cpu", vec![vm["cpu"][0].clone().with("units", 0)]);
    }
    let was_set = !stored["cpu"]["type"].is_null();
    let is_written = was_set || !object["cpu"]["flags"].is_empty();
    if is_written && object["cpu"]["type"].is_null() && !object["cpu"].is_unknown() {
        vm.set("cpu", vec![vm["cpu"][0].clone().with("type", "kvm64")]);
    }
}
