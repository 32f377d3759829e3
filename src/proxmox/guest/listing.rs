//! The cluster's guests, for `terraform query` and `discover`.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use futures::{StreamExt, stream};
use pve::api::{Fields, Request};
use pve::cluster::GuestRow;
use pve::guest::{Guest, Kind};
use tfplugin::{Attr, Diagnostics, List, Listed, Query, Schema, Value};
use wildmatch::WildMatch;

use super::relations::HOLDER_TAG;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::warn_of_hidden;

const REQUESTS_AT_ONCE: usize = 8;

/// What is empty lets all through.
#[derive(Default)]
pub struct GuestFilter {
    pub nodes: Vec<String>,
    pub pools: Vec<String>,
    /// A guest must have them all.
    pub tags: Vec<String>,
    /// With `*` for any text.
    pub name: String,
    /// Only the holders of `proxmox_vm_disk`, or only the others.
    pub holders: Option<bool>,
}

pub struct ListedGuest {
    pub guest: Guest,
    /// Its id, if it has no name.
    pub name: String,
    pub pool: String,
}

impl ListedGuest {
    pub fn import_id(&self) -> String {
        format!("{}/{}", self.guest.node, self.guest.vmid)
    }
}

impl GuestFilter {
    pub fn attributes() -> Vec<Attr> {
        vec![
            Attr::string("node_name", "Only the guests on this node."),
            Attr::string("pool_id", "Only the guests in this pool."),
            Attr::strings("tags", "Only the guests that have all of these tags."),
            Attr::string(
                "name",
                "Only the guests of this name, in any letter case. `*` stands for any text.",
            ),
        ]
    }

    pub fn of(config: &Value) -> Self {
        let given = |name: &str| Vec::from_iter(config[name].filled().map(str::to_owned));
        Self {
            nodes: given("node_name"),
            pools: given("pool_id"),
            tags: config["tags"].strings().map(str::to_owned).collect(),
            name: config["name"].text().to_owned(),
            holders: None,
        }
    }

    pub fn narrows(&self) -> bool {
        !(self.nodes.is_empty()
            && self.pools.is_empty()
            && self.tags.is_empty()
            && self.name.is_empty())
    }

    pub fn allows_pool(&self, pool: &str) -> bool {
        allows(&self.pools, pool)
    }

    /// In the order of their ids.
    pub async fn select(
        &self,
        pve: &Proxmox,
        diagnostics: &mut Diagnostics,
    ) -> Result<Vec<ListedGuest>> {
        self.refuse_typos(pve).await?;
        warn_of_hidden(pve, ("/vms", "VM.Audit"), "guests", diagnostics).await?;
        let pattern = Some(self.name.trim())
            .filter(|it| !it.is_empty())
            .unwrap_or("*");
        let name = WildMatch::new_case_insensitive(pattern);
        let mut selected = Vec::new();
        for row in pve.cluster.guests().await?.values() {
            if allows(&self.nodes, &row.node)
                && self.allows_pool(&row.pool)
                && self
                    .holders
                    .is_none_or(|only| only == row.has_tag(HOLDER_TAG))
                && self.tags.iter().all(|tag| row.has_tag(tag.trim()))
            {
                selected.push(listed(pve, row).await);
            }
        }
        selected.retain(|it| name.matches(&it.name));
        Ok(selected)
    }

    /// A name that the cluster lacks would read as "no such guests".
    async fn refuse_typos(&self, pve: &Proxmox) -> Result<()> {
        for node in self.nodes.iter().map(|it| it.trim()) {
            let nodes = pve.cluster.nodes().await?;
            let nodes = BTreeSet::from_iter(nodes.iter().map(|node| node.name.as_str()));
            ensure!(
                nodes.contains(node),
                "the cluster has no node {node:?}; it has {nodes:?}"
            );
        }
        if self.pools.is_empty() {
            return Ok(());
        }
        let listed = pve.api.send(Request::get(["pools"])).await?;
        let pools = BTreeSet::from_iter(listed.rows().iter().map(|row| row.text("poolid")));
        for pool in self.pools.iter().map(|it| it.trim()) {
            if !pools.contains(pool) && pve.cluster.hides_pool(pool).await? {
                bail!("{}", pve.cluster.explain_hidden_pool(pool).await);
            }
            ensure!(
                pools.contains(pool),
                "the cluster has no pool {pool:?}; it has {pools:?}"
            );
        }
        Ok(())
    }

    /// The import ids that `find` gives for each guest, of which it asks several at once.
    pub async fn gather<F: Future<Output = Result<Vec<String>>>>(
        pve: &Proxmox,
        query: &mut Query,
        find: impl Fn(Guest) -> F,
    ) -> Result<Vec<Listed>> {
        let filter = Self::of(&query.config);
        let guests = filter.select(pve, &mut query.diagnostics).await?;
        let asking = Vec::from_iter(guests.iter().map(|it| find(it.guest.clone())));
        let answers: Vec<_> = stream::iter(asking)
            .buffered(REQUESTS_AT_ONCE)
            .collect()
            .await;
        let (mut found, mut failures) = (Vec::new(), Vec::new());
        for (listed, answer) in guests.iter().zip(answers) {
            match answer {
                Ok(ids) => found.extend(ids.into_iter().map(Listed::from)),
                Err(error) => failures.push((listed.guest.vmid.to_string(), error)),
            }
        }
        if let Some((_, first)) = failures.first() {
            let ids = Vec::from_iter(failures.iter().map(|it| it.0.as_str())).join(", ");
            let summary = format!("These guests could not be asked, and are left out: {ids}");
            query.diagnostics.warn("", summary, format!("{first:#}"));
        }
        Ok(found)
    }
}

fn allows(only: &[String], name: &str) -> bool {
    only.is_empty() || only.iter().any(|it| it.trim() == name)
}

async fn listed(pve: &Proxmox, row: &GuestRow) -> ListedGuest {
    let (kind, name_key) = match row.kind.as_str() {
        "lxc" => (Kind::Lxc, "hostname"),
        _ => (Kind::Qemu, "name"),
    };
    let guest = Guest {
        kind,
        vmid: row.vmid,
        node: row.node.clone(),
    };
    let mut name = row.name.clone();
    // The cluster's list learns a new guest's name only with its next sample.
    if name.is_empty()
        && let Ok(config) = (pve.api.send(Request::get(guest.path(&["config"])).once())).await
    {
        name = config.text(name_key);
    }
    if name.is_empty() {
        name = row.vmid.to_string();
    }
    ListedGuest {
        guest,
        name,
        pool: row.pool.clone(),
    }
}

pub enum Guests {
    Of(Kind),
    Holders,
}

#[async_trait]
impl List<Proxmox> for Guests {
    fn schema(&self) -> Schema {
        Schema::new("All that the caller may see.", GuestFilter::attributes())
    }

    async fn list(&self, pve: &Proxmox, query: &mut Query) -> Result<Vec<Listed>> {
        let filter = GuestFilter {
            holders: Some(matches!(self, Self::Holders)),
            ..GuestFilter::of(&query.config)
        };
        let mut guests = filter.select(pve, &mut query.diagnostics).await?;
        if let Self::Of(kind) = self {
            guests.retain(|it| it.guest.kind == *kind);
        }
        let listed = guests.into_iter().map(|it| Listed {
            id: it.import_id(),
            name: it.name,
        });
        Ok(listed.collect())
    }
}
