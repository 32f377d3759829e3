//! What a change to a VM takes.

use pve::api::Options;
use tfplugin::{Diagnostic, Value};

use crate::proxmox::guest::settings::Change;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Protection forbids detaching, so it is lifted first.
    Unprotect,
    Move {
        slot: String,
        storage: String,
        format: Option<String>,
    },
    /// A disk goes to `unusedN`; only a cloud-init drive is destroyed.
    Detach(Vec<String>),
    /// An image that the API does not import by its id. `drive` lacks only its path.
    Import {
        slot: String,
        image: String,
        drive: String,
    },
    Configure {
        set: Options,
        delete: Vec<String>,
    },
    /// Proxmox adds a CD-ROM to the boot order by itself; this puts the order back.
    Reorder(Vec<String>),
    Grow {
        slot: String,
        gibibytes: i64,
    },
    MakeTemplate,
}

impl Step {
    /// Names the step across decisions, so that each is run once.
    pub fn name(&self) -> String {
        match self {
            Self::Unprotect => "lifting protection".into(),
            Self::Move { slot, .. } => format!("moving {slot}"),
            Self::Detach(_) => "detaching drives".into(),
            Self::Import { slot, .. } => format!("importing {slot}"),
            Self::Configure { .. } => "writing options".into(),
            Self::Reorder(_) => "setting the boot order".into(),
            Self::Grow { slot, .. } => format!("growing {slot}"),
            Self::MakeTemplate => "converting to a template".into(),
        }
    }
}

#[derive(Default)]
pub struct Work {
    pub steps: Vec<Step>,
    pub changes: Vec<Change>,
    /// Changes that cannot be left pending: the VM has to be off.
    pub offline: Vec<Change>,
    /// The path of each drive that takes new space, and its storage.
    pub allocations: Vec<(String, Value)>,
    pub refusals: Vec<Diagnostic>,
}

impl Work {
    /// What a running VM gets only through a restart.
    pub fn restarts(&self) -> impl Iterator<Item = &Change> {
        self.changes
            .iter()
            .filter(|change| change.restarts)
            .chain(&self.offline)
    }

    pub fn detached(&self) -> &[String] {
        let slots = self.steps.iter().find_map(|step| match step {
            Step::Detach(slots) => Some(slots.as_slice()),
            _ => None,
        });
        slots.unwrap_or_default()
    }

    pub fn refuse(&mut self, path: String, summary: &str, detail: String) {
        self.refusals
            .push(Diagnostic::error(summary, detail).at(path));
    }
}
