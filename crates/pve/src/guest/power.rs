//! Starting and stopping.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use futures::future::BoxFuture;

use super::{Guest, Kind, Lookup};
use crate::api::{self, Fields, Phrase, Request};
use crate::cluster::Cluster;

/// What Proxmox needs beyond a shutdown's own time limit to force it and end the task.
const FORCE_MARGIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Power {
    pub running: bool,
    /// Its power and node are HA's to change: a task only files the request.
    pub ha_managed: bool,
    pub ha_activity: HaActivity,
    pub is_locked: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum HaActivity {
    Moving,
    /// HA has given up, and does nothing more until the guest's entry has been disabled.
    Failed,
    Other,
}

#[derive(Clone, Copy)]
pub enum Stop {
    /// Asks the guest to shut down, and pulls the plug after this long.
    Graceful(Duration),
    /// Pulls the plug, and waits this long for it.
    Hard(Duration),
}

fn start_request(guest: &Guest, timeout: Duration) -> Request {
    // Left to itself, Proxmox gives a VM about 30 s.
    let limit = (guest.kind == Kind::Qemu).then_some(timeout.as_secs());
    Request::post(guest.path(&["status", "start"])).maybe("timeout", limit)
}

impl Cluster {
    /// Asked afresh, as it must be before a guest that has existed for a while is started, stopped or destroyed.
    pub async fn power(&self, guest: &Guest) -> api::Result<Power> {
        let status = self
            .api
            .send(Request::get(guest.path(&["status", "current"])))
            .await?;
        Ok(Power {
            running: status.text("status") == "running",
            ha_managed: status["ha"].flag("managed"),
            ha_activity: match status["ha"].text("state").as_str() {
                "migrate" | "relocate" => HaActivity::Moving,
                "error" => HaActivity::Failed,
                _ => HaActivity::Other,
            },
            is_locked: !status.text("lock").is_empty(),
        })
    }

    /// Of another guest than the one in hand, which the same run may have destroyed or moved just now.
    pub async fn still_runs(&self, guest: &Guest) -> Result<bool> {
        match self.power(guest).await {
            Err(error) if error.is(Phrase::NoSuchGuest) => match self.find_guest(guest).await? {
                Lookup::Here(found) => Ok(self.power(&found.guest).await?.running),
                _ => Ok(false),
            },
            power => Ok(power?.running),
        }
    }

    /// For a refresh: from one live list per node, since the cluster's list lags.
    pub async fn is_running(&self, guest: &Guest) -> api::Result<bool> {
        match self
            .live_guests(&guest.node, guest.kind.segment())
            .await?
            .get(&guest.vmid)
        {
            Some(row) => Ok(row.status == "running"),
            None => Ok(self.power(guest).await?.running),
        }
    }

    /// From the same list, if that has the guest.
    pub async fn started_at(&self, guest: &Guest) -> api::Result<Option<SystemTime>> {
        let rows = self.live_guests(&guest.node, guest.kind.segment()).await?;
        Ok(rows.get(&guest.vmid).and_then(|row| row.started_at))
    }

    /// Returns where it runs, since HA may start it on another node.
    pub async fn start(&self, guest: &Guest, timeout: Duration) -> Result<Guest> {
        self.switch(guest, true, start_request(guest, timeout), timeout)
            .await
    }

    /// The same for a guest that has just been made, and so is known to be off.
    pub async fn start_new(&self, guest: &Guest, timeout: Duration) -> Result<Guest> {
        self.send_switch(guest, true, start_request(guest, timeout), timeout)
            .await
    }

    /// Returns where it is, since HA may have moved it meanwhile.
    pub async fn stop(&self, guest: &Guest, how: Stop) -> Result<Guest> {
        let (request, timeout) = match how {
            Stop::Hard(timeout) => (Request::post(guest.path(&["status", "stop"])), timeout),
            Stop::Graceful(grace) => {
                let shutdown = Request::post(guest.path(&["status", "shutdown"]));
                (
                    shutdown
                        .param("timeout", grace.as_secs())
                        .flag("forceStop", true),
                    grace + FORCE_MARGIN,
                )
            }
        };
        self.switch(guest, false, request, timeout).await
    }

    async fn switch(
        &self,
        guest: &Guest,
        running: bool,
        request: Request,
        timeout: Duration,
    ) -> Result<Guest> {
        match self.power(guest).await?.running == running {
            true => Ok(guest.clone()),
            false => self.send_switch(guest, running, request, timeout).await,
        }
    }

    fn send_switch<'a>(
        &'a self,
        guest: &'a Guest,
        running: bool,
        request: Request,
        timeout: Duration,
    ) -> BoxFuture<'a, Result<Guest>> {
        Box::pin(async move {
            tracing::info!("{} {guest}", if running { "starting" } else { "stopping" });
            let started = Instant::now();
            let outcome = self
                .api
                .run_or_file(request.repeatable().starts_task(), timeout)
                .await;
            self.forget_guests();
            let is_filed = match outcome {
                // Someone else, or our own first try, got there first.
                Err(error)
                    if error.is(if running {
                        Phrase::AlreadyRunning
                    } else {
                        Phrase::NotRunning
                    }) =>
                {
                    false
                }
                outcome => outcome?,
            };
            match is_filed {
                true => {
                    let left = timeout.saturating_sub(started.elapsed());
                    self.await_ha(guest, running, left).await
                }
                false => Ok(guest.clone()),
            }
        })
    }

    /// Follows the guest from node to node: HA may rebalance at a start, or try elsewhere after one failed.
    async fn await_ha(&self, guest: &Guest, running: bool, patience: Duration) -> Result<Guest> {
        let place = Mutex::new(guest.clone());
        let place = || place.lock().unwrap_or_else(PoisonError::into_inner);
        let look = |_| async {
            let believed = place().clone();
            match self.power(&believed).await {
                Err(error) if error.is(Phrase::NoSuchGuest) => {
                    match self.find_guest(&believed).await? {
                        Lookup::Here(found) => *place() = found.guest,
                        _ => return Err(error.into()),
                    }
                    Ok(None)
                }
                power => anyhow::Ok(Some(power?)),
            }
        };
        let is_over = |seen: &Result<Option<Power>>| match seen {
            Ok(Some(power)) => power.running == running || power.ha_activity == HaActivity::Failed,
            Ok(None) => false,
            Err(_) => true,
        };
        let waited = self.api.wait_until(patience, look, is_over).await;
        self.forget_guests();
        let verb = if running { "start" } else { "stop" };
        match waited.unless_interrupted()?? {
            Some(power) if power.running == running => Ok(place().clone()),
            Some(power) if power.ha_activity == HaActivity::Failed => bail!(
                "HA could not {verb} {guest}, and has given up; see the cluster's task log. \
                 To let it try again once the cause is gone, run as root on a node:\n\n  \
                 ha-manager set {id} --state disabled\n  ha-manager set {id} --state {state}",
                id = guest.ha_id(),
                state = if running { "started" } else { "stopped" },
            ),
            _ => bail!("HA did not {verb} {guest} in time; see `ha-manager status`"),
        }
    }
}
