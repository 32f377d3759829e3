//! The `proxmox_ceph_status` data source.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Request};
use tfplugin::{Attr, DataSource, Query, Schema, Value};

use crate::proxmox::Proxmox;

pub struct CephStatus;

#[async_trait]
impl DataSource<Proxmox> for CephStatus {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::string("node_name", "The node to ask; else the endpoint's."),
            Attr::string("id", "The same as `fsid`.").read_only(),
            Attr::string("fsid", "The id of the Ceph cluster.").read_only(),
            Attr::string(
                "health_status",
                "`HEALTH_OK`, `HEALTH_WARN` or `HEALTH_ERR`.",
            )
            .read_only(),
            Attr::strings("quorum_names", "The monitors that are in quorum.").read_only(),
        ];
        Schema::new("The health of the cluster's own Ceph.", attributes)
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let request = match query.config["node_name"].filled() {
            Some(node) => Request::get(["nodes", node, "ceph", "status"]),
            None => Request::get(["cluster", "ceph", "status"]),
        };
        let status = pve.api.send(request).await?;
        let monitors = status["quorum_names"].rows().iter();
        Ok(Value::object([
            ("id", status.text("fsid").into()),
            ("fsid", status.text("fsid").into()),
            ("health_status", status["health"].text("status").into()),
            (
                "quorum_names",
                Value::list(monitors.filter_map(|it| it.as_str())),
            ),
        ]))
    }
}
