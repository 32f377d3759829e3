//! The list resource of each kind of interface.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Request};
use tfplugin::{List, Listed, Query, Schema};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::warn_of_hidden;

/// By Proxmox's `type`.
pub struct Interfaces(pub &'static str);

#[async_trait]
impl List<Proxmox> for Interfaces {
    fn schema(&self) -> Schema {
        Schema::new("Those of every node that is online.", Vec::new())
    }

    async fn list(&self, pve: &Proxmox, query: &mut Query) -> Result<Vec<Listed>> {
        if self.0 == "bridge" {
            let need = ("/sdn/zones/localnetwork", "SDN.Audit");
            warn_of_hidden(pve, need, "bridges", &mut query.diagnostics).await?;
        }
        let mut found = Vec::new();
        for node in pve.nodes_to_list(&mut query.diagnostics).await? {
            let reply = pve
                .api
                .send(Request::get(["nodes", &node, "network"]))
                .await?;
            let rows = reply.rows().iter().filter(|row| row.text("type") == self.0);
            found.extend(rows.map(|row| Listed::from(format!("{node}:{}", row.text("iface")))));
        }
        Ok(found)
    }
}
