//! Volumes: the one that an option holds, and the one that a configuration asks for.

use pve::api::Options;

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
        storage_of(&self.id)
    }

    pub fn belongs_to(&self, vmid: u32) -> bool {
        let mut steps = self.id.rsplit(['/', ':']);
        let name = steps.next().unwrap_or_default();
        let named = ["vm", "base", "subvol", "basevol"]
            .iter()
            .any(|prefix| name.starts_with(&format!("{prefix}-{vmid}-")));
        self.storage().is_some() && (named || steps.next() == Some(&vmid.to_string()))
    }
}

/// A path of the node has no storage, and may hold colons.
pub fn storage_of(id: &str) -> Option<&str> {
    id.split(':')
        .next()
        .filter(|storage| !storage.is_empty() && !storage.starts_with('/'))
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

/// A size such as `10G`, `512 MiB` or a number of bytes, rounded up. Every unit is a power of 1024.
pub fn mebibytes(size: &str) -> Option<i64> {
    let size = size.trim().to_ascii_lowercase();
    let (number, unit) = size.split_at(
        size.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(size.len()),
    );
    let power = match unit.trim() {
        "" | "b" => -2,
        "k" | "kb" | "kib" => -1,
        "m" | "mb" | "mib" => 0,
        "g" | "gb" | "gib" => 1,
        "t" | "tb" | "tib" => 2,
        _ => return None,
    };
    let mebibytes = (number.parse::<f64>().ok()? * 1024f64.powi(power)).ceil();
    (mebibytes < 1e15).then_some(mebibytes as i64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_volume_belongs_to_the_guest_in_its_last_name() {
        for (id, owned) in [
            ("local-lvm:vm-101-disk-0", true),
            ("local-zfs:basevol-100-disk-0/subvol-101-disk-0", true),
            ("local:101/data.raw", true),
            ("local:101/base-101-disk-0.raw/102/vm-102-disk-0.raw", false),
            ("local-lvm:vm-1010-disk-0", false),
            ("/mnt/101/vm-101-disk-0", false),
        ] {
            assert_eq!(
                Volume {
                    id: id.into(),
                    mebibytes: 0
                }
                .belongs_to(101),
                owned,
                "{id}"
            );
        }
    }

    proptest! {
        #[test]
        fn a_size_reads_the_same_in_any_unit(size in 0i64..100_000) {
            for text in [format!("{size}G"), format!(" {size} gib"), format!("{}M", size << 10), format!("{}", size << 30)] {
                prop_assert_eq!(mebibytes(&text), Some(size << 10));
            }
        }

        #[test]
        fn any_other_text_is_refused_or_not_negative(text in "[0-9.GTé -]{0,24}") {
            prop_assert!(mebibytes(&text).is_none_or(|size| size >= 0));
        }
    }
}
