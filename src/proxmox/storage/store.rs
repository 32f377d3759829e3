//! Finds and removes files through the API.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use pve::api::{self, Fields, Phrase, Request};
use pve::cluster::{Memo, Storage};
use serde_json::Value as Json;
use tfplugin::{Diagnostic, Refresh};

use super::Volume;
use crate::proxmox::Proxmox;

const LISTING_PATIENCE: Duration = Duration::from_millis(3500);
const DELETE_TIMEOUT: Duration = Duration::from_secs(600);

/// What this process has learnt about the storages' files, and what it has done to them.
#[derive(Default)]
pub struct Ledger {
    listings: Memo<Json>,
    /// For each directory, whether the first file written there over SSH showed in the API.
    pub seen_by_api: Memo<bool>,
    /// By volume id and node: the size that we left, or `None` for a file that we removed.
    changes: Mutex<HashMap<String, HashMap<String, Option<u64>>>>,
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a refresh finds.
pub enum Presence {
    Stored {
        size: u64,
    },
    /// The listing would not show it. The refresh has a warning that says why.
    Hidden,
    Gone,
}

impl Volume {
    /// Held while changing the file, as two resources may name the same one.
    pub async fn turn(&self, pve: &Proxmox) -> tokio::sync::OwnedMutexGuard<()> {
        let turn = held(&pve.shared::<Ledger>().turns)
            .entry(self.to_string())
            .or_default()
            .clone();
        turn.lock_owned().await
    }

    pub fn note(&self, pve: &Proxmox, size: Option<u64>) {
        held(&pve.shared::<Ledger>().changes)
            .entry(self.to_string())
            .or_default()
            .insert(self.node.clone(), size);
    }

    pub fn request(&self, make: fn(Vec<String>) -> Request, tail: &[&str]) -> Request {
        make(
            [&["nodes", &self.node, "storage", &self.storage], tail]
                .concat()
                .into_iter()
                .map(str::to_owned)
                .collect(),
        )
    }

    fn listing(&self) -> Request {
        self.request(Request::get, &["content"])
            .param("content", &self.content)
    }

    /// The same for all files in one directory of one node.
    pub fn shelf(&self) -> String {
        format!("{} {} {}", self.node, self.storage, self.content)
    }

