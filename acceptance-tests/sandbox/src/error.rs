//! Errors in the shapes that Proxmox gives them.

use std::{collections::BTreeMap, fmt};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refused request or a failed task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub status: u16,
    pub message: String,
    /// On a 400, what is wrong with each parameter.
    pub errors: BTreeMap<String, String>,
    /// The handler met a held lock, and is run again until the lock's time-out.
    pub(crate) blocked: bool,
    /// Something in front of Proxmox wrote the reply.
    pub(crate) from_gateway: bool,
}

impl Error {
    pub(crate) fn with_status(status: u16, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            errors: BTreeMap::new(),
            blocked: false,
            from_gateway: false,
        }
    }

    pub(crate) fn of_gateway(status: u16) -> Self {
        Self {
            from_gateway: true,
            ..Self::with_status(status, "Gateway Error")
        }
    }

    /// Perl's `die`: a 500, which is also how Proxmox says "not found".
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self::with_status(500, message)
    }

    pub(crate) fn param(name: &str, problem: impl Into<String>) -> Self {
        Self::params([(name.to_owned(), problem.into())].into())
    }

    pub(crate) fn params(errors: BTreeMap<String, String>) -> Self {
        Self {
            errors,
            ..Self::with_status(400, "Parameter verification failed.")
        }
    }

    pub(crate) fn forbidden(detail: impl fmt::Display) -> Self {
        Self::with_status(403, format!("Permission check failed ({detail})"))
    }

    /// A 403 that does not say what is missing.
    pub(crate) fn denied() -> Self {
        Self::with_status(403, "Permission check failed")
    }

    /// Wraps the error as Proxmox's `die "$prefix: $@"` does, which turns any status into a 500.
    pub(crate) fn context(self, prefix: &str) -> Self {
        Self {
            blocked: self.blocked,
            ..Self::new(format!("{prefix}: {self}"))
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.status != 500 {
            write!(f, "{} ", self.status)?;
        }
        f.write_str(&self.message)?;
        self.errors
            .iter()
            .try_for_each(|(name, problem)| write!(f, "\n{name}: {problem}"))
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Shorthand for `Err(Error::new(message))`.
pub fn die<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::new(message))
}
