//! Changing a guest in place, with a restart only where the plan announced one.

use anyhow::{Context, Result};
use pve::api::{self, Phrase};
use tfplugin::{Apply, Diagnostic, Diagnostics};

use super::announce::{names, needs_to_be_off, noun};
use super::consent::Announced;
use super::disruption::AGENT_PATIENCE;
use super::driver::may_restart;
use super::ha::Switching;
use super::job::Job;
use super::recorded::{find, guest_in};
use super::relations::Undertaking;
use super::settings::Record;
use super::work::Work;
use super::{Driver, Moment, Wait, consent};
use crate::proxmox::Proxmox;

pub(super) async fn update<D: Driver>(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let announced = Announced::take(&mut apply.private);
    let name = guest_in(D::KIND, &apply.prior)?.title();
    let work = Box::pin(carry_out::<D>(pve, apply, announced));
    match announced.disrupts() {
        true => pve.in_turn(&name, work).await,
        false => work.await,
    }
}

async fn carry_out<D: Driver>(
    pve: &Proxmox,
    apply: &mut Apply,
    announced: Announced,
) -> Result<()> {
    let record = Record::load(&apply.private);
    let gone = || {
        format!(
            "the {} was deleted since the plan; plan again",
            noun(D::KIND)
        )
    };
    let found = find::<D>(pve, &apply.prior, record.as_ref())
        .await?
        .with_context(gone)?;
    let mut record = record.unwrap_or_else(|| D::adopt(&apply.prior, &found));
    let goal = D::goal(apply, &record, &found);
    record.declare(D::attributes(), &apply.config);
    let mut job = Job::<D>::new(pve, found, record, apply.prior.clone(), goal);
    let mut switching = Switching::load(&apply.private);
    let outcome = async {
        let moment = change(&mut job, apply, &mut switching, announced).await?;
        if announced.disrupts() && moment != Moment::Stopped {
            let patience = humantime::parse_duration(job.wanted.get("agent")[0]["timeout"].text());
            pve.await_recovery(&job.found, patience.unwrap_or(AGENT_PATIENCE))
                .await?;
        }
        job.prune_snapshots().await;
        Ok(moment)
    };
    let outcome = outcome.await;
    switching.store(&mut apply.private);
    job.store(apply, outcome).await
}

async fn change<D: Driver>(
    job: &mut Job<'_, D>,
    apply: &mut Apply,
    switching: &mut Switching,
    announced: Announced,
) -> Result<Moment> {
    let mut work = job.begin()?;
    consent::check_devices(job, &work)?;
    let power = job.pve.cluster.power(&job.found.guest).await?;
    let (was_running, should_run) = (power.running, job.should_run(power.running));
    let stays_up = was_running && should_run;
    if job.must_migrate() {
        job.find_route(&apply.config, stays_up, power.ha_managed, &mut work)
            .await?;
    }
    let stops_to_move =
        stays_up && job.must_migrate() && !(D::MIGRATES_LIVE && job.route.grounded_by.is_empty());
    let undertaking = Undertaking {
        guest: &job.found.guest,
        options: &job.found.options,
        work: &work,
        target: job.must_migrate().then(|| job.wanted["node_name"].text()),
        is_live: stays_up && !stops_to_move,
    };
    undertaking.check_at_apply(job.pve, &job.found).await?;
    let stops_to_change = stays_up && (job.record.restart_owed || work.restarts().next().is_some());
    let restarts =
        (stops_to_move || stops_to_change) && may_restart::<D>(&job.wanted) == Some(true);
    if restarts && !announced.restart {
        return Err(consent::unannounced_restart(job, &work).into());
    }
    if let Some(switch) = D::RESTART_SWITCH.filter(|_| stays_up && !restarts)
        && let Some(refusal) = needs_to_be_off(&job.found.guest, &work, switch)
    {
        return Err(refusal.into());
    }
    if was_running && !should_run {
        consent::check_shutdown(job)?;
    }

    job.snapshot_if_due(&work, restarts).await?;
    job.change_pool().await?;
    if was_running && !should_run {
        job.shut_down(Wait::Shutdown).await?;
    }
    if job.wanted["started"] != job.prior["started"] {
        switching.by_edit = power.ha_managed.then_some(should_run);
    }
    if job.must_migrate() && !stops_to_move {
        job.migrate(stays_up, None).await?;
    }
    if restarts {
        // HA starts it again whether or not it moves, and does not rebalance it as at other starts.
        if power.ha_managed && !stops_to_change && job.route.detours.is_empty() {
            job.relocate().await?;
            job.finish().await?;
        } else {
            restart_around(job, &work, switching, &mut apply.diagnostics).await?;
        }
        return Ok(Moment::JustStarted);
    }
    let outcome = job.finish().await;
    // Proxmox leaves what it failed to plug in pending, and the next plan would not see that.
    job.record.restart_owed |= outcome.as_ref().is_err_and(|error| {
        error
            .downcast_ref()
            .is_some_and(|error: &api::Error| error.is(Phrase::HotplugFailed))
    });
    outcome?;
    match (was_running, should_run) {
        (_, false) => Ok(Moment::Stopped),
        (false, true) => {
            start(job, switching, &mut apply.diagnostics).await?;
            Ok(Moment::JustStarted)
        }
        (true, true) => {
            apply.diagnostics.extend(report_pending(job, &work).await?);
            Ok(Moment::Running)
        }
    }
}

