//! Volumes: the one that an option holds, and the one that a configuration asks for.

use pve::api::Options;
use pve::ids::{Size, VolumeId};
use tfplugin::Value;

use crate::proxmox::object::text::from_bytes;

pub struct Volume {
    /// Or a path of the node.
    pub id: String,
    /// 0 where there is no limit.
    pub mebibytes: i64,
}

impl Volume {
    pub fn at(options: &Options, slot: &str) -> Option<Self> {
        let properties = options.properties(slot);
        Some(Self {
            id: from_bytes(properties.head("volume")?),
            mebibytes: properties.get("size").and_then(mebibytes).unwrap_or(0),
        })
    }

    pub fn storage(&self) -> Option<&str> {
        VolumeId::parse(&self.id).storage
    }

    pub fn belongs_to(&self, vmid: u32) -> bool {
        VolumeId::parse(&self.id).owner() == Some(vmid)
    }
}

/// Of a `volume` as it is configured, which may be a storage alone.
pub fn storage_of(volume: &str) -> Option<&str> {
    let is_bare = !volume.is_empty() && !volume.contains(':') && !volume.starts_with('/');
    VolumeId::parse(volume)
        .storage
        .or(is_bare.then_some(volume))
}

/// The storage of a `volume` that leaves the name to Proxmox: `local-lvm` or `local-lvm:8`.
pub fn allocates_on(volume: &str) -> Option<&str> {
    let size = volume.split_once(':').map_or("", |(_, size)| size);
    storage_of(volume).filter(|_| size.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

/// Whether the volume `id` is what `volume` asks for.
pub fn satisfies(id: &str, volume: &str) -> bool {
    id == volume || allocates_on(volume).is_some_and(|storage| storage_of(id) == Some(storage))
}

/// The volumes that go when the container does: not those that it borrows from another guest.
pub fn owned(options: &Options, vmid: u32) -> Vec<String> {
    let is_volume = |key: &str| {
        matches!(
            key.trim_end_matches(|c: char| c.is_ascii_digit()),
            "rootfs" | "mp" | "unused"
        )
    };
    let volumes = options
        .iter()
        .filter(|(key, _)| is_volume(key))
        .filter_map(|(key, _)| Volume::at(options, key));
    let ids: std::collections::BTreeSet<_> = volumes
        .filter(|volume| volume.belongs_to(vmid))
        .map(|volume| volume.id)
        .collect();
    ids.into_iter().collect()
}

pub fn named(object: &Value) -> Vec<(String, String)> {
    let root = "disk.0.path_in_datastore";
    let mut volumes = vec![(root.to_owned(), object.at(root).text().to_owned())];
    for (index, mount) in object["mount_point"].items().iter().enumerate() {
        let id = mount["path_in_datastore"]
            .filled()
            .unwrap_or(mount["volume"].text());
        volumes.push((format!("mount_point.{index}.volume"), id.to_owned()));
    }
    volumes
}

pub fn mebibytes(size: &str) -> Option<i64> {
    Size::parse(size).map(Size::mebibytes)
}
