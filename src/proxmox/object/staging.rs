//! Which of SDN's objects are this configuration's, so that applying SDN applies nobody else's changes.
//!
//! An object is ours if a resource of this run has read or written it. What an earlier run staged
//! may have no resource any more, or one that a saved plan does not read. It is known by the trace
//! that it left in Terraform's data folder.

use serde::{Deserialize, Serialize};

use crate::proxmox::Proxmox;
use crate::run::notes;
use crate::run::traces::Trace;

/// An object of SDN, by its kind's folder in the API and its name.
#[derive(Serialize, Deserialize)]
pub struct Staged {
    endpoint: String,
    kind: String,
    name: String,
}

impl Staged {
    pub fn new(pve: &Proxmox, kind: &str, name: &str) -> Self {
        Self {
            endpoint: pve.endpoint(),
            kind: kind.into(),
            name: name.into(),
        }
    }

    fn trace(&self) -> Trace {
        Trace::of(&format!("{} {} {}", self.endpoint, self.kind, self.name))
    }

    pub(super) fn note(&self) {
        notes::leave(self);
    }

    pub(super) fn note_write(&self) {
        self.note();
        self.trace().leave(self);
    }

    pub fn is_ours(&self) -> bool {
        notes::has(self) || self.trace().abandoned::<Self>().is_some()
    }

    pub fn note_applied(&self) {
        self.trace().remove();
    }
}
