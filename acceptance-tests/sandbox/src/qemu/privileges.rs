//! Who may set which option of a VM.

use super::{
    drive::{Drive, is_drive},
    nic,
    options::{self, is_cloud_init},
};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::{
        checks::refuse_if,
        types::{family, has_word},
    },
    router::Call,
};

const BY_OPTION: [(&str, &str); 7] = [
    (
        "VM.Config.CPU",
        "cores cpu cpulimit cpuunits numa smp sockets vcpus",
    ),
    ("VM.Config.Memory", "memory balloon shares allow-ksm"),
    (
        "VM.Config.HWType",
        "acpi hotplug kvm machine scsihw smbios tablet vga watchdog audio rng",
    ),
    (
        "VM.Config.Options",
        "agent autostart bios description keyboard localtime migrate_downtime migrate_speed name onboot ostype \
         protection reboot startdate startup tdf template",
    ),
    ("VM.PowerMgmt", "freeze"),
    ("VM.Config.Disk", "boot bootdisk vmstatestorage"),
    ("VM.Config.Network", "net"),
];

/// A caller's rights on one VM, which while it is being created include those on its pool.
pub struct Rights<'a> {
    pub cluster: &'a Cluster,
    pub call: &'a Call,
    pub vmid: u32,
}

impl Rights<'_> {
    pub fn need(&self, privileges: &[&str]) -> Result<()> {
        self.cluster
            .check_guest(self.call, self.vmid, self.call.get("pool"), privileges)
    }

    /// The check that depends on the key alone, made before anything changes.
    pub fn check_key(&self, key: &str) -> Result<()> {
        let name = family(key);
        if self.call.is_root()
            || is_drive(key)
            || has_word("unused serial usb hostpci virtiofs tags", name)
        {
            return Ok(());
        }
        if is_cloud_init(key) {
            let either = ["VM.Config.Cloudinit", "VM.Config.Network"];
            return either
                .iter()
                .find_map(|privilege| self.need(&[privilege]).ok())
                .map_or_else(
                    || {
                        self.cluster
                            .check_any(self.call, &format!("/vms/{}", self.vmid), &either)
                    },
                    Ok,
                );
        }
        let Some((privilege, _)) = BY_OPTION.iter().find(|(_, names)| has_word(names, name)) else {
            return die(format!("only root can set '{key}' config"));
        };
        self.need(&[privilege])?;
        if key == "startup" {
            self.cluster.check(self.call, "/", &["Sys.Modify"])
        } else {
            Ok(())
        }
    }

    /// The check that depends on the value, for a new VM.
    pub fn check_device(&self, key: &str, value: &str) -> Result<()> {
        self.check_device_to("set", key, value)
    }

    /// An update makes that check on the old value as well as on the new.
    pub fn check_device_to(&self, verb: &str, key: &str, value: &str) -> Result<()> {
        if self.call.is_root() {
            return Ok(());
        }
        match family(key) {
            "serial" => {
                refuse_if(
                    value != "socket",
                    format!("only root can {verb} '{key}' config for real devices"),
                )?;
                self.need(&["VM.Config.HWType"])
            }
            "usb" => self
                .need(&["VM.Config.HWType"])
                .and_then(|()| self.check_mapping(key, value)),
            "hostpci" | "rng" => {
                self.check_mapping(key, value)?;
                if family(key) == "hostpci" && options::HOSTPCI.read(value).contains_key("romfile")
                {
                    return Err(Error::param(key, "only root@pam can set 'romfile' option"));
                }
                self.need(&["VM.Config.HWType"])
            }
            "virtiofs" => self
                .need(&["VM.Config.Disk"])
                .and_then(|()| self.check_mapping(key, value)),
            _ => self.check_mapping(key, value),
        }
    }

    /// The right to what a device uses of the host, which a clone needs too.
    pub fn check_mapping(&self, key: &str, value: &str) -> Result<()> {
        let mapped = |path: String| {
            self.cluster
                .check(self.call, &format!("/mapping/{path}"), &["Mapping.Use"])
        };
        let (device, bus, real) = match family(key) {
            _ if self.call.is_root() => return Ok(()),
            "net" => {
                return self
                    .cluster
                    .check_bridge_access(self.call, &nic::read(value));
            }
            "rng" if value.contains("/dev/hwrng") => return mapped("hwrng".to_owned()),
            "virtiofs" => {
                return mapped(format!(
                    "dir/{}",
                    options::VIRTIOFS
                        .read(value)
                        .remove("dirid")
                        .unwrap_or_default()
                ));
            }
            "usb" => (options::USB.read(value), "usb", "real"),
            "hostpci" => (options::HOSTPCI.read(value), "pci", "non-mapped"),
            _ => return Ok(()),
        };
        match (device.get("host"), device.get("mapping")) {
            (Some(host), _) if host.eq_ignore_ascii_case("spice") => Ok(()),
            (Some(_), _) => die(format!(
                "only root can set '{key}' config for {real} devices"
            )),
            (None, Some(mapping)) => mapped(format!("{bus}/{mapping}")),
            (None, None) => die("either 'host' or 'mapping' must be set."),
        }
    }

    /// For changing an existing VM. Creating one asks only for the storages.
    pub fn check_drive(&self, drive: &Drive) -> Result<()> {
        if drive.is_cloud_init() {
            self.need(&["VM.Config.Cloudinit", "VM.Config.CDROM"])
        } else if drive.is_cdrom() {
            self.need(&["VM.Config.CDROM"])
        } else {
            self.need(&["VM.Config.Disk"])
        }
    }

    /// Rights on the pool do not count here, even for a new VM.
    pub fn check_tags(&self) -> Result<()> {
        self.cluster
            .check_guest(self.call, self.vmid, None, &["VM.Config.Options"])
    }
}
