//! Putting the cluster back as it was, so that many tests can start from one that took long to build.

use crate::{Sandbox, cluster::Cluster};
use std::{sync::Mutex, time::Duration};

/// Everything but the tasks and the real files of the storages.
pub struct Checkpoint(Mutex<Cluster>);

/// Both methods first wait for the tasks under way, and panic if those do not end.
impl Sandbox {
    pub fn checkpoint(&self) -> Checkpoint {
        self.come_to_rest();
        Checkpoint(Mutex::new(self.shared.cluster().clone()))
    }

    /// The tasks' logs are dropped. A checkpoint of another sandbox brings that one's accounts and storage folders,
    /// so the other must stay alive, and its token is the one to use.
    pub fn restore(&self, checkpoint: &Checkpoint) {
        self.come_to_rest();
        let mut cluster = self.shared.cluster();
        let replaced = std::mem::replace(&mut *cluster, checkpoint.0.lock().unwrap().clone());
        for (name, node) in replaced.nodes {
            if let Some(restored) = cluster.nodes.get_mut(&name) {
                restored.fingerprint = node.fingerprint;
            }
        }
        cluster.sample_status();
    }

    fn come_to_rest(&self) {
        let idle = self.wait_for_tasks(Duration::from_secs(60));
        assert!(idle, "a task is still running");
    }
}
