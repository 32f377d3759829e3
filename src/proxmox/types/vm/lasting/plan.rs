//! The plan of a lasting disk that is made or changed.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use pve::guest::{Guest, Kind};
use tfplugin::{Diagnostic, Plan, Value};

use super::super::volumes::volume_of;
use super::holder::attached;
use super::{APPLIED_SIZE, UNLABELLED, removal, take_over};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs, SWITCH};
use crate::proxmox::guest::roll::{Answer, Fate};

/// Under `-replace`, Terraform hands the private state of an update's plan to that of the create.
pub const PREDECESSOR: &str = "predecessor";

pub async fn is_shared(pve: &Proxmox, node: &str, storage: &str) -> bool {
    let storages = pve.cluster.storages(node).await;
    storages.is_ok_and(|all| all.iter().any(|it| it.id == storage && it.is_shared))
}

pub fn holder_in(state: &Value) -> Result<Guest> {
    Guest::parse(
        Kind::Qemu,
        &format!("{}/{}", state["node_name"], state["id"]),
    )
}

pub async fn plan(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    let checker = pve.filter(|it| it.checks_enabled());
    if plan.creates() {
        let old = match plan.private.get::<serde_json::Value>(PREDECESSOR) {
            Some(old) => Some(old.into()),
            None => tainted(checker, &plan.planned).await,
        };
        if let Some(old) = old {
            Fate::Discarded(&volume_of(&old)).note();
            plan.diagnostics.extend(removal::protected(&old));
            plan.diagnostics.push(removal::loss(&old));
        }
        take_over::plan(checker, plan).await?;
    } else {
        plan.private.set(PREDECESSOR, plan.prior.to_json());
        if plan.prior["take_from"].is_empty() && !plan.planned["take_from"].is_empty() {
            let detail = "It counts only when the resource is made. Remove it, or give it to a new `proxmox_vm_disk`.";
            plan.diagnostics.warn(
                "take_from",
                "`take_from` has no effect on a disk that exists",
                detail,
            );
        }
        plan.planned.set("take_from", &plan.prior["take_from"]);
        if plan.private.get::<bool>(UNLABELLED).is_some() {
            plan.planned.set("smbios_uuid", Value::Unknown);
            let detail = "It gets the tag and the protection by which its disk is guarded.";
            plan.diagnostics.warn(
                "",
                format!("VM {} is marked as a holder", plan.prior["id"]),
                detail,
            );
        }
        hold_size(plan);
        if plan.planned["vm_id"] != plan.prior["vm_id"] {
            let detail = format!(
                "The id is part of the volume's name. Set `vm_id = {}`, or omit it.",
                plan.prior["vm_id"]
            );
            plan.diagnostics
                .error("vm_id", "The holder's id cannot change", detail);
        }
        plan_move(pve, plan).await?;
    }
    if let Some(pve) = checker.filter(|_| plan.writes()) {
        pve.check(needs(plan), &mut plan.diagnostics).await;
    }
    Ok(())
}

/// The disks in the state that no plan has named yet, by their id.
pub fn unplanned() -> MutexGuard<'static, BTreeMap<String, Value>> {
    static UNPLANNED: Mutex<BTreeMap<String, Value>> = Mutex::new(BTreeMap::new());
    UNPLANNED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Terraform shows a tainted resource's state, and then plans it as if it were new.
async fn tainted(pve: Option<&Proxmox>, planned: &Value) -> Option<Value> {
    let could_be = |old: &&Value| {
        let names = ["node_name", "datastore_id", "name", "vm_id"].into_iter();
        names
            .filter(|it| planned[*it].is_known())
            .all(|it| planned[it] == old[it])
    };
    let left = || unplanned().values().find(could_be).cloned();
    let answer = pve?.will_happen(|| left().is_none()).await;
    left().filter(|_| answer == Answer::No && !crate::run::is_destroy())
}

