//! Starting and stopping.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::future::BoxFuture;

use super::{Guest, Kind};
use crate::api::{self, Fields, Phrase, Request};
use crate::cluster::Cluster;

/// What Proxmox needs beyond a shutdown's own time limit to force it and end the task.
const FORCE_MARGIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Power {
    pub running: bool,
    /// Its power and node are HA's to change: a task only files the request.
    pub ha_managed: bool,
}

#[derive(Clone, Copy)]
pub enum Stop {
    /// Asks the guest to shut down, and pulls the plug after this long.
    Graceful(Duration),
    /// Pulls the plug, and waits this long for it.
    Hard(Duration),
}

impl Cluster {
    /// Asked afresh, as it must be before any start, stop or destroy.
    pub async fn power(&self, guest: &Guest) -> api::Result<Power> {
        let status = self
            .api
            .send(Request::get(guest.path(&["status", "current"])))
            .await?;
        Ok(Power {
            running: status.text("status") == "running",
            ha_managed: status["ha"].flag("managed"),
        })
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

    pub async fn start(&self, guest: &Guest, timeout: Duration) -> Result<()> {
        // Left to itself, Proxmox gives a VM about 30 s.
        let limit = (guest.kind == Kind::Qemu).then_some(timeout.as_secs());
        let request = Request::post(guest.path(&["status", "start"])).maybe("timeout", limit);
        self.switch(guest, true, request, timeout).await
    }

    pub async fn stop(&self, guest: &Guest, how: Stop) -> Result<()> {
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

    fn switch<'a>(
        &'a self,
        guest: &'a Guest,
        running: bool,
        request: Request,
        timeout: Duration,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let power = self.power(guest).await?;
            if power.running == running {
                return Ok(());
            }
            tracing::info!("{} {guest}", if running { "starting" } else { "stopping" });
            let started = Instant::now();
            let outcome = self
                .api
                .run(request.repeatable().starts_task(), timeout)
                .await;
            self.forget_guests();
            match outcome {
                // Someone else, or our own first try, got there first.
                Err(error)
                    if error.is(if running {
                        Phrase::AlreadyRunning
                    } else {
                        Phrase::NotRunning
                    }) => {}
                outcome => outcome?,
            }
            if !power.ha_managed {
                return Ok(());
            }
            let waited = self.api.wait_until(
                timeout.saturating_sub(started.elapsed()),
                |_| self.power(guest),
                |seen| !seen.as_ref().is_ok_and(|power| power.running != running),
            );
            if waited.await.unless_interrupted()??.running != running {
                bail!(
                    "HA has not {} {guest} in time; see `ha-manager status`",
                    if running { "started" } else { "stopped" }
                );
            }
            Ok(())
        })
    }
}
