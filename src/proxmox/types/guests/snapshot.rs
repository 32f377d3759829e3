//! `proxmox_snapshot`, and the list of a guest's snapshots.

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use chrono::{DateTime, SecondsFormat};
use pve::api::{Fields, Request};
use pve::guest::Kind;
use serde_json::Value as Json;
use tfplugin::{
    Apply, Attr, DataSource, Diagnostic, Nesting, Plan, Query, Refresh, Resource, Schema, Value,
};

use super::target::{self, guest_id};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::listing::GuestFilter;
use crate::proxmox::guest::roll::Fate;
use crate::proxmox::guest::snapshots;
use crate::proxmox::object::binding::trimmed_text;
use crate::proxmox::object::parse;

pub struct Snapshot;
pub struct Snapshots;

pub fn name(doc: &'static str) -> Attr {
    let name = Attr::string("name", doc).matching(
        "[A-Za-z][A-Za-z0-9_-]{1,39}",
        "a letter, then 1 to 39 letters, digits, `_` or `-`",
    );
    name.validate(|it| {
        match ["current", "pending", "vzdump"].contains(&it.text().to_lowercase().as_str()) {
            true => Err("is a name that Proxmox keeps for itself".into()),
            false => Ok(()),
        }
    })
}

pub fn description() -> Attr {
    Attr::string("description", "Notes.").normalized(trimmed_text)
}

pub fn include_memory() -> Attr {
    Attr::bool(
        "include_memory",
        "Whether a running VM's memory is saved too, so that a rollback resumes it.",
    )
    .default(false)
}

pub fn date(row: &Json, key: &str) -> Option<String> {
    Some(DateTime::from_timestamp(row.int(key)?, 0)?.to_rfc3339_opts(SecondsFormat::Secs, true))
}

/// Refuses what Proxmox is sure to.
pub async fn check(pve: &Proxmox, wanted: &Value, diagnostics: &mut tfplugin::Diagnostics) {
    let Some(found) = target::check(pve, wanted, &[&["VM.Snapshot"]], diagnostics).await else {
        return;
    };
    if wanted["include_memory"].is_true() && found.guest.kind == Kind::Lxc {
        diagnostics.error(
            "include_memory",
            "Invalid include_memory",
            "Proxmox saves the memory of VMs alone.",
        );
    }
    // Otherwise this run may give it other disks first.
    if !Fate::Changes(found.guest.vmid).is_noted() {
        diagnostics.extend(pve.obstacle_to_snapshot(&found.guest).await);
    }
}

pub async fn take(pve: &Proxmox, wanted: &Value, name: &str) -> Result<()> {
    let guest = target::find(pve, wanted).await?.guest;
    if pve
        .cluster
        .snapshots(&guest)
        .await?
        .iter()
        .any(|it| it == name)
    {
        let detail = format!(
            "Choose another `name`. To manage that snapshot, import it:\n\n  terraform import <address> {}/{name}",
            guest.vmid
        );
        bail!(
            Diagnostic::error(
                format!("{} has a snapshot {name} already", guest.title()),
                detail
            )
            .at("name")
        );
    }
    let description = trimmed_text(&wanted["description"]);
    let snapshot = snapshots::Snapshot {
        name,
        description: description.text(),
        includes_memory: wanted["include_memory"].is_true(),
    };
    pve.take_snapshot(&guest, &snapshot).await
}

async fn row_of(pve: &Proxmox, state: &Value) -> Result<Option<(pve::guest::Guest, Json)>> {
    let Some(found) = pve.guest_with_id(&state["vm_id"]).await? else {
        return Ok(None);
    };
    let mut rows = pve.snapshot_rows(&found.guest).await?.into_iter();
    // One of the same name that was taken at another time is somebody else's.
    let is_it = |row: &Json| {
        row.text("name") == state["name"].text()
            && (state["created_at"].filled())
                .is_none_or(|it| Some(it) == date(row, "snaptime").as_deref())
    };
    Ok(rows.find(is_it).map(|row| (found.guest, row)))
}

