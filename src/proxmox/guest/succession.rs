//! Pairs a guest that is replaced with the one that takes its place, and hands on what goes with it.
//!
//! Terraform tells the create nothing of the destroy. So the destroy knows its heir by what the plan
//! knew of it: its id, or else its name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use pve::api::Request;
use pve::guest::Guest;
use serde::{Deserialize, Serialize};
use tfplugin::{Diagnostic, Plan, Private, Value, notify};

use super::destroy::refuse_to_lose_backups;
use super::vmid::fixed_id;
use super::{Driver, unclaimed};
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

/// The note that a run makes several guests of one name.
#[derive(Serialize)]
struct Namesakes<'a> {
    several_are: &'a Heir,
}

/// A guest that this process has made.
#[derive(Clone)]
struct Newcomer {
    guest: Guest,
    /// A [`Heir::Named`], if it has a name.
    name: Heir,
    runs: bool,
}

#[derive(Default)]
struct Pairs(Mutex<Unpaired>);

#[derive(Default)]
struct Unpaired {
    /// The names in the creates planned so far.
    planned: Vec<Heir>,
    /// Terraform plans a destroy again at apply only for what `create_before_destroy` has set aside.
    set_aside: BTreeSet<u32>,
    /// The name of each guest that has gone or is going.
    former_names: BTreeMap<u32, Heir>,
    /// By the id of each guest that has gone.
    awaited: Vec<(Heir, u32)>,
    /// The guests made so far that replaced none.
    made: Vec<Newcomer>,
    /// Those that were known by their name alone, with the old id.
    named_heirs: Vec<(Newcomer, u32)>,
}

impl Unpaired {
    /// When a list under `count` shifts, Terraform replaces one person's guest with another's.
    fn may_be_a_stranger(&self, old: u32, heir: &Newcomer) -> bool {
        let was_named_so = |vmid| self.former_names.get(&vmid) == Some(&heir.name);
        heir.guest.vmid != old && (!was_named_so(old) || was_named_so(heir.guest.vmid))
    }
}

impl Pairs {
    fn get(&self) -> MutexGuard<'_, Unpaired> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

const UNRECOGNISED: &str =
    "The new guest cannot be told from others, by its `vm_id` or by a name of its own.";

impl Heir {
    pub fn of<D: Driver>(planned: &Value) -> Self {
        fixed_id(planned).map_or_else(|| Self::by_name::<D>(planned), Self::Id)
    }

    pub fn by_name<D: Driver>(object: &Value) -> Self {
        let named = |name: &str| Self::Named {
            kind: D::KIND.segment().into(),
            name: name.into(),
        };
        object.at(D::NAME.1).filled().map_or(Self::Unknown, named)
    }

