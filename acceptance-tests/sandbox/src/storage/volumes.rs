//! Guests' disks: allocating, cloning, renaming and freeing them as each storage type does.

use super::{Storage, files, split_volid};
use crate::{
    cluster::{Cluster, now},
    error::{Error, Result, die},
    guest::disks::volumes_in,
};
use std::path::PathBuf;

pub const CLOUD_INIT_SIZE: u64 = 4 << 20;

/// A guest's disk, or a file on a storage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    pub volid: String,
    /// `None` on a shared storage.
    pub node: Option<String>,
    pub content: &'static str,
    pub format: String,
    /// In bytes.
    pub size: u64,
    pub owner: Option<u32>,
    /// The base volume of a linked clone.
    pub parent: Option<String>,
    pub created: u64,
    /// Stands for a disk's contents: it survives a move, a migration or a rename, and no new disk repeats it.
    pub data: u64,
    /// The volume that the contents were imported or cloned from.
    pub(crate) origin: Option<String>,
    /// The real file, for anything but a guest's disk. For an archive, where it would be.
    pub path: Option<PathBuf>,
}

impl Volume {
    /// A record of a cloud-init drive that no storage holds.
    pub(crate) fn blank_cloud_init(volid: &str) -> Self {
        Self {
            volid: volid.to_owned(),
            node: None,
            content: "images",
            format: volid
                .rsplit_once("-cloudinit.")
                .map_or("raw", |(_, format)| format)
                .to_owned(),
            size: CLOUD_INIT_SIZE,
            owner: None,
            parent: None,
            created: now(),
            data: 0,
            origin: None,
            path: None,
        }
    }

    /// The size of a disk imported from this volume.
    pub(crate) fn storage(&self) -> &str {
        self.volid.split(':').next().unwrap_or_default()
    }

    pub fn virtual_size(&self) -> u64 {
        self.path
            .as_deref()
            .and_then(files::qcow2_size)
            .unwrap_or(self.size)
    }

    pub(crate) fn is_at(&self, node: &str, volid: &str) -> bool {
        self.volid == volid && self.is_visible_on(node)
    }

    pub(crate) fn is_visible_on(&self, node: &str) -> bool {
        self.node.as_deref().is_none_or(|own| own == node)
    }
}

#[derive(Clone, Copy, Default)]
pub struct NewVolume<'a> {
    pub owner: u32,
    /// In bytes. Rounded up as the storage does.
    pub size: u64,
    /// Defaults to the storage's own.
    pub format: Option<&'a str>,
    /// Such as `vm-100-cloudinit`, without an extension. Defaults to the lowest free `vm-N-disk-M`.
    pub name: Option<&'a str>,
    pub for_container: bool,
    /// The contents to carry over, when a disk is moved.
    pub data: Option<u64>,
}

impl Storage {
    pub fn formats(&self) -> &'static [&'static str] {
        match self.kind() {
            _ if self.is_file_based() => &["qcow2", "raw", "subvol", "vmdk"],
            "zfspool" => &["raw", "subvol"],
            _ => &["raw"],
        }
    }

    pub fn supports_format(&self, format: &str) -> bool {
        self.formats().contains(&format)
    }

    /// Where a disk such as `100/vm-100-disk-0.raw` would be, on a storage of files.
    pub fn disk_path(&self, name: &str) -> String {
        format!("{}/images/{name}", self.setting("path"))
    }

    pub fn default_format(&self) -> &str {
        self.config.get("format").map_or("raw", String::as_str)
    }

    pub fn supports_linked_clones(&self) -> bool {
        self.kind() != "lvm"
    }

    /// LVM allocates whole extents, and ZFS whole mebibytes.
    pub fn round_size(&self, size: u64) -> u64 {
        size.next_multiple_of(match self.kind() {
            "lvm" | "lvmthin" => 4 << 20,
            "zfspool" => 1 << 20,
            _ => 1 << 10,
        })
    }
}

