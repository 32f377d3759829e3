//! What a change to a guest takes. The plan warns and refuses from it, and apply runs its steps.

use std::collections::BTreeSet;
use std::fmt;

use pve::api::Options;
use tfplugin::{Diagnostic, Value};

use super::settings::{Change, Record};

/// What steps are decided on, beside the old and the wanted values.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub options: &'a Options,
    pub vmid: u32,
    pub declared: &'a BTreeSet<String>,
    /// The guest is being made from nothing, so that every value is written.
    pub creating: bool,
    pub planning: bool,
    /// Protection that was set by hand since the plan is not ours to lift.
    pub may_unprotect: bool,
}

impl<'a> Situation<'a> {
    /// For a guest that is yet to be made, and will start out with `options`.
    pub fn foreseen(options: &'a Options, vmid: u32) -> Self {
        static NOTHING: BTreeSet<String> = BTreeSet::new();
        Self {
            options,
            vmid,
            declared: &NOTHING,
            creating: false,
            planning: true,
            may_unprotect: true,
        }
    }

    /// For a guest as it was last seen. `prior` is null if it has just been made.
    pub fn recorded(record: &'a Record, vmid: u32, prior: &Value) -> Self {
        Self {
            declared: &record.declared,
            may_unprotect: prior.is_null()
                || prior["protection"].is_true()
                || record.unread.contains("protection"),
            ..Self::foreseen(&record.options, vmid)
        }
    }
}

/// A `slot` is Proxmox's key for a volume, such as `scsi0` or `mp1`.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Protection forbids detaching, and any change to a container's mounts, so it is lifted first.
    Unprotect,
    Move {
        slot: String,
        from: String,
        to: String,
        format: Option<String>,
    },
    /// `size` has its unit.
    Grow {
        slot: String,
        size: String,
    },
    /// A VM's disk goes to `unusedN`; only a cloud-init drive is destroyed.
    Detach(Vec<String>),
    /// An image that the API does not import into a VM by its id. `drive` lacks only its path.
    Import {
        slot: String,
        image: String,
        drive: String,
    },
    /// Deleting a container's mount point detaches its volume, to `unusedN`.
    Configure {
        set: Options,
        delete: Vec<String>,
    },
    /// Proxmox adds a CD-ROM to a VM's boot order by itself; this puts the order back.
    Reorder(Vec<String>),
    /// Destroys a volume that a VM has detached.
    Erase(String),
    /// Writes a container's `lxc_option` blocks.
    WriteRaw,
    /// Writes a container's `idmap`.
    MapIds,
    MakeTemplate,
}

/// What stays the same about a step when it is decided afresh, so that each is run once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepId {
    Unprotect,
    Move(String),
    Grow(String),
    Detach,
    Import(String),
    Configure,
    Reorder,
    Erase(String),
    WriteRaw,
    MapIds,
    MakeTemplate,
}

impl Step {
    pub fn id(&self) -> StepId {
        match self {
            Self::Unprotect => StepId::Unprotect,
            Self::Move { slot, .. } => StepId::Move(slot.clone()),
            Self::Grow { slot, .. } => StepId::Grow(slot.clone()),
            Self::Detach(_) => StepId::Detach,
            Self::Import { slot, .. } => StepId::Import(slot.clone()),
            Self::Configure { .. } => StepId::Configure,
            Self::Reorder(_) => StepId::Reorder,
            Self::Erase(volume) => StepId::Erase(volume.clone()),
            Self::WriteRaw => StepId::WriteRaw,
            Self::MapIds => StepId::MapIds,
            Self::MakeTemplate => StepId::MakeTemplate,
        }
    }
}

/// For the log and for errors.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unprotect => write!(f, "lifting protection"),
            Self::Move { slot, .. } => write!(f, "moving {slot}"),
            Self::Grow { slot, .. } => write!(f, "growing {slot}"),
            Self::Detach(_) => write!(f, "detaching drives"),
            Self::Import { slot, .. } => write!(f, "importing {slot}"),
            Self::Configure { .. } => write!(f, "writing options"),
            Self::Reorder(_) => write!(f, "setting the boot order"),
            Self::Erase(volume) => write!(f, "deleting {volume}"),
            Self::WriteRaw => write!(f, "writing raw options"),
            Self::MapIds => write!(f, "writing the id map"),
            Self::MakeTemplate => write!(f, "converting to a template"),
        }
    }
}

