//! Plans a VM: what it will be, what that costs, and what is refused.
//!
//! Terraform plans an update before it honours `-replace` or `destroy`. So only an edit of the
//! configuration may fail a plan; drift warns.

use anyhow::{Context, Result};
use pve::guest::Kind;
use tfplugin::{Diagnostics, Plan, Value};

use super::blocks::ATTRIBUTES;
use super::job::DOOMED;
use super::outdated::forget_outdated;
use super::steps::{Situation, decide};
use super::volumes::disk_at;
use super::work::Work;
use super::{clone, create, drift, needs, password, read, warnings};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::settings::{Origin, Record, merge};
use crate::proxmox::guest::{Placement, announce_id, guest_in, plan_node, plan_pool};

pub async fn plan(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    if plan.destroys() {
        warnings::of_loss(plan, &guest_in(Kind::Qemu, &plan.prior)?, "destroyed");
        return Ok(());
    }
    if plan.config["vm_id"] == Value::Int(-1) {
        plan.config.set("vm_id", Value::Null);
    }
    warnings::of_mac_addresses(plan);
    if plan.creates() {
        plan_create(pve, plan).await
    } else {
        plan_update(pve, plan).await
    }
}

async fn plan_create(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    let clones = !plan.config["clone"].is_empty();
    let origin = if clones {
        Origin::Template
    } else {
        Origin::Defaults
    };
    plan.planned = merge(
        &ATTRIBUTES,
        &plan.config,
        &Value::Null,
        &Record::default(),
        origin,
    )
    .with("mac_addresses", Value::Unknown);
    announce_id(pve, &plan.planned);
    refuse_doomed_volumes(plan);
    let pve = pve.filter(|pve| pve.checks_enabled());
    let mut source = None;
    if let Some(pve) = pve.filter(|_| clones && plan.planned["node_name"].is_known()) {
        // Another resource in this run may yet make or change the template.
        match pve.clone_source(Kind::Qemu, &plan.planned).await {
            Ok(found) => source = found,
            Err(error) => tracing::debug!("the template cannot be read yet: {error:#}"),
        }
    }
    let mut work = match &source {
        Some(source) => clone::foresee(source, &plan.config, true)?,
        None if clones => Work::default(),
        None => create::first_work(&plan.planned, &plan.config, 0, true)?,
    };
    if plan.planned["vm_id"]
        .as_int()
        .is_some_and(|vmid| Some(vmid) == plan.config.at("clone.0.vm_id").as_int())
    {
        work.refuse(
            "vm_id".into(),
            "A VM cannot be its own clone",
            "`vm_id` and `clone.vm_id` are the same.".into(),
        );
    }
    plan.diagnostics.extend(std::mem::take(&mut work.refusals));
    if let Some(options) = source.as_ref().and_then(|source| source.options.as_ref()) {
        clone::warn_of_unused_images(&plan.config, options, &mut plan.diagnostics);
    }
    if let Some(pve) = pve {
        let mut findings = Diagnostics::default();
        needs::check(pve, plan, &work, source.as_ref(), &mut findings).await;
        plan.diagnostics.extend(findings);
    }
    Ok(())
}

fn refuse_doomed_volumes(plan: &mut Plan) {
    let doomed: Vec<String> = plan.private.get(DOOMED).unwrap_or_default();
    for (index, disk) in plan.planned["disk"].items().iter().enumerate() {
        let volume = format!("{}:{}", disk["datastore_id"], disk["path_in_datastore"]);
        if doomed.contains(&volume) {
            let detail = format!(
                "Replacing the VM destroys {volume}, so the new one cannot attach it. Remove `path_in_datastore` to get a new, empty disk."
            );
            plan.diagnostics.error(
                &format!("disk.{index}.path_in_datastore"),
                "The volume goes with the old VM",
                detail,
            );
        }
    }
}

async fn plan_update(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    let guest = guest_in(Kind::Qemu, &plan.prior)?;
    let record = match (Record::load(&plan.private), pve) {
        (Some(record), _) => record,
        // bpg's state, under -refresh=false.
        (None, Some(pve)) => read::adopt(
            &plan.prior,
            &read::find(pve, &plan.prior, None)
                .await?
                .context("the VM is gone; plan with a refresh")?,
        ),
        (None, None) => Record::of_peer(&ATTRIBUTES, &plan.prior),
    };
    plan.planned = merge(
        &ATTRIBUTES,
        &plan.config,
        &plan.prior,
        &record,
        Origin::Guest,
    )
    .with("mac_addresses", &plan.prior["mac_addresses"]);
    password::plan(&mut plan.planned, &plan.prior, &plan.config);
    plan_pool(plan, &record);
    let held = drift::hold(plan, &record, &guest);
    plan.private.set(DOOMED, plan.prior["volumes"].to_json());

    let placement = plan_node(pve, plan, &record, &guest).await?;
    plan.replace
        .extend(replacements(&plan.planned, &plan.prior));
    if !plan.replace.is_empty() {
        warnings::of_loss(plan, &guest, "replaced");
        return Ok(());
    }
    plan.diagnostics.extend(held);
    let restart_owed = record.restart_owed && plan.planned["reboot_after_update"].is_true();
    if plan.planned == plan.prior && !restart_owed {
        return Ok(());
    }

    let mut wanted = password::with_secret(&plan.planned, &plan.prior, &plan.config);
    let mut prior = plan.prior.clone();
    if plan.config["boot_order"].is_null() {
        wanted.set("boot_order", Value::Null);
        prior.set("boot_order", Value::Null);
    }
    let situation = Situation {
        options: &record.options,
        vmid: guest.vmid,
        declared: &record.declared,
        creating: false,
        planning: true,
    };
    let mut work = decide(&situation, &prior, &wanted)?;
    let mut refusals = std::mem::take(&mut work.refusals);
    let must_pass = record.only_undoes_drift(&ATTRIBUTES, plan);
    let restarts = warnings::of_update(plan, &record, &guest, &work, &mut refusals);
    forget_outdated(plan, &work, restarts, placement == Placement::Migrates);

    let mut findings = Diagnostics::default();
    findings.extend(refusals);
    if let Some(pve) = pve.filter(|pve| pve.checks_enabled()) {
        needs::check(pve, plan, &work, None, &mut findings).await;
    }

    plan.diagnostics.admit(findings, must_pass);
    Ok(())
}

/// Only another id, another template or another system image calls for another VM.
fn replacements(planned: &Value, prior: &Value) -> Vec<String> {
    let differs = |planned: &Value, prior: &Value| {
        !planned.is_empty() && !prior.is_empty() && planned != prior
    };
    let mut paths: Vec<String> = ["vm_id", "clone.0.vm_id"]
        .into_iter()
        .filter(|path| differs(planned.at(path), prior.at(path)))
        .map(Into::into)
        .collect();
    for (index, disk) in planned["disk"].items().iter().enumerate() {
        if differs(
            &disk["file_id"],
            &disk_at(prior, disk["interface"].text())["file_id"],
        ) {
            // Terraform compares the path's two sides, so it must be the same disk on both.
            let aligned = prior["disk"][index]["interface"] == disk["interface"];
            paths.push(if aligned {
                format!("disk.{index}.file_id")
            } else {
                "disk".into()
            });
        }
    }
    paths
}
