//! What ties a VM to its node.

use pve::api::Options;
use tfplugin::Value;

use super::blocks::{plugging_restarts, plugs_usb};
use super::drive::{self, Drive, Use};
use super::volumes::disk_at;
use crate::proxmox::guest::route::{Bond, Home, Tie, subject};
use crate::proxmox::guest::settings::Edit;

pub fn of(options: &Options, config: &Value, home: &Home) -> Vec<Tie> {
    let keys = options.iter();
    keys.filter_map(|(key, value)| tie(options, key, value, config, home))
        .collect()
}

fn tie(options: &Options, key: &str, value: &str, config: &Value, home: &Home) -> Option<Tie> {
    let family = key.trim_end_matches(|c: char| c.is_ascii_digit());
    let edit = Edit {
        options,
        slot: key,
        from: &Value::Null,
        to: &Value::Null,
    };
    let properties = options.properties(key);
    let is_mapped = properties.get("mapping").is_some();
    let device = if is_mapped {
        Bond::Mapping
    } else {
        Bond::Device
    };
    let tie = |bond, attribute, is_configured| Tie {
        key: key.to_owned(),
        bond,
        attribute,
        is_configured,
        unplugs: false,
        stand_in: None,
        privileges: &[],
        needs_root: true,
    };
    let is_listed = |block: &str| position(options, family, key) < config[block].items().len();
    Some(match family {
        "hostpci" => {
            let mut blocks = config["hostpci"].items().iter();
            tie(
                device,
                "hostpci",
                blocks.any(|it| it["device"].text() == key),
            )
        }
        "usb" if !subject(value).eq_ignore_ascii_case("spice") => Tie {
            unplugs: plugs_usb(&edit),
            ..tie(device, "usb", is_listed("usb"))
        },
        "virtiofs" => tie(Bond::Mapping, "virtiofs", is_listed("virtiofs")),
        "serial" if value != "socket" => {
            tie(Bond::Device, "serial_device", is_listed("serial_device"))
        }
        // No attribute stands for it.
        "parallel" => tie(Bond::Device, "node_name", false),
        "ivshmem" => tie(
            Bond::Device,
            "memory",
            !config.at("memory.0.shared").is_empty(),
        ),
        "hookscript" if home.keeps(value) => tie(Bond::Script, "hook_script_file_id", true),
        "net" => tie(Bond::Interface, "network_device", true),
        _ => {
            let drive = Drive::parse(value);
            let volume = drive.volume();
            let is_of_host = volume.starts_with('/') && drive.property("shared") != Some("1");
            match drive::holds(key, value)? {
                Use::Cdrom if is_of_host || volume == "cdrom" || home.keeps(volume) => {
                    let mut extras = config["extra_cdrom"].items().iter();
                    let extra = extras.find(|it| it["interface"].text() == key);
                    let block = extra.unwrap_or(&config["cdrom"][0]);
                    let is_configured = !block["file_id"].is_null()
                        && block["interface"].filled().is_none_or(|slot| slot == key);
                    Tie {
                        unplugs: true,
                        stand_in: Some("none,media=cdrom".into()),
                        privileges: &["VM.Config.CDROM"],
                        needs_root: is_of_host,
                        ..tie(Bond::Path, "cdrom", is_configured)
                    }
                }
                Use::Disk if is_of_host || home.lends(volume) => {
                    let bond = if is_of_host {
                        Bond::HostDisk
                    } else {
                        Bond::Borrowed
                    };
                    Tie {
                        unplugs: !plugging_restarts(&edit),
                        ..tie(bond, "disk", !disk_at(config, key).is_null())
                    }
                }
                _ => return None,
            }
        }
    })
}

/// How many options of its family come before `key`.
fn position(options: &Options, family: &str, key: &str) -> usize {
    let number = |key: &str| key.strip_prefix(family)?.parse::<u32>().ok();
    let numbers = options.iter().filter_map(|(other, _)| number(other));
    numbers.filter(|other| Some(*other) < number(key)).count()
}
