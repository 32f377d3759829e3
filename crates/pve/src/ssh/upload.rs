//! Writes a file on a node.
//!
//! Where the user may write to the directory, the content goes over SFTP into a hidden file, which
//! Proxmox does not list, and takes the real name in one step once it is whole. Elsewhere it is
//! piped into `sudo tee`, which can only write in place.

use std::sync::Arc;

use bytes::BufMut;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::{FileAttributes, OpenFlags, Packet, StatusCode};

use super::command::begun;
use super::connection::Connection;
use super::sftp::{ATOMIC_RENAME, REPLY_TIMEOUT_SECONDS, Sftp, is_status};
use super::{Client, Content, Error};

/// Writes on their way at once: enough to fill sshd's 2 MiB window twice.
const BYTES_IN_FLIGHT: usize = 4 << 20;

/// Takes the directory and the file. sudoers rules name `tee` and the path with nothing between.
const TEE: &str = r#"export LC_ALL=C; mkdir -p "$1" 2>/dev/null
if [ -w "$2" ] || { [ ! -e "$2" ] && [ -w "$1" ]; }; then exec tee "$2" >/dev/null
else exec sudo -n /usr/bin/tee "$2" >/dev/null; fi"#;

const OWNER_WRITES: u32 = 0o200;
const CHMOD: &str = r#"chmod "$@" 2>/dev/null || LC_ALL=C exec sudo -n chmod "$@""#;

pub struct Destination {
    /// An absolute path.
    pub directory: String,
    pub name: String,
    /// Without one, a file that is replaced keeps its mode.
    pub mode: Option<u32>,
    pub sftp_only: bool,
}

impl Destination {
    pub fn path(&self) -> String {
        format!("{}/{}", self.directory, self.name)
    }
}

impl Client {
    pub async fn upload(
        &self,
        node: &str,
        destination: &Destination,
        content: Content,
    ) -> Result<(), Error> {
        let connection = self.connection(node).await?;
        let failed = |cause: String| Error::Upload {
            node: node.to_owned(),
            path: destination.path(),
            cause,
            damaged: false,
        };
        let Some(sftp) = connection.sftp().await? else {
            if destination.sftp_only {
                return Err(failed(
                    "the node offers no SFTP; use `upload_mode = \"stream\"`".into(),
                ));
            }
            return connection.tee(destination, content).await;
        };
        let pulse = &sftp.pulse;
        let outcome = match pulse.during(Draft::create(sftp.clone(), destination)).await {
            Some(Ok(draft)) => pulse.during(draft.complete(destination, content)).await,
            Some(Err(error)) if !is_status(&error, StatusCode::PermissionDenied) => {
                Some(Err(error))
            }
            Some(Err(_)) if destination.sftp_only => {
                return Err(connection.not_writable(destination));
            }
            Some(Err(_)) => return connection.tee(destination, content).await,
            None => None,
        };
        let cause = match outcome.filter(|outcome| outcome.is_ok() || pulse.cause().is_none()) {
            Some(Ok(())) => return Ok(()),
            None => connection
                .loss()
                .unwrap_or("the node's SFTP server ended".into()),
            Some(Err(error)) if is_status(&error, StatusCode::Failure) => {
                "the node refused the write; is the storage full or read-only?".into()
            }
            Some(Err(SftpError::Timeout)) => {
                format!(
                    "the node's SFTP server did not answer for {REPLY_TIMEOUT_SECONDS} seconds; does the storage hang?"
                )
            }
            Some(Err(error)) => error.to_string(),
        };
        connection.forget_sftp().await;
        Err(failed(cause))
    }
}

impl Connection {
    async fn tee(&self, destination: &Destination, content: Content) -> Result<(), Error> {
        let Some(mode) = destination.mode else {
            return self.pipe(destination, content).await;
        };
        let content = begun(content).await?;
        // The mode comes first, so that a secret is never open to all.
        self.pipe(destination, stream::empty().boxed()).await?;
        self.chmod(destination, mode | OWNER_WRITES).await?;
        let piped = self.pipe(destination, content).await;
        piped.map_err(|error| self.damage(destination, error.cause()))?;
        match mode & OWNER_WRITES {
            0 => self.chmod(destination, mode).await,
            _ => Ok(()),
        }
    }

    fn damage(&self, destination: &Destination, cause: String) -> Error {
        Error::Upload {
            node: self.login.node.clone(),
            path: destination.path(),
            cause,
            damaged: true,
        }
    }

    async fn pipe(&self, destination: &Destination, content: Content) -> Result<(), Error> {
        let path = destination.path();
        let output = self
            .script(TEE, &[&destination.directory, &path], content)
            .await?;
        if output.sudo_refused() {
            return Err(self.not_writable(destination));
        }
        if output.status != Some(0) {
            return Err(Error::Upload {
                node: self.login.node.clone(),
                path,
                cause: match output.stderr.trim() {
                    "" => output.ending(),
                    said => format!("{}: {said}", output.ending()),
                },
                // A failure that is not tee's own came before the file was opened.
                damaged: output.status.is_none_or(|status| status > 128)
                    || output.stderr.contains("tee: "),
            });
        }
        output
            .input_error
            .map_or(Ok(()), |cause| Err(self.damage(destination, cause)))
    }

