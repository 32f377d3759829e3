//! Plans a container: what it will be, what that costs, and what is refused.
//!
//! Terraform plans an update before it honours `-replace` or `destroy`. So only an edit of the
//! configuration may fail a plan; drift warns.

use anyhow::{Context, Result};
use pve::guest::{Guest, Kind};
use tfplugin::{Diagnostic, Diagnostics, Plan, Severity, Value};

use super::addresses::FAMILIES;
use super::blocks::ATTRIBUTES;
use super::intent::{self, ACCOUNT, ARCHIVE, Intent, is_blank, put};
use super::steps::{Situation, decide};
use super::volume::{allocates_on, storage_of};
use super::{create, identity, mounts, needs, read, warnings};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::settings::{Origin, Record, merge};
use crate::proxmox::guest::{Placement, announce_id, guest_in, plan_node, plan_pool};

pub async fn plan(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    plan.config = intent::usual(&plan.config);
    if plan.creates() {
        return plan_create(pve, plan).await;
    }
    let guest = guest_in(Kind::Lxc, &plan.prior)?;
    if plan.destroys() {
        warnings::of_loss(plan, &guest, "destroyed");
        return Ok(());
    }
    plan_update(pve, plan, &guest).await
}

async fn plan_create(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    let origin = if plan.config["clone"].is_empty() {
        Origin::Defaults
    } else {
        Origin::Template
    };
    plan.planned = merge(
        &ATTRIBUTES,
        &plan.config,
        &Value::Null,
        &Record::default(),
        origin,
    );
    announce_id(pve, &plan.planned);
    let pve = pve.filter(|pve| pve.checks_enabled());
    let mut source = None;
    if let Some(pve) = pve.filter(|_| plan.planned["node_name"].is_known()) {
        // Another resource in this run may yet make or change the template.
        match pve.clone_source(Kind::Lxc, &plan.planned).await {
            Ok(found) => source = found,
            Err(error) => tracing::debug!("the template cannot be read yet: {error:#}"),
        }
    }
    let mut work = create::foresee(&plan.config, source.as_ref())?;
    let mut findings = Diagnostics::default();
    findings.extend(std::mem::take(&mut work.refusals));
    findings.extend(source.and_then(|source| source.lock_warning));
    if let Some(pve) = pve {
        needs::check(pve, plan, &work, &mut findings).await;
    }
    plan.diagnostics.extend(findings);
    forget_volume_ids(plan, plan.planned["template"] != Value::Bool(false));
    Ok(())
}

async fn plan_update(pve: Option<&Proxmox>, plan: &mut Plan, guest: &Guest) -> Result<()> {
    let record = match (Record::load(&plan.private), pve) {
        (Some(record), _) => record,
        // bpg's state, under -refresh=false.
        (None, Some(pve)) => read::adopt(
            &plan.prior,
            &identity::find(pve, &plan.prior)
                .await?
                .context("the container is gone; plan with a refresh")?,
        ),
        (None, None) => Record::of_peer(&ATTRIBUTES, &plan.prior),
    };
    let Intent {
        wanted,
        findings: held,
    } = intent::over_stored(&plan.config, &plan.prior, &record, guest);
    plan.planned = wanted;
    plan_pool(plan, &record);
    let migrates = plan_node(pve, plan, &record, guest).await? == Placement::Migrates;

    let mut findings = Diagnostics::default();
    for path in replacements(&plan.planned, &plan.prior, &record) {
        match record.imported {
            true => findings.push(conflict(plan, path, guest)),
            false => plan.replace.push(path.into()),
        }
    }
    if !plan.replace.is_empty() {
        warnings::of_loss(plan, guest, "replaced");
        return Ok(());
    }
    // What was held back is not in the plan, so the plan alone would pass it off as drift.
    let only_drift = record.only_undoes_drift(&ATTRIBUTES, plan)
        && !held
            .iter()
            .any(|finding| finding.severity == Severity::Error);
    findings.extend(held);
    if plan.planned != plan.prior || record.restart_owed {
        let situation = Situation {
            options: &record.options,
            vmid: guest.vmid,
            declared: &record.declared,
            creating: false,
            planning: true,
        };
        let mut work = decide(&situation, &plan.prior, &plan.planned)?;
        findings.extend(std::mem::take(&mut work.refusals));
        let restarts = warnings::of_update(plan, &record, guest, &work, migrates);
        if let Some(pve) = pve.filter(|pve| pve.checks_enabled()) {
            needs::check(pve, plan, &work, &mut findings).await;
        }
        forget_outdated(plan, restarts, migrates);
    }
    plan.diagnostics.admit(findings, only_drift);
    Ok(())
}

