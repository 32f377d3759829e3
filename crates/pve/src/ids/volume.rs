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
    /// name begins with its base.
    pub fn owner(&self) -> Option<u32> {
        self.storage?;
        let mut steps = self.name.rsplit('/');
        let file = steps.next()?;
        let by_name = || {
            let (prefix, rest) = file.split_once('-')?;
            let (vmid, _) = rest.split_once('-')?;
            ["vm", "base", "subvol", "basevol"]
                .contains(&prefix)
                .then(|| vmid.parse().ok())?
        };
        steps
            .next()
            .and_then(|folder| folder.parse().ok())
            .or_else(by_name)
    }

    /// The type of content and the name, of a file such as `local:iso/debian.iso`.
    pub fn file(&self) -> Option<(&'a str, &'a str)> {
        let (content, name) = self.name.split_once('/')?;
        (!content.is_empty() && !name.is_empty() && !name.contains('/')).then_some((content, name))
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
            ("local:iso/debian-13-netinst.iso", None),
            ("/mnt/101/vm-101-disk-0", None),
            ("/dev/disk/by-path/pci-0:vm-101-disk-0", None),
            ("cloudinit", None),
        ] {
            assert_eq!(VolumeId::parse(id).owner(), owner, "{id}");
        }
    }

    proptest! {
        #[test]
        fn any_text_is_its_storage_and_its_name(text in "[a1:/é-]{0,10}") {
            let id = VolumeId::parse(&text);
            let storage = id.storage.map(|storage| format!("{storage}:")).unwrap_or_default();
            prop_assert_eq!(&(storage + id.name), &text);
            prop_assert!(id.owner().is_none() || id.storage.is_some());
        }
    }
}
