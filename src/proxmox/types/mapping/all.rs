//! `proxmox_hardware_mappings`: the mappings of one kind, and what a node finds wrong with them.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Request};
use tfplugin::{Attr, DataSource, Nesting, Query, Schema, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::warn_if_filtered;

pub struct Mappings;

#[async_trait]
impl DataSource<Proxmox> for Mappings {
    fn schema(&self) -> Schema {
        let check = [
            Attr::string("mapping_id", "The mapping's name."),
            Attr::string("message", "What is wrong."),
            Attr::string("severity", "`warning` or `error`."),
        ];
        let check = check.map(Attr::read_only).into();
        let attributes = vec![
            Attr::string("id", "Always `hardware_mappings`.").read_only(),
            Attr::string("type", "The kind of mapping.")
                .required()
                .one_of(&["dir", "pci", "usb"]),
            Attr::string("check_node", "A node that is to check its entries."),
            Attr::string_set("ids", "The mappings' names.").read_only(),
            Attr::nested("checks", Nesting::List, "What `check_node` found.", check).read_only(),
        ];
        Schema::new("The hardware mappings of one kind.", attributes)
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let kind = query.config["type"].text();
        let request = Request::get(["cluster", "mapping", kind])
            .maybe("check-node", query.config["check_node"].filled());
        let mut rows = pve.api.send(request).await?.rows().to_vec();
        if rows.is_empty() {
            let path = format!("/mapping/{kind}");
            warn_if_filtered(pve, &path, "Mapping.Audit", &mut query.diagnostics).await;
        }
        rows.sort_by_cached_key(|row| row.text("id"));
        let checks = rows.iter().flat_map(|row| {
            // The list of USB mappings has its own name for them.
            let found = row["checks"].rows().iter().chain(row["errors"].rows());
            found.map(|check| {
                Value::object([
                    ("mapping_id", row.text("id").into()),
                    ("message", check.text("message").into()),
                    ("severity", check.text("severity").into()),
                ])
            })
        });
        Ok(Value::object([
            ("id", "hardware_mappings".into()),
            ("ids", Value::list(rows.iter().map(|row| row.text("id")))),
            ("checks", Value::list(checks)),
        ]))
    }
}
