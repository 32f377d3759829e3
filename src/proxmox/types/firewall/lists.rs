//! The list resources of the firewall. Proxmox has no index across guests, so each is asked.

use anyhow::Result;
use async_trait::async_trait;
use pve::api::Fields;
use pve::guest::{Guest, Kind};
use tfplugin::{Attr, List, Listed, Query, Schema};

use super::scope::Scope;
use crate::proxmox::Proxmox;
use crate::proxmox::guest::listing::GuestFilter;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Groups,
    Aliases,
    IpSets,
    Rules,
    /// Of guests.
    Options,
}

impl Part {
    /// None for rules or options that have never been written.
    async fn ids_in(self, pve: &Proxmox, scope: Scope) -> Result<Vec<String>> {
        let segment = match self {
            Self::Groups => "groups",
            Self::Aliases => "aliases",
            Self::IpSets => "ipset",
            Self::Rules => "rules",
            Self::Options => "options",
        };
        let reply = (scope.send(pve, &[segment], pve::api::Request::get)).await?;
        let rows = reply.rows().iter();
        let mut keys = reply.as_object().into_iter().flatten().map(|(key, _)| key);
        Ok(match self {
            Self::Groups => rows.map(|row| row.text("group")).collect(),
            Self::Aliases | Self::IpSets => rows
                .map(|row| format!("{scope}/{}", row.text("name")))
                .collect(),
            Self::Rules => rows.take(1).map(|_| scope.to_string()).collect(),
            Self::Options => {
                Vec::from_iter(keys.any(|key| key != "digest").then(|| scope.to_string()))
            }
        })
    }
}

#[async_trait]
impl List<Proxmox> for Part {
    fn schema(&self) -> Schema {
        let mut filter = Vec::new();
        if *self != Self::Groups {
            let doc = "Whether those of guests are listed too, at one request for each guest.";
            filter.push(Attr::bool("include_guests", doc).default(true));
            filter.extend(GuestFilter::attributes());
        }
        Schema::new("All that the caller may see.", filter)
    }

    async fn list(&self, pve: &Proxmox, query: &mut Query) -> Result<Vec<Listed>> {
        let mut scopes = Vec::from_iter((*self != Self::Options).then_some(Scope::Cluster));
        if *self == Self::Rules {
            let nodes = pve.nodes_to_list(&mut query.diagnostics).await?;
            scopes.extend(nodes.into_iter().map(Scope::Node));
        }
        if *self != Self::Groups && GuestFilter::of(&query.config).narrows() {
            scopes.clear();
        }
        let mut found = Vec::new();
        for scope in scopes {
            let summary = format!("The firewall of {scope} is left out");
            match self.ids_in(pve, scope).await {
                Ok(ids) => found.extend(ids.into_iter().map(Listed::from)),
                Err(error) => query.diagnostics.warn("", summary, format!("{error:#}")),
            }
        }
        if query.config.get("include_guests").is_true() {
            let of_guest = |Guest { kind, vmid, node }| {
                let container = kind == Kind::Lxc;
                self.ids_in(
                    pve,
                    Scope::Guest {
                        node,
                        container,
                        id: vmid,
                    },
                )
            };
            found.extend(GuestFilter::gather(pve, query, of_guest).await?);
        }
        Ok(found)
    }
}
