//! Has a node look at a URL, and download it.

use std::time::Duration;

use anyhow::{Context, Result};
use pve::api::{self, Fields, Phrase, Request};
use tfplugin::Value;

use crate::proxmox::Proxmox;
use crate::proxmox::storage::Volume;

/// What a URL's server says in answer to HEAD.
pub struct Offer {
    pub name: String,
    /// Before any unpacking.
    pub size: Option<u64>,
}

pub async fn ask(pve: &Proxmox, download: &Value) -> api::Result<Offer> {
    let request = Request::get(["nodes", download["node_name"].text(), "query-url-metadata"]);
    // A silent server holds one of the node's three workers for half a minute.
    let request = with_url(request, download);
    let reply = match pve.api.send(request.clone().once()).await {
        Err(error) if error.never_arrived() => pve.api.send(request).await,
        reply => reply,
    }?;
    Ok(Offer {
        name: reply.text("filename"),
        size: reply.int("size").and_then(|size| u64::try_from(size).ok()),
    })
}

fn with_url(request: Request, download: &Value) -> Request {
    request.param("url", download["url"].text().trim()).flag(
        "verify-certificates",
        download["verify"].as_bool().unwrap_or(true),
    )
}

/// Proxmox never overwrites. Given a checksum, it succeeds at once if the file there has it.
pub async fn fetch(pve: &Proxmox, volume: &Volume, download: &Value) -> api::Result<()> {
    let checksum = download["checksum"]
        .filled()
        .map(|checksum| checksum.trim().to_lowercase());
    let request = with_url(volume.request(Request::post, &["download-url"]), download)
        .param("content", &volume.content)
        .param("filename", &volume.name)
        .maybe(
            "checksum-algorithm",
            checksum.as_ref().map(|_| &download["checksum_algorithm"]),
        )
        .maybe("checksum", checksum)
        .maybe("compression", download["decompression_algorithm"].filled());
    let timeout = download["upload_timeout"].as_int().unwrap_or(0);
    run_or_abort(pve, request, Duration::from_secs(timeout.unsigned_abs())).await
}

/// Runs a task that fetches a file. Left running, it would later put that in the next attempt's way.
pub async fn run_or_abort(pve: &Proxmox, request: Request, timeout: Duration) -> api::Result<()> {
    let Some(task) = pve.api.start(request.starts_task()).await? else {
        return Ok(());
    };
    let outcome = pve.api.wait(&task, timeout).await;
    if matches!(
        outcome,
        Err(api::Error::TaskTimeout { .. } | api::Error::Interrupted)
    ) && let Err(error) = pve.api.abort(&task).await
    {
        tracing::warn!("cannot stop the download: {error}");
    }
    outcome
}

/// Whether [`fetch`] found another file under the name. A download with a wrong checksum fails in
/// the same words, less the last.
pub fn is_occupied(error: &api::Error) -> bool {
    error.is(Phrase::FileInTheWay)
}

/// Puts the download in the place of the file that is there. Proxmox can neither overwrite nor
/// rename, so a checksum, which may be mistyped, is first tried under another name.
pub async fn replace(pve: &Proxmox, volume: &Volume, download: &Value) -> Result<()> {
    if !download["checksum"].is_empty() {
        // Otherwise the trial could not be removed either.
        let (path, privilege) = (volume.acl_path(), "Datastore.Allocate");
        if !pve.api.is_root() && !pve.cluster.may(&path, privilege).await? {
            let advice = pve.cluster.how_to_grant(&path, &[privilege]).await;
            anyhow::bail!("replacing {volume} needs {privilege}. {advice}");
        }
        let trial = volume.for_trial();
        let proven = fetch(pve, &trial, download).await;
        if trial.look_up(pve).await?.is_some() {
            trial.discard(pve).await?;
        }
        proven.with_context(|| format!("{volume} was left alone"))?;
    }
    volume.remove(pve).await?;
    Ok(fetch(pve, volume, download).await?)
}