    fn is_ambiguous(&self) -> bool {
        *self == Self::Unknown || notes::has(&Namesakes { several_are: self })
    }
}

/// For the plan of a create. `old` is the id of the guest that it is known to replace.
pub(super) fn plan<D: Driver>(pve: Option<&Proxmox>, plan: &mut Plan, old: Option<u32>) {
    if let (Some(pve), name @ Heir::Named { .. }) = (pve, Heir::by_name::<D>(&plan.planned)) {
        let pairs = pve.shared::<Pairs>();
        let planned = &mut pairs.get().planned;
        match planned.contains(&name) {
            true => notes::leave(&Namesakes { several_are: &name }),
            false => planned.push(name),
        }
    }
    let heir = Heir::of::<D>(&plan.planned);
    plan.private.set(HEIR, &heir);
    if let Heir::Id(vmid) = heir {
        Parent::Guest(vmid).note_made_anew();
    }
    if let Some(replaces) = old {
        notes::leave(&Replacement { replaces, heir });
    }
}

pub(super) fn plan_destroy(pve: &Proxmox, vmid: u32) {
    pve.shared::<Pairs>().get().set_aside.insert(vmid);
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
    unclaimed::forget(pve, old);
}

async fn name_heir(pve: &Proxmox, old: u32, heir: &Newcomer) {
    if pve.shared::<Pairs>().get().may_be_a_stranger(old, heir) {
        pve.withhold_access(old).await;
    }
    pve.name_heir(old, &heir.guest, heir.runs).await;
}

async fn inherit_all(pve: &Proxmox, old: u32, heir: &Newcomer) {
    name_heir(pve, old, heir).await;
    for parent in parents(old) {
        pve.inherit(&parent).await;
    }
    unclaimed::forget(pve, old);
}

/// The destroy's half of a replacement.
pub(super) struct Bequest {
    old: u32,
    heir: Heir,
    /// The heir, if it was made first.
    made: Option<Newcomer>,
    /// Whether the guest ran, once its heirlooms have been listed.
    ran: Option<bool>,
    /// Its HA entry and replication jobs.
    holds: Vec<Link>,
    is_blind: bool,
    is_set_aside: bool,
}

impl Bequest {
    /// `None` for a guest that nothing replaces.
    pub fn of<D: Driver>(
        pve: &Proxmox,
        old: u32,
        state: &Value,
        private: &Private,
    ) -> Option<Self> {
        let (pairs, name) = (pve.shared::<Pairs>(), Heir::by_name::<D>(state));
        let mut pairs = pairs.get();
        pairs.former_names.insert(old, name.clone());
        let (heir, made) = match private.get(HEIR) {
            Some(heir) => (heir, None),
            None if !pairs.set_aside.contains(&old) => return None,
            None => {
                // The apply of a saved plan has no notes from it.
                let mut noted = notes::all::<Replacement>().into_iter();
                let heir = noted
                    .find(|it| it.replaces == old)
                    .map_or(name, |it| it.heir);
                let is_heir = |it: &&Newcomer| heir == it.name || heir == Heir::Id(it.guest.vmid);
                match Vec::from_iter(pairs.made.iter().filter(is_heir))[..] {
                    [made] if !heir.is_ambiguous() => (heir, Some(made.clone())),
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
            is_set_aside: pairs.set_aside.contains(&old),
        })
    }

    /// Whether the guest goes before its heir is made.
    pub fn awaits_heir(&self) -> bool {
        !self.is_set_aside
    }

    /// Call before the guest is stopped.
    pub async fn list(&mut self, pve: &Proxmox, guest: &Guest) -> Result<()> {
        if self.ran.is_some() {
            return Ok(());
        }
        // First, or another parent's heir could put a grant back between the list and the destroy.
        pve.bequeath(&parents(self.old), Vec::new()).await;
        let listed = self.take_stock(pve, guest).await;
        for parent in parents(self.old).iter().filter(|_| listed.is_err()) {
            pve.inherit(parent).await;
        }
        listed
    }

    async fn take_stock(&mut self, pve: &Proxmox, guest: &Guest) -> Result<()> {
        let mut heirlooms = pve.heirlooms_of_guest(guest).await?;
        let links = || heirlooms.iter().map(|it| it.link.clone());
        self.holds = links()
            .filter(|it| matches!(it, Link::HaEntry(_) | Link::Replication { .. }))
            .collect();
        if !self.holds.is_empty() {
            refuse_to_lose_backups(pve, guest, &heirlooms).await?;
        }
        self.is_blind = links().any(|it| it == Link::Unseen(self.old));
        // Without a purge, the jobs keep an id.
        if self.heir == Heir::Id(self.old) {
            heirlooms.retain(|it| it.link != Link::Unseen(self.old));
        } else {
            self.is_blind = false;
        }
        self.ran = Some(pve.cluster.power(guest).await?.running);
        let keeps_jobs = self.heir == Heir::Id(self.old);
        let links = heirlooms.iter().map(|it| &it.link);
        let at_stake = links.filter(|it| !(keeps_jobs && matches!(it, Link::InBackup { .. })));
        let at_stake = Vec::from_iter(at_stake.map(Link::to_string));
        unclaimed::note(pve, self.old, &self.heir, at_stake);
        pve.bequeath(&[], heirlooms).await;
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
            (Some(made), _) => inherit_all(pve, self.old, &made).await,
            (None, heir) if heir.is_ambiguous() => forfeit(pve, self.old, UNRECOGNISED).await,
            (None, heir) => pve.shared::<Pairs>().get().awaited.push((heir, self.old)),
        }
    }

