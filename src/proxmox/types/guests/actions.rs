//! What can be done to a guest once, and leaves no state.

use anyhow::{Context, Result};
use async_trait::async_trait;
use pve::api::{Fields, Request};
use pve::guest::{Found, Guest, Kind, Reference, Stop};
use tfplugin::{Action, Attr, Diagnostics, Progress, Query, Schema, Value};

use super::target::{self, guest_id};
use super::{command, snapshot};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::Needs;
use crate::proxmox::guest::common::seconds;
use crate::proxmox::guest::{AGENT_PATIENCE, backup, snapshots, timeout};

const POWER: &[&str] = &["VM.PowerMgmt"];

#[derive(Clone, Copy, PartialEq)]
pub enum Deed {
    Start,
    Shutdown,
    Reboot,
    Snapshot,
    Rollback,
    Backup,
    Exec,
}

impl Deed {
    pub fn doc(self) -> &'static str {
        match self {
            Self::Start => "Starts a VM or a container, unless it runs.",
            Self::Shutdown => "Shuts a VM or a container down, unless it is off.",
            Self::Reboot => {
                "Shuts a running VM or container down and starts it again, which applies its pending changes. One that is off stays off."
            }
            Self::Snapshot => {
                "Takes a snapshot of a VM or a container, which Terraform does not manage."
            }
            Self::Rollback => {
                "Rolls a VM or a container back to a snapshot. What it has written since is lost. One that ran is started again."
            }
            Self::Backup => "Backs a VM or a container up. No other backup is pruned.",
            Self::Exec => {
                "Runs a program in a VM through its guest agent, with no shell, and fails unless it exits with 0."
            }
        }
    }

    pub fn attributes(self) -> Vec<Attr> {
        let grace = || {
            seconds(
                "timeout",
                180,
                "Seconds that the guest gets to shut down before it is stopped hard.",
            )
        };
        let own = match self {
            Self::Start => vec![seconds("timeout", 1800, "Seconds to wait for the start.")],
            Self::Shutdown | Self::Reboot => vec![grace()],
            Self::Snapshot => vec![
                snapshot::name("The snapshot's name; else `snapshot_` and the time."),
                snapshot::description(),
                snapshot::include_memory(),
            ],
            Self::Rollback => vec![snapshot::name("The snapshot's name.").required()],
            Self::Backup => {
                let mode =
                    Attr::string("mode", "How a running guest is backed up.").default("snapshot");
                [
                    backup::attributes(),
                    vec![mode.one_of(&["snapshot", "suspend", "stop"])],
                ]
                .concat()
            }
            Self::Exec => command::attributes(),
        };
        [vec![guest_id()], own].concat()
    }

    pub fn needs(self) -> &'static str {
        match self {
            Self::Start | Self::Shutdown | Self::Reboot => "`VM.PowerMgmt` on the guest",
            Self::Snapshot => "`VM.Snapshot` on the guest",
            Self::Rollback => {
                "`VM.Snapshot.Rollback` or `VM.Snapshot`, and `VM.PowerMgmt`, on the guest"
            }
            Self::Backup => {
                "`VM.Backup` on the guest, and `Datastore.AllocateSpace` on the storage"
            }
            Self::Exec => "`VM.GuestAgent.Unrestricted` on the VM, or on Proxmox 8 `VM.Monitor`",
        }
    }

    pub async fn check(self, pve: &Proxmox, config: &Value, diagnostics: &mut Diagnostics) {
        let privileges: &[&[&str]] = match self {
            Self::Snapshot => return snapshot::check(pve, config, diagnostics).await,
            Self::Start | Self::Shutdown | Self::Reboot => &[POWER],
            Self::Rollback => &[&["VM.Snapshot.Rollback", "VM.Snapshot"], POWER],
            Self::Backup => &[&["VM.Backup"]],
            Self::Exec => &[&["VM.GuestAgent.Unrestricted", "VM.Monitor"]],
        };
        let Some(found) = target::check(pve, config, privileges, diagnostics).await else {
            return;
        };
        let guest = &found.guest;
        match self {
            Self::Backup => {
                let mut needs = Needs::default();
                backup::add_needs(&mut needs, "datastore_id", &guest.node, config);
                pve.check(needs, diagnostics).await;
            }
            Self::Exec if guest.kind == Kind::Lxc => {
                diagnostics.error(
                    "vm_id",
                    format!("{} has no agent", guest.title()),
                    "Proxmox's API runs programs in VMs alone.",
                );
            }
            Self::Rollback => warn_of_rollback(pve, guest, &config["name"], diagnostics).await,
            _ => {}
        }
    }

    /// Returns what it has to show: a name, an archive or the output of a program.
    pub async fn perform(
        self,
        pve: &Proxmox,
        config: &Value,
        progress: &Progress,
    ) -> Result<String> {
        let found = target::find(pve, config).await?;
        let (guest, title) = (&found.guest, found.guest.title());
        match self {
            Self::Start => start(pve, guest, timeout(config, "timeout", 1800), progress).await?,
            Self::Shutdown => shut_down(pve, guest, config, progress).await.map(drop)?,
            Self::Reboot | Self::Rollback if pve.cluster.power(guest).await?.running => {
                pve.in_turn(&title, self.while_down(pve, &found, config, progress))
                    .await?
            }
            Self::Reboot => progress(format!("{title} is off, and stays so")),
            Self::Rollback => roll_back(pve, guest, config, progress).await?,
            Self::Snapshot => {
                let name = match config["name"].filled() {
                    Some(name) => name.to_owned(),
                    None => snapshots::next_name("snapshot_", &pve.snapshot_rows(guest).await?),
                };
                progress(format!("Taking the snapshot {name} of {guest}"));
                return snapshot::take(pve, config, &name).await.map(|()| name);
            }
            Self::Backup => {
                progress(format!("Backing {guest} up to {}", config["datastore_id"]));
                return pve.back_up(guest, config).await;
            }
            Self::Exec => return command::run(pve, guest, config, progress).await,
        }
        Ok(String::new())
    }

    async fn while_down(
        self,
        pve: &Proxmox,
        found: &Found,
        config: &Value,
        progress: &Progress,
    ) -> Result<()> {
        let mut guest = found.guest.clone();
        match self {
            Self::Rollback => roll_back(pve, &guest, config, progress).await?,
            _ => guest = shut_down(pve, &guest, config, progress).await?,
        }
        start(pve, &guest, snapshots::PATIENCE, progress).await?;
        pve.await_recovery(&target::find(pve, config).await?, AGENT_PATIENCE)
            .await
    }
}

