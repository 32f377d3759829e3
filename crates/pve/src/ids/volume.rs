//! The id of a volume, and whose it is.

/// `storage:name`, or a path of the node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VolumeId<'a> {
    /// `None` for a path of the node, and for such words as `none` and `cdrom`.
    pub storage: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> VolumeId<'a> {
    pub fn parse(text: &'a str) -> Self {
        // A path may hold colons.
        match text.split_once(':') {
            Some((storage, name)) if !storage.is_empty() && !storage.starts_with('/') => Self {
                storage: Some(storage),
                name,
            },
            _ => Self {
                storage: None,
                name: text,
            },
        }
    }

    /// The guest with which Proxmox destroys, moves and renames it, whoever uses it. In a
    /// directory that is the folder's name; elsewhere it is in the volume's own. A linked clone's
    /// name begins with its base. Images, backups and iSCSI's LUNs go with no guest.
    pub fn owner(&self) -> Option<u32> {
        self.storage?;
        match self.steps()[..] {
            [name] => owner_by_name(name),
            [base, name] if base.starts_with("base") => owner_by_name(name),
            _ => self.folder(),
        }
    }

    /// Whether it is a guest's disk that is kept as a file, as on a directory, NFS or btrfs.
    pub fn is_in_folder(&self) -> bool {
        self.storage.is_some() && self.folder().is_some()
    }

    /// The format of a guest's disk. Outside a folder a dot is part of the name, except in LVM's
    /// `.qcow2`.
    pub fn format(&self) -> &'a str {
        let is_subvolume = |name: &str| name.starts_with("subvol-") || name.starts_with("basevol-");
        match self.name.rsplit_once('.') {
            _ if self.storage.is_none() => "raw",
            Some((_, ending @ ("qcow2" | "vmdk" | "subvol"))) if self.is_in_folder() => ending,
            _ if self.is_in_folder() => "raw",
            Some((_, "qcow2")) if !self.name.contains('/') => "qcow2",
            _ if self.steps().last().is_some_and(|name| is_subvolume(name)) => "subvol",
            _ => "raw",
        }
    }

    /// Whether Proxmox takes it for a cloud-init drive, which it overwrites at each start.
    pub fn is_cloud_init(&self) -> bool {
        let file = self.name.rsplit([':', '/']).next().unwrap_or_default();
        let stem = match file.rsplit_once('.') {
            Some((stem, "raw" | "qcow2" | "vmdk")) => stem,
            _ => file,
        };
        let vmid = || stem.strip_prefix("vm-")?.strip_suffix("-cloudinit");
        stem == "cloudinit" || vmid().and_then(number).is_some()
    }

    fn steps(&self) -> Vec<&'a str> {
        self.name.split('/').collect()
    }

    fn folder(&self) -> Option<u32> {
        match self.steps()[..] {
            [folder, _] => number(folder),
            [of_base, _, folder, _] => number(of_base).and(number(folder)),
            _ => None,
        }
    }

    /// The type of content and the name, of a file such as `local:iso/debian.iso`.
    pub fn file(&self) -> Option<(&'a str, &'a str)> {
        let (content, name) = self.name.split_once('/')?;
        (!content.is_empty() && !name.is_empty() && !name.contains('/')).then_some((content, name))
    }
}

/// Digits alone: `parse` would take a sign too.
fn number(text: &str) -> Option<u32> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_plain)
}

fn owner_by_name(name: &str) -> Option<u32> {
    match name.split_once('-')? {
        ("vm" | "base" | "subvol" | "basevol", rest) => number(rest.split_once('-')?.0),
        // LINSTOR's, such as `pm-1a2b3c4d_100`.
        ("pm", rest) => {
            let (random, vmid) = rest.split_once('_')?;
            let is_hex = random.len() == 8 && random.bytes().all(|byte| byte.is_ascii_hexdigit());
            number(vmid).filter(|_| is_hex)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_volume_belongs_to_the_guest_in_its_folder_or_else_in_its_last_name() {
        for (id, owner) in [
            ("local-lvm:vm-101-disk-0", Some(101)),
            ("local-lvm:vm-1010-disk-0", Some(1010)),
            ("local-zfs:basevol-100-disk-0/subvol-101-disk-0", Some(101)),
            ("local:101/data.raw", Some(101)),
            ("local:101/vm-100-disk-0.raw", Some(101)),
            (
                "local:101/base-101-disk-0.raw/102/vm-102-disk-0.raw",
                Some(102),
            ),
            ("drbd:pm-1a2b3c4d_101", Some(101)),
            ("drbd:pm-data_101", None),
            ("local-lvm:vm-+101-disk-0", None),
            ("local:iso/vm-101-installer.iso", None),
            ("local:import/base-101-disk-0.qcow2", None),
            ("esxi:ha-datacenter/store/101/vm-101-disk.vmdk", None),
            ("san:0.0.1.scsi-36001405", None),
            ("local:iso/debian-13-netinst.iso", None),
            ("/mnt/101/vm-101-disk-0", None),
            ("/dev/disk/by-path/pci-0:vm-101-disk-0", None),
            ("cloudinit", None),
        ] {
            assert_eq!(VolumeId::parse(id).owner(), owner, "{id}");
        }
    }

    #[test]
    fn only_the_names_that_proxmox_gives_are_cloud_init_drives() {
        for (id, is_cloud_init) in [
            ("local-lvm:cloudinit", true),
            ("local-lvm:vm-100-cloudinit", true),
            ("local:100/vm-100-cloudinit.qcow2", true),
            ("local:iso/vm-web-cloudinit.iso", false),
            ("local:iso/vm-100-cloudinit.iso", false),
            ("local:iso/cloudinit.iso", false),
            ("local-lvm:vm-100-old-cloudinit", false),
        ] {
            assert_eq!(VolumeId::parse(id).is_cloud_init(), is_cloud_init, "{id}");
        }
    }

    proptest! {
        #[test]
        fn each_storages_names_give_their_owner_and_format(
            vmid in 100..1_000_000_000u32,
            base in 100..1000u32,
            label in "[a-z][a-z0-9_.-]{0,8}[0-9]",
            random in "[0-9a-f]{8}",
            ending in "raw|qcow2|vmdk|subvol",
        ) {
            for (name, format) in [
                (format!("vm-{vmid}-{label}"), "raw"),
                (format!("vm-{vmid}-{label}.vmdk"), "raw"),
                (format!("vm-{vmid}-{label}.qcow2"), "qcow2"),
                (format!("base-{base}-{label}/vm-{vmid}-{label}"), "raw"),
                (format!("basevol-{base}-{label}/subvol-{vmid}-{label}"), "subvol"),
                (format!("pm-{random}_{vmid}"), "raw"),
                (format!("{vmid}/subvol-{base}-{label}.{ending}"), &ending),
                (format!("{base}/base-{base}-{label}.raw/{vmid}/{label}.{ending}"), &ending),
            ] {
                let (on_a_storage, as_an_image) = (format!("s:{name}"), format!("s:iso/{name}"));
                let id = VolumeId::parse(&on_a_storage);
                prop_assert_eq!((id.owner(), id.format()), (Some(vmid), format), "{}", name);
                prop_assert_eq!(VolumeId::parse(&as_an_image).owner(), None);
            }
        }

        #[test]
        fn any_text_is_its_storage_and_its_name(text in "[a1:/é-]{0,10}") {
            let id = VolumeId::parse(&text);
            let storage = id.storage.map(|storage| format!("{storage}:")).unwrap_or_default();
            prop_assert_eq!(&(storage + id.name), &text);
            prop_assert!(id.owner().is_none() || id.storage.is_some());
        }
    }
}
