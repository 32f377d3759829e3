//! The `proxmox_file` and `proxmox_files` data sources.

use anyhow::{Context, Result};
use async_trait::async_trait;
use pve::api::{Fields, Request};
use regex_lite::Regex;
use serde_json::Value as Json;
use tfplugin::{Attr, DataSource, Diagnostic, Nesting, Query, Schema, Value};

use super::volume::{node_attribute, storage_attribute};
use crate::proxmox::Proxmox;
use crate::proxmox::object::output;
use crate::proxmox::object::text::regular_expression;
use crate::proxmox::storage::Volume;

pub struct Lookup;

pub struct Files;

fn content_type(doc: &'static str) -> Attr {
    Attr::string("content_type", doc).one_of(&[
        "backup", "images", "import", "iso", "rootdir", "snippets", "vztmpl",
    ])
}

fn file_attributes() -> Vec<Attr> {
    vec![
        content_type("What kind of file it is.").required(),
        Attr::string("file_name", "The file's name.").required(),
        Attr::string("id", "The volume id, such as `local:iso/debian.iso`.").read_only(),
        Attr::string("file_format", "Such as `iso`, `qcow2` or `tzst`.").read_only(),
        Attr::int("file_size", "The size in bytes.").read_only(),
        Attr::int("vmid", "The guest that owns it, if one does.").read_only(),
    ]
}

fn describe(row: &Json) -> Value {
    Value::object([
        ("id", row.text("volid").into()),
        ("file_format", row.text("format").into()),
        ("file_size", row.int("size").unwrap_or(0).into()),
        ("vmid", row.int("vmid").into()),
    ])
}

#[async_trait]
impl DataSource<Proxmox> for Lookup {
    fn schema(&self) -> Schema {
        let place = vec![node_attribute(), storage_attribute()];
        let doc = "A file that is already on a storage.";
        Schema::new(doc, [place, file_attributes()].concat())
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
        Ok(describe(&row))
    }
}

#[async_trait]
impl DataSource<Proxmox> for Files {
    fn schema(&self) -> Schema {
        let fields = file_attributes().iter().map(output).collect();
        let attributes = vec![
            node_attribute(),
            storage_attribute(),
            content_type("Only the files of this kind."),
            Attr::string(
                "file_name_regex",
                "Only the files whose name has a match of this.",
            )
            .validate(regular_expression),
            Attr::nested("files", Nesting::List, "The result, sorted by id.", fields).read_only(),
        ];
        Schema::new(
            "The files on a storage that the caller may see.",
            attributes,
        )
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let config = &query.config;
        let (node, storage) = (config["node_name"].text(), config["datastore_id"].text());
        let request = Request::get(["nodes", node, "storage", storage, "content"]);
        let rows = pve
            .api
            .send(request.maybe("content", config["content_type"].filled()))
            .await?;
        let wanted = Regex::new(config["file_name_regex"].text())?;
        let mut files = Vec::from_iter(rows.rows().iter().filter_map(|row| {
            let id = row.text("volid");
            let name = id.split_once('/').map_or("", |(_, name)| name);
            let file = || {
                describe(row)
                    .with("file_name", name)
                    .with("content_type", row.text("content"))
            };
            wanted.is_match(name).then(file)
        }));
        files.sort_by_cached_key(|file| file["id"].to_string());
        Ok(Value::object([("files", files.into())]))
    }
}
