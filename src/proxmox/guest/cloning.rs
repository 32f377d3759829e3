//! Finding the guest that a `clone` block names, and copying it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use pve::api::{self, Options, Phrase, Request};
use pve::cluster::lists_storage;
use pve::guest::{Guest, Kind, Lookup};
use tfplugin::{Diagnostic, Value};

use super::{Claim, Marker, Remains, stranded};
use crate::proxmox::Proxmox;

#[derive(Clone)]
pub struct Source {
    pub guest: Guest,
    /// `None` for a caller that may clone the source but not read it.
    pub options: Option<Options>,
    /// For the plan, if a clone would have to wait for a lock that may never go.
    pub lock_warning: Option<Diagnostic>,
}

/// Whether a new guest starts out with the options of another, or of a backup.
pub fn inherits(object: &Value) -> bool {
    !object["clone"].is_empty() || !object["restore"].is_empty()
}

/// The id in the `clone` block, if it is known.
pub(super) fn source_id(object: &Value) -> Option<u32> {
    u32::try_from(object.at("clone.0.vm_id").as_int()?).ok()
}

/// A new guest's options as the configuration is merged over them: without our marker.
pub fn inheritance(source: Option<&Source>, made: &Options) -> Options {
    let mut options = made.clone();
    match source.map(|source| &source.options) {
        Some(Some(template)) => options.set(
            "description",
            template.get("description").unwrap_or_default(),
        ),
        // The copy of a source that cannot be read is marked only if its description is configured.
        Some(None) => {}
        None => drop(options.remove("description")),
    }
    options
}

/// Another provider alias may edit a template in the same run, unseen by this process.
const TEMPLATE_MEMORY: Duration = Duration::from_secs(5);

type Slot = Arc<tokio::sync::Mutex<Option<(Instant, Source)>>>;

/// The templates read a moment ago, so that the clones of one share a request.
#[derive(Default)]
pub struct Templates(Mutex<HashMap<u32, Slot>>);

impl Templates {
    fn slots(&self) -> MutexGuard<'_, HashMap<u32, Slot>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Proxmox {
    /// Call after a write to any guest, since it may be a template, or use a volume of another.
    pub fn note_write_to(&self, guest: &Guest) {
        self.shared::<Templates>().slots().remove(&guest.vmid);
        self.survey_anew(guest.vmid, Some(guest));
    }

    /// The source that `planned` names, if it names one.
    pub async fn clone_source(&self, kind: Kind, planned: &Value) -> Result<Option<Source>> {
        let block = &planned["clone"][0];
        let Some(vmid) = source_id(planned) else {
            return Ok(None);
        };
        let node = block["node_name"]
            .filled()
            .unwrap_or(planned["node_name"].text())
            .to_owned();
        let guest = Guest { kind, vmid, node };
        if let Some(snapshot) = block.get("snapshot_name").filled() {
            return self.snapshot_source(guest, snapshot).await.map(Some);
        }
        self.present_source(guest).await.map(Some)
    }

    /// A copy has what the snapshot had, and not what its guest has now.
    async fn snapshot_source(&self, guest: Guest, snapshot: &str) -> Result<Source> {
        let mut source = self.present_source(guest).await?;
        if source.options.is_some() {
            let request = Request::get(source.guest.path(&["config"])).param("snapshot", snapshot);
            let reply = self.api.send(request).await.map_err(|error| {
                let summary = format!("The snapshot {snapshot} of {} cannot be read", source.guest);
                Diagnostic::error(summary, error.to_string()).at("clone.0.snapshot_name")
            })?;
            source.options = Some(Options::from_reply(&reply));
        }
        Ok(source)
    }

    pub(super) async fn present_source(&self, guest: Guest) -> Result<Source> {
        let Guest { kind, vmid, .. } = guest;
        let slot = self
            .shared::<Templates>()
            .slots()
            .entry(vmid)
            .or_default()
            .clone();
        let mut remembered = slot.lock().await;
        if let Some((since, source)) = &*remembered
            && since.elapsed() < TEMPLATE_MEMORY
            && source.guest.kind == kind
        {
            return Ok(source.clone());
        }
        match self.cluster.find_guest(&guest).await {
            Ok(Lookup::Here(found)) => {
                let is_template = found.is_template();
                let source = Source {
                    lock_warning: stranded::suspect_source(&found),
                    guest: found.guest,
                    options: Some(found.options),
                };
                *remembered = is_template.then(|| (Instant::now(), source.clone()));
                Ok(source)
            }
            Ok(_) => Err(Diagnostic::error(
                "No such template",
                format!("There is no {guest} to clone."),
            )
            .at("clone.0.vm_id")
            .into()),
            Err(_)
                if !self
                    .cluster
                    .may(&format!("/vms/{vmid}"), "VM.Audit")
                    .await? =>
            {
                Ok(Source {
                    guest,
                    options: None,
                    lock_warning: None,
                })
            }
            Err(error) => Err(error),
        }
    }

    /// The copy, which is on the source's node if Proxmox cannot put it on the claimed one
    /// directly. `name` is the parameter that names it, and its value.
    pub async fn clone_guest(
        &self,
        source: &Guest,
        planned: &Value,
        claim: Claim<'_>,
        name: (&str, Option<&str>),
    ) -> Result<Guest, Remains> {
        let block = &planned["clone"][0];
        let mut storage = block["datastore_id"].filled();
        let mut node = claim.guest.node.clone();
        loop {
            let request = |vmid| {
                Ok(Request::post(source.path(&["clone"]))
                    .param("newid", vmid)
                    .flag("full", block["full"].is_true())
                    .maybe(name.0, name.1)
                    .maybe("description", claim.marker.map(Marker::description))
                    .maybe("pool", planned["pool_id"].filled())
                    .maybe("storage", storage)
                    .maybe("format", block.get("file_format").filled())
                    .maybe("snapname", block.get("snapshot_name").filled())
                    .maybe("bwlimit", block.get("bandwidth_limit").as_int())
                    .maybe("target", (node != source.node).then_some(&node)))
            };
            let guest = Guest {
                node: node.clone(),
                ..claim.guest.clone()
            };
            let outcome = self
                .claim(
                    Claim {
                        guest,
                        source: Some(source),
                        ..claim
                    },
                    request,
                )
                .await;
            match outcome {
                Err(Remains { error, guest: None })
                    if node != source.node
                        && error.downcast_ref().is_some_and(|error: &api::Error| {
                            error.is(Phrase::StorageNotOnTarget)
                        }) => {}
                outcome => return outcome,
            }
            node.clone_from(&source.node);
            let at_home = self.cluster.storages(&node).await?;
            storage = storage.filter(|id| lists_storage(&at_home, id));
        }
    }
}
