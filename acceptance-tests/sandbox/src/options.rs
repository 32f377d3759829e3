//! What can be chosen when a sandbox starts.

use std::{path::PathBuf, time::Duration};

/// The major release of Proxmox VE to behave like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Pve8,
    Pve9,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// The nodes are named `pve1`, `pve2` and so on. A single one is in no cluster.
    pub nodes: usize,
    pub version: Version,
    /// An API schema that every request must satisfy. Defaults to `$PVE_API_SCHEMA`.
    pub schema: Option<PathBuf>,
    /// Holds the directory storages. Defaults to a temporary directory, removed on drop.
    pub directory: Option<PathBuf>,
    /// How long each request occupies a worker.
    pub latency: Duration,
    /// How many requests a node serves at once. A real one serves 3; `None` is no limit.
    pub workers: Option<usize>,
    pub task_duration: Duration,
    /// How long a held lock is waited for.
    pub lock_timeout: Duration,
    /// How often the `status`, `name` and `template` in `/cluster/resources` are sampled.
    pub status_interval: Duration,
    /// Delay every 401 by three seconds, as Proxmox does.
    pub delay_unauthorized: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            nodes: 3,
            version: Version::Pve9,
            schema: std::env::var_os("PVE_API_SCHEMA")
                .filter(|path| !path.is_empty())
                .map(PathBuf::from),
            directory: None,
            latency: Duration::ZERO,
            workers: None,
            task_duration: Duration::from_millis(5),
            lock_timeout: Duration::from_secs(10),
            status_interval: Duration::from_secs(10),
            delay_unauthorized: false,
        }
    }
}
