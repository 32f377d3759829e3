//! Plain options of the VM.

use pve::ids::KEYBOARDS;
use tfplugin::{Attr, Value};

use super::{DEFAULT_HOTPLUG, DISK, HARDWARE, OPTIONS, flag, hotplug_features, hotplugs, text};
use crate::proxmox::guest::common::{description, startup, tags};
use crate::proxmox::guest::settings::Declare;
use crate::proxmox::object::binding::{Bind, trimmed_text};
use crate::proxmox::object::text::one_line;

const SYSTEMS: &[&str] = &[
    "l24", "l26", "other", "solaris", "w2k", "w2k3", "w2k8", "win7", "win8", "win10", "win11",
    "wvista", "wxp",
];
const CONTROLLERS: &[&str] = &[
    "lsi",
    "lsi53c810",
    "megasas",
    "pvscsi",
    "virtio-scsi-pci",
    "virtio-scsi-single",
];

fn sorted_features(hotplug: &Value) -> Value {
    Value::list(hotplug_features(hotplug.text()).collect::<std::collections::BTreeSet<_>>())
}

/// These two shape the machine that QEMU was started with.
fn plugs_cpu_or_memory(hotplug: &Value) -> bool {
    hotplug.is_unknown()
        || hotplug_features(hotplug.text()).any(|feature| matches!(feature, "cpu" | "memory"))
}

pub fn attributes() -> Vec<Attr> {
    vec![
        text("name", "The VM's name, which cloud-init makes the host name.")
            .matching(r"[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?(\.[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?)*", "a DNS name: letters, digits, hyphens and dots")
            .key("name")
            .foreseeable(false)
            .needs(OPTIONS),
        description(),
        tags(),
        startup().also_needs("`Sys.Modify` on `/`"),
        Attr::bool("on_boot", "Whether the VM starts with its node.").default(true).key("onboot").absent(false).needs(OPTIONS).not_inherited(),
        flag("protection", "Whether Proxmox refuses to remove the VM or its disks.").key("protection").needs(OPTIONS),
        super::file_id("hook_script_file_id", "An executable snippet that Proxmox runs at each start and stop.").default("").key("hookscript").names_a_file().root_only(),
        Attr::bool("acpi", "Whether the VM has ACPI.").default(true).key("acpi").needs(HARDWARE).restarts(),
        Attr::strings("boot_order", "The devices to boot from. A new VM tries its CD-ROM, its first disk on each bus, then `net0`.")
            .computed()
            .matching("[a-z]+[0-9]+", "a list of devices such as scsi0")
            .key("boot")
            .custom(
                |options, key| Value::list(pve::ids::split_list(options.properties(key).get("order").unwrap_or_default())),
                |options, key, order| {
                    let order = order.strings().collect::<Vec<_>>().join(";");
                    options.set(key, if order.is_empty() { order } else { format!("order={order}") });
                    Ok(())
                },
            )
            .needs(DISK)
            .restarts(),
        Attr::string("hotplug", "What may change while the VM runs: `0`, `1`, or some of `network,disk,usb,memory,cpu,cloudinit`.")
            .computed()
            .matching(r"0|1|\s*(network|disk|usb|memory|cpu|cloudinit)(\s*,\s*(network|disk|usb|memory|cpu|cloudinit))*\s*", "0, 1, or some of network,disk,usb,memory,cpu,cloudinit")
            .normalized(sorted_features)
            .key("hotplug")
            .foreseeable(true)
            .absent(DEFAULT_HOTPLUG)
            .codec(|text| text.into(), |features| features.text().split_whitespace().collect())
            .needs(HARDWARE)
            .restarts_when(|edit| plugs_cpu_or_memory(edit.from) || plugs_cpu_or_memory(edit.to)),
        Attr::string("keyboard_layout", "The console's keyboard layout.").default("en-us").one_of(KEYBOARDS).key("keyboard").needs(OPTIONS).restarts(),
        text("kvm_arguments", "Further arguments for QEMU.")
            .normalized(trimmed_text)
            .validate(one_line)
            .key("args")
            .unencoded()
            .codec(|text| text.into(), |arguments| trimmed_text(arguments).to_string())
            .root_only()
            .restarts(),
        text("machine", "The machine type, such as `q35` or `pc`. A Windows VM keeps the version of it that it is pinned at.").key("machine").needs(HARDWARE).restarts(),
        Attr::string("scsi_hardware", "The SCSI controller.").default("virtio-scsi-pci").one_of(CONTROLLERS).key("scsihw").absent("lsi").needs(HARDWARE).restarts(),
        Attr::bool("tablet_device", "Whether the VM has a USB tablet, for the console's pointer.")
            .default(true)
            .key("tablet")
            .needs(HARDWARE)
            .restarts_when(|edit| !hotplugs(edit.options, "usb")),
        Attr::block("operating_system", "What runs in the VM.", vec![
            Attr::string("type", "The kind of system; `l26` is any current Linux.").default("other").one_of(SYSTEMS).key("ostype"),
        ])
        .needs(OPTIONS)
        .restarts(),
    ]
}
