//! The list resource that follows from a declaration: the parent path is the list.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use pve::api::{Fields, Request};
use serde_json::Value as Json;
use tfplugin::{Diagnostics, List, Listed, Query, Schema, Value};

use super::{Managed, segments, template};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{warn_if_filtered, warn_of_hidden};

/// The lists that Proxmox thins out where others refuse: the start of the path, and what shows all.
const FILTERED: [(&str, (&str, &str), &str); 7] = [
    ("pools", ("/pool", "Pool.Audit"), "pools"),
    ("storage", ("/storage", "Datastore.Audit"), "storages"),
    ("access/users", ("/access/groups", "Sys.Audit"), "users"),
    ("access/groups", ("/access/groups", "Sys.Audit"), "groups"),
    ("cluster/sdn", ("/sdn", "SDN.Audit"), "SDN objects"),
    ("cluster/mapping", ("/mapping", "Mapping.Audit"), "mappings"),
    ("cluster/replication", ("/vms", "VM.Audit"), "jobs"),
];

impl Managed {
    /// The identity of each object that the caller may see. `filter` is a parameter of the list.
    pub(super) async fn identities(
        &self,
        pve: &Proxmox,
        filter: Option<(&str, &str)>,
        diagnostics: &mut Diagnostics,
    ) -> Result<Vec<Value>> {
        let mut found = vec![Value::Null];
        let lists = self
            .path
            .match_indices("/{")
            .map(|(end, _)| &self.path[..end]);
        for (list, (attribute, column)) in lists.zip(template::names(self.path)) {
            let is_own = attribute == self.name_attribute();
            let (list, column) = match self.parents_at {
                Some(elsewhere) if !is_own => (elsewhere, "id"),
                _ => (list, self.listed_as.filter(|_| is_own).unwrap_or(column)),
            };
            if list == "nodes" {
                let nodes = pve.nodes_to_list(diagnostics).await?.into_iter();
                found = Vec::from_iter(nodes.map(|node| Value::Null.with(attribute, node)));
                continue;
            }
            for parent in std::mem::take(&mut found) {
                let get = Request::get(segments(list, &parent)).params(filter.filter(|_| is_own));
                let reply = match pve.api.send(get).await {
                    Err(error) if self.gone.is_some_and(|phrase| error.is(phrase)) => continue,
                    reply => reply?,
                };
                let rows = reply.rows().iter();
                let rows = rows.filter(|row| {
                    !is_own
                        || (self.is_of_its_subtype(row)
                            && (self.is_listed)(row)
                            && !(self.is_on_its_way_out)(row))
                });
                // A list may name a row as we do, and not as the parameter that makes it.
                let name = |row: &Json| {
                    row.text(if row.get(column).is_some() {
                        column
                    } else {
                        attribute
                    })
                };
                found.extend(rows.map(|row| parent.clone().with(attribute, name(row))));
            }
        }
        Ok(found)
    }

    /// For a data source, which found nothing.
    pub(super) async fn doubt_empty_list(&self, pve: &Proxmox, diagnostics: &mut Diagnostics) {
        if let Some((path, privilege)) = self.read_with.or(self.write_with) {
            let above_all = path.split("/{").next().unwrap_or(path);
            warn_if_filtered(pve, above_all, privilege, diagnostics).await;
        }
    }
}

pub struct Listing(pub Arc<Managed>);

#[async_trait]
impl List<Proxmox> for Listing {
    fn schema(&self) -> Schema {
        Schema::new("All that the caller may see.", Vec::new())
    }

    async fn list(&self, pve: &Proxmox, query: &mut Query) -> Result<Vec<Listed>> {
        if self.0.identity().is_empty() {
            return Ok(vec![self.0.id.unwrap_or("cluster").to_owned().into()]);
        }
        let found = self.0.identities(pve, None, &mut query.diagnostics).await?;
        let filtered = FILTERED.iter().find(|it| self.0.path.starts_with(it.0));
        if let Some((_, need, things)) = filtered {
            warn_of_hidden(pve, *need, things, &mut query.diagnostics).await?;
        }
        Ok(Vec::from_iter(
            found.iter().map(|it| self.0.import_id_of(it).into()),
        ))
    }
}
