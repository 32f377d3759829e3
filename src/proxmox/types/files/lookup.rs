//! The `proxmox_file` data source.

use anyhow::{Context, Result};
use async_trait::async_trait;
use pve::api::Fields;
use tfplugin::{Attr, DataSource, Diagnostic, Query, Schema, Value};

use super::volume::{node_attribute, storage_attribute};
use crate::proxmox::Proxmox;
use crate::proxmox::storage::Volume;

pub struct Lookup;

#[async_trait]
impl DataSource<Proxmox> for Lookup {
    fn schema(&self) -> Schema {
        Schema::new(
            "A file that is already on a storage.",
            vec![
                node_attribute(),
                storage_attribute(),
                Attr::string("content_type", "What kind of file it is.")
                    .required()
                    .one_of(&[
                        "backup", "images", "import", "iso", "rootdir", "snippets", "vztmpl",
                    ]),
                Attr::string("file_name", "The file's name.").required(),
                Attr::string("id", "The volume id, such as `local:iso/debian.iso`.").read_only(),
                Attr::string("file_format", "Such as `iso`, `qcow2` or `tzst`.").read_only(),
                Attr::int("file_size", "The size in bytes.").read_only(),
                Attr::int("vmid", "The guest that owns it, if one does.").read_only(),
            ],
        )
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let volume = Volume::of(&query.config).context("`file_name` must not be empty")?;
        let Some(row) = volume.look_up(pve).await? else {
            let reason = volume.why_hidden(pve).await?.unwrap_or_default();
            let detail = format!("Node {} lists no {volume}. {reason}", volume.node);
            return Err(Diagnostic::error("File not found", detail.trim_end())
                .at("file_name")
                .into());
        };
        Ok(Value::object([
            ("id", row.text("volid").into()),
            ("file_format", row.text("format").into()),
            ("file_size", row.int("size").unwrap_or(0).into()),
            ("vmid", row.int("vmid").into()),
        ]))
    }
}
