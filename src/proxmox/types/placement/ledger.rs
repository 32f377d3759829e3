//! The room that a cluster has: one reading of it, less what this process has placed since.
//!
//! Proxmox reserves nothing, and a new guest is not in its figures at once.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use pve::api::{Fields, Request};
use pve::cluster::NodeStatus;
use pve::guest::{Guest, Kind};
use tfplugin::{Diagnostic, Value};

use super::choice::{Member, Room};
use crate::proxmox::Proxmox;

#[derive(Default)]
pub struct Ledger {
    /// The configured memory of each node's guests, in MiB.
    spoken_for: Option<BTreeMap<String, i64>>,
    /// Each with its node and its storage: those that plans have tried, and those that applies have made.
    pub bookings: [Vec<(String, String, Member)>; 2],
}

async fn configured_memory(pve: &Proxmox) -> Result<BTreeMap<String, i64>> {
    let rows = pve
        .api
        .send(Request::get(["cluster", "resources"]).param("type", "vm"))
        .await?;
    let mut memory = BTreeMap::new();
    for row in rows.rows().iter().filter(|it| !it.flag("template")) {
        let mut own = row.int("maxmem").map(|bytes| bytes >> 20);
        let kind = if row.text("type") == "lxc" {
            Kind::Lxc
        } else {
            Kind::Qemu
        };
        // A guest has no figure until its first sample, or while its node is offline.
        if own.is_none()
            && let Ok(guest) =
                Guest::parse(kind, &format!("{}/{}", row.text("node"), row.text("vmid")))
            && let Ok(found) = pve.cluster.read_guest(&guest).await
            && !found.is_template()
        {
            own = found
                .options
                .properties("memory")
                .head("current")
                .unwrap_or("512")
                .parse()
                .ok();
        }
        *memory.entry(row.text("node")).or_default() += own.unwrap_or(0);
    }
    Ok(memory)
}

impl Ledger {
    /// On the nodes that the `group` may use.
    pub async fn room(&mut self, pve: &Proxmox, group: &Value, is_final: bool) -> Result<Room> {
        if self.spoken_for.is_none() {
            self.spoken_for = Some(configured_memory(pve).await?);
        }
        let (mut room, storage) = (Room::default(), group["datastore_id"].text());
        for name in group["nodes"].strings() {
            room.memory
                .insert(name.into(), Err("it is not in the cluster".into()));
        }
        for node in pve.cluster.nodes().await?.iter() {
            let name = &node.name;
            if !group["nodes"].is_null() && !room.memory.contains_key(name) {
                continue;
            }
            if node.status == NodeStatus::Offline {
                room.memory
                    .insert(name.clone(), Err("it is offline".into()));
                continue;
            }
            let path = format!("/nodes/{name}");
            if node.memory == 0 && !pve.cluster.may(&path, "Sys.Audit").await? {
                let advice = pve.cluster.how_to_grant(&path, &["Sys.Audit"]).await;
                bail!(Diagnostic::error(
                    format!("The memory of {name} is hidden without Sys.Audit"),
                    advice
                ));
            }
            let total = (node.memory >> 20) as f64 * group["overcommit"].as_float().unwrap_or(1.0);
            let taken = self
                .spoken_for
                .as_ref()
                .and_then(|it| it.get(name))
                .unwrap_or(&0);
            let mut memory = Ok(total as i64 - taken);
            if !storage.is_empty() {
                let storages = pve.cluster.storages(name).await?;
                match storages.iter().find(|it| it.id == storage && it.is_active) {
                    Some(found) => {
                        let key = if found.is_shared { "" } else { name };
                        room.storage_of.insert(name.clone(), key.into());
                        room.disk.insert(key.into(), found.available >> 30);
                    }
                    None => {
                        memory = Err(format!(
                            "it has no active storage {storage} that the login may see"
                        ))
                    }
                }
            }
            room.memory.insert(name.clone(), memory);
        }
        for (node, own_storage, member) in &self.bookings[usize::from(is_final)] {
            let disk = if own_storage == storage {
                member.disk
            } else {
                0
            };
            room.book(
                node,
                &Member {
                    disk,
                    ..member.clone()
                },
            );
        }
        Ok(room)
    }
}
