//! Proxmox's options rearranged to suit the schema, and back.
//!
//! In the view, a mount point's key is its path rather than `mpN`, the interfaces are numbered
//! without gaps, and the addresses of `netN` are apart from it in `ipconfigN`.

use std::collections::BTreeMap;

use pve::api::{self, Options};

use crate::proxmox::object::text::{as_bytes, from_bytes, is_latin1};

const ADDRESS_PROPERTIES: [&str; 4] = ["ip", "gw", "ip6", "gw6"];
const MOST_MOUNTS: usize = 256;
pub const MOST_INTERFACES: usize = 32;

pub fn usual_path(path: &str) -> String {
    let steps = path.trim().split('/').filter(|step| !step.is_empty());
    format!("/{}", Vec::from_iter(steps).join("/"))
}

/// Whether a mount at `outer` hides one at `inner` that was mounted before it.
pub fn covers(outer: &str, inner: &str) -> bool {
    (inner.strip_prefix(outer)).is_some_and(|rest| rest.starts_with('/'))
}

fn mount_path(options: &Options, key: &str) -> String {
    usual_path(&from_bytes(
        options.properties(key).get("mp").unwrap_or_default(),
    ))
}

/// The numbers of the options `<prefix><n>`, ascending.
fn numbers(options: &Options, prefix: &str) -> Vec<usize> {
    (0..MOST_MOUNTS)
        .filter(|number| options.get(&format!("{prefix}{number}")).is_some())
        .collect()
}

pub struct Layout<'a> {
    real: &'a Options,
    pub view: Options,
    /// Proxmox's key for each mount point and interface of the view.
    keys: BTreeMap<String, String>,
}

/// Proxmox's key for each mount point, by its path.
pub type MountKeys = BTreeMap<String, String>;

impl<'a> Layout<'a> {
    pub fn of(real: &'a Options) -> Self {
        let (mut view, mut keys) = (real.clone(), BTreeMap::new());
        for key in numbers(real, "mp")
            .into_iter()
            .map(|number| format!("mp{number}"))
        {
            let path = mount_path(real, &key);
            // A second mount on one path keeps its key, and so is left alone.
            if view.get(&path).is_none() {
                let value = view.remove(&key).unwrap_or_default();
                view.set(&path, value);
                keys.insert(path, key);
            }
        }
        for (index, number) in numbers(real, "net").into_iter().enumerate() {
            let key = format!("net{number}");
            view.remove(&key);
            let (mut device, mut addresses) = (Vec::new(), Vec::new());
            for part in real.get(&key).unwrap_or_default().split(',') {
                match part.split_once('=') {
                    Some((name, _)) if ADDRESS_PROPERTIES.contains(&name) => addresses.push(part),
                    _ => device.push(part),
                }
            }
            view.set(&format!("net{index}"), device.join(","));
            view.set(&format!("ipconfig{index}"), addresses.join(","));
            keys.insert(format!("net{index}"), key);
        }
        Self { real, view, keys }
    }

    /// Proxmox's name for an option of the view.
    pub fn key<'k>(&'k self, slot: &'k str) -> &'k str {
        self.keys.get(slot).map_or(slot, String::as_str)
    }

    /// Shows the mount point at `from` under `to`, where [`Self::realise`] will put it.
    pub fn rekey(&mut self, from: &str, to: &str) {
        if let (Some(value), Some(key)) = (self.view.remove(from), self.keys.remove(from)) {
            self.view.set(to, value);
            self.keys.insert(to.to_owned(), key);
        }
    }

    /// Numbers the mount points of an edited view. Proxmox mounts them by number, so new ones come
    /// in the order of `paths` after the present ones, and what one of them would cover comes later.
    pub fn number_mounts(&self, target: &Options, paths: &[&str]) -> api::Result<MountKeys> {
        let mut mounts = Vec::from_iter(
            target
                .iter()
                .map(|(key, _)| key)
                .filter(|key| key.starts_with('/')),
        );
        mounts.sort_by_key(|path| paths.iter().position(|listed| listed == path));
        let (mut keys, mut placed) = (MountKeys::new(), Options::default());
        let is_covered = |path: &str, by: &[&str]| by.iter().any(|outer| covers(outer, path));
        while let Some(next) = mounts.iter().position(|path| !is_covered(path, &mounts)) {
            let path = mounts.remove(next);
            let mut key = self.place(path, "mp", MOST_MOUNTS, &placed)?;
            // An order that the container already has is its operator's.
            let last_outer = (keys.iter())
                .filter(|(outer, _)| covers(outer, path))
                .filter(|(outer, outers)| {
                    !(self.has_mount(outer, outers) && self.has_mount(path, &key))
                })
                .map(|(_, key)| number_of(key))
                .max();
            if let Some(last) = last_outer.filter(|last| *last > number_of(&key)) {
                key = self
                    .free_key("mp", last..MOST_MOUNTS, &placed)
                    .ok_or_else(|| {
                        api::Error::Unusable(format!(
                            "no `mp` option is free after mp{last}, for {path}"
                        ))
                    })?;
            }
            placed.set(&key, path);
            keys.insert(path.to_owned(), key);
        }
        Ok(keys)
    }

