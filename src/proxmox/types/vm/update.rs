//! Changing a VM in place, with a restart only where the plan announced one.

use anyhow::{Context, Result};
use pve::api::{self, Fields, Phrase};
use tfplugin::{Apply, Diagnostics};

use super::blocks::{ATTRIBUTES, hotplugs};
use super::job::Job;
use super::migration::migrate;
use super::work::{Step, Work};
use super::{create, password, read, warnings};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::Moment;
use crate::proxmox::guest::announce::names;
use crate::proxmox::guest::settings::Record;

pub async fn update(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let record = Record::load(&apply.private);
    let found = read::find(pve, &apply.prior, record.as_ref())
        .await?
        .context("the VM was deleted since the plan; plan again")?;
    let mut record = record.unwrap_or_else(|| read::adopt(&apply.prior, &found));
    record.declare(&ATTRIBUTES, &apply.config);
    let mut wanted = password::with_secret(&apply.planned, &apply.prior, &apply.config);
    create::size_new_disks(&mut wanted, &found.options);
    let mut job = Job::new(pve, found, record, apply.prior.clone(), wanted);
    match change(&mut job, &mut apply.diagnostics).await {
        Ok(moment) => {
            job.finish(apply, &apply.planned.clone(), moment).await;
            Ok(())
        }
        Err(error) => {
            job.store_failure(apply, &apply.prior.clone());
            Err(error)
        }
    }
}

async fn change(job: &mut Job<'_>, diagnostics: &mut Diagnostics) -> Result<Moment> {
    let work = job.begin()?;
    let (was_running, should_run) = job.power_before_and_after().await?;
    let needs_restart =
        was_running && should_run && (work.restarts().next().is_some() || job.record.restart_owed);
    let restarts = needs_restart
        && job.prior["started"].is_true()
        && job.wanted["reboot_after_update"].is_true();
    if let Some(refusal) = warnings::needs_to_be_off(&work).filter(|_| needs_restart && !restarts) {
        return Err(refusal.into());
    }

    job.change_pool().await?;
    if was_running && !should_run {
        job.shut_down("timeout_shutdown_vm").await?;
    }
    if job.must_migrate() {
        migrate(job, was_running && should_run, None).await?;
    }
    if restarts {
        restart_around(job, &work).await?;
        return Ok(Moment::JustStarted);
    }
    let outcome = job.run_while(|_| true).await;
    // Proxmox leaves what it failed to plug in pending, and the next plan would not see that.
    job.record.restart_owed |= outcome.as_ref().is_err_and(|e| {
        e.downcast_ref()
            .is_some_and(|e: &api::Error| e.is(Phrase::HotplugFailed))
    });
    outcome?;
    match (was_running, should_run) {
        (_, false) => Ok(Moment::Stopped),
        (false, true) => job.start().await.map(|()| Moment::JustStarted),
        (true, true) => {
            let mut pending = if needs_restart {
                names(work.restarts())
            } else {
                String::new()
            };
            if pending.is_empty() && !job.done.is_empty() {
                pending = pending_options(job, &work).await?.join(", ");
            }
            if !pending.is_empty() {
                let detail = format!(
                    "{} keeps running. The change to {pending} is pending until it is shut down and started.",
                    job.found.guest
                );
                diagnostics.warn("", "A change is pending", detail);
            }
            Ok(Moment::Running)
        }
    }
}

/// Does as much as it can before the shutdown, so that a refusal costs no downtime.
async fn restart_around(job: &mut Job<'_>, work: &Work) -> Result<()> {
    // Should this fail half way, the next apply still has to restart the VM, or to start it.
    job.record.restart_owed = true;
    job.record.declared.insert("started".into());
    let options = &job.found.options;
    let plugs = !work.allocations.is_empty()
        || !work.offline.is_empty()
        || hotplugs(options, "memory")
        || hotplugs(options, "cpu");
    let written_live = !plugs && work.detached().is_empty();
    job.run_while(|step| match step {
        Step::Move { slot, .. } => slot != "tpmstate0",
        Step::Grow { .. } => true,
        Step::Configure { .. } | Step::Reorder(_) => written_live,
        _ => false,
    })
    .await?;
    job.shut_down("timeout_reboot").await?;
    let outcome = job.run_while(|_| true).await;
    // A VM that was running is started again whether or not its change went through.
    let started = job.start().await;
    job.record.restart_owed &= started.is_err();
    outcome.and(started)
}

/// The options just written that Proxmox has not applied to the running VM after all.
async fn pending_options(job: &Job<'_>, work: &Work) -> Result<Vec<String>> {
    let written = |key: &str| {
        work.steps.iter().any(|step| match step {
            Step::Configure { set, delete } => {
                set.get(key).is_some() || delete.iter().any(|name| name == key)
            }
            Step::Detach(slots) => slots.iter().any(|slot| slot == key),
            _ => false,
        })
    };
    Ok(job
        .pending()
        .await?
        .iter()
        .map(|row| row.text("key"))
        .filter(|key| written(key))
        .collect())
}
