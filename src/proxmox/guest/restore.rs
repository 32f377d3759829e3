//! `restore`: a guest made from a backup. From then on it is treated as a clone is.

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;
use pve::api::{Options, Request};
use pve::guest::{Guest, Kind, Reference};
use tfplugin::{Attr, Diagnostic, Plan, Value};

use super::cloning::Source;
use super::common::{flag, text};
use super::settings::Declare;
use super::{Claim, Driver, Marker, Remains, Stored};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Supply, is_supplied};

pub const ARCHIVE: &str = "restore.0.file_id";

pub fn block(kind: Kind) -> Attr {
    let (pattern, form) = match kind {
        Kind::Qemu => (
            r"[^:\s]+:backup/(vzdump-qemu-|vm/)\S+",
            "the volume id of a VM's backup",
        ),
        Kind::Lxc => (
            r"[^:\s]+:backup/(vzdump-lxc-|ct/)\S+",
            "the volume id of a container's backup",
        ),
    };
    let fields = vec![
        Attr::string("file_id", "The backup's volume id.")
            .required()
            .matching(pattern, form),
        text(
            "datastore_id",
            "The storage for the volumes; the one that they were on if omitted.",
        ),
        flag(
            "unique",
            "Whether it gets new MAC addresses, as it must to run beside the original.",
        ),
    ];
    let doc = "Makes the guest from a backup. What the configuration leaves out is inherited. It replaces no guest that exists.";
    Attr::block("restore", doc, fields)
        .conflicts_with("clone")
        .creation_only()
}

/// From the text of a guest's configuration file.
fn parse(text: &str) -> Options {
    let (mut options, mut notes) = (Options::default(), Vec::new());
    for line in text.lines().take_while(|it| !it.starts_with('[')) {
        match (line.strip_prefix('#'), line.split_once(':')) {
            (Some(note), _) if note.starts_with("qmdump#") || note.starts_with("vzdump#") => {}
            (Some(note), _) => notes.push(percent_decode_str(note).decode_utf8_lossy()),
            (None, Some((key, value))) if !key.starts_with("unused") => {
                options.set(key, value.trim())
            }
            _ => {}
        }
    }
    options.set("description", notes.join("\n"));
    options
}

impl Proxmox {
    /// The guest in the backup that `planned` names, if it names one.
    pub(super) async fn archived(&self, kind: Kind, planned: &Value) -> Result<Option<Source>> {
        let (Some(archive), Some(node)) =
            (planned.at(ARCHIVE).filled(), planned["node_name"].filled())
        else {
            return Ok(None);
        };
        let request =
            Request::get(["nodes", node, "vzdump", "extractconfig"]).param("volume", archive);
        let text = self
            .api
            .send(request)
            .await
            .with_context(|| format!("reading {archive} on {node}"))?;
        let options = parse(text.as_str().unwrap_or_default());
        let owner = Reference::all_in(&options)
            .iter()
            .find_map(|it| it.id().owner());
        let guest = Guest {
            kind,
            vmid: owner.unwrap_or(0),
            node: node.to_owned(),
        };
        Ok(Some(Source {
            guest,
            options: Some(options),
            lock_warning: None,
        }))
    }

    pub(super) async fn restore_guest(
        &self,
        source: &Source,
        planned: &Value,
        claim: Claim<'_>,
    ) -> Result<Guest, Remains> {
        let (block, kind) = (&planned["restore"][0], claim.guest.kind);
        let request = Request::post(["nodes", &claim.guest.node, kind.segment()]);
        let mut storage = block["datastore_id"].filled().map(str::to_owned);
        let request = match kind {
            Kind::Qemu => request.param("archive", &block["file_id"]),
            Kind::Lxc => {
                // Left to itself, Proxmox puts a container on `local`.
                let root = source
                    .options
                    .as_ref()
                    .and_then(|it| Reference::parse("rootfs", it.get("rootfs")?));
                storage = storage.or(root.and_then(|it| Some(it.id().storage?.to_owned())));
                request
                    .param("ostemplate", &block["file_id"])
                    .flag("restore", true)
            }
        };
        let request = (request.maybe("storage", storage))
            .maybe("unique", block["unique"].is_true().then_some(1))
            .maybe("description", claim.marker.map(Marker::description))
            .maybe("pool", planned["pool_id"].filled());
        self.claim(claim, |vmid| Ok(request.clone().param("vmid", vmid)))
            .await
    }
}

/// For a new guest: what it will inherit, or why it cannot be made.
pub(super) async fn check(
    pve: &Proxmox,
    kind: Kind,
    planned: &Value,
) -> Result<Option<Source>, Diagnostic> {
    if is_supplied(Supply::File(planned.at(ARCHIVE).text())) {
        return Ok(None);
    }
    pve.archived(kind, planned).await.map_err(|error| {
        let detail = format!(
            "{error:#}\n\nIt takes VM.Backup on the id that was backed up, and Datastore.AllocateSpace on the storage. \
             The data source `proxmox_backups` lists those that the login can use."
        );
        Diagnostic::error("The backup cannot be read", detail).at(ARCHIVE)
    })
}

pub(super) fn warn_if_unused<D: Driver>(plan: &mut Plan, Stored { guest, record }: &Stored) {
    let archive = plan.config.at(ARCHIVE);
    if !archive.is_null()
        && archive != plan.prior.at(ARCHIVE)
        && record.is_edited(D::attributes(), "restore", &plan.config)
    {
        let detail = "`restore` counts only when the guest is made. To put the backup in its place, which destroys its present volumes:\n\n  terraform apply -replace=<address>";
        plan.diagnostics.warn(
            "restore",
            format!("`restore` alone does not restore {guest}"),
            detail,
        );
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn notes_are_decoded_and_what_a_restore_drops_is_left_out() {
        let text = "#caf%C3%A9\n#two\ncores: 2\nunused0: a:b\n#qmdump#map:scsi0:drive-scsi0:a::\n[old]\ncores: 1\n";
        let expected = Options::from_iter([("cores", "2"), ("description", "café\ntwo")]);
        assert_eq!(parse(text), expected);
    }

    proptest! {
        #[test]
        fn no_text_gives_an_empty_option(text in "[#%:a\\[\r\n é]{0,24}") {
            prop_assert!(parse(&text).iter().all(|(_, value)| !value.is_empty()));
        }
    }
}
