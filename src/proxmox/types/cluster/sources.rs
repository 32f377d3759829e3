//! The version and the nodes.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Request};
use pve::cluster::{self, NodeStatus};
use serde_json::Value as Json;
use tfplugin::{Attr, DataSource, Query, Schema, Type, Value};

use crate::proxmox::Proxmox;

pub struct Version;

#[async_trait]
impl DataSource<Proxmox> for Version {
    fn schema(&self) -> Schema {
        let attributes = [
            Attr::string("id", "Always `version`."),
            Attr::string("release", "The release, such as `9.1`."),
            Attr::string("repository_id", "The commit that it was built from."),
            Attr::string("version", "The full version, such as `9.1.3`."),
        ];
        Schema::new(
            "The version of Proxmox VE on the node that answers.",
            attributes.map(Attr::read_only).into(),
        )
    }

    async fn read(&self, pve: &Proxmox, _: &mut Query) -> Result<Value> {
        let reply = pve.cluster.version().await?;
        Ok(Value::object([
            ("id", "version".into()),
            ("release", reply.text("release").into()),
            ("repository_id", reply.text("repoid").into()),
            ("version", reply.text("version").into()),
        ]))
    }
}

/// Takes an attribute's value from a reply.
struct Source(fn(&Json) -> Value);

fn from(attribute: Attr, read: fn(&Json) -> Value) -> Attr {
    attribute.read_only().extend(Source(read))
}

fn gather(schema: &Schema, value: impl Fn(&Source) -> Value) -> Value {
    Value::object(
        schema
            .attributes
            .iter()
            .filter_map(|a| Some((a.name, value(a.extension()?)))),
    )
}

fn utilization(node: &Json) -> Value {
    in_hundredths(node.float("cpu").unwrap_or(0.0))
}

fn in_hundredths(load: f64) -> Value {
    ((load * 100.0).round() / 100.0).into()
}

fn number(object: &Json, key: &str, absent: i64) -> Value {
    object.int(key).unwrap_or(absent).into()
}

pub struct Node;

#[async_trait]
impl DataSource<Proxmox> for Node {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::legacy_id("The node's name."),
            Attr::string("node_name", "The node.").required(),
            from(Attr::int("cpu_cores", "The number of cores."), |node| {
                number(&node["cpuinfo"], "cores", 1)
            }),
            from(
                Attr::int("cpu_count", "The number of logical CPUs."),
                |node| number(&node["cpuinfo"], "cpus", 1),
            ),
            from(Attr::int("cpu_sockets", "The number of sockets."), |node| {
                number(&node["cpuinfo"], "sockets", 1)
            }),
            from(Attr::string("cpu_model", "The CPU's model."), |node| {
                node["cpuinfo"].text("model").into()
            }),
            from(
                Attr::float("cpu_utilization", "The CPU load, from 0 to 1."),
                utilization,
            ),
            from(
                Attr::int("memory_available", "Free memory, in bytes."),
                |node| number(&node["memory"], "free", 0),
            ),
            from(
                Attr::int("memory_used", "Memory in use, in bytes."),
                |node| number(&node["memory"], "used", 0),
            ),
            from(Attr::int("memory_total", "All memory, in bytes."), |node| {
                number(&node["memory"], "total", 0)
            }),
            from(Attr::int("uptime", "Seconds since it booted."), |node| {
                number(node, "uptime", 0)
            }),
        ];
        Schema::new("A node's hardware and load.", attributes).legacy()
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let name = query.config["node_name"].text();
        let status = pve
            .api
            .send(Request::get(["nodes", name, "status"]))
            .await?;
        Ok(gather(&self.schema(), |source| source.0(&status)).with("id", name))
    }
}

/// Takes each item of a list attribute from a node's row.
struct Column(fn(&cluster::Node) -> Value);

fn column(attribute: Attr, cell: fn(&cluster::Node) -> Value) -> Attr {
    attribute.read_only().extend(Column(cell))
}

pub struct Nodes;

#[async_trait]
impl DataSource<Proxmox> for Nodes {
    fn schema(&self) -> Schema {
        let numbers = |name, doc| Attr::typed(name, Type::Number.list(), doc);
        let attributes = vec![
            Attr::legacy_id("Always `nodes`."),
            column(
                Attr::strings(
                    "names",
                    "The nodes' names, sorted. The other lists are in this order.",
                ),
                |node| (&node.name).into(),
            ),
            column(
                Attr::typed("online", Type::Bool.list(), "Whether each is online."),
                |node| (node.status == NodeStatus::Online).into(),
            ),
            column(
                numbers("cpu_count", "The number of logical CPUs of each."),
                |node| node.cpus.unwrap_or(1).into(),
            ),
            column(
                numbers("cpu_utilization", "The CPU load of each, from 0 to 1."),
                |node| in_hundredths(node.cpu_load),
            ),
            column(
                numbers(
                    "memory_available",
                    "All memory of each, used or not, in bytes.",
                ),
                |node| node.memory.into(),
            ),
            column(
                numbers("memory_used", "The memory in use on each, in bytes."),
                |node| node.memory_used.into(),
            ),
            column(
                Attr::strings(
                    "ssl_fingerprints",
                    "The SHA-256 fingerprint of each one's certificate.",
                ),
                |node| (&node.fingerprint).into(),
            ),
            column(
                Attr::strings("support_levels", "The subscription level of each."),
                |node| (&node.support_level).into(),
            ),
            column(numbers("uptime", "Seconds since each booted."), |node| {
                node.uptime.into()
            }),
        ];
        Schema::new(
            "The cluster's nodes. Their figures need Sys.Audit.",
            attributes,
        )
        .legacy()
    }

    async fn read(&self, pve: &Proxmox, _: &mut Query) -> Result<Value> {
        let nodes = pve.cluster.nodes().await?;
        let columns = self
            .schema()
            .attributes
            .into_iter()
            .filter_map(|attribute| {
                let Column(cell) = attribute.extension()?;
                Some((attribute.name, Value::list(nodes.iter().map(cell))))
            });
        Ok(Value::object(columns).with("id", "nodes"))
    }
}