    fn row_in<'a>(&self, listing: &'a Json) -> Option<&'a Json> {
        // Proxmox does not decode file names, so each byte of one may arrive as a character.
        let undecoded: String = self.name.bytes().map(char::from).collect();
        listing.rows().iter().find(|row| {
            // A guest's disk is listed under its owner's number, not under the content type.
            let name = row["volid"]
                .as_str()
                .and_then(|id| Some(id.split_once('/')?.1));
            name == Some(&self.name) || name == Some(&undecoded)
        })
    }

    /// Its row in a new listing.
    pub async fn look_up(&self, pve: &Proxmox) -> api::Result<Option<Json>> {
        Ok(self.row_in(&pve.api.send(self.listing()).await?).cloned())
    }

    /// Looks for a file that has just been written. Shared storage may take a moment to list it.
    pub async fn await_listing(&self, pve: &Proxmox) -> api::Result<Option<u64>> {
        let is_over = |seen: &api::Result<_>| !matches!(seen, Ok(None));
        let waited = pve.api.wait_sparingly(
            LISTING_PATIENCE / 4,
            LISTING_PATIENCE,
            |_| self.look_up(pve),
            is_over,
        );
        Ok(waited.await.unless_interrupted()??.as_ref().map(size_in))
    }

    /// Its size by the listing that all files of the directory share, and by our own writes.
    pub async fn known_size(&self, pve: &Proxmox) -> api::Result<Option<u64>> {
        if let Some(size) = held(&pve.shared::<Ledger>().changes)
            .get(&self.to_string())
            .and_then(|nodes| nodes.get(&self.node))
        {
            return Ok(*size);
        }
        let listing = pve
            .shared::<Ledger>()
            .listings
            .get(&self.shelf(), pve.api.send(self.listing()))
            .await?;
        Ok(self.row_in(&listing).map(size_in))
    }

    pub async fn presence(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Presence> {
        match self.known_size(pve).await {
            Ok(Some(size)) => return Ok(Presence::Stored { size }),
            Err(error) if self.has_lost_its_storage(&error) => return Ok(Presence::Gone),
            listed => listed?,
        };
        let Some(reason) = self.why_hidden(pve).await? else {
            return Ok(Presence::Gone);
        };
        let hidden = self.cannot_tell(reason);
        if refresh.imported {
            return Err(hidden.into());
        }
        refresh.diagnostics.push(hidden.softened());
        Ok(Presence::Hidden)
    }

    fn cannot_tell(&self, reason: String) -> Diagnostic {
        Diagnostic::error(format!("Cannot tell whether {self} exists"), reason)
    }

    fn has_lost_its_storage(&self, error: &api::Error) -> bool {
        error.is(Phrase::NoSuchStorage(&self.storage))
    }

    /// Why the listing would leave the file out even if it were there.
    pub async fn why_hidden(&self, pve: &Proxmox) -> api::Result<Option<String>> {
        let Self {
            storage, content, ..
        } = self;
        let path = self.acl_path();
        if !self.travels_by_api()
            && !pve.api.is_root()
            && !pve.cluster.may(&path, "Datastore.Allocate").await?
        {
            let advice = pve
                .cluster
                .how_to_grant(&path, &["Datastore.Allocate"])
                .await;
            return Ok(Some(format!(
                "Proxmox leaves {content} out of the list without Datastore.Allocate on {path}. {advice}"
            )));
        }
        let status = self.storage_status(pve).await?;
        Ok((!status.takes(content)).then(|| format!(
            "Storage {storage} does not allow {content} content, and so lists none. As root on a node, run:\n\n  {}",
            status.command_to_take(content)
        )))
    }

    async fn storage_status(&self, pve: &Proxmox) -> api::Result<Storage> {
        let storages = pve.cluster.storages(&self.node).await?;
        let listed = storages.iter().find(|storage| storage.id == self.storage);
        Ok(listed.cloned().unwrap_or_else(|| Storage {
            id: self.storage.clone(),
            ..Storage::default()
        }))
    }

    /// Whether every node sees the same file.
    pub async fn is_shared(&self, pve: &Proxmox) -> api::Result<bool> {
        Ok(self.storage_status(pve).await?.is_shared)
    }

    /// The directory on the node that holds snippets or backups.
    pub async fn directory(&self, pve: &Proxmox) -> Result<String> {
        let is_it = |row: &&Json| row.text("storage") == self.storage;
        let mut storages = pve.cluster.storage_definitions().await?;
        if !storages.rows().iter().any(|row| is_it(&row)) {
            // Another provider alias may have defined it since.
            pve.cluster.forget_lists();
            storages = pve.cluster.storage_definitions().await?;
        }
        let storage = storages.rows().iter().find(is_it);
        let storage = storage.with_context(|| {
            format!(
                "there is no storage {:?}, or it is hidden without Datastore.Audit",
                self.storage
            )
        })?;
        let path = storage.text("path");
        if !path.starts_with('/') {
            let detail = format!(
                "Storage {} has no directory to write {} to. Choose a directory or a network file system.",
                self.storage, self.content
            );
            return Err(Diagnostic::error("The storage takes no files", detail)
                .at("datastore_id")
                .into());
        }
        // Proxmox takes this option as a property string, and gives it back as an object.
        let custom = storage["content-dirs"][&self.content].as_str();
        let usual = if self.content == "backup" {
            "dump"
        } else {
            &self.content
        };
        Ok(format!(
            "{}/{}",
            path.trim_end_matches('/'),
            custom.unwrap_or(usual).trim_matches('/')
        ))
    }

    /// Fails if the file exists, or might without our seeing it. `or_else` ends the advice.
    pub async fn ensure_vacant(&self, pve: &Proxmox, at: &str, or_else: &str) -> Result<()> {
        if self.look_up(pve).await?.is_some() {
            return Err(self.occupied(at, or_else).into());
        }
        match self.why_hidden(pve).await? {
            Some(reason) => Err(self.cannot_tell(reason).at(at).into()),
            None => Ok(()),
        }
    }

    /// Whether a write that ended in `error` may have left the file, now or when its task ends.
    pub async fn may_have_arrived(&self, pve: &Proxmox, error: &anyhow::Error) -> bool {
        let is_open = |error: &api::Error| {
            error.is_uncertain()
                || matches!(
                    error,
                    api::Error::TaskTimeout { .. } | api::Error::Interrupted
                )
        };
        error.downcast_ref().is_some_and(is_open) || !matches!(self.look_up(pve).await, Ok(None))
    }

    /// The caller holds the [`turn`](Self::turn).
    pub async fn remove(&self, pve: &Proxmox) -> api::Result<()> {
        match pve.api.run(self.removal(), DELETE_TIMEOUT).await {
            Err(error) if !self.has_lost_its_storage(&error) => return Err(error),
            _ => self.note(pve, None),
        }
        Ok(())
    }

    /// Removes a damaged file, after Ctrl-C too. The caller holds the [`turn`](Self::turn).
    pub async fn discard(&self, pve: &Proxmox) -> api::Result<()> {
        match self.remove(pve).await {
            Err(api::Error::Interrupted) => pve.api.send(self.removal()).await.map(drop),
            outcome => outcome,
        }
    }

    fn removal(&self) -> Request {
        self.request(Request::delete, &["content", &self.to_string()])
            .repeatable()
            .starts_task()
    }

    /// Removes the file, unless this very run has written it for its successor: after a rename, or
    /// with `create_before_destroy`, the old and the new resource have the same file.
    pub async fn destroy(&self, pve: &Proxmox) -> Result<()> {
        let _turn = self.turn(pve).await;
        let mut writers = held(&pve.shared::<Ledger>().changes)
            .get(&self.to_string())
            .cloned()
            .unwrap_or_default();
        writers.retain(|_, size| size.is_some());
        if writers.contains_key(&self.node) || (!writers.is_empty() && self.is_shared(pve).await?) {
            tracing::info!("{self} stays, as another resource has just written it");
            return Ok(());
        }
        Ok(self.remove(pve).await?)
    }

    /// Whether the file at `self` is another than the one that the resource had at `before`.
    pub async fn is_apart_from(&self, before: &Volume, pve: &Proxmox) -> api::Result<bool> {
        Ok(self.node != before.node && !self.is_shared(pve).await?)
    }
}

fn size_in(row: &Json) -> u64 {
    row.int("size")
        .and_then(|size| u64::try_from(size).ok())
        .unwrap_or(0)
}
