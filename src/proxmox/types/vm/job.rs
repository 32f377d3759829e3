//! The steps of a job, as a VM takes them.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use pve::api::{self, Fields, Request};
use pve::ids::PropertyString;
use pve::ssh::{PVESM, QM};
use tfplugin::{Apply, Value};

use super::addresses::{self, has_agent};
use super::blocks::ATTRIBUTES;
use super::steps::{Situation, decide};
use super::work::{Step, Work};
use super::{drive, read};
use crate::proxmox::guest::job::{self, Driver};
use crate::proxmox::guest::{Moment, timeout};

/// Without an agent nothing says that the guest heard the power button.
const AGENTLESS_GRACE: Duration = Duration::from_secs(60);

pub type Job<'p> = job::Job<'p, Qemu>;

#[derive(Default)]
pub struct Qemu {
    /// The slots that the first decision detaches. No later one may add to them.
    detachable: Option<Vec<String>>,
}

impl Driver for Qemu {
    type Step = Step;

    fn name(step: &Step) -> String {
        step.name()
    }

    fn next(job: &Job<'_>) -> Result<Option<Step>> {
        Ok(job.decide()?.steps.into_iter().next())
    }

    fn run<'a>(job: &'a mut Job<'_>, step: &'a Step) -> BoxFuture<'a, Result<()>> {
        job.run_past_pending(step)
    }

    fn start_timeout(wanted: &Value) -> Duration {
        timeout(wanted, "timeout_start_vm", 1800)
    }
}

