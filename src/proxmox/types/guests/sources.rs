//! A VM or a container, and the lists of them.

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::future::join_all;
use pve::api::{self, Fields, Request};
use pve::cluster::GuestRow;
use pve::guest::Guest;
use regex_lite::Regex;
use tfplugin::{Attr, DataSource, Diagnostic, Nesting, Query, Schema, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::warn_if_filtered;

pub struct Family {
    /// Its name in the API.
    kind: &'static str,
    /// The attribute that holds the list.
    plural: &'static str,
    one: &'static str,
    many: &'static str,
}

pub const VMS: Family = Family {
    kind: "qemu",
    plural: "vms",
    one: "A VM's name, tags and state.",
    many: "The VMs that match.",
};
pub const CONTAINERS: Family = Family {
    kind: "lxc",
    plural: "containers",
    one: "A container's name, tags and state.",
    many: "The containers that match.",
};

fn guest_attributes() -> Vec<Attr> {
    vec![
        Attr::string("node_name", "The node that it is on.").required(),
        Attr::int("vm_id", "Its id.").required(),
        Attr::string("name", "Its name.").read_only(),
        Attr::strings("tags", "Its tags, sorted.").read_only(),
        Attr::string(
            "status",
            "Read from the cluster: `running`, `stopped` or `unknown`.",
        ),
        Attr::bool(
            "template",
            "Read from the cluster: whether it is a template.",
        ),
    ]
}

fn describe(node: &str, guest: &GuestRow) -> Value {
    let mut tags = guest.tags.clone();
    tags.sort_unstable();
    Value::object([
        ("node_name", node.into()),
        ("vm_id", guest.vmid.into()),
        ("name", (&guest.name).into()),
        ("tags", tags.into()),
        ("status", (&guest.status).into()),
        ("template", guest.is_template.into()),
    ])
}

pub struct One(pub Family);

#[async_trait]
impl DataSource<Proxmox> for One {
    fn schema(&self) -> Schema {
        let mut attributes = guest_attributes();
        attributes.push(Attr::legacy_id("Its id."));
        Schema::new(self.0.one, attributes).legacy()
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        // bpg's schema lets these be written, and overwrites them.
        query.config.set("status", Value::Null);
        query.config.set("template", Value::Null);
        let (node, id) = (
            query.config["node_name"].text(),
            query.config["vm_id"].to_string(),
        );
        let status = |node: &str| {
            pve.api.send(Request::get([
                "nodes",
                node,
                self.0.kind,
                &id,
                "status",
                "current",
            ]))
        };
        let mut reply = status(node).await;
        if let (Err(_), Ok(vmid)) = (&reply, id.parse())
            && let Ok(Some(Guest { node: holder, .. })) = pve.cluster.listed_guest(vmid).await
            && holder != node
        {
            reply = status(&holder).await;
            query.diagnostics.warn(
                "node_name",
                format!("Guest {id} is on another node"),
                format!("Guest {id} is on {holder}, not {node}, and was read there."),
            );
        }
        let guest = GuestRow::parse(&reply?).context("Proxmox's reply names no guest")?;
        Ok(describe(node, &guest).with("id", id))
    }
}

pub struct Many(pub Family);

/// A `filter` block.
struct Filter<'a> {
    field: &'a str,
    any_of: Vec<Regex>,
}

fn filters(config: &Value) -> Result<Vec<Filter<'_>>, Diagnostic> {
    let blocks = config["filter"].items().iter().enumerate();
    blocks
        .map(|(index, block)| {
            let patterns = block["values"]
                .strings()
                .map(|value| match block["regex"].is_true() {
                    true => Regex::new(value),
                    false => Regex::new(&format!("^{}$", regex_lite::escape(value))),
                });
            let any_of = patterns.collect::<Result<_, _>>().map_err(|error| {
                Diagnostic::error("Invalid regular expression", error.to_string())
                    .at(format!("filter.{index}.values"))
            })?;
            Ok(Filter {
                field: block["name"].text(),
                any_of,
            })
        })
        .collect()
}

impl Many {
    /// What the cluster remembers of a node's guests. Left out, they would read as deleted to
    /// whatever is built from the list.
    async fn remembered(&self, pve: &Proxmox, node: &str) -> api::Result<Vec<GuestRow>> {
        let all = pve.cluster.guests().await?;
        let there = all
            .values()
            .filter(|row| row.node == node && row.kind == self.0.kind);
        Ok(there.cloned().collect())
    }
}

#[async_trait]
impl DataSource<Proxmox> for Many {
    fn schema(&self) -> Schema {
        let filter = vec![
            Attr::string("name", "The field to test.")
                .required()
                .one_of(&["name", "template", "status", "node_name"]),
            Attr::strings("values", "The field must equal one of these.").required(),
            Attr::bool(
                "regex",
                "Whether `values` are regular expressions, which may match any part of the field.",
            ),
        ];
        let attributes = vec![
            Attr::legacy_id("A constant."),
            Attr::string("node_name", "Only guests on this node."),
            Attr::strings("tags", "Only guests that have all these tags."),
            Attr::blocks("filter", "Only guests that pass every filter.", filter),
            Attr::records(
                self.0.plural,
                Nesting::List,
                "The result, by node and then by id.",
                guest_attributes(),
            )
            .read_only(),
        ];
        Schema::new(self.0.many, attributes).legacy()
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let filters = filters(&query.config)?;
        let nodes: Vec<_> = match query.config["node_name"].filled() {
            Some(node) => vec![node.to_owned()],
            None => pve
                .cluster
                .nodes()
                .await?
                .iter()
                .map(|node| node.name.clone())
                .collect(),
        };

        let replies = join_all(
            nodes
                .iter()
                .map(|node| pve.api.send(Request::get(["nodes", node, self.0.kind]))),
        )
        .await;
        let mut guests = Vec::new();
        for (node, reply) in nodes.iter().zip(replies) {
            let mut rows = match reply {
                Err(error) if error.status() == Some(595) => {
                    let detail = format!(
                        "{error}\n\nIts guests are listed as the cluster last saw them. After five minutes their names and states are lost, and filters on those no longer match."
                    );
                    query
                        .diagnostics
                        .warn("", format!("Node {node} does not answer"), detail);
                    self.remembered(pve, node).await?
                }
                reply => reply?.rows().iter().filter_map(GuestRow::parse).collect(),
            };
            rows.sort_by_key(|row| row.vmid);
            guests.extend(rows.iter().map(|row| describe(node, row)));
        }
        if guests.is_empty() {
            warn_if_filtered(pve, "/vms", "VM.Audit", &mut query.diagnostics).await;
        }
        let tags: Vec<_> = query.config["tags"]
            .strings()
            .map(str::trim)
            .filter(|tag| !tag.is_empty())
            .collect();
        guests.retain(|guest| {
            tags.iter().all(|tag| {
                guest["tags"]
                    .strings()
                    .any(|held| held.eq_ignore_ascii_case(tag))
            }) && filters.iter().all(|filter| {
                filter
                    .any_of
                    .iter()
                    .any(|pattern| pattern.is_match(&guest[filter.field].to_string()))
            })
        });
        Ok(Value::object([
            ("id", self.0.plural.into()),
            (self.0.plural, guests.into()),
        ]))
    }
}
