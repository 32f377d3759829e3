//! What has changed outside Terraform and cannot be undone stays in the plan, with a warning. The
//! same difference is refused when it comes from an edit of the configuration.

use pve::guest::Guest;
use tfplugin::{Diagnostic, Plan, Value};

use super::drive::Drive;
use super::volumes::{self, Wanted};
use crate::proxmox::guest::settings::Record;

/// Returns the warnings and the refusals.
pub fn hold(plan: &mut Plan, record: &Record, guest: &Guest) -> Vec<Diagnostic> {
    let (planned, prior) = (plan.planned.clone(), plan.prior.clone());
    let mut findings = Vec::new();
    for drive in volumes::wanted(&prior, &planned)
        .iter()
        .filter(|drive| !drive.prior.is_null())
    {
        let position = plan.config["disk"]
            .items()
            .iter()
            .position(|disk| disk["interface"].text() == drive.slot);
        let at = position.map_or(drive.path.clone(), |index| format!("disk.{index}"));
        let renamed = is_former_name(drive, record, guest, &prior);
        let same_volume =
            renamed || drive.block.get("path_in_datastore") == drive.prior.get("path_in_datastore");
        let held = [
            ("path_in_datastore", renamed.then_some(None)),
            (
                "size",
                oversized(drive, record, guest)
                    .filter(|_| same_volume)
                    .map(Some),
            ),
            (
                "file_format",
                raw_only(drive, record).filter(|_| same_volume).map(Some),
            ),
        ];
        for (field, finding) in held {
            if let Some(finding) = finding
                && let Some(value) = plan.planned.at_mut(&format!("{}.{field}", drive.path))
            {
                *value = drive.prior.get(field).clone();
                findings.extend(finding.map(|finding| finding.at(format!("{at}.{field}"))));
            }
        }
    }
    findings
}

/// A generated configuration names each volume, and a move or a migration renames it. A name in
/// the VM's own range that it no longer has is not a request to attach something else.
fn is_former_name(drive: &Wanted, record: &Record, guest: &Guest, prior: &Value) -> bool {
    let path = drive.block.get("path_in_datastore");
    let volume = format!("{}:{path}", drive.block.get("datastore_id"));
    let is_lost = Drive::parse(&volume).belongs_to(guest.vmid)
        && !prior["volumes"].strings().any(|held| held == volume);
    path.filled().is_some()
        && (is_lost || *path == record.baseline(&format!("{}.path_in_datastore", drive.name)))
}

fn oversized(drive: &Wanted, record: &Record, guest: &Guest) -> Option<Diagnostic> {
    let (slot, size) = (drive.slot, drive.block.get("size").as_int()?);
    let actual = drive
        .prior
        .get("size")
        .as_int()
        .filter(|actual| *actual > size)?;
    Some(
        if record
            .baseline(&format!("{}.size", drive.name))
            .as_int()
            .is_none_or(|applied| size < applied)
        {
            let detail = format!(
                "{slot} of {guest} has {actual} GiB, and Proxmox cannot shrink a disk. Set `size` to {actual} or more, or add a smaller disk and copy the data in the guest."
            );
            Diagnostic::error("A disk cannot shrink", detail)
        } else {
            let detail = format!(
                "{slot} of {guest} has {actual} GiB, more than the {size} in the configuration, and stays so. Set `size = {actual}` to accept that."
            );
            Diagnostic::warning("A disk is larger than configured", detail)
        },
    )
}

fn raw_only(drive: &Wanted, record: &Record) -> Option<Diagnostic> {
    let present =
        Drive::at(&record.options, drive.slot).filter(|present| !present.can_change_format())?;
    let format = drive.block.get("file_format").filled().filter(|format| {
        *format != present.format()
            && drive.block.get("datastore_id") == drive.prior.get("datastore_id")
    })?;
    let detail = format!(
        "{} is on a storage that has no {format} images, and stays raw. Remove `file_format`.",
        present.volume()
    );
    Some(Diagnostic::warning(
        "The storage has no such format",
        detail,
    ))
}