/// New space on a storage.
pub struct Allocation {
    /// The attribute that calls for it.
    pub at: String,
    /// Empty while it is unknown.
    pub storage: String,
    /// Proxmox asks for none for a cloud-init drive.
    pub needs_privilege: bool,
    /// It is for a volume that exists, and stays the same one.
    pub is_growth: bool,
}

/// A volume with data on it that the guest stops using.
#[derive(Debug, PartialEq)]
pub struct Detached {
    /// The slot of a VM, or the path in a container.
    pub place: String,
    pub volume: String,
}

#[derive(Default)]
pub struct Work {
    pub steps: Vec<Step>,
    pub changes: Vec<Change>,
    /// Changes that cannot be left pending: the guest has to be off.
    pub offline: Vec<Change>,
    pub allocations: Vec<Allocation>,
    pub detached: Vec<Detached>,
    /// The old and new path of each mount point that keeps its volume.
    pub renames: Vec<(String, String)>,
    /// A disk makes way for one from another image.
    pub reimages: bool,
    pub refusals: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl Work {
    /// What a running guest gets only through a restart.
    pub fn restarts(&self) -> impl Iterator<Item = &Change> {
        self.changes
            .iter()
            .filter(|change| change.restarts)
            .chain(&self.offline)
    }

    /// The drives that leave a VM, be they disks or not.
    pub fn unplugged(&self) -> &[String] {
        let slots = self.steps.iter().find_map(|step| match step {
            Step::Detach(slots) => Some(slots.as_slice()),
            _ => None,
        });
        slots.unwrap_or_default()
    }

    /// Each slot or path that the steps take something out of.
    pub fn vacated(&self) -> impl Iterator<Item = &String> {
        // Writing over a volume detaches it too.
        let writes = self.steps.iter().any(|step| step.id() == StepId::Configure);
        let overwritten = self.detached.iter().filter(move |_| writes);
        self.unplugged()
            .iter()
            .chain(overwritten.map(|detached| &detached.place))
    }

    /// The options that are set. For a guest made from nothing, they are its create request.
    pub fn written(&self) -> Options {
        let set = self.steps.iter().find_map(|step| match step {
            Step::Configure { set, .. } => Some(set.clone()),
            _ => None,
        });
        set.unwrap_or_default()
    }

    /// The `options` after the steps, but for the names and sizes of volumes.
    pub fn outcome(&self, mut options: Options) -> Options {
        for step in &self.steps {
            match step {
                Step::Detach(slots) => slots.iter().for_each(|it| drop(options.remove(it))),
                Step::Import { slot, drive, .. } => options.set(slot, drive),
                Step::Configure { set, delete } => {
                    delete.iter().for_each(|it| drop(options.remove(it)));
                    set.iter().for_each(|(key, value)| options.set(key, value));
                }
                _ => {}
            }
        }
        options
    }

    pub fn refuse(&mut self, path: impl Into<String>, summary: &str, detail: impl Into<String>) {
        self.refusals
            .push(Diagnostic::error(summary, detail).at(path));
    }

    pub fn unless_refused(mut self) -> Result<Self, Diagnostic> {
        self.refusals.pop().map_or(Ok(self), Err)
    }

    /// For steps that protection forbids: lifts it first if the plan does, and else refuses.
    pub fn pass_protection(
        &mut self,
        situation: &Situation,
        wanted: &Value,
        summary: &str,
        detail: impl Into<String>,
    ) {
        if situation.options.get("protection") != Some("1") {
            return;
        }
        if situation.may_unprotect && !wanted["protection"].is_true() {
            self.steps.insert(0, Step::Unprotect);
        } else {
            self.refuse("protection", summary, detail);
        }
    }

    /// Call last, since a template can no longer be changed freely.
    pub fn convert_if_wanted(&mut self, situation: &Situation, wanted: &Value) {
        if wanted["template"].is_true() && !situation.options.is_template() {
            self.steps.push(Step::MakeTemplate);
        }
    }
}
