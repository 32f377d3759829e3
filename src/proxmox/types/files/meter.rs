//! Checks an upload's content on its way, and logs its progress.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use aws_lc_rs::digest;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use pve::ssh::Content;

use super::source::Label;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// What was sent.
#[derive(Clone)]
pub struct Receipt {
    pub size: u64,
    pub sha256: String,
    pub label: Label,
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
pub struct Meter {
    name: String,
    label: Label,
    checksum: Option<String>,
    content: Content,
    held: Option<Bytes>,
    hash: digest::Context,
    size: u64,
    reported: Instant,
    pub receipt: Arc<OnceLock<Receipt>>,
}

impl Meter {
    pub fn new(name: String, label: Label, checksum: Option<String>, content: Content) -> Self {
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

    pub fn into_content(self) -> Content {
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
    use super::super::source;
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
