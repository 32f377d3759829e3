//! What a planned change to a VM needs from the cluster, beyond what any guest's does.

use pve::ssh::{PVESM, QM};
use tfplugin::{Plan, Value};

use super::drive::{self, Drive, Use};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs, likely_vmid};
use crate::proxmox::guest::cloning::{Source, inherits};
use crate::proxmox::guest::needs::{Demands, Right};
use crate::proxmox::guest::work::{Step, Work};

const RESHAPE: Right = ("disk", "to move or grow a `disk`", &["VM.Config.Disk"]);

const SNIPPETS: [&str; 4] = [
    "user_data_file_id",
    "vendor_data_file_id",
    "network_data_file_id",
    "meta_data_file_id",
];

pub fn of(pve: &Proxmox, plan: &Plan, work: &Work, source: Option<&Source>) -> Demands {
    let mut needs = Needs::default();
    privileges(plan, work, &mut needs);
    if plan.creates() && !inherits(&plan.config) {
        formats(&plan.planned, &mut needs);
    }
    if let Some(source) = source {
        inherited(&plan.planned, source, &mut needs);
    }
    let reshapes = |step: &Step| matches!(step, Step::Move { .. } | Step::Grow { .. });
    Demands {
        needs,
        rights: Vec::from_iter(work.steps.iter().any(reshapes).then_some(RESHAPE)),
        files: files(&plan.planned),
        commands: match pve.api.is_root() {
            true => Vec::new(),
            false => import_commands(plan, work).unwrap_or_default(),
        },
    }
}

/// Those that are not on the VM itself.
fn privileges(plan: &Plan, work: &Work, needs: &mut Needs) {
    let (planned, changes) = (&plan.planned, &work.changes);
    if changes.iter().any(|change| change.attribute() == "startup") {
        needs.privilege("startup", "/", "Sys.Modify");
    }
    for (block, kind) in [("hostpci", "pci"), ("usb", "usb"), ("virtiofs", "dir")]
        .into_iter()
        .filter(|(block, _)| planned[*block] != plan.prior[*block])
    {
        for mapping in planned[block]
            .items()
            .iter()
            .filter_map(|device| device["mapping"].filled())
        {
            needs.privilege(block, format!("/mapping/{kind}/{mapping}"), "Mapping.Use");
            if planned["started"].is_true() && !planned["template"].is_true() {
                let name = mapping.to_owned();
                needs.add(block, Need::Mapping { kind, name });
            }
        }
    }
    if changes.iter().any(|change| {
        change.attribute().ends_with("cdrom")
            && change.path.ends_with(".file_id")
            && matches!(planned.at(&change.path).as_str(), Some("" | "cdrom"))
    }) {
        let purpose = "for `cdrom`, which without an image in `file_id` is the host's own drive. \
            For an empty drive, set `file_id = \"none\"` instead";
        needs.add_for("cdrom", purpose, Need::privilege("/", "Sys.Console"));
    }
}

/// For an image or a copy, a storage falls back to its own format.
fn formats(planned: &Value, needs: &mut Needs) {
    for (index, disk) in planned["disk"].items().iter().enumerate() {
        let is_blank = ["import_from", "file_id"]
            .iter()
            .all(|it| disk[*it].is_known() && disk[*it].is_empty())
            && disk["path_in_datastore"].filled().is_none();
        let given = [
            &planned["node_name"],
            &disk["datastore_id"],
            &disk["file_format"],
        ];
        if let ([Some(node), Some(storage), Some(format)], true) =
            (given.map(|it| it.filled().map(str::to_owned)), is_blank)
        {
            needs.add(
                &format!("disk.{index}.file_format"),
                Need::Format {
                    node,
                    storage,
                    format,
                },
            );
        }
    }
}

/// Proxmox checks a copy's disks and devices as the source has them, before any is changed.
fn inherited(planned: &Value, source: &Source, needs: &mut Needs) {
    let Some(options) = &source.options else {
        return;
    };
    for (key, value) in options.iter() {
        let device = options.properties(key);
        let kind = key.trim_end_matches(|c: char| c.is_ascii_digit());
        if drive::holds(key, value) == Some(Use::Disk)
            && planned.at("clone.0.datastore_id").is_empty()
        {
            let storage = Drive::parse(value).storage().to_owned();
            if !storage.is_empty() {
                let need =
                    Need::privilege(format!("/storage/{storage}"), "Datastore.AllocateSpace");
                let purpose = format!(
                    "to copy the template's {key} there, unless `clone.datastore_id` names another storage"
                );
                needs.add_for("clone", purpose, need);
            }
        } else if let ("net", Some(bridge)) = (kind, device.get("bridge")) {
            needs.add(
                "clone",
                Need::Bridge {
                    node: source.guest.node.clone(),
                    bridge: bridge.to_owned(),
                },
            );
        } else if let ("hostpci" | "usb", Some(mapping)) = (kind, device.get("mapping")) {
            let kind = kind.trim_start_matches("host");
            let need = Need::privilege(format!("/mapping/{kind}/{mapping}"), "Mapping.Use");
            needs.add_for(
                "clone",
                format!("to `clone` a template that has {key}"),
                need,
            );
        }
    }
}

fn files(planned: &Value) -> Vec<String> {
    let snippets = SNIPPETS.map(|name| format!("initialization.0.{name}"));
    let images = (0..planned["disk"].items().len())
        .flat_map(|index| ["import_from", "file_id"].map(|name| format!("disk.{index}.{name}")));
    snippets
        .into_iter()
        .chain(images)
        .chain(
            (0..planned["extra_cdrom"].items().len()).map(|it| format!("extra_cdrom.{it}.file_id")),
        )
        .chain(["cdrom.0.file_id".into(), "hook_script_file_id".into()])
        .collect()
}

/// Those of the first image that is imported by its path.
fn import_commands(plan: &Plan, work: &Work) -> Option<Vec<(String, Vec<String>)>> {
    let (slot, image, drive) = work.steps.iter().find_map(|step| match step {
        Step::Import { slot, image, drive } => Some((slot, image, drive)),
        _ => None,
    })?;
    let mut disks = plan.config["disk"].items().iter();
    let index = disks.position(|disk| disk["interface"].text() == slot);
    let at = format!("disk.{}.file_id", index.unwrap_or(0));
    let (vmid, option) = (likely_vmid(plan).to_string(), format!("--{slot}"));
    let drive = format!("{drive},import-from={image}");
    let command = |argv: &[&str]| {
        (
            at.clone(),
            argv.iter().map(|word| word.to_string()).collect(),
        )
    };
    Some(vec![
        command(&[QM, "set", &vmid, &option, &drive]),
        command(&[PVESM, "path", image]),
    ])
}
