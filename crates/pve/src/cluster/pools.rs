//! Pools and their members. Without `Pool.Audit` Proxmox leaves a pool out of the list and says
//! nothing, so a pool that is not listed is absent only if the caller could have seen it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value as Json;

use super::Cluster;
use crate::api::{Fields, Phrase, Request, Result};

const READS_AT_ONCE: usize = 8;
const LOCK_PATIENCE: Duration = Duration::from_secs(60);

/// The pools that the caller may see.
#[derive(Default)]
pub struct Pools {
    /// Each with its `comment` and `members`.
    pub by_id: BTreeMap<String, Json>,
    by_guest: HashMap<i64, String>,
}

#[derive(Debug, PartialEq)]
pub enum Membership {
    In(String),
    Outside,
    /// The pool that the guest is believed to be in cannot be read.
    Hidden,
}

impl Cluster {
    pub fn pools(&self) -> BoxFuture<'_, Result<Arc<Pools>>> {
        Box::pin(async move { self.pools.get("", self.fetch_pools()).await })
    }

    pub fn forget_pools(&self) {
        self.pools.forget();
    }

    /// A new guest changes no pool's existence, so one list answers for all those that it has.
    pub async fn lists_pool(&self, id: &str) -> Result<bool> {
        let listed = self
            .lists
            .get("pools", self.api.send(Request::get(["pools"])));
        let was_listed = listed
            .await?
            .rows()
            .iter()
            .any(|it| it.text("poolid") == id);
        Ok(was_listed || self.pools().await?.by_id.contains_key(id))
    }

    async fn fetch_pools(&self) -> Result<Pools> {
        let listed = self.api.send(Request::get(["pools"])).await?;
        let ids: Vec<String> = listed
            .rows()
            .iter()
            .map(|pool| pool.text("poolid"))
            .collect();
        let mut details = futures::stream::iter(ids)
            .map(|id| async move {
                match self
                    .api
                    .send(Request::get(["pools"]).param("poolid", &id))
                    .await
                {
                    Err(error) if error.is(Phrase::NoSuchPool) => Ok(None),
                    reply => reply.map(|reply| Some((id, reply[0].clone()))),
                }
            })
            .buffer_unordered(READS_AT_ONCE);
        let mut pools = Pools::default();
        while let Some(detail) = details.try_next().await? {
            let Some((id, pool)) = detail else { continue };
            let guests = pool["members"]
                .rows()
                .iter()
                .filter_map(|member| member.int("vmid"));
            pools.by_guest.extend(guests.map(|vmid| (vmid, id.clone())));
            pools.by_id.insert(id, pool);
        }
        Ok(pools)
    }

    /// Whether the pool may exist although the caller cannot read it.
    pub async fn hides_pool(&self, id: &str) -> Result<bool> {
        Ok(!self.pools().await?.by_id.contains_key(id)
            && !self.may(&format!("/pool/{id}"), "Pool.Audit").await?)
    }

    pub async fn pool_of(&self, vmid: u32, believed: Option<&str>) -> Result<Membership> {
        match (self.pools().await?.by_guest.get(&vmid.into()), believed) {
            (Some(pool), _) => Ok(Membership::In(pool.clone())),
            (None, Some(pool)) if self.hides_pool(pool).await? => Ok(Membership::Hidden),
            (None, _) => Ok(Membership::Outside),
        }
    }

    /// What to tell the user about a hidden pool.
    pub async fn explain_hidden_pool(&self, id: &str) -> String {
        format!(
            "{} lacks Pool.Audit on /pool/{id}, so Proxmox hides that pool, and changes to it go unnoticed. {}",
            self.api.credentials().principal(),
            self.how_to_grant(&format!("/pool/{id}"), &["Pool.Audit"])
                .await
        )
    }

    /// Puts a guest (`kind` is `vms`) or a storage (`storage`) into a pool, if it is not there
    /// yet. With `may_move`, a guest is taken out of another pool.
    pub async fn join_pool(
        &self,
        pool: &str,
        kind: &str,
        member: &str,
        may_move: bool,
    ) -> Result<()> {
        let request = Request::put(["pools"])
            .param("poolid", pool)
            .param(kind, member);
        self.edit_members(
            request.maybe("allow-move", may_move.then_some(1)),
            Phrase::AlreadyInPool,
        )
        .await
    }

    pub async fn leave_pool(&self, pool: &str, kind: &str, member: &str) -> Result<()> {
        let request = Request::put(["pools"])
            .param("poolid", pool)
            .param(kind, member)
            .flag("delete", true);
        match self.edit_members(request, Phrase::NotInPool).await {
            Err(error) if error.is(Phrase::NoSuchPool) => Ok(()),
            outcome => outcome,
        }
    }

    async fn edit_members(&self, request: Request, already_so: Phrase<'_>) -> Result<()> {
        let outcome = self.api.run(request.repeatable(), LOCK_PATIENCE).await;
        self.forget_pools();
        match outcome {
            Err(error) if error.is(already_so) => Ok(()),
            outcome => outcome,
        }
    }
}
