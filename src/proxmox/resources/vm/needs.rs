//! What a planned change to a VM needs from the cluster.

use super::clone::Source;
use super::job::QM;
use super::steps::{Step, Work};
use super::warnings::names;
use crate::framework::{Diagnostics, Plan, Value};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs};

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
    let mut needs = Needs::default();
    privileges(plan, work, source, &mut needs);
    if let Some(node) = plan.planned["node_name"].filled() {
        infrastructure(plan, work, node, &mut needs);
    }
    pve.check(needs, findings).await;

    let over_ssh = work.steps.iter().find_map(|step| {
        if let Step::Import { slot, .. } = step {
            Some(slot)
        } else {
            None
        }
    });
    if let (Some(slot), Some(node), false) = (
        over_ssh,
        plan.planned["node_name"].filled(),
        pve.api.is_root(),
    ) {
        let index = plan.config["disk"]
            .items()
            .iter()
            .position(|disk| disk["interface"].text() == slot)
            .unwrap_or(0);
        pve.check_ssh_command(&format!("disk.{index}.file_id"), node, &[QM], findings)
            .await;
    }
}

fn privileges(plan: &Plan, work: &Work, source: Option<&Source>, needs: &mut Needs) {
    let (planned, prior) = (&plan.planned, &plan.prior);
    let changed = |name: &str| planned[name] != prior[name];
    for change in work.changes.iter().filter(|change| change.needs_root) {
        needs.root(
            &change.path,
            format!("change {}", names(std::iter::once(change))),
        );
    }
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
    }
    if let Some(pool) = planned["pool_id"].filled().filter(|_| changed("pool_id")) {
        needs.add("pool_id", Need::Pool(pool.to_owned()));
        if !plan.creates() {
            needs.privilege("pool_id", format!("/pool/{pool}"), "Pool.Allocate");
        }
    }
    // Rights on the guest may come through its pool, so nothing is certain until both are known.
    if !plan.config["vm_id"].is_known() || !planned["pool_id"].is_known() {
        return;
    }
    let mut paths = vec![
        planned["vm_id"]
            .as_int()
            .map_or("/vms".into(), |vmid| format!("/vms/{vmid}")),
    ];
    paths.extend(
        planned["pool_id"]
            .filled()
            .map(|pool| format!("/pool/{pool}")),
    );
    let mut on_guest = |at: &str, any_of: &[&'static str]| {
        needs.add(
            at,
            Need::Privilege {
                paths: paths.clone(),
                any_of: any_of.to_vec(),
            },
        )
    };
    let from_nothing = plan.creates() && planned["clone"].is_empty();
    if plan.creates() {
        on_guest("node_name", &["VM.Allocate"]);
        on_guest("node_name", &["VM.Audit"]);
    }
    // A create checks no privilege for the drives themselves.
    let is_drive = |name: &str| {
        name == "initialization.0"
            || ["disk", "cdrom", "efi_disk", "tpm_state"]
                .iter()
                .any(|block| name.starts_with(block))
    };
    for change in work
        .changes
        .iter()
        .filter(|change| !change.privileges.is_empty() && !change.needs_root)
    {
        if !(from_nothing && is_drive(&change.name)) {
            on_guest(
                if plan.config.at(&change.path).is_null() {
                    "node_name"
                } else {
                    &change.path
                },
                change.privileges,
            );
        }
    }
    for step in &work.steps {
        match step {
            Step::Move { .. } | Step::Grow { .. } => on_guest("disk", &["VM.Config.Disk"]),
            Step::MakeTemplate => on_guest("template", &["VM.Allocate"]),
            _ => {}
        }
    }
    let runs = planned["started"].is_true() && !planned["template"].is_true();
    let restarts =
        runs && planned["reboot_after_update"].is_true() && work.restarts().next().is_some();
    if restarts || (runs != prior["started"].is_true() && !prior["template"].is_true()) {
        on_guest("started", &["VM.PowerMgmt"]);
    }
    if !plan.creates() && changed("node_name") {
        on_guest("node_name", &["VM.Migrate"]);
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
    let images =
        (0..planned["disk"].items().len()).map(|index| format!("disk.{index}.import_from"));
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
        if let Some((storage, _)) = file.and_then(|id| id.split_once(':')) {
            needs.storage(&path, node, storage, "");
        }
    }
    if work
        .changes
        .iter()
        .any(|change| change.name == "cdrom.0.file_id")
        && matches!(planned.at("cdrom.0.file_id").as_str(), Some("" | "cdrom"))
    {
        needs.privilege("cdrom", "/", "Sys.Console");
    }
    let bridges = |object: &Value| -> Vec<String> {
        let devices = object["network_device"]
            .items()
            .iter()
            .filter(|device| device["enabled"].is_true());
        devices
            .filter_map(|device| device["bridge"].filled().map(str::to_owned))
            .collect()
    };
    for bridge in bridges(planned)
        .into_iter()
        .filter(|bridge| moves || !bridges(prior).contains(bridge))
    {
        needs.add(
            "network_device",
            Need::Bridge {
                node: node.to_owned(),
                bridge,
            },
        );
    }
}
