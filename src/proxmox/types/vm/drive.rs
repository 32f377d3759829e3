//! What a drive option says about its volume.

use pve::api::Options;
use pve::ids::{PropertyString, Size, VolumeId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    Disk,
    Cdrom,
    CloudInit,
    /// The EFI variables or the TPM's state.
    Firmware,
    Unused,
}

/// What the option is for, if it is a drive.
pub fn holds(key: &str, value: &str) -> Option<Use> {
    let bus = key.trim_end_matches(|c: char| c.is_ascii_digit());
    match bus {
        _ if bus == key => None,
        "efidisk" | "tpmstate" => Some(Use::Firmware),
        "unused" => Some(Use::Unused),
        "ide" | "sata" | "scsi" | "virtio" => {
            let drive = Drive::parse(value);
            Some(match drive.0.get("media") {
                _ if drive.id().is_cloud_init() => Use::CloudInit,
                Some("cdrom") => Use::Cdrom,
                _ => Use::Disk,
            })
        }
        _ => None,
    }
}

pub fn use_of(options: &Options, slot: &str) -> Option<Use> {
    holds(slot, options.get(slot)?)
}

pub fn cloud_init_slot(options: &Options) -> Option<&str> {
    options
        .iter()
        .find(|(key, value)| holds(key, value) == Some(Use::CloudInit))
        .map(|(key, _)| key)
}

/// The volumes that go when the VM does: not those that it borrows from another guest or the host.
pub fn owned_volumes(options: &Options, vmid: u32) -> Vec<String> {
    let drives = options
        .iter()
        .filter(|(key, value)| holds(key, value).is_some_and(|kind| kind != Use::Cdrom));
    let drives = drives.map(|(_, value)| Drive::parse(value));
    let mut volumes: Vec<String> = drives
        .filter(|drive| drive.belongs_to(vmid))
        .map(|drive| drive.volume().to_owned())
        .collect();
    volumes.sort();
    volumes
}

pub struct Drive(PropertyString);

impl Drive {
    pub fn parse(value: &str) -> Self {
        Self(PropertyString::parse(value))
    }

    pub fn at(options: &Options, slot: &str) -> Option<Self> {
        options.get(slot).map(Self::parse)
    }

    pub fn volume(&self) -> &str {
        self.0
            .head("file")
            .or_else(|| self.0.get("volume"))
            .unwrap_or_default()
    }

    fn id(&self) -> VolumeId<'_> {
        VolumeId::parse(self.volume())
    }

    pub fn storage(&self) -> &str {
        self.id().storage.unwrap_or_default()
    }

    pub fn path(&self) -> &str {
        self.id().name
    }

    pub fn format(&self) -> &str {
        self.0.get("format").unwrap_or(self.id().format())
    }

    /// Volumes that are not files, as on LVM, ZFS and Ceph, are raw whatever is asked for.
    pub fn can_change_format(&self) -> bool {
        self.path().contains('.')
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.0.get(name)
    }

    /// Rounded down, as bpg has it; `None` below one.
    pub fn whole_gibibytes(&self) -> Option<i64> {
        Some(Size::parse(self.0.get("size")?)?.gibibytes()).filter(|size| *size >= 1)
    }

    pub fn belongs_to(&self, vmid: u32) -> bool {
        self.id().owner() == Some(vmid)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn drive(value: &str) -> Drive {
        Drive::parse(value)
    }

    #[test]
    fn a_size_reads_the_same_in_any_unit() {
        for size in ["1T", "1024G", "1048576M", "1073741824K", "1099511627776"] {
            assert_eq!(
                drive(&format!("a:b,size={size}")).whole_gibibytes(),
                Some(1024),
                "{size}"
            );
        }
        assert_eq!(drive("a:b,size=2252M").whole_gibibytes(), Some(2));
        assert_eq!(drive("a:b,size=528K").whole_gibibytes(), None);
    }

    #[test]
    fn drives_are_told_apart() {
        for (key, value, kind) in [
            (
                "ide2",
                "local:100/vm-100-cloudinit.qcow2,media=cdrom",
                Some(Use::CloudInit),
            ),
            (
                "ide2",
                "local:iso/vm-web-cloudinit.iso,media=cdrom",
                Some(Use::Cdrom),
            ),
            ("scsi0", "/dev/disk/by-path/pci-0:1", Some(Use::Disk)),
            ("scsihw", "lsi", None),
            ("virtiofs0", "share", None),
        ] {
            assert_eq!(holds(key, value), kind, "{key}: {value}");
        }
    }

    #[test]
    fn a_vm_owns_its_linked_and_detached_volumes_and_no_borrowed_one() {
        let options = Options::from_iter([
            ("scsi0", "thin:base-9000-disk-0/vm-100-disk-0,size=8G"),
            ("scsi1", "thin:vm-1000-disk-0"),
            ("scsi2", "/dev/100/sdb"),
            ("unused0", "local:100/data.qcow2"),
        ]);
        assert_eq!(
            owned_volumes(&options, 100),
            [
                "local:100/data.qcow2",
                "thin:base-9000-disk-0/vm-100-disk-0"
            ]
        );
    }

    proptest! {
        #[test]
        fn any_text_splits_into_its_own_volume(value in "[a:/.é,=]{0,8}(,size=[0-9.eKMG]{0,6})?") {
            let drive = drive(&value);
            prop_assert!(drive.volume().starts_with(drive.storage()) && drive.volume().ends_with(drive.path()));
            prop_assert!(drive.whole_gibibytes().is_none_or(|size| size >= 1));
        }
    }
}
