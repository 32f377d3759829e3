//! What a plan hands on about a guest that may go.
//!
//! Terraform plans a replacement as an update and then a create, and passes the private state from
//! the first to the second, and from there to the destroy. Under `-replace` the first cannot tell
//! that a second will follow, and the warnings of the second are never shown.

use pve::guest::{Guest, Kind};
use serde::{Deserialize, Serialize};
use tfplugin::{Private, Value};

use super::announce::owns;
use super::cloning::source_id;
use super::{Driver, backup, is_started};

pub(super) const DOOMED: &str = "doomed";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Doom {
    pub vmid: u32,
    pub node: String,
    pub volumes: Vec<String>,
    pub is_protected: bool,
    pub is_running: bool,
    /// The guest that it was cloned from.
    pub source: Option<u32>,
    /// `None` if the plan could not show them.
    pub named: Option<Belongings>,
    /// The settings of the backup that comes first; null for none.
    pub backup: serde_json::Value,
    /// What the new guest needs, and was there at plan.
    pub prerequisites: Vec<Prerequisite>,
}

/// What goes with a guest beside the volumes in its options.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Belongings {
    /// Volumes that carry its id.
    pub strays: Vec<String>,
    pub snapshots: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Prerequisite {
    Template(u32),
    /// The template, as the plan has shown it in the new guest.
    Inheritance {
        vmid: u32,
        node: String,
        digest: String,
        /// The new guest's name.
        clone: Option<String>,
    },
    FreeId(u32),
    /// Another guest has it. `is_planned` if the plan was seen to destroy that one.
    FreedId {
        vmid: u32,
        is_planned: bool,
    },
    File {
        node: String,
        id: String,
    },
}

impl Doom {
    pub fn of<D: Driver>(guest: &Guest, state: &Value) -> Self {
        let volumes = match state["volumes"] {
            // bpg's state, under -refresh=false.
            Value::Null => (D::named_volumes(state).into_iter())
                .map(|(_, volume)| volume)
                .filter(|volume| owns(guest, volume))
                .collect(),
            _ => state["volumes"].strings().map(str::to_owned).collect(),
        };
        Self {
            vmid: guest.vmid,
            node: guest.node.clone(),
            volumes,
            is_protected: state["protection"].is_true(),
            is_running: is_started(state),
            source: source_id(state),
            backup: state[backup::BLOCK][0].to_json(),
            ..Self::default()
        }
    }

    pub fn load(private: &Private) -> Option<Self> {
        private.get(DOOMED)
    }

    pub fn store(&self, private: &mut Private) {
        private.set(DOOMED, self);
    }

    pub fn guest(&self, kind: Kind) -> Guest {
        Guest {
            kind,
            vmid: self.vmid,
            node: self.node.clone(),
        }
    }
}
