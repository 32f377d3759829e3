//! Pairs a guest that is replaced with the one that takes its place, and hands on what goes with it.
//!
//! Terraform tells the create nothing of the destroy. So the destroy knows its heir by what the plan
//! knew of it: its id, or else its name.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use pve::api::Request;
use pve::guest::Guest;
use serde::{Deserialize, Serialize};
use tfplugin::{Plan, Private, Value};

use super::Driver;
use super::vmid::fixed_id;
use crate::proxmox::Proxmox;
use crate::proxmox::object::succession::{HEIR, Heirloom, Link, Parent};
use crate::run::notes;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Heir {
    Id(u32),
    Named { kind: String, name: String },
    Unknown,
}

/// Under `create_before_destroy` the destroy gets no private state from the plan.
#[derive(Serialize, Deserialize)]
struct Replacement {
    replaces: u32,
    heir: Heir,
}

#[derive(Default)]
struct Pairs(Mutex<Unpaired>);

#[derive(Default)]
struct Unpaired {
    /// By the id of each guest that has gone.
    awaited: Vec<(Heir, u32)>,
    /// The guests made so far that replaced none, and whether each runs.
    made: Vec<(Heir, Guest, bool)>,
}

impl Pairs {
    fn get(&self) -> MutexGuard<'_, Unpaired> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

const UNRECOGNISED: &str =
    "With no `vm_id` and no name of its own, the new guest cannot be told from others.";

impl Heir {
    pub fn of<D: Driver>(planned: &Value) -> Self {
        fixed_id(planned).map_or_else(|| Self::by_name::<D>(planned), Self::Id)
    }

    fn by_name<D: Driver>(object: &Value) -> Self {
        let named = |name: &str| Self::Named {
            kind: D::KIND.segment().into(),
            name: name.into(),
        };
        object.at(D::NAME.1).filled().map_or(Self::Unknown, named)
    }
}

/// For the plan of a create. `old` is the id of the guest that it is known to replace.
pub(super) fn plan<D: Driver>(plan: &mut Plan, old: Option<u32>) {
    let heir = Heir::of::<D>(&plan.planned);
    plan.private.set(HEIR, &heir);
    if let Heir::Id(vmid) = heir {
        Parent::Guest(vmid).note_made_anew();
    }
    if let Some(replaces) = old {
        notes::leave(&Replacement { replaces, heir });
    }
}

/// Whether the plan was seen to replace the guest under the same id.
pub(super) fn keeps_its_id(vmid: u32) -> bool {
    notes::has(&Replacement {
        replaces: vmid,
        heir: Heir::Id(vmid),
    })
}

fn parents(vmid: u32) -> [Parent; 2] {
    [Parent::Guest(vmid), Parent::HaEntry(vmid)]
}

async fn forfeit(pve: &Proxmox, old: u32, why: &str) {
    for parent in parents(old) {
        pve.forfeit(&parent, why).await;
    }
}

async fn inherit_all(pve: &Proxmox, old: u32, heir: &Guest, runs: bool) {
    pve.name_heir(old, heir, runs).await;
    for parent in parents(old) {
        pve.inherit(&parent).await;
    }
}

/// The destroy's half of a replacement.
pub(super) struct Bequest {
    old: u32,
    heir: Heir,
    /// The heir, if it was made first.
    made: Option<(Guest, bool)>,
    /// Whether the guest ran, once its heirlooms have been listed.
    ran: Option<bool>,
    /// Its HA entry and replication jobs.
    holds: Vec<Link>,
    is_blind: bool,
}

impl Bequest {
    /// `None` for a guest that nothing replaces.
    pub fn of<D: Driver>(
        pve: &Proxmox,
        old: u32,
        state: &Value,
        private: &Private,
    ) -> Option<Self> {
        let (heir, made) = match private.get(HEIR) {
            Some(heir) => (heir, None),
            None => {
                let mut noted = notes::all::<Replacement>().into_iter();
                let noted = noted.find(|it| it.replaces == old).map(|it| it.heir);
                // The apply of a saved plan has no notes from it, but a namesake made in it is telling.
                let heir = noted.clone().unwrap_or(Heir::by_name::<D>(state));
                let pairs = pve.shared::<Pairs>();
                let made =
                    Vec::from_iter(pairs.get().made.iter().filter(|it| it.0 == heir).cloned());
                match &made[..] {
                    [(_, guest, runs)] if heir != Heir::Unknown => {
                        (heir, Some((guest.clone(), *runs)))
                    }
                    [] if noted.is_none() => return None,
                    _ if heir == Heir::Unknown && noted.is_none() => return None,
                    _ => (Heir::Unknown, None),
                }
            }
        };
        Some(Self {
            old,
            heir,
            made,
            ran: None,
            holds: Vec::new(),
            is_blind: false,
        })
    }

