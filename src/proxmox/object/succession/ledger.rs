//! Keeps the heirlooms from the destroy of a parent to the create of its heir, which one process serves.

use std::collections::{BTreeMap, BTreeSet};

use pve::guest::Guest;
use tfplugin::{Diagnostic, notify};

use super::{Heirloom, Link, Parent};
use crate::proxmox::Proxmox;

/// Held while an heirloom is put back, since several heirs may edit one job or one rule.
#[derive(Default)]
struct Ledger(tokio::sync::Mutex<Entries>);

#[derive(Default)]
pub(super) struct Entries {
    /// Destroyed, and not made again yet.
    absent: BTreeSet<Parent>,
    held: Vec<Heirloom>,
    /// By the old id: the new guest, and whether it runs.
    pub heirs: BTreeMap<u32, (Guest, bool)>,
    /// The old ids of the guests whose grants and pool stay behind.
    pub withheld: BTreeSet<u32>,
    /// The grants that have gone to another id, and have not been reported.
    pub followed: Vec<String>,
    /// The new ids that have been put into each backup job.
    pub backed_up: BTreeSet<(String, u32)>,
}

impl Entries {
    fn keeps_waiting(&self, heirloom: &Heirloom) -> bool {
        (heirloom.awaited().iter()).any(|it| self.absent.contains(it))
    }

    /// A guest that was destroyed later saw the rule without those that had gone.
    fn incomplete_rules(&self) -> BTreeSet<String> {
        let waiting = self.held.iter().filter(|it| self.keeps_waiting(it));
        BTreeSet::from_iter(waiting.filter_map(|it| match &it.link {
            Link::InRule { rule, .. } => Some(rule.clone()),
            _ => None,
        }))
    }
}

impl Proxmox {
    /// Call before the destroy of a parent that is to be made again.
    pub async fn bequeath(&self, parents: &[Parent], heirlooms: Vec<Heirloom>) {
        let ledger = self.shared::<Ledger>();
        let mut entries = ledger.0.lock().await;
        entries.absent.extend(parents.iter().cloned());
        for heirloom in &heirlooms {
            if let Link::Token(id) = &heirloom.link {
                entries.absent.insert(Parent::Token(id.clone()));
            }
        }
        entries.held.extend(heirlooms);
    }

    /// For what the heir's configuration says otherwise.
    pub async fn drop_heirlooms(&self, is_unwanted: impl Fn(&Link) -> bool) {
        let ledger = self.shared::<Ledger>();
        let mut entries = ledger.0.lock().await;
        entries.held.retain(|it| !is_unwanted(&it.link));
    }

    /// Call before [`Self::inherit`] for the guest that had the id `old`.
    pub async fn name_heir(&self, old: u32, heir: &Guest, runs: bool) {
        let ledger = self.shared::<Ledger>();
        let mut entries = ledger.0.lock().await;
        entries.heirs.insert(old, (heir.clone(), runs));
    }

    /// Call if the heir of the guest that had the id `old` may be meant for somebody else.
    pub async fn withhold_access(&self, old: u32) {
        self.shared::<Ledger>().0.lock().await.withheld.insert(old);
    }

    /// Call when the parent exists. It puts back all that waited for no other.
    pub async fn inherit(&self, parent: &Parent) {
        self.settle(parent, None).await;
    }

    /// Call when the parent is gone, and no heir will take its place. `why` is a sentence.
    pub async fn forfeit(&self, parent: &Parent, why: &str) {
        self.settle(parent, Some(why)).await;
    }

    async fn settle(&self, parent: &Parent, why_forfeit: Option<&str>) {
        let ledger = self.shared::<Ledger>();
        let mut entries = ledger.0.lock().await;
        if !entries.absent.remove(parent) {
            return;
        }
        let mut losses = Vec::new();
        // A rule needs the entries of all its guests, whichever was destroyed first.
        (entries.held).sort_by_key(|it| matches!(it.link, Link::InRule { .. }));
        let incomplete = entries.incomplete_rules();
        for heirloom in std::mem::take(&mut entries.held) {
            let link = &heirloom.link;
            let outcome = if link.is_disowned() {
                Ok(())
            } else if why_forfeit.is_some() && link.parents().contains(parent) {
                Err(String::new())
            } else if entries.keeps_waiting(&heirloom)
                || matches!(link, Link::InRule { rule, .. } if incomplete.contains(rule))
            {
                entries.held.push(heirloom);
                continue;
            } else {
                let outcome = self.restore(&heirloom, &mut entries).await;
                outcome.map_err(|error| format!(": {error:#}"))
            };
            if let (Err(cause), false) = (outcome, link.is_tended()) {
                losses.push(format!("{link}{cause}"));
            }
        }
        self.cluster.forget_lists();
        if !entries.followed.is_empty() {
            let moved = std::mem::take(&mut entries.followed).join("\n  ");
            notify(Diagnostic::warning(
                format!("Grants have moved to a new id with {parent}"),
                format!("These were made for the guest that was replaced:\n\n  {moved}"),
            ));
        }
        if !losses.is_empty() {
            let lead = why_forfeit.map_or(String::new(), |why| format!("{why} "));
            let detail = format!(
                "{lead}Unless another resource of this run makes them, set these up again:\n\n  {}",
                losses.join("\n  ")
            );
            let summary = format!("Not all that went with {parent} came back");
            notify(Diagnostic::warning(summary, detail));
        }
    }
}
