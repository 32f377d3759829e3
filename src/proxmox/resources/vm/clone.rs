//! Copying a template or another VM.

use std::collections::BTreeSet;

use anyhow::Result;

use super::blocks::ATTRIBUTES;
use super::drive::{self, Drive, Use};
use super::steps::{Situation, Work, decide};
use super::{create, password};
use crate::framework::{Apply, Diagnostic, Diagnostics, Value};
use crate::proxmox::Proxmox;
use crate::proxmox::api::{self, Options, Request};
use crate::proxmox::guest::settings::{Origin, Record, merge};
use crate::proxmox::guest::{Guest, Kind, Lookup, Marker, Remains};

pub struct Source {
    pub guest: Guest,
    /// `None` for a caller that may clone the source but not read it.
    pub options: Option<Options>,
}

/// The source that `planned` names, if it names one.
pub async fn source(pve: &Proxmox, planned: &Value) -> Result<Option<Source>> {
    let block = &planned["clone"][0];
    let Some(vmid) = block["vm_id"]
        .as_int()
        .and_then(|vmid| u32::try_from(vmid).ok())
    else {
        return Ok(None);
    };
    let node = block["node_name"]
        .filled()
        .unwrap_or(planned["node_name"].text())
        .to_owned();
    let guest = Guest {
        kind: Kind::Qemu,
        vmid,
        node,
    };
    match pve.find_guest(&guest).await {
        Ok(Lookup::Here(found)) => Ok(Some(Source {
            guest: found.guest,
            options: Some(found.options),
        })),
        Ok(_) => Err(Diagnostic::error(
            "No such template",
            format!("There is no {guest} to clone."),
        )
        .at("clone.0.vm_id")
        .into()),
        Err(_) if !pve.cluster.may(&format!("/vms/{vmid}"), "VM.Audit").await? => {
            Ok(Some(Source {
                guest,
                options: None,
            }))
        }
        Err(error) => Err(error),
    }
}

impl Source {
    /// The clone's options as the configuration is merged over them: without our marker.
    pub fn inheritance(&self, cloned: &Options) -> Options {
        let mut options = cloned.clone();
        if let Some(source) = &self.options {
            options.set("description", source.get("description").unwrap_or_default());
        }
        options
    }

    /// What a copy will need doing to it, as far as the source tells.
    pub fn foresee(&self, config: &Value, planning: bool) -> Result<Work, Diagnostic> {
        let Some(options) = &self.options else {
            return Ok(Work::default());
        };
        let mut record = Record::default();
        record.options = options.clone();
        record.options.remove("template");
        let wanted = merge(&ATTRIBUTES, config, &Value::Null, &record, Origin::Guest);
        let wanted = password::with_secret(&wanted, &Value::Null, config);
        let situation = Situation {
            options: &record.options,
            vmid: self.guest.vmid,
            declared: &BTreeSet::new(),
            creating: false,
            planning,
        };
        let mut work = decide(&situation, &Value::Null, &wanted)?;
        for (index, disk) in config["disk"].items().iter().enumerate() {
            let slot = disk["interface"].text();
            let inherited = Drive::at(options, slot).and_then(|drive| drive.whole_gibibytes());
            if let (Some(size), Some(inherited)) = (disk["size"].as_int(), inherited)
                && size < inherited
            {
                let detail = format!(
                    "{slot} of {} has {inherited} GiB, and a copy cannot be smaller. Set `size` to at least that, or omit it.",
                    self.guest
                );
                work.refuse(format!("disk.{index}.size"), "A disk cannot shrink", detail);
            }
        }
        Ok(work)
    }
}

pub fn warn_of_unused_images(config: &Value, inherited: &Options, diagnostics: &mut Diagnostics) {
    for (index, disk) in config["disk"].items().iter().enumerate() {
        let slot = disk["interface"].text();
        if drive::use_of(inherited, slot) == Some(Use::Disk)
            && !(disk["file_id"].is_empty() && disk["import_from"].is_empty())
        {
            let detail = format!(
                "The clone inherits a disk at {slot}, and keeps it. Choose another `interface` for the image."
            );
            diagnostics.warn(
                &format!("disk.{index}.interface"),
                "The image is not imported",
                detail,
            );
        }
    }
}

/// The copy, which is on the source's node if Proxmox cannot put it on the wanted one directly.
pub async fn make(
    pve: &Proxmox,
    apply: &Apply,
    source: &Source,
    marker: Option<&Marker>,
) -> Result<Guest, Remains> {
    if let Some(refusal) = source.foresee(&apply.config, false)?.refusals.pop() {
        return Err(refusal.into());
    }
    let planned = &apply.planned;
    let (block, target, home) = (
        &planned["clone"][0],
        planned["node_name"].text(),
        source.guest.node.as_str(),
    );
    let mut storage = block["datastore_id"].filled();
    let copy = async |node: &str, storage: Option<&str>| {
        let request = |vmid| {
            Request::post(source.guest.path(&["clone"]))
                .param("newid", vmid)
                .flag("full", block["full"].is_true())
                .maybe("name", planned["name"].filled())
                .maybe("description", marker.map(Marker::description))
                .maybe("pool", planned["pool_id"].filled())
                .maybe("storage", storage)
                .maybe("target", (node != home).then_some(node))
        };
        pve.claim(
            create::claim(planned, node, marker, "timeout_clone"),
            request,
        )
        .await
    };
    match copy(target, storage).await {
        Err(Remains { error, guest: None })
            if target != home && error.downcast_ref().is_some_and(needs_a_detour) =>
        {
            let at_home = pve.cluster.storages(home).await?;
            storage = storage.filter(|id| super::update::lists_storage(&at_home, id));
            copy(home, storage).await
        }
        outcome => outcome,
    }
}

fn needs_a_detour(error: &api::Error) -> bool {
    [
        "uses local storage",
        "non-shared storage",
        "is not available on node",
    ]
    .iter()
    .any(|phrase| error.says(phrase))
}