async fn start(
    pve: &Proxmox,
    guest: &Guest,
    limit: std::time::Duration,
    progress: &Progress,
) -> Result<()> {
    let references = Reference::all_in(&pve.cluster.read_guest(guest).await?.options);
    let _locks = pve.become_sole_writer(guest, &references).await?;
    progress(format!("Starting {guest}"));
    pve.cluster.start(guest, limit).await.map(drop)
}

async fn shut_down(
    pve: &Proxmox,
    guest: &Guest,
    config: &Value,
    progress: &Progress,
) -> Result<Guest> {
    progress(format!("Shutting {guest} down"));
    pve.cluster
        .stop(guest, Stop::Graceful(timeout(config, "timeout", 180)))
        .await
}

async fn roll_back(
    pve: &Proxmox,
    guest: &Guest,
    config: &Value,
    progress: &Progress,
) -> Result<()> {
    let name = config["name"].text();
    let rows = pve.snapshot_rows(guest).await?;
    let row = rows.iter().find(|it| it.text("name") == name);
    row.with_context(|| format!("{guest} has no snapshot {name}"))?;
    // The data of a lasting disk must not be reverted under another guest.
    let references = pve.cluster.references_in_snapshot(guest, name).await?;
    let references = Vec::from_iter(references.into_iter().map(|it| Reference {
        snapshot: None,
        ..it
    }));
    let _locks = pve.become_sole_writer(guest, &references).await?;
    progress(format!("Rolling {guest} back to {name}"));
    let request = Request::post(guest.path(&["snapshot", name, "rollback"])).starts_task();
    let outcome = pve.api.run(request, snapshots::PATIENCE).await;
    pve.cluster.forget_guests();
    pve.note_write_to(guest);
    Ok(outcome?)
}

async fn warn_of_rollback(
    pve: &Proxmox,
    guest: &Guest,
    name: &Value,
    diagnostics: &mut Diagnostics,
) {
    let Some(name) = name.filled() else { return };
    let Ok(references) = pve.cluster.references_in_snapshot(guest, name).await else {
        let summary = format!("{} has no snapshot {name}", guest.title());
        return diagnostics.warn(
            "name",
            summary,
            "Unless this run takes it first, the rollback fails.",
        );
    };
    let volumes = references
        .iter()
        .filter(|it| it.is_attached() && !it.is_medium);
    let line = |it: &Reference| match it.lender(guest.vmid) {
        Some(owner) => format!("{}, which belongs to guest {owner}", it.volume),
        None => it.volume.clone(),
    };
    let detail = format!(
        "It is stopped hard, and gets the snapshot's options. These volumes lose what was written since:\n\n  {}",
        Vec::from_iter(volumes.map(line)).join("\n  ")
    );
    diagnostics.warn(
        "name",
        format!("Rolling {guest} back to {name} loses data"),
        detail,
    );
}

#[async_trait]
impl Action<Proxmox> for Deed {
    fn schema(&self) -> Schema {
        Schema::new(self.doc(), self.attributes()).needs(self.needs())
    }

    async fn plan(&self, pve: &Proxmox, query: &mut Query) -> Result<()> {
        self.check(pve, &query.config, &mut query.diagnostics).await;
        Ok(())
    }

    async fn invoke(&self, pve: &Proxmox, query: &mut Query, progress: &Progress) -> Result<()> {
        let result = self.perform(pve, &query.config, progress).await?;
        result.lines().for_each(|line| progress(line.into()));
        Ok(())
    }
}
