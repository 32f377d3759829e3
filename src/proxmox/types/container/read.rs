//! Describing a container.

use std::collections::BTreeSet;

use anyhow::Result;
use pve::guest::{Found, Kind};
use tfplugin::{Refresh, Value};

use super::blocks::ATTRIBUTES;
use super::intent::{self, is_blank};
use super::layout::Layout;
use super::{Container, addresses, identity, idmap, mounts, raw, volume};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::find;
use crate::proxmox::guest::settings::{Record, observe};

/// Every container has these, so an import lists them even where they hold only defaults: a
/// configuration may then write them or not.
const ALWAYS_IMPORTED: [&str; 7] = [
    "console",
    "cpu",
    "disk",
    "features",
    "initialization",
    "memory",
    "operating_system",
];

/// `prior` as the container's options have it now.
pub fn describe(found: &Found, prior: &Value, everything: bool) -> Value {
    let view = Layout::of(&found.options).view;
    let mut prior = mounts::with_usual_paths(prior);
    if everything {
        ALWAYS_IMPORTED
            .iter()
            .for_each(|name| prior.set(name, vec![Value::Null]));
    }
    if everything || !prior["idmap"].is_empty() {
        prior.set("idmap", idmap::read(&found.options));
    }
    let raw = raw::read(&found.options, &[prior.get(raw::BLOCK)]);
    observe(&ATTRIBUTES, &view, &prior, everything)
        .with(raw::BLOCK, raw)
        .with("id", found.guest.vmid.to_string())
        .with("vm_id", found.guest.vmid)
        .with("node_name", &found.guest.node)
        .with("fingerprint", identity::fingerprint(&found.options))
        .with("volumes", volume::owned(&found.options, found.guest.vmid))
}

/// The record for a state that bpg wrote, in which the stored values stand.
pub fn adopt(state: &Value, found: &Found) -> Record {
    let state = &mounts::with_usual_paths(state);
    let mut record = Record::of_peer(&ATTRIBUTES, state);
    record.options = found.options.clone();
    record.running = state["started"].is_true();
    // bpg stores these whether or not they are written.
    record.declared.remove("disk.0");
    record.declared.remove("disk.0.replicate");
    let initialization = &state["initialization"][0];
    if is_blank(&initialization["dns"])
        && initialization["ip_config"].is_empty()
        && is_blank(state.at(intent::ACCOUNT))
    {
        record.declared.remove("initialization.0");
    }
    // It misreads the first two when they are missing, and reads no default of a clone.
    let is_clone = !state["clone"].is_empty();
    let unread = [
        (
            "disk.0.replicate",
            found
                .options
                .properties("rootfs")
                .get("replicate")
                .is_none(),
        ),
        ("cpu.0.cores", found.options.get("cores").is_none()),
        (
            "disk.0.size",
            is_clone && *state.at("disk.0.size") == Value::Int(4),
        ),
    ];
    let inherited = ["description", "hook_script_file_id", "tags", "unprivileged"]
        .map(|name| (name, is_clone && state[name].is_empty()));
    let fresh = describe(found, state, false);
    for (path, is_unread) in unread.into_iter().chain(inherited) {
        let (stored, actual) = (state.at(path), fresh.at(path));
        if is_unread && stored != actual && !(stored.is_empty() && actual.is_empty()) {
            record.unread.insert(path.to_owned());
        }
    }
    record
}

pub async fn refresh(pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
    let finding = find::<Container>(pve, &refresh.prior, None);
    let Some(found) = pve
        .with_lists_ahead(Kind::Lxc, &refresh.prior, finding)
        .await?
    else {
        return Ok(None);
    };
    let mut prior = mounts::with_usual_paths(&refresh.prior);
    let mut record = Record::load(&refresh.private).unwrap_or_else(|| adopt(&prior, &found));
    let whole = describe(&found, &Value::object([("id", Value::Null)]), true);
    let renames = mounts::renames(&prior, &whole, &BTreeSet::new());
    mounts::rename(&mut prior, &mut record.declared, &renames);
    let mut state = describe(&found, &prior, refresh.imported);
    if refresh.imported {
        record = Record::of_import(&ATTRIBUTES, &state);
    }
    record.keep_unread(&mut state, &prior);

    let path = format!("/vms/{}", found.guest.vmid);
    if found.options.get("env").is_none()
        && !prior["environment_variables"].is_empty()
        && !pve.cluster.may(&path, "VM.Config.Options").await?
    {
        state.set("environment_variables", &prior["environment_variables"]);
        let detail = format!(
            "`environment_variables` keeps its stored value. {}",
            pve.cluster
                .how_to_grant(&path, &["VM.Config.Options"])
                .await
        );
        refresh.diagnostics.warn(
            "environment_variables",
            "The environment is hidden without VM.Config.Options",
            detail,
        );
    }
    let moment = pve
        .note_sighting(&found, &mut state, record, refresh)
        .await?;
    addresses::read(pve, &found, moment, &mut state, &mut refresh.diagnostics).await;
    Ok(Some(state))
}
