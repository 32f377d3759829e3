//! What ties a container to its node. Its devices and bridges do not: it moves while it is off, and
//! they are written before it starts.

use pve::api::Options;
use tfplugin::Value;

use super::layout::Layout;
use super::mounts;
use super::volume::Volume;
use crate::proxmox::guest::route::{Bond, Home, Tie};

pub fn of(options: &Options, config: &Value, home: &Home) -> Vec<Tie> {
    let layout = Layout::of(options);
    let config = mounts::with_usual_paths(config);
    let paths = layout.view.iter().filter(|(key, _)| key.starts_with('/'));
    let ties = paths.filter_map(|(path, _)| {
        let key = layout.key(path);
        let volume = Volume::at(options, key)?;
        let is_shared = options.properties(key).get("shared") == Some("1");
        let bond = match volume.storage() {
            Some(_) if home.lends(&volume.id) => Bond::Borrowed,
            None if !is_shared && volume.id.starts_with("/dev/") => Bond::HostDisk,
            None if !is_shared => Bond::Path,
            _ => return None,
        };
        Some(Tie {
            key: key.to_owned(),
            bond,
            attribute: "mount_point",
            is_configured: !mounts::at(&config, path).is_null(),
            unplugs: false,
            stand_in: None,
            privileges: &[],
            needs_root: true,
        })
    });
    ties.collect()
}
