//! `hostpci`, `usb` and `virtiofs`: the host's devices and folders.

use tfplugin::Attr;

use super::{DISK, HARDWARE, flag, hotplugs, text};
use crate::proxmox::guest::settings::{Declare, Edit, Slot};
use crate::proxmox::object::binding::Bind;

pub fn plugs_usb(edit: &Edit) -> bool {
    let machine = edit.options.properties("machine");
    let pinned = machine.head("type").and_then(|machine| {
        machine
            .rsplit('-')
            .next()?
            .split('+')
            .next()?
            .parse::<f32>()
            .ok()
    });
    hotplugs(edit.options, "usb")
        && pinned.is_none_or(|version| version >= 7.1)
        && matches!(
            edit.options.get("ostype"),
            Some("l26" | "win8" | "win10" | "win11")
        )
}

pub fn attributes() -> Vec<Attr> {
    let hostpci = Attr::blocks(
        "hostpci",
        "A PCI device of the host.",
        vec![
            Attr::string("device", "`hostpci0` to `hostpci15`.")
                .required()
                .matching("hostpci([0-9]|1[0-5])", "hostpci0 to hostpci15"),
            text("id", "The device's address, such as `0000:01:00`.")
                .head("host")
                .conflicts_with("mapping")
                .enforced_when(|block| !block["mapping"].is_empty())
                .root_only(),
            text("mapping", "The name of a PCI mapping, in place of `id`.")
                .property("mapping")
                .enforced_when(|block| !block["id"].is_empty())
                .also_needs("`Mapping.Use` on the mapping"),
            text("mdev", "The type of mediated device.").property("mdev"),
            flag(
                "pcie",
                "Whether it is on a PCI Express port; needs a `q35` machine.",
            )
            .property("pcie"),
            flag("rombar", "Whether the guest sees the device's ROM.")
                .property("rombar")
                .absent(true),
            text("rom_file", "A ROM under /usr/share/kvm.")
                .property("romfile")
                .unencoded()
                .root_only(),
            flag("xvga", "Whether it is the primary graphics card.").property("x-vga"),
        ],
    )
    .count(0, 16)
    .slot(Slot::Named {
        field: "device",
        holds: |key, _| key.starts_with("hostpci"),
    });
    let usb = Attr::blocks(
        "usb",
        "A USB device of the host.",
        vec![
            text(
                "host",
                "`vendor:product`, a port such as `1-2`, or `spice`.",
            )
            .head("host")
            .conflicts_with("mapping")
            .enforced_when(|block| !block["mapping"].is_empty())
            .root_when(|host| host.text() != "spice"),
            text("mapping", "The name of a USB mapping, in place of `host`.")
                .property("mapping")
                .enforced_when(|block| !block["host"].is_empty())
                .also_needs("`Mapping.Use` on the mapping"),
            flag("usb3", "Whether it is on a USB 3 port.").property("usb3"),
        ],
    )
    .slot(Slot::Packed("usb"));
    let virtiofs = Attr::blocks(
        "virtiofs",
        "A folder of the host, shared with the guest.",
        vec![
            Attr::string("mapping", "The name of a directory mapping.")
                .required()
                .head("dirid")
                .also_needs("`Mapping.Use` on the mapping"),
            Attr::string("cache", "The caching policy.")
                .default("auto")
                .one_of(&["always", "auto", "metadata", "never"])
                .property("cache"),
            flag("direct_io", "Whether the guest's `O_DIRECT` is honoured.").property("direct-io"),
            flag(
                "expose_acl",
                "Whether POSIX ACLs are passed; implies `expose_xattr`.",
            )
            .property("expose-acl"),
            flag("expose_xattr", "Whether extended attributes are passed.")
                .property("expose-xattr"),
        ],
    )
    .count(0, 8)
    .slot(Slot::Packed("virtiofs"));
    vec![
        hostpci.needs(HARDWARE).restarts(),
        usb.needs(HARDWARE).restarts_when(|edit| !plugs_usb(edit)),
        virtiofs.needs(DISK).restarts(),
    ]
}