impl Job<'_> {
    /// The first decision.
    pub fn begin(&mut self) -> Result<Work> {
        let work = self.decide()?;
        self.driver.detachable = Some(work.detached().to_vec());
        Ok(work)
    }

    fn decide(&self) -> Result<Work> {
        let situation = Situation {
            options: &self.found.options,
            vmid: self.found.guest.vmid,
            declared: &self.record.declared,
            creating: false,
            planning: false,
        };
        let mut work = decide(&situation, &self.prior, &self.wanted)?;
        work.steps.retain(|step| !self.done.contains(&step.name()));
        let allowed = self.driver.detachable.as_deref().unwrap_or(work.detached());
        if let Some(slot) = work.detached().iter().find(|slot| !allowed.contains(slot)) {
            anyhow::bail!(
                "{slot} of {} changed during the apply, and was left attached; plan again",
                self.found.guest
            );
        }
        match work.refusals.pop() {
            Some(refusal) => Err(refusal.into()),
            None => Ok(work),
        }
    }

    /// Proxmox moves and grows a disk without updating a change to it that is pending, which would
    /// then bring back the old size, or a volume that is gone. So that change is made anew.
    fn run_past_pending<'a>(&'a mut self, step: &'a Step) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (Step::Move { slot, .. } | Step::Grow { slot, .. }) = step else {
                return self.run(step).await;
            };
            let rows = if self.prior.is_null() {
                Vec::new()
            } else {
                self.pending().await?
            };
            let Some(row) = rows.iter().find(|row| row.text("key") == *slot) else {
                return self.run(step).await;
            };
            let mut pending = PropertyString::parse(&row.text("pending"));
            anyhow::ensure!(
                pending.head("file") == PropertyString::parse(&row.text("value")).head("file"),
                "another volume is pending for {slot}; shut the VM down and start it first"
            );
            let put = Request::put(self.found.guest.path(&["config"]));
            self.pve
                .api
                .send(put.clone().param("revert", slot).repeatable())
                .await?;
            self.reload().await?;
            let outcome = self.run(step).await;
            self.reload().await?;
            let now = self.found.options.properties(slot);
            pending.set_head("file", now.head("file"))?;
            ["size", "format"]
                .into_iter()
                .try_for_each(|name| pending.set(name, now.get(name)))?;
            self.pve
                .api
                .send(
                    put.param(slot, pending)
                        .maybe("digest", self.found.digest.as_ref()),
                )
                .await?;
            outcome
        })
    }

    /// The options whose change or deletion waits for a restart.
    pub async fn pending(&self) -> Result<Vec<serde_json::Value>> {
        let rows = self
            .pve
            .api
            .send(Request::get(self.found.guest.path(&["pending"])))
            .await?;
        Ok(rows
            .rows()
            .iter()
            .filter(|row| row.get("pending").is_some() || row.flag("delete"))
            .cloned()
            .collect())
    }

    fn run<'a>(&'a self, step: &'a Step) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let guest = &self.found.guest;
            let config = guest.path(&["config"]);
            let mut limit = timeout(&self.wanted, "timeout_create", 1800);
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
                    slot,
                    storage,
                    format,
                } => {
                    limit = timeout(&self.wanted, "timeout_move_disk", 1800);
                    let request = Request::post(guest.path(&["move_disk"]))
                        .param("disk", slot)
                        .param("storage", storage);
                    request
                        .maybe("format", format.as_ref())
                        .flag("delete", true)
                        .starts_task()
                }
                Step::Grow { slot, gibibytes } => Request::put(guest.path(&["resize"]))
                    .param("disk", slot)
                    .param("size", format!("{gibibytes}G"))
                    .starts_task(),
                Step::Import { slot, image, drive } if self.pve.api.is_root() => {
                    let storage = image.split(':').next().unwrap_or_default();
                    let volume = self
                        .pve
                        .api
                        .send(Request::get([
                            "nodes",
                            &guest.node,
                            "storage",
                            storage,
                            "content",
                            image,
                        ]))
                        .await
                        .with_context(|| {
                            format!("{image} is missing on {}, or is not an image", guest.node)
                        })?;
                    Request::post(config)
                        .param(slot, format!("{drive},import-from={}", volume.text("path")))
                }
                Step::Import { slot, image, drive } => {
                    return self.import_over_ssh(slot, image, drive, limit).await;
                }
                Step::MakeTemplate => {
                    return Ok(self
                        .pve
                        .api
                        .run(
                            Request::post(guest.path(&["template"])).starts_task(),
                            limit,
                        )
                        .await?);
                }
            };
            Ok(self
                .pve
                .api
                .run(request.maybe("digest", self.found.digest.as_ref()), limit)
                .await?)
        })
    }

    /// Importing from a path is for root alone, which `qm` on the node is.
    async fn import_over_ssh(
        &self,
        slot: &str,
        image: &str,
        drive: &str,
        limit: Duration,
    ) -> Result<()> {
        let (ssh, guest) = (&self.pve.ssh, &self.found.guest);
        let import = async {
            let path = ssh.run(&guest.node, &[PVESM, "path", image]).await?;
            let drive = format!("{drive},import-from={}", path.trim());
            ssh.run(
                &guest.node,
                &[
                    QM,
                    "set",
                    &guest.vmid.to_string(),
                    &format!("--{slot}"),
                    &drive,
                ],
            )
            .await
        };
        let outcome = self
            .pve
            .api
            .stop_signal()
            .run_until_cancelled(tokio::time::timeout(limit, import))
            .await;
        outcome
            .ok_or(api::Error::Interrupted)?
            .context("`timeout_create` ran out")??;
        Ok(())
    }

    /// Shuts down cleanly if the guest lets it; `limit` names the timeout.
    pub async fn shut_down(&mut self, limit: &str) -> Result<()> {
        let grace = timeout(&self.wanted, limit, 1800).min(timeout(
            &self.wanted,
            "timeout_shutdown_vm",
            1800,
        ));
        let grace = if has_agent(&self.found) {
            grace
        } else {
            grace.min(AGENTLESS_GRACE)
        };
        self.shut_down_within(grace).await
    }

    /// Stores what the VM is after a failure. `base` says which blocks belong in the state.
    pub fn store_failure(mut self, apply: &mut Apply, base: &Value) {
        apply.state = read::describe(&self.found, base, false);
        self.record
            .unread
            .iter()
            .for_each(|name| apply.state.set(name, &base[name.as_str()]));
        self.record.options = self.found.options;
        self.record.store(&mut apply.private);
    }

    /// Stores what the VM is after a success.
    pub async fn finish(self, apply: &mut Apply, base: &Value, moment: Moment) {
        let mut state = read::describe(&self.found, &base.without_unknowns(), false);
        if addresses::ADDRESS_ATTRIBUTES
            .iter()
            .any(|name| apply.planned[*name].is_unknown())
        {
            addresses::ADDRESS_ATTRIBUTES
                .iter()
                .for_each(|name| state.set(name, &apply.prior[*name]));
            addresses::read(
                self.pve,
                &self.found,
                moment,
                &mut state,
                &mut apply.diagnostics,
            )
            .await;
        }
        apply.private.remove(DOOMED);
        self.store_success(&ATTRIBUTES, apply, state, moment);
    }
}

/// Terraform plans a replacement as an update and then a create. This private key carries the
/// volumes that will be lost from the first to the second.
pub const DOOMED: &str = "doomed_volumes";
