//! What a planned change to a container needs from the cluster, beyond what any guest's does.

use tfplugin::Plan;

use super::blocks::OPTIONS;
use super::intent::ARCHIVE;
use super::{idmap, raw};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, likely_vmid};
use crate::proxmox::guest::needs::Demands;
use crate::proxmox::guest::work::{Step, Work};

pub async fn of(pve: &Proxmox, plan: &Plan, work: &Work) -> Demands {
    let planned = &plan.planned;
    let mut demands = Demands::default();
    let unpacks = !crate::proxmox::guest::cloning::inherits(planned);
    if plan.creates()
        && unpacks
        && planned["unprivileged"].is_empty()
        && pve
            .cluster
            .release()
            .await
            .is_ok_and(|(major, _)| major >= 9)
    {
        let purpose =
            "for a privileged container. Unless you need one, set `unprivileged = true` instead";
        let need = Need::privilege("/", "Sys.Modify");
        demands.needs.add_for("unprivileged", purpose, need);
    }
    // A create writes a description, and Proxmox checks a resize as if it set an option.
    let grows = |step: &Step| matches!(step, Step::Grow { .. });
    if plan.creates() || work.steps.iter().any(grows) {
        let purpose = "to make a container, or to grow its `disk` or a `mount_point`";
        demands.rights.push(("node_name", purpose, OPTIONS));
    }
    demands.files.extend(unpacks.then(|| ARCHIVE.into()));
    demands.files.push("hook_script_file_id".into());
    if work.steps.contains(&Step::MapIds) && !planned["idmap"].is_unknown() {
        let command = idmap::command(likely_vmid(plan), &planned["idmap"]);
        demands.commands.push(("idmap".into(), command));
    }
    if work.steps.contains(&Step::WriteRaw) && !planned[raw::BLOCK].is_unknown() {
        let command = raw::command(
            likely_vmid(plan),
            &plan.prior[raw::BLOCK],
            &planned[raw::BLOCK],
        );
        demands.commands.push((raw::BLOCK.into(), command));
    }
    demands
}