    /// Call before the guest is stopped.
    pub async fn list(&mut self, pve: &Proxmox, guest: &Guest) -> Result<()> {
        if self.ran.is_some() {
            return Ok(());
        }
        let mut heirlooms = pve.heirlooms_of_guest(guest).await?;
        let links = || heirlooms.iter().map(|it| it.link.clone());
        self.holds = links()
            .filter(|it| matches!(it, Link::HaEntry(_) | Link::Replication { .. }))
            .collect();
        self.is_blind = links().any(|it| it == Link::Unseen(self.old));
        // Without a purge, the jobs keep an id.
        if self.heir == Heir::Id(self.old) {
            heirlooms.retain(|it| it.link != Link::Unseen(self.old));
        } else {
            self.is_blind = false;
        }
        self.ran = Some(pve.cluster.power(guest).await?.running);
        pve.bequeath(&parents(self.old), heirlooms).await;
        Ok(())
    }

    /// Removes what would make Proxmox insist on a purge, which would strike the guest from its backup
    /// jobs too. What the caller may not remove is left to that purge.
    pub async fn unhook(&self, pve: &Proxmox, guest: &Guest) {
        for hold in &self.holds {
            let request = match hold {
                Link::Replication { vmid, number } => {
                    let id = format!("{vmid}-{number}");
                    Request::delete(["cluster", "replication", &id]).flag("force", true)
                }
                _ => Request::delete(["cluster", "ha", "resources", &guest.ha_id()]),
            };
            if let Err(error) = pve.api.send(request).await {
                tracing::info!("{hold} is left to a purge: {error}");
            }
        }
    }

    pub async fn note_purge(&mut self, pve: &Proxmox) {
        if std::mem::take(&mut self.is_blind) {
            let unseen = Heirloom::bare(Link::Unseen(self.old));
            pve.bequeath(&[], vec![unseen]).await;
        }
    }

    /// Call when the guest has gone.
    pub async fn conclude(self, pve: &Proxmox) {
        match (self.made, self.heir) {
            (Some((guest, runs)), _) => inherit_all(pve, self.old, &guest, runs).await,
            (None, Heir::Unknown) => forfeit(pve, self.old, UNRECOGNISED).await,
            (None, heir) => pve.shared::<Pairs>().get().awaited.push((heir, self.old)),
        }
    }

    /// Call when the destroy has failed. `survivor` is the guest, if it is known to be there.
    pub async fn revoke(self, pve: &Proxmox, survivor: Option<&Guest>) {
        match survivor.zip(self.ran) {
            Some((guest, ran)) => inherit_all(pve, self.old, guest, ran).await,
            None => forfeit(pve, self.old, "The guest may have been destroyed.").await,
        }
    }
}

/// The create's half of a replacement, or of none.
pub(super) struct Inheritance {
    heir: Heir,
    old: Option<u32>,
    has_begun: bool,
}

impl Inheritance {
    pub async fn claim<D: Driver>(pve: &Proxmox, planned: &Value, private: &mut Private) -> Self {
        private.remove(HEIR);
        let heir = Heir::of::<D>(planned);
        // An id that the plan did not know yet was no means to know the heir by.
        let by_name = Heir::by_name::<D>(planned);
        let pairs = pve.shared::<Pairs>();
        let olds = {
            let awaited = &mut pairs.get().awaited;
            let is_awaited = awaited.iter().any(|it| it.0 == heir);
            let known_as = if is_awaited { &heir } else { &by_name };
            Vec::from_iter(
                awaited
                    .extract_if(.., |it| it.0 == *known_as)
                    .map(|it| it.1),
            )
        };
        let mut inheritance = Self {
            heir,
            old: None,
            has_begun: false,
        };
        if let [old] = olds[..] {
            inheritance.old = Some(old);
        } else {
            for old in olds {
                forfeit(pve, old, UNRECOGNISED).await;
            }
        }
        inheritance
    }

    /// Call before the first start, so that the guest never runs without its firewall.
    pub async fn begin(&mut self, pve: &Proxmox, guest: &Guest, planned: &Value) {
        let (Some(old), false) = (self.old, std::mem::replace(&mut self.has_begun, true)) else {
            return;
        };
        if planned["pool_id"].filled().is_some() {
            pve.drop_heirlooms(
                |link| matches!(link, Link::InPool { member, .. } if *member == Parent::Guest(old)),
            )
            .await;
        }
        pve.name_heir(old, guest, false).await;
        pve.inherit(&Parent::Guest(old)).await;
    }

    /// Call last, since under HA a start only files a request. `made` is the guest, and whether it is to run.
    pub async fn conclude(mut self, pve: &Proxmox, made: Option<(&Guest, bool)>, planned: &Value) {
        match (self.old, made) {
            (Some(old), Some((guest, runs))) => {
                self.begin(pve, guest, planned).await;
                inherit_all(pve, old, guest, runs).await;
            }
            (Some(old), None) => forfeit(pve, old, "No guest was made in its place.").await,
            (None, Some((guest, runs))) => {
                let made = (self.heir, guest.clone(), runs);
                pve.shared::<Pairs>().get().made.push(made);
            }
            (None, None) => {}
        }
    }
}