/// The attributes whose change calls for another container.
fn replacements(planned: &Value, prior: &Value, record: &Record) -> Vec<&'static str> {
    let differs = |path: &str| planned.at(path) != prior.at(path);
    let mut paths: Vec<&str> = ["vm_id", "clone.0.vm_id", ARCHIVE]
        .into_iter()
        .filter(|path| {
            differs(path)
                && !planned.at(path).is_empty()
                && !prior.at(path).is_empty()
                && *prior.at(path) != Value::Int(-1)
        })
        .collect();
    if differs("unprivileged")
        && planned["unprivileged"].as_bool()
            != Some(record.options.get("unprivileged") == Some("1"))
    {
        paths.push("unprivileged");
    }
    let undecided = planned["initialization"].is_unknown();
    let may_stay_blank =
        is_blank(planned.at(ACCOUNT)) || (undecided && is_blank(prior.at(ACCOUNT)));
    if differs(ACCOUNT) && !may_stay_blank && !prior.at(ARCHIVE).is_empty() {
        // Terraform ignores a path that exists on one side only.
        paths.push(if undecided || prior["initialization"].is_empty() {
            "initialization"
        } else {
            ACCOUNT
        });
    }
    paths
}

/// Nobody imports a container in order to lose it.
fn conflict(plan: &Plan, path: &str, guest: &Guest) -> Diagnostic {
    let detail = format!(
        "{} was imported with `{path} = {}`, which cannot change. Set that, or omit it.\n\n\
         To destroy the container and make another instead:\n\n  terraform taint <address>",
        guest.title(),
        plan.prior.at(path)
    );
    Diagnostic::error(
        "The configuration conflicts with the imported container",
        detail,
    )
    .at(path)
}

/// Marks as unknown the computed values that the update will change.
fn forget_outdated(plan: &mut Plan, restarts: bool, migrates: bool) {
    let changed = |path: &str| plan.planned.at(path) != plan.prior.at(path);
    let renames_all = migrates || changed("template");
    let moves_root = renames_all || changed("disk.0.datastore_id");
    let mut outdated = Vec::new();
    if restarts
        || renames_all
        || ["started", "network_interface", "initialization.0.ip_config"]
            .into_iter()
            .any(changed)
    {
        outdated.extend(FAMILIES.map(|(name, _)| name));
    }
    if moves_root {
        outdated.push("disk.0.path_in_datastore");
    }
    if moves_root || changed("network_interface") {
        outdated.push("fingerprint");
    }
    if moves_root || changed("mount_point") {
        outdated.push("volumes");
    }
    outdated
        .into_iter()
        .for_each(|path| put(&mut plan.planned, path, Value::Unknown));
    forget_volume_ids(plan, renames_all);
}

/// The state holds a mount point's whole volume id, as bpg's does, and Proxmox chooses that.
fn forget_volume_ids(plan: &mut Plan, renames_all: bool) {
    let Plan {
        planned, config, ..
    } = plan;
    mounts::edit_each(planned, |mount| {
        let volume = mount["volume"].clone();
        let is_new = volume != mount["path_in_datastore"];
        let is_renamed = renames_all && storage_of(volume.text()).is_some();
        if is_new && mounts::at(config, mount["path"].text())["size"].is_null() {
            mount.set("size", Value::Unknown);
        }
        if is_new || is_renamed {
            mount.set("path_in_datastore", Value::Unknown);
        }
        if is_renamed || allocates_on(volume.text()).is_some() {
            mount.set("volume", Value::Unknown);
        }
    });
}
