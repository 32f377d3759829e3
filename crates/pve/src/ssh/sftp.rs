//! The one SFTP session that all of a node's uploads share.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{FileAttributes, OpenFlags, StatusCode};

use super::pulse::Pulse;

pub const ATOMIC_RENAME: &str = "posix-rename@openssh.com";

/// A write to busy network storage can take far longer than the library's ten seconds.
pub const REPLY_TIMEOUT_SECONDS: u64 = 300;

/// The size of write that every SFTP server must take.
const PORTABLE_WRITE: usize = 32 * 1024;
const LARGEST_WRITE: usize = 255 * 1024;
const SHORT_FILE: u32 = 16 * 1024;

pub struct Sftp {
    pub session: RawSftpSession,
    pub write_size: usize,
    pub pulse: Arc<Pulse>,
    pub writer: Option<Writer>,
    /// The directories that have been searched for leftovers.
    pub cleared: Mutex<HashSet<String>>,
}

/// The process that serves an SFTP session.
pub struct Writer {
    /// Tells this machine, since its last start, from others that share the storage.
    pub boot: String,
    pub pid: u32,
}

impl Writer {
    /// `None` where `/proc` is out of sight, or hides other users' processes.
    pub async fn behind(session: &RawSftpSession) -> Option<Self> {
        let (boot, own, first) = tokio::join!(
            read_short(session, "/proc/sys/kernel/random/boot_id"),
            session.readlink("/proc/self"),
            session.stat("/proc/1"),
        );
        first.ok()?;
        let boot = uuid::Uuid::try_parse_ascii(boot?.trim_ascii()).ok()?;
        Some(Self {
            boot: boot.simple().to_string(),
            pid: own.ok()?.files.first()?.filename.parse().ok()?,
        })
    }
}

impl Sftp {
    /// `None` if the server offers no SFTP that can replace a file in one step.
    pub async fn start(mut channel: Channel<Msg>) -> Option<Self> {
        channel.request_subsystem(true, "sftp").await.ok()?;
        let granted = loop {
            match channel.wait().await? {
                ChannelMsg::Success => break true,
                ChannelMsg::Failure | ChannelMsg::Close => break false,
                _ => {}
            }
        };
        let pulse = Arc::new(Pulse::default());
        // From here on, dropping the stream closes the channel.
        let stream = pulse.watch(channel.into_stream());
        let session = granted.then(|| RawSftpSession::new(stream))?;
        let extensions = pulse.during(session.init()).await?.ok()?.extensions;
        extensions.get(ATOMIC_RENAME)?;
        session.set_timeout(REPLY_TIMEOUT_SECONDS);
        let facts = futures::future::join(session.limits(), Writer::behind(&session));
        let (limits, writer) = pulse.during(facts).await?;
        let limit = limits
            .ok()
            .and_then(|limits| usize::try_from(limits.max_write_len).ok());
        let write_size = limit.map_or(PORTABLE_WRITE, |limit| {
            limit.clamp(PORTABLE_WRITE, LARGEST_WRITE)
        });
        Some(Self {
            session,
            write_size,
            pulse,
            writer,
            cleared: Mutex::default(),
        })
    }
}

/// A file of a few lines, if the user may read it.
pub async fn read_short(session: &RawSftpSession, path: &str) -> Option<Vec<u8>> {
    let opening = session.open(path, OpenFlags::READ, FileAttributes::default());
    let handle = opening.await.ok()?.handle;
    let read = session.read(&handle, 0, SHORT_FILE).await;
    session.close(handle).await.ok()?;
    Some(read.ok()?.data)
}

pub fn is_status(error: &SftpError, code: StatusCode) -> bool {
    matches!(error, SftpError::Status(status) if status.status_code == code)
}
