//! Names the hidden files that uploads fill, and removes those that a lost connection left.
//!
//! Another run, on any machine, may be filling one. So the name says which SFTP server writes it,
//! and a file goes only if that process has ended, or nothing has been written for a long time.

use std::sync::{LazyLock, PoisonError};

use regex_lite::Regex;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::protocol::StatusCode;

use super::sftp::{Sftp, Writer, is_status};

/// Longer than a source or a storage may stall before its upload fails.
const ABANDONED_AFTER_SECONDS: u32 = 600;

static DRAFT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\.upload-[0-9a-f]{32}(?:-(?<boot>[0-9a-f]{32})-(?<pid>[0-9]+))?$")
        .expect("the pattern is valid")
});

impl Sftp {
    pub fn draft_name(&self) -> String {
        let unique = uuid::Uuid::new_v4().simple();
        match &self.writer {
            Some(Writer { boot, pid }) => format!(".upload-{unique}-{boot}-{pid}"),
            None => format!(".upload-{unique}"),
        }
    }

    /// Looks once a session. `fresh` is the handle of a new file there, whose date gives the time
    /// by the storage's own clock.
    pub async fn clear_leftovers(&self, directory: &str, fresh: &str) {
        let is_first = self
            .cleared
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(directory.to_owned());
        if is_first && let Err(error) = self.clear(directory, fresh).await {
            tracing::warn!("cannot look for unfinished uploads in {directory}: {error}");
        }
    }

    async fn clear(&self, directory: &str, fresh: &str) -> Result<(), SftpError> {
        let session = &self.session;
        let now = session.fstat(fresh).await?.attrs.mtime.unwrap_or(0);
        let listing = session.opendir(directory).await?.handle;
        let mut files = Vec::new();
        while let Ok(page) = session.readdir(&listing).await {
            files.extend(page.files);
        }
        session.close(listing).await?;
        for file in files {
            let Some(parts) = DRAFT.captures(&file.filename) else {
                continue;
            };
            let idle = now.saturating_sub(file.attrs.mtime.unwrap_or(now));
            let is_abandoned = match (parts.name("boot"), parts.name("pid")) {
                _ if idle > ABANDONED_AFTER_SECONDS => true,
                (Some(boot), Some(pid)) => self.has_ended(boot.as_str(), pid.as_str()).await,
                _ => false,
            };
            if is_abandoned {
                let path = format!("{directory}/{}", file.filename);
                match session.remove(&path).await {
                    Ok(_) => tracing::info!("removed the unfinished upload {path}"),
                    Err(error) => tracing::warn!("cannot remove {path}: {error}"),
                }
            }
        }
        Ok(())
    }

    async fn has_ended(&self, boot: &str, pid: &str) -> bool {
        if self.writer.as_ref().is_none_or(|own| own.boot != boot) {
            return false;
        }
        let program = self.session.readlink(format!("/proc/{pid}/exe")).await;
        program.is_err_and(|error| is_status(&error, StatusCode::NoSuchFile))
    }
}
