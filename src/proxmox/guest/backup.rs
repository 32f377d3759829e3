//! Backing a guest up, and `backup_before_destroy`.

use anyhow::{Context, Result};
use pve::api::{self, Fields, Options, Request};
use pve::guest::{Guest, Kind, Reference};
use serde_json::Value as Json;
use tfplugin::{Attr, Diagnostic, Value};

use super::common::seconds;
use super::doom::Doom;
use super::timeout;
use crate::proxmox::Proxmox;
use crate::proxmox::checks::Needs;

pub const BLOCK: &str = "backup_before_destroy";

/// Where a backup goes, and how.
pub fn attributes() -> Vec<Attr> {
    vec![
        Attr::string("datastore_id", "A storage that takes backups.")
            .required()
            .matching("[A-Za-z][A-Za-z0-9._-]*", "the id of a storage"),
        Attr::string("compress", "The compression.")
            .default("zstd")
            .one_of(&["0", "gzip", "lzo", "zstd"]),
        Attr::bool(
            "protected",
            "Whether Proxmox keeps the backup from being pruned or removed.",
        )
        .default(false),
        seconds(
            "timeout",
            14_400,
            "Seconds to wait for the backup, and for others on the node that come first.",
        ),
    ]
}

pub fn block() -> Attr {
    let doc = "Shuts the guest down and backs it up before a destroy or a replacement. If the backup fails, the guest stays. It needs `VM.Backup`, and `Datastore.AllocateSpace` on the storage.";
    Attr::block(BLOCK, doc, attributes())
}

/// Those on the storage. `settings` has the [`attributes`].
pub fn add_needs(needs: &mut Needs, at: &str, node: &str, settings: &Value) {
    if let Some(storage) = settings["datastore_id"].filled() {
        needs.storage(at, node, storage, "backup");
        needs.privilege(at, format!("/storage/{storage}"), "Datastore.AllocateSpace");
    }
}

/// A block that comes with a replacement counts for it. The destroy sees only what the plan knew.
pub(super) fn plan_replacement(planned: &Value, old: &mut Doom) -> Option<Diagnostic> {
    match planned[BLOCK].items() {
        _ if !planned[BLOCK].is_known() && old.backup.is_null() => {
            let detail = "The old guest goes before its values are known. Apply the block first, and replace the guest afterwards.";
            return Some(
                Diagnostic::error("The backup is known only after apply", detail).at(BLOCK),
            );
        }
        [settings] if settings.is_known() => old.backup = settings.to_json(),
        _ => {}
    }
    None
}

/// The volumes of the guest's own that a backup leaves out.
pub(super) fn left_out(guest: &Guest, options: &Options) -> Vec<String> {
    let is_included = |it: &Reference| match options.properties(&it.slot).get("backup") {
        _ if !it.is_attached() => false,
        Some(flag) => matches!(flag, "1" | "on" | "yes" | "true"),
        None => guest.kind == Kind::Qemu || it.slot == "rootfs",
    };
    let own = Reference::all_in(options).into_iter();
    let own = own.filter(|it| it.id().owner() == Some(guest.vmid) && !it.is_medium);
    own.filter(|it| !is_included(it))
        .map(|it| it.volume)
        .collect()
}

impl Proxmox {
    /// The oldest first.
    pub async fn backups_on(
        &self,
        node: &str,
        storage: &str,
        vmid: Option<u32>,
    ) -> api::Result<Vec<Json>> {
        let request = Request::get(["nodes", node, "storage", storage, "content"]);
        let rows = self
            .api
            .send(request.param("content", "backup").maybe("vmid", vmid))
            .await?;
        let mut rows = rows.rows().to_vec();
        rows.sort_by_key(|it| (it.int("ctime"), it.text("volid")));
        Ok(rows)
    }

    /// Returns the archive's id. No other backup is pruned.
    pub async fn back_up(&self, guest: &Guest, settings: &Value) -> Result<String> {
        let storage = settings["datastore_id"].text();
        let list = || self.backups_on(&guest.node, storage, Some(guest.vmid));
        let before = list().await?;
        // Without it, Proxmox fails once the guest has as many backups as the storage keeps.
        let may_lift_limit = self
            .cluster
            .may(&format!("/storage/{storage}"), "Datastore.Allocate")
            .await?;
        let request = Request::post(["nodes", &guest.node, "vzdump"])
            .param("vmid", guest.vmid)
            .param("storage", storage)
            .maybe("mode", settings.get("mode").filled())
            .param("compress", &settings["compress"])
            .maybe("protected", settings["protected"].is_true().then_some(1))
            .flag("remove", false)
            .maybe("prune-backups", may_lift_limit.then_some("keep-all=1"));
        tracing::info!("backing {guest} up to {storage}");
        let outcome = self
            .api
            .run(request.starts_task(), timeout(settings, "timeout", 14_400))
            .await;
        outcome.with_context(|| format!("backing {guest} up to {storage}"))?;
        let ids = list().await?.into_iter().map(|it| it.text("volid"));
        let mut new = ids.filter(|id| !before.iter().any(|it| it.text("volid") == *id));
        new.next_back()
            .with_context(|| format!("{storage} lists no new backup of {guest}"))
    }
}
