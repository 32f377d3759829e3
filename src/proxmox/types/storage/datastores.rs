//! A node's storages.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::Request;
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
        let rows = pve.cluster.storages_in(request).await?;
        if rows.is_empty() {
            warn_if_filtered(pve, "/storage", "Datastore.Audit", &mut query.diagnostics).await;
        }

        let datastores = rows.iter().map(|row| {
            Value::object([
                ("id", (&row.id).into()),
                ("node_name", node.into()),
                ("type", (&row.kind).into()),
                ("content_types", Value::list(&row.content)),
                ("active", row.is_active.into()),
                ("enabled", row.is_enabled.into()),
                ("shared", row.is_shared.into()),
                ("space_available", row.available.into()),
                ("space_total", row.total.into()),
                ("space_used", row.used.into()),
                ("space_used_fraction", row.used_fraction.into()),
            ])
        });
        Ok(Value::object([("datastores", Value::list(datastores))]))
    }
}
