//! Copying a template or another VM.

use pve::api::Options;
use tfplugin::{Apply, Diagnostic, Value};

use super::blocks::ATTRIBUTES;
use super::drive::{self, Drive, Use};
use super::steps::decide;
use super::{Job, intent, password, volumes};
use crate::proxmox::guest::cloning::{Source, inheritance};
use crate::proxmox::guest::settings::{Origin, Record, merge};
use crate::proxmox::guest::work::{Situation, Work};

/// What a copy will need doing to it, as far as the source tells.
pub fn foresee(source: &Source, config: &Value) -> Result<Work, Diagnostic> {
    let Some(options) = &source.options else {
        return Ok(Work::default());
    };
    let mut record = Record::default();
    record.options = options.clone();
    record.options.remove("template");
    let wanted = merge(&ATTRIBUTES, config, &Value::Null, &record, Origin::Guest);
    let wanted = password::with_secret(&wanted, &Value::Null, config);
    let situation = Situation::foreseen(&record.options, source.guest.vmid);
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
    work.warnings = unused_images(config, options);
    Ok(work)
}

/// The first disk of another bus is most often meant to be the template's. One with a later
/// number, or on the same bus, is a data disk.
pub fn missed_disk(config: &Value, inherited: &Options) -> Option<Diagnostic> {
    let declared = config["disk"].items();
    let is_disk = |slot: &&str| drive::use_of(inherited, slot) == Some(Use::Disk);
    let slots = Vec::from_iter(inherited.iter().map(|(slot, _)| slot).filter(is_disk));
    let bus = |slot: &str| {
        slot.trim_end_matches(|it: char| it.is_ascii_digit())
            .to_owned()
    };
    let may_be_inherited = |disk: &Value| {
        disk["interface"]
            .filled()
            .is_none_or(|it| slots.contains(&it))
    };
    if config["clone"].is_empty() || declared.iter().any(may_be_inherited) {
        return None;
    }
    let index = declared.iter().position(|disk| {
        let slot = disk["interface"].text();
        slot == bus(slot) + "0"
            && slots.iter().all(|it| bus(it) != bus(slot))
            && ["file_id", "import_from", "path_in_datastore"]
                .iter()
                .all(|it| disk[*it].is_empty())
    })?;
    let (slot, held) = (&declared[index]["interface"], slots.first()?);
    let detail = format!(
        "The template has its disk at {held}, so the clone keeps that one as it is, and {slot} is a second, empty disk. \
         To grow or change the template's disk, write `interface = \"{held}\"`. If you mean to have both, a `disk` block for {held} ends this warning."
    );
    let warning = Diagnostic::warning(format!("The template has no {slot}"), detail);
    Some(warning.at(format!("disk.{index}.interface")))
}

fn unused_images(config: &Value, inherited: &Options) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (index, disk) in config["disk"].items().iter().enumerate() {
        let slot = disk["interface"].text();
        if !config["restore"].is_empty() && disk["reimage"].is_true() {
            let detail = "It comes from the backup, whichever image that was made from. `import_from` is only recorded, and the next one swaps the disk.";
            warnings.push(Diagnostic::warning(
                format!("{slot} is not made from its image"),
                detail,
            ));
        }
        if !config["clone"].is_empty()
            && drive::use_of(inherited, slot) == Some(Use::Disk)
            && !(disk["file_id"].is_empty() && disk["import_from"].is_empty())
        {
            let detail = format!(
                "The clone inherits a disk at {slot}, and keeps it. Choose another `interface` for the image."
            );
            let warning = Diagnostic::warning("The image is not imported", detail);
            warnings.push(warning.at(format!("disk.{index}.interface")));
        }
    }
    warnings
}

/// Resolves what the plan left to the template.
pub fn take_over(job: &mut Job<'_>, apply: &mut Apply, source: &Source) {
    let config = &apply.config;
    apply
        .diagnostics
        .extend(unused_images(config, &job.found.options));
    job.record.options = inheritance(Some(source), &job.found.options);
    let resolved = merge(
        &ATTRIBUTES,
        config,
        &Value::Null,
        &job.record,
        Origin::Guest,
    );
    job.aim_at(intent::goal(&resolved, apply, &job.found.options));
    // Inherited, these follow the VM: a move changes name and format, and a new drive may join the order.
    let drives = volumes::wanted(&Value::Null, &resolved);
    let paths = drives.iter().flat_map(|drive| {
        let fields = ["path_in_datastore", "file_format"].into_iter();
        (fields.filter(|field| drive.block.has(field)))
            .map(|field| format!("{}.{field}", drive.path))
    });
    for path in paths
        .chain(["boot_order".into()])
        .filter(|path| config.at(path).is_empty())
    {
        if let Some(inherited) = job.wanted.at_mut(&path) {
            *inherited = Value::Unknown;
        }
    }
}
