//! Runs the decided steps against a guest, deciding afresh after each.
//!
//! Each write carries the digest of the options that it was decided on. So when a reply is lost,
//! reading again shows whether the step happened, and repeating it cannot do it twice.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::BoxFuture;
use pve::api::{self, Options};
use pve::guest::{Found, Stop};
use tfplugin::{Apply, Attr, Value};

use super::Moment;
use super::settings::Record;
use crate::proxmox::Proxmox;

const MOST_SETBACKS: u32 = 4;

/// What steps are decided on, beside the old and the wanted values.
pub struct Situation<'a> {
    pub options: &'a Options,
    pub vmid: u32,
    pub declared: &'a BTreeSet<String>,
    pub creating: bool,
    pub planning: bool,
}

/// What a job leaves to the kind of guest.
pub trait Driver: Default + Send + Sync {
    type Step: Send + Sync;

    fn name(step: &Self::Step) -> String;

    /// The first step that is still to do.
    fn next(job: &Job<'_, Self>) -> Result<Option<Self::Step>>;

    fn run<'a>(job: &'a mut Job<'_, Self>, step: &'a Self::Step) -> BoxFuture<'a, Result<()>>;

    fn start_timeout(wanted: &Value) -> Duration;
}

pub struct Job<'p, D> {
    pub pve: &'p Proxmox,
    pub found: Found,
    pub record: Record,
    /// Null for a guest that has just been made.
    pub prior: Value,
    /// May hold a write-only password.
    pub wanted: Value,
    /// The names of the steps that have been run.
    pub done: BTreeSet<String>,
    pub driver: D,
}

impl<'p, D: Driver> Job<'p, D> {
    pub fn new(
        pve: &'p Proxmox,
        found: Found,
        record: Record,
        prior: Value,
        wanted: Value,
    ) -> Self {
        Self {
            pve,
            found,
            record,
            prior,
            wanted,
            done: BTreeSet::new(),
            driver: D::default(),
        }
    }

    pub async fn reload(&mut self) -> Result<()> {
        self.found = self.pve.cluster.read_guest(&self.found.guest).await?;
        Ok(())
    }

    /// Runs steps for as long as the next one satisfies `go_on`.
    pub async fn run_while(&mut self, go_on: impl Fn(&D::Step) -> bool + Send) -> Result<()> {
        let started = Instant::now();
        let mut setbacks = 0;
        let is_setback = |error: &api::Error| error.is_stale() || error.is_uncertain();
        while let Some(step) = D::next(self)?.filter(&go_on) {
            self.pve.api.ensure_running()?;
            let name = D::name(&step);
            tracing::info!("{}: {name}", self.found.guest);
            let outcome = D::run(self, &step).await;
            self.pve.forget_template(&self.found.guest);
            match outcome {
                Ok(()) => drop(self.done.insert(name)),
                Err(error)
                    if setbacks < MOST_SETBACKS && error.downcast_ref().is_some_and(is_setback) =>
                {
                    tracing::warn!("{error:#}; looking again");
                    setbacks += 1;
                    self.pve.api.pause_since(started).await?;
                }
                Err(error) => return Err(error.context(format!("{}: {name}", self.found.guest))),
            }
            self.reload().await?;
        }
        Ok(())
    }

    /// Whether the guest runs now, and whether it should in the end. Power that the plan leaves
    /// alone stays as it is found, even if that has changed since.
    pub async fn power_before_and_after(&self) -> Result<(bool, bool)> {
        let runs = self.pve.cluster.power(&self.found.guest).await?.running;
        let started = self.wanted["started"].is_true();
        let is_left_alone = started == self.prior["started"].is_true();
        let should_run = if is_left_alone { runs } else { started };
        Ok((runs, should_run && !self.wanted["template"].is_true()))
    }

    pub async fn start(&mut self) -> Result<()> {
        self.pve
            .cluster
            .start(&self.found.guest, D::start_timeout(&self.wanted))
            .await?;
        // Starting applies what was pending, and a guest that has never run has nothing pending.
        if self.prior.is_null() {
            Ok(())
        } else {
            self.reload().await
        }
    }

    /// Shuts down cleanly, and pulls the plug after `grace`.
    pub async fn shut_down_within(&mut self, grace: Duration) -> Result<()> {
        self.pve
            .cluster
            .stop(&self.found.guest, Stop::Graceful(grace))
            .await?;
        self.reload().await
    }

    pub async fn change_pool(&self) -> Result<()> {
        let (cluster, member) = (&self.pve.cluster, self.found.guest.vmid.to_string());
        match (
            self.prior["pool_id"].filled(),
            self.wanted["pool_id"].filled(),
        ) {
            (from, Some(to)) if from != Some(to) => {
                cluster.join_pool(to, "vms", &member, true).await?
            }
            (Some(from), None) => cluster.leave_pool(from, "vms", &member).await?,
            _ => {}
        }
        Ok(())
    }

    /// Whether the plan moves the guest to a node that it is not on yet.
    pub fn must_migrate(&self) -> bool {
        let node = &self.wanted["node_name"];
        *node != self.prior["node_name"] && node.text() != self.found.guest.node
    }

    pub async fn migrate_with(
        &mut self,
        options: &[(&str, String)],
        timeout: Duration,
    ) -> Result<()> {
        let target = self.wanted["node_name"].text();
        self.found.guest = self
            .pve
            .migrate(&self.found.guest, target, options, timeout)
            .await?;
        self.reload().await
    }

    /// Stores `state`, and the record that goes with it, after a success.
    pub fn store_success(
        mut self,
        attributes: &[Attr],
        apply: &mut Apply,
        state: Value,
        moment: Moment,
    ) {
        self.record.applied(attributes, &apply.config, &state);
        self.record
            .unread
            .retain(|path| apply.planned.at(path) == apply.prior.at(path));
        if apply.planned["node_name"] != apply.prior["node_name"] {
            self.record.nodes = BTreeSet::from([self.found.guest.node]);
        }
        (self.record.options, self.record.running) =
            (self.found.options, moment != Moment::Stopped);
        self.record.store(&mut apply.private);
        apply.state = state;
    }
}
