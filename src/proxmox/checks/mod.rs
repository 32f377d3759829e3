//! Checks at plan: will the cluster let this change through?
//!
//! A type lists what its change needs. A certain failure is an error at the attribute, a doubt is
//! a warning, and each says how to fix it.

mod ssh;
mod supply;
mod verdict;

pub use supply::{Access, PlannedAccess, Supply};
pub use verdict::{Finding, Need};

use super::Proxmox;
use super::resources::files::Volume;
use crate::framework::{Diagnostic, Diagnostics, Plan, Value};
use crate::run;

pub const SWITCH: &str =
    "To skip the checks at plan, set `plan_checks = false` in the provider block.";

/// What a change needs, each with the path of the attribute that calls for it.
#[derive(Default)]
pub struct Needs(Vec<(String, Need)>);

impl Needs {
    pub fn add(&mut self, at: &str, need: Need) {
        if !self.0.iter().any(|(_, held)| *held == need) {
            self.0.push((at.to_owned(), need));
        }
    }

    pub fn privilege(&mut self, at: &str, path: impl Into<String>, privilege: &'static str) {
        self.add(
            at,
            Need::Privilege {
                paths: vec![path.into()],
                any_of: vec![privilege],
            },
        );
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

    pub async fn check(&self, needs: Needs, diagnostics: &mut Diagnostics) {
        if !self.checks_enabled() {
            return;
        }
        let mut findings = self.examine(&needs.0).await;
        if findings.iter().any(|(_, finding)| finding.certain) {
            // An earlier step of this run may have put it right.
            self.cluster.forget_lists();
            findings = self.examine(&needs.0).await;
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
