//! The VM's attributes, each declared once. A file holds one block or a few small related ones.

mod agent;
mod cpu;
mod disk;
mod display;
mod firmware;
mod general;
mod initialization;
mod lifecycle;
mod memory;
mod network;
mod passthrough;

use std::sync::LazyLock;

pub use disk::plugging_restarts;
pub use initialization::{MASKED_PASSWORD, runs_cloud_init_again};

use crate::framework::{Attr, Value};
use crate::proxmox::api::{self, Options};
use crate::proxmox::binding::split_list;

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
        display::attributes(),
        passthrough::attributes(),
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

/// The writer for a value that is read from the options but changed by a step of its own.
fn by_its_own_step(_: &mut Options, _: &str, _: &Value) -> api::Result<()> {
    Ok(())
}

fn flag(name: &'static str, doc: &'static str) -> Attr {
    Attr::bool(name, doc).default(false)
}

fn text(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).default("")
}

/// A number for which 0 means "not set".
fn amount(name: &'static str, doc: &'static str) -> Attr {
    Attr::int(name, doc).default(0).at_least(0)
}

fn file_id(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).matching(
        r"[^:,\s]+:[^,\r\n]+",
        "a volume id such as local:snippets/user.yaml",
    )
}