    /// Whether the container has a mount at `path` under this key already.
    pub fn has_mount(&self, path: &str, key: &str) -> bool {
        self.real.get(key).is_some() && mount_path(self.real, key) == path
    }

    /// The options for an edited view.
    pub fn realise(&self, target: &Options, mount_keys: &MountKeys) -> api::Result<Options> {
        let is_rearranged = |key: &str| {
            key.starts_with('/') || key.starts_with("net") || key.starts_with("ipconfig")
        };
        let mut options: Options = target
            .iter()
            .filter(|(key, _)| !is_rearranged(key))
            .collect();
        let mounts = mount_keys
            .iter()
            .map(|(path, key)| (path.as_str(), key, target.get(path).unwrap_or_default()));
        // A path of the node that is beyond Latin-1 makes Proxmox itself encode the whole file.
        let is_unencoded = mounts.clone().all(|(_, _, value)| is_latin1(value));
        for (path, key, value) in mounts {
            options.set(key, value);
            if mount_path(&options, key) != path {
                let path = if is_unencoded {
                    as_bytes(path)
                } else {
                    path.to_owned()
                };
                options.edit(key, |mount| mount.set("mp", Some(&path)))?;
            }
        }
        for index in numbers(target, "net") {
            let slots = [format!("net{index}"), format!("ipconfig{index}")];
            let key = self.place(&slots[0], "net", MOST_INTERFACES, &options)?;
            match slots
                .iter()
                .all(|slot| target.get(slot) == self.view.get(slot))
            {
                true => options.set(&key, self.real.get(&key).unwrap_or_default()),
                false => options.set(
                    &key,
                    Vec::from_iter(slots.iter().filter_map(|slot| target.get(slot))).join(","),
                ),
            }
        }
        Ok(options)
    }

    /// The key that a device has, or else a free one.
    fn place(
        &self,
        slot: &str,
        prefix: &str,
        most: usize,
        placed: &Options,
    ) -> api::Result<String> {
        if let Some(key) = self.keys.get(slot) {
            return Ok(key.clone());
        }
        let next = numbers(self.real, prefix).last().map_or(0, |last| last + 1);
        self.free_key(prefix, (next..most).chain(0..next), placed)
            .ok_or_else(|| {
                api::Error::Unusable(format!(
                    "a container has room for {most} `{prefix}` options"
                ))
            })
    }

    fn free_key(
        &self,
        prefix: &str,
        among: impl Iterator<Item = usize>,
        placed: &Options,
    ) -> Option<String> {
        let mut keys = among.map(|number| format!("{prefix}{number}"));
        keys.find(|key| self.real.get(key).is_none() && placed.get(key).is_none())
    }
}

fn number_of(mount_key: &str) -> usize {
    mount_key.trim_start_matches("mp").parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_unedited_view_gives_the_same_options(
            mounts in prop::collection::btree_map(0..12u8, "/?[ab](/a)?/?", 0..5),
            interfaces in prop::collection::btree_map(0..12u8, "(ip=dhcp,)?(gw6=::1,)?", 0..4),
        ) {
            let mounts = mounts.iter().map(|(n, path)| (format!("mp{n}"), format!("s:vm-100-disk-{n},mp={path}")));
            let interfaces = interfaces.iter().map(|(n, addresses)| (format!("net{n}"), format!("{addresses}name=eth{n}")));
            let real: Options = mounts.chain(interfaces).collect();
            let layout = Layout::of(&real);
            let keys = layout.number_mounts(&layout.view, &[]).unwrap();
            prop_assert_eq!(&layout.realise(&layout.view, &keys).unwrap(), &real);
        }

        #[test]
        fn no_mount_that_is_added_covers_another_or_is_covered(
            batches in prop::collection::vec(prop::collection::vec("(/(a|ab)){1,3}", 1..4), 1..4),
        ) {
            let mut real = Options::default();
            for paths in &batches {
                let layout = Layout::of(&real);
                let mut target = layout.view.clone();
                paths.iter().for_each(|path| target.set(path, format!("/host,mp={path}")));
                let keys = layout.number_mounts(&target, &Vec::from_iter(paths.iter().map(String::as_str))).unwrap();
                for (outer, first) in &keys {
                    for (inner, second) in &keys {
                        prop_assert!(!covers(outer, inner) || number_of(first) < number_of(second), "{:?}", keys);
                    }
                }
                real = layout.realise(&target, &keys).unwrap();
                prop_assert_eq!(&Layout::of(&real).view, &target);
            }
        }
    }
}
