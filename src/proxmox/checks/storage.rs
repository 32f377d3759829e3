//! Whether a storage will take what a change puts there.

use pve::api::Result;
use serde::{Deserialize, Serialize};
use tfplugin::Value;

use super::Finding;
use super::verdict::finding;
use crate::proxmox::Proxmox;
use crate::run::notes;

const IF_MADE_HERE: &str =
    "If a resource of this configuration sees to that, refer to it or name it in `depends_on`.";

/// Whether a storage of this type can take more than guests' volumes.
pub fn holds_files(kind: &str) -> bool {
    matches!(
        kind,
        "dir" | "nfs" | "cifs" | "cephfs" | "btrfs" | "glusterfs"
    )
}

/// A storage as this run defines it. A list that is not known yet may turn out to hold anything.
#[derive(Serialize, Deserialize)]
pub struct PlannedStorage {
    storage: String,
    content: Option<Vec<String>>,
    /// Empty for all.
    nodes: Option<Vec<String>>,
    is_disabled: bool,
}

impl PlannedStorage {
    /// From the plan of a storage resource.
    pub fn announce(planned: &Value) {
        let list = |name: &str| {
            let list = Some(&planned[name]).filter(|it| it.is_known() && !it.is_null())?;
            Some(list.strings().map(str::to_owned).collect())
        };
        notes::leave(&Self {
            storage: planned["id"].text().into(),
            content: list("content"),
            nodes: list("nodes"),
            is_disabled: planned["disable"].is_true(),
        });
    }

    pub fn is_planned(storage: &str) -> bool {
        (notes::all::<Self>().iter()).any(|it| it.storage == storage)
    }

    /// Whether this run has been seen to put the storage on the node.
    pub fn reaches(storage: &str, node: &str) -> bool {
        let mut planned = notes::all::<Self>().into_iter();
        planned.any(|it| it.storage == storage && it.shortfall(node, "").is_none())
    }

    /// Completes "This run defines the storage …".
    fn shortfall(&self, node: &str, content: &str) -> Option<String> {
        let lacks = |list: &Option<Vec<String>>, item: &str| {
            (list.as_ref()).is_some_and(|it| !it.is_empty() && !it.iter().any(|held| held == item))
        };
        if self.is_disabled {
            Some("with `disable = true`".into())
        } else if lacks(&self.nodes, node) {
            Some(format!("without {node:?} in `nodes`"))
        } else {
            (!content.is_empty() && lacks(&self.content, content))
                .then(|| format!("without {content:?} in `content`"))
        }
    }
}

impl Proxmox {
    pub(super) async fn judge_storage(
        &self,
        node: &str,
        storage: &str,
        content: &str,
    ) -> Result<Option<Finding>> {
        // There are several once an unknown value is known.
        let planned = notes::all::<PlannedStorage>().into_iter();
        let shortfalls = planned
            .filter(|it| it.storage == storage)
            .map(|it| it.shortfall(node, content));
        let Some(shortfalls) = shortfalls.collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let as_it_is = self.judge_storage_as_it_is(node, storage, content).await?;
        Ok(match shortfalls.first().filter(|_| as_it_is.is_some()) {
            Some(shortfall) => finding(
                true,
                format!("Storage {storage} will not take this"),
                format!("This run defines the storage {shortfall}. Change that in its resource."),
            ),
            None => as_it_is,
        })
    }

    pub(super) async fn judge_format(
        &self,
        node: &str,
        storage: &str,
        format: &str,
    ) -> Result<Option<Finding>> {
        if format == "raw" || !self.is_online(node).await? {
            return Ok(None);
        }
        let storages = self.cluster.storages(node).await?;
        let found = storages.iter().find(|row| row.id == storage);
        Ok(match found.map(|row| row.kind.as_str()) {
            Some(kind @ ("lvmthin" | "zfspool" | "zfs" | "rbd")) => finding(
                true,
                format!("Storage {storage} does not take {format}"),
                format!(
                    "It is of type {kind}, which holds only raw disks. Set `file_format = \"raw\"`, or omit it."
                ),
            ),
            _ => None,
        })
    }

    async fn judge_storage_as_it_is(
        &self,
        node: &str,
        storage: &str,
        content: &str,
    ) -> Result<Option<Finding>> {
        if !self.is_online(node).await? {
            return Ok(None);
        }
        let storages = self.cluster.storages(node).await?;
        let Some(found) = storages.iter().find(|row| row.id == storage) else {
            let path = format!("/storage/{storage}");
            let listed = format!(
                "Node {node} lists no storage {storage:?}. It lists: {}.",
                Vec::from_iter(storages.iter().map(|row| row.id.as_str())).join(", ")
            );
            if self
                .has_any(
                    std::slice::from_ref(&path),
                    &["Datastore.Audit", "Datastore.AllocateSpace"],
                )
                .await?
            {
                return Ok(finding(
                    true,
                    "No such storage",
                    format!("{listed} {IF_MADE_HERE}"),
                ));
            }
            let advice = self.cluster.how_to_grant(&path, &["Datastore.Audit"]).await;
            return Ok(finding(
                false,
                format!("Storage {storage} is absent or hidden on {node}"),
                format!("{listed} Without Datastore.Audit it would be hidden. {advice}"),
            ));
        };
        if !found.is_enabled {
            let detail = format!(
                "Storage {storage} is disabled, or restricted to other nodes than {node}. If it is disabled, run as root on a node:\n\n  pvesm set {storage} --disable 0\n\n{IF_MADE_HERE}"
            );
            return Ok(finding(true, "Storage is not enabled", detail));
        }
        if content.is_empty() || found.takes(content) {
            return Ok(None);
        }
        let detail = if holds_files(&found.kind) || matches!(content, "images" | "rootdir") {
            format!(
                "Storage {storage} does not allow {content} content. As root on a node, run this, which keeps its present types:\n\n  {}\n\n{IF_MADE_HERE}",
                found.command_to_take(content)
            )
        } else {
            format!(
                "Storage {storage} is of type {}, which cannot hold {content} content. Choose a directory or a network file system.",
                found.kind
            )
        };
        let others = storages
            .iter()
            .filter(|it| it.is_enabled && it.takes(content));
        let detail = match Vec::from_iter(others.map(|it| it.id.as_str())).join(", ") {
            others if others.is_empty() => detail,
            others => format!("On {node}, these take {content} content: {others}.\n\n{detail}"),
        };
        Ok(finding(
            true,
            format!("Storage does not take {content}"),
            detail,
        ))
    }
}