/// HA may start it on another node. With `migrate`, the next plan would then move it back, and a
/// container would be restarted by every apply.
async fn start<D: Driver>(
    job: &mut Job<'_, D>,
    switching: &mut Switching,
    diagnostics: &mut Diagnostics,
) -> Result<()> {
    let node = job.found.guest.node.clone();
    job.start().await?;
    switching.start_owed = false;
    let guest = job.found.guest.clone();
    if guest.node == node {
        return Ok(());
    }
    if job.wanted["migrate"].is_true() && job.wanted["node_name"].text() == node {
        let outcome = job.relocate().await;
        return outcome.with_context(|| format!("HA started {guest} on {}", guest.node));
    }
    let detail = format!(
        "It was on {node}. It stays on {}, and is managed there.",
        guest.node
    );
    let summary = format!("HA started {guest} on {}", guest.node);
    diagnostics.warn("node_name", summary, detail);
    Ok(())
}

/// Does as much as it can before the shutdown, so that a refusal costs no downtime.
async fn restart_around<D: Driver>(
    job: &mut Job<'_, D>,
    work: &Work,
    switching: &mut Switching,
    diagnostics: &mut Diagnostics,
) -> Result<()> {
    // Should this fail half way, the next apply still has to restart the guest, or to start it.
    job.record.restart_owed = true;
    job.record.declared.insert("started".into());
    if !job.must_migrate() {
        let options = job.found.options.clone();
        job.run_while(|step| D::precedes_shutdown(step, work, &options))
            .await?;
    }
    switching.start_owed = true;
    job.shut_down(Wait::Restart).await?;
    job.record.restart_owed = false;
    let while_off = async {
        if job.must_migrate() {
            job.migrate(false, None).await?;
        }
        job.finish().await
    };
    let outcome = while_off.await;
    // A guest that was running is started again whether or not its change went through.
    let started = start(job, switching, diagnostics).await;
    outcome.and(started)
}

/// The warning for a guest that has kept running, if some change has not reached it.
async fn report_pending<D: Driver>(job: &Job<'_, D>, work: &Work) -> Result<Option<Diagnostic>> {
    let mut pending = names(work.restarts());
    if pending.is_empty() && !job.done.is_empty() {
        pending = D::left_pending(job, work).await?.join(", ");
    }
    let detail = format!(
        "{} keeps running. The change to {pending} is pending until it is shut down and started.",
        job.found.guest.title()
    );
    let summary = format!("A change to {} is pending", job.found.guest);
    Ok((!pending.is_empty()).then(|| Diagnostic::warning(summary, detail)))
}