impl Cluster {
    /// A disk or a file, as seen from a node.
    pub fn volume(&self, node: &str, volid: &str) -> Result<Volume> {
        let (id, name) = split_volid(volid)?;
        let storage = self.storage_on(node, id)?;
        storage.parse_name(name)?;
        let disk = self
            .volumes
            .iter()
            .find(|volume| volume.is_at(node, volid))
            .cloned();
        disk.or_else(|| Some(self.archive(node, volid)?.volume.clone()))
            .or_else(|| storage.file(node, name))
            .ok_or_else(|| missing(volid))
    }

    pub fn volume_mut(&mut self, node: &str, volid: &str) -> Result<&mut Volume> {
        self.volumes
            .iter_mut()
            .find(|volume| volume.is_at(node, volid))
            .ok_or_else(|| missing(volid))
    }

    /// The disks on one storage of a node.
    pub(super) fn disks_on<'a>(
        &'a self,
        node: &'a str,
        id: &'a str,
    ) -> impl Iterator<Item = &'a Volume> {
        self.volumes.iter().filter(move |volume| {
            volume
                .volid
                .split_once(':')
                .is_some_and(|(storage, _)| storage == id)
                && volume.is_visible_on(node)
        })
    }

    /// Does not check the storage's content types, since each caller words that refusal differently.
    pub fn allocate(&mut self, node: &str, id: &str, new: NewVolume) -> Result<Volume> {
        let storage = self.storage_on(node, id)?;
        let NewVolume {
            owner,
            for_container,
            ..
        } = new;
        let native = match storage.kind() {
            "zfspool" if for_container => "subvol",
            _ if for_container => "raw",
            _ => storage.default_format(),
        };
        let format = new.format.unwrap_or(native);
        if !storage.supports_format(format) {
            return die(format!("unsupported format '{format}'"));
        }
        let stem = new.name.map_or_else(
            || {
                format!(
                    "{}-{owner}-disk-{}",
                    if format == "subvol" { "subvol" } else { "vm" },
                    self.free_index(node, id, owner)
                )
            },
            str::to_owned,
        );
        let volid = if storage.is_file_based() {
            format!("{id}:{owner}/{stem}.{format}")
        } else {
            format!("{id}:{stem}")
        };
        if self.volumes.iter().any(|volume| volume.is_at(node, &volid)) {
            let shown = if storage.is_file_based() {
                storage.disk_path(split_volid(&volid)?.1)
            } else {
                volid
            };
            return die(format!("disk image '{shown}' already exists"));
        }
        let size = storage.round_size(new.size.min(super::CAPACITY * 2));
        if size > super::CAPACITY {
            return die(format!(
                "unable to create image: no space left on storage '{id}'"
            ));
        }
        let volume = Volume {
            volid,
            node: (!storage.is_shared()).then(|| node.to_owned()),
            content: if for_container { "rootdir" } else { "images" },
            format: format.to_owned(),
            size,
            owner: Some(owner),
            parent: None,
            created: now(),
            data: new.data.unwrap_or_else(rand::random),
            origin: None,
            path: None,
        };
        self.volumes.push(volume.clone());
        Ok(volume)
    }

    fn free_index(&self, node: &str, id: &str, owner: u32) -> usize {
        let index = |volume: &Volume| {
            volume
                .volid
                .rsplit_once("-disk-")?
                .1
                .split('.')
                .next()?
                .parse()
                .ok()
        };
        let taken: Vec<usize> = self
            .disks_on(node, id)
            .filter(|volume| volume.owner == Some(owner))
            .filter_map(index)
            .collect();
        (0..)
            .find(|index| !taken.contains(index))
            .unwrap_or_default()
    }

    /// Whether a linked clone depends on the volume. Thin LVM snapshots outlive their origin, so never there.
    pub fn is_base_in_use(&self, node: &str, volid: &str) -> bool {
        self.volumes
            .iter()
            .any(|volume| volume.parent.as_deref() == Some(volid) && volume.is_visible_on(node))
    }

    /// Destroys a disk or a file. One that is not there is no error.
    pub fn free_volume(&mut self, node: &str, volid: &str) -> Result<()> {
        let (id, name) = split_volid(volid)?;
        self.storage_on(node, id)?;
        if self.is_base_in_use(node, volid) {
            return die(format!(
                "base volume '{name}' is still in use by linked clones"
            ));
        }
        self.remove_archive(node, volid)?;
        self.volumes.retain(|volume| !volume.is_at(node, volid));
        self.storages
            .get_mut(id)
            .map_or(Ok(()), |storage| storage.remove_file(node, name))
    }

    /// Renames a disk for a template, whoever owns it or refers to it, and returns its new id. Thick LVM keeps the
    /// name, and so does a disk that is a base already.
    pub fn make_base(&mut self, node: &str, volid: &str) -> Result<String> {
        let storage = self.storage_on(node, split_volid(volid)?.0)?;
        if !storage.supports_linked_clones() || self.can_link(volid) {
            return Ok(volid.to_owned());
        }
        let (place, name) = volid.split_at(volid.rfind([':', '/']).map_or(0, |at| at + 1));
        // The guest has no snapshots by now, but one that shares the disk may.
        let snapshots = self.guests.values().flat_map(|guest| &guest.snapshots);
        let mut keeping = snapshots
            .filter(|(_, options)| volumes_in(options).iter().any(|(_, kept)| kept == volid));
        if let Some((snapshot, _)) = keeping.next().filter(|_| storage.kind() == "lvmthin") {
            return die(format!(
                "unable to create base volume - found snaphost 'snap_{name}_{snapshot}'"
            ));
        }
        let name = name
            .replacen("subvol-", "basevol-", 1)
            .replacen("vm-", "base-", 1);
        let volume = self.volume_mut(node, volid)?;
        volume.volid = format!("{place}{name}");
        Ok(volume.volid.clone())
    }

    /// Gives a disk to another guest, under that guest's lowest free number, and returns its new id.
    pub fn rename_volume(&mut self, node: &str, volid: &str, owner: u32) -> Result<String> {
        let id = split_volid(volid)?.0;
        let stem = format!("vm-{owner}-disk-{}", self.free_index(node, id, owner));
        let in_directory = self.storage_on(node, id)?.is_file_based();
        let volume = self.volume_mut(node, volid)?;
        let base = volume
            .parent
            .as_ref()
            .map_or(format!("{id}:"), |base| format!("{base}/"));
        volume.volid = if in_directory {
            format!("{base}{owner}/{stem}.{}", volume.format)
        } else {
            format!("{base}{stem}")
        };
        volume.owner = Some(owner);
        Ok(volume.volid.clone())
    }

    pub fn link_clone(&mut self, node: &str, base: &str, owner: u32) -> Result<Volume> {
        let source = self.volume(node, base)?;
        let (id, base_name) = split_volid(base)?;
        // A base that is a linked clone itself is named without its own base.
        let base_name = source
            .parent
            .as_ref()
            .and_then(|parent| base.strip_prefix(&format!("{parent}/")))
            .unwrap_or(base_name);
        let storage = self.storage(id)?;
        let independent = storage.kind() == "lvmthin";
        let format = if storage.is_file_based() {
            "qcow2"
        } else {
            &source.format
        };
        let for_container = source.content == "rootdir";
        let new = NewVolume {
            owner,
            size: source.size,
            format: Some(format),
            for_container,
            ..NewVolume::default()
        };
        let volid = self.allocate(node, id, new)?.volid;
        let clone = self.volume_mut(node, &volid)?;
        if !independent {
            clone.volid = format!("{id}:{base_name}/{}", split_volid(&volid)?.1);
            clone.parent = Some(base.to_owned());
        }
        Ok(clone.clone())
    }
}

fn missing(volid: &str) -> Error {
    Error::new(format!("volume '{volid}' does not exist"))
}
