//! `vga`, `audio_device`, `serial_device`, `rng` and `watchdog`: emulated devices.

use tfplugin::Attr;

use super::{HARDWARE, flag, text};
use crate::proxmox::guest::settings::{Declare, Slot};
use crate::proxmox::object::binding::Bind;

const DISPLAYS: &[&str] = &[
    "cirrus",
    "none",
    "qxl",
    "qxl2",
    "qxl3",
    "qxl4",
    "serial0",
    "serial1",
    "serial2",
    "serial3",
    "std",
    "virtio",
    "virtio-gl",
    "vmware",
];

pub fn attributes() -> Vec<Attr> {
    let vga = Attr::block(
        "vga",
        "The display.",
        vec![
            Attr::string("type", "The emulated card, or a serial port.")
                .default("std")
                .one_of(DISPLAYS)
                .head("type"),
            Attr::int("memory", "Its memory in MiB.")
                .default(16)
                .between(4, 512)
                .property("memory"),
            text("clipboard", "`vnc` shares the clipboard with the console.")
                .one_of(&["vnc"])
                .property("clipboard"),
        ],
    );
    let audio = Attr::block(
        "audio_device",
        "A sound card.",
        vec![
            Attr::bool("enabled", "Whether the card exists.")
                .default(true)
                .observed()
                .enforced_when(|_| true),
            Attr::string("device", "The emulated card.")
                .default("intel-hda")
                .one_of(&["AC97", "ich9-intel-hda", "intel-hda"])
                .property("device"),
            Attr::string("driver", "Where the sound goes.")
                .default("spice")
                .one_of(&["none", "spice"])
                .property("driver"),
        ],
    );
    let serial = Attr::blocks(
        "serial_device",
        "A serial port.",
        vec![
            Attr::string("device", "`socket`, or a device of the host.")
                .default("socket")
                .matching(r"socket|/dev/[^,\s]+", "socket or a path under /dev")
                .head("device")
                .unencoded()
                .root_when(|device| device.text() != "socket"),
        ],
    );
    let rng = Attr::blocks(
        "rng",
        "A source of entropy; one at most.",
        vec![
            Attr::string("source", "The host's device, such as `/dev/urandom`.")
                .required()
                .head("source"),
            Attr::int("max_bytes", "Bytes per period; no limit if 0.")
                .computed()
                .at_least(0)
                .property("max_bytes")
                .absent(1024),
            Attr::int("period", "The period in milliseconds.")
                .computed()
                .at_least(1)
                .property("period")
                .absent(1000),
        ],
    );
    let watchdog = Attr::block(
        "watchdog",
        "A hardware watchdog.",
        vec![
            flag("enabled", "Whether the watchdog exists.").observed(),
            Attr::string("model", "The emulated device.")
                .default("i6300esb")
                .one_of(&["i6300esb", "ib700"])
                .head("model"),
            Attr::string("action", "What happens when the guest stops feeding it.")
                .default("none")
                .one_of(&["debug", "none", "pause", "poweroff", "reset", "shutdown"])
                .property("action"),
        ],
    );
    let devices = [
        vga.slot(Slot::Shared("vga")),
        audio.slot(Slot::Device("audio0")).toggled_by("enabled"),
        serial.count(0, 4).slot(Slot::Packed("serial")),
        rng.slot(Slot::Device("rng0")),
        watchdog
            .slot(Slot::Device("watchdog"))
            .toggled_by("enabled"),
    ];
    devices
        .into_iter()
        .map(|device| device.needs(HARDWARE).restarts())
        .collect()
}
