//! What a planned change to a VM needs from the cluster.

use pve::ssh::{PVESM, QM};
use tfplugin::{Diagnostics, Plan, Value};

use super::drive::{self, Drive, Use};
use super::work::{Step, Work};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs, likely_vmid};
use crate::proxmox::guest::cloning::Source;
use crate::proxmox::guest::rights::{POWER, Right, TEMPLATE, guest_needs};

const SNIPPETS: [&str; 4] = [
    "user_data_file_id",
    "vendor_data_file_id",
    "network_data_file_id",
    "meta_data_file_id",
];

pub async fn check(
    pve: &Proxmox,
    plan: &Plan,
    work: &Work,
    source: Option<&Source>,
    findings: &mut Diagnostics,
) {
    check_keys(plan, findings);
    let mut needs = Needs::default();
    privileges(plan, work, source, &mut needs);
    if let Some(node) = plan.planned["node_name"].filled() {
        infrastructure(plan, work, node, &mut needs);
    }
    pve.check(needs, findings).await;

    let over_ssh = work.steps.iter().find_map(|step| {
        if let Step::Import { slot, image, drive } = step {
            Some((slot, image, drive))
        } else {
            None
        }
    });
    if let (Some((slot, image, drive)), Some(node), false) = (
        over_ssh,
        plan.planned["node_name"].filled(),
        pve.api.is_root(),
    ) {
        let index = plan.config["disk"]
            .items()
            .iter()
            .position(|disk| disk["interface"].text() == slot)
            .unwrap_or(0);
        let (at, vmid) = (
            format!("disk.{index}.file_id"),
            likely_vmid(plan).to_string(),
        );
        let (option, drive) = (format!("--{slot}"), format!("{drive},import-from={image}"));
        for argv in [
            &[QM, "set", &vmid, &option, &drive][..],
            &[PVESM, "path", image],
        ] {
            pve.check_ssh_command(&at, node, argv, findings).await;
        }
    }
}

fn privileges(plan: &Plan, work: &Work, source: Option<&Source>, needs: &mut Needs) {
    let (planned, prior) = (&plan.planned, &plan.prior);
    let changed = |name: &str| planned[name] != prior[name];
    if work
        .changes
        .iter()
        .any(|change| change.name.starts_with("startup"))
    {
        needs.privilege("startup", "/", "Sys.Modify");
    }
    for (block, kind) in [("hostpci", "pci"), ("usb", "usb"), ("virtiofs", "dir")]
        .into_iter()
        .filter(|(block, _)| changed(block))
    {
        for mapping in planned[block]
            .items()
            .iter()
            .filter_map(|device| device["mapping"].filled())
        {
            needs.privilege(block, format!("/mapping/{kind}/{mapping}"), "Mapping.Use");
        }
    }
    if let Some(source) = source {
        needs.privilege("clone", format!("/vms/{}", source.guest.vmid), "VM.Clone");
        inherited(planned, source, needs);
    }
    // A create checks no privilege for the drives themselves.
    let from_nothing = plan.creates() && planned["clone"].is_empty();
    let is_drive = |name: &str| {
        name == "initialization.0"
            || ["disk", "cdrom", "efi_disk", "tpm_state"]
                .iter()
                .any(|block| name.starts_with(block))
    };
    let changes: Vec<_> = work
        .changes
        .iter()
        .filter(|change| !(from_nothing && is_drive(&change.name)))
        .cloned()
        .collect();
    let mut further: Vec<Right> = Vec::new();
    for step in &work.steps {
        match step {
            Step::Move { .. } | Step::Grow { .. } => {
                further.push(("disk", "to move or grow a `disk`", &["VM.Config.Disk"]))
            }
            Step::MakeTemplate => further.push(TEMPLATE),
            _ => {}
        }
    }
    let runs = planned["started"].is_true() && !planned["template"].is_true();
    let restarts =
        runs && planned["reboot_after_update"].is_true() && work.restarts().next().is_some();
    if restarts || (runs != prior["started"].is_true() && !prior["template"].is_true()) {
        further.push(POWER);
    }
    guest_needs(plan, &changes, &further, needs);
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

/// Checked at plan and not at validation, where bpg lets a module's placeholder pass.
fn check_keys(plan: &Plan, findings: &mut Diagnostics) {
    let path = "initialization.0.user_account.0.keys";
    let keys = plan.planned.at(path);
    let lines = keys
        .strings()
        .flat_map(str::lines)
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    // The encoding of every kind of key starts with the length of its name.
    if keys != plan.prior.at(path)
        && lines
            .into_iter()
            .any(|line| !line.split_whitespace().any(|word| word.starts_with("AAAA")))
    {
        findings.error(path, "Invalid keys", "Each line must be a public key in OpenSSH's form, such as `ssh-ed25519 AAAA… comment`.");
    }
}

fn infrastructure(plan: &Plan, work: &Work, node: &str, needs: &mut Needs) {
    let (planned, prior) = (&plan.planned, &plan.prior);
    let moves = planned["node_name"] != prior["node_name"];
    if moves {
        needs.node("node_name", node);
    }
    let cloned_to = plan.creates().then(|| {
        (
            "clone.0".to_owned(),
            planned.at("clone.0.datastore_id").clone(),
        )
    });
    for (path, storage) in work.allocations.iter().chain(&cloned_to) {
        let Some(storage) = storage.filled() else {
            continue;
        };
        let at = format!("{path}.datastore_id");
        needs.storage(&at, node, storage, "images");
        if !path.starts_with("initialization") {
            needs.privilege(
                &at,
                format!("/storage/{storage}"),
                "Datastore.AllocateSpace",
            );
        }
    }
    let snippets = SNIPPETS.map(|name| format!("initialization.0.{name}"));
    let images = (0..planned["disk"].items().len())
        .flat_map(|index| ["import_from", "file_id"].map(|name| format!("disk.{index}.{name}")));
    for path in snippets
        .into_iter()
        .chain(images)
        .chain(["cdrom.0.file_id".into(), "hook_script_file_id".into()])
    {
        let file = planned
            .at(&path)
            .filled()
            .filter(|_| planned.at(&path) != prior.at(&path));
        // Proxmox uses a file that is there whatever content its storage allows.
        if let Some(id) = file
            && let Some((storage, _)) = id.split_once(':')
        {
            needs.storage(&path, node, storage, "");
            needs.file(&path, node, id);
        }
    }
    if work
        .changes
        .iter()
        .any(|change| change.name == "cdrom.0.file_id")
        && matches!(planned.at("cdrom.0.file_id").as_str(), Some("" | "cdrom"))
    {
        let purpose = "for `cdrom`, which without an image in `file_id` is the host's own drive. \
            For an empty drive, set `file_id = \"none\"` instead";
        needs.add_for("cdrom", purpose, Need::privilege("/", "Sys.Console"));
    }
    needs.bridges("network_device", node, plan, |device| {
        device["enabled"].is_true()
    });
}
