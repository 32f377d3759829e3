//! Storages. Guests' disks are records in memory; ISO images, snippets and the like are real files.

mod backing;
mod config;
mod content;
mod fetch;
mod files;
mod kinds;
mod oci;
mod transfer;
mod volumes;

pub use files::qcow2_image;
pub use volumes::{CLOUD_INIT_SIZE, NewVolume, Volume};

use crate::{
    cluster::Cluster,
    error::{Result, die},
    params::split_list,
    property::{self, Properties},
    router::{Call, Routes},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

/// The size of every storage, in bytes.
pub const CAPACITY: u64 = 64 << 40;

#[derive(Clone, Debug)]
pub struct Storage {
    pub id: String,
    /// The section of `storage.cfg`, with its `type`.
    pub config: Properties,
    /// All nodes see one real directory. This keeps a file that the API put on a local storage to the nodes
    /// that it was sent to; a file that appeared by other means is on every node.
    placed_on: BTreeMap<String, BTreeSet<String>>,
}

impl Storage {
    fn new(id: &str, config: Properties) -> std::io::Result<Self> {
        let storage = Self {
            id: id.to_owned(),
            config,
            placed_on: BTreeMap::new(),
        };
        storage.create_directories()?;
        Ok(storage)
    }

    pub fn setting(&self, key: &str) -> &str {
        self.config.get(key).map_or("", String::as_str)
    }

    /// `dir`, `nfs`, `lvmthin`, `zfspool` and so on.
    pub fn kind(&self) -> &str {
        self.setting("type")
    }

    pub fn holds(&self, content: &str) -> bool {
        split_list(self.setting("content")).contains(&content)
    }

    pub fn is_shared(&self) -> bool {
        self.setting("shared") == "1"
    }

    pub fn is_file_based(&self) -> bool {
        self.config.contains_key("path")
    }

    fn is_on(&self, node: &str) -> bool {
        self.setting("nodes").is_empty() || split_list(self.setting("nodes")).contains(&node)
    }

    fn is_disabled(&self) -> bool {
        self.setting("disable") == "1"
    }
}

pub fn defaults(directory: &Path) -> std::io::Result<BTreeMap<String, Storage>> {
    let path = |id: &str| directory.join(id).display().to_string();
    let (local, shared) = (path("local"), path("shared"));
    let sections: [(&str, &[(&str, &str)]); 4] = [
        (
            "local",
            &[
                ("type", "dir"),
                ("path", &local),
                ("content", "iso,vztmpl,backup,snippets,import"),
            ],
        ),
        (
            "local-lvm",
            &[
                ("type", "lvmthin"),
                ("vgname", "pve"),
                ("thinpool", "data"),
                ("content", "rootdir,images"),
            ],
        ),
        (
            "local-zfs",
            &[
                ("type", "zfspool"),
                ("pool", "rpool/data"),
                ("sparse", "1"),
                ("content", "images,rootdir"),
            ],
        ),
        (
            "shared",
            &[
                ("type", "nfs"),
                ("path", &shared),
                ("server", "127.0.0.1"),
                ("export", "/export"),
                ("shared", "1"),
                (
                    "content",
                    "images,rootdir,iso,vztmpl,backup,snippets,import",
                ),
            ],
        ),
    ];
    let build = |(id, section): (&str, &[(&str, &str)])| {
        let config = property::from_pairs(section);
        Ok((id.to_owned(), Storage::new(id, config)?))
    };
    sections.into_iter().map(build).collect()
}

pub fn routes(routes: &mut Routes) {
    config::TABLE.mount(routes);
    content::routes(routes);
    oci::routes(routes);
    transfer::routes(routes);
}

/// What becomes of the name of an uploaded or downloaded file.
fn safe_name(name: &str) -> String {
    let last = name.rsplit(['/', '\\']).next().unwrap_or(name);
    last.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c),
        "_",
    )
}

/// Splits `storage:name`.
pub fn split_volid(volid: &str) -> Result<(&str, &str)> {
    match volid.split_once(':') {
        Some((storage, name))
            if !storage.is_empty() && !storage.contains('/') && !name.is_empty() =>
        {
            Ok((storage, name))
        }
        _ => die(format!("unable to parse volume ID '{volid}'")),
    }
}

impl Cluster {
    pub fn storage(&self, id: &str) -> Result<&Storage> {
        self.storages
            .get(id)
            .map_or_else(|| die(format!("storage '{id}' does not exist")), Ok)
    }

    /// The storage, if it is enabled on the node.
    pub fn storage_on(&self, node: &str, id: &str) -> Result<&Storage> {
        let storage = self.storage(id)?;
        if storage.is_disabled() {
            return die(format!("storage '{id}' is disabled"));
        }
        if !storage.is_on(node) {
            return die(format!("storage '{id}' is not available on node '{node}'"));
        }
        Ok(storage)
    }

    /// Whether the caller may use a volume, which need not exist.
    pub fn check_volume_access(&self, call: &Call, volid: &str) -> Result<()> {
        let Ok((id, name)) = split_volid(volid) else {
            return if call.is_root() {
                Ok(())
            } else {
                die("Only root can pass arbitrary filesystem paths.")
            };
        };
        let (content, owner) = self.storage(id)?.parse_name(name)?;
        let path = format!("/storage/{id}");
        match (content, owner) {
            _ if self.may(call, &path, &["Datastore.Allocate"]) => Ok(()),
            ("iso" | "vztmpl" | "import", _) => {
                self.check_any(call, &path, &["Datastore.AllocateSpace", "Datastore.Audit"])
            }
            ("backup", Some(vmid)) => {
                self.check(call, &path, &["Datastore.AllocateSpace"])?;
                self.check_guest(call, vmid, None, &["VM.Backup"])
            }
            (_, Some(vmid)) => {
                self.check(call, &path, &["Datastore.Audit"])?;
                self.check_guest(call, vmid, None, &["VM.Config.Disk"])
            }
            _ => self.check(call, &path, &["Datastore.Allocate"]),
        }
    }
}
