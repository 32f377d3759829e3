//! Where a file lives.

use std::fmt;

use anyhow::{Context, Result};
use pve::ids::VolumeId;

/// Prints as Proxmox's volume id, such as `local:iso/debian.iso`.
#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub node: String,
    pub storage: String,
    pub content: String,
    pub name: String,
}

impl fmt::Display for Volume {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}/{}", self.storage, self.content, self.name)
    }
}

impl Volume {
    pub fn parse(import_id: &str) -> Result<Self> {
        let split = || {
            let (node, id) = import_id.split_once('/')?;
            let id = VolumeId::parse(id);
            let (storage, (content, name)) = (id.storage?, id.file()?);
            (!node.is_empty() && !storage.contains('/')).then(|| Self {
                node: node.into(),
                storage: storage.into(),
                content: content.into(),
                name: name.into(),
            })
        };
        split().with_context(|| format!("{import_id:?} does not name a file on a node"))
    }

    /// Otherwise it is a guest's disk.
    pub fn is_file(&self) -> bool {
        self.travels_by_api() || matches!(self.content.as_str(), "snippets" | "backup")
    }

    /// The API takes no snippets and no backups.
    pub fn travels_by_api(&self) -> bool {
        matches!(self.content.as_str(), "iso" | "vztmpl" | "import")
    }

    pub fn acl_path(&self) -> String {
        format!("/storage/{}", self.storage)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_import_id_is_refused_or_prints_back_as_typed(id in "[ab]{0,2}/?[ab]{0,2}:?[ab]{0,2}/?[a:/ é]{0,3}") {
            if let Ok(volume) = Volume::parse(&id) {
                prop_assert!(!volume.name.contains('/'));
                prop_assert_eq!(format!("{}/{volume}", volume.node), id);
            }
        }
    }
}
