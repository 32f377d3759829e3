//! Changing a container in place, with a restart only where the plan announced one.

use anyhow::{Context, Result};
use tfplugin::Apply;

use super::blocks::ATTRIBUTES;
use super::job::Job;
use super::steps::Step;
use super::{identity, intent, read};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::Moment;
use crate::proxmox::guest::settings::Record;

pub async fn update(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let prior = apply.prior.clone();
    let found = identity::find(pve, &prior)
        .await?
        .context("the container was deleted since the plan; plan again")?;
    let mut record = Record::load(&apply.private).unwrap_or_else(|| read::adopt(&prior, &found));
    // The plan shows a new volume's id as unknown, and so no longer says what was asked for.
    let wanted = (intent::over_stored(&apply.config, &prior, &record, &found.guest).wanted)
        .with("node_name", &apply.planned["node_name"])
        .with("pool_id", &apply.planned["pool_id"]);
    record.declare(&ATTRIBUTES, &apply.config);
    let mut job = Job::new(pve, found, record, prior.clone(), wanted);
    match change(&mut job).await {
        Ok(moment) => {
            job.finish(apply, moment).await;
            Ok(())
        }
        Err(error) => {
            job.store_failure(apply, &prior).await;
            Err(error)
        }
    }
}

async fn change(job: &mut Job<'_>) -> Result<Moment> {
    let work = job.decide()?;
    let (was_running, should_run) = job.power_before_and_after().await?;
    let migrates = job.must_migrate();
    let restarts = was_running
        && should_run
        && (migrates || job.record.restart_owed || work.restarts().next().is_some());

    job.change_pool().await?;
    if restarts {
        // Options are written first where they can stay pending, so that a refusal costs no downtime.
        let plugs = work.changes.iter().any(|change| {
            [
                "mount_point",
                "disk",
                "network_interface",
                "device_passthrough",
            ]
            .iter()
            .any(|block| change.name.starts_with(block))
        });
        job.run_while(|step| !plugs && !migrates && matches!(step, Step::Configure { .. }))
            .await?;
        // Should this fail half way, the next apply still has to restart the container, or to start it.
        job.record.restart_owed = true;
        job.record.declared.insert("started".into());
    }
    if restarts || (was_running && !should_run) {
        job.shut_down().await?;
    }
    let mut outcome = if migrates {
        job.migrate(None).await
    } else {
        Ok(())
    };
    if outcome.is_ok() {
        outcome = job.run_while(|_| true).await;
    }
    // A container that was running is started again whether or not its change went through.
    if restarts || (should_run && !was_running && outcome.is_ok()) {
        let started = job.start().await;
        job.record.restart_owed &= started.is_err();
        return outcome.and(started).map(|()| Moment::JustStarted);
    }
    outcome.map(|()| {
        if should_run {
            Moment::Running
        } else {
            Moment::Stopped
        }
    })
}
