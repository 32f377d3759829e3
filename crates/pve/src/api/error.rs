//! What can go wrong with a request, and the one place that classifies it.

use std::time::Duration;

use super::Phrase;
use crate::ids::Unwritable;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Proxmox answered with an error; `message` is its own text.
    #[error("{request}: {message} (HTTP {status})")]
    Refused {
        request: String,
        status: u16,
        message: String,
    },
    #[error("cannot reach {endpoint}: {cause}")]
    Unreachable { endpoint: String, cause: String },
    #[error("the certificate of {endpoint} is not trusted: {cause}")]
    Untrusted { endpoint: String, cause: String },
    /// The request left, and may have taken effect.
    #[error("{request}: no usable reply: {cause}")]
    NoReply { request: String, cause: String },
    #[error("task {upid} failed: {status}\n\nIts log ends:\n{log}")]
    TaskFailed {
        upid: String,
        status: String,
        log: String,
    },
    #[error("task {upid} is still running after {}", humantime::format_duration(*.waited))]
    TaskTimeout { upid: String, waited: Duration },
    #[error("interrupted")]
    Interrupted,
    /// The request cannot be made from these values.
    #[error("{0}")]
    Unusable(String),
}

impl From<Unwritable> for Error {
    fn from(error: Unwritable) -> Self {
        Self::Unusable(error.to_string())
    }
}

impl Error {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether Proxmox said so itself, in a reply or as the outcome of a task.
    pub fn is(&self, phrase: Phrase) -> bool {
        match self {
            Self::Refused {
                status, message, ..
            } => phrase.is_in(Some(*status), message),
            Self::TaskFailed { status, .. } => phrase.is_in(None, status),
            _ => false,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.status() == Some(403)
    }

    pub fn is_unauthenticated(&self) -> bool {
        self.status() == Some(401)
    }

    /// A gateway in front of Proxmox limits the rate of requests.
    pub fn is_throttled(&self) -> bool {
        self.status() == Some(429)
    }

    /// The request never reached the node that had to run it.
    pub fn never_arrived(&self) -> bool {
        matches!(self, Self::Unreachable { .. })
            || self.is_throttled()
            || self.status() == Some(595)
    }

    /// The call did all that comes before its task, and the task never ran.
    pub fn is_without_worker(&self) -> bool {
        self.status().is_some() && self.is(Phrase::NoWorker)
    }

    /// The request arrived, or may have, and its outcome is not known.
    pub fn is_uncertain(&self) -> bool {
        matches!(self, Self::NoReply { .. }) || matches!(self.status(), Some(502..=504 | 596..=599))
    }

    /// The work was not begun because someone else held a lock.
    pub fn is_locked(&self) -> bool {
        self.is(Phrase::Locked)
    }

    /// The configuration changed since its digest was read, and nothing was written.
    pub fn is_stale(&self) -> bool {
        self.is(Phrase::Stale)
    }
}
