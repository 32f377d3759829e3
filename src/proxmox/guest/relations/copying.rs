//! What a template's volumes do to a clone of it on another node.

use anyhow::Result;
use pve::cluster::lists_storage;
use pve::guest::{Kind, Reference};
use tfplugin::{Diagnostic, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::{PlannedStorage, SWITCH};
use crate::proxmox::guest::cloning::Source;

/// Proxmox copies from a local storage only on its own node, and the copy then has to migrate.
pub async fn obstacles_to_clone(
    pve: &Proxmox,
    source: &Source,
    planned: &Value,
) -> Result<Vec<Diagnostic>> {
    let (template, block) = (&source.guest, &planned["clone"][0]);
    let node = planned["node_name"].text();
    let Some(options) = source.options.as_ref().filter(|_| node != template.node) else {
        return Ok(Vec::new());
    };
    // A node that is missing or offline is reported as that.
    let Ok(there) = pve.cluster.storages(node).await else {
        return Ok(Vec::new());
    };
    let here = pve.cluster.storages(&template.node).await?;
    let is_linked = block["full"].as_bool() == Some(false) && options.is_template();
    let mut refusals = Vec::new();
    for reference in Reference::all_in(options) {
        let storage = (here.iter()).find(|it| Some(it.id.as_str()) == reference.id().storage);
        let Some(storage) = storage.filter(|_| reference.is_attached() && !reference.is_medium)
        else {
            continue;
        };
        let (id, volume) = (&storage.id, &reference.volume);
        // A thin snapshot of a volume does not name its origin, and migrates like any other.
        let names_base = template.kind == Kind::Qemu && storage.kind != "lvmthin";
        let is_missing = block["datastore_id"].is_empty()
            && !lists_storage(&there, id)
            && !PlannedStorage::reaches(id, node)
            && planned["disk"].is_empty();
        let (summary, detail) = if is_missing {
            let detail = format!(
                "The template has {volume}, and {id} is not enabled on {node}. Name another storage in `clone.datastore_id`, with `clone.full = true`."
            );
            (
                format!("A clone of {template} needs storage {id} on {node}"),
                detail,
            )
        } else if is_linked && names_base && !storage.is_shared {
            let detail = format!(
                "It would rest on {volume}, which is local to that node. Set `clone.full = true`, or keep the template on shared storage."
            );
            (
                format!(
                    "A linked clone of {template} cannot leave {}",
                    template.node
                ),
                detail,
            )
        } else {
            continue;
        };
        refusals.push(Diagnostic::error(summary, format!("{detail}\n\n{SWITCH}")).at("clone"));
    }
    refusals.dedup_by(|a, b| a.summary == b.summary);
    Ok(refusals)
}
