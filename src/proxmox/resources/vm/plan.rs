//! Plans a VM: what it will be, what that costs, and what is refused.
//!
//! Terraform plans an update before it honours `-replace` or `destroy`. So only an edit of the
//! configuration may fail a plan; drift warns.

use anyhow::{Context, Result};

use super::addresses::ADDRESS_ATTRIBUTES;
use super::blocks::ATTRIBUTES;
use super::steps::{Situation, Step, Work, decide};
use super::volumes::disk_at;
use super::{clone, create, needs, password, read, warnings};
use crate::framework::{Diagnostic, Diagnostics, Plan, Value};
use crate::proxmox::Proxmox;
use crate::proxmox::api::Fields;
use crate::proxmox::checks;
use crate::proxmox::guest::settings::{Origin, Record, merge};
use crate::proxmox::guest::{Guest, Kind, Placement, plan_node, plan_pool};

pub async fn plan(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    if plan.destroys() {
        warnings::of_loss(plan, "destroyed");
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
    let pve = pve.filter(|pve| pve.checks_enabled());
    let mut source = None;
    if let Some(pve) = pve.filter(|_| clones && plan.planned["node_name"].is_known()) {
        // Another resource in this run may yet make or change the template.
        match clone::source(pve, &plan.planned).await {
            Ok(found) => source = found,
            Err(error) => tracing::debug!("the template cannot be read yet: {error:#}"),
        }
    }
    let mut work = match &source {
        Some(source) => source.foresee(&plan.config, true)?,
        None if clones => Work::default(),
        None => create::first_work(&plan.planned, &plan.config, 0, true)?,
    };
    let doubtful = plan.planned["vm_id"]
        .as_int()
        .is_some_and(|vmid| Some(vmid) == plan.config.at("clone.0.vm_id").as_int());
    if doubtful {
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

async fn plan_update(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    let guest = Guest::of_state(Kind::Qemu, &plan.prior)?;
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
    let mut refusals = hold_drift(plan, &record, &guest);

    let ha_managed = match pve.filter(|_| plan.config["node_name"] != plan.prior["node_name"]) {
        Some(pve) => pve
            .cluster
            .guests()
            .await?
            .get(&guest.vmid)
            .is_some_and(|row| !row.text("hastate").is_empty()),
        None => false,
    };
    let placement = plan_node(
        plan,
        &record,
        &guest,
        plan.planned["migrate"].is_true(),
        ha_managed,
    );
    plan.replace
        .extend(replacements(&plan.planned, &plan.prior));
    if !plan.replace.is_empty() {
        warnings::of_loss(plan, "replaced");
        return Ok(());
    }
    let restart_owed = record.restart_owed && plan.planned["reboot_after_update"].is_true();
    if plan.planned == plan.prior && !restart_owed && refusals.is_empty() {
        return Ok(());
    }

    let wanted = password::with_secret(&plan.planned, &plan.prior, &plan.config);
    let wanted = if plan.config["boot_order"].is_null() {
        wanted.with("boot_order", Value::Null)
    } else {
        wanted
    };
    let prior = if plan.config["boot_order"].is_null() {
        plan.prior.clone().with("boot_order", Value::Null)
    } else {
        plan.prior.clone()
    };
    let situation = Situation {
        options: &record.options,
        vmid: guest.vmid,
        declared: &record.declared,
        creating: false,
        planning: true,
    };
    let mut work = decide(&situation, &prior, &wanted)?;
    refusals.append(&mut work.refusals);
    let restarts = warnings::of_update(plan, &record, &guest, &work, &mut refusals);
    forget_outdated(plan, &work, restarts, placement == Placement::Migrates);

    let mut findings = Diagnostics::default();
    findings.extend(refusals);
    if let Some(pve) = pve.filter(|pve| pve.checks_enabled()) {
        needs::check(pve, plan, &work, None, &mut findings).await;
    }
    let must_pass = record.is_applied(&ATTRIBUTES, &plan.config) || checks::is_destroy();
    plan.diagnostics.extend(findings.into_iter().map(|finding| {
        if must_pass {
            finding.softened()
        } else {
            finding
        }
    }));
    Ok(())
}

/// Keeps in the plan what has changed outside Terraform and cannot be undone. The same
/// difference is refused when it comes from an edit of the configuration.
fn hold_drift(plan: &mut Plan, record: &Record, guest: &Guest) -> Vec<Diagnostic> {
    let mut refusals = Vec::new();
    for index in 0..plan.planned["disk"].items().len() {
        let Some(disk) = plan.planned.at_mut(&format!("disk.{index}")) else {
            continue;
        };
        let slot = disk["interface"].text().to_owned();
        let stored = disk_at(&plan.prior, &slot);
        let written = plan.config["disk"]
            .items()
            .iter()
            .position(|disk| disk["interface"].text() == slot);
        let at = |field: &str| {
            written
                .map(|index| format!("disk.{index}.{field}"))
                .unwrap_or_default()
        };
        // A generated configuration names each volume, and a move or a migration renames it.
        if !stored.is_null()
            && disk["path_in_datastore"]
                == record.baseline(&format!("disk.{slot}.path_in_datastore"))
        {
            disk.set("path_in_datastore", &stored["path_in_datastore"]);
        }
        let (Some(size), Some(actual)) = (disk["size"].as_int(), stored["size"].as_int()) else {
            continue;
        };
        if size >= actual || disk["path_in_datastore"] != stored["path_in_datastore"] {
            continue;
        }
        disk.set("size", actual);
        if record
            .baseline(&format!("disk.{slot}.size"))
            .as_int()
            .is_none_or(|applied| size < applied)
        {
            let detail = format!(
                "{slot} of {guest} has {actual} GiB, and Proxmox cannot shrink a disk. Set `size` to {actual} or more, or add a smaller disk and copy the data in the guest."
            );
            refusals.push(Diagnostic::error("A disk cannot shrink", detail).at(at("size")));
        } else {
            let detail = format!(
                "{slot} of {guest} has {actual} GiB, more than the {size} in the configuration, and stays so. Set `size = {actual}` to accept that."
            );
            plan.diagnostics
                .warn(&at("size"), "A disk is larger than configured", detail);
        }
    }
    if plan.prior["template"].is_true() && plan.planned["template"].is_empty() {
        plan.planned.set("template", true);
        let detail = format!(
            "{guest} is a template, and Proxmox cannot turn one back into a VM. Set `template = true`, and clone it."
        );
        let finding = Diagnostic::error("A template stays a template", detail).at("template");
        if record.baseline("template").is_true() {
            refusals.push(finding)
        } else {
            plan.diagnostics.push(finding.softened())
        }
    }
    refusals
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

/// Marks as unknown the computed values that the work will change.
fn forget_outdated(plan: &mut Plan, work: &Work, restarts: bool, migrates: bool) {
    let changed = |name: &str| plan.planned[name] != plan.prior[name];
    let converts = changed("template");
    let drives = ["disk", "cdrom", "efi_disk", "tpm_state", "initialization"]
        .into_iter()
        .any(changed);
    let drives_come_or_go = !work.allocations.is_empty()
        || work
            .steps
            .iter()
            .any(|step| matches!(step, Step::Detach(_)));
    let undecided = !plan.config.is_known();
    let mut outdated: Vec<String> = Vec::new();
    if restarts
        || converts
        || ["started", "network_device", "agent"]
            .into_iter()
            .any(changed)
    {
        outdated.extend(ADDRESS_ATTRIBUTES.map(Into::into));
    }
    if migrates || converts || drives_come_or_go || changed("disk") || (drives && undecided) {
        outdated.push("volumes".into());
    }
    if changed("smbios") {
        outdated.push("smbios_uuid".into());
    }
    let cdrom_moves = plan.planned.at("cdrom.0.interface") != plan.prior.at("cdrom.0.interface");
    let boot_device_goes = plan.prior["boot_order"].strings().any(|device| {
        work.steps.iter().any(|step| matches!(step, Step::Detach(gone) | Step::Configure { delete: gone, .. } if gone.iter().any(|slot| slot == device)))
    });
    let renewed = |device: &str| {
        work.offline
            .iter()
            .chain(&work.changes)
            .any(|change| change.name == format!("disk.{device}"))
            && !disk_at(&plan.planned, device).is_null()
    };
    let keeps_devices = plan.prior["boot_order"].strings().any(renewed);
    if plan.config["boot_order"].is_null()
        && (cdrom_moves
            || (boot_device_goes && !keeps_devices)
            || (undecided && (drives || changed("network_device"))))
    {
        outdated.push("boot_order".into());
    }
    for drive in super::volumes::wanted(&plan.prior, &plan.planned) {
        let written = match drive.path.starts_with("disk.") {
            true => disk_at(&plan.config, drive.slot),
            false => plan.config.at(&drive.path),
        };
        let edited = |field: &str| drive.block[field] != drive.prior[field];
        let remade = edited("datastore_id")
            || edited("file_format")
            || edited("path_in_datastore")
            || edited("interface")
            || edited("type");
        for (field, stale) in [
            ("path_in_datastore", remade || migrates || converts),
            ("file_format", remade),
            ("size", edited("path_in_datastore")),
        ] {
            if stale && written[field].is_empty() {
                outdated.push(format!("{}.{field}", drive.path));
            }
        }
    }
    for path in outdated {
        if let Some(value) = plan.planned.at_mut(&path) {
            *value = Value::Unknown;
        }
    }
}
