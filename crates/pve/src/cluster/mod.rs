//! Facts about the cluster, each fetched once per process and forgotten when a write outdates it.

mod guests;
mod memo;
mod pools;
mod privileges;
mod rows;

use std::sync::Arc;

pub use memo::Memo;
pub use pools::Membership;
pub use rows::{GuestRow, Node, NodeStatus, Storage, lists_storage};
use serde_json::Value as Json;

use super::api::{Client, Fields, Request, Result};

pub struct Cluster {
    pub(crate) api: Client,
    version: Memo<Json>,
    /// The lists that plan checks consult.
    lists: Memo<Json>,
    nodes: Memo<Vec<Node>>,
    storages: Memo<Vec<Storage>>,
    pools: Memo<pools::Pools>,
    guests: Memo<guests::Guests>,
    only_reads: Memo<bool>,
}

impl Cluster {
    pub fn new(api: Client) -> Self {
        Self {
            api,
            version: Memo::default(),
            lists: Memo::default(),
            nodes: Memo::default(),
            storages: Memo::default(),
            pools: Memo::default(),
            guests: Memo::default(),
            only_reads: Memo::default(),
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

    /// Sorted by name.
    pub async fn nodes(&self) -> Result<Arc<Vec<Node>>> {
        let fetch = async {
            let reply = self.api.send(Request::get(["nodes"])).await?;
            let mut nodes = Vec::from_iter(reply.rows().iter().map(Node::from));
            nodes.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(nodes)
        };
        self.nodes.get("", fetch).await
    }

    /// The node's storages by id, less those that the caller may not see.
    pub async fn storages(&self, node: &str) -> Result<Arc<Vec<Storage>>> {
        let fetch = self.storages_in(Request::get(["nodes", node, "storage"]));
        self.storages.get(node, fetch).await
    }

    /// The same, asked afresh with a request that may have filters.
    pub async fn storages_in(&self, request: Request) -> Result<Vec<Storage>> {
        let reply = self.api.send(request).await?;
        let mut storages = Vec::from_iter(reply.rows().iter().map(Storage::from));
        storages.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(storages)
    }

    /// The cluster's storage configuration, less what the caller may not see.
    pub async fn storage_definitions(&self) -> Result<Arc<Json>> {
        let request = Request::get(["storage"]);
        self.lists.get("storage", self.api.send(request)).await
    }

    /// The node's bridges and SDN networks, less those that the caller may not see.
    pub async fn bridges(&self, node: &str) -> Result<Arc<Json>> {
        let request = Request::get(["nodes", node, "network"]).param("type", "any_bridge");
        self.lists
            .get(&format!("bridges {node}"), self.api.send(request))
            .await
    }

    /// The hardware mappings of one kind, less those that the caller may not see.
    pub async fn mappings(&self, kind: &str) -> Result<Arc<Json>> {
        let fetch = self.api.send(Request::get(["cluster", "mapping", kind]));
        self.lists.get(&format!("mappings {kind}"), fetch).await
    }

    /// Forgets all but the version, the guests, [`Self::pools`] and [`Self::may_only_read`].
    pub fn forget_lists(&self) {
        self.lists.forget();
        self.nodes.forget();
        self.storages.forget();
    }
}
