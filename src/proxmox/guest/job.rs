//! Runs the decided steps against a guest, deciding afresh after each.
//!
//! Each write carries the digest of the options that it was decided on. So when a reply is lost,
//! reading again shows whether the step happened, and repeating it cannot do it twice.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use pve::api::{self, Request};
use pve::guest::{Found, Reference, Stop};
use tfplugin::{Apply, Value};

use super::announce::owns;
use super::doom::DOOMED;
use super::route::Route;
use super::settings::Record;
use super::work::{Situation, Step, StepId, Work};
use super::{Driver, Moment, Wait, primary, unrestarted};
use crate::proxmox::Proxmox;

const MOST_SETBACKS: u32 = 4;

pub struct Goal {
    /// What the steps are decided on. It may hold a write-only password, so it is never stored.
    pub wanted: Value,
    /// Says which blocks belong in the state, and holds what cannot be read back.
    pub outline: Value,
}

impl Goal {
    pub fn plain(wanted: Value) -> Self {
        Self {
            outline: wanted.clone(),
            wanted,
        }
    }
}

pub struct Job<'p, D> {
    pub pve: &'p Proxmox,
    pub found: Found,
    pub record: Record,
    /// Null for a guest that has just been made.
    pub prior: Value,
    /// See [`Goal`].
    pub wanted: Value,
    outline: Value,
    pub done: BTreeSet<StepId>,
    /// What the first decision takes out of the guest. No later one may add to it.
    detachable: Option<Vec<String>>,
    /// The volumes of other guests among those.
    pub(super) returned: Vec<String>,
    pub(super) route: Route,
    /// The snapshot that was taken before the change.
    pub(super) snapshot: Option<String>,
    driver: PhantomData<D>,
}

impl<'p, D: Driver> Job<'p, D> {
    pub(super) fn new(
        pve: &'p Proxmox,
        found: Found,
        record: Record,
        prior: Value,
        Goal { wanted, outline }: Goal,
    ) -> Self {
        Self {
            pve,
            found,
            record,
            prior,
            wanted,
            outline,
            done: BTreeSet::new(),
            detachable: None,
            returned: Vec::new(),
            route: Route::default(),
            snapshot: None,
            driver: PhantomData,
        }
    }

    pub fn aim_at(&mut self, goal: Goal) {
        (self.wanted, self.outline) = (goal.wanted, goal.outline);
    }

    /// The first decision.
    pub(super) fn begin(&mut self) -> Result<Work> {
        let work = self.decide()?;
        self.detachable = Some(work.vacated().cloned().collect());
        let detached = work.detached.iter().map(|it| it.volume.clone());
        self.returned = Vec::from_iter(detached.filter(|it| !owns(&self.found.guest, it)));
        Ok(work)
    }

    /// What is still to do.
    pub fn decide(&self) -> Result<Work> {
        let situation = Situation {
            options: &self.found.options,
            planning: false,
            ..Situation::recorded(&self.record, self.found.guest.vmid, &self.prior)
        };
        let mut work = D::decide(&situation, &self.prior, &self.wanted)?;
        work.steps.retain(|step| !self.done.contains(&step.id()));
        if let Some(allowed) = &self.detachable
            && let Some(place) = work.vacated().find(|place| !allowed.contains(place))
        {
            bail!(
                "{place} of {} changed during the apply, and was left attached; plan again",
                self.found.guest
            );
        }
        Ok(work.unless_refused()?)
    }

    pub async fn reload(&mut self) -> Result<()> {
        self.found = self.pve.cluster.read_guest(&self.found.guest).await?;
        Ok(())
    }

    /// Runs steps for as long as the next one satisfies `go_on`.
    pub(super) async fn run_while(
        &mut self,
        go_on: impl Fn(&Step) -> bool + Send + Sync,
    ) -> Result<()> {
        let next = |job: &Self| Ok(job.decide()?.steps.into_iter().next().filter(&go_on));
        self.run_each(next).await
    }

    /// Runs all the steps that remain.
    pub(super) async fn finish(&mut self) -> Result<()> {
        self.run_while(|_| true).await?;
        self.forget_returned().await
    }

    /// Runs steps that are not among the decided ones, and so do not count as those.
    pub(super) async fn run_apart(
        &mut self,
        next: impl Fn(&Self) -> Result<Option<Step>> + Send,
    ) -> Result<()> {
        let decided = std::mem::take(&mut self.done);
        let outcome = self.run_each(next).await;
        self.done = decided;
        outcome
    }

    async fn run_each(
        &mut self,
        next: impl Fn(&Self) -> Result<Option<Step>> + Send,
    ) -> Result<()> {
        let started = Instant::now();
        let (mut setbacks, mut has_doubted) = (0, false);
        let is_setback = |error: &api::Error| error.is_stale() || error.is_uncertain();
        while let Some(step) = next(self)? {
            self.pve.api.ensure_running()?;
            tracing::info!("{}: {step}", self.found.guest);
            let plugged = self.plugged_in_by(&step).await?;
            let _locks = self
                .pve
                .become_sole_writer(&self.found.guest, &plugged)
                .await?;
            let outcome = D::run(self, &step).await;
            self.pve.note_write_to(&self.found.guest);
            match outcome {
                Ok(()) => drop(self.done.insert(step.id())),
                Err(error)
                    if setbacks < MOST_SETBACKS && error.downcast_ref().is_some_and(is_setback) =>
                {
                    tracing::warn!("{error:#}; looking again");
                    setbacks += 1;
                    self.pve.api.pause_since(started).await?;
                }
                Err(error) => return Err(error.context(format!("{}: {step}", self.found.guest))),
            }
            let digest = self.found.digest.clone();
            self.reload().await?;
            // Proxmox answers this write with null, as a gateway that dropped it may.
            if step.id() == StepId::Configure && self.found.digest == digest && !has_doubted {
                has_doubted = self.done.remove(&step.id());
            }
        }
        Ok(())
    }

