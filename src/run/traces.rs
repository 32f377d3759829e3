//! Traces of work under way, which outlive a run that is killed.
//!
//! Each is a file of JSON in Terraform's data folder. They only ever lead to a warning or spare
//! a refusal, so a failure to write or read one is not an error.

use std::fs;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::{Process, TERRAFORM, data_folder};

fn folder() -> PathBuf {
    data_folder().join("proxmox-unfinished")
}

fn run() -> Option<(u32, u64)> {
    TERRAFORM.as_ref().map(|cli| (cli.id, cli.started))
}

pub struct Trace(PathBuf);

impl Trace {
    /// `key` is any text that no other work has.
    pub fn of(key: &str) -> Self {
        Self(folder().join(hex::encode(Sha256::digest(key))))
    }

    pub fn leave(&self, work: &impl Serialize) {
        let text = serde_json::to_string(&(run(), work)).unwrap_or_default();
        if let Err(error) = fs::create_dir_all(folder()).and_then(|()| fs::write(&self.0, text)) {
            tracing::debug!(
                "a kill would leave no trace in {}: {error}",
                self.0.display()
            );
        }
    }

    /// The work, if a run that has ended left it.
    pub fn abandoned<T: DeserializeOwned>(&self) -> Option<T> {
        let text = fs::read(&self.0).ok()?;
        let (run, work): (Option<(u32, u64)>, T) = serde_json::from_slice(&text).ok()?;
        let is_alive = run.is_some_and(|(id, started)| {
            Process::find(id).is_some_and(|cli| cli.started == started)
        });
        (!is_alive).then_some(work)
    }

    pub fn remove(&self) {
        // Most have never been left, or are gone already.
        let _ = fs::remove_file(&self.0);
    }
}

/// The traces of runs that have ended.
pub fn abandoned<T: DeserializeOwned>() -> Vec<(Trace, T)> {
    let entries = fs::read_dir(folder()).into_iter().flatten().flatten();
    let traces = entries.filter_map(|entry| {
        let trace = Trace(entry.path());
        trace.abandoned().map(|work| (trace, work))
    });
    traces.collect()
}
