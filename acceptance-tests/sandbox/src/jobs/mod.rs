//! Backup and replication jobs. They are kept, and never run.

mod backup;
mod replication;

pub use backup::verify_whole as verify_backup;

use crate::{cluster::Cluster, property::Properties, router::Routes, section::Sections};
use std::{collections::BTreeMap, time::Instant};

#[derive(Clone, Default)]
pub struct Jobs {
    /// By id, in the order of `jobs.cfg`.
    backup: Vec<(String, Properties)>,
    replication: Sections,
    /// When each replication job was marked for removal.
    removals: BTreeMap<String, Instant>,
}

pub fn routes(routes: &mut Routes) {
    backup::routes(routes);
    replication::routes(routes);
}

impl Cluster {
    /// What a destroy with `purge` does to the jobs.
    pub fn purge_jobs(&mut self, vmid: u32) {
        backup::purge(&mut self.jobs, vmid);
        replication::purge(&mut self.jobs, vmid);
    }
}
