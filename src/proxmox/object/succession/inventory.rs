//! Lists what Proxmox will delete along with a parent.

use pve::api::{Fields, Phrase, Request, Result};
use pve::guest::Guest;
use pve::ids::split_list;
use serde_json::Value as Json;

use super::{Link, Parent, firewall, vmid_in};
use crate::proxmox::Proxmox;

const NOT_IMPLEMENTED: u16 = 501;

#[derive(Clone)]
pub struct Heirloom {
    pub link: Link,
    /// As Proxmox showed it.
    pub(super) detail: Json,
}

impl Heirloom {
    pub fn bare(link: Link) -> Self {
        let detail = Json::Null;
        Self { link, detail }
    }

    pub(super) fn new(link: Link, detail: &Json) -> Self {
        let detail = detail.clone();
        Self { link, detail }
    }

    /// An HA entry waits until its guest has been started. A rule may need all its guests at once.
    pub(super) fn awaited(&self) -> Vec<Parent> {
        let mut parents = self.link.parents();
        if let Link::HaEntry(vmid) = self.link {
            parents.push(Parent::HaEntry(vmid));
        }
        if let Link::InRule { .. } = self.link {
            let members = self.detail.text("resources");
            parents.extend(
                split_list(&members)
                    .filter_map(vmid_in)
                    .map(Parent::HaEntry),
            );
        }
        parents
    }
}

impl Proxmox {
    /// `None` for what the caller may not see, or this release of Proxmox does not have.
    pub(super) async fn visible<S: ToString>(
        &self,
        path: impl IntoIterator<Item = S>,
    ) -> Result<Option<Json>> {
        let request = Request::get(path);
        match self.api.send(request).await {
            Err(error) if error.is_forbidden() || error.status() == Some(NOT_IMPLEMENTED) => {
                Ok(None)
            }
            Err(error) if error.is(Phrase::NoSuchHaRule) => Ok(None),
            reply => reply.map(Some),
        }
    }

    async fn list_of(&self, path: &str) -> Result<Json> {
        Ok(self.visible(path.split('/')).await?.unwrap_or_default())
    }

    /// For a guest this leaves out what [`Self::heirlooms_of_guest`] adds.
    pub async fn heirlooms_of(&self, parent: &Parent) -> Result<Vec<Heirloom>> {
        let mut heirlooms = match parent {
            Parent::HaEntry(vmid) => return self.places_in_rules(*vmid).await,
            Parent::Fabric(fabric) => return self.places_in_fabric(fabric).await,
            Parent::Guest(_) | Parent::Storage(_) => self.places_in_pools(parent).await?,
            Parent::Group(group) => self.members_of(group).await?,
            Parent::User(user) => self.credentials_of(user).await?,
            _ => Vec::new(),
        };
        for row in self.list_of("access/acl").await?.rows() {
            let link = Link::Grant {
                path: row.text("path"),
                holder: Parent::holder(&row.text("type"), &row.text("ugid")),
                role: row.text("roleid"),
            };
            if link.parents().contains(parent) {
                heirlooms.push(Heirloom::new(link, row));
            }
        }
        Ok(heirlooms)
    }

    /// Has [`Link::Unseen`] if the caller may not list the backup jobs.
    pub async fn heirlooms_of_guest(&self, guest: &Guest) -> Result<Vec<Heirloom>> {
        let vmid = guest.vmid;
        let mut heirlooms = self.heirlooms_of(&Parent::Guest(vmid)).await?;
        heirlooms.extend(firewall::parts_of(self, guest).await?);
        heirlooms.extend(self.holds_on(guest).await?);
        if heirlooms.iter().any(|it| it.link == Link::HaEntry(vmid)) {
            heirlooms.extend(self.places_in_rules(vmid).await?);
        }
        let Some(jobs) = self.visible(["cluster", "backup"]).await? else {
            heirlooms.push(Heirloom::bare(Link::Unseen(vmid)));
            return Ok(heirlooms);
        };
        for row in jobs.rows() {
            let named = format!("{},{}", row.text("vmid"), row.text("exclude"));
            if split_list(&named).any(|it| it == vmid.to_string()) {
                let job = row.text("id");
                heirlooms.push(Heirloom::new(Link::InBackup { job, vmid }, row));
            }
        }
        Ok(heirlooms)
    }

    /// Its HA entry and its replication jobs: with either, Proxmox destroys a guest only by a purge.
    pub async fn holds_on(&self, guest: &Guest) -> Result<Vec<Heirloom>> {
        let (vmid, mut holds) = (guest.vmid, Vec::new());
        for row in self.list_of("cluster/ha/resources").await?.rows() {
            if row.text("sid") == guest.ha_id() {
                holds.push(Heirloom::new(Link::HaEntry(vmid), row));
            }
        }
        for row in self.list_of("cluster/replication").await?.rows() {
            // One that is marked for removal is on its way out.
            if row.int("guest") == Some(vmid.into()) && row.text("remove_job").is_empty() {
                let number = row.text("jobnum");
                holds.push(Heirloom::new(Link::Replication { vmid, number }, row));
            }
        }
        Ok(holds)
    }

    async fn places_in_rules(&self, vmid: u32) -> Result<Vec<Heirloom>> {
        let mut places = Vec::new();
        for row in self.list_of("cluster/ha/rules").await?.rows() {
            if split_list(&row.text("resources")).any(|sid| vmid_in(sid) == Some(vmid)) {
                let rule = row.text("rule");
                places.push(Heirloom::new(Link::InRule { rule, vmid }, row));
            }
        }
        Ok(places)
    }

    async fn places_in_pools(&self, member: &Parent) -> Result<Vec<Heirloom>> {
        let (kind, name) = member.parts();
        let field = if kind == "guest" { "vmid" } else { kind };
        self.cluster.forget_pools();
        let pools = self.cluster.pools().await?;
        let holding = (pools.by_id.iter())
            .filter(|(_, pool)| (pool["members"].rows().iter()).any(|it| it.text(field) == name));
        let places = holding.map(|(pool, _)| Link::InPool {
            pool: pool.clone(),
            member: member.clone(),
        });
        Ok(places.map(Heirloom::bare).collect())
    }

    async fn places_in_fabric(&self, fabric: &str) -> Result<Vec<Heirloom>> {
        let nodes = self.visible(["cluster", "sdn", "fabrics", "node", fabric]);
        let place = |row: &Json| {
            let (fabric, node) = (fabric.into(), row.text("node_id"));
            Heirloom::new(Link::InFabric { fabric, node }, row)
        };
        Ok((nodes.await?.unwrap_or_default().rows().iter().map(place)).collect())
    }

    async fn members_of(&self, group: &str) -> Result<Vec<Heirloom>> {
        let reply = self.visible(["access", "groups", group]).await?;
        let members = reply.unwrap_or_default().text("members");
        let places = split_list(&members).map(|user| Link::InGroup {
            group: group.into(),
            user: user.into(),
        });
        Ok(places.map(Heirloom::bare).collect())
    }

    async fn credentials_of(&self, user: &str) -> Result<Vec<Heirloom>> {
        let reply = self.visible(["access", "users", user]).await?;
        let reply = reply.unwrap_or_default();
        let names = reply["tokens"].as_object().into_iter().flatten();
        let tokens = names.map(|(name, _)| Link::Token(format!("{user}!{name}")));
        let has_factor = reply.text("keys").split('!').next() == Some("x");
        let factors = has_factor.then(|| Link::SecondFactor(user.into()));
        Ok(tokens.chain(factors).map(Heirloom::bare).collect())
    }
}
