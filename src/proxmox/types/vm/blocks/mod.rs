//! The VM's attributes, each declared once. A file holds one block or a few small related ones.

mod agent;
mod cpu;
mod devices;
mod disk;
mod firmware;
mod general;
mod initialization;
mod lifecycle;
mod memory;
mod network;
mod passthrough;

use std::sync::LazyLock;

use pve::api::Options;
use pve::ids::split_list;
use tfplugin::Attr;

use crate::proxmox::guest::common::{amount, by_its_own_step, flag, text};

pub use disk::{BUSES, plugging_restarts};
pub use initialization::{MASKED_PASSWORD, runs_cloud_init_again};
pub use passthrough::plugs_usb;

pub static ATTRIBUTES: LazyLock<Vec<Attr>> = LazyLock::new(|| {
    [
        lifecycle::attributes(),
        general::attributes(),
        agent::attributes(),
        cpu::attributes(),
        memory::attributes(),
        disk::attributes(),
        firmware::attributes(),
        network::attributes(),
        initialization::attributes(),
        devices::attributes(),
        passthrough::attributes(),
        crate::proxmox::guest::common::additions(pve::guest::Kind::Qemu),
    ]
    .concat()
});

const OPTIONS: &[&str] = &["VM.Config.Options"];
const HARDWARE: &[&str] = &["VM.Config.HWType"];
const DISK: &[&str] = &["VM.Config.Disk"];

const DEFAULT_HOTPLUG: &str = "network,disk,usb";

fn hotplug_features(setting: &str) -> impl Iterator<Item = &str> {
    split_list(match setting.trim() {
        "" | "1" => DEFAULT_HOTPLUG,
        "0" => "",
        listed => listed,
    })
}

/// Whether Proxmox applies changes of this kind to the running VM.
pub fn hotplugs(options: &Options, feature: &str) -> bool {
    hotplug_features(options.get("hotplug").unwrap_or_default()).any(|listed| listed == feature)
}

fn file_id(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).matching(
        r"[^:,\s]+:[^,\r\n]+",
        "a volume id such as local:snippets/user.yaml",
    )
}