    /// Call when the destroy has failed. `survivor` is the guest, if it is known to be there.
    pub async fn revoke(self, pve: &Proxmox, survivor: Option<&Guest>) {
        match survivor.zip(self.ran) {
            Some((guest, runs)) => {
                let (guest, name) = (guest.clone(), Heir::Unknown);
                inherit_all(pve, self.old, &Newcomer { guest, name, runs }).await;
            }
            None => forfeit(pve, self.old, "The guest may have been destroyed.").await,
        }
    }
}

/// The create's half of a replacement, or of none.
pub(super) struct Inheritance {
    name: Heir,
    old: Option<u32>,
    is_known_by_name: bool,
    has_begun: bool,
}

impl Inheritance {
    pub async fn claim<D: Driver>(pve: &Proxmox, planned: &Value, private: &mut Private) -> Self {
        private.remove(HEIR);
        let (heir, name) = (Heir::of::<D>(planned), Heir::by_name::<D>(planned));
        let pairs = pve.shared::<Pairs>();
        // An id that the plan did not know yet was no means to know the heir by.
        let is_awaited = pairs.get().awaited.iter().any(|it| it.0 == heir);
        let known_as = if is_awaited { heir } else { name.clone() };
        let olds = Vec::from_iter(pairs.get().awaited.extract_if(.., |it| it.0 == known_as));
        let old = match olds[..] {
            [(_, old)] if !known_as.is_ambiguous() => Some(old),
            _ => {
                for (_, old) in olds {
                    forfeit(pve, old, UNRECOGNISED).await;
                }
                None
            }
        };
        Self {
            is_known_by_name: known_as == name,
            name,
            old,
            has_begun: false,
        }
    }

    fn newcomer(&self, guest: &Guest, runs: bool) -> Newcomer {
        let (guest, name) = (guest.clone(), self.name.clone());
        Newcomer { guest, name, runs }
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
        name_heir(pve, old, &self.newcomer(guest, false)).await;
        pve.inherit(&Parent::Guest(old)).await;
    }

    /// Call last, since under HA a start only files a request. `made` is the guest, and whether it is to run.
    pub async fn conclude(mut self, pve: &Proxmox, made: Option<(&Guest, bool)>, planned: &Value) {
        let pairs = pve.shared::<Pairs>();
        match (
            self.old,
            made.map(|(guest, runs)| self.newcomer(guest, runs)),
        ) {
            (Some(old), Some(made)) => {
                self.begin(pve, &made.guest, planned).await;
                inherit_all(pve, old, &made).await;
                if self.is_known_by_name {
                    pairs.get().named_heirs.push((made, old));
                }
            }
            (Some(old), None) => forfeit(pve, old, "No guest was made in its place.").await,
            (None, Some(made)) => {
                let mut pairs = pairs.get();
                for (heir, old) in (pairs.named_heirs).extract_if(.., |it| it.0.name == made.name) {
                    notify(mistaken(&heir.guest, old, &made.guest));
                }
                pairs.made.push(made);
            }
            (None, None) => {}
        }
    }
}

/// The apply of a saved plan learns of a namesake only when it comes to it.
fn mistaken(heir: &Guest, old: u32, namesake: &Guest) -> Diagnostic {
    let detail = format!(
        "It was given the jobs, grants and firewall of guest {old} because of its name, and {namesake} has that name too. \
         Check which of them should have these."
    );
    let summary = format!(
        "{} may not be the one that replaces guest {old}",
        heir.title()
    );
    Diagnostic::warning(summary, detail)
}
