//! A node's storages.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Request};
use pve::ids::split_list;
use tfplugin::{Attr, DataSource, Nesting, Query, Schema, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::warn_if_filtered;

pub struct Datastores;

#[async_trait]
impl DataSource<Proxmox> for Datastores {
    fn schema(&self) -> Schema {
        let filters = vec![
            Attr::string_set(
                "content_types",
                "Only storages that allow these types of content.",
            ),
            Attr::string("id", "Only this storage."),
            Attr::string(
                "target",
                "Only shared storages that this other node has too.",
            ),
        ];
        let datastore = vec![
            Attr::string("id", "The storage's id.").required(),
            Attr::string("node_name", "The node.").required(),
            Attr::string("type", "Such as `dir` or `lvmthin`.").required(),
            Attr::string_set("content_types", "The types of content that it allows.").read_only(),
            Attr::bool("active", "Whether it can be reached."),
            Attr::bool("enabled", "Whether it is enabled on the node."),
            Attr::bool("shared", "Whether all nodes see the same content."),
            Attr::int("space_available", "Free space, in bytes."),
            Attr::int("space_total", "All space, in bytes."),
            Attr::int("space_used", "Space in use, in bytes."),
            Attr::float("space_used_fraction", "Space in use, from 0 to 1."),
        ];
        let attributes = vec![
            Attr::string("node_name", "The node.").required(),
            Attr::nested("filters", Nesting::Single, "Narrows the list.", filters),
            Attr::nested(
                "datastores",
                Nesting::List,
                "The result, sorted by id.",
                datastore,
            ),
        ];
        Schema::new("The storages of a node.", attributes)
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        query.config.set("datastores", Value::Null);
        let (node, filters) = (query.config["node_name"].text(), &query.config["filters"]);
        let content: Vec<_> = filters["content_types"].strings().collect();
        let request = Request::get(["nodes", node, "storage"])
            .maybe("content", (!content.is_empty()).then(|| content.join(",")))
            .maybe("storage", filters["id"].filled())
            .maybe("target", filters["target"].filled());
        let mut rows = pve.api.send(request).await?.rows().to_vec();
        if rows.is_empty() {
            warn_if_filtered(pve, "/storage", "Datastore.Audit", &mut query.diagnostics).await;
        }
        rows.sort_by_cached_key(|row| row.text("storage"));
        let datastores = rows.iter().map(|row| {
            Value::object([
                ("id", row.text("storage").into()),
                ("node_name", node.into()),
                ("type", row.text("type").into()),
                (
                    "content_types",
                    Value::list(split_list(&row.text("content"))),
                ),
                ("active", row.flag("active").into()),
                ("enabled", row.flag("enabled").into()),
                ("shared", row.flag("shared").into()),
                ("space_available", row.int("avail").unwrap_or(0).into()),
                ("space_total", row.int("total").unwrap_or(0).into()),
                ("space_used", row.int("used").unwrap_or(0).into()),
                (
                    "space_used_fraction",
                    row.float("used_fraction").unwrap_or(0.0).into(),
                ),
            ])
        });
        Ok(Value::object([("datastores", Value::list(datastores))]))
    }
}
