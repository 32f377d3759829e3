//! Moving a guest to another node.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::future::BoxFuture;

use super::{Guest, HaActivity, Kind, Lookup, Power};
use crate::api::{self, Fields, Phrase, Request};
use crate::cluster::Cluster;

/// HA looks at its requests every ten seconds, and drops one that it cannot follow without a word.
const HA_PICKUP: Duration = Duration::from_secs(120);

pub struct Migration<'a> {
    pub target: &'a str,
    /// A running VM moves live, and a running container through a restart.
    pub is_running: bool,
    /// `from:to` pairs, or one storage for all local volumes. HA ignores it.
    pub storages: String,
    pub ha_managed: bool,
    pub timeout: Duration,
}

/// What Proxmox has against moving a VM as it runs now, without its pending changes.
pub struct Obstacles {
    /// The options that forbid a live migration.
    pub devices: Vec<String>,
    /// The options whose mapping has no entry for the target.
    pub unmapped: Vec<String>,
}

/// The last task that migrated a guest from its node.
#[derive(PartialEq)]
struct Attempt {
    upid: String,
    failure: Option<String>,
}

impl Cluster {
    pub async fn obstacles(&self, vm: &Guest, target: &str) -> api::Result<Obstacles> {
        let reply = self.api.send(Request::get(vm.path(&["migrate"]))).await?;
        let keys = |list: &serde_json::Value| {
            let keys = list.rows().iter().filter_map(|key| key.as_str());
            keys.map(str::to_owned).collect()
        };
        Ok(Obstacles {
            devices: keys(&reply["local_resources"]),
            unmapped: keys(&reply["not_allowed_nodes"][target]["unavailable-resources"]),
        })
    }

    /// Returns once the guest is on the target, which under HA is long after the task.
    pub fn migrate<'a>(
        &'a self,
        guest: &'a Guest,
        how: Migration<'a>,
    ) -> BoxFuture<'a, Result<Guest>> {
        Box::pin(async move {
            tracing::info!("migrating {guest} from {} to {}", guest.node, how.target);
            let started = Instant::now();
            let left = || how.timeout.saturating_sub(started.elapsed());
            let earlier = match how.ha_managed {
                true => Some(self.last_attempt(guest).await),
                false => None,
            };
            let mut outcome = Ok(self.api.run(request(guest, &how), how.timeout).await);
            if let (Ok(Ok(())), Some(earlier)) = (&outcome, earlier) {
                let departure = self.await_departure(guest, how.target, earlier, left());
                outcome = departure.await.map(Ok);
            }
            self.forget_guests();
            self.forget_pools();
            outcome??;
            self.await_arrival(guest, how.target, left()).await
        })
    }

    /// HA reports no failure: it puts the guest back in its former state, and leaves a failed task
    /// that only `Sys.Audit` shows. `earlier` is the task that was the last before the request.
    async fn await_departure(
        &self,
        guest: &Guest,
        target: &str,
        earlier: api::Result<Option<Attempt>>,
        patience: Duration,
    ) -> Result<()> {
        let started = Instant::now();
        let is_moving = |power: &Power| power.ha_activity == HaActivity::Moving || power.is_locked;
        let look = |_| async {
            let power = self.power(guest).await?;
            let failed = match &earlier {
                Ok(earlier) if !is_moving(&power) => {
                    let last = self.last_attempt(guest).await.unwrap_or_default();
                    last.filter(|last| last.failure.is_some() && Some(last) != earlier.as_ref())
                }
                _ => None,
            };
            api::Result::Ok((power, failed))
        };
        let mut has_begun = false;
        let is_over = |seen: &api::Result<(Power, Option<Attempt>)>| match seen {
            Ok((power, _)) if is_moving(power) => {
                has_begun |= power.ha_activity == HaActivity::Moving;
                false
            }
            Ok((power, failed)) => {
                has_begun
                    || failed.is_some()
                    || power.ha_activity == HaActivity::Failed
                    || started.elapsed() > HA_PICKUP
            }
            Err(_) => true,
        };
        let waited = self.api.wait_until(patience, look, is_over).await;
        match waited.unless_interrupted()? {
            Err(error) if error.is(Phrase::NoSuchGuest) => Ok(()),
            Err(error) => Err(error.into()),
            Ok((_, Some(Attempt { upid, failure }))) => bail!(
                "HA could not move {guest} to {target}: {}. For the cause, run as root on {}:\n\n  pvenode task log '{upid}'",
                failure.unwrap_or_default(),
                guest.node
            ),
            Ok(_) => bail!(
                "HA has not moved {guest} to {target}; see `ha-manager status` and the cluster's task log"
            ),
        }
    }

    async fn last_attempt(&self, guest: &Guest) -> api::Result<Option<Attempt>> {
        let kind = match guest.kind {
            Kind::Qemu => "qmigrate",
            Kind::Lxc => "vzmigrate",
        };
        let request = Request::get(["nodes", &guest.node, "tasks"])
            .param("vmid", guest.vmid)
            .param("typefilter", kind)
            .param("limit", 1);
        let reply = self.api.send(request).await?;
        Ok(reply.rows().first().map(|row| Attempt {
            upid: row.text("upid"),
            failure: Some(row.text("status")).filter(|status| {
                !(status.is_empty() || status == "OK" || status.starts_with("WARNINGS"))
            }),
        }))
    }

    async fn await_arrival(
        &self,
        guest: &Guest,
        target: &str,
        patience: Duration,
    ) -> Result<Guest> {
        let moved = Guest {
            node: target.to_owned(),
            ..guest.clone()
        };
        let is_on_its_way = |seen: &Lookup| matches!(seen, Lookup::Here(found) if found.guest != moved || found.lock.is_some());
        let waited = self.api.wait_until(
            patience,
            |_| self.find_guest(&moved),
            |seen| !seen.as_ref().is_ok_and(is_on_its_way),
        );
        match waited.await.unless_interrupted()?? {
            seen @ Lookup::Here(_) if !is_on_its_way(&seen) => Ok(moved),
            _ => bail!(
                "{guest} has not arrived on {target}; see `ha-manager status` and the cluster's task log"
            ),
        }
    }
}

fn request(guest: &Guest, how: &Migration) -> Request {
    let request = Request::post(guest.path(&["migrate"])).param("target", how.target);
    let storages = Some(&how.storages).filter(|storages| !storages.is_empty());
    let request = match guest.kind {
        Kind::Qemu => request
            .flag("online", how.is_running)
            .flag("with-local-disks", true)
            .maybe("targetstorage", storages),
        Kind::Lxc => request
            .maybe("restart", how.is_running.then_some(1))
            .maybe("target-storage", storages),
    };
    request.starts_task()
}
