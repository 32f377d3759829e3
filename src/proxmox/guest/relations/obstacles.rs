//! What forbids moving, converting or growing a guest's volumes. Asked at plan, and again at apply.

use anyhow::Result;
use pve::api::Options;
use pve::guest::{Found, Guest, Reference};
use pve::ids::VolumeId;
use tfplugin::Diagnostic;

use super::{Purpose, migration};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::SWITCH;
use crate::proxmox::guest::announce::tool;
use crate::proxmox::guest::roll::Answer;
use crate::proxmox::guest::work::{Step, Work};

/// A change to a guest that exists.
pub struct Undertaking<'a> {
    pub guest: &'a Guest,
    pub options: &'a Options,
    pub work: &'a Work,
    /// The node that it migrates to; empty while that is unknown.
    pub target: Option<&'a str>,
    /// It keeps running while it migrates.
    pub is_live: bool,
}

/// Each snapshot's name, and what it refers to.
pub(super) type Snapshots = Vec<(String, Vec<Reference>)>;

#[derive(Default)]
pub(super) struct Obstacles {
    pub refusals: Vec<Diagnostic>,
    /// The guest's own volumes that lose their id or their place.
    pub taken: Vec<(String, Purpose)>,
}

impl Obstacles {
    pub fn refuse(&mut self, at: &str, summary: String, detail: String) {
        self.refusals
            .push(Diagnostic::error(summary, detail).at(at));
    }

    /// `rule` says what Proxmox cannot do with them.
    pub fn refuse_snapshots(&mut self, at: &str, guest: &Guest, names: &[&str], rule: &str) {
        let tool = tool(guest.kind);
        let commands = (names.iter()).map(|it| format!("{tool} delsnapshot {} {it}", guest.vmid));
        let detail = format!(
            "{rule} If they are no longer needed, run as root on {}:\n\n  {}",
            guest.node,
            Vec::from_iter(commands).join("\n  ")
        );
        if !names.is_empty() {
            self.refuse(at, format!("{} has snapshots", guest.title()), detail);
        }
    }
}

pub(super) fn snapshots_with<'a>(snapshots: &'a Snapshots, volume: &str) -> Vec<&'a str> {
    let holding = (snapshots.iter()).filter(|(_, held)| held.iter().any(|it| it.volume == volume));
    holding.map(|(name, _)| name.as_str()).collect()
}

pub(super) fn is_base(reference: &Reference) -> bool {
    let name = reference.id().name;
    name.rsplit('/')
        .next()
        .is_some_and(|it| it.starts_with("base"))
}

