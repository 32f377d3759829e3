//! What a planned change to a container needs from the cluster.

use tfplugin::{Diagnostics, Plan};

use super::blocks::OPTIONS;
use super::idmap;
use super::intent::ARCHIVE;
use super::steps::{Step, Work};
use super::volume::storage_of;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs, likely_vmid};
use crate::proxmox::guest::rights::{POWER, Right, TEMPLATE, guest_needs};

pub async fn check(pve: &Proxmox, plan: &Plan, work: &Work, findings: &mut Diagnostics) {
    let planned = &plan.planned;
    let mut needs = Needs::default();
    guest_needs(plan, &work.changes, &further_rights(plan, work), &mut needs);
    if let Some(source) = planned
        .at("clone.0.vm_id")
        .as_int()
        .filter(|_| plan.creates())
    {
        needs.privilege("clone", format!("/vms/{source}"), "VM.Clone");
    }
    let unpacks_privileged =
        plan.creates() && planned["clone"].is_empty() && planned["unprivileged"].is_empty();
    if unpacks_privileged
        && pve
            .cluster
            .release()
            .await
            .is_ok_and(|(major, _)| major >= 9)
    {
        let purpose =
            "for a privileged container. Unless you need one, set `unprivileged = true` instead";
        needs.add_for("unprivileged", purpose, Need::privilege("/", "Sys.Modify"));
    }
    let node = planned["node_name"].filled();
    if let Some(node) = node {
        infrastructure(plan, work, node, &mut needs);
    }
    pve.check(needs, findings).await;
    if let Some(node) =
        node.filter(|_| work.steps.contains(&Step::MapIds) && !planned["idmap"].is_unknown())
    {
        let command = idmap::command(likely_vmid(plan), &planned["idmap"]);
        let argv: Vec<&str> = command.iter().map(String::as_str).collect();
        pve.check_ssh_command("idmap", node, &argv, findings).await;
    }
}

fn further_rights(plan: &Plan, work: &Work) -> Vec<Right<'static>> {
    let (planned, prior) = (&plan.planned, &plan.prior);
    let mut rights: Vec<Right> = Vec::new();
    // A create writes a description, and Proxmox checks a resize as if it set an option.
    if plan.creates()
        || work
            .steps
            .iter()
            .any(|step| matches!(step, Step::Grow { .. }))
    {
        rights.push((
            "node_name",
            "to make a container, or to grow its `disk` or a `mount_point`",
            OPTIONS,
        ));
    }
    if work.steps.contains(&Step::MakeTemplate) {
        rights.push(TEMPLATE);
    }
    let runs = planned["started"].is_true() && !planned["template"].is_true();
    let restarts =
        runs && (work.restarts().next().is_some() || planned["node_name"] != prior["node_name"]);
    if restarts || (runs != prior["started"].is_true() && !prior["template"].is_true()) {
        rights.push(POWER);
    }
    rights
}

fn infrastructure(plan: &Plan, work: &Work, node: &str, needs: &mut Needs) {
    let (planned, prior) = (&plan.planned, &plan.prior);
    let moves = planned["node_name"] != prior["node_name"];
    if moves {
        needs.node("node_name", node);
    }
    let new = |path: &str| {
        planned
            .at(path)
            .filled()
            .filter(|_| planned.at(path) != prior.at(path))
    };
    let cloned_to = new("clone.0.datastore_id")
        .filter(|_| plan.creates())
        .map(|storage| ("clone.0.datastore_id".to_owned(), storage.to_owned()));
    for (at, storage) in work.allocations.iter().chain(&cloned_to) {
        needs.storage(at, node, storage, "rootdir");
        needs.privilege(at, format!("/storage/{storage}"), "Datastore.AllocateSpace");
    }
    // Proxmox uses a file that is there whatever content its storage allows.
    for path in [ARCHIVE, "hook_script_file_id"] {
        if let Some(storage) = new(path)
            .and_then(storage_of)
            .filter(|_| path != ARCHIVE || planned["clone"].is_empty())
        {
            needs.storage(path, node, storage, "");
            needs.file(path, node, planned.at(path).text());
        }
    }
    needs.bridges("network_interface", node, plan, |_| true);
}
