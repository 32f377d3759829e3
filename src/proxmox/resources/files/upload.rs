//! Sends a source to a storage: through the API where it can go that way, else over SSH.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use aws_lc_rs::digest;
use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::multipart::{Form, Part};

use super::source::{self, Label, Source};
use super::volume::Volume;
use crate::framework::Diagnostics;
use crate::proxmox::Proxmox;
use crate::proxmox::api::{self, Request, Task};
use crate::proxmox::ssh::{self, Content, Destination};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

pub struct Upload<'a> {
    pub volume: &'a Volume,
    pub source: &'a Source,
    /// The SHA-256 that the content must have, in lower case.
    pub checksum: Option<String>,
    pub mode: Option<u32>,
    pub sftp_only: bool,
    pub timeout: Duration,
}

/// What was sent.
#[derive(Clone)]
pub struct Receipt {
    pub size: u64,
    pub sha256: String,
    pub label: Label,
}

impl Upload<'_> {
    /// The caller holds the volume's turn.
    pub async fn send(&self, pve: &Proxmox, diagnostics: &mut Diagnostics) -> Result<Receipt> {
        pve.api.ensure_running()?;
        // A local file is checked first, so that a wrong one disturbs nothing.
        if let (Some(expected), Source::Local(_)) = (&self.checksum, self.source) {
            verify(expected, &self.source.sha256().await?)?;
        }
        let receipt = if self.volume.travels_by_api() {
            let never_arrived =
                |error: &anyhow::Error| error.downcast_ref().is_some_and(api::Error::never_arrived);
            let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
            (|| self.through_api(pve))
                .retry(backoff)
                .when(never_arrived)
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
            if label.size.is_none() {
                let (size, spooled) = source::spool(content, pve.files.tmp_dir.as_deref()).await?;
                (label.size, content) = (Some(size), spooled);
            }
            Ok((label, content))
        };
        let (label, content) = self.bounded(pve, open).await?;
        let size = label.size.unwrap_or(0);
        let (content, receipt) = self.metered(label, content);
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
                    .timeout(self.timeout),
                form,
            )
            .await;
        let reply = match reply {
            // Proxmox stores nothing until it has the whole body.
            Err(api::Error::NoReply { cause, .. }) if receipt.get().is_none() => {
                anyhow::bail!("the upload of {} broke off: {cause}", self.volume)
            }
            reply => reply?,
        };
        if let Some(task) = Task::from_reply(&reply) {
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
        let transfer = async {
            let (label, content) = self.source.open().await?;
            let (content, receipt) = self.metered(label, content);
            pve.ssh.upload(&volume.node, &destination, content).await?;
            receipt
                .get()
                .cloned()
                .context("the upload ended before its source")
        };
        let sent = self.bounded(pve, transfer).await;
        pve.ssh.finish_discards().await;
        if let Some(ssh::Error::Upload { damaged: true, .. }) =
            sent.as_ref().err().and_then(anyhow::Error::downcast_ref)
            && let Err(error) = volume.remove(pve).await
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
            .files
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

pub fn verify(expected: &str, actual: &str) -> io::Result<()> {
    match expected == actual {
        true => Ok(()),
        false => Err(io::Error::other(format!(
            "the source's SHA-256 is {actual}, but `checksum` is {expected}"
        ))),
    }
}

/// Hashes and counts content as it passes. It stays one chunk behind and gives up the last only
/// when all is well, so that the receiver of a bad source never has a whole file.
struct Meter {
    name: String,
    label: Label,
    checksum: Option<String>,
    content: Content,
    held: Option<Bytes>,
    hash: digest::Context,
    size: u64,
    reported: Instant,
    receipt: Arc<OnceLock<Receipt>>,
}

impl Meter {
    fn new(name: String, label: Label, checksum: Option<String>, content: Content) -> Self {
        tracing::info!("uploading {name}");
        let hash = digest::Context::new(&digest::SHA256);
        Self {
            name,
            label,
            checksum,
            content,
            held: None,
            hash,
            size: 0,
            reported: Instant::now(),
            receipt: Arc::default(),
        }
    }

    fn into_content(self) -> Content {
        stream::try_unfold(self, |mut meter| async {
            Ok(meter.next().await?.map(|chunk| (chunk, meter)))
        })
        .boxed()
    }

    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        if self.receipt.get().is_some() {
            return Ok(None);
        }
        let resized = || io::Error::other("the source changed size while it was being uploaded");
        while let Some(chunk) = self.content.try_next().await? {
            self.hash.update(&chunk);
            self.size += chunk.len() as u64;
            if self.label.size.is_some_and(|size| self.size > size) {
                return Err(resized());
            }
            if self.reported.elapsed() >= PROGRESS_INTERVAL {
                self.report();
            }
            if !chunk.is_empty()
                && let Some(previous) = self.held.replace(chunk)
            {
                return Ok(Some(previous));
            }
        }
        if self.label.size.is_some_and(|size| self.size != size) {
            return Err(resized());
        }
        let sha256 = hex::encode(self.hash.clone().finish());
        self.checksum
            .as_ref()
            .map_or(Ok(()), |expected| verify(expected, &sha256))?;
        self.report();
        self.receipt.get_or_init(|| Receipt {
            size: self.size,
            sha256,
            label: self.label.clone(),
        });
        Ok(self.held.take())
    }

    fn report(&mut self) {
        self.reported = Instant::now();
        match self.label.size {
            Some(total) => {
                tracing::info!("uploading {}: {} of {total} bytes", self.name, self.size)
            }
            None => tracing::info!("uploading {}: {} bytes", self.name, self.size),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_end_of_a_bad_source_is_never_sent() {
        let right = source::sha256(b"abcd");
        for (size, checksum, sent, whole) in [
            (Some(4), Some(right.clone()), "abcd", true),
            (None, None, "abcd", true),
            (Some(4), Some(source::sha256(b"other")), "ab", false),
            (Some(5), None, "ab", false),
            (Some(2), None, "", false),
        ] {
            let content =
                stream::iter(["ab", "cd", ""].map(|chunk| Ok(Bytes::from(chunk)))).boxed();
            let meter = Meter::new(
                String::new(),
                Label {
                    size,
                    ..Label::default()
                },
                checksum,
                content,
            );
            let receipt = meter.receipt.clone();
            let chunks: Vec<_> = meter.into_content().collect().await;
            assert_eq!(chunks.iter().all(Result::is_ok), whole);
            assert_eq!(
                chunks.into_iter().flatten().collect::<Vec<_>>().concat(),
                sent.as_bytes()
            );
            assert_eq!(
                receipt.get().map(|receipt| &receipt.sha256),
                whole.then_some(&right)
            );
        }
    }
}
