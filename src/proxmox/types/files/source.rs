//! Where a file's bytes come from: memory, a local path or a URL. They are only ever streamed.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::digest;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use pve::ssh::Content;
use reqwest::header::{CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use reqwest::{Method, Response, tls};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use url::Url;

/// Two of OpenSSH's largest SFTP writes.
const READ_SIZE: usize = 510 * 1024;

const MOST_HELD: u64 = 4 << 20;

pub enum Source {
    Memory(Bytes),
    Local(PathBuf),
    Remote {
        url: Url,
        insecure: bool,
        allow_tls12: bool,
    },
}

/// What a source tells about itself without being read.
#[derive(Clone, Debug, Default)]
pub struct Label {
    pub size: Option<u64>,
    pub modified: Option<SystemTime>,
    /// Differs whenever the content does, and sometimes when it does not.
    pub stamp: Option<String>,
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

pub fn rfc3339(time: SystemTime) -> Option<String> {
    // The formatter panics before 1970, and fails after 9999.
    let seconds = time.duration_since(UNIX_EPOCH).ok()?.as_secs();
    (seconds < 253_402_300_800).then(|| humantime::format_rfc3339_seconds(time).to_string())
}

impl Source {
    pub async fn label(&self) -> Result<Label> {
        match self {
            Self::Memory(bytes) => Ok(Label {
                size: Some(bytes.len() as u64),
                ..Label::default()
            }),
            Self::Local(path) => label_of_path(path).await,
            Self::Remote { .. } => Ok(label_of_response(&self.fetch(Method::HEAD).await?)),
        }
    }

    pub async fn open(&self) -> Result<(Label, Content)> {
        match self {
            Self::Memory(bytes) => Ok((
                self.label().await?,
                stream::iter([Ok(bytes.clone())]).boxed(),
            )),
            Self::Local(path) => {
                let label = label_of_path(path).await?;
                let file = tokio::fs::File::open(path)
                    .await
                    .with_context(|| format!("cannot read {}", path.display()))?;
                Ok((label, ReaderStream::with_capacity(file, READ_SIZE).boxed()))
            }
            Self::Remote { .. } => {
                let response = self.fetch(Method::GET).await?;
                let label = label_of_response(&response);
                let broken = |error: reqwest::Error| {
                    io::Error::other(format!(
                        "the download broke off: {:#}",
                        anyhow!(error.without_url())
                    ))
                };
                Ok((label, response.bytes_stream().map_err(broken).boxed()))
            }
        }
    }

    /// The length of `content`, which was opened from this source, and that content from its start.
    /// What is too large to hold is counted, and fetched again.
    pub async fn measure(&self, mut content: Content) -> Result<(u64, Content)> {
        let (mut size, mut held) = (0, Some(Vec::new()));
        while let Some(chunk) = content.try_next().await? {
            size += chunk.len() as u64;
            held = held.filter(|_| size <= MOST_HELD);
            held.iter_mut()
                .for_each(|held| held.extend_from_slice(&chunk));
        }
        let again = "the server tells no length, so the file is fetched twice; set the provider's `tmp_dir` to keep a copy instead";
        Ok(match held {
            Some(bytes) => (size, stream::iter([Ok(bytes.into())]).boxed()),
            None => (size, self.open().await.context(again)?.1),
        })
    }

    /// Reads it all, and keeps none of it.
    pub async fn sha256(&self) -> Result<String> {
        let (_, mut content) = self.open().await?;
        let mut hash = digest::Context::new(&digest::SHA256);
        while let Some(chunk) = content.try_next().await? {
            hash.update(&chunk);
        }
        Ok(hex::encode(hash.finish()))
    }

    /// Errors name the host alone, since a URL may hold a password or a signature.
    async fn fetch(&self, method: Method) -> Result<Response> {
        let Self::Remote {
            url,
            insecure,
            allow_tls12,
        } = self
        else {
            anyhow::bail!("the source is not a URL")
        };
        let mut client = reqwest::Client::builder()
            .user_agent(client_base::USER_AGENT)
            .connect_timeout(Duration::from_secs(15))
            .read_timeout(Duration::from_secs(60))
            .tls_version_min(if *allow_tls12 {
                tls::Version::TLS_1_2
            } else {
                tls::Version::TLS_1_3
            });
        client = client.tls_danger_accept_invalid_certs(*insecure);
        let response = client
            .build()?
            .request(method, url.clone())
            .send()
            .await
            .and_then(Response::error_for_status);
        response
            .map_err(reqwest::Error::without_url)
            .with_context(|| {
                format!(
                    "cannot fetch the source from {}",
                    url.host_str().unwrap_or_default()
                )
            })
    }
}

async fn label_of_path(path: &Path) -> Result<Label> {
    let metadata = tokio::fs::metadata(path)
        .await
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        metadata.is_file(),
        "{} is not a regular file",
        path.display()
    );
    // Unlike the modification date, the inode's change time cannot be set back.
    #[cfg(unix)]
    let stamp = {
        use std::os::unix::fs::MetadataExt;
        Some(format!(
            "{}-{}.{}",
            metadata.ino(),
            metadata.ctime(),
            metadata.ctime_nsec()
        ))
    };
    #[cfg(not(unix))]
    let stamp = None;
    Ok(Label {
        size: Some(metadata.len()),
        modified: metadata.modified().ok(),
        stamp,
    })
}

fn label_of_response(response: &Response) -> Label {
    let header = |name| response.headers().get(name)?.to_str().ok();
    let modified = header(LAST_MODIFIED).and_then(|date| httpdate::parse_http_date(date).ok());
    let etag = header(ETAG)
        .and_then(|tag| tag.split('"').nth(1))
        .map(str::to_owned);
    Label {
        size: header(CONTENT_LENGTH).and_then(|length| length.parse().ok()),
        modified,
        stamp: etag.or_else(|| rfc3339(modified?)),
    }
}

/// Copies content to a nameless temporary file, to learn its length.
pub async fn spool(mut content: Content, directory: &Path) -> Result<(u64, Content)> {
    let file = tempfile::tempfile_in(directory)
        .with_context(|| format!("cannot write to `tmp_dir`, {}", directory.display()))?;
    let mut file = tokio::fs::File::from_std(file);
    while let Some(chunk) = content.try_next().await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    let size = file.stream_position().await?;
    file.rewind().await?;
    Ok((size, ReaderStream::with_capacity(file, READ_SIZE).boxed()))
}
