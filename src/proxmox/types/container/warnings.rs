//! What a plan tells the user beyond the diff.

use pve::guest::Guest;
use tfplugin::{Plan, Value};

use super::intent::{ACCOUNT, is_blank};
use super::steps::Work;
use super::volume::Volume;
use crate::proxmox::guest::announce::{names, warn_of_loss};
use crate::proxmox::guest::settings::Record;

/// `fate` is "destroyed" or "replaced".
pub fn of_loss(plan: &mut Plan, guest: &Guest, fate: &str) {
    let prior = &plan.prior;
    let blocks = prior["disk"]
        .items()
        .iter()
        .chain(prior["mount_point"].items());
    let declared = blocks.map(|block| Volume {
        id: block["path_in_datastore"].to_string(),
        mebibytes: 0,
    });
    let volumes: Vec<String> = match prior["volumes"] {
        Value::Null => declared
            .filter(|volume| volume.belongs_to(guest.vmid))
            .map(|volume| volume.id)
            .collect(),
        _ => prior["volumes"].strings().map(str::to_owned).collect(),
    };
    warn_of_loss(plan, guest, fate, &volumes);
}

/// Returns whether the container will be restarted.
pub fn of_update(
    plan: &mut Plan,
    record: &Record,
    guest: &Guest,
    work: &Work,
    migrates: bool,
) -> bool {
    of_mounts(plan, guest, work);
    of_creation_settings(plan, guest);
    let causes = match names(work.restarts()) {
        _ if migrates => "`node_name`".into(),
        causes if causes.is_empty() && record.restart_owed => {
            "its options that the last apply left pending".into()
        }
        causes => causes,
    };
    let converts = plan.planned["template"].is_true();
    let restarts =
        record.running && !plan.planned["started"].is_empty() && !converts && !causes.is_empty();
    if restarts {
        let detail = format!("The change to {causes} takes effect only through a restart.");
        plan.diagnostics
            .warn("", format!("{} will be restarted", guest.title()), detail);
    } else if record.running && converts {
        plan.diagnostics.warn(
            "template",
            format!("{} will be shut down", guest.title()),
            "Only a stopped container becomes a template.",
        );
    }
    restarts
}

fn of_mounts(plan: &mut Plan, guest: &Guest, work: &Work) {
    if plan.planned["mount_point"].is_unknown() && !plan.prior["mount_point"].is_empty() {
        let detail = format!(
            "The mount points of {guest} are known only after apply. A declared one that is no longer among them will be detached, and its data kept."
        );
        plan.diagnostics
            .warn("mount_point", "Mount points may be detached", detail);
    }
    for (path, id) in &work.detached {
        let fate = match (Volume {
            id: id.clone(),
            mebibytes: 0,
        })
        .belongs_to(guest.vmid)
        {
            true => {
                "It stays with the container as an `unusedN` volume until it is removed there, or the container is destroyed."
            }
            false => "It stays with its owner.",
        };
        plan.diagnostics.warn(
            "",
            format!("{path} will be detached from {guest}"),
            format!("The data on {id} is kept. {fate}"),
        );
    }
    for (from, to) in &work.renames {
        let detail = format!(
            "The volume at {from} will appear at {to}, with its data. For an empty one instead, remove the old `mount_point` in an apply of its own."
        );
        plan.diagnostics.warn(
            "",
            format!("{from} of {guest} will be mounted at {to}"),
            detail,
        );
    }
}

/// These say how the container was made, and it is not made again for them.
fn of_creation_settings(plan: &mut Plan, guest: &Guest) {
    let fields = ["clone.0.datastore_id", "clone.0.full"].into_iter();
    let mut edited: Vec<&str> = fields
        .filter(|path| {
            !plan.planned["clone"].is_empty() && plan.planned.at(path) != plan.prior.at(path)
        })
        .collect();
    if !is_blank(plan.config.at(ACCOUNT)) && is_blank(plan.prior.at(ACCOUNT)) {
        edited.push(ACCOUNT);
    }
    for path in edited {
        let detail = format!(
            "`{}` is used only when a container is made, so {guest} stays as it is. To make it anew, apply with -replace.",
            path.replace(".0", "")
        );
        plan.diagnostics
            .warn(path, "The setting takes effect at the next create", detail);
    }
}
