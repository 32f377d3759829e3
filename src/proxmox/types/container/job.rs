//! The steps of a job, as a container takes them.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::BoxFuture;
use pve::api::{self, Request};
use tfplugin::{Apply, Value};

use super::addresses::{self, FAMILIES};
use super::blocks::ATTRIBUTES;
use super::steps::{Situation, Step, Work, decide};
use super::{identity, idmap, read};
use crate::proxmox::guest::job::{self, Driver};
use crate::proxmox::guest::{Moment, timeout};

/// A conversion only renames volumes, and nothing but its effect shows that it has ended.
const CONVERSION_PATIENCE: Duration = Duration::from_secs(60);

pub type Job<'p> = job::Job<'p, Lxc>;

#[derive(Default)]
pub struct Lxc;

impl Driver for Lxc {
    type Step = Step;

    fn name(step: &Step) -> String {
        step.name()
    }

    fn next(job: &Job<'_>) -> Result<Option<Step>> {
        Ok(job.decide()?.steps.into_iter().next())
    }

    fn run<'a>(job: &'a mut Job<'_>, step: &'a Step) -> BoxFuture<'a, Result<()>> {
        Box::pin(job.run(step))
    }

    fn start_timeout(wanted: &Value) -> Duration {
        timeout(wanted, "timeout_start", 300)
    }
}

impl Job<'_> {
    pub fn decide(&self) -> Result<Work> {
        let situation = Situation {
            options: &self.found.options,
            vmid: self.found.guest.vmid,
            declared: &self.record.declared,
            creating: false,
            planning: false,
        };
        let mut work = decide(&situation, &self.prior, &self.wanted)?;
        work.steps.retain(|step| !self.done.contains(&step.name()));
        match work.refusals.pop() {
            Some(refusal) => Err(refusal.into()),
            None => Ok(work),
        }
    }

    fn limit(&self) -> Duration {
        timeout(&self.wanted, "timeout_update", 1800)
    }

    async fn run(&self, step: &Step) -> Result<()> {
        let guest = &self.found.guest;
        let config = Request::put(guest.path(&["config"]));
        let request = match step {
            Step::Unprotect => config.param("delete", "protection"),
            // There is no task for this, even when it allocates and formats a volume.
            Step::Configure { set, delete } => config
                .params(set.iter())
                .deleting(delete)
                .timeout(self.limit()),
            Step::Move { key, to, .. } => Request::post(guest.path(&["move_volume"]))
                .param("volume", key)
                .param("storage", to)
                .flag("delete", true)
                .starts_task(),
            Step::Grow { key, mebibytes } => Request::put(guest.path(&["resize"]))
                .param("disk", key)
                .param("size", format!("{mebibytes}M"))
                .starts_task(),
            Step::MapIds => return self.map_ids().await,
            Step::MakeTemplate => return self.make_template().await,
        };
        Ok(self
            .pve
            .api
            .run(
                request.maybe("digest", self.found.digest.as_ref()),
                self.limit(),
            )
            .await?)
    }

    async fn map_ids(&self) -> Result<()> {
        let command = idmap::command(self.found.guest.vmid, &self.wanted["idmap"]);
        let argv: Vec<&str> = command.iter().map(String::as_str).collect();
        let edit = tokio::time::timeout(
            self.limit(),
            self.pve.ssh.run(&self.found.guest.node, &argv),
        );
        let outcome = self.pve.api.stop_signal().run_until_cancelled(edit).await;
        outcome
            .ok_or(api::Error::Interrupted)?
            .context("`timeout_update` ran out")??;
        Ok(())
    }

    /// Proxmox starts a task for this, and does not say which.
    async fn make_template(&self) -> Result<()> {
        let guest = &self.found.guest;
        self.pve
            .api
            .run(Request::post(guest.path(&["template"])), self.limit())
            .await?;
        let waited = self.pve.api.wait_until(
            CONVERSION_PATIENCE.min(self.limit()),
            |_| self.pve.cluster.read_guest(guest),
            |seen| !seen.as_ref().is_ok_and(|found| !found.is_template()),
        );
        if !waited.await.unless_interrupted()??.is_template() {
            bail!(
                "it has not become one; see `pvenode task list --vmid {}` on {}",
                guest.vmid,
                guest.node
            );
        }
        Ok(())
    }

    pub async fn shut_down(&mut self) -> Result<()> {
        self.shut_down_within(self.limit()).await
    }

    /// Moves the stopped container to its wanted node. Local volumes go to `storage`, or else
    /// straight to the storage that they are wanted on, which the old node may not have.
    pub async fn migrate(&mut self, storage: Option<&str>) -> Result<()> {
        // A mapping takes every volume on its storage along, so it is used only where it must be.
        let there = self
            .pve
            .cluster
            .storages(self.wanted["node_name"].text())
            .await?;
        let moves = self
            .decide()?
            .steps
            .into_iter()
            .filter_map(|step| match step {
                Step::Move { from, to, .. } if !pve::cluster::lists_storage(&there, &from) => {
                    Some((from, to))
                }
                _ => None,
            });
        let pairs = std::collections::BTreeMap::from_iter(moves)
            .into_iter()
            .map(|(from, to)| format!("{from}:{to}"));
        let mapping = storage.map_or_else(|| Vec::from_iter(pairs).join(","), str::to_owned);
        let options = Vec::from_iter((!mapping.is_empty()).then_some(("target-storage", mapping)));
        self.migrate_with(&options, self.limit()).await
    }

    /// Stores what the container is after a failure. `base` says which blocks belong in the state.
    pub async fn store_failure(mut self, apply: &mut Apply, base: &Value) {
        // The step that failed may have changed what the container is recognised by.
        let is_current = self.reload().await.is_ok();
        apply.state = read::describe(&self.found, base, false);
        if !is_current {
            let fingerprint =
                identity::fingerprint(&self.found.options) + &identity::listed_macs(&self.wanted);
            apply.state.set("fingerprint", fingerprint);
        }
        read::keep_unread(&mut apply.state, base, &self.record);
        self.record.options = self.found.options;
        self.record.store(&mut apply.private);
    }

    /// Stores what the container is after a success.
    pub async fn finish(self, apply: &mut Apply, moment: Moment) {
        let mut state = read::describe(&self.found, &self.wanted.without_unknowns(), false);
        if FAMILIES
            .iter()
            .any(|(name, _)| apply.planned[*name].is_unknown())
        {
            addresses::read(
                self.pve,
                &self.found,
                moment,
                &mut state,
                &mut apply.diagnostics,
            )
            .await;
        }
        self.store_success(&ATTRIBUTES, apply, state, moment);
    }
}
