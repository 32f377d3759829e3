//! The lists of guests. Both leave out, silently, those on which the caller lacks `VM.Audit`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as Json;

use super::{Cluster, GuestRow};
use crate::api::{Fields, Request, Result};

pub type Guests = BTreeMap<u32, GuestRow>;

impl Cluster {
    /// Every guest with its node. `status`, `name` and `template` here lag by some seconds.
    pub async fn guests(&self) -> Result<Arc<Guests>> {
        self.guests
            .get(
                "",
                self.by_vmid(Request::get(["cluster", "resources"]).param("type", "vm")),
            )
            .await
    }

    /// A node's guests of one kind (`qemu` or `lxc`), with their power state as it is.
    pub async fn live_guests(&self, node: &str, kind: &str) -> Result<Arc<Guests>> {
        self.guests
            .get(
                &format!("{node} {kind}"),
                self.by_vmid(Request::get(["nodes", node, kind])),
            )
            .await
    }

    pub fn forget_guests(&self) {
        self.guests.forget();
    }

    pub async fn status(&self) -> Result<Arc<Json>> {
        self.lists
            .get("status", self.api.send(Request::get(["cluster", "status"])))
            .await
    }

    async fn by_vmid(&self, request: Request) -> Result<Guests> {
        let rows = self.api.send(request).await?;
        Ok(rows
            .rows()
            .iter()
            .filter_map(GuestRow::parse)
            .map(|guest| (guest.vmid, guest))
            .collect())
    }
}
