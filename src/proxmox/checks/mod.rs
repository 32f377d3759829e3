//! Checks at plan: will the cluster let this change through?
//!
//! A type lists what its change needs. A certain failure is an error at the attribute, a doubt is
//! a warning, and each says how to fix it.

mod absence;
mod filtered;
mod lacks;
mod preview;
mod ssh;
mod storage;
mod supply;
mod verdict;

pub use filtered::{warn_if_filtered, warn_of_hidden};
pub use ssh::likely_vmid;
pub use storage::{PlannedStorage, holds_files};
pub use supply::{Access, PlannedAccess, Supply, is_supplied, joins_pool};
pub use verdict::{Finding, Need};

use tfplugin::{Diagnostic, Diagnostics, Plan, Value};

use super::Proxmox;
use super::storage::Volume;
use crate::run;

pub const SWITCH: &str =
    "To skip the checks at plan, set `plan_checks = false` in the provider block.";

/// A need, and what calls for it.
struct Demand {
    /// The attribute at which it is reported.
    at: String,
    /// Completes "It is needed …".
    purpose: String,
    need: Need,
}

/// What a change needs.
#[derive(Default)]
pub struct Needs(Vec<Demand>);

impl From<Need> for Needs {
    fn from(need: Need) -> Self {
        let mut needs = Self::default();
        needs.add("", need);
        needs
    }
}

impl Needs {
    /// For the attribute `at`, or for the whole resource if that is empty.
    pub fn add(&mut self, at: &str, need: Need) {
        let name = Vec::from_iter(at.split('.').filter(|step| *step != "0")).join(".");
        let purpose = match at {
            "" => "for this resource".into(),
            _ => format!("for `{name}`"),
        };
        self.add_for(at, purpose, need);
    }

    /// `purpose` completes "It is needed …".
    pub fn add_for(&mut self, at: &str, purpose: impl Into<String>, need: Need) {
        let purpose = purpose.into();
        // Each use of a privilege is named; anything else is reported once.
        let is_privilege = matches!(need, Need::Privilege { .. });
        let is_same =
            |held: &Demand| held.need == need && (!is_privilege || held.purpose == purpose);
        if !self.0.iter().any(is_same) {
            let at = at.to_owned();
            self.0.push(Demand { at, purpose, need });
        }
    }

    pub fn privilege(&mut self, at: &str, path: impl Into<String>, privilege: &'static str) {
        self.add(at, Need::privilege(path, privilege));
    }

    pub fn node(&mut self, at: &str, node: &str) {
        self.add(at, Need::Node(node.to_owned()));
    }

    /// An empty `content` asks only that the storage is there.
    pub fn storage(&mut self, at: &str, node: &str, storage: &str, content: &str) {
        self.add(
            at,
            Need::Storage {
                node: node.into(),
                storage: storage.into(),
                content: content.into(),
            },
        );
    }

    /// The bridges of the guest's `block`s that are new to it, or to its node.
    pub fn bridges(&mut self, block: &str, node: &str, plan: &Plan, exists: fn(&Value) -> bool) {
        let used = |guest: &Value| -> Vec<String> {
            let devices = guest[block].items().iter().filter(|device| exists(device));
            devices
                .filter_map(|device| device["bridge"].filled().map(str::to_owned))
                .collect()
        };
        let stays = plan.planned["node_name"] == plan.prior["node_name"];
        for bridge in used(&plan.planned) {
            if !(stays && used(&plan.prior).contains(&bridge)) {
                self.add(
                    block,
                    Need::Bridge {
                        node: node.to_owned(),
                        bridge,
                    },
                );
            }
        }
    }

    /// `id` is a volume id, such as `local:iso/debian.iso`.
    pub fn file(&mut self, at: &str, node: &str, id: &str) {
        if let Ok(volume) = Volume::parse(&format!("{node}/{id}"))
            && volume.is_file()
        {
            self.add(at, Need::File(volume));
        }
    }

    /// What it asks of the login, for the reference.
    pub(crate) fn in_words(&self) -> Vec<String> {
        let words = self
            .0
            .iter()
            .filter_map(|Demand { purpose, need, .. }| match need {
                Need::Privilege { paths, any_of } => {
                    let purpose = format!(" {purpose}").replace(" for this resource", "");
                    let (any_of, paths) = (any_of.join("` or `"), paths.join("` or `"));
                    Some(format!("`{any_of}` on `{paths}`{purpose}"))
                }
                Need::Root(what) => Some(format!("root@pam to {what}")),
                _ => None,
            });
        words.collect()
    }

    /// `what` completes "Only root@pam may …".
    pub fn root(&mut self, at: &str, what: impl Into<String>) {
        self.add(at, Need::Root(what.into()));
    }
}

impl Proxmox {
    /// Whether plans check anything. Ask before making a check of one's own, such as over SSH.
    pub fn checks_enabled(&self) -> bool {
        self.plan_checks && !run::is_destroy()
    }

    pub async fn check(&self, mut needs: Needs, diagnostics: &mut Diagnostics) {
        if !self.checks_enabled() {
            return;
        }
        let mut findings = self.examine(&needs).await;
        if findings.iter().any(|(_, finding)| finding.certain) {
            if self.is_preview().await {
                let asked = Vec::from_iter(needs.0.iter().filter_map(Demand::of_login));
                needs.0.retain(|demand| demand.of_login().is_none());
                if !asked.is_empty() {
                    let asked = format!("It needs:\n\n  {}", asked.join("\n  "));
                    diagnostics.push(self.left_to_the_apply(&asked));
                }
            } else {
                // An earlier step of this run may have put it right.
                self.cluster.forget_lists();
            }
            findings = self.examine(&needs).await;
        }
        for (at, finding) in findings {
            diagnostics.push(finding.into_diagnostic().at(at));
        }
    }
}

impl Finding {
    pub fn into_diagnostic(self) -> Diagnostic {
        match self.certain {
            true => Diagnostic::error(self.summary, format!("{}\n\n{SWITCH}", self.detail)),
            false => Diagnostic::warning(self.summary, self.detail),
        }
    }
}