impl Undertaking<'_> {
    pub(super) fn owns(&self, reference: &Reference) -> bool {
        reference.id().owner() == Some(self.guest.vmid)
    }

    pub(super) fn moves(&self, reference: &Reference) -> bool {
        let is_of_it =
            |step: &Step| matches!(step, Step::Move { slot, .. } if *slot == reference.slot);
        self.work.steps.iter().any(is_of_it)
    }

    fn erased(&self) -> impl Iterator<Item = &String> {
        self.work.steps.iter().filter_map(|step| match step {
            Step::Erase(volume) => Some(volume),
            _ => None,
        })
    }

    /// Whether the slot still has that volume when the work is done.
    pub(super) fn keeps(&self, reference: &Reference) -> bool {
        let Reference { slot, volume, .. } = reference;
        !self.work.steps.iter().any(|step| match step {
            Step::Detach(slots) => slots.contains(slot),
            Step::Configure { set, delete } => {
                let next = |value| Reference::parse(slot, value).map(|it| it.volume);
                delete.contains(slot)
                    || set
                        .get(slot)
                        .is_some_and(|it| next(it).as_ref() != Some(volume))
            }
            _ => false,
        })
    }

    /// Whether the guest gains, loses or renames a volume of its own, apart from a migration.
    pub fn changes_volumes(&self) -> bool {
        let present = Reference::all_in(self.options);
        let is_destroyed = |it: &Reference| self.owns(it) && it.is_medium && !self.keeps(it);
        let is_adopted =
            |it: &Reference| self.owns(it) && !present.iter().any(|held| held.volume == it.volume);
        self.work.allocations.iter().any(|it| !it.is_growth)
            || self.work.steps.contains(&Step::MakeTemplate)
            || self.erased().next().is_some()
            || present.iter().any(is_destroyed)
            || Reference::all_in(&self.work.written())
                .iter()
                .any(is_adopted)
    }

    async fn obstacles(&self, pve: &Proxmox) -> Result<Obstacles> {
        let (guest, references) = (self.guest, Reference::all_in(self.options));
        let mut obstacles = Obstacles::default();
        self.growth(&references, &mut obstacles);
        let converts = self.work.steps.contains(&Step::MakeTemplate);
        let takes_any =
            self.erased().next().is_some() || references.iter().any(|it| self.moves(it));
        if !converts && self.target.is_none() && !takes_any {
            return Ok(obstacles);
        }
        let mut snapshots = Snapshots::new();
        for name in pve.cluster.snapshots(guest).await? {
            let held = pve.cluster.references_in_snapshot(guest, &name).await?;
            snapshots.push((name, held));
        }
        let carried = migration::examine(pve, self, &snapshots, &mut obstacles).await?;
        for moved in references.iter().filter(|it| self.moves(it)) {
            if !carried.contains(&moved.volume) {
                let rule = format!(
                    "Proxmox cannot move {} while a snapshot holds it.",
                    moved.volume
                );
                let names = snapshots_with(&snapshots, &moved.volume);
                obstacles.refuse_snapshots("", guest, &names, &rule);
                obstacles.taken.push((moved.volume.clone(), Purpose::Move));
            }
        }
        for volume in self.erased() {
            let rule = format!("Proxmox cannot delete {volume} while a snapshot holds it.");
            obstacles.refuse_snapshots("", guest, &snapshots_with(&snapshots, volume), &rule);
            obstacles.taken.push((volume.clone(), Purpose::Erase));
        }
        if converts {
            self.conversion(&references, &snapshots, &mut obstacles);
        }
        Ok(obstacles)
    }

    fn growth(&self, references: &[Reference], obstacles: &mut Obstacles) {
        for base in references.iter().filter(|it| is_base(it)) {
            let grows = |step: &Step| matches!(step, Step::Grow { slot, .. } if *slot == base.slot);
            if self.work.steps.iter().any(grows) {
                let detail = format!(
                    "{} is read-only, since clones may rest on it. Put `size` back, and set the larger one on the clones. \
                     Or make the template anew:\n\n  terraform taint <address>",
                    base.volume
                );
                let summary = format!("A disk of template {} cannot grow", self.guest.vmid);
                obstacles.refuse("", summary, detail);
            }
        }
    }

    fn conversion(
        &self,
        references: &[Reference],
        snapshots: &Snapshots,
        obstacles: &mut Obstacles,
    ) {
        let names = Vec::from_iter(snapshots.iter().map(|(name, _)| name.as_str()));
        let rule = "Proxmox makes no template of a guest that has snapshots.";
        obstacles.refuse_snapshots("template", self.guest, &names, rule);
        let attached = (references.iter()).filter(|it| it.is_attached() && self.keeps(it));
        let own = attached.clone().filter(|it| self.owns(it) && !it.is_medium);
        (obstacles.taken).extend(own.map(|it| (it.volume.clone(), Purpose::Convert)));
        let added = Reference::all_in(&self.work.written());
        let all = Vec::from_iter(attached.cloned().chain(added));
        (obstacles.refusals).extend(refuse_borrowing_template(&all, Some(self.guest.vmid)));
    }

    /// The refusals, and a warning for each user of a volume that this run removes.
    pub async fn check_at_plan(&self, pve: &Proxmox) -> Result<Vec<Diagnostic>> {
        let Obstacles {
            mut refusals,
            taken,
        } = self.obstacles(pve).await?;
        let users = pve.users_of(self.guest, &volumes_in(&taken)).await?;
        let all_let_go = || users.known.iter().all(|user| user.lets_go());
        let answer = pve.will_happen(all_let_go).await;
        let mut warnings = Vec::from_iter(users.doubt.clone());
        for user in &users.known {
            let mut objection = user.objection(self.guest, purpose_of(&taken, &user.volume));
            if answer == Answer::No && !user.lets_go() {
                refusals.push(objection);
            } else {
                objection.detail += "\n\nUnless this run does that first, the apply stops here.";
                warnings.push(objection.softened());
            }
        }
        for refusal in &mut refusals {
            refusal.detail += &format!("\n\n{SWITCH}");
        }
        Ok([refusals, warnings].concat())
    }

    pub async fn check_at_apply(&self, pve: &Proxmox, found: &Found) -> Result<()> {
        let Obstacles { refusals, taken } = self.obstacles(pve).await?;
        let refusal = match refusals.into_iter().next() {
            Some(refusal) => Some(refusal),
            None => (pve.lasting_users(found, &volumes_in(&taken)).await?.first())
                .map(|user| user.objection(self.guest, purpose_of(&taken, &user.volume))),
        };
        refusal.map_or(Ok(()), |mut refusal| {
            refusal.detail += &format!("\n\n{} was not changed.", self.guest.title());
            Err(refusal.into())
        })
    }
}

fn volumes_in(taken: &[(String, Purpose)]) -> Vec<String> {
    taken.iter().map(|(volume, _)| volume.clone()).collect()
}

fn purpose_of(taken: &[(String, Purpose)], volume: &str) -> Purpose {
    let entry = taken.iter().find(|(taken, _)| taken == volume);
    entry.map_or(Purpose::Move, |(_, purpose)| *purpose)
}

/// For a guest that is to become a template with `references`. A new one may have no id yet.
pub fn refuse_borrowing_template(references: &[Reference], vmid: Option<u32>) -> Vec<Diagnostic> {
    let renamed = (references.iter()).filter(|it| !it.is_medium && !is_base(it));
    let refusal = |reference: &Reference| {
        let Reference { slot, volume, .. } = reference;
        let owner = VolumeId::parse(volume)
            .owner()
            .filter(|it| Some(*it) != vmid)?;
        let detail = format!(
            "{slot} is {volume}, which belongs to guest {owner}. Proxmox would rename it and make it read-only, \
             and that guest would lose it. Remove it from the template."
        );
        let summary = format!("A template cannot borrow from guest {owner}");
        Some(Diagnostic::error(summary, detail).at("template"))
    };
    renamed.filter_map(refusal).collect()
}
