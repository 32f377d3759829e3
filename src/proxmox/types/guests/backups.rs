//! `proxmox_backups`

use anyhow::Result;
use async_trait::async_trait;
use pve::api::Fields;
use tfplugin::{Attr, DataSource, Nesting, Query, Schema, Value};

use super::snapshot::date;
use crate::proxmox::Proxmox;
use crate::proxmox::guest::common::vm_id;

pub struct Backups;

#[async_trait]
impl DataSource<Proxmox> for Backups {
    fn schema(&self) -> Schema {
        let fields = [
            Attr::string("id", "The volume id, for `file_id` in a guest's `restore`."),
            Attr::int("vm_id", "The id that the guest had."),
            Attr::string("created_at", "When it was made."),
            Attr::int("size", "Its size in bytes."),
            Attr::string("notes", "Its notes."),
            Attr::bool(
                "protected",
                "Whether Proxmox keeps it from being pruned or removed.",
            ),
        ];
        let attributes = vec![
            Attr::string("node_name", "The node.").required(),
            Attr::string("datastore_id", "The storage.").required(),
            vm_id("Only those of the guest that had this id."),
            Attr::nested(
                "backups",
                Nesting::List,
                "The backups, the newest first.",
                fields.map(Attr::read_only).to_vec(),
            )
            .read_only(),
        ];
        Schema::new(
            "The backups on a storage. Proxmox lists those of the ids on which the login has `VM.Backup`.",
            attributes,
        )
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let config = &query.config;
        let vmid = config["vm_id"].as_int().and_then(|it| it.try_into().ok());
        let rows = pve
            .backups_on(
                config["node_name"].text(),
                config["datastore_id"].text(),
                vmid,
            )
            .await?;
        let backups = rows.iter().rev().map(|row| {
            Value::object([
                ("id", row.text("volid").into()),
                ("vm_id", row.int("vmid").into()),
                ("created_at", date(row, "ctime").into()),
                ("size", row.int("size").into()),
                ("notes", row.text("notes").into()),
                ("protected", row.flag("protected").into()),
            ])
        });
        Ok(config.clone().with("backups", Value::list(backups)))
    }
}