    /// The volumes of other guests that the step gives to this one while it runs.
    async fn plugged_in_by(&self, step: &Step) -> Result<Vec<Reference>> {
        let (Step::Configure { set, .. }, guest) = (step, &self.found.guest) else {
            return Ok(Vec::new());
        };
        let (mut added, held) = (
            Reference::all_in(set),
            Reference::all_in(&self.found.options),
        );
        added.retain(|it| it.lender(guest.vmid).is_some() && !held.contains(it));
        if self.prior.is_null()
            || (!added.is_empty() && !self.pve.cluster.power(guest).await?.running)
        {
            added.clear();
        }
        Ok(added)
    }

    /// Sends a step's request, which holds only for the options that it was decided on.
    pub async fn write(&self, request: Request, limit: Duration) -> Result<()> {
        let request = request.maybe("digest", self.found.digest.as_ref());
        Ok(self.pve.api.run(request, limit).await?)
    }

    /// Awaits a step's commands on the node, until Ctrl-C or the limit that `attribute` has set.
    pub async fn over_ssh<T, E>(
        &self,
        commands: impl Future<Output = Result<T, E>>,
        limit: Duration,
        attribute: &str,
    ) -> Result<()>
    where
        anyhow::Error: From<E>,
    {
        let limited = tokio::time::timeout(limit, commands);
        let outcome = self
            .pve
            .api
            .stop_signal()
            .run_until_cancelled(limited)
            .await;
        outcome
            .ok_or(api::Error::Interrupted)?
            .with_context(|| format!("`{attribute}` ran out"))??;
        Ok(())
    }

    pub(super) fn limit(&self, wait: Wait) -> Duration {
        D::limit(wait, &self.wanted, &self.found.options)
    }

    /// Whether a guest that `runs` now should run in the end. Power that the plan leaves alone
    /// stays as it is found, even if that has changed since.
    pub(super) fn should_run(&self, runs: bool) -> bool {
        let started = self.wanted["started"].is_true();
        let is_left_alone = started == self.prior["started"].is_true();
        (if is_left_alone { runs } else { started }) && !self.wanted["template"].is_true()
    }

    pub(super) async fn start(&mut self) -> Result<()> {
        let references = Reference::all_in(&self.found.options);
        let _locks = self
            .pve
            .become_sole_writer(&self.found.guest, &references)
            .await?;
        let (cluster, limit) = (&self.pve.cluster, self.limit(Wait::Start));
        // Starting applies what was pending, and a guest that has never run has nothing pending.
        if self.prior.is_null() {
            self.found.guest = cluster.start_new(&self.found.guest, limit).await?;
            return Ok(());
        }
        self.found.guest = cluster.start(&self.found.guest, limit).await?;
        self.reload().await
    }

    /// Shuts down cleanly, and pulls the plug if that takes too long.
    pub(super) async fn shut_down(&mut self, wait: Wait) -> Result<()> {
        let grace = self.limit(wait);
        self.found.guest = self
            .pve
            .cluster
            .stop(&self.found.guest, Stop::Graceful(grace))
            .await?;
        self.reload().await
    }

    pub(super) async fn change_pool(&self) -> Result<()> {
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

    /// Stores what the guest is now, whatever the `outcome`.
    pub(super) async fn store(mut self, apply: &mut Apply, outcome: Result<Moment>) -> Result<()> {
        let stored = match outcome {
            Ok(moment) => {
                self.note_success(apply, moment).await;
                Ok(())
            }
            Err(error) => {
                let outline = self.prior.or(&self.outline).without_unknowns();
                apply.state = D::describe_failure(&mut self, &outline).await;
                self.record.keep_unread(&mut apply.state, &outline);
                Err(error)
            }
        };
        self.record.options = self.found.options;
        self.record.store(&mut apply.private);
        stored
    }

    async fn note_success(&mut self, apply: &mut Apply, moment: Moment) {
        let mut state = D::describe(&self.found, &self.outline.without_unknowns());
        if D::ADDRESSES
            .iter()
            .any(|name| apply.planned[*name].is_unknown())
        {
            for name in D::ADDRESSES {
                state.set(name, &apply.prior[*name]);
            }
            D::read_addresses(
                self.pve,
                &self.found,
                moment,
                &mut state,
                &mut apply.diagnostics,
            )
            .await;
        }
        primary::carry_over(&apply.prior, &mut state);
        primary::read::<D>(&self.found.options, &mut state);
        self.record.applied(D::attributes(), &apply.config, &state);
        self.record
            .unread
            .retain(|path| apply.planned.at(path) == apply.prior.at(path));
        if apply.planned["node_name"] != apply.prior["node_name"] {
            self.record.nodes = BTreeSet::from([self.found.guest.node.clone()]);
        }
        self.record.running = moment != Moment::Stopped;
        unrestarted::note_apply(&mut apply.private, moment);
        apply.private.remove(DOOMED);
        apply.state = state;
    }
}