    async fn chmod(&self, destination: &Destination, mode: u32) -> Result<(), Error> {
        let (mode, path) = (format!("{mode:04o}"), destination.path());
        let cause = match self
            .script(CHMOD, &[&mode, &path], stream::empty().boxed())
            .await
        {
            Ok(output) if output.status == Some(0) => return Ok(()),
            Ok(output) if output.sudo_refused() => {
                self.sudo_refusal(&["chmod", &mode, &path]).to_string()
            }
            Ok(output) => format!("chmod: {}: {}", output.ending(), output.stderr.trim()),
            Err(error) => error.to_string(),
        };
        Err(self.damage(destination, cause))
    }
}

/// The hidden file that an upload fills. It is removed if dropped before it is complete.
struct Draft {
    sftp: Arc<Sftp>,
    handle: String,
    /// The server reuses a closed handle's number for other uploads, so it is closed only once.
    open: bool,
    path: String,
    settled: bool,
}

impl Draft {
    async fn create(sftp: Arc<Sftp>, destination: &Destination) -> Result<Self, SftpError> {
        let path = format!("{}/{}", destination.directory, sftp.draft_name());
        let mode = match destination.mode {
            Some(mode) => Some(mode),
            None => sftp
                .session
                .stat(destination.path())
                .await
                .ok()
                .and_then(|old| old.attrs.permissions),
        };
        let attributes = FileAttributes {
            permissions: mode.map(|mode| mode & 0o7777),
            ..FileAttributes::default()
        };
        // It exists before the file does, since the upload may be dropped while the file is opened.
        let mut draft = Self {
            handle: String::new(),
            open: false,
            sftp: sftp.clone(),
            path: path.clone(),
            settled: false,
        };
        let open = || {
            sftp.session.open(
                &path,
                OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE,
                attributes.clone(),
            )
        };
        let opened = match open().await {
            Err(error) if is_status(&error, StatusCode::NoSuchFile) => match sftp
                .session
                .mkdir(&destination.directory, FileAttributes::default())
                .await
            {
                Err(error) if is_status(&error, StatusCode::PermissionDenied) => Err(error),
                // Another upload may have made the directory in the meantime.
                _ => open().await,
            },
            opened => opened,
        };
        draft.settled = opened.is_err();
        (draft.handle, draft.open) = (opened?.handle, true);
        // The mode given to `open` has passed through the umask. Some file systems have no modes,
        // which matters only if one was asked for.
        if mode.is_some() {
            let set = draft.sftp.session.fsetstat(&draft.handle, attributes).await;
            if destination.mode.is_some() {
                set?;
            }
        }
        Ok(draft)
    }

    async fn complete(
        mut self,
        destination: &Destination,
        content: Content,
    ) -> Result<(), SftpError> {
        self.sftp
            .clear_leftovers(&destination.directory, &self.handle)
            .await;
        let outcome = self.fill_and_rename(destination, content).await;
        // A storage that does not answer would only be waited for again.
        if !matches!(outcome, Ok(()) | Err(SftpError::Timeout)) {
            // Done here and not left to `drop`, since the process may end right after the error.
            self.discard().await;
        }
        self.settled = true;
        outcome
    }

    async fn fill_and_rename(
        &mut self,
        destination: &Destination,
        content: Content,
    ) -> Result<(), SftpError> {
        let Sftp {
            session,
            write_size,
            ..
        } = &*self.sftp;
        let mut offset = 0;
        let writes = content
            .map_err(|error| SftpError::UnexpectedBehavior(error.to_string()))
            .map_ok(|chunk| {
                stream::iter(
                    chunk
                        .chunks(*write_size)
                        .map(|piece| Ok::<_, SftpError>(piece.to_vec()))
                        .collect::<Vec<_>>(),
                )
            })
            .try_flatten()
            .map_ok(|piece| {
                let at = offset;
                offset += piece.len() as u64;
                session.write(self.handle.clone(), at, piece)
            });
        writes
            .try_buffer_unordered(BYTES_IN_FLIGHT / write_size)
            .try_for_each(|_| std::future::ready(Ok(())))
            .boxed()
            .await?;
        self.open = false;
        session.close(&self.handle).await?;

        let mut paths = Vec::new();
        for path in [&self.path, &destination.path()] {
            paths.put_u32(path.len() as u32);
            paths.put_slice(path.as_bytes());
        }
        match session.extended(ATOMIC_RENAME, paths).await? {
            Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(()),
            Packet::Status(status) => Err(status.into()),
            _ => Err(SftpError::UnexpectedPacket),
        }
    }

    fn discard(&mut self) -> impl Future<Output = ()> + use<> {
        let (sftp, path) = (self.sftp.clone(), self.path.clone());
        let handle = std::mem::take(&mut self.open).then(|| self.handle.clone());
        async move {
            if let Err(error) = sftp.session.remove(&path).await {
                tracing::warn!("cannot remove the unfinished upload {path}: {error}");
            }
            if let Some(handle) = handle {
                let _ = sftp.session.close(handle).await;
            }
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.settled {
            tokio::spawn(self.discard());
        }
    }
}
