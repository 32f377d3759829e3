//! A pool, and the list of pools.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Request};
use tfplugin::{Attr, DataSource, Diagnostic, Query, Schema, Value};

use super::resource::{describe, members_attribute};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::warn_if_filtered;
use crate::proxmox::guest::common::pool_id;

pub struct Pool;

#[async_trait]
impl DataSource<Proxmox> for Pool {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::legacy_id("The pool's name."),
            pool_id("The pool's name; `parent/child` for a nested one.").required(),
            Attr::string("comment", "The note on the pool.").read_only(),
            members_attribute(),
        ];
        Schema::new("A pool and its members.", attributes).legacy()
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let id = query.config["pool_id"].text();
        let reply = pve
            .api
            .send(Request::get(["pools"]).param("poolid", id))
            .await;
        match reply.as_ref().map(Fields::rows) {
            Ok([pool, ..]) => Ok(describe(id, pool)),
            Err(error) if !error.is_forbidden() => Err(error.clone().into()),
            _ => {
                let detail = pve.cluster.explain_hidden_pool(id).await;
                Err(
                    Diagnostic::error("Pool is hidden without Pool.Audit", detail)
                        .at("pool_id")
                        .into(),
                )
            }
        }
    }
}

pub struct Pools;

#[async_trait]
impl DataSource<Proxmox> for Pools {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::legacy_id("Always `pools`."),
            Attr::strings("pool_ids", "The pools' names, sorted.").read_only(),
        ];
        Schema::new(
            "The pools that the caller may see, which takes Pool.Audit.",
            attributes,
        )
        .legacy()
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let pools = pve.api.send(Request::get(["pools"])).await?;
        let mut ids: Vec<_> = pools
            .rows()
            .iter()
            .map(|pool| pool.text("poolid"))
            .collect();
        if ids.is_empty() {
            warn_if_filtered(pve, "/pool", "Pool.Audit", &mut query.diagnostics).await;
        }
        ids.sort();
        Ok(Value::object([
            ("id", "pools".into()),
            ("pool_ids", ids.into()),
        ]))
    }
}
