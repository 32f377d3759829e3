//! The `proxmox_vm` data source.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use pve::guest::{Guest, Kind, Lookup as Search};
use tfplugin::{Attr, DataSource, Diagnostic, Nesting, Query, Schema, Value};

use super::{Face, translate};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::common::duration;
use crate::proxmox::object::output;
use crate::proxmox::object::rows::picked;

const SHOWN: &str = "name description tags template cpu vga rng cdrom";

pub struct Lookup;

pub async fn within<T>(
    limit: Option<Duration>,
    read: impl Future<Output = Result<T>>,
) -> Result<T> {
    let limited = tokio::time::timeout(limit.unwrap_or(Duration::MAX), read).await;
    limited.context("it took longer than `timeouts.read`")?
}

#[async_trait]
impl DataSource<Proxmox> for Lookup {
    fn schema(&self) -> Schema {
        let mut attributes = vec![
            Attr::int("id", "The VM's id.")
                .required()
                .between(100, 999_999_999),
            Attr::string("node_name", "The node; the VM is found wherever it is.").required(),
            Attr::string("status", "`running` or `stopped`.").read_only(),
            Attr::nested(
                "timeouts",
                Nesting::Single,
                "How long to wait.",
                vec![duration("read", "For the read; else no limit.")],
            ),
        ];
        attributes.extend(picked(Face::Plain.attributes(), SHOWN).iter().map(output));
        Schema::new("A VM's settings.", attributes)
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let config = &query.config;
        let guest = Guest::parse(
            Kind::Qemu,
            &format!("{}/{}", config["node_name"], config["id"]),
        )?;
        within(translate::timeout(config, "read"), async {
            let Search::Here(found) = pve.cluster.find_guest(&guest).await? else {
                return Err(
                    Diagnostic::error("VM not found", format!("There is no {guest}."))
                        .at("id")
                        .into(),
                );
            };
            let is_running = pve.cluster.is_running(&found.guest).await?;
            let always = [
                ("name", "".into()),
                ("description", "".into()),
                ("template", false.into()),
            ];
            let vm = Face::Plain.project(&Value::object(always), config, &found.options, true);
            let shown = SHOWN.split(' ').map(|name| (name, vm[name].clone()));
            Ok(Value::object(shown).with("status", if is_running { "running" } else { "stopped" }))
        })
        .await
    }
}
