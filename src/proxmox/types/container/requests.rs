//! The requests by which a container takes each step.

use std::time::Duration;

use anyhow::{Result, bail};
use pve::api::Request;
use tfplugin::Value;

use super::{Job, idmap, raw};
use crate::proxmox::guest::timeout;
use crate::proxmox::guest::work::Step;

/// A conversion only renames volumes, and nothing but its effect shows that it has ended.
const CONVERSION_PATIENCE: Duration = Duration::from_secs(60);

pub fn limit(wanted: &Value) -> Duration {
    timeout(wanted, "timeout_update", 1800)
}

pub async fn run(job: &Job<'_>, step: &Step) -> Result<()> {
    let (guest, limit) = (&job.found.guest, limit(&job.wanted));
    let config = Request::put(guest.path(&["config"]));
    let request = match step {
        Step::Unprotect => config.param("delete", "protection"),
        // There is no task for this, even when it allocates and formats a volume.
        Step::Configure { set, delete } => {
            config.params(set.iter()).deleting(delete).timeout(limit)
        }
        Step::Move { slot, to, .. } => Request::post(guest.path(&["move_volume"]))
            .param("volume", slot)
            .param("storage", to)
            .flag("delete", true)
            .starts_task(),
        Step::Grow { slot, size } => Request::put(guest.path(&["resize"]))
            .param("disk", slot)
            .param("size", size)
            .starts_task(),
        Step::MapIds => {
            return edit_file(
                job,
                idmap::command(job.found.guest.vmid, &job.wanted["idmap"]),
                limit,
            )
            .await;
        }
        Step::WriteRaw => {
            let command = raw::command(
                job.found.guest.vmid,
                &job.prior[raw::BLOCK],
                &job.wanted[raw::BLOCK],
            );
            return edit_file(job, command, limit).await;
        }
        Step::MakeTemplate => return make_template(job, limit).await,
        Step::Detach(_) | Step::Import { .. } | Step::Reorder(_) | Step::Erase(_) => {
            bail!("only a VM takes this step")
        }
    };
    job.write(request, limit).await
}

async fn edit_file(job: &Job<'_>, command: Vec<String>, limit: Duration) -> Result<()> {
    let guest = &job.found.guest;
    let argv: Vec<&str> = command.iter().map(String::as_str).collect();
    let edit = job.pve.ssh.run(&guest.node, &argv);
    job.over_ssh(edit, limit, "timeout_update").await
}

/// Proxmox starts a task for this, and does not say which.
async fn make_template(job: &Job<'_>, limit: Duration) -> Result<()> {
    let (pve, guest) = (job.pve, &job.found.guest);
    let request = Request::post(guest.path(&["template"]));
    pve.api.run(request, limit).await?;
    let waited = pve.api.wait_until(
        CONVERSION_PATIENCE.min(limit),
        |_| pve.cluster.read_guest(guest),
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
