//! Destroying a guest that has been found and recognised.

use std::time::Duration;

use anyhow::Result;
use pve::api::{self, Phrase, Request};
use pve::guest::{Guest, Stop};
use tfplugin::{Diagnostic, Value, notify};

use super::succession::Bequest;
use crate::proxmox::Proxmox;
use crate::proxmox::object::succession::{Heirloom, Link};

/// Without an agent nothing says that the guest heard the power button.
pub const AGENTLESS_GRACE: Duration = Duration::from_secs(60);

pub struct Teardown {
    pub stop: Stop,
    /// Also removes it from HA, replication and backup jobs.
    pub purge: bool,
    /// Also destroys volumes that carry its id but are not in its configuration.
    pub unreferenced_disks: bool,
    pub timeout: Duration,
}

/// What is done once the guest is off.
pub(super) struct Farewell<'a> {
    /// The settings of its backup; null for none.
    pub backup: &'a Value,
    pub snapshots: &'a [String],
}

impl Teardown {
    /// With a `bequest` it is half of a replacement, which purges only where Proxmox insists.
    pub(super) async fn carry_out(
        &self,
        pve: &Proxmox,
        guest: &Guest,
        farewell: Farewell<'_>,
        bequest: Option<&mut Bequest>,
    ) -> Result<()> {
        let Some(bequest) = bequest else {
            if !self.purge {
                refuse_if_held(pve, guest).await?;
            }
            let guest = self.halt(pve, guest, farewell.backup).await?;
            clear_loans(pve, &guest, farewell.snapshots).await;
            return Ok(self.delete(pve, &guest, self.purge).await?);
        };
        bequest.list(pve, guest).await?;
        let guest = self.halt(pve, guest, farewell.backup).await?;
        clear_loans(pve, &guest, farewell.snapshots).await;
        bequest.unhook(pve, &guest).await;
        match self.delete(pve, &guest, false).await {
            Err(error) if error.is(Phrase::NeedsPurge) => {
                bequest.note_purge(pve).await;
                Ok(self.delete(pve, &guest, true).await?)
            }
            outcome => Ok(outcome?),
        }
    }

    /// With the settings of a `backup`, that follows the shutdown, so that it misses no write.
    async fn halt(&self, pve: &Proxmox, guest: &Guest, backup: &Value) -> Result<Guest> {
        if backup.is_null() {
            return pve.cluster.stop(guest, self.stop).await;
        }
        let was_running = pve.cluster.power(guest).await?.running;
        let stop = match self.stop {
            Stop::Hard(_) => Stop::Graceful(AGENTLESS_GRACE),
            graceful => graceful,
        };
        let guest = pve.cluster.stop(guest, stop).await?;
        match pve.back_up(&guest, backup).await {
            Ok(archive) => {
                let detail = format!(
                    "To bring it back, give its resource `restore {{ file_id = \"{archive}\" }}`."
                );
                notify(Diagnostic::warning(
                    format!("{} was backed up", guest.title()),
                    detail,
                ));
                Ok(guest)
            }
            Err(error) => {
                let stays_off =
                    was_running && pve.cluster.start(&guest, self.timeout).await.is_err();
                let rest = if stays_off {
                    ", but it is shut down"
                } else {
                    ""
                };
                Err(error.context(format!("{guest} was not destroyed{rest}")))
            }
        }
    }

    async fn delete(&self, pve: &Proxmox, guest: &Guest, purge: bool) -> api::Result<()> {
        tracing::info!("destroying {guest}");
        let request = Request::delete(guest.path(&[]))
            .flag("purge", purge)
            .flag("destroy-unreferenced-disks", self.unreferenced_disks)
            .starts_task();
        let outcome = pve.api.run(request, self.timeout).await;
        pve.cluster.forget_guests();
        pve.cluster.forget_pools();
        pve.note_write_to(guest);
        outcome
    }
}

/// Proxmox would leave the guest's snapshots inside the volumes that it borrows, where a rollback
/// to a later one of the same name finds them first.
async fn clear_loans(pve: &Proxmox, guest: &Guest, snapshots: &[String]) {
    for name in snapshots {
        let clearing = async {
            let held = pve.cluster.references_in_snapshot(guest, name).await?;
            match held
                .iter()
                .any(|it| it.is_attached() && it.lender(guest.vmid).is_some())
            {
                true => pve.delete_snapshot(guest, name).await,
                false => Ok(()),
            }
        };
        if let Err(error) = clearing.await {
            let detail = format!(
                "Give no later snapshot of that volume the name {name}. It could not be deleted: {error:#}"
            );
            notify(Diagnostic::warning(
                format!("A snapshot of {guest} may stay inside a borrowed volume"),
                detail,
            ));
        }
    }
}

/// Proxmox would refuse too, but only after the guest had been stopped.
async fn refuse_if_held(pve: &Proxmox, guest: &Guest) -> Result<()> {
    let Some(hold) = pve.holds_on(guest).await?.pop() else {
        return Ok(());
    };
    let detail = format!(
        "With `purge_on_destroy = false`, Proxmox keeps a guest for {}. Remove that, or apply `purge_on_destroy = true` first.\n\n{} was not destroyed.",
        hold.link,
        guest.title()
    );
    Err(Diagnostic::error(format!("{} needs a purge", guest.title()), detail).into())
}

/// For a replacement. A purge is the only way past an HA entry that the caller may not remove.
pub(super) async fn refuse_to_lose_backups(
    pve: &Proxmox,
    guest: &Guest,
    heirlooms: &[Heirloom],
) -> Result<()> {
    let links = || heirlooms.iter().map(|it| &it.link);
    let backup = links().find(|it| matches!(it, Link::InBackup { .. }));
    let is_under_ha = links().any(|it| matches!(it, Link::HaEntry(_)));
    let Some(backup) = backup.filter(|_| is_under_ha) else {
        return Ok(());
    };
    if pve.cluster.may("/", "Sys.Console").await? || pve.cluster.may("/", "Sys.Modify").await? {
        return Ok(());
    }
    let detail = format!(
        "This login can destroy a guest under HA only by a purge, and could not put back {backup}. {}\n\n{} was not destroyed.",
        pve.cluster.how_to_grant("/", &["Sys.Console"]).await,
        guest.title()
    );
    let summary = format!("Replacing {guest} would take it out of its backup jobs");
    Err(Diagnostic::error(summary, detail).into())
}
