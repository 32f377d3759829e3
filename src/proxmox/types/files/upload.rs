//! Sends a source to a storage: through the API where it can go that way, else over SSH.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use backon::{ExponentialBuilder, Retryable};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use pve::api::{self, Request};
use pve::ssh::{self, Content, Destination};
use reqwest::multipart::{Form, Part};
use tfplugin::{Diagnostic, Diagnostics, notify};
use tokio_util::sync::CancellationToken;

use super::meter::{Meter, Receipt, verify};
use super::source::{self, Label, Source};
use crate::proxmox::Proxmox;
use crate::proxmox::storage::{Ledger, Volume};

const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(3);

pub struct Upload<'a> {
    pub volume: &'a Volume,
    pub source: &'a Source,
    /// The SHA-256 that the content must have, in lower case.
    pub checksum: Option<String>,
    pub mode: Option<u32>,
    pub sftp_only: bool,
    pub timeout: Duration,
}

/// Proxmox drops a connection that is idle for five seconds, as when a source stalls.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct HungUp(String);

impl Upload<'_> {
    /// The caller holds the volume's turn.
    pub async fn send(&self, pve: &Proxmox, diagnostics: &mut Diagnostics) -> Result<Receipt> {
        pve.api.ensure_running()?;
        // A local file is checked first, so that a wrong one disturbs nothing.
        if let (Some(expected), Source::Local(_)) = (&self.checksum, self.source) {
            verify(expected, &self.source.sha256().await?)?;
        }
        let receipt = if self.volume.travels_by_api() {
            let started = Instant::now();
            let may_repeat = |error: &anyhow::Error| {
                let stored_nothing = error.is::<HungUp>()
                    || error.downcast_ref().is_some_and(api::Error::never_arrived)
                    || error
                        .downcast_ref()
                        .is_some_and(api::Error::is_without_worker);
                stored_nothing
                    && started.elapsed() < self.timeout
                    && pve.api.ensure_running().is_ok()
            };
            let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
            (|| self.through_api(pve))
                .retry(backoff)
                .when(may_repeat)
                .await?
        } else {
            self.over_ssh(pve, diagnostics).await?
        };
        self.volume.note(pve, Some(receipt.size));
        Ok(receipt)
    }

    pub async fn destination(&self, pve: &Proxmox) -> Result<Destination> {
        let directory = self.volume.directory(pve).await?;
        Ok(Destination {
            directory,
            name: self.volume.name.clone(),
            mode: self.mode,
            sftp_only: self.sftp_only,
        })
    }

    async fn through_api(&self, pve: &Proxmox) -> Result<Receipt> {
        let started = Instant::now();
        let open = async {
            let (mut label, mut content) = self.source.open().await?;
            // Proxmox must be told the length first.
            let size;
            (size, content) = match (&pve.tmp_dir, label.size) {
                (Some(directory), None) => source::spool(content, directory).await?,
                (None, None) => self.source.measure(content).await?,
                (_, Some(size)) => (size, content),
            };
            label.size = Some(size);
            Ok((label, content))
        };
        let (label, content) = self.bounded(pve, open).await?;
        let size = label.size.unwrap_or(0);
        let (content, receipt) = self.metered(label, content);
        let source_failed = Arc::new(AtomicBool::new(false));
        let witness = source_failed.clone();
        let content = content.inspect_err(move |_| witness.store(true, Ordering::Relaxed));
        let file = Part::stream_with_length(reqwest::Body::wrap_stream(content), size)
            .file_name(self.volume.name.clone());
        let form = Form::new()
            .text("content", self.volume.content.clone())
            .part("filename", file.mime_str("application/octet-stream")?);
        let reply = pve
            .api
            .upload(
                self.volume
                    .request(Request::post, &["upload"])
                    .timeout(self.timeout)
                    .starts_task(),
                form,
            )
            .await;
        let reply = match reply {
            // Proxmox stores nothing until it has the whole body.
            Err(api::Error::NoReply { cause, .. }) if receipt.get().is_none() => {
                let problem = format!("the upload of {} broke off: {cause}", self.volume);
                return Err(match source_failed.load(Ordering::Relaxed) {
                    true => anyhow!(problem),
                    false => HungUp(problem).into(),
                });
            }
            Err(error) if error.is_without_worker() => {
                let detail = format!(
                    "{error}\n\nThe node that took the upload of {} keeps that copy in /var/tmp. When no upload is \
                     running, remove it there as root:\n\n  rm /var/tmp/pveupload-*",
                    self.volume
                );
                notify(Diagnostic::warning(
                    format!("Proxmox left a copy of an upload, {}", self.volume),
                    detail,
                ));
                return Err(error.into());
            }
            reply => reply?,
        };
        if let Some(task) = pve.api.task_of_upload(&reply).await {
            pve.api
                .wait(&task, self.timeout.saturating_sub(started.elapsed()))
                .await?;
        }
        receipt
            .get()
            .cloned()
            .context("Proxmox answered before it had the whole file")
    }

    async fn over_ssh(&self, pve: &Proxmox, diagnostics: &mut Diagnostics) -> Result<Receipt> {
        let volume = self.volume;
        let destination = self.destination(pve).await?;
        let cut = CancellationToken::new();
        let mut transfer = std::pin::pin!(async {
            let (label, content) = self.source.open().await?;
            let (content, receipt) = self.metered(label, failing_on(cut.clone(), content));
            pve.ssh.upload(&volume.node, &destination, content).await?;
            receipt
                .get()
                .cloned()
                .context("the upload ended before its source")
        });
        let sent = match self.bounded(pve, transfer.as_mut().map(Ok)).await {
            Ok(sent) => sent,
            // It ends as for a source that broke off, and so gets to clean up after itself.
            Err(reason) => {
                cut.cancel();
                match tokio::time::timeout(CLEAN_UP_PATIENCE, transfer).await {
                    Ok(sent) => sent.context(reason),
                    Err(_) => Err(reason),
                }
            }
        };
        if let Some(ssh::Error::Upload { damaged: true, .. }) =
            sent.as_ref().err().and_then(anyhow::Error::downcast_ref)
            && let Err(error) = volume.discard(pve).await
        {
            diagnostics.warn(
                "",
                format!("{volume} may be incomplete, and could not be removed"),
                error.to_string(),
            );
        }
        let receipt = sent?;

        let is_listed = async { Ok(volume.await_listing(pve).await?.is_some()) };
        if pve
            .shared::<Ledger>()
            .seen_by_api
            .get(&volume.shelf(), is_listed)
            .await
            .is_ok_and(|seen| !*seen)
        {
            let login = pve.ssh.login(&volume.node).await?;
            let elsewhere = format!(
                "It went to {} as {}. Check that this is node {}.",
                destination.path(),
                login.route,
                volume.node
            );
            let reason = volume
                .why_hidden(pve)
                .await
                .ok()
                .flatten()
                .unwrap_or(elsewhere);
            diagnostics.warn(
                "",
                format!("Proxmox does not list {volume} after its upload"),
                reason,
            );
        }
        Ok(receipt)
    }

    async fn bounded<T>(&self, pve: &Proxmox, work: impl Future<Output = Result<T>>) -> Result<T> {
        match pve
            .api
            .stop_signal()
            .run_until_cancelled(tokio::time::timeout(self.timeout, work))
            .await
        {
            Some(Ok(outcome)) => outcome,
            Some(Err(_)) => Err(anyhow!(
                "the upload took more than {}; raise `timeout_upload`",
                humantime::format_duration(self.timeout)
            )),
            None => Err(api::Error::Interrupted.into()),
        }
    }

    fn metered(&self, label: Label, content: Content) -> (Content, Arc<OnceLock<Receipt>>) {
        let meter = Meter::new(
            self.volume.to_string(),
            label,
            self.checksum.clone(),
            content,
        );
        let receipt = meter.receipt.clone();
        (meter.into_content(), receipt)
    }
}

/// `content`, which ends in an error once `cut` fires.
fn failing_on(cut: CancellationToken, content: Content) -> Content {
    let content = content.take_until(cut.clone().cancelled_owned());
    let ending = std::iter::once_with(move || {
        cut.is_cancelled()
            .then(|| Err(io::Error::other("it was cut short")))
    });
    content.chain(stream::iter(ending.flatten())).boxed()
}