#[async_trait]
impl Resource<Proxmox> for Snapshot {
    fn schema(&self) -> Schema {
        let attributes = vec![
            Attr::string("id", "`<vm_id>/<name>`.").read_only(),
            guest_id().replaces(),
            name("The snapshot's name.").required().replaces(),
            description(),
            include_memory().computed().replaces(),
            Attr::string("created_at", "When it was taken.").read_only(),
        ];
        let doc = "A snapshot of a VM or a container. Destroying this deletes the snapshot, and leaves the guest as it is.";
        Schema::new(doc, attributes)
            .import_id("`<vm_id>/<name>`")
            .identified_as("{vm_id}/{name}")
            .needs("`VM.Snapshot` on `/vms/<vm_id>`")
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let vmid = plan.prior["vm_id"]
            .as_int()
            .and_then(|it| it.try_into().ok());
        // It goes with its guest, so the one that takes that id needs another.
        if !plan.destroys() && vmid.is_some_and(|it| Fate::Goes(it).is_noted()) {
            plan.planned.set("created_at", Value::Unknown);
            plan.replace.push("created_at".into());
        }
        match pve {
            Some(pve) if plan.creates() => check(pve, &plan.planned, &mut plan.diagnostics).await,
            Some(pve) if plan.planned != plan.prior => {
                target::check(pve, &plan.prior, &[&["VM.Snapshot"]], &mut plan.diagnostics).await;
            }
            _ => {}
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        take(pve, &apply.planned, apply.planned["name"].text()).await?;
        apply.state = apply.planned.clone();
        Ok(())
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let Some((guest, row)) = row_of(pve, &refresh.prior).await? else {
            return Ok(None);
        };
        let mut state = (refresh
            .prior
            .clone()
            .with("created_at", date(&row, "snaptime")))
        .with("id", format!("{}/{}", guest.vmid, row.text("name")));
        let description = trimmed_text(&row.text("description").into());
        if description != trimmed_text(&state["description"]) {
            state.set("description", description.filled());
        }
        // A VM that was off had no memory to save.
        if refresh.imported {
            state.set("include_memory", row.flag("vmstate"));
        }
        Ok(Some(state))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let (guest, row) = row_of(pve, &apply.prior)
            .await?
            .context("the snapshot was deleted since the plan; plan again")?;
        let request = Request::put(guest.path(&["snapshot", &row.text("name"), "config"]))
            .param("description", trimmed_text(&apply.planned["description"]));
        Ok(pve
            .api
            .run(request.repeatable(), snapshots::PATIENCE)
            .await?)
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        match row_of(pve, &apply.prior).await? {
            Some((guest, row)) => pve.delete_snapshot(&guest, &row.text("name")).await,
            None => Ok(()),
        }
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let named = parse("{vm_id}/{name}", id)?;
        let vmid: u32 = named["vm_id"]
            .text()
            .parse()
            .context("the guest's id is not a number")?;
        Ok(named.with("vm_id", vmid))
    }
}

#[async_trait]
impl DataSource<Proxmox> for Snapshots {
    fn schema(&self) -> Schema {
        let fields = [
            Attr::string("name", "Its name."),
            Attr::string("description", "Its notes."),
            Attr::string("parent", "The snapshot before it."),
            Attr::string("created_at", "When it was taken."),
            Attr::bool("include_memory", "Whether it has a VM's memory."),
        ];
        let list = Attr::nested(
            "snapshots",
            Nesting::List,
            "The snapshots, the newest first.",
            fields.map(Attr::read_only).to_vec(),
        );
        Schema::new(
            "The snapshots of a VM or a container.",
            vec![guest_id(), list.read_only()],
        )
    }

    async fn read(&self, pve: &Proxmox, query: &mut Query) -> Result<Value> {
        let rows = pve
            .snapshot_rows(&target::find(pve, &query.config).await?.guest)
            .await?;
        let snapshots = rows.iter().rev().map(|row| {
            Value::object([
                ("name", row.text("name").into()),
                ("description", row.text("description").trim().into()),
                ("parent", row["parent"].as_str().into()),
                ("created_at", date(row, "snaptime").into()),
                ("include_memory", row.flag("vmstate").into()),
            ])
        });
        Ok(query
            .config
            .clone()
            .with("snapshots", Value::list(snapshots)))
    }
}

#[async_trait]
impl tfplugin::List<Proxmox> for Snapshot {
    fn schema(&self) -> Schema {
        Schema::new(
            "Those of the guests, at one request each.",
            GuestFilter::attributes(),
        )
    }

    async fn list(&self, pve: &Proxmox, query: &mut Query) -> Result<Vec<tfplugin::Listed>> {
        let of_guest = |guest| async move {
            let rows = pve.snapshot_rows(&guest).await?;
            let ids = rows
                .iter()
                .map(|row| format!("{}/{}", guest.vmid, row.text("name")));
            Ok(ids.collect())
        };
        GuestFilter::gather(pve, query, of_guest).await
    }
}
