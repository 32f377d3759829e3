//! Changing a guest in place, with a restart only where the plan announced one.

use anyhow::{Context, Result};
use pve::api::{self, Phrase};
use tfplugin::{Apply, Diagnostic, Diagnostics};

use super::announce::{names, needs_to_be_off, noun};
use super::driver::may_restart;
use super::job::Job;
use super::recorded::find;
use super::settings::Record;
use super::work::Work;
use super::{Driver, Moment, Wait};
use crate::proxmox::Proxmox;

pub(super) async fn update<D: Driver>(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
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
    let outcome = change(&mut job, &mut apply.diagnostics).await;
    job.store(apply, outcome).await
}

async fn change<D: Driver>(job: &mut Job<'_, D>, diagnostics: &mut Diagnostics) -> Result<Moment> {
    let work = job.begin()?;
    let (was_running, should_run) = job.power_before_and_after().await?;
    let stays_up = was_running && should_run;
    let stops_to_move = stays_up && job.must_migrate() && !D::MIGRATES_LIVE;
    let needs_restart = stops_to_move
        || (stays_up && (job.record.restart_owed || work.restarts().next().is_some()));
    // The plan announces no restart of a guest that it found stopped.
    let restarts = needs_restart
        && job.prior["started"].is_true()
        && may_restart::<D>(&job.wanted) == Some(true);
    if needs_restart && !restarts {
        check_may_stay_pending(job, &work)?;
    }

    job.change_pool().await?;
    if was_running && !should_run {
        job.shut_down(Wait::Shutdown).await?;
    }
    if job.must_migrate() && !stops_to_move {
        job.migrate(stays_up, None).await?;
    }
    if restarts {
        restart_around(job, &work).await?;
        return Ok(Moment::JustStarted);
    }
    let outcome = job.run_while(|_| true).await;
    // Proxmox leaves what it failed to plug in pending, and the next plan would not see that.
    job.record.restart_owed |= outcome.as_ref().is_err_and(|error| {
        error
            .downcast_ref()
            .is_some_and(|error: &api::Error| error.is(Phrase::HotplugFailed))
    });
    outcome?;
    match (was_running, should_run) {
        (_, false) => Ok(Moment::Stopped),
        (false, true) => job.start().await.map(|()| Moment::JustStarted),
        (true, true) => {
            diagnostics.extend(report_pending(job, &work).await?);
            Ok(Moment::Running)
        }
    }
}

/// For work that needs a restart and gets none.
fn check_may_stay_pending<D: Driver>(job: &Job<'_, D>, work: &Work) -> Result<(), Diagnostic> {
    let guest = &job.found.guest;
    let Some(switch) = D::RESTART_SWITCH else {
        let detail = "The change needs a restart, which the plan did not announce. Nothing was changed. Plan again.";
        let summary = format!("{} was started since the plan", guest.title());
        return Err(Diagnostic::error(summary, detail));
    };
    needs_to_be_off(guest, work, switch).map_or(Ok(()), Err)
}

/// Does as much as it can before the shutdown, so that a refusal costs no downtime.
async fn restart_around<D: Driver>(job: &mut Job<'_, D>, work: &Work) -> Result<()> {
    // Should this fail half way, the next apply still has to restart the guest, or to start it.
    job.record.restart_owed = true;
    job.record.declared.insert("started".into());
    if !job.must_migrate() {
        let options = job.found.options.clone();
        job.run_while(|step| D::precedes_shutdown(step, work, &options))
            .await?;
    }
    job.shut_down(Wait::Restart).await?;
    let while_off = async {
        if job.must_migrate() {
            job.migrate(false, None).await?;
        }
        job.run_while(|_| true).await
    };
    let outcome = while_off.await;
    // A guest that was running is started again whether or not its change went through.
    let started = job.start().await;
    job.record.restart_owed &= started.is_err();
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
