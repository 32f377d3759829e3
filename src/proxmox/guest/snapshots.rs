//! Taking and deleting snapshots, and `snapshot_before_change`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use chrono::DateTime;
use pve::api::{self, Fields, Request};
use pve::guest::{Guest, Kind};
use serde_json::Value as Json;
use tfplugin::{Attr, Diagnostic, Plan, Value, notify};

use super::Driver;
use super::job::Job;
use super::work::{Step, Work};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Needs, SWITCH};

const BLOCK: &str = "snapshot_before_change";
/// Only a snapshot with both this beginning and this description is ever pruned.
const PREFIX: &str = "terraform_";
const MARK: &str = "Taken by Terraform before a change. Edit this text to keep the snapshot.";
pub const PATIENCE: Duration = Duration::from_secs(1800);

pub fn block() -> Attr {
    let keep = Attr::int(
        "keep",
        "How many of these snapshots stay. No other is ever deleted.",
    );
    let doc = "Takes a snapshot before each change that restarts the guest or gives it a new image. It needs `VM.Snapshot`.";
    Attr::block(BLOCK, doc, vec![keep.default(3).between(1, 100)])
}

pub struct Snapshot<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub includes_memory: bool,
}

/// `prefix`, then the time in UTC, or a later one if that is `taken`.
pub fn next_name(prefix: &str, taken: &[Json]) -> String {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let name = |seconds| {
        let time = DateTime::from_timestamp(seconds, 0).unwrap_or_default();
        format!("{prefix}{}", time.format("%Y%m%d_%H%M%S"))
    };
    let mut names = (now.as_secs().cast_signed()..).map(name);
    let free = names.find(|name| !taken.iter().any(|it| it.text("name") == *name));
    free.unwrap_or_default()
}

impl Proxmox {
    /// The oldest first.
    pub async fn snapshot_rows(&self, guest: &Guest) -> api::Result<Vec<Json>> {
        let rows = self
            .api
            .send(Request::get(guest.path(&["snapshot"])))
            .await?;
        let mut rows = rows.rows().to_vec();
        rows.retain(|it| it.text("name") != "current");
        rows.sort_by_key(|it| (it.int("snaptime"), it.text("name")));
        Ok(rows)
    }

    /// The name must be free, since it is how a snapshot is recognised after a lost reply.
    pub async fn take_snapshot(&self, guest: &Guest, snapshot: &Snapshot<'_>) -> Result<()> {
        let request = Request::post(guest.path(&["snapshot"]))
            .param("snapname", snapshot.name)
            .maybe(
                "description",
                Some(snapshot.description).filter(|it| !it.is_empty()),
            )
            .maybe("vmstate", snapshot.includes_memory.then_some(1));
        let outcome = self.api.run(request.starts_task(), PATIENCE).await;
        self.note_write_to(guest);
        if outcome.as_ref().is_err_and(api::Error::is_uncertain) {
            let row = |rows: &[Json]| {
                rows.iter()
                    .find(|it| it.text("name") == snapshot.name)
                    .cloned()
            };
            let look = |_| async { self.snapshot_rows(guest).await.ok().and_then(|it| row(&it)) };
            let is_over =
                |seen: &Option<Json>| seen.as_ref().is_none_or(|it| it["snapstate"].is_null());
            let seen = self.api.wait_until(PATIENCE, look, is_over).await.last;
            if seen.is_some_and(|it| it["snapstate"].is_null()) {
                return Ok(());
            }
        }
        outcome.with_context(|| format!("taking the snapshot {} of {guest}", snapshot.name))
    }

    pub async fn delete_snapshot(&self, guest: &Guest, name: &str) -> Result<()> {
        let request = Request::delete(guest.path(&["snapshot", name])).starts_task();
        let outcome = self.api.run(request, PATIENCE).await;
        self.note_write_to(guest);
        if outcome.is_err()
            && !self
                .cluster
                .snapshots(guest)
                .await?
                .iter()
                .any(|it| it == name)
        {
            return Ok(());
        }
        outcome.with_context(|| format!("deleting the snapshot {name} of {guest}"))
    }

