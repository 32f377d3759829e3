//! Copying a template or another VM.

use std::collections::BTreeSet;

use anyhow::Result;
use pve::api::Options;
use pve::guest::{Guest, Kind};
use tfplugin::{Apply, Diagnostic, Diagnostics, Value};

use super::blocks::ATTRIBUTES;
use super::drive::{self, Drive, Use};
use super::password;
use super::steps::{Situation, decide};
use super::work::Work;
use crate::proxmox::Proxmox;
use crate::proxmox::guest::cloning::Source;
use crate::proxmox::guest::settings::{Origin, Record, merge};
use crate::proxmox::guest::{Claim, Marker, Remains};

/// The clone's options as the configuration is merged over them: without our marker.
pub fn inheritance(source: &Source, cloned: &Options) -> Options {
    let mut options = cloned.clone();
    if let Some(template) = &source.options {
        options.set(
            "description",
            template.get("description").unwrap_or_default(),
        );
    }
    options
}

/// What a copy will need doing to it, as far as the source tells.
pub fn foresee(source: &Source, config: &Value, planning: bool) -> Result<Work, Diagnostic> {
    let Some(options) = &source.options else {
        return Ok(Work::default());
    };
    let mut record = Record::default();
    record.options = options.clone();
    record.options.remove("template");
    let wanted = merge(&ATTRIBUTES, config, &Value::Null, &record, Origin::Guest);
    let wanted = password::with_secret(&wanted, &Value::Null, config);
    let situation = Situation {
        options: &record.options,
        vmid: source.guest.vmid,
        declared: &BTreeSet::new(),
        creating: false,
        planning,
    };
    let mut work = decide(&situation, &Value::Null, &wanted)?;
    for (index, disk) in config["disk"].items().iter().enumerate() {
        let slot = disk["interface"].text();
        let inherited = Drive::at(options, slot).and_then(|drive| drive.whole_gibibytes());
        if let (Some(size), Some(inherited)) = (disk["size"].as_int(), inherited)
            && size < inherited
        {
            let detail = format!(
                "{slot} of {} has {inherited} GiB, and a copy cannot be smaller. Set `size` to at least that, or omit it.",
                source.guest
            );
            work.refuse(format!("disk.{index}.size"), "A disk cannot shrink", detail);
        }
    }
    Ok(work)
}

pub fn warn_of_unused_images(config: &Value, inherited: &Options, diagnostics: &mut Diagnostics) {
    for (index, disk) in config["disk"].items().iter().enumerate() {
        let slot = disk["interface"].text();
        if drive::use_of(inherited, slot) == Some(Use::Disk)
            && !(disk["file_id"].is_empty() && disk["import_from"].is_empty())
        {
            let detail = format!(
                "The clone inherits a disk at {slot}, and keeps it. Choose another `interface` for the image."
            );
            diagnostics.warn(
                &format!("disk.{index}.interface"),
                "The image is not imported",
                detail,
            );
        }
    }
}

/// The copy, which is on the source's node if Proxmox cannot put it on the wanted one directly.
pub async fn make(
    pve: &Proxmox,
    apply: &Apply,
    source: &Source,
    marker: Option<&Marker>,
) -> Result<Guest, Remains> {
    if let Some(refusal) = foresee(source, &apply.config, false)?.refusals.pop() {
        return Err(refusal.into());
    }
    let planned = &apply.planned;
    let claim = Claim::of_plan(Kind::Qemu, planned, marker);
    pve.clone_guest(
        &source.guest,
        planned,
        claim,
        ("name", planned["name"].filled()),
    )
    .await
}
