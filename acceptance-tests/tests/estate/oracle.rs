//! What must hold after a step. It knows the sandbox, the configuration and the CLI's output, and nothing of the
//! provider. Each check returns a sentence for each fault.

use std::collections::{BTreeMap, BTreeSet};

use acceptance_tests::Diagnostics;
use pve_sandbox::{Checkpoint, Sandbox};
use serde_json::Value;

use crate::config::{Config, GRANTEE, Guest, Kind, Loan, RULE};
use crate::operator::HAND_PORT;
use crate::world::{GIB, Seen, Tie, TieKind, World, rest, suspend_ha};

/// An apply, and the cluster on both sides of it.
pub struct Applied<'a> {
    /// The cluster that the plan saw. It differs from `before` only for a saved plan.
    pub planned_on: &'a World,
    pub before: &'a World,
    pub after: &'a World,
    pub wanted: &'a Config,
    /// The names of the guests that the plan destroys or replaces.
    pub doomed: &'a BTreeSet<String>,
    pub warnings: &'a [Diagnostics],
}

impl Applied<'_> {
    fn is_doomed(&self, vmid: u32) -> bool {
        (self.before.guests.get(&vmid)).is_some_and(|guest| self.doomed.contains(&guest.name))
    }

    fn spared(&self) -> impl Iterator<Item = &Seen> {
        (self.before.guests.values()).filter(|guest| !self.is_doomed(guest.vmid))
    }

    fn warns_of(&self, words: &str) -> bool {
        self.warnings.iter().any(|them| them.mention(words))
    }

    /// Holds whether the apply succeeded or stopped.
    pub fn harm(&self) -> Vec<String> {
        let mut faults = self.after.broken_references();
        // No edit here asks for the loss of a single volume, so a plan that names one is no excuse.
        for volume in &self.before.volumes {
            let may_go = volume.owner.is_some_and(|owner| self.is_doomed(owner));
            if !may_go && !self.after.has_data(volume.data) {
                let volid = &volume.volid;
                faults.push(format!("{volid} is lost, and the plan spared its owner"));
            }
        }
        for guest in self.spared() {
            match self.after.guests.get(&guest.vmid) {
                Some(now) => faults.extend(self.harm_to(guest, now)),
                None => faults.push(format!("guest {} is gone, unplanned", guest.vmid)),
            }
        }
        for guest in &self.wanted.guests {
            if self.before.named(&guest.name).is_some() && self.after.named(&guest.name).is_none() {
                let name = &guest.name;
                faults.push(format!("{name} was destroyed, and no new one was made"));
            }
        }
        faults
    }

    fn harm_to(&self, guest: &Seen, now: &Seen) -> Vec<String> {
        let (vmid, mut faults) = (guest.vmid, Vec::new());
        for slot in (guest.slots.iter()).filter(|slot| !slot.key.starts_with("unused")) {
            let old = self.before.volume_at(guest, &slot.place);
            let new = self.after.volume_at(now, &slot.place);
            // Proxmox reuses names, so a borrower can be left with an empty disk under the name that it had.
            if let Some((old, new)) = old.zip(new)
                && old.data != new.data
                && (old.owner == Some(vmid) || !self.after.has_data(old.data))
            {
                faults.push(format!("{} of guest {vmid} has other data", slot.place));
            }
        }
        if !now.snapshots.keys().eq(guest.snapshots.keys()) {
            faults.push(format!("guest {vmid} has lost a snapshot"));
        }
        if let Some(planned) = self.planned_on.guests.get(&vmid) {
            faults.extend(self.harm_from_stale_plan(planned, guest, now));
        }
        faults
    }

    fn harm_from_stale_plan(&self, planned: &Seen, guest: &Seen, now: &Seen) -> Vec<String> {
        let (vmid, mut faults) = (guest.vmid, Vec::new());
        if !planned.running && guest.running && now.boots > guest.boots {
            faults.push(format!("guest {vmid}, started since, was restarted"));
        }
        let has_rule = |it: &Seen| it.ports.iter().any(|port| port == HAND_PORT);
        if !has_rule(planned) && has_rule(guest) && !has_rule(now) {
            faults.push(format!("a rule of guest {vmid}, added since, was deleted"));
        }
        for slot in (guest.slots.iter()).filter(|slot| planned.at(&slot.place).is_none()) {
            let shape = |world: &World, guest| {
                let volume = world.volume_at(guest, &slot.place)?;
                Some((volume.volid.split(':').next()?.to_owned(), volume.size))
            };
            if shape(self.before, guest) != shape(self.after, now) {
                let place = &slot.place;
                faults.push(format!("{place} of guest {vmid}, added since, was changed"));
            }
        }
        faults
    }

    /// What the plan left unnamed of all that went with the guests in `announced`. Terraform shows no warning for
    /// the others, which it replaces of its own accord.
    pub fn unnamed_losses(&self, announced: &BTreeSet<String>) -> Vec<String> {
        let mut lost = Vec::new();
        for guest in announced.iter().filter_map(|it| self.planned_on.named(it)) {
            let volumes = self.planned_on.volumes.iter().filter(|volume| {
                // A snapshot's memory goes by the snapshot's name.
                let is_own = volume.owner == Some(guest.vmid) && !volume.volid.contains("-state-");
                is_own && !self.after.has_data(volume.data)
            });
            lost.extend(volumes.map(|volume| &volume.volid));
            lost.extend(guest.snapshots.keys());
        }
        lost.retain(|name| !self.warns_of(name));
        (lost.iter().map(|it| format!("{it} went, unnamed"))).collect()
    }

    /// For an apply that succeeded: where the cluster is not as configured, or has lost what it had.
    pub fn shortfall(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for wanted in &self.wanted.guests {
            let name = &wanted.name;
            let Some(now) = self.after.named(name) else {
                faults.push(format!("{name} does not exist"));
                continue;
            };
            let unmet = self.demands(wanted, now).into_iter().filter(|it| !it.1);
            faults.extend(unmet.map(|(what, _)| format!("{name} is not as configured in {what}")));
            if self
                .before
                .named(name)
                .is_some_and(|old| old.vmid == now.vmid)
            {
                faults.extend(self.lost_ties(now.vmid));
            }
        }
        for name in self.doomed {
            if self.wanted.guest(name).is_none() && self.after.named(name).is_some() {
                faults.push(format!("{name} was not destroyed"));
            }
        }
        faults
    }

    fn demands(&self, wanted: &Guest, now: &Seen) -> Vec<(&'static str, bool)> {
        let (world, vmid) = (self.after, now.vmid);
        let has = |kind, name: &str| {
            let name = name.to_owned();
            world.ties.contains(&Tie { vmid, kind, name })
        };
        let mut demands = vec![
            ("its node", now.node == wanted.node),
            ("its power", now.running == wanted.runs()),
            ("protection", now.is_on("protection") == wanted.protected),
            ("template", now.is_on("template") == wanted.template),
            (
                "HA",
                has(TieKind::HaEntry, &now.service()) == wanted.under_ha,
            ),
            ("the HA rule", has(TieKind::HaRule, RULE) == wanted.under_ha),
            ("its grant", has(TieKind::Grant, GRANTEE) == wanted.granted),
            (
                "its id",
                wanted.vmid.map_or(!self.adopts(now), |id| id == vmid),
            ),
        ];
        let port = wanted.port.map(|port| now.ports == [port.to_string()]);
        demands.extend(port.map(|holds| ("its firewall", holds)));
        for (place, disk) in wanted.disks() {
            let holds = world.volume_at(now, place).is_some_and(|volume| {
                volume.volid.starts_with(&format!("{}:", disk.storage))
                    && volume.size >= disk.gibibytes * GIB
            });
            demands.push((place, holds));
        }
        let borrowed = world.volume_at(now, wanted.kind.loan_place());
        let lent = match &wanted.loan {
            Some(Loan::Follows(owner)) => (world.named(owner))
                .and_then(|owner| world.volume_at(owner, wanted.kind.data_place())),
            Some(Loan::Names(volid)) => world.volume(&now.node, volid),
            None => return demands,
        };
        demands.push(("its loan", lent.is_some() && borrowed == lent));
        demands
    }

    /// Whether a new guest was given an id that had volumes and no guest.
    fn adopts(&self, now: &Seen) -> bool {
        let owned = |volume: &pve_sandbox::Volume| volume.owner == Some(now.vmid);
        !self.before.guests.contains_key(&now.vmid) && self.before.volumes.iter().any(owned)
    }

    /// Jobs and grants that Terraform does not manage. A backup job must come back; the rest may be named instead.
    fn lost_ties(&self, vmid: u32) -> Vec<String> {
        let lost = self.before.ties.difference(&self.after.ties);
        let unexcused = lost.filter(|tie| match tie.kind {
            _ if tie.vmid != vmid => false,
            TieKind::Backup => true,
            TieKind::Grant if tie.name == GRANTEE => false,
            TieKind::Grant | TieKind::Replication => !self.warns_of(&tie.name),
            TieKind::HaEntry | TieKind::HaRule => false,
        });
        unexcused.map(|tie| format!("{tie:?} is lost")).collect()
    }
}

/// Boots each guest but the templates in a copy of the cluster. Returns, by name, why some could not.
pub fn boot_failures(copy: &Sandbox, cluster: &Checkpoint) -> BTreeMap<String, String> {
    copy.restore(cluster);
    suspend_ha(copy);
    let world = World::read(copy);
    let boot = |guest: &Seen| {
        let verbs = ["stop", "start"].into_iter();
        for verb in verbs.skip(usize::from(!guest.running)) {
            let path = guest.path(&format!("/status/{verb}"));
            copy.api("POST", &path, Value::Null)
                .map_err(|error| error.to_string())?;
            rest(copy);
        }
        // Pending changes are in effect by now.
        let options = copy.guest_config(guest.vmid);
        let order = options.get("boot").map_or("", String::as_str);
        let finds_system = (order.split(['=', ';']))
            .any(|device| ["scsi0", "virtio0"].contains(&device) && options.contains_key(device));
        match guest.kind == Kind::Container || finds_system {
            true => Ok(()),
            false => Err(format!("its system disk is not in the boot {order}")),
        }
    };
    let guests = world.guests.values().filter(|it| !it.is_on("template"));
    guests
        .filter_map(|guest| Some((guest.name.clone(), boot(guest).err()?)))
        .collect()
}