    /// The error for a guest of which Proxmox says that it can take no snapshot.
    pub async fn obstacle_to_snapshot(&self, guest: &Guest) -> Option<Diagnostic> {
        let request = Request::get(guest.path(&["feature"])).param("feature", "snapshot");
        let reply = self.api.send(request).await.ok()?;
        let advice = match guest.kind {
            Kind::Qemu => "On a storage of files, give each disk `file_format = \"qcow2\"`.",
            Kind::Lxc => "A container also needs to have no mount of a path on the node.",
        };
        let detail = format!(
            "One of its volumes is on a storage, or in a format, that has none. Thin LVM, ZFS and Ceph have them. {advice}\n\n{SWITCH}"
        );
        let summary = format!("Proxmox can take no snapshot of {guest}");
        (!reply.flag("hasFeature")).then(|| Diagnostic::error(summary, detail))
    }
}

fn is_asked_for(wanted: &Value, work: &Work, restarts: bool) -> bool {
    !wanted[BLOCK].is_empty() && (restarts || work.reimages)
}

/// What Proxmox would refuse to do to a guest that has a snapshot.
fn is_in_the_way(work: &Work, migrates: bool) -> bool {
    let needs_none = |step: &Step| {
        matches!(
            step,
            Step::Move { .. } | Step::Erase(_) | Step::MakeTemplate
        )
    };
    migrates || work.steps.iter().any(needs_none)
}

/// `pve` is `None` if the checks are off.
pub(super) async fn plan(
    pve: Option<&Proxmox>,
    plan: &Plan,
    guest: &Guest,
    work: &Work,
    restarts: bool,
    migrates: bool,
) -> Vec<Diagnostic> {
    if !is_asked_for(&plan.planned, work, restarts) {
        return Vec::new();
    }
    if is_in_the_way(work, migrates) {
        let detail = "This change also moves, converts or deletes a volume, or migrates the guest, and a snapshot can forbid that. \
                      To have the snapshot, make those changes in an apply of their own.";
        let finding = Diagnostic::error(
            format!("No snapshot of {guest} is taken before this change"),
            detail,
        )
        .at(BLOCK);
        return vec![if work.reimages {
            finding
        } else {
            finding.softened()
        }];
    }
    let Some(pve) = pve else { return Vec::new() };
    let (mut needs, mut findings) = (Needs::default(), tfplugin::Diagnostics::default());
    needs.privilege(BLOCK, format!("/vms/{}", guest.vmid), "VM.Snapshot");
    pve.check(needs, &mut findings).await;
    let obstacle = pve.obstacle_to_snapshot(guest).await;
    findings
        .into_iter()
        .chain(obstacle.map(|it| it.at(BLOCK)))
        .collect()
}

impl<D: Driver> Job<'_, D> {
    pub(super) async fn snapshot_if_due(&mut self, work: &Work, restarts: bool) -> Result<()> {
        if !is_asked_for(&self.wanted, work, restarts) || is_in_the_way(work, self.must_migrate()) {
            return Ok(());
        }
        let guest = &self.found.guest;
        let name = next_name(PREFIX, &self.pve.snapshot_rows(guest).await?);
        let snapshot = Snapshot {
            name: &name,
            description: MARK,
            includes_memory: false,
        };
        tracing::info!("{guest}: taking the snapshot {name}");
        let taken = self.pve.take_snapshot(guest, &snapshot).await;
        taken.with_context(|| format!("{guest} was not changed"))?;
        self.snapshot = Some(name);
        self.reload().await
    }

    /// Only after a change that went well, so that failing tries never push out the last good one.
    pub(super) async fn prune_snapshots(&mut self) {
        let Some(newest) = self.snapshot.take() else {
            return;
        };
        let keep = self.wanted[BLOCK][0]["keep"]
            .as_int()
            .unwrap_or(3)
            .unsigned_abs();
        let guest = self.found.guest.clone();
        let pruning = async {
            let rows = self.pve.snapshot_rows(&guest).await?;
            let own = rows
                .iter()
                .filter(|it| it.text("description").trim() == MARK);
            let names = own
                .map(|it| it.text("name"))
                .filter(|it| it.starts_with(PREFIX) && *it != newest);
            for name in Vec::from_iter(names)
                .iter()
                .rev()
                .skip(keep.saturating_sub(1) as usize)
            {
                self.pve.delete_snapshot(&guest, name).await?;
            }
            self.reload().await
        };
        if let Err(error) = pruning.await {
            let summary = format!("The older snapshots of {guest} stay");
            notify(Diagnostic::warning(summary, format!("{error:#}")));
        }
    }
}
