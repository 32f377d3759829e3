//! The requests by which a VM takes each step.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::BoxFuture;
use pve::api::{Fields, Request};
use pve::guest::Reference;
use pve::ids::{PropertyString, VolumeId};
use pve::ssh::{PVESM, QM};

use super::{Job, drive};
use crate::proxmox::guest::timeout;
use crate::proxmox::guest::work::Step;

/// Proxmox moves and grows a disk without updating a change to it that is pending, which would
/// then bring back the old size, or a volume that is gone. So that change is made anew.
pub async fn run_past_pending(job: &mut Job<'_>, step: &Step) -> Result<()> {
    let (Step::Move { slot, .. } | Step::Grow { slot, .. }) = step else {
        return run(job, step).await;
    };
    let rows = if job.prior.is_null() {
        Vec::new()
    } else {
        pending(job).await?
    };
    let Some(row) = rows.iter().find(|row| row.text("key") == *slot) else {
        return run(job, step).await;
    };
    let mut pending = PropertyString::parse(&row.text("pending"));
    ensure!(
        pending.head("file") == PropertyString::parse(&row.text("value")).head("file"),
        "another volume is pending for {slot}; shut the VM down and start it first"
    );
    let put = Request::put(job.found.guest.path(&["config"]));
    let revert = put.clone().param("revert", slot).repeatable();
    job.pve.api.send(revert).await?;
    job.reload().await?;
    let outcome = run(job, step).await;
    job.reload().await?;
    let now = job.found.options.properties(slot);
    pending.set_head("file", now.head("file"))?;
    ["size", "format"]
        .into_iter()
        .try_for_each(|name| pending.set(name, now.get(name)))?;
    let again = put
        .param(slot, pending)
        .maybe("digest", job.found.digest.as_ref());
    job.pve.api.send(again).await?;
    outcome
}

/// The options whose change or deletion waits for a restart.
pub async fn pending(job: &Job<'_>) -> Result<Vec<serde_json::Value>> {
    let request = Request::get(job.found.guest.path(&["pending"]));
    let rows = job.pve.api.send(request).await?;
    Ok(rows
        .rows()
        .iter()
        .filter(|row| row.get("pending").is_some() || row.flag("delete"))
        .cloned()
        .collect())
}

fn run<'a>(job: &'a Job<'_>, step: &'a Step) -> BoxFuture<'a, Result<()>> {
    Box::pin(async move {
        let (api, guest) = (&job.pve.api, &job.found.guest);
        let config = guest.path(&["config"]);
        let mut limit = timeout(&job.wanted, "timeout_create", 1800);
        let request = match step {
            Step::Unprotect => Request::put(config).param("delete", "protection"),
            Step::Reorder(order) => {
                Request::put(config).param("boot", format!("order={}", order.join(";")))
            }
            Step::Detach(slots) => Request::post(config).param("delete", slots.join(",")),
            Step::Configure { set, delete } => {
                // Work on disks may outlast a request, so it goes into a task.
                let slow = set
                    .iter()
                    .any(|(key, value)| drive::holds(key, value).is_some());
                let request = if slow {
                    Request::post(config)
                } else {
                    Request::put(config)
                };
                request.params(set.iter()).deleting(delete)
            }
            Step::Move {
                slot, to, format, ..
            } => {
                limit = timeout(&job.wanted, "timeout_move_disk", 1800);
                Request::post(guest.path(&["move_disk"]))
                    .param("disk", slot)
                    .param("storage", to)
                    .maybe("format", format.as_ref())
                    .flag("delete", true)
                    .starts_task()
            }
            Step::Grow { slot, size } => Request::put(guest.path(&["resize"]))
                .param("disk", slot)
                .param("size", size)
                .starts_task(),
            Step::Import { slot, image, drive } if api.is_root() => {
                let storage = VolumeId::parse(image).storage.unwrap_or_default();
                let path = ["nodes", &guest.node, "storage", storage, "content", image];
                let volume = api.send(Request::get(path)).await.with_context(|| {
                    format!("{image} is missing on {}, or is not an image", guest.node)
                })?;
                Request::post(config)
                    .param(slot, format!("{drive},import-from={}", volume.text("path")))
            }
            Step::Import { slot, image, drive } => {
                return import_over_ssh(job, slot, image, drive, limit).await;
            }
            Step::MakeTemplate => {
                let request = Request::post(guest.path(&["template"])).starts_task();
                return Ok(api.run(request, limit).await?);
            }
            Step::Erase(volume) => {
                let mut held = Reference::all_in(&job.found.options).into_iter();
                let unused = held.find(|it| it.volume == *volume && !it.is_attached());
                let unused = unused.context("the VM has not let go of it yet")?;
                Request::post(config).param("delete", unused.slot)
            }
            Step::MapIds | Step::WriteRaw => bail!("only a container takes this step"),
        };
        job.write(request, limit).await
    })
}

/// Importing from a path is for root alone, which `qm` on the node is.
async fn import_over_ssh(
    job: &Job<'_>,
    slot: &str,
    image: &str,
    drive: &str,
    limit: Duration,
) -> Result<()> {
    let (ssh, guest) = (&job.pve.ssh, &job.found.guest);
    let import = async {
        let path = ssh.run(&guest.node, &[PVESM, "path", image]).await?;
        let (vmid, option) = (guest.vmid.to_string(), format!("--{slot}"));
        let drive = format!("{drive},import-from={}", path.trim());
        ssh.run(&guest.node, &[QM, "set", &vmid, &option, &drive])
            .await
    };
    job.over_ssh(import, limit, "timeout_create").await
}
