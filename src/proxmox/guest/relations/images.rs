//! The disk images on a node's storages by their owner's id, whether or not a guest has that id.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use futures::future::try_join_all;
use pve::api::{Fields, Request, Result};
use pve::cluster::Memo;
use pve::guest::Kind;

use super::survey::MEMORY;
use crate::proxmox::Proxmox;

pub type ByOwner = BTreeMap<u32, Vec<String>>;

#[derive(Default)]
struct Images {
    by_node: Memo<ByOwner>,
    since: Mutex<Option<Instant>>,
}

fn content_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Qemu => "images",
        Kind::Lxc => "rootdir",
    }
}

impl Proxmox {
    /// As of a moment ago. Proxmox leaves out those that the caller may not see, and counts
    /// those of a free id as a VM's.
    pub async fn images(&self, node: &str, kind: Kind) -> Result<Arc<ByOwner>> {
        let images = self.shared::<Images>();
        {
            let mut since = images.since.lock().unwrap_or_else(PoisonError::into_inner);
            if since.is_none_or(|since| since.elapsed() > MEMORY) {
                *since = Some(Instant::now());
                images.by_node.forget();
            }
        }
        let (key, listing) = (
            format!("{node}/{}", content_of(kind)),
            self.list_images(node, kind, None),
        );
        images.by_node.get(&key, listing).await
    }

    /// Those of one id, as of now.
    pub async fn images_of(&self, node: &str, kind: Kind, vmid: u32) -> Result<Vec<String>> {
        let mut images = self.list_images(node, kind, Some(vmid)).await?;
        Ok(images.remove(&vmid).unwrap_or_default())
    }

    async fn list_images(&self, node: &str, kind: Kind, vmid: Option<u32>) -> Result<ByOwner> {
        let content = content_of(kind);
        let storages = self.cluster.storages(node).await?;
        let usable = (storages.iter()).filter(|it| it.is_active && it.takes(content));
        let lists = usable.map(|storage| {
            let request = Request::get(["nodes", node, "storage", &storage.id, "content"]);
            (self.api).send(request.param("content", content).maybe("vmid", vmid))
        });
        let mut images = ByOwner::new();
        for list in try_join_all(lists).await? {
            for row in list.rows() {
                if let Some(Ok(owner)) = row.int("vmid").map(u32::try_from) {
                    images.entry(owner).or_default().push(row.text("volid"));
                }
            }
        }
        Ok(images)
    }
}