fn hold_size(plan: &mut Plan) {
    let (Some(size), Some(actual)) = (plan.planned["size"].as_int(), plan.prior["size"].as_int())
    else {
        return;
    };
    let volume = volume_of(&plan.prior);
    if size > actual {
        Fate::Grows(&volume).note();
    } else if size < actual {
        plan.planned.set("size", actual);
        let detail = format!(
            "{volume} has {actual} GiB, and Proxmox cannot shrink a disk. Set `size = {actual}`."
        );
        plan.diagnostics
            .push(match plan.private.get::<i64>(APPLIED_SIZE) {
                Some(applied) if applied <= size => {
                    Diagnostic::warning("A disk is larger than configured", detail).at("size")
                }
                _ => Diagnostic::error("A disk cannot shrink", detail).at("size"),
            });
    }
}

async fn plan_move(pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
    let (holder, changes) = (holder_in(&plan.prior)?, |name: &str| {
        plan.planned[name] != plan.prior[name]
    });
    let (is_copied, migrates) = (
        changes("datastore_id") || changes("file_format"),
        changes("node_name"),
    );
    let stays_in_reach = match pve {
        Some(pve) if migrates => {
            is_shared(pve, &holder.node, plan.prior["datastore_id"].text()).await
        }
        _ => !migrates,
    };
    if stays_in_reach && !is_copied {
        return Ok(());
    }
    plan.planned.set("path_in_datastore", Value::Unknown);
    if plan.config["file_format"].is_empty() {
        plan.planned.set("file_format", Value::Unknown);
    }
    if let Some(pve) = pve.filter(|it| it.checks_enabled()) {
        let users = pve.users_of(&holder, &[volume_of(&plan.prior)]).await?;
        plan.diagnostics.extend(users.doubt);
        for mut refusal in users.known.iter().map(attached) {
            refusal.detail += &format!("\n\n{SWITCH}");
            plan.diagnostics.push(refusal.at(if migrates {
                "node_name"
            } else {
                "datastore_id"
            }));
        }
    }
    Ok(())
}

fn needs(plan: &Plan) -> Needs {
    let (disk, mut needs) = (&plan.planned, Needs::default());
    let changes = |name: &str| disk[name] != plan.prior[name];
    let allocates = ["node_name", "datastore_id", "file_format", "size"]
        .into_iter()
        .any(changes);
    if let (Some(node), Some(storage), true) = (
        disk["node_name"].filled(),
        disk["datastore_id"].filled(),
        allocates,
    ) {
        needs.node("node_name", node);
        needs.storage("datastore_id", node, storage, "images");
        needs.privilege(
            "datastore_id",
            format!("/storage/{storage}"),
            "Datastore.AllocateSpace",
        );
        if let Some(format) = plan.config["file_format"].filled() {
            let [node, storage, format] = [node, storage, format].map(str::to_owned);
            needs.add(
                "file_format",
                Need::Format {
                    node,
                    storage,
                    format,
                },
            );
        }
    }
    let pool = disk["pool_id"].filled();
    if let Some(pool) = pool.filter(|_| changes("pool_id")) {
        needs.add("pool_id", Need::Pool(pool.to_owned()));
    }
    let own = disk["vm_id"]
        .as_int()
        .map_or("/vms".into(), |it| format!("/vms/{it}"));
    let paths = Vec::from_iter(
        [own]
            .into_iter()
            .chain(pool.map(|it| format!("/pool/{it}"))),
    );
    let privileges = match plan.creates() {
        true => &[
            "VM.Allocate",
            "VM.Audit",
            "VM.Config.Disk",
            "VM.Config.HWType",
            "VM.Config.Memory",
            "VM.Config.Options",
        ][..],
        false if changes("node_name") => &["VM.Migrate"],
        false if allocates => &["VM.Config.Disk"],
        false => &[],
    };
    for privilege in privileges.iter().filter(|_| disk["pool_id"].is_known()) {
        let (paths, any_of) = (paths.clone(), vec![*privilege]);
        needs.add_for(
            "",
            "for the VM that holds the disk",
            Need::Privilege { paths, any_of },
        );
    }
    needs
}
