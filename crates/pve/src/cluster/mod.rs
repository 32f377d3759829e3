//! Facts about the cluster, each fetched once per process and forgotten when a write outdates it.

mod guests;
mod memo;
mod pools;
mod privileges;

use std::sync::Arc;

pub use memo::Memo;
pub use pools::Membership;
use serde_json::Value as Json;

use super::api::{Client, Fields, Request, Result};

pub struct Cluster {
    pub(crate) api: Client,
    version: Memo<Json>,
    /// The lists that plan checks consult.
    lists: Memo<Json>,
    pools: Memo<pools::Pools>,
    guests: Memo<guests::Guests>,
}

impl Cluster {
    pub fn new(api: Client) -> Self {
        Self {
            api,
            version: Memo::default(),
            lists: Memo::default(),
            pools: Memo::default(),
            guests: Memo::default(),
        }
    }

    pub async fn version(&self) -> Result<Arc<Json>> {
        self.version
            .get("", self.api.send(Request::get(["version"])))
            .await
    }

    /// Major and minor, such as `(9, 1)`.
    pub async fn release(&self) -> Result<(u32, u32)> {
        let version = self.version().await?.text("version");
        let mut numbers = version
            .split(['.', '-'])
            .map(|number| number.parse().unwrap_or(0));
        Ok((numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)))
    }

    pub async fn nodes(&self) -> Result<Arc<Json>> {
        self.lists
            .get("nodes", self.api.send(Request::get(["nodes"])))
            .await
    }

    /// The node's storages, less those that the caller may not see.
    pub async fn storages(&self, node: &str) -> Result<Arc<Json>> {
        self.lists
            .get(
                &format!("storage {node}"),
                self.api.send(Request::get(["nodes", node, "storage"])),
            )
            .await
    }

    /// The node's bridges and SDN networks, less those that the caller may not see.
    pub async fn bridges(&self, node: &str) -> Result<Arc<Json>> {
        let request = Request::get(["nodes", node, "network"]).param("type", "any_bridge");
        self.lists
            .get(&format!("bridges {node}"), self.api.send(request))
            .await
    }

    /// Forgets nodes, storages, bridges and privileges.
    pub fn forget_lists(&self) {
        self.lists.forget();
    }
}

/// Whether a node's list of storages has this one, enabled.
pub fn lists_storage(storages: &Json, id: &str) -> bool {
    storages
        .rows()
        .iter()
        .any(|row| row.text("storage") == id && row.int("enabled") != Some(0))
}
